use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use rustix::pty;

use super::stacks;
use crate::sandbox::Sandbox;

/// Stands in for Terraform: says which signal it got, and works on until the file `go` is there.
const SAVER: &str = r#"trap 'echo got INT' INT; trap 'echo got TERM' TERM; echo ready
for i in $(seq 1000); do test -f ~/go && break; (trap '' INT TERM; exec sleep 0.02); done 2>/dev/null; echo saved ${PWD##*/}"#;

struct Run {
    repo: Sandbox,
    child: Child,
    screen: Box<dyn Read>,
    shown: String,
}

impl Run {
    /// Runs `script` in two stacks, in a session of its own. With a terminal, also gives its keyboard.
    fn start(script: &str, on_terminal: bool) -> (Self, Option<File>) {
        let repo = stacks(&[("a", ""), ("b", "")]);
        repo.write("../script", script);
        let mut command = repo.command("setsid");
        let keyboard = on_terminal.then(|| {
            let outer =
                pty::openpt(pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY | pty::OpenptFlags::CLOEXEC)
                    .unwrap();
            pty::grantpt(&outer).and_then(|()| pty::unlockpt(&outer)).unwrap();
            let name = pty::ptsname(&outer, Vec::new()).unwrap();
            let flags = rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
            let inner = || rustix::fs::open(&name, flags, rustix::fs::Mode::empty()).unwrap();
            command.arg("--ctty").stdin(inner()).stdout(inner()).stderr(inner());
            File::from(outer)
        });
        if !on_terminal {
            command.stdout(Stdio::piped()).stderr(Stdio::null());
        }
        let mut child = command.args(["terrace", "run", "--", "sh", "../../script"]).spawn().unwrap();
        let screen: Box<dyn Read> = match &keyboard {
            Some(terminal) => Box::new(terminal.try_clone().unwrap()),
            None => Box::new(child.stdout.take().unwrap()),
        };
        (Self { repo, child, screen, shown: String::new() }, keyboard)
    }

    /// Reads until `text` has shown `times` times, or to the end.
    fn await_text(&mut self, text: &str, times: usize) {
        let mut byte = [0];
        while self.shown.matches(text).count() < times && self.screen.read_exact(&mut byte).is_ok() {
            self.shown.push(byte[0].into());
        }
    }

    fn finish(mut self) -> (Option<i32>, String) {
        self.repo.write("../home/go", "");
        self.await_text("\0", 1);
        (self.child.wait().unwrap().code(), self.shown)
    }
}

#[test]
fn a_signal_from_a_ci_runner_arrives_once_and_fails_the_run() {
    let to_process: fn(Pid, Signal) -> _ = kill_process;
    for (send, signal, name) in [
        (to_process, Signal::TERM, "TERM"),
        (to_process, Signal::INT, "INT"),
        (kill_process_group, Signal::INT, "INT"),
    ] {
        let (mut run, _) = Run::start(SAVER, false);
        run.await_text("ready", 1);
        send(Pid::from_child(&run.child), signal).unwrap();
        run.await_text("got", 1);
        assert_eq!(run.finish(), (Some(1), format!("ready\ngot {name}\nsaved a\n")));
    }
}

#[test]
fn ctrl_c_arrives_once_and_only_the_third_kills() {
    for (presses, saves) in [(2, 1), (3, 0)] {
        let (mut run, mut keyboard) = Run::start(SAVER, true);
        run.await_text("ready", 1);
        for press in 1..=presses {
            // Signals that come too close together merge into one.
            std::thread::sleep(std::time::Duration::from_millis(200));
            keyboard.as_mut().unwrap().write_all(b"\x03").unwrap();
            run.await_text("got INT", press);
        }
        run.await_text("was interrupted", 1 - saves);
        let (code, shown) = run.finish();
        assert_eq!((code, shown.matches("saved").count()), (Some(1), saves), "{shown}");
        assert!((2..=presses).contains(&shown.matches("got INT").count()), "{shown}");
    }
}

#[test]
fn a_prompt_is_answered_and_a_summary_follows() {
    let (mut run, mut keyboard) = Run::start("printf 'sure%s ' '?'; read answer; test $answer = yes", true);
    for (times, answer) in [(1, "yes\n"), (2, "no\n")] {
        run.await_text("sure? ", times);
        keyboard.as_mut().unwrap().write_all(answer.as_bytes()).unwrap();
    }
    let (code, shown) = run.finish();
    assert!(code == Some(1) && shown.contains("Stacks: 1 succeeded, 1 failed\r\n  failed: /b"), "{shown}");
}
