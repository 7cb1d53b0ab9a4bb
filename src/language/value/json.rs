//! Writes values as JSON, byte for byte as cty does.

use std::fmt::Write;

use super::{Error, Value};

impl Value {
    /// The value as compact JSON with sorted keys, and with `<`, `>` and `&` escaped as Go escapes them.
    pub(crate) fn to_json(&self) -> Result<String, Error> {
        let mut out = String::new();
        write_json(self, &mut out)?;
        Ok(out)
    }
}

/// Appends `value` to `out` as compact JSON.
fn write_json(value: &Value, out: &mut String) -> Result<(), Error> {
    match value {
        Value::Null(_) => out.push_str("null"),
        Value::Bool(value) => out.push_str(if *value { "true" } else { "false" }),
        Value::Number(number) if number.is_infinite() => {
            return Err("infinity cannot be written as JSON".into());
        }
        Value::Number(number) => {
            let _ = write!(out, "{number}");
        }
        Value::String(text) => write_json_string(text, out),
        Value::Tuple(items) | Value::List(items) | Value::Set(items) => {
            out.push('[');
            for (index, item) in items.iter().enumerate() {
                if index > 0 {
                    out.push(',');
                }
                write_json(item, out)?;
            }
            out.push(']');
        }
        Value::Object(fields) | Value::Map(fields) => {
            out.push('{');
            for (index, (key, value)) in fields.iter().enumerate() {
                if index > 0 {
                    out.push(',');
                }
                write_json_string(key, out);
                out.push(':');
                write_json(value, out)?;
            }
            out.push('}');
        }
        Value::Expression(_) | Value::Unknown(_) => {
            return Err(format!("{} cannot be written as JSON", value.kind()).into());
        }
    }
    Ok(())
}

/// Appends `text` in quotes, escaped as Go's `encoding/json` does.
pub(crate) fn write_json_string(text: &str, out: &mut String) {
    out.push('"');
    for c in text.chars() {
        match c {
            '"' => out.push_str("\\\""),
            '\\' => out.push_str("\\\\"),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            '\x08' => out.push_str("\\b"),
            '\x0c' => out.push_str("\\f"),
            '\0'..='\x1f' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => {
                let _ = write!(out, "\\u{:04x}", u32::from(c));
            }
            _ => out.push(c),
        }
    }
    out.push('"');
}
