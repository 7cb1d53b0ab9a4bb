//! Reads CSV for `tm_csvdecode`. The `csv` crate is not used, since it accepts the stray quotes that Go refuses.

use std::sync::Arc;

use super::{CallError, encoding};
use crate::language::value::{Error, Type, Value, limits};

/// Reads CSV with a header line into a list of objects.
pub(super) fn decode(text: &str) -> Result<Value, CallError> {
    let text = text.strip_suffix('\r').unwrap_or(text).replace("\r\n", "\n");
    let mut rest = text.as_str();
    read_table(&mut rest).map_err(|error| encoding::invalid("CSV", &text, text.len() - rest.len(), error))
}

/// Reads the header and all records. After an error, `rest` starts where it arose.
fn read_table(rest: &mut &str) -> Result<Value, Error> {
    let header = read_record(rest)?.ok_or("the header line is missing")?;
    let names: Vec<Arc<str>> = header.into_iter().map(Arc::from).collect();
    let blank_row = Value::object(names.iter().map(|name| (name.clone(), Value::Null(Type::String))));
    if blank_row.element_count() != Some(names.len()) {
        return Err("two columns have the same name".into());
    }
    let mut rows = Vec::new();
    let mut weight = 0;
    while let Some(fields) = read_record(rest)? {
        if fields.len() != names.len() {
            return Err(format!("there are {} fields, but {} columns", fields.len(), names.len()).into());
        }
        let row = Value::object(names.iter().cloned().zip(fields.into_iter().map(Value::from)));
        weight += row.weight();
        limits::check_weight(weight)?;
        rows.push(row);
    }
    Ok(Value::list(blank_row.ty(), rows))
}

/// Reads the fields of the next record, after any empty lines. `None` at the end of the text.
fn read_record(rest: &mut &str) -> Result<Option<Vec<String>>, Error> {
    *rest = rest.trim_start_matches('\n');
    if rest.is_empty() {
        return Ok(None);
    }
    let mut fields = vec![read_field(rest)?];
    while let Some(after) = rest.strip_prefix(',') {
        *rest = after;
        fields.push(read_field(rest)?);
        limits::check_count(fields.len())?;
    }
    if rest.is_empty() || rest.starts_with('\n') {
        Ok(Some(fields))
    } else {
        Err("a quote is out of place".into())
    }
}

/// Reads one field, with or without quotes.
fn read_field(rest: &mut &str) -> Result<String, Error> {
    if !rest.starts_with('"') {
        let (plain, after) = rest.split_at(rest.find([',', '\n', '"']).unwrap_or(rest.len()));
        *rest = after;
        return Ok(plain.to_owned());
    }
    // Two quotes in a row stand for one, so the field is a run of quoted parts.
    let mut parts = Vec::new();
    while let Some(inside) = rest.strip_prefix('"') {
        let (part, after) = inside.split_once('"').ok_or("a quote is never closed")?;
        *rest = after;
        parts.push(part);
    }
    Ok(parts.join("\""))
}

#[cfg(test)]
mod tests {
    use super::decode;

    #[test]
    fn quotes_and_blank_lines() {
        let rows = decode("b,a\r\n\r\n\"x,\"\"y\"\"\n\",\n").unwrap();
        assert_eq!(rows.to_json().unwrap(), r#"[{"a":"","b":"x,\"y\"\n"}]"#);
        for (text, part) in
            [("a\nx\"y", "line 2: a quote"), ("a,b\n1", "1 fields"), ("a,a", "same name"), ("", "header")]
        {
            assert!(decode(text).unwrap_err().message.contains(part), "{text}");
        }
    }
}
