//! Whether a new plan is within the reviewed one, and how it differs if not.

mod pairing;
mod rules;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use self::pairing::{Pair, Reviewed, pair_up};
use self::rules::{Fit, Rules};
use super::changes::Attribute;
use super::describe::{Describer, Subject};
use super::mask::Mask;
use super::raw::RawChange;
use super::render::plain_lines;
use super::seal::ChangeSecrets;
use super::{Action, Changes, RawChanges, Sealer, Volatile};
use crate::analysis::terraform::{MASK, Secrets, address};
use crate::base::diagnostic::printable;
use crate::base::files::Memo;

/// A refusal names this many changes whose secrets differ, and looks no further, since each look is slow.
const MOST_SECRET_DIFFERENCES: usize = 5;

/// More values than this do not differ because they are volatile.
const MOST_SUGGESTED: usize = 3;

/// The ways in which a new plan may fall short of the reviewed one.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Allowance {
    /// An earlier apply of this review stopped half way. What is left must end in the reviewed values.
    pub is_retry: bool,
    /// The review rested on unknown outputs of another stack. Where a change does, less may happen.
    pub is_preview: bool,
}

/// Masked lines that tell how `now` differs from the review. There are none if it is within the review.
pub(crate) fn differences(
    reviewed: &Changes,
    now: &RawChanges,
    allowed: &Allowance,
    secrets: &Secrets,
    sealer: &Sealer,
) -> Vec<String> {
    let seals = &reviewed.seals;
    let mut comparison = Comparison {
        rules: Rules { allowed: *allowed, sealer, checked: Memo::default() },
        mask: Mask::new(secrets),
        lines: Vec::new(),
        fitting: Vec::new(),
        is_whole: true,
        volatile: BTreeSet::new(),
    };
    for (changes, seals, now, subject) in [
        (&reviewed.resources, &seals.resources, &now.resources, Subject::Resource),
        (&reviewed.outputs, &seals.outputs, &now.outputs, Subject::Output),
        (&reviewed.actions, &seals.actions, &now.actions, Subject::Resource),
        (&reviewed.reads, &seals.reads, &now.reads, Subject::Resource),
    ] {
        if changes.len() != seals.len() {
            return vec!["the review lacks the hashes by which its changes are known again".to_owned()];
        }
        for pair in pair_up(&Reviewed::all(changes, seals), now, allowed, sealer) {
            comparison.compare(pair, subject);
        }
    }
    if comparison.lines.is_empty() {
        comparison.compare_secrets(seals.all_secrets.as_deref());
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
        allowed: &Allowance,
        sealer: &Sealer,
    ) -> Vec<String> {
        let reviewed = Reviewed::all(&reviewed.resources, &reviewed.seals.resources);
        let mut addresses = Vec::new();
        for pair in pair_up(&reviewed, &self.resources, allowed, sealer) {
            let (now, was_create) = match pair {
                Pair::Both(reviewed, now) => (now, reviewed.change.action == Action::Create),
                Pair::New(now) | Pair::NewAmongHidden(now) => (now, false),
                Pair::Missing(_) => continue,
            };
            let finishes_create = allowed.is_retry && was_create && rules::removes_half_made_object(now);
            if now.action.needs_consent() && !finishes_create {
                addresses.push(now.full_address());
            }
        }
        addresses
    }
}

struct Comparison<'a> {
    rules: Rules<'a>,
    mask: Mask<'a>,
    lines: Vec<String>,
    /// The changes that are the reviewed ones in all but their secrets, which are checked last.
    fitting: Vec<(Reviewed<'a>, Subject, Fit)>,
    /// No reviewed change is missing.
    is_whole: bool,
    /// The entries of a `volatile` setting that would allow the differences in values.
    volatile: BTreeSet<String>,
}

impl<'a> Comparison<'a> {
    fn compare(&mut self, pair: Pair<'a>, subject: Subject) {
        match pair {
            Pair::Both(reviewed, now) => match self.rules.fit(reviewed, now, subject) {
                Some(fit) => self.fitting.push((reviewed, subject, fit)),
                None => self.report_other_change(reviewed, now, subject),
            },
            // What such a read leaves unknown is found in the changes that use it.
            Pair::New(now) | Pair::NewAmongHidden(now) if now.action == Action::Read => {}
            Pair::New(now) => self.report_new_change(now, subject),
            Pair::NewAmongHidden(now) => {
                let address = address::with_string_keys(&now.address, |_| MASK.to_owned());
                self.report_new_change(&RawChange { address, ..now.clone() }, subject);
            }
            Pair::Missing(reviewed) => {
                self.is_whole = false;
                if !self.rules.may_be_missing(reviewed) {
                    let heading = plain_lines(reviewed.change, subject).swap_remove(0);
                    self.lines.push(format!("no longer planned: {heading}"));
                }
            }
        }
    }

    fn compare_secrets(&mut self, all_secrets: Option<&str>) {
        let fitting = std::mem::take(&mut self.fitting);
        let all = ChangeSecrets::of_all(fitting.iter().map(|(_, _, fit)| &fit.secrets));
        if self.is_whole && all_secrets.is_some_and(|seal| self.rules.sealer.is_seal_of(seal, &all)) {
            return;
        }
        for (reviewed, subject, fit) in fitting {
            if self.lines.len() < MOST_SECRET_DIFFERENCES && !self.rules.has_secrets_of(reviewed, &fit) {
                self.report_other_secret(reviewed, subject);
            }
        }
    }

    fn report_other_secret(&mut self, reviewed: Reviewed, subject: Subject) {
        let hidden = || reviewed.change.attributes.iter().filter(|it| it.after.to_string().contains(MASK));
        let paths: Vec<_> =
            hidden().map(|attribute| &*attribute.path).filter(|path| !path.is_empty()).collect();
        let place = if paths.is_empty() { String::new() } else { format!(", as in {}", paths.join(" or ")) };
        self.lines.push(format!(
            "{} has another sensitive value than was reviewed{place}",
            reviewed.change.address
        ));
        self.note_volatile(reviewed, subject, hidden());
    }

    fn report_new_change(&mut self, now: &RawChange, subject: Subject) {
        let shown = Describer { mask: self.mask, volatile: &Volatile::default(), subject }.describe(now);
        self.report("not in the review:", plain_lines(&shown, subject));
    }

    fn report_other_change(&mut self, reviewed: Reviewed, now: &RawChange, subject: Subject) {
        // The plan may have known secrets of other stacks, which this run does not.
        let mut now = now.clone();
        reviewed.seal.hide_secret_parts(&mut now);
        let mut shown = Describer { mask: self.mask, volatile: &Volatile::default(), subject }.describe(&now);
        if reviewed.seal.secret_identity.is_some() {
            shown.address.clone_from(&reviewed.change.address);
        }
        let reviewed_lines = plain_lines(reviewed.change, subject);
        let lines = plain_lines(&shown, subject);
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
                self.note_volatile(reviewed, subject, shown.attributes.iter().filter(is_other));
            }
        }
    }

    /// Notes the entries of `volatile` that would let these attributes differ.
    fn note_volatile<'t>(
        &mut self,
        reviewed: Reviewed,
        subject: Subject,
        attributes: impl Iterator<Item = &'t Attribute>,
    ) {
        let block = address::without_keys(&reviewed.change.address);
        for attribute in attributes {
            // A setting can name neither an entry by its name, nor a part of a string.
            let ends: &[char] = if attribute.in_json { &['.', '['] } else { &['['] };
            let path = attribute.path.split(ends).next().unwrap_or_default();
            self.volatile.insert(match subject {
                Subject::Output => format!("output.{block}:value"),
                Subject::Resource => format!("{block}:{path}"),
            });
        }
    }

    fn report(&mut self, heading: &str, lines: Vec<String>) {
        self.lines.push(heading.to_owned());
        self.lines.extend(lines.into_iter().map(|line| format!("  {line}")));
    }
}
