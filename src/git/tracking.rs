//! Whether git knows a file.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::path::ProjectPath;

/// False for an untracked file, and outside a repository.
pub(crate) fn is_tracked_or_ignored(root: &Path, path: &ProjectPath) -> bool {
    let succeeds = |arguments: &[&str]| {
        let mut git = Command::new("git");
        git.current_dir(root).args(arguments).arg("--").arg(format!(".{path}"));
        git.stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status()
            .is_ok_and(|status| status.success())
    };
    succeeds(&["--literal-pathspecs", "ls-files", "--error-unmatch"]) || succeeds(&["check-ignore", "-q"])
}
