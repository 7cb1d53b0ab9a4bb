//! Moves a stack or a subtree, so that every path in and out of it still arrives.

mod adoption;
mod bundles;
mod left_over;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::moved::Moved;
use super::paths::{Rewrites, Search};
use super::preview::Before;
use super::relocation::Relocation;
use super::splice::Splices;
use super::stale::{Comparison, Verdict, refuse_exposure};
use crate::analysis::changes::{MOVE_MARKER, MOVED_FROM};
use crate::analysis::terraform::Location;
use crate::analysis::terragrunt::Reader;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::files::Files;
use crate::base::files::ProjectLock;
use crate::base::git;
use crate::base::path::ProjectPath;
use crate::codegen::generate::Plan;
use crate::codegen::project::Project;

/// A move that has been worked out, and has touched nothing yet.
pub(crate) struct Move {
    moved: Arc<Moved>,
    /// The hand-written files that are edited or added, by their new paths.
    pub written: BTreeMap<ProjectPath, Vec<u8>>,
    /// The root modules that become stacks, by their new paths.
    pub new_stacks: Vec<ProjectPath>,
    /// The project afterwards, but for `plan`.
    pub project: Project,
    pub plan: Plan,
    pub state_moves: Vec<StateMove>,
    pub verdict: Verdict,
}

/// A stack whose backend will name another location.
pub(crate) struct StateMove {
    pub old_dir: ProjectPath,
    pub new_dir: ProjectPath,
    pub old: Location,
    pub new: Location,
}

impl Move {
    /// The paths in the files of `allowed_stale` may change their meaning.
    pub fn prepare(
        project: &Project,
        from: &ProjectPath,
        to: &ProjectPath,
        allowed_stale: &[ProjectPath],
    ) -> Result<Self, Diagnostics> {
        let relocation = Relocation::new(project, from, to)?;
        if to.is_within(from) {
            return Err(Diagnostic::error(format!("{from} cannot be moved into itself")).into());
        }
        refuse_exposure(&git::exposed_by_move(project.root(), from, to)?)?;
        let before = Before::new(project);
        let modules = before.modules();
        let search = Search { project, relocation: &relocation, is_copy: false, modules: &modules };
        let Rewrites { mut splices, links, mut warnings } = search.rewrites()?;
        let new_stacks = adoption::new_stacks(project, &relocation, &modules)?;
        let moved = Arc::new(Moved { base: project.files().clone(), relocation, copied: None, links });
        let preview = |splices: &Splices| -> Result<_, Diagnostics> {
            let edited = splices.apply(project.files().as_ref())?.into_iter();
            let added = new_stacks.iter().map(|stack| (stack.file(), stack.text.clone().into_bytes()));
            let written =
                edited.map(|(path, bytes)| (moved.relocation.apply(&path), bytes)).chain(added).collect();
            let (after, plan) = before.preview(moved.clone(), &written)?;
            bundles::check_stacks_follow(project, &moved.relocation, &after)?;
            plan.errors().or_ok((written, after, plan))
        };
        let (mut written, mut after, mut plan) = preview(&splices)?;
        if adoption::give_way(project, &moved.relocation, &after, &plan, &mut splices) {
            (written, after, plan) = preview(&splices)?;
        }
        left_over::delete(project, &moved.relocation, &after, &mut plan);
        warnings.extend(before.astray(&moved, &after, &plan));
        warnings.extend(new_stacks.iter().flat_map(|stack| adoption::clashes(&after, &plan, &stack.dir)));
        let comparison = Comparison { before: project, after: &after, relocation: &moved.relocation };
        warnings.extend(comparison.lost_filters());
        warnings.extend(comparison.changed_deployments());
        let verdict = Verdict::new(warnings, &moved.relocation, allowed_stale);
        let state_moves = state_moves(&before, &moved.relocation, &after, &plan);
        let new_stacks = new_stacks.into_iter().map(|stack| stack.dir).collect();
        Ok(Self { moved, written, new_stacks, project: after, plan, state_moves, verdict })
    }

    /// Adds a `.state-moved` to each stack whose location changes, or a line to the one that it has.
    pub fn approve_state_moves(&mut self) {
        for StateMove { old_dir, new_dir, old, new } in &self.state_moves {
            let path = new_dir.child(MOVE_MARKER);
            let mut text = self.moved.read(&path, usize::MAX).unwrap_or_default();
            if text.last().is_some_and(|&last| last != b'\n') {
                text.push(b'\n');
            }
            text.extend(format!("{MOVED_FROM}{old_dir}\n  old: {old}\n  new: {new}\n").bytes());
            self.written.insert(path, text);
        }
    }

    /// The files in their new places, before any is edited.
    pub fn unedited(&self) -> &dyn Files {
        &*self.moved
    }

    /// The links that get a new target.
    pub fn links(&self) -> impl Iterator<Item = (&ProjectPath, &PathBuf)> {
        self.moved.links.iter()
    }

    /// All of it happens, or nothing.
    pub fn apply(&self, lock: &ProjectLock) -> Result<(), Diagnostics> {
        let Relocation { from, to, .. } = &self.moved.relocation;
        super::whole_or_undone(lock, &format!("terrace move {from} {to}"), |journal| {
            journal.rename(from, to)?;
            self.links().try_for_each(|(path, target)| journal.link(path, target))?;
            self.written.iter().try_for_each(|(path, content)| journal.write(path, content))?;
            self.plan.apply_in(journal)
        })
    }
}

fn state_moves(before: &Before, relocation: &Relocation, after: &Project, plan: &Plan) -> Vec<StateMove> {
    let (disk, config) = (before.project.files().as_ref(), &after.config);
    let (old_files, new_files) = (before.plan.overlay(before.project), plan.overlay(after));
    let readers = [disk, &old_files, &new_files].map(Reader::new);
    let [on_disk, planned_before, planned] =
        readers.each_ref().map(|reader| move |dir: &ProjectPath| reader.backend(&reader.module(dir), config));
    let is_affected = |dir: &&ProjectPath| {
        dir.is_within(&relocation.to) || plan.directories.iter().any(|directory| directory.dir == **dir)
    };
    let compare = |new_dir: &ProjectPath| {
        let old_dir = relocation.undo(new_dir);
        // Code that git ignores may not have been generated yet.
        let old = on_disk(&old_dir).or_else(|| planned_before(&old_dir));
        let old = Location::in_use(old.as_ref(), &old_dir, disk)?;
        let new = Location::of(planned(new_dir).as_ref(), new_dir);
        // A local file elsewhere in the tree moves with it.
        let [old_file, new_file] =
            [(&old, &old_dir), (&new, new_dir)].map(|(location, dir)| dir.resolve(location.local_path()?));
        let comes_along = new_file.is_some() && old_file.map(|file| relocation.apply(&file)) == new_file;
        (!old.is_same(&new) && !comes_along).then(|| StateMove {
            old_dir,
            new_dir: new_dir.clone(),
            old,
            new,
        })
    };
    after.stacks().iter().map(|stack| &stack.dir).filter(is_affected).filter_map(compare).collect()
}
