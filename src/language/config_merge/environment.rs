//! The environment as templates read it.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::base::diagnostic::Span;

#[derive(Default)]
pub(crate) struct Environment {
    read: Mutex<BTreeMap<String, Option<Span>>>,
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

    /// What a template gets for a variable that is set to `value`.
    pub(super) fn pass(&self, name: &str, value: String, reader: Option<Span>) -> String {
        if value.is_empty() {
            return value;
        }
        if self.altered.get().is_some_and(|altered| altered == name) {
            // Digits leave a number a number.
            return format!("1{value}1");
        }
        let place =
            |span: &Option<Span>| span.as_ref().map(|span| (span.source().name.clone(), span.range().start));
        let mut read = self.read.lock();
        // The first by its place, whichever thread comes first.
        if read.get(name).is_none_or(|known| place(&reader) < place(known)) {
            read.insert(name.to_owned(), reader);
        }
        value
    }
}
