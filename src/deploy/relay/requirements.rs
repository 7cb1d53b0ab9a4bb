//! Finds what a root module and all that it calls need of their providers.
//!
//! Terraform does not compare a relayed provider's version with the constraints in the code, so that is done here.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::LazyLock;

use regex::Regex;
use rustc_hash::FxHashSet;
use serde::Deserialize;

use super::{Context, Fault};
use crate::analysis::terraform::{LockedProvider, Module, RequiredProvider};
use crate::base::files::Disk;
use crate::base::path::ProjectPath;

/// Names that may be types of resources, data sources or actions. A name too many does no harm.
pub(super) type TypeNames = FxHashSet<String>;

/// The list of installed modules that `init` writes.
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Manifest {
    modules: Vec<InstalledModule>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct InstalledModule {
    /// The names of the calls that lead to the module, joined by dots.
    key: String,
    dir: PathBuf,
}

/// The root module in Terraform's directory and the modules below it, downloaded ones included.
pub(super) struct Configuration {
    modules: BTreeMap<PathBuf, Module>,
}

impl Configuration {
    /// Reads the root module in the directory of `context`, and each installed module that it calls, however
    /// indirectly.
    pub fn read(context: &Context) -> Result<Self, Fault> {
        let manifest = std::fs::read(context.data_dir().join("modules/modules.json")).unwrap_or_default();
        let manifest: Manifest = serde_json::from_slice(&manifest).unwrap_or_default();
        let installed: BTreeMap<_, _> =
            manifest.modules.iter().map(|it| (it.key.as_str(), &it.dir)).collect();

        // The manifest also keeps modules that are no longer called, so the calls are followed.
        let mut modules = BTreeMap::new();
        let mut to_read = vec![(String::new(), context.dir.clone())];
        while let Some((prefix, dir)) = to_read.pop() {
            let module = modules
                .entry(dir)
                .or_insert_with_key(|dir| Module::read(&Disk::new(dir), &ProjectPath::root()));
            if !module.code().errors.is_empty() {
                return Err(Fault::new("terrace cannot read all of the code"));
            }
            let calls = module.code().blocks_of("module").filter_map(|call| call.labels.first());
            for name in calls.map(|label| &label.text).collect::<BTreeSet<_>>() {
                let key = format!("{prefix}{name}");
                // Terraform refuses to plan with a module that it calls and has not installed.
                if let Some(dir) = installed.get(key.as_str()) {
                    to_read.push((format!("{key}."), context.dir.join(dir)));
                }
            }
        }
        Ok(Self { modules })
    }

    /// Checks that each locked version is beyond doubt one that the code allows.
    pub fn check_versions(&self, locked: &[LockedProvider]) -> Result<(), Fault> {
        for module in self.modules.values() {
            let mut requirements = module.required_providers();
            requirements.extend(constraints_of_provider_blocks(module, locked)?);
            for required in &requirements {
                let mut named = locked.iter().filter(|locked| required.names(&locked.address));
                if let Some(locked) = named.find(|locked| !surely_allows(required, locked)) {
                    return Err(Fault(format!(
                        "the code may not allow {} {}",
                        locked.address, locked.version
                    )));
                }
            }
        }
        Ok(())
    }

    /// Every word of the code. Types are also named by `moved`, `import` and `removed` blocks, and in JSON.
    pub fn words(&self) -> TypeNames {
        let mut names = TypeNames::default();
        for block in self.modules.values().flat_map(|module| &module.code().blocks) {
            if let Some(label) = block.labels.first() {
                names.insert(label.text.to_string());
            }
        }
        for text in self.modules.values().flat_map(Module::texts) {
            for word in words_in(text) {
                if !names.contains(word) {
                    names.insert(word.to_owned());
                }
            }
        }
        names
    }
}

/// Splits `text` at each character that cannot be part of a type's name.
pub(super) fn words_in(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_' && letter != '-')
}

/// The types of the resources in the text of a state.
pub(super) fn types_in_state(text: &[u8]) -> impl Iterator<Item = String> {
    static TYPE: LazyLock<regex::bytes::Regex> =
        LazyLock::new(|| regex::bytes::Regex::new(r#""type": ?"([^"\\]+)""#).expect("the pattern is valid"));
    TYPE.captures_iter(text).map(|found| String::from_utf8_lossy(&found[1]).into_owned())
}

/// The `version` arguments of `provider` blocks, which are deprecated but still count.
fn constraints_of_provider_blocks(
    module: &Module,
    locked: &[LockedProvider],
) -> Result<Vec<RequiredProvider>, Fault> {
    let mut requirements = Vec::new();
    for block in module.code().blocks_of("provider") {
        let Some(version) = block.body.attribute("version") else { continue };
        let name = block.labels.first().map_or("", |label| &label.text);
        let mut named = locked.iter().filter(|locked| locked.address.rsplit('/').next() == Some(name));
        let (Some(provider), None, Some(constraint)) = (named.next(), named.next(), version.value.as_str())
        else {
            return Err(Fault(format!("the `version` of the provider `{name}` is not understood")));
        };
        requirements.push(RequiredProvider {
            source: provider.address.clone(),
            constraint: constraint.to_owned(),
            span: version.value.span.clone(),
        });
    }
    Ok(requirements)
}

/// Whether the constraint of `required` is certain to allow the `locked` version.
///
/// Only plain numbers are compared. The rules for prereleases and odd spellings are left to Terraform.
fn surely_allows(required: &RequiredProvider, locked: &LockedProvider) -> bool {
    static PLAIN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^ *(=|!=|>|>=|<|<=|~>)? *[0-9]{1,9}(\.[0-9]{1,9}){0,2} *$")
            .expect("the pattern is valid")
    });
    let constraint = required.constraint.trim();
    if constraint.is_empty() {
        return PLAIN.is_match(&locked.version);
    }
    let is_exactly_this = constraint.trim_start_matches(['=', ' ']) == locked.version;
    let is_plain = PLAIN.is_match(&locked.version) && constraint.split(',').all(|part| PLAIN.is_match(part));
    is_exactly_this || (is_plain && !required.rules_out(locked))
}
