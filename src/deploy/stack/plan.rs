//! Runs `terraform plan` in one deployment, and reads the result. `plan` and `apply` both do that.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::modules::hash_modules_in_plan;
use super::prepare::PreparedStack;
use super::runner::{LauncherWithFiles, StackRunner};
use super::terragrunt;
use crate::analysis::terraform::{Plan, PlannedVariable};
use crate::deploy::client::{Client, Failure, PlanRun, ProgramVersion};
use crate::deploy::review::RawChanges;
use crate::deploy::run::ChangedFile;
use crate::deploy::secrets::{FormerSecrets, ProducerSecrets, without_values};

/// A plan with all that was learnt in making it. It holds secrets.
#[derive(Default)]
pub(in crate::deploy) struct PlanResult {
    pub changes: RawChanges,
    /// The saved plan, or `None` if there was nothing to do and none was saved.
    pub saved: Option<SavedPlan>,
    /// Whether a Terragrunt unit has added a flag such as `-target`, so that the plan leaves resources out.
    pub is_narrowed_by_unit: bool,
    pub warnings: Vec<String>,
    pub program: Option<ProgramVersion>,
    /// The value of each variable that must be the same at the apply, as JSON.
    pub variables: BTreeMap<String, String>,
    /// A hash of each remote module.
    pub modules: BTreeMap<String, String>,
    pub former_secrets: FormerSecrets,
}

/// A plan file, and its content.
pub(in crate::deploy) struct SavedPlan {
    pub file: SecretFile,
    pub plan: Plan,
    /// The plan as `show -json` prints it.
    pub json: String,
}

/// A plan or a state in a file. The file is removed when this is dropped, since it holds every secret of its stack.
pub(in crate::deploy) struct SecretFile(pub PathBuf);

impl Drop for SecretFile {
    fn drop(&mut self) {
        _ = std::fs::remove_file(&self.0);
    }
}

impl StackRunner<'_> {
    /// Plans the deployment. With `files` in place of the project's own, the plan is a preview.
    pub fn plan(&self, prepared: &PreparedStack, files: &[ChangedFile]) -> Result<PlanResult, Failure> {
        // Its code may no longer be one that can be planned, since what it read may be gone too.
        if self.tree.removed_from.is_some() && prepared.effective_state().is_destroyed() {
            return Ok(PlanResult { modules: prepared.initialised.modules.clone(), ..PlanResult::default() });
        }
        let producer_secrets = self.learn_secrets_of_producers();
        let outcome = self.retrying(|| self.plan_once(prepared, files, producer_secrets));
        match outcome.map_err(|failure| self.with_unlock_hint(failure)) {
            Err(failure) if producer_secrets == ProducerSecrets::Unknown => Err(without_values(failure)),
            outcome => outcome,
        }
    }

    /// Makes one try of [`Self::plan`], and learns the secrets in the plan before anything of it can be shown.
    fn plan_once(
        &self,
        prepared: &PreparedStack,
        files: &[ChangedFile],
        producer_secrets: ProducerSecrets,
    ) -> Result<PlanResult, Failure> {
        let private =
            || self.session.scratch.path().join(format!("{}.tfplan", uuid::Uuid::new_v4().simple()));
        let file = SecretFile(terragrunt::own_plan_file(self).unwrap_or_else(private));
        let mut arguments = self.session.arguments.words().to_vec();
        if self.tree.removed_from.is_some() {
            arguments.push("-destroy".to_owned());
        }
        if !files.is_empty() {
            // A preview that is killed must leave no lock behind.
            arguments.push("-lock=false".to_owned());
        }
        let show = || self.with_variables_if_needed(|variables| self.client().show(&file.0, variables));
        let run = Client::new(&LauncherWithFiles { runner: self, files })
            .plan(&file.0, &arguments)
            .inspect_err(|_| {
                // A plan that fails part of the way is saved too, and tells what its errors may quote.
                let partial =
                    if self.may_read_outside_states() && file.0.exists() { show().ok() } else { None };
                self.learn_secrets_that_were_read(prepared, partial.as_deref());
            })?;
        if self.unit.is_some() {
            terragrunt::refuse_mocks(self, &run)?;
        }
        let mut warnings: Vec<_> = run.report.warnings().cloned().collect();
        if producer_secrets == ProducerSecrets::Unknown {
            warnings = warnings.iter().map(|warning| warning.without_values()).collect();
        }
        let mut planned = PlanResult {
            is_narrowed_by_unit: self.unit.is_some() && terragrunt::is_partial(self, &run),
            warnings: warnings
                .iter()
                .map(|it| it.to_string().trim_start_matches("Warning: ").to_owned())
                .collect(),
            program: run.report.program.clone(),

            modules: prepared.initialised.modules.clone(),
            ..PlanResult::default()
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
        let record_only = self.learn_secrets_that_were_read(prepared, Some(&json));
        if producer_secrets == ProducerSecrets::Unknown {
            self.hide_unit_inputs(&plan);
        }
        planned.former_secrets = self.learn_former_secrets(prepared, &plan, record_only);
        planned.changes = RawChanges::of(&plan, self.all_arguments.plan_kind());
        if planned.former_secrets.may_be_unknown {
            planned.changes.hide_old_values();
        }
        planned.variables = self.compared_variables(&plan);
        if self.session.options.is_remote {
            planned.modules = hash_modules_in_plan(&json);
        }
        planned.saved = Some(SavedPlan { file, plan, json });
        Ok(planned)
    }

    /// Whether a program that has saved no plan says in every other way that there is nothing to do.
    /// Terragrunt is not believed, since it says the same of a unit that it skips.
    fn had_nothing_to_save(&self, run: &PlanRun, file: &SecretFile) -> bool {
        let is_silent =
            run.captured.exit_code == 0 && run.captured.stdout.trim().is_empty() && !file.0.exists();
        let answers_as_terraform = || self.client().json::<serde_json::Value>("output", &[]).is_ok();
        self.unit.is_none() && is_silent && answers_as_terraform()
    }

    /// The variables that must be the same at the apply, which are all but the ephemeral and the volatile ones.
    fn compared_variables(&self, plan: &Plan) -> BTreeMap<String, String> {
        let module = self.tree.analysis.reader.module(self.code_dir());
        let declared = module.code().blocks_of("variable");
        let ephemeral = declared.filter(|block| {
            block.body.attribute("ephemeral").is_some_and(|flag| flag.value.keyword() != Some("false"))
        });
        let mut left_out: Vec<&str> =
            ephemeral.filter_map(|block| Some(&*block.labels.first()?.text)).collect();
        left_out.extend(plan.ephemeral_variables());
        left_out.extend(self.settings.volatile_variables.iter().map(String::as_str));
        // The project lies elsewhere on each machine.
        let root = self.tree.project().root().to_string_lossy();
        let compared = plan.variables.iter().filter(|(name, _)| !left_out.contains(&name.as_str()));
        let json = |variable: &PlannedVariable| {
            variable.value.as_ref().map_or("null", |value| value.get()).replace(&*root, "")
        };
        compared.map(|(name, variable)| (name.clone(), json(variable))).collect()
    }
}
