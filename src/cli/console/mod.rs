//! Talks to the user for the commands that start other programs: `run`, `plan`, `apply`, `layer` and `remote`.

mod layer;
mod stack;

use std::io::{self, BufRead, Write};
use std::sync::LazyLock;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use parking_lot::Mutex;

pub(super) use self::stack::{ConsoleOptions, OutputMode, StackConsole};
use super::Context;
use crate::base::diagnostic::{Diagnostic, Result, printable_lines};
use crate::base::process;
#[cfg(all(feature = "kubernetes", unix))]
use crate::{base::process::Stream, kubernetes::client::Event};

/// Shows the events of `layer` and `remote`, and asks their questions.
#[derive(Clone, Copy)]
pub(super) struct Console<'a> {
    pub cx: &'a Context,
    /// Whether every question is answered with yes.
    pub auto_approve: bool,
}

impl<'a> Console<'a> {
    #[cfg(all(feature = "kubernetes", unix))]
    pub fn new(cx: &'a Context) -> Self {
        Self { cx, auto_approve: false }
    }

    /// Shows an event of a run in a pod.
    #[cfg(all(feature = "kubernetes", unix))]
    pub fn show(self, event: Event) {
        match event {
            // `plan` and `apply` report a fallback in their summary.
            Event::Attached | Event::RelayFallback(_) => {}
            Event::Stdout(bytes) => Stream::Stdout.relay(&bytes),
            Event::Stderr(bytes) => Stream::Stderr.relay(&bytes),
            Event::Notice(text) => Stream::Stderr.relay(printable_lines(&format!("{text}\n")).as_bytes()),
            Event::Progress(line) => self.cx.say(line),
            Event::Warning(warning) => self.cx.report(warning),
        }
    }
}

/// Fails a `run` or an `apply` that did not get to its end: with `interrupted` if terrace was asked to stop, or else
/// if output was lost.
pub(super) fn check_completed(interrupted: Diagnostic) -> Result<()> {
    if process::stop_requests() > 0 {
        return Err(interrupted);
    }
    match process::lost_output() {
        Some(cause) => Err(cannot_relay(cause)),
        None => Ok(()),
    }
}

/// The error for output that was lost, whatever the commands made of it.
pub(super) fn cannot_relay(cause: &io::Error) -> Diagnostic {
    Diagnostic::io("write", "the output", cause)
}

/// The next line of standard input, if it comes within `timeout`.
///
/// A read cannot be abandoned, not even at a signal, so one thread does the reading for all callers.
pub(super) fn typed_line(timeout: Duration) -> Result<Vec<u8>, RecvTimeoutError> {
    static LINES: LazyLock<Mutex<Receiver<Vec<u8>>>> = LazyLock::new(|| {
        let (sender, receiver) = mpsc::sync_channel(0);
        std::thread::spawn(move || {
            for line in io::stdin().lock().split(b'\n').map_while(Result::ok) {
                if sender.send(line).is_err() {
                    break;
                }
            }
        });
        Mutex::new(receiver)
    });
    LINES.lock().recv_timeout(timeout)
}

/// Asks for a typed `yes`. `refusal` says what did not happen otherwise.
pub(super) fn confirm(prompt: &str, refusal: &str) -> Result<()> {
    _ = write!(io::stderr(), "\n{} Only `yes` goes ahead: ", printable_lines(prompt));
    let answer = answer();
    _ = writeln!(io::stderr());
    match answer? {
        None => Err(Diagnostic::error(format!("{refusal}: nobody answered"))
            .hint("`--auto-approve` goes ahead without asking")),
        Some(line) if line.trim_ascii() == b"yes" => Ok(()),
        _ => Err(Diagnostic::error(format!("{refusal}: the answer was not `yes`"))),
    }
}

/// Waits for a line of input, or for a request to stop. It is `None` at the end of input.
fn answer() -> Result<Option<Vec<u8>>> {
    loop {
        match typed_line(Duration::from_millis(100)) {
            Err(RecvTimeoutError::Timeout) => process::check_stop()?,
            line => return Ok(line.ok()),
        }
    }
}
