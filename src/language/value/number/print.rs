//! Writes numbers in decimal, digit for digit as Go's `big.Float` does.
//!
//! Every binary fraction has a finite decimal expansion, since `2^-n` is `5^n / 10^n`. So a number is first expanded
//! exactly into a [`Decimal`], which is then shortened. With a given precision it is rounded half to even. Without one,
//! the two bounds of the interval that rounds to the number are expanded too, and digits are kept up to the first that
//! tells the number from them. A [`Notation`] then places the point and the exponent.

use std::fmt;

use dashu_int::UBig;
use dashu_int::ops::BitTest;

use super::float::Float;
use super::{Number, Repr};

/// The layouts of `%f`, `%e` and `%g`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Notation {
    Fixed,
    Scientific,
    General,
}

impl Number {
    /// The number as text, with `precision` as in Go's verbs. Without one, it has the fewest digits that identify the
    /// number.
    pub(crate) fn format(&self, notation: Notation, precision: Option<usize>) -> String {
        let Some(float) = self.finite() else {
            return if self.is_negative() { "-Inf" } else { "+Inf" }.to_owned();
        };
        let mut decimal = match precision {
            Some(_) => Decimal::exact(&float.mantissa, float.exponent),
            None => Decimal::shortest(&float),
        };
        let precision = precision.map(|digits| digits as i64);
        let text = match (notation, precision) {
            (Notation::Fixed, None) => decimal.fixed(decimal.len() - decimal.point),
            (Notation::Fixed, Some(places)) => decimal.round(decimal.point + places).fixed(places),
            (Notation::Scientific, None) => decimal.scientific(decimal.len() - 1),
            (Notation::Scientific, Some(places)) => decimal.round(places + 1).scientific(places),
            (Notation::General, None) => decimal.general(6),
            (Notation::General, Some(digits)) => decimal.round(digits.max(1)).general(digits.max(1)),
        };
        if float.negative { format!("-{text}") } else { text }
    }
}

/// The number as cty converts it to a string: never with an exponent.
impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Repr::Small { value, .. } => write!(f, "{value}"),
            _ => f.write_str(&self.format(Notation::Fixed, None)),
        }
    }
}

/// An unsigned decimal number: `0.digits * 10^point`. The digits are ASCII, with no trailing zeros.
struct Decimal {
    digits: Vec<u8>,
    point: i64,
}

impl Decimal {
    /// The full expansion of `mantissa * 2^exponent`.
    fn exact(mantissa: &UBig, exponent: i64) -> Decimal {
        if mantissa.is_zero() {
            return Decimal { digits: Vec::new(), point: 0 };
        }
        let distance = exponent.unsigned_abs() as usize;
        let scaled =
            if exponent >= 0 { mantissa << distance } else { mantissa * UBig::from(5u8).pow(distance) };
        let digits = scaled.to_string().into_bytes();
        let mut decimal = Decimal { point: digits.len() as i64 + exponent.min(0), digits };
        decimal.round_down(decimal.len());
        decimal
    }

    /// The fewest digits that read back as `float` at its precision.
    fn shortest(float: &Float) -> Decimal {
        let mut decimal = Decimal::exact(&float.mantissa, float.exponent);
        if float.is_zero() {
            return decimal;
        }
        // Counted in halves of the last bit, the number lies between `halves - 1` and `halves + 1`.
        let shift = float.precision as usize + 1 - float.mantissa.bit_len();
        let halves = &float.mantissa << shift;
        let exponent = float.exponent - shift as i64;
        let below = Decimal::exact(&(&halves - UBig::ONE), exponent);
        let above = Decimal::exact(&(&halves + UBig::ONE), exponent);
        // A tie rounds to the even mantissa, so only then may a bound itself be printed.
        let bounds_round_to_it = !halves.bit(1);
        for index in 0..decimal.len() {
            let low = below.digit(index);
            let digit = decimal.digit(index);
            let high = above.digit(index);
            let kept = index + 1;
            let may_round_down = low != digit || (bounds_round_to_it && kept == below.len());
            let may_round_up =
                digit != high && (bounds_round_to_it || digit + 1 < high || kept < above.len());
            match (may_round_down, may_round_up) {
                (true, true) => _ = decimal.round(kept),
                (true, false) => decimal.round_down(kept),
                (false, true) => decimal.round_up(kept),
                (false, false) => continue,
            }
            break;
        }
        decimal
    }

    fn len(&self) -> i64 {
        self.digits.len() as i64
    }

    /// The digit at `index`, which is `0` before the first and after the last.
    fn digit(&self, index: i64) -> u8 {
        usize::try_from(index).ok().and_then(|index| self.digits.get(index)).copied().unwrap_or(b'0')
    }

    /// Keeps `kept` digits, rounding half to even.
    fn round(&mut self, kept: i64) -> &Self {
        if (0..self.len()).contains(&kept) {
            let tie = self.digit(kept) == b'5' && kept + 1 == self.len();
            let up = if tie { self.digit(kept - 1) % 2 == 1 } else { self.digit(kept) >= b'5' };
            if up { self.round_up(kept) } else { self.round_down(kept) }
        }
        self
    }

    /// Keeps `kept` digits, rounding toward zero.
    fn round_down(&mut self, kept: i64) {
        self.digits.truncate(kept as usize);
        while self.digits.pop_if(|digit| *digit == b'0').is_some() {}
        if self.digits.is_empty() {
            self.point = 0;
        }
    }

    /// Keeps `kept` digits, rounding away from zero.
    fn round_up(&mut self, kept: i64) {
        if kept >= self.len() {
            return;
        }
        self.digits.truncate(kept as usize);
        while self.digits.pop_if(|digit| *digit == b'9').is_some() {}
        match self.digits.last_mut() {
            Some(last) => *last += 1,
            None => {
                self.digits.push(b'1');
                self.point += 1;
            }
        }
    }

    /// The `count` digits from `start` on.
    fn digits_from(&self, start: i64, count: i64) -> String {
        (start..start + count).map(|index| char::from(self.digit(index))).collect()
    }

    /// The number as `%f` writes it, with `places` digits after the point.
    fn fixed(&self, places: i64) -> String {
        let whole = if self.point > 0 { self.digits_from(0, self.point) } else { "0".to_owned() };
        if places > 0 { format!("{whole}.{}", self.digits_from(self.point, places)) } else { whole }
    }

    /// The number as `%e` writes it, with `places` digits after the point.
    fn scientific(&self, places: i64) -> String {
        let exponent = if self.digits.is_empty() { 0 } else { self.point - 1 };
        let point = if places > 0 { "." } else { "" };
        format!("{}{point}{}e{exponent:+03}", self.digits_from(0, 1), self.digits_from(1, places))
    }

    /// The number as `%g` writes it: with an exponent if that is below -4 or reaches `exponent_limit`.
    fn general(&self, exponent_limit: i64) -> String {
        if (-4..exponent_limit).contains(&(self.point - 1)) {
            self.fixed(self.len() - self.point)
        } else {
            self.scientific(self.len() - 1)
        }
    }
}
