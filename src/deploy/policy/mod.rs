//! Checks a plan against the `policy` blocks of `terrace.hcl`. `plan` and `apply` both do that.
//!
//! Each kind of policy has a file: [`assertion`] and [`command`]. To add a kind:
//!
//! 1. In `codegen/project/settings.rs`, give `PolicyBlock` a field for its setting. Read that in `read_policy`, which
//!    also checks that a block is of exactly one kind.
//! 2. Add a file here with a `check` function, which takes a [`PolicyCheck`] and adds to the [`PolicyResults`].
//! 3. Call that function in [`Policies::check_plan`].
//! 4. Describe the kind in `docs/plan-and-apply.md`, and test it in `tests/e2e/deploy/team.rs`.
//!
//! The review shows the findings and `apply` enforces them, whatever their kind.

mod assertion;
mod command;

use crate::analysis::deployments::Members;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::git::Repository;
use crate::codegen::project::PolicyBlock;
use crate::deploy::client::Failure;
use crate::deploy::operation::session::Session;
use crate::deploy::operation::targets::DeployTargets;
use crate::deploy::review::{PolicyFinding, PolicyLevel};
use crate::deploy::stack::plan::{PlanResult, SavedPlan};
use crate::deploy::stack::runner::StackRunner;

/// What one policy is checked against.
struct PolicyCheck<'a> {
    block: &'a PolicyBlock,
    /// The runner of the deployment that was planned.
    runner: &'a StackRunner<'a>,
    planned: &'a PlanResult,
    saved: &'a SavedPlan,
}

/// The policies of the working tree, each with the stacks that it covers.
///
/// They also hold for a removed stack, whatever policies its own commit had.
pub(in crate::deploy) struct Policies<'p>(Vec<(&'p PolicyBlock, Members<'p>)>);

/// What the policies say of one plan. Any text in it may hold secrets.
#[derive(Default)]
pub(in crate::deploy) struct PolicyResults {
    /// The violations, warnings and undecided results, for the review.
    pub findings: Vec<PolicyFinding>,
    /// What the commands that passed have printed, such as a cost.
    pub notes: Vec<String>,
    /// The findings that keep the plan from being applied as it is: violations, and what is still undecided.
    pub blockers: Vec<String>,
}

impl<'p> Policies<'p> {
    pub fn new(session: &Session<'p>) -> Result<Self> {
        let blocks = session.project.settings.policies.iter();
        blocks
            .map(|block| Ok((block, Members::of(block.stacks.as_deref())?)))
            .collect::<Result<_>>()
            .map(Self)
    }

    /// Fails if an entry in the `stacks` of a policy matches no stack. A misspelt one would silently protect nothing.
    pub fn refuse_unmatched(&self, targets: &DeployTargets) -> Result<(), Diagnostics> {
        let project = targets.existing.project();
        let removed =
            targets.list.iter().filter(|target| target.is_removed()).map(|target| target.deployment.stack);
        let stacks: Vec<_> = project.stacks().iter().chain(removed).collect();
        let recorded = targets.status.orphans();
        let mut errors = Diagnostics::default();
        for entry in self.0.iter().flat_map(|(block, _)| block.stacks.iter().flatten()) {
            let members = Members::of(Some(std::slice::from_ref(entry)))?;
            let is_recorded = || {
                recorded
                    .iter()
                    .any(|it| it.identity.stack.starts_with(entry.text.trim_end_matches(['*', '/'])))
            };
            let is_sparse = || Repository::open(project.root()).is_sparse();
            if !stacks.iter().any(|stack| members.includes(stack)) && !is_recorded() && !is_sparse() {
                let error = Diagnostic::error(format!("{:?} matches no stack", entry.text)).at(&entry.span);
                errors.push(error.hint("correct it, or remove it"));
            }
        }
        errors.or_ok(())
    }

    /// Checks a plan against each policy that covers its stack. A stack that saved no plan passes.
    pub fn check_plan(&self, runner: &StackRunner, planned: &PlanResult) -> Result<PolicyResults, Failure> {
        let mut results = PolicyResults::default();
        let Some(saved) = &planned.saved else { return Ok(results) };
        for (block, _) in self.0.iter().filter(|(_, members)| members.includes(runner.deployment.stack)) {
            let policy = PolicyCheck { block, runner, planned, saved };
            if let Some(assertion) = &block.assertion {
                assertion::check(assertion, &policy, &mut results)?;
            }
            if let Some(words) = &block.command {
                command::check(words, &policy, &mut results)?;
            }
        }
        Ok(results)
    }
}

impl PolicyResults {
    pub fn has_violation(&self) -> bool {
        self.findings.iter().any(|finding| finding.level == PolicyLevel::Violation)
    }

    /// Adds a finding, which blocks the apply unless the policy only warns.
    fn add(&mut self, block: &PolicyBlock, level: PolicyLevel, message: String) {
        if !block.is_warning {
            self.blockers.push(format!("{}: {message}", block.name.text));
        }
        self.findings.push(PolicyFinding { policy: block.name.text.to_string(), message, level });
    }

    /// Adds the finding that the plan breaks the policy in `block`.
    fn add_violation(&mut self, block: &PolicyBlock, message: String) {
        let level = if block.is_warning { PolicyLevel::Warning } else { PolicyLevel::Violation };
        self.add(block, level, message);
    }
}
