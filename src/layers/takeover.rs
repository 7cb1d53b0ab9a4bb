//! Lets a base take over the resources that have moved down into its layer from a layer above.
//!
//! A base has one object where each instance above may have had its own. It takes over those of one instance. The
//! others set theirs aside under another address, and destroy them at their next refresh or kill.

use std::collections::{BTreeMap, BTreeSet};

use super::definition::{Definition, Definitions};
use super::name::list;
use super::record::{InstanceRecord, InstanceStatus};
use super::state::{is_set_aside_name, set_aside_name};
use super::{InstanceName, Layers};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};

/// The choice of the instance whose objects a base takes over, from `--take-from`.
#[derive(Clone, Default)]
pub(crate) enum TakeFrom {
    /// Take over each block that exactly one instance has objects of.
    #[default]
    Sole,
    /// Take over the objects of this instance.
    Named(InstanceName),
    /// Take over nothing: the base creates its own objects.
    Nobody,
}

/// The objects that one base takes over when it is brought to a new definition.
#[derive(Default)]
pub(super) struct Takeover {
    transfers: Vec<Transfer>,
    /// The instances that have objects which the base does not take, by block.
    kept: BTreeMap<String, Vec<InstanceName>>,
}

/// The blocks whose objects go from one instance to the base.
struct Transfer {
    previous_owner: InstanceRecord,
    blocks: BTreeSet<String>,
    /// Whether the base has these objects already, from a takeover that was cut short.
    is_leftover: bool,
}

/// A base that is about to get `definition`, with its own bases (`below`) and its dependants (`above`).
pub(super) struct ReceivingBase<'a> {
    pub record: &'a InstanceRecord,
    pub definition: &'a Definition,
    pub below: &'a [InstanceRecord],
    pub above: &'a [InstanceRecord],
}

impl Takeover {
    /// Works out what `base` takes over from the instances above it.
    ///
    /// The incoming blocks are those that the new definition claims and that neither a lower base nor this one has
    /// yet. `take_from` decides whose objects of them are taken. Objects that both the base and an instance hold are
    /// left over from an interrupted takeover, and only need removing from that instance.
    pub fn find(
        base: &ReceivingBase,
        published: &Definitions,
        take_from: &TakeFrom,
    ) -> Result<Self, Diagnostics> {
        let mut takeover = Self::default();
        if base.above.is_empty() && !matches!(take_from, TakeFrom::Named(_)) {
            return Ok(takeover);
        }
        let claims = &base.definition.claims()? - &claims_of(base.below)?;
        let held = base.record.state.managed_blocks();
        let already_owned = match (take_from, base.record.status) {
            (TakeFrom::Sole | TakeFrom::Nobody, InstanceStatus::Alive) => {
                &held | &base.record.definition.claims()?
            }
            _ => held,
        };
        let incoming = &claims - &already_owned;
        let stays_above = |record: &&InstanceRecord| {
            let ancestors = published.find(&record.name.layer).map(|layer| published.ancestors(layer));
            ancestors.is_none_or(|all| all.iter().any(|layer| layer.name == base.definition.name))
        };
        let holders: Vec<_> = base.above.iter().filter(stays_above).collect();
        let holdings: Vec<_> = holders.iter().map(|it| &it.state.managed_blocks() & &incoming).collect();

        for (&holder, holding) in holders.iter().zip(&holdings) {
            let (taken, kept): (BTreeSet<_>, _) =
                holding.iter().cloned().partition(|block| match take_from {
                    TakeFrom::Sole => holdings.iter().filter(|other| other.contains(block)).count() == 1,
                    TakeFrom::Named(name) => *name == holder.name,
                    TakeFrom::Nobody => false,
                });
            for block in kept {
                takeover.kept.entry(block).or_default().push(holder.name.clone());
            }
            let leftovers = holder.state.clone().forget_shared_objects(&claims, &base.record.state);
            if !taken.is_empty() || !leftovers.is_empty() {
                let is_leftover = taken.is_empty();
                takeover.transfers.push(Transfer {
                    previous_owner: holder.clone(),
                    blocks: &taken | &leftovers,
                    is_leftover,
                });
            }
        }
        match take_from {
            TakeFrom::Named(name)
                if !takeover.previous_owners().any(|previous_owner| previous_owner == name) =>
            {
                let message = format!("{name} has nothing that {} could take over", base.record.name);
                let note = "it has to sit on that instance, and have a resource that the instance lacks";
                Err(Diagnostic::error(message).note(note).into())
            }
            _ => Ok(takeover),
        }
    }

    /// The instances whose records change, and which must therefore be locked.
    pub fn previous_owners(&self) -> impl Iterator<Item = &InstanceName> {
        self.transfers.iter().map(|transfer| &transfer.previous_owner.name)
    }

    /// Whether the base gains any object.
    pub fn takes_anything(&self) -> bool {
        self.transfers.iter().any(|transfer| !transfer.is_leftover)
    }

    /// Stores the state that an unfinished apply of a previous owner may have left. They must all be locked.
    pub fn recover(&mut self, layers: &Layers) -> Result<()> {
        for transfer in &mut self.transfers {
            layers.recover(&mut transfer.previous_owner)?;
        }
        Ok(())
    }

    /// Adds the objects to `base` in memory, with the values of the variables that came down with them.
    pub fn add_to(&self, base: &mut InstanceRecord, below: &[InstanceRecord]) {
        for Transfer { previous_owner, blocks, .. } in
            self.transfers.iter().filter(|transfer| !transfer.is_leftover)
        {
            let wanted = blocks - &base.state.managed_blocks();
            let resources =
                previous_owner.state.managed().filter(|resource| wanted.contains(&resource.block()));
            base.state.resources.extend(resources.cloned());
            base.withheld.extend(previous_owner.withheld.iter().cloned());
            for (name, variable) in &previous_owner.variables {
                if !below.iter().any(|ancestor| ancestor.variables.contains_key(name)) {
                    base.variables.entry(name.clone()).or_insert_with(|| variable.clone());
                }
            }
        }
    }

    /// The warnings to show with the plan of `base`: what it takes over, and what it leaves to be destroyed.
    pub fn warnings(&self, base: &InstanceName) -> Vec<Diagnostic> {
        let taken = self.transfers.iter().filter(|transfer| !transfer.is_leftover).map(
            |Transfer { previous_owner, blocks, .. }| {
                Diagnostic::warning(format!(
                    "{base} takes over {} from {}",
                    list(blocks),
                    previous_owner.name
                ))
                .note("the plan starts from those objects, which everyone on the base will share")
                .hint("with `--take-from none` the base makes its own")
            },
        );
        let kept = self.kept.iter().map(|(block, holders)| {
            let warning =
                Diagnostic::warning(format!("{base} does not take over {block} from {}", list(holders)))
                    .note("their objects are destroyed at their next refresh");
            if self.transfers.iter().any(|transfer| transfer.blocks.contains(block)) {
                return warning;
            }
            let InstanceName { layer, id } = &holders[0];
            warning.hint(format!("`--take-from {layer}={id}` gives the base the object of that instance"))
        });
        taken.chain(kept).collect()
    }

    /// Stores the change of owner. Between any two writes every object is in a record, and one that is in
    /// two is in a base of the other, where [`set_aside`] recognizes it.
    pub fn commit(self, layers: &Layers, base: &mut InstanceRecord) -> Result<()> {
        let mut transfers = self.transfers;
        if transfers.is_empty() {
            return Ok(());
        }
        base.status = InstanceStatus::Faulty;
        if base.version.is_none() {
            let with_taken_objects = std::mem::take(&mut base.state);
            layers.save_record(base)?;
            base.state = with_taken_objects;
            for Transfer { previous_owner, .. } in &mut transfers {
                previous_owner.bases.push(base.name.clone());
                layers.save_record(previous_owner)?;
            }
        }
        layers.save_record(base)?;
        for Transfer { previous_owner, blocks, .. } in &mut transfers {
            previous_owner.state.forget_shared_objects(blocks, &base.state);
            layers.save_record(previous_owner).map_err(|error| {
                error.hint(format!("nothing is lost; run {} again", base.name.command("refresh")))
            })?;
        }
        Ok(())
    }
}

/// The blocks that `records` claim by their definitions or have objects of.
fn claims_of(records: &[InstanceRecord]) -> Result<BTreeSet<String>, Diagnostics> {
    let mut claims = BTreeSet::new();
    for record in records {
        claims.extend(record.definition.claims()?.into_iter().chain(record.state.managed_blocks()));
    }
    Ok(claims)
}

/// Renames each block of `record`'s state whose address has gone to a base, so that a plan can destroy its objects. An
/// object that a base has too is forgotten instead. Returns the blocks of the forgotten objects.
pub(super) fn set_aside(
    record: &mut InstanceRecord,
    bases: &[InstanceRecord],
) -> Result<BTreeSet<String>, Diagnostics> {
    let held = record.state.managed_blocks();
    let layer = &record.name.layer;
    let overtaken = &held & &claims_of(bases)?;
    let copies =
        held.iter().filter(|it| overtaken.contains(*it) || is_set_aside_name(it, layer)).cloned().collect();
    let forgotten =
        bases.iter().flat_map(|base| record.state.forget_shared_objects(&copies, &base.state)).collect();
    for block in overtaken.iter().filter(|block| !held.contains(&set_aside_name(block, layer))) {
        record.state.rename(block, &set_aside_name(block, layer));
    }
    Ok(forgotten)
}

/// Refuses to refresh `record` ahead of a base that could take over its objects: the plan would destroy them.
pub(super) fn check_bases_come_first(
    record: &InstanceRecord,
    bases: &[InstanceRecord],
    published: &Definitions,
) -> Result<(), Diagnostics> {
    let waiting = &record.state.managed_blocks() - &claims_of(bases)?;
    for base in bases {
        let Some(definition) = published.find(&base.name.layer) else { continue };
        let moved = &waiting & &definition.claims()?;
        if !moved.is_empty() {
            let name = &record.name;
            let layer = &base.name.layer;
            return Err(Diagnostic::error(format!("{name} has {}, which is now in `{layer}`", list(moved)))
                .note(format!("{} has not been refreshed since", base.name))
                .hint(format!("run {} first", base.name.command("refresh")))
                .into());
        }
    }
    Ok(())
}

impl Layers<'_> {
    /// Calls [`set_aside`], and warns of the objects that it forgets.
    pub(super) fn set_aside_and_warn(
        &self,
        record: &mut InstanceRecord,
        bases: &[InstanceRecord],
    ) -> Result<(), Diagnostics> {
        let forgotten = set_aside(record, bases)?;
        if !forgotten.is_empty() {
            let message = format!("{} lets go of {} without destroying it", record.name, list(forgotten));
            self.warn(Diagnostic::warning(message).note("a base has an object with the same id"));
        }
        Ok(())
    }
}
