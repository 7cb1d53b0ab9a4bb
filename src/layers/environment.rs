//! Environment variables that everyone's Terraform gets, kept in the store.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Layers;
use super::engine::is_reserved;
use crate::diagnostic::{Diagnostic, Result};
use crate::store::Document;

const ENVIRONMENT: &str = "environment/variables.json";

#[derive(Default, Serialize, Deserialize)]
struct Environment {
    variables: BTreeMap<String, String>,
}

impl Document for Environment {
    const FORMAT: u32 = 1;
}

impl Layers<'_> {
    pub(super) fn environment(&self) -> Result<BTreeMap<String, String>> {
        Ok(self.store.load::<Environment>(ENVIRONMENT)?.map(|(it, _)| it.variables).unwrap_or_default())
    }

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
        self.store.update(ENVIRONMENT, |environment: &mut Environment| {
            environment.variables.insert(name.to_owned(), value.to_owned()).as_deref() != Some(value)
        })
    }

    pub fn unset_env(&self, name: &str) -> Result<()> {
        self.store.update(ENVIRONMENT, |it: &mut Environment| it.variables.remove(name).is_some())
    }
}
