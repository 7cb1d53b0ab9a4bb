//! The functions for numbers.

use std::cmp::Ordering;

use dashu_int::IBig;

use super::{Args, Builtin, CallError, CallResult, Param, float_math};
use crate::language::value::{Number, Type, Value, limits};

const NUMBER: &[Param] = &[Param::number("number")];
const NUMBERS: &[Param] = &[Param::number("number"), Param::number("others").variadic()];

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::pure("tm_abs", NUMBER, "The absolute value.", |args| Ok(args.number(0).abs().into())),
    Builtin::pure("tm_ceil", NUMBER, "Rounds up to a whole number.", |args| Ok(args.number(0).ceil().into())),
    Builtin::pure("tm_floor", NUMBER, "Rounds down to a whole number.", |args| {
        Ok(args.number(0).floor().into())
    }),
    Builtin::pure(
        "tm_log",
        &[Param::number("number"), Param::number("base")],
        "The logarithm, to the precision of a 64-bit float.",
        |args| {
            Ok(Number::from_f64(float_math::log(float(args, 0)?) / float_math::log(float(args, 1)?))?.into())
        },
    ),
    Builtin::pure("tm_max", NUMBERS, "The greatest of the numbers.", |args| extreme(args, Ordering::Greater)),
    Builtin::pure("tm_min", NUMBERS, "The least of the numbers.", |args| extreme(args, Ordering::Less)),
    Builtin::pure(
        "tm_parseint",
        &[Param::any("text"), Param::number("base")],
        "Reads a whole number in a base from 2 to 62.",
        parse_int,
    ),
    Builtin::pure(
        "tm_pow",
        &[Param::number("number"), Param::number("power")],
        "Raises `number` to `power`, to the precision of a 64-bit float.",
        |args| Ok(Number::from_f64(float_math::pow(float(args, 0)?, float(args, 1)?))?.into()),
    ),
    Builtin::pure(
        "tm_range",
        &[Param::number("start"), Param::number("end").optional(), Param::number("step").optional()],
        "Up to 1024 numbers from `start` to just before `end`. A lone argument is the end, and the start is 0.",
        range,
    ),
    Builtin::pure("tm_signum", NUMBER, "The sign of a whole number: -1, 0 or 1.", |args| {
        Ok(args.integer(0)?.signum().into())
    }),
    Builtin::pure("tm_sum", &[Param::any("list")], "The sum of a list or set, which must not be empty.", sum),
];

/// The argument at `index` as a 64-bit float. Fails if it is too large for one.
fn float(args: &Args, index: usize) -> CallResult<f64> {
    let number = args.number(index);
    let float = number.to_f64();
    if float.is_infinite() && !number.is_infinite() {
        return Err(CallError::at(index, "the number is too large for a 64-bit float"));
    }
    Ok(float)
}

/// The greatest argument if `direction` is `Greater`, and the least if it is `Less`.
fn extreme(args: &Args, direction: Ordering) -> CallResult {
    let numbers = args.iter().filter_map(Value::as_number);
    let best =
        numbers.fold(args.number(0), |best, next| if next.compare(best) == direction { next } else { best });
    Ok(best.clone().into())
}

/// Implements `tm_parseint`. Above base 36, capital letters are the digits from 36 on.
fn parse_int(args: &Args) -> CallResult {
    let text = args[0].as_str().ok_or_else(|| args.is_not(0, "a string"))?;
    let base = args.integer(1)?;
    if !(2..=62).contains(&base) {
        return Err(CallError::at(1, "the base must be from 2 to 62"));
    }
    let digit = |c: char| {
        let capital_offset = if base > 36 && c.is_ascii_uppercase() { 26 } else { 0 };
        c.to_digit(36).map(|value| i64::from(value) + capital_offset).filter(|value| *value < base)
    };
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    if unsigned.is_empty() || unsigned.chars().any(|c| digit(c).is_none()) {
        return Err(CallError::at(0, format!("{text:?} is not a whole number in base {base}")));
    }
    let significant = unsigned.trim_start_matches('0');
    if significant.len() as i64 > limits::MAX_BINARY_EXPONENT {
        return Err(CallError::at(0, limits::number_out_of_range()));
    }
    let size = significant.chars().filter_map(digit).fold(IBig::ZERO, |total, digit| total * base + digit);
    Ok(Number::from_integer(if text.starts_with('-') { -size } else { size })?.into())
}

/// Implements `tm_range`.
fn range(args: &Args) -> CallResult {
    const MAX_LENGTH: usize = 1024;
    let (mut next, end) = match args.len() {
        1 => (Number::from_f64(0.0)?, args.number(0)),
        _ => (args.number(0).clone(), args.number(1)),
    };
    let descending = end.compare(&next).is_lt();
    let step =
        if args.len() == 3 { args.number(2).clone() } else { Number::from(if descending { -1 } else { 1 }) };
    if end.compare(&next).is_ne() && descending != (step.is_negative() && !step.is_zero()) {
        return Err(CallError::at(1, "the step leads away from the end"));
    }
    let mut numbers = Vec::new();
    while !(if descending { next.at_most(end) } else { end.at_most(&next) }) {
        if numbers.len() == MAX_LENGTH {
            return Err(format!("the range has more than {MAX_LENGTH} numbers").into());
        }
        numbers.push(next.clone().into());
        next = next.add(&step)?;
    }
    Ok(Value::list(Type::Number, numbers))
}

/// Implements `tm_sum`.
fn sum(args: &Args) -> CallResult {
    let mut numbers =
        args.items(0)?.iter().map(|item| item.to_number().map_err(|error| CallError::at(0, error)));
    let first = numbers.next().ok_or_else(|| CallError::at(0, "cannot sum an empty list"))??;
    numbers.try_fold(first, |total, number| Ok(total.add(&number?)?)).map(Value::Number)
}

#[cfg(test)]
mod tests {
    use super::super::testing::check;

    #[test]
    fn rounding_and_extremes() {
        check("tm_ceil", "[-0.5]", "0");
        check("tm_floor", "[-0.5]", "-1");
        check("tm_max", r#"[1, "12", 3]"#, "12");
        check("tm_sum", r#"[[0.1, "0.2"]]"#, "0.3");
        check("tm_signum", "[0.5]", "error: whole number");
    }

    #[test]
    fn powers_and_logarithms_round_as_in_go() {
        check("tm_pow", "[2, 64]", "18446744073709550000");
        check("tm_log", "[1000, 10]", "2.9999999999999996");
        check("tm_log", "[3037000499.97605, 79.685]", "4.987147195480627");
        check("tm_log", "[-1, 10]", "error: not a number");
    }

    #[test]
    fn capitals_are_digits_of_their_own_above_base_36() {
        check("tm_parseint", r#"["-fF", 16]"#, "-255");
        check("tm_parseint", r#"["aA", 62]"#, "656");
        check("tm_parseint", r#"["12", 2]"#, "error: not a whole number in base 2");
    }

    #[test]
    fn ranges_run_both_ways_and_are_bounded() {
        check("tm_range", "[-3]", "[0,-1,-2]");
        check("tm_range", "[1, 2, 0.5]", "[1,1.5]");
        check("tm_range", "[1, 2, 0]", "error: more than 1024");
        check("tm_range", "[1, 2, -1]", "error: away from the end");
    }
}
