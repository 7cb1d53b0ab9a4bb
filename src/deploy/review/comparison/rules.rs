//! When one change of a new plan is within one change of the review.

use super::Allowance;
use super::pairing::Reviewed;
use crate::base::files::Memo;
use crate::deploy::review::describe::Subject;
use crate::deploy::review::pattern::{ListOrder, Matcher};
use crate::deploy::review::raw::{RawChange, Reason};
use crate::deploy::review::seal::{ChangeSecrets, id_hash, identity_digest, start_of};
use crate::deploy::review::{Action, Sealer};

pub(super) struct Rules<'a> {
    pub allowed: Allowance,
    pub sealer: &'a Sealer,
    /// Whether each slow seal is that of each secret.
    pub checked: Memo<(String, Vec<u8>), bool>,
}

/// A change that is within the review, if its secrets are the reviewed ones too.
pub(super) struct Fit {
    pub secrets: ChangeSecrets,
    compared: Compared,
}

/// The sides of a change that must be the reviewed ones.
enum Compared {
    StartAndEnd,
    End,
    /// It only removes an object that the reviewed change has set aside.
    Neither,
}

impl Rules<'_> {
    pub fn may_be_missing(&self, reviewed: Reviewed) -> bool {
        reviewed.change.action == Action::Read
            || self.allowed.is_retry
            || self.allowed.is_preview && reviewed.seal.rests_on_unknown
    }

    pub fn fit(&self, reviewed: Reviewed, now: &RawChange, subject: Subject) -> Option<Fit> {
        let seal = reviewed.seal;
        let identity = seal.secret_identity.as_ref().map(|_| identity_digest(&now.identity(), self.sealer));
        if self.removes_deposed_object(reviewed, now) {
            return Some(Fit { secrets: ChangeSecrets::default(), compared: Compared::Neither });
        }
        let order = if self.may_be_known_now() { ListOrder::MayChange } else { ListOrder::Fixed };
        let matcher = Matcher { sealer: self.sealer, order };
        let is_lesser = self.is_update_for_feared_replacement(reviewed, now);
        let end = if is_lesser {
            matcher.fit_changed_attributes(&seal.end, &now.after, &now.before)?
        } else {
            matcher.fit(&seal.end, &now.after)?
        };
        // A failed apply may have dropped an output whose value it could not work out.
        let restores_output = subject == Subject::Output
            && reviewed.change.action == Action::Update
            && now.action == Action::Create;
        if self.allowed.is_retry && (restores_output || self.goes_on_with(reviewed, now)) {
            let secrets = ChangeSecrets { identity, start: Vec::new(), end };
            return Some(Fit { secrets, compared: Compared::End });
        }
        let start = matcher.fit(&seal.start, &start_of(now))?;
        let fit = Fit { secrets: ChangeSecrets { identity, start, end }, compared: Compared::StartAndEnd };
        (is_lesser || has_same_action(reviewed, now)).then_some(fit)
    }

    /// The slow part of the comparison.
    pub fn has_secrets_of(&self, Reviewed { seal, .. }: Reviewed, fit: &Fit) -> bool {
        let holds = |seal: &Option<String>, secret: &[u8]| match seal {
            Some(seal) => {
                self.checked.get((seal.clone(), secret.to_vec()), || self.sealer.is_seal_of(seal, secret))
            }
            None => secret.is_empty(),
        };
        let secrets = &fit.secrets;
        let has_values = match fit.compared {
            Compared::Neither => true,
            Compared::StartAndEnd if !secrets.start.is_empty() => {
                holds(&seal.secret_start_and_end, &secrets.start_and_end())
            }
            Compared::StartAndEnd | Compared::End => holds(&seal.secret_end, secrets.end.as_flattened()),
        };
        has_values && secrets.identity.is_none_or(|identity| holds(&seal.secret_identity, &identity))
    }

    /// Whether an apply since the review may have settled values that were unknown in it.
    fn may_be_known_now(&self) -> bool {
        self.allowed.is_retry || self.allowed.is_preview
    }

    fn is_update_for_feared_replacement(&self, reviewed: Reviewed, now: &RawChange) -> bool {
        self.may_be_known_now()
            && reviewed.seal.rests_on_unknown
            && matches!(reviewed.change.action, Action::Replace | Action::ForgetAndCreate)
            && now.action == Action::Update
    }

    /// A replacement that creates first deposes the old object, and a failure leaves that to the next plan.
    fn removes_deposed_object(&self, reviewed: Reviewed, now: &RawChange) -> bool {
        let is_implied = matches!(
            (reviewed.change.action, now.action),
            (Action::Create | Action::Replace, Action::Delete)
                | (Action::Replace | Action::ForgetAndCreate, Action::Forget)
        );
        self.allowed.is_retry && now.deposed.is_some() && is_implied
    }

    /// Whether `now` is what is left of the reviewed change after a failure, whatever its old values are by now.
    fn goes_on_with(&self, reviewed: Reviewed, now: &RawChange) -> bool {
        use Action::{Create, Delete, Forget, ForgetAndCreate, Replace, Update};
        // A move or an import that is still to be made has not been started.
        if now.previous_address.is_some() || now.importing.is_some() {
            return false;
        }
        let is_tainted = now.reason == Some(Reason::Tainted);
        let is_same_object = reviewed.seal.old_id == Some(id_hash(now, self.sealer));
        match (reviewed.change.action, now.action) {
            (Create | Replace, Replace) | (Create | ForgetAndCreate, ForgetAndCreate) if is_tainted => true,
            (Replace | ForgetAndCreate, Create) => true,
            (Create | Update | Replace | ForgetAndCreate, Update) => true,
            (Delete | Forget | Replace | ForgetAndCreate, _) => {
                is_same_object && has_same_action(reviewed, now)
            }
            _ => false,
        }
    }
}

fn has_same_action(reviewed: Reviewed, now: &RawChange) -> bool {
    reviewed.change.action == now.action && reviewed.change.creates_first == now.creates_first
}

/// Whether the change destroys only an object whose creation has failed.
pub(super) fn removes_half_made_object(now: &RawChange) -> bool {
    match now.action {
        Action::Replace => now.reason == Some(Reason::Tainted),
        Action::Delete => now.deposed.is_some(),
        _ => false,
    }
}
