//! Starts programs in the pod's root module, such as the `init` that comes before a run's own command.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::base::diagnostic::Diagnostic;
use crate::base::process::{self, Output};
use crate::deploy::client::{Call, Failure, Launcher};

/// A program in the unpacked root module.
#[derive(Clone)]
pub(super) struct PodLauncher {
    pub program: PathBuf,
    pub dir: PathBuf,
    pub environment: BTreeMap<String, String>,
}

impl PodLauncher {
    pub fn command(&self) -> Command {
        let mut command = process::command(&self.program, &self.dir);
        command.env("PWD", &self.dir).envs(&self.environment);
        command
    }
}

impl Launcher for PodLauncher {
    fn name(&self) -> String {
        self.program.file_name().map(Path::new).unwrap_or(&self.program).display().to_string()
    }

    fn launch(&self, call: &Call, output: Output) -> Result<i32, Failure> {
        let captured = process::ask(self.command().args(call.words).envs(call.env.iter().copied()))?;
        let passed_on = output
            .stdout
            .write_all(&captured.stdout)
            .and_then(|()| output.stderr.write_all(&captured.stderr));
        passed_on.map_err(|cause| Diagnostic::io("keep", "the output", &cause))?;
        Ok(process::exit_code(captured.status))
    }
}
