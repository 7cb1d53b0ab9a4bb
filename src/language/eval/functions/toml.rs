//! `tm_tomlencode` and `tm_tomldecode`. Terramate sends both through JSON, so every number is written as a float.

use std::fmt::Write;

use toml::Spanned;
use toml::de::{DeTable, DeValue};
use toml::value::{Datetime, Offset};

use super::{CallError, encoding};
use crate::language::syntax::MAX_FILE_BYTES;
use crate::language::value::{Error, Fields, Number, Value, limits};

/// Writes `value` as a TOML document.
pub(super) fn encode(value: &Value) -> Result<String, Error> {
    let mut out = String::new();
    if is_section(value) {
        write_section(value, &mut Vec::new(), &mut out)?
    } else {
        write_inline(value, &mut out)?
    }
    Ok(out)
}

/// Whether the value goes under headers: a table, or a list of nothing but tables.
fn is_section(value: &Value) -> bool {
    let is_table = |value: &Value| value.as_fields().is_some();
    is_table(value) || value.as_items().is_some_and(|items| !items.is_empty() && items.iter().all(is_table))
}

/// Writes a table under `[path]`, or each of a list of tables under `[[path]]`. The root table has no header.
fn write_section(value: &Value, path: &mut Vec<String>, out: &mut String) -> Result<(), Error> {
    if let Some(fields) = value.as_fields() {
        if !path.is_empty() {
            let _ = writeln!(out, "[{}]", path.join("."));
        }
        return write_table(fields, path, out);
    }
    let tables = value.as_items().into_iter().flat_map(|items| items.iter()).filter_map(Value::as_fields);
    for (index, fields) in tables.enumerate() {
        let _ = writeln!(out, "{}[[{}]]", if index > 0 { "\n" } else { "" }, path.join("."));
        write_table(fields, path, out)?;
    }
    Ok(())
}

/// Writes a table's plain values, and then its sections. Nulls are left out.
fn write_table(fields: &Fields, path: &mut Vec<String>, out: &mut String) -> Result<(), Error> {
    limits::check_weight(out.len())?;
    let start = out.len();
    for (name, value) in fields.iter().filter(|(_, value)| !value.is_null() && !is_section(value)) {
        write_assignment(name, value, out)?;
        out.push('\n');
    }
    for (name, value) in fields.iter().filter(|(_, value)| is_section(value)) {
        if out.len() > start {
            out.push('\n');
        }
        path.push(key_text(name));
        write_section(value, path, out)?;
        path.pop();
    }
    Ok(())
}

fn write_assignment(name: &str, value: &Value, out: &mut String) -> Result<(), Error> {
    let _ = write!(out, "{} = ", key_text(name));
    write_inline(value, out)
}

/// Writes `value` on one line.
fn write_inline(value: &Value, out: &mut String) -> Result<(), Error> {
    let separator = |index: usize| if index > 0 { ", " } else { "" };
    match value {
        Value::Null(_) | Value::Expression(_) | Value::Unknown(_) => {
            return Err(format!("{} cannot be written as TOML", value.kind()).into());
        }
        Value::Bool(_) => out.push_str(&value.to_text()?),
        Value::Number(number) => {
            let float = number.to_string().parse::<f64>().ok().filter(|float| float.is_finite());
            let float = float.ok_or("the number is too large for TOML")?;
            let _ = if float.fract() == 0.0 { write!(out, "{float:.1}") } else { write!(out, "{float}") };
        }
        Value::String(text) => out.push_str(&quoted(text)),
        Value::Tuple(items) | Value::List(items) | Value::Set(items) => {
            out.push('[');
            for (index, item) in items.iter().enumerate() {
                out.push_str(separator(index));
                write_inline(item, out)?;
            }
            out.push(']');
        }
        Value::Object(fields) | Value::Map(fields) => {
            out.push('{');
            for (index, (name, value)) in fields.iter().filter(|(_, value)| !value.is_null()).enumerate() {
                out.push_str(separator(index));
                write_assignment(name, value, out)?;
            }
            out.push('}');
        }
    }
    Ok(())
}

/// `name` as a key, in quotes if it needs them.
fn key_text(name: &str) -> String {
    let bare = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
    if bare { name.to_owned() } else { quoted(name) }
}

/// `text` as a literal string in single quotes, or in double quotes if it needs escapes.
fn quoted(text: &str) -> String {
    if !text.contains(|c: char| c == '\'' || (c.is_ascii_control() && c != '\t')) {
        return format!("'{text}'");
    }
    let mut quoted = String::from('"');
    for c in text.chars() {
        let _ = match "\"\\\x08\x0c\n\r\t".find(c) {
            Some(index) => write!(quoted, "\\{}", &"\"\\bfnrt"[index..=index]),
            None if c.is_ascii_control() => write!(quoted, "\\u{:04X}", u32::from(c)),
            None => quoted.write_char(c),
        };
    }
    quoted + "\""
}

/// Reads a TOML document into an object.
pub(super) fn decode(text: &str) -> Result<Value, CallError> {
    // The parser builds its whole tree before any limit on values applies, at up to 1 KiB for each of these signs.
    const MAX_SIGNS: usize = 1_000_000;
    let mut signs = text.bytes().filter(|byte| b",=.[{#\n".contains(byte));
    if text.len() > MAX_FILE_BYTES || signs.nth(MAX_SIGNS).is_some() {
        let limits = format!("{} MiB and {MAX_SIGNS} separators", MAX_FILE_BYTES >> 20);
        return Err(CallError::at(
            0,
            Error::limit(format!("the TOML is too large: the limits are {limits}")),
        ));
    }
    let table = DeTable::parse(text).map_err(|error| {
        encoding::invalid("TOML", text, error.span().map_or(0, |span| span.start), error.message().into())
    })?;
    to_value(&Spanned::new(table.span(), DeValue::Table(table.into_inner())), text)
}

/// Converts a parsed TOML value. `text` is the whole document, for times and for errors.
fn to_value(source: &Spanned<DeValue>, text: &str) -> Result<Value, CallError> {
    let number = |digits: Option<String>| {
        let number = digits.ok_or_else(|| "the number is not finite, or does not fit 64 bits".into());
        let number = number.and_then(|digits| Number::parse(&digits));
        number.map(Value::Number).map_err(|error| encoding::invalid("TOML", text, source.span().start, error))
    };
    match source.get_ref() {
        DeValue::String(text) => Ok(Value::string(text)),
        DeValue::Boolean(flag) => Ok((*flag).into()),
        DeValue::Integer(whole) => {
            number(i64::from_str_radix(whole.as_str(), whole.radix()).ok().map(|whole| whole.to_string()))
        }
        DeValue::Float(float) => number(
            float
                .as_str()
                .parse::<f64>()
                .ok()
                .filter(|float| float.is_finite())
                .map(|float| float.to_string()),
        ),
        DeValue::Datetime(time) => Ok(time_text(*time, &text[source.span()]).into()),
        DeValue::Array(items) => {
            items.iter().map(|item| to_value(item, text)).collect::<Result<_, _>>().map(Value::tuple)
        }
        DeValue::Table(table) => {
            let entries = table.iter().map(|(key, item)| Ok((key.get_ref().as_ref(), to_value(item, text)?)));
            entries.collect::<Result<Vec<_>, _>>().map(Value::object)
        }
    }
}

/// `time` in RFC 3339. Without a zone, the fraction of a second stays as `written`. With one, it loses trailing zeros.
fn time_text(time: Datetime, written: &str) -> String {
    let fraction: String = written
        .chars()
        .skip_while(|&c| c != '.')
        .take(10)
        .take_while(|&c| c == '.' || c.is_ascii_digit())
        .collect();
    let date = time.date.map(|date| date.to_string());
    let clock = time
        .time
        .map(|clock| format!("{:02}:{:02}:{:02}", clock.hour, clock.minute, clock.second.unwrap_or(0)));
    let local = date.into_iter().chain(clock).collect::<Vec<_>>().join("T");
    let Some(offset) = time.offset else { return local + &fraction };
    let zone = if offset == (Offset::Custom { minutes: 0 }) { Offset::Z } else { offset };
    format!("{local}{}{zone}", fraction.trim_end_matches('0').trim_end_matches('.'))
}

#[cfg(test)]
mod tests {
    use super::super::testing::json;
    use super::{decode, encode};

    #[test]
    fn plain_values_come_before_tables_and_read_back() {
        let value = json(r#"{"a": [{"x": 1}, {"t": {}}], "b c": ["it's", {"k": 0.5}], "z": true}"#);
        let text = encode(&value).unwrap();
        assert_eq!(text, "'b c' = [\"it's\", {k = 0.5}]\nz = true\n\n[[a]]\nx = 1.0\n\n[[a]]\n[a.t]\n");
        assert_eq!(decode(&text).unwrap(), value);
    }

    #[test]
    fn times_become_strings() {
        let times = decode("t = [07:32:00.100, 2024-01-02 03:04:05.50+00:00, 2024-01-02]").unwrap();
        assert_eq!(times, json(r#"{"t": ["07:32:00.100", "2024-01-02T03:04:05.5Z", "2024-01-02"]}"#));
    }

    #[test]
    fn a_table_in_a_mixed_list_at_the_top_is_written_inline() {
        assert_eq!(encode(&json(r#"[1, {"a": 2}]"#)).unwrap(), "[1.0, {a = 2.0}]");
    }

    #[test]
    fn mistakes_are_placed() {
        assert!(decode("a = 1\na = 2").unwrap_err().message.contains("line 2"));
        assert!(encode(&json(r#"{"a": [null]}"#)).is_err());
    }

    #[test]
    fn a_long_array_is_refused_before_it_is_parsed() {
        assert!(super::decode(&format!("a = [{}]", "1,".repeat(1_000_000))).unwrap_err().fatal);
    }
}
