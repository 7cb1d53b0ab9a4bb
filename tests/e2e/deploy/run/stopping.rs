//! Real applies, stopped at random moments: every resource that was made must be in a state.

use std::time::Duration;

use rustix::process::Signal;

use super::job::{Job, Target};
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

/// Each with whether there is a terminal.
const MANNERS: [(Stop, bool); 13] = [
    (Stop::Send(Target::Both, Signal::TERM), true),
    (Stop::Send(Target::Both, Signal::TERM), false),
    (Stop::Send(Target::Both, Signal::INT), true),
    (Stop::Send(Target::Process, Signal::TERM), true),
    (Stop::Send(Target::Process, Signal::TERM), false),
    (Stop::Send(Target::Group, Signal::TERM), true),
    (Stop::Send(Target::Group, Signal::TERM), false),
    (Stop::Send(Target::Group, Signal::INT), false),
    (Stop::CtrlC, true),
    (Stop::LoseOutput(None), false),
    (Stop::LoseOutput(Some(Signal::INT)), false),
    (Stop::LoseOutput(Some(Signal::HUP)), false),
    (Stop::LoseOutput(Some(Signal::HUP)), true),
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
    let ((stop, on_terminal), mut random) =
        (MANNERS[round % MANNERS.len()], fastrand::Rng::with_seed(seed + round as u64));
    let (made, ledger) = (random.usize(0..RESOURCES), || repo.read("../home/ledger"));

    let mut job = Job::start(&repo, &line.split(' ').collect::<Vec<_>>(), on_terminal);
    job.await_that(|shown| !shown.is_empty() && ledger().lines().count() >= made);
    std::thread::sleep(Duration::from_millis(random.u64(0..300)));
    match stop {
        Stop::Send(target, signal) => job.signal(target, signal),
        Stop::CtrlC => job.press("\x03"),
        Stop::LoseOutput(signal) => {
            job.close_output();
            signal.into_iter().for_each(|signal| job.signal(Target::Group, signal));
        }
    }
    job.finish();

    let state = std::fs::read_to_string(repo.path(state_file)).unwrap_or_default();
    let story =
        format!("`{line}`, round {round} of seed {seed}, {stop:?}, terminal: {on_terminal}\n{}", job.shown);
    assert!(ledger().lines().all(|id| state.contains(id)), "a resource is lost: {story}");
    assert!(!job.shown.contains("Two interrupts"), "{story}");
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
