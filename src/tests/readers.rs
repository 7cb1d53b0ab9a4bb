//! The readers of Terragrunt's files, bundle instances, plans and reviews, with damaged input.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::TOP;
use super::mutation::{fuzz, mutated_files, mutated_json};
use crate::analysis::terraform::{InputOptions, Plan, Secrets};
use crate::analysis::terragrunt::{StackReader, find_units};
use crate::base::diagnostic::Diagnostics;
use crate::base::path::ProjectPath;
use crate::codegen::generate;
use crate::codegen::project::Project;
use crate::codegen::project::tests::in_memory;
use crate::deploy::review::tests::{every_form, masked, review_of, stack_of};
use crate::deploy::review::{
    ChangeHasher, PlanKind, RawChanges, RealObject, Review, Tolerance, Volatile, differences,
};

const TERRAGRUNT: &[(&str, &str)] = &[
    (
        "root.hcl",
        r#"
locals {
  env   = read_terragrunt_config(find_in_parent_folders("env.hcl"), {})
  parts = split("/", path_relative_to_include())
  files = [for name in fileset(get_terragrunt_dir(), "*.yaml") : yamldecode(file(name))]
}
remote_state {
  backend = "s3"
  config  = { bucket = "state-${get_aws_account_id()}", key = join("/", slice(local.parts, 0, 2)) }
}
terraform {
  extra_arguments "vars" {
    commands           = get_terraform_commands_that_need_vars()
    arguments          = ["-var-file=${get_parent_terragrunt_dir()}/${local.env.locals.name}.tfvars"]
    optional_var_files = formatlist("%s/%s.tfvars", get_repo_root(), local.parts)
  }
  before_hook "check" {
    commands = ["plan"]
    execute  = ["${get_path_to_repo_root()}/check.sh", run_cmd("date")]
  }
}"#,
    ),
    ("live/env.hcl", "locals {\n  name = try(get_env(\"STAGE\", \"dev\"), \"none\")\n}\n"),
    ("live/net/terragrunt.hcl", "include {\n  path = find_in_parent_folders(\"root.hcl\")\n}\n"),
    (
        "live/app/terragrunt.hcl",
        r#"
include "root" {
  path           = find_in_parent_folders("root.hcl")
  expose         = true
  merge_strategy = "deep"
}
feature "off" { default = false }
exclude {
  if      = feature.off.value
  actions = ["plan", "apply"]
}
terraform { source = "${dirname(get_terragrunt_dir())}/../modules//${basename(path_relative_to_include())}" }
dependency "net" {
  config_path  = include.root.locals.env.locals.name == "dev" ? "../net" : "../other"
  skip_outputs = false
}
dependencies { paths = concat(["../net"], [for n in range(2) : "../.terragrunt-stack/u${n}"]) }
generate "backend" {
  path     = "backend.tf"
  contents = templatefile("../backend.tmpl", { key = "app" })
}
inputs = merge({ id = dependency.net.outputs.id }, { key = sops_decrypt_file("key.yaml") })"#,
    ),
    (
        "live/terragrunt.stack.hcl",
        "locals {\n  n = 0\n}\nunit \"u\" {\n  source = \"../catalog/u\"\n  path = \"u${local.n}\"\n  values = { net = \"../../net\" }\n}\n",
    ),
    ("catalog/u/terragrunt.hcl", "dependency \"net\" {\n  config_path = values.net\n}\n"),
];

const BUNDLES: &[(&str, &str)] = &[
    (
        "apps/web.tm.yml",
        r#"apiVersion: terramate.io/cli/v1
kind: BundleInstance
metadata:
  name: web
  uuid: 2f0c1f0e-6d55-4f0b-9d55-3c1f5f3f8a11
spec:
  source: /bundle
  inputs:
    name: &name "web"
    ports: [80, 443]
    tags: { team: *name, cost: !hcl tm_upper("a") }
environments:
  dev: {}
  prod:
    inputs:
      ports:
        - 443
"#,
    ),
    (
        "apps/api.tm",
        "bundle \"api\" {\n  source = \"/bundle\"\n  environment \"dev\" {}\n  inputs = { name = \"api\", ports = [8080], tags = {} }\n}\n",
    ),
];

/// What the instances in [`BUNDLES`] need.
const DEFINITIONS: &[(&str, &str)] = &[
    ("terrace.hcl", "terragrunt {\n generated_units = true\n}\n"),
    ("live/stack.tm", "stack {}\n"),
    ("e.tm", "environment {\nid = \"dev\"\nname = \"D\"\n}\nenvironment {\nid = \"prod\"\nname = \"P\"\n}\n"),
    (
        "bundle/b.tm",
        r#"
define bundle metadata {
  class   = "app"
  name    = "app"
  version = "1"
}
define bundle {
  environments { required = true }
  input "name" { type = string }
  input "ports" { type = list(number) }
  input "tags" { type = map(string) }
  stack "s" {
    metadata { path = "/s/${tm_try(bundle.environment.id, "all")}/${bundle.input.name.value}" }
  }
}"#,
    ),
];

fn project_of(files: &[(&'static str, String)]) -> Option<Project> {
    let mut all: Vec<(&str, &str)> = files.iter().map(|(name, text)| (*name, text.as_str())).collect();
    all.extend(DEFINITIONS);
    in_memory(&all).inspect_err(render_all).ok()
}

/// Renders each diagnostic, which must not panic either.
fn render_all(diagnostics: &Diagnostics) {
    for diagnostic in diagnostics.iter() {
        _ = diagnostic.render();
    }
}

#[test]
fn damaged_terragrunt_files_are_read_or_refused() {
    fuzz(|random| {
        let Some(project) = project_of(&mutated_files(TERRAGRUNT, random)) else { return false };
        let reader = StackReader::new(project.listed_files());
        let mut is_clean = true;
        for unit in find_units(&project, &reader) {
            let module = reader.module(&unit.dir);
            reader.backend(&module, &project.config);
            render_all(&reader.all_inputs(module, InputOptions::default()).warnings);
            is_clean &= unit.errors.is_empty();
        }
        is_clean
    });
}

#[test]
fn damaged_bundle_instances_are_read_or_refused() {
    fuzz(|random| {
        let Some(project) = project_of(&mutated_files(BUNDLES, random)) else { return false };
        let errors = generate::Generation::new(&project, &ProjectPath::root()).errors();
        render_all(&errors);
        errors.is_empty()
    });
}

/// A plan with each kind of change that a review shows.
fn sample_plan() -> Value {
    let policy =
        |action: &str| json!({ "Statement": [{ "Sid": "a", "Action": [action, "s3:List*"] }] }).to_string();
    let before = json!({ "id": "1", "policy": policy("a"), "rule": [{ "name": "a", "port": 1 }], "text": "a\nb\nc", "key": "first-secret" });
    let after = json!({ "policy": policy("b"), "rule": [{ "name": "b" }, { "name": "a", "port": 2 }], "text": "a\nB\nc", "key": "other-secret" });
    let change = json!({
        "actions": ["delete", "create"], "before": before, "after": after, "replace_paths": [["rule", 0, "name"]],
        "after_unknown": { "id": true, "rule": [{ "port": true }, {}] },
        "before_sensitive": { "key": true }, "after_sensitive": { "key": true },
    });
    let update =
        json!({ "actions": ["update"], "before": before, "after": after, "importing": { "id": "1" } });
    json!({
        "format_version": "1.2", "terraform_version": "1.11.0",
        "variables": { "size": { "value": 1 } },
        "resource_changes": [
            { "address": "module.m[\"k\"].a.b[0]", "mode": "managed", "type": "a", "change": change, "action_reason": "replace_because_tainted" },
            { "address": "a.c", "previous_address": "a.old", "deposed": "00", "mode": "managed", "type": "a", "change": update },
            { "address": "a.d", "mode": "managed", "change": { "actions": ["forget"], "before": { "id": "2" }, "after": null } },
            { "address": "data.a.e", "mode": "data", "change": { "actions": ["read"], "after_unknown": { "id": true } } },
        ],
        "resource_drift": [{ "address": "a.c", "mode": "managed", "change": update }],
        "output_changes": { "url": { "actions": ["update"], "before": "a://b:c@d", "after_unknown": true } },
        "action_invocations": [{ "address": "action.a.f", "config_values": { "n": 1 } }],
        "checks": [{ "address": { "to_display": "check.up" }, "status": "fail", "instances": [{ "address": { "to_display": "check.up" }, "status": "fail", "problems": [{ "message": "down" }] }] }],
        "prior_state": { "values": { "root_module": { "resources": [{ "values": before, "sensitive_values": { "key": true } }] } } },
    })
}

fn sample_as_plan() -> Plan {
    serde_json::from_str(&sample_plan().to_string()).unwrap()
}

const EXACT: Tolerance = Tolerance { is_retry: false, is_preview: false };
const LENIENT: Tolerance = Tolerance { is_retry: true, is_preview: true };

#[test]
fn a_damaged_plan_is_refused_or_gives_a_review_that_it_is_within() {
    let sample = sample_plan();
    fuzz(|random| {
        let json = mutated_json(&sample, random).to_string();
        let Ok(plan) = serde_json::from_str::<Plan>(&json) else { return false };
        every_form(&review_of(vec![stack_of("/a", &plan)]));
        RealObject::all_in(&plan);
        // Checking a secret is slow on purpose.
        if random.u8(..32) == 0 {
            let hasher = ChangeHasher::default();
            let reviewed = masked(&plan, &hasher, &Volatile::default());
            let again = RawChanges::of(&plan, PlanKind::Normal);
            assert_eq!(
                differences(&reviewed, &again, &EXACT, &Secrets::default(), &hasher),
                [""; 0],
                "{json}"
            );
        }
        true
    });
}

#[test]
fn a_damaged_review_is_refused_or_shown() {
    let mut plain = sample_plan().to_string();
    for mark in ["before_sensitive", "after_sensitive", "sensitive_values", "a://b:c@d"] {
        plain = plain.replace(mark, "unused");
    }
    let plain: Plan = serde_json::from_str(&plain).unwrap();
    let mut later = stack_of("/b", &sample_as_plan());
    later.after = vec!["/a".to_owned()];
    let current = serde_json::to_value(review_of(vec![stack_of("/a", &plain), later]).merged).unwrap();
    let released =
        std::fs::read(format!("{TOP}/fixtures/released/c4ffd96/review/terrace-review-1-of-2.json"));
    let samples = [current, serde_json::from_slice(&released.unwrap()).unwrap()];
    let dir = tempfile::tempdir().unwrap();
    fuzz(|random| {
        let damaged = mutated_json(&samples[random.usize(..2)], random);
        std::fs::write(dir.path().join("terrace-review-1-of-1.json"), damaged.to_string()).unwrap();
        let Ok(review) = Review::read(&[dir.path().to_owned()]) else { return false };
        every_form(&review);
        let now = RawChanges::of(&plain, PlanKind::Normal);
        let names: BTreeSet<String> = review.stacks().iter().map(|stack| stack.name()).collect();
        if let Some(stack) = review.stacks().first().filter(|_| names.first().is_some_and(|it| it == "/a")) {
            differences(&stack.changes, &now, &LENIENT, &Secrets::default(), review.hasher_of(stack));
        }
        true
    });
}
