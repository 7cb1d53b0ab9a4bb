//! `spawn` and `refresh`: bring an instance to its published definition, after any base that is missing.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use super::apply::Change;
use super::definition::Definition;
use super::lineage::{Choices, Lineage};
use super::name::list;
use super::record::{Record, Status, timestamp};
use super::session::claim;
use super::variables::{Assignment, check_declared};
use super::{Action, Event, InstanceName, Layers};
use crate::diagnostic::{Diagnostic, Diagnostics, Result};

pub(crate) struct Request {
    pub name: InstanceName,
    pub bases: Vec<InstanceName>,
    pub variables: Vec<Assignment>,
    /// `None` leaves the instance as it is, as for `expiry`.
    pub tags: Option<bool>,
    pub expiry: Option<Expiry>,
}

#[derive(Clone, Copy)]
pub(crate) enum Expiry {
    Never,
    After(Duration),
}

/// The next instance to apply on the way to a request.
struct Step {
    /// As it is stored, if the instance exists.
    record: Record,
    definition: Definition,
    bases: Vec<InstanceName>,
    lineage: Lineage,
}

impl Layers<'_> {
    pub fn spawn(&self, request: &Request) -> Result<(), Diagnostics> {
        self.converge(Action::Spawn, request)
    }

    pub fn refresh(&self, request: &Request) -> Result<(), Diagnostics> {
        self.converge(Action::Refresh, request)
    }

    fn converge(&self, action: Action, request: &Request) -> Result<(), Diagnostics> {
        loop {
            let (session, step) = self.lock(format!("{} {}", action.verb(), request.name), || {
                let step = self.next_step(action, request)?;
                Ok((claim([&step.record.name], step.lineage.names()), step))
            })?;
            self.check_ready(&step)?;

            let Step { mut record, definition, bases, lineage } = step;
            let is_last = record.name == request.name;
            let action = if is_last { action } else { Action::Spawn };
            self.user.notify(Event::Planning(action, &record.name));
            self.recover(&mut record)?;
            (record.definition, record.bases) = (definition, bases);
            record.tags = request.tags.unwrap_or(record.tags);

            let mut change =
                Change { layers: self, session: &session, action, bases: &lineage.existing, record };
            let plan = change.plan(&request.variables)?;
            // A base that is spawned along the way is there for everyone, so it never expires.
            match request.expiry.filter(|_| is_last) {
                Some(Expiry::After(ttl)) => change.record.expires = Some(timestamp(SystemTime::now() + ttl)),
                Some(Expiry::Never) => change.record.expires = None,
                None => {}
            }
            change.apply(plan)?;
            if is_last {
                return Ok(());
            }
        }
    }

    fn next_step(&self, action: Action, request: &Request) -> Result<Step, Diagnostics> {
        let name = &request.name;
        let definitions = self.definitions()?;
        let choices = Choices { definitions: &definitions, chosen: &request.bases };
        let lookup = |name: &InstanceName| self.find_record(name);
        let step_for = |name: &InstanceName, stored: Option<Record>| -> Result<Step> {
            let definition = definitions.get(&name.layer)?.clone();
            let bases = choices.bases(&definition, stored.as_ref().map_or(&[], |record| &record.bases));
            let lineage = Lineage::below(name, &bases, Some(&choices), &lookup)?;
            let record =
                stored.unwrap_or_else(|| Record::new(name.clone(), definition.clone(), bases.clone()));
            Ok(Step { record, definition, bases, lineage })
        };

        let stored = match (action, self.find_record(name)?) {
            (Action::Spawn, Some(_)) => return Err(already_exists(name).into()),
            (Action::Refresh, None) => return Err(self.no_such_instance(name).into()),
            (_, stored) => stored,
        };
        let step = step_for(name, stored)?;
        self.check_bases_may_change(&step)?;
        let lineage = &step.lineage;
        choices.check_all_used(name, lineage)?;
        let to_apply = lineage.missing.iter().chain([name]).filter_map(|name| definitions.find(&name.layer));
        check_declared(
            &request.variables,
            lineage.existing.iter().map(|base| &base.definition).chain(to_apply),
        )?;

        match lineage.missing.first() {
            Some(base) => Ok(step_for(base, None)?),
            None => Ok(step),
        }
    }

    fn check_ready(&self, step: &Step) -> Result<(), Diagnostics> {
        let name = &step.record.name;
        if let Some(base) = step.lineage.existing.iter().find(|base| base.status != Status::Alive) {
            return Err(Diagnostic::error(format!(
                "{name} cannot be applied while its base {} is faulty",
                base.name
            ))
            .hint(format!("run {}", base.name.command("refresh")))
            .into());
        }
        Ok(())
    }

    /// Otherwise a dependant could come to reach two instances of one layer.
    fn check_bases_may_change(&self, step: &Step) -> Result<(), Diagnostics> {
        let name = &step.record.name;
        if BTreeSet::from_iter(&step.bases) != BTreeSet::from_iter(&step.record.bases) {
            let dependants = self.catalogue()?.dependants(name);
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

fn already_exists(name: &InstanceName) -> Diagnostic {
    Diagnostic::error(format!("{name} already exists"))
        .hint(format!("choose another id, or update it with {}", name.command("refresh")))
}
