//! Reads one `terragrunt.stack.hcl`: its `unit` and `stack` blocks, and the files that Terragrunt writes for each.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use super::Environment;
use super::config::AUTOINCLUDE_FILE;
use super::evaluation::Evaluation;
use super::paths::local_source;
use super::scope::{FileScope, VALUES_FILE};
use super::shared_files::SharedFiles;
use crate::analysis::terraform::{InputKind, PathTarget};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, Span};
use crate::base::files::EntryKind;
use crate::base::path::{ProjectPath, clean};
use crate::codegen::project::{TERRAGRUNT_STACK_FILE, UnitRead};
use crate::language::syntax::{self, Block, Body, Name};
use crate::language::value::{Shape, Text, Value};

/// Where Terragrunt puts what a stack file generates, unless a block says otherwise.
const GENERATED_DIR: &str = ".terragrunt-stack";

/// What the `autoinclude` of a `stack` block becomes. Its blocks join those of the stack file beside it.
const STACK_AUTOINCLUDE_FILE: &str = "terragrunt.autoinclude.stack.hcl";

/// The limit on nested stack files. Those that generate each other would nest without end.
pub(super) const MOST_LEVELS: usize = 32;

/// An evaluated `terragrunt.stack.hcl`.
pub(super) struct StackFile {
    pub blocks: Vec<GeneratingBlock>,
    /// The files that have its blocks: itself, and those that it includes.
    pub files: Vec<ProjectPath>,
    /// The paths that its expressions read.
    pub reads: Vec<UnitRead>,
    /// Whether the file needs the `values` of a `stack` block, and so is a template for one.
    pub lacks_values: bool,
    pub errors: Diagnostics,
    pub warnings: Diagnostics,
}

/// Whether a block is a `unit` or a `stack`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum BlockKind {
    Unit,
    Stack,
}

/// A `unit` or `stack` block.
pub(super) struct GeneratingBlock {
    pub kind: BlockKind,
    /// Such as `unit.vpc`.
    pub address: String,
    pub span: Span,
    /// The directory that is generated.
    pub generated_dir: ProjectPath,
    pub source: BlockSource,
    pub values: Value,
    /// The files that Terragrunt writes there beside the copy of the source, by name.
    pub written: BTreeMap<&'static str, String>,
    /// All that the block comes to, as text. Where a part is unknown, that includes the code which gives it.
    pub definition: String,
    /// Whether the definition holds an unknown part.
    pub has_unknown: bool,
}

/// The `source` of a `unit` or `stack` block.
pub(super) enum BlockSource {
    Local(ProjectPath),
    /// A source that Terragrunt has to fetch. A directory outside the project has its absolute path here.
    Remote(String),
    /// A source that depends on a run. It may be one of these directories.
    Unknown(Vec<ProjectPath>),
    /// A path with nothing behind it.
    Missing(String),
}

impl StackFile {
    /// Reads the stack file in `dir`.
    pub fn read(shared: &SharedFiles, dir: &ProjectPath) -> Self {
        let environment = Environment::new();
        let evaluation = Evaluation::new(shared, dir, &environment);
        let file = dir.child(TERRAGRUNT_STACK_FILE);
        let body = evaluation.parsed(&file).unwrap_or_default();
        let mut scope = FileScope::new(&evaluation, dir.clone(), dir.clone(), Some(body.clone()), None);
        let mut errors = Diagnostics::default();
        let mut files = vec![file];
        let parsed = scope.generating_blocks(&body, &mut files, &mut errors);

        let with_dirs: Vec<_> = parsed
            .iter()
            .filter_map(|block| Some((block, errors.keep(scope.generated_dir_of(block))?)))
            .collect();
        for kind in ["unit", "stack"] {
            let paths =
                with_dirs.iter().filter(|(block, _)| &*block.kind == kind).map(|(block, generated_dir)| {
                    (
                        name_of(block),
                        Value::object([
                            ("path", shared.host_text(generated_dir)),
                            ("name", Value::String(name_of(block))),
                        ]),
                    )
                });
            scope.variables.push((kind.into(), Value::object(paths)));
        }
        scope.all_locals(&evaluation.evaluator);
        let blocks = with_dirs
            .into_iter()
            .filter_map(|(block, generated_dir)| errors.keep(scope.evaluate_block(block, generated_dir)))
            .collect();

        let facts = evaluation.facts.take();
        // Its own values are part of each definition already.
        let inputs = facts.inputs(&|_| true).into_iter().filter(|input| input.path != dir.child(VALUES_FILE));
        let reads = inputs.filter_map(|input| {
            Some(UnitRead { path: input.path, pattern: input.pattern, span: input.span? })
        });
        let mut reads: Vec<_> = reads.collect();
        let values_file = dir.child(VALUES_FILE);
        if facts.input_indices.contains_key(&values_file) {
            files.push(values_file);
        }
        reads.retain(|read| !files.contains(&read.path));
        errors.extend(facts.errors);
        Self { blocks, files, reads, lacks_values: facts.lacks_values, errors, warnings: facts.warnings }
    }
}

fn name_of(block: &Block) -> Name {
    block.labels.first().map(|label| label.text.clone()).unwrap_or_default()
}

fn is_generating_block(block: &&Block) -> bool {
    matches!(&*block.kind, "unit" | "stack")
}

fn is_same_block(one: &Block, other: &Block) -> bool {
    one.kind == other.kind && name_of(one) == name_of(other)
}

impl FileScope<'_> {
    /// The blocks of `body` and of the files that join it, which are added to `files`.
    fn generating_blocks(
        &self,
        body: &Arc<Body>,
        files: &mut Vec<ProjectPath>,
        errors: &mut Diagnostics,
    ) -> Vec<Block> {
        let mut bodies = vec![body.clone()];
        for include in body.blocks_of("include") {
            let Some(file) = errors.keep(self.included_file(include)) else { continue };
            bodies.extend(self.evaluation.parsed(&file));
            files.push(file);
        }
        let mut blocks = Vec::<Block>::new();
        let mut first_with_name = BTreeMap::new();
        for block in bodies.iter().flat_map(|body| &body.blocks).filter(is_generating_block) {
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
        if self.evaluation.shared.exists(&automatic) {
            for block in self
                .evaluation
                .parsed(&automatic)
                .unwrap_or_default()
                .blocks
                .iter()
                .filter(is_generating_block)
            {
                blocks.retain(|earlier| !is_same_block(earlier, block));
                blocks.push(block.clone());
            }
            files.push(automatic);
        }
        blocks.retain(|block| self.attribute(block, "enabled").is_none_or(|it| it.to_bool().unwrap_or(true)));
        blocks
    }

    /// The file that an `include` block of a stack file names.
    fn included_file(&self, include: &Block) -> Result<ProjectPath> {
        let path = self.known_attribute(include, "path")?;
        match self.evaluation.path_target(&self.dir, &path.outline()) {
            PathTarget::Exact(file) => Ok(file),
            _ => Err(Diagnostic::error("this file is outside the project").at(&include.span)),
        }
    }

    /// The value of an attribute of `block`, unless it is missing or null.
    fn attribute(&self, block: &Block, name: &str) -> Option<Value> {
        let value = self.evaluate(&self.evaluation.evaluator, &block.body.attribute(name)?.value);
        (!value.is_null()).then_some(value)
    }

    fn required_attribute(&self, block: &Block, name: &str) -> Result<Value> {
        let missing =
            || Diagnostic::error(format!("a `{}` block needs `{name}`", block.kind)).at(&block.kind_span);
        self.attribute(block, name).ok_or_else(missing)
    }

    /// The value of an attribute that must be known, since it decides which units there are.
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

    /// The directory that `block` generates.
    fn generated_dir_of(&self, block: &Block) -> Result<ProjectPath> {
        if let Some(expansion) = block.body.blocks_of("expansion").next() {
            let error = Diagnostic::error("terrace does not follow `expansion`").at(&expansion.kind_span);
            return Err(error.hint("write a block for each unit"));
        }
        const BESIDE: &str = "no_dot_terragrunt_stack";
        let is_beside = self.attribute(block, BESIDE).is_some()
            && self.known_attribute(block, BESIDE)?.to_bool().unwrap_or(false);
        let top = if is_beside { self.dir.clone() } else { self.dir.child(GENERATED_DIR) };
        let path = self.known_attribute(block, "path")?.outline().to_string();
        let generated_dir = top.resolve(&path).filter(|generated_dir| {
            !path.starts_with('/') && generated_dir.is_within(&top) && *generated_dir != self.dir
        });
        generated_dir.ok_or_else(|| {
            let span = block.body.attribute("path").map_or(&block.kind_span, |it| &it.value.span);
            Diagnostic::error(format!("`path` must lead to a directory below {top}")).at(span)
        })
    }

    /// Evaluates a `unit` or `stack` block, and renders the files that Terragrunt writes for it.
    fn evaluate_block(&self, block: &Block, generated_dir: ProjectPath) -> Result<GeneratingBlock> {
        let kind = if &*block.kind == "unit" { BlockKind::Unit } else { BlockKind::Stack };
        let source = self.required_attribute(block, "source")?;
        let values = self.attribute(block, "values").unwrap_or_else(|| Value::object::<Name>([]));
        let mut code = ConfigWriter::default();
        let mut written = BTreeMap::new();
        match values.as_fields() {
            Some(fields) => {
                for (name, value) in fields.iter().filter(|(name, _)| syntax::is_identifier(name)) {
                    code.attribute(name, value);
                }
                written.insert(VALUES_FILE, code.take());
            }
            None => code.has_unknown = true,
        }
        if let Some(automatic) = block.body.blocks_of("autoinclude").next() {
            self.write_body(&automatic.body, &mut code);
            written.insert(
                if kind == BlockKind::Unit { AUTOINCLUDE_FILE } else { STACK_AUTOINCLUDE_FILE },
                code.take(),
            );
        }

        code.attribute("source", &source);
        let mut definition = code.take();
        definition.extend(written.values().map(String::as_str));
        if code.has_unknown {
            let locals = self.body.iter().flat_map(|body| body.blocks_of("locals"));
            definition.extend(locals.chain([block]).map(|block| block.span.text().replace('\r', "")));
        }
        Ok(GeneratingBlock {
            kind,
            address: format!("{}.{}", block.kind, name_of(block)),
            span: block.span.clone(),
            generated_dir,
            source: self.source(block, &source),
            values,
            written,
            definition: definition.replace(&*self.evaluation.shared.files.root().to_string_lossy(), ""),
            has_unknown: code.has_unknown,
        })
    }

    /// Classifies the value of a block's `source`. As in Terragrunt, it is local if there is such a path.
    fn source(&self, block: &Block, source: &Value) -> BlockSource {
        let shared = self.evaluation.shared;
        let span = block.body.attribute("source").map_or(&block.kind_span, |it| &it.value.span);
        let Some(text) = source.as_str() else {
            let at = self.path_context(span);
            let paths = self.evaluation.texts(source, at).into_iter().filter_map(|text| local_source(&text));
            let dirs = paths.flat_map(|path| self.evaluation.read(InputKind::Template, &path.into(), at));
            return BlockSource::Unknown(dirs.map(|(dir, _)| dir).collect());
        };
        let path = text.strip_prefix("file://").unwrap_or(text);
        // With this flag, a path in a catalog starts where the stack file lies in it, and not at the copy.
        let starts_at_original =
            self.attribute(block, "update_source_with_cas").is_some_and(|it| it.as_bool() == Some(true));
        let base =
            shared.files.origin(&self.dir).filter(|_| starts_at_original).unwrap_or_else(|| self.dir.clone());
        let is_a_path = path.starts_with(['.', '/']);
        match self.evaluation.path_target(&base, &path.into()) {
            PathTarget::Exact(dir) if shared.files.kind(&dir).is_ok_and(|it| it == EntryKind::Directory) => {
                BlockSource::Local(dir)
            }
            PathTarget::Exact(dir) if is_a_path => BlockSource::Missing(dir.to_string()),
            _ if is_a_path => BlockSource::Remote(
                clean(&base.to_host(shared.files.root()).join(path)).to_string_lossy().into(),
            ),
            _ => BlockSource::Remote(text.to_owned()),
        }
    }

    /// Writes the body of an `autoinclude` to `code`, with its expressions evaluated in the stack file.
    fn write_body(&self, body: &Body, code: &mut ConfigWriter) {
        for attribute in &body.attributes {
            code.attribute(&attribute.name, &self.evaluate(&self.evaluation.evaluator, &attribute.value));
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
struct ConfigWriter {
    text: String,
    /// Whether something unknown has been written.
    has_unknown: bool,
}

impl ConfigWriter {
    /// Returns the text so far, and starts anew. `has_unknown` is kept.
    fn take(&mut self) -> String {
        std::mem::take(&mut self.text)
    }

    fn attribute(&mut self, name: &str, value: &Value) {
        self.has_unknown |= value.holds_unknown();
        _ = writeln!(self.text, "{name} = {}", code_of(value));
    }
}

/// `value` as an expression. For a gap it has `unknown`, a variable that Terragrunt does not have, and which so reads
/// back as an unknown value.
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
            let pieces = text.pieces().iter().map(|piece| Text::from(piece.clone()));
            let mut parts =
                pieces.map(|part| part.known().map_or_else(|| "unknown".to_owned(), syntax::quote));
            format!("join(\"\", {})", list(&mut parts))
        }
        _ => "unknown".to_owned(),
    }
}

impl SharedFiles<'_> {
    /// The directories of the units that the stack file in `dir` generates, as far as the files tell.
    pub fn generated_units(&self, dir: &ProjectPath) -> Arc<[ProjectPath]> {
        self.generated.get(dir.clone(), || {
            let mut units = Vec::new();
            // Each nested stack file lies deeper than the last, in a tree that ends.
            let mut pending = vec![dir.clone()];
            while let Some(dir) = pending.pop() {
                for GeneratingBlock { kind, generated_dir, .. } in StackFile::read(self, &dir).blocks {
                    let is_nested =
                        kind == BlockKind::Stack && self.exists(&generated_dir.child(TERRAGRUNT_STACK_FILE));
                    if is_nested {
                        pending.push(generated_dir);
                    } else {
                        units.push(generated_dir);
                    }
                }
            }
            units.into()
        })
    }
}
