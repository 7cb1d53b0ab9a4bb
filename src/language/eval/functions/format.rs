//! `tm_format` and `tm_formatlist`, with their verbs.

use std::borrow::Cow;

use dashu_int::ops::UnsignedAbs;

use super::{Args, Builtin, CallError, CallResult, Param, unicode};
use crate::language::value::{Error, Notation, Number, Type, Value, limits, write_json_string};

const PARAMS: &[Param] = &[Param::string("format"), Param::any("values").nullable().variadic()];

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::pure(
        "tm_format",
        PARAMS,
        "Fills in the verbs `%s %q %v %t %d %b %o %x %X %e %E %f %g %G`, with Go's flags, width, precision and `[index]`.",
        |args| Ok(format(args.str(0), &args[1..])?.into()),
    ),
    Builtin::pure(
        "tm_formatlist",
        PARAMS,
        "Calls `tm_format` for each element of the lists among `values`, repeating the other values.",
        format_list,
    ),
];

/// Implements `tm_formatlist`.
fn format_list(args: &Args) -> CallResult {
    let mut lists = args.iter().enumerate().filter_map(|(index, arg)| Some((index, arg.as_items()?.len())));
    let rows = lists.next().map_or(1, |(_, length)| length);
    if let Some((index, length)) = lists.find(|&(_, length)| length != rows) {
        return Err(CallError::at(
            index,
            format!("this list has {length} elements, but an earlier one has {rows}"),
        ));
    }
    let mut weight = 0;
    let lines = (0..rows).map(|row| {
        let values: Vec<Value> =
            args[1..].iter().map(|arg| arg.as_items().map_or(arg, |items| &items[row]).clone()).collect();
        let line = Value::string(format(args.str(0), &values)?);
        weight += line.weight();
        limits::check_weight(weight)?;
        Ok(line)
    });
    Ok(Value::list(Type::String, lines.collect::<CallResult<_>>()?))
}

/// Replaces each verb in the format `rest` by one of `values`. Fails if a value is missing or left over.
fn format(mut rest: &str, values: &[Value]) -> CallResult<String> {
    let mut out = String::with_capacity(rest.len() + 16 * values.len());
    let mut next = 0;
    let mut used = 0;
    while let Some((text, after)) = rest.split_once('%') {
        out.push_str(text);
        if let Some(after) = after.strip_prefix('%') {
            out.push('%');
            rest = after;
            continue;
        }
        rest = after;
        let verb = Verb::read(&mut rest).map_err(|error| CallError::at(0, error))?;
        let source = &after[..after.len() - rest.len()];
        let index = verb.index.unwrap_or(next);
        let value =
            values.get(index).ok_or_else(|| CallError::at(0, format!("no value is left for `%{source}`")))?;
        verb.write(value, &mut out)
            .map_err(|error| CallError::at(index + 1, error.within(format_args!("`%{source}`"))))?;
        limits::check_weight(out.len())?;
        next = index + 1;
        used = used.max(next);
    }
    if used < values.len() {
        return Err(CallError::at(used + 1, format!("too many values: the format uses {used}")));
    }
    out.push_str(rest);
    Ok(out)
}

/// One directive of a format, such as `%-8.2[1]f`.
struct Verb<'a> {
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
    /// The index of the value that `[n]` selects, counted from zero.
    index: Option<usize>,
    letter: char,
}

/// The character that fills a number up to the width of its verb.
#[derive(Clone, Copy, PartialEq)]
enum Padding {
    Zeros,
    Spaces,
}

/// Consumes and returns the leading characters of `rest` that are `wanted`.
fn take<'a>(rest: &mut &'a str, wanted: impl Fn(char) -> bool) -> &'a str {
    let (taken, after) = rest.split_at(rest.find(|c| !wanted(c)).unwrap_or(rest.len()));
    *rest = after;
    taken
}

/// Consumes the leading digits of `rest`, and returns their value, or 0 if there are none.
fn take_number(rest: &mut &str) -> usize {
    let digits = take(rest, |c| c.is_ascii_digit()).bytes();
    digits.fold(0, |number: usize, digit| number.saturating_mul(10).saturating_add(usize::from(digit - b'0')))
}

/// Consumes `wanted` if `rest` starts with it, and returns whether it did.
fn skip(rest: &mut &str, wanted: char) -> bool {
    let Some(after) = rest.strip_prefix(wanted) else { return false };
    *rest = after;
    true
}

impl<'a> Verb<'a> {
    /// Reads what follows a `%`.
    fn read(rest: &mut &'a str) -> Result<Self, Error> {
        let flags = take(rest, |c| matches!(c, '0' | '#' | '-' | '+' | ' '));
        let width = take_number(rest);
        let precision = skip(rest, '.').then(|| take_number(rest));
        let mut index = None;
        if skip(rest, '[') {
            let position = if rest.starts_with('0') { 0 } else { take_number(rest) };
            if position == 0 || !skip(rest, ']') {
                return Err("an index is written as in `%[1]s`, and starts at 1".into());
            }
            index = Some(position - 1);
        }
        let letter = rest.chars().next().filter(|c| "vtbdoxXeEfgGsq".contains(*c)).ok_or_else(|| {
            let found = rest.chars().next().map_or("the end".to_owned(), |c| format!("{c:?}"));
            format!("expected a verb after `%`, but found {found}; a percent sign is written `%%`")
        })?;
        *rest = &rest[1..];
        limits::check_weight(width)?;
        Ok(Verb { flags, width, precision, index, letter })
    }

    /// Whether the verb has `flag`.
    fn has(&self, flag: char) -> bool {
        self.flags.contains(flag)
    }

    /// Appends `value` to `out`, converted and formatted as the verb says.
    fn write(&self, value: &Value, out: &mut String) -> Result<(), Error> {
        match (self.letter, value) {
            ('v', Value::String(text)) if !self.has('#') => self.write_text(text, out),
            ('v', Value::Number(number)) if !self.has('#') => {
                self.write_text(&number.format(Notation::General, None), out)
            }
            ('v', _) => self.write_text(&value.to_json()?, out),
            ('t', _) => out.push_str(if value.to_bool()? { "true" } else { "false" }),
            ('s' | 'q', _) => self.write_text(&self.string(&value.to_text()?), out),
            ('b' | 'd' | 'o' | 'x' | 'X', _) => self.write_integer(&value.to_number()?, out)?,
            _ => self.write_float(&value.to_number()?, out)?,
        }
        Ok(())
    }

    /// The text for `%s` or `%q`: cut to the precision, and quoted for `%q`.
    fn string<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let text = self
            .precision
            .filter(|&length| length > 0)
            .map_or(text, |length| unicode::split_at(text, length).0);
        if self.letter == 's' {
            return text.into();
        }
        let mut quoted = String::new();
        write_json_string(text, &mut quoted);
        quoted.into()
    }

    /// Appends `text`, padded to the width. Unlike Go, cty pads text with zeros on either side.
    fn write_text(&self, text: &str, out: &mut String) {
        let missing = if self.width == 0 { 0 } else { self.width.saturating_sub(unicode::length(text)) };
        let padding = if self.has('0') { "0" } else { " " }.repeat(missing);
        out.extend(if self.has('-') { [text, &padding] } else { [&padding, text] });
    }

    /// The sign to write before a number, as the flags say.
    fn sign(&self, negative: bool) -> &'static str {
        if negative {
            "-"
        } else if self.has('+') {
            "+"
        } else if self.has(' ') {
            " "
        } else {
            ""
        }
    }

    /// Appends a whole `number` for `%b`, `%d`, `%o`, `%x` or `%X`.
    fn write_integer(&self, number: &Number, out: &mut String) -> Result<(), Error> {
        let size = number
            .truncated()
            .filter(|_| number.is_integer())
            .ok_or("a whole number is required")?
            .unsigned_abs();
        if size.is_zero() && self.precision == Some(0) {
            return Ok(());
        }
        let (prefix, digits) = match self.letter {
            'b' => ("0b", format!("{size:b}")),
            'o' => ("0", format!("{size:o}")),
            'x' => ("0x", format!("{size:x}")),
            'X' => ("0X", format!("{size:X}")),
            _ => ("", size.to_string()),
        };
        let zeros = self.precision.unwrap_or(0).saturating_sub(digits.len());
        limits::check_weight(zeros)?;
        let sign = self.sign(number.is_negative() && !number.is_zero());
        let lead = [sign, if self.has('#') { prefix } else { "" }, &"0".repeat(zeros)].concat();
        let pads_with_zeros = self.has('0') && !self.has('-') && self.precision.is_none();
        let padding = if pads_with_zeros { Padding::Zeros } else { Padding::Spaces };
        self.write_number(&lead, &digits, padding, out);
        Ok(())
    }

    /// Appends `number` for `%e`, `%f`, `%g` or their capital forms.
    fn write_float(&self, number: &Number, out: &mut String) -> Result<(), Error> {
        if number.is_infinite() {
            let sign = if number.is_negative() {
                "-"
            } else if self.has(' ') {
                " "
            } else {
                "+"
            };
            self.write_number(sign, "Inf", Padding::Spaces, out);
            return Ok(());
        }
        limits::check_weight(self.precision.unwrap_or(0))?;
        let mut digits = match self.letter {
            'f' => number.abs().format(Notation::Fixed, self.precision.or(Some(6))),
            'e' | 'E' => number.abs().format(Notation::Scientific, self.precision.or(Some(6))),
            _ => number.abs().format(Notation::General, self.precision),
        };
        if self.letter.is_ascii_uppercase() {
            digits.make_ascii_uppercase();
        }
        let padding = if self.has('0') { Padding::Zeros } else { Padding::Spaces };
        self.write_number(self.sign(number.is_negative()), &digits, padding, out);
        Ok(())
    }

    /// Appends `lead`, which holds the sign and any prefix, and `digits`, padded to the width. Zeros go between the
    /// two.
    fn write_number(&self, lead: &str, digits: &str, padding: Padding, out: &mut String) {
        let missing = self.width.saturating_sub(lead.len() + digits.len());
        if padding == Padding::Zeros {
            out.extend([lead, &"0".repeat(missing), digits]);
        } else if self.has('-') {
            out.extend([lead, digits, &" ".repeat(missing)]);
        } else {
            out.extend([&" ".repeat(missing), lead, digits]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::check;

    #[test]
    fn verbs_take_flags_width_precision_and_index() {
        check("tm_format", r#"["%05d|%-4x|%#o|%+.3d", -42, 255, 8, "7"]"#, r#""-0042|ff  |010|+007""#);
        check(
            "tm_format",
            r#"["%.2f|%9.1E|%g|%v", 2.5, 12345, 0.00001, 1e6]"#,
            r#""2.50|  1.2E+04|1e-05|1e+06""#,
        );
        check("tm_format", r#"["%3.1s|%q|%[1]s|%s%%", "éa", "b"]"#, r#""  é|\"b\"|éa|b%""#);
        check("tm_format", r#"["%v %v %t", null, [1], "1"]"#, r#""null [1] true""#);
    }

    #[test]
    fn mistakes_are_named() {
        check("tm_format", r#"["%d", 1.5]"#, "error: `%d`: a whole number is required");
        check("tm_format", r#"["%s %s", 1]"#, "error: no value is left");
        check("tm_format", r#"["%s", 1, 2]"#, "error: too many values");
        check("tm_format", r#"["100%"]"#, "error: found the end");
        check("tm_format", r#"["%999999999d", 1]"#, "fatal: too large");
    }

    #[test]
    fn lists_are_formatted_in_step() {
        check("tm_formatlist", r#"["%s%s%d", ["a", "b"], "-", [1, 2]]"#, r#"["a-1","b-2"]"#);
        check("tm_formatlist", r#"["%s%s", ["a"], []]"#, "error: has 0 elements");
    }
}
