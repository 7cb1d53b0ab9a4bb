//! Resolves the `source` of a bundle, a component or a schema to a directory of the project or of a git repository.

use std::fmt;

use crate::base::path::ProjectPath;

/// The directory that holds a definition.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum DefinitionAddress {
    Local(ProjectPath),
    Remote {
        /// The repository as it was written, up to any `//` or `?`.
        repository: String,
        /// The query, such as `?ref=v1`, or empty.
        query: String,
        dir: ProjectPath,
    },
}

impl DefinitionAddress {
    /// Whether the source `text` is a path rather than the address of a repository.
    pub fn is_path(text: &str) -> bool {
        text.starts_with(['.', '/'])
    }

    /// The address that the source `text` means in a definition at this address. In a repository, `/x` stays in that
    /// repository.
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

impl fmt::Display for DefinitionAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(dir) => write!(f, "{dir}"),
            Self::Remote { repository, query, dir } if dir.is_root() => write!(f, "{repository}{query}"),
            Self::Remote { repository, query, dir } => write!(f, "{repository}/{dir}{query}"),
        }
    }
}
