//! Implements binary floating point of any precision, which rounds half to even like Go's `big.Float`.

use std::cmp::Ordering;

use dashu_int::ops::{BitTest, DivRem, UnsignedAbs};
use dashu_int::{IBig, UBig};

/// A finite number: `mantissa * 2^exponent`, with a sign even when it is zero.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Float {
    pub(super) negative: bool,
    /// The significant bits: odd or zero, and no more of them than `precision`.
    pub(super) mantissa: UBig,
    pub(super) exponent: i64,
    /// The precision in bits. It belongs to the value, and decides how many digits are printed.
    pub(super) precision: u32,
}

impl Float {
    /// The number of the given precision that is nearest to `mantissa * 2^exponent`.
    pub(super) fn rounded(negative: bool, mut mantissa: UBig, mut exponent: i64, precision: u32) -> Float {
        let excess = mantissa.bit_len().saturating_sub(precision as usize);
        if excess > 0 {
            let at_least_half = mantissa.bit(excess - 1);
            let tie = mantissa.trailing_zeros() == Some(excess - 1);
            mantissa >>= excess;
            exponent += excess as i64;
            if at_least_half && (!tie || mantissa.bit(0)) {
                mantissa += UBig::ONE;
            }
        }
        match mantissa.trailing_zeros() {
            Some(zeros) => {
                Float { negative, mantissa: mantissa >> zeros, exponent: exponent + zeros as i64, precision }
            }
            None => Float { negative, mantissa, exponent: 0, precision },
        }
    }

    pub(super) fn from_integer(value: IBig, precision: u32) -> Float {
        Float::rounded(value < IBig::ZERO, value.unsigned_abs(), 0, precision)
    }

    /// The same number, rounded to `precision` bits.
    pub(super) fn with_precision(self, precision: u32) -> Float {
        Float::rounded(self.negative, self.mantissa, self.exponent, precision)
    }

    pub(super) fn is_zero(&self) -> bool {
        self.mantissa.is_zero()
    }

    /// The least `n` for which the absolute value is below `2^n`.
    pub(super) fn magnitude(&self) -> i64 {
        self.mantissa.bit_len() as i64 + self.exponent
    }

    /// The value in units of `2^exponent`, cut toward zero.
    pub(super) fn in_units(&self, exponent: i64) -> IBig {
        let shift = self.exponent - exponent;
        let distance = shift.unsigned_abs() as usize;
        let units =
            IBig::from(if shift >= 0 { &self.mantissa << distance } else { &self.mantissa >> distance });
        if self.negative { -units } else { units }
    }

    pub(super) fn negated(&self) -> Float {
        Float { negative: !self.negative, ..self.clone() }
    }

    pub(super) fn add(&self, other: &Float, precision: u32) -> Float {
        let exponent = self.exponent.min(other.exponent);
        let sum = self.in_units(exponent) + other.in_units(exponent);
        let negative = sum < IBig::ZERO || (self.negative && other.negative);
        Float::rounded(negative, sum.unsigned_abs(), exponent, precision)
    }

    pub(super) fn mul(&self, other: &Float, precision: u32) -> Float {
        let mantissa = &self.mantissa * &other.mantissa;
        Float::rounded(self.negative != other.negative, mantissa, self.exponent + other.exponent, precision)
    }

    /// The quotient, rounded to `precision` bits. `other` must not be zero.
    pub(super) fn div(&self, other: &Float, precision: u32) -> Float {
        let shift =
            (precision as usize + 2 + other.mantissa.bit_len()).saturating_sub(self.mantissa.bit_len());
        let (quotient, remainder) = (&self.mantissa << shift).div_rem(&other.mantissa);
        // One more bit records a remainder, so that it cannot pass for a tie.
        let mantissa = (quotient << 1) + UBig::from(!remainder.is_zero());
        let exponent = self.exponent - other.exponent - shift as i64 - 1;
        Float::rounded(self.negative != other.negative, mantissa, exponent, precision)
    }

    pub(super) fn compare(&self, other: &Float) -> Ordering {
        let exponent = self.exponent.min(other.exponent);
        self.in_units(exponent).cmp(&other.in_units(exponent))
    }

    /// The nearest `f64`, which may be infinite or zero.
    pub(super) fn to_f64(&self) -> f64 {
        const SMALLEST_EXPONENT: i64 = -1074;
        let available = (self.magnitude() - SMALLEST_EXPONENT).min(53);
        let size = match u32::try_from(available) {
            Err(_) => 0.0,
            Ok(_) if self.magnitude() > 1024 => f64::INFINITY,
            Ok(bits) => {
                let near = self.clone().with_precision(bits);
                // In two steps, since a subnormal power of two cannot be computed by `powi`.
                let half = near.exponent as i32 / 2;
                near.mantissa.to_f64().value() * 2f64.powi(half) * 2f64.powi(near.exponent as i32 - half)
            }
        };
        if self.negative { -size } else { size }
    }

    /// The exact value of `value`, which must be finite, with a precision of 53 bits.
    pub(super) fn from_f64(value: f64) -> Float {
        let bits = value.to_bits();
        let biased = (bits >> 52 & 0x7ff) as i64;
        let fraction = bits & ((1 << 52) - 1);
        let (mantissa, exponent) =
            if biased == 0 { (fraction, -1074) } else { (fraction | 1 << 52, biased - 1075) };
        Float::rounded(value.is_sign_negative(), mantissa.into(), exponent, 53)
    }
}
