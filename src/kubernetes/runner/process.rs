//! Joins a run's command to the frames of its clients and its transcript.

use std::fs::File;
use std::io::{self, Write};
use std::process::Command;
use std::sync::mpsc::{Receiver, Sender, channel};

use rustix::termios::{Winsize, tcsetwinsize};
use tokio::task::spawn_blocking;

use super::server::LiveTranscript;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::process::session::{self, Ends};
use crate::base::process::{self, Stream};
use crate::kubernetes::protocol::{Frame, WindowSize};
use crate::kubernetes::resources::Input;

/// The exit code that shells report for a command that SIGINT ended.
pub(super) const INTERRUPTED: i32 = 130;
const END_OF_TRANSMISSION: u8 = 4;

/// The command of a run, from before its start, so that early input and interrupts are not lost.
pub(super) struct Session {
    /// The sender of the command's input. Input that comes before the command has started waits for it.
    pub keyboard: Sender<Frame>,
    input: Receiver<Frame>,
}

impl Session {
    pub fn begin() -> io::Result<Self> {
        let (keyboard, input) = channel();
        session::begin().map(|()| Self { keyboard, input })
    }

    /// Runs the command itself, unless an interrupt came first.
    pub async fn run(
        self,
        mut command: Command,
        input: Input,
        window: Option<WindowSize>,
        transcript: &LiveTranscript,
    ) -> Result<i32> {
        let program = command.get_program().to_owned();
        let transcript = transcript.clone();
        let record = move |stream, bytes: &[u8]| match stream {
            Stream::Stdout => transcript.push(Frame::Stdout(bytes.to_vec())),
            Stream::Stderr => transcript.push(Frame::Stderr(bytes.to_vec())),
        };
        let status = off_thread(move || {
            let mut ends = match input {
                Input::Terminal => Ends::terminal(&mut command)?,
                _ => Ends::pipes(&mut command, input == Input::Pipe)?,
            };
            if let Some(stdin) = ends.input.take() {
                if let Some(size) = window {
                    resize(&stdin, size);
                }
                std::thread::spawn(move || feed(stdin, self.input, input == Input::Terminal));
            }
            ends.run(command, record)
        });
        let status = status.await.map_err(|cause| Diagnostic::io("run", program.display(), &cause))?;
        Ok(status.map_or(INTERRUPTED, process::exit_code))
    }
}

/// Runs blocking `work` on another thread, and passes on its panic.
pub(super) async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    spawn_blocking(work).await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

fn resize(terminal: &File, size: WindowSize) {
    _ = tcsetwinsize(
        terminal,
        Winsize { ws_row: size.rows, ws_col: size.columns, ws_xpixel: 0, ws_ypixel: 0 },
    );
}

/// Writes the clients' input to the command. A command that has stopped reading is no error.
fn feed(mut stdin: File, input: Receiver<Frame>, is_terminal: bool) {
    for frame in input {
        match frame {
            Frame::Stdin(bytes) => _ = stdin.write_all(&bytes),
            Frame::Resize(size) => resize(&stdin, size),
            Frame::StdinEnd if is_terminal => _ = stdin.write_all(&[END_OF_TRANSMISSION]),
            Frame::StdinEnd => return,
            _ => {}
        }
    }
}
