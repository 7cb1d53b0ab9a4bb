//! One plan of one deployment, as `plan` and `apply` both make it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::guards::Guard;
use super::init::Initialised;
use super::modules::hash_modules_in_plan;
use super::runner::{Runner, WithFiles};
use super::secrets::{FormerSecrets, ReadSecrets, RecordedSecrets, without_values};
use super::state::State;
use super::state_move::MoveFinding;
use super::terragrunt;
use crate::analysis::changes::Entry;
use crate::analysis::terraform::Plan;
use crate::deploy::client::{Client, Failure, PlanRun, Program};
use crate::deploy::review::RawChanges;
use crate::deploy::run::ChangedFile;

/// A deployment that is initialised, and whose state has passed the guards.
pub(super) struct Opened {
    pub initialised: Arc<Initialised>,
    /// The state in the place that the stack names.
    pub state: State,
    pub moving: MoveFinding,
    pub recorded_secrets: RecordedSecrets,
}

impl Opened {
    /// The state that a plan is made against.
    pub fn effective_state(&self) -> &State {
        match &self.moving {
            MoveFinding::Pending(pending) => &pending.old,
            MoveFinding::Nothing | MoveFinding::NothingToMove | MoveFinding::AlreadyCopied(_) => &self.state,
        }
    }
}

/// A plan with all that was learnt in making it. It holds secrets.
#[derive(Default)]
pub(super) struct Planned {
    pub changes: RawChanges,
    /// It is `None` if the program found nothing to do, and saved no plan.
    pub saved: Option<SavedPlan>,
    /// A Terragrunt unit has added a flag such as `-target`, so the plan leaves resources out.
    pub is_narrowed_by_unit: bool,
    pub warnings: Vec<String>,
    pub program: Option<Program>,
    /// The value of each variable that a saved plan would keep, as JSON.
    pub variables: BTreeMap<String, String>,
    /// A hash of each remote module.
    pub modules: BTreeMap<String, String>,
    pub former_secrets: FormerSecrets,
}

pub(super) struct SavedPlan {
    pub file: PlanFile,
    pub plan: Plan,
    /// As `show -json` prints it.
    pub json: String,
}

/// A plan file is removed as soon as it has served, since it holds every secret of its stack.
pub(super) struct PlanFile(pub PathBuf);

impl Drop for PlanFile {
    fn drop(&mut self) {
        _ = std::fs::remove_file(&self.0);
    }
}

/// Whether an empty state beside one in use has to be refused.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum NewState {
    Confirmed,
    Unconfirmed,
}

impl Guard<'_> {
    /// Initialises the deployment, and reads and checks its state.
    ///
    /// `entry` is what the record knows of it, which changes during an apply.
    pub fn open(&self, new_state: NewState, entry: Option<&Entry>) -> Result<Opened, Failure> {
        self.refuse_errored_state()?;
        // Terragrunt's errors may quote the outputs of dependencies, and it fetches those for `init` already.
        if self.runner.unit.is_some() {
            self.runner.learn_secrets_of_producers();
        }
        let initialised = self.runner.init()?;
        let state = self.checked_state(&initialised, new_state, entry);
        if state.is_err()
            && let Some(former) = &initialised.former_backend
        {
            self.runner.restore_backend(former);
        }
        let (state, moving) = state?;
        let mut opened = Opened { initialised, state, moving, recorded_secrets: RecordedSecrets::default() };
        opened.recorded_secrets = RecordedSecrets::new(entry, opened.effective_state());
        Ok(opened)
    }

    fn checked_state(
        &self,
        initialised: &Initialised,
        new_state: NewState,
        entry: Option<&Entry>,
    ) -> Result<(State, MoveFinding), Failure> {
        let must_ask = new_state == NewState::Unconfirmed && self.is_first_apply();
        // Reading the state would create the workspace, which a refusal should not leave behind.
        let asks_first = initialised.lacks_workspace && self.target.former.is_none();
        if must_ask && asks_first {
            self.refuse_new_state(initialised)?;
        }
        let state = self.runner.retrying(|| self.runner.read_state(initialised))?;
        let moving = self.find_move(&state, entry)?;
        if matches!(moving, MoveFinding::Pending(_)) {
            return Ok((state, moving));
        }
        self.refuse_stale_copy(&state, entry)?;
        // The record speaks of the old place, which has just been held against it.
        if !(matches!(moving, MoveFinding::NothingToMove) && entry.is_some_and(|it| it.state_seen.is_some()))
        {
            self.check_against_record(&state, entry)?;
        }

        if must_ask && !asks_first && state.is_blank() {
            self.refuse_new_state(initialised)?;
        }
        Ok((state, moving))
    }
}

impl Runner<'_> {
    /// Plans the deployment. With `files` in place of the project's own, the plan is a preview.
    pub fn plan(&self, opened: &Opened, files: &[ChangedFile]) -> Result<Planned, Failure> {
        // Its code may no longer be one that can be planned, since what it read may be gone too.
        if self.site.removed_from.is_some() && opened.effective_state().is_destroyed() {
            return Ok(Planned { modules: opened.initialised.modules.clone(), ..Planned::default() });
        }
        let read_secrets = self.learn_secrets_of_producers();
        let outcome = self.retrying(|| self.plan_once(opened, files, read_secrets));
        match outcome.map_err(|failure| self.with_unlock_hint(failure)) {
            Err(failure) if read_secrets == ReadSecrets::Unknown => Err(without_values(failure)),
            outcome => outcome,
        }
    }

    fn plan_once(
        &self,
        opened: &Opened,
        files: &[ChangedFile],
        read_secrets: ReadSecrets,
    ) -> Result<Planned, Failure> {
        let private =
            || self.session.scratch.path().join(format!("{}.tfplan", uuid::Uuid::new_v4().simple()));
        let file = PlanFile(terragrunt::own_plan_file(self).unwrap_or_else(private));
        let mut arguments = self.session.arguments.words().to_vec();
        if self.site.removed_from.is_some() {
            arguments.push("-destroy".to_owned());
        }
        if !files.is_empty() {
            // A preview that is killed must leave no lock behind.
            arguments.push("-lock=false".to_owned());
        }
        let show = || self.with_variables_if_needed(|variables| self.client().show(&file.0, variables));
        let run =
            Client::new(&WithFiles { runner: self, files }).plan(&file.0, &arguments).inspect_err(|_| {
                // A plan that fails part of the way is saved too, and tells what its errors may quote.
                let partial =
                    (self.may_read_outside_states() && file.0.exists()).then(show).and_then(Result::ok);
                self.learn_secrets_that_were_read(opened, partial.as_deref());
            })?;
        if self.unit.is_some() {
            terragrunt::refuse_mocks(self, &run)?;
        }
        let mut warnings: Vec<_> = run.report.warnings().cloned().collect();
        if read_secrets == ReadSecrets::Unknown {
            warnings = warnings.iter().map(|warning| warning.without_values()).collect();
        }
        let mut planned = Planned {
            is_narrowed_by_unit: self.unit.is_some() && terragrunt::is_partial(self, &run),
            warnings: warnings
                .iter()
                .map(|it| it.to_string().trim_start_matches("Warning: ").to_owned())
                .collect(),
            program: run.report.program.clone(),

            modules: opened.initialised.modules.clone(),
            ..Planned::default()
        };
        let json = match show() {
            Ok(json) => json,
            Err(_) if self.had_nothing_to_save(&run, &file) => return Ok(planned),
            Err(failure) => return Err(failure),
        };
        // The parser's own error could quote a secret.
        let plan: Plan =
            serde_json::from_str(&json).map_err(|_| Failure::new("terrace cannot understand the plan"))?;
        self.session.secrets.learn(|secrets| plan.add_secrets(secrets));
        let recalled = self.learn_secrets_that_were_read(opened, Some(&json));
        if read_secrets == ReadSecrets::Unknown {
            self.hide_unit_inputs(&plan);
        }
        planned.former_secrets = self.learn_former_secrets(opened, &plan, recalled);
        planned.changes = RawChanges::of(&plan, self.all_arguments.plan_kind());
        if planned.former_secrets.may_be_unknown {
            planned.changes.hide_old_values();
        }
        planned.variables = self.lasting_variables(&plan);
        if self.session.options.is_remote {
            planned.modules = hash_modules_in_plan(&json);
        }
        planned.saved = Some(SavedPlan { file, plan, json });
        Ok(planned)
    }

    /// Whether a program that has saved no plan says in every other way that there is nothing to do.
    /// Terragrunt is not believed, since it says the same of a unit that it skips.
    fn had_nothing_to_save(&self, run: &PlanRun, file: &PlanFile) -> bool {
        let is_silent = run.answer.exit_code == 0 && run.answer.stdout.trim().is_empty() && !file.0.exists();
        let answers_as_terraform = || self.client().json::<serde_json::Value>("output", &[]).is_ok();
        self.unit.is_none() && is_silent && answers_as_terraform()
    }

    /// The variables that must be the same at the apply, which are all but the ephemeral and the volatile ones.
    fn lasting_variables(&self, plan: &Plan) -> BTreeMap<String, String> {
        let module = self.site.analysis.reader.module(self.code_dir());
        let declared = module.code().blocks_of("variable");
        let ephemeral = declared.filter(|block| {
            block.body.attribute("ephemeral").is_some_and(|flag| flag.value.keyword() != Some("false"))
        });
        let mut left_out: Vec<&str> =
            ephemeral.filter_map(|block| Some(&*block.labels.first()?.text)).collect();
        left_out.extend(plan.ephemeral_variables());
        left_out.extend(self.settings.volatile_variables.iter().map(String::as_str));
        // The project lies elsewhere on each machine.
        let root = self.site.project().root().to_string_lossy();
        let lasting = plan.variables.iter().filter(|(name, _)| !left_out.contains(&name.as_str()));
        let json = |variable: &crate::analysis::terraform::PlannedVariable| {
            variable.value.as_ref().map_or("null", |value| value.get()).replace(&*root, "")
        };
        lasting.map(|(name, variable)| (name.clone(), json(variable))).collect()
    }
}
