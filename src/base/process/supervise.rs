//! Runs commands so that each request to stop reaches them exactly once. At a second signal, Terraform exits without
//! saving its state.

use std::io;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use super::platform::{self, Process};
use super::{Program, Signal, on_stop, stop_requests};
use crate::base::diagnostic::Result;

/// The number of the request to stop at which running commands are killed.
pub(crate) const REQUESTS_TO_KILL: usize = 3;

/// The time that Terragrunt needs to take one signal, and to listen for the next.
const PAUSE_FOR_TERRAGRUNT: Duration = Duration::from_millis(300);

/// The process group in which commands are started.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Grouping {
    /// In our process group, so that prompts and job control work, and whoever kills the job kills all of it.
    Together,
    /// Each in a group of its own, where SIGTERM to ours does not end Terraform's providers in mid-work.
    Apart,
    /// Each in a group of its own, but killed if our whole group is. A command outlives the death of this process
    /// alone.
    ApartWithWatchdog,
}

impl Grouping {
    /// This grouping, or [`Self::Together`] if there is a terminal, since only a command in our group can use it.
    pub fn unless_on_terminal(self) -> Self {
        if platform::has_terminal() { Self::Together } else { self }
    }
}

/// The commands that are running, and the means to pass a request to stop on to them.
struct Supervisor {
    grouping: Grouping,
    running: Vec<(Process, Program)>,
    /// An idle process that is started as the commands are, so a signal that reaches them ends it. Nothing else
    /// tells whether a signal was sent to us alone.
    sentinel: Option<Child>,
}

fn supervisor() -> MutexGuard<'static, Supervisor> {
    static SUPERVISOR: Mutex<Supervisor> =
        Mutex::new(Supervisor { grouping: Grouping::Together, running: Vec::new(), sentinel: None });
    SUPERVISOR.lock()
}

/// Makes each later request to stop go to the running commands, and keeps others from starting. The third request kills
/// them.
pub(crate) fn pass_on_stops(grouping: Grouping) -> Result<()> {
    supervisor().grouping = grouping;
    on_stop(|signal, number| supervisor().pass_on(signal, number))
}

impl Supervisor {
    fn start_sentinel(&self) -> Option<Child> {
        let mut cat = Command::new("cat");
        cat.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        platform::spawn(&mut cat, self.grouping, || false).ok()
    }

    /// Whether the commands have got a signal themselves since the last call.
    fn were_signalled(&mut self) -> bool {
        let fresh = self.start_sentinel();
        // `wait` closes the pipe, on which a sentinel that is still alive ends with success.
        match std::mem::replace(&mut self.sentinel, fresh).and_then(|mut sentinel| sentinel.wait().ok()) {
            Some(status) => !status.success(),
            // A lost request does less harm than a doubled one.
            None => self.grouping == Grouping::Together,
        }
    }

    /// Passes the request with this `number` on to the running commands, unless its signal has reached them already.
    fn pass_on(&mut self, signal: Signal, number: usize) {
        if signal == Signal::HangUp && number > 1 {
            return;
        }
        let has_reached_them = self.were_signalled() || signal == Signal::Typed;
        for (process, _) in &self.running {
            if number >= REQUESTS_TO_KILL {
                process.kill();
            } else if !has_reached_them {
                process.ask_to_stop(signal);
            }
        }
        let wrappers = || self.running.iter().filter(|(_, program)| *program == Program::Terragrunt);
        if number == 1 && !has_reached_them && wrappers().next().is_some() {
            std::thread::sleep(PAUSE_FOR_TERRAGRUNT);
            for (process, _) in wrappers() {
                process.ask_to_stop(signal);
            }
        }
    }
}

/// Starts `command` unless a request to stop has come, calls `while_running` with it, and waits for its end.
pub(super) fn supervise(
    command: &mut Command,
    while_running: impl FnOnce(&mut Child),
) -> io::Result<ExitStatus> {
    let mut state = supervisor();
    state.sentinel = state.sentinel.take().or_else(|| state.start_sentinel());
    if stop_requests() > 0 {
        return Err(io::ErrorKind::Interrupted.into());
    }
    let mut child = platform::spawn(command, state.grouping, || stop_requests() > 0)?;
    let program = Program::of(command);
    let process = Process::new(&child, state.grouping, program != Program::Other);
    state.running.push((process, program));
    let _watchdog = (state.grouping == Grouping::ApartWithWatchdog).then(|| process.start_watchdog());
    drop(state);
    let status = interrupting_at_deadline(process, program, || {
        while_running(&mut child);
        child.wait()
    });
    let status = status.inspect(|&status| process.wait_for_orphans(status));
    supervisor().running.retain(|(other, _)| *other != process);
    status
}

thread_local! {
    static DEADLINE: std::cell::Cell<Option<Instant>> = const { std::cell::Cell::new(None) };
}

/// A command that `work` starts in this thread is interrupted once if it still runs at `deadline`.
pub(crate) fn with_deadline<T>(deadline: Option<Instant>, work: impl FnOnce() -> T) -> T {
    let outer = DEADLINE.replace(deadline);
    let result = work();
    DEADLINE.set(outer);
    result
}

/// The deadline for the commands that this thread starts.
pub(crate) fn deadline() -> Option<Instant> {
    DEADLINE.get()
}

/// Calls `wait`, and interrupts `process` if this thread's deadline passes before that returns.
fn interrupting_at_deadline<T>(process: Process, program: Program, wait: impl FnOnce() -> T) -> T {
    let Some(deadline) = deadline() else { return wait() };
    std::thread::scope(|scope| {
        let (_running, ended) = mpsc::channel::<()>();
        scope.spawn(move || {
            let has_timed_out = ended.recv_timeout(deadline.saturating_duration_since(Instant::now()))
                == Err(RecvTimeoutError::Timeout);
            // It has had its one request if this process has been asked to stop.
            if has_timed_out && stop_requests() == 0 {
                process.ask_to_stop(Signal::Interrupt);
                if program == Program::Terragrunt
                    && ended.recv_timeout(PAUSE_FOR_TERRAGRUNT) == Err(RecvTimeoutError::Timeout)
                {
                    process.ask_to_stop(Signal::Interrupt);
                }
            }
        });
        wait()
    })
}
