//! Reads the providers that a module requires, and those that a lock file has chosen.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Module, is_override_file, json};
use crate::base::diagnostic::Span;
use crate::base::files::Files;
use crate::base::path::ProjectPath;
use crate::language::eval::Evaluator;
use crate::language::eval::functions::version_matches;
use crate::language::syntax::{self, Attribute, Block, Expr, ExprKind};

/// The name of Terraform's dependency lock file.
pub(crate) const LOCK_FILE: &str = ".terraform.lock.hcl";

/// A `provider` block of a lock file.
#[derive(Clone)]
pub(crate) struct LockedProvider {
    /// The full address in lower case, such as `registry.opentofu.org/hashicorp/aws`.
    pub address: String,
    pub version: String,
    pub hashes: BTreeSet<String>,
    /// The span of the version.
    pub span: Span,
    /// The span of the whole block.
    pub block: Span,
}

/// A provider that a module needs.
pub(crate) struct RequiredProvider {
    /// `namespace/type`, with a host if the code names one.
    pub source: String,
    /// The version constraint. It is empty if any version will do.
    pub constraint: String,
    pub span: Span,
}

/// One `required_providers` block.
pub(crate) struct ProviderList {
    pub entries: Vec<Attribute>,
    /// The span of the whole block, or in JSON of its value.
    pub span: Span,
}

/// The parts of one entry of `required_providers`, as they are written.
#[derive(Default)]
pub(crate) struct RequirementFields<'a> {
    pub source: Option<&'a Expr>,
    pub version: Option<&'a Expr>,
    /// The elements of `configuration_aliases`.
    pub aliases: Vec<&'a Expr>,
    /// The first key that is none of these.
    pub invalid_key: Option<&'a Expr>,
}

/// The providers in the lock file of the root module in `dir`. Empty if there is no lock file that can be read.
pub(crate) fn locked_providers(files: &dyn Files, dir: &ProjectPath) -> Vec<LockedProvider> {
    let body = syntax::read_body(files, &dir.child(LOCK_FILE)).unwrap_or_default();
    let locked = body.blocks_of("provider").filter_map(|block| {
        let address = block.labels.first()?.text.to_lowercase();
        let version = &block.body.attribute("version")?.value;
        let listed = block
            .body
            .attribute("hashes")
            .map(|list| Evaluator::without_functions().evaluate_strings(&list.value, "hashes"));
        let hashes = listed.into_iter().flatten().flatten().map(|hash| hash.to_string()).collect();
        Some(LockedProvider {
            address,
            version: version.as_str()?.to_owned(),
            hashes,
            span: version.span.clone(),
            block: block.span.clone(),
        })
    });
    locked.collect()
}

impl Module {
    /// The entries of the module's `required_providers`, with override files applied. Nothing is validated.
    pub fn required_providers(&self) -> Vec<RequiredProvider> {
        let mut entries = Vec::<Attribute>::new();
        for settings in self.code().blocks_of("terraform") {
            for entry in provider_lists(settings).into_iter().flat_map(|list| list.entries) {
                if is_override_file(&settings.span.source().name) {
                    entries.retain(|earlier| earlier.name != entry.name);
                }
                entries.push(entry);
            }
        }
        let required = entries.iter().map(|entry| {
            let fields = RequirementFields::of(entry);
            let constraint = fields.version.unwrap_or(&entry.value);
            RequiredProvider {
                source: provider_source(&entry.name, fields.source.and_then(Expr::as_str)),
                constraint: constraint.as_str().unwrap_or_default().to_owned(),
                span: constraint.span.clone(),
            }
        });
        required.collect()
    }

    /// The required providers, and those that are only implied by a resource's type or a `provider` block.
    pub fn all_providers(&self) -> Vec<RequiredProvider> {
        let mut all = self.required_providers();
        let uses_a_provider =
            |block: &&Block| matches!(&*block.kind, "resource" | "data" | "ephemeral" | "provider");
        for block in self.code().blocks.iter().filter(uses_a_provider) {
            let Some(name) = block.labels.first().and_then(|label| label.text.split('_').next()) else {
                continue;
            };
            if name != "terraform" && !all.iter().any(|known| known.source.rsplit('/').next() == Some(name)) {
                all.push(RequiredProvider {
                    source: format!("hashicorp/{name}"),
                    constraint: String::new(),
                    span: block.span.clone(),
                });
            }
        }
        all
    }
}

/// The provider that the entry `local_name` of `required_providers` means, in lower case and with a namespace.
///
/// As in Terraform, the `source` defaults to the local name, and the namespace to `hashicorp`.
pub(crate) fn provider_source(local_name: &str, source: Option<&str>) -> String {
    let source = source.unwrap_or(local_name).to_lowercase();
    if source.contains('/') { source } else { format!("hashicorp/{source}") }
}

impl LockedProvider {
    /// The directory in which `init` installs the provider for this system. Whatever a lock file says, it is inside
    /// `data_dir`.
    pub fn package_dir(&self, data_dir: &Path) -> PathBuf {
        let package = format!("{}/{}/{}", self.address, self.version, platform());
        ProjectPath::root().resolve_clamped(&package).to_host(&data_dir.join("providers"))
    }
}

/// This system as Go names it, such as `linux_amd64`.
pub(crate) fn platform() -> String {
    let system = match std::env::consts::OS {
        "macos" => "darwin",
        other => other,
    };
    let processor = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "x86" => "386",
        other => other,
    };
    format!("{system}_{processor}")
}

impl RequiredProvider {
    /// Whether this is the provider at `address`. A source without a host matches any host.
    pub fn names(&self, address: &str) -> bool {
        address == self.source || address.split_once('/').is_some_and(|(_, rest)| rest == self.source)
    }

    /// Whether `lock` is for this provider, and has a version that the constraint certainly forbids.
    pub fn rules_out(&self, lock: &LockedProvider) -> bool {
        let is_this = self.names(&lock.address) && !self.constraint.is_empty();
        // For a provider, `~> 5` means `~> 5.0`.
        let parts = self.constraint.split(',').map(|part| {
            let is_major_only = part.trim().starts_with("~>") && !part.contains('.');
            if is_major_only { format!("{}.0", part.trim()) } else { part.to_owned() }
        });
        is_this
            && !lock.version.contains('-')
            && version_matches(&lock.version, &parts.collect::<Vec<_>>().join(","), false)
                .is_ok_and(|meets| !meets)
    }
}

/// The `required_providers` blocks in a `terraform` block of either syntax.
pub(crate) fn provider_lists(settings: &Block) -> Vec<ProviderList> {
    const KIND: &str = "required_providers";
    let mut lists = Vec::new();
    for block in settings.body.blocks_of(KIND) {
        lists.push(ProviderList { entries: block.body.attributes.clone(), span: block.span.clone() });
    }
    if !settings.span.source().name.ends_with(".json") {
        return lists;
    }
    for Attribute { value, .. } in settings.body.attributes.iter().filter(|it| &*it.name == KIND) {
        // In JSON, a block may be written as a list of objects.
        let entries = match &value.kind {
            ExprKind::Tuple(repeats) => repeats.iter().flat_map(json::members).collect(),
            _ => json::members(value),
        };
        lists.push(ProviderList { entries, span: value.span.clone() });
    }
    lists
}

impl<'a> RequirementFields<'a> {
    /// Takes an entry of `required_providers` apart. An entry that is no object, as in `aws = "5.0"`, is a version.
    pub fn of(entry: &'a Attribute) -> Self {
        let mut fields = Self::default();
        let ExprKind::Object(items) = &entry.value.kind else {
            return Self { version: Some(&entry.value), ..fields };
        };
        for (key, value) in items {
            match (key.as_str().or(key.keyword()), &value.kind) {
                (Some("source"), _) => fields.source = Some(value),
                (Some("version"), _) => fields.version = Some(value),
                (Some("configuration_aliases"), ExprKind::Tuple(aliases)) => fields.aliases.extend(aliases),
                _ => fields.invalid_key = fields.invalid_key.or(Some(key)),
            }
        }
        fields
    }
}
