//! Runs a command with its output sent to terrace's own streams, to writers or into memory.
//!
//! A reader that has gone away must not stop an apply halfway, and Terraform dies of SIGPIPE without saving its state.
//! So a command that changes state writes to a spool, which is a temporary file, in place of a pipe.

use std::fs::File;
use std::io::{self, Read, Write};
use std::process::{ChildStderr, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::OnceLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

#[cfg(unix)]
use super::pipe_relay::run as run_on_own_streams;
use super::supervise::supervise;
use super::{Program, platform};

/// The time between two reads of a spool.
const POLL: Duration = Duration::from_millis(50);

/// One of this process's own streams.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stream {
    Stdout,
    Stderr,
}

/// The first error in passing on a command's output.
static LOST: OnceLock<io::Error> = OnceLock::new();

/// The reason why some output of a command could not be passed on, if that has happened.
pub(crate) fn lost_output() -> Option<&'static io::Error> {
    LOST.get()
}

impl Stream {
    /// Passes on a command's output. A failure shows only in [`lost_output`].
    pub fn relay(self, bytes: &[u8]) {
        let written = match self {
            Self::Stdout => write_all_retrying(io::stdout().lock(), bytes),
            Self::Stderr => write_all_retrying(io::stderr().lock(), bytes),
        };
        _ = written.map_err(|cause| LOST.set(cause));
    }
}

/// Writes and flushes all of `bytes`, and waits where that would block. Another process that shares the stream may have
/// made it non-blocking.
fn write_all_retrying(mut stream: impl Write, mut bytes: &[u8]) -> io::Result<()> {
    loop {
        let written = if bytes.is_empty() { stream.flush().map(|()| 0) } else { stream.write(bytes) };
        match written {
            Ok(0) => return Ok(()),
            Ok(count) => bytes = &bytes[count..],
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => std::thread::sleep(POLL / 10),
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) => return Err(cause),
        }
    }
}

/// Reads `source` to its end or its first error, and calls `take` with each piece as it comes.
pub(crate) fn pump(mut source: impl Read, mut take: impl FnMut(&[u8])) {
    let mut buffer = vec![0; 64 * 1024];
    loop {
        match source.read(&mut buffer) {
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Ok(0) | Err(_) => return,
            Ok(count) => take(&buffer[..count]),
        }
    }
}

/// The writers that receive a command's standard output and standard error.
pub(crate) struct Output<'a> {
    pub stdout: &'a mut (dyn Write + Send),
    pub stderr: &'a mut (dyn Write + Send),
}

/// Runs `command` to its end. Without `output` it has our own streams, and so our terminal.
pub(crate) fn run(command: &mut Command, output: Option<Output>) -> io::Result<ExitStatus> {
    let is_change = |word| ["apply", "destroy", "import", "refresh", "test"].iter().any(|it| word == *it);
    let needs_spool = Program::of(command) != Program::Other && command.get_args().any(is_change);
    let Some(output) = output else {
        return if needs_spool { run_guarded(command, || {}) } else { run_on_own_streams(command) };
    };
    if needs_spool {
        let (their_stdout, stdout) = spool()?;
        let (their_stderr, stderr) = spool()?;
        return run_copying(command.stdout(their_stdout).stderr(their_stderr), || {
            pump(&stdout, |bytes| _ = output.stdout.write_all(bytes));
            pump(&stderr, |bytes| _ = output.stderr.write_all(bytes));
        });
    }
    supervise(command.stdout(Stdio::piped()).stderr(Stdio::piped()), |child| {
        let Some((stdout, stderr)) = child.stdout.take().zip(child.stderr.take()) else { return };
        copy_pipes(stdout, stderr, output);
    })
}

/// Copies a command's two pipes to `output` until both have ended.
///
/// One thread waits for both. A second one would cost as much as starting the command.
#[cfg(unix)]
fn copy_pipes(stdout: ChildStdout, stderr: ChildStderr, output: Output) {
    use std::os::fd::OwnedFd;

    use rustix::event::{PollFd, PollFlags, poll};
    use rustix::io::{Errno, read};

    let mut open = vec![(OwnedFd::from(stdout), output.stdout), (OwnedFd::from(stderr), output.stderr)];
    let mut buffer = [0; 16 * 1024];
    while !open.is_empty() {
        let mut waiting: Vec<_> = open.iter().map(|(pipe, _)| PollFd::new(pipe, PollFlags::IN)).collect();
        match poll(&mut waiting, None) {
            Ok(_) | Err(Errno::INTR | Errno::AGAIN) => {}
            Err(_) => return,
        }
        let ready: Vec<bool> = waiting.iter().map(|pipe| !pipe.revents().is_empty()).collect();
        for index in (0..open.len()).rev().filter(|&index| ready[index]) {
            let (pipe, writer) = &mut open[index];
            match read(&*pipe, &mut buffer) {
                Err(Errno::INTR) => {}
                Ok(0) | Err(_) => _ = open.remove(index),
                Ok(count) => _ = writer.write_all(&buffer[..count]),
            }
        }
    }
}

/// Copies a command's two pipes to `output` until both have ended.
#[cfg(windows)]
fn copy_pipes(stdout: ChildStdout, stderr: ChildStderr, output: Output) {
    std::thread::scope(|scope| {
        scope.spawn(|| pump(stderr, |bytes| _ = output.stderr.write_all(bytes)));
        pump(stdout, |bytes| _ = output.stdout.write_all(bytes));
    });
}

/// Windows has no SIGPIPE.
#[cfg(windows)]
fn run_on_own_streams(command: &mut Command) -> io::Result<ExitStatus> {
    supervise(command, |_| {})
}

/// Runs `command` on our streams, and calls `meanwhile` many times a second. In place of a pipe it gets a file
/// that we copy from, so it can finish whether the pipe's reader dies or we do.
pub(crate) fn run_guarded(command: &mut Command, mut meanwhile: impl FnMut()) -> io::Result<ExitStatus> {
    let mut spools = Vec::new();
    for stream in [Stream::Stdout, Stream::Stderr].into_iter().filter(|&stream| platform::is_pipe(stream)) {
        let (writer, reader) = spool()?;
        match stream {
            Stream::Stdout => command.stdout(writer),
            Stream::Stderr => command.stderr(writer),
        };
        spools.push((stream, reader));
    }
    run_copying(command, || {
        for (stream, file) in &spools {
            pump(file, |bytes| stream.relay(bytes));
        }
        meanwhile();
    })
}

/// Runs `command`, and calls `copy` many times a second and once more at the end.
fn run_copying(command: &mut Command, mut copy: impl FnMut()) -> io::Result<ExitStatus> {
    let status = supervise(command, |child| {
        std::thread::scope(|scope| {
            let (running, ended) = mpsc::channel::<()>();
            scope.spawn(move || {
                _ = child.wait();
                drop(running);
            });
            while ended.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
                copy();
            }
        });
    });
    copy();
    status
}

/// Runs `command` and returns its output. That goes through spools, since a daemon that the command leaves behind could
/// hold a pipe open.
pub(crate) fn capture(command: &mut Command) -> io::Result<std::process::Output> {
    let (their_stdout, stdout) = spool()?;
    let (their_stderr, stderr) = spool()?;
    let status = supervise(command.stdout(their_stdout).stderr(their_stderr), |_| {})?;
    let read = |mut file: File| {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map(|_| bytes)
    };
    Ok(std::process::Output { status, stdout: read(stdout)?, stderr: read(stderr)? })
}

/// Makes a private file with no name, and returns a handle to write to it and one to read from it.
fn spool() -> io::Result<(File, File)> {
    let file = tempfile::NamedTempFile::new()?;
    let reader = file.reopen()?;
    Ok((file.into_file(), reader))
}
