//! Writes to a bucket that is down, or does not answer.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::aws::{BUCKET, KEYS};
use super::stand_in::{ACT_AND_STALL, HANG_UP, StandIn};

/// A bucket whose first `count` writes end in `status`.
fn failing(count: usize, status: u16) -> StandIn {
    let writes = AtomicUsize::new(0);
    StandIn::start(move |request| {
        let fails = request.method == "PUT" && writes.fetch_add(1, Ordering::Relaxed) < count;
        fails.then(|| (status, String::new()))
    })
}

#[test]
#[ignore = "needs openssl, and a network of its own"]
fn a_write_outlasts_an_outage_and_a_dropped_connection() {
    for bucket in [failing(8, 503), failing(1, HANG_UP)] {
        let value = bucket.written(BUCKET, KEYS).body;
        assert_eq!(bucket.object("/bucket/team/environment/variables.json"), Some(value));
    }
}

#[test]
#[ignore = "needs openssl, and a network of its own"]
fn a_write_that_times_out_is_read_back() {
    let bucket = failing(usize::MAX, ACT_AND_STALL);
    let (output, requests) = bucket.write_to(&format!("{BUCKET}?timeout=2s"), KEYS);
    output.ok();
    assert_eq!(requests.iter().filter(|request| request.method == "PUT").count(), 1);
}
