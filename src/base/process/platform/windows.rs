//! Starts programs and handles Ctrl-C on Windows, where the console sends it to every command itself.

use std::io;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use signal_hook::consts::SIGINT;

use super::{Grouping, Signal, Stream};

pub(super) fn has_terminal() -> bool {
    true
}

/// Sets `has_arrived` at each signal, and then calls `handle` in another thread.
pub(super) fn listen(
    has_arrived: &Arc<AtomicBool>,
    handle: impl Fn(Signal) + Send + 'static,
) -> io::Result<()> {
    let is_pending = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(SIGINT, has_arrived.clone())?;
    signal_hook::flag::register(SIGINT, is_pending.clone())?;
    let watch = move || {
        loop {
            std::thread::sleep(Duration::from_millis(50));
            if is_pending.swap(false, Ordering::SeqCst) {
                handle(Signal::Typed);
            }
        }
    };
    std::thread::Builder::new().spawn(watch).map(drop)
}

pub(super) fn spawn(command: &mut Command, _: Grouping, _is_called_off: fn() -> bool) -> io::Result<Child> {
    command.spawn()
}

/// A running command, by its process id.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Process(u32);

impl Process {
    pub fn new(child: &Child, _: Grouping, _stops_its_children: bool) -> Self {
        Self(child.id())
    }

    pub fn ask_to_stop(self, _: Signal) {}

    pub fn kill(self) {
        _ = Command::new("taskkill").args(["/F", "/T", "/PID", &self.0.to_string()]).output();
    }

    pub fn start_watchdog(self) {}

    pub fn wait_for_orphans(self, _: ExitStatus) {}
}

/// Always false, since Windows has no SIGPIPE to guard against.
pub(super) fn is_pipe(_: Stream) -> bool {
    false
}

/// The program at `path`, with an extension from `PATHEXT` or as it is.
pub(super) fn program_at(path: PathBuf) -> Option<PathBuf> {
    let extensions = std::env::var("PATHEXT").unwrap_or_else(|_| ".COM;.EXE;.BAT;.CMD".to_owned());
    let extended =
        extensions.split(';').map(|extension| PathBuf::from(format!("{}{extension}", path.display())));
    extended.chain([path.clone()]).find(|candidate| candidate.is_file())
}

pub(crate) fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or(1)
}

/// Runs `command` with this process's streams, and returns its exit code.
pub(crate) fn hand_over_to(command: &mut Command) -> io::Result<i32> {
    command.status().map(exit_code)
}
