//! Choosing between values.

use super::{Builtin, LazyKind, Param};
use crate::value::{Type, Value};

const CONDITIONS: &[Param] = &[Param::of("list", || Type::list(Type::Bool))];

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::pure(
        "tm_alltrue",
        CONDITIONS,
        "Whether every element is true. True for an empty list.",
        |args| Ok(args.items(0)?.iter().all(|item| *item == Value::Bool(true)).into()),
    ),
    Builtin::pure(
        "tm_anytrue",
        CONDITIONS,
        "Whether some element is true. False for an empty list.",
        |args| Ok(args.items(0)?.contains(&Value::Bool(true)).into()),
    ),
    Builtin::lazy(
        "tm_can",
        &[Param::any("expression")],
        "Whether `expression` evaluates without an error.",
        LazyKind::Can,
    ),
    Builtin::lazy(
        "tm_ternary",
        &[Param::any("condition"), Param::any("if_true"), Param::any("if_false")],
        "Like `? :`, but evaluates only the chosen branch, and the branches may differ in type.",
        LazyKind::Ternary,
    ),
    Builtin::lazy(
        "tm_try",
        &[Param::any("expression"), Param::any("fallbacks").variadic()],
        "The value of the first argument that evaluates without an error.",
        LazyKind::Try,
    ),
];
