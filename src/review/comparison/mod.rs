//! Whether a new plan is within the reviewed one, and how it differs if not.

mod pairing;
mod rules;
#[cfg(test)]
mod tests;

use self::pairing::{Pair, Reviewed, pair_up};
use self::rules::{Fit, Rules};
use super::describe::{Describer, Subject};
use super::mask::Mask;
use super::raw::RawChange;
use super::render::plain_lines;
use super::seal::ChangeSecrets;
use super::{Action, Changes, RawChanges, Sealer, Volatile};
use crate::terraform::{MASK, Secrets, address};

/// A refusal names this many changes whose secrets differ, and looks no further, since each look is slow.
const MOST_SECRET_DIFFERENCES: usize = 5;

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
        rules: Rules { allowed: *allowed, sealer },
        mask: Mask::new(secrets),
        lines: Vec::new(),
        fitting: Vec::new(),
        is_whole: true,
    };
    for (changes, seals, now, subject) in [
        (&reviewed.resources, &seals.resources, &now.resources, Subject::Resource),
        (&reviewed.outputs, &seals.outputs, &now.outputs, Subject::Output),
        (&reviewed.actions, &seals.actions, &now.actions, Subject::Resource),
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
    comparison.lines
}

impl RawChanges {
    /// Like [`Self::needing_consent`], without the half-made objects that a retry replaces to finish a reviewed create.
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
    fitting: Vec<(Reviewed<'a>, Fit)>,
    /// No reviewed change is missing.
    is_whole: bool,
}

impl<'a> Comparison<'a> {
    fn compare(&mut self, pair: Pair<'a>, subject: Subject) {
        match pair {
            Pair::Both(reviewed, now) => match self.rules.fit(reviewed, now) {
                Some(fit) => self.fitting.push((reviewed, fit)),
                None => self.report_other_change(reviewed, now, subject),
            },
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
        let sealer = self.rules.sealer;
        let all = ChangeSecrets::of_all(self.fitting.iter().map(|(_, fit)| &fit.secrets));
        if self.is_whole && all_secrets.is_some_and(|seal| sealer.is_seal_of(seal, &all)) {
            return;
        }
        let differing =
            self.fitting.iter().filter(|(reviewed, fit)| !self.rules.has_secrets_of(*reviewed, fit));
        for (reviewed, _) in differing.take(MOST_SECRET_DIFFERENCES) {
            let hidden = reviewed.change.attributes.iter().filter(|it| it.after.to_string().contains(MASK));
            let paths: Vec<_> = hidden.map(|it| &*it.path).filter(|path| !path.is_empty()).collect();
            let place =
                if paths.is_empty() { String::new() } else { format!(", such as {}", paths.join(" or ")) };
            let line =
                format!("{} has another sensitive value than was reviewed{place}", reviewed.change.address);
            self.lines.push(crate::diagnostic::printable(&line).into_owned());
        }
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
        }
    }

    fn report(&mut self, heading: &str, lines: Vec<String>) {
        self.lines.push(heading.to_owned());
        self.lines.extend(lines.into_iter().map(|line| format!("  {line}")));
    }
}
