//! HCL as data, and the functions that only make sense in generated code.

use super::{Args, Builtin, CallError, CallResult, Effect, Param};
use crate::value::{Error, Value, limits};

const ANYTHING: &[Param] = &[Param::any("arguments").nullable().variadic()];

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::pure("tm_bundle", ANYTHING, "Not supported yet.", no_bundles),
    Builtin::pure("tm_bundles", ANYTHING, "Not supported yet.", no_bundles),
    Builtin::pure(
        "tm_hcl_expression",
        &[Param::string("text")],
        "In `generate_hcl` content, writes `text` as an expression rather than a string.",
        |args| {
            args.host.check_expression(args.str(0)).map_err(|error| CallError::at(0, error))?;
            Ok(Value::Expression(args.str(0).into()))
        },
    ),
    Builtin::pure(
        "tm_hcldecode",
        &[Param::string("text")],
        "Reads a file of attributes, such as a `.tfvars` file, into an object.",
        |args| args.host.decode_attributes(args.str(0)).map_err(|error| CallError::at(0, error)),
    ),
    Builtin::pure(
        "tm_vendor",
        &[Param::string("source")],
        "In a generate block, vendors a Git module and gives the path to it from the generated file.",
        |args| Ok(args.host.vendor(args.str(0)).map_err(|error| CallError::at(0, error))?.into()),
    )
    .with_effect(Effect::Vendors),
];

fn no_bundles(_: &Args) -> CallResult {
    Err(Error { message: "bundles are not supported yet".into(), fatal: true }.into())
}

#[cfg(test)]
mod tests {
    use super::super::testing::check;

    #[test]
    fn bundles_cannot_be_tried() {
        check("tm_bundle", r#"["class", "alias"]"#, "fatal: not supported yet");
    }
}
