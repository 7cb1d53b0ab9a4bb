//! Tests the relay between the real programs and real providers, which `TF_PROVIDER_MIRROR` must hold unpacked.

use std::cell::RefCell;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;
use tempfile::TempDir;

use super::*;
use crate::analysis::terraform::LOCK_FILE;
use crate::base::process::Output;
use crate::deploy::client::{Call, Client, Failure, Launcher};

const PROGRAMS: [&str; 2] = ["tofu", "terraform"];

/// A root module, and a launcher that starts the program in it directly.
struct RootModule {
    home: TempDir,
    program: String,
    env: Vec<(OsString, OsString)>,
    /// Each command so far, such as `plan relayed` or `plan direct`.
    launched: RefCell<Vec<String>>,
}

impl Launcher for RootModule {
    fn name(&self) -> String {
        self.program.clone()
    }

    fn launch(&self, call: &Call, output: Output) -> Result<i32, Failure> {
        let way = if call.env.iter().any(|(name, _)| *name == REATTACH) { "relayed" } else { "direct" };
        self.launched.borrow_mut().push(format!("{} {way}", call.words[0]));
        let mut command = crate::base::process::command(&self.program, &self.dir());
        command.args(call.words).env_clear().envs(self.env.clone()).envs(call.env.iter().copied());
        let done = crate::base::process::ask(&mut command)?;
        output.stdout.write_all(&done.stdout).unwrap();
        output.stderr.write_all(&done.stderr).unwrap();
        Ok(crate::base::process::exit_code(done.status))
    }
}

/// The same root module, through a relay.
struct Relayed<'a> {
    root: &'a RootModule,
    relay: StackRelay,
}

impl Launcher for Relayed<'_> {
    fn name(&self) -> String {
        self.root.name()
    }

    fn launch(&self, call: &Call, output: Output) -> Result<i32, Failure> {
        self.relay.launch(self.root, &|| Context::new(&self.root.dir(), self.root.env.clone()), call, output)
    }
}

impl RootModule {
    fn new(program: &str, code: &str) -> Self {
        let home = tempfile::tempdir().unwrap();
        let mirror = std::env::var("TF_PROVIDER_MIRROR").expect("TF_PROVIDER_MIRROR names a mirror");
        let settings = format!("provider_installation {{\n  filesystem_mirror {{ path = {mirror:?} }}\n}}\n");
        fs::write(home.path().join(".terraformrc"), settings).unwrap();
        let env = vec![
            ("HOME".into(), home.path().into()),
            ("PATH".into(), std::env::var_os("PATH").unwrap()),
            ("CHECKPOINT_DISABLE".into(), "1".into()),
        ];
        let root = Self { home, program: program.to_owned(), env, launched: RefCell::default() };
        root.write("main.tf", code);
        Client::new(&root).init(&[], &[]).unwrap();
        root.take_launched();
        root
    }

    fn dir(&self) -> PathBuf {
        self.home.path().canonicalize().unwrap().join("stack")
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.dir().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Puts `script` in front of the program, which is `$PROGRAM` to that script.
    fn wrap(&mut self, script: &str) {
        let path = self.home.path().join("wrapper");
        // A file that this process has open for writing may be inherited by a child, and then cannot be run.
        let text = format!("#!/bin/sh\nPROGRAM={}\n{script}\n", self.program);
        let mut write = std::process::Command::new("sh");
        write.args(["-c", "printf %s \"$0\" > \"$1\"", &text]).arg(&path).status().unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        self.program = path.display().to_string();
    }

    /// A launcher for this root module that goes through `relay`.
    fn through<'a>(&'a self, relay: &Arc<Relay>) -> Relayed<'a> {
        Relayed { root: self, relay: StackRelay::new(relay.clone()) }
    }

    /// The commands since the last call, with commas between them.
    fn take_launched(&self) -> String {
        self.launched.take().join(", ")
    }

    fn apply_saved_plan(&self, launcher: &dyn Launcher) {
        let output = Output { stdout: &mut Vec::new(), stderr: &mut Vec::new() };
        Client::new(launcher).apply(Path::new("plan"), &["-json".into()], &[], output).unwrap();
    }
}

/// A relay that shares even the schemas of small providers.
fn eager_relay(cache: Cache) -> Arc<Relay> {
    let mut relay = Relay::new(cache);
    relay.schemas.worth_sharing = 0;
    Arc::new(relay)
}

fn relay() -> Arc<Relay> {
    Arc::new(Relay::new(Cache::none()))
}

/// The whole plan as JSON, without what differs between any two runs.
fn plan(launcher: &dyn Launcher) -> Result<Value, Failure> {
    let client = Client::new(launcher);
    client.init(&[], &[])?;
    client.state(&[], &[])?;
    let run = client.plan(Path::new("plan"), &[])?;
    let mut plan: Value = serde_json::from_str(&client.show(Path::new("plan"), &[])?).unwrap();
    plan["timestamp"].take();
    if let Some(attributes) = plan.get_mut("relevant_attributes").and_then(Value::as_array_mut) {
        attributes.sort_by_key(Value::to_string);
    }
    let mut warnings: Vec<_> = run.report.warnings().map(ToString::to_string).collect();
    warnings.sort();
    plan["warnings"] = warnings.into();
    Ok(plan)
}

const ALL_RELAYED: &str = "init relayed, state relayed, plan relayed, show relayed";

/// One thing that a stack may do: the code that is applied first, and that which is then planned.
struct Feature {
    before: &'static str,
    after: &'static str,
}

const FEATURES: [Feature; 10] = [
    // An update, and a replacement.
    Feature {
        before: r#"resource "random_pet" "name" { length = 2 }
            resource "terraform_data" "copy" { input = random_pet.name.id }"#,
        after: r#"resource "random_pet" "name" { length = 3 }
            resource "terraform_data" "copy" { input = random_pet.name.id }"#,
    },
    // A type that only the state has.
    Feature { before: r#"resource "random_uuid" "gone" {}"#, after: "" },
    // Protocol 6, with aliases.
    Feature {
        before: "",
        after: r#"variable "token" { default = "secret" }
            provider "restapi" { uri = "http://127.0.0.1:9/a" }
            provider "restapi" {
              alias        = "other"
              uri          = "http://127.0.0.1:9/b"
              bearer_token = var.token
            }
            resource "restapi_object" "one" {
              path = "/one"
              data = "{}"
            }
            resource "restapi_object" "other" {
              provider = restapi.other
              path     = "/other"
              data     = "{}"
            }"#,
    },
    Feature {
        before: "",
        after: r#"import {
              to = random_integer.found
              id = "5,1,9"
            }
            resource "random_integer" "found" {
              min = 1
              max = 9
            }"#,
    },
    Feature {
        before: r#"resource "random_id" "old" { byte_length = 2 }"#,
        after: r#"resource "random_id" "new" { byte_length = 2 }
            moved {
              from = random_id.old
              to   = random_id.new
            }"#,
    },
    // A move to a type of another provider.
    Feature {
        before: r#"resource "null_resource" "old" {}"#,
        after: r#"resource "terraform_data" "new" {}
            moved {
              from = null_resource.old
              to   = terraform_data.new
            }"#,
    },
    Feature {
        before: "",
        after: r#"terraform {
              required_providers {
                local = { source = "hashicorp/local", version = "~> 2.5" }
              }
            }
            output "exists" { value = provider::local::direxists("module") }"#,
    },
    Feature {
        before: "",
        after: r#"ephemeral "random_password" "once" {
              length = 12
              lifecycle {
                postcondition {
                  condition     = length(self.result) == 12
                  error_message = "It was not opened."
                }
              }
            }"#,
    },
    // A provider that needs the request for its schema in each process.
    Feature {
        before: "",
        after: r#"data "template_file" "old" { template = "$${1 + 1}" }
            output "rendered" { value = data.template_file.old.rendered }"#,
    },
    Feature { before: "", after: r#"module "called" { source = "./module" }"# },
];

/// Code with an `action` block, which only Terraform has.
const ACTION: &str = r#"action "local_command" "greet" {
      config { command = "true" }
    }
    resource "terraform_data" "trigger" {
      lifecycle {
        action_trigger {
          events  = [after_create]
          actions = [action.local_command.greet]
        }
      }
    }"#;

#[test]
#[ignore = "needs OpenTofu, Terraform and providers"]
fn plans_are_the_same_with_and_without_the_relay() {
    for program in PROGRAMS {
        let cache = tempfile::tempdir().unwrap();
        // Each feature is in one of three stacks. A later stack finds schemas that another has left in the cache.
        let mut features: Vec<_> = FEATURES.iter().collect();
        fastrand::Rng::with_seed(program.len() as u64).shuffle(&mut features);
        for (number, drawn) in features.chunks(4).enumerate() {
            let before: Vec<_> = drawn.iter().map(|feature| feature.before).collect();
            let mut after: Vec<_> = drawn.iter().map(|feature| feature.after).collect();
            if program == "terraform" && number == 0 {
                after.push(ACTION);
            }
            let root = RootModule::new(program, &before.join("\n"));
            root.write("module/main.tf.json", r#"{"resource": {"random_shuffle": {"a": {"input": ["x"]}}}}"#);
            plan(&root).unwrap();
            root.apply_saved_plan(&root);
            root.write("main.tf", &after.join("\n"));
            let expected = plan(&root).unwrap();
            let lock_file = fs::read(root.dir().join(LOCK_FILE)).unwrap();

            for relay in [relay(), eager_relay(Cache::at(cache.path().join("cache")))] {
                root.take_launched();
                let relayed = root.through(&relay);
                assert_eq!(plan(&relayed).unwrap(), expected, "{program}: {after:?}");
                assert_eq!(relayed.relay.fallback_reason(), None, "{program}: {after:?}");
                assert_eq!(root.take_launched(), ALL_RELAYED);
                assert_eq!(fs::read(root.dir().join(LOCK_FILE)).unwrap(), lock_file);
            }
        }
    }
}

#[test]
#[ignore = "needs OpenTofu, Terraform and providers"]
fn a_relayed_plan_is_applied_without_the_relay() {
    for program in PROGRAMS {
        let root = RootModule::new(program, r#"resource "random_pet" "name" {}"#);
        let relayed = root.through(&relay());
        plan(&relayed).unwrap();
        root.apply_saved_plan(&relayed);
        assert_eq!(root.take_launched(), format!("{ALL_RELAYED}, apply direct"));
        assert_eq!(Client::new(&root).state(&[], &[]).unwrap().unwrap().0.objects().count(), 1);
    }
}

/// Outputs that tell about the processes of two configurations of a provider.
const PROCESS_REPORTS: &str = r#"
    provider "external" { alias = "other" }
    locals {
      script = "printf '{\"pid\":\"%s\",\"dir\":\"%s\",\"key\":\"%s\",\"relay\":\"%s\"}' $PPID $(pwd -P) \"$KEY\" \"$TF_REATTACH_PROVIDERS\""
    }
    data "external" "one" { program = ["sh", "-c", local.script] }
    data "external" "other" {
      provider = external.other
      program  = ["sh", "-c", local.script]
    }
    output "reports" { value = [data.external.one.result, data.external.other.result] }"#;

#[test]
#[ignore = "needs OpenTofu, Terraform and providers"]
fn each_configuration_has_its_own_process_with_the_environment_that_a_wrapper_gave() {
    let relay = eager_relay(Cache::none());
    for program in PROGRAMS {
        let mut root = RootModule::new(program, PROCESS_REPORTS);
        root.wrap(&format!("KEY=of-{program} exec $PROGRAM \"$@\""));
        let plan = plan(&root.through(&relay)).unwrap();
        assert_eq!(root.take_launched(), ALL_RELAYED);
        let reports = plan["planned_values"]["outputs"]["reports"]["value"].as_array().unwrap();
        assert_ne!(reports[0]["pid"], reports[1]["pid"]);
        for report in reports {
            assert_eq!(report["key"], format!("of-{program}"));
            assert_eq!(report["dir"], root.dir().to_str().unwrap());
            assert_eq!(report["relay"], "");
            let pid = rustix::process::Pid::from_raw(report["pid"].as_str().unwrap().parse().unwrap());
            assert!(rustix::process::test_kill_process(pid.unwrap()).is_err(), "the provider still runs");
        }
    }
}

#[test]
#[ignore = "needs OpenTofu, Terraform and providers"]
fn a_real_error_is_planned_once() {
    for program in PROGRAMS {
        let root = RootModule::new(program, r#"data "local_file" "absent" { filename = "absent" }"#);
        let expected = plan(&root).unwrap_err().to_string();
        root.take_launched();
        let relayed = root.through(&relay());
        assert_eq!(plan(&relayed).unwrap_err().to_string(), expected);
        assert_eq!(root.take_launched(), "init relayed, state relayed, plan relayed");
        assert_eq!(relayed.relay.fallback_reason(), None);
    }
}

#[test]
#[ignore = "needs OpenTofu, Terraform and providers"]
fn a_misspelt_type_still_gets_its_suggestion() {
    for program in PROGRAMS {
        let root = RootModule::new(program, r#"resource "random_pets" "name" {}"#);
        let error = plan(&root.through(&relay())).unwrap_err().to_string();
        assert!(error.contains("Did you mean \"random_pet\"?"), "{error}");
    }
}

#[test]
#[ignore = "needs OpenTofu, Terraform and providers"]
fn a_type_that_was_left_out_is_planned_again() {
    for program in PROGRAMS {
        let root = RootModule::new(program, r#"resource "random_uuid" "gone" {}"#);
        plan(&root).unwrap();
        root.apply_saved_plan(&root);
        root.write("main.tf", "");
        root.take_launched();
        // Without `state pull`, the relay does not know what the state has.
        let relayed = root.through(&relay());
        Client::new(&relayed).plan(Path::new("plan"), &[]).unwrap();
        assert!(Client::new(&relayed).show(Path::new("plan"), &[]).unwrap().contains(r#"["delete"]"#));
        assert_eq!(root.take_launched(), "plan relayed, plan direct, show direct");
        assert!(relayed.relay.fallback_reason().is_some());
    }
}

#[test]
#[ignore = "needs OpenTofu, Terraform and providers"]
fn a_provider_that_dies_is_planned_again_even_where_terraform_only_warns() {
    let code = r#"check "once" {
        data "external" "crash" { program = ["sh", "-c", "mkdir crashed && kill -KILL $PPID; echo {}"] }
        assert {
          condition     = length(data.external.crash.result) == 0
          error_message = "It has a result."
        }
      }"#;
    for program in PROGRAMS {
        let root = RootModule::new(program, code);
        let plan = plan(&root.through(&relay())).unwrap();
        assert_eq!(
            root.take_launched(),
            "init relayed, state relayed, plan relayed, plan direct, show direct"
        );
        assert_eq!(plan["warnings"], serde_json::json!([]));
    }
}

#[test]
#[ignore = "needs OpenTofu, Terraform and providers"]
fn a_version_that_the_code_rules_out_is_refused_as_without_the_relay() {
    let required = "terraform {\n required_providers {\n random = { version = \"< 3\" }\n }\n}";
    let in_provider_block = r#"provider "random" { version = "< 3" }"#;
    for program in PROGRAMS {
        for constraint in [required, in_provider_block] {
            let root = RootModule::new(program, r#"resource "random_pet" "name" {}"#);
            root.write("module/main.tf", constraint);
            // Terraform copies a module with such a source, as it does one that it downloads.
            root.write(
                "call.tf",
                &format!("module \"m\" {{ source = \"file://{}/module\" }}", root.dir().display()),
            );
            let error = plan(&root.through(&relay())).unwrap_err().to_string();
            assert!(error.contains("does not match"), "{error}");
            assert!(Client::new(&root.through(&relay())).plan(Path::new("plan"), &[]).is_err());
        }
    }
}

#[test]
#[ignore = "needs OpenTofu, Terraform and providers"]
fn a_package_that_changes_is_refused_although_its_checksum_is_cached() {
    let root = RootModule::new("tofu", r#"resource "random_pet" "name" {}"#);
    let mut installed = walkdir::WalkDir::new(root.dir().join(".terraform/providers")).into_iter().flatten();
    let package = installed.find(|entry| entry.path_is_symlink()).unwrap().into_path();
    let original = fs::read_dir(&package).unwrap().next().unwrap().unwrap();
    let mirrored = original.path().canonicalize().unwrap();
    fs::remove_file(&package).unwrap();
    fs::create_dir(&package).unwrap();
    std::process::Command::new("cp").arg(mirrored).arg(&package).status().unwrap();
    // Only the checksum of a package that has been at rest is stored.
    std::thread::sleep(std::time::Duration::from_millis(100));
    let cache = || Cache::at(root.home.path().join("cache"));
    let first = eager_relay(cache());
    plan(&root.through(&first)).unwrap();
    assert_eq!(root.take_launched(), ALL_RELAYED);

    let program = fs::File::options().write(true).open(original.path()).unwrap();
    let before = program.metadata().unwrap();
    std::os::unix::fs::FileExt::write_at(&program, b"changed", before.len() - 7).unwrap();
    program.set_modified(before.modified().unwrap()).unwrap();
    for relay in [first, eager_relay(cache())] {
        let error =
            Client::new(&root.through(&relay)).plan(Path::new("plan"), &[]).err().unwrap().to_string();
        assert!(error.contains("does not match any of the checksums"), "{error}");
        assert_eq!(root.take_launched(), "plan direct");
    }
}

#[test]
#[ignore = "needs OpenTofu, Terraform and providers"]
fn an_upgrade_and_provider_development_go_past_the_relay() {
    let mut root = RootModule::new("tofu", r#"resource "random_pet" "name" {}"#);
    Client::new(&root.through(&relay())).init(&["-upgrade".into()], &[]).unwrap();
    assert_eq!(root.take_launched(), "init direct");
    root.env.push((REATTACH.into(), "{}".into()));
    plan(&root.through(&relay())).unwrap();
    assert_eq!(root.take_launched(), "init direct, state direct, plan direct, show direct");
}
