//! One `terragrunt.stack.hcl`: its `unit` and `stack` blocks, and the files that Terragrunt writes for each.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use super::Environment;
use super::config::AUTOINCLUDE_FILE;
use super::library::Library;
use super::paths::local_source;
use super::scope::{Scope, VALUES_FILE};
use super::trace::Trace;
use crate::analysis::terraform::{InputKind, Place};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, Span};
use crate::base::files::EntryKind;
use crate::base::path::ProjectPath;
use crate::codegen::project::{TERRAGRUNT_STACK_FILE, UnitRead};
use crate::language::syntax::{self, Block, Body, Name};
use crate::language::value::{Shape, Value};

/// Where Terragrunt puts what a stack file generates, unless a block says otherwise.
const GENERATED_DIR: &str = ".terragrunt-stack";

/// What the `autoinclude` of a `stack` block becomes. Its blocks join those of the stack file beside it.
const STACK_AUTOINCLUDE_FILE: &str = "terragrunt.autoinclude.stack.hcl";

/// Stack files that generate each other would nest without end.
pub(super) const MOST_LEVELS: usize = 32;

pub(super) struct StackFile {
    pub components: Vec<Component>,
    /// The files that have its blocks: itself, and those that it includes.
    pub files: Vec<ProjectPath>,
    /// What its expressions read.
    pub reads: Vec<UnitRead>,
    /// It needs the `values` of a `stack` block, and so is a template for one.
    pub lacks_values: bool,
    pub errors: Diagnostics,
    pub warnings: Diagnostics,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Unit,
    Stack,
}

/// A `unit` or `stack` block.
pub(super) struct Component {
    pub kind: Kind,
    /// Such as `unit.vpc`.
    pub address: String,
    pub span: Span,
    /// The directory that is generated.
    pub place: ProjectPath,
    pub source: Source,
    pub values: Value,
    /// The files that Terragrunt writes there beside the copy of the source, by name.
    pub written: BTreeMap<&'static str, String>,
    /// All that the block comes to, as text. Where a part is unknown, that includes the code which gives it.
    pub definition: String,
    /// Whether the definition holds an unknown part.
    pub is_open: bool,
}

pub(super) enum Source {
    Local(ProjectPath),
    /// What Terragrunt has to fetch. A directory outside the project has its absolute path here.
    Remote(String),
    /// It depends on a run. It may be one of these directories.
    Unknown(Vec<ProjectPath>),
    /// A path with nothing behind it.
    Missing(String),
}

impl StackFile {
    /// Reads the stack file in `dir`.
    pub fn read(library: &Library, dir: &ProjectPath) -> Self {
        let environment = Environment::new();
        let trace = Trace::new(library, dir, &environment);
        let file = dir.child(TERRAGRUNT_STACK_FILE);
        let body = trace.parsed(&file).unwrap_or_default();
        let mut scope = Scope::new(&trace, dir.clone(), dir.clone(), Some(body.clone()), None);
        let mut errors = Diagnostics::default();
        let mut files = vec![file];
        let blocks = scope.component_blocks(&body, &mut files, &mut errors);

        let placed: Vec<_> =
            blocks.iter().filter_map(|block| Some((block, errors.keep(scope.place_of(block))?))).collect();
        for kind in ["unit", "stack"] {
            let paths = placed.iter().filter(|(block, _)| &*block.kind == kind).map(|(block, place)| {
                (
                    name_of(block),
                    Value::object([
                        ("path", library.host_text(place)),
                        ("name", Value::String(name_of(block))),
                    ]),
                )
            });
            scope.variables.push((kind.into(), Value::object(paths)));
        }
        scope.all_locals(&trace.evaluator);
        let components = placed
            .into_iter()
            .filter_map(|(block, place)| errors.keep(scope.component(block, place)))
            .collect();

        let findings = trace.findings.take();
        // Its own values are part of each definition already.
        let inputs =
            findings.inputs(&|_| true).into_iter().filter(|input| input.path != dir.child(VALUES_FILE));
        let reads = inputs.filter_map(|input| {
            Some(UnitRead { path: input.path, pattern: input.pattern, span: input.span? })
        });
        let mut reads: Vec<_> = reads.collect();
        let values_file = dir.child(VALUES_FILE);
        if findings.places.contains_key(&values_file) {
            files.push(values_file);
        }
        reads.retain(|read| !files.contains(&read.path));
        errors.extend(findings.errors);
        Self {
            components,
            files,
            reads,
            lacks_values: findings.lacks_values,
            errors,
            warnings: findings.warnings,
        }
    }
}

fn name_of(block: &Block) -> Name {
    block.labels.first().map(|label| label.text.clone()).unwrap_or_default()
}

fn is_component(block: &&Block) -> bool {
    matches!(&*block.kind, "unit" | "stack")
}

fn is_same_component(one: &Block, other: &Block) -> bool {
    one.kind == other.kind && name_of(one) == name_of(other)
}

impl Scope<'_> {
    /// The blocks of `body` and of the files that join it, which are added to `files`.
    fn component_blocks(
        &self,
        body: &Arc<Body>,
        files: &mut Vec<ProjectPath>,
        errors: &mut Diagnostics,
    ) -> Vec<Block> {
        let mut bodies = vec![body.clone()];
        for include in body.blocks_of("include") {
            let Some(file) = errors.keep(self.included_file(include)) else { continue };
            bodies.extend(self.trace.parsed(&file));
            files.push(file);
        }
        let mut blocks = Vec::<Block>::new();
        let mut first_with_name = BTreeMap::new();
        for block in bodies.iter().flat_map(|body| &body.blocks).filter(is_component) {
            match first_with_name.insert((block.kind.clone(), name_of(block)), &block.kind_span) {
                None => blocks.push(block.clone()),
                Some(first) => {
                    let error = Diagnostic::error(format!(
                        "two `{}` blocks are named {:?}",
                        block.kind,
                        name_of(block)
                    ));
                    errors.push(error.at(&block.kind_span).related(first, "the other one"));
                }
            }
        }
        let automatic = self.dir.child(STACK_AUTOINCLUDE_FILE);
        if self.trace.library.exists(&automatic) {
            for block in self.trace.parsed(&automatic).unwrap_or_default().blocks.iter().filter(is_component)
            {
                blocks.retain(|earlier| !is_same_component(earlier, block));
                blocks.push(block.clone());
            }
            files.push(automatic);
        }
        blocks.retain(|block| self.attribute(block, "enabled").is_none_or(|it| it.to_bool().unwrap_or(true)));
        blocks
    }

    fn included_file(&self, include: &Block) -> Result<ProjectPath> {
        let path = self.known_attribute(include, "path")?;
        match self.trace.place(&self.dir, &path.outline()) {
            Place::Exact(file) => Ok(file),
            _ => Err(Diagnostic::error("this file is outside the project").at(&include.span)),
        }
    }

    fn attribute(&self, block: &Block, name: &str) -> Option<Value> {
        let value = self.evaluate(&self.trace.evaluator, &block.body.attribute(name)?.value);
        (!value.is_null()).then_some(value)
    }

    fn required_attribute(&self, block: &Block, name: &str) -> Result<Value> {
        let missing =
            || Diagnostic::error(format!("a `{}` block needs `{name}`", block.kind)).at(&block.kind_span);
        self.attribute(block, name).ok_or_else(missing)
    }

    /// An attribute without which it cannot be told which units there are.
    fn known_attribute(&self, block: &Block, name: &str) -> Result<Value> {
        let value = self.required_attribute(block, name)?;
        if let Some(failure) = value.failure() {
            return Err(failure.clone());
        }
        if value.to_text().is_err() {
            let span = block.body.attribute(name).map_or(&block.kind_span, |it| &it.value.span);
            let error =
                Diagnostic::error(format!("`{name}` must be known before a run, but is {}", value.kind()));
            return Err(error
                .at(span)
                .hint("it decides which units there are, so write it without `get_env` and `run_cmd`"));
        }
        Ok(value)
    }

    fn place_of(&self, block: &Block) -> Result<ProjectPath> {
        if let Some(expansion) = block.body.blocks_of("expansion").next() {
            let error = Diagnostic::error("terrace does not follow `expansion`").at(&expansion.kind_span);
            return Err(error.hint("write a block for each unit"));
        }
        const BESIDE: &str = "no_dot_terragrunt_stack";
        let is_beside = self.attribute(block, BESIDE).is_some()
            && self.known_attribute(block, BESIDE)?.to_bool().unwrap_or(false);
        let top = if is_beside { self.dir.clone() } else { self.dir.child(GENERATED_DIR) };
        let path = self.known_attribute(block, "path")?.outline().to_string();
        let place = top
            .resolve(&path)
            .filter(|place| !path.starts_with('/') && place.is_within(&top) && *place != self.dir);
        place.ok_or_else(|| {
            let span = block.body.attribute("path").map_or(&block.kind_span, |it| &it.value.span);
            Diagnostic::error(format!("`path` must lead to a directory below {top}")).at(span)
        })
    }

    fn component(&self, block: &Block, place: ProjectPath) -> Result<Component> {
        let kind = if &*block.kind == "unit" { Kind::Unit } else { Kind::Stack };
        let source = self.required_attribute(block, "source")?;
        let values = self.attribute(block, "values").unwrap_or_else(|| Value::object::<Name>([]));
        let mut code = Code::default();
        let mut written = BTreeMap::new();
        match values.as_fields() {
            Some(fields) => {
                for (name, value) in fields.iter().filter(|(name, _)| syntax::is_identifier(name)) {
                    code.attribute(name, value);
                }
                written.insert(VALUES_FILE, code.take());
            }
            None => code.is_open = true,
        }
        if let Some(automatic) = block.body.blocks_of("autoinclude").next() {
            self.write_body(&automatic.body, &mut code);
            written.insert(
                if kind == Kind::Unit { AUTOINCLUDE_FILE } else { STACK_AUTOINCLUDE_FILE },
                code.take(),
            );
        }

        code.attribute("source", &source);
        let mut definition = code.take();
        definition.extend(written.values().map(String::as_str));
        if code.is_open {
            let locals = self.body.iter().flat_map(|body| body.blocks_of("locals"));
            definition.extend(locals.chain([block]).map(|block| block.span.text().replace('\r', "")));
        }
        Ok(Component {
            kind,
            address: format!("{}.{}", block.kind, name_of(block)),
            span: block.span.clone(),
            place,
            source: self.source(block, &source),
            values,
            written,
            definition: definition.replace(&*self.trace.library.files.root().to_string_lossy(), ""),
            is_open: code.is_open,
        })
    }

    /// As in Terragrunt, a source is local if there is such a path.
    fn source(&self, block: &Block, source: &Value) -> Source {
        let library = self.trace.library;
        let span = block.body.attribute("source").map_or(&block.kind_span, |it| &it.value.span);
        let Some(text) = source.as_str() else {
            let at = self.mention(span);
            let paths = self.trace.texts(source, at).into_iter().filter_map(|text| local_source(&text));
            let dirs = paths.flat_map(|path| self.trace.read(InputKind::Template, &path.into(), at));
            return Source::Unknown(dirs.map(|(dir, _)| dir).collect());
        };
        let path = text.strip_prefix("file://").unwrap_or(text);
        // With this flag, a path in a catalog starts where the stack file lies in it, and not at the copy.
        let starts_at_original =
            self.attribute(block, "update_source_with_cas").is_some_and(|it| it.as_bool() == Some(true));
        let base = library
            .files
            .origin(&self.dir)
            .filter(|_| starts_at_original)
            .unwrap_or_else(|| self.dir.clone());
        let is_a_path = path.starts_with(['.', '/']);
        match self.trace.place(&base, &path.into()) {
            Place::Exact(dir) if library.files.kind(&dir).is_ok_and(|it| it == EntryKind::Directory) => {
                Source::Local(dir)
            }
            Place::Exact(dir) if is_a_path => Source::Missing(dir.to_string()),
            _ if is_a_path => Source::Remote(
                crate::base::path::clean(&base.to_host(library.files.root()).join(path))
                    .to_string_lossy()
                    .into(),
            ),
            _ => Source::Remote(text.to_owned()),
        }
    }

    /// The body of an `autoinclude`, whose expressions are evaluated in the stack file.
    fn write_body(&self, body: &Body, code: &mut Code) {
        for attribute in &body.attributes {
            code.attribute(&attribute.name, &self.evaluate(&self.trace.evaluator, &attribute.value));
        }
        for block in &body.blocks {
            // That of a block which joins a nested stack file is evaluated there.
            if &*block.kind == "autoinclude" {
                _ = writeln!(code.text, "{}", block.span.text());
                continue;
            }
            let labels: Vec<_> = block.labels.iter().map(|label| syntax::quote(&label.text)).collect();
            _ = writeln!(code.text, "{} {} {{", block.kind, labels.join(" "));
            self.write_body(&block.body, code);
            code.text.push_str("}\n");
        }
    }
}

/// Configuration that is being written, and that reads back with the same unknown parts.
#[derive(Default)]
struct Code {
    text: String,
    /// Something unknown has been written.
    is_open: bool,
}

impl Code {
    fn take(&mut self) -> String {
        std::mem::take(&mut self.text)
    }

    fn attribute(&mut self, name: &str, value: &Value) {
        self.is_open |= value.holds_unknown();
        _ = writeln!(self.text, "{name} = {}", code_of(value));
    }
}

/// `unknown` is a variable that Terragrunt does not have, and so reads as an unknown value.
fn code_of(value: &Value) -> String {
    let list = |items: &mut dyn Iterator<Item = String>| format!("[{}]", Vec::from_iter(items).join(", "));
    if let Some(items) = value.as_items() {
        return list(&mut items.iter().map(code_of));
    }
    if let Some(fields) = value.as_fields() {
        let entries =
            fields.iter().map(|(key, value)| format!("{} = {}", syntax::quote(key), code_of(value)));
        return format!("{{ {} }}", Vec::from_iter(entries).join(", "));
    }
    match (value, value.shape()) {
        (Value::String(text), _) => syntax::quote(text),
        (_, None) => syntax::print_value(value).unwrap_or_else(|_| "unknown".to_owned()),
        (_, Some(Shape::OneOf(values))) => format!("{}[unknown]", list(&mut values.iter().map(code_of))),
        (_, Some(Shape::Joined(parts))) => format!("join(\"\", {})", list(&mut parts.iter().map(code_of))),
        (_, Some(Shape::Text(text))) => {
            let pieces = text.pieces().iter().map(|piece| crate::language::value::Text::from(piece.clone()));
            let mut parts =
                pieces.map(|part| part.known().map_or_else(|| "unknown".to_owned(), syntax::quote));
            format!("join(\"\", {})", list(&mut parts))
        }
        _ => "unknown".to_owned(),
    }
}

impl Library<'_> {
    /// The directories of the units that the stack file in `dir` generates, as far as the files tell.
    pub fn generated_units(&self, dir: &ProjectPath) -> Arc<[ProjectPath]> {
        self.generated.get(dir.clone(), || {
            let mut units = Vec::new();
            // Each nested stack file lies deeper than the last, in a tree that ends.
            let mut pending = vec![dir.clone()];
            while let Some(dir) = pending.pop() {
                for Component { kind, place, .. } in StackFile::read(self, &dir).components {
                    let is_nested = kind == Kind::Stack && self.exists(&place.child(TERRAGRUNT_STACK_FILE));
                    if is_nested { pending.push(place) } else { units.push(place) }
                }
            }
            units.into()
        })
    }
}
