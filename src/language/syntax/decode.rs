//! Reads files as source text, and turns edited text back into bytes.

use std::sync::Arc;

use super::{Body, comments, parse_body};
use crate::base::diagnostic::{Diagnostic, Origin, Result, Source, Span};
use crate::base::files::{self, Files};
use crate::base::path::ProjectPath;

/// The size of the largest file that is parsed.
pub(crate) const MAX_FILE_BYTES: usize = 16 << 20;

/// The character that replaces one byte that is not UTF-8, so that offsets in the text are offsets in the file.
const STAND_IN: char = '\u{1a}';

const GIT_CRYPT_HEADER: &[u8] = b"\0GITCRYPT\0";

/// Whether git-crypt has locked the file, so that only those who deploy can read it.
pub(crate) fn is_encrypted(files: &dyn Files, path: &ProjectPath) -> bool {
    files.read(path, GIT_CRYPT_HEADER.len()).is_ok_and(|start| start == GIT_CRYPT_HEADER)
}

/// Reads and decodes the HCL file at `path`.
pub(crate) fn read_source(files: &dyn Files, path: &ProjectPath) -> Result<Arc<Source>> {
    let read = files.read(path, MAX_FILE_BYTES + 1);
    let mut bytes = read.map_err(|cause| Diagnostic::io("read", path.relative(), &cause))?;
    bytes.shrink_to_fit();
    decode(path, bytes)
}

/// Reads and parses the HCL file at `path`.
pub(crate) fn read_body(files: &dyn Files, path: &ProjectPath) -> Result<Body> {
    parse_body(&read_source(files, path)?)
}

/// Reads HCL as UTF-8. As in Terraform, other bytes are allowed in comments only.
pub(crate) fn decode(origin: impl Into<Origin>, mut bytes: Vec<u8>) -> Result<Arc<Source>> {
    let origin = origin.into();
    if bytes.starts_with(GIT_CRYPT_HEADER) {
        let error = Diagnostic::error(format!("{} is encrypted by git-crypt", origin.name))
            .hint("run `git-crypt unlock`");
        return Err(error.at(&Span::new(&Source::new(origin, ""), 0..0)));
    }
    // The first comment would hide the rest of the file.
    if memchr::memchr(b'\n', &bytes).is_none() && bytes.trim_ascii_end().contains(&b'\r') {
        let error = Diagnostic::error(format!("{} ends its lines with CR alone", origin.name))
            .hint("save it with LF or CRLF");
        return Err(error.at(&Span::new(&Source::new(origin, ""), 0..0)));
    }
    if !bytes.is_ascii() {
        replace_invalid_bytes_in_comments(&mut bytes);
    }
    let text = files::text(&origin.name, bytes)?;
    Ok(Source::new(origin, text))
}

/// Puts the stand-in for each byte in a comment that is not UTF-8.
fn replace_invalid_bytes_in_comments(bytes: &mut [u8]) {
    if bytes.utf8_chunks().all(|chunk| chunk.invalid().is_empty()) {
        return;
    }
    let mut masked = String::new();
    for chunk in bytes.utf8_chunks() {
        masked.push_str(chunk.valid());
        masked.extend(chunk.invalid().iter().map(|_| STAND_IN));
    }
    for comment in comments(&masked) {
        bytes[comment.clone()].copy_from_slice(&masked.as_bytes()[comment]);
    }
}

/// Encodes `edited`, which is the decoded `original` with changes outside its comments. The bytes in comments that were
/// not UTF-8 are restored.
pub(crate) fn encode_like(original: &[u8], edited: String) -> Vec<u8> {
    let stand_in = STAND_IN as u8;
    let mut replaced = original.utf8_chunks().flat_map(|chunk| {
        chunk.valid().bytes().filter(|&byte| byte == stand_in).chain(chunk.invalid().iter().copied())
    });
    let mut bytes = edited.into_bytes();
    for byte in bytes.iter_mut().filter(|byte| **byte == stand_in) {
        *byte = replaced.next().unwrap_or(stand_in);
    }
    bytes
}
