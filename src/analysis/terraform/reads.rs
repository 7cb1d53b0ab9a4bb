//! The places in a module's code that name files.

use rustc_hash::{FxHashMap, FxHashSet};

use super::code::Holder;
use super::merger::{is_merger_data_source, provider_blocks};
use super::text::may_lead_up;
use super::values::{Binds, Loop, Scope, Values};
use super::{Form, InputKind};
use crate::base::diagnostic::Span;
use crate::language::config_merge::{DEFAULT_GLOBS, split_globs};
use crate::language::syntax::{Attribute, Block, Body, Expr, ExprKind, Name};
use crate::language::value::{Text, Value};

pub(super) fn is_file_function(name: &str) -> bool {
    name == "templatefile"
        || matches!(
            name.strip_prefix("file"),
            Some("" | "set" | "exists" | "md5" | "sha1" | "sha256" | "sha512")
                | Some("base64" | "base64sha256" | "base64sha512")
        )
}

#[derive(Clone)]
pub(super) struct Read {
    pub kind: InputKind,
    /// What the path may be.
    pub paths: Vec<Text>,
    /// The patterns of a fileset, or of a layered configuration's file names.
    pub patterns: Vec<Text>,
    /// What the `project_config` of a layered configuration may be.
    pub layouts: Vec<Text>,
    /// What `templatefile` passes to the file.
    pub template_variables: Option<Expr>,
    pub span: Span,
    pub form: Form,
}

/// What a template reads, which the module at `node` renders with `variables`.
pub(super) fn reads_of_template(
    values: &Values,
    node: usize,
    template: &Expr,
    variables: &Expr,
) -> Vec<Read> {
    let (mut finder, outer) = (Finder::new(values, node), Scope { node, within: None });
    let within = Loop { binds: Binds::Attributes, collection: variables, outer };
    finder.expression(template, Scope { within: Some(&within), ..outer }, false);
    finder.reads
}

/// The paths among the values of a variable file.
pub(super) fn reads_of_variables(values: &Values, variables: &[Attribute]) -> Vec<Read> {
    let mut finder = Finder::new(values, 0);
    variables
        .iter()
        .for_each(|variable| finder.expression(&variable.value, Scope { node: 0, within: None }, true));
    finder.reads
}

pub(super) fn reads_of(values: &Values, node: usize) -> Vec<Read> {
    let mut finder = Finder::new(values, node);
    let (code, top) = (values.code(node), Scope { node, within: None });
    for block in &code.blocks {
        finder.block(block, top);
    }
    // A local such as `root = "${path.module}/../.."` is only the start of other paths, so a local counts
    // where it is used. One that is not used at all is taken at its word.
    let mut used = FxHashSet::default();
    for block in &code.blocks {
        block.body.for_each_value(&mut |value| for_each_local(value, &mut |name| _ = used.insert(name)));
    }
    let locals = code.blocks_of("locals").flat_map(|block| &block.body.attributes);
    for unused in locals.filter(|local| !used.contains(&local.name)) {
        finder.expression(&unused.value, top, true);
    }
    let mut seen = FxHashSet::default();
    finder.reads.retain(|read| seen.insert((read.kind, read.span.clone())));
    finder.reads
}

struct Finder<'a> {
    values: &'a Values<'a>,
    node: usize,
    reads: Vec<Read>,
    /// Whether each local is built on `path.*`.
    path_locals: FxHashMap<Name, bool>,
    searched_locals: FxHashSet<Name>,
}

impl<'a> Finder<'a> {
    fn new(values: &'a Values, node: usize) -> Self {
        let (reads, path_locals, searched_locals) = Default::default();
        Self { values, node, reads, path_locals, searched_locals }
    }

    fn block(&mut self, block: &Block, outer: Scope) {
        // The path of a local state, be it the module's own or another's, is no code.
        let names_state = &*block.kind == "backend"
            || block.labels.first().is_some_and(|label| &*label.text == "terraform_remote_state");
        let iterator = || block.body.attribute("iterator")?.value.keyword();
        let name = match (&*block.kind, block.labels.first()) {
            ("dynamic", Some(label)) => iterator().unwrap_or(&label.text),
            _ => "each",
        };
        let each = block.body.attribute("for_each").filter(|_| &*block.kind != "locals");
        let each = each.map(|each| Loop { binds: Binds::Pair(name), collection: &each.value, outer });
        let scope = Scope { within: each.as_ref().or(outer.within), ..outer };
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
            self.expression(&attribute.value, scope, &*block.kind != "locals" && !is_explained);
        }
        block.body.blocks.iter().for_each(|inner| self.block(inner, scope));
    }

    /// Finds the calls of file functions, and if `any_path`, every other path from a module's directory.
    fn expression(&mut self, expr: &Expr, scope: Scope, mut any_path: bool) {
        match &expr.kind {
            ExprKind::Call(call) if is_file_function(call.name.trim_start_matches("core::")) => {
                let Some((path, others)) = call.arguments.split_first() else { return };
                let mut read = self.read(InputKind::File, path, scope);
                if let (true, [pattern]) = (call.name.ends_with("fileset"), others) {
                    (read.kind, read.patterns) = (InputKind::Fileset, self.values.of(pattern, scope));
                }
                if call.name.ends_with("templatefile") {
                    read.template_variables = others.first().cloned();
                }
                // A path that passes through a function that we cannot follow still starts somewhere.
                let is_lost = read.paths.iter().any(|path| *path == Text::unknown());
                self.reads.push(read);
                self.expression(path, scope, is_lost);
                return others.iter().for_each(|other| self.expression(other, scope, any_path));
            }
            // Only the name of the path is used.
            ExprKind::Call(call) if &*call.name == "basename" => any_path = false,
            // What is looked for in a text is no path.
            ExprKind::Call(call)
                if let ("replace" | "trimprefix" | "startswith" | "strcontains", [text, _, others @ ..]) =
                    (&*call.name, &call.arguments[..]) =>
            {
                if any_path && self.is_built_on_path(text, 0) {
                    any_path = !self.path(expr, scope);
                }
                return [text]
                    .into_iter()
                    .chain(others)
                    .for_each(|part| self.expression(part, scope, any_path));
            }
            ExprKind::For(each) | ExprKind::TemplateFor(each) => {
                self.expression(&each.collection, scope, any_path);
                let within = Loop::of_for(each, scope);
                let scope = Scope { within: Some(&within), ..scope };
                return each.inner().for_each(|inner| self.expression(inner, scope, any_path));
            }
            ExprKind::Object(items) => any_path &= !self.config_query(items, scope),
            _ if any_path && self.is_built_on_path(expr, 0) => any_path = !self.path(expr, scope),
            _ => {}
        }
        expr.for_each_child(&mut |child| self.expression(child, scope, any_path));
    }

    /// Records the paths in `expr`. Returns whether that was all of them, so its parts need no search.
    fn path(&mut self, expr: &Expr, scope: Scope) -> bool {
        let mut read = self.read(InputKind::Path, expr, scope);
        let is_whole = !read.paths.is_empty() && !read.paths.iter().any(Text::has_gaps);
        let is_one_path = read.paths.iter().all(Text::is_one_path);
        let bare: Vec<_> = read.paths.iter().flat_map(Text::bare_paths).collect();
        let is_one_path = is_one_path || (!bare.is_empty() && bare == read.paths);
        read.paths = read.paths.iter().flat_map(Text::anchored_paths).collect();
        let is_found = !read.paths.is_empty() || !bare.is_empty();
        if !bare.is_empty() {
            self.reads.push(Read { kind: InputKind::BarePath, paths: bare, ..read.clone() });
        }
        if is_found {
            self.reads.push(read);
        }
        let is_done = is_whole || (is_found && is_one_path);
        if let Some(("local", [step, ..])) = expr.as_reference().map(|(name, steps)| (&**name, steps))
            && let Some(local) = step.name().filter(|_| !is_done)
            && self.searched_locals.insert(local.clone())
        {
            for definition in self.values.code(self.node).definitions(Holder::Locals, local) {
                self.expression(definition, Scope { within: None, ..scope }, true);
            }
        }
        is_done
    }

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
                let definitions = self.values.code(self.node).definitions(Holder::Locals, local);
                let is_built = definitions.iter().any(|value| self.is_built_on_path(value, depth + 1));
                self.path_locals.insert(local.clone(), is_built);
            }
            found |= self.path_locals.get(local) == Some(&true);
        });
        found
    }

    /// A `module` block with these arguments calls `terrace config external`, wherever its source is.
    fn config_call(&mut self, body: &Body, scope: Scope) -> bool {
        self.config(|name| Some(&body.attribute(name)?.value), scope)
    }

    /// The `query` of such a call, written by hand.
    fn config_query(&mut self, items: &[(Expr, Expr)], scope: Scope) -> bool {
        let item = |name: &str| items.iter().find(|(key, _)| key.keyword().or(key.as_str()) == Some(name));
        self.config(|name| item(name).map(|(_, value)| value), scope)
    }

    fn config<'e>(&mut self, argument: impl Fn(&str) -> Option<&'e Expr>, scope: Scope) -> bool {
        let Some((layout, path)) = argument("project_config").zip(argument("config_path")) else {
            return false;
        };
        let patterns = argument("config_globs").map(|globs| self.globs(globs, scope));
        let (patterns, layouts) = (patterns.unwrap_or_default(), self.values.of(layout, scope));
        self.reads.push(Read { patterns, layouts, ..self.read(InputKind::Config, path, scope) });
        true
    }

    /// A data source of the config-merger provider, which has the layout and the globs.
    fn config_data_source(&mut self, data: &Block, scope: Scope) -> bool {
        let Some(path) = data.body.attribute("config_path") else { return false };
        let mut read = self.read(InputKind::Config, &path.value, scope);
        let providers = provider_blocks(self.values, data, self.node);
        for &(Block { body, .. }, node) in &providers {
            let outer = Scope { node, within: None };
            let each = body.attribute("for_each");
            let each = each.map(|each| Loop { binds: Binds::Pair("each"), collection: &each.value, outer });
            let scope = Scope { within: each.as_ref(), ..outer };
            let layout = body.attribute("project_config");
            read.layouts.extend(layout.iter().flat_map(|layout| self.values.of(&layout.value, scope)));
            match body.attribute("config_globs") {
                Some(globs) => read.patterns.extend(self.globs(&globs.value, scope)),
                None if layout.is_some() => read.patterns.extend(DEFAULT_GLOBS.map(Text::from)),
                None => {}
            }
        }
        // A wrapper such as Terragrunt may write the block.
        read.patterns.extend(providers.is_empty().then(Text::unknown));
        self.reads.push(read);
        true
    }

    /// Their order decides which `file` or `load` is in force.
    fn globs(&self, globs: &Expr, scope: Scope) -> Vec<Text> {
        match &globs.kind {
            ExprKind::Call(call) if &*call.name == "jsonencode" => {
                call.arguments.iter().flat_map(|list| self.values.elements_in_order(list, scope)).collect()
            }
            ExprKind::String(text) => split_globs(text).into_iter().map(Text::from).collect(),
            _ => self.values.elements_in_order(globs, scope),
        }
    }

    fn read(&self, kind: InputKind, path: &Expr, scope: Scope) -> Read {
        let (paths, span) = (self.values.of(path, scope), path.span.clone());
        let (patterns, layouts, template_variables) = Default::default();
        Read { kind, paths, patterns, layouts, template_variables, span, form: form_of(path) }
    }
}

pub(super) fn form_of(path: &Expr) -> Form {
    let is_literal = match &path.kind {
        ExprKind::String(_) => true,
        ExprKind::Template(parts) => matches!(&parts[..], [start, Expr { kind: ExprKind::Literal(_), .. }]
            if start.as_reference().is_some_and(|(name, _)| &**name == "path")),
        _ => false,
    };
    if is_literal { Form::Literal } else { Form::Computed }
}

fn for_each_local<'a>(expr: &'a Expr, visit: &mut dyn FnMut(&'a Name)) {
    expr.for_each_reference(&mut |name, steps, _| {
        steps
            .first()
            .and_then(|step| step.name())
            .filter(|_| &**name == "local")
            .into_iter()
            .for_each(&mut *visit);
    });
}
