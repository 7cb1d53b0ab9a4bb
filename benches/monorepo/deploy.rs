//! Builds the projects on which `plan`, `status` and the record are timed. A script stands in for Terraform.

use serde_json::{Value, json};

use crate::Program;
use crate::scaling::{STACK, lines, tiers};
use crate::workload::Repo;

/// A script that gives every stack the plan in `plan.json`, which lies beside the repository.
const TERRAFORM: &str = r#"#!/bin/sh
case $1 in
  plan) exit 2 ;;
  show) exec cat "$HOME/plan.json" ;;
esac
"#;

/// One resource change of a plan, which is a no-op if the two values are equal.
fn update(address: &str, before: Value, after: Value) -> Value {
    let action = if before == after { "no-op" } else { "update" };
    json!({ "address": address, "mode": "managed", "change": { "actions": [action], "before": before, "after": after } })
}

/// Commits `repo`, and makes the stand-in for Terraform show a plan with these changes and this drift.
fn with_plan(repo: Repo, changes: Vec<Value>, drift: Vec<Value>) -> Repo {
    let plan = json!({ "format_version": "1.2", "resource_changes": changes, "resource_drift": drift });
    repo.write("../plan.json", &plan.to_string());
    repo.write("../terraform", TERRAFORM);
    repo.sh("chmod +x ../terraform");
    repo.commit();
    repo
}

fn one_change() -> Vec<Value> {
    vec![update("a.changed", json!({ "size": 1 }), json!({ "size": 2 }))]
}

/// Each stack has one change, and nine in ten read another's state.
pub fn planned_stacks(count: usize) -> Repo {
    with_plan(tiers(count), one_change(), Vec::new())
}

/// Prints the memory that `plan` needs for more and more stacks. Each has 300 resources, of which one changes.
pub fn memory_table(ours: &Program) {
    println!("| Stacks of 300 resources | Memory of `plan` |\n|---|---|");
    for stacks in [20, 200, 1_000] {
        let mut resources = one_change();
        for n in 1..300 {
            let value: Value =
                (0..30).map(|key| (format!("argument_{key}"), format!("value-{n}-{key}"))).collect();
            resources.push(update(&format!("a.unchanged[{n}]"), value.clone(), value));
        }
        let repo = with_plan(tiers(stacks), resources, Vec::new());
        println!("| {stacks} | {} MiB |", ours.own_cost(&repo, "plan").peak_mib);
    }
    println!();
}

pub fn changed_resources(count: usize) -> Repo {
    let change = |n| update(&format!("a.b[{n}]"), json!({ "size": n }), json!({ "size": n + 1 }));
    with_plan(tiers(1), (0..count).map(change).collect(), Vec::new())
}

/// Each key of one map has drifted, and the plan sets it back.
pub fn drifted_keys(count: usize) -> Repo {
    let tags =
        |value: &str| json!({ "tags": (0..count).map(|n| (format!("k{n}"), value)).collect::<Value>() });
    let drift = update("a.b", tags("meant"), tags("drifted"));
    with_plan(tiers(1), vec![update("a.b", tags("drifted"), tags("meant"))], vec![drift])
}

pub fn drifted_resources(count: usize) -> Repo {
    let all = |from: usize, to: usize| {
        (0..count)
            .map(|n| update(&format!("a.b[{n}]"), json!({ "size": n + from }), json!({ "size": n + to })))
            .collect()
    };
    with_plan(tiers(1), all(1, 0), all(0, 1))
}

/// One stack reads the states of all others.
pub fn state_reads(count: usize) -> Repo {
    let repo = tiers(count);
    let read = |n| {
        let config = format!("config = {{ bucket = \"state\", key = \"s{n}\" }}");
        let used = format!("output \"o{n}\" {{\nvalue = data.terraform_remote_state.s{n}.outputs.id\n}}");
        format!("data \"terraform_remote_state\" \"s{n}\" {{\nbackend = \"s3\"\n{config}\n}}\n{used}")
    };
    repo.write("all/stack.tm", STACK);
    repo.write("all/main.tf", &lines(count, read));
    repo
}

/// Half of the stacks are removed, and as many others are new, since the commit before.
pub fn removed_stacks(count: usize) -> Repo {
    let repo = Repo::new();
    let add = |dir: &str, n: usize| {
        let backend = format!("backend \"s3\" {{\nbucket = \"state\"\nkey = \"{dir}/{n}\"\n}}");
        repo.write(&format!("{dir}/{n}/stack.tm"), STACK);
        repo.write(
            &format!("{dir}/{n}/main.tf"),
            &format!("terraform {{\n{backend}\n}}\nresource \"a\" \"{dir}{n}\" {{}}\n"),
        );
    };
    for n in 0..count {
        add("kept", n);
        add("removed", n);
    }
    repo.commit();
    repo.sh("git tag applied; git rm -rq removed");
    for n in 0..count {
        add("new", n);
    }
    repo.commit();
    repo
}

/// One stack, with a workspace and a variable file for each deployment.
pub fn deployments_of_one_stack(count: usize) -> Repo {
    let repo = tiers(1);
    let block =
        |n| format!("deployment \"t{n}\" {{\nworkspace = \"t{n}\"\nvar_files = [\"envs/t{n}.tfvars\"]\n}}");
    repo.write("terrace.hcl", &lines(count, block));
    for n in 0..count {
        repo.write(&format!("s/0/envs/t{n}.tfvars"), &format!("name = \"t{n}\"\n"));
    }
    repo.commit();
    repo
}

/// Each deployment has a directory of five stacks.
pub fn tenants(count: usize) -> Repo {
    let repo = Repo::new();
    repo.write("terrace.hcl", &lines(count, |n| format!("deployment \"t{n}\" {{\nstacks = [\"/t{n}\"]\n}}")));
    for n in 0..5 * count {
        repo.write(&format!("t{}/s{n}/stack.tm", n / 5), STACK);
        repo.write(&format!("t{}/s{n}/main.tf", n / 5), "resource \"a\" \"b\" {}\n");
    }
    repo
}
