//! Where a definition is: in the project, or in a git repository.

use std::fmt;

use crate::base::path::ProjectPath;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Address {
    Local(ProjectPath),
    Remote {
        /// As it was written, up to any `//` or `?`.
        repository: String,
        /// With its `?`.
        query: String,
        dir: ProjectPath,
    },
}

impl Address {
    pub fn is_path(text: &str) -> bool {
        text.starts_with(['.', '/'])
    }

    /// What `text` means when it is written here. In a repository, `/x` stays in that repository.
    pub fn join(&self, text: &str) -> Self {
        if !Self::is_path(text) {
            let (address, query) = text.split_at(text.find('?').unwrap_or(text.len()));
            let host = address.find("://").map_or(0, |colon| colon + "://".len());
            let (repository, dir) =
                address.split_at(address[host..].find("//").map_or(address.len(), |at| host + at));
            let dir = ProjectPath::root().resolve_clamped(dir);
            return Self::Remote { repository: repository.to_owned(), query: query.to_owned(), dir };
        }
        let mut joined = self.clone();
        let (Self::Local(dir) | Self::Remote { dir, .. }) = &mut joined;
        *dir = dir.resolve_clamped(text);
        joined
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(dir) => write!(f, "{dir}"),
            Self::Remote { repository, query, dir } if dir.is_root() => write!(f, "{repository}{query}"),
            Self::Remote { repository, query, dir } => write!(f, "{repository}/{dir}{query}"),
        }
    }
}
