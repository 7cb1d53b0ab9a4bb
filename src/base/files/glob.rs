//! Matches paths against glob patterns. Imports, `stack_filter` and `tm_fileset` have their own patterns, which must
//! behave as Go's do.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use globset::{GlobBuilder, GlobMatcher};

use super::Memo;
use crate::base::diagnostic::{Diagnostic, Result};

/// A pattern with `?`, `[a-z]`, `{a,b}` and `\`, in which `*` stays within one name and `**` crosses directories.
#[derive(Clone, Debug)]
pub(crate) struct Glob(Arc<GlobMatcher>);

impl Glob {
    /// Compiles `pattern`. Each distinct pattern is compiled only once in a process.
    pub fn new(pattern: &str) -> Result<Self> {
        static COMPILED: LazyLock<Memo<String, Result<Glob>>> = LazyLock::new(Memo::default);
        COMPILED.get(pattern.to_owned(), || {
            match GlobBuilder::new(pattern).literal_separator(true).backslash_escape(true).build() {
                Ok(glob) => Ok(Self(Arc::new(glob.compile_matcher()))),
                Err(cause) => {
                    Err(Diagnostic::error(format!("invalid pattern `{pattern}`: {}", cause.kind())))
                }
            }
        })
    }

    /// Splits `text` into its leading fixed directories and the pattern from there, as in `../a/` and `*/b.tf`. Returns
    /// `None` for a path with no wildcard.
    pub fn split(text: &str) -> Option<(&str, &str)> {
        let plain = &text[..text.find(['*', '?', '[', '{', '\\'])?];
        Some(text.split_at(plain.rfind('/').map_or(0, |slash| slash + 1)))
    }

    pub fn is_match(&self, path: impl AsRef<Path>) -> bool {
        self.0.is_match(path)
    }

    pub fn as_str(&self) -> &str {
        self.0.glob().glob()
    }

    /// Pieces of text that every matching path holds, for ruling paths out cheaply.
    pub fn literals(&self) -> impl Iterator<Item = &str> {
        let text = self.as_str();
        let head = &text[..text.find(['[', '{', '\\']).unwrap_or(text.len())];
        let has_tail = head.len() < text.len() && !text.contains('\\');
        let tail = if has_tail { text.rsplit([']', '}']).next() } else { None };
        [head]
            .into_iter()
            .chain(tail)
            .flat_map(|part| part.split(['*', '?', '/']))
            .filter(|piece| !piece.is_empty())
    }

    /// The most names that a matching path can have, or `None` if the pattern has `**`.
    pub fn depth(&self) -> Option<usize> {
        (!self.as_str().contains("**")).then(|| self.as_str().split('/').count())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_starts_at_the_name_with_the_first_wildcard() {
        assert_eq!(Glob::split("../a/b*/c"), Some(("../a/", "b*/c")));
        assert_eq!(Glob::split("a/b"), None);
        let glob = Glob::new("b*/c").unwrap();
        assert!(glob.is_match("b1/c") && !glob.is_match("b/1/c") && glob.depth() == Some(2));
    }
}
