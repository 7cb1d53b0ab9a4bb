//! The functions that look at bundles, and at the component being rendered.

use super::{Args, Builtin, Effect, Inspects, Param};
use crate::base::files::Files;
use crate::language::config_merge;
use crate::language::eval::World;
use crate::language::value::{Error, Value};

/// The bundle instances that an expression can look up. An `environment` of `None` means that of the caller.
pub(crate) trait Catalogue: Sync {
    /// The instance of `class` whose alias or uuid is `key`, for `tm_bundle`.
    fn bundle(&self, class: &str, key: &str, environment: Option<&str>) -> Result<Value, Error>;

    /// The instances of `class`, for `tm_bundles`.
    fn bundles(&self, class: &str, environment: Option<&str>) -> Result<Value, Error>;

    /// Turns a path that is relative to the component into a module source that works in the stack, for `tm_source`.
    fn source(&self, _path: &str) -> Result<String, Error> {
        Err("it works only in a component".into())
    }
}

/// A [`World`] with a [`Catalogue`] added, so that bundles can be looked up.
pub(crate) struct WithBundles<'a>(pub &'a dyn World, pub &'a dyn Catalogue);

impl World for WithBundles<'_> {
    fn files(&self) -> &dyn Files {
        self.0.files()
    }

    fn experiment_enabled(&self, name: &str) -> bool {
        self.0.experiment_enabled(name)
    }

    fn merge_cache(&self) -> (&config_merge::Cache, &dyn Files) {
        self.0.merge_cache()
    }

    fn catalogue(&self) -> Option<&dyn Catalogue> {
        Some(self.1)
    }
}

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::pure(
        "tm_bundle",
        &[Param::string("class"), Param::string("key"), Param::string("environment").optional()],
        "The instance with this alias or uuid. A missing one is null in a template, and an error in a bundle.",
        |args| Ok(catalogue(args)?.bundle(args.str(0), args.str(1), args.get(2).and_then(Value::as_str))?),
    )
    .with_effect(Effect::Volatile)
    .inspecting(Inspects::OneElement),
    Builtin::pure(
        "tm_bundles",
        &[Param::string("class"), Param::string("environment").optional()],
        "The instances of a class, or of all with `\"*\"`, sorted by class, environment and alias.",
        |args| Ok(catalogue(args)?.bundles(args.str(0), args.get(1).and_then(Value::as_str))?),
    )
    .with_effect(Effect::Volatile)
    .inspecting(Inspects::OneElement),
    Builtin::pure(
        "tm_source",
        &[Param::string("path")],
        "In a component, turns a path from the component into a module source that works in the stack.",
        |args| Ok(catalogue(args)?.source(args.str(0))?.into()),
    )
    .with_effect(Effect::Volatile),
];

/// The catalogue of the calling expression. Fails where there is none.
fn catalogue<'a>(args: &Args<'a>) -> Result<&'a dyn Catalogue, Error> {
    args.host
        .world()?
        .catalogue()
        .ok_or_else(|| "it works only in bundles, components and the templates of a stack".into())
}
