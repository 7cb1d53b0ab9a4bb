//! `terrace init`

use crate::check::backend;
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
    files.split(' ').for_each(|file| repo.write(&format!("{file}.tfvars"), "size = 1\n"));
    ["dev", "prod"]
        .iter()
        .for_each(|name| repo.write(&format!("net/backend-{name}.hcl"), format!("key = \"{name}\"\n")));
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
    net dev/ '-var-file=../vars/dev/common.tfvars' '-var-file=envs/dev.tfvars' '-backend-config=backend-dev.hcl'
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
