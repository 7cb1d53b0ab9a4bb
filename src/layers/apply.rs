//! One change to one instance: join, plan, check, ask, apply, store.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use super::environment::refuse_encryption;
use super::handover::Handover;
use super::ownership::Ownership;
use super::record::{Attempt, Record, Status};
use super::recovery::own_state;
use super::sensitive::SensitiveValues;
use super::session::{STATE_FILE, Session};
use super::state::State;
use super::terraform::Terraform;
use super::variables::{Assignment, Inputs};
use super::workspace::{Part, Workspace, write_file};
use super::{Action, Event, Layers, Question, tags};
use crate::analysis::terraform::Plan;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::process::check_stop;

/// A change to `record`, which `session` has locked along with its bases.
pub(super) struct Change<'a> {
    pub layers: &'a Layers<'a>,
    pub session: &'a Session<'a>,
    pub action: Action,
    /// Every ancestor, bases first. Only a plan that is never applied may have some that are not stored.
    pub bases: &'a [Record],
    pub record: Record,
    /// Take nothing but ephemeral values from whoever runs the command.
    pub keeps_variables: bool,
}

/// A saved plan that leaves the bases alone.
pub(super) struct CheckedPlan {
    terraform: Terraform,
    /// The flags that give variables to `apply`, if it needs them.
    apply_arguments: Vec<String>,
    /// As Terraform shows it.
    pub text: String,
    pub changes_anything: bool,
    base_blocks: BTreeSet<String>,
    sensitive: SensitiveValues,
    /// What `apply`, whose output is not ours to rewrite, calls the layer's files.
    renamed_files: Vec<String>,
}

impl Change<'_> {
    /// The records of the bases, and then the instance's own.
    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.bases.iter().chain([&self.record])
    }

    fn state_file(&self) -> PathBuf {
        self.session.dir.join(STATE_FILE)
    }

    fn plan_file(&self) -> PathBuf {
        self.session.dir.join("plan")
    }

    /// Plans the change, and notes in the record the variables that it takes. Nothing is stored yet.
    pub fn plan(&mut self, flags: &[Assignment]) -> Result<CheckedPlan, Diagnostics> {
        if self.action != Action::Kill {
            refuse_encryption()?;
        }
        let owners = Ownership::new(self.bases, &self.record)?;
        let parts: Vec<_> = self.records().map(Part::of).collect();
        let workspace = Workspace::write(&self.session.dir, &parts, self.action)?;
        let state = State::join(self.records().map(|record| &record.state));
        write_file(&self.state_file(), &state)?;

        let mut terraform = self.layers.terraform_in(&workspace.root)?;
        terraform.relay.note_state(&state);
        let inputs = Inputs::gather(self, &workspace, flags, &terraform.environment)?;
        inputs.add_secrets(&mut terraform.secrets);
        let arguments = inputs.arguments(&self.session.dir)?;
        terraform.removed.extend(inputs.ignored_environment(&terraform.environment));
        self.save_plan(&workspace, &terraform, &arguments).map_err(|error| workspace.with_origins(error))?;

        let plan = terraform.run(|client| client.show(&self.plan_file(), &[]))?;
        let plan: Plan = serde_json::from_str(&plan)
            .map_err(|_| Diagnostic::error("cannot understand the plan that Terraform shows"))?;
        owners.check(self.action, &self.record.name, &plan)?;
        let variables = inputs.taken_by(&plan, &mut terraform.secrets);
        plan.add_old_secrets(&mut terraform.secrets);
        let text = terraform.run(|client| client.describe(&self.plan_file(), terraform.style))?;
        let text = terraform.secrets.hide_in(&text);
        let mut sensitive = SensitiveValues::default();
        if self.action != Action::Kill {
            sensitive = inputs.remember(variables, &mut self.record);
            sensitive.sort_into(&mut self.record, self.bases);
        }
        terraform.removed.extend(inputs.held_by_plan());
        let apply_arguments = if inputs.are_needed_again(&plan, &workspace) { arguments } else { Vec::new() };
        Ok(CheckedPlan {
            terraform,
            apply_arguments,
            text,
            changes_anything: plan.changes_anything(),
            base_blocks: owners.base_blocks(),
            sensitive,
            renamed_files: workspace.renamed_files(),
        })
    }

    fn save_plan(&self, workspace: &Workspace, terraform: &Terraform, variables: &[String]) -> Result<()> {
        // OpenTofu lets variables choose modules.
        terraform.run(|client| client.init(variables, &[]))?;
        if self.action != Action::Kill {
            tags::add(workspace, terraform, variables)?;
        }
        terraform.run(|client| client.plan(&self.plan_file(), &[variables, &self.scope()].concat())).map(drop)
    }

    fn scope(&self) -> Vec<String> {
        let mut scope = Vec::new();
        if self.action == Action::Kill {
            scope.push("-destroy".into());
            if !self.bases.is_empty() {
                scope.extend(
                    self.record.state.managed_blocks().iter().map(|block| format!("-target={block}")),
                );
            }
        }
        scope
    }

    /// Asks, applies the plan that has been shown, and stores the outcome, good or bad.
    pub fn apply(mut self, plan: CheckedPlan, handover: Handover) -> Result<()> {
        let user = self.layers.user;
        let name = self.record.name.clone();
        if plan.changes_anything || handover.takes_anything() || self.action != Action::Refresh {
            self.layers.approve(self.action, &self.record)?;
        }
        self.session.check_still_locked()?;
        check_stop()?;
        handover.commit(self.layers, &mut self.record)?;

        self.record.status = Status::during(self.action);
        self.record.attempt = Some(Attempt {
            session: self.session.holder.id.clone(),
            host: self.session.holder.host.clone(),
            state_file: self.state_file().display().to_string(),
            base_blocks: plan.base_blocks.clone(),
        });
        self.layers.save_record(&mut self.record)?;

        let mut watch = FileWatch::new(self.state_file());
        let applied = plan.terraform.apply(&self.plan_file(), &plan.apply_arguments, || {
            if watch.has_changed() {
                self.checkpoint(&plan);
            }
        });
        self.store_outcome(applied.is_ok(), &plan).map_err(|error| self.stranded(error))?;
        applied.map_err(|error| {
            let (refresh, kill) = (name.command("refresh"), name.command("kill"));
            plan.renamed_files
                .iter()
                .fold(error, Diagnostic::note)
                .note(format!("{name} is faulty; the state that Terraform wrote is stored"))
                .hint(format!("run {refresh} to finish it, or {kill} to remove it"))
        })?;
        user.notify(Event::Done(self.action, &name));
        Ok(())
    }

    /// Uploads the state so far, in case this machine is lost. A file caught half written, or a store that
    /// is away, is left to the next checkpoint or the final upload.
    fn checkpoint(&mut self, plan: &CheckedPlan) {
        if let Ok(state) = own_state(&self.state_file(), &plan.base_blocks) {
            self.record.state = state;
            plan.sensitive.sort_into(&mut self.record, self.bases);
            _ = self.layers.save_record(&mut self.record);
        }
    }

    fn store_outcome(&mut self, succeeded: bool, plan: &CheckedPlan) -> Result<()> {
        // Terraform falls back on this file when it cannot write the usual one.
        let fallback = plan.terraform.dir.join("errored.tfstate");
        if !succeeded && fallback.exists() {
            fs::rename(&fallback, self.state_file())
                .map_err(|e| Diagnostic::io("move", fallback.display(), &e))?;
        }
        self.record.state = own_state(&self.state_file(), &plan.base_blocks)?;
        plan.sensitive.sort_into(&mut self.record, self.bases);
        self.adopt_unanswered_checkpoint()?;

        let is_destroyed = self.action == Action::Kill && self.record.state.managed().next().is_none();
        if succeeded && is_destroyed {
            return self.layers.delete_record(&self.record.name);
        }
        self.record.attempt = None;
        self.record.status = Status::Faulty;
        if succeeded && self.action != Action::Kill {
            self.record.status = Status::Alive;
            self.record.applied_on = applied_on(self.bases);
        }
        self.layers.save_record(&mut self.record)
    }

    /// A checkpoint that seemed to fail may have been stored. It is ours to replace; anything else is not.
    fn adopt_unanswered_checkpoint(&mut self) -> Result<()> {
        let name = &self.record.name;
        let is_ours =
            |stored: &Record| stored.attempt.as_ref().is_some_and(|it| it.session == self.session.holder.id);
        let stored = self.layers.find_record(name)?.filter(is_ours);
        let overtaken = || Diagnostic::error(format!("someone unlocked and changed {name} during the apply"));
        self.record.version = stored.ok_or_else(overtaken)?.version;
        Ok(())
    }

    fn stranded(&self, cause: Diagnostic) -> Diagnostic {
        self.session.keep_for_recovery();
        let name = &self.record.name;
        Diagnostic::error(format!(
            "cannot store the state of {name}; it is in {}",
            self.state_file().display()
        ))
        .note(cause.message.clone())
        .hint(format!("keep that file, and run {} on this machine to store it", name.command("unlock")))
    }
}

impl Layers<'_> {
    /// Asks whether to go on with the plan that has been shown, and first names an owner who is someone else.
    pub(super) fn approve(&self, action: Action, record: &Record) -> Result<()> {
        let Record { name, owner, created, .. } = record;
        if action != Action::Spawn && *owner != crate::cloud::store::user_name() {
            // Another user wrote this text, and it goes to a terminal.
            let message = format!("{name} belongs to {owner}, who spawned it at {created}");
            self.warn(Diagnostic::warning(message.replace(char::is_control, " ")));
        }
        self.user.approve(Question::Apply(action, name))
    }
}

pub(super) fn applied_on(bases: &[Record]) -> std::collections::BTreeMap<String, String> {
    bases.iter().map(|base| (base.name.layer.clone(), base.fingerprint())).collect()
}

/// Notices writes to a file, at a pace that a bucket accepts for one object.
struct FileWatch {
    path: PathBuf,
    seen: Option<(SystemTime, u64)>,
    checked: Instant,
}

impl FileWatch {
    const INTERVAL: Duration = Duration::from_secs(2);

    fn new(path: PathBuf) -> Self {
        Self { seen: Self::stamp(&path), path, checked: Instant::now() }
    }

    fn stamp(path: &Path) -> Option<(SystemTime, u64)> {
        let metadata = path.metadata().ok()?;
        Some((metadata.modified().ok()?, metadata.len()))
    }

    fn has_changed(&mut self) -> bool {
        if self.checked.elapsed() < Self::INTERVAL {
            return false;
        }
        self.checked = Instant::now();
        let stamp = Self::stamp(&self.path);
        std::mem::replace(&mut self.seen, stamp) != stamp
    }
}
