//! Keeps the environment variables of `set-env`, which everyone's Terraform gets, in the store.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Layers;
use super::terraform::Terraform;
use super::variables::VariableOrigin;
use crate::analysis::terraform::{Flags, Secrets, find_program, split_words};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::cloud::store::Document;
use crate::deploy::client::Style;

const ENVIRONMENT: &str = "environment/variables.json";
const INIT_ARGUMENTS: &str = "TF_CLI_ARGS_init";

/// The stored document of `set-env`.
#[derive(Default, Serialize, Deserialize)]
struct Environment {
    variables: BTreeMap<String, String>,
}

impl Document for Environment {
    const FORMAT: u32 = 1;
}

/// The name and origin of a variable that the store has a value for. The value itself is left out.
#[derive(Serialize)]
pub(crate) struct StoredVariable {
    pub name: String,
    /// The instance that remembers it; `None` if it is for everyone.
    pub instance: Option<String>,
    /// How the value was given: `set-env`, `environment`, `file` or `flag`.
    pub source: &'static str,
}

/// Whether an environment variable could redirect, encrypt or reshape the state behind terrace's back.
fn is_reserved(variable: &str) -> bool {
    matches!(variable, "TF_WORKSPACE" | "TF_DATA_DIR" | "TF_ENCRYPTION")
        || variable.starts_with("TF_CLI_ARGS") && variable != INIT_ARGUMENTS
}

/// Refuses any flag that is not known to leave the backend and the files as terrace wrote them.
fn check_init_arguments(arguments: &str) -> Result<()> {
    const HARMLESS: &str = "compact-warnings concise consolidate-errors consolidate-warnings force-copy get \
        ignore-remote-version input json lock lock-timeout lockfile migrate-state no-color plugin-dir reconfigure \
        test-directory upgrade var var-file";
    let words = split_words(arguments)
        .ok_or_else(|| Diagnostic::error(format!("a quote is left open in `{INIT_ARGUMENTS}`")))?;
    let flags = Flags::parse(&words);
    let mut flags = flags.iter().filter_map(|flag| flag.name);
    let Some(flag) = flags.find(|&flag| !HARMLESS.split(' ').any(|harmless| harmless == flag)) else {
        return Ok(());
    };
    Err(Diagnostic::error(format!("layers cannot take `-{flag}` from `{INIT_ARGUMENTS}`"))
        .note("it could make Terraform keep the state where terrace does not store it")
        .hint("unset the variable for this command, or with `terrace layer unset-env` if it is in the store"))
}

/// Fails if `TF_ENCRYPTION` is set: someone who asks for an encrypted state must not get a plain one unawares.
pub(super) fn refuse_encryption() -> Result<()> {
    if std::env::var_os("TF_ENCRYPTION").is_none_or(|value| value.is_empty()) {
        return Ok(());
    }
    Err(Diagnostic::error("layers cannot honour `TF_ENCRYPTION`: terrace has to read their state")
        .hint("unset it for this command, and encrypt the store's bucket instead"))
}

impl Layers<'_> {
    /// Sets up Terraform to run in `dir`, with the stored environment and without the reserved variables.
    pub(super) fn terraform_in(&self, dir: &Path) -> Result<Terraform> {
        let program = self.terraform.clone().map_or_else(find_program, Ok)?;
        let environment = self.environment()?;
        let inherited = std::env::var_os(INIT_ARGUMENTS).unwrap_or_default().to_string_lossy().into_owned();
        check_init_arguments(environment.get(INIT_ARGUMENTS).unwrap_or(&inherited))?;
        let own = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let removed = own.chain(environment.keys().cloned()).filter(|name| is_reserved(name)).collect();
        let style = if self.color { Style::Colored } else { Style::Plain };
        Ok(Terraform {
            program,
            dir: dir.to_owned(),
            style,
            environment,
            removed,
            secrets: Secrets::default(),
            relay: self.relay.for_module(),
        })
    }

    /// The variables that `set-env` has stored.
    pub(super) fn environment(&self) -> Result<BTreeMap<String, String>> {
        Ok(self.store.load::<Environment>(ENVIRONMENT)?.map(|(it, _)| it.variables).unwrap_or_default())
    }

    /// What `set-env` has stored and what each instance remembers, and an error for each unreadable record.
    pub fn stored_variables(&self) -> Result<(Vec<StoredVariable>, Diagnostics)> {
        let shared = |name| StoredVariable { name, instance: None, source: "set-env" };
        let mut stored: Vec<_> = self.environment()?.into_keys().map(shared).collect();
        let (graph, errors) = self.read_instance_graph()?;
        for record in graph.bases_first() {
            for (name, variable) in &record.variables {
                let source = match variable.origin {
                    // The next refresh reads it anew.
                    VariableOrigin::Store => continue,
                    VariableOrigin::Environment => "environment",
                    VariableOrigin::File => "file",
                    VariableOrigin::Flag => "flag",
                };
                stored.push(StoredVariable {
                    name: name.clone(),
                    instance: Some(record.name.to_string()),
                    source,
                });
            }
        }
        Ok((stored, errors))
    }

    /// Stores an environment variable for everyone's Terraform. Refuses the reserved ones.
    pub fn set_env(&self, name: &str, value: &str) -> Result<()> {
        // The name is not quoted: `NAME=VALUE` given as one argument would show the value.
        if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
            return Err(Diagnostic::error("that is not a valid environment variable")
                .hint("give the name and the value as two arguments"));
        }
        if is_reserved(name) {
            return Err(Diagnostic::error(format!("`{name}` cannot be set for layers"))
                .note("it would change how Terraform plans, or where it keeps its state"));
        }
        if name == INIT_ARGUMENTS {
            check_init_arguments(value)?;
        }
        self.store.update(ENVIRONMENT, |environment: &mut Environment| {
            environment.variables.insert(name.to_owned(), value.to_owned()).as_deref() != Some(value)
        })
    }

    pub fn unset_env(&self, name: &str) -> Result<()> {
        self.store.update(ENVIRONMENT, |it: &mut Environment| it.variables.remove(name).is_some())
    }
}
