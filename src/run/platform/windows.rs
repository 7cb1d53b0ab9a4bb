//! Programs and Ctrl-C on Windows, where the console sends it to every command itself.

use std::io;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use signal_hook::consts::SIGINT;

#[derive(Default)]
pub(super) struct Signals;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Process(u32);

impl Signals {
    pub fn new() -> Self {
        Self
    }

    /// Sets `has_arrived` at each signal, and then calls `handle` in another thread.
    pub fn listen(
        &self,
        has_arrived: &Arc<AtomicBool>,
        handle: impl Fn(i32) + Send + 'static,
    ) -> io::Result<()> {
        let is_pending = Arc::new(AtomicBool::new(false));
        signal_hook::flag::register(SIGINT, has_arrived.clone())?;
        signal_hook::flag::register(SIGINT, is_pending.clone())?;
        let watch = move || {
            loop {
                std::thread::sleep(Duration::from_millis(50));
                if is_pending.swap(false, Ordering::SeqCst) {
                    handle(SIGINT);
                }
            }
        };
        std::thread::Builder::new().spawn(watch).map(drop)
    }

    pub fn spawn(&self, command: &mut Command) -> io::Result<(Child, Process)> {
        let child = command.spawn()?;
        let process = Process(child.id());
        Ok((child, process))
    }

    pub fn forward(&self, _signal: i32, _process: &Process) {}

    pub fn kill(&self, process: &Process) {
        _ = Command::new("taskkill").args(["/F", "/T", "/PID", &process.0.to_string()]).output();
    }
}

pub(super) fn program_at(path: PathBuf) -> Option<PathBuf> {
    let extensions = std::env::var("PATHEXT").unwrap_or_else(|_| ".COM;.EXE;.BAT;.CMD".to_owned());
    let extended =
        extensions.split(';').map(|extension| PathBuf::from(format!("{}{extension}", path.display())));
    extended.chain([path.clone()]).find(|candidate| candidate.is_file())
}

pub(super) fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or(1)
}
