//! Starts Terraform in the root module of an instance.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::analysis::terraform::Secrets;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::process::{self, Output, cannot_run, check_stop};
use crate::deploy::client::{Call, Client, Failure, Launcher, Style};
use crate::deploy::module_relay::ModuleRelay;

/// Terraform in one working directory. It never prompts.
pub(super) struct Terraform {
    pub program: PathBuf,
    pub dir: PathBuf,
    pub style: Style,
    /// Variables that are set on top of terrace's own environment.
    pub environment: BTreeMap<String, String>,
    /// Variables that Terraform does not get, from either environment.
    pub removed: Vec<String>,
    /// Values to hide in errors.
    pub secrets: Secrets,
    pub relay: ModuleRelay,
}

impl Terraform {
    /// Runs `commands` out of sight. An error has what Terraform said as its one note, with secrets hidden.
    pub fn run<T>(&self, commands: impl FnOnce(&Client) -> Result<T, Failure>) -> Result<T> {
        let outcome = commands(&Client::new(&RelayLauncher(self)));
        check_stop()?;
        outcome.map_err(|failure| self.explain(&failure))
    }

    /// Applies a saved plan on our own output, so that it can finish if terrace or its reader dies.
    /// `meanwhile` is called again and again until it ends.
    pub fn apply(&self, plan: &Path, variables: &[String], meanwhile: impl FnMut()) -> Result<()> {
        let launcher = ForegroundLauncher { terraform: self, meanwhile: RefCell::new(meanwhile) };
        let Err(failure) = Client::new(&launcher).apply_in_view(plan, variables, self.style) else {
            return Ok(());
        };
        check_stop()?;
        Err(self.explain(&failure))
    }

    /// The failure as an error with secrets hidden: its first line is the message, and the rest a note.
    fn explain(&self, failure: &Failure) -> Diagnostic {
        let text = self.secrets.hide_in(&failure.to_string());
        match text.split_once('\n') {
            Some((message, details)) => Diagnostic::error(message).note(details),
            None => Diagnostic::error(text),
        }
    }

    fn command(&self, call: &Call) -> Command {
        let mut command = process::command(&self.program, &self.dir);
        command.args(call.words).stdin(Stdio::null()).envs(&self.environment);
        command.env("TF_IN_AUTOMATION", "1").env("TF_INPUT", "0");
        for name in &self.removed {
            command.env_remove(name);
        }
        command.envs(call.env.iter().copied());
        command
    }
}

impl Launcher for Terraform {
    fn name(&self) -> String {
        self.program.file_name().unwrap_or_default().display().to_string()
    }

    fn launch(&self, call: &Call, output: Output) -> Result<i32, Failure> {
        let mut command = self.command(call);
        let captured = process::capture(&mut command).and_then(|captured| {
            output.stdout.write_all(&captured.stdout)?;
            output.stderr.write_all(&captured.stderr)?;
            Ok(captured.status)
        });
        Ok(process::exit_code(captured.map_err(|cause| cannot_run(&command, &cause))?))
    }
}

/// A launcher whose Terraform reaches its providers through the relay, where that is safe.
struct RelayLauncher<'a>(&'a Terraform);

impl Launcher for RelayLauncher<'_> {
    fn name(&self) -> String {
        self.0.name()
    }

    fn launch(&self, call: &Call, output: Output) -> Result<i32, Failure> {
        let terraform = self.0;
        terraform.relay.launch(terraform, &terraform.command(call), call, output)
    }
}

/// A launcher whose Terraform writes to the user, not to the client.
struct ForegroundLauncher<'a, F> {
    terraform: &'a Terraform,
    meanwhile: RefCell<F>,
}

impl<F: FnMut()> Launcher for ForegroundLauncher<'_, F> {
    fn name(&self) -> String {
        self.terraform.name()
    }

    fn launch(&self, call: &Call, _: Output) -> Result<i32, Failure> {
        let mut command = self.terraform.command(call);
        let status = process::run_guarded(&mut command, &mut *self.meanwhile.borrow_mut());
        Ok(process::exit_code(status.map_err(|cause| cannot_run(&command, &cause))?))
    }
}
