//! Provides clients that a test talks to while they run, and a gate that holds an apply in mid-flight.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{self, OpenptFlags};

use super::cluster::{TIMEOUT, Team, eventually, host_ip};
use crate::sandbox::TERRACE;

/// `terrace` in the background, with both outputs collected.
pub struct Client {
    child: Child,
    output: Arc<Mutex<Vec<u8>>>,
    reader: Option<JoinHandle<()>>,
    keyboard: Option<File>,
}

impl Client {
    pub fn start(team: &Team, arguments: &str) -> Self {
        let (ours, theirs) = std::io::pipe().unwrap();
        Self::spawn(team, arguments, Stdio::null(), theirs.into(), OwnedFd::from(ours).into())
    }

    pub fn on_terminal(team: &Team, arguments: &str) -> Self {
        let ours = File::from(pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap());
        pty::grantpt(&ours).and_then(|()| pty::unlockpt(&ours)).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let theirs =
            rustix::fs::open(pty::ptsname(&ours, Vec::new()).unwrap(), flags, Mode::empty()).unwrap();
        let keyboard = ours.try_clone().ok();
        let mut client = Self::spawn(team, arguments, theirs.try_clone().unwrap().into(), theirs, ours);
        client.keyboard = keyboard;
        client
    }

    fn spawn(team: &Team, arguments: &str, stdin: Stdio, stdout: OwnedFd, mut ours: File) -> Self {
        let mut command = team.command(TERRACE);
        command
            .args(arguments.split_whitespace())
            .stdin(stdin)
            .stderr(stdout.try_clone().unwrap())
            .stdout(stdout);
        let child = command.spawn().unwrap();
        let output = Arc::<Mutex<Vec<u8>>>::default();
        let collected = output.clone();
        let reader = std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = ours.read(&mut buffer) {
                collected.lock().unwrap().extend(&buffer[..count]);
            }
        });
        Self { child, output, reader: Some(reader), keyboard: None }
    }

    fn output(&self) -> String {
        String::from_utf8_lossy(&self.output.lock().unwrap()).into_owned()
    }

    #[track_caller]
    pub fn expect(&self, text: &str) {
        eventually(&format!("`{text}` is printed"), || self.output().contains(text));
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard.as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits for the exit `code`, and returns the output.
    #[track_caller]
    pub fn ends_with(mut self, code: i32) -> String {
        eventually("the client ends", || self.child.try_wait().unwrap().is_some());
        self.reader.take().unwrap().join().unwrap();
        assert_eq!(self.child.wait().unwrap().code(), Some(code));
        self.output()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- client\n{}", self.output());
        }
    }
}

/// A server that each apply of [`Gate::module`] reports to, and waits for.
pub struct Gate(TcpListener);

impl Gate {
    pub fn open() -> Self {
        let listener = TcpListener::bind((host_ip(), 0)).unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }

    pub fn module(&self) -> String {
        let address = self.address();
        format!(
            r#"variable "value" {{ default = "first" }}
            resource "terraform_data" "it" {{
              triggers_replace = var.value
              provisioner "local-exec" {{ command = "echo ${{var.value}} | nc {} {}" }}
            }}
            output "value" {{ value = var.value }}"#,
            address.ip(),
            address.port()
        )
    }

    /// Waits for an apply, which must have this `value`. It goes on when the result is dropped.
    #[track_caller]
    pub fn hold(&self, value: &str) -> TcpStream {
        let mut arrival = None;
        eventually("an apply arrives", || {
            arrival = self.0.accept().ok();
            arrival.is_some()
        });
        let stream = arrival.unwrap().0;
        let mut line = String::new();
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        BufReader::new(&stream).read_line(&mut line).unwrap();
        assert_eq!(line.trim(), value);
        stream
    }

    /// Whether no apply has arrived.
    pub fn is_quiet(&self) -> bool {
        self.0.accept().is_err()
    }
}
