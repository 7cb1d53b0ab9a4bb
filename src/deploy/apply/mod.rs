//! Carries out `terrace apply`: plans each stack of a review again, and applies that very plan only if it is within the
//! reviewed one.
//!
//! [`checks`], [`consent`] and [`later_commits`] decide what may start. This file takes the stacks in order, and
//! [`stack`] applies each.

mod checks;
mod consent;
mod later_commits;
mod stack;

use std::sync::OnceLock;

use rustc_hash::{FxHashMap, FxHashSet};

use self::checks::ReviewedSelection;
pub(crate) use self::consent::DestroyConsent;
use crate::analysis::changes::{Analysis, Attempt, RenderedProject};
use crate::analysis::select::Selector;
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::base::graph::{self, Earlier, Position};
use crate::base::process;
use crate::codegen::project::Project;
use crate::deploy::operation::relaying::DiskCache;
use crate::deploy::operation::session::{Session, UncommittedEdits};
use crate::deploy::operation::targets::{DeployTarget, DeployTargets, TargetSources, with_targets};
use crate::deploy::policy::Policies;
use crate::deploy::record::Recorder;
use crate::deploy::review::{Review, StackPlan, Status};
use crate::deploy::{Host, Options, Progress};

/// What `apply` is asked to do, beyond the [`Options`] that it shares with `plan`.
pub(crate) struct ApplyRequest<'a> {
    pub review: &'a Review,
    pub consent: DestroyConsent,
    /// Whether to apply all that does not follow a failed plan, instead of refusing the review.
    pub skips_failed: bool,
}

/// How the apply has ended for one stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Applied,
    /// It had nothing to do, or nothing left.
    Unchanged,
    /// It stays pending for the next review, which is no failure.
    Deferred,
    /// Its plan is not the reviewed one, or a later merge has changed it.
    Refused,
    Failed,
    /// It never started, since something before it went wrong.
    Skipped,
}

impl Outcome {
    pub const ALL: [Self; 6] =
        [Self::Applied, Self::Unchanged, Self::Deferred, Self::Refused, Self::Failed, Self::Skipped];

    /// The outcome's name in messages.
    pub fn word(self) -> &'static str {
        match self {
            Self::Applied => "applied",
            Self::Unchanged => "unchanged",
            Self::Deferred => "deferred",
            Self::Refused => "refused",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
        }
    }

    /// Whether the outcome makes the whole apply fail.
    pub fn is_bad(self) -> bool {
        matches!(self, Self::Refused | Self::Failed | Self::Skipped)
    }
}

/// The result of a whole apply.
#[derive(Default)]
pub(crate) struct ApplySummary {
    /// The outcome of each target that has ended, by position.
    pub outcomes: Vec<(String, Outcome)>,
    /// The stacks of the review that the directory or a filter has left out, and that are still to be applied.
    pub left_out: Vec<String>,
    /// The stacks outside the review that read an output which has now changed.
    pub pending_readers: Vec<String>,
    /// Whether the record could not be written.
    pub is_unrecorded: bool,
}

impl ApplySummary {
    pub fn has_failed(&self) -> bool {
        self.is_unrecorded || self.outcomes.iter().any(|(_, outcome)| outcome.is_bad())
    }
}

/// Applies a review, and goes on past failures where the order allows.
///
/// The selector's directory, tags, conditions and deployments choose which stacks of the review are applied.
pub(crate) fn apply(
    project: &Project,
    selector: &Selector,
    request: &ApplyRequest,
    options: &Options,
    host: &dyn Host,
) -> Result<ApplySummary, Diagnostics> {
    let review = request.review;
    checks::check_review(review, options)?;
    let session =
        Session::new(project, selector, options, host, &review.merged.arguments, DiskCache::Ignored)?;
    let rendering = RenderedProject::new(project);
    let analysis = Analysis::new(&rendering);
    let selection = ReviewedSelection::new(&session, &analysis, selector, review)?;
    let reviewed: FxHashMap<String, &StackPlan> = review.stacks().iter().map(|it| (it.name(), it)).collect();
    let with_program = reviewed.iter().filter(|(_, stack)| !stack.setup.command.is_empty());
    let inherits = |stack: &StackPlan| Some((stack.name(), stack.setup.inherits.clone()?));
    let sources = TargetSources {
        session: &session,
        selector,
        analysis: &analysis,
        existing: &selection.existing,
        removed: &selection.removed,
        inherited: &review.stacks().iter().filter_map(inherits).collect(),
        reviewed_programs: &with_program.map(|(name, it)| (name.clone(), it.setup.command.clone())).collect(),
        left_out: &selection.left_out,
    };
    with_targets(&sources, |targets| {
        let mut applier = Applier {
            session: &session,
            targets,
            selector,
            request,
            reviewed: targets.list.iter().map(|target| reviewed[&target.name]).collect(),
            left_out: &selection.left_out,
            policies: Policies::new(&session)?,
            changed_later: FxHashSet::default(),
            recorder: Recorder::new(&session, targets.status, &review.id),
            outcomes: targets.list.iter().map(|_| OnceLock::new()).collect(),
        };
        applier.check_selected_stacks()?;
        session.check_working_tree(&analysis, selector, UncommittedEdits::Guarded)?;
        applier.changed_later = later_commits::stacks_changed_later(&session, targets)?;
        applier.check_before_starting()?;
        let summary = applier.run();
        session.report_fallbacks();
        Ok(summary)
    })
}

/// The state of one `apply` while its stacks are applied in parallel.
struct Applier<'a> {
    session: &'a Session<'a>,
    targets: &'a DeployTargets<'a>,
    selector: &'a Selector,
    request: &'a ApplyRequest<'a>,
    /// The review's plan of each target, by position.
    reviewed: Vec<&'a StackPlan>,
    left_out: &'a FxHashSet<String>,
    /// The stacks whose inputs a later commit of the default branch has changed.
    changed_later: FxHashSet<String>,
    policies: Policies<'a>,
    recorder: Recorder<'a>,
    outcomes: Vec<OnceLock<Outcome>>,
}

impl Applier<'_> {
    /// Whether the directory and the filters let the target at `position` be applied.
    fn is_selected(&self, position: Position) -> bool {
        !self.left_out.contains(&self.targets.list[position].name)
    }

    /// How an earlier apply of this very review has ended for the stack.
    fn earlier_attempt(&self, target: &DeployTarget) -> Option<Attempt> {
        let entry = target.entry.filter(|entry| entry.review.as_deref() == Some(&self.request.review.id));
        entry.map(|entry| entry.attempt)
    }

    /// Whether an earlier apply of this review has already applied the target at `position`.
    fn is_done(&self, position: Position) -> bool {
        matches!(
            self.earlier_attempt(&self.targets.list[position]),
            Some(Attempt::Applied | Attempt::Partial)
        )
    }

    /// Applies the selected targets in order, and writes the last updates to the record.
    fn run(&self) -> ApplySummary {
        let schedule = &self.targets.schedule;
        self.session
            .host
            .progress(Progress::Total(schedule.positions().filter(|&it| self.is_selected(it)).count()));
        schedule.run(self.session.options.threads, |position, earlier| {
            if !self.is_selected(position) {
                return graph::Outcome::Passed;
            }
            let outcome = *self.outcomes[position].get_or_init(|| self.work_on(position, earlier));
            self.session.host.progress(Progress::Applied(&self.targets.list[position].name, outcome));
            match outcome {
                Outcome::Applied | Outcome::Unchanged => graph::Outcome::Passed,
                _ => graph::Outcome::Failed,
            }
        });
        let mut summary = ApplySummary { pending_readers: self.pending_readers(), ..ApplySummary::default() };
        for position in schedule.positions() {
            let name = self.targets.list[position].name.clone();
            match self.outcomes[position].get() {
                Some(&outcome) => summary.outcomes.push((name, outcome)),
                None if self.is_done(position) => {}
                None => summary.left_out.push(name),
            }
        }
        if summary.left_out.is_empty() && !summary.has_failed() {
            self.recorder.forget_moved(&self.request.review.merged.moved);
        }
        if let Err(error) = self.recorder.finish() {
            self.session.report(error);
            summary.is_unrecorded = true;
        }
        summary
    }

    /// Applies one target, unless it is done, has to wait, or follows a failure. `earlier` is how those before it
    /// ended.
    fn work_on(&self, position: Position, earlier: Earlier) -> Outcome {
        let target = &self.targets.list[position];
        let reviewed = self.reviewed[position];
        let has_gone_wrong = |other: Position| self.outcomes[other].get().is_some_and(|it| it.is_bad());
        let schedule = &self.targets.schedule;
        let follows_a_failure = match earlier {
            Earlier::Succeeded => false,
            Earlier::Failed => schedule.earlier_than(&[position]).into_iter().any(has_gone_wrong),
            Earlier::WaveFailed => schedule.positions().any(has_gone_wrong),
        };
        let is_stopped = process::stop_requests() > 0 || process::lost_output().is_some();
        if self.is_done(position) {
            return Outcome::Unchanged;
        }
        if reviewed.status == Status::Failed {
            return Outcome::Failed;
        }
        if is_stopped || follows_a_failure || self.recorder.is_unreachable() {
            return Outcome::Skipped;
        }
        if self.changed_later.contains(&target.name) {
            let error =
                Diagnostic::error(format!("a later commit of the default branch changes {}", target.name));
            self.session.report(error.hint("it stays pending, for the review of that commit"));
            return Outcome::Refused;
        }
        if earlier != Earlier::Succeeded
            || reviewed.status == Status::Deferred
            || !target.blocked_by.is_empty()
        {
            self.recorder.record_untouched(target, Attempt::Deferred);
            return Outcome::Deferred;
        }
        self.session.host.progress(Progress::Started(&target.name));
        self.apply_stack(position)
    }

    /// The stacks outside the review that read an output which this apply has changed.
    fn pending_readers(&self) -> Vec<String> {
        let existing = self.targets.existing;
        let mut readers = Vec::new();
        for (read, owner) in existing.dependencies().edges().filter(|(it, _)| it.kind.passes_outputs()) {
            let reader = &existing.selection.all[read.reader];
            let changed = self.recorder.changed_outputs(&existing.selection.all[owner].to_string());
            let is_used =
                |name: &String| read.used.as_ref().is_none_or(|used| used.iter().any(|it| **it == **name));
            if !existing.selection.has(reader) && changed.iter().any(is_used) {
                readers.push(reader.to_string());
            }
        }
        readers.dedup();
        readers
    }
}
