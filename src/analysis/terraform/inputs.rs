//! Follows one root module's calls, reads and links.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::code::broken_file_warning;
use super::module::{Call, Module};
use super::reads::{Read, form_of, reads_of, reads_of_template, reads_of_variables};
use super::text::Place;
use super::values::{Node, Purpose, Scope, Values};
use super::{Argument, Form, Input, InputKind, Inputs, Invocation, Options, Reader, UnknownPath};
use crate::base::diagnostic::{Diagnostic, Span};
use crate::base::files::{EntryKind, Glob};
use crate::base::path::ProjectPath;
use crate::language::syntax::Expr;
use crate::language::value::Text;

impl Reader<'_> {
    /// Everything that the root module in `root` reads. Nothing is an error: what cannot be followed warns.
    pub fn inputs(&self, root: &ProjectPath, options: Options) -> Inputs {
        let module = Module::of_some_files(self.files, root, options.root_files.unwrap_or(&|_| true));
        self.inputs_of(Arc::new(module), options)
    }

    /// The same, for a root module that has been read already.
    pub fn inputs_of(&self, module: Arc<Module>, options: Options) -> Inputs {
        let (root, none) = (&module.dir.clone(), Invocation::default());
        let tests = if options.skip_tests { Vec::new() } else { self.test_calls(root) };
        let mut search = Search::new(self, root, module, options.invocation.unwrap_or(&none));
        search.existed = options.existed;
        tests.iter().for_each(|call| search.follow_call(0, call, &call.source.as_str().unwrap_or("").into()));
        search.follow_calls();
        search.follow_arguments(options.skip_file_reads);
        for node in 0..search.nodes.len() {
            search.follow_code(node, options.skip_file_reads);
        }
        search.follow_wrapped(options);
        options.watched.iter().for_each(|input| _ = search.add(input.clone()));
        let own_links = self.links.find(root, options.is_foreign.unwrap_or(&|_| false));
        search.follow_links(&own_links);
        search.inputs
    }
}

pub(super) struct Search<'a> {
    pub reader: &'a Reader<'a>,
    pub root: &'a ProjectPath,
    invocation: &'a Invocation,
    existed: Option<&'a dyn Fn(&ProjectPath) -> bool>,
    pub nodes: Vec<Node>,
    node_at: FxHashMap<ProjectPath, usize>,
    templates: FxHashSet<(ProjectPath, Span)>,
    pub inputs: Inputs,
}

impl<'a> Search<'a> {
    pub fn new(
        reader: &'a Reader,
        root: &'a ProjectPath,
        module: Arc<Module>,
        invocation: &'a Invocation,
    ) -> Self {
        let (node_at, templates, inputs) = Default::default();
        let nodes = vec![Node { module, callers: Vec::new(), input: None }];
        Self { reader, root, invocation, existed: None, nodes, node_at, templates, inputs }
    }

    pub fn values(&self, purpose: Purpose) -> Values<'_> {
        Values::new(self.reader, &self.nodes, self.invocation, purpose)
    }

    /// A computed source may depend on a caller that is found later, so those are tried until nothing is new.
    pub fn follow_calls(&mut self) {
        let (mut next, mut computed, mut tried) = (0, Vec::new(), FxHashSet::default());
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
                let sources = self.values(Purpose::Source).of(&call.source, Scope { node, within: None });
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

    fn follow_call(&mut self, caller: usize, call: &Call, source: &Text) {
        let span = &call.source.span;
        let place = source.map_known(|known| known.replace('\\', "/")).place(&self.nodes[caller].module.dir);
        match place {
            Place::Unknown => {
                let unknown =
                    UnknownPath { kind: InputKind::Module, text: source.clone(), span: span.clone() };
                self.inputs.unknown_paths.push(unknown);
                self.warn(span, "this module is not followed: its source is not known before a run")
            }
            _ if !source.is_local_source() => {}
            Place::EnvMode => self.warn(span, format!("the module {} is outside the project", span.text())),
            Place::Exact(dir) => self.enter(caller, call, dir, form_of(&call.source)),
            Place::Below(dir, _) => {
                self.warn(span, format!("this source is not known before a run, so all of {dir} counts"));
                let entries = self.reader.files.list(&dir).unwrap_or_default();
                self.enter(caller, call, dir.clone(), Form::Prefix);
                for entry in entries.iter().filter(|entry| entry.kind == EntryKind::Directory) {
                    self.enter(caller, call, dir.child(&entry.name), Form::Prefix);
                }
            }
        }
    }

    fn enter(&mut self, caller: usize, call: &Call, path: ProjectPath, form: Form) {
        // The paths in a copy start at the copy.
        let copy = self.reader.files.origin(&path).map(|_| path.clone());
        let (from, span) = (self.nodes[caller].input, Some(call.source.span.clone()));
        let Some(index) = self.add(Input { kind: InputKind::Module, path, pattern: None, from, span, form })
        else {
            return self
                .warn(&call.source.span, "a link leads this module out of the project, or in a circle");
        };
        let dir = copy.unwrap_or_else(|| self.inputs.list[index].path.clone());
        let node = *self.node_at.entry(dir.clone()).or_insert(self.nodes.len());
        if node == self.nodes.len() {
            self.nodes.push(Node {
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

    fn follow_code(&mut self, node: usize, skip_file_reads: bool) {
        let module = self.nodes[node].module.clone();
        if module.is_plain() {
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
        for read in fixed.iter().flatten().chain(&particular) {
            self.follow_read(node, self.nodes[node].input, read);
        }
    }

    /// The files that the command line names, and the paths in the root module's variable files.
    fn follow_arguments(&mut self, skip_file_reads: bool) {
        let mut files: Vec<_> =
            self.reader.automatic_files(self.root).into_iter().map(|path| (path, None)).collect();
        for (argument, span) in &self.invocation.arguments {
            let Some(file) = argument.path() else { continue };
            let is_variables = matches!(argument, Argument::VariableFile(_));
            let kind = if is_variables { InputKind::VarFile } else { InputKind::BackendConfig };
            let (path, pattern, form) = match (file.place(self.root), span) {
                (Place::Exact(path), _) => (path, None, Form::Computed),
                (Place::Below(dir, pattern), _) => (dir, pattern, Form::Prefix),
                (Place::Unknown, Some(span)) => {
                    self.add_unknown_paths(kind, std::slice::from_ref(file), span);
                    continue;
                }
                _ => continue,
            };
            let index =
                self.add(Input { kind, path: path.clone(), pattern, from: None, span: span.clone(), form });
            files.extend((is_variables && form != Form::Prefix).then_some((path, index)));
        }
        for (path, from) in files.into_iter().filter(|_| !skip_file_reads) {
            let variables = self.reader.variable_file(&path).unwrap_or_default();
            let reads = reads_of_variables(&self.values(Purpose::Read), &variables);
            reads.iter().for_each(|read| self.follow_read(0, from, read));
        }
    }

    fn follow_wrapped(&mut self, options: Options) {
        let mut places = Vec::<Option<usize>>::with_capacity(options.wrapped.len());
        for input in options.wrapped {
            let index = self.add(Input { from: input.from.and_then(|from| places[from]), ..input.clone() });
            places.push(index);
            let Some(index) = index.filter(|_| input.kind == InputKind::Module) else { continue };
            let is_copy = self.reader.files.origin(&input.path).is_some();
            let module =
                self.reader.module(if is_copy { &input.path } else { &self.inputs.list[index].path });
            if !module.exists {
                self.inputs.list[index].kind = InputKind::MissingModule;
                input
                    .span
                    .iter()
                    .for_each(|span| self.warn(span, format!("the module {} does not exist", module.dir)));
                continue;
            }
            let inner = Options {
                wrapped: &[],
                watched: &[],
                is_foreign: Some(&|_| true),
                invocation: None,
                ..options
            };
            let (Inputs { list, warnings, unknown_paths }, start) =
                (self.reader.inputs_of(module, inner), self.inputs.list.len());
            let placed = |it: Input| Input { from: Some(it.from.map_or(index, |from| start + from)), ..it };
            self.inputs.list.extend(list.into_iter().map(placed));
            self.inputs.warnings.extend(warnings);
            self.inputs.unknown_paths.extend(unknown_paths);
        }
    }

    fn add_unknown_paths(&mut self, kind: InputKind, texts: &[Text], span: &Span) {
        let unknown = texts.iter().map(|text| UnknownPath { kind, text: text.clone(), span: span.clone() });
        self.inputs.unknown_paths.extend(unknown);
        let warning =
            Diagnostic::warning("this path is not known before a run, so its changes can only be guessed");
        self.inputs.warnings.push(warning.at(span).hint("name the file in the stack's `watch`"));
    }

    fn follow_read(&mut self, node: usize, from: Option<usize>, read: &Read) {
        let places: Vec<Place> = read.paths.iter().map(|path| path.place(self.root)).collect();
        if !places.is_empty() && places.iter().all(|place| matches!(place, Place::Unknown)) {
            self.add_unknown_paths(read.kind, &read.paths, &read.span);
        }
        let own_dir = self.nodes[node].module.dir.clone();
        for place in places {
            let (path, pattern, form) = match place {
                Place::Exact(path) => (path, None, read.form),
                // The pattern would be that of a directory.
                Place::Below(dir, _) if matches!(read.kind, InputKind::Fileset | InputKind::Config) => {
                    (dir, None, Form::Prefix)
                }
                Place::Below(dir, pattern) => (dir, pattern, Form::Prefix),
                Place::EnvMode | Place::Unknown => continue,
            };
            let input = Input { kind: read.kind, path, pattern, from, span: Some(read.span.clone()), form };
            match read.kind {
                // That says nothing new, and would draw in the stacks below.
                InputKind::Path if input.path == own_dir => {}
                InputKind::BarePath if !self.is_likely_read(&input) => {}
                InputKind::Fileset if form != Form::Prefix => self.add_fileset(&input, &read.patterns),
                InputKind::Config => self.add_config(&input, read),
                _ => {
                    if let Some((index, variables)) = self.add(input).zip(read.template_variables.as_ref()) {
                        self.follow_template(node, index, variables);
                    }
                }
            }
        }
    }

    /// Any text may start with `../`, so it counts only if it names something outside the root module.
    fn is_likely_read(&self, input: &Input) -> bool {
        let is_vague =
            input.form == Form::Prefix && input.pattern.is_none() && self.root.is_within(&input.path);
        let exists = || {
            self.reader.files.kind(&input.path).is_ok()
                || self.existed.is_some_and(|existed| existed(&input.path))
        };
        !input.path.is_within(self.root) && !is_vague && exists()
    }

    /// Follows what the templates that the input at `index` stands for read in their turn.
    fn follow_template(&mut self, node: usize, index: usize, variables: &Expr) {
        let input = self.inputs.list[index].clone();
        for (path, template) in self.reader.reading_templates(&input).iter() {
            if self.templates.insert((path.clone(), variables.span.clone())) {
                let reads = reads_of_template(&self.values(Purpose::Read), node, template, variables);
                reads.iter().for_each(|read| self.follow_read(node, Some(index), read));
            }
        }
    }

    fn add_fileset(&mut self, input: &Input, patterns: &[Text]) {
        for pattern in patterns {
            // The pattern may start with directories, `..` among them.
            let plain = pattern.start();
            let split = Glob::split(&format!("{plain}*")).map_or(0, |(dir, _)| dir.len());
            let Some(path) = input.path.resolve(plain[..split].trim_start_matches('/')) else { continue };
            let pattern = pattern.known().and_then(|pattern| Glob::new(&pattern[split..]).ok());
            self.add(Input { path, pattern, ..input.clone() });
        }
    }

    /// Follows the root module's own links, then those in every directory that is read.
    fn follow_links(&mut self, own: &[ProjectPath]) {
        let (mut searched, mut followed) = (FxHashSet::default(), FxHashSet::default());
        let mut follow = |search: &mut Self, link: &ProjectPath, from| {
            if followed.insert(link.clone()) {
                let (kind, form) = (InputKind::LinkTarget, Form::Literal);
                search.add(Input { kind, path: link.clone(), pattern: None, from, span: None, form });
            }
        };
        own.iter().for_each(|link| follow(self, link, None));
        let mut next = 0;
        while let Some(input) = self.inputs.list.get(next).cloned() {
            let is_new = input.pattern.is_some() || searched.insert(input.path.clone());
            if input.kind != InputKind::Link && is_new {
                let is_directory =
                    |link| self.reader.files.kind(link).is_ok_and(|kind| kind != EntryKind::File);
                let links = match input.is_shallow() {
                    true => self.reader.links.directly_in(&input.path),
                    false => self.reader.links.below(&input.path),
                };
                let may_be_read = |link| input.covers(link) || (!input.is_shallow() && is_directory(link));
                let read: Vec<_> = links.iter().filter(|link| may_be_read(link)).collect();
                read.into_iter().for_each(|link| follow(self, link, Some(next)));
            }
            next += 1;
        }
    }

    /// Adds the links on the way to `input`, then `input` with its real path if that is in the project.
    pub fn add(&mut self, input: Input) -> Option<usize> {
        // What a generated unit has is a copy, and only the original can change.
        let origin = self.reader.files.origin(&input.path);
        let followed = self.reader.links.follow(origin.as_ref().unwrap_or(&input.path));
        let link = |path: &ProjectPath| Input {
            kind: InputKind::Link,
            path: path.clone(),
            pattern: None,
            ..input.clone()
        };
        self.inputs.list.extend(followed.links.iter().map(link));
        self.inputs.list.push(Input { path: followed.target.clone()?, ..input });
        Some(self.inputs.list.len() - 1)
    }

    pub fn warn(&mut self, span: &Span, message: impl Into<String>) {
        self.inputs.warnings.push(Diagnostic::warning(message).at(span));
    }
}
