//! What a command line asks to select.

use super::{DependencyFilter, Tags};
use crate::analysis::changes::ChangedPaths;
use crate::base::path::ProjectPath;
use crate::language::syntax::Expr;

pub(crate) struct Criteria {
    /// Only stacks at and below it count.
    pub dir: ProjectPath,
    /// If there are any, only stacks at and below one of these count.
    pub paths: Vec<ProjectPath>,
    pub tags: Tags,
    pub conditions: Vec<Expr>,
    /// The names of deployments. None means all.
    pub deployments: Vec<String>,
    pub wanted: Wanted,
    /// The revision to compare with, if not the default branch.
    pub base: Option<String>,
    /// Unset, these two are up to the project.
    pub counts_uncommitted: Option<bool>,
    pub counts_untracked: Option<bool>,
    pub follows_file_reads: bool,
    /// The words of the command that is to run. A change to a variable file that it names selects the stack.
    pub command: Vec<Expr>,
    pub dependencies: DependencyFilter,
    /// Add the stacks that the selected ones want.
    pub follows_wants: bool,
    pub all_reasons: bool,
    /// Follow state reads even under `order { state_reads = false }`.
    pub always_follows_state_reads: bool,
    /// Set if the caller also takes what is removed, so that it needs no warning.
    pub takes_removed: bool,
    /// The arguments for each plan, whose variables and variable files count as inputs.
    pub plan_arguments: Vec<String>,
    /// Directories that the command itself writes to.
    pub left_out: Vec<ProjectPath>,
    /// Set if the caller tells deployments apart. Otherwise they are worked out only where they matter.
    pub by_deployment: bool,
    /// Set for a command that acts on what it selects, and so must refuse a removal that is in doubt.
    pub consent: Option<Consent>,
}

impl Criteria {
    /// Every stack at and below `dir`, as when no flag is given.
    pub fn of_all(dir: ProjectPath) -> Self {
        Self {
            dir,
            paths: Vec::new(),
            tags: Tags { wanted: Vec::new(), unwanted: Vec::new() },
            conditions: Vec::new(),
            deployments: Vec::new(),
            wanted: Wanted::All,
            base: None,
            counts_uncommitted: None,
            counts_untracked: None,
            follows_file_reads: true,
            dependencies: DependencyFilter::default(),
            follows_wants: false,
            all_reasons: false,
            always_follows_state_reads: false,
            takes_removed: false,
            plan_arguments: Vec::new(),
            command: Vec::new(),
            left_out: Vec::new(),
            by_deployment: false,
            consent: None,
        }
    }

    /// Makes these the criteria of `plan` or `apply`, which tell deployments apart and also take what is removed.
    pub fn set_for_deploying(&mut self, consent: Consent, plan_arguments: &[String]) {
        self.by_deployment = true;
        self.always_follows_state_reads = true;
        self.takes_removed = true;
        self.follows_wants = true;
        self.consent = Some(consent);
        self.plan_arguments = plan_arguments.to_vec();
        self.command = crate::analysis::deployments::literal_words(plan_arguments);
    }
}

/// What the user says of removed stacks whose state may not be theirs alone.
#[derive(Clone, Default)]
pub(crate) struct Consent {
    /// Each is a directory with all below it, and maybe `@` and a deployment.
    pub confirmed: Vec<String>,
    pub kept: Vec<String>,
}

pub(crate) enum Wanted {
    All,
    Changed,
    Deleted,
    /// Those that the record does not show as applied.
    Pending,
    /// Those that a change to these paths would reach. Git is not asked.
    AffectedBy(ChangedPaths),
}
