//! Copies a subtree, so that the copy has its own ids and state and refers to itself.

mod identity;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashSet;

use self::identity::NewIds;
use super::paths::{PathSearch, Rewrites};
use super::preview::ProjectBefore;
use super::relocated_files::RelocatedFiles;
use super::relocation::{Relocation, entries_below};
use super::stale_paths::{BeforeAndAfter, Findings, refuse_exposure};
use crate::analysis::deployments::{Deployment, Deployments, EnvMode, Overlap, StateLocation, shared_states};
use crate::analysis::terraform::{self, Backend, BackendLocation};
use crate::analysis::terragrunt::StackReader;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, listing};
use crate::base::files::{EntryKind, Files, ProjectLock};
use crate::base::git;
use crate::base::path::ProjectPath;
use crate::codegen::generate::{FilesAfterGenerate, Generation, is_generated, render_stack};
use crate::codegen::globals::Globals;
use crate::codegen::project::{Directory, Project, SKIP_FILE, Stack};

/// The flags of `terrace clone`.
#[derive(Clone, Copy)]
pub(crate) struct Options {
    pub skip_child_stacks: bool,
    /// Whether to generate the copies' code as well.
    pub generates: bool,
    pub allow_shared_state: bool,
}

/// A copy that has been worked out, and has touched nothing yet.
pub(crate) struct Cloning {
    options: Options,
    /// The project's files with the copy in place, before any of them is edited.
    moved: Arc<RelocatedFiles>,
    /// What is copied, by its old path.
    entries: Vec<(ProjectPath, EntryKind)>,
    /// The content of the copies that differ from their originals, by their new paths.
    written: BTreeMap<ProjectPath, Vec<u8>>,
    /// The project after the copy, without the changes of `generation`.
    pub project: Project,
    /// The generated code that the copy calls for. It may have errors if nothing is to be generated.
    pub generation: Generation,
    pub warnings: Diagnostics,
}

/// A copy that would use the state of another stack.
struct SharedState {
    error: Diagnostic,
    /// Whether the copy's backend comes from a template.
    is_generated: bool,
}

impl Cloning {
    /// Works out the copy of `from` at `to`, or the reasons to refuse it. The paths in the files of `allowed_stale` may
    /// change their meaning.
    pub fn prepare(
        project: &Project,
        from: &ProjectPath,
        to: &ProjectPath,
        options: Options,
        allowed_stale: &[ProjectPath],
    ) -> Result<Self, Diagnostics> {
        let mut relocation = Relocation::new(project, from, to)?;
        let (stacks, skipped): (Vec<_>, Vec<_>) =
            project.stacks_within(from).partition(|stack| !options.skip_child_stacks || stack.dir == *from);
        if stacks.is_empty() {
            return Err(Diagnostic::error(format!("there is no stack to clone in {from}")).into());
        }
        relocation.left_behind = skipped.into_iter().map(|stack| stack.dir.clone()).collect();
        let before = ProjectBefore::new(project);
        let mut entries = copied_entries(project, &relocation, &stacks)?;
        let left_out = leave_out_ignored(project, &relocation, &stacks, &mut entries)?;
        let copied: BTreeSet<_> = entries.iter().map(|(path, _)| path.clone()).collect();
        let search =
            PathSearch { project, relocation: &relocation, is_copy: true, modules: &before.modules() };
        let Rewrites { mut splices, links, mut warnings } = search.rewrites()?;
        let ids = NewIds::for_stacks(&stacks);
        ids.replace(project, &stacks, &entries, &mut splices)?;
        let edited =
            splices.apply(project.files().as_ref())?.into_iter().filter(|(path, _)| copied.contains(path));
        let written = edited.map(|(path, bytes)| (relocation.apply(&path), bytes)).collect();

        let moved = Arc::new(RelocatedFiles {
            base: project.files().clone(),
            relocation,
            copied: Some(copied),
            links,
        });
        let (after, generation) = before.preview(moved.clone(), &written)?;
        warnings.extend(before.changed_inputs(&moved, &after, &generation));
        let comparison = BeforeAndAfter { before: project, after: &after, relocation: &moved.relocation };
        warnings.extend(comparison.reads_of_originals(&generation.overlay(&after)));
        warnings.extend(comparison.lost_deployments());
        // A filter for another part of the tree is meant to leave the copy out, unless it names the original.
        let names_original = |error: &Diagnostic| {
            error.span.as_ref().is_some_and(|span| span.source().text.contains(from.name()))
        };
        warnings.extend(comparison.lost_filters().into_iter().filter(names_original));
        warnings.extend(left_out);
        warnings.extend(partial_backends(project, &moved.relocation, &generation.overlay(&after), &stacks));
        let Findings { warnings, refusal } = Findings::new(warnings, &moved.relocation, allowed_stale);
        Self { options, moved, entries, written, project: after, generation, warnings }.check_safe(refusal)
    }

    /// Returns this copy, unless it would share a state, its code cannot be generated, or `refusal` has errors.
    fn check_safe(mut self, refusal: Diagnostics) -> Result<Self, Diagnostics> {
        let Options { generates, allow_shared_state, .. } = self.options;
        let mut errors = if generates { self.generation.errors() } else { Diagnostics::default() };
        for SharedState { error: shared, is_generated } in self.shared_state() {
            // A backend that is not generated yet can do no harm.
            if allow_shared_state || (is_generated && !generates) {
                self.warnings
                    .push(shared.into_warning().hint("give it a location of its own before any plan"));
            } else if is_generated {
                errors.push(
                    shared.hint("pass `--no-generate`, change what the location is made of, then generate"),
                );
            } else {
                errors.push(shared.hint("pass `--allow-shared-state`, then edit the copy's backend"));
            }
        }
        if !errors.is_empty() {
            errors.push(Diagnostic::error("nothing was cloned"));
        }
        errors.extend(refusal);
        errors.or_ok(self)
    }

    /// The new stacks.
    pub fn stacks(&self) -> impl Iterator<Item = &Stack> {
        self.project.stacks_within(&self.moved.relocation.to)
    }

    /// The copies that would use the state of another stack.
    fn shared_state(&self) -> Vec<SharedState> {
        let project = &self.project;
        let files = self.generation.overlay(project);
        let all = Deployments::new(project, EnvMode::Unknown);
        let reader = StackReader::new(&files);
        let all = all.unwrap_or_else(|_| Deployments::plain(project));
        let state_location_of = |it: &Deployment| {
            StateLocation::new(&reader, &reader.module(&it.stack.dir), &project.config, &it.invocation)
        };
        let is_copy = |it: &Deployment| it.stack.dir.is_within(&self.moved.relocation.to);
        let state_locations: Vec<_> = all.iter().map(state_location_of).collect();
        // With the copies last, each is paired with a stack that is there already, if any has its state.
        let (copies, others): (Vec<_>, Vec<_>) = all.ids().partition(|&id| is_copy(&all[id]));
        let mut errors = Vec::new();
        for pair in shared_states(others.into_iter().chain(copies).map(|id| (id, &state_locations[id]))) {
            let copy = &all[pair.later];
            let owner = &all[pair.earlier];
            let state_location = &state_locations[pair.later];
            if let Some(backend) = &state_location.backend
                && pair.overlap == Overlap::Certain
                && is_copy(copy)
                && !is_copy(owner)
            {
                let error = Diagnostic::error(format!("{copy} would use the state of {owner}"))
                    .at(&backend.span)
                    .note(format!("both have the location {state_location}"));
                errors.push(SharedState { error, is_generated: backend.is_generated(&project.config) });
            }
        }
        errors
    }

    /// The copied configuration files that set globals outside any stack, such as a region's name.
    pub fn shared_settings(&self) -> impl Iterator<Item = &ProjectPath> {
        let to = &self.moved.relocation.to;
        let is_above_stacks = move |directory: &&Directory| {
            directory.path.is_within(to) && self.project.stack_at(directory.path.as_str()).is_none()
        };
        let files =
            self.project.directories().iter().filter(is_above_stacks).flat_map(|directory| &directory.files);
        files.filter(|own| own.through.is_empty() && !own.file.globals.is_empty()).map(|own| &own.file.path)
    }

    /// Writes the copy and its generated code: all of it, or nothing.
    pub fn apply(&self, lock: &ProjectLock) -> Result<(), Diagnostics> {
        let relocation = &self.moved.relocation;
        let command = format!("terrace clone {} {}", relocation.from.relative(), relocation.to.relative());
        super::edit_atomically(lock, &command, |journal| {
            for (original, kind) in &self.entries {
                let copy = relocation.apply(original);
                let link = self
                    .moved
                    .link_target(&copy)
                    .map_err(|cause| Diagnostic::io("read", original, &cause))?;
                match (kind, link) {
                    (_, Some(target)) => journal.link(&copy, &target)?,
                    (EntryKind::Directory, _) => journal.create_directory(&copy)?,
                    // No copy ever has the id of its original, even for a moment.
                    _ => journal.copy(original, &copy, self.written.get(&copy).map(Vec::as_slice))?,
                }
            }
            if self.options.generates { self.generation.apply_in(journal) } else { Ok(()) }
        })
    }
}

/// Warns of each copy whose backend says too little to tell whether it has the state of its original.
fn partial_backends(
    project: &Project,
    relocation: &Relocation,
    after: &FilesAfterGenerate,
    originals: &[&Stack],
) -> Vec<Diagnostic> {
    let warning = |original: &&Stack| {
        let copy = relocation.apply(&original.dir);
        let old = Backend::of(project.files().as_ref(), &original.dir, &project.config)?;
        let new = Backend::of(after, &copy, &project.config)?;
        let location = BackendLocation::of(Some(&new), &copy);
        let is_partial = !location.is_definite() && location.local_path().is_none();
        if !is_partial || !location.is_same(&BackendLocation::of(Some(&old), &original.dir)) {
            return None;
        }
        let warning = Diagnostic::warning(format!("{copy} may use the state of {}", original.dir))
            .at(&new.span)
            .note(format!("both have the location {location}"))
            .hint("see that `-backend-config` or variables give the copy a location of its own");
        Some(warning)
    };
    originals.iter().filter_map(warning).collect()
}

/// Takes the files that git ignores out of `entries`, since they may hold the original's secrets, and warns of them.
fn leave_out_ignored(
    project: &Project,
    relocation: &Relocation,
    stacks: &[&Stack],
    entries: &mut Vec<(ProjectPath, EntryKind)>,
) -> Result<Option<Diagnostic>> {
    let ignored = FxHashSet::from_iter(git::ignored_below(project.root(), &relocation.from)?);
    // A stack that git ignores as a whole is copied as a whole, to where git ignores it too.
    if stacks.iter().any(|stack| ignored.contains(&stack.span.file())) {
        let mut exposed = git::exposed_by_move(project.root(), &relocation.from, &relocation.to)?;
        let copies: FxHashSet<_> = entries.iter().map(|(path, _)| relocation.apply(path)).collect();
        exposed.retain(|path| copies.contains(path));
        return refuse_exposure(&exposed).map(|()| None);
    }
    let left_out: Vec<_> =
        entries.extract_if(.., |(path, _)| ignored.contains(path)).map(|(path, _)| path).collect();
    if left_out.is_empty() {
        return Ok(None);
    }
    Ok(Some(Diagnostic::warning("files that git ignores are not copied").note(listing(&left_out))))
}

/// The files and directories to copy: all but state, plans, generated files and, as in Terramate, most hidden ones.
fn copied_entries(
    project: &Project,
    relocation: &Relocation,
    stacks: &[&Stack],
) -> Result<Vec<(ProjectPath, EntryKind)>> {
    const HEADER_BYTES: usize = 128;
    let files = project.files().as_ref();
    let produced = produced_files(project, stacks);
    entries_below(files, &relocation.from, |path, kind| {
        let name = path.name();
        let is_state = terraform::is_state(name) || name.ends_with(".tfplan") || name == "tfplan";
        let has_header = || {
            kind == EntryKind::File
                && files.read(path, HEADER_BYTES).is_ok_and(|start| is_generated(&start, &project.config))
        };
        let is_hidden = name.starts_with('.') && name != SKIP_FILE && name != ".gitignore";
        relocation.includes(path)
            && kind != EntryKind::Other
            && !(is_hidden || is_state || produced.contains(path) || has_header())
    })
}

/// The files that are not copied although neither name nor header says so: generated files with no header, and local
/// state under a name of its own.
fn produced_files(project: &Project, stacks: &[&Stack]) -> FxHashSet<ProjectPath> {
    let globals = Globals::new(project);
    let templates =
        project.directories().iter().flat_map(Directory::templates).filter(|template| template.is_root);
    let mut produced: FxHashSet<_> =
        templates.filter_map(|template| ProjectPath::root().resolve(&template.label.text)).collect();
    for stack in stacks {
        let (scope, _) = globals.as_far_as_possible(project.directory_of(stack), &[]);
        let rendered =
            render_stack(project, stack, &scope).files.into_iter().filter(|file| file.content.is_some());
        produced.extend(rendered.filter_map(|file| stack.dir.resolve(&file.label.text)));
        let location = BackendLocation::of(
            Backend::of(project.files().as_ref(), &stack.dir, &project.config).as_ref(),
            &stack.dir,
        );
        let state =
            location.local_path().into_iter().flat_map(|path| [path.to_owned(), format!("{path}.backup")]);
        produced.extend(state.filter_map(|path| stack.dir.resolve(&path)));
    }
    produced
}
