//! The limits on values. They are far above real use, and make a runaway expression end in an error.

use super::Error;

/// The most that one value may weigh, in bytes. See [`Value::weight`](super::Value::weight).
pub(crate) const MAX_WEIGHT: usize = 64 << 20;

/// The weight of every value, apart from its text.
pub(crate) const ELEMENT_WEIGHT: usize = 16;

/// The weight of a node of parsed YAML, which takes more memory than a value.
pub(crate) const YAML_NODE_WEIGHT: usize = 128;

/// How deeply collections may nest.
pub(crate) const MAX_DEPTH: usize = 500;

/// The range of numbers, as a power of two in either direction: about `1e±30000`.
pub(crate) const MAX_BINARY_EXPONENT: i64 = 100_000;

/// Refuses a value of `weight` bytes if that is too much. Call it before allocating.
pub(crate) fn check_weight(weight: usize) -> Result<(), Error> {
    if weight > MAX_WEIGHT {
        return Err(too_large());
    }
    Ok(())
}

#[cold]
fn too_large() -> Error {
    Error::limit(format!("the value is too large: the limit is {} MiB", MAX_WEIGHT >> 20))
}

/// Refuses a collection of `count` elements if even the smallest would weigh too much.
pub(crate) fn check_count(count: usize) -> Result<(), Error> {
    check_weight(count.saturating_mul(ELEMENT_WEIGHT))
}

/// Refuses a value whose collections nest `depth` levels deep if that is too many.
pub(crate) fn check_depth(depth: usize) -> Result<(), Error> {
    if depth > MAX_DEPTH {
        return Err(too_deep());
    }
    Ok(())
}

#[cold]
fn too_deep() -> Error {
    Error::limit(format!("the value is nested too deeply: the limit is {MAX_DEPTH} levels"))
}

pub(crate) fn number_out_of_range() -> Error {
    Error::limit("the number is out of range: the limit is about 1e30000, and 1e-30000 for fractions")
}
