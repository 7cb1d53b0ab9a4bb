//! Makes the checks that come before anything is applied. Each of them stops the whole apply.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Applier;
use crate::analysis::changes::Analysis;
use crate::analysis::deployments::{DeploymentId, Deployments, EnvMode};
use crate::analysis::select::{Selection, Selector, StateReads};
use crate::analysis::terraform::PROGRAMS;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, listing};
use crate::base::git::Commit;
use crate::base::graph::{self, Earlier, Position};
use crate::base::process;
use crate::deploy::Options;
use crate::deploy::operation::session::Session;
use crate::deploy::review::{Review, Status};
use crate::deploy::stack::program::program_name;
use crate::deploy::stack::runner::StackRunner;
use crate::deploy::stack::state::PulledState;

/// Fails if the review cannot be applied from any checkout: its format is old, shards are missing, or `--remote`
/// differs.
pub(super) fn check_review(review: &Review, options: &Options) -> Result<()> {
    if review.is_of_older_format() {
        let error = Diagnostic::error(
            "the review was made by an earlier release, and does not say which states it is of",
        );
        return Err(error.hint("plan again"));
    }
    if !review.missing_shards.is_empty() {
        let count = review.merged.shard.count;
        let missing: Vec<_> =
            review.missing_shards.iter().map(|number| format!("{number}/{count}")).collect();
        let error = Diagnostic::error("shards of the review are missing").note(listing(&missing));
        return Err(error.hint("name the directories of all shards"));
    }
    if review.merged.is_remote != options.is_remote {
        let how = if review.merged.is_remote { "with" } else { "without" };
        return Err(Diagnostic::error(format!(
            "the review was planned {how} `--remote`, and must be applied {how} it"
        )));
    }
    Ok(())
}

/// The stacks of a review, as this checkout has them.
pub(super) struct ReviewedSelection<'p> {
    pub existing: Selection<'p>,
    pub removed: Vec<Selection<'p>>,
    /// The names of those that the working directory or a filter leaves out.
    pub left_out: FxHashSet<String>,
}

impl<'p> ReviewedSelection<'p> {
    /// Finds the stacks of `review` in this checkout, and fails if they are not as they were reviewed.
    pub fn new(
        session: &Session<'p>,
        analysis: &Analysis<'p>,
        selector: &'p Selector,
        review: &Review,
    ) -> Result<Self, Diagnostics> {
        let project = session.project;
        project.duplicate_ids().or_ok(())?;
        selector.check_deployment_names(project)?;
        let mut existing = Selection::new(Deployments::new(project, EnvMode::Unknown)?, Vec::new());
        existing.state_reads = StateReads::Followed;
        existing.share_dependencies(analysis);
        let mut selection = Self { existing, removed: Vec::new(), left_out: FxHashSet::default() };
        selection.select_existing(analysis, selector, review)?;
        selection.select_removed(analysis, selector, review)?;
        Ok(selection)
    }

    /// Selects the review's existing stacks. Each that is to be applied must still have the inputs that it was planned
    /// with.
    fn select_existing(
        &mut self,
        analysis: &Analysis,
        selector: &Selector,
        review: &Review,
    ) -> Result<(), Diagnostics> {
        let all = &self.existing.all;
        let by_name: FxHashMap<String, DeploymentId> = all.iter().map(|it| (it.to_string(), it.id)).collect();
        let candidates = selector.candidates(all)?;
        let mut differing = Vec::new();
        let mut chosen = Vec::new();
        let mut selected = BTreeMap::new();
        for stack in review.stacks().iter().filter(|stack| stack.removed_from.is_none()) {
            let Some(&id) = by_name.get(&stack.name()) else {
                differing.push(format!("{} is gone", stack.name()));
                continue;
            };
            chosen.push(id);
            if candidates.binary_search(&id).is_ok() {
                selected.insert(id, stack);
            } else {
                self.left_out.insert(stack.name());
            }
        }
        let ids: Vec<DeploymentId> = selected.keys().copied().collect();
        for ((id, stack), digest) in selected.iter().zip(selector.digests(analysis, all, &ids)?) {
            let input_blocks = selector.other_inputs(analysis)?.input_blocks(&all[*id]);
            if stack.setup.digest != digest || stack.setup.input_blocks != input_blocks {
                differing.push(stack.name());
            }
        }
        if !differing.is_empty() {
            let error = Diagnostic::error("stacks have other inputs than those that were reviewed");
            return Err(error.note(listing(&differing)).hint(check_out_hint(review)).into());
        }
        all.refuse_any_shared_state(&ids)?;
        chosen.sort_unstable();
        chosen.dedup();
        self.existing.chosen = chosen;
        Ok(())
    }

    /// Selects the review's removed stacks. Each must still be removed here, and no other stack may have its state.
    fn select_removed(
        &mut self,
        analysis: &Analysis<'p>,
        selector: &'p Selector,
        review: &Review,
    ) -> Result<(), Diagnostics> {
        let mut by_commit = BTreeMap::<&Commit, FxHashSet<String>>::new();
        for stack in review.stacks() {
            if let Some(commit) = &stack.removed_from {
                by_commit.entry(commit).or_default().insert(stack.name());
            }
        }
        self.removed = selector.removed_at(analysis, &self.existing.all, &by_commit)?;
        let mut in_use = Vec::new();
        for (names, removed) in by_commit.values().zip(&self.removed) {
            let candidates = selector.candidates(&removed.all)?;
            let outside = removed.deployments().filter(|old| candidates.binary_search(&old.id).is_err());
            self.left_out.extend(outside.map(ToString::to_string));
            let mut found: FxHashSet<String> = removed.deployments().map(ToString::to_string).collect();
            found.extend(removed.kept.iter().cloned());
            in_use.extend(names.iter().filter(|name| !found.contains(*name)).cloned());
        }
        if in_use.is_empty() {
            return Ok(());
        }
        in_use.sort_unstable();
        let error = Diagnostic::error(
            "the review destroys stacks that this checkout has not removed, or whose state is in use",
        );
        Err(error.note(listing(&in_use)).hint(check_out_hint(review)).into())
    }
}

fn check_out_hint(review: &Review) -> String {
    format!("check out {}, or plan again", review.merged.commit.short())
}

impl Applier<'_> {
    /// For each position, whether `is_start` accepts it or one that it runs after, directly or through waves.
    fn at_or_after(&self, is_start: impl Fn(Position) -> bool + Sync) -> Vec<bool> {
        let found = Mutex::new(vec![false; self.targets.list.len()]);
        self.targets.schedule.run(1, |position, earlier| {
            let is_reached = earlier != Earlier::Succeeded || is_start(position);
            found.lock()[position] = is_reached;
            if is_reached { graph::Outcome::Failed } else { graph::Outcome::Passed }
        });
        found.into_inner()
    }

    /// The names of the targets at `positions`.
    fn names(&self, positions: impl IntoIterator<Item = Position>) -> Vec<String> {
        positions.into_iter().map(|position| self.targets.list[position].name.clone()).collect()
    }

    /// Checks the stacks that are to be applied: none needs one that is left out, no plan has failed, and all that they
    /// destroy has consent.
    pub(super) fn check_selected_stacks(&self) -> Result<(), Diagnostics> {
        let schedule = &self.targets.schedule;
        let selected: Vec<Position> =
            schedule.positions().filter(|&position| self.is_selected(position)).collect();
        let mut errors = Diagnostics::default();
        if selected.is_empty() && !self.left_out.is_empty() {
            let dir = &self.selector.criteria.dir;
            let error =
                Diagnostic::error(format!("no stack of the review is in {dir} and passes the filters"));
            errors.push(error.note(listing(&self.names(schedule.positions()))));
        }
        errors.extend(self.missing_changes(&selected));
        let has_failed = |position: Position| {
            self.is_selected(position) && self.reviewed[position].status == Status::Failed
        };
        let failed = self.names(selected.iter().copied().filter(|&position| has_failed(position)));
        if !failed.is_empty() && !self.request.skips_failed {
            let error = Diagnostic::error("plans of the review have failed").note(listing(&failed));
            errors.push(error.hint(
                "fix them and plan again, or pass `--skip-failed` to apply all that does not follow them",
            ));
        }
        let will_not_run = self.at_or_after(has_failed);
        let mut destroys = Vec::new();
        for &position in
            selected.iter().filter(|&&position| !will_not_run[position] && !self.is_done(position))
        {
            let target = &self.targets.list[position];
            let addresses = self.reviewed[position].changes.needing_consent().into_iter();
            let unconsented =
                addresses.filter(|address| !self.request.consent.covers(target.deployment, address));
            destroys.extend(unconsented.map(|address| format!("{}:{address}", target.name)));
        }
        if !destroys.is_empty() {
            let error =
                Diagnostic::error("the review destroys or replaces resources").note(listing(&destroys));
            errors.push(error.hint(
                "if that is meant, pass `--allow-destroy=STACKS[:ADDRESSES]`, or `--allow-destroy` for all",
            ));
        }
        errors.or_ok(())
    }

    /// An error if one of the `selected` stacks follows one that is left out and still has changes to apply.
    fn missing_changes(&self, selected: &[Position]) -> Option<Diagnostic> {
        let is_missing = |position: Position| {
            let target = &self.targets.list[position];
            // A removed stack leaves the record when it has been destroyed.
            let is_gone =
                target.is_removed() && target.entry.is_none() && self.reviewed[position].setup.is_recorded;
            let has_work = self.reviewed[position].status != Status::Unchanged;
            !self.is_selected(position) && has_work && !self.is_done(position) && !is_gone
        };
        let follows = self.at_or_after(is_missing);
        let first =
            selected.iter().copied().find(|&position| follows[position] && !self.is_done(position))?;
        let schedule = &self.targets.schedule;
        let mut missing =
            self.names(schedule.earlier_than(&[first]).into_iter().filter(|&it| is_missing(it)));
        if missing.is_empty() {
            missing = self.names(schedule.positions().filter(|&it| it < first && is_missing(it)));
        }
        let name = &self.targets.list[first].name;
        let error = Diagnostic::error(format!("{name} comes after stacks of the review that are left out"));
        Some(error.note(listing(&missing)).hint("apply those first, or together with it"))
    }

    /// Initialises each stack that is about to be applied, and compares all that needs no plan with the review.
    pub(super) fn check_before_starting(&self) -> Result<(), Diagnostics> {
        let will_wait = self.at_or_after(|position| {
            let is_planned = matches!(self.reviewed[position].status, Status::Changed | Status::Unchanged);
            self.is_selected(position)
                && (!is_planned || self.changed_later.contains(&self.targets.list[position].name))
        });
        let will_run = |position: Position| {
            self.is_selected(position) && !will_wait[position] && !self.is_done(position)
        };
        let positions = self.targets.schedule.positions().filter(|&position| will_run(position));
        let targets: Vec<_> = positions.map(|position| &self.targets.list[position]).collect();
        self.session.check_targets(&targets, &|_| Ok(()))?;
        let errors = Mutex::new(BTreeMap::new());
        self.targets.schedule.run(self.session.options.threads, |position, _| {
            if will_run(position)
                && process::stop_requests() == 0
                && let Err(error) = self.check_setup(position)
            {
                errors.lock().insert(position, error);
            }
            graph::Outcome::Passed
        });
        process::check_stop()?;
        let errors: Diagnostics = errors.into_inner().into_values().flatten().collect();
        Diagnostics::from(self.session.secrets.mask(errors)).or_ok(())
    }

    /// Fails if one stack has another program, providers, state location or remote modules than it was planned with.
    fn check_setup(&self, position: Position) -> Result<(), Diagnostics> {
        let target = &self.targets.list[position];
        let reviewed = self.reviewed[position];
        let runner = StackRunner::new(self.session, target.tree, target.deployment.id)?;
        // Terragrunt cannot initialise a unit before its dependencies have outputs.
        let has_to_wait =
            runner.unit.is_some() && !target.tree.dependencies().of(target.deployment.id).is_empty();
        if !runner.has_code() || has_to_wait {
            return Ok(());
        }
        let program = program_name(&runner.program);
        let mut differences = Vec::new();
        if PROGRAMS.contains(&&*program)
            && PROGRAMS.contains(&&*reviewed.setup.command)
            && program != reviewed.setup.command
        {
            differences
                .push(format!("it is run with {program}, and was planned with {}", reviewed.setup.command));
        } else {
            let initialised = runner.init().map_err(|failure| {
                Diagnostic::error(format!("{} cannot be initialised", target.name)).note(failure.to_string())
            })?;
            differences.extend(reviewed.setup.provider_differences(&initialised.providers));
            differences
                .extend(reviewed.setup.location_difference(&PulledState::new(&initialised, None).seen));
            if !self.session.options.is_remote {
                differences.extend(reviewed.setup.module_differences(&initialised.modules));
            }
        }
        if differences.is_empty() {
            return Ok(());
        }
        let error = Diagnostic::error(format!("{} is not set up as it was for the review", target.name));
        Err(error.note(differences.join("\n")).hint("apply it as it was planned, or plan again").into())
    }
}
