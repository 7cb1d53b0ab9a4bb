//! Caches a value for each key, so that it is worked out once however many stacks need it.

use std::hash::Hash;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

/// A value for each key, computed once even if several threads ask at the same time.
pub(crate) struct Memo<K, V>(Mutex<FxHashMap<K, Arc<OnceLock<V>>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    /// The value for `key`, which `compute` gives on the first call.
    pub fn get(&self, key: K, compute: impl FnOnce() -> V) -> V {
        let slot = self.0.lock().entry(key).or_default().clone();
        slot.get_or_init(compute).clone()
    }

    /// The value for `key`, if it has been computed.
    pub fn known(&self, key: &K) -> Option<V> {
        self.0.lock().get(key)?.get().cloned()
    }

    /// The values that have been computed so far, in no order.
    pub fn values(&self) -> Vec<V> {
        let slots = self.0.lock();
        slots.values().filter_map(|slot| slot.get().cloned()).collect()
    }
}
