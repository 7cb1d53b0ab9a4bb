//! How Terraform is run in one stack: what the `terraform` blocks of `terrace.hcl` say, and which program it needs.

use std::path::Path;
use std::time::Duration;

use regex::Regex;

use crate::analysis::changes::Analysis;
use crate::analysis::deployments::Members;
use crate::analysis::terraform::{PROGRAMS, find_program, locked_providers};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::files::Files;
use crate::base::path::ProjectPath;
use crate::codegen::project::{Project, Reference, Stack};
use crate::deploy::review::Volatile;

const TOFU: &str = PROGRAMS[0];
const TERRAFORM: &str = PROGRAMS[1];

/// The prefix of the entries of `volatile` that name a variable.
const VARIABLE: &str = "var.";

/// What the blocks that cover one stack add up to. A later block wins, and lists are joined.
#[derive(Default)]
pub(super) struct StackSettings {
    pub program: Option<String>,
    pub timeout: Option<Duration>,
    pub retry_on: Vec<Regex>,
    pub volatile: Volatile,
    pub volatile_variables: Vec<String>,
}

/// The `terraform` blocks of one project, checked.
pub(super) struct TerraformSettings<'p> {
    project: &'p Project,
    blocks: Vec<(Members<'p>, Option<Duration>, Vec<Regex>)>,
}

impl<'p> TerraformSettings<'p> {
    pub fn new(project: &'p Project) -> Result<Self> {
        let mut blocks = Vec::new();
        for block in &project.settings.terraform {
            for entry in block.volatile.iter().filter(|entry| !entry.text.starts_with(VARIABLE)) {
                Volatile::parse(&[entry.text.to_string()]).map_err(|error| error.at(&entry.span))?;
            }
            let timeout = block.timeout.as_ref().map(parse_timeout).transpose()?;
            let retry_on = block.retry_on.iter().map(parse_pattern).collect::<Result<_>>()?;
            blocks.push((Members::of(block.stacks.as_deref())?, timeout, retry_on));
        }
        Ok(Self { project, blocks })
    }

    pub fn of(&self, stack: &Stack) -> Result<StackSettings> {
        let mut settings = StackSettings::default();
        let mut attributes = Vec::new();
        for (block, (members, timeout, retry_on)) in self.project.settings.terraform.iter().zip(&self.blocks)
        {
            if !members.includes(stack) {
                continue;
            }
            if let Some(program) = &block.program {
                // A path starts at the project's root, wherever the stack is.
                let path = program.text.contains('/').then(|| self.project.root().join(&*program.text));
                settings.program = Some(path.map_or(program.text.to_string(), |it| it.display().to_string()));
            }
            settings.timeout = timeout.or(settings.timeout);
            settings.retry_on.extend(retry_on.iter().cloned());
            for entry in &block.volatile {
                match entry.text.strip_prefix(VARIABLE) {
                    Some(name) => settings.volatile_variables.push(name.to_owned()),
                    None => attributes.push(entry.text.to_string()),
                }
            }
        }
        settings.volatile = Volatile::parse(&attributes)?;
        Ok(settings)
    }
}

fn parse_timeout(text: &Reference) -> Result<Duration> {
    const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);
    let timeout = humantime::parse_duration(&text.text).ok().filter(|it| !it.is_zero() && *it <= LONGEST);
    timeout.ok_or_else(|| {
        Diagnostic::error(format!("{:?} is not a time limit", text.text))
            .at(&text.span)
            .hint("write it as in \"90s\", \"30m\" or \"1h 30m\"")
    })
}

fn parse_pattern(text: &Reference) -> Result<Regex> {
    Regex::new(&text.text).map_err(|cause| {
        let error = Diagnostic::error("each entry of `retry_on` must be a regular expression").at(&text.span);
        error.note(cause.to_string())
    })
}

/// The program that the files of a stack show it to be run with, and the file that shows it.
pub(super) fn program_in_evidence(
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
    Some((program, dir.child(crate::analysis::terraform::LOCK_FILE)))
}

/// A file that only OpenTofu reads. One that has a `.tf` twin is written for both programs.
pub(super) fn opentofu_file(analysis: &Analysis, dir: &ProjectPath) -> Option<ProjectPath> {
    let entries = analysis.rendering.list(dir).ok()?;
    let twins: Vec<String> =
        entries.iter().filter_map(|entry| crate::analysis::terraform::tofu_twin(&entry.name)).collect();
    let is_own = |name: &str| {
        crate::analysis::terraform::is_terraform_file(name)
            && (name.ends_with(".tofu") || name.ends_with(".tofu.json"))
            && !twins.iter().any(|twin| twin == name)
    };
    entries.iter().find(|entry| is_own(&entry.name)).map(|entry| dir.child(&entry.name))
}

/// `tofu` if it is on `PATH`, and otherwise `terraform`.
pub(super) fn default_program() -> Result<String> {
    Ok(program_name(&find_program()?.to_string_lossy()))
}

/// `tofu` for `/usr/bin/tofu`.
pub(super) fn program_name(program: &str) -> String {
    let name = Path::new(program).file_name().unwrap_or_default().to_string_lossy();
    name.trim_end_matches(".exe").to_owned()
}
