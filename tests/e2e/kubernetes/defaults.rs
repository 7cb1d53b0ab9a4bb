//! Tests what `terrace remote` does, with no option given, where a wrong guess would lose a state or show a secret.

use rustix::process::Signal;

use super::cluster::{BACKUPS, IMAGE, MODULE, Team, eventually, host_ip, install};
use super::process::{Client, Gate};
use crate::layers::minio::{BUCKET, Minio};
use crate::sandbox::Sandbox;

const STATE: &str =
    r#"{"version": 4, "terraform_version": "1.9.0", "serial": 7, "lineage": "a", "resources": []}"#;

/// The operator's pod with its settings, which is the same for as long as nothing replaces it.
fn operator(team: &Team) -> String {
    team.sh("kubectl -n terrace get pods -l app.kubernetes.io/name=terrace-operator \
        -o jsonpath='{.items[*].metadata.name} {.items[*].spec.containers[*].args}'")
}

fn backup_count(team: &Team) -> usize {
    serde_json::from_str::<Vec<serde_json::Value>>(&team.remote("workspace backups --json").ok())
        .unwrap()
        .len()
}

/// Puts the usual installation back, even if the test fails, since all others need it.
struct Reinstall<'a>(&'a Team);

impl Drop for Reinstall<'_> {
    fn drop(&mut self) {
        install(self.0, "--keep-runs 1h --sa-annotations team=");
    }
}

#[test]
#[ignore = "needs a cluster"]
fn installing_again_keeps_every_setting() {
    let team = Team::alone("again", &[("main.tf", MODULE)]);
    let _usual = Reinstall(&team);
    team.remote("install --keep-runs 2h --sa-annotations team=ops").ok();
    let before = operator(&team);
    assert!(before.contains("--keep-runs=7200s") && before.contains("--backups=s3://"), "{before}");
    let again = team.remote("install");
    assert!(again.stderr.contains("team=ops") && again.stderr.contains(IMAGE), "{again}");
    team.remote(&format!("install --image {IMAGE}")).ok();
    assert_eq!(operator(&team), before);

    team.remote("workspace new app").ok();
    team.remote("apply -- -auto-approve").ok();
    assert!(backup_count(&team) > 0);
    team.remote("install --no-backups").ok();
    eventually("no backup is claimed", || team.workspace("")["status"]["backup"].is_null());
}

#[test]
#[ignore = "needs a cluster"]
fn a_wrong_image_or_bucket_leaves_the_operator_as_it_is() {
    let team = Team::alone("checked", &[]);
    let before = operator(&team);
    let missing = team.remote("install --s3-bucket no-such-bucket --sa-annotations role=new");
    assert!(!missing.stderr.contains('<'), "{missing}");
    missing.refused(&["NoSuchBucket", "as it was"]);
    team.remote("install --image localhost/absent:1 --timeout 10s")
        .refused(&["localhost/absent:1 does not run"]);
    team.remote(&format!("install --image {}", super::cluster::BARE_IMAGE)).refused(&["does not run"]);
    assert_eq!(operator(&team), before);
    assert!(!team.sh("kubectl -n terrace get serviceaccount terrace -o yaml").contains("role: new"));
    assert_eq!(team.sh("kubectl -n terrace get pods -o name").lines().count(), 1);
}

#[test]
#[ignore = "needs a cluster"]
fn a_state_is_deleted_only_once_the_present_bucket_has_it() {
    let team = Team::alone("moved", &[("main.tf", MODULE)]);
    let mut second = Minio::start_on(host_ip());
    let _usual = Reinstall(&team);
    team.remote("workspace new app").ok();
    team.remote("apply -- -auto-approve").ok();
    team.await_idle();
    assert!(BACKUPS.bucket_dir().join("v1/moved/app").exists());

    team.remote(&format!("install --s3-bucket {BUCKET} --s3-endpoint http://{}", second.address)).ok();
    let copies = second.bucket_dir().join("v1/moved");
    eventually("the new bucket has the state", || copies.exists());
    second.stop();
    let applied = team.remote("apply -- -auto-approve");
    assert!(applied.stderr.contains("not backed up") && !applied.stderr.contains("retries"), "{applied}");
    team.remote("workspace delete app --force --timeout 8s").refused(&["not backed up"]);
    team.sh("kubectl get secret tfstate-default-app");

    // As an expiry rule would.
    std::fs::remove_dir_all(&copies).unwrap();
    second.resume();
    eventually("the workspace goes", || team.sh("kubectl get workspaces -o name").is_empty());
    team.remote("workspace new app").ok();
    assert!(team.remote("plan").ok().contains("No changes"));
}

#[test]
#[ignore = "needs a cluster"]
fn no_object_that_a_user_can_read_has_a_sensitive_value() {
    let main = "variable password { sensitive = true }\nvariable size {}\n\
        output length { value = nonsensitive(length(var.password)) }\n";
    let team = Team::new("hidden", &[("main.tf", main)]);
    team.remote("workspace new app --var password=opensesame").refused(&["`password` is sensitive"]);
    team.remote("workspace new app").ok();
    let planned = team.remote("plan -- -no-color -var password=opensesame -var size=large").ok();
    assert!(planned.contains("length = 10"), "{planned}");
    assert!(
        team.remote("sh -- tofu plan -no-color -var=password=opensesame -var size=1")
            .ok()
            .contains("length = 10")
    );
    team.attempt("terrace remote sh -- 'tofu plan -var password=opensesame'")
        .refused(&["`password` is sensitive"]);

    let objects = team.sh("kubectl get workspaces,runs,pods -o yaml");
    assert!(objects.contains("size=large") && !objects.contains("opensesame"), "{objects}");
}

#[test]
#[ignore = "needs a cluster"]
fn a_state_travels_only_when_it_is_named() {
    let team = Team::new("stray", &[("main.tf", MODULE), ("notes.json", "{}")]);
    for name in ["old.tfstate", "errored.tfstate", "copies/terraform.tfstate.1.backup", "pulled.json"] {
        team.write(name, STATE);
    }
    team.remote("workspace new app").ok();
    let in_pod =
        team.attempt("terrace remote sh -- \"grep -rl lineage . --exclude-dir=.terraform; ls\"").ok();
    assert!(
        in_pod.contains("notes.json") && !in_pod.contains("tfstate") && !in_pod.contains("pulled"),
        "{in_pod}"
    );
    assert_eq!(team.remote("sh -- cat pulled.json").ok(), STATE);
    team.remote("state push -- -force old.tfstate").ok();
}

#[test]
#[ignore = "needs a cluster"]
fn sibling_modules_are_uploaded_outside_git() {
    let team =
        Team::new("archive", &[("tf/modules/prod/main.tf", MODULE), ("tf/modules/vpc/main.tf", MODULE)]);
    team.sh("rm -rf .git");
    team.remote("--path tf/modules/prod workspace new prod").ok();
    team.remote("--path tf/modules/prod apply -- -auto-approve").ok();
    // It still owns its workspace when it begins to read further.
    team.write("tf/modules/prod/call.tf", "module vpc { source = \"../vpc\" }");
    assert!(
        team.remote("--path tf/modules/prod plan -- -out my.plan")
            .ok()
            .contains("module.vpc.terraform_data.it")
    );
    team.remote("--path tf/modules/prod apply -- my.plan").ok();
}

#[test]
fn outside_git_the_upload_reaches_as_far_as_the_code_does() {
    let sandbox = Sandbox::without_git();
    sandbox.write("tf/envs/prod/main.tf", "module vpc { source = \"../../vpc\" }");
    for name in ["tf/vpc/main.tf", "tf/envs/dev/main.tf", "tf/envs/prod/old.tfstate"] {
        sandbox.write(name, "");
    }
    let said = sandbox.terrace("-C tf/envs/prod remote validate -v").stderr;
    let listed = said.split("error: cannot find").next().unwrap();
    assert_eq!(listed, "upload envs/prod/main.tf\nupload vpc/main.tf\nignore envs/prod/old.tfstate\n");
}

#[test]
#[ignore = "needs a cluster"]
fn no_command_acts_on_a_state_that_the_user_may_not_mean() {
    let team = Team::new("meant", &[("a/main.tf", MODULE), ("b/main.tf", "")]);
    team.remote("--path a workspace new default").ok();
    team.attempt("TF_WORKSPACE=prod terrace remote --path a apply -- -auto-approve")
        .refused(&["`prod` is not used"]);
    team.remote("--path a apply -- -auto-approve").ok();
    team.await_idle();

    let backend = "terraform {\n backend kubernetes {\n secret_suffix = \"own\"\n namespace = \"meant\"\n in_cluster_config = true\n}\n}\n";
    team.write("a/backend.tf", backend);
    team.remote("--path a apply -- -auto-approve").refused(&["a second time"]);

    team.sh("kubectl annotate workspace default terrace.dev/root-module- terrace.dev/made-for-");
    team.remote("--path b apply -- -auto-approve").refused(&["nothing records whose", "--take-over"]);
}

#[test]
#[ignore = "needs a cluster"]
fn leaving_out_remote_neither_builds_a_stack_again_nor_forgets_one() {
    let team = Team::new(
        "omitted",
        &[
            (".gitignore", ".terraform*\n"),
            ("a/stack.tm", "stack {\n id = \"a\"\n}\n"),
            ("a/main.tf", MODULE),
            ("b/stack.tm", "stack {\n id = \"b\"\n}\n"),
            ("b/main.tf", MODULE),
        ],
    );
    team.branch_off();
    team.sh("terrace plan --remote -j 2 --pending --out ../first; terrace apply --remote -j 2 ../first");
    let resources = |stack: &str| team.workspace(stack)["status"]["state"]["resources"].clone();
    let expect_refusal = |stack: &str| {
        let planned = team.terrace("plan --pending --out ../local");
        let said = planned.refused(&[stack, "--remote"]);
        assert!(!said.stdout.contains("to create"), "{said}");
        assert_eq!(team.terrace("apply ../local --allow-destroy").code, Some(1));
        assert_eq!(team.sh("rm -rf ../local; find . -name '*.tfstate' -not -path '*/.terraform/*'"), "");
        assert!(team.terrace("status").stdout.contains(stack));
        assert_eq!([resources("a"), resources("b")], [1, 1]);
    };
    team.sh("git rm -qr b; git commit -qm removed");
    expect_refusal("/b");
    team.sh("echo '# comment' >> a/main.tf; git commit -qam edited");
    expect_refusal("/a");

    let review = team.terrace("plan --remote -j 2 --pending --out ../second");
    assert_eq!(review.stderr.matches("/a: Using the workspace").count(), 1, "{review}");
    assert!(review.ok().contains("1 to delete"));
    team.terrace("apply --remote -j 2 ../second --allow-destroy").ok();
    eventually("only the removed stack is empty", || [resources("a"), resources("b")] == [1, 0]);
    assert!(!team.terrace("status").ok().contains("/b"));
}

#[test]
#[ignore = "needs a cluster"]
fn an_apply_is_refused_before_it_starts_or_waits_for_the_one_that_is_running() {
    let gate = Gate::open();
    let team = Team::new(
        "again-apply",
        &[("a/stack.tm", "stack {\n id = \"a\"\n}\n"), ("a/main.tf", &gate.module())],
    );
    team.write(".gitignore", ".terraform*\n");
    team.branch_off();
    team.remote("workspace new a --privileged-commands apply").ok();
    team.add_user("ann", "terrace-user");
    team.terrace("plan --remote --context ann --out ../plans").ok();
    let runs = team.runs().len();
    team.terrace("apply --remote --context ann ../plans").refused(&["forbidden to ann"]);
    assert_eq!(team.runs().len(), runs);
    assert!(!team.terrace("status").stdout.contains("failed"));

    let killed = Client::start(&team, "apply --remote ../plans");
    let held = gate.hold("first");
    killed.signal(Signal::KILL);
    let second = Client::start(&team, "apply --remote ../plans");
    second.expect("Waiting for apply-");
    drop(held);
    second.ends_with(0);
    assert_eq!(team.terrace("list --pending").ok(), "");
    assert_eq!(team.workspace("a")["status"]["state"]["resources"], 1);
}
