//! Reads numbers from text, rounding as Go does.

use dashu_int::UBig;

use super::float::Float;
use super::{LITERAL_PRECISION, Number, Repr};
use crate::language::value::convert::excerpt;
use crate::language::value::{Error, limits};

impl Number {
    /// Reads a literal, or a string that is converted to a number. Like Go, it also takes a sign,
    /// `Inf`, a bare `.5` or `5.`, and a binary exponent as in `1p4`.
    pub(crate) fn parse(text: &str) -> Result<Number, Error> {
        let negative = text.starts_with('-');
        match text.parse::<i64>() {
            Ok(value) if value != 0 || !negative => return Ok(Number::small(value, LITERAL_PRECISION)),
            _ => {}
        }
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        if matches!(unsigned, "Inf" | "inf") {
            return Ok(Number(Repr::Infinite { negative, precision: LITERAL_PRECISION }));
        }
        let parts = WrittenNumber::split(unsigned)
            .ok_or_else(|| format!("a number is required, and {} is not one", excerpt(text)))?;
        Number::from_float(parts.evaluate(negative)?)
    }
}

/// A number as it is written, without its sign: `digits * 2^twos * 5^fives`.
struct WrittenNumber {
    digits: String,
    twos: i64,
    fives: i64,
}

impl WrittenNumber {
    /// Takes an unsigned number apart, or returns `None` if `text` is not one.
    fn split(text: &str) -> Option<WrittenNumber> {
        let (mantissa, exponent) = match text.split_once(['e', 'E', 'p', 'P']) {
            Some((mantissa, exponent)) => (mantissa, exponent.parse::<i64>().ok()?),
            None => (text, 0),
        };
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = [whole, fraction].concat();
        if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let point = -(fraction.len() as i64);
        let twos = point.saturating_add(exponent);
        Some(WrittenNumber { digits, twos, fives: if text.contains(['p', 'P']) { point } else { twos } })
    }

    /// The number, rounded to the precision of a literal.
    fn evaluate(&self, negative: bool) -> Result<Float, Error> {
        let digits = self.digits.trim_start_matches('0');
        if digits.is_empty() {
            return Ok(Float::rounded(negative, UBig::ZERO, 0, LITERAL_PRECISION));
        }
        let sizes = [self.twos.unsigned_abs(), self.fives.unsigned_abs(), digits.len() as u64];
        if sizes.iter().any(|&size| size > limits::MAX_BINARY_EXPONENT.unsigned_abs()) {
            return Err(limits::number_out_of_range());
        }
        let mantissa = UBig::from_str_radix(digits, 10).map_err(|error| error.to_string())?;
        let exact = Float::rounded(negative, mantissa, self.twos, u32::MAX);
        let scale = power_of_five(self.fives.unsigned_abs());
        Ok(if self.fives < 0 {
            exact.div(&scale, LITERAL_PRECISION)
        } else {
            exact.mul(&scale, LITERAL_PRECISION)
        })
    }
}

/// `5^exponent`, rounded at the same steps as in Go, since that can show in a number's last digit.
fn power_of_five(exponent: u64) -> Float {
    const LARGEST_IN_A_WORD: u64 = 27;
    let precision = LITERAL_PRECISION + 64;
    let head = exponent.min(LARGEST_IN_A_WORD);
    let mut power = Float::from_integer(5u64.pow(head as u32).into(), precision);
    let mut square = Float::from_integer(5.into(), precision);
    let mut rest = exponent - head;
    while rest > 0 {
        if rest % 2 == 1 {
            power = power.mul(&square, precision);
        }
        square = square.mul(&square, precision + 64);
        rest /= 2;
    }
    power
}
