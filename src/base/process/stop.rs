//! Turns signals into numbered requests to stop. Signals belong to the whole process, so this state is global.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::platform;
use crate::base::diagnostic::{Diagnostic, Result};

/// The time within which further signals count as the same request. `timeout` signals a process and then its group, and
/// wrappers such as `sudo` repeat what they get.
const REPEAT_WINDOW: Duration = Duration::from_millis(300);

/// The signal behind a request to stop.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(windows, allow(dead_code))]
pub(crate) enum Signal {
    /// Ctrl-C, which a terminal sends to the whole process group. It always counts as a new request.
    Typed,
    Interrupt,
    Terminate,
    HangUp,
    Quit,
}

/// A function that takes the signal of a request, and the number of that request counted from 1.
type Handler = Box<dyn FnMut(Signal, usize) + Send>;

/// Whether any signal has come. The signal handler itself sets it, so that nothing starts while a signal is on its way
/// to `REQUESTS`.
static HAS_ARRIVED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static REQUESTS: AtomicUsize = AtomicUsize::new(0);
static HAS_HUNG_UP: AtomicBool = AtomicBool::new(false);
static HANDLER: Mutex<Option<Handler>> = Mutex::new(None);

/// Keeps Ctrl-C, SIGTERM and SIGHUP from ending this process. [`check_stop`] then tells whether one has come.
pub(crate) fn defer_stop() -> Result<()> {
    static IS_LISTENING: AtomicBool = AtomicBool::new(false);
    if IS_LISTENING.swap(true, SeqCst) {
        return Ok(());
    }
    let (sender, signals) = mpsc::channel();
    platform::listen(&HAS_ARRIVED, move |signal| _ = sender.send(signal))
        .and_then(|()| std::thread::Builder::new().spawn(move || dispatch(&signals)).map(drop))
        .map_err(|cause| Diagnostic::io("handle", "signals", &cause))
}

/// Does what [`defer_stop`] does, and calls `handler` in another thread, once for each request.
pub(crate) fn on_stop(handler: impl FnMut(Signal, usize) + Send + 'static) -> Result<()> {
    *HANDLER.lock() = Some(Box::new(handler));
    defer_stop()
}

/// How often this process has been asked to stop.
pub(crate) fn stop_requests() -> usize {
    REQUESTS.load(SeqCst).max(HAS_ARRIVED.load(SeqCst).into())
}

/// Fails with "interrupted" if this process has been asked to stop.
pub(crate) fn check_stop() -> Result<()> {
    if stop_requests() > 0 { Err(Diagnostic::error("interrupted")) } else { Ok(()) }
}

/// Whether a request was SIGHUP.
#[cfg(all(feature = "kubernetes", unix))]
pub(crate) fn has_hung_up() -> bool {
    HAS_HUNG_UP.load(SeqCst)
}

/// Counts the requests among `signals`, and calls the handler for each once its repeats have passed.
fn dispatch(signals: &Receiver<Signal>) {
    let mut next = None;
    while let Some(signal) = next.take().or_else(|| signals.recv().ok()) {
        let number = REQUESTS.load(SeqCst) + 1;
        HAS_HUNG_UP.fetch_or(signal == Signal::HangUp, SeqCst);
        // A terminal that closes must not count towards the requests that kill.
        if signal != Signal::HangUp || number == 1 {
            REQUESTS.store(number, SeqCst);
        }
        let end = Instant::now() + REPEAT_WINDOW;
        let mut later = std::iter::from_fn(|| signals.recv_timeout(end - Instant::now().min(end)).ok());
        next = later.find(|&signal| signal == Signal::Typed);
        if let Some(handler) = &mut *HANDLER.lock() {
            handler(signal, number);
        }
    }
}
