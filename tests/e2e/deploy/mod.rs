//! `plan`, `review`, `apply` and the record, with real OpenTofu.

mod chains;
mod lifecycle;
mod moves;
mod providers;
mod recipes;
mod record;
mod refusals;
mod relay;
mod released;
pub mod run;
mod states;
mod team;

use serde_json::Value;

use crate::layers::minio::{BUCKET, Minio};
use crate::sandbox::{Output, Sandbox, TERRACE};

const PROGRAMS: [&str; 2] = ["tofu", "terraform"];

const IGNORED: (&str, &str) = (".gitignore", ".terraform*\n");
const SHARED_RECORD: (&str, &str) = ("terrace.hcl", "record {\n  remote = \"origin\"\n}\n");

/// The code of a `terraform_data` whose `input` is the expression `input`.
fn resource(name: &str, input: &str) -> String {
    format!("resource \"terraform_data\" \"{name}\" {{\n  input = {input}\n}}\n")
}

/// A resource whose creation runs `command`.
fn provisioned(name: &str, command: &str) -> String {
    format!(
        "resource \"terraform_data\" \"{name}\" {{\n provisioner \"local-exec\" {{\n command = \"{command}\"\n}}\n}}\n"
    )
}

fn state_file(repo: &Sandbox, name: &str) -> String {
    format!("{}/states/{name}.tfstate", repo.dir.parent().unwrap().display())
}

/// Writes a stack whose state is beside the repository, where any checkout finds it. `attributes` go in its `stack`
/// block.
fn add_stack(repo: &Sandbox, name: &str, attributes: &str, code: &str) {
    let backend =
        format!("terraform {{\n backend \"local\" {{\n path = \"{}\"\n}}\n}}\n", state_file(repo, name));
    repo.write(&format!("{name}/stack.tm"), format!("stack {{\n{attributes}\n}}\n"));
    repo.write(&format!("{name}/backend.tf"), backend);
    repo.write(&format!("{name}/main.tf"), code);
}

/// The names of the resources in a state, and their inputs.
fn deployed(repo: &Sandbox, name: &str) -> Vec<(String, Value)> {
    let state: Value = std::fs::read(state_file(repo, name))
        .map_or(Value::Null, |bytes| serde_json::from_slice(&bytes).unwrap_or_default());
    let managed = state["resources"].as_array().into_iter().flatten().filter(|it| it["mode"] == "managed");
    let mut resources = Vec::new();
    for resource in managed {
        let name = resource["name"].as_str().unwrap().to_owned();
        let input = resource["instances"][0]["attributes"]["input"]["value"].clone();
        resources.push((name, input));
    }
    resources
}

/// Plans what is pending into `../plans`, and applies it. Both commands get `flags`.
fn deploy(repo: &Sandbox, flags: &str) -> Output {
    repo.attempt(&format!("terrace plan --pending {flags} --out ../plans; terrace apply {flags} ../plans"))
}

/// The review in `dirs` as JSON.
fn review(repo: &Sandbox, dirs: &str) -> Value {
    serde_json::from_str(&repo.terrace(&format!("review {dirs} --format json")).ok()).unwrap()
}

/// Each stack of a review with its status, as `/a changed`.
fn statuses(review: &Value) -> Vec<String> {
    let line = |it: &Value| format!("{} {}", it["stack"].as_str().unwrap(), it["status"].as_str().unwrap());
    review["stacks"].as_array().unwrap().iter().map(line).collect()
}
