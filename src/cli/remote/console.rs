//! This process's streams, terminal and signals, connected to a run.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;

use rustix::termios::{self, OptionalActions, Termios};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGWINCH};
use signal_hook::iterator::Signals;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::Context;
use crate::diagnostic::{Diagnostic, Result};
use crate::remote::client::{Control, Controls, Event};
use crate::remote::{Input, Invocation, WindowSize};

/// What our standard input can be to this command.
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

pub(super) struct Console<'a> {
    cx: &'a Context,
    /// Until it is connected. It is not read earlier, so that Ctrl-C can cancel a run that waits.
    input: Option<Input>,
    input_limit: u64,
    controls: UnboundedSender<Control>,
    /// The settings to restore, while the terminal is raw.
    cooked: Option<Termios>,
    failure: Option<Diagnostic>,
}

impl<'a> Console<'a> {
    pub fn open(
        cx: &'a Context,
        invocation: &Invocation,
        input: Input,
        on_interrupt: OnInterrupt,
    ) -> Result<(Self, Controls<'static>)> {
        let (sender, mut receiver) = unbounded_channel();
        let signals = Signals::new([SIGINT, SIGTERM, SIGHUP, SIGWINCH]);
        let mut signals = signals.map_err(|cause| Diagnostic::io("handle", "signals", &cause))?;
        let controls = sender.clone();
        std::thread::spawn(move || {
            for signal in &mut signals {
                let control = match (signal, on_interrupt) {
                    (SIGWINCH, _) => window().filter(|_| input == Input::Terminal).map(Control::Resize),
                    (SIGINT, OnInterrupt::Interrupt) => Some(Control::Interrupt),
                    _ => Some(Control::Detach),
                };
                _ = control.map(|control| sender.send(control));
            }
        });
        let stream = futures_util::stream::poll_fn(move |task| receiver.poll_recv(task));
        let input_limit =
            invocation.piped_input_limit().filter(|_| !io::stdin().is_terminal()).unwrap_or(u64::MAX);
        Ok((
            Self { cx, input: Some(input), input_limit, controls, cooked: None, failure: None },
            Controls::new(stream),
        ))
    }

    pub fn show(&mut self, event: Event) {
        match event {
            Event::Attached => self.connect_input(),
            Event::Stdout(bytes) => self.failure = self.failure.take().or(self.cx.print(bytes).err()),
            Event::Stderr(bytes) => _ = io::stderr().write_all(&bytes),
            Event::Notice(text) => {
                let line_end = if self.cooked.is_some() { "\r\n" } else { "\n" };
                _ = io::stderr().write_all(format!("{text}\n").replace('\n', line_end).as_bytes());
            }
            Event::Progress(line) => self.cx.say(line),
            Event::Warning(warning) => self.cx.report(warning),
        }
    }

    /// Restores the terminal. Output that could not be written is an error, whatever the command made of it.
    pub fn close(mut self, outcome: Result<i32>) -> Result<i32> {
        self.failure.take().map_or(outcome, Err)
    }

    fn connect_input(&mut self) {
        let Some(input @ (Input::Pipe | Input::Terminal)) = self.input.take() else { return };
        if input == Input::Terminal {
            self.cooked = termios::tcgetattr(io::stdin()).ok();
            if let Some(mut raw) = self.cooked.clone() {
                raw.make_raw();
                _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw);
            }
            _ = window().map(|size| self.controls.send(Control::Resize(size)));
        }
        let (stdin, controls) = (io::stdin().take(self.input_limit), self.controls.clone());
        std::thread::spawn(move || forward(stdin, &controls, input));
    }
}

impl Drop for Console<'_> {
    fn drop(&mut self) {
        if let Some(cooked) = &self.cooked {
            _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, cooked);
        }
    }
}

fn forward(mut stdin: impl Read, controls: &UnboundedSender<Control>, input: Input) {
    let mut buffer = vec![0; 64 * 1024];
    loop {
        match stdin.read(&mut buffer) {
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Ok(0) | Err(_) => break,
            Ok(count) => _ = controls.send(Control::Stdin(buffer[..count].to_vec())),
        }
    }
    // A raw terminal ends only when it is gone, and then the prompt should wait for `remote logs`.
    if input == Input::Pipe {
        _ = controls.send(Control::StdinEnd);
    }
}
