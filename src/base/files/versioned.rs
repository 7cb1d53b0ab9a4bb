//! Reads stored JSON that says which format it is in, and refuses a format that a later release has written.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::base::diagnostic::{Diagnostic, Result};

/// The reason why stored data cannot be read.
pub(crate) enum FormatError {
    /// The data is in this format, which is newer than any that this release knows.
    TooNew(u32),
    Invalid(serde_json::Error),
}

/// Fails if the format `found` is later than `newest`. Every earlier format must stay readable.
pub(crate) fn check_format(found: u32, newest: u32) -> Result<(), FormatError> {
    if found > newest { Err(FormatError::TooNew(found)) } else { Ok(()) }
}

/// Parses a JSON object whose key `format` is at most `newest`.
///
/// The format is checked first, since the rest of a newer object may have any shape.
pub(crate) fn parse_versioned<T: DeserializeOwned>(json: &[u8], newest: u32) -> Result<T, FormatError> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }
    let header: Header = serde_json::from_slice(json).map_err(FormatError::Invalid)?;
    check_format(header.format, newest)?;
    serde_json::from_slice(json).map_err(FormatError::Invalid)
}

/// Parses a file as [`parse_versioned`] does, after any byte order mark.
///
/// Errors call the file `name`, and say that it is not `what`, such as "a review".
pub(crate) fn versioned_json<T: DeserializeOwned>(
    bytes: &[u8],
    newest: u32,
    name: &str,
    what: &str,
) -> Result<T> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    parse_versioned(bytes, newest).map_err(|error| match error {
        FormatError::TooNew(_) => {
            Diagnostic::error(format!("{name} was written by a later release of terrace"))
        }
        FormatError::Invalid(cause) => Diagnostic::error(format!("{name} is not {what}: {cause}")),
    })
}
