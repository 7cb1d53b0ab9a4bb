//! Decides whether one change of a new plan is within one change of the review.

use super::Tolerance;
use super::pairing::ReviewedChange;
use crate::base::files::Memo;
use crate::deploy::review::change_hash::{ChangeSecrets, id_hash, identity_digest, start_of};
use crate::deploy::review::from_plan::ObjectKind;
use crate::deploy::review::pattern::{ListOrder, Matcher};
use crate::deploy::review::raw::{RawChange, Reason};
use crate::deploy::review::{Action, ChangeHasher};

/// The rules for one comparison, which depend on its tolerance.
pub(super) struct MatchRules<'a> {
    pub tolerance: Tolerance,
    pub hasher: &'a ChangeHasher,
    /// The result of each check of a slow hash against a secret, so that none is made twice.
    pub checked: Memo<(String, Vec<u8>), bool>,
}

/// A change that is within the review, if its secrets are the reviewed ones too.
pub(super) struct ChangeMatch {
    pub secrets: ChangeSecrets,
    compared: Compared,
}

/// The sides of a change that must be the reviewed ones.
enum Compared {
    StartAndEnd,
    End,
    /// The new change only removes an object that the reviewed change has deposed.
    Neither,
}

impl MatchRules<'_> {
    /// Whether the new plan may lack `reviewed`: it is only a read, may be done already, or may have proved needless.
    pub fn may_be_missing(&self, reviewed: ReviewedChange) -> bool {
        reviewed.change.action == Action::Read
            || self.tolerance.is_retry
            || self.tolerance.is_preview && reviewed.hash.rests_on_unknown
    }

    /// Compares `now` with `reviewed` in all but their secrets, and returns `None` if it is not within it.
    ///
    /// The new values must always match. The old values and the action must match too, unless a retry finishes the
    /// change, or a replacement has turned out to be an update.
    pub fn match_change(
        &self,
        reviewed: ReviewedChange,
        now: &RawChange,
        object_kind: ObjectKind,
    ) -> Option<ChangeMatch> {
        let hash = reviewed.hash;
        let identity = hash.secret_identity.as_ref().map(|_| identity_digest(&now.identity(), self.hasher));
        if self.removes_deposed_object(reviewed, now) {
            return Some(ChangeMatch { secrets: ChangeSecrets::default(), compared: Compared::Neither });
        }
        let order = if self.may_be_known_now() { ListOrder::MayChange } else { ListOrder::Fixed };
        let matcher = Matcher { hasher: self.hasher, order };
        let is_lesser = self.is_update_instead_of_replacement(reviewed, now);
        let end = if is_lesser {
            matcher.match_changed_attributes(&hash.end, &now.after, &now.before)?
        } else {
            matcher.match_value(&hash.end, &now.after)?
        };
        // A failed apply may have dropped an output whose value it could not work out.
        let restores_output = object_kind == ObjectKind::Output
            && reviewed.change.action == Action::Update
            && now.action == Action::Create;
        if self.tolerance.is_retry && (restores_output || self.continues(reviewed, now)) {
            let secrets = ChangeSecrets { identity, start: Vec::new(), end };
            return Some(ChangeMatch { secrets, compared: Compared::End });
        }
        let start = matcher.match_value(&hash.start, &start_of(now))?;
        let matched =
            ChangeMatch { secrets: ChangeSecrets { identity, start, end }, compared: Compared::StartAndEnd };
        (is_lesser || has_same_action(reviewed, now)).then_some(matched)
    }

    /// Whether `matched` has the secrets of the reviewed change. This is the slow part of the comparison.
    pub fn has_secrets_of(&self, ReviewedChange { hash, .. }: ReviewedChange, matched: &ChangeMatch) -> bool {
        let holds = |hash: &Option<String>, secret: &[u8]| match hash {
            Some(hash) => {
                self.checked.get((hash.clone(), secret.to_vec()), || self.hasher.matches_bytes(hash, secret))
            }
            None => secret.is_empty(),
        };
        let secrets = &matched.secrets;
        let has_values = match matched.compared {
            Compared::Neither => true,
            Compared::StartAndEnd if !secrets.start.is_empty() => {
                holds(&hash.secret_start_and_end, &secrets.start_and_end())
            }
            Compared::StartAndEnd | Compared::End => holds(&hash.secret_end, secrets.end.as_flattened()),
        };
        has_values && secrets.identity.is_none_or(|identity| holds(&hash.secret_identity, &identity))
    }

    /// Whether an apply since the review may have settled values that were unknown in it.
    fn may_be_known_now(&self) -> bool {
        self.tolerance.is_retry || self.tolerance.is_preview
    }

    /// Whether `now` is an update where the review had a replacement that rested on an unknown value.
    fn is_update_instead_of_replacement(&self, reviewed: ReviewedChange, now: &RawChange) -> bool {
        self.may_be_known_now()
            && reviewed.hash.rests_on_unknown
            && matches!(reviewed.change.action, Action::Replace | Action::ForgetAndCreate)
            && now.action == Action::Update
    }

    /// Whether `now` only removes an object that the reviewed change has deposed.
    ///
    /// A replacement that creates first deposes the old object, and a failure leaves that to the next plan.
    fn removes_deposed_object(&self, reviewed: ReviewedChange, now: &RawChange) -> bool {
        let is_implied = matches!(
            (reviewed.change.action, now.action),
            (Action::Create | Action::Replace, Action::Delete)
                | (Action::Replace | Action::ForgetAndCreate, Action::Forget)
        );
        self.tolerance.is_retry && now.deposed.is_some() && is_implied
    }

    /// Whether `now` is what is left of the reviewed change after a failure, whatever its old values are by now.
    fn continues(&self, reviewed: ReviewedChange, now: &RawChange) -> bool {
        use Action::{Create, Delete, Forget, ForgetAndCreate, Replace, Update};
        // A move or an import that is still to be made has not been started.
        if now.previous_address.is_some() || now.importing.is_some() {
            return false;
        }
        let is_tainted = now.reason == Some(Reason::Tainted);
        let is_same_object = reviewed.hash.old_id == Some(id_hash(now, self.hasher));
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

fn has_same_action(reviewed: ReviewedChange, now: &RawChange) -> bool {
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
