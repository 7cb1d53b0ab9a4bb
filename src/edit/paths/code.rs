//! Finds the paths in Terraform code, and in templates for it.

use super::path_end::path_end;
use super::{PathMention, PathRole};
use crate::analysis::terraform::{is_file_function, is_merger_data_source};
use crate::base::diagnostic::Span;
use crate::base::files::Files;
use crate::base::path::ProjectPath;
use crate::language::syntax::{Body, Expr, ExprKind, Step};

/// A made-up kind of block, which stands for a data source of the config-merger provider.
const MERGER: &str = "data config-merger";

/// Where a path stands in its string.
#[derive(Clone, Copy, PartialEq)]
enum StringPosition {
    /// The string is known to be a path.
    Entire,
    /// The path starts the string, and other text may follow.
    Start,
    /// Other text comes before the path, as in a command line.
    Inside,
}

/// A walk through Terraform code that collects the paths in it.
pub(super) struct CodePathFinder<'a> {
    files: &'a dyn Files,
    /// The directories that the code ends up in.
    module: &'a [ProjectPath],
    /// The directories that Terraform runs in, if they are known.
    root: &'a [ProjectPath],
    /// The directories at which `tm_` functions start.
    stacks: &'a [ProjectPath],
    pub mentions: Vec<PathMention>,
}

impl<'a> CodePathFinder<'a> {
    pub fn new(
        files: &'a dyn Files,
        module: &'a [ProjectPath],
        root: &'a [ProjectPath],
        stacks: &'a [ProjectPath],
    ) -> Self {
        Self { files, module, root, stacks, mentions: Vec::new() }
    }

    /// Collects the paths in `body`, which is the inside of a block of this `kind`.
    pub fn body(&mut self, body: &Body, kind: &str) {
        let is_local_state =
            body.attribute("backend").is_some_and(|backend| backend.value.as_str() == Some("local"));
        let merges_yaml = kind == MERGER || body.attribute("project_config").is_some();
        for attribute in &body.attributes {
            let value = &attribute.value;
            match (kind, &*attribute.name, &value.kind) {
                ("module", "source", _)
                    if leading_text(value).is_some_and(|(text, _)| is_explicitly_relative(text)) =>
                {
                    self.path(value, self.module, PathRole::Module);
                }
                ("backend", "path", _) => self.path(value, self.root, PathRole::Path),
                (_, "config_path", _) if merges_yaml => self.config_path(value),
                ("data", "config", ExprKind::Object(items)) if is_local_state => {
                    let paths = items.iter().filter(|(key, _)| is_named(key, "path"));
                    for (_, path) in paths {
                        self.path(path, self.root, PathRole::Path);
                    }
                }
                _ => self.expression(value),
            }
        }
        for block in &body.blocks {
            match (&*block.kind, block.labels.first().map(|label| &*label.text)) {
                ("tm_dynamic", Some(generated)) => self.body(&block.body, generated),
                ("backend", label) if label != Some("local") => {}
                _ if is_merger_data_source(block) => self.body(&block.body, MERGER),
                ("content", _) => self.body(&block.body, kind),
                (inner, _) => self.body(&block.body, inner),
            }
        }
    }

    /// Collects the paths in an expression that is not itself known to be a path.
    fn expression(&mut self, expr: &Expr) {
        match &expr.kind {
            ExprKind::Call(call) if let Some(bases) = self.bases_of_path_argument(&call.name) => {
                if let Some((path, others)) = call.arguments.split_first() {
                    self.path(path, bases, PathRole::Path);
                    for other in others {
                        self.expression(other);
                    }
                }
                return;
            }
            ExprKind::Object(items) if items.iter().any(|(key, _)| is_named(key, "project_config")) => {
                for (key, value) in items.iter() {
                    if is_named(key, "config_path") {
                        self.config_path(value)
                    } else {
                        self.expression(value)
                    }
                }
                return;
            }
            ExprKind::Template(parts) => {
                self.anchored(parts, StringPosition::Start);
                for index in 1..parts.len() {
                    self.anchored(&parts[index..], StringPosition::Inside);
                }
            }
            _ => {}
        }
        if let Some((text, span)) = leading_text(expr).filter(|(text, _)| text.starts_with("../")) {
            self.add(span, text, self.module, PathRole::Doubtful);
        }
        expr.for_each_child(&mut |child| self.expression(child));
    }

    /// Collects the path of a directory whose layered YAML is merged at plan time.
    fn config_path(&mut self, expr: &Expr) {
        if self.root.is_empty() { self.expression(expr) } else { self.path(expr, self.root, PathRole::Path) }
    }

    /// The directories at which the first argument of `function` starts, or `None` if that is no path.
    fn bases_of_path_argument(&self, function: &str) -> Option<&'a [ProjectPath]> {
        let name = function.trim_start_matches("core::");
        // Each of Terraform's file functions has a twin with the prefix `tm_`.
        let (name, bases) = match name.strip_prefix("tm_") {
            Some(name) => (name, self.stacks),
            None => (name, self.root),
        };
        (is_file_function(name) || name == "abspath").then_some(bases)
    }

    /// Collects the path of an expression whose value is known to be a path from `bases`.
    fn path(&mut self, expr: &Expr, bases: &[ProjectPath], role: PathRole) {
        match leading_text(expr).filter(|(text, _)| !text.starts_with(['/', '~']) && !text.is_empty()) {
            Some((text, span)) => {
                self.add(span, text, bases, role);
                expr.for_each_child(&mut |child| self.expression(child));
            }
            None if let ExprKind::Template(parts) = &expr.kind => {
                self.anchored(parts, StringPosition::Entire);
                for index in 1..parts.len() {
                    self.anchored(&parts[index..], StringPosition::Inside);
                }
                for part in parts.iter() {
                    self.expression(part);
                }
            }
            None => self.expression(expr),
        }
    }

    /// Collects the path in template parts that start with a known directory, as in `${path.module}/../a`.
    fn anchored(&mut self, parts: &[Expr], position: StringPosition) {
        let [anchor, Expr { kind: ExprKind::Literal(literal), span }, rest @ ..] = parts else { return };
        let (Some((name, steps)), Some(text)) = (anchor.as_reference(), literal.as_str()) else { return };
        let names: Vec<&str> =
            [&**name].into_iter().chain(steps.iter().map_while(Step::name).map(|name| &**name)).collect();
        let project = [ProjectPath::root()];
        let bases = match names[..] {
            ["path", "module"] => self.module,
            ["path", "root" | "cwd"] => self.root,
            ["terramate", "stack", "path", "to_root"] | ["terramate", "root", "path", "fs", "absolute"] => {
                &project
            }
            _ => return,
        };
        let Some(text) = text.strip_prefix('/') else { return };
        let kind = |path: &str| bases.iter().find_map(|base| self.files.kind(&base.resolve(path)?).ok());
        // Unless it is known to be only a path, it may stand in a command line.
        let end = if position == StringPosition::Entire {
            None
        } else {
            path_end(text, position == StringPosition::Start, kind)
        };
        let path = match end {
            Some(end) => &text[..end],
            None if rest.is_empty() => text,
            None => directory_part(text),
        };
        if !path.is_empty() {
            let is_word = end.is_some() || position == StringPosition::Inside;
            self.add(span, path, bases, if is_word { PathRole::Word } else { PathRole::Path });
        }
    }

    fn add(&mut self, span: &Span, text: &str, bases: &[ProjectPath], role: PathRole) {
        self.mentions.push(PathMention {
            span: span.clone(),
            text: text.to_owned(),
            bases: bases.to_vec(),
            role,
        });
    }
}

/// Whether the object key `key` is `name`, with or without quotes.
fn is_named(key: &Expr, name: &str) -> bool {
    key.keyword().or(key.as_str()) == Some(name)
}

/// The text of a string, or the directories that a template starts with, and the span that holds them.
pub(super) fn leading_text(expr: &Expr) -> Option<(&str, &Span)> {
    match &expr.kind {
        ExprKind::String(text) => Some((text, &expr.span)),
        ExprKind::Template(parts) => match parts.first()? {
            Expr { kind: ExprKind::Literal(start), span } => Some((directory_part(start.as_str()?), span)),
            _ => None,
        },
        _ => None,
    }
}

/// The start of `text` up to and including its last slash.
pub(super) fn directory_part(text: &str) -> &str {
    &text[..text.rfind('/').map_or(0, |slash| slash + 1)]
}

fn is_explicitly_relative(source: &str) -> bool {
    matches!(source.split('/').next(), Some("." | ".."))
}
