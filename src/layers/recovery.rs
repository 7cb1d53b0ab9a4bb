//! Recovers after a command that died, or that could not store its state.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use super::record::{InstanceRecord, InstanceStatus};
use super::session::{self, Liveness, STATE_FILE, unlock_hint};
use super::state::State;
use super::{Event, InstanceName, Layers, Question, tags};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::cloud::store::Holder;

/// The part of a joined state file that belongs to the instance on top.
pub(super) fn own_state(file: &Path, base_blocks: &BTreeSet<String>) -> Result<State> {
    let bytes = fs::read(file).map_err(|cause| Diagnostic::io("read", file.display(), &cause))?;
    let joined = State::parse(&bytes)
        .map_err(|cause| Diagnostic::error(format!("cannot use the state in {}: {cause}", file.display())))?;
    let mut own = joined.without(base_blocks);
    for resource in &mut own.resources {
        resource.map_provider(tags::original_provider);
    }
    Ok(own)
}

impl Layers<'_> {
    /// Releases the locks of the command that was changing `name`, and stores the state that it left.
    pub fn unlock(&self, name: &InstanceName) -> Result<()> {
        let lock = name.to_string();
        let mut holders = self.store.holders()?;
        holders.retain(|holder| holder.claim.covers(&lock));
        if holders.is_empty() {
            self.record(name)?;
            self.warn(Diagnostic::warning(format!("{name} is not locked")));
        }
        // A shared lock is somebody's work on another instance, and goes only if that work is surely over.
        let (stale, others): (Vec<_>, Vec<_>) =
            holders.iter().partition(|it| it.claim.exclusive.contains(&lock) || session::has_ended(it));
        for holder in stale {
            self.release(holder)?;
        }
        match others.first() {
            Some(holder) => Err(Diagnostic::error(format!("{name} is in use as a base by {holder}"))
                .hint(unlock_hint(holder))),
            None => Ok(()),
        }
    }

    /// Stores the state that `holder` left, and releases its locks. Refuses if it is still running, and asks the user
    /// if that cannot be told.
    fn release(&self, holder: &Holder) -> Result<()> {
        match session::liveness(&holder.id) {
            Liveness::Running => {
                return Err(Diagnostic::error(format!("the lock is in use by {holder}")).note(
                    "that command, or the Terraform that it started, is still running on this machine",
                ));
            }
            Liveness::Unknown => self.user.approve(Question::Release(holder))?,
            Liveness::Ended => {}
        }
        let mut may_clean_up = true;
        for name in holder.claim.exclusive.iter().filter_map(|name| InstanceName::parse(name)) {
            let Some(mut record) = self.find_record(&name)? else { continue };
            self.recover(&mut record)?;
            may_clean_up &= record.attempt.is_none();
        }
        self.store.unlock(&holder.id)?;
        self.user.notify(Event::Released(holder));
        if may_clean_up { remove_session(&holder.id) } else { Ok(()) }
    }

    /// Stores the state of the record's unfinished apply, if there is one and it ran on this machine.
    /// The instance must be locked.
    pub(super) fn recover(&self, record: &mut InstanceRecord) -> Result<()> {
        let Some(attempt) = record.attempt.clone() else { return Ok(()) };
        let name = record.name.clone();
        let unfinished = |problem: &str| Diagnostic::error(format!("the last apply of {name} {problem}"));
        let last_upload =
            "the store has the state as of the last upload, which may lack the newest resources";
        let dir = match (session::liveness(&attempt.session), session::dir_of(&attempt.session)) {
            (Liveness::Running, _) => return Err(unfinished("is still running on this machine")),
            (Liveness::Ended, Some(dir)) => dir,
            _ => {
                let problem = format!("left its state in {} on {}", attempt.state_file, attempt.host);
                let hint = format!("if you can, run {} there instead", name.command("refresh"));
                self.warn(unfinished(&problem).note(last_upload).hint(hint));
                return Ok(());
            }
        };
        match own_state(&dir.join(STATE_FILE), &attempt.base_blocks) {
            Ok(state) => record.state = state,
            Err(error) => {
                self.warn(error.note(last_upload));
                return Ok(());
            }
        }
        record.status = InstanceStatus::Faulty;
        record.attempt = None;
        self.save_record(record)?;
        self.user.notify(Event::Recovered(&name));
        remove_session(&attempt.session)
    }
}

/// Removes the directory of the session `id`, if this machine has one.
fn remove_session(id: &str) -> Result<()> {
    let Some(dir) = session::dir_of(id) else { return Ok(()) };
    match fs::remove_dir_all(&dir) {
        Err(cause) if cause.kind() != ErrorKind::NotFound => {
            Err(Diagnostic::io("remove", dir.display(), &cause))
        }
        _ => Ok(()),
    }
}
