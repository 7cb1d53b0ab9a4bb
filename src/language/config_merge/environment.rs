//! Tracks the environment variables that templates read, so that generation can tell whether one reaches a file.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::base::diagnostic::Span;

/// The record of the environment variables that templates have read through operators.
#[derive(Default)]
pub(crate) struct Environment {
    /// Each variable that was read, with the first operator that reads it.
    read: Mutex<BTreeMap<String, Option<Span>>>,
    /// The variable that gets another value, if any.
    altered: OnceLock<String>,
}

impl Environment {
    /// The variables that were read and had a value, each with an operator that reads it.
    pub fn read(&self) -> BTreeMap<String, Option<Span>> {
        self.read.lock().clone()
    }

    /// Gives one variable another value, to see what depends on it.
    pub fn alter(&self, name: &str) {
        _ = self.altered.set(name.to_owned());
    }

    /// Records that the operator at `reader` reads the variable `name`, and returns the value that it gets: `value`,
    /// unless the variable is altered.
    pub(super) fn pass(&self, name: &str, value: String, reader: Option<Span>) -> String {
        if value.is_empty() {
            return value;
        }
        if self.altered.get().is_some_and(|altered| altered == name) {
            // Digits leave a number a number.
            return format!("1{value}1");
        }
        let position =
            |span: &Option<Span>| span.as_ref().map(|span| (span.source().name.clone(), span.range().start));
        let mut read = self.read.lock();
        // The reader that is first in the source is kept, whichever thread comes first.
        if read.get(name).is_none_or(|known| position(&reader) < position(known)) {
            read.insert(name.to_owned(), reader);
        }
        value
    }
}
