//! The user's side of the commands that start other programs: `run`, `layer` and `remote`.

mod layer;
mod stack;

use std::io::{self, BufRead, Write};
use std::sync::LazyLock;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use parking_lot::Mutex;

pub(super) use self::stack::{OutputMode, StackConsole};
use super::Context;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::process;
#[cfg(all(feature = "kubernetes", unix))]
use crate::{base::process::Stream, kubernetes::client::Event};

#[derive(Clone, Copy)]
pub(super) struct Console<'a> {
    pub cx: &'a Context,
    /// Every question is answered with yes.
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
            Event::Attached => {}
            Event::Stdout(bytes) => Stream::Stdout.relay(&bytes),
            Event::Stderr(bytes) => Stream::Stderr.relay(&bytes),
            Event::Notice(text) => Stream::Stderr
                .relay(crate::base::diagnostic::printable_lines(&format!("{text}\n")).as_bytes()),
            Event::Progress(line) => self.cx.say(line),
            Event::Warning(warning) => self.cx.report(warning),
        }
    }
}

/// The error for output that was lost, whatever the commands made of it.
pub(super) fn cannot_relay(cause: &io::Error) -> Diagnostic {
    Diagnostic::io("write", "the output", cause)
}

/// The next line of standard input, if it comes within `patience`. A read cannot be abandoned, not even at a
/// signal, so one thread reads for everyone in turn.
pub(super) fn typed_line(patience: Duration) -> Result<Vec<u8>, RecvTimeoutError> {
    static LINES: LazyLock<Mutex<Receiver<Vec<u8>>>> = LazyLock::new(|| {
        let (sender, receiver) = mpsc::sync_channel(0);
        std::thread::spawn(move || {
            io::stdin().lock().split(b'\n').map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Mutex::new(receiver)
    });
    LINES.lock().recv_timeout(patience)
}

/// Asks for a typed `yes`. `refusal` says what did not happen otherwise.
pub(super) fn confirm(prompt: &str, refusal: &str) -> Result<()> {
    _ = write!(
        io::stderr(),
        "\n{} Only `yes` goes ahead: ",
        crate::base::diagnostic::printable_lines(prompt)
    );
    let answer = answer();
    _ = writeln!(io::stderr());
    match answer? {
        None => Err(Diagnostic::error(format!("{refusal}: nobody answered"))
            .hint("`--auto-approve` goes ahead without asking")),
        Some(line) if line.trim_ascii() == b"yes" => Ok(()),
        _ => Err(Diagnostic::error(format!("{refusal}: the answer was not `yes`"))),
    }
}

/// `None` at the end of input.
fn answer() -> Result<Option<Vec<u8>>> {
    loop {
        match typed_line(Duration::from_millis(100)) {
            Err(RecvTimeoutError::Timeout) => process::check_stop()?,
            line => return Ok(line.ok()),
        }
    }
}
