//! Hashes content in the form in which terrace stores and shows hashes.

use sha2::{Digest, Sha256};

/// The SHA-256 of `content`, as 64 lower-case hexadecimal digits.
pub(crate) fn sha256_hex(content: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(content))
}
