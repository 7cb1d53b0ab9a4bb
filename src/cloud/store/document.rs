//! Stores structs as JSON objects that say which format they are in.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Store, Version};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::files::{FormatError, parse_versioned};
use crate::base::retry::sleep_with_jitter;

/// A struct that is stored as a JSON object with one more key, `format`.
pub(crate) trait Document: Serialize + DeserializeOwned {
    /// The format that this release writes. Raise it when an older release would misread the document. Lower formats
    /// must still deserialize.
    const FORMAT: u32;
}

/// A document with its `format`, as it is written.
#[derive(Serialize)]
struct Labelled<'a, T> {
    format: u32,
    #[serde(flatten)]
    document: &'a T,
}

impl Store {
    /// Reads the document at `key` with its version, or `None` if there is none.
    pub fn load<T: Document>(&self, key: &str) -> Result<Option<(T, Version)>> {
        let Some(object) = self.get(key)? else { return Ok(None) };
        match parse_versioned(&object.bytes, T::FORMAT) {
            Ok(document) => Ok(Some((document, object.version))),
            Err(FormatError::TooNew(format)) => {
                Err(Diagnostic::error(format!("{self}/{key} is in the newer format {format}"))
                    .hint("upgrade terrace"))
            }
            Err(FormatError::Invalid(cause)) => {
                // serde's own message quotes the offending value, which may be a secret.
                let line = cause.line();
                let column = cause.column();
                Err(Diagnostic::error(format!("{self}/{key} is damaged at line {line}, column {column}")))
            }
        }
    }

    /// Like [`Self::put_if`], except that finding this very document already stored is a success.
    /// That happens when the answer to a write is lost and the client sends it again.
    pub fn save<T: Document>(
        &self,
        key: &str,
        document: &T,
        expected: Option<&Version>,
    ) -> Result<Option<Version>> {
        let bytes = serde_json::to_vec_pretty(&Labelled { format: T::FORMAT, document })
            .map_err(|cause| Diagnostic::error(format!("cannot encode {key}: {cause}")))?;
        match self.put_if(key, &bytes, expected)? {
            Some(version) => Ok(Some(version)),
            None => Ok(self.get(key)?.filter(|stored| stored.bytes == bytes).map(|stored| stored.version)),
        }
    }

    /// Applies `change` to the current document, starting again whenever another writer comes first.
    /// Nothing is written if `change` returns `false`.
    pub fn update<T: Document + Default>(
        &self,
        key: &str,
        mut change: impl FnMut(&mut T) -> bool,
    ) -> Result<()> {
        const ATTEMPTS: u64 = 60;
        for attempt in 1..=ATTEMPTS {
            let (document, version) = self.load::<T>(key)?.unzip();
            let mut document = document.unwrap_or_default();
            if !change(&mut document) || self.save(key, &document, version.as_ref())?.is_some() {
                return Ok(());
            }
            sleep_with_jitter(0..10 * attempt);
        }
        Err(Diagnostic::error(format!("cannot write {self}/{key}: other writers keep changing it")))
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::super::tests::scratch_store;
    use super::*;

    #[derive(Debug, Default, Serialize, Deserialize)]
    struct Numbers {
        seen: std::collections::BTreeSet<u32>,
    }

    impl Document for Numbers {
        const FORMAT: u32 = 1;
    }

    #[test]
    fn racing_updates_lose_nothing() {
        let (_scratch, store) = scratch_store();
        std::thread::scope(|scope| {
            for number in 0..12 {
                let store = &store;
                scope
                    .spawn(move || store.update("a/n", |all: &mut Numbers| all.seen.insert(number)).unwrap());
            }
        });
        assert_eq!(store.load::<Numbers>("a/n").unwrap().unwrap().0.seen.len(), 12);
    }

    #[test]
    fn newer_and_damaged_documents_are_refused_without_quoting_them() {
        let (_scratch, store) = scratch_store();
        let error = |json: &str| {
            store.delete("a/n").unwrap();
            store.put_if("a/n", json.as_bytes(), None).unwrap();
            store.load::<Numbers>("a/n").unwrap_err().message.clone()
        };
        assert!(error(r#"{"format": 2}"#).ends_with("is in the newer format 2"));
        assert!(error(r#"{"format": 1, "seen": "secret"}"#).ends_with("is damaged at line 1, column 30"));
    }
}
