//! The `policy` blocks of `terrace.hcl`, held against one plan. `plan` and `apply` both do that.

use std::io::{Seek, Write};

use rustc_hash::FxHashMap;

use super::preview::as_value;
use super::runner::Runner;
use super::session::Session;
use super::stack_plan::{Planned, SavedPlan};
use super::targets::Targets;
use crate::analysis::deployments::Members;
use crate::analysis::terraform::without_keys;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::process;
use crate::codegen::project::{PolicyBlock, Reference};
use crate::deploy::client::Failure;
use crate::deploy::review::{Action, PolicyFinding, PolicyLevel};
use crate::language::syntax::Expr;
use crate::language::value::Value;

/// The policies of the working tree. They also hold for a removed stack, whatever its own commit had.
pub(super) struct Policies<'p>(Vec<(&'p PolicyBlock, Members<'p>)>);

/// What the policies say of one plan. Any text in it may hold secrets.
#[derive(Default)]
pub(super) struct Verdict {
    pub findings: Vec<PolicyFinding>,
    /// What the commands that passed have printed, such as a cost.
    pub notes: Vec<String>,
    /// The findings that keep the plan from being applied as it is: violations, and what is still undecided.
    pub obstacles: Vec<String>,
}

impl<'p> Policies<'p> {
    pub fn new(session: &Session<'p>) -> Result<Self> {
        let blocks = session.project.settings.policies.iter();
        blocks
            .map(|block| Ok((block, Members::of(block.stacks.as_deref())?)))
            .collect::<Result<_>>()
            .map(Self)
    }

    /// A policy for a misspelt stack would protect nothing, in silence.
    pub fn refuse_unmatched(&self, targets: &Targets) -> Result<(), Diagnostics> {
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
            let is_sparse = || crate::base::git::Repository::open(project.root()).is_sparse();
            if !stacks.iter().any(|stack| members.includes(stack)) && !is_recorded() && !is_sparse() {
                let error = Diagnostic::error(format!("{:?} matches no stack", entry.text)).at(&entry.span);
                errors.push(error.hint("correct it, or remove it"));
            }
        }
        errors.or_ok(())
    }

    pub fn judge(&self, runner: &Runner, planned: &Planned) -> Result<Verdict, Failure> {
        let mut verdict = Verdict::default();
        let Some(saved) = &planned.saved else { return Ok(verdict) };
        for (block, _) in self.0.iter().filter(|(_, members)| members.includes(runner.deployment.stack)) {
            if let Some(assertion) = &block.assertion {
                verdict.assert(block, assertion, runner, planned, saved)?;
            }
            if let Some(command) = &block.command {
                match run_command(command, runner, &saved.json) {
                    Ok(printed) if printed.is_empty() || planned.changes.is_empty() => {}
                    Ok(printed) => verdict
                        .notes
                        .push(format!("the policy {} passes, and says:\n{printed}", block.name.text)),
                    Err(message) => verdict.add_violation(block, message),
                }
                process::check_stop()?;
            }
        }
        Ok(verdict)
    }
}

impl Verdict {
    pub fn has_violation(&self) -> bool {
        self.findings.iter().any(|finding| finding.level == PolicyLevel::Violation)
    }

    fn add(&mut self, block: &PolicyBlock, level: PolicyLevel, message: String) {
        if !block.is_warning {
            self.obstacles.push(format!("{}: {message}", block.name.text));
        }
        self.findings.push(PolicyFinding { policy: block.name.text.to_string(), message, level });
    }

    fn add_violation(&mut self, block: &PolicyBlock, message: String) {
        self.add(
            block,
            if block.is_warning { PolicyLevel::Warning } else { PolicyLevel::Violation },
            message,
        );
    }

    fn assert(
        &mut self,
        block: &PolicyBlock,
        assertion: &Expr,
        runner: &Runner,
        planned: &Planned,
        saved: &SavedPlan,
    ) -> Result<(), Failure> {
        let scope = runner.site.task_builder.globals().for_stack(runner.deployment.stack)?;
        let actions: FxHashMap<String, Action> = planned.changes.addresses().into_iter().collect();
        let deployment = Value::object([("name", runner.deployment.name().map_or(Value::NULL, Value::from))]);
        for resource in saved.plan.resource_changes.iter().filter(|it| it.effect().is_some()) {
            let address = &resource.address;
            // A deposed object is the old half of a replacement, and is only ever destroyed or forgotten.
            let action =
                actions.get(address).filter(|_| resource.deposed.is_none()).unwrap_or(&Action::Delete);
            let plain = without_keys(address);
            let mut evaluator = scope.evaluator();
            evaluator.bind("deployment", deployment.clone());
            evaluator.bind(
                "change",
                Value::object([
                    ("address", Value::from(&**address)),
                    ("type", Value::from(plain.rsplit('.').nth(1).unwrap_or_default())),
                    ("action", Value::from(action.word())),
                    ("before", as_value(&resource.change.before())),
                    ("after", as_value(&resource.change.after())),
                ]),
            );
            match evaluator.evaluate(assertion) {
                Ok(result) if result.as_bool() == Some(true) => {}
                Ok(result) if result.as_bool() == Some(false) => {
                    let message = block.message.as_ref().and_then(|it| evaluator.evaluate(it).ok());
                    let message =
                        message.as_ref().and_then(Value::as_str).unwrap_or("the assertion is false");
                    let is_named = message.contains(address.as_str());
                    self.add_violation(
                        block,
                        if is_named { message.to_owned() } else { format!("{address}: {message}") },
                    );
                }
                Ok(result) if result.is_unknown() && result.failure().is_none() => {
                    self.add(
                        block,
                        PolicyLevel::Undecided,
                        format!("{address}: it rests on a value that is not known yet"),
                    );
                }
                outcome => {
                    let cause = outcome
                        .map_or_else(|error| error.message.clone(), |it| format!("it gives {}", it.kind()));
                    let place = format!("{}:{}", assertion.span.file(), assertion.span.line());
                    self.add_violation(
                        block,
                        format!("{address}: the assertion in {place} cannot be evaluated: {cause}"),
                    );
                }
            }
        }
        Ok(())
    }
}

/// What the command has printed: as `Ok` if it passes the plan, and as `Err` if not, or if it cannot run.
fn run_command(words: &[Reference], runner: &Runner, plan: &str) -> Result<String, String> {
    let root = runner.session.project.root();
    let name = &*words[0].text;
    let cannot_run = |cause: std::io::Error| format!("cannot run `{name}`: {cause}");
    // A file with no name, since the plan holds secrets.
    let mut input = tempfile::tempfile_in(runner.session.scratch.path()).map_err(cannot_run)?;
    input.write_all(plan.as_bytes()).and_then(|()| input.rewind()).map_err(cannot_run)?;
    let mut command = if name.contains('/') {
        process::command(root.join(name), root)
    } else {
        process::command(name, root)
    };
    command.args(words[1..].iter().map(|word| &*word.text)).stdin(input).env("NO_COLOR", "1");
    command.env("TERRACE_STACK", runner.deployment.stack.dir.as_str());
    command.env("TERRACE_DEPLOYMENT", runner.deployment.name().unwrap_or_default());
    let output =
        process::with_deadline(runner.deadline(), || process::capture(&mut command)).map_err(cannot_run)?;
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let printed = anstream::adapter::strip_str(&printed).to_string().trim().to_owned();
    match process::exit_code(output.status) {
        0 => Ok(printed),
        code if printed.is_empty() => Err(format!("`{name}` exited with {code}")),
        _ => Err(printed),
    }
}
