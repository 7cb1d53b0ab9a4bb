//! Makes the hashes by which `apply` recognises a value that the review does not hold.
//!
//! A *digest* is a salted SHA-256, which is quick, and is stored only for a value with no secret. A *slow hash* goes
//! through bcrypt, so that a secret cannot be guessed from it.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::analysis::terraform::PlanValue;

/// The lowest cost of bcrypt, which takes about a millisecond.
const COST: u32 = 4;

/// The number of peppers. Each slow hash takes one along with its text, drawn at random and then forgotten.
///
/// So making a slow hash takes one cheap run of bcrypt, but ruling out a guess takes one for each pepper, which is the
/// work of bcrypt at cost 10. Neither number is stored, so no edit of a review can change the cost. Unit tests check
/// thousands of slow hashes, and use fewer peppers.
const PEPPERS: u8 = if cfg!(test) { 2 } else { 64 };

const SALT_BYTES: usize = 16;

pub(super) type Digest = [u8; 32];

/// Makes and checks the hashes of one review file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ChangeHasher {
    /// Keeps the hashes of one review from being compared with those of another.
    salt: String,
}

/// A hasher with a new salt.
impl Default for ChangeHasher {
    fn default() -> Self {
        Self { salt: uuid::Uuid::new_v4().simple().to_string() }
    }
}

impl ChangeHasher {
    /// A hash of text that may be secret. It is quick to make, and slow to check or to guess at.
    pub fn slow_hash_text(&self, text: &str) -> String {
        self.slow_hash(text.as_bytes())
    }

    /// Whether `stored_hash` was made of `text`. This takes some tens of milliseconds.
    pub fn matches(&self, stored_hash: &str, text: &str) -> bool {
        self.matches_bytes(stored_hash, text.as_bytes())
    }

    /// Like [`Self::slow_hash_text`], for bytes. The result has a salt of its own in front.
    pub(super) fn slow_hash(&self, secret: &[u8]) -> String {
        let salt = uuid::Uuid::new_v4().into_bytes();
        let pepper = uuid::Uuid::new_v4().as_bytes()[0] % PEPPERS;
        let hash = bcrypt_hash(salt, pepper, &self.hasher().chain_update(secret).finalize());
        BASE64.encode([&salt[..], &hash].concat())
    }

    /// Whether `stored_hash` was made of `secret`. A hash that is damaged matches nothing.
    pub(super) fn matches_bytes(&self, stored_hash: &str, secret: &[u8]) -> bool {
        let Ok(bytes) = BASE64.decode(stored_hash) else { return false };
        let Some((salt, hash)) = bytes.split_first_chunk::<SALT_BYTES>() else { return false };
        let digest = self.hasher().chain_update(secret).finalize();
        (0..PEPPERS).any(|pepper| bcrypt_hash(*salt, pepper, &digest) == hash)
    }

    /// A quick hash of a value, whichever parts of it are marked as sensitive.
    pub(super) fn digest(&self, value: &PlanValue) -> Digest {
        let mut hasher = self.hasher();
        write_value(value, &mut hasher);
        hasher.finalize().into()
    }

    /// A quick hash of an object's keys, and of those of its values that are given.
    pub(super) fn digest_entries<'v>(
        &self,
        entries: impl Iterator<Item = (&'v String, Option<&'v PlanValue>)>,
    ) -> Digest {
        let mut hasher = self.hasher();
        for (key, value) in entries {
            write_text(b'k', key, &mut hasher);
            if let Some(value) = value {
                write_value(value, &mut hasher);
            }
        }
        hasher.finalize().into()
    }

    fn hasher(&self) -> Sha256 {
        Sha256::new_with_prefix(&self.salt)
    }
}

/// A digest as a review stores it. Only the digest of a value with no secret may be stored.
pub(super) fn stored_form(digest: &Digest) -> String {
    BASE64.encode(&digest[..18])
}

fn bcrypt_hash(salt: [u8; SALT_BYTES], pepper: u8, digest: &[u8]) -> [u8; 24] {
    bcrypt::bcrypt(COST, salt, &[&[pepper], digest].concat())
}

/// Feeds `value` to `hasher`, as bytes that no other value gives.
fn write_value(value: &PlanValue, hasher: &mut Sha256) {
    match value {
        PlanValue::Null => hasher.update(b"n"),
        PlanValue::Unknown => hasher.update(b"?"),
        PlanValue::Bool(true) => hasher.update(b"t"),
        PlanValue::Bool(false) => hasher.update(b"f"),
        PlanValue::Number(digits) => write_text(b'#', digits, hasher),
        PlanValue::String(text) => write_text(b's', text, hasher),
        PlanValue::Sensitive(inner) => write_value(inner, hasher),
        PlanValue::List(items) => {
            hasher.update(b"[");
            for item in items {
                write_value(item, hasher);
            }
            hasher.update(b"]");
        }
        PlanValue::Object(entries) => {
            hasher.update(b"{");
            for (key, value) in entries {
                write_text(b'k', key, hasher);
                write_value(value, hasher);
            }
            hasher.update(b"}");
        }
    }
}

/// Feeds `text` to `hasher`, behind a tag for its kind and its length.
fn write_text(tag: u8, text: &str, hasher: &mut Sha256) {
    hasher.update([tag]);
    hasher.update((text.len() as u64).to_le_bytes());
    hasher.update(text);
}
