//! What it takes to drive Terraform through Terragrunt.

use std::path::{Path, PathBuf};

use super::runner::Runner;
use crate::terraform::client::{Failure, PlanRun};
use crate::terragrunt::Unit;

pub(super) const PROGRAM: &str = "terragrunt";

const CACHE: &str = ".terragrunt-cache";

pub(super) fn environment<'a>(unit: &Unit, runner: &'a Runner) -> Vec<(&'a str, &'a str)> {
    let mut variables = vec![
        ("TG_NON_INTERACTIVE", "true"),
        ("TG_NO_COLOR", "true"),
        // Otherwise each line gets a prefix.
        ("TG_TF_FORWARD_STDOUT", "true"),
        // Only a warning tells that mocks were used.
        ("TG_LOG_LEVEL", "warn"),
        ("TG_LOG_DISABLE", "false"),
    ];
    if !unit.names_program && runner.variable("TG_TF_PATH").is_none() {
        variables.push(("TG_TF_PATH", &runner.program));
    }
    variables
}

/// The directory in the unit's cache where Terraform was last initialised, or else `dir`, the unit's own.
pub(super) fn working_dir(runner: &Runner, dir: &Path) -> PathBuf {
    let data_dir = runner.variable("TF_DATA_DIR").unwrap_or_else(|| ".terraform".into());
    let is_searched = |entry: &walkdir::DirEntry| {
        entry.file_type().is_dir() && entry.file_name() != ".terraform" && entry.file_name() != ".git"
    };
    let dirs = walkdir::WalkDir::new(dir.join(CACHE)).into_iter().filter_entry(is_searched).flatten();
    let used = dirs.map(walkdir::DirEntry::into_path).filter(|dir| dir.join(&data_dir).is_dir());
    used.max_by_key(|dir| dir.metadata().and_then(|it| it.modified()).ok()).unwrap_or_else(|| dir.to_owned())
}

/// A saved plan keeps the mocks that it was made with, and `apply` would deploy them.
pub(super) fn refuse_mocks(run: &PlanRun) -> Result<(), Failure> {
    if run.answer.stderr.contains("but mock outputs provided") {
        return Err(Failure::new("it could be planned only with the `mock_outputs` of a dependency"));
    }
    Ok(())
}
