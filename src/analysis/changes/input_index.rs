//! Tells which of a set of paths a deployment reads.
//!
//! With the changed paths, that is change detection. With all files, it gives the inputs for a digest.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::{ChangedPaths, Reason, Step, trigger};
use crate::analysis::deployments::{Deployment, Deployments};
use crate::analysis::terraform::{
    self, InputKind, InputPath, InputPaths, Invocation, UNIT_FILES, is_automatic_variable_file,
    is_terraform_file,
};
use crate::analysis::terragrunt::{StackReader, inputs_of_stack_files};
use crate::base::diagnostic::{Diagnostics, Result};
use crate::base::files::{EntryKind, Files, Glob, Memo};
use crate::base::git::Ignored;
use crate::base::path::ProjectPath;
use crate::codegen::project::{Project, Reference, Stack};

/// A set of paths, indexed to find quickly those that one deployment reads.
pub(crate) struct InputIndex<'a> {
    all: &'a Deployments<'a>,
    paths: &'a ChangedPaths,
    files: &'a dyn Files,
    pub(super) reader: &'a StackReader<'a>,
    follows_file_reads: bool,
    /// The globs of `changes.ignore` in `terrace.hcl`.
    ignore: Vec<Glob>,
    /// The paths in each stack, by its index.
    own: Vec<Vec<&'a ProjectPath>>,
    /// For a stack with several deployments, its `own` paths without those that a command line of one of them names.
    common: Memo<usize, Arc<[&'a ProjectPath]>>,
    /// The paths that are directories. These are submodules, which change as a whole.
    directories: ChangedPaths,
}

impl<'a> InputIndex<'a> {
    /// Indexes `paths`. `reader` must read from `files`.
    pub fn new(
        all: &'a Deployments,
        files: &'a dyn Files,
        reader: &'a StackReader<'a>,
        paths: &'a ChangedPaths,
        follows_file_reads: bool,
    ) -> Result<Self> {
        let project = all.project;
        let ignore = project.settings.ignore.iter().map(Reference::glob_from_root).collect::<Result<_>>()?;
        let is_directory =
            |path: &&ProjectPath| files.kind(path).is_ok_and(|kind| kind == EntryKind::Directory);
        let directories = paths.iter().filter(is_directory).cloned().collect();
        let own = own_files(project, paths);
        Ok(Self {
            all,
            paths,
            files,
            reader,
            follows_file_reads,
            ignore,
            own,
            common: Memo::default(),
            directories,
        })
    }

    /// Up to `most` reasons, one for each path that `deployment` reads, and warnings. `watch` is added to its own
    /// entries.
    pub fn of(
        &self,
        deployment: &Deployment,
        watch: &[Reference],
        most: usize,
    ) -> (Vec<Reason>, Diagnostics) {
        let (reasons, inputs) = self.with_inputs(deployment, &deployment.with_script_files(), watch, most);
        (reasons, inputs.warnings)
    }

    /// Like [`Self::of`], for a deployment that runs with `invocation`. It also returns all inputs that were found.
    pub(super) fn with_inputs(
        &self,
        deployment: &Deployment,
        invocation: &Invocation,
        watch: &[Reference],
        most: usize,
    ) -> (Vec<Reason>, InputPaths) {
        let project = self.all.project;
        let stack = deployment.stack;
        let entries = stack.watch.iter().chain(&deployment.watch).chain(watch);
        let mut watched: Vec<_> = entries.flat_map(|entry| InputPath::watching(&stack.dir, entry)).collect();
        watched.extend(stack.generated.as_deref().into_iter().flat_map(inputs_of_stack_files));
        let options = terraform::InputOptions {
            is_foreign: Some(&|dir| project.stack_at(dir.as_str()).is_some()),
            skip_file_reads: !self.follows_file_reads,
            watched: &watched,
            invocation: Some(invocation),
            existed: Some(&|path| {
                self.paths.get(path.as_str()).is_some() || !self.paths.below(path).is_empty()
            }),
            ..terraform::InputOptions::default()
        };
        let module = self.reader.module_without_keeping(&stack.dir);
        let inputs = if project.config.ignores_terragrunt {
            self.reader.inputs_of(module, options)
        } else {
            self.reader.all_inputs(module, options)
        };
        let own = self.own_paths(deployment);
        let own =
            own.iter().chain(self.beside_stack_file(stack)).filter(|file| self.counts_in(&stack.dir, file));
        let mut reached: FxHashSet<&ProjectPath> = own.clone().copied().collect();
        // The shortest way to a file is found first, and is the only one given.
        let step =
            |input: &InputPath| Step { kind: input.kind, path: input.path.clone(), span: input.span.clone() };
        let through_inputs = (0..inputs.list.len())
            .flat_map(|index| self.read_through(&inputs.list[index], stack).map(move |file| (index, file)))
            .filter(|(_, file)| reached.insert(*file))
            .map(|(index, file)| Reason::Input {
                chain: inputs.chain(index).into_iter().map(step).collect(),
                file: file.clone(),
            });
        let reasons =
            own.map(|&file| Reason::OwnFile(file.clone())).chain(through_inputs).take(most).collect();
        (reasons, self.without_download_warnings(inputs))
    }

    /// `inputs` without the warnings of modules that are missing because a step before `init` downloads them.
    fn without_download_warnings(&self, mut inputs: InputPaths) -> InputPaths {
        let ignored = LazyCell::new(|| Ignored::new(self.files.root()));
        let missing = inputs.list.iter().filter(|input| input.kind == InputKind::MissingModule);
        let spans: Vec<_> =
            missing.filter(|input| ignored.has_module(&input.path)).map(|input| &input.span).collect();
        inputs.warnings =
            inputs.warnings.into_iter().filter(|warning| !spans.contains(&&warning.span)).collect();
        inputs
    }

    /// For a generated unit, the paths in the stack that generates it, except the files that define units. They count
    /// as the unit's own.
    fn beside_stack_file(&self, stack: &Stack) -> impl Iterator<Item = &&'a ProjectPath> + Clone {
        let project = self.all.project;
        let outer = stack.generated.as_ref().and_then(|unit| project.stack_at(unit.generated_by.as_str()));
        let paths = outer.map_or(&[][..], |outer| &self.own[outer.index]);
        paths.iter().filter(|path| !project.stack_files.defines_units(path))
    }

    /// Whether `changes.ignore` matches `file` or a directory above it.
    pub(super) fn is_ignored(&self, file: &ProjectPath) -> bool {
        self.ignore.iter().any(|glob| file.ancestors().any(|path| glob.is_match(path)))
    }

    /// Whether `file` counts as part of the module in `dir`. What Terraform loads cannot be ignored.
    fn counts_in(&self, dir: &ProjectPath, file: &ProjectPath) -> bool {
        let is_loaded = |name: &str| {
            is_terraform_file(name)
                || is_automatic_variable_file(name)
                || name == terraform::LOCK_FILE
                || UNIT_FILES.contains(&name)
        };
        !self.is_ignored(file) || file.below(dir).is_some_and(|name| !name.contains('/') && is_loaded(name))
    }

    /// The paths in the deployment's stack, but for those that only the command lines of other deployments name.
    fn own_paths(&self, deployment: &Deployment) -> Cow<'_, [&'a ProjectPath]> {
        let stack = deployment.stack;
        let own = &self.own[stack.index];
        let siblings = self.all.of(stack);
        if siblings.len() == 1 {
            return Cow::Borrowed(own);
        }
        let common = self.common.get(stack.index, || {
            let named: FxHashSet<ProjectPath> = siblings.iter().flat_map(named_files).collect();
            let is_common =
                |file: &&ProjectPath| is_automatic_variable_file(file.name()) || !named.contains(*file);
            own.iter().copied().filter(is_common).collect()
        });
        let named =
            named_files(deployment).filter_map(|file| own.binary_search(&&file).ok().map(|found| own[found]));
        let mut paths: Vec<&ProjectPath> = common.iter().copied().chain(named).collect();
        paths.sort_unstable();
        paths.dedup();
        Cow::Owned(paths)
    }

    /// The paths that `stack` reads by way of `input`.
    fn read_through<'s>(
        &'s self,
        input: &'s InputPath,
        stack: &'s Stack,
    ) -> impl Iterator<Item = &'s ProjectPath> {
        let candidates = self.paths.candidates(&input.path, input.pattern.as_ref());
        let submodules = if input.is_shallow() { &[] } else { self.directories.below(&input.path) };
        let counts = move |file: &&ProjectPath| match input.kind {
            // A stack that lies inside a module's directory is no part of the module.
            InputKind::Module => {
                let owner = self.all.project.stack_containing(file);
                let is_nested =
                    owner.is_some_and(|owner| owner.dir != input.path && owner.dir.is_within(&input.path));
                let is_from_above = stack.dir.is_within(&input.path);
                !(is_nested && (is_from_above || is_terraform_file(file.name())))
                    && self.counts_in(&input.path, file)
            }
            InputKind::Watch | InputKind::LinkTarget => self.counts_in(&input.path, file),
            _ => true,
        };
        let below = candidates.filter(|path| input.covers(path)).chain(submodules).filter(counts);
        self.paths.at_or_above(&input.path).chain(below)
    }
}

/// The files on a deployment's command line.
fn named_files(deployment: &Deployment) -> impl Iterator<Item = ProjectPath> {
    let names = deployment.invocation.arguments.iter().filter_map(|(argument, _)| argument.file());
    names.filter_map(|name| deployment.stack.dir.resolve(name))
}

/// The paths in each stack, by its index. They stay sorted.
fn own_files<'a>(project: &Project, paths: &'a ChangedPaths) -> Vec<Vec<&'a ProjectPath>> {
    let mut own = vec![Vec::new(); project.stacks().len()];
    // A copy that Terragrunt has left changes only with its original. Its lock file may be kept in git.
    let is_copy =
        |path: &ProjectPath| project.stack_files.generates(path) && path.name() != terraform::LOCK_FILE;
    for path in paths.iter().filter(|path| trigger::stack_of(path).is_none() && !is_copy(path)) {
        let owner = project.stack_containing(path).filter(|owner| owner.dir != *path);
        // A submodule changes as one path, whatever stacks it holds.
        let inside = project.directory(path.as_str()).into_iter().flat_map(|_| project.stacks_within(path));
        for stack in owner.into_iter().chain(inside) {
            own[stack.index].push(path);
        }
    }
    own
}
