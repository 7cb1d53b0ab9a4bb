//! Plans each stack of a selection, and goes on past failures.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use rustc_hash::{FxHashMap, FxHashSet};

use super::units;
use super::workbench::Bench;
use super::{Basis, PlanKind, RawChanges, Sealer, StackPlan, Status, Workbench};
use crate::deployments::Deployment;
use crate::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::graph::{Outcome, Position};
use crate::process;
use crate::select::Order;
use crate::terraform::{Argument, Plan, Secrets, split_words};

/// What `plan` is given besides what terrace needs.
#[derive(Clone)]
pub(crate) struct Arguments(pub Vec<String>);

impl Arguments {
    pub fn new(words: Vec<String>) -> Result<Self> {
        let arguments = Self(words);
        match ["out", "json", "json-into", "chdir", "generate-config-out"]
            .into_iter()
            .find(|flag| has_flag(&arguments.0, flag))
        {
            Some(flag) => Err(Diagnostic::error(format!(
                "`-{flag}` cannot be passed on, since terrace reads each plan itself"
            ))),
            None => Ok(arguments),
        }
    }

    /// For a stack that is removed.
    pub fn destroying(&self) -> Self {
        Self(
            self.0
                .iter()
                .cloned()
                .chain((!has_flag(&self.0, "destroy")).then(|| "-destroy".to_owned()))
                .collect(),
        )
    }

    pub fn is_partial(&self) -> bool {
        is_partial(&self.0)
    }

    /// These words and those that the environment adds.
    pub(super) fn with_those_of(&self, bench: &Bench) -> Vec<String> {
        let added = ["TF_CLI_ARGS", "TF_CLI_ARGS_plan"].into_iter().filter_map(|name| bench.variable(name));
        added.flat_map(|line| split_words(&line).unwrap_or_default()).chain(self.0.iter().cloned()).collect()
    }

    /// They are stored for `apply`.
    fn refuse_secrets(&self, workbench: &Workbench, deployments: &[Deployment]) -> Result<()> {
        for argument in Argument::among(&self.0) {
            if let Argument::Variable(name, _) = argument
                && let Some(user) =
                    deployments.iter().find(|it| workbench.secret_variables(it).contains(&name))
            {
                let error = Diagnostic::error(format!(
                    "the variable `{name}` of {user} is sensitive, and `-var` would be stored with the review"
                ));
                return Err(
                    error.hint(format!("set TF_VAR_{name} in the environment, for `plan` and for `apply`"))
                );
            }
        }
        Ok(())
    }
}

pub(super) fn has_flag(words: &[String], name: &str) -> bool {
    words.iter().filter_map(|word| word.strip_prefix('-')).any(|flag| {
        let (flag, value) =
            flag.trim_start_matches('-').split_once('=').unwrap_or((flag.trim_start_matches('-'), ""));
        flag == name && value != "false"
    })
}

pub(super) fn is_partial(words: &[String]) -> bool {
    ["target", "target-file", "exclude", "exclude-file", "refresh-only", "destroy"]
        .iter()
        .any(|flag| has_flag(words, flag))
}

/// One stack's plan, with its secrets still in it.
#[derive(Default)]
pub(crate) struct Draft {
    status: Status,
    plan: Option<Plan>,
    is_refresh: bool,
    error: Option<String>,
    /// Its code is sound, so what it lacks may come from another stack.
    may_wait: bool,
    notes: Vec<String>,
    providers: BTreeMap<String, String>,
    pub(super) secrets: Secrets,
}

/// Plans those of `order` that are `wanted`, by index, and gives a draft for each of their places.
pub(crate) fn plan(
    workbench: &Workbench,
    order: &Order,
    wanted: &[crate::deployments::DeploymentId],
    arguments: &Arguments,
    progress: &(dyn Fn(&Deployment, Status, Duration) + Sync),
) -> Result<Vec<(Position, Draft)>, Diagnostics> {
    arguments.refuse_secrets(workbench, &order.deployments)?;
    workbench.check(&order.deployments)?;
    let places: Vec<_> = order
        .schedule
        .positions()
        .filter(|&place| wanted.binary_search(&order.deployments[place].id).is_ok())
        .collect();
    let read: FxHashSet<_> =
        order.deployments.iter().flat_map(|it| workbench.sources(it)).map(|(source, _)| source).collect();
    let drafts: Vec<OnceLock<Draft>> = order.deployments.iter().map(|_| OnceLock::new()).collect();
    let plan_all = |places: &[Position], is_shown: bool| {
        order.schedule.run(workbench.setup.threads, |place, _| {
            if places.binary_search(&place).is_ok() && process::stop_requests() == 0 {
                let (deployment, start) = (&workbench.all[order.deployments[place].id], Instant::now());
                let draft = drafts[place].get_or_init(|| {
                    let mut draft =
                        Draft::new(workbench, deployment, arguments, read.contains(&deployment.id));
                    draft.defer_if_waiting(order, place, &drafts);
                    draft
                });
                if is_shown && process::stop_requests() == 0 {
                    progress(deployment, draft.status, start.elapsed());
                }
            }
            Outcome::Passed
        });
    };
    plan_all(&places, true);
    // Whether a stack has failed or only waits may depend on one that another shard has.
    let is_waiting = |&place: &Position| {
        drafts[place].get().is_some_and(|draft| draft.may_wait && draft.status == Status::Failed)
    };
    let waiting: Vec<_> = places.iter().copied().filter(is_waiting).collect();
    plan_all(&order.schedule.earlier_than(&waiting), false);
    process::check_stop()?;
    let verdicts: Vec<_> =
        waiting.iter().map(|&place| (place, Draft::awaited(order, place, &drafts))).collect();
    let mut drafts: Vec<_> = drafts.into_iter().map(OnceLock::into_inner).collect();
    for (place, awaited) in verdicts {
        drafts[place].iter_mut().for_each(|draft| draft.wait_for(awaited.clone()));
    }
    note_changing_sources(workbench, order, &mut drafts);
    Ok(places.into_iter().filter_map(|place| Some((place, drafts[place].take()?))).collect())
}

/// Such a plan was made with the old values, so `apply` may find another.
fn note_changing_sources(workbench: &Workbench, order: &Order, drafts: &mut [Option<Draft>]) {
    let changing = order.deployments.iter().zip(&*drafts).filter_map(|(it, draft)| {
        Some((it.id, RawChanges::of(draft.as_ref()?.plan.as_ref()?, PlanKind::Normal)))
    });
    let changing: FxHashMap<_, Vec<_>> =
        changing.map(|(index, outputs)| (index, outputs.changed_outputs())).collect();
    for (deployment, draft) in order
        .deployments
        .iter()
        .zip(drafts)
        .filter_map(|(it, draft)| Some((it, draft.as_mut().filter(|draft| draft.error.is_none())?)))
    {
        for (source, used) in workbench.sources(deployment) {
            let mut names = changing.get(&source).into_iter().flatten();
            if let Some(name) =
                names.find(|name| used.as_ref().is_none_or(|used| used.iter().any(|used| **used == **name)))
            {
                let source = &workbench.all[source];
                draft.notes.push(format!("it reads the output `{name}` of {source}, which changes first; `apply` holds it back if its plan then differs"));
            }
        }
        draft.notes.dedup();
    }
}

impl Draft {
    fn new(workbench: &Workbench, deployment: &Deployment, arguments: &Arguments, is_read: bool) -> Self {
        let mut draft = Self::default();
        if !workbench.has_code(deployment) {
            return Self { status: Status::Unchanged, ..draft };
        }
        let outcome = workbench.bench(&workbench.all[deployment.id], &arguments.0).and_then(|mut bench| {
            let outcome = draft.fill(workbench, &mut bench, arguments, is_read);
            draft.secrets = std::mem::take(&mut bench.secrets);
            outcome
        });
        draft.error = outcome.err();
        if workbench.unit(deployment).is_some() {
            draft.may_wait |= draft.error.as_deref().is_some_and(units::lacks_outputs);
        }
        draft
    }

    fn fill(
        &mut self,
        workbench: &Workbench,
        bench: &mut Bench,
        arguments: &Arguments,
        is_read: bool,
    ) -> Result<(), String> {
        let initialised = workbench.init(bench)?;
        (self.providers, self.notes) = (initialised.providers, Vec::from_iter(initialised.note));
        self.is_refresh = has_flag(&arguments.with_those_of(bench), "refresh-only");
        let planned = workbench.add_inputs(bench, true).and_then(|()| match &bench.mocked[..] {
            [] => workbench.plan(bench, &arguments.0),
            mocked => Err(format!("it could be planned only with mocks for: {}", mocked.join(", "))),
        });
        self.plan = planned.inspect_err(|error| {
            self.may_wait = !error.contains("No value for required variable") && workbench.is_valid(bench);
        })?;
        if self.plan.is_none() && is_read {
            workbench.add_secret_outputs(bench);
        }
        self.status = if self.plan.is_some() { Status::Changed } else { Status::Unchanged };
        Ok(())
    }

    fn defer_if_waiting(&mut self, order: &Order, place: Position, drafts: &[OnceLock<Self>]) {
        if self.may_wait {
            self.wait_for(Self::awaited(order, place, drafts));
        }
    }

    /// The last stack before the one at `place` that is about to change.
    fn awaited(order: &Order, place: Position, drafts: &[OnceLock<Self>]) -> Option<String> {
        let is_changing = |earlier: &Position| {
            drafts[*earlier]
                .get()
                .is_some_and(|draft| matches!(draft.status, Status::Changed | Status::Deferred))
        };
        order
            .schedule
            .earlier_than(&[place])
            .into_iter()
            .rfind(is_changing)
            .map(|earlier| order.deployments[earlier].to_string())
    }

    fn wait_for(&mut self, awaited: Option<String>) {
        if let Some(name) = awaited {
            self.status = Status::Deferred;
            self.notes.push(format!("it cannot be planned until {name} has been applied"));
        }
    }

    /// Fills in what the plan says.
    pub(super) fn finish(self, stack: StackPlan, secrets: &Secrets, sealer: &Sealer) -> StackPlan {
        let kind = if self.is_refresh { PlanKind::RefreshOnly } else { PlanKind::Normal };
        let raw = self.plan.as_ref().map(|plan| RawChanges::of(plan, kind)).unwrap_or_default();
        let changes = raw.mask(secrets, sealer, &Default::default());
        let (error, notes) =
            (self.error.map(|error| secrets.hide_in(&error)), [stack.notes, self.notes].concat());
        let basis = Basis { providers: self.providers, ..stack.basis };
        StackPlan { status: self.status, changes, error, notes, basis, ..stack }
    }
}
