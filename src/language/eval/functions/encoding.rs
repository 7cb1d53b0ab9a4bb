//! The functions that encode and decode data formats.

use std::fmt::Write;
use std::io::Read;

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};

use super::charset::Charset;
use super::{Args, Builtin, CallError, CallResult, Param, csv, gzip, json, toml, yaml};
use crate::language::value::{Error, Value, limits};

const TEXT: &[Param] = &[Param::string("text")];
const VALUE: &[Param] = &[Param::any("value").nullable()];
const TEXT_AND_ENCODING: &[Param] = &[Param::string("text"), Param::string("encoding")];

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::pure("tm_base64decode", TEXT, "Decodes Base64 that holds UTF-8 text.", |args| {
        utf8(base64_argument(args)?)
    }),
    Builtin::pure("tm_base64encode", TEXT, "Encodes text as Base64.", |args| {
        Ok(to_base64(args.str(0).as_bytes()).into())
    }),
    Builtin::pure("tm_base64gunzip", TEXT, "Undoes `tm_base64gzip`.", gunzip),
    Builtin::pure("tm_base64gzip", TEXT, "Compresses text with gzip, and encodes that as Base64.", |args| {
        Ok(to_base64(&gzip::compress(args.str(0).as_bytes())).into())
    }),
    Builtin::pure("tm_csvdecode", TEXT, "Reads CSV with a header line into a list of objects.", |args| {
        csv::decode(args.str(0))
    }),
    Builtin::pure("tm_jsondecode", TEXT, "Reads JSON.", |args| json::decode(args.str(0))),
    Builtin::pure("tm_jsonencode", VALUE, "Writes compact JSON with sorted keys.", |args| {
        encoded_result(args[0].to_json())
    }),
    Builtin::pure(
        "tm_textdecodebase64",
        TEXT_AND_ENCODING,
        "Decodes Base64 that holds text in an encoding such as `UTF-16LE`.",
        |args| {
            let text = charset(args)?.decode(&base64_argument(args)?);
            Ok(text
                .ok_or_else(|| CallError::at(0, format!("the bytes are not valid {}", args.str(1))))?
                .into())
        },
    ),
    Builtin::pure(
        "tm_textencodebase64",
        TEXT_AND_ENCODING,
        "Converts text to an encoding such as `UTF-16LE`, and encodes that as Base64.",
        |args| {
            let bytes = charset(args)?.encode(args.str(0));
            Ok(to_base64(
                &bytes.ok_or_else(|| CallError::at(0, format!("{} cannot hold this text", args.str(1))))?,
            )
            .into())
        },
    ),
    Builtin::pure("tm_tomldecode", TEXT, "Reads TOML. Needs the experiment `toml-functions`.", |args| {
        require_toml(args)?;
        toml::decode(args.str(0))
    }),
    Builtin::pure(
        "tm_tomlencode",
        &[Param::any("value")],
        "Writes TOML, with every number as a float. Needs the experiment `toml-functions`.",
        |args| {
            require_toml(args)?;
            encoded_result(toml::encode(&args[0]))
        },
    ),
    Builtin::pure("tm_urldecode", TEXT, "Undoes `tm_urlencode`.", url_decode),
    Builtin::pure("tm_urlencode", TEXT, "Escapes text for a URL's query string.", |args| {
        Ok(url_encode(args.str(0)).into())
    }),
    Builtin::pure("tm_yamldecode", TEXT, "Reads one YAML document.", |args| yaml::decode(args.str(0))),
    Builtin::pure("tm_yamlencode", VALUE, "Writes YAML with sorted keys and quoted strings.", |args| {
        encoded_result(yaml::encode(&args[0]))
    }),
];

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);

pub(super) fn to_base64(bytes: &[u8]) -> String {
    BASE64.encode(bytes)
}

/// Decodes Base64. Line breaks are ignored, as in Go.
pub(super) fn from_base64(text: &str) -> Result<Vec<u8>, Error> {
    BASE64.decode(text.replace(['\r', '\n'], "")).map_err(|_| "the text is not valid Base64".into())
}

/// The bytes that the first argument holds in Base64.
pub(super) fn base64_argument(args: &Args) -> CallResult<Vec<u8>> {
    from_base64(args.str(0)).map_err(|error| CallError::at(0, error))
}

/// The string of decoded `bytes`. Fails, at the first argument, unless they are UTF-8.
pub(super) fn utf8(bytes: Vec<u8>) -> CallResult {
    String::from_utf8(bytes)
        .map(Value::from)
        .map_err(|_| CallError::at(0, "the decoded bytes are not UTF-8 text"))
}

/// The error for a first argument that is malformed at byte `offset`.
pub(super) fn invalid(format: &str, text: &str, offset: usize, error: Error) -> CallError {
    let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
    CallError::at(0, error.within(format_args!("invalid {format} on line {line}")))
}

/// The text of an encoder as a function's result, with an error pointed at the first argument.
fn encoded_result(text: Result<String, Error>) -> CallResult {
    text.map(Value::from).map_err(|error| CallError::at(0, error))
}

/// The character encoding that the second argument names.
fn charset(args: &Args) -> CallResult<Charset> {
    Charset::named(args.str(1)).map_err(|error| CallError::at(1, error))
}

/// Fails unless the experiment `toml-functions` is enabled.
fn require_toml(args: &Args) -> CallResult<()> {
    if args.host.world()?.experiment_enabled("toml-functions") {
        return Ok(());
    }
    Err("this function needs `experiments = [\"toml-functions\"]` in `terramate.config`".into())
}

/// Implements `tm_base64gunzip`.
fn gunzip(args: &Args) -> CallResult {
    let compressed = base64_argument(args)?;
    let mut bytes = Vec::new();
    let mut reader = flate2::read::MultiGzDecoder::new(&compressed[..]).take(limits::MAX_WEIGHT as u64 + 1);
    reader
        .read_to_end(&mut bytes)
        .map_err(|error| CallError::at(0, format!("the data is not valid gzip: {error}")))?;
    limits::check_weight(bytes.len())?;
    utf8(bytes)
}

/// Escapes `text` as Go's `url.QueryEscape` does.
fn url_encode(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for byte in text.bytes() {
        let _ = match byte {
            b' ' => out.write_char('+'),
            _ if byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) => out.write_char(byte.into()),
            _ => write!(out, "%{byte:02X}"),
        };
    }
    out
}

/// Implements `tm_urldecode`.
fn url_decode(args: &Args) -> CallResult {
    let mut input = args.str(0).bytes();
    let mut bytes = Vec::new();
    while let Some(byte) = input.next() {
        let mut digit = || {
            let digit = input.next().and_then(|digit| char::from(digit).to_digit(16));
            digit
                .map(|digit| digit as u8)
                .ok_or_else(|| CallError::at(0, "a `%` must be followed by two hex digits"))
        };
        bytes.push(match byte {
            b'+' => b' ',
            b'%' => digit()? << 4 | digit()?,
            _ => byte,
        });
    }
    utf8(bytes)
}

#[cfg(test)]
mod tests {
    use super::super::testing::check;

    #[test]
    fn base64_and_urls() {
        check("tm_base64decode", r#"["aG\nl="]"#, r#""hi""#);
        check("tm_base64decode", r#"["aGk"]"#, "error: not valid Base64");
        check("tm_base64decode", r#"["/w=="]"#, "error: not UTF-8");
        check("tm_urlencode", r#"["a b~*é"]"#, r#""a+b~%2A%C3%A9""#);
        check("tm_urldecode", r#"["a+%c3%A9"]"#, r#""a é""#);
        check("tm_urldecode", r#"["%ff"]"#, "error: not UTF-8");
        check("tm_urldecode", r#"["%4"]"#, "error: two hex digits");
    }

    #[test]
    fn encodings_have_their_iana_meaning() {
        check("tm_textencodebase64", r#"["hi", "UTF-16LE"]"#, r#""aABpAA==""#);
        check("tm_textencodebase64", r#"["€", "ISO-8859-1"]"#, "error: cannot hold");
        check("tm_textdecodebase64", r#"["gA==", "windows-1252"]"#, r#""€""#);
        check("tm_textdecodebase64", r#"["//5oAA==", "UTF-16"]"#, r#""h""#);
        check("tm_textdecodebase64", r#"["gQ==", "windows-1252"]"#, "error: not valid windows-1252");
        check("tm_textencodebase64", r#"["", "UTF-16"]"#, r#""/v8=""#);
        check("tm_textencodebase64", r#"["a", "utf8"]"#, "error: not the IANA name");
        check("tm_textencodebase64", r#"["a", "IBM437"]"#, "fatal: supported encoding");
    }
}
