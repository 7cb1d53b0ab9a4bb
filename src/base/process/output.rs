//! Where the output of a command goes. A reader that has gone away must not stop an apply halfway, and
//! Terraform dies of SIGPIPE without saving its state.

use std::fs::File;
use std::io::{self, Read, Write};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::OnceLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

#[cfg(unix)]
use super::relay::run as run_on_own_streams;
use super::supervise::supervise;
use super::{Program, platform};

const POLL: Duration = Duration::from_millis(50);

/// One of this process's own streams.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stream {
    Stdout,
    Stderr,
}

static LOST: OnceLock<io::Error> = OnceLock::new();

/// Why some output of a command could not be passed on.
pub(crate) fn lost_output() -> Option<&'static io::Error> {
    LOST.get()
}

impl Stream {
    /// Passes on a command's output. A failure shows only in [`lost_output`].
    pub fn relay(self, bytes: &[u8]) {
        let written = match self {
            Self::Stdout => write_patiently(io::stdout().lock(), bytes),
            Self::Stderr => write_patiently(io::stderr().lock(), bytes),
        };
        _ = written.map_err(|cause| LOST.set(cause));
    }
}

/// Whoever shares a stream with us may have made it non-blocking.
fn write_patiently(mut stream: impl Write, mut bytes: &[u8]) -> io::Result<()> {
    loop {
        match if bytes.is_empty() { stream.flush().map(|()| 0) } else { stream.write(bytes) } {
            Ok(0) => return Ok(()),
            Ok(count) => bytes = &bytes[count..],
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => std::thread::sleep(POLL / 10),
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) => return Err(cause),
        }
    }
}

/// Hands over what `source` has, as it comes, up to its end.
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

pub(crate) struct Output<'a> {
    pub stdout: &'a mut (dyn Write + Send),
    pub stderr: &'a mut (dyn Write + Send),
}

/// Runs `command` to its end. Without `output` it has our own streams, and so our terminal.
pub(crate) fn run(command: &mut Command, output: Option<Output>) -> io::Result<ExitStatus> {
    let is_change = |word| ["apply", "destroy", "import", "refresh", "test"].iter().any(|it| word == *it);
    let is_guarded = Program::of(command) != Program::Other && command.get_args().any(is_change);
    let Some(output) = output else {
        return if is_guarded { run_guarded(command, || {}) } else { run_on_own_streams(command) };
    };
    if is_guarded {
        let ((their_stdout, stdout), (their_stderr, stderr)) = (spool()?, spool()?);
        return run_copying(command.stdout(their_stdout).stderr(their_stderr), || {
            pump(&stdout, |bytes| _ = output.stdout.write_all(bytes));
            pump(&stderr, |bytes| _ = output.stderr.write_all(bytes));
        });
    }
    supervise(command.stdout(Stdio::piped()).stderr(Stdio::piped()), |child| {
        let Some((stdout, stderr)) = child.stdout.take().zip(child.stderr.take()) else { return };
        std::thread::scope(|scope| {
            scope.spawn(|| pump(stderr, |bytes| _ = output.stderr.write_all(bytes)));
            pump(stdout, |bytes| _ = output.stdout.write_all(bytes));
        });
    })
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
        spools.iter().for_each(|(stream, file)| pump(file, |bytes| stream.relay(bytes)));
        meanwhile();
    })
}

/// Calls `copy` many times a second, and once more at the end.
fn run_copying(command: &mut Command, mut copy: impl FnMut()) -> io::Result<ExitStatus> {
    let status = supervise(command, |child| {
        std::thread::scope(|scope| {
            let (running, ended) = mpsc::channel::<()>();
            scope.spawn(move || drop((child.wait(), running)));
            while ended.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
                copy();
            }
        });
    });
    copy();
    status
}

/// Runs `command` out of sight. Unlike a pipe, a file cannot be held open by a daemon that it leaves behind.
pub(crate) fn capture(command: &mut Command) -> io::Result<std::process::Output> {
    let ((their_stdout, stdout), (their_stderr, stderr)) = (spool()?, spool()?);
    let status = supervise(command.stdout(their_stdout).stderr(their_stderr), |_| {})?;
    let read = |mut file: File| {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map(|_| bytes)
    };
    Ok(std::process::Output { status, stdout: read(stdout)?, stderr: read(stderr)? })
}

/// A private file with no name: the end to write to, and the end to read from.
fn spool() -> io::Result<(File, File)> {
    let file = tempfile::NamedTempFile::new()?;
    let reader = file.reopen()?;
    Ok((file.into_file(), reader))
}
