//! One set of secrets for a whole run. All text passes through it before it leaves `deploy`.

use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use super::runner::Runner;
use super::state::State;

use crate::deployments::{DependencyKind, DeploymentId};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::review::MaskLines;
use crate::terraform::client::{Failure, add_secret_outputs};
use crate::terraform::{self, InputKind, PlanValue, Secrets};

#[derive(Default)]
pub(super) struct RunSecrets(RwLock<Secrets>);

/// Diagnostics that may be shown. Only [`RunSecrets`] makes them.
pub(crate) struct Masked(Diagnostics);

impl From<Masked> for Diagnostics {
    fn from(masked: Masked) -> Self {
        masked.0
    }
}

impl RunSecrets {
    pub fn learn(&self, add: impl FnOnce(&mut Secrets)) {
        add(&mut self.0.write().unwrap_or_else(PoisonError::into_inner));
    }

    pub fn known(&self) -> RwLockReadGuard<'_, Secrets> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn mask(&self, diagnostics: impl Into<Diagnostics>) -> Masked {
        let secrets = self.known();
        let hide = |diagnostic: Diagnostic| diagnostic.with_texts(|text| secrets.hide_in(text));
        Masked(diagnostics.into().into_iter().map(hide).collect())
    }
}

impl MaskLines for RunSecrets {
    fn mask_lines(&self, lines: &str) -> String {
        self.known().hide_in(lines)
    }
}

/// Whether the sensitive outputs of all the stacks that one reads have been learnt.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ReadSecrets {
    Learnt,
    Unknown,
}

impl Runner<'_> {
    /// Learns the sensitive outputs of the stacks that this one reads, whether or not they are selected.
    /// An output loses its mark when another stack reads it.
    pub fn learn_secrets_of_producers(&self, own: &State) -> ReadSecrets {
        let dependencies = self.site.dependencies().of(self.deployment.id).iter();
        // The command that fetches an `input` tells which outputs are sensitive.
        let reads = dependencies
            .filter(|it| matches!(it.kind, DependencyKind::StateRead | DependencyKind::UnitOutputs));
        let mut outcome = ReadSecrets::Learnt;
        let mut sensitive_names = Vec::new();
        for &owner in reads.flat_map(|read| &read.owners) {
            match self.site.secrets_learnt.get(owner, || self.learn_secrets_of(owner)) {
                Some(names) => sensitive_names.extend(names),
                None => outcome = ReadSecrets::Unknown,
            }
        }
        if !sensitive_names.is_empty() {
            self.session.secrets.learn(|secrets| add_outputs_last_read(own, &sensitive_names, secrets));
        }
        outcome
    }

    /// Returns the names of the producer's sensitive outputs, or `None` if its state cannot be read.
    fn learn_secrets_of(&self, producer: DeploymentId) -> Option<Vec<String>> {
        let module = self.site.analysis.reader.module(&self.site.selection.all[producer].stack.dir);
        // Terraform makes a root module say `sensitive` for each output that is.
        if !module.is_unit && !module.mentions(&["sensitive"]) {
            return Some(Vec::new());
        }
        let state = self.neighbour(producer).and_then(|producer| producer.read_state(&*producer.init()?));
        let outputs = state.ok()?.file.into_iter().flat_map(|file| file.outputs);
        Some(outputs.filter(|(_, output)| output.sensitive).map(|(name, _)| name).collect())
    }

    /// Takes all that the plan has read from other stacks for secret, since it cannot be told which parts are.
    pub fn hide_all_that_was_read(&self, plan: &terraform::Plan, json: &str) {
        self.session.secrets.learn(|secrets| {
            add_read_outputs(json, secrets);
            // Terragrunt passes the outputs of dependencies as variables.
            for value in plan.variables.values().filter(|_| self.unit.is_some()).flat_map(|it| &it.value) {
                secrets.add_value(&PlanValue::from_json(value));
            }
        });
    }

    /// The root module and the local modules that it calls, however indirectly.
    pub fn local_modules(&self) -> Vec<std::sync::Arc<terraform::Module>> {
        let reader = &self.site.analysis.reader;
        let options = terraform::Options {
            is_foreign: Some(&|_| true),
            skip_file_reads: true,
            skip_tests: true,
            invocation: Some(&self.deployment.invocation),
            ..Default::default()
        };
        let inputs = reader.inputs_of(reader.module(self.code_dir()), options).list;
        let mut called: Vec<_> =
            inputs.iter().filter(|it| it.kind == InputKind::Module).map(|it| &it.path).collect();
        called.sort_unstable();
        called.dedup();
        [self.code_dir()].into_iter().chain(called).map(|dir| reader.module(dir)).collect()
    }

    /// Learns the sensitive ones among the outputs of a state.
    pub fn learn_secret_outputs(&self, outputs: &terraform::client::Outputs) {
        self.session.secrets.learn(|secrets| add_secret_outputs(outputs, secrets));
    }
}

/// A failure without the parts that may quote values, for a stack whose secrets are not all known.
pub(super) fn without_values(failure: Failure) -> Failure {
    let errors = failure.errors.iter().map(terraform::client::Problem::without_values).collect();
    let note =
        "The details are hidden, since the sensitive outputs of a stack that it reads could not be learnt.";
    Failure { errors, complaint: note.to_owned(), ..failure }
}

/// Learns the values that these outputs had when a stack last read them. A secret that has been rotated since is
/// in no other state, but the reader's plan shows it as an old value.
fn add_outputs_last_read(reader: &State, names: &[String], secrets: &mut Secrets) {
    let state: serde_json::Value = serde_json::from_str(&reader.text).unwrap_or_default();
    let resources = state["resources"].as_array().into_iter().flatten();
    for read in resources.filter(|resource| resource["type"] == "terraform_remote_state") {
        for instance in read["instances"].as_array().into_iter().flatten() {
            for name in names {
                secrets.add(&instance["attributes"]["outputs"]["value"][name]);
            }
        }
    }
}

fn add_read_outputs(plan: &str, secrets: &mut Secrets) {
    let plan: serde_json::Value = serde_json::from_str(plan).unwrap_or_default();
    let mut modules = vec![&plan["prior_state"]["values"]["root_module"]];
    while let Some(module) = modules.pop() {
        let resources = module["resources"].as_array().into_iter().flatten();
        for read in resources.filter(|resource| resource["type"] == "terraform_remote_state") {
            secrets.add(&read["values"]["outputs"]);
        }
        modules.extend(module["child_modules"].as_array().into_iter().flatten());
    }
}
