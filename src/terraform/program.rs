//! Finding OpenTofu or Terraform.

use std::path::PathBuf;

use crate::diagnostic::{Diagnostic, Result};
use crate::process;

/// The programs to look for, the preferred one first.
pub(crate) const PROGRAMS: [&str; 2] = ["tofu", "terraform"];

pub(crate) fn find_program() -> Result<PathBuf> {
    process::find(&PROGRAMS, &process::search_path()).ok_or_else(|| {
        Diagnostic::error("neither `tofu` nor `terraform` is on PATH")
            .hint("install one, or name it with `--terraform`")
    })
}

/// OpenTofu prints warnings about its own configuration on standard output, ahead of the JSON.
pub(crate) fn json_in<T: serde::de::DeserializeOwned>(output: &str) -> Option<T> {
    super::client::document_in(output).map(|(document, _)| document)
}
