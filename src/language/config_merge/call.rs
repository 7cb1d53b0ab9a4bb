//! Parses the syntax `(( operator arguments ))`.

use std::fmt;

use itertools::Itertools;

use super::node::{Node, NodeKind};
use super::{operators, scalar};

/// The list markers that need no argument.
const BARE_MARKERS: [&str; 5] = ["append", "prepend", "replace", "inline", "merge"];

/// A parsed `(( name arguments ))`, which is an operator or a list marker.
pub(super) struct Call {
    /// The text as it was written, with its parentheses.
    pub(super) source: String,
    pub(super) name: String,
    /// The text after the name. List markers read this, since they have a syntax of their own.
    pub(super) rest: String,
    /// The parsed arguments, or a syntax error that is reported only if the operator runs.
    pub(super) arguments: Result<Vec<Argument>, String>,
}

/// One argument: the alternatives between `||`, of which the first that resolves is taken.
pub(super) struct Argument(pub(super) Vec<Term>);

/// One alternative of an argument.
pub(super) enum Term {
    Literal(Node),
    /// An environment variable, `$NAME`.
    Environment(String),
    /// A path into the tree.
    Reference(Vec<PathStep>),
}

/// One step of a path.
pub(super) struct PathStep {
    pub(super) text: String,
    /// Whether `text` is itself a path, whose value is the key: `sizes[facts.environment]`.
    pub(super) computed: bool,
}

impl Call {
    /// Parses `source`, or returns `None` if it is plain text. An unknown name with no arguments is plain text too, as
    /// in `((a_bosh_variable))`.
    pub(super) fn parse(source: &str) -> Option<Call> {
        let inside = source.strip_prefix("((")?.strip_suffix("))")?.trim();
        let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        let (name, after) = inside.split_at(inside.find(|c| !is_name(c)).unwrap_or(inside.len()));
        let rest = match after.trim().strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) {
            Some(rest) => rest,
            None if after.is_empty() || after.starts_with(char::is_whitespace) => after.trim(),
            None => return None,
        };
        let is_known = || operators::is_known(name) || BARE_MARKERS.contains(&name);
        if !name.starts_with(|c: char| c.is_ascii_alphabetic())
            || rest.contains('\n')
            || (rest.is_empty() && !is_known())
        {
            return None;
        }
        Some(Call {
            source: source.to_owned(),
            name: name.to_owned(),
            rest: rest.to_owned(),
            arguments: arguments(rest),
        })
    }

    /// Whether this is a list marker with no argument, such as `(( append ))`.
    pub(super) fn is_bare_marker(&self) -> bool {
        self.rest.is_empty() && BARE_MARKERS.contains(&self.name.as_str())
    }
}

/// Parses the text after an operator's name.
fn arguments(text: &str) -> Result<Vec<Argument>, String> {
    let misplaced = || "`||` needs a value on each side".to_owned();
    let mut arguments: Vec<Argument> = Vec::new();
    let mut words = words(text).into_iter().peekable();
    while let Some(word) = words.next() {
        match word.as_str() {
            "," => continue,
            "||" => return Err(misplaced()),
            _ => {}
        }
        let mut terms = vec![term(&word)?];
        while words.next_if_eq("||").is_some() {
            terms.push(term(&words.next_if(|word| word != "," && word != "||").ok_or_else(misplaced)?)?);
        }
        arguments.push(Argument(terms));
    }
    Ok(arguments)
}

/// Splits at blanks and commas outside quotes. The quotes stay, and each comma is a word.
fn words(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut word = String::new();
    let mut quoted = false;
    let mut characters = text.chars();
    while let Some(c) = characters.next() {
        match c {
            '\\' => word.extend(characters.next().map(|c| match c {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                _ => c,
            })),
            _ if !quoted && (c == ',' || c.is_whitespace()) => {
                words.push(std::mem::take(&mut word));
                if c == ',' {
                    words.push(",".to_owned());
                }
            }
            _ => {
                quoted ^= c == '"';
                word.push(c);
            }
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}

/// Parses one word as a literal, an environment variable or a path.
fn term(word: &str) -> Result<Term, String> {
    let literal = |kind| Ok(Term::Literal(Node::new(kind, None)));
    if let Some(text) = word.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        return literal(NodeKind::text(text));
    }
    if let Some(name) = word.strip_prefix('$')
        && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '.')
    {
        return Ok(Term::Environment(name.to_owned()));
    }
    if word.starts_with('0') && !word.contains('e') && scalar::loses_digits(word) {
        return Err(format!("as a number, {word} would not keep its digits; put it in quotes"));
    }
    match (word, scalar::decimal(word).filter(|_| !word.contains(['e', 'E']))) {
        (_, Some(number)) => literal(number),
        ("nil" | "Nil" | "NIL" | "null" | "Null" | "NULL" | "~", _) => literal(NodeKind::Null),
        ("true" | "True" | "TRUE", _) => literal(NodeKind::Bool(true)),
        ("false" | "False" | "FALSE", _) => literal(NodeKind::Bool(false)),
        _ => path(word).map(Term::Reference),
    }
}

/// Reads a path such as `$.jobs.web.disks[0]`.
pub(super) fn path(text: &str) -> Result<Vec<PathStep>, String> {
    let mut steps = Vec::new();
    let mut rest = text;
    while !rest.is_empty() {
        let computed = rest.starts_with('[');
        let (step, after) = if computed {
            // With no closing bracket, the step keeps its `[`, and is refused below.
            rest[1..].split_once(']').unwrap_or((rest, ""))
        } else {
            let (step, after) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
            (step, after.strip_prefix('.').unwrap_or(after))
        };
        rest = after;
        if step.contains(['[', ']']) {
            return Err(format!("the brackets in `{text}` do not pair up"));
        }
        let names_the_root = steps.is_empty() && step == "$";
        if !step.is_empty() && !names_the_root {
            steps
                .push(PathStep { text: step.to_owned(), computed: computed && step.parse::<i64>().is_err() });
        }
    }
    Ok(steps)
}

/// Parses a path whose brackets only protect dots, as on the command line: `labels[example.com/team]`.
pub(super) fn literal_path(text: &str) -> Result<Vec<String>, String> {
    Ok(path(text)?.into_iter().map(|step| step.text).collect())
}

impl fmt::Display for Argument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().join(" || "))
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Term::Literal(Node { kind: NodeKind::Null, .. }) => f.write_str("nil"),
            Term::Literal(Node { kind: NodeKind::Text(text), .. }) => {
                write!(f, "\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
            }
            Term::Literal(node) => f.write_str(node.scalar().unwrap_or_default()),
            Term::Environment(name) => write!(f, "${name}"),
            Term::Reference(steps) => {
                for (index, step) in steps.iter().enumerate() {
                    if step.computed {
                        write!(f, "[{}]", step.text)?;
                    } else if index > 0 {
                        write!(f, ".{}", step.text)?;
                    } else {
                        f.write_str(&step.text)?;
                    }
                }
                Ok(())
            }
        }
    }
}
