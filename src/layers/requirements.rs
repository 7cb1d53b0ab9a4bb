//! Merges the `required_providers` of several layers into the one block that a root module may have.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

use crate::analysis::terraform::{RequirementFields, provider_source};
use crate::base::diagnostic::{Diagnostic, Result, Span};
use crate::language::syntax::{Attribute, Expr};

/// The merged entries, by the provider's local name.
#[derive(Default)]
pub(super) struct Requirements(BTreeMap<String, Requirement>);

/// One entry of `required_providers`.
#[derive(Serialize)]
struct Requirement {
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    configuration_aliases: BTreeSet<String>,
    #[serde(skip)]
    name_span: Span,
}

impl Requirements {
    /// Adds an entry, and joins its version constraint to that of any earlier layer. Fails if the two mean different
    /// providers. With `first_wins`, an earlier entry keeps its source and its constraint.
    pub fn add(&mut self, entry: &Attribute, first_wins: bool) -> Result<()> {
        let new = Requirement::read(entry)?;
        let Some(old) = self.0.get_mut(&*entry.name) else {
            self.0.insert(entry.name.to_string(), new);
            return Ok(());
        };
        let first = old.provider(&entry.name);
        let second = new.provider(&entry.name);
        old.configuration_aliases.extend(new.configuration_aliases);
        if first_wins {
            return Ok(());
        }
        if first != second {
            let message = format!("`{}` is {second} here, but {first} in another layer", entry.name);
            return Err(Diagnostic::error(message)
                .at(&new.name_span)
                .related(&old.name_span, "first required here")
                .hint("layers run as one root module, so give the two providers different names"));
        }
        old.version = match (old.version.take(), new.version) {
            (Some(first), Some(second)) if first != second => Some(format!("{first}, {second}")),
            (first, second) => first.or(second),
        };
        Ok(())
    }

    /// The content of a `.tf.json` file with the merged block.
    pub fn to_json(&self) -> Value {
        json!({ "terraform": { "required_providers": self.0 } })
    }
}

impl Requirement {
    /// Reads an entry strictly, with its aliases, since it is written out again for Terraform.
    fn read(entry: &Attribute) -> Result<Self> {
        let fields = RequirementFields::of(entry);
        if let Some(key) = fields.invalid_key {
            let message = "expected `source`, `version` or a list of `configuration_aliases`";
            return Err(Diagnostic::error(message).at(&key.span));
        }
        let aliases =
            fields.aliases.iter().map(|alias| alias.as_str().unwrap_or(alias.span.text()).to_owned());
        Ok(Self {
            source: fields.source.map(text).transpose()?,
            version: fields.version.map(text).transpose()?,
            configuration_aliases: aliases.collect(),
            name_span: entry.name_span.clone(),
        })
    }

    /// The source in one spelling, without the host of a default registry.
    fn provider(&self, name: &str) -> String {
        let source = provider_source(name, self.source.as_deref());
        match *source.split('/').collect::<Vec<_>>() {
            ["registry.terraform.io" | "registry.opentofu.org", owner, kind] => format!("{owner}/{kind}"),
            _ => source,
        }
    }
}

/// The content of a literal string, or an error for any other expression.
fn text(value: &Expr) -> Result<String> {
    let text = value.as_str().map(String::from);
    text.ok_or_else(|| Diagnostic::error("expected a string without references").at(&value.span))
}
