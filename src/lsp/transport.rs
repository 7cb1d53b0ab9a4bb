//! Reads the client's messages. `lsp_server`'s own reader is not used, since it gives up at the first bad message, and
//! trusts any length.

use std::io::{self, BufRead, Read, Write};

use lsp_server::{ErrorCode, Message};
use serde_json::{Value, json};

/// The most bytes in a message. It leaves room for the largest file that terrace reads, with every byte escaped.
const MAX_MESSAGE: u64 = 128 << 20;
/// The most JSON values in a message. Each takes up to a hundred times its text in memory.
const MAX_VALUES: usize = 500_000;

/// The error response to a message that cannot be read.
pub(super) struct MalformedMessage(Value);

impl MalformedMessage {
    fn new(id: Value, code: ErrorCode, message: impl ToString) -> Self {
        let error = json!({ "code": code as i32, "message": message.to_string() });
        Self(json!({ "jsonrpc": "2.0", "id": id, "error": error }))
    }

    pub fn write(&self, output: &mut impl Write) -> io::Result<()> {
        let text = self.0.to_string();
        write!(output, "Content-Length: {}\r\n\r\n{text}", text.len())?;
        output.flush()
    }
}

/// Reads the next message, or returns `None` at the end of the input. Whatever comes before the next `Content-Length`
/// is skipped.
pub(super) fn read(input: &mut impl BufRead) -> Option<Result<Message, MalformedMessage>> {
    let mut line = Vec::new();
    let mut length = None;
    let length = loop {
        line.clear();
        if input.take(MAX_MESSAGE).read_until(b'\n', &mut line).ok()? == 0 {
            return None;
        }
        let header = String::from_utf8_lossy(&line).to_ascii_lowercase();
        match (header.rsplit_once("content-length:"), length) {
            (Some((_, number)), _) => length = Some(number.trim().parse::<u64>().ok()),
            (None, Some(length)) if header.trim().is_empty() => break length,
            _ => {}
        }
    };
    let Some(length) = length.filter(|length| *length <= MAX_MESSAGE) else {
        let message = format!("Content-Length must be a number of at most {MAX_MESSAGE}");
        return Some(Err(MalformedMessage::new(Value::Null, ErrorCode::ParseError, message)));
    };
    let mut body = Vec::new();
    input.take(length).read_to_end(&mut body).ok()?;
    Some(parse(&body))
}

/// About how many values a JSON text has: the commas and opening brackets outside its strings.
fn count_values(json: &[u8]) -> usize {
    let mut count = 0;
    let mut is_in_string = false;
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => _ = bytes.next(),
            b',' | b'[' | b'{' if !is_in_string => count += 1,
            _ => {}
        }
        if count > MAX_VALUES {
            break;
        }
    }
    count
}

fn parse(body: &[u8]) -> Result<Message, MalformedMessage> {
    if count_values(body) > MAX_VALUES {
        let message = format!("a message may have at most {MAX_VALUES} values");
        return Err(MalformedMessage::new(Value::Null, ErrorCode::ParseError, message));
    }

    let json: Value = serde_json::from_slice(body)
        .map_err(|cause| MalformedMessage::new(Value::Null, ErrorCode::ParseError, cause))?;
    let id = json.get("id").cloned().unwrap_or_default();
    match serde_json::from_value(json) {
        // With an id that cannot be read, a request looks like a notification.
        Ok(message) if id.is_null() || !matches!(message, Message::Notification(_)) => Ok(message),
        _ => Err(MalformedMessage::new(
            id,
            ErrorCode::InvalidRequest,
            "this is no request, response or notification",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_limited_and_the_text_of_a_document_is_not() {
        let message =
            |params: Value| json!({ "jsonrpc": "2.0", "method": "x", "params": params }).to_string();
        assert!(parse(message(json!(["\"{,".repeat(MAX_VALUES)])).as_bytes()).is_ok());
        assert!(parse(message(json!(vec![0; MAX_VALUES + 1])).as_bytes()).is_err());
    }
}
