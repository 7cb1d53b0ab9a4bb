//! Spaces out the retries of writers that have collided.

use std::ops::Range;
use std::time::Duration;

/// Sleeps for a random number of milliseconds in the range, so that writers who collided do not retry in step.
pub(crate) fn sleep_with_jitter(milliseconds: Range<u64>) {
    // A UUID is the source of randomness that the crate has anyway.
    let random = uuid::Uuid::new_v4().as_u64_pair().1;
    let jitter = random.checked_rem(milliseconds.end.saturating_sub(milliseconds.start)).unwrap_or(0);
    std::thread::sleep(Duration::from_millis(milliseconds.start + jitter));
}
