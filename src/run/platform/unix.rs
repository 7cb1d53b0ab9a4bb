//! Programs and signals on Unix.
//!
//! On a terminal, commands share our process group, so that they can prompt; the terminal then sends Ctrl-C
//! to them itself. Elsewhere each has a group of its own and gets its signals from us, whether they were sent
//! to this process or to its whole group.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

#[derive(Default)]
pub(super) struct Signals {
    has_terminal: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Process {
    pid: Pid,
    /// Terraform stops its providers itself, and cannot save their work if a signal ends them first.
    stops_its_children: bool,
}

impl Signals {
    pub fn new() -> Self {
        Self { has_terminal: std::fs::File::open("/dev/tty").is_ok() }
    }

    /// Sets `has_arrived` at each signal, and then calls `handle` in another thread.
    pub fn listen(
        &self,
        has_arrived: &Arc<AtomicBool>,
        handle: impl Fn(i32) + Send + 'static,
    ) -> io::Result<()> {
        // A terminal sends the other two to everyone itself.
        let wanted: &[i32] =
            if self.has_terminal { &[SIGINT, SIGTERM] } else { &[SIGINT, SIGTERM, SIGHUP, SIGQUIT] };
        for &signal in wanted {
            signal_hook::flag::register(signal, has_arrived.clone())?;
        }
        let mut signals = signal_hook::iterator::Signals::new(wanted)?;
        std::thread::Builder::new().spawn(move || signals.forever().for_each(handle)).map(drop)
    }

    pub fn spawn(&self, command: &mut Command) -> io::Result<(Child, Process)> {
        if !self.has_terminal {
            command.process_group(0);
        }
        let child = command.spawn()?;
        let program = Path::new(command.get_program()).file_name().and_then(|name| name.to_str());
        let stops_its_children = matches!(program, Some("terraform" | "tofu" | "terragrunt"));
        let pid = Pid::from_child(&child);
        Ok((child, Process { pid, stops_its_children }))
    }

    pub fn forward(&self, signal: i32, process: &Process) {
        if signal != SIGINT || !self.has_terminal {
            self.send(
                Signal::from_named_raw(signal).unwrap_or(Signal::TERM),
                process,
                process.stops_its_children,
            );
        }
    }

    pub fn kill(&self, process: &Process) {
        self.send(Signal::KILL, process, false);
    }

    fn send(&self, signal: Signal, process: &Process, spares_children: bool) {
        let send = if self.has_terminal || spares_children { kill_process } else { kill_process_group };
        // It fails only if the command has just ended.
        _ = send(process.pid, signal);
    }
}

pub(super) fn program_at(path: PathBuf) -> Option<PathBuf> {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0).then_some(path)
}

pub(super) fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
}
