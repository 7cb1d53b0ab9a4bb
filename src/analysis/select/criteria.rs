//! Describes which stacks a command is to select.

use std::path::PathBuf;

use super::{DependencyFilter, Tags};
use crate::analysis::changes::ChangedPaths;
use crate::analysis::deployments::literal_words;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::path::ProjectPath;
use crate::codegen::project::Project;
use crate::language::syntax::Expr;

/// The filters and options of one selection, which a [`super::Selector`] applies.
pub(crate) struct Criteria {
    /// The directory at and below which stacks count.
    pub dir: ProjectPath,
    /// Further directories, of which a stack must be in one. An empty list allows all.
    pub paths: Vec<ProjectPath>,
    pub tags: Tags,
    /// The expressions of `--where`, which must all hold.
    pub conditions: Vec<Expr>,
    /// The names of the deployments to select. An empty list allows all.
    pub deployments: Vec<String>,
    pub wanted: Wanted,
    /// The revision to compare with, if not the default branch.
    pub base: Option<String>,
    /// Whether uncommitted files count as changes. `None` leaves it to the project.
    pub counts_uncommitted: Option<bool>,
    /// Whether untracked files count as changes. `None` leaves it to the project.
    pub counts_untracked: Option<bool>,
    /// Whether files that Terraform code reads, as with `file()`, count as inputs.
    pub follows_file_reads: bool,
    /// The words of the command that is to run. A change to a variable file that it names selects the stack.
    pub command: Vec<Expr>,
    pub dependencies: DependencyFilter,
    /// Whether to add the stacks that the selected ones want.
    pub follows_wants: bool,
    /// Whether to find every reason why a stack has changed, and not just the first.
    pub all_reasons: bool,
    /// Whether to follow state reads even under `order { state_reads = false }`.
    pub always_follows_state_reads: bool,
    /// Whether the caller also acts on what is removed, so that it needs no warning.
    pub takes_removed: bool,
    /// The arguments for each plan, whose variables and variable files count as inputs.
    pub plan_arguments: Vec<String>,
    /// Directories that the command itself writes to.
    pub left_out: Vec<ProjectPath>,
    /// Whether the caller tells deployments apart. Otherwise they are worked out only where they matter.
    pub by_deployment: bool,
    /// The user's word on doubtful removals. It is set by a command that acts on what it selects, and so must refuse
    /// those.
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
        self.command = literal_words(plan_arguments);
    }

    /// Makes these the criteria of `run`, whose words are `command`, or of `script run`, which has none.
    pub fn set_for_running(&mut self, consent: Consent, command: Vec<Expr>) {
        self.by_deployment = true;
        self.follows_wants = true;
        self.consent = Some(consent);
        self.command = command;
    }

    /// Keeps the files in `reviews`, which are directories on this machine, from counting as changes.
    ///
    /// A directory that holds a stack still counts.
    pub fn leave_out_reviews(&mut self, project: &Project, reviews: &[PathBuf]) {
        let inside = reviews
            .iter()
            .filter_map(|dir| ProjectPath::from_host(project.root(), &dir.canonicalize().ok()?));
        let holds_a_stack = |dir: &ProjectPath| project.stacks().iter().any(|stack| stack.dir.is_within(dir));
        self.left_out = inside.filter(|dir| !holds_a_stack(dir)).collect();
    }

    /// Selects only the stacks at and below `paths`, which are on this machine and may lead out of [`Self::dir`].
    ///
    /// A path with no stack is an error, since a misspelt one must not give an empty plan that succeeds.
    pub fn limit_to(&mut self, project: &Project, paths: &[PathBuf]) -> Result<()> {
        for path in paths {
            let dir = path.canonicalize().ok().and_then(|real| ProjectPath::from_host(project.root(), &real));
            let Some(dir) = dir.filter(|dir| project.stacks_within(dir).next().is_some()) else {
                return Err(Diagnostic::error(format!("there is no stack at or below {}", path.display())));
            };
            if !dir.is_within(&self.dir) {
                self.dir = ProjectPath::root();
            }
            self.paths.push(dir);
        }
        Ok(())
    }
}

/// What the user says of removed stacks whose state may not be theirs alone.
#[derive(Clone, Default)]
pub(crate) struct Consent {
    /// The stacks of `--confirm-deleted`. Each is a directory with all below it, and maybe `@` and a deployment.
    pub confirmed: Vec<String>,
    /// The stacks of `--keep-deleted`, spelled in the same way.
    pub kept: Vec<String>,
}

/// Which of the stacks that pass the filters are selected.
pub(crate) enum Wanted {
    All,
    /// Those that have changed since the base.
    Changed,
    /// Those that the base has and the working tree does not.
    Deleted,
    /// Those that the record does not show as applied.
    Pending,
    /// Those that a change to these paths would reach. Git is not asked.
    AffectedBy(ChangedPaths),
}
