//! Handles all that differs when Terraform is started through Terragrunt.

mod download;
mod exclusion;
mod stand_in;

use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;

pub(crate) use self::download::UnitDownloads;
pub(in crate::deploy) use self::exclusion::exclusion;
pub(in crate::deploy) use self::stand_in::{Instructions, PlannedCopy, StandIn};
pub(crate) use self::stand_in::{StandInAnswer, answer_terragrunt, is_stand_in_program};
use super::runner::StackRunner;
use crate::analysis::terraform::Flags;
use crate::analysis::terragrunt::{ExtraArguments, Unit};
use crate::base::diagnostic::Diagnostic;
use crate::codegen::project::{SETTINGS_FILE, TERRAGRUNT_STACK_FILE, UnitContent};
use crate::deploy::client::{Failure, PlanRun};
use crate::deploy::run::generate_units;

pub(in crate::deploy) const PROGRAM: &str = "terragrunt";

/// The directory in a unit to which Terragrunt copies the code.
const CACHE: &str = ".terragrunt-cache";

/// The variables that make Terragrunt run unattended, with the runner's program, and with output that terrace can read.
pub(in crate::deploy) fn environment<'a>(unit: &Unit, runner: &'a StackRunner) -> Vec<(&'a str, &'a str)> {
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
pub(in crate::deploy) fn working_dir(runner: &StackRunner, dir: &Path) -> PathBuf {
    let data_dir = runner.variable("TF_DATA_DIR").unwrap_or_else(|| ".terraform".into());
    let is_searched = |entry: &walkdir::DirEntry| {
        entry.file_type().is_dir() && entry.file_name() != ".terraform" && entry.file_name() != ".git"
    };
    let dirs = walkdir::WalkDir::new(dir.join(CACHE)).into_iter().filter_entry(is_searched).flatten();
    let used = dirs.map(walkdir::DirEntry::into_path).filter(|dir| dir.join(&data_dir).is_dir());
    used.max_by_key(|dir| dir.metadata().and_then(|it| it.modified()).ok()).unwrap_or_else(|| dir.to_owned())
}

/// Refuses a stack that could be planned, but of which no apply could do what the plan suggests.
pub(in crate::deploy) fn check(runner: &StackRunner) -> Result<(), Failure> {
    let project = runner.tree.project();
    let stack = runner.deployment.stack;
    let has_stack_file = project.directory_of(stack).entry(TERRAGRUNT_STACK_FILE).is_some();
    // Whether a removed one had units running cannot be told either, but no setting could fix that.
    if has_stack_file && !project.settings.follows_stack_files && runner.tree.removed_from.is_none() {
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
fn arguments_of<'r>(runner: &'r StackRunner, command: &'r str) -> impl Iterator<Item = &'r ExtraArguments> {
    let blocks = runner.unit.into_iter().flat_map(|unit| &unit.extra_arguments);
    blocks.filter(move |block| block.commands.iter().any(|name| name.known() == Some(command)))
}

/// Generates the unit, if it comes from a stack file, and likewise all whose outputs Terragrunt may look up for it.
pub(in crate::deploy) fn generate(runner: &StackRunner) -> Result<(), Failure> {
    let project = runner.tree.project();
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
        let needed = runner.tree.units.get(dir).into_iter().flat_map(|unit| &unit.dependencies);
        pending.extend(needed.map(|it| &it.dir).filter(|dir| seen.insert(*dir)));
    }
    Ok(())
}

/// The file in which the unit itself asks `plan` to save, where its hooks will look for it.
pub(in crate::deploy) fn own_plan_file(runner: &StackRunner) -> Option<PathBuf> {
    let words = arguments_of(runner, "plan").flat_map(|block| &block.words);
    let words: Vec<_> = words.map(|word| word.known().unwrap_or("")).collect();
    let file = Flags::parse(&words).values("out").last().filter(|file| !file.is_empty())?;
    Some(runner.working_dir().join(file))
}

/// Whether the unit has made the plan leave resources out. Only Terraform's own warning tells in every case.
pub(in crate::deploy) fn is_partial(runner: &StackRunner, run: &PlanRun) -> bool {
    let words = arguments_of(runner, "plan").flat_map(|block| &block.words);
    let words: Vec<_> = words.map(ToString::to_string).collect();
    Flags::parse(&words).make_a_partial_plan()
        || run.report.warnings().any(|warning| warning.summary == "Resource targeting is in effect")
}

/// Fails if Terragrunt has planned with the `mock_outputs` of a dependency, unless `skip_outputs` asks for that.
///
/// A saved plan keeps the mocks that it was made with, and `apply` would deploy them.
pub(in crate::deploy) fn refuse_mocks(runner: &StackRunner, run: &PlanRun) -> Result<(), Failure> {
    let root = runner.tree.project().root();
    let dir = runner.deployment.stack.dir.to_host(root);
    let skipped = runner.unit.into_iter().flat_map(|unit| &unit.dependencies).filter(|it| it.skips_outputs);
    let skipped: Vec<PathBuf> = skipped.map(|it| it.dir.to_host(root)).collect();
    let is_meant = |line: &str| {
        let named = line.split_once("Config ").and_then(|(_, rest)| rest.split_once(" is a dependency of"));
        let file = named.and_then(|(file, _)| dir.join(file).canonicalize().ok());
        file.as_deref().and_then(Path::parent).is_some_and(|mocked| skipped.iter().any(|dir| dir == mocked))
    };
    if run.captured.stderr.lines().filter(|line| line.contains("but mock outputs provided")).all(is_meant) {
        return Ok(());
    }
    let failure = Failure::new("it could be planned only with the `mock_outputs` of a dependency");
    Err(Failure { has_used_mocks: true, ..failure })
}

/// Whether `failure` comes from a dependency that has no outputs yet, so that applying that one may fix it.
///
/// Without those outputs, even `init` can fail.
pub(in crate::deploy) fn lacks_outputs(failure: &Failure) -> bool {
    let stderr = &failure.stderr;
    failure.has_used_mocks
        || stderr.contains("detected no outputs")
        || (stderr.contains("Unsupported attribute") && stderr.contains("dependency."))
}
