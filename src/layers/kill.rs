//! Implements `kill` and `gc`, which destroy an instance's own resources and delete its record.

use super::apply::InstanceChange;
use super::bases::AllBases;
use super::instances::InstanceGraph;
use super::name::list;
use super::record::InstanceRecord;
use super::session::{Session, claim};
use super::takeover::{Takeover, set_aside};
use super::variables::{Assignment, check_declared};
use super::{Action, Event, InstanceName, Layers};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::process::check_stop;
use crate::cloud::store::Claim;

impl Layers<'_> {
    /// Kills the instance `name`. If it has dependants, `force` kills them first; without it, that is an error.
    pub fn kill(
        &self,
        name: &InstanceName,
        force: bool,
        variables: &[Assignment],
    ) -> Result<(), Diagnostics> {
        let (session, to_kill) = self.lock(format!("kill {name}"), || {
            let graph = self.instance_graph()?;
            if !graph.records.contains_key(name) {
                return Err(self.no_such_instance(name).into());
            }
            let mut to_kill = graph.dependants(name);
            if !to_kill.is_empty() && !force {
                let hint = "kill them first, or take them along with `--force`";
                return Err(has_dependants(name, &to_kill).hint(hint).into());
            }
            to_kill.push(name.clone());
            let involved = to_kill.iter().flat_map(|name| graph.ancestors(name)).chain(&to_kill);
            check_declared(variables, involved.filter_map(|it| Some(&graph.records.get(it)?.definition)))?;
            Ok((claim_to_kill(&graph, &to_kill), to_kill))
        })?;
        for name in &to_kill {
            self.destroy(&session, name, variables)?;
        }
        Ok(())
    }

    /// The instances that `gc` would kill, in order. Warns of those that have expired but must stay.
    pub fn garbage(&self) -> Result<Vec<InstanceName>, Diagnostics> {
        // A scheduled job would otherwise stay green while every instance runs on.
        if let Some(error) = self.unconfigured()? {
            return Err(error.into());
        }
        let graph = self.instance_graph()?;
        let mut garbage = Vec::new();
        for record in graph.bases_first().into_iter().rev().filter(|record| record.has_expired()) {
            let mut dependants = graph.dependants(&record.name);
            dependants.retain(|dependant| !garbage.contains(dependant));
            if dependants.is_empty() {
                garbage.push(record.name.clone());
            } else {
                self.warn(
                    has_dependants(&record.name, &dependants).note("it has expired, but stays for them"),
                );
            }
        }
        Ok(garbage)
    }

    /// Kills the expired instances that nothing sits on. One that fails does not stop the others.
    pub fn gc(&self) -> Result<(), Diagnostics> {
        let mut errors = Diagnostics::default();
        for name in self.garbage()? {
            errors.keep(self.kill_if_expired(&name));
            if check_stop().is_err() {
                break;
            }
        }
        errors.or_ok(())
    }

    /// Kills `name` if, once it is locked, it is still expired and has no dependants.
    fn kill_if_expired(&self, name: &InstanceName) -> Result<(), Diagnostics> {
        let (session, is_still_garbage) = self.lock(format!("gc {name}"), || {
            let graph = self.instance_graph()?;
            let has_expired = graph.records.get(name).is_some_and(InstanceRecord::has_expired);
            let claim = claim_to_kill(&graph, std::slice::from_ref(name));
            Ok((claim, has_expired && graph.dependants(name).is_empty()))
        })?;
        if is_still_garbage { self.destroy(&session, name, &[]) } else { Ok(()) }
    }

    /// Plans and applies the destruction of one instance, which `session` has locked.
    fn destroy(
        &self,
        session: &Session,
        name: &InstanceName,
        variables: &[Assignment],
    ) -> Result<(), Diagnostics> {
        self.user.notify(Event::Planning(Action::Kill, name));
        let mut record = self.record(name)?;
        self.recover(&mut record)?;
        let has_nothing = |record: &InstanceRecord| record.state.managed().next().is_none();
        let bases = if has_nothing(&record) { Vec::new() } else { self.bases_to_kill_on(&record)? };
        self.set_aside_and_warn(&mut record, &bases)?;
        // With nothing to name as a target, Terraform would plan to destroy the bases.
        if has_nothing(&record) {
            return Ok(self.forget(session, &record)?);
        }
        let mut change = InstanceChange {
            layers: self,
            session,
            action: Action::Kill,
            bases: &bases,
            record,
            keeps_variables: false,
        };
        let plan = match change.plan(variables) {
            Ok(plan) => plan,
            Err(errors) => {
                // The files that it was applied with may refer to something that a base has since dropped.
                let published = self.definitions()?.find(&name.layer).cloned();
                let Some(published) = published.filter(|it| *it != change.record.definition) else {
                    return Err(errors);
                };
                change.record.definition = published;
                let plan = change.plan(variables).map_err(|_| errors)?;
                let message = format!("the files that {name} was applied with no longer give a plan");
                self.warn(Diagnostic::warning(message).note("this plan uses the published ones"));
                plan
            }
        };
        self.user.notify(Event::Plan(&plan.text));
        Ok(change.apply(plan, Takeover::default())?)
    }

    /// The ancestors of `record`, changed in memory so that no two have an object at one address.
    fn bases_to_kill_on(&self, record: &InstanceRecord) -> Result<Vec<InstanceRecord>, Diagnostics> {
        let all_bases = AllBases::below(&record.name, &record.bases, None, &|base| self.find_record(base))?;
        let mut bases = Vec::new();
        for mut base in all_bases.existing {
            set_aside(&mut base, &bases)?;
            bases.push(base);
        }
        Ok(bases)
    }

    /// Deletes the record of an instance that has no resources, once the user approves.
    fn forget(&self, session: &Session, record: &InstanceRecord) -> Result<()> {
        let name = &record.name;
        self.user.notify(Event::Plan("No changes. The instance has no resources of its own.\n"));
        self.approve(Action::Kill, record)?;
        session.check_still_locked()?;
        check_stop()?;
        self.delete_record(name)?;
        self.user.notify(Event::Done(Action::Kill, name));
        Ok(())
    }
}

/// The locks for a kill: exclusive ones on `to_kill`, and shared ones on their bases.
fn claim_to_kill(graph: &InstanceGraph, to_kill: &[InstanceName]) -> Claim {
    claim(to_kill, to_kill.iter().flat_map(|name| graph.ancestors(name)))
}

fn has_dependants(name: &InstanceName, dependants: &[InstanceName]) -> Diagnostic {
    Diagnostic::error(format!("{name} has dependants: {}", list(dependants)))
}
