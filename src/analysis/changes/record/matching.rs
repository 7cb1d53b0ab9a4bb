//! Which entry of the record belongs to which deployment, although stacks move and deployments are renamed.

use rustc_hash::FxHashMap;

use super::{Entry, Identity};

/// The parts of an identity that one rule compares. It is `None` where the rule says nothing.
type Rule = for<'a> fn(&'a Identity) -> Option<[Option<&'a str>; 3]>;

/// The strongest evidence comes first.
const RULES: [Rule; 7] = [
    same_path_and_state,
    same_state,
    same_id,
    same_path_and_id,
    same_path,
    same_state_under_another_name,
    same_file_under_another_name,
];

fn same_path_and_state(it: &Identity) -> Option<[Option<&str>; 3]> {
    Some([it.deployment.as_deref(), Some(&it.stack), it.state.as_deref()])
}

fn same_state(it: &Identity) -> Option<[Option<&str>; 3]> {
    Some([it.deployment.as_deref(), Some(it.state.as_deref()?), None])
}

fn same_id(it: &Identity) -> Option<[Option<&str>; 3]> {
    Some([it.deployment.as_deref(), Some(it.id.as_deref()?), None])
}

fn same_path_and_id(it: &Identity) -> Option<[Option<&str>; 3]> {
    Some([it.deployment.as_deref(), Some(&it.stack), it.id.as_deref()])
}

fn same_path(it: &Identity) -> Option<[Option<&str>; 3]> {
    Some([it.deployment.as_deref(), Some(&it.stack), None])
}

fn same_state_under_another_name(it: &Identity) -> Option<[Option<&str>; 3]> {
    Some([None, Some(it.state.as_deref()?), None])
}

/// A stack whose state is a file of its own has got its first deployment.
fn same_file_under_another_name(it: &Identity) -> Option<[Option<&str>; 3]> {
    (it.state.is_none() && it.workspace.is_none()).then_some([None, Some(&it.stack), None])
}

/// For each of `living`, the position in `entries` of its entry. No entry is given twice.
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

/// The number of the candidate that was applied in the same variant as `identity` has now.
fn in_variant_of<'e>(
    identity: &Identity,
    candidates: impl Iterator<Item = &'e Entry> + Clone,
) -> Option<usize> {
    let wanted = &identity.variant;
    let exact = candidates.clone().position(|entry| entry.identity.variant == *wanted);
    // An entry that was seeded, or written before variants were kept, holds for whichever is in use.
    let open = || {
        candidates.clone().position(|entry| entry.identity.variant.is_none() && entry.state_seen.is_none())
    };
    // Someone who is not given the pipeline's `-backend-config` means the one state that the stack has.
    let only = || {
        let alike = candidates.clone().enumerate();
        let mut alike = alike.filter(|(_, entry)| entry.identity.variant.workspace == wanted.workspace);
        let (number, _) = alike.next().filter(|_| wanted.backend.is_none())?;
        alike.next().is_none().then_some(number)
    };
    exact.or_else(open).or_else(only)
}
