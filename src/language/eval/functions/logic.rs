//! The functions that test conditions and choose between values.

use super::{Args, Builtin, CallError, CallResult, Inspects, LazyKind, Param};
use crate::language::value::{Type, Value, unify};

const CANDIDATES: &[Param] = &[Param::any("first").nullable(), Param::any("others").nullable().variadic()];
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
    Builtin::pure(
        "tm_coalesce",
        CANDIDATES,
        "The first argument that is neither null nor an empty string, converted to the type that all share.",
        coalesce,
    ),
    Builtin::pure("tm_coalescelist", CANDIDATES, "The first list that is not empty.", coalesce_list)
        .inspecting(Inspects::OneElement),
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

fn coalesce(args: &Args) -> CallResult {
    let common = unify(&args.iter().map(Value::ty).collect::<Vec<_>>())
        .ok_or("the arguments have no type in common")?;
    let mut candidates = args.iter().filter_map(|arg| arg.convert(&common).ok());
    let is_blank = |value: &Value| value.is_null() || (common == Type::String && value.as_str() == Some(""));
    candidates
        .find(|value| !is_blank(value))
        .ok_or_else(|| "every argument is null or an empty string".into())
}

fn coalesce_list(args: &Args) -> CallResult {
    let is_list = |arg: &Value| {
        matches!(arg, Value::List(_) | Value::Tuple(_) | Value::Null(Type::List(_) | Type::Tuple(_)))
    };
    if let Some(index) = args.iter().position(|arg| !is_list(arg)) {
        return Err(args.is_not(index, "a list or tuple"));
    }
    let first = args.iter().find(|arg| arg.element_count().is_some_and(|count| count > 0));
    first.cloned().ok_or_else(|| CallError::from("every list is empty"))
}

#[cfg(test)]
mod tests {
    use super::super::testing::check;

    #[test]
    fn the_first_useful_value_is_taken() {
        check("tm_coalesce", r#"[null, "", 1]"#, r#""1""#);
        check("tm_coalesce", r#"[null, ""]"#, "error: every argument");
        check("tm_coalescelist", "[[], [1], [2]]", "[1]");
    }

    #[test]
    fn null_is_not_true() {
        check("tm_alltrue", r#"[["true", null]]"#, "false");
        check("tm_anytrue", r#"[[null, "true"]]"#, "true");
    }
}
