//! Rewrites a pattern from Go's syntax to that of the `regex` crate.
//!
//! The two look alike but are not: in Go `\d`, `\w`, `\s` and `\b` are ASCII, classes do not nest,
//! and a `{` that starts no count is text. So every token is read, and written back unambiguously.

use std::fmt::Write;
use std::sync::Arc;

use crate::language::value::Error;

/// The most copies of an item that Go lets nested repetitions make.
const MAX_REPEAT: usize = 1000;

type GroupNames = Vec<Option<Arc<str>>>;

/// Translates `source`. Returns the new pattern, whose groups have no names, and the names that they had.
pub(super) fn translate(source: &str) -> Result<(String, GroupNames), Error> {
    let mut translator = Translator { rest: source, ..Translator::default() };
    while let Some(c) = translator.next() {
        translator.token(c)?;
    }
    Ok((translator.out, translator.names))
}

/// The state of one pass over a pattern, which reads from `rest` and writes to `out`.
#[derive(Default)]
struct Translator<'a> {
    rest: &'a str,
    out: String,
    names: GroupNames,
    /// How many copies counted repetition makes within the last item, if that can be repeated.
    last_item: Option<usize>,
    /// The most copies within each open group.
    open_groups: Vec<usize>,
    /// Flags such as `(?i)` that are not written yet. In Go, a repetition after them applies to the item before them.
    pending_flags: String,
}

impl<'a> Translator<'a> {
    fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let c = chars.next()?;
        self.rest = chars.as_str();
        Some(c)
    }

    /// Consumes `prefix` if it comes next, and returns whether it did.
    fn skip(&mut self, prefix: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(prefix) else { return false };
        self.rest = rest;
        true
    }

    /// Consumes the text up to and including `end`, and returns the part before `end`.
    fn until(&mut self, end: &str) -> Option<&'a str> {
        let (before, after) = self.rest.split_once(end)?;
        self.rest = after;
        Some(before)
    }

    /// Translates the token that starts with `c`, which has just been read.
    fn token(&mut self, c: char) -> Result<(), Error> {
        let repeats = matches!(c, '*' | '+' | '?') || (c == '{' && repetition_count(self.rest).is_some());
        if !repeats && c != '(' {
            self.write_pending_flags();
        }
        match c {
            '(' => return self.open_group(),
            ')' => {
                let copies = self.open_groups.pop().ok_or("a `)` closes no group")?;
                self.out.push(c);
                self.note_copies(copies);
                self.last_item = Some(copies);
                return Ok(());
            }
            '|' => {
                self.out.push(c);
                self.last_item = None;
                return Ok(());
            }
            '*' | '+' | '?' => return self.repeat(&c.to_string(), 1),
            '{' if let Some((count, most)) = repetition_count(self.rest) => {
                self.rest = &self.rest[count.len() + 1..];
                return self.repeat(&format!("{{{count}}}"), most);
            }
            '\\' if self.skip("Q") => {
                let text = self.until(r"\E").unwrap_or_else(|| std::mem::take(&mut self.rest));
                for c in text.chars() {
                    self.literal(c);
                }
                self.last_item = if text.is_empty() { self.last_item } else { Some(1) };
                return Ok(());
            }
            '\\' => self.escape()?,
            '[' => self.class()?,
            '.' | '^' | '$' => self.out.push(c),
            _ => self.literal(c),
        }
        self.last_item = Some(1);
        Ok(())
    }

    /// Writes `c` so that it matches only itself.
    fn literal(&mut self, c: char) {
        if c.is_ascii_alphanumeric() {
            self.out.push(c);
        } else {
            let _ = write!(self.out, r"\x{{{:x}}}", u32::from(c));
        }
    }

    /// Notes that an item in the innermost open group is repeated `copies` times.
    fn note_copies(&mut self, copies: usize) {
        if let Some(most) = self.open_groups.last_mut() {
            *most = copies.max(*most);
        }
    }

    /// Writes a repetition `operator`, which makes at most `most` counted copies of the last item.
    fn repeat(&mut self, operator: &str, most: usize) -> Result<(), Error> {
        let within = self
            .last_item
            .take()
            .ok_or_else(|| format!("`{operator}` follows nothing that can be repeated"))?;
        let copies = within.saturating_mul(most);
        if copies > MAX_REPEAT {
            return Err(format!("`{operator}` makes more than {MAX_REPEAT} repetitions").into());
        }
        self.note_copies(copies);
        self.out.push_str(operator);
        if self.skip("?") {
            self.out.push('?');
        }
        Ok(())
    }

    fn write_pending_flags(&mut self) {
        self.out.push_str(&std::mem::take(&mut self.pending_flags));
    }

    /// Writes the `opening` of a group, and starts to count the copies within it.
    fn begin_group(&mut self, opening: &str) {
        self.write_pending_flags();
        self.out.push_str(opening);
        self.open_groups.push(1);
        self.last_item = None;
    }

    /// Translates what follows a `(`: a group with or without a name, or flags.
    fn open_group(&mut self) -> Result<(), Error> {
        if self.skip("?P<") || self.skip("?<") {
            let is_word =
                |name: &&str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            let name =
                self.until(">").filter(is_word).ok_or("a group's name must be letters, digits and `_`")?;
            self.names.push(Some(name.into()));
        } else if self.skip("?") {
            return self.flags();
        } else {
            self.names.push(None);
        }
        self.begin_group("(");
        Ok(())
    }

    /// Reads the rest of `(?flags)` or `(?flags:`.
    fn flags(&mut self) -> Result<(), Error> {
        let unsupported = "after `(?` only a name or the flags `i`, `m`, `s` and `U` are supported";
        let (flags, rest) = self.rest.split_at(self.rest.find([':', ')']).ok_or(unsupported)?);
        let (on, off) = flags.split_once('-').unwrap_or((flags, ""));
        if flags.ends_with('-') || !on.chars().chain(off.chars()).all(|flag| "imsU".contains(flag)) {
            return Err(unsupported.into());
        }
        let on: String = "imsU".chars().filter(|&flag| on.contains(flag) && !off.contains(flag)).collect();
        let off: String = "imsU".chars().filter(|&flag| off.contains(flag)).collect();
        // `u` is on already, and keeps the list from being empty.
        let group = format!("(?u{on}{}{off}{}", if off.is_empty() { "" } else { "-" }, &rest[..1]);
        if rest.starts_with(':') {
            self.begin_group(&group)
        } else {
            self.pending_flags.push_str(&group)
        }
        self.rest = &rest[1..];
        Ok(())
    }

    /// Translates what follows a backslash outside a class.
    fn escape(&mut self) -> Result<(), Error> {
        let assertions = [("A", r"\A"), ("z", r"\z"), ("b", r"(?-u:\b)"), ("B", r"(?-u:\B)")];
        if let Some((_, assertion)) = assertions.into_iter().find(|(letter, _)| self.skip(letter)) {
            self.out.push_str(assertion);
        } else if !self.class_escape()? {
            let c = self.escaped_character()?;
            self.literal(c);
        }
        Ok(())
    }

    /// After a backslash, translates `\d`, `\pL` and their like, and says whether one was there.
    fn class_escape(&mut self) -> Result<bool, Error> {
        let Some(letter) = self.rest.chars().next().filter(|c| "dDsSwWpP".contains(*c)) else {
            return Ok(false);
        };
        self.next();
        let mut negated = letter.is_ascii_uppercase();
        let members = match letter.to_ascii_lowercase() {
            'd' => "0-9".to_owned(),
            's' => r"\t\n\f\r ".to_owned(),
            'w' => "0-9A-Za-z_".to_owned(),
            _ => {
                let name = if self.skip("{") {
                    self.until("}").map(str::to_owned)
                } else {
                    self.next().map(String::from)
                };
                let name = name.ok_or(r"`\p` needs the name of a Unicode class")?;
                negated ^= name.starts_with('^');
                format!(r"\p{{{}}}", name.strip_prefix('^').unwrap_or(&name))
            }
        };
        let _ = write!(self.out, "[{}{members}]", if negated { "^" } else { "" });
        Ok(true)
    }

    /// Reads what follows a backslash as one character, as in `\n`, `\x41` or `\101`.
    fn escaped_character(&mut self) -> Result<char, Error> {
        let start = self.rest;
        let letter = self.next().ok_or("it ends with a backslash")?;
        let from_digits = |digits: &str, radix| {
            u32::from_str_radix(digits, radix)
                .ok()
                .filter(|_| !digits.starts_with('+'))
                .and_then(char::from_u32)
        };
        let character = match letter {
            '0'..='7' => {
                let (digits, rest) =
                    start.split_at(start.chars().take(3).take_while(|c| c.is_digit(8)).count());
                self.rest = rest;
                // A lone digit would be a back-reference, which Go does not have.
                from_digits(digits, 8).filter(|_| letter == '0' || digits.len() > 1)
            }
            'x' if self.skip("{") => self.until("}").and_then(|digits| from_digits(digits, 16)),
            'x' => self.rest.split_at_checked(2).and_then(|(digits, rest)| {
                self.rest = rest;
                from_digits(digits, 16)
            }),
            _ if letter.is_ascii() && !letter.is_ascii_alphanumeric() => Some(letter),
            _ => "atnvfr".find(letter).map(|index| char::from(b"\x07\t\n\x0b\x0c\r"[index])),
        };
        character.ok_or_else(|| format!(r"`\{letter}` does not start a valid escape").into())
    }

    /// Translates what follows the `[` of a class, up to its `]`.
    fn class(&mut self) -> Result<(), Error> {
        let opening = if self.skip("^") { "[^" } else { "[" };
        self.out.push_str(opening);
        // The first member may be a `]`.
        self.class_member()?;
        while !self.skip("]") {
            self.class_member()?;
        }
        self.out.push(']');
        Ok(())
    }

    /// Translates one member of a class: a named class, an escape such as `\d`, a character or a range.
    fn class_member(&mut self) -> Result<(), Error> {
        const NAMED: [&str; 14] = [
            "alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print", "punct",
            "space", "upper", "word", "xdigit",
        ];
        let start = self.rest;
        if self.skip("[:")
            && let Some(name) = self.until(":]")
        {
            if !NAMED.contains(&name.strip_prefix('^').unwrap_or(name)) {
                return Err(format!("there is no class `[:{name}:]`").into());
            }
            let _ = write!(self.out, "[:{name}:]");
            return Ok(());
        }
        self.rest = start;
        if self.skip("\\") && self.class_escape()? {
            return Ok(());
        }
        self.rest = start;
        let low = self.class_character()?;
        self.literal(low);
        if !self.rest.starts_with("-]") && self.skip("-") {
            let high = self.class_character()?;
            self.out.push('-');
            self.literal(high);
        }
        Ok(())
    }

    /// Reads one character in a class, which may be escaped.
    fn class_character(&mut self) -> Result<char, Error> {
        match self.next().ok_or("a `[` is never closed")? {
            '\\' => self.escaped_character(),
            c => Ok(c),
        }
    }
}

/// Reads a count such as `2}`, `2,}` or `2,5}` from the start of `text`. Returns the part before the brace, and its
/// last number.
fn repetition_count(text: &str) -> Option<(&str, usize)> {
    let count = &text[..text.find(|c: char| !c.is_ascii_digit() && c != ',')?];
    let number = |digits: &str| {
        let plain =
            !digits.is_empty() && !digits.contains(',') && (digits == "0" || !digits.starts_with('0'));
        plain.then(|| digits.parse().unwrap_or(usize::MAX))
    };
    let most = match count.split_once(',') {
        None => number(count)?,
        Some((least, "")) => number(least)?,
        Some((least, most)) => number(least).and(number(most))?,
    };
    text[count.len()..].starts_with('}').then_some((count, most))
}
