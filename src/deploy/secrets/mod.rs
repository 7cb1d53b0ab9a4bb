//! Collects the secrets of a whole run in one set. All text is masked with it before it leaves `deploy`.
//!
//! Terraform marks sensitive values in a plan, but an output loses that mark when another stack reads it. So terrace
//! *learns* the text of each secret, and masks it wherever it appears. [`remote_states`] finds the secrets that a stack
//! reads now. [`places`] and [`former`] find those that earlier applies have left in its state.

mod former;
mod places;
mod remote_states;

use parking_lot::{RwLock, RwLockReadGuard};

use rustc_hash::{FxHashMap, FxHashSet};

pub(super) use self::former::FormerSecrets;
use self::former::RecordOnlySecrets;
use self::remote_states::RemoteRead;
use crate::analysis::changes::{Entry, SecretPlace};
use crate::analysis::deployments::{Dependency, DependencyKind, DeploymentId};
use crate::analysis::terraform::{self, Outputs, PlanValue, Secrets, StateIndex, add_secret_outputs};
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::base::files::Memo;
use crate::deploy::client::{Failure, TerraformDiagnostic};
use crate::deploy::review::MaskLines;
use crate::deploy::stack::prepare::PreparedStack;
use crate::deploy::stack::runner::StackRunner;
use crate::deploy::stack::state::PulledState;

/// All secrets that this run has learnt so far.
#[derive(Default)]
pub(super) struct RunSecrets {
    secrets: RwLock<Secrets>,
    /// The names of the sensitive outputs of each state outside the project, or `None` if it cannot be read.
    outside_states: Memo<String, Option<Vec<String>>>,
}

/// What the record knows of the secrets in a stack's state.
#[derive(Default)]
pub(super) struct RecordedSecrets {
    /// Where the state held secrets of other stacks after the last apply.
    places: Vec<SecretPlace>,
    /// Whether the places were noted for this very version of the state, so that it has no others.
    are_complete: bool,
    /// Whether the record itself says that the state may have others.
    are_known_to_be_incomplete: bool,
}

impl RecordedSecrets {
    pub fn new(entry: Option<&Entry>, state: &PulledState) -> Self {
        let Some(entry) = entry else { return Self::default() };
        let is_same_version = entry
            .state_seen
            .as_ref()
            .is_some_and(|then| then.has_same_lineage(&state.seen) && then.serial == state.seen.serial);
        Self {
            places: entry.secret_places.clone().unwrap_or_default(),
            are_complete: entry.secret_places.is_some() && is_same_version && !entry.has_unplaced_secrets,
            are_known_to_be_incomplete: entry.has_unplaced_secrets,
        }
    }
}

/// Diagnostics that may be shown. Only [`RunSecrets`] makes them.
pub(crate) struct Masked(Diagnostics);

impl From<Masked> for Diagnostics {
    fn from(masked: Masked) -> Self {
        masked.0
    }
}

impl RunSecrets {
    /// Lets `add` put more secrets into the set.
    pub fn learn(&self, add: impl FnOnce(&mut Secrets)) {
        add(&mut self.secrets.write());
    }

    /// The secrets learnt so far. No thread can learn more while the result is held.
    pub fn known(&self) -> RwLockReadGuard<'_, Secrets> {
        self.secrets.read()
    }

    /// Hides the known secrets in all texts of `diagnostics`.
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
pub(super) enum ProducerSecrets {
    Learnt,
    Unknown,
}

impl StackRunner<'_> {
    /// Learns the sensitive outputs of the stacks that this one reads, whether or not they are selected.
    /// An output loses its mark when another stack reads it.
    pub fn learn_secrets_of_producers(&self) -> ProducerSecrets {
        let mut outcome = ProducerSecrets::Learnt;
        for producer in self.reads_that_lose_marks().flat_map(|read| &read.owners) {
            if self.sensitive_outputs_of(*producer).is_none() {
                outcome = ProducerSecrets::Unknown;
            }
        }
        outcome
    }

    /// The stack's reads that do not tell which outputs are sensitive. The command that fetches an `input` does tell.
    fn reads_that_lose_marks(&self) -> impl Iterator<Item = &Dependency> {
        let dependencies = self.tree.dependencies().of(self.deployment.id).iter();
        dependencies.filter(|it| matches!(it.kind, DependencyKind::StateRead | DependencyKind::UnitOutputs))
    }

    /// Whether the stack's code may read a state that no stack of the project is known to have.
    pub fn may_read_outside_states(&self) -> bool {
        self.reads_that_lose_marks().any(|read| !read.is_certain || !read.foreign.is_empty())
    }

    /// Learns the secrets among all that `terraform_remote_state` has read: in `plan`, and at the last apply.
    /// Returns the secrets that only the record knew of.
    ///
    /// A secret of the last apply may have been rotated since, or may no longer be read. A plan shows it as an old value.
    pub fn learn_secrets_that_were_read(
        &self,
        prepared: &PreparedStack,
        plan: Option<&str>,
    ) -> RecordOnlySecrets {
        let own_state = &prepared.effective_state().text;
        let stored = RemoteRead::all_in_state(own_state);
        let current = match plan {
            Some(json) => RemoteRead::all_in_plan(json),
            None if self.may_read_outside_states() => stored.clone(),
            None => Vec::new(),
        };
        let producers = if stored.is_empty() && current.is_empty() {
            StateIndex::default()
        } else {
            self.producers_by_state()
        };
        let mut sensitive_by_state = FxHashMap::default();
        let mut still_read = FxHashSet::default();
        for read in &current {
            let state = read.state(self);
            let sensitive = self
                .sensitive_outputs_in(&producers, &state)
                .unwrap_or_else(|| self.sensitive_outputs_read_by(read));
            self.learn_outputs(read, sensitive.as_deref());
            sensitive_by_state.insert(state, sensitive);
            still_read.extend(&read.outputs);
        }
        for mut read in stored {
            // A state that is no longer read is not opened: it may be gone, and opening it could create it again.
            let state = read.state(self);
            let sensitive = self
                .sensitive_outputs_in(&producers, &state)
                .or_else(|| sensitive_by_state.get(&state).cloned())
                .flatten();
            if sensitive.is_none() && prepared.recorded_secrets.are_complete {
                continue;
            }
            read.outputs.retain(|name, value| !still_read.contains(&(name, &*value)));
            self.learn_outputs(&read, sensitive.as_deref());
        }

        let mut record_only = places::texts_at(own_state, &prepared.recorded_secrets.places);
        self.session.secrets.learn(|secrets| {
            record_only.retain(|text| secrets.hide_value(text) != terraform::MASK);
            for text in &record_only {
                secrets.add_text(text);
            }
        });
        let outputs = current.iter().flat_map(|read| read.outputs.values());
        let outputs_read =
            if record_only.is_empty() { Vec::new() } else { outputs.map(ToString::to_string).collect() };
        RecordOnlySecrets { secrets: record_only, outputs_read }
    }

    /// The states of the stacks that this one is known to read.
    fn producers_by_state(&self) -> StateIndex {
        let mut producers = StateIndex::default();
        for &producer in
            self.reads_that_lose_marks().filter(|read| read.is_certain).flat_map(|read| &read.owners)
        {
            let state_location = self.tree.analysis.state_location(&self.tree.selection.all[producer]);
            producers.add(state_location.default_state(), producer.index());
        }
        producers
    }

    /// The result of [`Self::sensitive_outputs_of`] for the producer that has `state`, or `None` if none surely has it.
    fn sensitive_outputs_in(
        &self,
        producers: &StateIndex,
        state: &terraform::State,
    ) -> Option<Option<Vec<String>>> {
        match producers.of(state) {
            (owners, true) => Some(self.sensitive_outputs_of(DeploymentId::new(*owners.first()?))),
            (_, false) => None,
        }
    }

    /// Learns the outputs that are named as `sensitive`, or all of them if that is not known.
    fn learn_outputs(&self, read: &RemoteRead, sensitive: Option<&[String]>) {
        self.session.secrets.learn(|secrets| {
            for (name, value) in &read.outputs {
                if sensitive.is_none_or(|names| names.contains(name)) {
                    secrets.add_value(value);
                }
            }
        });
    }

    /// Where `state` holds known secrets other than those in `except`, for the record to keep.
    ///
    /// It is `None` for a stack that takes nothing from others.
    pub fn secret_places(
        &self,
        prepared: &PreparedStack,
        state: &PulledState,
        except: &[String],
    ) -> Option<Vec<SecretPlace>> {
        let dependencies = self.tree.dependencies().of(self.deployment.id);
        let may_hold_secrets = dependencies.iter().any(|it| it.kind.passes_outputs())
            || !prepared.recorded_secrets.places.is_empty()
            || RemoteRead::may_be_in(&prepared.state.text)
            || RemoteRead::may_be_in(&state.text);
        may_hold_secrets.then(|| places::find(&state.text, &self.session.secrets.known(), except))
    }

    /// The result of [`Self::learn_secrets_of`], which is worked out once for each producer.
    fn sensitive_outputs_of(&self, producer: DeploymentId) -> Option<Vec<String>> {
        self.tree.secrets_learnt.get(producer, || self.learn_secrets_of(producer))
    }

    /// Learns the producer's sensitive outputs, and returns their names, or `None` if its state cannot be read.
    fn learn_secrets_of(&self, producer: DeploymentId) -> Option<Vec<String>> {
        let module = self.tree.analysis.reader.module(&self.tree.selection.all[producer].stack.dir);
        // Terraform makes a root module say `sensitive` for each output that is.
        if !module.is_unit && !module.mentions(&["sensitive"]) {
            return Some(Vec::new());
        }
        let state =
            self.for_deployment(producer).and_then(|producer| producer.read_state(&*producer.init()?));
        Some(state.ok()?.sensitive_outputs())
    }

    /// Remembers the sensitive outputs of this stack's `state`, so that its readers need not read it again.
    ///
    /// In a preview they may not be able to.
    pub fn note_sensitive_outputs(&self, state: &PulledState) {
        self.tree.secrets_learnt.get(self.deployment.id, || Some(state.sensitive_outputs()));
    }

    /// Takes all variables of a unit for secrets, since Terragrunt passes the outputs of dependencies in them.
    pub fn hide_unit_inputs(&self, plan: &terraform::Plan) {
        if self.unit.is_none() {
            return;
        }
        self.session.secrets.learn(|secrets| {
            for value in plan.variables.values().flat_map(|variable| &variable.value) {
                secrets.add_value(&PlanValue::from_json(value));
            }
        });
    }

    /// Learns the sensitive ones among the outputs of a state.
    pub fn learn_secret_outputs(&self, outputs: &Outputs) {
        self.session.secrets.learn(|secrets| add_secret_outputs(outputs, secrets));
    }
}

/// A failure without the parts that may quote values, for a stack whose secrets are not all known.
pub(super) fn without_values(failure: Failure) -> Failure {
    let errors = failure.errors.iter().map(TerraformDiagnostic::without_values).collect();
    let note =
        "The details are hidden, since the sensitive outputs of a stack that it reads could not be learnt.";
    Failure { errors, stderr: note.to_owned(), ..failure }
}
