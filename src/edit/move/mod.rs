//! Moves a stack or a subtree, so that every path into and out of it still leads to the same file.

mod adoption;
mod bundles;
mod left_over;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::paths::{PathSearch, Rewrites};
use super::preview::ProjectBefore;
use super::relocated_files::RelocatedFiles;
use super::relocation::Relocation;
use super::splice::Splices;
use super::stale_paths::{BeforeAndAfter, Findings, refuse_exposure};
use crate::analysis::changes::{MOVE_MARKER, MOVED_FROM};
use crate::analysis::terraform::BackendLocation;
use crate::analysis::terragrunt::StackReader;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::files::{Files, ProjectLock};
use crate::base::git;
use crate::base::path::ProjectPath;
use crate::codegen::generate::Generation;
use crate::codegen::project::Project;

/// A move that has been worked out, and has touched nothing yet.
pub(crate) struct Move {
    /// The project's files after the move, before any of them is edited.
    moved: Arc<RelocatedFiles>,
    /// The hand-written files that are edited or added, by their new paths.
    pub written: BTreeMap<ProjectPath, Vec<u8>>,
    /// The root modules that become stacks, by their new paths.
    pub new_stacks: Vec<ProjectPath>,
    /// The project after the move, without the changes of `generation`.
    pub project: Project,
    /// The generated code that changes because of the move.
    pub generation: Generation,
    pub state_moves: Vec<StateMove>,
    /// The warnings about the move, and the errors that forbid it.
    pub verdict: Findings,
}

/// A stack whose backend will name another location.
pub(crate) struct StateMove {
    pub old_dir: ProjectPath,
    pub new_dir: ProjectPath,
    pub old: BackendLocation,
    pub new: BackendLocation,
}

impl Move {
    /// Works out the move of `from` to `to`. The paths in the files of `allowed_stale` may change their meaning.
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
        let before = ProjectBefore::new(project);
        let modules = before.modules();
        let search = PathSearch { project, relocation: &relocation, is_copy: false, modules: &modules };
        let Rewrites { mut splices, links, mut warnings } = search.rewrites()?;
        let new_stacks = adoption::new_stacks(project, &relocation, &modules)?;
        let moved =
            Arc::new(RelocatedFiles { base: project.files().clone(), relocation, copied: None, links });
        let preview = |splices: &Splices| -> Result<_, Diagnostics> {
            let edited = splices.apply(project.files().as_ref())?.into_iter();
            let added = new_stacks.iter().map(|stack| (stack.file(), stack.text.clone().into_bytes()));
            let written =
                edited.map(|(path, bytes)| (moved.relocation.apply(&path), bytes)).chain(added).collect();
            let (after, generation) = before.preview(moved.clone(), &written)?;
            bundles::check_stacks_follow(project, &moved.relocation, &after)?;
            generation.errors().or_ok((written, after, generation))
        };
        let (mut written, mut after, mut generation) = preview(&splices)?;
        if adoption::remove_replaced_backends(project, &moved.relocation, &after, &generation, &mut splices) {
            (written, after, generation) = preview(&splices)?;
        }
        left_over::delete(project, &moved.relocation, &after, &mut generation);
        warnings.extend(before.changed_inputs(&moved, &after, &generation));
        warnings
            .extend(new_stacks.iter().flat_map(|stack| adoption::clashes(&after, &generation, &stack.dir)));
        let comparison = BeforeAndAfter { before: project, after: &after, relocation: &moved.relocation };
        warnings.extend(comparison.lost_filters());
        warnings.extend(comparison.changed_deployments());
        let verdict = Findings::new(warnings, &moved.relocation, allowed_stale);
        let state_moves = state_moves(&before, &moved.relocation, &after, &generation);
        let new_stacks = new_stacks.into_iter().map(|stack| stack.dir).collect();
        Ok(Self { moved, written, new_stacks, project: after, generation, state_moves, verdict })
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

    /// The files at their new paths, before any is edited.
    pub fn unedited(&self) -> &dyn Files {
        &*self.moved
    }

    /// The links that get a new target.
    pub fn links(&self) -> impl Iterator<Item = (&ProjectPath, &PathBuf)> {
        self.moved.links.iter()
    }

    /// Makes the move: all of it, or nothing.
    pub fn apply(&self, lock: &ProjectLock) -> Result<(), Diagnostics> {
        let Relocation { from, to, .. } = &self.moved.relocation;
        super::edit_atomically(lock, &format!("terrace move {from} {to}"), |journal| {
            journal.rename(from, to)?;
            for (path, target) in self.links() {
                journal.link(path, target)?;
            }
            for (path, content) in &self.written {
                journal.write(path, content)?;
            }
            self.generation.apply_in(journal)
        })
    }
}

/// The stacks whose state has another location after the move.
fn state_moves(
    before: &ProjectBefore,
    relocation: &Relocation,
    after: &Project,
    generation: &Generation,
) -> Vec<StateMove> {
    let disk = before.project.files().as_ref();
    let config = &after.config;
    let old_files = before.generation.overlay(before.project);
    let new_files = generation.overlay(after);
    let readers = [disk, &old_files, &new_files].map(StackReader::new);
    let [on_disk, planned_before, planned] =
        readers.each_ref().map(|reader| move |dir: &ProjectPath| reader.backend(&reader.module(dir), config));
    let is_affected = |dir: &&ProjectPath| {
        dir.is_within(&relocation.to) || generation.directories.iter().any(|directory| directory.dir == **dir)
    };
    let compare = |new_dir: &ProjectPath| {
        let old_dir = relocation.undo(new_dir);
        // Code that git ignores may not have been generated yet.
        let old = on_disk(&old_dir).or_else(|| planned_before(&old_dir));
        let old = BackendLocation::in_use(old.as_ref(), &old_dir, disk)?;
        let new = BackendLocation::of(planned(new_dir).as_ref(), new_dir);
        // A local file elsewhere in the tree moves with it.
        let old_file = old.local_path().and_then(|path| old_dir.resolve(path));
        let new_file = new.local_path().and_then(|path| new_dir.resolve(path));
        let comes_along = new_file.is_some() && old_file.map(|file| relocation.apply(&file)) == new_file;
        if old.is_same(&new) || comes_along {
            return None;
        }
        Some(StateMove { old_dir, new_dir: new_dir.clone(), old, new })
    };
    after.stacks().iter().map(|stack| &stack.dir).filter(is_affected).filter_map(compare).collect()
}
