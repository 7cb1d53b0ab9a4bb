//! Writes YAML in block style, laid out as libyaml does.

use std::borrow::Cow;

use crate::language::value::{Error, limits};

const INDENT: usize = 2;
const FOLD_AFTER_COLUMN: usize = 80;
const MAX_INLINE_KEY: usize = 128;

/// A tree to write as YAML.
pub(crate) enum Output<'a> {
    /// A scalar that is written as it is. The caller knows that it reads back as what it means.
    Verbatim(Cow<'a, str>),
    /// A string: a `|` block if it has several lines and that can hold it, else in double quotes.
    Text(&'a str),
    /// A string that looks like no other type: without quotes if possible, else in single quotes, else as `Text`.
    Bare(&'a str),
    Sequence(Vec<Output<'a>>),
    Mapping(Vec<(Output<'a>, Output<'a>)>),
}

/// A written YAML document.
pub(crate) struct Emitted {
    pub(crate) text: String,
    /// Whether the last scalar could seem to go on, so that libyaml would end the document with `...`.
    pub(crate) open_ended: bool,
}

/// Writes `root` as one document. Fails only if the text grows beyond the limit on values.
pub(crate) fn emit(root: &Output) -> Result<Emitted, Error> {
    let mut emitter = Emitter::default();
    emitter.node(root, 0, NodeContext::Root)?;
    emitter.new_line(0);
    Ok(Emitted { text: emitter.out, open_ended: emitter.open_ended })
}

/// The syntax that comes just before a node, which decides how the node starts.
#[derive(Clone, Copy, PartialEq)]
enum NodeContext {
    Root,
    /// After `- `, `? ` or a `: ` of its own, where a collection may start on the same line.
    AfterIndicator,
    /// At the start of an entry, as a key on one line with its `:`.
    InlineKey,
    /// After the `:` of such a key.
    AfterInlineKey,
}

/// The document so far.
#[derive(Default)]
struct Emitter {
    out: String,
    /// The length of the last line, in characters.
    column: usize,
    open_ended: bool,
}

/// Whether YAML 1.1 takes `c` for a line break.
fn is_line_break(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// Whether libyaml writes `c` without an escape. It escapes tabs and everything beyond 16 bits too.
fn is_printable(c: char) -> bool {
    matches!(c, '\n' | ' '..='~' | '\u{a0}'..='\u{fffd}') && c != '\u{feff}'
}

/// Whether `text` has several lines, and a `|` block can hold it.
fn can_be_block(text: &str) -> bool {
    let space_before_break = || text.split(is_line_break).any(|line| line.ends_with(' '));
    text.contains('\n') && text.chars().all(is_printable) && !space_before_break()
}

/// Whether `text`, which is printable and on one line, would be taken for syntax without quotes.
fn needs_quotes(text: &str) -> bool {
    let starts_a_token = ["? ", "- ", "---", "..."].iter().any(|start| text.starts_with(start))
        || matches!(text, "" | "?" | "-");
    starts_a_token
        || text.starts_with(|c| " #,[]{}&*!|>'\"%@`".contains(c))
        || text.ends_with([' ', ':'])
        || text.contains(": ")
        || text.contains(" #")
}

impl Emitter {
    fn write(&mut self, text: &str) {
        self.out.push_str(text);
        self.column += text.chars().count();
    }

    /// Ends the line unless it is empty, and indents the next.
    fn new_line(&mut self, indent: usize) {
        if self.column > 0 {
            self.out.push('\n');
        }
        self.out.extend(std::iter::repeat_n(' ', indent));
        self.column = indent;
    }

    /// Writes `node`. `indent` is the column of its own entries, or of its continuation lines.
    fn node(&mut self, node: &Output, indent: usize, context: NodeContext) -> Result<(), Error> {
        limits::check_weight(self.out.len())?;
        match node {
            Output::Sequence(items) if !items.is_empty() => {
                // A sequence under a key is not indented.
                let indent = if context == NodeContext::AfterInlineKey { indent - INDENT } else { indent };
                for (index, item) in items.iter().enumerate() {
                    self.start_entry(index, indent, context);
                    self.after_indicator("-", item, indent)?;
                }
            }
            Output::Mapping(entries) if !entries.is_empty() => {
                for (index, (key, value)) in entries.iter().enumerate() {
                    self.start_entry(index, indent, context);
                    self.entry(key, value, indent)?;
                }
            }
            Output::Sequence(_) => self.scalar("[]", context),
            Output::Mapping(_) => self.scalar("{}", context),
            Output::Verbatim(text) => {
                self.scalar(text, context);
                self.open_ended = context == NodeContext::Root;
            }
            Output::Bare(text) if text.chars().all(|c| is_printable(c) && !is_line_break(c)) => {
                self.bare(text, indent.max(INDENT), context)?;
            }
            Output::Text(text) | Output::Bare(text) if can_be_block(text) => {
                self.block(text, indent.max(INDENT), context)?
            }
            Output::Text(text) | Output::Bare(text) => self.quoted(text, indent.max(INDENT), context)?,
        }
        Ok(())
    }

    /// Moves to where entry number `index` of a collection starts.
    fn start_entry(&mut self, index: usize, indent: usize, context: NodeContext) {
        if index == 0 && context == NodeContext::AfterIndicator {
            self.write(" ")
        } else {
            self.new_line(indent)
        }
    }

    /// Writes `node` after the indicator `-`, `?` or `:`.
    fn after_indicator(&mut self, indicator: &str, node: &Output, indent: usize) -> Result<(), Error> {
        self.write(indicator);
        self.node(node, indent + INDENT, NodeContext::AfterIndicator)
    }

    /// Writes a key and its value, as `key: value` if the key is short and else after `?` and `:`.
    fn entry(&mut self, key: &Output, value: &Output, indent: usize) -> Result<(), Error> {
        let inline = match key {
            Output::Text(text) | Output::Bare(text) => {
                text.len() <= MAX_INLINE_KEY && !text.contains(is_line_break)
            }
            Output::Verbatim(text) => text.len() <= MAX_INLINE_KEY,
            _ => false,
        };
        if inline {
            self.node(key, indent + INDENT, NodeContext::InlineKey)?;
            self.write(":");
            return self.node(value, indent + INDENT, NodeContext::AfterInlineKey);
        }
        self.after_indicator("?", key, indent)?;
        self.new_line(indent);
        self.after_indicator(":", value, indent)
    }

    /// Writes the start of a scalar, after a space if one is needed.
    fn scalar(&mut self, text: &str, context: NodeContext) {
        if matches!(context, NodeContext::AfterIndicator | NodeContext::AfterInlineKey) {
            self.write(" ");
        }
        self.write(text);
        self.open_ended = false;
    }

    /// Writes `text` as a `|` block.
    fn block(&mut self, text: &str, indent: usize, context: NodeContext) -> Result<(), Error> {
        let indent_hint = if text.starts_with(|c| c == ' ' || is_line_break(c)) { "2" } else { "" };
        let chomping = match text.strip_suffix(is_line_break) {
            None => "-",
            Some(rest) if rest.is_empty() || rest.ends_with(is_line_break) => "+",
            Some(_) => "",
        };
        self.scalar(&["|", indent_hint, chomping].concat(), context);
        self.new_line(0);
        for line in text.split_inclusive(is_line_break) {
            if !line.starts_with(is_line_break) {
                self.new_line(indent);
            }
            self.out.push_str(line);
            self.column = usize::from(!line.ends_with(is_line_break));
            limits::check_weight(self.out.len())?;
        }
        self.open_ended = chomping == "+";
        Ok(())
    }

    /// Writes `text` without quotes or in single quotes, folding long lines.
    fn bare(&mut self, text: &str, indent: usize, context: NodeContext) -> Result<(), Error> {
        let quote = if needs_quotes(text) { "'" } else { "" };
        self.scalar(quote, context);
        let mut previous: Option<&str> = None;
        for word in text.split(' ') {
            // Only a single space between two words can become a line break.
            let may_fold = context != NodeContext::InlineKey && !word.is_empty() && previous != Some("");
            match previous.replace(word) {
                Some(_) if may_fold && self.column > FOLD_AFTER_COLUMN => self.new_line(indent),
                Some(_) => self.write(" "),
                None => {}
            }
            self.write(&if quote.is_empty() { word.to_owned() } else { word.replace('\'', "''") });
            limits::check_weight(self.out.len())?;
        }
        self.write(quote);
        Ok(())
    }

    /// Writes `text` in double quotes, folding long lines.
    fn quoted(&mut self, text: &str, indent: usize, context: NodeContext) -> Result<(), Error> {
        // A quirk of the Go port: after a leading byte order mark it escapes everything.
        let escape_all = text.starts_with('\u{feff}');
        self.scalar("\"", context);
        for (offset, c) in text.char_indices() {
            if escape_all || !is_printable(c) || is_line_break(c) || matches!(c, '"' | '\\') {
                self.write(&escape(c));
                continue;
            }
            let before = &text[..offset];
            let after = &text[offset + c.len_utf8()..];
            let may_fold = c == ' ' && context != NodeContext::InlineKey && !before.ends_with(' ');
            if may_fold && self.column > FOLD_AFTER_COLUMN && !before.is_empty() && !after.is_empty() {
                self.new_line(indent);
                self.write(if after.starts_with(' ') { "\\" } else { "" });
                limits::check_weight(self.out.len())?;
            } else {
                self.out.push(c);
                self.column += 1;
            }
        }
        self.write("\"");
        Ok(())
    }
}

/// The escape for `c` inside double quotes.
fn escape(c: char) -> String {
    const NAMED: &str = "\0\x07\x08\t\n\x0b\x0c\r\x1b\"\\\u{85}\u{a0}\u{2028}\u{2029}";
    const LETTERS: &str = "0abtnvfre\"\\N_LP";
    let mut named = NAMED.chars().zip(LETTERS.chars());
    match (named.find(|&(character, _)| character == c), u32::from(c)) {
        (Some((_, letter)), _) => format!("\\{letter}"),
        (None, code @ ..=0xff) => format!("\\x{code:02X}"),
        (None, code @ ..=0xffff) => format!("\\u{code:04X}"),
        (None, code) => format!("\\U{code:08X}"),
    }
}
