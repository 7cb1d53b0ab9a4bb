//! Finds the expressions in a module's code that name files, and works out what those paths may be.
//!
//! `edit::paths` walks such code too, with the same list of file functions. It evaluates nothing, since it needs the
//! very characters to rewrite, where this module needs the values.

use rustc_hash::{FxHashMap, FxHashSet};

use super::code::DefiningBlock;
use super::merger_provider::{is_merger_data_source, provider_blocks};
use super::names::is_file_function;
use super::path_text::may_lead_up;
use super::values::{ExprScope, Loop, LoopBinding, ROOT_NODE, ValueResolver};
use super::{InputKind, PathForm};
use crate::base::diagnostic::Span;
use crate::language::config_merge::{DEFAULT_GLOBS, split_globs};
use crate::language::syntax::{Attribute, Block, Body, Expr, ExprKind, Name};
use crate::language::value::{Text, Value};

/// One expression that names a file or directory, before its paths are resolved in the project.
#[derive(Clone)]
pub(super) struct FileRead {
    pub kind: InputKind,
    /// The possible values of the path.
    pub paths: Vec<Text>,
    /// The patterns of a fileset, or of a merged configuration's file names.
    pub patterns: Vec<Text>,
    /// The possible values of a merged configuration's `project_config`.
    pub layouts: Vec<Text>,
    /// The variables that `templatefile` passes to the file.
    pub template_variables: Option<Expr>,
    pub span: Span,
    pub form: PathForm,
}

impl FileRead {
    /// The key that tells this read from the others of its module, whatever its paths are.
    pub fn key(&self) -> (InputKind, Span) {
        (self.kind, self.span.clone())
    }
}

/// The reads in a template that the module at `node` renders with `variables`.
pub(super) fn reads_of_template(
    values: &ValueResolver,
    node: usize,
    template: &Expr,
    variables: &Expr,
) -> Vec<FileRead> {
    let mut finder = ReadFinder::new(values, node);
    let outer = ExprScope::top_of(node);
    let within = Loop { binds: LoopBinding::Attributes, collection: variables, outer };
    finder.expression(template, ExprScope { within: Some(&within), ..outer }, WantedPaths::FileCalls);
    finder.reads
}

/// The paths among the values of a variable file.
pub(super) fn reads_of_variables(values: &ValueResolver, variables: &[Attribute]) -> Vec<FileRead> {
    let mut finder = ReadFinder::new(values, ROOT_NODE);
    for variable in variables {
        finder.expression(&variable.value, ExprScope::top_of(ROOT_NODE), WantedPaths::AnyPath);
    }
    finder.reads
}

/// The reads in the code of the module at `node`.
pub(super) fn reads_of(values: &ValueResolver, node: usize) -> Vec<FileRead> {
    let mut finder = ReadFinder::new(values, node);
    let code = values.code(node);
    let top = ExprScope::top_of(node);
    for block in &code.blocks {
        finder.block(block, top);
    }
    // A local such as `root = "${path.module}/../.."` is only the start of other paths, so a local counts
    // where it is used. One that is not used at all counts as it is written.
    let mut used = FxHashSet::default();
    for block in &code.blocks {
        block.body.for_each_value(&mut |value| for_each_local(value, &mut |name| _ = used.insert(name)));
    }
    let locals = code.blocks_of("locals").flat_map(|block| &block.body.attributes);
    for unused in locals.filter(|local| !used.contains(&local.name)) {
        finder.expression(&unused.value, top, WantedPaths::AnyPath);
    }
    let mut seen = FxHashSet::default();
    finder.reads.retain(|read| seen.insert(read.key()));
    finder.reads
}

/// Which paths to look for in an expression.
#[derive(Clone, Copy, PartialEq, Eq)]
enum WantedPaths {
    /// Only the arguments of file functions, and merged configuration.
    FileCalls,
    /// Also any text that is built on `path.*` or leads out of the working directory.
    AnyPath,
}

/// A walk over the code of one module that collects its reads.
struct ReadFinder<'a> {
    values: &'a ValueResolver<'a>,
    node: usize,
    reads: Vec<FileRead>,
    /// Whether each local is built on `path.*`.
    path_locals: FxHashMap<Name, bool>,
    /// The locals whose definitions have been searched for paths.
    searched_locals: FxHashSet<Name>,
}

impl<'a> ReadFinder<'a> {
    fn new(values: &'a ValueResolver, node: usize) -> Self {
        Self {
            values,
            node,
            reads: Vec::new(),
            path_locals: FxHashMap::default(),
            searched_locals: FxHashSet::default(),
        }
    }

    /// Collects the reads in `block` and in the blocks inside it.
    fn block(&mut self, block: &Block, outer: ExprScope) {
        // The path of a local state, be it the module's own or another's, is no code.
        let names_state = &*block.kind == "backend"
            || block.labels.first().is_some_and(|label| &*label.text == "terraform_remote_state");
        let iterator = || block.body.attribute("iterator")?.value.keyword();
        let name = match (&*block.kind, block.labels.first()) {
            ("dynamic", Some(label)) => iterator().unwrap_or(&label.text),
            _ => "each",
        };
        let each = block.body.attribute("for_each").filter(|_| &*block.kind != "locals");
        let each = each.map(|each| Loop { binds: LoopBinding::Pair(name), collection: &each.value, outer });
        let scope = ExprScope { within: each.as_ref().or(outer.within), ..outer };
        let is_config = match &*block.kind {
            "module" => self.config_call(&block.body, scope),
            _ => is_merger_data_source(block) && self.config_data_source(block, scope),
        };
        for attribute in &block.body.attributes {
            let is_source = &*block.kind == "module" && &*attribute.name == "source";
            let is_explained = is_source
                || names_state
                || matches!(&*attribute.name, "description" | "error_message")
                || (is_config && &*attribute.name == "config_path");
            let wanted = if &*block.kind == "locals" || is_explained {
                WantedPaths::FileCalls
            } else {
                WantedPaths::AnyPath
            };
            self.expression(&attribute.value, scope, wanted);
        }
        for inner in &block.body.blocks {
            self.block(inner, scope);
        }
    }

    /// Collects the reads in `expr` and in its parts.
    fn expression(&mut self, expr: &Expr, scope: ExprScope, mut wanted: WantedPaths) {
        match &expr.kind {
            ExprKind::Call(call) if is_file_function(call.name.trim_start_matches("core::")) => {
                let Some((path, others)) = call.arguments.split_first() else { return };
                let mut read = self.read(InputKind::File, path, scope);
                if call.name.ends_with("fileset")
                    && let [pattern] = others
                {
                    read.kind = InputKind::Fileset;
                    read.patterns = self.values.of(pattern, scope);
                }
                if call.name.ends_with("templatefile") {
                    read.template_variables = others.first().cloned();
                }
                // A path that passes through a function that we cannot follow still starts somewhere.
                let is_unknown = read.paths.iter().any(|path| *path == Text::unknown());
                self.reads.push(read);
                self.expression(
                    path,
                    scope,
                    if is_unknown { WantedPaths::AnyPath } else { WantedPaths::FileCalls },
                );
                for other in others {
                    self.expression(other, scope, wanted);
                }
                return;
            }
            // Only the name of the path is used.
            ExprKind::Call(call) if &*call.name == "basename" => wanted = WantedPaths::FileCalls,
            // What is looked for in a text is no path.
            ExprKind::Call(call)
                if let ("replace" | "trimprefix" | "startswith" | "strcontains", [text, _, others @ ..]) =
                    (&*call.name, &call.arguments[..]) =>
            {
                if wanted == WantedPaths::AnyPath && self.is_built_on_path(text, 0) {
                    wanted = self.add_paths(expr, scope);
                }
                self.expression(text, scope, wanted);
                for other in others {
                    self.expression(other, scope, wanted);
                }
                return;
            }
            ExprKind::For(each) | ExprKind::TemplateFor(each) => {
                self.expression(&each.collection, scope, wanted);
                let within = Loop::of_for(each, scope);
                let scope = ExprScope { within: Some(&within), ..scope };
                for inner in each.inner() {
                    self.expression(inner, scope, wanted);
                }
                return;
            }
            ExprKind::Object(items) => {
                let is_query = self.config_query(items, scope);
                if is_query {
                    wanted = WantedPaths::FileCalls;
                }
            }
            _ if wanted == WantedPaths::AnyPath && self.is_built_on_path(expr, 0) => {
                wanted = self.add_paths(expr, scope)
            }
            _ => {}
        }
        expr.for_each_child(&mut |child| self.expression(child, scope, wanted));
    }

    /// Collects the paths in the value of `expr`. Returns what must still be looked for in its parts.
    fn add_paths(&mut self, expr: &Expr, scope: ExprScope) -> WantedPaths {
        let mut read = self.read(InputKind::Path, expr, scope);
        let is_fully_known = !read.paths.is_empty() && !read.paths.iter().any(Text::has_gaps);
        let is_one_path = read.paths.iter().all(Text::is_one_path);
        let bare: Vec<_> = read.paths.iter().flat_map(Text::bare_paths).collect();
        let is_one_path = is_one_path || (!bare.is_empty() && bare == read.paths);
        read.paths = read.paths.iter().flat_map(Text::anchored_paths).collect();
        let is_found = !read.paths.is_empty() || !bare.is_empty();
        if !bare.is_empty() {
            self.reads.push(FileRead { kind: InputKind::BarePath, paths: bare, ..read.clone() });
        }
        if is_found {
            self.reads.push(read);
        }
        let is_done = is_fully_known || (is_found && is_one_path);
        if let Some(("local", [step, ..])) = expr.as_reference().map(|(name, steps)| (&**name, steps))
            && let Some(local) = step.name().filter(|_| !is_done)
            && self.searched_locals.insert(local.clone())
        {
            for definition in self.values.code(self.node).definitions(DefiningBlock::Locals, local) {
                self.expression(definition, ExprScope { within: None, ..scope }, WantedPaths::AnyPath);
            }
        }
        if is_done { WantedPaths::FileCalls } else { WantedPaths::AnyPath }
    }

    /// Whether `expr` uses `path.*` or text with `../`, itself or through locals.
    fn is_built_on_path(&mut self, expr: &Expr, depth: usize) -> bool {
        const MAX_DEPTH: usize = 200;
        let mut found = false;
        expr.for_each_reference(&mut |name, _, _| found |= &**name == "path");
        expr.walk(&mut |part| match &part.kind {
            ExprKind::String(text) | ExprKind::Literal(Value::String(text)) => found |= may_lead_up(text),
            _ => {}
        });
        for_each_local(expr, &mut |local| {
            if !self.path_locals.contains_key(local) && depth < MAX_DEPTH {
                self.path_locals.insert(local.clone(), false);
                let definitions = self.values.code(self.node).definitions(DefiningBlock::Locals, local);
                let is_built = definitions.iter().any(|value| self.is_built_on_path(value, depth + 1));
                self.path_locals.insert(local.clone(), is_built);
            }
            found |= self.path_locals.get(local) == Some(&true);
        });
        found
    }

    /// Collects the read of a `module` block that calls `terrace config external`, and returns whether it is one. Its
    /// arguments tell that, wherever its source is.
    fn config_call(&mut self, body: &Body, scope: ExprScope) -> bool {
        self.config(|name| Some(&body.attribute(name)?.value), scope)
    }

    /// Like [`Self::config_call`], for the `query` object of such a call that is written by hand.
    fn config_query(&mut self, items: &[(Expr, Expr)], scope: ExprScope) -> bool {
        let item = |name: &str| items.iter().find(|(key, _)| key.keyword().or(key.as_str()) == Some(name));
        self.config(|name| item(name).map(|(_, value)| value), scope)
    }

    /// Collects a read of merged YAML if both `project_config` and `config_path` are given, and returns whether they
    /// are.
    fn config<'e>(&mut self, argument: impl Fn(&str) -> Option<&'e Expr>, scope: ExprScope) -> bool {
        let Some((layout, path)) = argument("project_config").zip(argument("config_path")) else {
            return false;
        };
        let patterns = argument("config_globs").map(|globs| self.globs(globs, scope));
        let patterns = patterns.unwrap_or_default();
        let layouts = self.values.of(layout, scope);
        self.reads.push(FileRead { patterns, layouts, ..self.read(InputKind::Config, path, scope) });
        true
    }

    /// Collects the read of a config-merger data source, and returns whether it has a `config_path`. Its `provider`
    /// block has the layout and the globs.
    fn config_data_source(&mut self, data: &Block, scope: ExprScope) -> bool {
        let Some(path) = data.body.attribute("config_path") else { return false };
        let mut read = self.read(InputKind::Config, &path.value, scope);
        let providers = provider_blocks(self.values, data, self.node);
        for &(Block { body, .. }, node) in &providers {
            let outer = ExprScope::top_of(node);
            let each = body.attribute("for_each");
            let each =
                each.map(|each| Loop { binds: LoopBinding::Pair("each"), collection: &each.value, outer });
            let scope = ExprScope { within: each.as_ref(), ..outer };
            let layout = body.attribute("project_config");
            read.layouts.extend(layout.iter().flat_map(|layout| self.values.of(&layout.value, scope)));
            match body.attribute("config_globs") {
                Some(globs) => read.patterns.extend(self.globs(&globs.value, scope)),
                None if layout.is_some() => read.patterns.extend(DEFAULT_GLOBS.map(Text::from)),
                None => {}
            }
        }
        // A wrapper such as Terragrunt may write the block.
        if providers.is_empty() {
            read.patterns.push(Text::unknown());
        }
        self.reads.push(read);
        true
    }

    /// The patterns of a `config_globs`, in their order, which decides which `file` or `load` is in force.
    fn globs(&self, globs: &Expr, scope: ExprScope) -> Vec<Text> {
        match &globs.kind {
            ExprKind::Call(call) if &*call.name == "jsonencode" => {
                call.arguments.iter().flat_map(|list| self.values.elements_in_order(list, scope)).collect()
            }
            ExprKind::String(text) => split_globs(text).into_iter().map(Text::from).collect(),
            _ => self.values.elements_in_order(globs, scope),
        }
    }

    /// A read of the possible values of `path`, with nothing else filled in.
    fn read(&self, kind: InputKind, path: &Expr, scope: ExprScope) -> FileRead {
        FileRead {
            kind,
            paths: self.values.of(path, scope),
            patterns: Vec::new(),
            layouts: Vec::new(),
            template_variables: None,
            span: path.span.clone(),
            form: form_of(path),
        }
    }
}

/// Whether the expression of a path is a literal or is computed.
pub(super) fn form_of(path: &Expr) -> PathForm {
    let is_literal = match &path.kind {
        ExprKind::String(_) => true,
        ExprKind::Template(parts) => matches!(&parts[..], [start, Expr { kind: ExprKind::Literal(_), .. }]
            if start.as_reference().is_some_and(|(name, _)| &**name == "path")),
        _ => false,
    };
    if is_literal { PathForm::Literal } else { PathForm::Computed }
}

/// Calls `visit` with the name in each `local.name` of `expr`.
fn for_each_local<'a>(expr: &'a Expr, visit: &mut dyn FnMut(&'a Name)) {
    expr.for_each_reference(&mut |name, steps, _| {
        if &**name == "local"
            && let Some(local) = steps.first().and_then(|step| step.name())
        {
            visit(local);
        }
    });
}
