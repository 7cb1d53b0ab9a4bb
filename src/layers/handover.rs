//! Resources that move down from a layer into one of its bases.
//!
//! A base has one object where each instance above may have had its own. It takes over those of one instance.
//! The others set theirs aside, and destroy them at their next refresh or kill.

use std::collections::{BTreeMap, BTreeSet};

use super::definition::{Definition, Definitions};
use super::name::list;
use super::record::{Record, Status};
use super::state::{aside, is_aside};
use super::{InstanceName, Layers};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};

/// Whose objects a base takes over.
#[derive(Clone, Default)]
pub(crate) enum Donor {
    /// Those that only one instance has.
    #[default]
    Sole,
    Named(InstanceName),
    Nobody,
}

/// What changes hands when one instance is brought to a new definition.
#[derive(Default)]
pub(super) struct Handover {
    gifts: Vec<Gift>,
    /// The instances that have objects which the base does not take, by block.
    kept: BTreeMap<String, Vec<InstanceName>>,
}

struct Gift {
    giver: Record,
    blocks: BTreeSet<String>,
    /// The base has these objects already, from a handover that was cut short.
    is_leftover: bool,
}

/// A base on its way to `definition`, with the instances on either side of it.
pub(super) struct Receiver<'a> {
    pub record: &'a Record,
    pub definition: &'a Definition,
    pub below: &'a [Record],
    pub above: &'a [Record],
}

impl Handover {
    pub fn find(base: &Receiver, published: &Definitions, donor: &Donor) -> Result<Self, Diagnostics> {
        let mut handover = Self::default();
        if base.above.is_empty() && !matches!(donor, Donor::Named(_)) {
            return Ok(handover);
        }
        let claims = &base.definition.claims()? - &claims_of(base.below)?;
        let held = base.record.state.managed_blocks();
        let settled = match (donor, base.record.status) {
            (Donor::Sole | Donor::Nobody, Status::Alive) => &held | &base.record.definition.claims()?,
            _ => held,
        };
        let incoming = &claims - &settled;
        let stays_above = |record: &&Record| {
            let ancestors = published.find(&record.name.layer).map(|layer| published.ancestors(layer));
            ancestors.is_none_or(|all| all.iter().any(|layer| layer.name == base.definition.name))
        };
        let holders: Vec<_> = base.above.iter().filter(stays_above).collect();
        let holdings: Vec<_> = holders.iter().map(|it| &it.state.managed_blocks() & &incoming).collect();

        for (&holder, holding) in holders.iter().zip(&holdings) {
            let (taken, kept): (BTreeSet<_>, _) = holding.iter().cloned().partition(|block| match donor {
                Donor::Sole => holdings.iter().filter(|other| other.contains(block)).count() == 1,
                Donor::Named(name) => *name == holder.name,
                Donor::Nobody => false,
            });
            for block in kept {
                handover.kept.entry(block).or_default().push(holder.name.clone());
            }
            let leftovers = holder.state.clone().forget_twins(&claims, &base.record.state);
            if !taken.is_empty() || !leftovers.is_empty() {
                let is_leftover = taken.is_empty();
                handover.gifts.push(Gift { giver: holder.clone(), blocks: &taken | &leftovers, is_leftover });
            }
        }
        match donor {
            Donor::Named(name) if !handover.givers().any(|giver| giver == name) => {
                let message = format!("{name} has nothing that {} could take over", base.record.name);
                let note = "it has to sit on that instance, and have a resource that the instance lacks";
                Err(Diagnostic::error(message).note(note).into())
            }
            _ => Ok(handover),
        }
    }

    pub fn givers(&self) -> impl Iterator<Item = &InstanceName> {
        self.gifts.iter().map(|gift| &gift.giver.name)
    }

    pub fn takes_anything(&self) -> bool {
        self.gifts.iter().any(|gift| !gift.is_leftover)
    }

    /// Stores the state that a giver's last apply may have left. The givers must be locked.
    pub fn recover(&mut self, layers: &Layers) -> Result<()> {
        self.gifts.iter_mut().try_for_each(|gift| layers.recover(&mut gift.giver))
    }

    /// Adds the objects to `base` in memory, with the values of the variables that came down with them.
    pub fn lend_to(&self, base: &mut Record, below: &[Record]) {
        for Gift { giver, blocks, .. } in self.gifts.iter().filter(|gift| !gift.is_leftover) {
            let wanted = blocks - &base.state.managed_blocks();
            let resources = giver.state.managed().filter(|resource| wanted.contains(&resource.block()));
            base.state.resources.extend(resources.cloned());
            base.withheld.extend(giver.withheld.iter().cloned());
            for (name, variable) in &giver.variables {
                if !below.iter().any(|ancestor| ancestor.variables.contains_key(name)) {
                    base.variables.entry(name.clone()).or_insert_with(|| variable.clone());
                }
            }
        }
    }

    /// What whoever approves the plan of `base` has to know.
    pub fn warnings(&self, base: &InstanceName) -> Vec<Diagnostic> {
        let taken =
            self.gifts.iter().filter(|gift| !gift.is_leftover).map(|Gift { giver, blocks, .. }| {
                Diagnostic::warning(format!("{base} takes over {} from {}", list(blocks), giver.name))
                    .note("the plan starts from those objects, which everyone on the base will share")
                    .hint("with `--take-from none` the base makes its own")
            });
        let kept = self.kept.iter().map(|(block, holders)| {
            let warning =
                Diagnostic::warning(format!("{base} does not take over {block} from {}", list(holders)))
                    .note("their objects are destroyed at their next refresh");
            if self.gifts.iter().any(|gift| gift.blocks.contains(block)) {
                return warning;
            }
            let InstanceName { layer, id } = &holders[0];
            warning.hint(format!("`--take-from {layer}={id}` gives the base the object of that instance"))
        });
        taken.chain(kept).collect()
    }

    /// Stores the change of owner. Between any two writes every object is in a record, and one that is in
    /// two is in a base of the other, where [`set_aside`] recognizes it.
    pub fn commit(self, layers: &Layers, base: &mut Record) -> Result<()> {
        let mut gifts = self.gifts;
        if gifts.is_empty() {
            return Ok(());
        }
        base.status = Status::Faulty;
        if base.version.is_none() {
            let lent = std::mem::take(&mut base.state);
            layers.save_record(base)?;
            base.state = lent;
            for Gift { giver, .. } in &mut gifts {
                giver.bases.push(base.name.clone());
                layers.save_record(giver)?;
            }
        }
        layers.save_record(base)?;
        gifts.iter_mut().try_for_each(|Gift { giver, blocks, .. }| {
            giver.state.forget_twins(blocks, &base.state);
            layers.save_record(giver).map_err(|error| {
                error.hint(format!("nothing is lost; run {} again", base.name.command("refresh")))
            })
        })
    }
}

fn claims_of(records: &[Record]) -> Result<BTreeSet<String>, Diagnostics> {
    let mut claims = BTreeSet::new();
    for record in records {
        claims.extend(record.definition.claims()?.into_iter().chain(record.state.managed_blocks()));
    }
    Ok(claims)
}

/// Gives another address to each object of `record` whose own has gone to a base, so that a plan can destroy it.
/// An object that the base has too is forgotten instead, and its block is returned.
pub(super) fn set_aside(record: &mut Record, bases: &[Record]) -> Result<BTreeSet<String>, Diagnostics> {
    let (held, layer) = (record.state.managed_blocks(), &record.name.layer);
    let overtaken = &held & &claims_of(bases)?;
    let copies = held.iter().filter(|it| overtaken.contains(*it) || is_aside(it, layer)).cloned().collect();
    let forgotten = bases.iter().flat_map(|base| record.state.forget_twins(&copies, &base.state)).collect();
    for block in overtaken.iter().filter(|block| !held.contains(&aside(block, layer))) {
        record.state.rename(block, &aside(block, layer));
    }
    Ok(forgotten)
}

/// Refuses to refresh `record` ahead of a base that could take over its objects: the plan would destroy them.
pub(super) fn check_bases_come_first(
    record: &Record,
    bases: &[Record],
    published: &Definitions,
) -> Result<(), Diagnostics> {
    let waiting = &record.state.managed_blocks() - &claims_of(bases)?;
    for base in bases {
        let Some(definition) = published.find(&base.name.layer) else { continue };
        let moved = &waiting & &definition.claims()?;
        if !moved.is_empty() {
            let (name, layer) = (&record.name, &base.name.layer);
            return Err(Diagnostic::error(format!("{name} has {}, which is now in `{layer}`", list(moved)))
                .note(format!("{} has not been refreshed since", base.name))
                .hint(format!("run {} first", base.name.command("refresh")))
                .into());
        }
    }
    Ok(())
}

impl Layers<'_> {
    /// [`set_aside`], with a word on what it forgets.
    pub(super) fn give_way(&self, record: &mut Record, bases: &[Record]) -> Result<(), Diagnostics> {
        let forgotten = set_aside(record, bases)?;
        if !forgotten.is_empty() {
            let message = format!("{} lets go of {} without destroying it", record.name, list(forgotten));
            self.warn(Diagnostic::warning(message).note("a base has an object with the same id"));
        }
        Ok(())
    }
}
