//! Shows a line of progress on a terminal, for work that turns out to take over a second.

use std::io::{IsTerminal, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::Context;

const FIRST_DELAY: Duration = Duration::from_secs(1);
const REFRESH: Duration = Duration::from_millis(100);

/// One piece of work, with how many of its parts are done.
pub(super) struct Progress {
    activity: &'static str,
    total: Option<usize>,
    done: AtomicUsize,
}

impl Progress {
    /// Runs `work`, which must not print. If it has `total` parts, it calls [`Self::advance`] after each.
    pub fn during<T>(
        cx: &Context,
        activity: &'static str,
        total: Option<usize>,
        work: impl FnOnce(&Self) -> T,
    ) -> T {
        let progress = &Self { activity, total, done: AtomicUsize::new(0) };
        if cx.args.quiet || !std::io::stderr().is_terminal() {
            return work(progress);
        }
        std::thread::scope(|scope| {
            let (_working, finished) = mpsc::channel();
            scope.spawn(move || progress.show_until(&finished));
            work(progress)
        })
    }

    pub fn advance(&self) {
        self.done.fetch_add(1, Ordering::Relaxed);
    }

    /// Redraws the line until the sender of `finished` is dropped, and then clears it.
    fn show_until(&self, finished: &Receiver<()>) {
        let start = Instant::now();
        let mut wait = FIRST_DELAY;
        let mut width = 0;
        while finished.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
            let count = self.total.map(|total| format!(" {}/{total}", self.done.load(Ordering::Relaxed)));
            let line =
                format!("{}{} ({} s)", self.activity, count.unwrap_or_default(), start.elapsed().as_secs());
            _ = write!(std::io::stderr(), "\r{line}");
            wait = REFRESH;
            width = line.len();
        }
        if width > 0 {
            _ = write!(std::io::stderr(), "\r{:width$}\r", "");
        }
    }
}
