//! Stops real applies at random moments: every resource that was made must be in a state.

use std::time::Duration;

use rustix::process::Signal;

use super::job::{Job, Streams, Target};
use crate::sandbox::{STACK, Sandbox};

const MOMENTS: usize = 50;
const RESOURCES: usize = 6;
const AT_ONCE: usize = 3;

#[derive(Clone, Copy, Debug)]
enum Stop {
    Send(Target, Signal),
    CtrlC,
    /// The reader of the output goes away; with a signal, it is `tee` dying of Ctrl-C or a terminal that closes.
    LoseOutput(Option<Signal>),
}

/// The ways to stop that the rounds take in turn.
const WAYS_TO_STOP: [(Stop, Streams); 13] = [
    (Stop::Send(Target::Both, Signal::TERM), Streams::Terminal),
    (Stop::Send(Target::Both, Signal::TERM), Streams::Pipe),
    (Stop::Send(Target::Both, Signal::INT), Streams::Terminal),
    (Stop::Send(Target::Process, Signal::TERM), Streams::Terminal),
    (Stop::Send(Target::Process, Signal::TERM), Streams::Pipe),
    (Stop::Send(Target::Group, Signal::TERM), Streams::Terminal),
    (Stop::Send(Target::Group, Signal::TERM), Streams::Pipe),
    (Stop::Send(Target::Group, Signal::INT), Streams::Pipe),
    (Stop::CtrlC, Streams::Terminal),
    (Stop::LoseOutput(None), Streams::Pipe),
    (Stop::LoseOutput(Some(Signal::INT)), Streams::Pipe),
    (Stop::LoseOutput(Some(Signal::HUP)), Streams::Pipe),
    (Stop::LoseOutput(Some(Signal::HUP)), Streams::Terminal),
];

/// Two chains of resources, each of which writes its id to `~/ledger`.
fn module() -> String {
    let resource = |number: usize| {
        let earlier = number.checked_sub(2).map_or("0".into(), |it| format!("terraform_data.r{it}.id"));
        format!(
            "resource terraform_data r{number} {{\n input = {earlier}\n \
             provisioner local-exec {{ command = \"echo ${{self.id}} >> $HOME/ledger; sleep 0.25\" }}\n}}\n"
        )
    };
    (0..RESOURCES).map(resource).collect()
}

/// Returns whether the apply was cut short with something made.
fn stop_once(line: &str, state_file: &str, round: usize, seed: u64) -> bool {
    let manifest = r#"{ "layers": [{ "name": "app", "files": ["a/main.tf"] }] }"#;
    let repo = Sandbox::new(&[("a/stack.tm", STACK), ("a/main.tf", &module()), ("layerform.json", manifest)]);
    repo.write("../home/ledger", "");
    if line.contains("layer") {
        repo.terrace("layer configure --terraform true").ok();
    }
    let (stop, streams) = WAYS_TO_STOP[round % WAYS_TO_STOP.len()];
    let mut random = fastrand::Rng::with_seed(seed + round as u64);
    let made = random.usize(0..RESOURCES);
    let ledger = || repo.read("../home/ledger");

    let mut job = Job::start(&repo, &line.split(' ').collect::<Vec<_>>(), streams);
    job.await_that(|shown| !shown.is_empty() && ledger().lines().count() >= made);
    std::thread::sleep(Duration::from_millis(random.u64(0..300)));
    match stop {
        Stop::Send(target, signal) => job.signal(target, signal),
        Stop::CtrlC => job.press("\x03"),
        Stop::LoseOutput(signal) => {
            job.close_output();
            if let Some(signal) = signal {
                job.signal(Target::Group, signal);
            }
        }
    }
    job.finish();

    let state = std::fs::read_to_string(repo.path(state_file)).unwrap_or_default();
    let context = format!("`{line}`, round {round} of seed {seed}, {stop:?}, {streams:?}\n{}", job.shown);
    assert!(ledger().lines().all(|id| state.contains(id)), "a resource is lost: {context}");
    assert!(!job.shown.contains("Two interrupts"), "{context}");
    (1..RESOURCES).contains(&ledger().lines().count())
}

/// `STOP_SEED` draws other moments.
fn stop_often(lines: &[&str], state_file: &str) {
    let seed = std::env::var("STOP_SEED").map_or(17, |seed| seed.parse().unwrap());
    let share = |first: usize| {
        let rounds = (first..MOMENTS).step_by(AT_ONCE);
        rounds.filter(|&round| stop_once(lines[round % lines.len()], state_file, round, seed)).count()
    };
    let cut_short: usize = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..AT_ONCE).map(|first| scope.spawn(move || share(first))).collect();
        workers.into_iter().map(|worker| worker.join().unwrap()).sum()
    });
    assert!(cut_short >= MOMENTS / 10, "only {cut_short} applies were stopped halfway");
}

#[test]
#[ignore = "needs tofu"]
fn a_stopped_run_loses_no_resource() {
    let lines = [
        "terrace run -- tofu apply -auto-approve",
        "terrace run -j 2 -- tofu apply -auto-approve",
        "terrace run -- env tofu apply -auto-approve",
    ];
    stop_often(&lines, "a/terraform.tfstate");
}

#[test]
#[ignore = "needs tofu"]
fn a_stopped_spawn_loses_no_resource() {
    stop_often(&["terrace layer spawn app ann --auto-approve"], ".terrace/layers/instances/app/ann.json");
}
