//! Tests that each root module has one state, and never plans against another's.

use super::cluster::{MODULE, Team};
use super::process::{Client, Gate};

const OTHER: &str = "resource \"terraform_data\" \"other\" {}\n";

fn stack(id: &str) -> String {
    format!("stack {{\n  id = \"{id}\"\n}}\n")
}

#[test]
#[ignore = "needs a cluster"]
fn a_stack_has_one_state_whichever_command_runs_it() {
    let team = Team::new(
        "one-state",
        &[
            (".gitignore", ".terraform"),
            ("network/stack.tm", &stack("net")),
            ("network/main.tf", MODULE),
            ("dns/stack.tm", &stack("dns")),
        ],
    );
    team.branch_off();
    team.remote("--path network workspace new network").ok();
    let applied = team.remote("--path network apply -- -auto-approve");
    assert!(applied.stderr.contains("Using the workspace one-state/network, selected"), "{applied}");
    team.remote("--path network workspace new staging").ok();
    team.remote("--path network workspace select network").ok();

    let run = || team.terrace("run --remote -- tofu apply -auto-approve -no-color");
    let selected = run();
    assert!(selected.stderr.contains("/network: Using the workspace one-state/network"), "{selected}");
    assert!(selected.stderr.contains("/dns: Created the workspace one-state/dns"), "{selected}");
    assert!(!selected.ok().contains("1 added"));

    // As in another checkout.
    team.sh("mv network/.terraform ..");
    run().refused(&["could use any of the workspaces one-state/network, one-state/staging"]);
    team.remote("workspace delete staging").ok();
    let found = team.terrace("-C network run --remote -- tofu plan");
    assert!(
        found.stderr.contains("Using the workspace one-state/network") && found.ok().contains("No changes")
    );
    assert_eq!(team.sh("kubectl get workspaces -o name").lines().count(), 2);

    team.remote("--path dns workspace select network").ok();
    run().refused(&["would share the state", "holds the resources of /network"]);
}

#[test]
#[ignore = "needs a cluster"]
fn the_workspace_of_another_root_module_is_refused_unless_taken_over() {
    let team = Team::new("owner", &[("a/main.tf", MODULE), ("b/main.tf", OTHER)]);
    team.remote("workspace new default").ok();
    let first = team.remote("--path a apply -- -auto-approve");
    assert!(first.stderr.contains("Using the workspace owner/default") && first.code == Some(0), "{first}");
    team.await_idle();
    for command in ["plan", "destroy -- -auto-approve", "sh -- true", "-w default apply -- -auto-approve"] {
        team.remote(&format!("--path b {command}")).refused(&["holds the resources of /a", "--take-over"]);
    }
    assert_eq!(team.remote("--path b output -- -raw value").ok(), "first");

    // Neither a look nor an apply that is called off changes the owner.
    assert!(team.remote("--path b plan --take-over").ok().contains("1 to destroy"));
    team.attempt("echo no | terrace remote --path b apply --take-over").refused(&["cancelled"]);
    team.await_idle();
    assert_eq!(team.workspace("default")["owner"]["directory"], "/a");

    team.sh("mv a moved");
    team.remote("--path moved plan").refused(&["if it has moved"]);
    assert!(team.remote("--path moved apply --take-over -- -auto-approve").ok().contains("No changes"));
    team.await_idle();
    assert_eq!(team.workspace("default")["owner"]["directory"], "/moved");
}

#[test]
#[ignore = "needs a cluster"]
fn of_two_first_applies_the_second_is_refused_in_the_queue() {
    let gate = Gate::open();
    let team = Team::new("owner-race", &[("a/main.tf", &gate.module()), ("b/main.tf", OTHER)]);
    team.remote("workspace new default").ok();
    let first = Client::start(&team, "remote --path a apply -- -auto-approve");
    let held = gate.hold("first");
    let second = Client::start(&team, "remote --path b apply -- -auto-approve");
    second.expect("in the queue");
    drop(held);
    first.ends_with(0);
    assert!(second.ends_with(1).contains("holds the resources of /a"));
}
