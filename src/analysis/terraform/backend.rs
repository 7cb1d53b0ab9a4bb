//! Finds a directory's backends, parsing as little as it can: every stack has one, and most are plain.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use memchr::memmem::Finder;

use super::names::{is_override_file, tofu_twin};
use super::{Module, parse_blocks};
use crate::base::diagnostic::{Source, Span};
use crate::base::files::Files;
use crate::base::path::ProjectPath;
use crate::codegen::generate::is_generated;
use crate::codegen::project::Config;
use crate::language::eval::Evaluator;
use crate::language::syntax::{self, Block, Body, Expr, ExprKind};
use crate::language::value::{Piece, Text, Value};

/// A `backend` or `cloud` block.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Backend {
    /// The label of a `backend` block, such as `s3`, or else `cloud`.
    pub kind: String,
    /// The arguments by name. Nested blocks and objects are flattened, as in `workspaces.name`.
    pub settings: BTreeMap<String, Setting>,
    pub span: Span,
}

/// The value of one argument of a backend.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Setting {
    /// A known value. Any but a string is written as JSON.
    Text(String),
    /// A string of which only parts are known.
    Partial(Text),
    /// An expression that is known only in a run.
    Code(String),
}

impl Setting {
    /// The setting for a value, which may be known only in part.
    fn of(value: &Value) -> Self {
        if value.is_unknown() {
            return value.outline().into();
        }
        Self::Text(value.as_str().map_or_else(|| value.to_json().unwrap_or_default(), str::to_owned))
    }

    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The value with gaps for what is not known.
    pub fn outline(&self) -> Text {
        match self {
            Self::Text(text) => text.as_str().into(),
            Self::Partial(text) => text.clone(),
            Self::Code(_) => Text::unknown(),
        }
    }

    /// The value for a message: its text, with `*` for gaps, or else its code.
    pub fn as_written(&self) -> Cow<'_, str> {
        match self {
            Self::Text(text) | Self::Code(text) => text.into(),
            Self::Partial(text) => text.to_string().into(),
        }
    }
}

impl From<Text> for Setting {
    fn from(text: Text) -> Self {
        match text.known() {
            Some(known) => Self::Text(known.to_owned()),
            None => Self::Partial(text),
        }
    }
}

impl Module {
    /// The backends in force. One in an override file replaces the others; more than one is a mistake.
    pub fn backends(&self) -> Vec<Backend> {
        let mut plain = Vec::new();
        let mut overriding = Vec::new();
        for file in &self.files {
            let quickly = if self.is_parsed() { None } else { Backend::in_file(&file.source) };
            let mut found = quickly.unwrap_or_else(|| {
                let blocks = self.code().blocks.iter();
                backends_among(blocks.filter(|block| block.span.source().name == file.source.name))
            });
            let is_there = |twin: String| self.files.iter().any(|other| other.path.name() == twin);
            match file.path.name() {
                name if found.is_empty() || tofu_twin(name).is_some_and(is_there) => {}
                name if is_override_file(name) => overriding = found.split_off(found.len() - 1),
                _ => plain.extend(found),
            }
        }
        if overriding.is_empty() { plain } else { overriding }
    }

    /// Whether a file that cannot be read leaves its backend in doubt.
    pub fn may_hide_a_backend(&self) -> bool {
        self.files.iter().any(|file| file.error.is_some() || Backend::in_file(&file.source).is_none())
    }

    /// The backend that counts. Beside a generated one, that is still the hand-written one.
    pub fn backend(&self, config: &Config) -> Option<Backend> {
        self.backends().into_iter().min_by_key(|backend| backend.is_generated(config))
    }

    /// The backend, for callers that have no project to tell generated files by.
    ///
    /// It differs from [`Self::backend`] only in a module with two backends, which Terraform refuses.
    pub fn last_backend(&self) -> Option<Backend> {
        self.backends().pop()
    }
}

impl Backend {
    /// The backends in force in `dir`, as [`Module::backends`] gives them.
    pub fn all_in(files: &dyn Files, dir: &ProjectPath) -> Vec<Self> {
        Module::read(files, dir).backends()
    }

    /// The backend that counts in `dir`, as [`Module::backend`] gives it.
    pub fn of(files: &dyn Files, dir: &ProjectPath, config: &Config) -> Option<Self> {
        Module::read(files, dir).backend(config)
    }

    /// The backends in one file, or `None` if the file may have one, but is broken.
    pub fn in_file(source: &Arc<Source>) -> Option<Vec<Self>> {
        let text = &source.text;
        if source.name.ends_with(".json") {
            return if text.contains("backend") || text.contains("cloud") {
                parse(source)
            } else {
                Some(Vec::new())
            };
        }
        match openers(text)[..] {
            [] => Some(Vec::new()),
            [start] if let Some(backend) = skim(source, start) => Some(vec![backend]),
            _ => parse(source),
        }
    }

    /// The backend in the file `name`, of whose `contents` only parts may be known.
    pub fn in_text(name: &str, contents: &Text) -> Option<Self> {
        let code: String = contents
            .pieces()
            .iter()
            .map(|piece| if let Piece::Known(text) = piece { text.as_str() } else { "${unknown}" })
            .collect();
        let mut backend = Self::in_file(&Source::new(name, code))?.pop()?;
        let mut evaluator = Evaluator::without_functions();
        evaluator.bind("unknown", Value::unknown());
        for setting in backend.settings.values_mut() {
            if let Setting::Code(code) = setting
                && let Ok(expr) = syntax::parse_expression(&Source::new(name, &**code))
                && let Ok(value) = evaluator.evaluate(&expr)
            {
                *setting = Setting::of(&value);
            }
        }
        Some(backend)
    }

    /// Sets the argument `name`. An object is flattened, and null changes nothing.
    pub fn set(&mut self, name: &str, value: &Value) {
        match value.as_fields() {
            Some(fields) => {
                for (key, value) in fields.iter() {
                    self.set(&format!("{name}.{key}"), value);
                }
            }
            None if value.is_null() => {}
            None => _ = self.settings.insert(name.to_owned(), Setting::of(value)),
        }
    }

    /// Whether a file in the native syntax may have a backend. This quick test rules out most files.
    pub fn may_be_in(text: &str) -> bool {
        !openers(text).is_empty()
    }

    /// Whether the block stands in a generated file.
    pub fn is_generated(&self, config: &Config) -> bool {
        is_generated(self.span.source().text.as_bytes(), config)
    }
}

/// The backends in a file by a full parse, or `None` if it is broken.
fn parse(source: &Arc<Source>) -> Option<Vec<Backend>> {
    Some(backends_among(parse_blocks(source).ok()?.iter()))
}

/// The `backend` and `cloud` blocks inside the `terraform` blocks.
fn backends_among<'b>(blocks: impl Iterator<Item = &'b Block>) -> Vec<Backend> {
    let inner = blocks.filter(|block| &*block.kind == "terraform").flat_map(|block| &block.body.blocks);
    let backends = inner.filter_map(|block| {
        let kind = match (&*block.kind, block.labels.first()) {
            ("backend", Some(label)) => &label.text,
            ("cloud", _) => &block.kind,
            _ => return None,
        };
        let mut settings = BTreeMap::new();
        flatten_body(&block.body, "", &mut settings);
        Some(Backend { kind: kind.to_string(), settings, span: block.span.clone() })
    });
    backends.collect()
}

/// The offsets of the words that may open a `backend` or `cloud` block.
fn openers(text: &str) -> Vec<usize> {
    const BLANK: [char; 2] = [' ', '\t'];
    static WORDS: LazyLock<[Finder; 2]> = LazyLock::new(|| ["backend", "cloud"].map(Finder::new));
    let mut found = Vec::new();
    for word in &*WORDS {
        found.extend(word.find_iter(text.as_bytes()).filter(|&start| {
            let before = text[..start].trim_end_matches(BLANK);
            let after = &text[start + word.needle().len()..];
            (before.ends_with(['\n', '{']) || before.ends_with("*/"))
                && after.starts_with([' ', '\t', '"', '{', '/'])
                && !after.trim_start_matches(BLANK).starts_with('=')
        }));
    }
    found
}

/// Reads the block at `start` if it is formatted and holds only lines such as `key = "text"` and `lock = true`.
fn skim(source: &Arc<Source>, start: usize) -> Option<Backend> {
    let text = &source.text;
    let before = text[..start].strip_suffix("\n  ")?;
    let outer = before.lines().rev().find(|line| !line.is_empty() && !line.starts_with(' '))?;
    if outer != "terraform {" || before.contains("<<") || before.contains("/*") {
        return None;
    }
    const CLOSE: &str = "\n  }";
    let inside: Range<usize> = start..start + text[start..].find(CLOSE)?;
    let mut lines = text[inside.clone()].lines();
    let kind = plain_string(lines.next()?.strip_prefix("backend ")?.strip_suffix(" {")?)?;
    let settings = lines.map(|line| {
        let (name, value) = line.split_once(" = ")?;
        let value = if matches!(value, "true" | "false") { value } else { plain_string(value)? };
        syntax::is_identifier(name.trim()).then(|| (name.trim().to_owned(), Setting::Text(value.to_owned())))
    });
    let span = Span::new(source, start..inside.end + CLOSE.len());
    Some(Backend { kind: kind.to_owned(), settings: settings.collect::<Option<_>>()?, span })
}

/// The text between the quotes of `code`, if that is an ASCII string without escapes or templates.
fn plain_string(code: &str) -> Option<&str> {
    let text = code.strip_prefix('"')?.strip_suffix('"')?;
    (text.is_ascii() && !text.contains(['"', '\\', '$', '%'])).then_some(text)
}

/// Adds the arguments of `body` and of its nested blocks to `settings`, each with `prefix` before its name.
fn flatten_body(body: &Body, prefix: &str, settings: &mut BTreeMap<String, Setting>) {
    for attribute in &body.attributes {
        flatten_value(&attribute.value, format!("{prefix}{}", attribute.name), settings);
    }
    for block in &body.blocks {
        flatten_body(&block.body, &format!("{prefix}{}.", block.kind), settings);
    }
}

/// Adds `expr` to `settings` as `name`, or as one `name.key` for each entry of an object.
pub(super) fn flatten_value(expr: &Expr, name: String, settings: &mut BTreeMap<String, Setting>) {
    if let ExprKind::Object(items) = &expr.kind {
        for (key, value) in items {
            let key = key.keyword().or(key.as_str()).unwrap_or(key.span.text());
            flatten_value(value, format!("{name}.{key}"), settings);
        }
        return;
    }
    let setting = match Evaluator::without_functions().evaluate(expr) {
        Ok(value) if value.is_null() => return,
        Ok(value) => Setting::of(&value),
        Err(_) => Setting::Code(syntax::print_expression(expr).unwrap_or_else(|_| expr.span.text().into())),
    };
    settings.insert(name, setting);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn skimming_agrees_with_parsing() {
        let before =
            ["", "# backend \"gcs\" {\n", "/*\n", "locals {\n  a = <<E\n", "module \"cloud\" {\n}\n"];
        let after = ["", "", "*/\n", "E\n}\n", "data \"a\" \"b\" {\n  backend = \"s3\"\n}\n"];
        let outer = ["terraform {\n", "terraform {\n  required_version = \"1\"\n\n", "other {\n"];
        let heads = ["backend \"s3\" {", "backend s3 {", "cloud {", "backend \"s3\" { # why"];
        let values = ["\"a/b\"", "true", "\"${var.a}\"", "\"a = b\"", "\"a\" # \"b\"", "{ s3 = \"u\" }", "1"];
        let mut random = fastrand::Rng::with_seed(7);
        let mut skimmed = 0;
        for _ in 0..600 {
            let around = random.usize(..before.len());
            let lines: String = (0..random.usize(..3))
                .map(|index| format!("    k{index}  = {}\n", random.choice(values).unwrap()))
                .collect();
            let outer = random.choice(outer).unwrap();
            let head = random.choice(heads).unwrap();
            let text = format!("{}{outer}  {head}\n{lines}  }}\n}}\n{}", before[around], after[around]);
            let source = Source::new("main.tf", text.clone());
            assert_eq!(Backend::in_file(&source), parse(&source), "{text}");
            skimmed += openers(&text).into_iter().filter_map(|start| skim(&source, start)).count();
        }
        assert!(skimmed > 10);
    }
}
