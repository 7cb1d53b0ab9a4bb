//! Works out which variable and backend files belong to which stack, in which environment.
//!
//! A name alone is no evidence. A file outside a stack is given to it only if it lies in a directory above the stack,
//! or in a folder of such a directory, and sets something that the stack declares or lacks.

use std::collections::{BTreeMap, BTreeSet};

use super::file_names::{
    FileKind, environment_in, full_environment_name, is_general, is_sample, kind_of, stack_names_in, stage_of,
};
use crate::analysis::terraform::{BackendLocation, ModuleReader, is_automatic_variable_file};
use crate::analysis::terragrunt::is_unit;
use crate::base::git::Ignored;
use crate::base::path::ProjectPath;
use crate::codegen::project::{Project, Stack, check_id};
use crate::language::syntax::Name;

/// The settings of a backend that name one state among those of a bucket or server.
const STATE_NAMES: [&str; 5] = ["key", "prefix", "path", "address", "secret_suffix"];

/// The files that one stack is run with in one environment. A path starts at the stack or at the root, and may hold
/// `STACK_NAME`.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct EnvironmentFiles {
    /// The variable files. Those that the stack shares with others come first, and so are overridden.
    pub var_files: Vec<String>,
    pub backend_files: Vec<String>,
}

impl EnvironmentFiles {
    fn files(&mut self, kind: FileKind) -> &mut Vec<String> {
        match kind {
            FileKind::Variables => &mut self.var_files,
            FileKind::Backend => &mut self.backend_files,
        }
    }
}

/// The environments of all stacks, as their files show them.
#[derive(Default)]
pub(super) struct Environments {
    /// The files of each environment, by the index of the stack and then by the environment's name.
    pub of_stacks: BTreeMap<usize, BTreeMap<String, EnvironmentFiles>>,
    /// The files that no stack is given.
    pub unmatched: Vec<ProjectPath>,
}

/// A variable or backend file.
struct FoundFile {
    path: ProjectPath,
    kind: FileKind,
    /// The names of the variables or settings in it.
    sets: BTreeSet<Name>,
    /// The nearest directory above the file that is a stack, or has stacks below it.
    top: ProjectPath,
}

impl FoundFile {
    /// The file's path from its `top`.
    fn below_top(&self) -> &str {
        self.path.below(&self.top).unwrap_or_default()
    }

    /// Whether this is a backend file that picks one state, as by a `key`.
    fn names_a_state(&self) -> bool {
        self.kind == FileKind::Backend && STATE_NAMES.iter().any(|name| self.sets.contains(*name))
    }
}

/// A file that belongs to one stack alone.
struct OwnedFile<'f> {
    file: &'f FoundFile,
    /// The file's path as a `deployment` block names it.
    spelling: String,
    /// The part of the path that may name an environment.
    naming_part: String,
}

/// The state of a search for [`Environments`].
struct EnvironmentSearch<'a> {
    project: &'a Project,
    reader: &'a ModuleReader<'a>,
    found: Environments,
}

impl Environments {
    /// Finds the environments: first by the files that each stack owns, and then by those that stacks share.
    pub fn find(
        project: &Project,
        reader: &ModuleReader,
        is_excluded: &dyn Fn(&ProjectPath) -> bool,
    ) -> Self {
        let mut search = EnvironmentSearch { project, reader, found: Self::default() };
        let files = search.files(is_excluded);
        let mut owned = BTreeMap::<usize, Vec<OwnedFile>>::new();
        let mut shared = Vec::new();
        for file in &files {
            match search.owner(file) {
                Some((stack, own)) => owned.entry(stack.index).or_default().push(own),
                None => shared.push(file),
            }
        }
        for (index, files) in owned {
            search.add_own(&project.stacks()[index], files);
        }
        // A file that comes later is put in front, and so is the weaker one. Files that name environments come
        // first, since the others go to all that a stack has by then.
        shared.sort_by_key(|file| {
            (environment_in(file.below_top()).is_none(), std::cmp::Reverse(file.top.names().count()))
        });
        let own = search.found.of_stacks.clone();
        let (backends, variables): (Vec<_>, Vec<_>) =
            shared.into_iter().partition(|file| file.kind == FileKind::Backend);
        for file in variables.into_iter().chain(backends) {
            if !search.add_shared(file, &own) {
                search.found.unmatched.push(file.path.clone());
            }
        }
        search.found.unmatched.sort();
        search.found
    }
}

impl<'a> EnvironmentSearch<'a> {
    /// The variable and backend files that Terraform does not load unasked, and that are no samples.
    fn files(&self, is_excluded: &dyn Fn(&ProjectPath) -> bool) -> Vec<FoundFile> {
        let ignored = Ignored::new(self.project.root());
        let mut files = Vec::new();
        for directory in self.project.directories().iter().filter(|it| !self.project.is_generated(&it.path)) {
            for path in directory.entries.iter().map(|entry| directory.path.child(&entry.name)) {
                let Some(kind) = kind_of(&path) else { continue };
                let is_automatic =
                    is_automatic_variable_file(path.name()) && self.reader.module(&directory.path).has_code();
                if is_automatic || is_excluded(&path) || ignored.contains(&path) {
                    continue;
                }
                let mut above = std::iter::successors(Some(directory.path.clone()), ProjectPath::parent);
                let Some(top) = above.find(|dir| self.project.stacks_within(dir).next().is_some()) else {
                    continue;
                };
                let assignments = self.reader.variable_file(&path).unwrap_or_default();
                let sets = assignments.iter().map(|it| it.name.clone()).collect();
                let file = FoundFile { path, kind, sets, top };
                // Terragrunt passes the files of a unit itself.
                let is_of_units =
                    self.project.stacks_within(&file.top).all(|stack| self.belongs_to_terragrunt(stack));
                if !is_sample(file.below_top()) && !is_of_units {
                    files.push(file);
                }
            }
        }
        files
    }

    /// Whether Terragrunt runs `stack` or generates units from it, and so passes its files itself.
    fn belongs_to_terragrunt(&self, stack: &Stack) -> bool {
        is_unit(self.project.directory_of(stack)) || self.project.only_generates(stack)
    }

    /// The stack that `file` lies in, or else the only one that it is named after.
    fn owner<'f>(&self, file: &'f FoundFile) -> Option<(&'a Stack, OwnedFile<'f>)> {
        let inside = self.project.stack_containing(&file.path).and_then(|stack| {
            let path = file.path.below(&stack.dir)?.to_owned();
            Some((stack, OwnedFile { file, naming_part: path.clone(), spelling: path }))
        });
        let named = || {
            stack_names_in(file.below_top()).into_iter().find_map(|(name, naming_part)| {
                let mut namesakes =
                    self.project.stacks_within(&file.top).filter(|stack| &*stack.name == name);
                let stack = namesakes
                    .next()
                    .filter(|stack| namesakes.next().is_none() && self.can_use(stack, file))?;
                let spelling = format!("{}/{naming_part}", file.top.as_str().trim_end_matches('/'));
                Some((stack, OwnedFile { file, spelling, naming_part }))
            })
        };
        match inside {
            // A stack at the root holds everything, also the files of the others.
            Some((stack, _)) if stack.dir.is_root() => named().or(inside),
            Some(_) => inside,
            None => named(),
        }
    }

    /// Whether `file` sets a variable that the stack declares, or a setting that its backend lacks.
    fn can_use(&self, stack: &Stack, file: &FoundFile) -> bool {
        let module = self.reader.module(&stack.dir);
        match file.kind {
            _ if self.belongs_to_terragrunt(stack) => false,
            FileKind::Variables => {
                let mut declared =
                    module.code().blocks_of("variable").filter_map(|block| block.labels.first());
                declared.any(|label| file.sets.contains(&label.text))
            }
            FileKind::Backend => module.backend(&self.project.config).is_some_and(|backend| {
                BackendLocation::of(Some(&backend), &stack.dir)
                    .missing_settings()
                    .iter()
                    .any(|name| file.sets.contains(*name))
            }),
        }
    }

    /// Whether `file` sets a variable of the stack that has no default.
    fn needs_variables_of(&self, stack: &Stack, file: &FoundFile) -> bool {
        let module = self.reader.module(&stack.dir);
        let required =
            module.code().blocks_of("variable").filter(|block| block.body.attribute("default").is_none());
        required.filter_map(|block| block.labels.first()).any(|label| file.sets.contains(&label.text))
    }

    /// Groups the files that `stack` owns by environment. A file that names none goes to all of them.
    fn add_own(&mut self, stack: &Stack, files: Vec<OwnedFile>) {
        let states: Vec<_> = files
            .iter()
            .filter(|it| it.file.names_a_state())
            .map(|it| environment_in(&it.naming_part))
            .collect();
        let mut environments = BTreeMap::<String, EnvironmentFiles>::new();
        let mut for_all = Vec::new();
        for own in files {
            let mut name = environment_in(&own.naming_part);
            // Of several files that each name a state, no two can be in one deployment.
            if own.file.names_a_state()
                && states.len() > 1
                && (name.is_none() || states.iter().filter(|it| **it == name).count() > 1)
            {
                name = full_environment_name(&own.naming_part);
            }
            match name {
                Some(name) => environments.entry(name).or_default().files(own.file.kind).push(own.spelling),
                None => for_all.push(own),
            }
        }
        for own in for_all {
            if own.file.kind == FileKind::Backend && environments.is_empty() {
                environments.insert("default".to_owned(), EnvironmentFiles::default());
            }
            if environments.is_empty() || own.file.path.name().contains("secret") {
                self.found.unmatched.push(own.file.path.clone());
                continue;
            }
            for given in environments.values_mut() {
                given.files(own.file.kind).insert(0, own.spelling.clone());
            }
        }
        if !environments.is_empty() {
            self.found.of_stacks.insert(stack.index, environments);
        }
    }

    /// Gives `file` to the stacks below its `top` that can use it, and tells whether there are any.
    ///
    /// `by_own_files` has the environments that stacks have files of their own for. Where a stack or an
    /// environment is among those, the lack of such a file means that the two do not go together.
    fn add_shared(
        &mut self,
        file: &FoundFile,
        by_own_files: &BTreeMap<usize, BTreeMap<String, EnvironmentFiles>>,
    ) -> bool {
        // Two stacks with one such file would have one state.
        if !is_general(file.below_top()) || file.path.name().contains("secret") || file.names_a_state() {
            return false;
        }
        let name = environment_in(file.below_top());
        let is_new_name =
            name.as_ref().is_some_and(|name| by_own_files.values().all(|own| !own.contains_key(name)));
        let mut is_used = false;
        for stack in self.project.stacks_within(&file.top) {
            let mut kinds = Vec::new();
            if self.can_use(stack, file) {
                kinds.push(file.kind);
            }
            // One file may serve both `init` and `plan`.
            if file.kind == FileKind::Backend
                && file.path.name().ends_with(".tfvars")
                && self.needs_variables_of(stack, file)
            {
                kinds.push(FileKind::Variables);
            }
            if kinds.is_empty() {
                continue;
            }
            let own = self.found.of_stacks.entry(stack.index).or_default();
            let recipients: Vec<&mut EnvironmentFiles> = match &name {
                Some(name) => {
                    // A stack that lies in an environment's own directory is run in that one alone.
                    let lies_in = stack.dir.below(&file.top).and_then(stage_of);
                    let is_same_stage = lies_in.is_none() || lies_in == stage_of(name);
                    if is_same_stage
                        && is_new_name
                        && !by_own_files.contains_key(&stack.index)
                        && file.kind == FileKind::Variables
                    {
                        own.entry(name.clone()).or_default();
                    }
                    own.get_mut(name).into_iter().collect()
                }
                // It is the configuration of an account or region, after which the deployment is named.
                None if own.is_empty() => {
                    let name =
                        Some(file.top.name()).filter(|name| check_id(name).is_ok()).unwrap_or("default");
                    vec![own.entry(name.to_owned()).or_default()]
                }
                None => own.values_mut().collect(),
            };
            for given in recipients {
                for &kind in &kinds {
                    given.files(kind).insert(0, file.path.to_string());
                }
                is_used = true;
            }
        }
        is_used
    }
}
