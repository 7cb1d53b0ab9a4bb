//! Writing numbers in decimal, digit for digit as Go's `big.Float` does.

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
    /// Without a `precision`, prints the fewest digits that identify the number.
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

/// As cty converts a number to a string: never with an exponent.
impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Repr::Small { value, .. } => write!(f, "{value}"),
            _ => f.write_str(&self.format(Notation::Fixed, None)),
        }
    }
}

/// `0.digits * 10^point`, with no trailing zeros.
struct Decimal {
    digits: Vec<u8>,
    point: i64,
}

impl Decimal {
    fn exact(mantissa: &UBig, exponent: i64) -> Decimal {
        if mantissa.is_zero() {
            return Decimal { digits: Vec::new(), point: 0 };
        }
        let distance = exponent.unsigned_abs() as usize;
        let scaled =
            if exponent >= 0 { mantissa << distance } else { mantissa * UBig::from(5u8).pow(distance) };
        let digits = scaled.to_string().into_bytes();
        let mut decimal = Decimal { point: digits.len() as i64 + exponent.min(0), digits };
        decimal.cut(decimal.len());
        decimal
    }

    /// Stops at the first digit that sets the number apart from those half a unit in the last place away.
    fn shortest(float: &Float) -> Decimal {
        let mut decimal = Decimal::exact(&float.mantissa, float.exponent);
        if float.is_zero() {
            return decimal;
        }
        let shift = float.precision as usize + 1 - float.mantissa.bit_len();
        let (halves, exponent) = (&float.mantissa << shift, float.exponent - shift as i64);
        let below = Decimal::exact(&(&halves - UBig::ONE), exponent);
        let above = Decimal::exact(&(&halves + UBig::ONE), exponent);
        let bounds_round_to_it = !halves.bit(1);
        for index in 0..decimal.len() {
            let (low, digit, high, kept) = (below.at(index), decimal.at(index), above.at(index), index + 1);
            let may_cut = low != digit || (bounds_round_to_it && kept == below.len());
            let may_raise = digit != high && (bounds_round_to_it || digit + 1 < high || kept < above.len());
            match (may_cut, may_raise) {
                (true, true) => _ = decimal.round(kept),
                (true, false) => decimal.cut(kept),
                (false, true) => decimal.raise(kept),
                (false, false) => continue,
            }
            break;
        }
        decimal
    }

    fn len(&self) -> i64 {
        self.digits.len() as i64
    }

    fn at(&self, index: i64) -> u8 {
        usize::try_from(index).ok().and_then(|index| self.digits.get(index)).copied().unwrap_or(b'0')
    }

    /// Keeps `kept` digits, rounding half to even.
    fn round(&mut self, kept: i64) -> &Self {
        if (0..self.len()).contains(&kept) {
            let tie = self.at(kept) == b'5' && kept + 1 == self.len();
            let up = if tie { self.at(kept - 1) % 2 == 1 } else { self.at(kept) >= b'5' };
            if up { self.raise(kept) } else { self.cut(kept) }
        }
        self
    }

    fn cut(&mut self, kept: i64) {
        self.digits.truncate(kept as usize);
        while self.digits.pop_if(|digit| *digit == b'0').is_some() {}
        if self.digits.is_empty() {
            self.point = 0;
        }
    }

    fn raise(&mut self, kept: i64) {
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

    fn run(&self, start: i64, count: i64) -> String {
        (start..start + count).map(|index| char::from(self.at(index))).collect()
    }

    fn fixed(&self, places: i64) -> String {
        let whole = if self.point > 0 { self.run(0, self.point) } else { "0".to_owned() };
        if places > 0 { format!("{whole}.{}", self.run(self.point, places)) } else { whole }
    }

    fn scientific(&self, places: i64) -> String {
        let exponent = if self.digits.is_empty() { 0 } else { self.point - 1 };
        let point = if places > 0 { "." } else { "" };
        format!("{}{point}{}e{exponent:+03}", self.run(0, 1), self.run(1, places))
    }

    fn general(&self, exponent_limit: i64) -> String {
        if (-4..exponent_limit).contains(&(self.point - 1)) {
            self.fixed(self.len() - self.point)
        } else {
            self.scientific(self.len() - 1)
        }
    }
}
