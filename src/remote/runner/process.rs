//! Child processes, with pipes or a terminal, and the interrupts and input that reach them.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Output, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::process::{Signal, kill_current_process_group};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{Winsize, tcsetwinsize};
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use super::relay::Transcript;
use crate::diagnostic::{Diagnostic, Result};
use crate::remote::protocol::{Frame, WindowSize};
use crate::remote::resources::Input;

/// What shells report for a command that SIGINT ended.
pub(super) const INTERRUPTED: i32 = 130;
/// A process left in the background can hold the output open for ever.
const DRAIN: Duration = Duration::from_secs(3);
const END_OF_TRANSMISSION: u8 = 4;

/// The runner and its children form one process group, as in a shell. An interrupt goes to all of it,
/// and the runner only takes note.
pub(super) struct Session {
    pub controls: Controls,
    input: Receiver<Frame>,
}

#[derive(Clone)]
pub(super) struct Controls {
    interrupted: Arc<AtomicBool>,
    input: Sender<Frame>,
}

impl Controls {
    pub fn interrupt(&self) {
        self.interrupted.store(true, Ordering::Relaxed);
        _ = kill_current_process_group(Signal::INT);
    }

    /// Input that comes before the command has started waits for it.
    pub fn feed(&self, frame: Frame) {
        _ = self.input.send(frame);
    }
}

impl Session {
    pub fn begin() -> io::Result<Self> {
        // Container runtimes have usually done this already, and then it fails.
        _ = rustix::process::setsid();
        let (sender, input) = channel();
        let controls = Controls { interrupted: Arc::default(), input: sender };
        let (mut interrupt, mut terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let handle = controls.clone();
        tokio::spawn(async move {
            loop {
                tokio::select! {
                    _ = interrupt.recv() => handle.interrupted.store(true, Ordering::Relaxed),
                    // The pod is being deleted. Terraform gets its grace period to save the state.
                    _ = terminate.recv() => handle.interrupt(),
                }
            }
        });
        Ok(Self { controls, input })
    }

    pub fn is_interrupted(&self) -> bool {
        self.controls.interrupted.load(Ordering::Relaxed)
    }

    /// Runs a preparatory command, and keeps its output.
    pub async fn capture(&self, mut command: Command) -> Result<Output> {
        command.stdin(Stdio::null()).output().await.map_err(|cause| cannot_run(&command, &cause))
    }

    /// Runs the command itself, unless an interrupt came first.
    pub async fn run(
        self,
        mut command: Command,
        input: Input,
        window: Option<WindowSize>,
        transcript: &Transcript,
    ) -> Result<i32> {
        if self.is_interrupted() {
            return Ok(INTERRUPTED);
        }
        let outputs = match input {
            Input::Terminal => attach_terminal(&mut command, self.input, window),
            Input::Pipe => attach_pipes(&mut command, Some(self.input)),
            Input::None => attach_pipes(&mut command, None),
        };
        let started = outputs.and_then(|outputs| Ok((command.spawn()?, outputs)));
        let (mut child, outputs) = started.map_err(|cause| cannot_run(&command, &cause))?;
        // It holds the child's ends, which would keep the outputs from closing.
        drop(command);
        let copies: Vec<_> = outputs.into_iter().map(|output| record(output, transcript.clone())).collect();
        let status = child.wait().await.map_err(|cause| Diagnostic::io("wait for", "the command", &cause))?;
        _ = tokio::time::timeout(DRAIN, futures_util::future::join_all(copies)).await;
        Ok(exit_code(status))
    }
}

pub(super) fn exit_code(status: ExitStatus) -> i32 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1)
}

fn cannot_run(command: &Command, cause: &io::Error) -> Diagnostic {
    Diagnostic::io("run", command.as_std().get_program().display(), cause)
}

/// Our end of one of the child's outputs, and the kind of frame that it fills.
type Source = (File, fn(Vec<u8>) -> Frame);

fn attach_pipes(command: &mut Command, input: Option<Receiver<Frame>>) -> io::Result<Vec<Source>> {
    let file = |end: OwnedFd| File::from(end);
    command.stdin(Stdio::null());
    if let Some(input) = input {
        let (theirs, ours) = io::pipe()?;
        command.stdin(theirs);
        std::thread::spawn(move || feed(file(ours.into()), input, false));
    }
    let ((stdout, their_stdout), (stderr, their_stderr)) = (io::pipe()?, io::pipe()?);
    command.stdout(their_stdout).stderr(their_stderr);
    Ok(vec![(file(stdout.into()), Frame::Stdout), (file(stderr.into()), Frame::Stderr)])
}

/// The terminal becomes the runner's controlling one, so the child inherits it and Ctrl-C works.
fn attach_terminal(
    command: &mut Command,
    input: Receiver<Frame>,
    window: Option<WindowSize>,
) -> io::Result<Vec<Source>> {
    let ours = File::from(pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?);
    rustix::io::fcntl_setfd(&ours, rustix::io::FdFlags::CLOEXEC)?;
    pty::grantpt(&ours)?;
    pty::unlockpt(&ours)?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let theirs = rustix::fs::open(pty::ptsname(&ours, Vec::new())?, flags, Mode::empty())?;
    rustix::process::ioctl_tiocsctty(&theirs)?;
    // Closing our end hangs up on the session, which must not end the runner.
    drop(signal(SignalKind::hangup())?);
    if let Some(window) = window {
        resize(&ours, window);
    }
    command.stdin(theirs.try_clone()?).stdout(theirs.try_clone()?).stderr(theirs);
    let keyboard = ours.try_clone()?;
    std::thread::spawn(move || feed(keyboard, input, true));
    Ok(vec![(ours, Frame::Stdout)])
}

fn resize(terminal: &File, size: WindowSize) {
    _ = tcsetwinsize(
        terminal,
        Winsize { ws_row: size.rows, ws_col: size.columns, ws_xpixel: 0, ws_ypixel: 0 },
    );
}

/// A command that has stopped reading is no error.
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

/// Copies an output into the transcript on a thread of its own. The result completes at its end.
fn record((mut output, frame): Source, transcript: Transcript) -> oneshot::Receiver<()> {
    let (done, ended) = oneshot::channel();
    std::thread::spawn(move || {
        let mut buffer = vec![0; 64 * 1024];
        loop {
            match output.read(&mut buffer) {
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Ok(0) | Err(_) => break,
                Ok(count) => transcript.push(frame(buffer[..count].to_vec())),
            }
        }
        _ = done.send(());
    });
    ended
}
