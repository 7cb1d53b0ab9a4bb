//! The `tm_*` functions: a file per family, and each function declared once.

mod args;
mod builtin;
mod host;
mod logic;

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

pub(crate) use args::CallError;
use args::{Args, CallResult};
use builtin::Param;
pub(crate) use builtin::{Builtin, Effect, Implementation, LazyKind};
pub(crate) use host::{FileKind, Host};

/// Each family's heading in the reference, and its functions.
const FAMILIES: &[(&str, &[Builtin])] = &[("Logic", logic::FUNCTIONS)];

pub(crate) fn all() -> impl Iterator<Item = &'static Builtin> {
    FAMILIES.iter().flat_map(|(_, functions)| *functions)
}

/// Finds a function by its full name, such as `tm_upper`.
pub(crate) fn lookup(name: &str) -> Option<&'static Builtin> {
    static BY_NAME: LazyLock<FxHashMap<&str, &Builtin>> =
        LazyLock::new(|| all().map(|builtin| (builtin.name, builtin)).collect());
    BY_NAME.get(name).copied()
}

/// Finds a function by the name that `tm_templatefile` and `tm_templatestring` give it: OpenTofu's,
/// without `tm_`. Terramate's own functions are not there.
pub(crate) fn lookup_in_template(name: &str) -> Option<&'static Builtin> {
    const NOT_IN_OPENTOFU: &[&str] = &[
        "hcl_expression",
        "hcldecode",
        "hclencode",
        "joinlist",
        "merge_config",
        "slug",
        "ternary",
        "tomldecode",
        "tomlencode",
        "tree",
        "unslug",
        "vendor",
        "version_match",
    ];
    let name = name.strip_prefix("core::").unwrap_or(name);
    lookup(&format!("tm_{name}")).filter(|_| !NOT_IN_OPENTOFU.contains(&name))
}
