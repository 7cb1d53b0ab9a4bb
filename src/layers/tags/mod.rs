//! Tags that say which layer and instance a resource belongs to.
//!
//! They are added by override files, so no file of the user's is edited. All layers share their providers,
//! so default tags go on a copy of the provider for each layer, which only that layer's modules receive.

mod modules;
mod schema;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use self::modules::{Module, installed_modules};
use self::schema::Schemas;
use super::outline::Block;
use super::terraform::Terraform;
use super::workspace::{GENERATED, Member, Workspace, write_file, write_json};
use crate::base::diagnostic::Result;

pub(super) const LAYER_TAG: &str = "layerform_layer_name";
const INSTANCE_TAG: &str = "layerform_layer_instance";

/// Stands between the alias of a provider and the layer that its copy is for.
const COPY_MARK: &str = "__terrace_";

/// The address of the provider that `address` may be a copy of. State names only originals, so that it
/// does not depend on which copies exist.
pub(super) fn original_provider(address: &str) -> &str {
    address.split_once(COPY_MARK).map_or(address, |(original, _)| original.trim_end_matches('.'))
}

/// Tags the layers that ask for it. The workspace must have been initialized.
pub(super) fn add(workspace: &Workspace, terraform: &Terraform, variables: &[String]) -> Result<()> {
    if !workspace.members.iter().any(|member| member.tagged) {
        return Ok(());
    }
    // OpenTofu needs the variables that choose modules, and Terraform refuses any.
    let schemas = terraform.run(|client| {
        client
            .json("providers schema", &[])
            .or_else(|error| client.json("providers schema", variables).or(Err(error)))
    })?;
    write_overrides(workspace, &schemas)
}

fn write_overrides(workspace: &Workspace, schemas: &Schemas) -> Result<()> {
    let modules = installed_modules(workspace)?;
    for member in workspace.members.iter().filter(|member| member.tagged) {
        let mut tagger = Tagger { workspace, schemas, member, copies: BTreeMap::new() };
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
        tagger.write(&workspace.root, "override", &overrides)?;
    }
    Ok(())
}

struct Tagger<'a> {
    workspace: &'a Workspace,
    schemas: &'a Schemas,
    member: &'a Member,
    /// By provider and alias.
    copies: BTreeMap<(String, String), ProviderCopy<'a>>,
}

struct ProviderCopy<'a> {
    /// `None` for a provider that has no block.
    original: Option<&'a Block>,
    default_tags: Value,
}

impl Tagger<'_> {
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
    fn providers_for(&mut self, call: &Block, modules: &[&Module]) -> Option<Map<String, Value>> {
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
        (!copies.is_empty()).then(|| passed.into_iter().chain(copies).collect())
    }

    /// The reference to a copy of the provider `aws` or `aws.west`, if it has default tags and can be copied.
    fn copy(&mut self, reference: &str) -> Option<String> {
        let (name, alias) = reference.split_once('.').unwrap_or((reference, ""));
        let is_original =
            |it: &&Block| it.name_if("provider") == Some(name) && it.text("alias").unwrap_or("") == alias;
        let original = self.workspace.blocks().find(is_original);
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
        let (mut native, mut in_json, mut tagged) = (String::new(), Vec::new(), Vec::new());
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
            self.write(&self.workspace.root, "providers", &json!({ "provider": in_json }))?;
        }
        write_file(&self.file(&self.workspace.root, "providers.tf"), native.as_bytes())
    }

    fn write(&self, dir: &Path, purpose: &str, content: &Value) -> Result<()> {
        write_json(&self.file(dir, &format!("{purpose}.tf.json")), content)
    }

    fn file(&self, dir: &Path, ending: &str) -> PathBuf {
        dir.join(format!("{GENERATED}_tags_{}_{ending}", self.member.name.layer))
    }
}

fn native_copy(name: &str, alias: &str, original: &crate::language::syntax::Block) -> String {
    let arguments = original.body.attributes.iter().filter(|it| &*it.name != "alias");
    let arguments = arguments.map(|it| format!("{} = {}\n", it.name, it.value.span.text()));
    let blocks = original.body.blocks.iter().map(|block| format!("{}\n", block.span.text()));
    format!(
        "provider \"{name}\" {{\nalias = \"{alias}\"\n{}}}\n",
        arguments.chain(blocks).collect::<String>()
    )
}
