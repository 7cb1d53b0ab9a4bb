//! A process that stands in for a shell, as in a pod: it and its commands form one process group, an interrupt
//! goes to all of it, and the process itself only takes note.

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

/// A process left in the background can hold the output open for ever.
const DRAIN: Duration = Duration::from_secs(3);

fn interrupted() -> MutexGuard<'static, bool> {
    static INTERRUPTED: Mutex<bool> = Mutex::new(false);
    INTERRUPTED.lock()
}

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
    std::thread::Builder::new().spawn(move || signals.forever().for_each(handle)).map(drop)
}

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
    pub fn pipes(command: &mut Command, has_input: bool) -> io::Result<Self> {
        let file = |end: OwnedFd| File::from(end);
        let (their_stdin, stdin) = io::pipe()?;
        let ((stdout, their_stdout), (stderr, their_stderr)) = (io::pipe()?, io::pipe()?);
        command.stdin(if has_input { their_stdin.into() } else { Stdio::null() });
        command.stdout(their_stdout).stderr(their_stderr);
        let outputs = vec![(Stream::Stdout, file(stdout.into())), (Stream::Stderr, file(stderr.into()))];
        Ok(Self { input: has_input.then(|| file(stdin.into())), outputs })
    }

    /// The terminal becomes our controlling one, so the command inherits it and Ctrl-C works.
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

    /// Runs `command` to its end, and has other threads `record` its output. `None` if an interrupt came first.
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
        // The command holds the child's ends, which would keep the outputs from closing.
        drop((is_interrupted, command));
        let (copying, copied) = mpsc::channel::<()>();
        for (stream, output) in self.outputs {
            let (record, copying) = (record.clone(), copying.clone());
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
