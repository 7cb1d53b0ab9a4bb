//! Starts a command in a session of its own, with or without a terminal, for a test to watch and signal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::process::Child;
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use rustix::pty::{self, OpenptFlags};

use crate::sandbox::Sandbox;

/// Who gets a signal: the process, or its group.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    Process,
    Group,
    /// One after the other, as `timeout` does.
    Both,
}

/// What a command reads from and writes to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Streams {
    Pipe,
    Terminal,
}

/// A running command, and all that it has shown so far.
pub struct Job {
    child: Child,
    /// The other end of both outputs, and the keyboard of a terminal.
    screen: Option<File>,
    pub shown: String,
}

impl Job {
    pub fn start(repo: &Sandbox, words: &[&str], streams: Streams) -> Self {
        let mut command = repo.command("setsid");
        let (ours, theirs): (OwnedFd, OwnedFd) = if streams == Streams::Terminal {
            let ours = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
            pty::grantpt(&ours).and_then(|()| pty::unlockpt(&ours)).unwrap();
            let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
            let theirs =
                rustix::fs::open(pty::ptsname(&ours, Vec::new()).unwrap(), flags, Mode::empty()).unwrap();
            command.arg("--ctty").stdin(theirs.try_clone().unwrap());
            (ours, theirs)
        } else {
            std::io::pipe().map(|(ours, theirs)| (ours.into(), theirs.into())).unwrap()
        };
        rustix::fs::fcntl_setfl(&ours, OFlags::NONBLOCK).unwrap();
        command.args(words).stdout(theirs.try_clone().unwrap()).stderr(theirs);
        Self { child: command.spawn().unwrap(), screen: Some(ours.into()), shown: String::new() }
    }

    /// Reads the output until `is_reached`, or until the command has ended.
    pub fn await_that(&mut self, is_reached: impl Fn(&str) -> bool) {
        let start = Instant::now();
        loop {
            let has_ended = self.child.try_wait().unwrap().is_some();
            let mut bytes = Vec::new();
            _ = self.screen.as_mut().map(|screen| screen.read_to_end(&mut bytes));
            self.shown += &String::from_utf8_lossy(&bytes).replace('\r', "");
            if has_ended || is_reached(&self.shown) {
                return;
            }
            assert!(start.elapsed() < Duration::from_secs(120), "waited in vain:\n{}", self.shown);
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    pub fn await_text(&mut self, text: &str, times: usize) {
        self.await_that(|shown| shown.matches(text).count() >= times);
    }

    pub fn press(&mut self, keys: &str) {
        _ = self.screen.as_mut().unwrap().write_all(keys.as_bytes());
    }

    /// The command may have ended already.
    pub fn signal(&self, target: Target, signal: Signal) {
        let pid = Pid::from_child(&self.child);
        if target != Target::Group {
            _ = kill_process(pid, signal);
        }
        if target == Target::Both {
            // Or the two would merge into one.
            std::thread::sleep(Duration::from_millis(30));
        }
        if target != Target::Process {
            _ = kill_process_group(pid, signal);
        }
    }

    pub fn close_output(&mut self) {
        self.screen = None;
    }

    pub fn finish(&mut self) -> Option<i32> {
        self.await_that(|_| false);
        self.child.wait().unwrap().code()
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            self.signal(Target::Group, Signal::KILL);
        }
    }
}
