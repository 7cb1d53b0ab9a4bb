//! Starts programs in the pod's root module, such as the `init` that comes before a run's own command.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc;

use super::process::INTERRUPTED;
use crate::base::diagnostic::Diagnostic;
use crate::base::process::session::Ends;
use crate::base::process::{self, Output, Stream};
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

    /// After an interrupt, this starts nothing.
    fn launch(&self, call: &Call, output: Output) -> Result<i32, Failure> {
        let mut command = self.command();
        command.args(call.words).envs(call.env.iter().copied());
        let (sender, printed) = mpsc::channel();
        let record = move |stream, bytes: &[u8]| _ = sender.send((stream, bytes.to_vec()));
        let status = Ends::pipes(&mut command, false).and_then(|ends| ends.run(command, record));
        let status = status.map_err(|cause| Diagnostic::io("run", self.program.display(), &cause))?;
        for (stream, bytes) in printed.try_iter() {
            let passed_on = match stream {
                Stream::Stdout => output.stdout.write_all(&bytes),
                Stream::Stderr => output.stderr.write_all(&bytes),
            };
            passed_on.map_err(|cause| Diagnostic::io("keep", "the output", &cause))?;
        }
        Ok(status.map_or(INTERRUPTED, process::exit_code))
    }
}
