//! Logarithms and powers that round as Go's do on x86-64.
//!
//! The platform's own would differ in the last digit, and from one machine to the next, and that
//! digit is printed: `tm_log(1000, 10)` is `2.9999999999999996`.

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E};

/// Splits a finite, nonzero number into a fraction of size `0.5..1` and a power of two.
fn split(x: f64) -> (f64, i64) {
    if x.is_subnormal() {
        let (fraction, exponent) = split(x * power_of_two(64));
        return (fraction, exponent - 64);
    }
    const EXPONENT_BITS: u64 = 0x7ff << 52;
    let bits = x.to_bits();
    (f64::from_bits(bits & !EXPONENT_BITS | 1022 << 52), ((bits & EXPONENT_BITS) >> 52) as i64 - 1022)
}

fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// `x * 2^exponent`, rounded once.
fn scale(x: f64, exponent: i64) -> f64 {
    if x == 0.0 || !x.is_finite() {
        return x;
    }
    let (fraction, own) = split(x);
    let total = (own + exponent).clamp(-2000, 2000);
    fraction * power_of_two(total / 2) * power_of_two(total - total / 2)
}

/// The natural logarithm, by fdlibm's polynomial.
pub(super) fn log(x: f64) -> f64 {
    const LN_2: [u64; 2] = [0x3fe6_2e42_fee0_0000, 0x3dea_39ef_3579_3c76];
    const ODD: [u64; 4] =
        [0x3fc2_f112_df3e_5244, 0x3fc7_4664_96cb_03de, 0x3fd2_4924_9422_9359, 0x3fe5_5555_5555_5593];
    const EVEN: [u64; 3] = [0x3fc3_9a09_d078_c69f, 0x3fcc_71c5_1d8e_78af, 0x3fd9_9999_9997_fa04];
    if x <= 0.0 || !x.is_finite() {
        return x.ln();
    }
    let (fraction, exponent) = split(x);
    let (near_one, twos) =
        if fraction <= FRAC_1_SQRT_2 { (fraction * 2.0, exponent - 1) } else { (fraction, exponent) };
    let offset = near_one - 1.0;
    let twos = twos as f64;
    let ratio = offset / (2.0 + offset);
    let square = ratio * ratio;
    let fourth = square * square;
    let horner = |terms: &[u64]| terms.iter().fold(0.0, |sum, &term| f64::from_bits(term) + fourth * sum);
    let series = square * horner(&ODD) + fourth * horner(&EVEN);
    let half_square = 0.5 * offset * offset;
    let [high, low] = LN_2.map(|part| twos * f64::from_bits(part));
    high - ((half_square - (ratio * (half_square + series) + low)) - offset)
}

/// `e^x`. After a power of two is split off, a Taylor series is taken of a sixteenth of the rest, and squared four
/// times.
fn exp(x: f64) -> f64 {
    const LN_2: [f64; 2] = [0.693_147_180_559_663, 2.823_529_056_303_157_7e-13];
    const FACTORIALS: [f64; 8] = [40320.0, 5040.0, 720.0, 120.0, 24.0, 6.0, 2.0, 1.0];
    let twos = (x * LOG2_E).round_ties_even();
    let small = LN_2.iter().fold(x, |rest, part| (-twos).mul_add(*part, rest)) / 16.0;
    let mut above_one =
        small * FACTORIALS.iter().fold(0.0, |sum: f64, factorial| sum.mul_add(small, 1.0 / factorial));
    for _ in 0..3 {
        above_one *= above_one + 2.0;
    }
    scale(above_one.mul_add(above_one + 2.0, 1.0), twos as i64)
}

/// `base^power`. The whole part of the power is multiplied out by squaring, so the result is less exact than the
/// platform's.
pub(super) fn pow(base: f64, power: f64) -> f64 {
    let size = power.abs();
    if base == 0.0 || !base.is_finite() || size >= power_of_two(63) || (base < 0.0 && size.fract() != 0.0) {
        return base.powf(power);
    }
    if size == 0.5 {
        return if power > 0.0 { base.sqrt() } else { 1.0 / base.sqrt() };
    }
    let whole = if size.fract() > 0.5 { size.ceil() } else { size.floor() };
    // Fractions and exponents are kept apart, so that nothing overflows on the way.
    let mut product = if whole == size { 1.0 } else { exp((size - whole) * log(base)) };
    let mut exponent = 0;
    let (mut square, mut square_exponent) = split(base);
    let mut bits = whole as u64;
    while bits != 0 {
        if square_exponent.abs() > 1 << 12 {
            exponent += square_exponent;
            break;
        }
        if bits % 2 == 1 {
            product *= square;
            exponent += square_exponent;
        }
        let (fraction, carry) = split(square * square);
        square = fraction;
        square_exponent = square_exponent * 2 + carry;
        bits /= 2;
    }
    if power < 0.0 { scale(1.0 / product, -exponent) } else { scale(product, exponent) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn results_are_close_to_the_platforms() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..1000 {
            let base = random.f64() * 1000.0 + 1.5;
            let power = random.f64() * 40.0 - 20.0;
            assert!((super::pow(base, power) / base.powf(power) - 1.0).abs() < 1e-13, "{base} {power}");
            assert!((super::log(base) / base.ln() - 1.0).abs() < 1e-15, "{base}");
        }
    }
}
