//! Finds the lines that differ between two texts.

use std::time::{Duration, Instant};

use similar::DiffOp;
use similar::algorithms::{Capture, Compact, Replace, myers};

/// The time to search for the shortest diff. After it the edits are still right, but may be longer than they need be.
const TIME_LIMIT: Duration = Duration::from_secs(1);

/// The edits that turn the lines `old` into the lines `new`.
pub(crate) fn line_edits(old: &[impl AsRef<[u8]>], new: &[impl AsRef<[u8]>]) -> Vec<DiffOp> {
    let old: Vec<_> = old.iter().map(AsRef::as_ref).collect();
    let new: Vec<_> = new.iter().map(AsRef::as_ref).collect();
    edits(&old, &new)
}

/// Runs Myers' algorithm. It takes one fixed type, since `similar` is large and is compiled anew for each.
fn edits(old: &[&[u8]], new: &[&[u8]]) -> Vec<DiffOp> {
    let mut hook = Compact::new(Replace::new(Capture::new()), old, new);
    let deadline = Some(Instant::now() + TIME_LIMIT);
    let Ok(()) = myers::diff_deadline(&mut hook, old, 0..old.len(), new, 0..new.len(), deadline);
    hook.into_inner().into_inner().into_ops()
}
