//! Adds the cost tags, which say which layer and instance a resource belongs to.
//!
//! They are added by override files, so no file of the user's is edited. All layers share their providers, so default
//! tags go on a copy of the provider for each layer, which only that layer's modules receive.

mod modules;
mod schema;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use self::modules::{InstalledModule, installed_modules};
use self::schema::Schemas;
use super::config_file::Block;
use super::root_module::{GENERATED, RootModule, WrittenLayer, write_file, write_json};
use super::terraform::Terraform;
use crate::base::diagnostic::Result;
use crate::language::syntax;

pub(super) const LAYER_TAG: &str = "layerform_layer_name";
const INSTANCE_TAG: &str = "layerform_layer_instance";

/// The separator in the alias of a provider's copy, between the original alias and the layer's name.
const COPY_MARK: &str = "__terrace_";

/// The address of the provider that `address` may be a copy of. State names only originals, so that it
/// does not depend on which copies exist.
pub(super) fn original_provider(address: &str) -> &str {
    address.split_once(COPY_MARK).map_or(address, |(original, _)| original.trim_end_matches('.'))
}

/// Tags the layers that ask for it. The root module must have been initialized.
pub(super) fn add(root_module: &RootModule, terraform: &Terraform, variables: &[String]) -> Result<()> {
    if !root_module.members.iter().any(|member| member.tagged) {
        return Ok(());
    }
    // OpenTofu needs the variables that choose modules, and Terraform refuses any.
    let schemas = terraform.run(|client| {
        client
            .json("providers schema", &[])
            .or_else(|error| client.json("providers schema", variables).or(Err(error)))
    })?;
    write_overrides(root_module, &schemas)
}

/// Writes the override files of each tagged layer, in the root module and in the modules that the layer calls.
fn write_overrides(root_module: &RootModule, schemas: &Schemas) -> Result<()> {
    let modules = installed_modules(root_module)?;
    for member in root_module.members.iter().filter(|member| member.tagged) {
        let mut tagger = Tagger { root_module, schemas, member, copies: BTreeMap::new() };
        let mut overrides = tagger.resource_overrides(&member.blocks);
        for call in &member.blocks {
            let Some(name) = call.name_if("module") else { continue };
            let inside: Vec<_> = modules.iter().filter(|module| module.call == name).collect();
            for module in &inside {
                tagger.write(&module.dir, "override", &tagger.resource_overrides(&module.blocks))?;
            }
            if let Some(providers) = tagger.providers_for(call, &inside) {
                overrides["module"][name] = json!({ "providers": providers });
            }
        }
        tagger.write_copies(&mut overrides)?;
        tagger.write(&root_module.root, "override", &overrides)?;
    }
    Ok(())
}

/// Builds the override files for one layer.
struct Tagger<'a> {
    root_module: &'a RootModule,
    schemas: &'a Schemas,
    member: &'a WrittenLayer,
    /// The copies of providers that the layer needs, by provider name and alias.
    copies: BTreeMap<(String, String), ProviderCopy<'a>>,
}

/// A copy of a provider's configuration that has one layer's default tags.
struct ProviderCopy<'a> {
    /// The `provider` block to copy, or `None` for a provider that has no block.
    original: Option<&'a Block>,
    default_tags: Value,
}

impl Tagger<'_> {
    /// The content of an override file that tags each resource among `blocks` whose type can have tags.
    fn resource_overrides(&self, blocks: &[Block]) -> Value {
        let mut overrides = json!({});
        for block in blocks.iter().filter(|block| block.kind == "resource") {
            let [kind, name] = &*block.labels else { continue };
            if let Some(tags) = self.schemas.tags(kind, &block.body, &self.member.name) {
                overrides["resource"][kind][name] = tags;
            }
        }
        overrides
    }

    /// The `providers` of a module call with copies in place of the originals, if any has a copy.
    fn providers_for(&mut self, call: &Block, modules: &[&InstalledModule]) -> Option<Map<String, Value>> {
        let blocks = || modules.iter().flat_map(|module| &module.blocks);
        let self_configured: BTreeSet<_> = blocks().filter_map(|block| block.name_if("provider")).collect();
        let resource_types = blocks().filter(|it| it.kind == "resource").filter_map(|it| it.labels.first());
        let inherited = resource_types.filter_map(|kind| kind.split('_').next());

        let passed = call.body.get("providers").and_then(Value::as_object).cloned().unwrap_or_default();
        let mut candidates: Map<_, _> = inherited
            .filter(|name| !self_configured.contains(name))
            .map(|it| (it.to_owned(), it.into()))
            .collect();
        candidates.extend(passed.clone());
        let copies = candidates
            .into_iter()
            .filter_map(|(inner, outer)| Some((inner, self.copy(outer.as_str()?)?.into())));
        let copies: Vec<_> = copies.collect();
        if copies.is_empty() {
            return None;
        }
        Some(passed.into_iter().chain(copies).collect())
    }

    /// The reference to a copy of the provider `aws` or `aws.west`, if it has default tags and can be copied.
    fn copy(&mut self, reference: &str) -> Option<String> {
        let (name, alias) = reference.split_once('.').unwrap_or((reference, ""));
        let is_original =
            |it: &&Block| it.name_if("provider") == Some(name) && it.text("alias").unwrap_or("") == alias;
        let original = self.root_module.blocks().find(is_original);
        let is_plain = |it: &Block| {
            !it.overridden && !it.body.contains_key("for_each") && !it.body.contains_key("dynamic")
        };
        if !original.map_or(alias.is_empty(), is_plain) {
            return None;
        }
        let body = original.map(|block| block.body.clone()).unwrap_or_default();
        let default_tags = self.schemas.provider(name)?.default_tags(&body, &self.member.name)?;
        let alias = format!("{alias}{COPY_MARK}{}", self.member.name.layer);
        self.copies.insert((name.to_owned(), alias.clone()), ProviderCopy { original, default_tags });
        Some(format!("{name}.{alias}"))
    }

    /// Writes each copy in the syntax of its original, and adds its default tags to `overrides`.
    fn write_copies(&self, overrides: &mut Value) -> Result<()> {
        let mut native = String::new();
        let mut in_json = Vec::new();
        let mut tagged = Vec::new();
        for ((name, alias), ProviderCopy { original, default_tags }) in &self.copies {
            let aliased = |mut body: Value| {
                body["alias"] = json!(alias);
                json!({ name: body })
            };
            tagged.push(aliased(default_tags.clone()));
            match original.and_then(Block::native) {
                Some(block) => native += &native_copy(name, alias, block),
                None => in_json.push(aliased(original.map_or(json!({}), |block| block.body.clone().into()))),
            }
        }
        if !tagged.is_empty() {
            overrides["provider"] = tagged.into();
        }
        if !in_json.is_empty() {
            self.write(&self.root_module.root, "providers", &json!({ "provider": in_json }))?;
        }
        write_file(&self.file(&self.root_module.root, "providers.tf"), native.as_bytes())
    }

    /// Writes one of the layer's generated JSON files into `dir`.
    fn write(&self, dir: &Path, purpose: &str, content: &Value) -> Result<()> {
        write_json(&self.file(dir, &format!("{purpose}.tf.json")), content)
    }

    /// The path in `dir` of the layer's generated file with this ending.
    fn file(&self, dir: &Path, ending: &str) -> PathBuf {
        dir.join(format!("{GENERATED}_tags_{}_{ending}", self.member.name.layer))
    }
}

/// The text of the `provider` block `original` under another alias.
fn native_copy(name: &str, alias: &str, original: &syntax::Block) -> String {
    let arguments = original.body.attributes.iter().filter(|it| &*it.name != "alias");
    let arguments = arguments.map(|it| format!("{} = {}\n", it.name, it.value.span.text()));
    let blocks = original.body.blocks.iter().map(|block| format!("{}\n", block.span.text()));
    format!(
        "provider \"{name}\" {{\nalias = \"{alias}\"\n{}}}\n",
        arguments.chain(blocks).collect::<String>()
    )
}
