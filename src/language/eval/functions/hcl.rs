//! HCL as data, and the functions that only make sense in generated code.

use super::{Args, Builtin, CallError, CallResult, Effect, Param};
use crate::language::syntax;
use crate::language::value::{Error, Value, limits};

pub(super) const FUNCTIONS: &[Builtin] = &[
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
        "tm_hclencode",
        &[Param::any("object")],
        "Writes an object as a file of attributes.",
        encode,
    ),
    Builtin::pure(
        "tm_vendor",
        &[Param::string("source")],
        "In a generate block, vendors a Git module and gives the path to it from the generated file.",
        |args| Ok(args.host.vendor(args.str(0)).map_err(|error| CallError::at(0, error))?.into()),
    )
    .with_effect(Effect::Vendors),
];

/// Implements `tm_hclencode`.
fn encode(args: &Args) -> CallResult {
    let fields = args.fields(0)?;
    if let Some(invalid) = fields.keys().find(|key| !syntax::is_identifier(key)) {
        return Err(CallError::at(0, format!("{invalid:?} cannot be the name of an attribute")));
    }
    let mut writer = HclWriter::default();
    for (name, value) in fields.iter() {
        writer.attribute(name, value, 0).map_err(|error| CallError::at(0, error))?;
    }
    let mut laid_out = String::new();
    syntax::format_generated(&writer.text, &mut laid_out)?;
    Ok(laid_out.into())
}

/// A writer of values as HCL that is not yet formatted. Unlike the printer of generated code, it writes no heredocs.
#[derive(Default)]
struct HclWriter {
    text: String,
    /// The number of spaces that formatting will add, which count towards the limit on size.
    indentation: usize,
}

impl HclWriter {
    /// Writes `name = value` on a line. `depth` is the number of collections around it.
    fn attribute(&mut self, name: &str, value: &Value, depth: usize) -> Result<(), Error> {
        // A bare `for` after a brace would start a loop.
        if syntax::is_identifier(name) && !(name == "for" && self.text.ends_with("{\n")) {
            self.text.push_str(name);
        } else {
            syntax::write_quoted(&mut self.text, name);
        }
        self.text.push_str(" = ");
        self.value(value, depth)?;
        self.text.push('\n');
        Ok(())
    }

    /// Writes `value`, which is nested in `depth` collections.
    fn value(&mut self, value: &Value, depth: usize) -> Result<(), Error> {
        self.indentation += 2 * depth;
        limits::check_weight(self.text.len() + self.indentation)?;
        match value {
            Value::Null(_) => self.text.push_str("null"),
            Value::Number(number) if number.is_infinite() => {
                return Err("infinity cannot be written as HCL".into());
            }
            Value::Bool(_) | Value::Number(_) => self.text.push_str(&value.to_text()?),
            Value::String(text) => syntax::write_quoted(&mut self.text, text),
            Value::Tuple(items) | Value::List(items) | Value::Set(items) => {
                self.text.push('[');
                for (index, item) in items.iter().enumerate() {
                    self.text.push_str(if index > 0 { ", " } else { "" });
                    self.value(item, depth + 1)?;
                }
                self.text.push(']');
            }
            Value::Object(fields) | Value::Map(fields) => {
                self.text.push_str(if fields.is_empty() { "{" } else { "{\n" });
                for (name, value) in fields.iter() {
                    self.attribute(name, value, depth + 1)?;
                }
                self.text.push('}');
            }
            Value::Expression(_) | Value::Unknown(_) => {
                return Err(format!("{} cannot be encoded", value.kind()).into());
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::check;

    #[test]
    fn objects_become_aligned_attributes() {
        check(
            "tm_hclencode",
            r#"[{"a": "${x}\n", "long": null}]"#,
            r#""a    = \"$${x}\\n\"\nlong = null\n""#,
        );
        check("tm_hclencode", r#"[{"a": [{"for": 1}]}]"#, r#""a = [\n  {\n    \"for\" = 1\n  },\n]\n""#);
        check("tm_hclencode", r#"[{"a b": 1}]"#, "error: cannot be the name");
        check("tm_hclencode", "[[]]", "error: a map or object");
    }
}
