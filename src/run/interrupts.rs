//! Signals during a run. Each must reach a command exactly once: at a second one, Terraform exits without
//! saving its state.
//!
//! On a terminal, commands share our process group, so that they can prompt; the terminal then sends Ctrl-C
//! to them itself. Elsewhere each has a group of its own and gets its signals from us, whether they were sent
//! to this process or to its whole group.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

const PRESSES_TO_KILL: usize = 3;

#[derive(Default)]
pub(crate) struct Interrupts {
    /// Set by the handler itself, so no stack starts while the signal is on its way to `count`.
    has_arrived: Arc<AtomicBool>,
    count: AtomicUsize,
    has_terminal: bool,
    running: Mutex<Vec<Running>>,
}

struct Running {
    pid: Pid,
    /// Terraform stops its providers itself, and cannot save their work if SIGTERM ends them first.
    stops_its_children: bool,
}

impl Interrupts {
    /// From now on, signals no longer end this process.
    pub fn listen() -> io::Result<Arc<Self>> {
        let has_terminal = std::fs::File::open("/dev/tty").is_ok();
        // A terminal sends the other two to everyone itself.
        let wanted: &[i32] =
            if has_terminal { &[SIGINT, SIGTERM] } else { &[SIGINT, SIGTERM, SIGHUP, SIGQUIT] };
        let interrupts = Arc::new(Self { has_terminal, ..Self::default() });
        for &signal in wanted {
            signal_hook::flag::register(signal, interrupts.has_arrived.clone())?;
        }
        let (mut signals, listener) = (signal_hook::iterator::Signals::new(wanted)?, interrupts.clone());
        std::thread::Builder::new()
            .spawn(move || signals.forever().for_each(|signal| listener.pass_on(signal)))?;
        Ok(interrupts)
    }

    /// How many signals have asked the run to stop.
    pub fn count(&self) -> usize {
        self.count.load(Ordering::SeqCst).max(self.has_arrived.load(Ordering::SeqCst).into())
    }

    fn running(&self) -> MutexGuard<'_, Vec<Running>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn pass_on(&self, number: i32) {
        let signal = match self.count.fetch_add(1, Ordering::SeqCst) + 1 {
            PRESSES_TO_KILL.. => Signal::KILL,
            _ if number == SIGINT && self.has_terminal => return,
            _ => Signal::from_named_raw(number).unwrap_or(Signal::TERM),
        };
        for child in self.running().iter() {
            let is_alone = self.has_terminal || (signal == Signal::TERM && child.stops_its_children);
            // It fails only if the command has just ended.
            _ = if is_alone {
                kill_process(child.pid, signal)
            } else {
                kill_process_group(child.pid, signal)
            };
        }
    }

    /// Starts `command` unless the run is interrupted, calls `attend` with it, and waits for its end.
    pub(super) fn supervise(
        &self,
        command: &mut Command,
        attend: impl FnOnce(&mut Child),
    ) -> io::Result<ExitStatus> {
        if !self.has_terminal {
            command.process_group(0);
        }
        let program = Path::new(command.get_program()).file_name().and_then(|name| name.to_str());
        let stops_its_children = matches!(program, Some("terraform" | "tofu" | "terragrunt"));
        let mut running = self.running();
        if self.count() > 0 {
            return Err(io::ErrorKind::Interrupted.into());
        }
        let mut child = command.spawn()?;
        let pid = Pid::from_child(&child);
        running.push(Running { pid, stops_its_children });
        drop(running);
        attend(&mut child);
        let status = child.wait();
        self.running().retain(|other| other.pid != pid);
        status
    }
}
