//! Copies a subtree, so that the copy has its own ids and state and refers to itself.

mod identity;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use self::identity::NewIds;
use super::moved::Moved;
use super::paths::{Rewrites, Search};
use super::preview::Before;
use super::relocation::{Relocation, entries_below};
use crate::deployments::{Deployment, Deployments, Outside, Overlap, Placement};
use crate::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::files::ProjectLock;
use crate::files::{EntryKind, Files};
use crate::generate::Planned;
use crate::generate::{Plan, is_generated, render_stack};
use crate::globals::Globals;
use crate::path::ProjectPath;
use crate::project::{Directory, Project, SKIP_FILE, Stack};
use crate::terraform::{Backend, Location};
use crate::terragrunt::Reader;

#[derive(Clone, Copy)]
pub(crate) struct Options {
    pub skip_child_stacks: bool,
    pub generates: bool,
    pub allow_shared_state: bool,
}

/// A copy that has been worked out, and has touched nothing yet.
pub(crate) struct Cloning {
    options: Options,
    moved: Arc<Moved>,
    /// What is copied, by its old path.
    entries: Vec<(ProjectPath, EntryKind)>,
    /// The copies that differ from their originals.
    written: BTreeMap<ProjectPath, Vec<u8>>,
    /// The project afterwards, but for `plan`.
    pub project: Project,
    /// It may have errors, if nothing is to be generated.
    pub plan: Plan,
    pub warnings: Diagnostics,
}

impl Cloning {
    pub fn prepare(
        project: &Project,
        from: &ProjectPath,
        to: &ProjectPath,
        options: Options,
    ) -> Result<Self, Diagnostics> {
        let mut relocation = Relocation::new(project, from, to)?;
        let (stacks, skipped): (Vec<_>, Vec<_>) =
            project.stacks_within(from).partition(|stack| !options.skip_child_stacks || stack.dir == *from);
        if stacks.is_empty() {
            return Err(Diagnostic::error(format!("there is no stack to clone in {from}")).into());
        }
        relocation.left_behind = skipped.into_iter().map(|stack| stack.dir.clone()).collect();
        let before = Before::new(project);
        let entries = copied_entries(project, &relocation, &stacks)?;
        let copied: BTreeSet<_> = entries.iter().map(|(path, _)| path.clone()).collect();
        let search = Search { project, relocation: &relocation, is_copy: true, modules: &before.modules() };
        let Rewrites { mut splices, links, mut warnings } = search.rewrites()?;
        let ids = NewIds::for_stacks(&stacks);
        ids.replace(project, &stacks, &entries, &mut splices)?;
        let edited =
            splices.apply(project.files().as_ref())?.into_iter().filter(|(path, _)| copied.contains(path));
        let written = edited.map(|(path, bytes)| (relocation.apply(&path), bytes)).collect();

        let moved =
            Arc::new(Moved { base: project.files().clone(), relocation, copied: Some(copied), links });
        let (after, plan) = before.preview(moved.clone(), &written)?;
        warnings.extend(before.astray(&moved, &after, &plan));
        warnings.extend(ids.inputs_from_originals(&after, to));
        warnings.extend(partial_backends(project, &moved.relocation, &plan.overlay(&after), &stacks));
        Self { options, moved, entries, written, project: after, plan, warnings }.unless_harmful()
    }

    fn unless_harmful(mut self) -> Result<Self, Diagnostics> {
        let Options { generates, allow_shared_state, .. } = self.options;
        let mut errors = if generates { self.plan.errors() } else { Diagnostics::default() };
        for (shared, is_generated) in self.shared_state() {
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
        errors.or_ok(self)
    }

    pub fn stacks(&self) -> impl Iterator<Item = &Stack> {
        self.project.stacks_within(&self.moved.relocation.to)
    }

    /// An error for each copy that would use the state of another stack, and whether its backend is generated.
    fn shared_state(&self) -> Vec<(Diagnostic, bool)> {
        let project = &self.project;
        let (files, all) = (self.plan.overlay(project), Deployments::new(project, Outside::Unknown));
        let (reader, all) = (Reader::new(&files), all.unwrap_or_else(|_| Deployments::plain(project)));
        let place = |it: &Deployment| {
            Placement::new(&reader, &reader.module(&it.stack.dir), &project.config, &it.invocation)
        };
        let (copies, others): (Vec<_>, Vec<_>) =
            all.iter().partition(|it| it.stack.dir.is_within(&self.moved.relocation.to));
        let mut owners = FxHashMap::<_, Vec<_>>::default();
        for (other, placement) in others.into_iter().map(|other| (other, place(other))) {
            owners.entry(placement.state()).or_default().push((other, placement));
        }
        let shared = |copy: &Deployment| {
            let placement = place(copy);
            let (owner, _) = owners
                .get(&placement.state())?
                .iter()
                .find(|(_, other)| placement.overlap(other) == Overlap::Certain)?;
            let (error, backend) = (
                Diagnostic::error(format!("{copy} would use the state of {owner}")),
                placement.backend.as_ref()?,
            );
            Some((
                error.at(&backend.span).note(format!("both have the location {placement}")),
                backend.is_generated(&project.config),
            ))
        };
        copies.into_iter().filter_map(shared).collect()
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

    /// All of it happens, or nothing.
    pub fn apply(&self, lock: &ProjectLock) -> Result<(), Diagnostics> {
        let relocation = &self.moved.relocation;
        let command = format!("terrace clone {} {}", relocation.from.relative(), relocation.to.relative());
        super::whole_or_undone(lock, &command, |journal| {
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
            if self.options.generates { self.plan.apply_in(journal) } else { Ok(()) }
        })
    }
}

/// Warns of each copy whose backend says too little to tell whether it has the state of its original.
fn partial_backends(
    project: &Project,
    relocation: &Relocation,
    after: &Planned,
    originals: &[&Stack],
) -> Vec<Diagnostic> {
    let warning = |original: &&Stack| {
        let copy = relocation.apply(&original.dir);
        let old = Backend::of(project.files().as_ref(), &original.dir, &project.config)?;
        let new = Backend::of(after, &copy, &project.config)?;
        let location = Location::of(Some(&new), &copy);
        let is_open = !location.is_definite() && location.local_path().is_none();
        (is_open && location.is_same(&Location::of(Some(&old), &original.dir))).then(|| {
            Diagnostic::warning(format!("{copy} may use the state of {}", original.dir))
                .at(&new.span)
                .note(format!("both have the location {location}"))
                .hint("see that `-backend-config` or variables give the copy a location of its own")
        })
    };
    originals.iter().filter_map(warning).collect()
}

/// Everything but state, generated files and, as in Terramate, hidden ones.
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
        let is_state = crate::terraform::is_state(name) || name.ends_with(".tfplan") || name == "tfplan";
        let has_header = || {
            kind == EntryKind::File
                && files.read(path, HEADER_BYTES).is_ok_and(|start| is_generated(&start, &project.config))
        };
        let is_hidden = name.starts_with('.') && name != SKIP_FILE;
        relocation.takes(path)
            && kind != EntryKind::Other
            && !(is_hidden || is_state || produced.contains(path) || has_header())
    })
}

/// Generated files that have no header, and local state under a name of its own.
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
        let location = Location::of(
            Backend::of(project.files().as_ref(), &stack.dir, &project.config).as_ref(),
            &stack.dir,
        );
        let state =
            location.local_path().into_iter().flat_map(|path| [path.to_owned(), format!("{path}.backup")]);
        produced.extend(state.filter_map(|path| stack.dir.resolve(&path)));
    }
    produced
}
