//! Users' text, made safe to print.
//!
//! It must not steer a terminal, turn the text around it, or be taken for a command by a CI runner.

use std::borrow::Cow;

/// `text` as one line, with each character that would not stay text written as an escape.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    let is_plain = |byte: u8| matches!(byte, b' '..=b'~') && byte != b'#';
    if text.bytes().all(is_plain) && !starts_command(text) {
        return Cow::Borrowed(text);
    }
    escaped(text, is_steering).into()
}

/// The same for text of several lines, which keeps its line breaks and tabs.
pub(crate) fn printable_lines(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        let content = line.strip_suffix("\r\n").or_else(|| line.strip_suffix('\n')).unwrap_or(line);
        shown += &escaped(content, |character| character != '\t' && is_steering(character));
        shown += &line[content.len()..];
    }
    shown
}

/// Whether a character controls a terminal, breaks a line, or sets the direction of writing.
pub(crate) fn is_steering(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
        )
}

/// GitHub's runner obeys a line that starts with `::` after any white space.
fn starts_command(line: &str) -> bool {
    line.trim_start().strip_prefix("::").is_some_and(|rest| rest.contains("::"))
}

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
    // GitHub's older form and Azure's count anywhere in a line, as TeamCity's does.
    if shown.contains("##") {
        for command in ["##[", "##vso[", "##teamcity["] {
            shown = shown.replace(command, &command.replace('[', "\\u{5b}"));
        }
    }
    shown
}
