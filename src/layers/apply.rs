//! Makes one change to one instance: joins its state to its bases', plans, checks the plan, asks for approval,
//! applies, and stores the new state.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use super::environment::refuse_encryption;
use super::ownership::Ownership;
use super::record::{Attempt, InstanceRecord, InstanceStatus};
use super::recovery::own_state;
use super::root_module::{LayerToWrite, RootModule, write_file};
use super::sensitive::SensitiveValues;
use super::session::{STATE_FILE, Session};
use super::state::State;
use super::takeover::Takeover;
use super::terraform::Terraform;
use super::variables::{Assignment, VariableValues};
use super::{Action, Event, Layers, Question, tags};
use crate::analysis::terraform::Plan;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::process::check_stop;
use crate::cloud::store::user_name;

/// A spawn, refresh or kill of the instance in `record`, which `session` has locked along with its bases.
pub(super) struct InstanceChange<'a> {
    pub layers: &'a Layers<'a>,
    pub session: &'a Session<'a>,
    pub action: Action,
    /// Every base, direct or not, lowest first. Only with `--plan-only` may some of them not be stored yet.
    pub bases: &'a [InstanceRecord],
    pub record: InstanceRecord,
    /// Whether the instance keeps its stored variables, as in a cascade. Only ephemeral and withheld values are then
    /// taken from whoever runs the command.
    pub keeps_variables: bool,
}

/// A saved plan that leaves the bases alone.
pub(super) struct CheckedPlan {
    terraform: Terraform,
    /// The flags that give variables to `apply`, if it needs them.
    apply_arguments: Vec<String>,
    /// The plan as Terraform shows it, with secrets hidden.
    pub text: String,
    pub changes_anything: bool,
    /// The blocks that belong to the bases, and so are left out when the state is stored.
    base_blocks: BTreeSet<String>,
    sensitive: SensitiveValues,
    /// A note for each of the layer's files that has another name in the output of `apply`.
    renamed_files: Vec<String>,
}

impl InstanceChange<'_> {
    /// The records of the bases, and then the instance's own.
    pub fn records(&self) -> impl Iterator<Item = &InstanceRecord> {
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
        let parts: Vec<_> = self.records().map(LayerToWrite::of).collect();
        let root_module = RootModule::write(&self.session.dir, &parts, self.action)?;
        let state = State::join(self.records().map(|record| &record.state));
        write_file(&self.state_file(), &state)?;

        let mut terraform = self.layers.terraform_in(&root_module.root)?;
        terraform.relay.note_state(&state);
        let values = VariableValues::gather(self, &root_module, flags, &terraform.environment)?;
        values.add_secrets(&mut terraform.secrets);
        let arguments = values.arguments(&self.session.dir)?;
        terraform.removed.extend(values.ignored_environment(&terraform.environment));
        self.save_plan(&root_module, &terraform, &arguments)
            .map_err(|error| root_module.with_origins(error))?;

        let plan = terraform.run(|client| client.show(&self.plan_file(), &[]))?;
        let plan: Plan = serde_json::from_str(&plan)
            .map_err(|_| Diagnostic::error("cannot understand the plan that Terraform shows"))?;
        owners.check(self.action, &self.record.name, &plan)?;
        let variables = values.taken_by(&plan, &mut terraform.secrets);
        plan.add_old_secrets(&mut terraform.secrets);
        let text = terraform.run(|client| client.describe(&self.plan_file(), terraform.style))?;
        let text = terraform.secrets.hide_in(&text);
        let mut sensitive = SensitiveValues::default();
        if self.action != Action::Kill {
            sensitive = values.remember(variables, &mut self.record);
            sensitive.remember_or_withhold(&mut self.record, self.bases);
        }
        terraform.removed.extend(values.held_by_plan());
        let apply_arguments =
            if values.are_needed_again(&plan, &root_module) { arguments } else { Vec::new() };
        Ok(CheckedPlan {
            terraform,
            apply_arguments,
            text,
            changes_anything: plan.changes_anything(),
            base_blocks: owners.base_blocks(),
            sensitive,
            renamed_files: root_module.renamed_files(),
        })
    }

    /// Runs `init`, adds the cost tags and writes the plan file. `variables` are the flags that give values.
    fn save_plan(&self, root_module: &RootModule, terraform: &Terraform, variables: &[String]) -> Result<()> {
        // OpenTofu lets variables choose modules.
        terraform.run(|client| client.init(variables, &[]))?;
        if self.action != Action::Kill {
            tags::add(root_module, terraform, variables)?;
        }
        terraform
            .run(|client| client.plan(&self.plan_file(), &[variables, &self.destroy_flags()].concat()))
            .map(drop)
    }

    /// The flags that limit a kill to the instance's own resources. Other actions need none.
    fn destroy_flags(&self) -> Vec<String> {
        if self.action != Action::Kill {
            return Vec::new();
        }
        let mut flags = vec!["-destroy".to_owned()];
        if !self.bases.is_empty() {
            let own_blocks = self.record.state.managed_blocks();
            flags.extend(own_blocks.iter().map(|block| format!("-target={block}")));
        }
        flags
    }

    /// Asks for approval, applies the plan that has been shown, and stores the outcome, good or bad.
    pub fn apply(mut self, plan: CheckedPlan, takeover: Takeover) -> Result<()> {
        let user = self.layers.user;
        let name = self.record.name.clone();
        if plan.changes_anything || takeover.takes_anything() || self.action != Action::Refresh {
            self.layers.approve(self.action, &self.record)?;
        }
        self.session.check_still_locked()?;
        check_stop()?;
        takeover.commit(self.layers, &mut self.record)?;

        self.record.status = InstanceStatus::during(self.action);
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
        self.store_outcome(applied.is_ok(), &plan).map_err(|error| self.keep_unstored_state(error))?;
        applied.map_err(|error| {
            let refresh = name.command("refresh");
            let kill = name.command("kill");
            plan.renamed_files
                .iter()
                .fold(error, Diagnostic::note)
                .note(format!("{name} is faulty; the state that Terraform wrote is stored"))
                .hint(format!("run {refresh} to finish it, or {kill} to remove it"))
        })?;
        user.notify(Event::Done(self.action, &name));
        Ok(())
    }

    /// Uploads the state so far, in case this machine is lost. If the file is half written or the store cannot be
    /// reached, the next checkpoint or the final upload makes up for it.
    fn checkpoint(&mut self, plan: &CheckedPlan) {
        if let Ok(state) = own_state(&self.state_file(), &plan.base_blocks) {
            self.record.state = state;
            plan.sensitive.remember_or_withhold(&mut self.record, self.bases);
            _ = self.layers.save_record(&mut self.record);
        }
    }

    /// Stores the state and status that the apply left, or deletes the record after a complete kill.
    fn store_outcome(&mut self, succeeded: bool, plan: &CheckedPlan) -> Result<()> {
        // Terraform falls back on this file when it cannot write the usual one.
        let fallback = plan.terraform.dir.join("errored.tfstate");
        if !succeeded && fallback.exists() {
            fs::rename(&fallback, self.state_file())
                .map_err(|e| Diagnostic::io("move", fallback.display(), &e))?;
        }
        self.record.state = own_state(&self.state_file(), &plan.base_blocks)?;
        plan.sensitive.remember_or_withhold(&mut self.record, self.bases);
        self.adopt_unanswered_checkpoint()?;

        let is_destroyed = self.action == Action::Kill && self.record.state.managed().next().is_none();
        if succeeded && is_destroyed {
            return self.layers.delete_record(&self.record.name);
        }
        self.record.attempt = None;
        self.record.status = InstanceStatus::Faulty;
        if succeeded && self.action != Action::Kill {
            self.record.status = InstanceStatus::Alive;
            self.record.applied_on = applied_on(self.bases);
        }
        self.layers.save_record(&mut self.record)
    }

    /// Takes on the stored version of the record, since a checkpoint that seemed to fail may have been stored. Fails
    /// if the stored record is not this session's.
    fn adopt_unanswered_checkpoint(&mut self) -> Result<()> {
        let name = &self.record.name;
        let is_ours = |stored: &InstanceRecord| {
            stored.attempt.as_ref().is_some_and(|it| it.session == self.session.holder.id)
        };
        let stored = self.layers.find_record(name)?.filter(is_ours);
        let overtaken = || Diagnostic::error(format!("someone unlocked and changed {name} during the apply"));
        self.record.version = stored.ok_or_else(overtaken)?.version;
        Ok(())
    }

    /// Keeps the session's directory and locks, and returns the error that says how to store the state later.
    fn keep_unstored_state(&self, cause: Diagnostic) -> Diagnostic {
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
    pub(super) fn approve(&self, action: Action, record: &InstanceRecord) -> Result<()> {
        let InstanceRecord { name, owner, created, .. } = record;
        if action != Action::Spawn && *owner != user_name() {
            // Another user wrote this text, and it goes to a terminal.
            let message = format!("{name} belongs to {owner}, who spawned it at {created}");
            self.warn(Diagnostic::warning(message.replace(char::is_control, " ")));
        }
        self.user.approve(Question::Apply(action, name))
    }
}

/// The present fingerprint of each base by its layer, for [`InstanceRecord::applied_on`].
pub(super) fn applied_on(bases: &[InstanceRecord]) -> BTreeMap<String, String> {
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

    /// The file's time of modification and size.
    fn stamp(path: &Path) -> Option<(SystemTime, u64)> {
        let metadata = path.metadata().ok()?;
        Some((metadata.modified().ok()?, metadata.len()))
    }

    /// Whether the file has been written since the last look. Looks at most once per [`Self::INTERVAL`].
    fn has_changed(&mut self) -> bool {
        if self.checked.elapsed() < Self::INTERVAL {
            return false;
        }
        self.checked = Instant::now();
        let stamp = Self::stamp(&self.path);
        std::mem::replace(&mut self.seen, stamp) != stamp
    }
}
