//! A string of which only parts may be known.

use crate::path::ProjectPath;

/// Stands for any text.
const UNKNOWN: char = '\u{1}';

/// Two of these enclose a directory of the project. With nothing between them, it is the root module's.
const ANCHOR: char = '\0';

/// Unknown parts and directories are marked in the string itself, so `format` and `join` work on it as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Text(pub String);

/// Where a text leads if it is taken for a path.
pub(super) enum Place {
    Exact(ProjectPath),
    /// Somewhere below this directory.
    Below(ProjectPath),
    Outside,
    Unknown,
}

impl Text {
    pub fn unknown() -> Self {
        Self(UNKNOWN.into())
    }

    pub fn directory(dir: &ProjectPath) -> Self {
        Self(format!("{ANCHOR}{dir}{ANCHOR}"))
    }

    pub fn root_module() -> Self {
        Self(format!("{ANCHOR}{ANCHOR}"))
    }

    pub fn known(&self) -> Option<&str> {
        Some(&*self.0).filter(|text| !text.contains([UNKNOWN, ANCHOR]))
    }

    pub fn is_complete(&self) -> bool {
        !self.0.contains(UNKNOWN)
    }

    /// Whether this is a path from a directory and nothing else, unlike a command line.
    pub fn is_one_path(&self) -> bool {
        self.0.starts_with(ANCHOR) && self.0.rsplit(ANCHOR).next().is_some_and(|rest| !rest.contains(' '))
    }

    /// What all of `texts` start with, then anything.
    pub fn common_start(texts: &[Self]) -> Self {
        let mut start = texts.first().map_or("", |first| &*first.0);
        for Self(text) in texts {
            let shared = start.bytes().zip(text.bytes()).take_while(|(a, b)| a == b).count();
            start = &start[..start.floor_char_boundary(shared)];
        }
        let splits_a_directory = start.matches(ANCHOR).count() % 2 == 1;
        Self(format!("{}{UNKNOWN}", if splits_a_directory { "" } else { start }))
    }

    /// The paths from a directory in this text, which may be a path or a whole command line.
    pub fn anchored_paths(&self) -> Vec<Self> {
        let pieces: Vec<&str> = self.0.split(ANCHOR).collect();
        let mut paths = Vec::new();
        for [dir, rest] in pieces[1..].as_chunks().0.iter().filter(|[_, rest]| rest.starts_with('/')) {
            let word = rest.split(|c: char| c.is_whitespace() || "\"'`;|&<>(),".contains(c)).next();
            // A name may hold a space, too.
            let whole = Some(*rest).filter(|rest| matches!(pieces[..], ["", _, _]) && Some(*rest) != word);
            paths.extend(word.into_iter().chain(whole).map(|path| {
                Self(format!("{ANCHOR}{dir}{ANCHOR}{}", path.replace(['*', '?'], &UNKNOWN.to_string())))
            }));
        }
        paths
    }

    /// A relative path starts at `base`.
    pub fn place(&self, base: &ProjectPath) -> Place {
        let (start, rest) = match self.0.strip_prefix(ANCHOR).and_then(|text| text.split_once(ANCHOR)) {
            Some(("", rest)) => (base.clone(), rest),
            Some((dir, rest)) => (base.resolve_clamped(dir), rest),
            None if self.0.starts_with(['/', '~']) => return Place::Outside,
            None if self.0.starts_with(UNKNOWN) || self.0.is_empty() => return Place::Unknown,
            None => (base.clone(), &*self.0),
        };
        let resolve = |path: &str| start.resolve(path.trim_start_matches('/'));
        let place = match rest.split_once([UNKNOWN, ANCHOR]) {
            None => resolve(rest).map(Place::Exact),
            Some((known, _)) => resolve(known.rsplit_once('/').map_or("", |(dir, _)| dir)).map(Place::Below),
        };
        place.unwrap_or(Place::Outside)
    }

    /// Whether Terraform takes this `source` for a directory, rather than for something to download.
    pub fn is_local_source(&self) -> bool {
        matches!(&*self.0, "." | "..")
            || self.0.starts_with(ANCHOR)
            || ["./", "../", ".\\", "..\\", "/"].iter().any(|start| self.0.starts_with(start))
    }
}
