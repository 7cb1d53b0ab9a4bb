//! `kill` and `gc`: destroy what is an instance's own, and forget it.

use super::apply::Change;
use super::catalogue::Catalogue;
use super::handover::{Handover, set_aside};
use super::lineage::Lineage;
use super::name::list;
use super::record::Record;
use super::session::{Session, claim};
use super::variables::{Assignment, check_declared};
use super::{Action, Event, InstanceName, Layers};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::process::check_stop;
use crate::cloud::store::Claim;

impl Layers<'_> {
    /// With `force`, the instance's dependants go first.
    pub fn kill(
        &self,
        name: &InstanceName,
        force: bool,
        variables: &[Assignment],
    ) -> Result<(), Diagnostics> {
        let (session, doomed) = self.lock(format!("kill {name}"), || {
            let catalogue = self.catalogue()?;
            if !catalogue.records.contains_key(name) {
                return Err(self.no_such_instance(name).into());
            }
            let mut doomed = catalogue.dependants(name);
            if !doomed.is_empty() && !force {
                let hint = "kill them first, or take them along with `--force`";
                return Err(has_dependants(name, &doomed).hint(hint).into());
            }
            doomed.push(name.clone());
            let involved = doomed.iter().flat_map(|name| catalogue.ancestors(name)).chain(&doomed);
            check_declared(
                variables,
                involved.filter_map(|it| Some(&catalogue.records.get(it)?.definition)),
            )?;
            Ok((claim_to_kill(&catalogue, &doomed), doomed))
        })?;
        doomed.iter().try_for_each(|name| self.destroy(&session, name, variables))
    }

    /// The instances that `gc` would kill, in order. Warns of those that have expired but must stay.
    pub fn garbage(&self) -> Result<Vec<InstanceName>, Diagnostics> {
        // A scheduled job would otherwise stay green while every instance runs on.
        if let Some(error) = self.unconfigured()? {
            return Err(error.into());
        }
        let catalogue = self.catalogue()?;
        let mut garbage = Vec::new();
        for record in catalogue.bases_first().into_iter().rev().filter(|record| record.has_expired()) {
            let mut dependants = catalogue.dependants(&record.name);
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
            errors.keep(self.collect(&name));
            if check_stop().is_err() {
                break;
            }
        }
        errors.or_ok(())
    }

    fn collect(&self, name: &InstanceName) -> Result<(), Diagnostics> {
        let (session, is_still_garbage) = self.lock(format!("gc {name}"), || {
            let catalogue = self.catalogue()?;
            let has_expired = catalogue.records.get(name).is_some_and(Record::has_expired);
            let claim = claim_to_kill(&catalogue, std::slice::from_ref(name));
            Ok((claim, has_expired && catalogue.dependants(name).is_empty()))
        })?;
        if is_still_garbage { self.destroy(&session, name, &[]) } else { Ok(()) }
    }

    fn destroy(
        &self,
        session: &Session,
        name: &InstanceName,
        variables: &[Assignment],
    ) -> Result<(), Diagnostics> {
        self.user.notify(Event::Planning(Action::Kill, name));
        let mut record = self.record(name)?;
        self.recover(&mut record)?;
        let has_nothing = |record: &Record| record.state.managed().next().is_none();
        let bases = if has_nothing(&record) { Vec::new() } else { self.bases_to_kill_on(&record)? };
        self.give_way(&mut record, &bases)?;
        // With nothing to name as a target, Terraform would plan to destroy the bases.
        if has_nothing(&record) {
            return Ok(self.forget(session, &record)?);
        }
        let mut change = Change {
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
        Ok(change.apply(plan, Handover::default())?)
    }

    /// The ancestors of `record`, changed in memory so that no two have an object at one address.
    fn bases_to_kill_on(&self, record: &Record) -> Result<Vec<Record>, Diagnostics> {
        let lineage = Lineage::below(&record.name, &record.bases, None, &|base| self.find_record(base))?;
        let mut bases = Vec::new();
        for mut base in lineage.existing {
            set_aside(&mut base, &bases)?;
            bases.push(base);
        }
        Ok(bases)
    }

    fn forget(&self, session: &Session, record: &Record) -> Result<()> {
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

fn claim_to_kill(catalogue: &Catalogue, doomed: &[InstanceName]) -> Claim {
    claim(doomed, doomed.iter().flat_map(|name| catalogue.ancestors(name)))
}

fn has_dependants(name: &InstanceName, dependants: &[InstanceName]) -> Diagnostic {
    Diagnostic::error(format!("{name} has dependants: {}", list(dependants)))
}
