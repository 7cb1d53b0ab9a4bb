//! Reads JSON for `tm_jsondecode`. `serde_json` would round long numbers and refuse lone surrogates.

use std::sync::Arc;

use super::{CallError, encoding};
use crate::language::value::{Error, Number, Value, limits};

/// Reads one JSON value. Arrays become tuples.
pub(super) fn decode(text: &str) -> Result<Value, CallError> {
    let mut reader = JsonReader { rest: text, weight: 0 };
    reader.document().map_err(|error| encoding::invalid("JSON", text, text.len() - reader.rest.len(), error))
}

/// A recursive descent parser, which consumes `rest`.
struct JsonReader<'a> {
    rest: &'a str,
    /// The weight of the values read so far.
    weight: usize,
}

impl JsonReader<'_> {
    /// Reads one value, and checks that the text ends after it.
    fn document(&mut self) -> Result<Value, Error> {
        let value = self.value(0)?;
        self.skip_space();
        // cty takes a stray closing bracket for the end, so documents that have one are in use.
        if self.rest.is_empty() || self.rest.starts_with([']', '}']) {
            Ok(value)
        } else {
            Err(self.expected("the end"))
        }
    }

    fn skip_space(&mut self) {
        self.rest = self.rest.trim_start_matches([' ', '\t', '\r', '\n']);
    }

    /// Consumes white space, and then `token` if it comes next. Returns whether it did.
    fn skip(&mut self, token: &str) -> bool {
        self.skip_space();
        let Some(rest) = self.rest.strip_prefix(token) else { return false };
        self.rest = rest;
        true
    }

    /// Consumes `token`, or fails with an error that asks for `description`.
    fn expect(&mut self, token: &str, description: &str) -> Result<(), Error> {
        if self.skip(token) { Ok(()) } else { Err(self.expected(description)) }
    }

    /// The error for finding something else where `wanted` should come.
    fn expected(&self, wanted: &str) -> Error {
        let found = self.rest.chars().next().map_or("the end".to_owned(), |c| format!("{c:?}"));
        format!("expected {wanted}, but found {found}").into()
    }

    /// Reads a value that is nested in `depth` arrays and objects.
    fn value(&mut self, depth: usize) -> Result<Value, Error> {
        limits::check_depth(depth)?;
        let value = match () {
            () if self.skip("[") => Value::tuple(self.separated("]", |reader| reader.value(depth + 1))?),
            () if self.skip("{") => object(self.separated("}", |reader| reader.entry(depth + 1))?)?,
            () if self.skip("\"") => self.string()?.into(),
            () if self.skip("true") => true.into(),
            () if self.skip("false") => false.into(),
            () if self.skip("null") => Value::NULL,
            () => self.number()?.into(),
        };
        self.weight += if value.depth() == 0 { value.weight() } else { limits::ELEMENT_WEIGHT };
        limits::check_weight(self.weight)?;
        Ok(value)
    }

    /// Reads items with commas between them, each with `read`, up to and including the bracket `end`.
    fn separated<T>(
        &mut self,
        end: &str,
        read: impl Fn(&mut Self) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let mut items = Vec::new();
        while !self.skip(end) {
            if !items.is_empty() {
                self.expect(",", "a comma or a closing bracket")?;
            }
            items.push(read(self)?);
        }
        Ok(items)
    }

    /// Reads one `"key": value` of an object.
    fn entry(&mut self, depth: usize) -> Result<(Arc<str>, Value), Error> {
        self.expect("\"", "a key in quotes")?;
        let key = self.string()?;
        self.expect(":", "a colon")?;
        Ok((key.into(), self.value(depth)?))
    }

    /// Reads a number in JSON's syntax, with all its digits.
    fn number(&mut self) -> Result<Number, Error> {
        let end =
            self.rest.find(|c: char| !c.is_ascii_digit() && !"+-.eE".contains(c)).unwrap_or(self.rest.len());
        let (text, rest) = self.rest.split_at(end);
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let digit_follows = |text: &str| text.starts_with(|c: char| c.is_ascii_digit());
        let leading_zero = unsigned.strip_prefix('0').is_some_and(digit_follows);
        if !digit_follows(unsigned)
            || leading_zero
            || unsigned.split_once('.').is_some_and(|(_, after)| !digit_follows(after))
        {
            return Err(self.expected("a value"));
        }
        let number = Number::parse(text)?;
        self.rest = rest;
        Ok(number)
    }

    /// Reads what follows an opening quote.
    fn string(&mut self) -> Result<String, Error> {
        let mut out = String::new();
        loop {
            let end = self.rest.find(|c| matches!(c, '"' | '\\' | '\0'..='\x1f')).unwrap_or(self.rest.len());
            out.push_str(&self.rest[..end]);
            self.rest = &self.rest[end..];
            match self.rest.as_bytes() {
                [b'"', ..] => {
                    self.rest = &self.rest[1..];
                    return Ok(out);
                }
                [b'\\', b'u', ..] => out.push_str(&self.utf16_escapes()?),
                [b'\\', letter, ..] => {
                    let index =
                        br#""\/bfnrt"#.iter().position(|known| known == letter).ok_or("invalid escape")?;
                    out.push(char::from(b"\"\\/\x08\x0c\n\r\t"[index]));
                    self.rest = &self.rest[2..];
                }
                _ => return Err(self.expected("a closing quote")),
            }
        }
    }

    /// Reads consecutive `\uXXXX` escapes. A lone surrogate becomes U+FFFD.
    fn utf16_escapes(&mut self) -> Result<String, Error> {
        let mut units = Vec::new();
        while let Some(after) = self.rest.strip_prefix("\\u") {
            let digits = after.get(..4).filter(|digits| !digits.starts_with('+'));
            units.push(
                digits
                    .and_then(|digits| u16::from_str_radix(digits, 16).ok())
                    .ok_or(r"`\u` needs four hex digits")?,
            );
            self.rest = &after[4..];
        }
        Ok(String::from_utf16_lossy(&units))
    }
}

/// The object of `entries`. As in cty, a repeated key overrides the earlier one only if their values have one type.
fn object(mut entries: Vec<(Arc<str>, Value)>) -> Result<Value, Error> {
    entries.sort_by(|a, b| a.0.cmp(&b.0));
    match entries.windows(2).find(|pair| pair[0].0 == pair[1].0 && pair[0].1.ty() != pair[1].1.ty()) {
        Some(pair) => Err(format!("the key {:?} is repeated", pair[0].0).into()),
        None => Ok(Value::object(entries)),
    }
}

#[cfg(test)]
mod tests {
    use super::decode;

    #[test]
    fn numbers_and_escapes_are_exact() {
        let text =
            r#" [18446744073709551617, -0.10e1, "\ud83d\ude00\ud83d\/<", {"b": 1, "a": null, "b": 2}] "#;
        let expected = "[18446744073709551617,-1,\"😀\u{fffd}/\\u003c\",{\"a\":null,\"b\":2}]";
        assert_eq!(decode(text).unwrap().to_json().unwrap(), expected);
    }

    #[test]
    fn it_accepts_what_serde_accepts_up_to_a_stray_bracket() {
        let pieces =
            ["[", "]", "{", "}", ",", ":", "\"a\"", "\"", "\\", "0", "1", "-", ".", "e", " ", "null", "\n"];
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..20_000 {
            let text: String = (0..random.usize(..6)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let mut stream = serde_json::Deserializer::from_str(&text).into_iter::<serde_json::Value>();
            let has_value = stream.next().is_some_and(|value| value.is_ok());
            let ends =
                matches!(text[stream.byte_offset()..].trim_start().chars().next(), None | Some(']' | '}'));
            assert_eq!(decode(&text).is_ok(), has_value && ends, "{text}");
        }
    }

    #[test]
    fn deep_nesting_is_refused() {
        assert!(decode(&"[".repeat(100_000)).unwrap_err().fatal);
    }
}
