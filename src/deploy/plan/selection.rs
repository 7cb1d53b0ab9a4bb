//! Chooses what `plan` works on: the selected stacks, the removed ones, and the readers that a change may reach.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Scope;
use crate::analysis::changes::Analysis;
use crate::analysis::deployments::{DeploymentId, unmatched_members};
use crate::analysis::select::{Selection, Selector, Wanted};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::git::Repository;
use crate::deploy::operation::session::Session;

/// The deployments that one `plan` works on, in all of its shards.
pub(super) struct PlanSelection<'p> {
    /// The selection in the working tree, which includes the readers in `joined`.
    pub existing: Selection<'p>,
    /// The readers that are planned only if an output that they use changes.
    pub joined: FxHashSet<DeploymentId>,
    /// A selection in the project of each commit that has the code of a removed stack.
    pub removed: Vec<Selection<'p>>,
}

impl<'p> PlanSelection<'p> {
    /// Selects the stacks that `plan` works in, within `scope`.
    pub fn new(
        session: &Session<'p>,
        analysis: &Analysis<'p>,
        selector: &'p Selector,
        scope: Scope,
    ) -> Result<Self, Diagnostics> {
        let project = session.project;
        refuse_unmatched_members(session)?;
        let mut existing = match scope {
            Scope::Here => selector.select_here(project)?,
            Scope::Selection | Scope::Applied => selector.select_existing_in(analysis)?,
        };
        existing.share_dependencies(analysis);
        let wanted = &selector.criteria.wanted;
        let removed = match (scope, wanted) {
            (Scope::Here | Scope::Applied, _) => Vec::new(),
            (_, Wanted::Changed | Wanted::Deleted) => vec![selector.deleted_in(analysis, &existing.all)?],
            _ => selector.removed_by_record(analysis, &existing.all)?,
        };
        if matches!(wanted, Wanted::Deleted) {
            existing.chosen.clear();
        }
        if scope == Scope::Applied {
            let reasons = selector.pending_reasons(analysis, &existing.all, &existing.chosen)?;
            let mut reasons = reasons.into_iter();
            existing.chosen.retain(|_| reasons.next().flatten().is_none());
        }
        let mut joined = FxHashSet::default();
        let follows_changes =
            scope == Scope::Selection && matches!(wanted, Wanted::Changed | Wanted::Pending);
        if follows_changes && !session.arguments.is_partial() && !selector.criteria.dependencies.narrows() {
            joined = readers_within(&existing, &selector.candidates(&existing.all)?);
            existing.chosen.extend(&joined);
            existing.chosen.sort_unstable();
        }
        existing.all.refuse_any_shared_state(&existing.chosen)?;
        Ok(Self { existing, joined, removed })
    }

    /// For each stack that has moved without an id, the name of the entry that it takes over.
    pub fn inherited(&self) -> FxHashMap<String, String> {
        let moved = self.removed.iter().flat_map(|removed| &removed.moved);
        moved.map(|moved| (moved.successor.clone(), moved.name.clone())).collect()
    }
}

/// Fails if an entry in the `stacks` of a `deployment` block matches no stack.
///
/// A stack that a misspelt entry leaves out of its deployment would be planned in the default workspace.
fn refuse_unmatched_members(session: &Session) -> Result<(), Diagnostics> {
    let unmatched = unmatched_members(session.project);
    if unmatched.is_empty() || Repository::open(session.project.root()).is_sparse() {
        return Ok(());
    }
    let error = |entry: &crate::codegen::project::Reference| {
        Diagnostic::error(format!("{:?} matches no stack", entry.text))
            .at(&entry.span)
            .hint("correct it, or remove it")
    };
    Err(unmatched.into_iter().map(error).collect())
}

/// The `candidates` that read the outputs of a selected stack, directly or through each other, and are not selected.
fn readers_within(selection: &Selection, candidates: &[DeploymentId]) -> FxHashSet<DeploymentId> {
    let mut readers: FxHashMap<DeploymentId, Vec<DeploymentId>> = FxHashMap::default();
    for (dependency, owner) in selection.dependencies().edges().filter(|(it, _)| it.kind.passes_outputs()) {
        readers.entry(owner).or_default().push(dependency.reader);
    }
    let mut found = FxHashSet::default();
    let mut pending = selection.chosen.clone();
    while let Some(owner) = pending.pop() {
        for &reader in readers.get(&owner).into_iter().flatten() {
            let may_join =
                candidates.binary_search(&reader).is_ok() && !selection.has(&selection.all[reader]);
            if may_join && found.insert(reader) {
                pending.push(reader);
            }
        }
    }
    found
}
