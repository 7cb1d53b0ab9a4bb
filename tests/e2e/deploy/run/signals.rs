//! Tests that a request to stop reaches each command once, and that prompts work.
use std::thread::{scope, sleep};
use std::time::Duration;

use rustix::process::Signal;

use super::job::{Job, Streams, Target};
use super::{config, stacks};
use crate::sandbox::Sandbox;

/// Stands in for Terraform: says which signal it got, and works on until the file `go` is there.
const SAVER: &str = r#"note() { echo "$@" >> ~/seen-${PWD##*/}; echo "$@"; }
trap 'note got INT' INT; trap 'note got TERM' TERM; note ready
for i in $(seq 3000); do test -f ~/go && break; (trap '' INT TERM; exec sleep 0.02); done 2>/dev/null; note saved"#;

const RUN: &str = "terrace run --quiet -- sh ../../script";

/// Long enough for a signal that should not come to come.
const GRACE: Duration = Duration::from_millis(800);

/// Runs a command line that starts `script` in two stacks. bash gives its own process to a single command.
fn start(line: &str, script: &str, streams: Streams) -> (Sandbox, Job) {
    let repo = stacks(&[("a", r#"id = "a""#), ("b", "")]);
    repo.write("../script", script);
    let blocks = r#"script "go" {
          job {
            command = ["sh", "../../script"]
          }
        }
        sharing_backend "it" {
          type     = terraform
          filename = "shared.tf"
          command  = ["sh", "-c", "exec sh ../../script > ~/asked"]
        }"#;
    repo.write("root.tm", config(r#"experiments = ["scripts", "outputs-sharing"]"#) + blocks);
    if line.contains("--enable-sharing") {
        repo.write(
            "b/in.tm",
            "input \"x\" {\nbackend = \"it\"\nfrom_stack_id = \"a\"\nvalue = outputs.x\n}\n",
        );
    }
    repo.terrace("generate").ok();
    let job = Job::start(&repo, &["bash", "-c", line], streams);
    (repo, job)
}

/// What the saver has noted in each stack.
fn seen(repo: &Sandbox) -> String {
    let read = |stack| std::fs::read_to_string(repo.home.join(format!("seen-{stack}"))).unwrap_or_default();
    ["a", "b"].map(|stack| read(stack).trim().replace('\n', ", ")).join("; ")
}

fn await_seen(repo: &Sandbox, job: &mut Job, text: &str, times: usize) {
    job.await_that(|_| seen(repo).matches(text).count() >= times);
}

fn finish(repo: &Sandbox, job: &mut Job) -> (Option<i32>, String) {
    repo.write("../home/go", "");
    (job.finish(), seen(repo))
}

fn assert_arrives_once(line: &str, commands: usize, streams: Streams, target: Target, signal: Signal) {
    let (repo, mut job) = start(line, SAVER, streams);
    await_seen(&repo, &mut job, "ready", commands);
    job.signal(target, signal);
    await_seen(&repo, &mut job, "got", commands);
    sleep(GRACE);
    let once = format!("ready, got {}, saved", if signal == Signal::INT { "INT" } else { "TERM" });
    let expected = format!("{once}; {}", if commands == 2 { &once } else { "" });
    assert_eq!(finish(&repo, &mut job), (Some(1), expected), "{line}, {streams:?}, {target:?}, {signal:?}");
}

#[test]
fn one_request_arrives_once_and_fails_the_run_however_it_is_sent() {
    for signal in [Signal::TERM, Signal::INT, Signal::HUP] {
        scope(|scope| {
            for streams in [Streams::Pipe, Streams::Terminal] {
                for target in [Target::Process, Target::Group, Target::Both] {
                    scope.spawn(move || assert_arrives_once(RUN, 1, streams, target, signal));
                }
            }
        });
    }
}

#[test]
fn scripts_parallel_runs_and_sharing_backends_get_it_once_too() {
    let lines = [
        ("terrace script run go", 1),
        ("terrace run -j 2 -- sh ../../script", 2),
        ("terrace -C b run --enable-sharing -- true", 1),
    ];
    scope(|scope| {
        for (line, commands) in lines {
            for streams in [Streams::Pipe, Streams::Terminal] {
                scope.spawn(move || assert_arrives_once(line, commands, streams, Target::Both, Signal::TERM));
            }
        }
    });
}

#[test]
fn a_second_request_is_passed_on_and_a_third_kills_but_a_hang_up_is_neither() {
    for streams in [Streams::Pipe, Streams::Terminal] {
        let (repo, mut job) = start(RUN, SAVER, streams);
        await_seen(&repo, &mut job, "ready", 1);
        for (signal, times) in [(Signal::TERM, 1), (Signal::HUP, 1), (Signal::TERM, 2)] {
            job.signal(Target::Process, signal);
            await_seen(&repo, &mut job, "got", times);
            sleep(GRACE);
        }
        job.signal(Target::Process, Signal::TERM);
        assert_eq!((job.finish(), &*seen(&repo)), (Some(1), "ready, got TERM, got TERM; "));
    }
}

#[test]
fn ctrl_c_arrives_once_and_only_the_third_kills() {
    for (presses, saves) in [(2, 1), (3, 0)] {
        let (repo, mut job) = start(RUN, SAVER, Streams::Terminal);
        job.await_text("ready", 1);
        for press in 1..=presses {
            // Signals that come too close together merge into one.
            sleep(Duration::from_millis(200));
            job.press("\x03");
            job.await_text("got INT", press);
        }
        job.await_text("was interrupted", 1 - saves);
        let (code, seen) = finish(&repo, &mut job);
        assert_eq!((code, seen.matches("saved").count()), (Some(1), saves), "{seen}");
        assert!((2..=presses).contains(&seen.matches("got INT").count()), "{seen}");
    }
}

#[test]
fn a_run_under_nohup_outlives_a_hang_up() {
    let (repo, mut job) = start(&format!("nohup {RUN}"), SAVER, Streams::Pipe);
    await_seen(&repo, &mut job, "ready", 1);
    job.signal(Target::Group, Signal::HUP);
    sleep(GRACE);
    assert_eq!(finish(&repo, &mut job), (Some(0), "ready, saved; ready, saved".into()));
}

#[test]
fn a_run_waits_for_the_terraform_of_a_shell_that_has_died() {
    let script = format!("{SAVER}; sleep 0.5; note gone");
    let (repo, mut job) = start("terrace run -- sh -c 'sh ../../script; true'", &script, Streams::Pipe);
    await_seen(&repo, &mut job, "ready", 1);
    job.signal(Target::Both, Signal::TERM);
    await_seen(&repo, &mut job, "got", 1);
    assert_eq!(finish(&repo, &mut job), (Some(1), "ready, got TERM, saved, gone; ".into()));
}

#[test]
fn without_a_terminal_terraform_is_left_to_stop_its_providers() {
    for command in ["run -- ../../tofu", "layer configure --terraform ../tofu"] {
        let setup = r#"printf '#!/bin/sh\ncd ~/../repo/b; sh ../../script & cd ../a; . ../../script; wait' > ../tofu; chmod +x ../tofu
            touch a/main.tf; echo '{"layers": [{"name": "app", "files": ["a/main.tf"]}]}' > layerform.json"#;
        let (repo, mut job) = start(&format!("{setup}; exec terrace {command}"), SAVER, Streams::Pipe);
        await_seen(&repo, &mut job, "ready", 2);
        job.signal(Target::Both, Signal::TERM);
        await_seen(&repo, &mut job, "got", 1);
        assert_eq!(
            finish(&repo, &mut job),
            (Some(1), "ready, got TERM, saved; ready, saved".into()),
            "{command}"
        );
    }
}

const PROMPT: &str = "printf 'sure%s ' '?'; read answer; test $answer = yes";

#[test]
fn a_prompt_is_answered_and_a_summary_follows() {
    let (_repo, mut job) = start("terrace run -- sh ../../script", PROMPT, Streams::Terminal);
    for (times, answer) in [(1, "yes\n"), (2, "no\n")] {
        job.await_text("sure? ", times);
        job.press(answer);
    }
    assert_eq!(job.finish(), Some(1));
    assert!(job.shown.contains("Stacks: 1 succeeded, 1 failed\n  failed: /b"), "{}", job.shown);
}

#[test]
fn a_run_is_suspended_and_brought_back_with_its_prompt() {
    let (_repo, mut job) =
        start(&format!("bash -mc '{RUN}; echo suspended with $?; fg'"), PROMPT, Streams::Terminal);
    job.await_text("sure? ", 1);
    job.press("\x1a");
    job.await_text("suspended with 148", 1);
    job.press("yes\nyes\n");
    assert_eq!(job.finish(), Some(0), "{}", job.shown);
    assert!(job.shown.contains("suspended with 148"), "{}", job.shown);
}
