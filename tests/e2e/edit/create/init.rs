//! `terrace init`

use crate::analysis::check::backend;
use crate::sandbox::Sandbox;

#[test]
fn each_layout_gives_a_stack_that_passes_the_check() {
    for (kind, provider) in
        [("local", None), ("s3", Some("aws")), ("gcs", Some("google")), ("azurerm", Some("features {"))]
    {
        let repo = Sandbox::new(&[]);
        let said = repo.terrace(&format!("init --backend {kind}")).stderr;
        repo.sh(said.split_once("Next: ").unwrap().1);
        repo.branch_off();
        assert_eq!(repo.sh("terrace fmt --check; terrace check --strict"), "No findings\n");
        let code = repo.sh("terrace run -- sh -c 'cat *.tf'");
        assert!(
            code.contains(&format!("backend \"{kind}\""))
                && provider.map_or(!code.contains("provider"), |word| code.contains(word)),
            "{code}"
        );
        repo.terrace("init --backend s3").refused(&["has stacks already"]);
    }
}

#[test]
fn a_layout_needs_no_git_and_adds_to_a_gitignore() {
    for (present, start) in [
        ("mine", "mine\n.terraform/\n"),
        ("\u{feff}mine\r\n.terraform/\r\n", "\u{feff}mine\r\n.terraform/\r\n.tfstate/\r\n"),
    ] {
        let repo = Sandbox::without_git();
        repo.write(".gitignore", present);
        assert!(repo.terrace("init --backend local").ok().starts_with("Added to .gitignore\n"));
        assert!(repo.read(".gitignore").starts_with(start));
        assert_eq!(repo.sh("terrace create stacks/a > /dev/null; terrace list"), "stacks/a\n");
        repo.sh("git init -q; git check-ignore .tfstate/a stacks/a/terraform.tfstate");
    }
}

#[test]
#[ignore = "needs OpenTofu"]
fn a_new_layout_applies_offline_and_keeps_its_state_through_a_move() {
    let repo = Sandbox::new(&[]);
    repo.sh("terrace init --backend local; terrace create stacks/dev/network");
    repo.write("stacks/dev/network/main.tf", "resource \"terraform_data\" \"x\" {}\n");
    repo.commit();
    repo.sh("terrace run -- sh -c 'tofu init && tofu apply -auto-approve'; terrace move stacks/dev/network stacks/net");
    repo.commit();
    repo.sh("terrace check --strict; terrace run -- sh -c 'tofu init -reconfigure && tofu plan -detailed-exitcode'");
}

/// The code of a root module whose state is at `key` in an S3 bucket.
fn root(key: &str) -> String {
    backend("s3", &format!("bucket = \"b\"; key = \"{key}\"")) + "variable \"size\" {}\n"
}

#[test]
fn adopting_proposes_deployments_from_the_files_that_are_there() {
    let by_workspace = root("db")
        + "locals {\n sizes = { dev = 1, prod = 2 }\n size = local.sizes[terraform.workspace]\n}\n";
    let repo = Sandbox::new(&[
        ("apps/api/main.tf", &root("api")),
        ("apps/web/main.tf", &root("web")),
        ("apps/dns/main.tf", &root("dns")),
        ("db/main.tf", &by_workspace),
        ("net/main.tf", &backend("s3", "bucket = \"b\"")),
        ("open/main.tf", &(root("open") + "locals {\n big = terraform.workspace == \"live\"\n}\n")),
        ("templates/x/main.tf", &root("x")),
    ]);
    let files =
        "vars/dev/api vars/dev/web vars/dev/common vars/prod/web vars/prod/gone net/envs/dev net/envs/prod";
    for file in files.split(' ') {
        repo.write(&format!("{file}.tfvars"), "size = 1\n");
    }
    for name in ["dev", "prod"] {
        repo.write(&format!("net/backend-{name}.hcl"), format!("key = \"{name}\"\n"));
    }
    repo.branch_off();
    let dry = repo.terrace("init --adopt --exclude templates --dry-run");
    assert_eq!(repo.sh("git status --porcelain"), "");
    let output = repo.terrace("init --adopt --exclude templates");
    assert!(dry.stdout.ends_with(&repo.read("terrace.hcl")), "{dry}");
    for said in ["/vars/prod/gone.tfvars", "/open", "\"live\"", "a wrong name means an empty state"] {
        assert!(output.stderr.contains(said), "{output}");
    }
    assert_eq!(repo.sh("git status --porcelain | grep -v stack.tm.hcl"), "?? terrace.hcl\n");
    repo.commit();
    insta::assert_snapshot!(repo.sh("terrace run --quiet -- sh -c 'echo ${PWD##*/} $TERRACE_DEPLOYMENT/$TF_WORKSPACE $TF_CLI_ARGS_init' | sort"), @r"
    api dev/ '-var-file=../../vars/dev/common.tfvars' '-var-file=../../vars/dev/api.tfvars'
    db dev/dev
    db prod/prod
    dns /
    net dev/ '-var-file=envs/dev.tfvars' '-backend-config=backend-dev.hcl'
    net prod/ '-var-file=envs/prod.tfvars' '-backend-config=backend-prod.hcl'
    open /
    web dev/dev '-var-file=../../vars/dev/common.tfvars' '-var-file=../../vars/dev/web.tfvars'
    web prod/prod '-var-file=../../vars/prod/web.tfvars'
    ");
    assert_eq!(repo.terrace("check --strict").ok(), "No findings\n");
    assert_eq!(repo.terrace("init --adopt --exclude templates").ok(), "");
    repo.write("vars/prod/web.tfvars", "size = 2\n");
    assert_eq!(repo.terrace("list --changed -B HEAD --deployments").ok(), "apps/web@prod\n");
}

/// The flags and the workspace of each deployment after adoption, and what `terrace.hcl` asks.
fn adopted(files: &[(&str, &str)]) -> String {
    let repo = Sandbox::new(files);
    repo.terrace("init --adopt").ok();
    repo.commit();
    let show = "echo ${PWD#$ROOT/}@$TERRACE_DEPLOYMENT $TF_WORKSPACE $TF_CLI_ARGS_init";
    repo.sh(&format!(
        "ROOT=$(pwd -P) terrace run --quiet -- sh -c '{show}' | sort; grep QUESTION terrace.hcl || true"
    ))
}

#[test]
fn backend_files_part_the_states_without_workspaces() {
    let code = backend("s3", "") + "locals {\n  suffix = terraform.workspace\n}\n";
    let settings = |key: &str| format!("bucket = \"b\"\nkey = \"{key}\"\n");
    insta::assert_snapshot!(adopted(&[
        ("app/main.tf", &code),
        ("app/dev.s3.tfbackend", &settings("dev")),
        ("app/shared.s3.tfbackend", &settings("shared")),
        ("vpc/main.tf", &code),
        ("vpc/prod.blue.backend", &settings("blue")),
        ("vpc/prod.green.backend", &settings("green")),
    ]), @r"
    app@dev '-backend-config=dev.s3.tfbackend'
    app@shared '-backend-config=shared.s3.tfbackend'
    vpc@prod-blue '-backend-config=prod.blue.backend'
    vpc@prod-green '-backend-config=prod.green.backend'
    ");
}

#[test]
fn the_configuration_of_an_account_goes_to_its_own_stacks() {
    let code = |key: &str| backend("s3", &format!("key = \"{key}\"")) + "variable \"account\" {}\n";
    insta::assert_snapshot!(adopted(&[
        ("apps/config/account.tfvars", "account = 1\n"),
        ("apps/config/backend.tfvars", "bucket = \"apps\"\n"),
        ("apps/eu/network/main.tf", &code("network")),
        ("network/config/account.tfvars", "account = 2\n"),
        ("network/config/backend.tfvars", "bucket = \"network\"\n"),
        ("network/hub/main.tf", &code("hub")),
    ]), @r"
    apps/eu/network@apps '-var-file=../../config/account.tfvars' '-backend-config=../../config/backend.tfvars'
    network/hub@network '-var-file=../config/account.tfvars' '-backend-config=../config/backend.tfvars'
    ");
}

#[test]
fn what_only_a_command_line_tells_is_a_question_and_a_scaffold_gives_nothing() {
    let code = backend("azurerm", "container_name = \"c\"") + "variable \"size\" {}\n";
    insta::assert_snapshot!(adopted(&[
        ("app/main.tf", &code),
        ("app/config/test.tfvars", "size = 1\n"),
        ("app/config/prod.tfvars", "size = 2\n"),
        ("templates/service/main.tf", &code),
        ("templates/vars/qa.tfvars", "size = 0\n"),
    ]), @r"
    app@
    # QUESTION: where do these stacks keep their state? Their backend lacks `storage_account_name`, `key`
    ");
}

#[test]
fn a_downloaded_module_and_a_locked_file_are_no_findings() {
    let repo = Sandbox::new(&[
        ("a/main.tf", &(root("a") + "module \"m\" {\n  source = \"./vendor/m\"\n}\n")),
        ("a/.gitignore", "vendor/\n"),
    ]);
    repo.write("a/terraform.tfvars", b"\0GITCRYPT\0\xd0\xff");
    repo.terrace("init --adopt").ok();
    repo.branch_off();
    assert_eq!(repo.terrace("check").ok(), "No findings\n");
    assert!(!repo.terrace("list --affected-by a/main.tf").stderr.contains("does not exist"));
}

#[test]
fn adopting_nothing_is_an_error() {
    Sandbox::new(&[("m/main.tf", "variable \"v\" {}\n")])
        .terrace("init --adopt")
        .refused(&["no root module"]);
}

#[test]
fn a_directory_with_only_a_local_state_is_not_passed_over_in_silence() {
    let code = "resource \"terraform_data\" \"a\" {}\n";
    let repo = Sandbox::new(&[
        (".gitignore", "*.tfstate\n"),
        ("a/main.tf", "provider \"aws\" {}\n"),
        ("b/main.tf", code),
        ("b/terraform.tfstate", "{}"),
        ("module/main.tf", code),
    ]);
    let adopted = repo.terrace("init --adopt");
    assert_eq!(adopted.stderr.matches("is not made a stack").count(), 1, "{adopted}");
    assert!(adopted.stderr.contains("`terrace create /b`"), "{adopted}");
    assert_eq!(repo.sh("terrace create /b > /dev/null; terrace list"), "a\nb\n");
}
