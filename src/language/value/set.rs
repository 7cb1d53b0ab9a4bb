//! Orders the elements of a set, and finds repeats among values. The order shows in generated code, and so must be
//! cty's.

use std::cmp::Ordering;
use std::fmt::Write;
use std::hash::{Hash, Hasher};

use rustc_hash::{FxHashMap, FxHasher};

use super::{Notation, Type, Value};

/// Sorts `items` and drops duplicates. Primitives ascend, the rest go by fingerprint, null is last.
pub(super) fn sorted_and_distinct(element: &Type, mut items: Vec<Value>) -> Vec<Value> {
    if matches!(element, Type::String | Type::Bool) {
        items.sort_by(compare_primitives);
        items.dedup();
        return items;
    }
    let mut keyed: Vec<(String, Value)> = items.into_iter().map(|item| (fingerprint(&item), item)).collect();
    match element {
        Type::Number => keyed.sort_by(|a, b| compare_primitives(&a.1, &b.1)),
        _ => keyed.sort_by(|a, b| (a.1.is_null(), &a.0).cmp(&(b.1.is_null(), &b.0))),
    }
    // Values with one fingerprint can still differ, as numbers do after their tenth digit.
    let mut distinct = Vec::with_capacity(keyed.len());
    for alike in keyed.chunk_by(|a, b| a.0 == b.0) {
        let mut seen = ValueSet::default();
        for (_, item) in alike {
            if alike.len() == 1 || seen.insert(item) {
                distinct.push(item.clone());
            }
        }
    }
    distinct
}

/// A hash set of borrowed values, in which equality is `==`.
#[derive(Default)]
pub(crate) struct ValueSet<'a>(FxHashMap<u64, Vec<&'a Value>>);

impl<'a> ValueSet<'a> {
    pub(crate) fn of(values: &'a [Value]) -> Self {
        let mut members = Self::default();
        for value in values {
            members.insert(value);
        }
        members
    }

    /// Adds `value`, and returns whether it is new.
    pub(crate) fn insert(&mut self, value: &'a Value) -> bool {
        let bucket = self.0.entry(digest(value)).or_default();
        let new = !bucket.contains(&value);
        if new {
            bucket.push(value);
        }
        new
    }

    pub(crate) fn contains(&self, value: &Value) -> bool {
        self.0.get(&digest(value)).is_some_and(|bucket| bucket.contains(&value))
    }
}

/// A hash that equal values share, whatever the precision of their numbers or the sign of their zeros.
fn digest(value: &Value) -> u64 {
    let mut hasher = FxHasher::default();
    match value {
        Value::Null(_) => {}
        Value::Bool(flag) => flag.hash(&mut hasher),
        Value::Number(number) => (number.to_f64() + 0.0).to_bits().to_be_bytes().hash(&mut hasher),
        Value::String(text) | Value::Expression(text) => text.hash(&mut hasher),
        Value::Unknown(_) => {}
        Value::Tuple(items) | Value::List(items) | Value::Set(items) => {
            for item in items.iter() {
                digest(item).hash(&mut hasher);
            }
        }
        Value::Object(fields) | Value::Map(fields) => {
            for (key, item) in fields.iter() {
                (key, digest(item)).hash(&mut hasher);
            }
        }
    }
    hasher.finish()
}

/// The order of strings, numbers or bools in a set. Negative zero comes before zero, and null last.
fn compare_primitives(a: &Value, b: &Value) -> Ordering {
    match (a, b) {
        (Value::String(a), Value::String(b)) => a.cmp(b),
        (Value::Number(a), Value::Number(b)) => a.compare(b).then(b.is_negative().cmp(&a.is_negative())),
        (Value::Bool(a), Value::Bool(b)) => a.cmp(b),
        _ => a.is_null().cmp(&b.is_null()),
    }
}

/// The text that cty hashes and sorts by. Values with different fingerprints are different members of a set.
fn fingerprint(value: &Value) -> String {
    let mut text = String::new();
    write_fingerprint(value, &mut text);
    text
}

/// Appends to `out` a text that is the same for equal values.
fn write_fingerprint(value: &Value, out: &mut String) {
    let [open, close] = match value {
        Value::Null(_) => return out.push('~'),
        Value::Bool(value) => return out.push(if *value { 'T' } else { 'F' }),
        Value::Number(number) => return out.push_str(&number.format(Notation::General, Some(10))),
        Value::String(text) => return write_go_quoted(text, out),
        Value::Expression(_) | Value::Unknown(_) => return out.push_str("«?»"),
        Value::List(_) | Value::Set(_) => ['[', ']'],
        Value::Map(_) => ['{', '}'],
        Value::Tuple(_) | Value::Object(_) => ['<', '>'],
    };
    out.push(open);
    for (key, element) in value.iter().into_iter().flatten() {
        if matches!(value, Value::Map(_)) {
            write_fingerprint(&key, out);
            out.push(':');
        }
        write_fingerprint(element, out);
        out.push(';');
    }
    out.push(close);
}

/// Appends `text` as Go's `%q` writes it.
fn write_go_quoted(text: &str, out: &mut String) {
    out.push('"');
    for c in text.chars() {
        let code = u32::from(c);
        let _ = match c {
            '"' | '\\' => write!(out, "\\{c}"),
            '\x07'..='\r' => write!(out, "\\{}", char::from(b"abtnvfr"[code as usize - 7])),
            _ if is_printable(c) => out.write_char(c),
            '\0'..='\x7f' => write!(out, "\\x{code:02x}"),
            '\u{80}'..='\u{ffff}' => write!(out, "\\u{code:04x}"),
            _ => write!(out, "\\U{code:08x}"),
        };
    }
    out.push('"');
}

/// Whether Go's `%q` leaves `c` as it is. Rust escapes the same categories, and also a combining mark if it comes
/// first, so a letter is put in front.
fn is_printable(c: char) -> bool {
    if c.is_ascii() { !c.is_ascii_control() } else { format!("a{c}").escape_debug().count() == 2 }
}
