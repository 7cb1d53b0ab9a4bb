//! The `tm_*` functions. Each family of functions has a file, and each function is declared once, as a [`Builtin`].
//!
//! # Adding a function
//!
//! 1. Add a [`Builtin`] to `FUNCTIONS` in its family's file, such as `string.rs`, in the order of the names. A new
//!    family also needs a line in [`FAMILIES`].
//!
//!    ```text
//!    Builtin::pure("tm_trimspace", &[Param::string("text")], "Removes white space from both ends.", |args| {
//!        Ok(args.str(0).trim().into())
//!    }),
//!    ```
//!
//! 2. Choose the constructor by what the result depends on: [`Builtin::pure`] for the arguments alone, and
//!    [`Builtin::reading_path`] or [`Builtin::reading_files`] for files. For the clock, randomness or the environment,
//!    add `.with_effect(Effect::Volatile)`. Stacks share the results of pure functions, so a wrong [`Effect`] gives
//!    wrong values.
//! 3. Write the body. The arguments have been counted and converted to the types of their [`Param`]s, and [`Args`]
//!    reads them. [`CallError::at`] points an error at one argument.
//! 4. If OpenTofu has no such function, list it in [`lookup_in_template`].
//! 5. Test it in the same file with `testing::check`. `docs/functions.md` is generated from the declarations: the test
//!    in `reference.rs` fails until the page is current, and says how to update it.

mod args;
mod builtin;
mod bundles;
mod charset;
mod config;
mod conversion;
mod crypto;
mod csv;
mod encoding;
mod file;
mod float_math;
mod format;
mod gzip;
mod hcl;
mod host;
mod json;
mod list;
mod logic;
mod map;
mod naming;
mod network;
mod numeric;
mod pattern;
#[cfg(test)]
mod reference;
mod set;
mod string;
#[cfg(test)]
mod testing;
mod time;
mod toml;
mod unicode;
mod version;
mod yaml;

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

pub(crate) use args::CallError;
use args::{Args, CallResult};
pub(crate) use builtin::{Builtin, Effect, Implementation, LazyKind};
use builtin::{Inspects, Param};
pub(crate) use bundles::{Catalogue, WithBundles};
pub(crate) use host::Host;
pub(crate) use version::version_matches;

/// Each family's heading in the reference, and its functions.
const FAMILIES: &[(&str, &[Builtin])] = &[
    ("Logic", logic::FUNCTIONS),
    ("Numbers", numeric::FUNCTIONS),
    ("Text", string::FUNCTIONS),
    ("Formatting", format::FUNCTIONS),
    ("Regular expressions", pattern::FUNCTIONS),
    ("Names and trees", naming::FUNCTIONS),
    ("Lists", list::FUNCTIONS),
    ("Maps", map::FUNCTIONS),
    ("Sets", set::FUNCTIONS),
    ("Types", conversion::FUNCTIONS),
    ("Encodings", encoding::FUNCTIONS),
    ("HCL and modules", hcl::FUNCTIONS),
    ("Bundles", bundles::FUNCTIONS),
    ("Files and templates", file::FUNCTIONS),
    ("YAML merging", config::FUNCTIONS),
    ("Networks", network::FUNCTIONS),
    ("Dates and times", time::FUNCTIONS),
    ("Hashes", crypto::FUNCTIONS),
    ("Versions", version::FUNCTIONS),
];

/// All functions, in the order of the reference.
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
        "bundle",
        "bundles",
        "hcl_expression",
        "hcldecode",
        "hclencode",
        "joinlist",
        "merge_config",
        "slug",
        "source",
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

#[cfg(test)]
mod tests {
    use super::testing::{call, check, json};
    use super::{Implementation, all, lookup, lookup_in_template};
    use crate::language::value::{Type, Value};

    #[test]
    fn each_function_is_declared_once() {
        assert!(all().all(|builtin| lookup(builtin.name).is_some_and(|found| std::ptr::eq(found, builtin))));
    }

    #[test]
    fn templates_see_only_opentofus_functions() {
        assert_eq!(lookup_in_template("upper").map(|builtin| builtin.name), Some("tm_upper"));
        assert!(lookup_in_template("tm_upper").is_none() && lookup_in_template("slug").is_none());
    }

    #[test]
    fn a_bad_call_names_the_argument() {
        check(
            "tm_split",
            r#"[","]"#,
            "error: the argument `text` is missing: the call is `tm_split(separator, text)`",
        );
        assert_eq!(call("tm_upper", vec!["a".into(), "b".into()]).unwrap_err().argument, Some(1));
        assert_eq!(call("tm_split", vec!["a".into(), Value::NULL]).unwrap_err().argument, Some(1));
    }

    #[test]
    fn no_arguments_cause_a_panic() {
        let written = r#"[null, true, 0, -1, 2, 0.5, 1e30, "", "é%", "[a", "/(/", "10.0.0.0/8", "::/0", "%5.2s",
            "2024-01-01T00:00:00Z", [], [null], [1, "a"], [[]], [[null, "a"]], {}, {"a": null}, {"a": [null]}]"#;
        let mut pool = json(written).as_items().unwrap().to_vec();
        pool.extend([Value::Null(Type::list(Type::String)), Value::set(Type::Dynamic, vec![Value::NULL])]);
        pool.push(Value::Expression("a.b".into()));
        let mut random = fastrand::Rng::with_seed(6);
        let quick = all().filter(|builtin| {
            matches!(builtin.implementation, Implementation::Eager(_)) && builtin.name != "tm_bcrypt"
        });
        for builtin in quick {
            for _ in 0..300 {
                let args = (0..random.usize(..4)).map(|_| pool[random.usize(..pool.len())].clone()).collect();
                assert!(call(builtin.name, args).err().is_none_or(|error| !error.message.is_empty()));
            }
        }
    }
}
