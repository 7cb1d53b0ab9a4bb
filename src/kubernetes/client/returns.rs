//! Writes the files that a run sends back, such as a saved plan, and only those that its command names.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::arguments::{self, Access};
use super::job::is_formatted;
use super::root_module::RootModule;
use crate::analysis::terraform::LOCK_FILE;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::files::{write_file, write_with_mode};
use crate::base::path::clean;
use crate::kubernetes::command::Invocation;
use crate::kubernetes::pod_paths::{self, ERRORED_STATE};

/// The files that a run may write on this machine. A pod that sends any other is not obeyed.
pub(super) struct ReturnedFiles {
    root: PathBuf,
    /// The files, by their paths in the pod.
    pub files: BTreeSet<PathBuf>,
    errored_state: PathBuf,
}

impl ReturnedFiles {
    /// The files that `invocation` names as outputs, and the lock file if the command may write it.
    pub fn of(module: &RootModule, invocation: &Invocation) -> Self {
        let dir = pod_paths::in_project(&module.dir);
        let mut files = BTreeSet::new();
        arguments::visit_command(&mut invocation.clone(), |access, path| {
            if access == Access::Write {
                files.insert(clean(&dir.join(path)));
            }
            None
        });
        // A saved plan can be applied only with the providers that made it.
        if !files.is_empty() || matches!(invocation.command().name, "init" | "providers lock") {
            files.insert(dir.join(LOCK_FILE));
        }
        Self { root: module.root.clone(), files, errored_state: dir.join(ERRORED_STATE) }
    }

    /// Writes a file that the pod has sent back, unless it is not one of the expected ones.
    pub fn write(&self, pod_path: &str, content: &[u8]) -> Result<()> {
        let pod_path = Path::new(pod_path);
        let expected = self.files.contains(pod_path) || pod_path == self.errored_state;
        let Some(local) = pod_paths::to_local(&self.root, pod_path).filter(|_| expected) else {
            return Ok(());
        };
        // A lock file is often a link to a shared one, and a plan is often sent to /dev/null.
        let target = local.canonicalize().unwrap_or(local);
        let is_source = is_formatted(&target);
        let written = match fs::metadata(&target) {
            Ok(found) if !found.is_file() => fs::write(&target, content),
            Ok(_) => write_file(&target, content),
            Err(_) => write_with_mode(&target, content, if is_source { 0o644 } else { 0o600 }),
        };
        written.map_err(|cause| Diagnostic::io("write", target.display(), &cause))
    }
}
