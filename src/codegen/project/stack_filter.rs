//! Reads and matches `stack_filter` blocks, in whose patterns `**` crosses directories wherever it stands.

use regex::Regex;

use super::schema::BlockReader;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::path::ProjectPath;
use crate::language::eval::Evaluator;
use crate::language::syntax::Expr;

/// One `stack_filter` block: the patterns of each attribute that it sets.
pub(super) struct StackFilter(Vec<Vec<StackPattern>>);

/// A compiled glob for the path of a stack.
enum StackPattern {
    /// A glob of the form `start**end`. As in Terramate the two may overlap, so `/a/**/b` matches `/a/b`.
    Ends(String, String),
    /// Any other glob.
    Regex(Regex),
}

impl StackFilter {
    pub fn read(mut reader: BlockReader) -> Result<Self, Diagnostics> {
        let attributes = ["project_paths", "repository_paths"].into_iter().filter_map(|name| {
            let expr = reader.attribute(name)?;
            reader.errors.keep(patterns(&expr, name))
        });
        let filter = Self(attributes.collect());
        reader.finish(Some(filter))
    }

    /// Whether the stack in the directory `stack` matches some pattern of each attribute.
    pub fn admits(&self, stack: &ProjectPath) -> bool {
        let path = stack.as_str();
        self.0.iter().all(|patterns| {
            patterns.iter().any(|pattern| match pattern {
                StackPattern::Ends(start, end) => path.starts_with(start) && path.ends_with(end),
                StackPattern::Regex(regex) => regex.is_match(path),
            })
        })
    }
}

/// Evaluates and compiles the globs in `expr`, which is the attribute `name`.
fn patterns(expr: &Expr, name: &str) -> Result<Vec<StackPattern>> {
    let globs = Evaluator::without_functions().evaluate_strings(expr, name)?;
    if globs.is_empty() {
        return Err(Diagnostic::error(format!("`{name}` must not be empty")).at(&expr.span));
    }
    let invalid = |glob| Diagnostic::error(format!("{glob:?} is not a valid pattern")).at(&expr.span);
    globs.iter().map(|glob| compile(glob).ok_or_else(|| invalid(glob))).collect()
}

/// The pattern for `glob`, or `None` if it is not valid. A relative glob matches at any depth.
fn compile(glob: &str) -> Option<StackPattern> {
    let glob = if glob.starts_with(['/', '*']) { glob.to_owned() } else { format!("**/{glob}") };
    let is_literal = |text: &str| !text.contains(['*', '?', '[']);
    if let Some((start, end)) =
        glob.split_once("**").filter(|(start, end)| is_literal(start) && is_literal(end))
    {
        return Some(StackPattern::Ends(start.to_owned(), end.to_owned()));
    }
    let mut regex = "(?s)^".to_owned();
    let mut chars = glob.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '*' if chars.next_if_eq(&'*').is_some() => regex.push_str(".*"),
            '*' => regex.push_str("[^/]*"),
            '?' => regex.push_str("[^/]"),
            '[' => {
                regex.push_str(if chars.next_if_eq(&'!').is_some() { "[^" } else { "[" });
                let members: Vec<char> =
                    std::iter::from_fn(|| chars.next_if(|&member| member != ']')).collect();
                chars.next()?;
                match members[..] {
                    [low, '-', high] => regex.push_str(&format!("{}-{}", escape(low), escape(high))),
                    [] | [_, '-', ..] => return None,
                    _ => regex.extend(members.into_iter().map(escape)),
                }
                regex.push(']');
            }
            _ => regex.push_str(&escape(c)),
        }
    }
    Regex::new(&(regex + "$")).ok().map(StackPattern::Regex)
}

fn escape(c: char) -> String {
    regex::escape(c.encode_utf8(&mut [0; 4]))
}
