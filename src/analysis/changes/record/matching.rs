//! Finds the record's entry for each deployment, although stacks move and deployments are renamed.
//!
//! Each rule turns an identity into a key, and matches a deployment with an entry that has the same key. The rules are
//! tried from the strongest to the weakest, and each sees only what the earlier ones have left unmatched.

use rustc_hash::FxHashMap;

use super::{Entry, Identity};

/// The parts of an identity that one rule compares. A part that the rule ignores is `None`.
#[derive(Default, PartialEq, Eq, Hash)]
struct MatchKey<'a> {
    deployment: Option<&'a str>,
    stack: Option<&'a str>,
    state: Option<&'a str>,
    id: Option<&'a str>,
}

/// Gives the key of an identity, or `None` if the rule does not apply to it.
type Rule = for<'a> fn(&'a Identity) -> Option<MatchKey<'a>>;

/// The rules, with the strongest evidence first.
const RULES: [Rule; 7] = [
    same_path_and_state,
    same_state,
    same_id,
    same_path_and_id,
    same_path,
    same_state_under_another_name,
    same_file_under_another_name,
];

fn same_path_and_state(it: &Identity) -> Option<MatchKey<'_>> {
    Some(MatchKey { state: it.state.as_deref(), ..same_path(it)? })
}

fn same_state(it: &Identity) -> Option<MatchKey<'_>> {
    Some(MatchKey {
        deployment: it.deployment.as_deref(),
        state: Some(it.state.as_deref()?),
        ..MatchKey::default()
    })
}

fn same_id(it: &Identity) -> Option<MatchKey<'_>> {
    Some(MatchKey {
        deployment: it.deployment.as_deref(),
        id: Some(it.id.as_deref()?),
        ..MatchKey::default()
    })
}

fn same_path_and_id(it: &Identity) -> Option<MatchKey<'_>> {
    Some(MatchKey { id: it.id.as_deref(), ..same_path(it)? })
}

fn same_path(it: &Identity) -> Option<MatchKey<'_>> {
    Some(MatchKey { deployment: it.deployment.as_deref(), stack: Some(&it.stack), ..MatchKey::default() })
}

/// Matches a deployment that has been renamed and has kept its state.
fn same_state_under_another_name(it: &Identity) -> Option<MatchKey<'_>> {
    Some(MatchKey { state: Some(it.state.as_deref()?), ..MatchKey::default() })
}

/// Matches a stack whose state is a file of its own, and that has got its first deployment.
fn same_file_under_another_name(it: &Identity) -> Option<MatchKey<'_>> {
    if it.state.is_some() || it.workspace.is_some() {
        return None;
    }
    Some(MatchKey { stack: Some(&it.stack), ..MatchKey::default() })
}

/// For each of the `existing` deployments, the position in `entries` of its entry. No entry is given twice.
pub(crate) fn find_entries(entries: &[&Entry], existing: &[Identity]) -> Vec<Option<usize>> {
    let mut found = vec![None; existing.len()];
    let mut is_taken = vec![false; entries.len()];
    for (number, rule) in RULES.into_iter().enumerate() {
        let is_last_rule = number + 1 == RULES.len();
        let mut free: FxHashMap<_, Vec<usize>> = FxHashMap::default();
        for (position, entry) in entries.iter().enumerate() {
            // Two named deployments whose states only a run can tell are not one under two names.
            let is_excluded = is_taken[position] || (is_last_rule && entry.identity.deployment.is_some());
            if !is_excluded && let Some(key) = rule(&entry.identity) {
                free.entry(key).or_default().push(position);
            }
        }
        for (identity, found) in existing.iter().zip(&mut found).filter(|(_, found)| found.is_none()) {
            let Some(candidates) = rule(identity).and_then(|key| free.get_mut(&key)) else { continue };
            if let Some(best) = in_variant_of(identity, candidates.iter().map(|&position| entries[position]))
            {
                let position = candidates.swap_remove(best);
                is_taken[position] = true;
                *found = Some(position);
            }
        }
    }
    found
}

/// The position among `candidates` of the entry that was applied in the variant that `identity` has.
fn in_variant_of<'e>(
    identity: &Identity,
    candidates: impl Iterator<Item = &'e Entry> + Clone,
) -> Option<usize> {
    let wanted = &identity.variant;
    let exact = candidates.clone().position(|entry| entry.identity.variant == *wanted);
    // An entry that was seeded, or written before variants were kept, holds for whichever is in use.
    let for_any_variant = || {
        candidates.clone().position(|entry| entry.identity.variant.is_none() && entry.state_seen.is_none())
    };
    // Someone who is not given the pipeline's `-backend-config` means the one state that the stack has.
    let only = || {
        let alike = candidates.clone().enumerate();
        let mut alike = alike.filter(|(_, entry)| entry.identity.variant.workspace == wanted.workspace);
        let (number, _) = alike.next().filter(|_| wanted.backend.is_none())?;
        alike.next().is_none().then_some(number)
    };
    exact.or_else(for_any_variant).or_else(only)
}
