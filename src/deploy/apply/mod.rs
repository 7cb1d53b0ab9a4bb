//! `apply`: plans each stack of a review again, and applies that very plan only if it is within the reviewed one.

mod consent;
mod gate;
mod merges;
mod recorder;
mod stack;

use std::sync::OnceLock;

use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use self::consent::DestroyConsent;
use self::gate::Admitted;
use self::recorder::Recorder;
use super::policy::Policies;
use super::relaying::DiskCache;
use super::session::{Edits, Session};
use super::targets::{Sources, Target, Targets, with_targets};
use super::{Host, Options, Progress};
use crate::analysis::changes::{Analysis, Attempt, Rendering};
use crate::analysis::select::Selector;
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::base::graph::{self, Earlier, Position};
use crate::base::process;
use crate::codegen::project::Project;
use crate::deploy::review::{Review, StackPlan, Status};

pub(crate) struct ApplyRequest<'a> {
    pub review: &'a Review,
    pub consent: DestroyConsent,
    /// Apply all that does not follow a failed plan.
    pub skips_failed: bool,
}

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

    pub fn is_bad(self) -> bool {
        matches!(self, Self::Refused | Self::Failed | Self::Skipped)
    }
}

#[derive(Default)]
pub(crate) struct ApplySummary {
    /// By the name of each stack, in order.
    pub outcomes: Vec<(String, Outcome)>,
    /// The stacks of the review that the directory or a filter has left out, and that are still to be applied.
    pub left_out: Vec<String>,
    /// The stacks outside the review that read an output which has now changed.
    pub pending_readers: Vec<String>,
    /// The record could not be written.
    pub is_unrecorded: bool,
}

impl ApplySummary {
    pub fn has_failed(&self) -> bool {
        self.is_unrecorded || self.outcomes.iter().any(|(_, outcome)| outcome.is_bad())
    }
}

/// The selector's directory, tags, conditions and deployments choose the part of the review to apply.
pub(crate) fn apply(
    project: &Project,
    selector: &Selector,
    request: &ApplyRequest,
    options: &Options,
    host: &dyn Host,
) -> Result<ApplySummary, Diagnostics> {
    let review = request.review;
    gate::check_review(review, options)?;
    let session =
        Session::new(project, selector, options, host, &review.whole.arguments, DiskCache::Ignored)?;
    let rendering = Rendering::new(project);
    let analysis = Analysis::new(&rendering);
    let admitted = Admitted::new(&session, &analysis, selector, review)?;
    let reviewed: FxHashMap<String, &StackPlan> = review.stacks().iter().map(|it| (it.name(), it)).collect();
    let with_program = reviewed.iter().filter(|(_, stack)| !stack.basis.command.is_empty());
    let inherits = |stack: &StackPlan| Some((stack.name(), stack.basis.inherits.clone()?));
    let sources = Sources {
        session: &session,
        selector,
        analysis: &analysis,
        existing: &admitted.existing,
        removed: &admitted.removed,
        inherited: &review.stacks().iter().filter_map(inherits).collect(),
        reviewed_programs: &with_program.map(|(name, it)| (name.clone(), it.basis.command.clone())).collect(),
        left_out: &admitted.left_out,
    };
    with_targets(&sources, |targets| {
        let mut applier = Applier {
            session: &session,
            targets,
            selector,
            request,
            reviewed: targets.list.iter().map(|target| reviewed[&target.name]).collect(),
            left_out: &admitted.left_out,
            policies: Policies::new(&session)?,
            overtaken: FxHashSet::default(),
            recorder: Recorder::new(&session, targets.status, &review.id),
            outcomes: targets.list.iter().map(|_| OnceLock::new()).collect(),
        };
        applier.check_part()?;
        session.check_working_tree(&analysis, selector, Edits::Guarded)?;
        applier.overtaken = merges::overtaken_stacks(&session, targets)?;
        applier.check_before_starting()?;
        let summary = applier.run();
        session.report_fallbacks();
        Ok(summary)
    })
}

struct Applier<'a> {
    session: &'a Session<'a>,
    targets: &'a Targets<'a>,
    selector: &'a Selector,
    request: &'a ApplyRequest<'a>,
    /// By position.
    reviewed: Vec<&'a StackPlan>,
    left_out: &'a FxHashSet<String>,
    /// The stacks whose inputs a later commit of the default branch has changed.
    overtaken: FxHashSet<String>,
    policies: Policies<'a>,
    recorder: Recorder<'a>,
    outcomes: Vec<OnceLock<Outcome>>,
}

impl Applier<'_> {
    fn is_taken(&self, position: Position) -> bool {
        !self.left_out.contains(&self.targets.list[position].name)
    }

    /// How an earlier apply of this very review has ended for the stack.
    fn earlier_attempt(&self, target: &Target) -> Option<Attempt> {
        let entry = target.entry.filter(|entry| entry.review.as_deref() == Some(&self.request.review.id));
        entry.map(|entry| entry.attempt)
    }

    fn is_done(&self, position: Position) -> bool {
        matches!(
            self.earlier_attempt(&self.targets.list[position]),
            Some(Attempt::Applied | Attempt::Partial)
        )
    }

    fn run(&self) -> ApplySummary {
        let schedule = &self.targets.schedule;
        self.session
            .host
            .progress(Progress::Total(schedule.positions().filter(|&it| self.is_taken(it)).count()));
        schedule.run(self.session.options.threads, |position, earlier| {
            if !self.is_taken(position) {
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
            self.recorder.forget_moved(&self.request.review.whole.moved);
        }
        if let Err(error) = self.recorder.finish() {
            self.session.report(error);
            summary.is_unrecorded = true;
        }
        summary
    }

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
        if is_stopped || follows_a_failure || self.recorder.is_out_of_reach() {
            return Outcome::Skipped;
        }
        if self.overtaken.contains(&target.name) {
            let error =
                Diagnostic::error(format!("a later commit of the default branch changes {}", target.name));
            self.session.report(error.hint("it stays pending, for the review of that commit"));
            return Outcome::Refused;
        }
        if earlier != Earlier::Succeeded || reviewed.status == Status::Deferred || !target.held_by.is_empty()
        {
            self.recorder.note_untouched(target, Attempt::Deferred);
            return Outcome::Deferred;
        }
        self.session.host.progress(Progress::Started(&target.name));
        self.apply_stack(position)
    }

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
