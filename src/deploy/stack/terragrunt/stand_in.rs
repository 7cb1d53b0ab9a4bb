//! The program that Terragrunt starts in place of Terraform while a unit is previewed. It is terrace under another name.
//!
//! Terragrunt asks Terraform for the outputs of each `dependency`. The stand-in answers with the planned ones.
//! It runs the unit's own `plan` in a private copy of the code, and passes every other command on to Terraform.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::CACHE;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::files::link;
use crate::base::hash::sha256_hex;
use crate::base::path::ProjectPath;
use crate::base::process;
use crate::deploy::preview::ProjectCopy;
use crate::deploy::run::ChangedFile;

const PROGRAM: &str = "terrace-stand-in";

/// The file beside the program that tells it what to do.
const INSTRUCTIONS: &str = "instructions.json";

/// What the stand-in is to do. It runs as another process, so it reads these from a file.
#[derive(Serialize, Deserialize)]
pub(in crate::deploy) struct Instructions {
    /// The real OpenTofu or Terraform.
    pub program: String,
    /// The project's root.
    pub root: PathBuf,
    /// What `output -json` is to print, by the directory of each unit.
    pub outputs: BTreeMap<String, String>,
    /// The copy to run `plan` in, if the code must differ from the project's.
    pub copy: Option<PlannedCopy>,
}

/// The private copy in which the unit is planned.
#[derive(Serialize, Deserialize)]
pub(in crate::deploy) struct PlannedCopy {
    /// Where the copy of the project's root is to be.
    pub root: PathBuf,
    /// The directory in which Terragrunt runs Terraform for the unit, from the project's root.
    pub working_dir: String,
    /// The content of each file that differs, by its path from the project's root.
    pub files: BTreeMap<String, String>,
    /// The variables that must not get the value which Terragrunt has for them.
    pub withheld_variables: Vec<String>,
}

/// One installed stand-in, which is removed when this is dropped.
pub(in crate::deploy) struct StandIn(tempfile::TempDir);

/// What the stand-in has done.
pub(crate) enum StandInAnswer {
    /// This text is to be printed as Terraform's own.
    Output(String),
    /// Terraform has run, and ended with this exit code.
    Exit(i32),
}

impl StandIn {
    /// Creates a link to the running terrace under the stand-in's name, in a new directory in `scratch`.
    pub fn install(scratch: &Path) -> io::Result<Self> {
        let stand_in = Self(tempfile::tempdir_in(scratch)?);
        link(&std::env::current_exe()?, &stand_in.program())?;
        Ok(stand_in)
    }

    /// The path to give to Terragrunt as Terraform's.
    pub fn program(&self) -> PathBuf {
        self.0.path().join(format!("{PROGRAM}{}", std::env::consts::EXE_SUFFIX))
    }

    /// Writes the instructions for the stand-in's next runs.
    pub fn instruct(&self, instructions: &Instructions) -> io::Result<()> {
        fs::write(self.0.path().join(INSTRUCTIONS), serde_json::to_vec(instructions)?)
    }

    /// Whether Terragrunt has asked for the outputs of that unit.
    pub fn was_asked_about(&self, unit: &ProjectPath) -> bool {
        request_marker(self.0.path(), unit.as_str()).exists()
    }
}

/// The file that shows that the outputs of `unit` were asked for.
fn request_marker(home: &Path, unit: &str) -> PathBuf {
    home.join(sha256_hex(unit))
}

/// Whether `program`, the first word of a command line, names a stand-in.
pub(crate) fn is_stand_in_program(program: &Path) -> bool {
    program.file_stem().is_some_and(|name| name == PROGRAM)
}

/// Carries out one command that Terragrunt has given to the stand-in at `program`.
pub(crate) fn answer_terragrunt(program: &Path, arguments: &[OsString]) -> Result<StandInAnswer> {
    answer(program.parent().unwrap_or(program), arguments)
        .map_err(|cause| Diagnostic::io("run", "Terraform for a preview", &cause))
}

/// Does the work of [`answer_terragrunt`] for the stand-in in the directory `home`.
fn answer(home: &Path, arguments: &[OsString]) -> io::Result<StandInAnswer> {
    let instructions: Instructions = serde_json::from_slice(&fs::read(home.join(INSTRUCTIONS))?)?;
    let here = std::env::current_dir()?.canonicalize()?;
    let root = instructions.root.canonicalize()?;
    let on_host = |dir: &str| ProjectPath::root().resolve_clamped(dir).to_host(&root);
    let verb = arguments.first().and_then(|word| word.to_str()).unwrap_or_default();

    let is_here = |unit: &str| here == on_host(unit) || here.starts_with(on_host(unit).join(CACHE));
    if let Some((unit, outputs)) = instructions.outputs.iter().find(|(unit, _)| is_here(unit)) {
        match verb {
            // Terragrunt initialises a dependency only to read its outputs.
            "init" => return Ok(StandInAnswer::Output(String::new())),
            "output" => {
                fs::write(request_marker(home, unit), "")?;
                return Ok(StandInAnswer::Output(outputs.clone()));
            }
            _ => {}
        }
    }

    let mut command = process::command(&instructions.program, &here);
    command.args(arguments);
    if let Some(copy) = instructions.copy.as_ref().filter(|_| verb == "plan") {
        if here != on_host(&copy.working_dir) {
            return Err(io::Error::other("Terragrunt plans in another directory than it has initialised"));
        }
        let dir = copy.make(&root)?;
        // A preview that is killed must leave no lock behind.
        command.arg("-lock=false").current_dir(&dir).env("PWD", &dir);
        for name in &copy.withheld_variables {
            command.env_remove(format!("TF_VAR_{name}"));
        }
    }
    process::hand_over_to(&mut command).map(StandInAnswer::Exit)
}

impl PlannedCopy {
    /// Makes the copy, and returns its working directory. The hooks that come before a plan have run by now.
    fn make(&self, project_root: &Path) -> io::Result<PathBuf> {
        let in_project = |path: &str| ProjectPath::root().resolve_clamped(path);
        let changed = |(path, content): (&String, &String)| ChangedFile {
            path: in_project(path),
            content: content.clone(),
        };
        let files: Vec<ChangedFile> = self.files.iter().map(changed).collect();
        let working_dir = in_project(&self.working_dir);
        ProjectCopy::new(project_root, &self.root).prepare(&working_dir, &files)?;
        Ok(working_dir.to_host(&self.root))
    }
}
