//! Reads and writes the JSON report of a run, which says how each stack fared.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Origin;
use crate::analysis::deployments::{Deployment, full_name};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::files::{versioned_json, write_file};

const FORMAT: u32 = 1;

/// The file of `--report` and `--resume`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Report {
    format: u32,
    #[serde(flatten)]
    pub origin: Origin,
    /// The stacks, in the order of a sequential run.
    pub stacks: Vec<StackReport>,
}

/// The result of a run in one deployment.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StackReport {
    /// The stack's directory, from the project's root.
    pub stack: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deployment: Option<String>,
    pub status: Status,
    /// The exit code of the last command that ran.
    pub exit_code: Option<i32>,
    pub duration_seconds: f64,
    /// The names of the inputs that got their `mock` value.
    pub mocked_inputs: Vec<String>,
    /// A hash of what the stack read, by which `--resume` tells whether it has changed since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inputs: Option<String>,
}

/// How a run ended in one stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Status {
    Succeeded,
    /// A command exited with 2 under `--detailed-exit-code`.
    Changed,
    Failed,
    /// A signal came while the stack ran, so it may have stopped early, whatever its exit code.
    Interrupted,
    /// The stack never started.
    Skipped,
}

impl Status {
    /// Whether `--resume` may pass over a stack that ended so.
    pub fn is_done(self) -> bool {
        matches!(self, Self::Succeeded | Self::Changed)
    }
}

impl StackReport {
    /// The report for a deployment that has not started.
    pub fn skipped(of: &Deployment) -> Self {
        Self {
            stack: of.stack.dir.to_string(),
            deployment: of.name().map(str::to_owned),
            status: Status::Skipped,
            exit_code: None,
            duration_seconds: 0.0,
            mocked_inputs: Vec::new(),
            inputs: None,
        }
    }

    /// The deployment's full name, as in `/apps/web@production`.
    pub fn name(&self) -> String {
        full_name(&self.stack, self.deployment.as_deref())
    }
}

impl Report {
    pub fn new(origin: Origin, stacks: Vec<StackReport>) -> Self {
        Self { format: FORMAT, origin, stacks }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path).map_err(|cause| Diagnostic::io("read", path.display(), &cause))?;
        versioned_json(&bytes, FORMAT, &path.to_string_lossy(), "the report of a run")
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        let json =
            serde_json::to_string_pretty(self).map_err(|cause| Diagnostic::error(cause.to_string()))? + "\n";
        // A name such as `/dev/stdout` is written to, and not replaced.
        let is_special = path.symlink_metadata().is_ok_and(|existing| !existing.is_file());
        let written = if is_special { std::fs::write(path, json) } else { write_file(path, json.as_bytes()) };
        written.map_err(|cause| Diagnostic::io("write", path.display(), &cause))
    }
}
