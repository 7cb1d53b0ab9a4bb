//! Finds the arguments for tags in a provider's schema.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{INSTANCE_TAG, LAYER_TAG};
use crate::layers::InstanceName;

/// The output of `providers schema -json`.
#[derive(Deserialize)]
pub(super) struct Schemas {
    #[serde(default)]
    provider_schemas: BTreeMap<String, ProviderSchema>,
}

#[derive(Deserialize)]
struct ProviderSchema {
    #[serde(default)]
    provider: Schema,
    #[serde(default)]
    resource_schemas: BTreeMap<String, Schema>,
}

/// The schema of a provider's configuration, a resource type or a nested block.
#[derive(Default, Deserialize)]
pub(super) struct Schema {
    #[serde(default)]
    block: BlockSchema,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct BlockSchema {
    attributes: BTreeMap<String, AttributeSchema>,
    block_types: BTreeMap<String, Schema>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AttributeSchema {
    #[serde(rename = "type")]
    value_type: Value,
    optional: bool,
    required: bool,
}

impl Schemas {
    /// The schema of the provider whose source ends in `name`.
    pub fn provider(&self, name: &str) -> Option<&Schema> {
        let found = self.provider_schemas.iter().find(|(source, _)| source.rsplit('/').next() == Some(name));
        found.map(|(_, schema)| &schema.provider)
    }

    /// The override that adds tags to a resource of this `kind` and `body`.
    pub fn tags(&self, kind: &str, body: &Map<String, Value>, instance: &InstanceName) -> Option<Value> {
        let schema =
            self.provider_schemas.values().find_map(|provider| provider.resource_schemas.get(kind))?;
        let name = schema.string_map(&["tags", "labels"])?;
        Some(json!({ name: with_tags(body.get(name), name, instance) }))
    }
}

impl Schema {
    /// The first of `names` that is a map of strings which can be set. A list of tags is something else:
    /// on a Google instance it selects firewall rules.
    fn string_map(&self, names: &[&'static str]) -> Option<&'static str> {
        let is_settable_map =
            |it: &AttributeSchema| (it.optional || it.required) && it.value_type == json!(["map", "string"]);
        names.iter().copied().find(|&name| self.block.attributes.get(name).is_some_and(is_settable_map))
    }

    /// The override that adds default tags to a provider with this schema and `body`.
    pub fn default_tags(&self, body: &Map<String, Value>, instance: &InstanceName) -> Option<Value> {
        if let Some(name) = self.string_map(&["default_tags", "default_labels"]) {
            return Some(json!({ name: with_tags(body.get(name), name, instance) }));
        }
        let name = self.block.block_types.get("default_tags")?.string_map(&["tags"])?;
        let current = body.get("default_tags").map(|block| block.get(0).unwrap_or(block));
        Some(
            json!({ "default_tags": { name: with_tags(current.and_then(|it| it.get(name)), name, instance) } }),
        )
    }
}

/// `current`, the value of the argument called `argument`, with the tags of `instance` added.
fn with_tags(current: Option<&Value>, argument: &str, instance: &InstanceName) -> Value {
    // Google Cloud accepts no capitals in labels.
    let text = |name: &str| if argument.ends_with("labels") { name.to_lowercase() } else { name.to_owned() };
    let tags = [(LAYER_TAG, text(&instance.layer)), (INSTANCE_TAG, text(&instance.id))];
    let mut merged = current.and_then(Value::as_object).cloned().unwrap_or_default();
    merged.extend(tags.map(|(key, value)| (key.to_owned(), value.into())));
    match current.and_then(Value::as_str).and_then(|it| it.strip_prefix("${")?.strip_suffix('}')) {
        Some(expression) => format!("${{merge({expression}, {})}}", Value::from(merged)).into(),
        None => merged.into(),
    }
}
