//! Tells whether a stack is run with OpenTofu or with Terraform, where no setting says so.

use std::path::Path;

use crate::analysis::changes::Analysis;
use crate::analysis::terraform::{
    LOCK_FILE, PROGRAMS, find_program, is_terraform_file, locked_providers, tofu_twin,
};
use crate::base::diagnostic::Result;
use crate::base::files::Files;
use crate::base::path::ProjectPath;

const TOFU: &str = PROGRAMS[0];
const TERRAFORM: &str = PROGRAMS[1];

/// The program that the files of the stack in `dir` imply, and the file that implies it.
pub(in crate::deploy) fn program_implied_by_files(
    analysis: &Analysis,
    dir: &ProjectPath,
) -> Option<(&'static str, ProjectPath)> {
    if let Some(file) = opentofu_file(analysis, dir) {
        return Some((TOFU, file));
    }
    let files = analysis.rendering;
    // Version managers take the nearest of these.
    for above in std::iter::successors(Some(dir.clone()), ProjectPath::parent) {
        for (program, name) in [(TOFU, ".opentofu-version"), (TERRAFORM, ".terraform-version")] {
            if files.kind(&above.child(name)).is_ok() {
                return Some((program, above.child(name)));
            }
        }
    }
    // Each program has its own registry for the providers whose source names none.
    let module = analysis.reader.module(dir);
    let is_implied = |address: &str| !module.mentions(&[address]);
    let locked = locked_providers(files, dir);
    let hosts = [(TOFU, "registry.opentofu.org/"), (TERRAFORM, "registry.terraform.io/")];
    let has_host =
        |host: &str| locked.iter().any(|it| it.address.starts_with(host) && is_implied(&it.address));
    let (program, _) = hosts.into_iter().find(|(_, host)| has_host(host))?;
    Some((program, dir.child(LOCK_FILE)))
}

/// A file in `dir` that only OpenTofu reads. One that has a `.tf` twin is written for both programs, and does not
/// count.
pub(in crate::deploy) fn opentofu_file(analysis: &Analysis, dir: &ProjectPath) -> Option<ProjectPath> {
    let entries = analysis.rendering.list(dir).ok()?;
    let twins: Vec<String> = entries.iter().filter_map(|entry| tofu_twin(&entry.name)).collect();
    let is_own = |name: &str| {
        is_terraform_file(name)
            && (name.ends_with(".tofu") || name.ends_with(".tofu.json"))
            && !twins.iter().any(|twin| twin == name)
    };
    entries.iter().find(|entry| is_own(&entry.name)).map(|entry| dir.child(&entry.name))
}

/// The program to use if nothing names one: `tofu` if it is on `PATH`, and otherwise `terraform`.
pub(in crate::deploy) fn default_program() -> Result<String> {
    Ok(program_name(&find_program()?.to_string_lossy()))
}

/// The name of a program without its directory, such as `tofu` for `/usr/bin/tofu`.
pub(in crate::deploy) fn program_name(program: &str) -> String {
    let name = Path::new(program).file_name().unwrap_or_default().to_string_lossy();
    name.trim_end_matches(".exe").to_owned()
}
