//! Keeps sensitive values out of what terrace shows.
//!
//! Terraform hides them too, but loses track of one that a provider copies into a computed attribute, or that
//! another stack reads from the state.

mod index;
mod spellings;
#[cfg(test)]
mod tests;
mod urls;

use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rustc_hash::FxHashSet;

use self::index::{SHORTEST, SecretIndex};
use super::{PlanValue, address};

/// The text that is shown in place of a secret.
pub(crate) const MASK: &str = "(sensitive value)";

/// How many encodings around a secret are undone, as in base64 of JSON that holds a URL.
const MOST_ENCODINGS: usize = 3;

/// A set of secrets. Adding one costs its length, and hiding costs the length of the text, in any order.
#[derive(Clone, Default)]
pub(crate) struct Secrets {
    /// The secrets that are hidden wherever they stand.
    long: SecretIndex,
    /// The secrets that are hidden only as a whole string, so that `prod` does not vanish from every text.
    short: FxHashSet<Box<[u8]>>,
    /// The names in the code, and the words in them.
    names: FxHashSet<Box<[u8]>>,
}

impl Secrets {
    /// Like [`Self::add_value`], for JSON text. It takes text because `serde_json::Value` would round a long number.
    pub fn add_json(&mut self, json: &str) {
        self.add_value(&serde_json::from_str(json).unwrap_or_default());
    }

    /// Adds every string and number in `value`.
    pub fn add_value(&mut self, value: &PlanValue) {
        match value {
            // Small numbers are everywhere.
            PlanValue::Number(digits) if digits.len() <= 3 => {}
            PlanValue::Number(text) | PlanValue::String(text) => self.add_text(text),
            _ => {
                for part in value.parts() {
                    self.add_value(part);
                }
            }
        }
    }

    /// Adds the parts of `value` that are marked as sensitive.
    pub fn add_sensitive_parts(&mut self, value: &PlanValue) {
        match value {
            PlanValue::Sensitive(inner) => self.add_value(inner),
            _ => {
                for part in value.parts() {
                    self.add_sensitive_parts(part);
                }
            }
        }
    }

    /// Adds one secret, and the secrets that can be taken out of it.
    pub fn add_text(&mut self, secret: &str) {
        self.add_with_lines(secret);
        for password in urls::credentials_in(secret) {
            self.add_exactly(&secret[password]);
        }
        if let Some(document) = PlanValue::from_document(secret) {
            self.add_credentials_in(&document);
        }
        if let Some(decoded) = decoded_text(secret).filter(|decoded| decoded.len() >= SHORTEST) {
            self.add_with_lines(&decoded);
        }
    }

    /// Adds a secret and each of its lines, since Terraform shows a string of several lines as an indented heredoc.
    fn add_with_lines(&mut self, secret: &str) {
        self.add_exactly(secret);
        if secret.trim() != secret {
            self.add_exactly(secret.trim());
        }
        if secret.contains('\n') {
            for line in secret.lines().map(str::trim).filter(|line| line.len() >= SHORTEST) {
                self.add_exactly(line);
            }
        }
    }

    /// Adds the values of a JSON document whose keys look like those of credentials. Most of a sensitive document is
    /// regions, ports and the like, which must not vanish from other values.
    fn add_credentials_in(&mut self, document: &PlanValue) {
        const ENDINGS: [&str; 5] = ["password", "secret", "token", "key", "passphrase"];
        for (key, value) in document.as_object().into_iter().flatten() {
            let key = key.to_ascii_lowercase();
            if let Some(text) = value.as_str()
                && key != "key"
                && ENDINGS.iter().any(|ending| key.ends_with(ending))
            {
                self.add_with_lines(text);
            }
        }
        for part in document.parts() {
            self.add_credentials_in(part);
        }
    }

    /// Adds `secret` itself, and no part or decoding of it.
    fn add_exactly(&mut self, secret: &str) {
        if secret.trim().is_empty() {
            return;
        }
        if secret.len() < SHORTEST {
            self.short.insert(secret.as_bytes().into());
        } else {
            self.long.insert(secret.as_bytes());
        }
    }

    /// Adds the names in an address or a stack's path. A secret that is also one of them, such as `production`, is
    /// not hidden inside a longer name.
    pub fn add_names(&mut self, address: &str) {
        for name in address.split(['.', '/', '@']) {
            for word in name.split(['_', '-']).chain([name]).filter(|word| word.len() >= SHORTEST) {
                if !self.names.contains(word.as_bytes()) {
                    self.names.insert(word.as_bytes().into());
                }
            }
        }
    }

    pub fn extend(&mut self, other: &Self) {
        self.long.extend(&other.long);
        self.short.extend(other.short.iter().cloned());
        self.names.extend(other.names.iter().cloned());
    }

    /// A message or a line of output, without the secrets in it.
    pub fn hide_in(&self, text: &str) -> String {
        masked(text, &self.find_in(text))
    }

    /// A value without its secrets. Unlike a message, it may be a short secret and nothing else.
    pub fn hide_value(&self, value: &str) -> String {
        masked(value, &self.find_in_value(value))
    }

    /// The key of a map or the name of an attribute, without its secrets.
    pub fn hide_key(&self, key: &str) -> String {
        let is_word = key.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
        if is_word && key.len() < SHORTEST || self.names.contains(key.as_bytes()) {
            return key.to_owned();
        }
        self.hide_value(key)
    }

    /// An address without the secrets in its instance keys. The rest of it stands in the code.
    pub fn hide_address(&self, address: &str) -> String {
        address::with_string_keys(address, |key| self.hide_key(key))
    }

    /// The parts of `value` that [`Self::hide_value`] hides, in order.
    pub fn find_in_value(&self, value: &str) -> Vec<Range<usize>> {
        let is_short_secret = |text: &str| self.short.contains(text.as_bytes());
        let may_encode_one = value.len() <= 2 * SHORTEST && !self.short.is_empty();
        if is_short_secret(value.trim())
            || is_short_secret(value)
            || may_encode_one && decoded_text(value).is_some_and(|decoded| is_short_secret(&decoded))
        {
            return std::iter::once(0..value.len()).collect();
        }
        self.find_in(value)
    }

    /// The ranges to hide in a message, in order and on character boundaries.
    fn find_in(&self, text: &str) -> Vec<Range<usize>> {
        let mut found = urls::credentials_in(text);
        if !self.long.is_empty() || !self.short.is_empty() {
            found.extend(self.find_spelled(text.as_bytes(), MOST_ENCODINGS));
        }
        for range in &mut found {
            *range = text.floor_char_boundary(range.start)..text.ceil_char_boundary(range.end);
        }
        merged(found)
    }

    /// Looks in `text`, and in what it decodes to. That finds more spellings than encoding each secret would.
    fn find_spelled(&self, text: &[u8], encodings_left: usize) -> Vec<Range<usize>> {
        let mut found = self.long.find_in(text);
        found.retain(|range| !self.is_part_of_name(text, range));
        found.extend(self.find_quoted(text));
        let mut found = merged(found);
        let is_all_found = found.first() == Some(&(0..text.len()));
        if encodings_left > 0 && !is_all_found {
            spellings::for_each_decoding(text, &mut |decoded| {
                let left = if decoded.may_be_encoded { encodings_left - 1 } else { 0 };
                let inner = self.find_spelled(&decoded.bytes, left);
                found.extend(inner.into_iter().map(|range| decoded.source_of(range)));
            });
        }
        found
    }

    /// The short secrets that are all of a quoted string.
    fn find_quoted(&self, text: &[u8]) -> Vec<Range<usize>> {
        if self.short.is_empty() {
            return Vec::new();
        }
        let quotes: Vec<_> = memchr::memchr_iter(b'"', text).collect();
        let between = quotes.array_windows().map(|[opening, closing]| opening + 1..*closing);
        between.filter(|range| range.len() < SHORTEST && self.short.contains(&text[range.clone()])).collect()
    }

    /// Whether the match at `range` is a known name that goes on in a longer name or path.
    fn is_part_of_name(&self, text: &[u8], range: &Range<usize>) -> bool {
        let goes_on = |neighbours: &mut dyn Iterator<Item = &u8>| match neighbours.next() {
            Some(b'_' | b'-' | b'/') => true,
            Some(b'.') => neighbours.next().is_some_and(u8::is_ascii_alphanumeric),
            _ => false,
        };
        self.names.contains(&text[range.clone()])
            && (goes_on(&mut text[..range.start].iter().rev()) || goes_on(&mut text[range.end..].iter()))
    }
}

/// The text that all of `base64` spells.
fn decoded_text(base64: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(base64).ok()?).ok()
}

/// The ranges in order, with those that touch or overlap as one.
fn merged(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.sort_unstable_by_key(|range| range.start);
    let mut merged: Vec<Range<usize>> = Vec::new();
    for range in ranges {
        match merged.last_mut() {
            Some(last) if range.start <= last.end => last.end = last.end.max(range.end),
            _ => merged.push(range),
        }
    }
    merged
}

/// `text` with [`MASK`] for each of the ranges, which are in order.
fn masked(text: &str, secrets: &[Range<usize>]) -> String {
    let mut shown = String::new();
    let mut done = 0;
    for secret in secrets {
        shown.push_str(&text[done..secret.start]);
        shown.push_str(MASK);
        done = secret.end;
    }
    shown + &text[done..]
}
