//! `spawn` and `refresh`: bring an instance to its published definition, after any base that is missing.

use std::time::{Duration, SystemTime};

use super::apply::Change;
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
    record: Record,
    /// What it sat on before, if it exists.
    former_bases: Option<Vec<InstanceName>>,
    ancestors: Vec<Record>,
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
                Ok((claim([&step.record.name], step.ancestors.iter().map(|base| &base.name)), step))
            })?;
            self.check_ready(&step)?;

            let Step { mut record, ancestors, .. } = step;
            let is_last = record.name == request.name;
            let action = if is_last { action } else { Action::Spawn };
            self.user.notify(Event::Planning(action, &record.name));
            self.recover(&mut record)?;
            record.definition = self.definitions()?.get(&record.name.layer)?.clone();
            record.tags = request.tags.unwrap_or(record.tags);

            let mut change = Change { layers: self, session: &session, action, bases: &ancestors, record };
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
        let step_for = |name: &InstanceName, stored: Option<Record>| -> Result<(Step, Lineage)> {
            let definition = definitions.get(&name.layer)?.clone();
            let former_bases = stored.as_ref().map(|record| record.bases.clone());
            let bases = choices.bases(&definition, former_bases.as_deref().unwrap_or_default());
            let lineage = Lineage::below(name, &bases, Some(&choices), &lookup)?;
            let record = stored.unwrap_or_else(|| Record::new(name.clone(), definition, Vec::new()));
            Ok((
                Step {
                    record: Record { bases, ..record },
                    former_bases,
                    ancestors: lineage.existing.clone(),
                },
                lineage,
            ))
        };

        let stored = match (action, self.find_record(name)?) {
            (Action::Spawn, Some(_)) => return Err(already_exists(name).into()),
            (Action::Refresh, None) => return Err(self.no_such_instance(name).into()),
            (_, stored) => stored,
        };
        let (step, lineage) = step_for(name, stored)?;
        choices.check_all_used(name, &lineage)?;
        let to_apply = lineage.missing.iter().chain([name]).filter_map(|name| definitions.find(&name.layer));
        check_declared(
            &request.variables,
            lineage.existing.iter().map(|base| &base.definition).chain(to_apply),
        )?;

        match lineage.missing.first() {
            Some(base) => Ok(step_for(base, None)?.0),
            None => Ok(step),
        }
    }

    fn check_ready(&self, step: &Step) -> Result<(), Diagnostics> {
        let name = &step.record.name;
        if let Some(base) = step.ancestors.iter().find(|base| base.status != Status::Alive) {
            return Err(Diagnostic::error(format!(
                "{name} cannot be applied while its base {} is faulty",
                base.name
            ))
            .hint(format!("run {}", base.name.command("refresh")))
            .into());
        }
        let gains_a_base = |former: &Vec<_>| step.record.bases.iter().any(|base| !former.contains(base));
        let loses_a_base = |former: &Vec<_>| former.iter().any(|base| !step.record.bases.contains(base));
        if step.former_bases.as_ref().is_some_and(|former| gains_a_base(former) || loses_a_base(former)) {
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
