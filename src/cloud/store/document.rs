//! JSON objects that say which format they are in.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Store, Version};
use crate::base::diagnostic::{Diagnostic, Result};

/// A struct that is stored as a JSON object with one more key, `format`.
pub(crate) trait Document: Serialize + DeserializeOwned {
    /// Raised when an older release would misread the document. Lower formats must still deserialize.
    const FORMAT: u32;
}

#[derive(Serialize)]
struct Labelled<'a, T> {
    format: u32,
    #[serde(flatten)]
    document: &'a T,
}

#[derive(Deserialize)]
struct Label {
    format: u32,
}

impl Store {
    pub fn load<T: Document>(&self, key: &str) -> Result<Option<(T, Version)>> {
        let Some(object) = self.get(key)? else { return Ok(None) };
        // serde's own message quotes the offending value, which may be a secret.
        let damaged = |cause: serde_json::Error| {
            let (line, column) = (cause.line(), cause.column());
            Diagnostic::error(format!("{self}/{key} is damaged at line {line}, column {column}"))
        };
        let Label { format } = serde_json::from_slice(&object.bytes).map_err(damaged)?;
        if format > T::FORMAT {
            return Err(Diagnostic::error(format!("{self}/{key} is in the newer format {format}"))
                .hint("upgrade terrace"));
        }
        Ok(Some((serde_json::from_slice(&object.bytes).map_err(damaged)?, object.version)))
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
            let jitter = uuid::Uuid::new_v4().as_u64_pair().1 % (10 * attempt);
            std::thread::sleep(Duration::from_millis(jitter));
        }
        Err(Diagnostic::error(format!("cannot write {self}/{key}: other writers keep changing it")))
    }
}

#[cfg(test)]
mod tests {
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
