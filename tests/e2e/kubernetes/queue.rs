//! Tests that state-changing commands run one at a time, in order of arrival.

use rustix::process::Signal;

use super::cluster::{Team, eventually};
use super::process::{Client, Gate};

/// Starts an apply, and returns once its run exists.
fn submit(team: &Team, value: &str) -> Client {
    let count = team.runs().len();
    let client = Client::start(team, &format!("remote apply -- -auto-approve -var value={value}"));
    eventually("the run exists", || team.runs().len() > count);
    client
}

/// Keeps the operator dead. It comes back even if the test fails, since all other tests need it.
pub struct Outage<'a>(&'a Team);

impl<'a> Outage<'a> {
    const SCALE: &'static str = "kubectl -n terrace scale deployment terrace-operator --replicas";

    pub fn begin(team: &'a Team) -> Self {
        let outage = Self(team);
        team.sh(&format!("{} 0; kubectl -n terrace delete pods --all --force --grace-period 0", Self::SCALE));
        eventually("the operator is dead", || {
            team.sh("grep -ls 'keep-run[s]' /proc/*/cmdline || true").is_empty()
        });
        outage
    }
}

impl Drop for Outage<'_> {
    fn drop(&mut self) {
        self.0.attempt(&format!("{} 1", Self::SCALE));
    }
}

#[test]
#[ignore = "needs a cluster"]
fn applies_take_turns_while_a_plan_starts_at_once() {
    let gate = Gate::open();
    let team = Team::new("queue", &[("main.tf", &gate.module())]);
    team.remote("workspace new default").ok();
    let first = submit(&team, "a");
    let held = gate.hold("a");
    let [second, cancelled, third] = ["b", "never", "c"].map(|value| submit(&team, value));
    assert!(team.remote("plan").ok().contains("1 to add"));
    third.expect("number 3 in the queue");
    cancelled.signal(Signal::INT);
    assert!(cancelled.ends_with(130).contains("is cancelled"));
    assert!(gate.is_quiet());

    drop(held);
    gate.hold("b");
    gate.hold("c");
    for client in [first, second, third] {
        assert!(client.ends_with(0).contains("Apply complete"));
    }
    assert_eq!(team.remote("output -- -raw value").ok(), "c");
}

#[test]
#[ignore = "needs a cluster"]
fn the_queue_survives_a_killed_operator() {
    let gate = Gate::open();
    let team = Team::alone("restart", &[("main.tf", &gate.module())]);
    team.remote("workspace new default").ok();
    let first = submit(&team, "a");
    let held = gate.hold("a");
    let second = submit(&team, "b");
    eventually("it is queued", || team.workspace("")["status"]["queue"][0].is_string());
    // Until the operator has reported the start, the client waits for it and does not attach.
    first.expect("1 to add");
    let outage = Outage::begin(&team);

    // One apply ends, one loses its client and two arrive, all unseen by any operator.
    drop((held, second));
    first.ends_with(0);
    let later = ["c", "d"].map(|value| submit(&team, value));
    assert!(gate.is_quiet());
    drop(outage);
    for value in ["b", "c", "d"] {
        gate.hold(value);
    }
    for client in later {
        client.ends_with(0);
    }
    team.await_idle();
    assert!(gate.is_quiet());
    assert_eq!(team.runs().iter().map(|run| &run["status"]["exitCode"]).collect::<Vec<_>>(), [0; 4]);
}
