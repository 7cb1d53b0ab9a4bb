//! Finds the inputs of one root module by following its module calls, its reads and its links.

use std::cell::OnceCell;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::code::broken_file_warning;
use super::module::{Module, ModuleCall};
use super::path_text::PathTarget;
use super::reads::{FileRead, form_of, reads_of, reads_of_template, reads_of_variables};
use super::values::{ExprScope, ModuleNode, Purpose, ROOT_NODE, ValueResolver};
use super::wrapper_variables::WrapperVariables;
use super::{
    Argument, InputKind, InputOptions, InputPath, InputPaths, Invocation, ModuleReader, PathForm, UnknownPath,
};
use crate::base::diagnostic::{Diagnostic, Span};
use crate::base::files::{EntryKind, Glob};
use crate::base::path::ProjectPath;
use crate::language::syntax::Expr;
use crate::language::value::Text;

impl ModuleReader<'_> {
    /// Everything that the root module in `root` reads. Nothing is an error: what cannot be followed warns.
    pub fn inputs(&self, root: &ProjectPath, options: InputOptions) -> InputPaths {
        let module = Module::of_some_files(self.files, root, options.root_files.unwrap_or(&|_| true));
        self.inputs_of(Arc::new(module), options)
    }

    /// Like [`Self::inputs`], for a root module that has been read already.
    pub fn inputs_of(&self, module: Arc<Module>, options: InputOptions) -> InputPaths {
        let root = &module.dir.clone();
        let no_invocation = Invocation::default();
        let tests = if options.skip_tests { Vec::new() } else { self.test_calls(root) };
        let mut search = InputSearch::new(self, root, module, options.invocation.unwrap_or(&no_invocation));
        search.existed = options.existed;
        search.wrapper_variables = options.wrapper_variables;
        for call in &tests {
            search.follow_call(ROOT_NODE, call, &call.source.as_str().unwrap_or("").into());
        }
        search.follow_calls();
        search.follow_arguments(options.skip_file_reads);
        for node in 0..search.nodes.len() {
            search.follow_code(node, options.skip_file_reads);
        }
        search.follow_wrapped(options);
        for input in options.watched {
            search.add(input.clone());
        }
        let own_links = self.links.find(root, options.is_foreign.unwrap_or(&|_| false));
        search.follow_links(&own_links);
        search.inputs
    }
}

/// The search for the inputs of one root module, while it is under way.
///
/// Module calls are followed first, since a path in a module may come from any of its callers. Each module that is
/// reached becomes a node. Then the reads of each node are resolved, and last the links in all that was found.
pub(super) struct InputSearch<'a> {
    pub reader: &'a ModuleReader<'a>,
    pub root: &'a ProjectPath,
    invocation: &'a Invocation,
    existed: Option<&'a dyn Fn(&ProjectPath) -> bool>,
    pub wrapper_variables: Option<WrapperVariables<'a>>,
    /// The answer of `wrapper_variables`, once it has been needed.
    pub wrapper_invocation: OnceCell<Option<Invocation>>,
    /// The modules that have been reached, starting with the root module.
    pub nodes: Vec<ModuleNode>,
    /// The index in `nodes` of each called directory.
    node_at: FxHashMap<ProjectPath, usize>,
    /// The templates that have been followed, each with the span of the variables that it was given.
    templates: FxHashSet<(ProjectPath, Span)>,
    pub inputs: InputPaths,
}

impl<'a> InputSearch<'a> {
    pub fn new(
        reader: &'a ModuleReader,
        root: &'a ProjectPath,
        module: Arc<Module>,
        invocation: &'a Invocation,
    ) -> Self {
        let nodes = vec![ModuleNode { module, callers: Vec::new(), input: None }];
        Self {
            reader,
            root,
            invocation,
            existed: None,
            wrapper_variables: None,
            wrapper_invocation: OnceCell::new(),
            nodes,
            node_at: FxHashMap::default(),
            templates: FxHashSet::default(),
            inputs: InputPaths::default(),
        }
    }

    /// A resolver for expressions in the modules that have been reached so far.
    pub fn values(&self, purpose: Purpose) -> ValueResolver<'_> {
        ValueResolver::new(self.reader, &self.nodes, self.invocation, purpose)
    }

    /// Adds a node for every local module that the root module calls, at any depth.
    ///
    /// A computed source may depend on a caller that is found later, so such sources are tried until nothing is new.
    pub fn follow_calls(&mut self) {
        let mut next = 0;
        let mut computed = Vec::new();
        let mut tried = FxHashSet::default();
        loop {
            while let Some(module) = self.nodes.get(next).map(|node| node.module.clone()) {
                for (position, call) in module.calls().iter().enumerate() {
                    match call.source.as_str() {
                        Some(source) => self.follow_call(next, call, &source.into()),
                        None => computed.push((next, position)),
                    }
                }
                next += 1;
            }
            let known = tried.len();
            for &(node, position) in &computed {
                let module = self.nodes[node].module.clone();
                let call = &module.calls()[position];
                let sources = self.values(Purpose::Source).of(&call.source, ExprScope::top_of(node));
                for source in sources {
                    if tried.insert((node, position, source.clone())) {
                        self.follow_call(node, call, &source);
                    }
                }
            }
            // Modules that call each other can build ever longer sources.
            const MOST_SOURCES: usize = 100_000;
            if tried.len() == known || tried.len() > MOST_SOURCES {
                return;
            }
        }
    }

    /// Follows a call in the node `caller`, for one of the values that its `source` may have.
    fn follow_call(&mut self, caller: usize, call: &ModuleCall, source: &Text) {
        let span = &call.source.span;
        let with_slashes = source.map_known(|known| known.replace('\\', "/"));
        match with_slashes.path_target(&self.nodes[caller].module.dir) {
            PathTarget::Unknown => {
                let unknown =
                    UnknownPath { kind: InputKind::Module, text: source.clone(), span: span.clone() };
                self.inputs.unknown_paths.push(unknown);
                self.warn(span, "this module is not followed: its source is not known before a run")
            }
            _ if !source.is_local_source() => {}
            PathTarget::OutsideProject => {
                self.warn(span, format!("the module {} is outside the project", span.text()))
            }
            PathTarget::Exact(dir) => self.enter(caller, call, dir, form_of(&call.source)),
            PathTarget::Below(dir, _) => {
                self.warn(span, format!("this source is not known before a run, so all of {dir} counts"));
                let entries = self.reader.files.list(&dir).unwrap_or_default();
                self.enter(caller, call, dir.clone(), PathForm::Prefix);
                for entry in entries.iter().filter(|entry| entry.kind == EntryKind::Directory) {
                    self.enter(caller, call, dir.child(&entry.name), PathForm::Prefix);
                }
            }
        }
    }

    /// Adds the module in `path` as an input and as a node, and notes `caller` among its callers.
    fn enter(&mut self, caller: usize, call: &ModuleCall, path: ProjectPath, form: PathForm) {
        // The paths in a copy start at the copy.
        let copy = self.reader.files.origin(&path).map(|_| path.clone());
        let from = self.nodes[caller].input;
        let span = Some(call.source.span.clone());
        let Some(index) =
            self.add(InputPath { kind: InputKind::Module, path, pattern: None, from, span, form })
        else {
            return self
                .warn(&call.source.span, "a link leads this module out of the project, or in a circle");
        };
        let dir = copy.unwrap_or_else(|| self.inputs.list[index].path.clone());
        let node = *self.node_at.entry(dir.clone()).or_insert(self.nodes.len());
        if node == self.nodes.len() {
            self.nodes.push(ModuleNode {
                module: self.reader.module(&dir),
                callers: Vec::new(),
                input: Some(index),
            });
        }
        self.nodes[node].callers.push((caller, call.name.clone()));
        if !self.nodes[node].module.exists {
            self.inputs.list[index].kind = InputKind::MissingModule;
            self.warn(&call.source.span, format!("the module {dir} does not exist"));
        }
    }

    /// Warns of the broken files of one node, and adds the paths that its code reads.
    fn follow_code(&mut self, node: usize, skip_file_reads: bool) {
        let module = self.nodes[node].module.clone();
        if module.reads_no_files() {
            return;
        }
        self.inputs.warnings.extend(module.code().errors.iter().map(broken_file_warning));
        if skip_file_reads {
            return;
        }
        let values = self.values(Purpose::Read);
        let fixed = module
            .fixed_reads
            .get_or_init(|| Some(reads_of(&values, node)).filter(|_| !values.used_variables.get()));
        let particular = if fixed.is_none() { reads_of(&values, node) } else { Vec::new() };
        let particular = self.completed_by_wrapper(node, particular);
        for read in fixed.iter().flatten().chain(&particular) {
            self.follow_read(node, self.nodes[node].input, read);
        }
    }

    /// Adds the files that the command line names, and the paths in the root module's variable files.
    fn follow_arguments(&mut self, skip_file_reads: bool) {
        let mut files: Vec<_> =
            self.reader.automatic_files(self.root).into_iter().map(|path| (path, None)).collect();
        for (argument, span) in &self.invocation.arguments {
            let Some(file) = argument.path() else { continue };
            let is_variables = matches!(argument, Argument::VariableFile(_));
            let kind = if is_variables { InputKind::VarFile } else { InputKind::BackendConfig };
            let (path, pattern, form) = match (file.path_target(self.root), span) {
                (PathTarget::Exact(path), _) => (path, None, PathForm::Computed),
                (PathTarget::Below(dir, pattern), _) => (dir, pattern, PathForm::Prefix),
                (PathTarget::Unknown, Some(span)) => {
                    self.add_unknown_paths(kind, std::slice::from_ref(file), span);
                    continue;
                }
                _ => continue,
            };
            let index = self.add(InputPath {
                kind,
                path: path.clone(),
                pattern,
                from: None,
                span: span.clone(),
                form,
            });
            if is_variables && form != PathForm::Prefix {
                files.push((path, index));
            }
        }
        if skip_file_reads {
            return;
        }
        for (path, from) in files {
            let variables = self.reader.variable_file(&path).unwrap_or_default();
            for read in &reads_of_variables(&self.values(Purpose::Read), &variables) {
                self.follow_read(ROOT_NODE, from, read);
            }
        }
    }

    /// Adds the inputs of a wrapper such as Terragrunt. Each module among them is searched as a root module.
    fn follow_wrapped(&mut self, options: InputOptions) {
        // Where each input of the wrapper has ended up in our own list.
        let mut indices = Vec::<Option<usize>>::with_capacity(options.wrapped.len());
        for input in options.wrapped {
            let index =
                self.add(InputPath { from: input.from.and_then(|from| indices[from]), ..input.clone() });
            indices.push(index);
            let Some(index) = index.filter(|_| input.kind == InputKind::Module) else { continue };
            let is_copy = self.reader.files.origin(&input.path).is_some();
            let module =
                self.reader.module(if is_copy { &input.path } else { &self.inputs.list[index].path });
            if !module.exists {
                self.inputs.list[index].kind = InputKind::MissingModule;
                if let Some(span) = &input.span {
                    self.warn(span, format!("the module {} does not exist", module.dir));
                }
                continue;
            }
            let inner = InputOptions {
                wrapped: &[],
                watched: &[],
                is_foreign: Some(&|_| true),
                invocation: None,
                ..options
            };
            let InputPaths { list, warnings, unknown_paths } = self.reader.inputs_of(module, inner);
            let start = self.inputs.list.len();
            let renumbered =
                |it: InputPath| InputPath { from: Some(it.from.map_or(index, |from| start + from)), ..it };
            self.inputs.list.extend(list.into_iter().map(renumbered));
            self.inputs.warnings.extend(warnings);
            self.inputs.unknown_paths.extend(unknown_paths);
        }
    }

    /// Notes paths of which not even the directory is known, and warns of them.
    fn add_unknown_paths(&mut self, kind: InputKind, texts: &[Text], span: &Span) {
        let unknown = texts.iter().map(|text| UnknownPath { kind, text: text.clone(), span: span.clone() });
        self.inputs.unknown_paths.extend(unknown);
        let warning =
            Diagnostic::warning("this path is not known before a run, so its changes can only be guessed");
        self.inputs.warnings.push(warning.at(span).hint("name the file in the stack's `watch`"));
    }

    /// Adds an input for each path that `read` may have. `from` is the input that holds the expression.
    fn follow_read(&mut self, node: usize, from: Option<usize>, read: &FileRead) {
        let targets: Vec<PathTarget> = read.paths.iter().map(|path| path.path_target(self.root)).collect();
        if !targets.is_empty() && targets.iter().all(|target| matches!(target, PathTarget::Unknown)) {
            self.add_unknown_paths(read.kind, &read.paths, &read.span);
        }
        let own_dir = self.nodes[node].module.dir.clone();
        for target in targets {
            let (path, pattern, form) = match target {
                PathTarget::Exact(path) => (path, None, read.form),
                // The pattern would be that of a directory.
                PathTarget::Below(dir, _) if matches!(read.kind, InputKind::Fileset | InputKind::Config) => {
                    (dir, None, PathForm::Prefix)
                }
                PathTarget::Below(dir, pattern) => (dir, pattern, PathForm::Prefix),
                PathTarget::OutsideProject | PathTarget::Unknown => continue,
            };
            let input =
                InputPath { kind: read.kind, path, pattern, from, span: Some(read.span.clone()), form };
            match read.kind {
                // That says nothing new, and would draw in the stacks below.
                InputKind::Path if input.path == own_dir => {}
                InputKind::BarePath if !self.is_likely_read(&input) => {}
                InputKind::Fileset if form != PathForm::Prefix => self.add_fileset(&input, &read.patterns),
                InputKind::Config => self.add_config(&input, read),
                _ => {
                    if let Some((index, variables)) = self.add(input).zip(read.template_variables.as_ref()) {
                        self.follow_template(node, index, variables);
                    }
                }
            }
        }
    }

    /// Whether a bare path counts. Any text may start with `../`, so it must name something outside the root module
    /// that exists, or did.
    fn is_likely_read(&self, input: &InputPath) -> bool {
        let is_vague =
            input.form == PathForm::Prefix && input.pattern.is_none() && self.root.is_within(&input.path);
        let exists = || {
            self.reader.files.kind(&input.path).is_ok()
                || self.existed.is_some_and(|existed| existed(&input.path))
        };
        !input.path.is_within(self.root) && !is_vague && exists()
    }

    /// Adds the paths that are read by the templates which the input at `index` stands for.
    fn follow_template(&mut self, node: usize, index: usize, variables: &Expr) {
        let input = self.inputs.list[index].clone();
        for (path, template) in self.reader.reading_templates(&input).iter() {
            if self.templates.insert((path.clone(), variables.span.clone())) {
                let reads = reads_of_template(&self.values(Purpose::Read), node, template, variables);
                for read in &reads {
                    self.follow_read(node, Some(index), read);
                }
            }
        }
    }

    /// Adds an input for each pattern of a `fileset` whose directory is `input`.
    fn add_fileset(&mut self, input: &InputPath, patterns: &[Text]) {
        for pattern in patterns {
            // The pattern may start with directories, `..` among them.
            let plain = pattern.start();
            let split = Glob::split(&format!("{plain}*")).map_or(0, |(dir, _)| dir.len());
            let Some(path) = input.path.resolve(plain[..split].trim_start_matches('/')) else { continue };
            let pattern = pattern.known().and_then(|pattern| Glob::new(&pattern[split..]).ok());
            self.add(InputPath { path, pattern, ..input.clone() });
        }
    }

    /// Follows the root module's own links, then those in every directory that is read.
    fn follow_links(&mut self, own: &[ProjectPath]) {
        let mut searched = FxHashSet::default();
        let mut followed = FxHashSet::default();
        let mut follow = |search: &mut Self, link: &ProjectPath, from| {
            if followed.insert(link.clone()) {
                search.add(InputPath {
                    kind: InputKind::LinkTarget,
                    path: link.clone(),
                    pattern: None,
                    from,
                    span: None,
                    form: PathForm::Literal,
                });
            }
        };
        for link in own {
            follow(self, link, None);
        }
        let mut next = 0;
        while let Some(input) = self.inputs.list.get(next).cloned() {
            let is_new = input.pattern.is_some() || searched.insert(input.path.clone());
            if input.kind != InputKind::Link && is_new {
                let is_directory =
                    |link| self.reader.files.kind(link).is_ok_and(|kind| kind != EntryKind::File);
                let links = if input.is_shallow() {
                    self.reader.links.directly_in(&input.path)
                } else {
                    self.reader.links.below(&input.path)
                };
                let may_be_read = |link| input.covers(link) || (!input.is_shallow() && is_directory(link));
                let read: Vec<_> = links.iter().filter(|link| may_be_read(link)).collect();
                for link in read {
                    follow(self, link, Some(next));
                }
            }
            next += 1;
        }
    }

    /// Adds the links on the way to `input`, then `input` with its real path. Returns its index, or `None` if the links
    /// lead out of the project or form a loop.
    pub fn add(&mut self, input: InputPath) -> Option<usize> {
        // What a generated unit has is a copy, and only the original can change.
        let origin = self.reader.files.origin(&input.path);
        let followed = self.reader.links.follow(origin.as_ref().unwrap_or(&input.path));
        let link = |path: &ProjectPath| InputPath {
            kind: InputKind::Link,
            path: path.clone(),
            pattern: None,
            ..input.clone()
        };
        self.inputs.list.extend(followed.links.iter().map(link));
        self.inputs.list.push(InputPath { path: followed.target.clone()?, ..input });
        Some(self.inputs.list.len() - 1)
    }

    pub fn warn(&mut self, span: &Span, message: impl Into<String>) {
        self.inputs.warnings.push(Diagnostic::warning(message).at(span));
    }
}
