//! Signals during a run. Each must reach a command exactly once: at a second one, Terraform exits without
//! saving its state.

use std::io;
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::platform::{Process, Signals};

const PRESSES_TO_KILL: usize = 3;

#[derive(Default)]
pub(crate) struct Interrupts {
    /// Set by the handler itself, so no stack starts while the signal is on its way to `count`.
    has_arrived: Arc<AtomicBool>,
    count: AtomicUsize,
    signals: Signals,
    running: Mutex<Vec<Process>>,
}

impl Interrupts {
    /// From now on, signals no longer end this process.
    pub fn listen() -> io::Result<Arc<Self>> {
        let interrupts = Arc::new(Self { signals: Signals::new(), ..Self::default() });
        let listener = interrupts.clone();
        interrupts.signals.listen(&interrupts.has_arrived, move |signal| listener.pass_on(signal))?;
        Ok(interrupts)
    }

    /// How many signals have asked the run to stop.
    pub fn count(&self) -> usize {
        self.count.load(Ordering::SeqCst).max(self.has_arrived.load(Ordering::SeqCst).into())
    }

    fn running(&self) -> MutexGuard<'_, Vec<Process>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn pass_on(&self, signal: i32) {
        let kills = self.count.fetch_add(1, Ordering::SeqCst) + 1 >= PRESSES_TO_KILL;
        for process in self.running().iter() {
            if kills { self.signals.kill(process) } else { self.signals.forward(signal, process) }
        }
    }

    /// Starts `command` unless the run is interrupted, calls `attend` with it, and waits for its end.
    pub(super) fn supervise(
        &self,
        command: &mut Command,
        attend: impl FnOnce(&mut Child),
    ) -> io::Result<ExitStatus> {
        let mut running = self.running();
        if self.count() > 0 {
            return Err(io::ErrorKind::Interrupted.into());
        }
        let (mut child, process) = self.signals.spawn(command)?;
        running.push(process);
        drop(running);
        attend(&mut child);
        let status = child.wait();
        self.running().retain(|other| *other != process);
        status
    }
}
