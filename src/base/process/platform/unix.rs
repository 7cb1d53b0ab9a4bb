//! Starts programs and handles signals on Unix.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use rustix::fs::{FileType, fstat};
use rustix::process::{self as sys, Pid, WaitOptions};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::{Grouping, Signal, Stream};

/// Whether this process has a controlling terminal.
pub(super) fn has_terminal() -> bool {
    std::fs::File::open("/dev/tty").is_ok()
}

/// Sets `has_arrived` at each signal, and then calls `handle` in another thread.
pub(super) fn listen(
    has_arrived: &Arc<AtomicBool>,
    handle: impl Fn(Signal) + Send + 'static,
) -> io::Result<()> {
    let mut wanted = vec![SIGINT, SIGTERM];
    // `nohup` keeps its meaning, and so does Ctrl-\.
    let were_hang_ups_ignored = ignore_hang_ups();
    if !were_hang_ups_ignored {
        wanted.push(SIGHUP);
    }
    if !has_terminal() {
        wanted.push(SIGQUIT);
    }
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(&wanted)?;
    for signal in wanted {
        signal_hook::flag::register(signal, has_arrived.clone())?;
    }
    let classify = |info: libc::siginfo_t| match info.si_signo {
        #[cfg(target_os = "linux")]
        SIGINT if info.si_code == libc::SI_KERNEL => Signal::Typed,
        SIGINT => Signal::Interrupt,
        SIGHUP => Signal::HangUp,
        SIGQUIT => Signal::Quit,
        _ => Signal::Terminate,
    };
    let watch = move || {
        for info in signals.forever() {
            handle(classify(info));
        }
    };
    std::thread::Builder::new().spawn(watch).map(drop)
}

/// Calls `handle` in another thread whenever the terminal's size changes.
#[cfg(feature = "kubernetes")]
pub(crate) fn on_resize(handle: impl Fn() + Send + 'static) -> io::Result<()> {
    let mut signals = signal_hook::iterator::Signals::new([signal_hook::consts::SIGWINCH])?;
    let watch = move || {
        for _ in signals.forever() {
            handle();
        }
    };
    std::thread::Builder::new().spawn(watch).map(drop)
}

/// Makes this process ignore SIGHUP, and returns whether it did so already. No crate offers this without `unsafe`.
#[allow(unsafe_code)]
fn ignore_hang_ups() -> bool {
    // SAFETY: no handler is installed, so no code of ours can come to run.
    unsafe { libc::signal(SIGHUP, libc::SIG_IGN) == libc::SIG_IGN }
}

/// Starts `command` in the process group that `grouping` asks for.
///
/// In our own group, the command is not started if `is_called_off` returns true after the fork. That function may only
/// read atomics.
#[allow(unsafe_code)]
pub(super) fn spawn(
    command: &mut Command,
    grouping: Grouping,
    is_called_off: fn() -> bool,
) -> io::Result<Child> {
    if grouping != Grouping::Together {
        return command.process_group(0).spawn();
    }
    let prepare = move || {
        // A terminal that closes sends SIGHUP to our group, of which Terraform dies with its state unsaved.
        ignore_hang_ups();
        // A signal that came to the group just before this process joined it would never reach it.
        if is_called_off() { Err(io::Error::from_raw_os_error(libc::EINTR)) } else { Ok(()) }
    };
    // SAFETY: `signal` and atomics are async-signal-safe, as whatever runs between `fork` and `exec` must be.
    unsafe { command.pre_exec(prepare) }.spawn()
}

/// A running command, to which signals can be sent.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Process {
    pid: Pid,
    /// Whether the command has a process group of its own.
    leads_group: bool,
    /// Whether a request to stop must reach the command alone. Terraform stops its providers itself, and cannot save
    /// their work if a signal ends them first.
    stops_its_children: bool,
}

impl Process {
    pub fn new(child: &Child, grouping: Grouping, stops_its_children: bool) -> Self {
        Self { pid: Pid::from_child(child), leads_group: grouping != Grouping::Together, stops_its_children }
    }

    /// Sends the command the signal that stands for this request to stop.
    pub fn ask_to_stop(self, signal: Signal) {
        let signal = match signal {
            Signal::Typed | Signal::Interrupt => sys::Signal::INT,
            Signal::Terminate | Signal::HangUp => sys::Signal::TERM,
            Signal::Quit => sys::Signal::QUIT,
        };
        // For `wait_for_orphans`.
        #[cfg(target_os = "linux")]
        let _ = sys::set_child_subreaper(Some(sys::getpid()));
        self.send(signal, self.leads_group && !self.stops_its_children);
    }

    pub fn kill(self) {
        self.send(sys::Signal::KILL, self.leads_group);
    }

    /// Sends `signal` to the command or to its group. That fails only if the command has just ended, which is ignored.
    fn send(self, signal: sys::Signal, to_group: bool) {
        _ = if to_group {
            sys::kill_process_group(self.pid, signal)
        } else {
            sys::kill_process(self.pid, signal)
        };
    }

    /// Starts a watchdog that kills the command's group if our own group is killed.
    ///
    /// It is two shells. One waits inside our group, and prints a line when its input ends. The other reads that line
    /// from outside the group, and kills the command if the first dies without printing it.
    pub fn start_watchdog(self) -> Option<Watchdog> {
        let shell = |script: &str| {
            let mut shell = Command::new("sh");
            shell
                .args(["-c", &format!("trap '' HUP INT QUIT TERM; {script}")])
                .stdout(Stdio::null())
                .stderr(Stdio::null());
            shell
        };
        let mut inside = shell("read _; echo").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().ok()?;
        let mut outside = shell(&format!("read _ || kill -KILL -{}", self.pid.as_raw_nonzero()));
        let outside = outside.stdin(inside.stdout.take()?).process_group(0).spawn().ok()?;
        Some(Watchdog { inside, outside })
    }

    /// Waits for the rest of the command's group, if SIGTERM has ended the command. A shell dies of that at once, while
    /// the Terraform that it started still has its state to save.
    pub fn wait_for_orphans(self, status: ExitStatus) {
        if self.leads_group && !self.stops_its_children && status.signal() == Some(SIGTERM) {
            while let Ok(_) | Err(rustix::io::Errno::INTR) = sys::waitpgid(self.pid, WaitOptions::empty()) {}
        }
    }
}

/// The two shells of [`Process::start_watchdog`]. Dropping it ends them, and leaves the command alone.
pub(super) struct Watchdog {
    inside: Child,
    outside: Child,
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // `wait` closes the input of the first shell, which then prints its line to the second.
        _ = self.inside.wait();
        _ = self.outside.wait();
    }
}

/// Whether our own `stream` is a pipe or a socket, and so can lose its reader.
pub(super) fn is_pipe(stream: Stream) -> bool {
    let status = if stream == Stream::Stdout { fstat(io::stdout()) } else { fstat(io::stderr()) };
    status.is_ok_and(|it| matches!(FileType::from_raw_mode(it.st_mode), FileType::Fifo | FileType::Socket))
}

/// Returns `path` if an executable file is there.
pub(super) fn program_at(path: PathBuf) -> Option<PathBuf> {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0).then_some(path)
}

/// The exit code as a shell reports it, which is 128 plus the signal's number if a signal ended the command.
pub(crate) fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
}

/// Replaces this process by `command`, which so gets its signals. It returns only if that fails.
pub(crate) fn hand_over_to(command: &mut Command) -> io::Result<i32> {
    Err(command.exec())
}
