//! Runs a pod's plan through the provider relay.

use super::launcher::PodLauncher;
use super::process::off_thread;
use super::server::LiveTranscript;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::process::Output;
use crate::deploy::client::{Call, Failure};
use crate::deploy::module_relay::{ModuleRelay, SharedRelay};
use crate::kubernetes::protocol::Frame;

/// A `plan` that is to go through the relay.
pub(super) struct RelayedPlan {
    pub terraform: PodLauncher,
    /// The subcommand and its arguments.
    pub words: Vec<String>,
}

impl RelayedPlan {
    /// Runs the plan, adds its output to the transcript once it has ended, and returns its exit code.
    pub async fn run(self, transcript: &LiveTranscript) -> Result<i32> {
        let transcript = transcript.clone();
        let outcome = off_thread(move || self.run_blocking(&transcript)).await;
        outcome.map_err(|failure| Diagnostic::error(failure.to_string()))
    }

    fn run_blocking(&self, transcript: &LiveTranscript) -> Result<i32, Failure> {
        let relay = SharedRelay::switched_on().for_module();
        // From the state, the relay learns the types that are no longer in the code. If the state cannot be read, the
        // plan reports that.
        let pull_state = ["state", "pull"].map(str::to_owned);
        self.launch(
            &relay,
            &pull_state,
            Output { stdout: &mut std::io::sink(), stderr: &mut std::io::sink() },
        )?;

        let mut stdout = Vec::new();
        let mut stderr = Vec::new();
        let exit_code =
            self.launch(&relay, &self.words, Output { stdout: &mut stdout, stderr: &mut stderr })?;
        transcript.push(Frame::Stdout(stdout));
        transcript.push(Frame::Stderr(stderr));
        if let Some(reason) = relay.fallback_reason() {
            transcript.push(Frame::RelayFallback(reason));
        }
        Ok(exit_code)
    }

    fn launch(&self, relay: &ModuleRelay, words: &[String], output: Output) -> Result<i32, Failure> {
        relay.launch(&self.terraform, &self.terraform.command(), &Call { words, env: &[] }, output)
    }
}
