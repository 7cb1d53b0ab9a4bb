//! The one door to OpenTofu or Terraform.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::de::DeserializeOwned;

use super::secrets::Secrets;
use super::{Interrupts, Layers};
use crate::diagnostic::{Diagnostic, Result};

/// Whether an environment variable could redirect, encrypt or reshape the state behind terrace's back.
pub(super) fn is_reserved(variable: &str) -> bool {
    matches!(variable, "TF_WORKSPACE" | "TF_DATA_DIR" | "TF_ENCRYPTION")
        || variable.starts_with("TF_CLI_ARGS") && variable != "TF_CLI_ARGS_init"
}

/// Terraform in one working directory.
pub(super) struct Engine<'a> {
    program: PathBuf,
    pub dir: PathBuf,
    color: bool,
    interrupts: &'a Interrupts,
    /// Set on top of terrace's own environment.
    pub environment: BTreeMap<String, String>,
    pub secrets: Secrets,
    /// Variables that the saved plan holds. OpenTofu refuses to apply it if the environment disagrees.
    pub planned_variables: Vec<String>,
}

impl<'a> Engine<'a> {
    pub fn new(layers: &'a Layers, dir: &Path) -> Result<Self> {
        let program = layers.terraform.clone().or_else(|| on_path("tofu")).or_else(|| on_path("terraform"));
        let program = program.ok_or_else(|| {
            Diagnostic::error("neither `tofu` nor `terraform` is on PATH")
                .hint("install one, or name it with `--terraform`")
        })?;
        Ok(Self {
            program,
            dir: dir.to_owned(),
            color: layers.color,
            interrupts: &layers.interrupts,
            environment: layers.environment()?,
            secrets: Secrets::default(),
            planned_variables: Vec::new(),
        })
    }

    fn command(&self, verb: &str, arguments: &[OsString]) -> Command {
        let mut command = Command::new(&self.program);
        command.args(verb.split(' ')).args((!self.color).then_some("-no-color")).args(arguments);
        command.current_dir(&self.dir).stdin(Stdio::null()).envs(&self.environment);
        command.env("TF_IN_AUTOMATION", "1").env("TF_INPUT", "0");
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_reserved)) {
            command.env_remove(name);
        }
        command
    }

    /// Runs a subcommand out of sight and returns its standard output.
    pub fn run(&self, verb: &str, arguments: &[OsString]) -> Result<String> {
        self.interrupts.check()?;
        let capture = || -> io::Result<_> {
            let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
            let mut command = self.command(verb, arguments);
            command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
            let status = self.interrupts.supervise(&mut command, || {})?;
            Ok((status, read_back(stdout)?, read_back(stderr)?))
        };
        let (status, stdout, stderr) = capture().map_err(|cause| self.cannot_run(&cause))?;
        self.interrupts.check()?;
        if status.success() {
            return Ok(stdout);
        }
        let complaint = self.secrets.hide_in(anstream::adapter::strip_str(&stderr).to_string().trim());
        Err(Diagnostic::error(format!("`{} {verb}` failed ({status})", self.name())).note(complaint))
    }

    pub fn json<T: DeserializeOwned>(&self, verb: &str, arguments: &[OsString]) -> Result<T> {
        let output = self.run(verb, &[&["-json".into()], arguments].concat())?;
        // OpenTofu prints warnings about its own configuration on standard output, ahead of the JSON.
        let start = if output.starts_with('{') { 0 } else { output.find("\n{").unwrap_or(0) };
        serde_json::from_str(&output[start..]).map_err(|_| {
            Diagnostic::error(format!("cannot understand the output of `{} {verb} -json`", self.name()))
        })
    }

    /// Applies a saved plan. Terraform writes straight to our output, so that it can finish if terrace dies.
    pub fn apply(&self, plan_file: &Path, meanwhile: impl FnMut()) -> Result<()> {
        let mut command = self.command("apply", &["-compact-warnings".into(), plan_file.into()]);
        for name in &self.planned_variables {
            command.env_remove(format!("TF_VAR_{name}"));
        }
        let status = self.interrupts.supervise(&mut command, meanwhile).map_err(|e| self.cannot_run(&e))?;
        if status.success() {
            return Ok(());
        }
        self.interrupts.check()?;
        Err(Diagnostic::error(format!("`{} apply` failed ({status})", self.name())))
    }

    fn name(&self) -> impl std::fmt::Display {
        self.program.file_name().unwrap_or_default().display()
    }

    fn cannot_run(&self, cause: &io::Error) -> Diagnostic {
        Diagnostic::io("run", self.program.display(), cause)
    }
}

fn on_path(name: &str) -> Option<PathBuf> {
    let file = format!("{name}{}", std::env::consts::EXE_SUFFIX);
    let found =
        std::env::split_paths(&std::env::var_os("PATH")?).map(|dir| dir.join(&file)).find(|it| it.is_file());
    std::path::absolute(found?).ok()
}

fn read_back(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
