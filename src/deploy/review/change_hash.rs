//! Hashes each change of a review, so that `apply` can recognise it in a later plan.

use rayon::prelude::*;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::from_plan::ObjectKind;
use super::hasher::{Digest, stored_form};
use super::mask::ValueMasker;
use super::pattern::{ListOrder, Matcher, Pattern, PatternMaker, SecretParts};
use super::raw::{RawChange, Reason};
use super::{Action, ChangeHasher, RawChanges, Volatile};
use crate::analysis::terraform::PlanValue;
use crate::base::files::Memo;

/// The hashes of one stack's changes, each list in the order of those changes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct ChangeHashes {
    pub resources: Vec<ChangeHash>,
    pub outputs: Vec<ChangeHash>,
    pub actions: Vec<ChangeHash>,
    pub reads: Vec<ChangeHash>,
    /// One slow hash of the secrets of all changes, so that a plan which is the reviewed one costs one check.
    pub all_secrets: Option<String>,
}

/// What a review keeps to recognise one change.
///
/// The *start* of a change is its old value, and its *end* is the new one. The patterns hold all that is not secret,
/// and the slow hashes hold the rest.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct ChangeHash {
    /// What tells the change from the others, with its secrets hidden.
    pub identity: String,
    /// The pattern of what the change starts from: see [`start_of`].
    pub start: Pattern,
    /// The pattern of the new value.
    pub end: Pattern,
    /// The hash of the old object's `id`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old_id: Option<String>,
    /// Whether the change may prove needless once its unknown values are known.
    pub rests_on_unknown: bool,
    /// A slow hash of the identity, if that holds a secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_identity: Option<String>,
    /// A slow hash of the secrets of the start and the end together, if the start has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_start_and_end: Option<String>,
    /// A slow hash of the secrets of the end alone, for a retry, which may start from elsewhere.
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
    /// The bytes that [`ChangeHash::secret_start_and_end`] is made of.
    pub fn start_and_end(&self) -> Vec<u8> {
        [self.start.as_flattened(), self.end.as_flattened()].concat()
    }

    /// The bytes that [`ChangeHashes::all_secrets`] is made of.
    pub fn of_all<'a>(changes: impl IntoIterator<Item = &'a Self>) -> Vec<u8> {
        let digests = changes.into_iter().flat_map(|it| it.identity.iter().chain(&it.start).chain(&it.end));
        digests.flatten().copied().collect()
    }
}

impl ChangeHashes {
    /// Hashes all `changes`, with any value allowed in their `volatile` parts.
    pub fn new(changes: &RawChanges, mask: ValueMasker, hasher: &ChangeHasher, volatile: &Volatile) -> Self {
        let maker = PatternMaker { mask, hasher };
        // One secret is often in many resources.
        let made = Memo::<Vec<u8>, String>::default();
        let slow_hash = |secret: &[u8]| made.get(secret.to_vec(), || hasher.slow_hash(secret));
        let mut secrets = Vec::new();
        let mut hash_all = |changes: &[RawChange], object_kind: ObjectKind| -> Vec<ChangeHash> {
            let hash = |change: &RawChange| {
                let blanked = volatile.blanked(change, object_kind);
                ChangeHash::new(blanked.as_ref().unwrap_or(change), &maker, &slow_hash)
            };
            let (hashes, own): (Vec<_>, Vec<_>) = changes.par_iter().map(hash).unzip();
            secrets.extend(own);
            hashes
        };
        let resources = hash_all(&changes.resources, ObjectKind::Resource);
        let outputs = hash_all(&changes.outputs, ObjectKind::Output);
        let mut actions = hash_all(&changes.actions, ObjectKind::Resource);
        let reads = hash_all(&changes.reads, ObjectKind::Resource);

        let uncertain: FxHashSet<_> = changes
            .resources
            .iter()
            .filter(|change| rests_on_unknown(change))
            .map(|change| &*change.address)
            .collect();
        for (hash, action) in actions.iter_mut().zip(&changes.actions) {
            hash.rests_on_unknown = action.triggering_resource().is_some_and(|it| uncertain.contains(it));
        }
        let secrets = ChangeSecrets::of_all(&secrets);
        let all_secrets = (!secrets.is_empty()).then(|| hasher.slow_hash(&secrets));
        Self { resources, outputs, actions, reads, all_secrets }
    }
}

impl ChangeHash {
    /// Hashes one change, and also returns the digests of its secrets, for [`ChangeHashes::all_secrets`].
    fn new(
        change: &RawChange,
        maker: &PatternMaker,
        slow_hash: &dyn Fn(&[u8]) -> String,
    ) -> (Self, ChangeSecrets) {
        let hasher = maker.hasher;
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
        let matcher = Matcher { hasher, order: ListOrder::Fixed };
        let secrets = ChangeSecrets {
            identity: (identity != change.identity()).then(|| identity_digest(&change.identity(), hasher)),
            start: matcher.match_value(&start, &start_value).unwrap_or_default(),
            end: matcher.match_value(&end, &change.after).unwrap_or_default(),
        };
        let old_id = change.before.get("id");
        let hash = Self {
            identity,
            start,
            end,
            old_id: (!old_id.is_empty() && maker.mask.value(old_id) == *old_id)
                .then(|| id_hash(change, hasher)),
            rests_on_unknown,
            secret_identity: secrets.identity.map(|digest| slow_hash(&digest)),
            secret_start_and_end: (!secrets.start.is_empty()).then(|| slow_hash(&secrets.start_and_end())),
            secret_end: (!secrets.end.is_empty()).then(|| slow_hash(secrets.end.as_flattened())),
        };
        (hash, secrets)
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

/// What `change` starts from, as one value: the old value, the former address, the import, and any unknown actions.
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

pub(super) fn identity_digest(identity: &str, hasher: &ChangeHasher) -> Digest {
    hasher.digest(&identity.into())
}

/// The hash of the `id` that the object had before `change`.
pub(super) fn id_hash(change: &RawChange, hasher: &ChangeHasher) -> String {
    stored_form(&hasher.digest(change.before.get("id")))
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

/// Whether the part of `value` at `steps` is unknown, holds an unknown, or lies inside one.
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
