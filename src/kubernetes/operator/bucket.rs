//! Calls the store for backups in such a way that an outage of it does not hold up runs.
//!
//! A call that fails slowly starts an outage. Until a probe in the background gets an answer, every call then fails at
//! once.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::mpsc::UnboundedSender;

use crate::base::diagnostic::{Diagnostic, DiagnosticKind, Result};
use crate::cloud::store::Store;

const TIMEOUT: Duration = Duration::from_secs(30);
/// How long the store retries a request. It is short, since runs wait meanwhile and the next pass tries again.
const RETRY_FOR: Duration = Duration::from_secs(2);
/// The time after which a failure counts as an outage, and not as a refusal.
const SLOW: Duration = Duration::from_secs(1);
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// The directory that a probe lists. No namespace has such a name, so it is empty, and an error names nobody's
/// workspace.
const PROBED: &str = "v1/is_it_back";
/// How long a backup is taken to stay where it was seen. An idle workspace has a pass less often than that.
const TRUSTED_FOR: Duration = Duration::from_secs(300);
/// An object that `install` writes, to see that it can.
const CHECKED: &str = "v1/install_check";
const NO_ANSWER: &str = "the bucket for backups does not answer";

/// The error that calls get during an outage.
fn outage_error(message: String) -> Diagnostic {
    Diagnostic::error(message).with_kind(DiagnosticKind::BucketOutage)
}

/// The store for backups, with what the operator has lately seen of it.
pub(super) struct Bucket {
    location: String,
    /// The store, opened on first use, so that a bad setting shows in each workspace and does not crash the operator.
    store: OnceLock<Result<Store>>,
    /// The error that every call fails with at once, from a slow failure until the store answers again.
    outage: Mutex<Option<Diagnostic>>,
    /// For each directory of backups, the key that was last seen in it, and when.
    seen: Mutex<HashMap<String, (String, Instant)>>,
    recoveries: UnboundedSender<()>,
    log: fn(&str),
}

impl Bucket {
    /// A bucket at `location`, not opened yet. `recoveries` gets a message at the end of each outage.
    pub fn new(location: String, recoveries: UnboundedSender<()>, log: fn(&str)) -> Arc<Self> {
        Arc::new(Self {
            location,
            store: OnceLock::new(),
            outage: Mutex::default(),
            seen: Mutex::default(),
            recoveries,
            log,
        })
    }

    /// Runs `call` on the store, off the async thread. An error of `call` must be the store's own, since a slow one is
    /// taken for an outage.
    pub async fn call<T: Send + 'static>(
        self: &Arc<Self>,
        call: impl FnOnce(&Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if let Some(outage) = self.outage().clone() {
            return Err(outage);
        }
        let cause = match self.attempt(call).await {
            Ok(answer) => return answer,
            Err(cause) => cause,
        };
        let mut outage = self.outage();
        if outage.is_none() {
            (self.log)(&format!("{NO_ANSWER}: {cause}"));
            tokio::spawn(self.clone().await_recovery());
        }
        Err(outage.get_or_insert_with(|| outage_error(NO_ANSWER.to_owned())).clone())
    }

    /// Notes the backup that a directory has just been seen to hold, or that none could be seen.
    pub fn note(&self, directory: &str, key: Option<&String>) {
        let mut seen = self.seen.lock();
        match key {
            Some(key) => seen.insert(directory.to_owned(), (key.clone(), Instant::now())),
            None => seen.remove(directory),
        };
    }

    /// Whether `key` is the backup last seen in `directory`, and was seen within [`TRUSTED_FOR`].
    pub fn has_recently_had(&self, directory: &str, key: &str) -> bool {
        let seen = self.seen.lock();
        seen.get(directory).is_some_and(|(last, time)| last == key && time.elapsed() < TRUSTED_FOR)
    }

    fn outage(&self) -> MutexGuard<'_, Option<Diagnostic>> {
        self.outage.lock()
    }

    /// Makes one call. The outer error is that of a store which does not answer; one that refuses does so quickly.
    async fn attempt<T: Send + 'static>(
        self: &Arc<Self>,
        call: impl FnOnce(&Store) -> Result<T> + Send + 'static,
    ) -> Result<Result<T>> {
        let this = self.clone();
        let began = Instant::now();
        let task = tokio::task::spawn_blocking(move || {
            let open = || Store::open_with_retry_timeout(&this.location, Path::new("/"), RETRY_FOR);
            call(this.store.get_or_init(open).as_ref().map_err(Clone::clone)?)
        });
        match tokio::time::timeout(TIMEOUT, task).await {
            Ok(Ok(Err(cause))) if began.elapsed() > SLOW => Err(cause),
            Ok(Ok(answer)) => Ok(answer),
            _ => Err(Diagnostic::error("the time is up")),
        }
    }

    /// Probes the store until it answers, and then ends the outage.
    async fn await_recovery(self: Arc<Self>) {
        let mut is_confirmed = false;
        while let Err(cause) = self.attempt(|store| store.list(PROBED)).await {
            // Only once, since each new message starts a pass over the workspaces that show it.
            if !std::mem::replace(&mut is_confirmed, true) {
                *self.outage() = Some(outage_error(format!("{NO_ANSWER}: {cause}")));
            }
            tokio::time::sleep(PROBE_INTERVAL).await;
        }
        *self.outage() = None;
        // If only writes fail, passes that start now would fail and end up here, over and over.
        if is_confirmed {
            (self.log)("the bucket for backups answers again");
            _ = self.recoveries.send(());
        }
    }
}

/// Tries all that the operator does with the bucket at `location`: list, create and read.
pub(crate) fn check_bucket(location: &str) -> Result<()> {
    let store = Store::open_with_retry_timeout(location, Path::new("/"), RETRY_FOR)?;
    store.list(PROBED)?;
    store.put_if(CHECKED, b"terrace can write here.\n", None)?;
    store.get(CHECKED).map(drop)
}
