//! `tm_yamlencode` and `tm_yamldecode`.

use super::time::Time;
use super::{CallError, encoding};
use crate::language::value::yaml::{self, Content, Node, Output, ParseError, Style};
use crate::language::value::{Error, Number, Value};

/// Writes `value` as a YAML document, with the same bytes as cty.
pub(super) fn encode(value: &Value) -> Result<String, Error> {
    let emitted = yaml::emit(&to_output(value)?)?;
    Ok(emitted.text + if emitted.open_ended { "...\n" } else { "" })
}

/// Converts `value` to the tree that the emitter writes.
fn to_output(value: &Value) -> Result<Output<'_>, Error> {
    Ok(match value {
        Value::Null(_) => Output::Verbatim("null".into()),
        Value::Bool(_) | Value::Number(_) => Output::Verbatim(value.to_text()?.to_string().into()),
        Value::String(text) => Output::Text(text),
        Value::Tuple(items) | Value::List(items) | Value::Set(items) => {
            Output::Sequence(items.iter().map(to_output).collect::<Result<_, _>>()?)
        }
        Value::Object(fields) | Value::Map(fields) => Output::Mapping(
            fields
                .iter()
                .map(|(key, value)| Ok((Output::Text(key), to_output(value)?)))
                .collect::<Result<_, Error>>()?,
        ),
        Value::Expression(_) | Value::Unknown(_) => {
            return Err(format!("{} cannot be written as YAML", value.kind()).into());
        }
    })
}

/// Reads a text that holds exactly one YAML document.
pub(super) fn decode(text: &str) -> Result<Value, CallError> {
    let value = yaml::parse(text).and_then(|documents| match &documents[..] {
        [] => Err(ParseError { error: "there is no document".into(), offset: 0 }),
        [document] => to_value(document),
        [_, second, ..] => Err(error_at(second, "only one document is allowed")),
    });
    value.map_err(|ParseError { error, offset }| encoding::invalid("YAML", text, offset, error))
}

fn error_at(node: &Node, error: impl Into<Error>) -> ParseError {
    ParseError { error: error.into(), offset: node.span.start }
}

/// Converts a parsed node as cty does: a sequence to a tuple, and a mapping to an object.
fn to_value(node: &Node) -> Result<Value, ParseError> {
    match (&node.content, node.tag.as_deref()) {
        (Content::Scalar(text, Style::Block), None) => {
            // cty reads even a block as a number or bool, and then turns that back into text.
            let read = scalar_value(text, Style::Block, None).ok().filter(|read| !read.is_null());
            Ok(read.and_then(|read| read.to_text().ok()).map_or_else(|| Value::string(text), Value::String))
        }
        (Content::Scalar(text, style), tag) => {
            scalar_value(text, *style, tag).map_err(|error| error_at(node, error))
        }
        (Content::Sequence(items), None | Some("!!seq")) => {
            Ok(Value::tuple(items.iter().map(|item| to_value(item)).collect::<Result<_, _>>()?))
        }
        (Content::Mapping(pairs), None | Some("!!map")) => {
            let mut entries = Vec::with_capacity(pairs.len());
            for (key, item) in pairs {
                let item = to_value(item)?;
                // Unlike the standard, a merge overrides the keys before it, and takes only one mapping.
                if key.tag.is_none() && matches!(&key.content, Content::Scalar(text, _) if text == "<<") {
                    entries.extend_from_slice(
                        item.as_fields().ok_or_else(|| error_at(key, "`<<` can merge only a mapping"))?,
                    );
                } else {
                    entries.push((
                        to_value(key)?.to_text().map_err(|error| error_at(key, error.within("key")))?,
                        item,
                    ));
                }
            }
            Ok(Value::object(entries))
        }
        (_, Some(tag)) => Err(error_at(node, format!("the tag `{tag}` is not supported here"))),
    }
}

/// The value of a scalar. Text that looks like a null, a bool, a time or a number is read as one, even under the tag of
/// another of these.
fn scalar_value(text: &str, style: Style, tag: Option<&str>) -> Result<Value, Error> {
    let misfit = || Error::from(format!("{text:?} is not a valid {}", tag.unwrap_or("number")));
    match tag {
        Some("!!str") => return Ok(text.into()),
        Some("!!binary") => return encoding::from_base64(text).map(|_| text.into()),
        None | Some("!!null" | "!!bool" | "!!int" | "!!float" | "!!timestamp") => {}
        Some(tag) => return Err(format!("the tag `{tag}` is not supported").into()),
    }
    if style == Style::Quoted {
        return Ok(text.into());
    }
    if yaml::is_null(text) {
        return Ok(Value::NULL);
    }
    if let Some(value) = yaml::boolean(text) {
        return Ok(value.into());
    }
    if let Some(infinity) = yaml::infinity(text) {
        return Ok(Number::from_f64(infinity)?.into());
    }
    if matches!(tag, None | Some("!!timestamp"))
        && let Some(time) = Time::parse_yaml(text)
    {
        return Ok(time.to_rfc3339().into());
    }
    let is_prefixed = |prefix, radix| {
        text.strip_prefix(prefix)
            .is_some_and(|digits: &str| !digits.is_empty() && digits.chars().all(|c| c.is_digit(radix)))
    };
    if yaml::is_decimal(text)
        || is_prefixed("0x", 16)
        || is_prefixed("0o", 8)
        || matches!(tag, Some("!!int" | "!!float"))
    {
        return parse_number(&text.replace('_', ""))?.ok_or_else(misfit);
    }
    match tag {
        None if yaml::is_nan(text) => Err("NaN is not supported".into()),
        None => Ok(text.into()),
        Some("!!null") => Ok(Value::NULL),
        Some(_) => Err(misfit()),
    }
}

/// Reads a decimal number, or an integer with `0x`, `0o` or `0b`. `None` if `text` is neither.
fn parse_number(text: &str) -> Result<Option<Value>, Error> {
    match Number::parse(text) {
        Ok(number) => return Ok(Some(number.into())),
        Err(error) if error.fatal => return Err(error),
        Err(_) => {}
    }
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text).to_ascii_lowercase();
    let mut prefixes = [("0x", 16), ("0o", 8), ("0b", 2)].into_iter();
    let size =
        prefixes.find_map(|(prefix, radix)| u64::from_str_radix(unsigned.strip_prefix(prefix)?, radix).ok());
    let signed = size.map(|size| i128::from(size) * if text.starts_with('-') { -1 } else { 1 });
    signed.map(|value| Number::from_integer(value.into()).map(Value::Number)).transpose()
}

#[cfg(test)]
mod tests {
    use super::super::testing::{check, json};
    use super::{decode, encode};
    use crate::language::value::Value;

    #[test]
    fn the_layout_is_libyamls() {
        let value = json(r#"{"a": [{"b": "x\ny\n", "c": []}, [1, null]], "d": "tab\t"}"#);
        let expected = "\"a\":\n- \"b\": |\n    x\n    y\n  \"c\": []\n- - 1\n  - null\n\"d\": \"tab\\t\"\n";
        assert_eq!(encode(&value).unwrap(), expected);
        assert_eq!(encode(&json("1")).unwrap(), "1\n...\n");
    }

    #[test]
    fn any_string_reads_back() {
        let pieces =
            ["a", " ", "\n", "\"", "\\", "\t", "é", "😀", "#", ": ", "word word word word word word "];
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..500 {
            let text: String =
                (0..random.usize(..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let value = Value::object([(text.as_str(), Value::tuple(vec![text.as_str().into()]))]);
            assert_eq!(decode(&encode(&value).unwrap()).unwrap(), value);
        }
    }

    #[test]
    fn scalars_are_read_as_cty_reads_them() {
        check(
            "tm_yamldecode",
            r#"["[y, ~, 010, 0x1f, 1_0, '1', 2001-2-3]"]"#,
            r#"[true,null,10,31,"1_0","1","2001-02-03T00:00:00Z"]"#,
        );
        check("tm_yamldecode", r#"["a: &a {x: 1}\nb: {x: 2, <<: *a}"]"#, r#"{"a":{"x":1},"b":{"x":1}}"#);
        check("tm_yamldecode", r#"["a: 1\nb: !Ref x"]"#, "error: line 2: the tag `!Ref`");
    }

    #[test]
    fn bombs_are_refused() {
        let levels = (1..40).map(|level| format!("k{level}: &a{level} [*a{0}, *a{0}]\\n", level - 1));
        check(
            "tm_yamldecode",
            &format!(r#"["k: &a0 x\n{}"]"#, levels.collect::<String>()),
            "fatal: too large",
        );
        check("tm_yamldecode", &format!(r#"["{}"]"#, "[".repeat(100_000)), "fatal: limit");
    }
}
