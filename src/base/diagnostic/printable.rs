//! Makes users' text safe to print.
//!
//! Printed text must not control a terminal, change the direction of the text around it, or be taken for a command by a
//! CI runner.

use std::borrow::Cow;

/// The prefixes that start a CI command anywhere in a line if a `[` follows: GitHub's older form, Azure's and
/// TeamCity's.
const COMMANDS: [&str; 3] = ["##", "##vso", "##teamcity"];

/// Makes `text` one line that is safe to print, by writing each unsafe character as an escape.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    if is_plain(text) && !text.contains('\n') && !starts_command(text) {
        return Cow::Borrowed(text);
    }
    escaped(text, is_unsafe_to_print).into()
}

/// Like [`printable`], but keeps line breaks and tabs.
pub(crate) fn printable_lines(text: &str) -> String {
    escaped_lines(text, |character| character != '\t' && is_unsafe_to_print(character))
}

/// Like [`printable_lines`], but keeps ASCII control characters, which are terrace's own colour codes. The caller must
/// have dealt with those in the user's text.
pub(super) fn printable_with_colours(text: &str) -> String {
    escaped_lines(text, |character| !character.is_ascii() && is_unsafe_to_print(character))
}

/// Makes JSON safe to print, by writing each unsafe character as a JSON escape. The value stays the same.
pub(crate) fn printable_json(json: String) -> String {
    if is_plain(&json) {
        return json;
    }
    let mut shown = String::with_capacity(json.len());
    for character in json.chars() {
        // JSON has these only in its strings, since a line break is the one control character between them.
        let is_command = character == '[' && COMMANDS.iter().any(|command| shown.ends_with(command));
        if is_command || character != '\n' && is_unsafe_to_print(character) {
            shown += &format!("\\u{:04x}", u32::from(character));
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Whether `text` is printable ASCII and line breaks, with no `##`. This quick test holds for nearly all text.
fn is_plain(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n')) && !text.contains("##")
}

/// Applies [`escaped`] to each line of `text`, and keeps the line ends.
fn escaped_lines(text: &str, needs_escape: fn(char) -> bool) -> String {
    if is_plain(text) && !text.contains("::") {
        return text.to_owned();
    }
    let mut shown = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        let content = line.strip_suffix("\r\n").or_else(|| line.strip_suffix('\n')).unwrap_or(line);
        shown += &escaped(content, needs_escape);
        shown += &line[content.len()..];
    }
    shown
}

/// Whether a character controls a terminal, breaks a line, or sets the direction of writing.
fn is_unsafe_to_print(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
        )
}

/// Whether GitHub's runner would take `line` for a command, as it does if `::` follows any white space.
fn starts_command(line: &str) -> bool {
    line.trim_start().strip_prefix("::").is_some_and(|rest| rest.contains("::"))
}

/// The `line` with an escape for each character that `needs_escape`, and for one character of each CI command.
fn escaped(line: &str, needs_escape: impl Fn(char) -> bool) -> String {
    let mut shown = String::with_capacity(line.len());
    for character in line.chars() {
        if needs_escape(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    if starts_command(&shown) {
        shown = shown.replacen("::", "\\u{3a}:", 1);
    }
    if shown.contains("##") {
        for command in COMMANDS {
            shown = shown.replace(&format!("{command}["), &format!("{command}\\u{{5b}}"));
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_steers_a_terminal_or_a_runner() {
        assert_eq!(printable("a\u{1b}[2J\u{202e}b\nc"), r"a\u{1b}[2J\u{202e}b\nc");
        assert_eq!(
            printable("x ##[add-mask]y ##vso[task.complete]"),
            r"x ##\u{5b}add-mask]y ##vso\u{5b}task.complete]"
        );
        assert_eq!(
            printable_lines("a\tb\r\n \t::stop-commands::x\r::c::d\n"),
            "a\tb\r\n \t\\u{3a}:stop-commands::x\\r::c::d\n"
        );
    }

    #[test]
    fn ordinary_text_is_left_alone() {
        for text in ["::/0", "arn:aws:iam::1:root", "## Heading [link]", "größe 日本語"] {
            assert_eq!(printable(text), text);
            assert_eq!(printable_lines(text), text);
        }
    }

    #[test]
    fn json_keeps_its_meaning() {
        let value = serde_json::json!({ "a\u{202e}": ["##[add-mask]x", "\u{9b}2J\u{7f}"] });
        let shown = printable_json(serde_json::to_string_pretty(&value).unwrap());
        assert!(shown.is_ascii() && !shown.contains("##[") && !shown.contains('\u{7f}'), "{shown}");
        assert_eq!(serde_json::from_str::<serde_json::Value>(&shown).unwrap(), value);
    }
}
