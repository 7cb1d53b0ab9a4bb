//! Stands between any command and a pipe, so that the command never writes to a pipe that has lost its reader.
//!
//! The command may be a script that starts Terraform. It gets a pipe of ours, since a script may open
//! `/dev/stdout` anew, which would empty a file. We pass on what comes, and drop it once our own reader is gone.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use parking_lot::Mutex;

use super::supervise::supervise;
use super::{Stream, lost_output, platform};

const SHORTEST_PAUSE: Duration = Duration::from_micros(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

/// The most output that is dropped for lack of a reader. A command that writes more, as `yes` does, would never end, so
/// it then gets its SIGPIPE.
const MOST_DROPPED_BYTES: usize = 1 << 30;

/// The script of a relay's standby shell. It waits until this process has ended, and then passes on what its standard
/// error, the relay's pipe, still brings.
const STANDBY: &str = "trap '' HUP INT QUIT TERM; read _; exec <&2 2>/dev/null; cat; exec cat >/dev/null";

/// The relays of this process. They serve one command after another, so a command costs no further process.
static RELAYS: Mutex<Vec<Relay>> = Mutex::new(Vec::new());

/// A pipe that commands write to, and whose content goes on to one of our own streams.
struct Relay {
    stream: Stream,
    reader: PipeReader,
    writer: PipeWriter,
    /// A shell that takes over if this process is killed, or ends before something that a command has started.
    standby: Option<Child>,
    dropped_bytes: usize,
}

/// Runs `command` to its end on our own streams, with a relay in place of each that is a pipe.
pub(super) fn run(command: &mut Command) -> io::Result<ExitStatus> {
    let mut relays = RELAYS.lock();
    if platform::is_pipe(Stream::Stdout) {
        command.stdout(writer_for(&mut relays, Stream::Stdout)?);
    }
    if platform::is_pipe(Stream::Stderr) {
        // After `2>&1`, one relay keeps the lines of both streams in their order.
        let stream = if streams_are_one() { Stream::Stdout } else { Stream::Stderr };
        command.stderr(writer_for(&mut relays, stream)?);
    }
    if relays.is_empty() {
        return supervise(command, |_| {});
    }
    let relays = &mut *relays;
    let status = std::thread::scope(|scope| {
        let (running, ended) = mpsc::channel::<()>();
        let relays = &mut *relays;
        scope.spawn(move || {
            let mut pause = SHORTEST_PAUSE;
            while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                pause = if pass_on(relays) > 0 { SHORTEST_PAUSE } else { LONGEST_PAUSE.min(pause * 2) };
            }
        });
        let status = supervise(command, |_| {});
        drop(running);
        status
    });
    pass_on(relays);
    status
}

/// A new handle for writing to the relay of `stream`, which is made on first use.
fn writer_for(relays: &mut Vec<Relay>, stream: Stream) -> io::Result<PipeWriter> {
    if let Some(relay) = relays.iter().find(|relay| relay.stream == stream) {
        return relay.writer.try_clone();
    }
    let relay = Relay::new(stream)?;
    let writer = relay.writer.try_clone();
    relays.push(relay);
    writer
}

/// Passes on what the relays hold now, and returns how many bytes that was.
fn pass_on(relays: &mut Vec<Relay>) -> usize {
    let count = relays.iter_mut().map(Relay::pass_on).sum();
    for relay in relays.extract_if(.., |relay| relay.dropped_bytes > MOST_DROPPED_BYTES) {
        relay.close();
    }
    count
}

impl Relay {
    fn new(stream: Stream) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let mut shell = Command::new("sh");
        shell.args(["-c", STANDBY]).current_dir("/").process_group(0);
        shell.stdin(Stdio::piped()).stdout(copy_of(stream)?).stderr(reader.try_clone()?);
        // Without a shell, the command is still safe for as long as this process lives.
        let standby = shell.spawn().ok();
        Ok(Self { stream, reader, writer, standby, dropped_bytes: 0 })
    }

    /// Passes on what is in the pipe now, without waiting for more, and returns how many bytes that was.
    fn pass_on(&mut self) -> usize {
        let waiting = rustix::io::ioctl_fionread(&self.reader).unwrap_or(0);
        let mut bytes = Vec::new();
        _ = (&self.reader).take(waiting).read_to_end(&mut bytes);
        if !bytes.is_empty() {
            self.stream.relay(&bytes);
        }
        if lost_output().is_some() {
            self.dropped_bytes += bytes.len();
        }
        bytes.len()
    }

    fn close(self) {
        if let Some(mut standby) = self.standby {
            _ = standby.kill();
            _ = standby.wait();
        }
    }
}

/// A second descriptor for our own `stream`.
fn copy_of(stream: Stream) -> io::Result<OwnedFd> {
    match stream {
        Stream::Stdout => io::stdout().as_fd().try_clone_to_owned(),
        Stream::Stderr => io::stderr().as_fd().try_clone_to_owned(),
    }
}

/// Whether our standard output and standard error lead to the same pipe.
fn streams_are_one() -> bool {
    match (rustix::fs::fstat(io::stdout()), rustix::fs::fstat(io::stderr())) {
        (Ok(stdout), Ok(stderr)) => stdout.st_dev == stderr.st_dev && stdout.st_ino == stderr.st_ino,
        _ => false,
    }
}
