//! The paths in Terraform code, and in templates for it.

use super::extent::path_end;
use super::{Mention, Role};
use crate::analysis::terraform::is_merger_data_source;
use crate::base::diagnostic::Span;
use crate::base::files::Files;
use crate::base::path::ProjectPath;
use crate::language::eval::functions::{self, Effect};
use crate::language::syntax::{Body, Expr, ExprKind, Step};

/// Stands for the kind of a block that is a data source of the config-merger provider.
const MERGER: &str = "data config-merger";

/// Where in its string a path stands.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// The string is known to be a path.
    Whole,
    Start,
    Inside,
}

pub(super) struct Finder<'a> {
    files: &'a dyn Files,
    /// The directories that the code ends up in.
    module: &'a [ProjectPath],
    /// The directories that Terraform runs in, if they are known.
    root: &'a [ProjectPath],
    /// The directories at which `tm_` functions start.
    stacks: &'a [ProjectPath],
    pub mentions: Vec<Mention>,
}

impl<'a> Finder<'a> {
    pub fn new(
        files: &'a dyn Files,
        module: &'a [ProjectPath],
        root: &'a [ProjectPath],
        stacks: &'a [ProjectPath],
    ) -> Self {
        Self { files, module, root, stacks, mentions: Vec::new() }
    }

    /// `kind` is that of the block whose inside this is.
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
                    self.path(value, self.module, Role::Module);
                }
                ("backend", "path", _) => self.path(value, self.root, Role::Path),
                (_, "config_path", _) if merges_yaml => self.config_path(value),
                ("data", "config", ExprKind::Object(items)) if is_local_state => {
                    let paths = items.iter().filter(|(key, _)| is_named(key, "path"));
                    paths.for_each(|(_, path)| self.path(path, self.root, Role::Path));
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

    fn expression(&mut self, expr: &Expr) {
        match &expr.kind {
            ExprKind::Call(call) if let Some(bases) = self.reading_from(&call.name) => {
                call.arguments.iter().take(1).for_each(|path| self.path(path, bases, Role::Path));
                return call.arguments.iter().skip(1).for_each(|other| self.expression(other));
            }
            ExprKind::Object(items) if items.iter().any(|(key, _)| is_named(key, "project_config")) => {
                return items.iter().for_each(|(key, value)| {
                    if is_named(key, "config_path") {
                        self.config_path(value)
                    } else {
                        self.expression(value)
                    }
                });
            }
            ExprKind::Template(parts) => {
                self.anchored(parts, Place::Start);
                (1..parts.len()).for_each(|index| self.anchored(&parts[index..], Place::Inside));
            }
            _ => {}
        }
        if let Some((text, span)) = leading_text(expr).filter(|(text, _)| text.starts_with("../")) {
            self.add(span, text, self.module, Role::Doubtful);
        }
        expr.for_each_child(&mut |child| self.expression(child));
    }

    /// The directory whose layered YAML is merged at plan time.
    fn config_path(&mut self, expr: &Expr) {
        if self.root.is_empty() { self.expression(expr) } else { self.path(expr, self.root, Role::Path) }
    }

    /// Where the first argument of this function starts, if that is a path.
    fn reading_from(&self, function: &str) -> Option<&'a [ProjectPath]> {
        let name = function.trim_start_matches("core::");
        let is_ours = name.starts_with("tm_");
        // Each of Terraform's file functions has a twin with the prefix.
        let twin = functions::lookup(&if is_ours { name.to_owned() } else { format!("tm_{name}") })?;
        let takes_path =
            twin.effect == Effect::ReadsFiles && (name.contains("file") || name.ends_with("abspath"));
        takes_path.then_some(if is_ours { self.stacks } else { self.root })
    }

    /// An expression whose value is a path from `bases`.
    fn path(&mut self, expr: &Expr, bases: &[ProjectPath], role: Role) {
        match leading_text(expr).filter(|(text, _)| !text.starts_with(['/', '~']) && !text.is_empty()) {
            Some((text, span)) => {
                self.add(span, text, bases, role);
                expr.for_each_child(&mut |child| self.expression(child));
            }
            None if let ExprKind::Template(parts) = &expr.kind => {
                self.anchored(parts, Place::Whole);
                (1..parts.len()).for_each(|index| self.anchored(&parts[index..], Place::Inside));
                parts.iter().for_each(|part| self.expression(part));
            }
            None => self.expression(expr),
        }
    }

    /// Template parts that start with a directory, as in `${path.module}/../a`.
    fn anchored(&mut self, parts: &[Expr], place: Place) {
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
        let end = if place == Place::Whole { None } else { path_end(text, place == Place::Start, kind) };
        let path = match end {
            Some(end) => &text[..end],
            None if rest.is_empty() => text,
            None => directory_part(text),
        };
        if !path.is_empty() {
            let is_word = end.is_some() || place == Place::Inside;
            self.add(span, path, bases, if is_word { Role::Word } else { Role::Path });
        }
    }

    fn add(&mut self, span: &Span, text: &str, bases: &[ProjectPath], role: Role) {
        self.mentions.push(Mention {
            span: span.clone(),
            text: text.to_owned(),
            bases: bases.to_vec(),
            role,
        });
    }
}

fn is_named(key: &Expr, name: &str) -> bool {
    key.keyword().or(key.as_str()) == Some(name)
}

/// A whole string, or the directories that a template starts with.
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

/// Up to and with the last slash.
pub(super) fn directory_part(text: &str) -> &str {
    &text[..text.rfind('/').map_or(0, |slash| slash + 1)]
}

fn is_explicitly_relative(source: &str) -> bool {
    matches!(source.split('/').next(), Some("." | ".."))
}
