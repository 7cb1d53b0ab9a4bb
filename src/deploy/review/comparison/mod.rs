//! Tells whether a new plan is within the reviewed one, and how it differs if not.
//!
//! [`pairing`] finds the reviewed change for each new one, and [`rules`] compares the two in all but their secrets. The
//! secrets come last, since their hashes are slow to check: first all at once, and one by one only if that fails.

mod pairing;
mod rules;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use self::pairing::{ChangePair, ReviewedChange, pair_up};
use self::rules::{ChangeMatch, MatchRules};
use super::change_hash::ChangeSecrets;
use super::changes::Attribute;
use super::from_plan::{ChangeMasker, ObjectKind};
use super::mask::ValueMasker;
use super::raw::RawChange;
use super::render::plain_lines;
use super::{Action, ChangeHasher, Changes, RawChanges, Volatile};
use crate::analysis::terraform::{MASK, Secrets, address};
use crate::base::diagnostic::printable;
use crate::base::files::Memo;

/// The most changes with other secrets that a refusal names. It looks no further, since each look is slow.
const MOST_SECRET_DIFFERENCES: usize = 5;

/// The most values that a refusal suggests for `volatile`. If more differ, the cause is another.
const MOST_SUGGESTED: usize = 3;

/// The ways in which a new plan may fall short of the reviewed one.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tolerance {
    /// Whether an earlier apply of this review stopped half way. What is left must end in the reviewed values.
    pub is_retry: bool,
    /// Whether the review rested on unknown outputs of another stack. Where a change does, less may happen.
    pub is_preview: bool,
}

/// Masked lines that tell how `now` differs from the review. There are none if it is within the review.
pub(crate) fn differences(
    reviewed: &Changes,
    now: &RawChanges,
    tolerance: &Tolerance,
    secrets: &Secrets,
    hasher: &ChangeHasher,
) -> Vec<String> {
    let hashes = &reviewed.hashes;
    let mut comparison = Comparison {
        rules: MatchRules { tolerance: *tolerance, hasher, checked: Memo::default() },
        mask: ValueMasker::new(secrets),
        lines: Vec::new(),
        matching: Vec::new(),
        has_all_changes: true,
        volatile: BTreeSet::new(),
    };
    for (changes, hashes, now, object_kind) in [
        (&reviewed.resources, &hashes.resources, &now.resources, ObjectKind::Resource),
        (&reviewed.outputs, &hashes.outputs, &now.outputs, ObjectKind::Output),
        (&reviewed.actions, &hashes.actions, &now.actions, ObjectKind::Resource),
        (&reviewed.reads, &hashes.reads, &now.reads, ObjectKind::Resource),
    ] {
        if changes.len() != hashes.len() {
            return vec!["the review lacks the hashes by which its changes are known again".to_owned()];
        }
        for pair in pair_up(&ReviewedChange::all(changes, hashes), now, tolerance, hasher) {
            comparison.compare(pair, object_kind);
        }
    }
    if comparison.lines.is_empty() {
        comparison.compare_secrets(hashes.all_secrets.as_deref());
    }
    if (1..=MOST_SUGGESTED).contains(&comparison.volatile.len()) {
        let entries: Vec<_> = comparison.volatile.iter().map(|entry| format!("{entry:?}")).collect();
        let setting = format!("volatile = [{}]", entries.join(", "));
        comparison.lines.push(format!(
            "if such a value is new in every plan, say so in terrace.hcl: terraform {{ {setting} }}"
        ));
    }
    comparison.lines.iter().map(|line| printable(line).into_owned()).collect()
}

impl RawChanges {
    /// The resources that are destroyed or replaced, or have an action that terrace does not know, but for the
    /// half-made objects that a retry replaces to finish a reviewed create. An address may hold a secret.
    pub fn needing_consent_beyond(
        &self,
        reviewed: &Changes,
        tolerance: &Tolerance,
        hasher: &ChangeHasher,
    ) -> Vec<String> {
        let reviewed = ReviewedChange::all(&reviewed.resources, &reviewed.hashes.resources);
        let mut addresses = Vec::new();
        for pair in pair_up(&reviewed, &self.resources, tolerance, hasher) {
            let (now, was_create) = match pair {
                ChangePair::Both(reviewed, now) => (now, reviewed.change.action == Action::Create),
                ChangePair::New(now) | ChangePair::NewAmongHidden(now) => (now, false),
                ChangePair::Missing(_) => continue,
            };
            let finishes_create = tolerance.is_retry && was_create && rules::removes_half_made_object(now);
            if now.action.needs_consent() && !finishes_create {
                addresses.push(now.full_address());
            }
        }
        addresses
    }
}

/// The state of one call of [`differences`].
struct Comparison<'a> {
    rules: MatchRules<'a>,
    mask: ValueMasker<'a>,
    /// The differences found so far, as lines for the user.
    lines: Vec<String>,
    /// The changes that are the reviewed ones in all but their secrets, which are checked last.
    matching: Vec<(ReviewedChange<'a>, ObjectKind, ChangeMatch)>,
    /// Whether each reviewed change has been found in the new plan.
    has_all_changes: bool,
    /// The entries of a `volatile` setting that would allow the differences in values.
    volatile: BTreeSet<String>,
}

impl<'a> Comparison<'a> {
    /// Compares one pair in all but its secrets, and reports a difference that is not tolerated.
    fn compare(&mut self, pair: ChangePair<'a>, object_kind: ObjectKind) {
        match pair {
            ChangePair::Both(reviewed, now) => match self.rules.match_change(reviewed, now, object_kind) {
                Some(matched) => self.matching.push((reviewed, object_kind, matched)),
                None => self.report_other_change(reviewed, now, object_kind),
            },
            // What such a read leaves unknown is found in the changes that use it.
            ChangePair::New(now) | ChangePair::NewAmongHidden(now) if now.action == Action::Read => {}
            ChangePair::New(now) => self.report_new_change(now, object_kind),
            ChangePair::NewAmongHidden(now) => {
                let address = address::with_string_keys(&now.address, |_| MASK.to_owned());
                self.report_new_change(&RawChange { address, ..now.clone() }, object_kind);
            }
            ChangePair::Missing(reviewed) => {
                self.has_all_changes = false;
                if !self.rules.may_be_missing(reviewed) {
                    let heading = plain_lines(reviewed.change, object_kind).swap_remove(0);
                    self.lines.push(format!("no longer planned: {heading}"));
                }
            }
        }
    }

    /// Checks the secrets of the matching changes: against `all_secrets` if none is missing, and otherwise one by one.
    fn compare_secrets(&mut self, all_secrets: Option<&str>) {
        let matching = std::mem::take(&mut self.matching);
        let all = ChangeSecrets::of_all(matching.iter().map(|(_, _, matched)| &matched.secrets));
        if self.has_all_changes && all_secrets.is_some_and(|hash| self.rules.hasher.matches_bytes(hash, &all))
        {
            return;
        }
        for (reviewed, object_kind, matched) in matching {
            if self.lines.len() < MOST_SECRET_DIFFERENCES && !self.rules.has_secrets_of(reviewed, &matched) {
                self.report_other_secret(reviewed, object_kind);
            }
        }
    }

    /// Reports that a change differs from the reviewed one only in a secret.
    fn report_other_secret(&mut self, reviewed: ReviewedChange, object_kind: ObjectKind) {
        let hidden = || reviewed.change.attributes.iter().filter(|it| it.after.to_string().contains(MASK));
        let paths: Vec<_> =
            hidden().map(|attribute| &*attribute.path).filter(|path| !path.is_empty()).collect();
        let paths_text =
            if paths.is_empty() { String::new() } else { format!(", as in {}", paths.join(" or ")) };
        self.lines.push(format!(
            "{} has another sensitive value than was reviewed{paths_text}",
            reviewed.change.address
        ));
        self.note_volatile(reviewed, object_kind, hidden());
    }

    /// Reports a change that the review does not have.
    fn report_new_change(&mut self, now: &RawChange, object_kind: ObjectKind) {
        let shown =
            ChangeMasker { mask: self.mask, volatile: &Volatile::default(), object_kind }.mask_change(now);
        self.report("not in the review:", plain_lines(&shown, object_kind));
    }

    /// Reports that `now` differs from `reviewed`, and shows both, with all hidden that the review hid.
    fn report_other_change(&mut self, reviewed: ReviewedChange, now: &RawChange, object_kind: ObjectKind) {
        // The plan may have known secrets of other stacks, which this run does not.
        let mut now = now.clone();
        reviewed.hash.hide_secret_parts(&mut now);
        let mut shown =
            ChangeMasker { mask: self.mask, volatile: &Volatile::default(), object_kind }.mask_change(&now);
        if reviewed.hash.secret_identity.is_some() {
            shown.address.clone_from(&reviewed.change.address);
        }
        let reviewed_lines = plain_lines(reviewed.change, object_kind);
        let lines = plain_lines(&shown, object_kind);
        if reviewed_lines == lines {
            self.lines
                .push(format!("{} has other values than were reviewed, among those that it keeps", lines[0]));
        } else {
            self.report("reviewed:", reviewed_lines);
            self.report("now:", lines);
            if shown.action == reviewed.change.action {
                let was: FxHashMap<_, _> =
                    reviewed.change.attributes.iter().map(|it| (&it.path, it)).collect();
                let is_other = |now: &&Attribute| {
                    was.get(&now.path)
                        .is_some_and(|was| !was.unknown && was.before == now.before && was.after != now.after)
                };
                self.note_volatile(reviewed, object_kind, shown.attributes.iter().filter(is_other));
            }
        }
    }

    /// Notes the entries of `volatile` that would let these attributes differ.
    fn note_volatile<'t>(
        &mut self,
        reviewed: ReviewedChange,
        object_kind: ObjectKind,
        attributes: impl Iterator<Item = &'t Attribute>,
    ) {
        let block = address::without_keys(&reviewed.change.address);
        for attribute in attributes {
            // A setting can name neither an entry by its name, nor a part of a string.
            let ends: &[char] = if attribute.in_json { &['.', '['] } else { &['['] };
            let path = attribute.path.split(ends).next().unwrap_or_default();
            self.volatile.insert(match object_kind {
                ObjectKind::Output => format!("output.{block}:value"),
                ObjectKind::Resource => format!("{block}:{path}"),
            });
        }
    }

    /// Adds `lines` to the differences, indented below `heading`.
    fn report(&mut self, heading: &str, lines: Vec<String>) {
        self.lines.push(heading.to_owned());
        self.lines.extend(lines.into_iter().map(|line| format!("  {line}")));
    }
}
