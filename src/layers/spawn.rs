//! `spawn` and `refresh`: bring an instance to its published definition, after any base that is missing.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use super::apply::{Change, CheckedPlan};
use super::definition::{Definition, Definitions};
use super::handover::{self, Donor, Handover, Receiver};
use super::lineage::{Choices, Lineage};
use super::name::{DEFAULT_ID, list};
use super::record::{Record, Status, timestamp};
use super::session::{Session, claim};
use super::variables::{Assignment, check_declared};
use super::{Action, Event, InstanceName, Layers};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};

pub(crate) struct Request {
    pub name: InstanceName,
    pub mode: Mode,
    pub bases: Vec<InstanceName>,
    pub variables: Vec<Assignment>,
    /// `None` leaves the instance as it is, as for `expiry`.
    pub tags: Option<bool>,
    pub expiry: Option<Expiry>,
    pub donor: Donor,
}

impl Request {
    pub fn new(name: InstanceName, mode: Mode) -> Self {
        let (bases, variables, tags, expiry, donor) = Default::default();
        Self { name, mode, bases, variables, tags, expiry, donor }
    }
}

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

#[derive(Clone, Copy)]
pub(crate) enum Expiry {
    Never,
    After(Duration),
}

/// One instance to apply on the way to a request.
struct Step {
    /// As it is stored, if the instance exists.
    record: Record,
    definition: Definition,
    bases: Vec<InstanceName>,
    lineage: Lineage,
    /// Bases first.
    dependants: Vec<Record>,
    handover: Handover,
    warnings: Vec<Diagnostic>,
}

/// A request, and what was published when it was last looked at.
struct Route<'a> {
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
        if is_base && self.find_record(&default)?.is_none_or(|record| record.status != Status::Alive) {
            return Ok(default);
        }
        Ok(InstanceName::with_random_id(layer))
    }

    pub fn spawn(&self, request: &Request) -> Result<(), Diagnostics> {
        self.carry_out(Action::Spawn, request)
    }

    pub fn refresh(&self, request: &Request) -> Result<(), Diagnostics> {
        self.carry_out(Action::Refresh, request)
    }

    fn carry_out(&self, action: Action, request: &Request) -> Result<(), Diagnostics> {
        match request.mode {
            Mode::PlanOnly => self.route(action, request)?.preview(),
            Mode::Cascade => self.cascade(request, &self.converge(action, request)?),
            Mode::Apply | Mode::Follow => self.converge(action, request).map(drop),
        }
    }

    fn route<'a>(&'a self, action: Action, request: &'a Request) -> Result<Route<'a>> {
        Ok(Route { layers: self, action, request, published: self.definitions()? })
    }

    /// Returns the instances that sit on the requested one, bases first.
    pub(super) fn converge(&self, action: Action, request: &Request) -> Result<Vec<Record>, Diagnostics> {
        loop {
            let (session, (route, mut step)) =
                self.lock(format!("{} {}", action.verb(), request.name), || {
                    let route = self.route(action, request)?;
                    let step = route.next_step()?;
                    let changed = step.handover.givers().chain([&step.record.name]);
                    Ok((claim(changed, step.lineage.names()), (route, step)))
                })?;
            let is_last = step.record.name == request.name;
            self.recover(&mut step.record)?;
            step.handover.recover(self)?;

            let (mut change, plan) = route.plan(&session, &step, &step.lineage.existing)?;
            // A base that is spawned along the way is there for everyone, so it never expires.
            match request.expiry.filter(|_| is_last) {
                Some(Expiry::After(ttl)) => change.record.expires = Some(timestamp(SystemTime::now() + ttl)),
                Some(Expiry::Never) => change.record.expires = None,
                None => {}
            }
            change.apply(plan, step.handover)?;
            if is_last {
                return Ok(step.dependants);
            }
        }
    }
}

impl<'a> Route<'a> {
    fn choices(&self) -> Choices<'_> {
        Choices { definitions: &self.published, chosen: &self.request.bases }
    }

    fn step_for(&self, name: &InstanceName, stored: Option<Record>) -> Result<Step> {
        let (choices, definition) = (self.choices(), self.published.get(&name.layer)?.clone());
        let bases = choices.bases(&definition, stored.as_ref().map_or(&[], |record| &record.bases));
        let lineage = Lineage::below(name, &bases, Some(&choices), &|name| self.layers.find_record(name))?;
        let record = stored.unwrap_or_else(|| Record::new(name.clone(), definition.clone(), bases.clone()));
        let (dependants, handover, warnings) = Default::default();
        Ok(Step { record, definition, bases, lineage, dependants, handover, warnings })
    }

    fn last_step(&self) -> Result<Step, Diagnostics> {
        let Request { name, variables, donor, .. } = self.request;
        let stored = match (self.action, self.layers.find_record(name)?) {
            (Action::Spawn, Some(record)) => return Err(already_exists(&record).into()),
            (Action::Refresh, None) => return Err(self.layers.no_such_instance(name).into()),
            (_, stored) => stored,
        };
        let mut step = self.step_for(name, stored)?;
        self.check_bases_may_change(&step)?;
        let lineage = &step.lineage;
        self.choices().check_all_used(name, lineage)?;
        let to_apply = lineage.missing.iter().chain([name]).filter_map(|it| self.published.find(&it.layer));
        check_declared(variables, lineage.existing.iter().map(|base| &base.definition).chain(to_apply))
            .map_err(|errors| self.blame_outdated(errors, &lineage.existing))?;
        if self.action == Action::Refresh {
            handover::check_bases_come_first(&step.record, &lineage.existing, &self.published)?;
            let (dependants, unreadable) = self.layers.readable_dependants(name, lineage)?;
            step.handover = self.handover(&step, &dependants, donor)?;
            step.dependants = dependants;
            step.warnings.extend(unreadable);
        }
        Ok(step)
    }

    fn next_step(&self) -> Result<Step, Diagnostics> {
        let last = self.last_step()?;
        let Some(base) = last.lineage.missing.first() else { return Ok(last) };
        let mut step = self.step_for(base, None)?;
        step.handover = self.split(&last.record, &step)?;
        step.warnings.extend(self.passed_over(base)?);
        Ok(step)
    }

    fn handover(&self, step: &Step, above: &[Record], donor: &Donor) -> Result<Handover, Diagnostics> {
        let Step { record, definition, lineage, .. } = step;
        Handover::find(
            &Receiver { record, definition, below: &lineage.existing, above },
            &self.published,
            donor,
        )
    }

    /// What `top` gives to a base that it has yet to gain, as when its layer is split in two.
    fn split(&self, top: &Record, base: &Step) -> Result<Handover, Diagnostics> {
        let donor = if matches!(self.request.donor, Donor::Nobody) { Donor::Nobody } else { Donor::Sole };
        self.handover(base, std::slice::from_ref(top), &donor)
    }

    /// A warning that `base` is about to be built although its layer has other instances.
    fn passed_over(&self, base: &InstanceName) -> Result<Option<Diagnostic>> {
        if self.request.bases.contains(base) {
            return Ok(None);
        }
        let others = self.layers.instances_of(&base.layer)?;
        Ok(others.first().map(|InstanceName { layer, id }| {
            Diagnostic::warning(format!("{base} would be spawned beside {}", list(&others)))
                .hint(format!("`--base {layer}={id}` sits on an instance that exists"))
        }))
    }

    /// One plan for the instance and the bases that it lacks.
    fn preview(&self) -> Result<(), Diagnostics> {
        let mut step = self.last_step()?;
        let name = &self.request.name;
        if step.record.attempt.is_some() {
            let message = format!("an apply of {name} has not finished");
            self.layers.warn(Diagnostic::warning(message).note("this plan starts from its last upload"));
        }
        let mut bases = step.lineage.existing.clone();
        for missing in &step.lineage.missing {
            let mut base = self.step_for(missing, None)?;
            base.record.tags = self.request.tags.unwrap_or_default();
            let handover = self.split(&step.record, &base)?;
            handover.lend_to(&mut base.record, &bases);
            step.record.state.forget_twins(&base.record.state.managed_blocks(), &base.record.state);
            step.warnings.extend(self.passed_over(missing)?.into_iter().chain(handover.warnings(missing)));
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
        bases: &'b [Record],
    ) -> Result<(Change<'b>, CheckedPlan), Diagnostics>
    where
        'a: 'b,
    {
        let (layers, request, name) = (self.layers, self.request, &step.record.name);
        check_ready(step)?;
        let action = if *name == request.name { self.action } else { Action::Spawn };
        layers.user.notify(Event::Planning(action, name));
        let mut record = Record {
            definition: step.definition.clone(),
            bases: step.bases.clone(),
            tags: request.tags.unwrap_or(step.record.tags),
            ..step.record.clone()
        };
        step.handover.lend_to(&mut record, bases);
        layers.give_way(&mut record, bases)?;

        let keeps_variables = request.mode == Mode::Follow;
        let mut change = Change { layers, session, action, bases, record, keeps_variables };
        let plan = change.plan(&request.variables).map_err(|errors| self.blame_outdated(errors, bases))?;
        layers.user.notify(Event::Plan(&plan.text));
        step.warnings.iter().cloned().chain(step.handover.warnings(name)).for_each(|it| layers.warn(it));
        let is_noticeable = plan.changes_anything || step.handover.takes_anything();
        if is_noticeable && !step.dependants.is_empty() {
            let dependants: Vec<_> = step.dependants.iter().map(|it| (&it.name, &*it.owner)).collect();
            let follow = matches!(request.mode, Mode::Cascade | Mode::Follow);
            layers.user.notify(Event::Dependants { base: name, dependants: &dependants, follow });
        }
        Ok((change, plan))
    }

    /// Points from errors without advice to the lowest base that lacks the published files.
    fn blame_outdated(&self, errors: Diagnostics, bases: &[Record]) -> Diagnostics {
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

    /// Otherwise a dependant could come to reach two instances of one layer.
    fn check_bases_may_change(&self, step: &Step) -> Result<(), Diagnostics> {
        let name = &step.record.name;
        if BTreeSet::from_iter(&step.bases) != BTreeSet::from_iter(&step.record.bases) {
            let dependants = self.layers.catalogue()?.dependants(name);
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

fn check_ready(step: &Step) -> Result<()> {
    let Some(base) = step.lineage.existing.iter().find(|base| base.status != Status::Alive) else {
        return Ok(());
    };
    let (name, status) = (&step.record.name, base.status.as_str());
    let wait = if base.status == Status::Faulty { "" } else { "unless that apply is still under way, " };
    Err(Diagnostic::error(format!("{name} cannot be applied while its base {} is {status}", base.name))
        .hint(format!("{wait}run {}", base.name.command("refresh"))))
}

fn already_exists(Record { name, status, .. }: &Record) -> Diagnostic {
    let verb = if *status == Status::Alive { "update" } else { "finish" };
    Diagnostic::error(format!("{name} already exists"))
        .hint(format!("choose another id, or {verb} it with {}", name.command("refresh")))
}
