//! Manages one command's locks in the store, and its private directory on this machine.

use std::cell::Cell;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use uuid::Uuid;

use super::{Event, InstanceName, Layers};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::process::check_stop;
use crate::cloud::store::{Claim, Holder, create_private_dir};

pub(super) const STATE_FILE: &str = "terraform.tfstate";

/// The file that a session's process keeps locked, which tells a dead holder from a slow one.
const LIVENESS_FILE: &str = "running";

/// One command at work. Dropping it releases its locks and removes its directory.
pub(super) struct Session<'a> {
    layers: &'a Layers<'a>,
    /// This command's entry in the store's table of locks.
    pub holder: Holder,
    pub dir: PathBuf,
    _liveness_file: File,
    may_hold_locks: Cell<bool>,
    has_unstored_state: Cell<bool>,
}

impl Session<'_> {
    /// Leaves the directory and the locks behind, so that nobody works on the instance without its state.
    pub fn keep_for_recovery(&self) {
        self.has_unstored_state.set(true);
    }

    /// Fails if someone has released the locks, say while a question went unanswered.
    pub fn check_still_locked(&self) -> Result<()> {
        if self.layers.store.holders()?.iter().any(|holder| holder.id == self.holder.id) {
            return Ok(());
        }
        Err(Diagnostic::error("someone released this command's locks").hint("run it again"))
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        if self.has_unstored_state.get() {
            return;
        }
        if self.may_hold_locks.get()
            && let Err(error) = self.layers.store.unlock(&self.holder.id)
        {
            self.layers.warn(error.hint(unlock_hint(&self.holder)));
        }
        if let Err(cause) = fs::remove_dir_all(&self.dir) {
            self.layers.warn(Diagnostic::io("remove", self.dir.display(), &cause));
        }
    }
}

/// Where the session with this id keeps its files, if it ran on this machine. It is not a temporary
/// directory, because state that is left there must survive a restart.
pub(super) fn dir_of(id: &str) -> Option<PathBuf> {
    let configured = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
    let state_home = configured.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?;
    Some(state_home.join("terrace/layers").join(Uuid::parse_str(id).ok()?.to_string()))
}

/// Whether the command of a session is still running.
#[derive(PartialEq, Eq)]
pub(super) enum Liveness {
    Running,
    Ended,
    /// The session is on another machine, or is another user's.
    Unknown,
}

/// Finds out whether the session `id` is running, by the locks on the files in its directory.
pub(super) fn liveness(id: &str) -> Liveness {
    let Some(dir) = dir_of(id) else { return Liveness::Unknown };
    let Ok(liveness_file) = File::open(dir.join(LIVENESS_FILE)) else { return Liveness::Unknown };
    if liveness_file.try_lock_shared().is_err() || terraform_is_using(&dir.join(STATE_FILE)) {
        Liveness::Running
    } else if dir.exists() {
        Liveness::Ended
    } else {
        Liveness::Unknown
    }
}

/// Whether the command that holds these locks is known to have ended.
pub(super) fn has_ended(holder: &Holder) -> bool {
    liveness(&holder.id) == Liveness::Ended
}

/// Whether Terraform holds its lock on the state file. It goes on applying when terrace alone is killed.
#[cfg(unix)]
fn terraform_is_using(state_file: &Path) -> bool {
    use rustix::fs::{FlockOperation, fcntl_lock};
    File::open(state_file).is_ok_and(|file| fcntl_lock(file, FlockOperation::NonBlockingLockShared).is_err())
}

#[cfg(not(unix))]
fn terraform_is_using(state_file: &Path) -> bool {
    File::open(state_file).is_ok_and(|file| file.try_lock_shared().is_err())
}

/// The hint that names the command which releases the locks of `holder`.
pub(super) fn unlock_hint(holder: &Holder) -> String {
    let held = holder.claim.exclusive.first().and_then(|name| InstanceName::parse(name));
    let command = held.map_or("`terrace layer unlock`".into(), |name| name.command("unlock"));
    format!("once that command has ended, {command} releases its locks")
}

/// The locks for a command: exclusive ones on what it changes, and shared ones on what must stay as it is meanwhile.
pub(super) fn claim<'a>(
    changed: impl IntoIterator<Item = &'a InstanceName>,
    read: impl IntoIterator<Item = &'a InstanceName>,
) -> Claim {
    Claim {
        exclusive: changed.into_iter().map(ToString::to_string).collect(),
        shared: read.into_iter().map(ToString::to_string).collect(),
    }
}

impl<'a> Layers<'a> {
    /// A session that holds no locks yet.
    pub(super) fn session(&'a self, operation: String) -> Result<Session<'a>> {
        let holder = Holder::this_process(Uuid::new_v4().to_string(), operation, Claim::default());
        let dir = dir_of(&holder.id).ok_or_else(|| {
            Diagnostic::error("there is no home directory to work in").hint("set `HOME` or `XDG_STATE_HOME`")
        })?;
        let start = || {
            create_private_dir(&dir)?;
            let liveness_file = File::create(dir.join(LIVENESS_FILE))?;
            liveness_file.lock().map(|()| liveness_file)
        };
        let liveness_file = start().map_err(|cause| Diagnostic::io("create", dir.display(), &cause))?;
        Ok(Session {
            layers: self,
            holder,
            dir,
            _liveness_file: liveness_file,
            may_hold_locks: Cell::new(false),
            has_unstored_state: Cell::new(false),
        })
    }

    /// Takes the locks that `decide` asks for, and returns what it decides while they are held.
    ///
    /// The decision is made anew at every try: whoever was in the way may have done part of the work.
    pub(super) fn lock<T>(
        &'a self,
        operation: String,
        decide: impl Fn() -> Result<(Claim, T), Diagnostics>,
    ) -> Result<(Session<'a>, T), Diagnostics> {
        let started = Instant::now();
        let mut session = self.session(operation)?;
        let mut announced = None;
        loop {
            check_stop()?;
            session.holder.claim = decide()?.0;
            // A write that fails may have happened all the same.
            session.may_hold_locks.set(true);
            let blockers = self.store.try_lock(&session.holder)?;
            let Some(blocker) = blockers.iter().find(|holder| has_ended(holder)).or(blockers.first()) else {
                let (claim, decision) = decide()?;
                if claim == session.holder.claim {
                    return Ok((session, decision));
                }
                self.store.unlock(&session.holder.id)?;
                continue;
            };
            session.may_hold_locks.set(false);

            let instance = session.holder.claim.conflict(&blocker.claim).unwrap_or_default();
            if has_ended(blocker) || started.elapsed() >= self.lock_timeout {
                return Err(locked(instance, blocker).into());
            }
            if announced.replace(blocker.id.clone()).as_ref() != Some(&blocker.id) {
                self.user.notify(Event::Waiting { instance, holder: blocker });
            }
            std::thread::sleep(
                (started.elapsed() / 10).clamp(Duration::from_millis(200), Duration::from_secs(2)),
            );
        }
    }
}

/// The error for an instance that `holder` has locked.
fn locked(instance: &str, holder: &Holder) -> Diagnostic {
    let error = Diagnostic::error(format!("{instance} is locked by {holder}"));
    match liveness(&holder.id) {
        Liveness::Running => error.hint("that command is still running; `--lock-timeout 10m` waits for it"),
        Liveness::Ended => error.note("that command has ended").hint(unlock_hint(holder)),
        Liveness::Unknown => error.note("`--lock-timeout 10m` waits for it").hint(unlock_hint(holder)),
    }
}
