//! The functions that convert between types.

use super::{Args, Builtin, CallError, CallResult, Param};
use crate::language::value::Type;

const VALUE: &[Param] = &[Param::any("value").nullable()];
const ANYTHING: &[Param] = &[Param::any("values").nullable().variadic()];

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::pure("tm_issensitive", VALUE, "Always false: no value is sensitive here.", |_| Ok(false.into())),
    Builtin::pure("tm_list", ANYTHING, "Always an error, as in OpenTofu. Use `tm_tolist`.", |_| {
        Err("this function was removed from Terraform; write `tm_tolist([...])`".into())
    }),
    Builtin::pure("tm_map", ANYTHING, "Always an error, as in OpenTofu. Use `tm_tomap`.", |_| {
        Err("this function was removed from Terraform; write `tm_tomap({...})`".into())
    }),
    Builtin::pure("tm_tobool", VALUE, "Converts to a bool.", |args| convert_to(args, Type::Bool)),
    Builtin::pure("tm_tolist", VALUE, "Converts to a list of one type.", |args| {
        convert_to(args, Type::list(Type::Dynamic))
    }),
    Builtin::pure("tm_tomap", VALUE, "Converts to a map of one type.", |args| {
        convert_to(args, Type::map(Type::Dynamic))
    }),
    Builtin::pure("tm_tonumber", VALUE, "Converts to a number.", |args| convert_to(args, Type::Number)),
    Builtin::pure("tm_toset", VALUE, "Converts to a set of one type.", |args| {
        convert_to(args, Type::set(Type::Dynamic))
    }),
    Builtin::pure("tm_tostring", VALUE, "Converts to a string.", |args| convert_to(args, Type::String)),
];

fn convert_to(args: &Args, want: Type) -> CallResult {
    args[0].convert(&want).map_err(|error| CallError::at(0, error))
}

#[cfg(test)]
mod tests {
    use super::super::testing::check;

    #[test]
    fn conversions_follow_cty() {
        check("tm_tonumber", r#"["1e3"]"#, "1000");
        check("tm_tonumber", r#"[" 1"]"#, "error: a number is required");
        check("tm_tobool", r#"["True"]"#, "error: a bool is required");
        check("tm_tostring", "[null]", "null");
        check("tm_tomap", r#"[{"a": [1], "b": ["x", "y"]}]"#, r#"{"a":["1"],"b":["x","y"]}"#);
        check("tm_tolist", "[[1, []]]", "error: no type in common");
    }
}
