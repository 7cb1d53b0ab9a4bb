//! What it takes to drive Terraform through Terragrunt.

mod download;
mod exclusion;
mod stand_in;

use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;

pub(crate) use self::download::UnitDownloads;
pub(super) use self::exclusion::exclusion;
pub(crate) use self::stand_in::{Answer, answer_terragrunt, is_stand_in_program};
pub(super) use self::stand_in::{Instructions, PlannedCopy, StandIn};
use super::runner::Runner;
use crate::analysis::terraform::Flags;
use crate::analysis::terragrunt::{ExtraArguments, Unit};
use crate::base::diagnostic::Diagnostic;
use crate::codegen::project::{SETTINGS_FILE, TERRAGRUNT_STACK_FILE, UnitContent};
use crate::deploy::client::{Failure, PlanRun};
use crate::deploy::run::generate_units;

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

/// Refuses a stack that could be planned, but of which no apply could do what the plan suggests.
pub(super) fn check(runner: &Runner) -> Result<(), Failure> {
    let project = runner.site.project();
    let stack = runner.deployment.stack;
    let has_stack_file = project.directory_of(stack).entry(TERRAGRUNT_STACK_FILE).is_some();
    // Whether a removed one had units running cannot be told either, but no setting could mend that.
    if has_stack_file && !project.settings.follows_stack_files && runner.site.removed_from.is_none() {
        let error =
            Diagnostic::error(format!("the units of its {TERRAGRUNT_STACK_FILE} would not be planned"));
        return Err(error
            .hint(format!("add `terragrunt {{ generated_units = true }}` to {SETTINGS_FILE}"))
            .into());
    }
    if let Some(unit) = stack.generated.as_ref().filter(|unit| unit.content == UnitContent::RemoteStack) {
        let error =
            Diagnostic::error("the units of this stack are not known, since its source is not at hand");
        return Err(error
            .at(&unit.span)
            .hint("a source must exist, and be known without `get_env` and `run_cmd`")
            .into());
    }
    for block in arguments_of(runner, "apply") {
        if let Some(flag) =
            block.words.iter().filter_map(|word| word.known()).find(|it| matches!(*it, "-var" | "-var-file"))
        {
            let error = Diagnostic::error(format!(
                "Terragrunt cannot apply a saved plan if `{flag}` and its value are two words"
            ));
            return Err(error.at(&block.span).hint(format!("write them as one: \"{flag}=...\"")).into());
        }
    }
    Ok(())
}

/// The `extra_arguments` blocks that are known to apply to a command of Terraform.
fn arguments_of<'r>(runner: &'r Runner, command: &'r str) -> impl Iterator<Item = &'r ExtraArguments> {
    let blocks = runner.unit.into_iter().flat_map(|unit| &unit.extra_arguments);
    blocks.filter(move |block| block.commands.iter().any(|name| name.known() == Some(command)))
}

/// Generates the unit, if it comes from a stack file, and likewise all whose outputs Terragrunt may look up for it.
pub(super) fn generate(runner: &Runner) -> Result<(), Failure> {
    let project = runner.site.project();
    if project.stack_files.generating.is_empty() {
        return Ok(());
    }
    let env = Vec::from_iter(runner.env.clone());
    let mut seen = FxHashSet::default();
    let mut pending = vec![&runner.deployment.stack.dir];
    while let Some(dir) = pending.pop() {
        if let Some(unit) = project.stack_at(dir.as_str()).and_then(|stack| stack.generated.as_ref()) {
            generate_units(project.root(), unit, &env)?;
        }
        let needed = runner.site.units.get(dir).into_iter().flat_map(|unit| &unit.dependencies);
        pending.extend(needed.map(|it| &it.dir).filter(|dir| seen.insert(*dir)));
    }
    Ok(())
}

/// The file in which the unit itself asks `plan` to save, where its hooks will look for it.
pub(super) fn own_plan_file(runner: &Runner) -> Option<PathBuf> {
    let words = arguments_of(runner, "plan").flat_map(|block| &block.words);
    let words: Vec<_> = words.map(|word| word.known().unwrap_or("")).collect();
    let file = Flags::parse(&words).values("out").last().filter(|file| !file.is_empty())?;
    Some(runner.working_dir().join(file))
}

/// Whether the unit has made the plan leave resources out. Only Terraform's own warning tells in every case.
pub(super) fn is_partial(runner: &Runner, run: &PlanRun) -> bool {
    let words = arguments_of(runner, "plan").flat_map(|block| &block.words);
    let words: Vec<_> = words.map(ToString::to_string).collect();
    Flags::parse(&words).make_a_partial_plan()
        || run.report.warnings().any(|warning| warning.summary == "Resource targeting is in effect")
}

const MOCKED: &str = "it could be planned only with the `mock_outputs` of a dependency";

/// A saved plan keeps the mocks that it was made with, and `apply` would deploy them. Only `skip_outputs` asks for that.
pub(super) fn refuse_mocks(runner: &Runner, run: &PlanRun) -> Result<(), Failure> {
    let root = runner.site.project().root();
    let dir = runner.deployment.stack.dir.to_host(root);
    let skipped = runner.unit.into_iter().flat_map(|unit| &unit.dependencies).filter(|it| it.skips_outputs);
    let skipped: Vec<PathBuf> = skipped.map(|it| it.dir.to_host(root)).collect();
    let is_meant = |line: &str| {
        let named = line.split_once("Config ").and_then(|(_, rest)| rest.split_once(" is a dependency of"));
        let file = named.and_then(|(file, _)| dir.join(file).canonicalize().ok());
        file.as_deref().and_then(Path::parent).is_some_and(|mocked| skipped.iter().any(|dir| dir == mocked))
    };
    if run.answer.stderr.lines().filter(|line| line.contains("but mock outputs provided")).all(is_meant) {
        return Ok(());
    }
    Err(Failure::new(MOCKED))
}

/// Whether an apply of one of its dependencies may mend this failure. Without their outputs, even `init` can fail.
pub(super) fn lacks_outputs(failure: &Failure) -> bool {
    let complaint = &failure.complaint;
    failure.message == MOCKED
        || complaint.contains("detected no outputs")
        || (complaint.contains("Unsupported attribute") && complaint.contains("dependency."))
}
