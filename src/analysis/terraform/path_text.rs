//! Takes strings that are known in part as paths, and finds where in the project they lead.

use crate::base::files::Glob;
use crate::base::path::ProjectPath;
use crate::language::value::{Piece, Text};

/// Where a text leads if it is taken for a path.
pub(crate) enum PathTarget {
    /// This very file or directory.
    Exact(ProjectPath),
    /// Somewhere below this directory, with a pattern if part of the name is known.
    Below(ProjectPath, Option<Glob>),
    /// Somewhere outside the project.
    OutsideProject,
    /// Not even the start of the path is known.
    Unknown,
}

impl Text {
    /// A name, with gaps, that stands for any match of this `fileset` pattern.
    pub(super) fn listed(&self) -> Self {
        let parts = self.split(|c| "?[]{}\\".contains(c));
        let text = match &parts[..] {
            [first, .., last] => first.clone().then(Piece::Gap).then(last),
            _ => self.clone(),
        };
        // `**` crosses directories, with or without the slash after it.
        let any_depth = |known: &str| {
            let parts: Vec<_> = known.replace("**/", "**").split("**").map(Text::from).collect();
            Text::join(&parts, &Text::unknown())
        };
        text.map_known(any_depth).replace(&['*'], &Piece::NameGap)
    }

    /// The text that Terraform sees in the root module `root`.
    pub(super) fn seen_from(&self, root: &ProjectPath) -> Self {
        self.pieces().iter().fold(Self::default(), |seen, piece| match piece {
            Piece::Directory(dir) => seen.then(dir.as_ref().unwrap_or(root).relative_to(root)),
            Piece::NameGap => seen.then(Piece::Gap),
            other => seen.then(other.clone()),
        })
    }

    fn starts_with_directory(&self) -> bool {
        matches!(self.pieces().first(), Some(Piece::Directory(_)))
    }

    /// Whether this is a path from a directory and nothing else, unlike a command line.
    pub(super) fn is_one_path(&self) -> bool {
        let last =
            self.pieces().rsplit(|piece| matches!(piece, Piece::Directory(_))).next().unwrap_or_default();
        self.starts_with_directory() && !Self::from(last).contains(" ")
    }

    /// The paths from a directory in this text, which may be a path or a whole command line.
    pub(super) fn anchored_paths(&self) -> Vec<Self> {
        let mut paths = Vec::new();
        for run in self.pieces().chunk_by(|_, next| !matches!(next, Piece::Directory(_))) {
            let [Piece::Directory(_), Piece::Known(start), ..] = run else { continue };
            if !start.starts_with('/') {
                continue;
            }
            let entire = Self::from(run).with_wildcards_as_gaps();
            let word = entire.split(ends_a_word).swap_remove(0);
            // A name may hold a space, too.
            let may_be_one_name = run.len() == self.pieces().len() && word != entire;
            paths.push(word);
            if may_be_one_name {
                paths.push(entire);
            }
        }
        paths
    }

    /// The paths in this text that start by leaving the working directory.
    pub(super) fn bare_paths(&self) -> Vec<Self> {
        let mut paths = self.with_wildcards_as_gaps().split(|c| ends_a_word(c) || c == '=');
        // Among other words, `../` alone is more likely to be any text than a directory.
        paths.retain(|word| word.known_parts().any(|part| part.contains(char::is_alphanumeric)));
        // A name may hold a space, too.
        paths.push(self.clone());
        paths.retain(Self::leads_up);
        paths.dedup();
        paths
    }

    fn with_wildcards_as_gaps(&self) -> Self {
        self.replace(&['*', '?'], &Piece::Gap)
    }

    /// Whether this starts by leaving the working directory.
    fn leads_up(&self) -> bool {
        let start = self.start().trim_start_matches("./");
        start.starts_with("../") || (start == ".." && self.known().is_some())
    }

    /// Where this text leads as a path. A relative one starts at `base`.
    pub fn path_target(&self, base: &ProjectPath) -> PathTarget {
        let (start, rest) = match self.pieces() {
            [Piece::Directory(dir), rest @ ..] => (dir.as_ref().unwrap_or(base), Self::from(rest)),
            [] | [Piece::Gap, ..] => return PathTarget::Unknown,
            _ if self.start().starts_with(['/', '~']) => return PathTarget::OutsideProject,
            _ => (base, self.clone()),
        };
        let resolve = |path: &str| start.resolve(path.trim_start_matches('/'));
        let target = match rest.known() {
            Some(path) => resolve(path).map(PathTarget::Exact),
            None => {
                let (dir, name) = rest.start().rsplit_once('/').unwrap_or(("", rest.start()));
                resolve(dir).map(|dir| PathTarget::Below(dir, pattern_of(&rest.with_start(name))))
            }
        };
        target.unwrap_or(PathTarget::OutsideProject)
    }

    /// Whether Terraform takes this `source` for a directory, rather than for something to download.
    pub(super) fn is_local_source(&self) -> bool {
        matches!(self.known(), Some("." | ".."))
            || self.starts_with_directory()
            || ["./", "../", ".\\", "..\\", "/"].iter().any(|start| self.start().starts_with(start))
    }
}

/// Whether `c` ends a word of a shell command.
fn ends_a_word(c: char) -> bool {
    c.is_whitespace() || "\"'`;|&<>(),".contains(c)
}

/// Whether a string in the code may be, or start, a path out of the working directory.
pub(super) fn may_lead_up(text: &str) -> bool {
    text == ".." || text.contains("../")
}

/// A glob for all that `names` may stand for, or `None` if that is anything.
fn pattern_of(names: &Text) -> Option<Glob> {
    let pieces = names.pieces();
    let is_odd = |name: &Text| matches!(name.known(), Some("" | "." | ".."));
    if pieces.iter().any(|piece| matches!(piece, Piece::Directory(_)))
        || names.split(|c| c == '/')[1..].iter().any(is_odd)
    {
        return None;
    }
    let glob = |pieces: &[Piece]| -> String {
        let part = |piece: &Piece| match piece {
            Piece::Known(text) => globset::escape(text).replace(',', "[,]"),
            _ => "*".to_owned(),
        };
        pieces.iter().map(part).collect()
    };
    let is_wide = |piece: &Piece| *piece == Piece::Gap;
    let Some((first, last)) = pieces.iter().position(is_wide).zip(pieces.iter().rposition(is_wide)) else {
        return Glob::new(&glob(pieces)).ok();
    };
    let start = glob(pieces[..first].strip_suffix(&[Piece::NameGap]).unwrap_or(&pieces[..first]));
    let end = glob(pieces[last + 1..].strip_prefix(&[Piece::NameGap]).unwrap_or(&pieces[last + 1..]));
    if start.is_empty() && end.is_empty() {
        return None;
    }
    // What is not known may hold slashes.
    Glob::new(&format!("{{{start}*{end},{start}*/**/*{end}}}")).ok()
}
