//! Reads an instance in a `.tm.yml` file as the equivalent `bundle` block, with spans that point into the YAML.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::base::diagnostic::{Diagnostic, Result, Source, Span};
use crate::codegen::project::schema::{BlockSchema, INSTANCE_FILE, repeated};
use crate::language::config_merge;
use crate::language::syntax::{self, Attribute, Block, Body, Expr, ExprKind, Label};
use crate::language::value::yaml::{self, Content, Node, Style};
use crate::language::value::{Number, Value, normalize};

/// The most bytes of padding that one file may need to put its `!hcl` expressions on their lines.
const MAX_PADDING: usize = 64 << 20;
/// How many bytes of `!hcl` text aliases may add to those of the file. Each use is parsed on its own.
const MAX_REPEATED_CODE: usize = 1 << 20;

const API_VERSION: &str = "terramate.io/cli/v1";

/// The instance in `source` as a `bundle` block, and an error for each unquoted id that YAML reads as a different
/// number.
pub(in crate::codegen::project) fn instance(source: &Arc<Source>) -> Result<(Block, Vec<Diagnostic>)> {
    let text = source.text.trim_start_matches('\u{feff}');
    let file = InstanceFile {
        source,
        start: source.text.len() - text.len(),
        padding: Cell::new(0),
        parsed_code: Cell::new(0),
        misread_ids: RefCell::default(),
    };
    let documents = yaml::parse(text).map_err(|failure| {
        let message = format!("this is not valid YAML: {}", failure.error.message);
        Diagnostic::error(message).at(&file.span(failure.offset..failure.offset + 1))
    })?;
    let mut documents = documents.iter().filter(|document| !is_null(document));
    let Some(document) = documents.next() else {
        return Err(Diagnostic::error("this file holds no instance").at(&file.span(0..0)));
    };
    match documents.next() {
        Some(second) => Err(file.error(second, "a file holds one instance, but this is a second document")),
        None => Ok((file.instance(document)?, file.misread_ids.into_inner())),
    }
}

/// The state of converting one instance file.
struct InstanceFile<'a> {
    source: &'a Arc<Source>,
    /// The offset in `source` where the YAML starts, after any byte order mark.
    start: usize,
    /// The bytes of padding spent so far on putting `!hcl` expressions on their lines.
    padding: Cell<usize>,
    /// The bytes of `!hcl` text that have been parsed so far.
    parsed_code: Cell<usize>,
    misread_ids: RefCell<Vec<Diagnostic>>,
}

/// The keys and values of a mapping.
type Entries<'n> = Vec<(Label, &'n Node<'n>)>;

impl InstanceFile<'_> {
    fn span(&self, range: Range<usize>) -> Span {
        Span::new(self.source, self.start + range.start..self.start + range.end)
    }

    fn error(&self, node: &Node, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(message).at(&self.span(node.span.clone()))
    }

    /// Converts the file's document to a `bundle` block.
    fn instance(&self, document: &Node) -> Result<Block> {
        let section = |key| INSTANCE_FILE.block(key).expect("it is declared");
        let [version, kind, metadata, spec, environments] = self.fields(Some(document), &INSTANCE_FILE)?;
        for (key, node, wanted) in [("apiVersion", version, API_VERSION), ("kind", kind, "BundleInstance")] {
            let node =
                node.ok_or_else(|| self.error(document, format!("an instance needs `{key}: {wanted}`")))?;
            let given = self.text(node, key)?.text;
            if &*given != wanted {
                return Err(self.error(node, format!("`{key}` must be {wanted}, but is {given:?}")));
            }
        }
        let [name, uuid] = self.fields(metadata, section("metadata"))?;
        let name = name
            .ok_or_else(|| self.error(metadata.unwrap_or(document), "an instance needs `metadata.name`"))?;
        let name = self.text(name, "name")?;
        if !is_valid_name(&name.text) {
            let error = Diagnostic::error(format!("{:?} is not a valid name", name.text)).at(&name.span);
            return Err(error
                .hint("start with a lowercase letter, and go on with those, digits, or `-` and `_` inside"));
        }
        let [source, inputs] = self.fields(spec, section("spec"))?;
        let mut body = self.attributes([("source", source), ("uuid", uuid), ("inputs", inputs)])?;
        for (id, settings) in self.entries(environments)? {
            let [source, inputs] = self.fields(Some(settings), section("environments"))?;
            let inputs = self.entries(inputs)?.into_iter().map(|(key, value)| {
                Ok(Attribute { name: key.text, name_span: key.span, value: self.expression(value)? })
            });
            let inputs = Body { attributes: inputs.collect::<Result<_>>()?, blocks: Vec::new() };
            let mut own = self.attributes([("source", source)])?;
            own.blocks.push(block("inputs", &id.span, None, inputs));
            body.blocks.push(block("environment", &id.span.clone(), Some(id), own));
        }
        Ok(block("bundle", &name.span.clone(), Some(name), body))
    }

    /// A body with an attribute for each of the `given` values that is present and not null.
    fn attributes<const N: usize>(&self, given: [(&str, Option<&Node>); N]) -> Result<Body> {
        let present =
            given.into_iter().filter_map(|(name, node)| Some((name, node.filter(|node| !is_null(node))?)));
        let attributes = present.map(|(name, node)| {
            let value = self.expression(node)?;
            Ok(Attribute { name: name.into(), name_span: value.span.clone(), value })
        });
        Ok(Body { attributes: attributes.collect::<Result<_>>()?, blocks: Vec::new() })
    }

    /// The values of a mapping that may have only the keys of `schema`, in their order there.
    fn fields<'n, const N: usize>(
        &self,
        node: Option<&'n Node>,
        schema: &BlockSchema,
    ) -> Result<[Option<&'n Node<'n>>; N]> {
        let keys: Vec<_> = schema.names().collect();
        let mut found = [None; N];
        for (key, value) in self.entries(node)? {
            let index = keys.iter().position(|known| **known == *key.text).ok_or_else(|| {
                let message = format!("there is no key `{}` here, only {}", key.text, keys.join(", "));
                Diagnostic::error(message).at(&key.span).suggest(&key.text, schema.names())
            })?;
            found[index] = Some(value);
        }
        Ok(found)
    }

    /// The entries of the mapping `node`. A missing or null node counts as an empty mapping.
    fn entries<'n>(&self, node: Option<&'n Node>) -> Result<Entries<'n>> {
        let Some(node) = node.filter(|node| !is_null(node)) else { return Ok(Vec::new()) };
        let Content::Mapping(pairs) = &node.content else {
            return Err(self.error(node, "this must be a mapping"));
        };
        let mut seen = FxHashMap::default();
        let entry = |(key, value): &'n (Rc<Node>, Rc<Node>)| {
            let label = self.text(key, "a key")?;
            if matches!(&key.content, Content::Scalar(text, Style::Plain) if text == "<<") {
                return Err(self
                    .error(key, "`<<` cannot merge mappings in an instance")
                    .hint("use `!hcl tm_merge(...)`"));
            }
            match seen.insert(label.text.clone(), label.span.clone()) {
                Some(first) => Err(repeated(&format!("the key `{}`", label.text), &label.span, &first)),
                None => Ok((label, &**value)),
            }
        };
        pairs.iter().map(entry).collect()
    }

    /// The text of `node`, which must be a scalar with no tag but `!!str`. `what` names it in an error.
    fn text(&self, node: &Node, what: &str) -> Result<Label> {
        match (&node.content, node.tag.as_deref()) {
            (Content::Scalar(text, _), None | Some("!!str")) => {
                Ok(Label { text: normalize(text).into(), span: self.span(node.span.clone()) })
            }
            _ => Err(self.error(node, format!("{what} must be plain text"))),
        }
    }

    /// The HCL expression that has the value of `node`.
    fn expression(&self, node: &Node) -> Result<Expr> {
        let span = self.span(node.span.clone());
        let string = |text: &str| ExprKind::String(normalize(text).into());
        if let (Content::Scalar(text, Style::Plain), None) = (&node.content, &node.tag)
            && is_misread_id(text)
        {
            self.misread_ids.borrow_mut().push(config_merge::misread_id(text).at(&span));
        }
        let kind = match (&node.content, node.tag.as_deref()) {
            (Content::Scalar(text, style), Some("!hcl")) => return self.hcl(text, *style, &span),
            (Content::Scalar(text, Style::Plain), None)
            | (Content::Scalar(text, _), Some("!!null" | "!!bool" | "!!int" | "!!float")) => {
                plain(text).map_err(|error| error.at(&span))?.map_or_else(|| string(text), ExprKind::Literal)
            }
            (Content::Scalar(text, _), None | Some("!!str")) => string(text),
            (Content::Sequence(items), None | Some("!!seq")) => {
                ExprKind::Tuple(items.iter().map(|item| self.expression(item)).collect::<Result<_>>()?)
            }
            (Content::Mapping(_), None | Some("!!map")) => {
                let entries = self.entries(Some(node))?.into_iter().map(|(key, value)| {
                    Ok((Expr { kind: ExprKind::String(key.text), span: key.span }, self.expression(value)?))
                });
                ExprKind::Object(entries.collect::<Result<_>>()?)
            }
            (_, Some(tag)) => return Err(self.error(node, format!("the tag `{tag}` is not supported here"))),
        };
        Ok(Expr { kind, span })
    }

    /// Parses `text`, the scalar at `span`, as an HCL expression. It is padded with line breaks and spaces, so that
    /// errors give the line and column that it has in the file.
    fn hcl(&self, text: &str, style: Style, span: &Span) -> Result<Expr> {
        let (down, right) = match style {
            Style::Block if span.text().starts_with(['|', '>']) => (span.line(), 0),
            Style::Quoted => (span.line() - 1, span.column()),
            _ => (span.line() - 1, span.column() - 1),
        };
        self.padding.set(self.padding.get() + down + right);
        if self.padding.get() > MAX_PADDING {
            let error = Diagnostic::error("this file has too many `!hcl` values for its length").at(span);
            return Err(error.hint("join them into fewer expressions, or move them to globals"));
        }
        self.parsed_code.set(self.parsed_code.get() + text.len());
        if self.parsed_code.get() > self.source.text.len() + MAX_REPEATED_CODE {
            let error = Diagnostic::error("aliases repeat more than 1 MiB of `!hcl` text").at(span);
            return Err(error.hint("move the expression to a global, and refer to that"));
        }
        let padded = ["\n".repeat(down), " ".repeat(right), text.to_owned()].concat();
        syntax::parse_expression(&Source::new(&**self.source, padded))
    }
}

fn block(kind: &str, span: &Span, label: Option<Label>, body: Body) -> Block {
    Block {
        kind: kind.into(),
        kind_span: span.clone(),
        labels: label.into_iter().collect(),
        body,
        span: span.clone(),
    }
}

fn is_null(node: &Node) -> bool {
    node.tag.is_none() && matches!(&node.content, Content::Scalar(text, Style::Plain) if yaml::is_null(text))
}

fn is_valid_name(name: &str) -> bool {
    name.len() < 256
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && !name.ends_with(['-', '_'])
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'))
}

/// The value of the unquoted scalar `text`, or `None` if it is a string. `yes` is a string, and `010` is octal.
fn plain(text: &str) -> Result<Option<Value>> {
    match text {
        "true" | "True" | "TRUE" => return Ok(Some(true.into())),
        "false" | "False" | "FALSE" => return Ok(Some(false.into())),
        _ if yaml::is_null(text) => return Ok(Some(Value::NULL)),
        _ if yaml::is_nan(text) || yaml::infinity(text).is_some() || is_date(text) => {
            let error =
                Diagnostic::error(format!("YAML reads {text} as a kind of value that HCL does not have"));
            return Err(error.hint("put it in quotes"));
        }
        _ if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => return Ok(None),
        _ => {}
    }
    let digits = text.replace('_', "");
    let unsigned = digits.strip_prefix(['+', '-']).unwrap_or(&digits).to_ascii_lowercase();
    let mut bases = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)].into_iter();
    let integer = bases.find_map(|(prefix, radix)| Some((unsigned.strip_prefix(prefix)?, radix)));
    let integer = integer.filter(|(rest, _)| !rest.starts_with(['+', '-']));
    if let Some(size) = integer.and_then(|(rest, radix)| u64::from_str_radix(rest, radix).ok()) {
        let sign = if digits.starts_with('-') { "-" } else { "" };
        return Ok(Number::parse(&format!("{sign}{size}")).ok().map(Value::from));
    }
    let float = digits.parse::<f64>().ok().filter(|float| yaml::is_decimal(&digits) && float.is_finite());
    Ok(float.and_then(|float| Number::from_f64(float).ok()).map(Value::from))
}

/// Whether unquoted `text` would lose digits. Here that includes a whole number of more than 64 bits.
fn is_misread_id(text: &str) -> bool {
    let is_digits = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    config_merge::loses_digits(text) || is_digits && text.parse::<u64>().is_err()
}

/// Whether YAML reads `text` as a date, such as `2026-01-31`, alone or with a time.
fn is_date(text: &str) -> bool {
    let (day, time) = text.split_once(['T', 't', ' ']).unwrap_or((text, "0:0:0"));
    let is_within =
        |part: &str, most: u32| part.parse().is_ok_and(|number: u32| (1..=most).contains(&number));
    matches!(day.split('-').collect::<Vec<_>>()[..], [year, month, day]
        if year.len() == 4 && is_within(year, 9999) && is_within(month, 12) && is_within(day, 31))
        && time.matches(':').count() >= 2
        && time.bytes().all(|byte| byte.is_ascii_digit() || b":.+-Z".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aliases_may_repeat_only_so_much_code() {
        let read = |uses: usize| {
            let head = "apiVersion: terramate.io/cli/v1\nkind: BundleInstance\nmetadata: { name: x }\n";
            let code = format!("&code !hcl '\"{}\"'", "a".repeat(100_000));
            let text = format!("{head}spec: {{ inputs: {{ all: [{code}{}] }} }}\n", ", *code".repeat(uses));
            instance(&Source::new("i.tm.yml", text)).map(drop)
        };
        assert!(read(5).is_ok());
        assert!(read(20).unwrap_err().message.contains("aliases repeat"));
    }
}
