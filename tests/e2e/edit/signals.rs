//! Edits that are stopped or killed halfway.

use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

use super::fingerprint;
use crate::sandbox::{Sandbox, TERRACE, generating};

fn many_stacks() -> Sandbox {
    let repo = Sandbox::new(&[("m/main.tf", ""), ("g.tm", &generating("terramate.stack.path.absolute"))]);
    for n in 0..120 {
        repo.write(&format!("env/s{n:03}/s.tm"), format!("stack {{\n  id = \"s{n}\"\n}}\n"));
        repo.write(&format!("env/s{n:03}/main.tf"), "module \"m\" {\n  source = \"../../m\"\n}\n");
    }
    repo.terrace("generate").ok();
    repo.commit();
    repo
}

/// Sends `signal` to `command` once it has made the file `sign`, with most of its work still ahead. Returns the
/// project, its fingerprint from before, and the command's standard error.
fn signalled(command: &str, sign: &str, signal: Signal) -> (Sandbox, String, String) {
    // On a busy machine, the command may be through before this thread looks again.
    for _ in 0..20 {
        let repo = many_stacks();
        let before = fingerprint(&repo);
        let mut start = repo.command(TERRACE);
        let mut child =
            start.args(command.split(' ')).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let pid = Pid::from_child(&child);
        while !repo.exists(sign) && child.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_micros(200));
        }
        if child.try_wait().unwrap().is_some() {
            continue;
        }
        kill_process(pid, Signal::STOP).unwrap();
        waitid(WaitId::Pid(pid), WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT)
            .unwrap();
        let log = std::fs::read_to_string(repo.path(".terrace-journal/log"));
        let is_halfway = log.is_ok_and(|log| log.lines().count() < 200);
        kill_process(pid, signal).unwrap();
        kill_process(pid, Signal::CONT).unwrap();
        let output = child.wait_with_output().unwrap();
        if is_halfway {
            assert!(!output.status.success());
            return (repo, before, String::from_utf8(output.stderr).unwrap());
        }
    }
    panic!("`{command}` was never caught halfway");
}

const MOVE: (&str, &str) = ("move env cloud/env", "cloud/env");
const CLONE: (&str, &str) = ("clone env copy", "copy/s002");

#[test]
fn a_signal_undoes_a_move_or_a_clone() {
    for ((command, sign), signal) in [(MOVE, Signal::INT), (CLONE, Signal::TERM), (MOVE, Signal::HUP)] {
        let (repo, before, said) = signalled(command, sign, signal);
        assert!(said.contains("interrupted") && said.contains("nothing was changed"), "{said}");
        assert_eq!(fingerprint(&repo), before);
    }
}

#[test]
fn any_command_undoes_an_edit_that_was_killed() {
    for ((command, sign), next) in [(MOVE, "list"), (CLONE, "-C m fmt"), (MOVE, "generate")] {
        let (repo, before, _) = signalled(command, sign, Signal::KILL);
        assert!(!repo.sh("git status --short").contains("journal"));
        let output = repo.terrace(next);
        assert!(output.code == Some(0) && output.stderr.contains("is now undone"), "{output}");
        assert_eq!(fingerprint(&repo), before);
    }
}

#[test]
fn undoing_keeps_what_was_edited_since() {
    let (repo, _, _) = signalled(CLONE.0, CLONE.1, Signal::KILL);
    repo.sh("echo '# mine' >> copy/s000/main.tf");
    let output = repo.terrace("list");
    assert!(output.stderr.contains("/copy/s000/main.tf has changed since"), "{output}");
    assert_eq!(repo.sh("find copy -type f; tail -n 1 copy/s000/main.tf"), "copy/s000/main.tf\n# mine\n");
}
