//! The evaluated instances, as `tm_bundle` and `tm_bundles` find them.

use rustc_hash::FxHashMap;

use super::address::Address;
use super::blocks::Environments;
use super::{Bundles, Instance};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::files::Memo;
use crate::base::path::ProjectPath;
use crate::language::eval::functions::Catalogue;
use crate::language::syntax::Name;
use crate::language::value::{Error, Value};

/// A class, and an alias or a uuid.
pub(super) type Key = (Name, Name);

#[derive(Default)]
pub(super) struct Registry {
    pub environments: Environments,
    pub instances: Vec<Instance>,
    /// One instance for each environment.
    by_key: FxHashMap<Key, Vec<usize>>,
    /// By class and environment.
    lists: Memo<(Name, Option<Name>), Value>,
}

impl Registry {
    pub fn add(&mut self, instance: Instance) -> Result<()> {
        for key in instance.keys() {
            let rivals = self.by_key.get(&key).into_iter().flatten().map(|&index| &self.instances[index]);
            let mut rivals = rivals
                .filter(|other| other.is_in(instance.environment()) || instance.environment().is_none());
            if let Some(first) = rivals.next() {
                let what = if key.1 == instance.alias { "alias" } else { "uuid" };
                let message = format!("two instances of {:?} have the {what} {:?}", key.0, key.1);
                return Err(Diagnostic::error(message)
                    .at(&instance.name().span)
                    .related(&first.name().span, "the other one"));
            }
        }
        instance.keys().for_each(|key| self.by_key.entry(key).or_default().push(self.instances.len()));
        self.instances.push(instance);
        Ok(())
    }

    pub fn find(&self, key: &Key, environment: Option<&str>) -> Option<&Instance> {
        let mut all = self.by_key.get(key)?.iter().map(|&index| &self.instances[index]);
        all.find(|instance| instance.is_in(environment))
    }

    fn list(&self, class: &str, environment: Option<&str>) -> Value {
        self.lists.get((class.into(), environment.map(Name::from)), || {
            let is_listed = |it: &&Instance| (class == "*" || &*it.class == class) && it.is_in(environment);
            let mut listed: Vec<_> = self.instances.iter().filter(is_listed).collect();
            listed.sort_by_key(|&instance| (&instance.class, instance.environment(), &instance.alias));
            Value::tuple(listed.into_iter().map(|instance| instance.public.clone()).collect())
        })
    }
}

/// What the templates of a component can look up.
pub(super) struct View<'a> {
    pub bundles: &'a Bundles,
    pub environment: Option<&'a str>,
    pub home: &'a Address,
    pub stack: &'a ProjectPath,
}

impl Catalogue for View<'_> {
    fn bundle(&self, class: &str, key: &str, environment: Option<&str>) -> Result<Value, Error> {
        self.bundles.bundle(class, key, environment.or(self.environment))
    }

    fn bundles(&self, class: &str, environment: Option<&str>) -> Result<Value, Error> {
        self.bundles.bundles(class, environment.or(self.environment))
    }

    fn source(&self, path: &str) -> Result<String, Error> {
        Ok(match self.home.join(path) {
            _ if path.is_empty() => return Err("the path is empty".into()),
            _ if !Address::is_path(path) => path.to_owned(),
            Address::Local(target) => target.relative_to(self.stack),
            remote => remote.to_string(),
        })
    }
}

/// What a stack's own templates can look up.
impl Catalogue for Bundles {
    fn bundle(&self, class: &str, key: &str, environment: Option<&str>) -> Result<Value, Error> {
        let found = self.registry.find(&(class.into(), key.into()), environment);
        Ok(found.map_or(Value::NULL, |instance| instance.public.clone()))
    }

    fn bundles(&self, class: &str, environment: Option<&str>) -> Result<Value, Error> {
        Ok(self.registry.list(class, environment))
    }
}
