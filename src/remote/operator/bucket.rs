//! Calls to the store for backups, which must not hold up runs while it is down.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::mpsc::UnboundedSender;

use crate::diagnostic::{Diagnostic, Result};
use crate::remote::resources::Workspace;
use crate::store::Store;

const TIMEOUT: Duration = Duration::from_secs(30);
/// Short, since runs wait meanwhile, and the next pass tries again.
const PATIENCE: Duration = Duration::from_secs(2);
const SLOW: Duration = Duration::from_secs(1);
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// No namespace has such a name, so there is nothing to list, and an error names nobody's workspace.
const PROBED: &str = "v1/is_it_back";

pub(super) struct Bucket {
    location: String,
    /// Opened on first use, so that a bad setting shows in each workspace and does not crash the operator.
    store: OnceLock<Result<Store>>,
    /// What every call fails with at once, from a slow failure until the store answers again.
    outage: Mutex<Option<Diagnostic>>,
    recoveries: UnboundedSender<()>,
    log: fn(&str),
}

impl Bucket {
    /// `recoveries` hears of the end of each outage.
    pub fn new(location: String, recoveries: UnboundedSender<()>, log: fn(&str)) -> Arc<Self> {
        Arc::new(Self { location, store: OnceLock::new(), outage: Mutex::default(), recoveries, log })
    }

    /// An error of `call` must be the store's own, since a slow one is taken for an outage.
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
            (self.log)(&format!("{}: {cause}", Workspace::AWAITS_BUCKET));
            tokio::spawn(self.clone().await_recovery());
        }
        Err(outage.get_or_insert_with(|| Diagnostic::error(Workspace::AWAITS_BUCKET)).clone())
    }

    fn outage(&self) -> MutexGuard<'_, Option<Diagnostic>> {
        self.outage.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The outer error is that of a store which does not answer. One that refuses does so quickly.
    async fn attempt<T: Send + 'static>(
        self: &Arc<Self>,
        call: impl FnOnce(&Store) -> Result<T> + Send + 'static,
    ) -> Result<Result<T>> {
        let (this, began) = (self.clone(), Instant::now());
        let task = tokio::task::spawn_blocking(move || {
            let open = || Store::open_with_patience(&this.location, Path::new("/"), PATIENCE);
            call(this.store.get_or_init(open).as_ref().map_err(Clone::clone)?)
        });
        match tokio::time::timeout(TIMEOUT, task).await {
            Ok(Ok(Err(cause))) if began.elapsed() > SLOW => Err(cause),
            Ok(Ok(answer)) => Ok(answer),
            _ => Err(Diagnostic::error("the time is up")),
        }
    }

    async fn await_recovery(self: Arc<Self>) {
        let mut is_confirmed = false;
        while let Err(cause) = self.attempt(|store| store.list(PROBED)).await {
            // Only once, since each new message starts a pass over the workspaces that show it.
            if !std::mem::replace(&mut is_confirmed, true) {
                *self.outage() = Some(Diagnostic::error(format!("{}: {cause}", Workspace::AWAITS_BUCKET)));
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
