//! Implements numbers that behave as cty's do.
//!
//! Each number carries its precision: 512 bits for a literal, 64 for an integer that a function made, 53 for a float. A
//! result takes the larger precision of its operands, so `tm_length("ab") / tm_length("abc")` has fewer digits than
//! `2 / 3`.

mod float;
mod parse;
mod print;

use std::borrow::Cow;
use std::cmp::Ordering;
use std::sync::Arc;

use dashu_int::IBig;
use dashu_int::ops::{BitTest, UnsignedAbs};

use super::{Error, limits};
use float::Float;
pub(crate) use print::Notation;

const LITERAL_PRECISION: u32 = 512;
const INTEGER_PRECISION: u32 = 64;

/// An HCL number: a binary float with its own precision, or an infinity. It is never NaN.
#[derive(Clone, Debug)]
pub(crate) struct Number(Repr);

/// The ways to store a number. Each number has exactly one.
#[derive(Clone, Debug, PartialEq)]
enum Repr {
    /// Every integer that fits both an `i64` and its precision, apart from negative zero.
    Small {
        value: i64,
        precision: u32,
    },
    /// Every other finite number.
    Big(Arc<Float>),
    Infinite {
        negative: bool,
        precision: u32,
    },
}

impl Number {
    /// The whole number `value`, with a `precision` in bits.
    fn small(value: i64, precision: u32) -> Number {
        Number(Repr::Small { value, precision })
    }

    /// Whether both numbers have the same value, sign and precision.
    pub(super) fn is_identical(&self, other: &Number) -> bool {
        self.0 == other.0
    }

    /// The number for `float`, or an error if it is beyond the limit on exponents.
    fn from_float(float: Float) -> Result<Number, Error> {
        if float.magnitude().abs() > limits::MAX_BINARY_EXPONENT {
            return Err(limits::number_out_of_range());
        }
        Ok(Number::from_float_in_range(float))
    }

    /// The number for `float`, stored as a machine integer where that is exact.
    fn from_float_in_range(float: Float) -> Number {
        let is_small_integer = float.exponent >= 0 && float.magnitude() <= i64::from(float.precision.min(64));
        if is_small_integer
            && !(float.negative && float.is_zero())
            && let Ok(value) = i64::try_from(float.in_units(0))
        {
            return Number::small(value, float.precision);
        }
        Number(Repr::Big(Arc::new(float)))
    }

    /// An integer of any size, with just the precision that it needs.
    pub(crate) fn from_integer(value: IBig) -> Result<Number, Error> {
        let bits = u32::try_from((&value).unsigned_abs().bit_len()).unwrap_or(u32::MAX);
        Number::from_float(Float::from_integer(value, bits.max(INTEGER_PRECISION)))
    }

    /// The number for `value`, with a precision of 53 bits. NaN is an error.
    pub(crate) fn from_f64(value: f64) -> Result<Number, Error> {
        if value.is_nan() {
            Err(not_a_number())
        } else if value.is_infinite() {
            Ok(Number(Repr::Infinite { negative: value < 0.0, precision: 53 }))
        } else {
            Ok(Number::from_float_in_range(Float::from_f64(value)))
        }
    }

    fn precision(&self) -> u32 {
        match &self.0 {
            Repr::Small { precision, .. } | Repr::Infinite { precision, .. } => *precision,
            Repr::Big(float) => float.precision,
        }
    }

    /// The number as a [`Float`], or `None` if it is infinite.
    fn finite(&self) -> Option<Cow<'_, Float>> {
        match &self.0 {
            Repr::Small { value, precision } => {
                Some(Cow::Owned(Float::from_integer((*value).into(), *precision)))
            }
            Repr::Big(float) => Some(Cow::Borrowed(float)),
            Repr::Infinite { .. } => None,
        }
    }

    /// Whether the sign is minus, as it also is for negative zero.
    pub(crate) fn is_negative(&self) -> bool {
        match &self.0 {
            Repr::Small { value, .. } => *value < 0,
            Repr::Big(float) => float.negative,
            Repr::Infinite { negative, .. } => *negative,
        }
    }

    pub(crate) fn is_zero(&self) -> bool {
        self.to_i64() == Some(0)
    }

    pub(crate) fn is_infinite(&self) -> bool {
        matches!(self.0, Repr::Infinite { .. })
    }

    pub(crate) fn is_integer(&self) -> bool {
        match &self.0 {
            Repr::Small { .. } => true,
            Repr::Big(float) => float.exponent >= 0,
            Repr::Infinite { .. } => false,
        }
    }

    /// The number, if it is whole and in range.
    pub(crate) fn to_i64(&self) -> Option<i64> {
        match &self.0 {
            Repr::Small { value, .. } => Some(*value),
            Repr::Big(float) if float.exponent >= 0 && float.magnitude() <= 64 => {
                float.in_units(0).try_into().ok()
            }
            _ => None,
        }
    }

    pub(crate) fn to_usize(&self) -> Option<usize> {
        self.to_i64()?.try_into().ok()
    }

    /// The whole part, unless the number is infinite.
    pub(crate) fn truncated(&self) -> Option<IBig> {
        self.finite().map(|float| float.in_units(0))
    }

    /// The nearest `f64`, which is infinite for a number that is too large.
    pub(crate) fn to_f64(&self) -> f64 {
        match &self.0 {
            Repr::Small { value, .. } => *value as f64,
            Repr::Big(float) => float.to_f64(),
            Repr::Infinite { negative: true, .. } => f64::NEG_INFINITY,
            Repr::Infinite { negative: false, .. } => f64::INFINITY,
        }
    }

    /// Roughly the digits that it prints beyond those of a machine integer. Thousands count for more,
    /// as the time to print them grows with their square.
    pub(super) fn weight(&self) -> usize {
        let Repr::Big(float) = &self.0 else { return 0 };
        let digits = (float.magnitude().unsigned_abs() as usize + float.mantissa.bit_len()) / 3;
        digits + digits * (digits / 2000)
    }

    pub(crate) fn neg(&self) -> Number {
        match &self.0 {
            Repr::Small { value, precision } if !matches!(*value, 0 | i64::MIN) => {
                Number::small(-value, *precision)
            }
            _ => match self.finite() {
                Some(float) => Number::from_float_in_range(float.negated()),
                None => self.infinity(self, !self.is_negative()),
            },
        }
    }

    pub(crate) fn abs(&self) -> Number {
        if self.is_negative() { self.neg() } else { self.clone() }
    }

    pub(crate) fn floor(&self) -> Number {
        self.to_integer(if self.is_negative() { -1 } else { 0 })
    }

    pub(crate) fn ceil(&self) -> Number {
        self.to_integer(if self.is_negative() { 0 } else { 1 })
    }

    /// Drops the fraction, and adds `step` if there was one.
    fn to_integer(&self, step: i8) -> Number {
        let Repr::Big(float) = &self.0 else { return self.clone() };
        let integer = float.in_units(0) + IBig::from(if self.is_integer() { 0 } else { step });
        Number::from_float_in_range(Float::from_integer(integer, float.precision))
    }

    /// The precision of a result whose operands are these two numbers.
    fn joint_precision(&self, other: &Number) -> u32 {
        self.precision().max(other.precision())
    }

    /// The infinity that an operation on these two numbers gives.
    fn infinity(&self, other: &Number, negative: bool) -> Number {
        Number(Repr::Infinite { negative, precision: self.joint_precision(other) })
    }

    /// The fast path of arithmetic: `operation` on two machine integers. `None` if either number is no such integer, or
    /// if the result might not be exact.
    fn on_small_integers(
        &self,
        other: &Number,
        operation: impl Fn(i64, i64) -> Option<i64>,
    ) -> Option<Number> {
        let (Repr::Small { value: a, .. }, Repr::Small { value: b, .. }) = (&self.0, &other.0) else {
            return None;
        };
        let precision = self.joint_precision(other);
        if precision < INTEGER_PRECISION {
            return None;
        }
        Some(Number::small(operation(*a, *b)?, precision))
    }

    pub(crate) fn add(&self, other: &Number) -> Result<Number, Error> {
        if let Some(sum) = self.on_small_integers(other, i64::checked_add) {
            return Ok(sum);
        }
        match (self.finite(), other.finite()) {
            (Some(a), Some(b)) => Number::from_float(a.add(&b, self.joint_precision(other))),
            (None, None) if self.is_negative() != other.is_negative() => Err(not_a_number()),
            (None, _) => Ok(self.infinity(other, self.is_negative())),
            (_, None) => Ok(self.infinity(other, other.is_negative())),
        }
    }

    pub(crate) fn sub(&self, other: &Number) -> Result<Number, Error> {
        if let Some(difference) = self.on_small_integers(other, i64::checked_sub) {
            return Ok(difference);
        }
        self.add(&other.neg())
    }

    /// The product. Its precision grows to hold it exactly, up to that of a literal.
    pub(crate) fn mul(&self, other: &Number) -> Result<Number, Error> {
        let unless_negative_zero =
            |a: i64, b: i64| a.checked_mul(b).filter(|product| *product != 0 || a.min(b) == 0);
        if let Some(product) = self.on_small_integers(other, unless_negative_zero) {
            return Ok(product);
        }
        match (self.finite(), other.finite()) {
            (Some(a), Some(b)) => {
                let product = a.mul(&b, LITERAL_PRECISION);
                let precision = self.joint_precision(other).max(product.mantissa.bit_len() as u32);
                Number::from_float(Float { precision, ..product })
            }
            _ if self.is_zero() || other.is_zero() => Err(not_a_number()),
            _ => Ok(self.infinity(other, self.is_negative() != other.is_negative())),
        }
    }

    /// The quotient. Dividing by zero gives an infinity, and zero by zero an error.
    pub(crate) fn div(&self, other: &Number) -> Result<Number, Error> {
        let exactly = |a: i64, b: i64| (a != 0 && a.checked_rem(b)? == 0).then(|| a / b);
        if let Some(quotient) = self.on_small_integers(other, exactly) {
            return Ok(quotient);
        }
        let negative = self.is_negative() != other.is_negative();
        let precision = self.joint_precision(other);
        match (self.finite(), other.finite()) {
            (Some(a), Some(b)) if !b.is_zero() => Number::from_float(a.div(&b, precision)),
            (Some(a), Some(_)) if a.is_zero() => Err("cannot divide zero by zero".into()),
            (None, None) => Err(not_a_number()),
            (Some(_), None) => Number::from_float(Float::rounded(negative, 0u8.into(), 0, precision)),
            (_, Some(_)) => Ok(self.infinity(other, negative)),
        }
    }

    /// The remainder, which has the sign and precision of `self`. As in cty, `x % 0` is `x`.
    pub(crate) fn rem(&self, other: &Number) -> Result<Number, Error> {
        if other.is_zero() {
            return Ok(self.clone());
        }
        let precision = self.precision();
        if let (Repr::Small { value: a, .. }, Repr::Small { value: b, .. }) = (&self.0, &other.0)
            && precision >= INTEGER_PRECISION
        {
            return Ok(Number::small(a.wrapping_rem(*b), precision));
        }
        let (Some(a), Some(b)) = (self.finite(), other.finite()) else {
            return Err("cannot take a remainder with infinity".into());
        };
        let times = Float::from_integer(a.div(&b, self.joint_precision(other)).in_units(0), precision);
        Number::from_float(a.add(&b.mul(&times, precision).negated(), precision))
    }

    /// The exact order, which `<` and `>` use. HCL's `<=` is `<` or `==`: see [`Number::at_most`].
    pub(crate) fn compare(&self, other: &Number) -> Ordering {
        if let (Repr::Small { value: a, .. }, Repr::Small { value: b, .. }) = (&self.0, &other.0) {
            return a.cmp(b);
        }
        match (self.finite(), other.finite()) {
            (Some(a), Some(b)) => a.compare(&b),
            _ => {
                let rank = |n: &Number| i8::from(n.is_infinite()) * if n.is_negative() { -1 } else { 1 };
                rank(self).cmp(&rank(other))
            }
        }
    }

    /// HCL's `<=`.
    pub(crate) fn at_most(&self, other: &Number) -> bool {
        self.compare(other).is_lt() || self == other
    }
}

/// cty's equality: fractions are equal if they print alike, so `0.1` is `0.1` at any precision.
impl PartialEq for Number {
    fn eq(&self, other: &Number) -> bool {
        match (self.is_integer(), other.is_integer()) {
            (true, true) => self.compare(other).is_eq(),
            (false, false) if self.precision() == other.precision() && self.compare(other).is_eq() => true,
            (false, false) => self.to_string() == other.to_string(),
            _ => false,
        }
    }
}

impl From<i64> for Number {
    fn from(value: i64) -> Number {
        Number::small(value, INTEGER_PRECISION)
    }
}

fn not_a_number() -> Error {
    "the result is not a number".into()
}
