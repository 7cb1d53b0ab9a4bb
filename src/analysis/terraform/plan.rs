//! Reads a saved plan as `show -json` gives it. The types mirror that format.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::{PlanValue, Secrets, without_keys};

/// The parts of `show -json` that terrace reads.
#[derive(Deserialize)]
pub(crate) struct Plan {
    #[serde(default)]
    pub terraform_version: String,
    #[serde(default)]
    pub variables: BTreeMap<String, PlannedVariable>,
    #[serde(default)]
    pub resource_changes: Vec<ResourceChange>,
    #[serde(default)]
    pub resource_drift: Vec<ResourceChange>,
    #[serde(default)]
    pub output_changes: BTreeMap<String, Change>,
    #[serde(default)]
    pub action_invocations: Vec<ActionInvocation>,
    #[serde(default)]
    pub checks: Vec<Check>,
    #[serde(default)]
    prior_state: PriorState,
    #[serde(default)]
    configuration: Configuration,
}

/// JSON that is read only on demand, since most of a plan is about resources that do not change.
#[derive(Default, Deserialize)]
#[serde(transparent)]
struct LazyJson(Option<Box<RawValue>>);

impl LazyJson {
    /// Parses the JSON. A missing value is null.
    fn read(&self) -> PlanValue {
        self.0.as_deref().map(PlanValue::from_json).unwrap_or_default()
    }

    /// For JSON that holds marks, such as `after_unknown`: whether any of them may be set.
    fn may_mark(&self) -> bool {
        self.0.as_ref().is_some_and(|json| json.get().contains("true"))
    }

    /// The value with the parts that `unknown` and `sensitive` mark made so.
    fn with_marks(&self, unknown: &Self, sensitive: &Self) -> PlanValue {
        let mut value = self.read();
        if unknown.may_mark() {
            value.mark_unknown(&unknown.read());
        }
        if sensitive.may_mark() {
            value.mark_sensitive(&sensitive.read());
        }
        value
    }

    /// Adds the parts of this value that `sensitive` marks to `secrets`.
    fn add_sensitive_parts(&self, sensitive: &Self, secrets: &mut Secrets) {
        if sensitive.may_mark() {
            secrets.add_sensitive_parts(&self.with_marks(&Self::default(), sensitive));
        }
    }
}

/// An output of the root module in the prior state.
#[derive(Default, Deserialize)]
#[serde(default)]
struct StateOutput {
    sensitive: bool,
    value: LazyJson,
}

/// The state as it was refreshed before the plan.
#[derive(Default, Deserialize)]
#[serde(default)]
struct PriorState {
    values: StateValues,
}

/// The outputs and resources of the prior state.
#[derive(Default, Deserialize)]
#[serde(default)]
struct StateValues {
    outputs: BTreeMap<String, StateOutput>,
    root_module: StateModule,
}

/// A module of the prior state, with the modules that it calls.
#[derive(Default, Deserialize)]
#[serde(default)]
struct StateModule {
    resources: Vec<StateResource>,
    child_modules: Vec<StateModule>,
}

/// One instance of a resource or a data source in the prior state.
#[derive(Default, Deserialize)]
#[serde(default)]
struct StateResource {
    #[serde(rename = "type")]
    resource_type: String,
    values: LazyJson,
    sensitive_values: LazyJson,
}

impl StateResource {
    /// The secrets that terrace has read from Vault or AWS for this data source, as its provider or as `config
    /// external`.
    fn secrets_read_by_terrace(&self) -> PlanValue {
        if self.resource_type.starts_with("config-merger_") {
            return self.values.read().get("secrets").clone();
        }
        if self.resource_type != "external" {
            return PlanValue::Null;
        }
        // That data source takes only strings, so the list is one of JSON.
        let values = self.values.read();
        let list = values.get("result").get("terrace_secrets").as_str();
        list.and_then(PlanValue::from_document).unwrap_or_default()
    }
}

/// The code as the plan describes it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Configuration {
    root_module: ConfiguredModule,
}

/// A module as its code declares it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ConfiguredModule {
    variables: BTreeMap<String, DeclaredVariable>,
    resources: Vec<ConfiguredResource>,
    module_calls: BTreeMap<String, ConfiguredCall>,
}

/// A `variable` block.
#[derive(Default, Deserialize)]
#[serde(default)]
struct DeclaredVariable {
    sensitive: bool,
    ephemeral: bool,
    default: LazyJson,
}

/// A `resource` or `data` block, with the names of the arguments that it sets.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ConfiguredResource {
    address: String,
    expressions: BTreeMap<String, IgnoredAny>,
}

/// A `module` block.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ConfiguredCall {
    module: ConfiguredModule,
}

/// The value of a root module's variable in the plan.
#[derive(Deserialize)]
pub(crate) struct PlannedVariable {
    pub value: Option<Box<RawValue>>,
}

/// The planned change to one instance of a resource.
#[derive(Deserialize)]
pub(crate) struct ResourceChange {
    pub address: String,
    pub previous_address: Option<String>,
    /// The key of an old object that is still to be destroyed, if the change is to one.
    pub deposed: Option<String>,
    pub action_reason: Option<String>,
    mode: String,
    pub change: Change,
}

/// What happens to one resource or output.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Change {
    pub actions: Vec<String>,
    /// The `id` or the `identity` by which it is imported.
    pub importing: Option<PlanValue>,
    before: LazyJson,
    after: LazyJson,
    after_unknown: LazyJson,
    before_sensitive: LazyJson,
    after_sensitive: LazyJson,
    /// The attributes that force a replacement, each as a list of steps.
    pub replace_paths: Vec<Vec<PlanValue>>,
}

/// One run of one of Terraform's `action` blocks.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ActionInvocation {
    pub address: String,
    /// The event that starts the action, or `None` for one that `-invoke` asks for.
    pub lifecycle_action_trigger: Option<ActionTrigger>,
    config_values: LazyJson,
    config_unknown: LazyJson,
    config_sensitive: LazyJson,
}

/// The event in a resource's lifecycle that starts an action.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ActionTrigger {
    pub triggering_resource_address: String,
    /// Such as `AfterCreate`.
    pub action_trigger_event: String,
}

/// The result of a `check` block or of a condition, or that of one instance of it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Check {
    pub address: CheckAddress,
    /// `pass`, `fail`, `error` or `unknown`
    pub status: String,
    pub instances: Vec<Check>,
    pub problems: Vec<CheckProblem>,
}

/// The address of the block or the instance that is checked.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct CheckAddress {
    pub to_display: String,
}

/// The error message of one condition that has failed.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct CheckProblem {
    pub message: String,
}

impl Change {
    /// The old value, with its sensitive parts marked.
    pub fn before(&self) -> PlanValue {
        self.before.with_marks(&LazyJson::default(), &self.before_sensitive)
    }

    /// The new value, with its unknown and its sensitive parts marked.
    pub fn after(&self) -> PlanValue {
        self.after.with_marks(&self.after_unknown, &self.after_sensitive)
    }

    /// The change in one word, such as `create`, `replace` or `import`, or `None` if nothing happens.
    pub fn effect(&self) -> Option<String> {
        match &*self.actions {
            [action] if action == "no-op" => self.importing.as_ref().map(|_| "import".into()),
            [action] => Some(action.clone()),
            _ => Some("replace".into()),
        }
    }
}

impl ResourceChange {
    /// Whether applying can change it, unlike a data source or an ephemeral resource.
    pub fn is_managed(&self) -> bool {
        !matches!(&*self.mode, "data" | "ephemeral")
    }

    /// The address that it is moved from.
    pub fn moved_from(&self) -> Option<&str> {
        self.previous_address.as_deref().filter(|previous| *previous != self.address)
    }

    /// What happens to a managed resource, such as `update` or `move`.
    pub fn effect(&self) -> Option<String> {
        let effect = self.change.effect().or_else(|| self.moved_from().map(|_| "move".into()));
        effect.filter(|_| self.is_managed())
    }
}

impl ActionInvocation {
    /// The settings of the action, with their unknown and sensitive parts marked.
    pub fn config(&self) -> PlanValue {
        self.config_values.with_marks(&self.config_unknown, &self.config_sensitive)
    }
}

impl Plan {
    /// Whether applying would change a resource or an output, or run an action.
    pub fn changes_anything(&self) -> bool {
        self.resource_changes.iter().any(|resource| resource.effect().is_some())
            || self.output_changes.values().any(|output| output.effect().is_some())
            || !self.action_invocations.is_empty()
    }

    /// The names of the root module's sensitive variables.
    pub fn sensitive_variables(&self) -> impl Iterator<Item = &str> {
        let declared = self.configuration.root_module.variables.iter();
        declared.filter(|(_, variable)| variable.sensitive).map(|(name, _)| &**name)
    }

    /// The names of the root module's ephemeral variables. Not every release tells them.
    pub fn ephemeral_variables(&self) -> impl Iterator<Item = &str> {
        let declared = self.configuration.root_module.variables.iter();
        declared.filter(|(_, variable)| variable.ephemeral).map(|(name, _)| &**name)
    }

    /// The arguments and blocks that each resource has in the code, by its address without instance keys.
    /// Terraform leaves `dynamic` blocks out.
    pub fn written_arguments(&self) -> BTreeMap<String, Vec<&str>> {
        let mut arguments = BTreeMap::new();
        let mut modules = vec![(String::new(), &self.configuration.root_module)];
        while let Some((prefix, module)) = modules.pop() {
            for resource in &module.resources {
                let names = resource.expressions.keys().map(String::as_str).collect();
                arguments.insert(format!("{prefix}{}", resource.address), names);
            }
            for (name, call) in &module.module_calls {
                modules.push((format!("{prefix}module.{name}."), &call.module));
            }
        }
        arguments
    }

    /// Adds the sensitive values that the plan replaces or destroys, whose variables may be long gone.
    pub fn add_old_secrets(&self, secrets: &mut Secrets) {
        for ResourceChange { change, .. } in self.resource_changes.iter().filter(|it| it.effect().is_some()) {
            change.before.add_sensitive_parts(&change.before_sensitive, secrets);
        }
    }

    /// Adds every secret that the plan can tell, old or new, and the names that must stay legible.
    pub fn add_secrets(&self, secrets: &mut Secrets) {
        let resources = || self.resource_changes.iter().chain(&self.resource_drift);
        for change in resources().map(|resource| &resource.change).chain(self.output_changes.values()) {
            change.before.add_sensitive_parts(&change.before_sensitive, secrets);
            change.after.add_sensitive_parts(&change.after_sensitive, secrets);
        }
        for action in &self.action_invocations {
            action.config_values.add_sensitive_parts(&action.config_sensitive, secrets);
        }
        self.add_secrets_of_state(secrets);
        self.add_secret_variables(secrets);
        for resource in resources() {
            secrets.add_names(&without_keys(&resource.address));
        }
        for name in self.output_changes.keys() {
            secrets.add_names(name);
        }
    }

    /// Adds the sensitive outputs and attributes of the prior state, and the secrets that its data sources have read.
    fn add_secrets_of_state(&self, secrets: &mut Secrets) {
        for output in self.prior_state.values.outputs.values().filter(|output| output.sensitive) {
            secrets.add_value(&output.value.read());
        }
        let mut modules = vec![&self.prior_state.values.root_module];
        while let Some(module) = modules.pop() {
            for resource in &module.resources {
                resource.values.add_sensitive_parts(&resource.sensitive_values, secrets);
                secrets.add_value(&resource.secrets_read_by_terrace());
            }
            modules.extend(&module.child_modules);
        }
    }

    /// Adds the values and the defaults of the variables that are sensitive or ephemeral.
    fn add_secret_variables(&self, secrets: &mut Secrets) {
        for name in self.sensitive_variables().chain(self.ephemeral_variables()) {
            if let Some(PlannedVariable { value: Some(value) }) = self.variables.get(name) {
                secrets.add_value(&PlanValue::from_json(value));
            }
            secrets.add_value(&self.configuration.root_module.variables[name].default.read());
        }
    }

    /// Whether `apply` takes variables beside this plan, and compares them with it. It does from version 1.11.
    pub fn compares_variables(&self) -> bool {
        let mut numbers = self.terraform_version.split('.').map(|number| number.parse::<u32>().ok());
        let major = numbers.next().flatten();
        let minor = numbers.next().flatten();
        (major, minor) >= (Some(1), Some(11))
    }
}
