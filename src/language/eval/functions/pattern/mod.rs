//! The functions for regular expressions, which have Go's syntax.

mod cost;
mod translate;

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use regex::{Captures, Regex, RegexBuilder};
use rustc_hash::FxHashMap;

use self::cost::{Meter, SHORT_TEXT};
use super::{Args, Builtin, CallError, CallResult, Host, Param};
use crate::language::value::{Error, Type, Value, limits};

const PARAMS: &[Param] = &[Param::string("pattern"), Param::string("text")];

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::pure(
        "tm_regex",
        PARAMS,
        "The first match: a string, or a tuple of the groups, or an object of the named groups. No match is an error.",
        first_match,
    ),
    Builtin::pure("tm_regexall", PARAMS, "A list of all matches, each as `tm_regex` gives it.", all_matches),
];

/// A compiled regular expression.
pub(super) struct Pattern {
    regex: Regex,
    /// The name of each group, if it has one. The names are kept here because Go allows some that `regex` does not.
    names: Vec<Option<Arc<str>>>,
    meter: OnceCell<Option<Meter>>,
}

/// Compiles `source`, or finds it compiled. Each thread has its own copies, and so never waits.
pub(super) fn compile(source: &str) -> Result<Rc<Pattern>, Error> {
    const CACHE_SIZE: usize = 512;
    thread_local!(static CACHE: RefCell<FxHashMap<Box<str>, Rc<Pattern>>> = RefCell::default());
    CACHE.with_borrow_mut(|cache| {
        if let Some(pattern) = cache.get(source) {
            return Ok(pattern.clone());
        }
        let pattern =
            Rc::new(Pattern::new(source).map_err(|error| error.within("invalid regular expression"))?);
        if cache.len() == CACHE_SIZE {
            cache.clear();
        }
        cache.insert(source.into(), pattern.clone());
        Ok(pattern)
    })
}

impl Pattern {
    fn new(source: &str) -> Result<Pattern, Error> {
        let (translated, names) = translate::translate(source)?;
        match RegexBuilder::new(&translated).size_limit(64 << 20).build() {
            Ok(regex) => Ok(Pattern { regex, names, meter: OnceCell::new() }),
            Err(regex::Error::CompiledTooBig(_)) => Err(Error::limit("it is too large")),
            // The lines before the last quote the translation, which the user never wrote.
            Err(error) => Err(error.to_string().rsplit("error: ").next().unwrap_or_default().into()),
        }
    }

    pub(super) fn is_match(&self, text: &str) -> bool {
        self.regex.is_match(text)
    }

    /// Spends the steps for finding up to `matches` matches in `text`.
    fn charge(&self, text: &str, matches: usize, host: &dyn Host) -> Result<(), Error> {
        if text.len() < SHORT_TEXT {
            return Ok(());
        }
        let meter = self.meter.get_or_init(|| Meter::new(self.regex.as_str(), self.names.len()));
        meter.as_ref().map_or(Ok(()), |meter| meter.charge(text, matches, host))
    }

    /// Replaces every match in `text` by `template`, in which `$1` and `$name` stand for groups.
    pub(super) fn replace_all(&self, text: &str, template: &str, host: &dyn Host) -> Result<String, Error> {
        self.charge(text, usize::MAX, host)?;
        let mut out = String::with_capacity(text.len());
        let mut copied = 0;
        for captures in self.regex.captures_iter(text) {
            let whole = captures.get_match();
            out.push_str(&text[copied..whole.start()]);
            self.expand(template, &captures, &mut out)?;
            copied = whole.end();
        }
        out.push_str(&text[copied..]);
        Ok(out)
    }

    /// Appends `template` to `out`, with its references replaced by the groups of `captures`. A `$` that starts no
    /// reference stays, and a reference to no group is empty.
    fn expand(&self, mut template: &str, captures: &Captures, out: &mut String) -> Result<(), Error> {
        while let Some((before, after)) = template.split_once('$') {
            out.push_str(before);
            let (piece, rest) = match split_reference(after) {
                Some((name, rest)) => (self.group(name, captures).unwrap_or_default(), rest),
                None => ("$", after.strip_prefix('$').unwrap_or(after)),
            };
            out.push_str(piece);
            template = rest;
            limits::check_weight(out.len())?;
        }
        out.push_str(template);
        limits::check_weight(out.len())
    }

    /// The text of the group that `name` refers to, by number or by name.
    fn group<'t>(&self, name: &str, captures: &Captures<'t>) -> Option<&'t str> {
        let found = match name.parse::<usize>() {
            Ok(index) if name == "0" || !name.starts_with('0') => captures.get(index),
            _ => (self.names.iter().zip(captures.iter().skip(1)))
                .find_map(|(candidate, group)| group.filter(|_| candidate.as_deref() == Some(name))),
        };
        found.map(|group| group.as_str())
    }

    /// The groups as `tm_regex` returns them. One that took no part in the match is null.
    fn groups<'t>(&self, group: impl Fn(usize) -> Option<&'t str>) -> Value {
        let value = |index| group(index).map_or(Value::Null(Type::String), Value::string);
        let groups = (1..=self.names.len()).map(value);
        match self.names.first() {
            None => value(0),
            Some(None) => Value::tuple(groups.collect()),
            Some(Some(_)) => Value::object(self.names.iter().flatten().cloned().zip(groups)),
        }
    }

    /// The value of `tm_regex` for one match.
    fn result(&self, captures: &Captures) -> Value {
        self.groups(|index| captures.get(index).map(|group| group.as_str()))
    }
}

/// Reads `name` or `{name}` from the start of `text`, and returns the name and the rest.
fn split_reference(text: &str) -> Option<(&str, &str)> {
    let inner = text.strip_prefix('{').unwrap_or(text);
    let (name, rest) =
        inner.split_at(inner.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(inner.len()));
    let rest = if text.starts_with('{') { rest.strip_prefix('}')? } else { rest };
    (!name.is_empty()).then_some((name, rest))
}

/// The compiled first argument, whose groups must be all named or all unnamed.
fn pattern_argument(args: &Args) -> CallResult<Rc<Pattern>> {
    let pattern = compile(args.str(0)).map_err(|error| CallError::at(0, error))?;
    if pattern.names.iter().any(Option::is_some) && pattern.names.iter().any(Option::is_none) {
        return Err(CallError::at(0, "the pattern cannot have both named and unnamed groups"));
    }
    Ok(pattern)
}

/// Implements `tm_regex`.
fn first_match(args: &Args) -> CallResult {
    let pattern = pattern_argument(args)?;
    pattern.charge(args.str(1), 1, args.host)?;
    let captures = pattern.regex.captures(args.str(1));
    Ok(pattern.result(&captures.ok_or("the pattern does not match any part of the text")?))
}

/// Implements `tm_regexall`.
fn all_matches(args: &Args) -> CallResult {
    let pattern = pattern_argument(args)?;
    pattern.charge(args.str(1), usize::MAX, args.host)?;
    let mut matches = Vec::new();
    let mut weight = 0;
    for captures in pattern.regex.captures_iter(args.str(1)) {
        let result = pattern.result(&captures);
        weight += result.weight();
        limits::check_weight(weight)?;
        matches.push(result);
    }
    Ok(Value::list(pattern.groups(|_| None).ty(), matches))
}

#[cfg(test)]
mod tests {
    use super::super::testing::check;

    #[test]
    fn groups_decide_the_shape_of_the_result() {
        check("tm_regex", r#"["[a-z]+", "1ab2"]"#, r#""ab""#);
        check("tm_regex", r#"["(a)|(b)", "b"]"#, r#"[null,"b"]"#);
        check("tm_regexall", r#"["(?P<1st>.)=", "a=b="]"#, r#"[{"1st":"a"},{"1st":"b"}]"#);
        check("tm_regex", r#"["(?P<x>a)(b)", "ab"]"#, "error: named and unnamed");
    }

    #[test]
    fn replacements_name_groups_as_in_go() {
        check("tm_replace", r#"["ab", "/(a)(?P<n>b)/", "$n${1}x $1x $$ $"]"#, r#""bax  $ $""#);
        check("tm_replace", r#"["abc", "/b*/", "-"]"#, r#""-a-c-""#);
    }

    #[test]
    fn the_dialect_is_gos() {
        let matches = |pattern: &str, text: &str| super::compile(pattern).unwrap().is_match(text);
        assert!(
            !matches(r"\d", "٣")
                && !matches(r"\w", "é")
                && !matches(r"\s", "\u{a0}")
                && matches(r"a\b", "aé")
        );
        assert!(matches(r"^\Q.*\E\101{$", ".*A{") && matches("^a{,2}$", "a{,2}") && matches(r"\<", "<"));
        assert!(
            matches("[a&&b]", "&") && matches("[[]", "[") && matches(r"[\w-.]", "-") && matches("[]a]", "]")
        );
        assert!(matches("^a(?i){2}b$", "aaB"));
        assert!(matches(r"(?i)\p{^Greek}[[:upper:]]", "ab"));
        for invalid in [
            "a**",
            "a*(?i)*",
            "(?x)a",
            r"\1",
            "a{1001}",
            "(a{100}){100}",
            "[z-a]",
            "(?=a)",
            r"\u0041",
            "(a",
            "*",
        ] {
            assert!(super::compile(invalid).is_err(), "{invalid}");
        }
    }
}
