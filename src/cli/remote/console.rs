//! Connects this process's streams, terminal and signals to a run in a pod.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;

use rustix::termios::{self, OptionalActions, Termios};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::Context;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::process::{self, Signal};
use crate::cli::console::{Console, cannot_relay};
use crate::kubernetes::client::{Control, Controls, Event};
use crate::kubernetes::{Input, Invocation, WindowSize};

/// What our standard input can be for `invocation`: a terminal, a pipe or nothing.
pub(super) fn input(invocation: &Invocation, no_tty: bool) -> Input {
    let stdin = io::stdin();
    if stdin.is_terminal() {
        // With the output redirected, a terminal in the pod would mix the errors into it.
        return match (no_tty, io::stdout().is_terminal()) {
            (true, _) => Input::None,
            (false, true) => Input::Terminal,
            (false, false) => Input::Pipe,
        };
    }
    let metadata = stdin.as_fd().try_clone_to_owned().and_then(|stdin| File::from(stdin).metadata());
    let has_data = metadata.is_ok_and(|found| !found.file_type().is_char_device());
    if has_data && invocation.piped_input_limit().is_some() { Input::Pipe } else { Input::None }
}

/// The size of the terminal, if standard output is one.
pub(super) fn window() -> Option<WindowSize> {
    termios::tcgetwinsize(io::stdout())
        .ok()
        .map(|size| WindowSize { rows: size.ws_row, columns: size.ws_col })
}

/// What SIGINT does.
#[derive(Clone, Copy)]
pub(super) enum OnInterrupt {
    Interrupt,
    Detach,
}

/// This process's end of a run in a pod. Dropping it restores the terminal.
pub(super) struct Attachment<'a> {
    console: Console<'a>,
    /// The input that is still to be connected. It is not read earlier, so that Ctrl-C can cancel a run that waits.
    input: Option<Input>,
    /// The most bytes of standard input to send.
    input_limit: u64,
    controls: UnboundedSender<Control>,
    /// The settings to restore, while the terminal is raw.
    cooked: Option<Termios>,
}

impl<'a> Attachment<'a> {
    /// Starts to handle signals, and returns with the attachment the stream of what the user does to the run.
    pub fn open(
        cx: &'a Context,
        invocation: &Invocation,
        input: Input,
        on_interrupt: OnInterrupt,
    ) -> Result<(Self, Controls<'static>)> {
        let (sender, mut receiver) = unbounded_channel();
        let controls = sender.clone();
        let resizes = sender.clone();
        process::on_stop(move |signal, _| {
            _ = sender.send(match (signal, on_interrupt) {
                (Signal::Typed | Signal::Interrupt, OnInterrupt::Interrupt) => Control::Interrupt,
                _ => Control::Detach,
            });
        })?;
        if input == Input::Terminal {
            process::on_resize(move || {
                if let Some(size) = window() {
                    _ = resizes.send(Control::Resize(size));
                }
            })
            .map_err(|cause| Diagnostic::io("handle", "signals", &cause))?;
        }
        let stream = futures_util::stream::poll_fn(move |task| receiver.poll_recv(task));
        let input_limit =
            invocation.piped_input_limit().filter(|_| !io::stdin().is_terminal()).unwrap_or(u64::MAX);
        Ok((
            Self { console: Console::new(cx), input: Some(input), input_limit, controls, cooked: None },
            Controls::new(stream),
        ))
    }

    /// Shows `event`, and connects the input once the run is attached.
    pub fn show(&mut self, event: Event) {
        match event {
            Event::Attached => self.connect_input(),
            Event::Notice(text) if self.cooked.is_some() => {
                self.console.show(Event::Notice(text.replace('\n', "\r\n") + "\r"));
            }
            event => self.console.show(event),
        }
    }

    /// Restores the terminal. Output that could not be written is an error, whatever the command made of it.
    pub fn close(self, outcome: Result<i32>) -> Result<i32> {
        match process::lost_output() {
            Some(cause) if cause.kind() != io::ErrorKind::BrokenPipe => Err(cannot_relay(cause)),
            _ => outcome,
        }
    }

    /// Starts to forward standard input, with a terminal set to raw mode. Only the first call counts.
    fn connect_input(&mut self) {
        let Some(input @ (Input::Pipe | Input::Terminal)) = self.input.take() else { return };
        if input == Input::Terminal {
            self.cooked = termios::tcgetattr(io::stdin()).ok();
            if let Some(mut raw) = self.cooked.clone() {
                raw.make_raw();
                _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw);
            }
            if let Some(size) = window() {
                _ = self.controls.send(Control::Resize(size));
            }
        }
        let stdin = io::stdin().take(self.input_limit);
        let controls = self.controls.clone();
        std::thread::spawn(move || forward(stdin, &controls, input));
    }
}

impl Drop for Attachment<'_> {
    fn drop(&mut self) {
        if let Some(cooked) = &self.cooked {
            _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, cooked);
        }
    }
}

/// Sends all that `stdin` gives to the run.
fn forward(stdin: impl Read, controls: &UnboundedSender<Control>, input: Input) {
    process::pump(stdin, |bytes| _ = controls.send(Control::Stdin(bytes.to_vec())));
    // A raw terminal ends only when it is gone, and then the prompt should wait for `remote logs`.
    if input == Input::Pipe {
        _ = controls.send(Control::StdinEnd);
    }
}
