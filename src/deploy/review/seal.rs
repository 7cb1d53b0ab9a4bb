//! What a review keeps of each change, so that `apply` can know it again.

use rayon::prelude::*;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::describe::Subject;
use super::mask::Mask;
use super::pattern::{ListOrder, Matcher, Pattern, PatternMaker, SecretParts};
use super::raw::{RawChange, Reason};
use super::sealer::{Digest, stored};
use super::{Action, RawChanges, Sealer, Volatile};
use crate::analysis::terraform::PlanValue;
use crate::base::files::Memo;

/// The seals of one stack, each list in the order of its changes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Seals {
    pub resources: Vec<Seal>,
    pub outputs: Vec<Seal>,
    pub actions: Vec<Seal>,
    pub reads: Vec<Seal>,
    /// One slow seal of the secrets of all changes, so that a plan which is the reviewed one costs one check.
    pub all_secrets: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Seal {
    /// What tells the change from the others, with its secrets hidden.
    pub identity: String,
    /// What the change starts from: see [`start_of`].
    pub start: Pattern,
    /// The new value.
    pub end: Pattern,
    /// The hash of the old object's `id`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old_id: Option<String>,
    /// The change may prove needless once its unknown values are known.
    pub rests_on_unknown: bool,
    /// A slow seal of the identity, if that holds a secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_identity: Option<String>,
    /// A slow seal of the secrets of the start and the end together, if the start has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_start_and_end: Option<String>,
    /// A slow seal of the secrets of the end alone, for a retry, which may start from elsewhere.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_end: Option<String>,
}

/// The digests of the secrets of one change.
#[derive(Default)]
pub(super) struct ChangeSecrets {
    pub identity: Option<Digest>,
    pub start: SecretParts,
    pub end: SecretParts,
}

impl ChangeSecrets {
    pub fn start_and_end(&self) -> Vec<u8> {
        [self.start.as_flattened(), self.end.as_flattened()].concat()
    }

    /// The bytes that [`Seals::all_secrets`] is made of.
    pub fn of_all<'a>(changes: impl IntoIterator<Item = &'a Self>) -> Vec<u8> {
        let digests = changes.into_iter().flat_map(|it| it.identity.iter().chain(&it.start).chain(&it.end));
        digests.flatten().copied().collect()
    }
}

impl Seals {
    pub fn new(changes: &RawChanges, mask: Mask, sealer: &Sealer, volatile: &Volatile) -> Self {
        let maker = PatternMaker { mask, sealer };
        // One secret is often in many resources.
        let made = Memo::<Vec<u8>, String>::default();
        let slow_seal = |secret: &[u8]| made.get(secret.to_vec(), || sealer.seal(secret));
        let mut secrets = Vec::new();
        let mut seal_all = |changes: &[RawChange], subject: Subject| -> Vec<Seal> {
            let seal = |change: &RawChange| {
                let blanked = volatile.blanked(change, subject);
                Seal::new(blanked.as_ref().unwrap_or(change), &maker, &slow_seal)
            };
            let (seals, own): (Vec<_>, Vec<_>) = changes.par_iter().map(seal).unzip();
            secrets.extend(own);
            seals
        };
        let resources = seal_all(&changes.resources, Subject::Resource);
        let outputs = seal_all(&changes.outputs, Subject::Output);
        let mut actions = seal_all(&changes.actions, Subject::Resource);
        let reads = seal_all(&changes.reads, Subject::Resource);

        let uncertain: FxHashSet<_> = changes
            .resources
            .iter()
            .filter(|change| rests_on_unknown(change))
            .map(|change| &*change.address)
            .collect();
        for (seal, action) in actions.iter_mut().zip(&changes.actions) {
            seal.rests_on_unknown = action.triggering_resource().is_some_and(|it| uncertain.contains(it));
        }
        let secrets = ChangeSecrets::of_all(&secrets);
        let all_secrets = (!secrets.is_empty()).then(|| sealer.seal(&secrets));
        Self { resources, outputs, actions, reads, all_secrets }
    }
}

impl Seal {
    fn new(
        change: &RawChange,
        maker: &PatternMaker,
        slow_seal: &dyn Fn(&[u8]) -> String,
    ) -> (Self, ChangeSecrets) {
        let sealer = maker.sealer;
        let rests_on_unknown = rests_on_unknown(change);
        let start_value = start_of(change);
        let start = maker.pattern(&start_value);
        // Such a replacement may turn out an update, which keeps values that a new object would not have.
        let end = match change.action {
            Action::Replace | Action::ForgetAndCreate if rests_on_unknown => {
                maker.detailed_pattern(&change.after)
            }
            _ => maker.pattern(&change.after),
        };
        let identity = maker.mask.secrets.hide_address(&change.identity());
        let matcher = Matcher { sealer, order: ListOrder::Fixed };
        let secrets = ChangeSecrets {
            identity: (identity != change.identity()).then(|| identity_digest(&change.identity(), sealer)),
            start: matcher.fit(&start, &start_value).unwrap_or_default(),
            end: matcher.fit(&end, &change.after).unwrap_or_default(),
        };
        let old_id = change.before.get("id");
        let seal = Self {
            identity,
            start,
            end,
            old_id: (!old_id.is_empty() && maker.mask.value(old_id) == *old_id)
                .then(|| id_hash(change, sealer)),
            rests_on_unknown,
            secret_identity: secrets.identity.map(|digest| slow_seal(&digest)),
            secret_start_and_end: (!secrets.start.is_empty()).then(|| slow_seal(&secrets.start_and_end())),
            secret_end: (!secrets.end.is_empty()).then(|| slow_seal(secrets.end.as_flattened())),
        };
        (seal, secrets)
    }

    /// Marks as sensitive the parts of `change` that the review hid.
    pub fn hide_secret_parts(&self, change: &mut RawChange) {
        self.end.hide_secret_parts(&mut change.after);
        if let Pattern::List(parts) = &self.start
            && let Some(before) = parts.first()
        {
            before.hide_secret_parts(&mut change.before);
        }
    }
}

/// The old value, and where the object comes from.
pub(super) fn start_of(change: &RawChange) -> PlanValue {
    let unknown_actions = match &change.reason {
        Some(Reason::UnknownActions(actions)) => PlanValue::String(actions.join(",")),
        _ => PlanValue::Null,
    };
    PlanValue::List(vec![
        change.before.clone(),
        change.previous_address.clone().map(PlanValue::String).unwrap_or_default(),
        change.importing.clone().unwrap_or_default(),
        unknown_actions,
    ])
}

pub(super) fn identity_digest(identity: &str, sealer: &Sealer) -> Digest {
    sealer.digest(&identity.into())
}

pub(super) fn id_hash(change: &RawChange, sealer: &Sealer) -> String {
    stored(&sealer.digest(change.before.get("id")))
}

/// Whether less may have to happen, once the unknown values of the change are known.
fn rests_on_unknown(change: &RawChange) -> bool {
    match change.action {
        Action::Replace | Action::ForgetAndCreate => match &change.reason {
            Some(Reason::Tainted) => false,
            _ if change.replace_paths.is_empty() => change.reason == Some(Reason::Triggered),
            _ => change.replace_paths.iter().all(|steps| is_unknown_at(&change.after, steps)),
        },
        Action::Update => match change.after.as_object() {
            Some(attributes) => {
                let changed = || attributes.iter().filter(|(name, value)| change.before.get(name) != *value);
                let is_given_unknown =
                    changed().any(|(name, value)| value.has_unknown() && !change.computed.contains(name));
                // A `dynamic` block cannot be told from a computed attribute.
                is_given_unknown
                    || change.after.has_unknown() && changed().all(|(_, value)| value.has_unknown())
            }
            None => change.after.has_unknown(),
        },
        // An output that turns out to be null is not stored.
        Action::Create => change.after == PlanValue::Unknown,
        _ => false,
    }
}

fn is_unknown_at(value: &PlanValue, steps: &[PlanValue]) -> bool {
    let Some((step, rest)) = steps.split_first() else { return value.has_unknown() };
    match (value.unmarked(), step) {
        (object @ PlanValue::Object(_), PlanValue::String(key)) => is_unknown_at(object.get(key), rest),
        (PlanValue::List(items), PlanValue::Number(index)) => {
            let item = index.parse().ok().and_then(|index: usize| items.get(index));
            item.is_some_and(|item| is_unknown_at(item, rest))
        }
        (value, _) => value.has_unknown(),
    }
}
