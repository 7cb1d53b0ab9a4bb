//! Reports a stack that would no longer find the state that it had in the base commit.
//!
//! Loading the base is slow, so the changed paths first narrow the stacks down to a few suspects. Each suspect is
//! compared with its predecessor: the stack with its id or its path, or else an emptied directory with similar code.

use std::collections::BTreeSet;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use crate::analysis::changes::{
    Base, ChangedPaths, DeclaredAddresses, MOVE_MARKER, is_approved_move, predecessors,
};
use crate::analysis::check::{CheckedProject, Find, Finding, Rule};
use crate::analysis::deployments::{Deployment, Deployments, EnvMode, Overlap, StateLocation};
use crate::analysis::terraform::{
    Backend, BackendLocation, InputKind, InputPath, Invocation, WORKSPACE_STATES, is_terraform_file,
};
use crate::analysis::terragrunt::StackReader;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Severity, Source};
use crate::base::files::Files;
use crate::base::path::ProjectPath;
use crate::codegen::generate::render_stack;
use crate::codegen::globals::Globals;
use crate::codegen::project::Stack;
use crate::language::syntax::read_source;

pub(super) const RULE: Rule = Rule {
    name: "state-moved",
    severity: Severity::Error,
    summary: "A backend's location differs from the base commit's",
    finds: "A [location](#backend-locations) or workspace that differs from the base commit's, or a backend that is gone. Stacks are matched by id, else by path, also with a directory that was no stack. A warning for a new stack that only looks like a removed one",
    ignores: "Other settings, such as `use_lockfile`; a first backend where there is no `terraform.tfstate`; an [approved move](#moving-a-state)",
    find: Find::SinceBase(find),
};

fn find(checked: &CheckedProject, base: &Base) -> Result<Vec<Finding>, Diagnostics> {
    if base.paths.is_empty() && checked.generation.directories.is_empty() {
        return Ok(Vec::new());
    }
    let suspects = suspects(checked, &base.paths, base.files()?.as_ref());
    if suspects.is_empty() {
        return Ok(Vec::new());
    }
    let before = Deployments::new(base.project(checked.project)?, EnvMode::Unknown)?;
    let predecessors = predecessors(checked.project, before.project);
    let reader = StackReader::new(before.project.listed_files());
    let claimed: FxHashSet<_> = predecessors.iter().flatten().map(|was| &was.dir).collect();
    let emptied =
        base.paths.iter().filter(|path| is_terraform_file(path.name())).filter_map(ProjectPath::parent);
    let emptied: BTreeSet<_> =
        emptied.filter(|dir| !claimed.contains(dir) && !checked.reader.module(dir).has_code()).collect();
    let emptied: Vec<_> =
        emptied.into_iter().map(|dir| (DeclaredAddresses::of(&reader.module(&dir)), dir)).collect();
    let comparison =
        BaseComparison { checked, before: &before, globals: Globals::new(before.project), reader: &reader };
    let compare = |stack: &&Stack| match predecessors[stack.index] {
        Some(was) => comparison.moves(stack, &was.dir),
        None if !claimed.contains(&stack.dir) && reader.module(&stack.dir).is_runnable() => {
            comparison.moves(stack, &stack.dir)
        }
        None => comparison.likely_moves(stack, &emptied),
    };
    Ok(suspects.par_iter().flat_map_iter(compare).map(|(cause, error)| RULE.finding(cause, error)).collect())
}

/// Compares the stacks of the working tree with the project in the base commit.
struct BaseComparison<'a, 'p> {
    checked: &'a CheckedProject<'p>,
    before: &'a Deployments<'a>,
    globals: Globals<'a>,
    /// Reads the code of the base commit.
    reader: &'a StackReader<'a>,
}

impl BaseComparison<'_, '_> {
    /// The states of the root module that was in `dir`, each with the name of its deployment.
    fn state_locations(&self, dir: &ProjectPath) -> Vec<(Option<&str>, StateLocation)> {
        let project = self.before.project;
        let module = self.reader.module(dir);
        let was = project.stack_at(dir.as_str());
        let backend = self.reader.backend(&module, &project.config).or_else(|| rendered(&self.globals, was?));
        let locate = |invocation: &Invocation| {
            StateLocation::of_backend(self.reader, &module, backend.clone(), invocation)
        };
        match was {
            Some(was) => {
                self.before.of(was).iter().map(|old| (old.name(), locate(&old.invocation))).collect()
            }
            None => vec![(None, locate(&Invocation::default()))],
        }
    }

    /// An error, with its cause, for each state that `stack` had in `dir` and no longer finds.
    fn moves(&self, stack: &Stack, dir: &ProjectPath) -> Vec<(String, Diagnostic)> {
        let checked = self.checked;
        if is_approved_move(self.before.project.listed_files(), dir, checked.files, &stack.dir) {
            return Vec::new();
        }
        let compare = |(name, old): (Option<&str>, StateLocation)| {
            let has_workspaces = || checked.files.kind(&stack.dir.child(WORKSPACE_STATES)).is_ok();
            let had_state = BackendLocation::in_use(old.backend.as_ref(), &stack.dir, checked.files)
                .is_some()
                || has_workspaces();
            if !had_state {
                return None;
            }
            let successors = checked.deployments.counterparts(stack, name);
            let has_moved = |successor: &Deployment| {
                let new = &checked.state_locations[successor.id];
                // Before it had deployments, its workspace was chosen outside.
                let is_declared_now = successor.name() != name && old.workspace.is_none();
                new.has_moved_from(&if is_declared_now {
                    old.in_workspace(new.workspace.clone())
                } else {
                    old.clone()
                })
            };
            // A deployment that is dropped is removed, not moved.
            let successor = successors.first().filter(|successor| {
                (name.is_none() || successor.name() == name) && successors.iter().all(has_moved)
            })?;
            let new = &checked.state_locations[successor.id];
            let formerly = if *dir == stack.dir { String::new() } else { format!(" (then {dir})") };
            let error = Diagnostic::error("the backend's location differs from the base commit's")
                .at(new.backend.as_ref().map_or(&stack.span, |backend| &backend.span))
                .note(format!("{successor}{formerly}\nold: {old}\nnew: {new}"))
                .hint(format!("undo the change, or move the state with `init -migrate-state` and commit a file {MOVE_MARKER} in the stack"));
            let workspaces = (old.workspace != new.workspace).then_some([&old.workspace, &new.workspace]);
            Some((
                format!("{} {workspaces:?}", old.location.difference(&new.location)),
                error.in_stack(&stack.dir),
            ))
        };
        self.state_locations(dir).into_iter().filter_map(compare).collect()
    }

    /// Warnings for a new stack that looks like one of the `emptied` directories, whose state no stack has now. Without
    /// an id, a stack that has moved is known only by its code.
    fn likely_moves(
        &self,
        stack: &Stack,
        emptied: &[(DeclaredAddresses, ProjectPath)],
    ) -> Vec<(String, Diagnostic)> {
        let addresses = DeclaredAddresses::of(&self.checked.reader.module(&stack.dir));
        let alike = emptied.iter().filter_map(|(old, dir)| {
            Some(((old.likeness(&addresses)?, dir.name() == stack.dir.name()), dir))
        });
        let Some((_, dir)) = alike.max_by_key(|(rank, _)| *rank) else { return Vec::new() };
        let is_kept = |old: &StateLocation| {
            self.checked.state_locations.iter().any(|new| new.overlap(old) == Overlap::Certain)
        };
        if self.state_locations(dir).iter().any(|(_, old)| is_kept(old)) {
            return Vec::new();
        }
        self.moves(stack, dir)
            .into_iter()
            .map(|(cause, error)| (format!("maybe {cause}"), error.into_warning()))
            .collect()
    }
}

/// The stacks that may have moved. In most changes there are none, and the base commit is never loaded.
fn suspects<'a>(checked: &CheckedProject<'a>, changed: &ChangedPaths, base: &dyn Files) -> Vec<&'a Stack> {
    let changed: FxHashSet<&ProjectPath> =
        changed.iter().chain(checked.generation.changes().map(|change| &change.path)).collect();
    let may_matter = |path: &&&ProjectPath| {
        let had_backend = || {
            let old = read_source(base, path).ok();
            old.is_some_and(|old| Backend::in_file(&old).is_none_or(|backends| !backends.is_empty()))
        };
        is_terraform_file(path.name()) && had_backend()
    };
    let touched: FxHashSet<&str> =
        changed.par_iter().filter(may_matter).filter_map(|path| path.ancestors().nth(1)).collect();
    // Code that git ignores changes unseen, but only with what it is generated from.
    let has_other_changes = changed.iter().any(|path| !is_terraform_file(path.name()));
    let is_configured_anew = changed.iter().any(|path| checked.project.is_configuration(path));
    let is_suspect = |stack: &&Stack| {
        let is_changed_link =
            |input: &InputPath| input.kind == InputKind::LinkTarget && changed.contains(&input.path);
        let is_computed = |deployment: &Deployment| {
            let invocation = &deployment.invocation;
            let backend = checked.backend(stack);
            backend
                .is_some_and(|backend| backend.settings.values().any(|setting| setting.as_text().is_none()))
                || (has_other_changes && (invocation.workspace.is_some() || invocation.configures_backend()))
        };
        let backend_differs = || match checked.backend(stack) {
            Some(backend) => {
                let file = backend.span.file();
                changed.contains(&file) || (has_other_changes && base.link_target(&file).is_err())
            }
            None => has_other_changes,
        };
        if let Some(unit) = checked.reader.unit_of(&checked.reader.module(&stack.dir)) {
            // A file that cannot be parsed is left to `unreadable-code`.
            return unit.errors.is_empty();
        }
        // A stack with two backends is left to `duplicate-backend`.
        checked.backends[stack.index].len() < 2
            && (is_configured_anew
                || checked.deployments.of(stack).iter().any(is_computed)
                || touched.contains(stack.dir.as_str())
                || checked.inputs[stack.index].iter().any(is_changed_link)
                || backend_differs())
    };
    checked.project.stacks().par_iter().filter(is_suspect).collect()
}

/// The backend of a stack whose generated code is not committed.
fn rendered(globals: &Globals, stack: &Stack) -> Option<Backend> {
    let rendering = render_stack(globals.project(), stack, &globals.for_stack(stack).ok()?);
    let mut files = rendering
        .files
        .into_iter()
        .filter(|file| is_terraform_file(&file.label.text) && !file.label.text.contains('/'));
    files.find_map(|file| Backend::in_file(&Source::new(&*file.label.text, file.content?))?.pop())
}
