//! Checks that what is about to run is what was committed and reviewed.

use super::StackRun;
use crate::analysis::deployments::{Deployment, Deployments, unmatched_members};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::git::Repository;
use crate::base::path::ProjectPath;
use crate::codegen::generate::Generation;
use crate::codegen::project::{Project, Reference};

/// A check that `--disable-safeguards` can turn off.
#[derive(Clone, Copy)]
pub(crate) enum Safeguard {
    OutdatedCode,
    Untracked,
    Uncommitted,
    /// `HEAD` must have all commits of the remote's default branch.
    OutOfSync,
    /// No two deployments may have the same state.
    SharedState,
}

impl Safeguard {
    /// The safeguard's name in `--disable-safeguards`.
    fn keyword(self) -> &'static str {
        match self {
            Self::OutdatedCode => "outdated-code",
            Self::Untracked => "git-untracked",
            Self::Uncommitted => "git-uncommitted",
            Self::OutOfSync => "git-out-of-sync",
            Self::SharedState => "shared-state",
        }
    }

    /// `error` with a hint that gives the `remedy`, and the flag that skips this safeguard.
    fn refusal(self, error: Diagnostic, remedy: &str) -> Diagnostic {
        error.hint(format!("{remedy}, or pass `--disable-safeguards={}`", self.keyword()))
    }
}

/// The safeguards that are on for one command, by the project's settings and the flags.
pub(crate) struct Safeguards<'p> {
    project: &'p Project,
    /// The keywords of those that are off, which may include `all` and `git`.
    disabled: Vec<&'p str>,
}

impl<'p> Safeguards<'p> {
    /// `flags` are the keywords from the command line. There, `none` overrules the project's own settings.
    pub fn new(project: &'p Project, flags: &[&'p str]) -> Result<Self> {
        if flags.contains(&"all") && flags.contains(&"none") {
            return Err(Diagnostic::error("the safeguard keywords `all` and `none` contradict each other"));
        }
        let mut disabled: Vec<&str> =
            project.config.disabled_safeguards.iter().map(|keyword| &**keyword).collect();
        if disabled.contains(&"none") {
            disabled.retain(|&keyword| keyword == "all");
        }
        disabled.extend(flags);
        if flags.contains(&"none") {
            disabled.clear();
        }
        Ok(Self { project, disabled })
    }

    pub fn is_on(&self, safeguard: Safeguard) -> bool {
        let keyword = safeguard.keyword();
        !self
            .disabled
            .iter()
            .any(|&off| off == "all" || off == keyword || (off == "git" && keyword.starts_with("git-")))
    }

    /// Refuses if `generate` would fail or change a file at or below `dir`.
    pub fn check_generated_code(&self, dir: &ProjectPath) -> Result<(), Diagnostics> {
        if !self.is_on(Safeguard::OutdatedCode) {
            return Ok(());
        }
        let generation = Generation::new(self.project, dir);
        generation.errors().or_ok(())?;
        let outdated: Vec<_> = generation.changes().map(|change| &change.path).collect();
        Ok(refuse_files(
            Safeguard::OutdatedCode,
            "the generated code is outdated",
            &outdated,
            "run `terrace generate`",
        )?)
    }

    /// Refuses if there are `untracked` or `uncommitted` files.
    pub fn check_files(&self, untracked: &[&ProjectPath], uncommitted: &[&ProjectPath]) -> Result<()> {
        if self.is_on(Safeguard::Untracked) {
            refuse_files(
                Safeguard::Untracked,
                "the repository has untracked files",
                untracked,
                "commit or ignore them",
            )?;
        }
        if self.is_on(Safeguard::Uncommitted) {
            refuse_files(
                Safeguard::Uncommitted,
                "the repository has uncommitted files",
                uncommitted,
                "commit them",
            )?;
        }
        Ok(())
    }

    /// Refuses to run what may change a state, in a deployment that certainly has the state of another.
    ///
    /// `runs` are those of `deployments`, which are some of `all`.
    pub fn check_shared_state(
        &self,
        all: &Deployments,
        deployments: &[Deployment],
        runs: &[StackRun],
    ) -> Result<(), Diagnostics> {
        let mut at_risk = Vec::new();
        for (deployment, run) in deployments.iter().zip(runs) {
            if run.tasks.iter().any(|task| task.may_change_state())
                && !run.tasks.iter().any(|task| task.chooses_state())
            {
                at_risk.push(deployment.id);
            }
        }
        if at_risk.is_empty() || !self.is_on(Safeguard::SharedState) {
            return Ok(());
        }
        at_risk.sort_unstable();
        let refusal = |error: Diagnostic| {
            let error = error
                .note("this command may change the state, and each would destroy what the other has made");
            Safeguard::SharedState.refusal(error, "give them locations of their own")
        };
        all.refuse_any_shared_state(&at_risk).map_err(|errors| errors.into_iter().map(refusal).collect())
    }

    /// Refuses to run what may change a state in a stack with no deployment, while a `stacks` entry matches nothing.
    ///
    /// If the entry is a misspelling of that stack, it would run in the default workspace, without its variables.
    pub fn check_deployments(
        &self,
        deployments: &[Deployment],
        runs: &[StackRun],
    ) -> Result<(), Diagnostics> {
        let unmatched = unmatched_members(self.project);
        // A sparse checkout lacks stacks on purpose.
        if unmatched.is_empty() || Repository::open(self.project.root()).is_sparse() {
            return Ok(());
        }
        let is_at_risk = |(deployment, run): &(&Deployment, &StackRun)| {
            deployment.declared.is_none() && run.tasks.iter().any(|task| task.may_change_state())
        };
        let Some((deployment, _)) = deployments.iter().zip(runs).find(is_at_risk) else { return Ok(()) };
        let refusal = |entry: &Reference| {
            Diagnostic::error(format!("no stack matches {}", entry.text))
                .at(&entry.span)
                .note(format!("if it is meant for {deployment}, that would run without its deployment"))
                .hint("correct the entry, or remove it")
        };
        Diagnostics::from_iter(unmatched.into_iter().map(refusal)).or_ok(())
    }

    /// Refuses if `HEAD` lacks commits of the remote's default branch, or if that cannot be found out.
    pub fn check_remote(&self, repository: &Repository) -> Result<()> {
        let safeguard = Safeguard::OutOfSync;
        if !self.is_on(safeguard) {
            return Ok(());
        }
        match repository.is_behind_remote(&self.project.config.git) {
            Ok(None) => Ok(()),
            Ok(Some(branch)) => {
                let error = Diagnostic::error(format!("HEAD is out of sync: it lacks commits of {branch}"));
                Err(safeguard.refusal(error, "fetch that branch and merge it"))
            }
            Err(error) => Err(safeguard.refusal(error, "make the remote's default branch reachable")),
        }
    }
}

/// Refuses with `problem` and the first few of `files`, if there are any.
fn refuse_files(safeguard: Safeguard, problem: &str, files: &[&ProjectPath], remedy: &str) -> Result<()> {
    const MOST_NAMED: usize = 10;
    if files.is_empty() {
        return Ok(());
    }
    let mut error = Diagnostic::error(problem);
    for file in files.iter().take(MOST_NAMED) {
        error = error.note(file.relative());
    }
    if files.len() > MOST_NAMED {
        error = error.note(format!("and {} more", files.len() - MOST_NAMED));
    }
    Err(safeguard.refusal(error, remedy))
}
