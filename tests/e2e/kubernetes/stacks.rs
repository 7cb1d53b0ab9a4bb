//! Tests `run`, `plan` and `apply` with `--remote`.

use rustix::process::Signal;

use super::cluster::{MODULE, Team, eventually};
use super::process::{Client, Gate};
use crate::sandbox::{STACK, Sandbox};

fn stack(id: &str, rest: &str) -> String {
    format!("stack {{\n  id = \"{id}\"\n{rest}}}\n")
}

#[test]
fn no_stack_runs_if_one_could_start_from_empty_state() {
    let repo = Sandbox::new(&[
        ("fine/stack.tm", &stack("fine", "")),
        ("anonymous/stack.tm", STACK),
        ("local/stack.tm", &stack("local", "")),
        ("local/main.tf", "terraform {\n backend \"local\" {}\n}\n"),
    ]);
    repo.branch_off();
    let output = repo
        .terrace("run --remote -- tofu plan")
        .refused(&["/anonymous has no id", "/local has local state"]);
    assert!(!output.stderr.contains("/fine"), "{output}");
    repo.terrace("run --namespace prod -- true").refused(&["--remote"]);
}

#[test]
#[ignore = "needs a cluster"]
fn twenty_changed_stacks_each_get_a_workspace_and_a_pod() {
    let env = "terramate {\n config {\n run {\n env {\n TF_VAR_name = terramate.stack.name\n}\n}\n}\n}\n";
    let caller = "variable \"name\" {}\nvariable \"team\" {}\nmodule \"m\" {\n source = \"../../module\"\n value = \"${var.team}-${var.name}\"\n}\n";
    let team = Team::alone(
        "stacks",
        &[("root.tm", env), ("module/main.tf", ""), ("unchanged/stack.tm", &stack("unchanged", ""))],
    );
    for index in 1..=20 {
        team.write(&format!("stacks/s{index:02}/stack.tm"), stack(&format!("Stack_{index}"), ""));
        team.write(&format!("stacks/s{index:02}/main.tf"), caller);
    }
    team.branch_off();
    team.write("module/main.tf", MODULE);
    team.commit();
    team.remote("--path .. workspace new template --variables team=blue").ok();

    let plans = team
        .terrace("run --remote --changed --parallel 10 --workspace-template template -- tofu plan -no-color")
        .ok();
    for index in 1..=20 {
        assert_eq!(plans.matches(&format!("\"blue-s{index:02}\"")).count(), 1, "{plans}");
    }
    assert_eq!(team.sh("kubectl get pods -o name").lines().count(), 20);
    assert_eq!(team.sh("kubectl get workspaces -o name").lines().count(), 21);
    assert!(team.remote("--path stacks/s07 runs").ok().contains("tofu plan -no-color"));
}

#[test]
#[ignore = "needs a cluster"]
fn stacks_keep_their_order_and_pass_on_prompts_and_interrupts() {
    let gate = Gate::open();
    let team = Team::new(
        "order",
        &[
            ("a/stack.tm", &stack("a", "  after = [\"/b\"]\n")),
            ("a/main.tf", &gate.module()),
            ("b/stack.tm", &stack("b", "")),
            ("b/main.tf", MODULE),
            ("c/stack.tm", &stack("c", "  after = [\"/a\"]\n")),
        ],
    );
    team.branch_off();
    let mut client = Client::on_terminal(&team, "run --remote -- tofu apply -no-color");
    client.expect("Enter a value");
    client.press("yes\n");
    client.expect("triggers_replace");
    client.press("yes\n");
    let _held = gate.hold("first");
    client.signal(Signal::INT);
    let output = client.ends_with(1);
    assert!(output.contains("Apply complete") && output.contains("Gracefully shutting down"), "{output}");
    team.remote("workspace show c").refused(&["there is no workspace"]);
}

const DEPLOYMENTS: &str = r#"
deployment "staging" {
  var_files = ["/it's vars/staging.tfvars"]
  backend_config = terramate.stack.name == "own" ? ["secret_suffix=own-staging"] : []
}
deployment "production" {
  var_files = ["/it's vars/production.tfvars"]
  workspace = terramate.stack.name == "own" ? null : "production"
  backend_config = terramate.stack.name == "own" ? ["secret_suffix=own-production"] : []
}
"#;

#[test]
#[ignore = "needs a cluster"]
fn each_deployment_has_its_own_workspace_state_and_variables() {
    let backend = "terraform {\n backend \"kubernetes\" {\n namespace = \"deployments\"\n in_cluster_config = true\n}\n}\n";
    let team = Team::new(
        "deployments",
        &[
            ("terrace.hcl", DEPLOYMENTS),
            ("it's vars/staging.tfvars", "value = \"small\""),
            ("it's vars/production.tfvars", "value = \"large\""),
            ("added/stack.tm", &stack("added", "")),
            ("added/main.tf", MODULE),
            ("own/stack.tm", &stack("own", "")),
            ("own/main.tf", &format!("{MODULE}{backend}")),
        ],
    );
    team.branch_off();
    team.terrace("run --remote --parallel 4 -- tofu apply -auto-approve").ok();
    assert_eq!(team.sh("kubectl get workspaces -o name").lines().count(), 4);
    for (name, value) in [("staging", "small"), ("production", "large")] {
        let outputs = team.terrace(&format!("run --remote --deployment {name} -- tofu output value"));
        assert!(
            outputs.stderr.contains(&format!("/own@{name}: Using the workspace deployments/{name}-own-")),
            "{outputs}"
        );
        assert_eq!(outputs.ok(), format!("\"{value}\"\n").repeat(2));
    }
    // The deployment without a workspace has the state that the stack has by itself.
    assert_eq!(team.remote("--path added output -- -raw value").ok(), "small");
}

#[test]
fn code_that_asks_for_its_workspace_needs_a_backend() {
    let repo = Sandbox::new(&[
        ("terrace.hcl", "deployment \"production\" { workspace = \"production\" }"),
        ("app/stack.tm", &stack("app", "")),
        ("app/main.tf", "module \"m\" { source = \"../module\" }"),
        ("module/main.tf", "output \"name\" { value = \"app-${terraform.workspace}\" }"),
    ]);
    repo.branch_off();
    repo.terrace("run --remote -- tofu plan").refused(&["/module uses `terraform.workspace`"]);
}

#[test]
#[ignore = "needs a cluster"]
fn a_review_is_planned_and_applied_in_pods() {
    let code = |value: &str| format!("resource \"terraform_data\" \"x\" {{\n input = \"{value}\"\n}}\n");
    let team = Team::new(
        "review",
        &[
            ("a/stack.tm", &stack("a", "")),
            ("a/main.tf", &code("one")),
            ("b/stack.tm", &stack("b", "")),
            ("b/main.tf", &code("two")),
        ],
    );
    team.branch_off();
    let review = team.terrace("plan --remote -j 2 --out ../plans").ok();
    assert!(review.contains("\"one\"") && review.contains("Changes: 2 to create"), "{review}");
    assert!(team.terrace("apply --remote -j 2 ../plans").ok().contains("Stacks: 2 applied"));
    assert_eq!(team.sh("terrace list --pending; find . -name '*.tfstate' -o -name '*.tfplan'"), "");

    team.sh("git rm -qr b; git commit -qm gone");
    // Here both states are empty, so `a` would be built again and `b` forgotten.
    let local = team.terrace("plan --out ../local").to_string();
    assert_eq!(local.matches("it was applied with `--remote`").count(), 2, "{local}");
    team.terrace("apply ../local --allow-destroy").refused(&["failed"]);

    let review = team.terrace("plan --remote -j 2 --out ../plans").ok();
    assert!(review.contains("1 unchanged") && review.contains("Changes: 1 to delete"), "{review}");
    team.terrace("apply ../plans --allow-destroy").refused(&["--remote"]);
    assert!(team.terrace("apply --remote ../plans --allow-destroy").ok().contains("1 destroyed"));
}

#[test]
#[ignore = "needs a cluster"]
fn a_chain_is_previewed_in_pods_and_applied_at_once() {
    let backend = |name: &str| {
        format!("secret_suffix = \"{name}\"\n namespace = \"chain\"\n in_cluster_config = true\n")
    };
    let network = format!(
        "terraform {{\n backend \"kubernetes\" {{\n {} }}\n}}\n\
         resource terraform_data it {{}}\noutput id {{ value = terraform_data.it.id }}\noutput zone {{ value = \"north\" }}\n\
         output password {{\n value = \"opensesame\"\n sensitive = true\n}}\n",
        backend("network")
    );
    let app = format!(
        "data terraform_remote_state network {{\n backend = \"kubernetes\"\n config = {{\n {} }}\n}}\n\
         locals {{ read = data.terraform_remote_state.network.outputs }}\n\
         resource terraform_data it {{ triggers_replace = [local.read.id, local.read.zone, local.read.password] }}\n",
        backend("network")
    );
    let team = Team::new(
        "chain",
        &[
            (".gitignore", ".terraform*\n"),
            ("network/stack.tm", &stack("network", "")),
            ("network/main.tf", &network),
            ("app/stack.tm", &stack("app", "")),
            ("app/main.tf", &app),
        ],
    );
    team.branch_off();
    let review = team.terrace("plan --remote --out ../plans");
    assert!(!review.to_string().contains("opensesame"), "{review}");
    assert!(review.stdout.contains("2 to create") && !review.stdout.contains("deferred"), "{review}");
    assert_eq!(team.sh("git status --porcelain"), "");
    eventually("the uploads are gone", || team.sh("kubectl get uploads -o name").is_empty());
    assert!(
        !team
            .sh("kubectl get runs,pods -o yaml; kubectl logs -l terrace.dev/workspace=app --tail -1")
            .contains("opensesame")
    );

    assert!(team.terrace("apply --remote ../plans").ok().contains("2 applied"));
    assert_eq!(team.terrace("list --pending").ok(), "");
}

#[test]
#[ignore = "needs a cluster"]
fn an_apply_in_a_pod_is_interrupted_at_its_timeout_and_keeps_its_state() {
    let gate = Gate::open();
    let team = Team::new(
        "timeout",
        &[
            (".gitignore", ".terraform*\n"),
            ("terrace.hcl", "terraform {\n timeout = \"75s\"\n}\n"),
            ("a/stack.tm", &stack("a", "")),
            ("a/main.tf", &gate.module()),
        ],
    );
    team.branch_off();
    team.terrace("plan --remote --out ../plans").ok();
    let applying = Client::start(&team, "apply --remote ../plans");
    let _held = gate.hold("first");
    assert!(applying.ends_with(1).contains("timeout of 1m 15s"));
    eventually("the state has the resource", || team.workspace("a")["status"]["state"]["resources"] == 1);
    assert!(team.terrace("status").stdout.contains("failed"));
}
