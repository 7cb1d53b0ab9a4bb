//! Works out the values of an operation's variables, and which of them the instance remembers.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::apply::InstanceChange;
use super::definition::Definition;
use super::record::InstanceRecord;
use super::root_module::{RootModule, write_json};
use super::sensitive::SensitiveValues;
use super::variable_files::{self, VariableFile};
use super::{Action, Event};
use crate::analysis::terraform::{Plan, PlanValue, Secrets};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};

/// The variable that maps each layer of the root module to the id of its instance.
pub(super) const NAMES_VARIABLE: &str = "lf_names";

/// The name and the value of one `--var`.
pub(crate) type Assignment = (String, String);

/// A value that an instance remembers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Variable {
    pub value: Box<RawValue>,
    pub origin: VariableOrigin,
}

/// Where a value came from, weakest first. A remembered value gives way only to one at least as strong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum VariableOrigin {
    /// A default, a `.tfvars` file of the layer, or `set-env`: a refresh takes the current one.
    Store,
    Environment,
    File,
    Flag,
}

/// The facts about one `variable` block of the root module.
struct Declaration {
    /// Whether a base declares it, not the instance's own layer.
    by_base: bool,
    sensitive: bool,
    ephemeral: bool,
    /// Whether an earlier operation gave it a sensitive value that is not stored.
    is_withheld: bool,
}

/// The values of variables for one operation, from the user, the instance's record and its bases.
pub(super) struct VariableValues {
    declared: BTreeMap<String, Declaration>,
    /// The values that the bases were applied with.
    inherited: BTreeMap<String, Variable>,
    /// The instance's earlier values that still stand.
    kept: BTreeMap<String, Variable>,
    /// The strongest origin of each variable that this command supplies.
    supplied: BTreeMap<String, VariableOrigin>,
    files: Vec<VariableFile>,
    flags: Vec<Assignment>,
    /// The value of [`NAMES_VARIABLE`].
    names: BTreeMap<String, String>,
    /// The JSON text of every value seen for a sensitive variable, old or new.
    sensitive_values: Vec<String>,
    /// See [`InstanceChange::keeps_variables`].
    keeps_variables: bool,
}

impl VariableValues {
    /// Collects values from the environment, the variable files, `flags` and the records. Fails if files disagree, or
    /// if a withheld value is not given again.
    pub fn gather(
        change: &InstanceChange,
        root_module: &RootModule,
        flags: &[Assignment],
        stored_environment: &BTreeMap<String, String>,
    ) -> Result<Self> {
        let mut values = Self {
            declared: declarations(root_module, change),
            inherited: BTreeMap::new(),
            kept: BTreeMap::new(),
            supplied: BTreeMap::new(),
            files: Vec::new(),
            flags: Vec::new(),
            names: root_module.members.iter().map(|it| (it.name.layer.clone(), it.name.id.clone())).collect(),
            sensitive_values: Vec::new(),
            keeps_variables: change.keeps_variables,
        };
        values.supply_environment(stored_environment);
        if !change.keeps_variables {
            values.supply_files(change)?;
        }
        for (name, value) in flags {
            if values.supply(name, &value.as_str().into(), VariableOrigin::Flag) {
                values.flags.push((name.clone(), value.clone()));
            }
        }
        values.add_stored_values(change);
        variable_files::check_agreement(&values.files, |name| values.is_left_to_files(name))?;
        values.check_withheld_are_given(change)?;
        for file in &values.files {
            change.layers.user.notify(Event::ReadingVariables { file: &file.name });
        }
        Ok(values)
    }

    /// Notes that this command gives a value to `name`. Returns `false` if the value is not taken, because the
    /// variable is not declared or the instance keeps its own.
    fn supply(&mut self, name: &str, value: &Value, origin: VariableOrigin) -> bool {
        let Some(declaration) = self.declared.get(name) else { return false };
        if self.keeps_variables
            && origin > VariableOrigin::Store
            && !declaration.ephemeral
            && !declaration.is_withheld
        {
            return false;
        }
        if declaration.sensitive {
            self.sensitive_values.push(value.to_string());
        }
        self.supplied.insert(name.to_owned(), origin);
        true
    }

    /// Notes the `TF_VAR_` variables. Those of `set-env`, in `stored`, come before the user's own.
    fn supply_environment(&mut self, stored: &BTreeMap<String, String>) {
        for name in self.declared.keys().cloned().collect::<Vec<_>>() {
            let key = format!("TF_VAR_{name}");
            let stored = stored.get(&key).map(|value| (value.clone(), VariableOrigin::Store));
            if let Some((value, origin)) =
                stored.or_else(|| Some((std::env::var(&key).ok()?, VariableOrigin::Environment)))
            {
                self.supply(&name, &value.into(), origin);
            }
        }
    }

    /// Notes the values in the working directory's variable files, and keeps the files that give any.
    fn supply_files(&mut self, change: &InstanceChange) -> Result<()> {
        let layer_dirs: Vec<_> = change.records().map(|record| &*record.definition.dir).collect();
        for file in variable_files::find(change.layers.working_dir, &layer_dirs) {
            let file = file?;
            let mut is_used = false;
            for (name, value) in &file.values {
                is_used |= self.supply(name, value, VariableOrigin::File);
            }
            if is_used {
                self.files.push(file);
            }
        }
        Ok(())
    }

    /// Whether a variable gets its value from a file in the working directory.
    fn is_left_to_files(&self, name: &str) -> bool {
        self.supplied.get(name) == Some(&VariableOrigin::File)
            && !self.inherited.contains_key(name)
            && !self.kept.contains_key(name)
    }

    /// Fails if a withheld variable has no value, since it would fall back to its default unnoticed.
    fn check_withheld_are_given(&self, change: &InstanceChange) -> Result<()> {
        for record in change.records() {
            for name in record.withheld.iter().filter(|name| self.declared.contains_key(*name)) {
                if self.supplied.contains_key(name)
                    || self.kept.contains_key(name)
                    || self.inherited.contains_key(name)
                {
                    continue;
                }
                return Err(Diagnostic::error(format!(
                    "{} needs the sensitive variable `{name}` again",
                    record.name
                ))
                .note("its value is in no state, so the store does not keep it")
                .hint(format!(
                    "set `TF_VAR_{name}`, or share it with `terrace layer set-env TF_VAR_{name} -`"
                )));
            }
        }
        Ok(())
    }

    /// Fills `inherited` from the bases, and `kept` with the instance's stored values that nothing replaces.
    fn add_stored_values(&mut self, change: &InstanceChange) {
        for (name, variable) in change.bases.iter().flat_map(|base| &base.variables) {
            if variable.origin == VariableOrigin::Flag || !self.inherited.contains_key(name) {
                self.inherited.insert(name.clone(), variable.clone());
            }
        }
        for (name, variable) in &change.record.variables {
            let Some(declaration) = self.declared.get(name) else { continue };
            if declaration.sensitive {
                self.sensitive_values.push(variable.value.to_string());
            }
            let stands = match self.supplied.get(name) {
                _ if self.inherited.contains_key(name) && variable.origin != VariableOrigin::Flag => false,
                // Another region, say, would make a provider find nothing to destroy.
                Some(&origin) if change.action == Action::Kill => origin < VariableOrigin::Flag,
                Some(&origin) => origin < variable.origin,
                None => variable.origin > VariableOrigin::Store || change.action == Action::Kill,
            };
            if stands {
                self.kept.insert(name.clone(), variable.clone());
            }
        }
        self.inherited.retain(|name, _| self.declared.contains_key(name));
        let sensitive = self.inherited.iter().filter(|(name, _)| self.declared[*name].sensitive);
        self.sensitive_values.extend(sensitive.map(|(_, variable)| variable.value.to_string()));
    }

    /// Adds every value of a sensitive variable to `secrets`, so that it is hidden in output.
    pub fn add_secrets(&self, secrets: &mut Secrets) {
        for value in &self.sensitive_values {
            secrets.add_json(value);
        }
    }

    /// The user's own environment variables that Terraform must not see.
    pub fn ignored_environment(&self, stored: &BTreeMap<String, String>) -> Vec<String> {
        if !self.keeps_variables {
            return Vec::new();
        }
        let is_withheld = |key: &str| {
            let declaration = key.strip_prefix("TF_VAR_").and_then(|name| self.declared.get(name));
            declaration.is_some_and(|declaration| declaration.is_withheld)
        };
        self.held_by_plan().filter(|key| !stored.contains_key(key) && !is_withheld(key)).collect()
    }

    /// Environment variables whose values the saved plan holds. OpenTofu refuses to apply it if they disagree.
    pub fn held_by_plan(&self) -> impl Iterator<Item = String> {
        let planned = self.declared.iter().filter(|(_, it)| !it.ephemeral).map(|(name, _)| &**name);
        planned.chain([NAMES_VARIABLE]).map(|name| format!("TF_VAR_{name}"))
    }

    /// Whether `apply` must get [`Self::arguments`] too, which older releases of Terraform refuse. A saved plan holds
    /// no ephemeral value, and a layer's variable file would contradict a value that overrode it.
    pub fn are_needed_again(&self, plan: &Plan, root_module: &RootModule) -> bool {
        self.declared.values().any(|it| it.ephemeral)
            || root_module.has_variable_files && plan.compares_variables()
    }

    /// Arguments for `init` and `plan`, weakest first. The remembered values go in a file in `dir`.
    pub fn arguments(&self, dir: &Path) -> Result<Vec<String>> {
        let names = to_raw_value(&self.names).expect("maps with string keys always serialize");
        let remembered = self.inherited.iter().chain(&self.kept).map(|(name, it)| (&**name, &it.value));
        let remembered_file = dir.join("remembered.tfvars.json");
        write_json(
            &remembered_file,
            &remembered.chain([(NAMES_VARIABLE, &names)]).collect::<BTreeMap<_, _>>(),
        )?;

        let mut files = Vec::new();
        for file in &self.files {
            files.push(file.copy_below(&dir.join("variables"))?);
        }
        files.push(remembered_file);
        let files = files.iter().map(|file| format!("-var-file={}", file.display()));
        Ok(files.chain(self.flags.iter().map(|(name, value)| format!("-var={name}={value}"))).collect())
    }

    /// Notes the values that a plan has `taken` in `record`, except for this user's sensitive ones, which are
    /// returned.
    pub fn remember(
        &self,
        mut taken: BTreeMap<String, Variable>,
        record: &mut InstanceRecord,
    ) -> SensitiveValues {
        let is_private = |name: &String, variable: &mut Variable| {
            variable.origin > VariableOrigin::Store && self.declared.get(name).is_some_and(|it| it.sensitive)
        };
        let sensitive = taken.extract_if(.., is_private).collect();
        record.variables = taken;
        record.withheld.clear();
        SensitiveValues(sensitive)
    }

    /// The values to store with the instance: its own, and those of a base that a flag has overridden.
    pub fn taken_by(&self, plan: &Plan, secrets: &mut Secrets) -> BTreeMap<String, Variable> {
        let mut taken = BTreeMap::new();
        for (name, planned) in &plan.variables {
            let Some(declaration) = self.declared.get(name) else { continue };
            let value = planned.value.clone().unwrap_or_else(|| RawValue::NULL.to_owned());
            if declaration.sensitive {
                secrets.add_json(value.get());
            }
            let origin = self.kept.get(name).map(|kept| kept.origin).or(self.supplied.get(name).copied());
            let is_own = match self.inherited.get(name) {
                // Repeating a base's value must not pin it, or the instance could not follow the base.
                Some(inherited) => {
                    origin == Some(VariableOrigin::Flag) && !same_value(&inherited.value, &value)
                }
                None => !declaration.by_base || origin.is_some(),
            };
            if is_own && !declaration.ephemeral {
                taken.insert(
                    name.clone(),
                    Variable { value, origin: origin.unwrap_or(VariableOrigin::Store) },
                );
            }
        }
        taken
    }
}

/// The variables that the root module declares, by name, except for [`NAMES_VARIABLE`].
fn declarations(root_module: &RootModule, change: &InstanceChange) -> BTreeMap<String, Declaration> {
    let mut declared = BTreeMap::new();
    for (index, member) in root_module.members.iter().enumerate() {
        for block in &member.blocks {
            let Some(name) = block.name_if("variable").filter(|&name| name != NAMES_VARIABLE) else {
                continue;
            };
            let by_base = index + 1 < root_module.members.len();
            let sensitive = block.flag("sensitive");
            let ephemeral = block.flag("ephemeral");
            let is_withheld = change.records().any(|record| record.withheld.contains(name));
            declared.insert(name.to_owned(), Declaration { by_base, sensitive, ephemeral, is_withheld });
        }
    }
    declared
}

/// Whether two values are equal, ignoring quotes: a plan reports the number 3 as `"3"` if it came from a flag.
fn same_value(a: &RawValue, b: &RawValue) -> bool {
    PlanValue::from_json(a) == PlanValue::from_json(b)
        || a.get().trim_matches('"') == b.get().trim_matches('"')
}

/// Refuses a `--var` that none of `layers` would use.
pub(super) fn check_declared<'a>(
    flags: &[Assignment],
    layers: impl Iterator<Item = &'a Definition>,
) -> Result<(), Diagnostics> {
    if flags.is_empty() {
        return Ok(());
    }
    let mut declared = BTreeSet::new();
    for layer in layers {
        let blocks = layer.configs()?.into_values().flat_map(|config| config.blocks);
        declared.extend(blocks.filter_map(|block| block.name_if("variable").map(String::from)));
    }
    let refusals = flags.iter().filter_map(|(name, _)| match &**name {
        NAMES_VARIABLE => Some(Diagnostic::error(format!("`{name}` is set by terrace"))),
        _ if declared.contains(name) => None,
        _ => Some(
            Diagnostic::error(format!("neither the layer nor its bases declare the variable `{name}`"))
                .suggest(name, declared.iter().map(String::as_str)),
        ),
    });
    refusals.collect::<Diagnostics>().or_ok(())
}
