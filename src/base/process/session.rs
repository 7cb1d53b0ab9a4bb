//! Lets this process stand in for a shell, as in a pod. It and its commands form one process group. An interrupt goes
//! to the whole group, and this process only takes note of it.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use rustix::fs::{Mode, OFlags};
use rustix::process::{Signal, kill_current_process_group};
use rustix::pty::{self, OpenptFlags};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::{Stream, pump};

/// The time to wait for the rest of the output after a command has ended. A process left in the background can hold it
/// open for ever.
const DRAIN: Duration = Duration::from_secs(3);

/// Locks the flag that says whether an interrupt has come. No command starts while it is locked.
fn interrupted() -> MutexGuard<'static, bool> {
    static INTERRUPTED: Mutex<bool> = Mutex::new(false);
    INTERRUPTED.lock()
}

/// Makes this process the leader of a session, and starts to listen for signals.
pub(crate) fn begin() -> io::Result<()> {
    // Container runtimes have usually done this already, and then it fails.
    _ = rustix::process::setsid();
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGHUP])?;
    let handle = |signal| match signal {
        SIGINT => *interrupted() = true,
        // The pod is being deleted. A Terraform that is stopping already needs that time to save its state.
        SIGTERM if !is_interrupted() => interrupt(),
        // Closing our end of a terminal hangs up on the session.
        _ => {}
    };
    let watch = move || {
        for signal in signals.forever() {
            handle(signal);
        }
    };
    std::thread::Builder::new().spawn(watch).map(drop)
}

/// Sends SIGINT to the whole process group, and keeps further commands from starting.
pub(crate) fn interrupt() {
    *interrupted() = true;
    _ = kill_current_process_group(Signal::INT);
}

pub(crate) fn is_interrupted() -> bool {
    *interrupted()
}

/// Our ends of a command's streams.
pub(crate) struct Ends {
    pub input: Option<File>,
    outputs: Vec<(Stream, File)>,
}

impl Ends {
    /// Connects `command` to pipes. Without `has_input`, its standard input is empty.
    pub fn pipes(command: &mut Command, has_input: bool) -> io::Result<Self> {
        let file = |end: OwnedFd| File::from(end);
        let (their_stdin, stdin) = io::pipe()?;
        let (stdout, their_stdout) = io::pipe()?;
        let (stderr, their_stderr) = io::pipe()?;
        command.stdin(if has_input { their_stdin.into() } else { Stdio::null() });
        command.stdout(their_stdout).stderr(their_stderr);
        let outputs = vec![(Stream::Stdout, file(stdout.into())), (Stream::Stderr, file(stderr.into()))];
        Ok(Self { input: has_input.then(|| file(stdin.into())), outputs })
    }

    /// Connects `command` to a new pseudo-terminal. That becomes our controlling terminal, so the command inherits it
    /// and Ctrl-C works.
    pub fn terminal(command: &mut Command) -> io::Result<Self> {
        let ours = File::from(pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?);
        rustix::io::fcntl_setfd(&ours, rustix::io::FdFlags::CLOEXEC)?;
        pty::grantpt(&ours)?;
        pty::unlockpt(&ours)?;
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let theirs = rustix::fs::open(pty::ptsname(&ours, Vec::new())?, flags, Mode::empty())?;
        rustix::process::ioctl_tiocsctty(&theirs)?;
        command.stdin(theirs.try_clone()?).stdout(theirs.try_clone()?).stderr(theirs);
        Ok(Self { input: Some(ours.try_clone()?), outputs: vec![(Stream::Stdout, ours)] })
    }

    /// Runs `command` to its end, and has other threads `record` its output. Returns `None` if an interrupt came first.
    pub fn run(
        self,
        mut command: Command,
        record: impl Fn(Stream, &[u8]) + Clone + Send + 'static,
    ) -> io::Result<Option<ExitStatus>> {
        let is_interrupted = interrupted();
        if *is_interrupted {
            return Ok(None);
        }
        let mut child = command.spawn()?;
        drop(is_interrupted);
        // The command holds the child's ends, which would keep the outputs from closing.
        drop(command);
        let (copying, copied) = mpsc::channel::<()>();
        for (stream, output) in self.outputs {
            let record = record.clone();
            let copying = copying.clone();
            std::thread::spawn(move || {
                pump(output, |bytes| record(stream, bytes));
                drop(copying);
            });
        }
        drop(copying);
        let status = child.wait()?;
        _ = copied.recv_timeout(DRAIN);
        Ok(Some(status))
    }
}
