//! Finds OpenTofu or Terraform on this machine.

use std::path::PathBuf;

use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::process;

/// The programs to look for, the preferred one first.
pub(crate) const PROGRAMS: [&str; 2] = ["tofu", "terraform"];

/// The path of `tofu` on `PATH`, or else of `terraform`.
pub(crate) fn find_program() -> Result<PathBuf> {
    process::find(&PROGRAMS, &process::search_path()).ok_or_else(|| {
        Diagnostic::error("neither `tofu` nor `terraform` is on PATH")
            .hint("install one, or name it with `--terraform`")
    })
}
