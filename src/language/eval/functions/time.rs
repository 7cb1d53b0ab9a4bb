//! The functions for dates and times.

use std::sync::LazyLock;

use jiff::civil::DateTime;
use jiff::{SignedDuration, Timestamp};
use regex::{Captures, Regex};

use super::{Args, Builtin, CallError, CallResult, Effect, Param};
use crate::language::value::Error;

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::pure(
        "tm_formatdate",
        &[Param::string("format"), Param::string("timestamp")],
        "Writes an RFC 3339 timestamp in a format such as `EEE, DD MMM YYYY hh:mm:ss ZZZ`. Other letters go in single quotes.",
        |args| Ok(timestamp(args, 1)?.format(args.str(0)).map_err(|error| CallError::at(0, error))?.into()),
    ),
    Builtin::pure(
        "tm_plantimestamp",
        &[],
        "Always `0001-01-01T00:00:00Z`, since there is no plan yet.",
        |_| Ok("0001-01-01T00:00:00Z".into()),
    ),
    Builtin::pure(
        "tm_timeadd",
        &[Param::string("timestamp"), Param::string("duration")],
        "Adds a duration such as `1h30m` or `-10s`.",
        add,
    ),
    Builtin::pure(
        "tm_timecmp",
        &[Param::string("first"), Param::string("second")],
        "-1, 0 or 1, as `first` is before, at or after `second`.",
        compare,
    ),
    Builtin::pure("tm_timestamp", &[], "The current time in UTC.", |_| {
        Ok(Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string().into())
    })
    .with_effect(Effect::Volatile),
];

/// A local date and time, with its offset from UTC.
pub(super) struct Time {
    local: DateTime,
    minutes_east: i64,
}

/// Compiles the pattern `fields`, in which `ZONE` stands for an offset. The groups must be the year, month, day, hour,
/// minute, second and fraction, to which `ZONE` adds the offset's sign, hours and minutes.
fn grammar(fields: &str) -> Regex {
    let pattern = fields.replace("ZONE", r"(?:Z|([+-])([01]\d|2[0-4]):([0-5]\d|60))").replace(r"\d", "[0-9]");
    Regex::new(&format!("^{pattern}$")).expect("the pattern is valid")
}

impl Time {
    /// Reads RFC 3339 as Go does, which also accepts an hour of one digit and a decimal comma.
    fn parse_leniently(text: &str) -> Option<Time> {
        static GRAMMAR: LazyLock<Regex> =
            LazyLock::new(|| grammar(r"(\d{4})-(\d\d)-(\d\d)T(\d\d?):(\d\d):(\d\d)(?:[.,](\d+))?ZONE"));
        Time::from_fields(&GRAMMAR.captures(text)?)
    }

    /// Reads RFC 3339 strictly, as `tm_formatdate` and `tm_timeadd` do.
    fn parse(text: &str) -> Option<Time> {
        let strict = |time: &Time| {
            text.as_bytes()[13] == b':'
                && !text.contains(',')
                && !text.ends_with(":60")
                && time.minutes_east.abs() < 24 * 60
        };
        Time::parse_leniently(text).filter(strict)
    }

    /// Reads the forms that `tm_yamldecode` takes for a timestamp.
    pub(super) fn parse_yaml(text: &str) -> Option<Time> {
        static GRAMMARS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
            let date = r"(\d{4})-(\d\d?)-(\d\d?)";
            let clock = r"(\d\d?):(\d\d?):(\d\d?)(?:[.,](\d+))?";
            [grammar(&format!("{date}[Tt]{clock}ZONE")), grammar(&format!("{date}(?: +{clock})?"))]
        });
        if text.as_bytes().get(4) != Some(&b'-') {
            return None;
        }
        Time::from_fields(&GRAMMARS.iter().find_map(|grammar| grammar.captures(text))?)
    }

    /// The time in a match of a [`grammar`], or `None` if there is no such date. A missing field is zero.
    fn from_fields(fields: &Captures) -> Option<Time> {
        let text = |index| fields.get(index).map_or("", |field| field.as_str());
        let small = |index| text(index).parse::<i8>().unwrap_or(0);
        let nanoseconds = format!("{:0<9.9}", text(7)).parse().ok()?;
        let local = DateTime::new(
            text(1).parse().ok()?,
            small(2),
            small(3),
            small(4),
            small(5),
            small(6),
            nanoseconds,
        );
        let minutes = i64::from(small(9)) * 60 + i64::from(small(10));
        Some(Time { local: local.ok()?, minutes_east: if text(8) == "-" { -minutes } else { minutes } })
    }

    pub(super) fn to_rfc3339(&self) -> String {
        let year = self.local.year();
        let zone = self.zone(Some("Z"), ":");
        format!(
            "{}{:04}{}{zone}",
            if year < 0 { "-" } else { "" },
            year.abs(),
            self.local.strftime("-%m-%dT%H:%M:%S")
        )
    }

    /// The offset from UTC, with `separator` between hours and minutes. An offset of zero is `name_of_utc`, if that is
    /// given.
    fn zone(&self, name_of_utc: Option<&str>, separator: &str) -> String {
        let sign = if self.minutes_east < 0 { '-' } else { '+' };
        let size = self.minutes_east.abs();
        match name_of_utc {
            Some(name) if size == 0 => name.to_owned(),
            _ => format!("{sign}{:02}{separator}{:02}", size / 60, size % 60),
        }
    }

    /// Writes the time in a `format` of `tm_formatdate`.
    fn format(&self, format: &str) -> Result<String, Error> {
        let mut out = String::new();
        let mut rest = format;
        while let Some(c) = rest.chars().next() {
            if let Some(after) = rest.strip_prefix('\'') {
                rest = copy_quoted(after, &mut out)?;
            } else if c.is_ascii_alphabetic() {
                let after = rest.trim_start_matches(c);
                out.push_str(&self.field(&rest[..rest.len() - after.len()])?);
                rest = after;
            } else {
                out.push(c);
                rest = &rest[c.len_utf8()..];
            }
        }
        Ok(out)
    }

    /// The text for one run of letters in a format, such as `YYYY`.
    fn field(&self, verb: &str) -> Result<String, Error> {
        let directive = match verb {
            "YYYY" => return Ok(format!("{:04}", self.local.year())),
            "YY" => return Ok(format!("{:02}", self.local.year() % 100)),
            "MMMM" => "%B",
            "MMM" => "%b",
            "MM" => "%m",
            "M" => "%-m",
            "DD" => "%d",
            "D" => "%-d",
            "EEEE" => "%A",
            "EEE" => "%a",
            "hh" => "%H",
            "h" => "%-H",
            "HH" => "%I",
            "H" => "%-I",
            "AA" => "%p",
            "aa" => "%P",
            "mm" => "%M",
            "m" => "%-M",
            "ss" => "%S",
            "s" => "%-S",
            "ZZZZZ" => return Ok(self.zone(None, ":")),
            "ZZZZ" => return Ok(self.zone(None, "")),
            "ZZZ" => return Ok(self.zone(Some("UTC"), "")),
            "Z" => return Ok(self.zone(Some("Z"), ":")),
            _ => {
                return Err(
                    format!("`{verb}` is not a date field; put plain letters in single quotes").into()
                );
            }
        };
        Ok(self.local.strftime(directive).to_string())
    }
}

/// Copies the text after an opening quote, where two quotes stand for one, and returns the rest.
fn copy_quoted<'a>(mut rest: &'a str, out: &mut String) -> Result<&'a str, Error> {
    if let Some(after) = rest.strip_prefix('\'') {
        out.push('\'');
        return Ok(after);
    }
    loop {
        let (text, after) = rest.split_once('\'').ok_or("a single quote is never closed")?;
        out.push_str(text);
        let Some(more) = after.strip_prefix('\'') else { return Ok(after) };
        out.push('\'');
        // cty lets a doubled quote at the very end close the text too.
        if more.is_empty() {
            return Ok(more);
        }
        rest = more;
    }
}

fn not_a_timestamp(args: &Args, index: usize) -> CallError {
    CallError::at(
        index,
        format!("{:?} is not a valid timestamp such as \"2006-01-02T15:04:05Z\"", args.str(index)),
    )
}

/// The argument at `index` as a time.
fn timestamp(args: &Args, index: usize) -> CallResult<Time> {
    Time::parse(args.str(index)).ok_or_else(|| not_a_timestamp(args, index))
}

/// Implements `tm_timeadd`.
fn add(args: &Args) -> CallResult {
    let time = timestamp(args, 0)?;
    let text = args.str(1);
    let invalid = || {
        CallError::at(1, format!("{text:?} is not a duration in h, m, s, ms, us and ns, of under 292 years"))
    };
    let local = time.local.checked_add(SignedDuration::from_nanos(parse_duration(text).ok_or_else(invalid)?));
    Ok(Time { local: local.map_err(|_| Error::limit("the result is after the year 9999"))?, ..time }
        .to_rfc3339()
        .into())
}

/// Implements `tm_timecmp`.
fn compare(args: &Args) -> CallResult {
    let parse = |index| Time::parse_leniently(args.str(index)).ok_or_else(|| not_a_timestamp(args, index));
    let first = parse(0)?;
    let second = parse(1)?;
    let zones_apart = SignedDuration::from_mins(first.minutes_east - second.minutes_east);
    Ok((first.local.duration_since(second.local).cmp(&zones_apart) as i64).into())
}

/// Reads a duration in Go's syntax, such as `1h30m`, and returns its nanoseconds.
fn parse_duration(text: &str) -> Option<i64> {
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    if matches!(rest, "" | "0") {
        return (rest == "0").then_some(0);
    }
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total: i128 = 0;
    while !rest.is_empty() {
        let (number, after) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        rest = after;
        let unit: i128 = match unit {
            "ns" => 1,
            "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
            "ms" => 1_000_000,
            "s" => 1_000_000_000,
            "m" => 60_000_000_000,
            "h" => 3_600_000_000_000,
            _ => return None,
        };
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if (whole.is_empty() && fraction.is_empty()) || fraction.contains('.') {
            return None;
        }
        let digits = |digits: &str| format!("0{digits}").parse::<u64>().ok();
        let fraction = &fraction[..fraction.len().min(18)];
        let part = digits(fraction)? as f64 * (unit as f64 / 10u64.pow(fraction.len() as u32) as f64);
        total = total.checked_add(i128::from(digits(whole)?) * unit + part as i128)?;
    }
    i64::try_from(if text.starts_with('-') { -total } else { total }).ok()
}

#[cfg(test)]
mod tests {
    use super::super::testing::check;

    #[test]
    fn dates_are_formatted_in_their_own_zone() {
        let format = "EEE D MMMM YY, H:mm aa ZZZ 'o''clock'";
        check(
            "tm_formatdate",
            &format!(r#"["{format}", "2024-02-29T00:05:00-03:30"]"#),
            r#""Thu 29 February 24, 12:05 am -0330 o'clock""#,
        );
        check("tm_formatdate", r#"["YYY", "2024-02-29T00:05:00Z"]"#, "error: `YYY` is not a date field");
        check("tm_formatdate", r#"["YY", "2023-02-29T00:05:00Z"]"#, "error: not a valid timestamp");
    }

    #[test]
    fn adding_and_comparing() {
        check(
            "tm_timeadd",
            r#"["2024-01-01T00:00:00.6+01:00", "-1.5h500ms"]"#,
            r#""2023-12-31T22:30:00+01:00""#,
        );
        check("tm_timeadd", r#"["2024-01-01T00:00:00Z", "1d"]"#, "error: not a duration");
        check("tm_timeadd", r#"["9999-12-31T23:59:59Z", "1s"]"#, "fatal: after the year 9999");
        check("tm_timecmp", r#"["2024-01-01T01:00:00+01:00", "2024-01-01T00:00:00Z"]"#, "0");
    }
}
