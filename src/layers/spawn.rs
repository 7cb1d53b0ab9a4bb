//! Implements `spawn` and `refresh`, which bring an instance to its published definition, after spawning any base that
//! is missing.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use super::apply::{CheckedPlan, InstanceChange};
use super::bases::{AllBases, BaseChoices};
use super::definition::{Definition, Definitions};
use super::name::{DEFAULT_ID, list};
use super::record::{InstanceRecord, InstanceStatus, timestamp};
use super::session::{Session, claim};
use super::takeover::{self, ReceivingBase, TakeFrom, Takeover};
use super::variables::{Assignment, check_declared};
use super::{Action, Event, InstanceName, Layers};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};

/// The arguments of a `spawn` or a `refresh`.
pub(crate) struct Request {
    pub name: InstanceName,
    pub mode: Mode,
    /// The instances named with `--base`.
    pub bases: Vec<InstanceName>,
    pub variables: Vec<Assignment>,
    /// Whether to add cost tags. `None` keeps what the instance has.
    pub tags: Option<bool>,
    /// When the instance expires. `None` keeps what the instance has.
    pub expiry: Option<Expiry>,
    pub take_from: TakeFrom,
}

impl Request {
    pub fn new(name: InstanceName, mode: Mode) -> Self {
        Self {
            name,
            mode,
            bases: Vec::new(),
            variables: Vec::new(),
            tags: None,
            expiry: None,
            take_from: TakeFrom::default(),
        }
    }
}

/// How far a request goes beyond planning.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Apply,
    /// Show the plan, and neither lock nor store anything.
    PlanOnly,
    /// Apply, and then refresh the dependants.
    Cascade,
    /// Apply as part of a cascade. The instance may be someone else's, so it keeps its variables.
    Follow,
}

/// The time after which `gc` may kill an instance.
#[derive(Clone, Copy)]
pub(crate) enum Expiry {
    Never,
    After(Duration),
}

/// One instance to apply for a request: a missing base, or the requested instance itself.
struct Step {
    /// The stored record, or a new one if the instance does not exist.
    record: InstanceRecord,
    /// The published definition, which the instance is brought to.
    definition: Definition,
    /// The direct bases that the instance will have.
    bases: Vec<InstanceName>,
    all_bases: AllBases,
    /// The instances that sit on this one, lowest first.
    dependants: Vec<InstanceRecord>,
    takeover: Takeover,
    warnings: Vec<Diagnostic>,
}

/// Works out and plans the steps of a request, by the definitions that were published when it was made.
struct StepPlanner<'a> {
    layers: &'a Layers<'a>,
    action: Action,
    request: &'a Request,
    published: Definitions,
}

impl Layers<'_> {
    /// The name for an instance that is spawned without an id.
    pub fn unnamed(&self, layer: &str) -> Result<InstanceName> {
        let default = InstanceName::new(layer, DEFAULT_ID);
        let is_base =
            self.definitions()?.layers.iter().any(|it| it.dependencies.iter().any(|it| it == layer));
        // Repeating a spawn that failed, or is still under way, must not build a second base.
        if is_base && self.find_record(&default)?.is_none_or(|record| record.status != InstanceStatus::Alive)
        {
            return Ok(default);
        }
        Ok(InstanceName::with_random_id(layer))
    }

    pub fn spawn(&self, request: &Request) -> Result<(), Diagnostics> {
        self.run_request(Action::Spawn, request)
    }

    pub fn refresh(&self, request: &Request) -> Result<(), Diagnostics> {
        self.run_request(Action::Refresh, request)
    }

    /// Plans, applies or cascades, as the request's mode says.
    fn run_request(&self, action: Action, request: &Request) -> Result<(), Diagnostics> {
        match request.mode {
            Mode::PlanOnly => self.planner(action, request)?.plan_only(),
            Mode::Cascade => self.cascade(request, &self.apply_request(action, request)?),
            Mode::Apply | Mode::Follow => self.apply_request(action, request).map(drop),
        }
    }

    fn planner<'a>(&'a self, action: Action, request: &'a Request) -> Result<StepPlanner<'a>> {
        Ok(StepPlanner { layers: self, action, request, published: self.definitions()? })
    }

    /// Spawns the missing bases one by one, and then applies the requested instance, each under its own locks. Returns
    /// the instances that sit on the requested one, lowest first.
    pub(super) fn apply_request(
        &self,
        action: Action,
        request: &Request,
    ) -> Result<Vec<InstanceRecord>, Diagnostics> {
        loop {
            let (session, (planner, mut step)) =
                self.lock(format!("{} {}", action.verb(), request.name), || {
                    let planner = self.planner(action, request)?;
                    let step = planner.next_step()?;
                    let changed = step.takeover.previous_owners().chain([&step.record.name]);
                    Ok((claim(changed, step.all_bases.names()), (planner, step)))
                })?;
            let is_last = step.record.name == request.name;
            self.recover(&mut step.record)?;
            step.takeover.recover(self)?;

            let (mut change, plan) = planner.plan(&session, &step, &step.all_bases.existing)?;
            // A base that is spawned along the way is there for everyone, so it never expires.
            match request.expiry.filter(|_| is_last) {
                Some(Expiry::After(ttl)) => change.record.expires = Some(timestamp(SystemTime::now() + ttl)),
                Some(Expiry::Never) => change.record.expires = None,
                None => {}
            }
            change.apply(plan, step.takeover)?;
            if is_last {
                return Ok(step.dependants);
            }
        }
    }
}

impl<'a> StepPlanner<'a> {
    fn choices(&self) -> BaseChoices<'_> {
        BaseChoices { definitions: &self.published, chosen: &self.request.bases }
    }

    /// The step that applies `name`, whose record is `stored` if it exists. It has no dependants or takeover yet.
    fn step_for(&self, name: &InstanceName, stored: Option<InstanceRecord>) -> Result<Step> {
        let choices = self.choices();
        let definition = self.published.get(&name.layer)?.clone();
        let bases = choices.bases(&definition, stored.as_ref().map_or(&[], |record| &record.bases));
        let all_bases = AllBases::below(name, &bases, Some(&choices), &|name| self.layers.find_record(name))?;
        let record =
            stored.unwrap_or_else(|| InstanceRecord::new(name.clone(), definition.clone(), bases.clone()));
        Ok(Step {
            record,
            definition,
            bases,
            all_bases,
            dependants: Vec::new(),
            takeover: Takeover::default(),
            warnings: Vec::new(),
        })
    }

    /// The step for the requested instance itself. This also checks the request as a whole.
    fn last_step(&self) -> Result<Step, Diagnostics> {
        let Request { name, variables, take_from, .. } = self.request;
        let stored = match (self.action, self.layers.find_record(name)?) {
            (Action::Spawn, Some(record)) => return Err(already_exists(&record).into()),
            (Action::Refresh, None) => return Err(self.layers.no_such_instance(name).into()),
            (_, stored) => stored,
        };
        let mut step = self.step_for(name, stored)?;
        self.check_bases_may_change(&step)?;
        let all_bases = &step.all_bases;
        self.choices().check_all_used(name, all_bases)?;
        let to_apply = all_bases.missing.iter().chain([name]).filter_map(|it| self.published.find(&it.layer));
        check_declared(variables, all_bases.existing.iter().map(|base| &base.definition).chain(to_apply))
            .map_err(|errors| self.blame_outdated(errors, &all_bases.existing))?;
        if self.action == Action::Refresh {
            takeover::check_bases_come_first(&step.record, &all_bases.existing, &self.published)?;
            let (dependants, unreadable) = self.layers.readable_dependants(name, all_bases)?;
            step.takeover = self.takeover(&step, &dependants, take_from)?;
            step.dependants = dependants;
            step.warnings.extend(unreadable);
        }
        Ok(step)
    }

    /// The step for the lowest missing base, or the last step if none is missing.
    fn next_step(&self) -> Result<Step, Diagnostics> {
        let last = self.last_step()?;
        let Some(base) = last.all_bases.missing.first() else { return Ok(last) };
        let mut step = self.step_for(base, None)?;
        step.takeover = self.takeover_by_new_base(&last.record, &step)?;
        step.warnings.extend(self.warning_of_other_instances(base)?);
        Ok(step)
    }

    /// The objects that the instance of `step` takes over from the instances `above` it.
    fn takeover(
        &self,
        step: &Step,
        above: &[InstanceRecord],
        take_from: &TakeFrom,
    ) -> Result<Takeover, Diagnostics> {
        let Step { record, definition, all_bases, .. } = step;
        Takeover::find(
            &ReceivingBase { record, definition, below: &all_bases.existing, above },
            &self.published,
            take_from,
        )
    }

    /// The objects that a base which has yet to be spawned takes over from `top`, as when a layer is split in two.
    fn takeover_by_new_base(&self, top: &InstanceRecord, base: &Step) -> Result<Takeover, Diagnostics> {
        let take_from = if matches!(self.request.take_from, TakeFrom::Nobody) {
            TakeFrom::Nobody
        } else {
            TakeFrom::Sole
        };
        self.takeover(base, std::slice::from_ref(top), &take_from)
    }

    /// A warning that `base` is about to be built although its layer has other instances.
    fn warning_of_other_instances(&self, base: &InstanceName) -> Result<Option<Diagnostic>> {
        if self.request.bases.contains(base) {
            return Ok(None);
        }
        let others = self.layers.instances_of(&base.layer)?;
        Ok(others.first().map(|InstanceName { layer, id }| {
            Diagnostic::warning(format!("{base} would be spawned beside {}", list(&others)))
                .hint(format!("`--base {layer}={id}` sits on an instance that exists"))
        }))
    }

    /// Shows one plan for the instance and the bases that it lacks, without locking or storing anything.
    fn plan_only(&self) -> Result<(), Diagnostics> {
        let mut step = self.last_step()?;
        let name = &self.request.name;
        if step.record.attempt.is_some() {
            let message = format!("an apply of {name} has not finished");
            self.layers.warn(Diagnostic::warning(message).note("this plan starts from its last upload"));
        }
        let mut bases = step.all_bases.existing.clone();
        for missing in &step.all_bases.missing {
            let mut base = self.step_for(missing, None)?;
            base.record.tags = self.request.tags.unwrap_or_default();
            let takeover = self.takeover_by_new_base(&step.record, &base)?;
            takeover.add_to(&mut base.record, &bases);
            step.record.state.forget_shared_objects(&base.record.state.managed_blocks(), &base.record.state);
            step.warnings.extend(
                self.warning_of_other_instances(missing)?.into_iter().chain(takeover.warnings(missing)),
            );
            self.layers.user.notify(Event::Planning(Action::Spawn, missing));
            bases.push(base.record);
        }
        let session = self.layers.session(format!("plan {name}"))?;
        self.plan(&session, &step, &bases)?;
        self.layers.user.notify(Event::OnlyPlanned);
        Ok(())
    }

    /// Plans a step and shows the plan, with all that bears on its approval.
    fn plan<'b>(
        &self,
        session: &'b Session<'b>,
        step: &Step,
        bases: &'b [InstanceRecord],
    ) -> Result<(InstanceChange<'b>, CheckedPlan), Diagnostics>
    where
        'a: 'b,
    {
        let layers = self.layers;
        let request = self.request;
        let name = &step.record.name;
        check_ready(step)?;
        let action = if *name == request.name { self.action } else { Action::Spawn };
        layers.user.notify(Event::Planning(action, name));
        let mut record = InstanceRecord {
            definition: step.definition.clone(),
            bases: step.bases.clone(),
            tags: request.tags.unwrap_or(step.record.tags),
            ..step.record.clone()
        };
        step.takeover.add_to(&mut record, bases);
        layers.set_aside_and_warn(&mut record, bases)?;

        let keeps_variables = request.mode == Mode::Follow;
        let mut change = InstanceChange { layers, session, action, bases, record, keeps_variables };
        let plan = change.plan(&request.variables).map_err(|errors| self.blame_outdated(errors, bases))?;
        layers.user.notify(Event::Plan(&plan.text));
        for warning in step.warnings.iter().cloned().chain(step.takeover.warnings(name)) {
            layers.warn(warning);
        }
        let is_noticeable = plan.changes_anything || step.takeover.takes_anything();
        if is_noticeable && !step.dependants.is_empty() {
            let dependants: Vec<_> = step.dependants.iter().map(|it| (&it.name, &*it.owner)).collect();
            let follow = matches!(request.mode, Mode::Cascade | Mode::Follow);
            layers.user.notify(Event::Dependants { base: name, dependants: &dependants, follow });
        }
        Ok((change, plan))
    }

    /// Adds to each error that has no hint a pointer to the lowest base that lacks the published files.
    fn blame_outdated(&self, errors: Diagnostics, bases: &[InstanceRecord]) -> Diagnostics {
        let Some(base) = bases.iter().find(|base| base.is_outdated(&self.published)) else { return errors };
        let blame = |error: Diagnostic| {
            if error.hint.is_some() {
                return error;
            }
            error
                .note(format!("the base {} has older files than the published ones", base.name))
                .hint(format!("if that is the cause, run {} first", base.name.command("refresh")))
        };
        errors.into_iter().map(blame).collect()
    }

    /// Refuses to change the bases of an instance that has dependants, which could then reach two instances of one
    /// layer.
    fn check_bases_may_change(&self, step: &Step) -> Result<(), Diagnostics> {
        let name = &step.record.name;
        if BTreeSet::from_iter(&step.bases) != BTreeSet::from_iter(&step.record.bases) {
            let dependants = self.layers.instance_graph()?.dependants(name);
            if !dependants.is_empty() {
                return Err(Diagnostic::error(format!(
                    "the bases of {name} cannot change while it has dependants"
                ))
                .note(format!("they are {}", list(dependants)))
                .hint("kill them first, or spawn the new definition under another id")
                .into());
            }
        }
        Ok(())
    }
}

/// Refuses a step unless all its existing bases are alive.
fn check_ready(step: &Step) -> Result<()> {
    let Some(base) = step.all_bases.existing.iter().find(|base| base.status != InstanceStatus::Alive) else {
        return Ok(());
    };
    let name = &step.record.name;
    let status = base.status.as_str();
    let wait =
        if base.status == InstanceStatus::Faulty { "" } else { "unless that apply is still under way, " };
    Err(Diagnostic::error(format!("{name} cannot be applied while its base {} is {status}", base.name))
        .hint(format!("{wait}run {}", base.name.command("refresh"))))
}

fn already_exists(InstanceRecord { name, status, .. }: &InstanceRecord) -> Diagnostic {
    let verb = if *status == InstanceStatus::Alive { "update" } else { "finish" };
    Diagnostic::error(format!("{name} already exists"))
        .hint(format!("choose another id, or {verb} it with {}", name.command("refresh")))
}
