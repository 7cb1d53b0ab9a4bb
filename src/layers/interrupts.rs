//! Ctrl-C and SIGTERM: terrace outlives them to store the state, and Terraform gets each exactly once.

use std::io;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};

use crate::diagnostic::{Diagnostic, Result};

/// The default value never sees a signal, and leaves their usual effect in place.
#[derive(Default)]
pub(crate) struct Interrupts {
    /// Set by the first signal, for good.
    received: Arc<AtomicBool>,
    /// Set by each signal until it has reached Terraform.
    undelivered: Arc<AtomicBool>,
}

impl Interrupts {
    pub fn catch() -> Result<Self> {
        let interrupts = Self::default();
        for signal in [SIGINT, SIGTERM] {
            for flag in [&interrupts.received, &interrupts.undelivered] {
                signal_hook::flag::register(signal, flag.clone())
                    .map_err(|cause| Diagnostic::io("catch", "signals", &cause))?;
            }
        }
        Ok(interrupts)
    }

    pub fn check(&self) -> Result<()> {
        if self.received.load(Ordering::SeqCst) { Err(Diagnostic::error("interrupted")) } else { Ok(()) }
    }

    /// Runs `command` to its end, calling `meanwhile` several times a second.
    pub(super) fn supervise(
        &self,
        command: &mut Command,
        mut meanwhile: impl FnMut(),
    ) -> io::Result<ExitStatus> {
        let mut child = command.spawn()?;
        let mut witness = Witness::start();
        let mut pause = Duration::from_millis(2);
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            if self.undelivered.load(Ordering::SeqCst) {
                if !witness.was_signalled() {
                    interrupt(&child);
                }
                self.undelivered.store(false, Ordering::SeqCst);
                witness = Witness::start();
            }
            meanwhile();
            std::thread::sleep(pause);
            pause = (pause + Duration::from_millis(2)).min(Duration::from_millis(100));
        }
    }
}

/// An idle process in our process group, which dies of a signal sent to the whole group.
///
/// Terraform has such a signal already, and on a second one it quits without writing its state. It stays in
/// the group so that git can prompt on the terminal, and so that whoever kills the job kills all of it.
struct Witness(Option<Child>);

impl Witness {
    fn start() -> Self {
        Self(
            Command::new("cat")
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .ok(),
        )
    }

    /// Without a witness the answer is yes, since a lost interrupt does less harm than a doubled one.
    fn was_signalled(&mut self) -> bool {
        // `timeout` and others signal the process first and its group just after.
        std::thread::sleep(Duration::from_millis(200));
        // `wait` closes the pipe, on which a witness that is still alive ends with success.
        let survived =
            self.0.take().and_then(|mut cat| cat.wait().ok()).is_some_and(|status| status.success());
        !survived
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        _ = self.0.as_mut().map(Child::wait);
    }
}

#[cfg(unix)]
fn interrupt(child: &Child) {
    use rustix::process::{Pid, Signal, kill_process};
    _ = kill_process(Pid::from_child(child), Signal::INT);
}

/// A console sends Ctrl-C to all of its processes.
#[cfg(not(unix))]
fn interrupt(_child: &Child) {}
