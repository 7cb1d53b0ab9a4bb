//! Keeps the evaluated bundle instances, and answers `tm_bundle` and `tm_bundles` from them.

use rustc_hash::FxHashMap;

use super::address::DefinitionAddress;
use super::blocks::Environments;
use super::{Bundles, Instance};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::files::Memo;
use crate::base::path::ProjectPath;
use crate::language::eval::functions::Catalogue;
use crate::language::syntax::Name;
use crate::language::value::{Error, Value};

/// The key by which `tm_bundle` finds an instance.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct InstanceKey {
    pub class: Name,
    pub alias_or_uuid: Name,
}

/// The project's environments and evaluated instances.
#[derive(Default)]
pub(super) struct InstanceRegistry {
    pub environments: Environments,
    pub instances: Vec<Instance>,
    /// The indexes of the instances with each key, of which there is one for each environment.
    by_key: FxHashMap<InstanceKey, Vec<usize>>,
    /// The results of `tm_bundles`, by class and environment.
    lists: Memo<(Name, Option<Name>), Value>,
}

impl InstanceRegistry {
    /// Adds an instance. Fails if another in the same environment has its class and its alias or uuid.
    pub fn add(&mut self, instance: Instance) -> Result<()> {
        for key in instance.keys() {
            let same_key = self.by_key.get(&key).into_iter().flatten().map(|&index| &self.instances[index]);
            let mut clashing = same_key
                .filter(|other| other.is_in(instance.environment()) || instance.environment().is_none());
            if let Some(first) = clashing.next() {
                let what = if key.alias_or_uuid == instance.alias { "alias" } else { "uuid" };
                let message =
                    format!("two instances of {:?} have the {what} {:?}", key.class, key.alias_or_uuid);
                return Err(Diagnostic::error(message)
                    .at(&instance.name().span)
                    .related(&first.name().span, "the other one"));
            }
        }
        for key in instance.keys() {
            self.by_key.entry(key).or_default().push(self.instances.len());
        }
        self.instances.push(instance);
        Ok(())
    }

    pub fn find(&self, key: &InstanceKey, environment: Option<&str>) -> Option<&Instance> {
        let mut all = self.by_key.get(key)?.iter().map(|&index| &self.instances[index]);
        all.find(|instance| instance.is_in(environment))
    }

    /// The instances of `class` in `environment`, as `tm_bundles` gives them. The class `*` means all.
    fn list(&self, class: &str, environment: Option<&str>) -> Value {
        self.lists.get((class.into(), environment.map(Name::from)), || {
            let is_listed = |it: &&Instance| (class == "*" || &*it.class == class) && it.is_in(environment);
            let mut listed: Vec<_> = self.instances.iter().filter(is_listed).collect();
            listed.sort_by_key(|&instance| (&instance.class, instance.environment(), &instance.alias));
            Value::tuple(listed.into_iter().map(|instance| instance.public.clone()).collect())
        })
    }
}

/// The lookups of a component's templates, which default to the component's environment.
pub(super) struct ComponentLookups<'a> {
    pub bundles: &'a Bundles,
    pub environment: Option<&'a str>,
    /// The component's definition, where the relative paths of `tm_source` start.
    pub defined_at: &'a DefinitionAddress,
    pub stack: &'a ProjectPath,
}

impl Catalogue for ComponentLookups<'_> {
    fn bundle(&self, class: &str, key: &str, environment: Option<&str>) -> Result<Value, Error> {
        self.bundles.bundle(class, key, environment.or(self.environment))
    }

    fn bundles(&self, class: &str, environment: Option<&str>) -> Result<Value, Error> {
        self.bundles.bundles(class, environment.or(self.environment))
    }

    /// The value of `tm_source`: `path`, which starts at the definition, as a module source for the stack.
    fn source(&self, path: &str) -> Result<String, Error> {
        if path.is_empty() {
            return Err("the path is empty".into());
        }
        if !DefinitionAddress::is_path(path) {
            return Ok(path.to_owned());
        }
        Ok(match self.defined_at.join(path) {
            DefinitionAddress::Local(target) => target.relative_to(self.stack),
            remote => remote.to_string(),
        })
    }
}

/// The lookups of a stack's own templates, which have no environment by default.
impl Catalogue for Bundles {
    fn bundle(&self, class: &str, key: &str, environment: Option<&str>) -> Result<Value, Error> {
        let key = InstanceKey { class: class.into(), alias_or_uuid: key.into() };
        let found = self.registry.find(&key, environment);
        Ok(found.map_or(Value::NULL, |instance| instance.public.clone()))
    }

    fn bundles(&self, class: &str, environment: Option<&str>) -> Result<Value, Error> {
        Ok(self.registry.list(class, environment))
    }
}
