//! What `move` and `clone` rewrite or refuse, since it would otherwise go wrong in silence.

use super::fingerprint;
use crate::analysis::check::backend;
use crate::sandbox::{STACK, Sandbox};

/// A template that applies only to the stacks whose paths match `pattern`.
fn filtered(pattern: &str) -> String {
    format!(
        "generate_hcl \"g.tf\" {{\n stack_filter {{\n project_paths = [\"{pattern}\"]\n }}\n content {{\n x = 1\n }}\n}}\n"
    )
}

#[test]
fn a_computed_path_stops_a_move_until_its_file_is_named() {
    let code = "locals {\n up = \"..\"\n users = fileset(\"${local.up}/users\", \"*\")\n}\n";
    let repo = Sandbox::new(&[("a/stack.tm", STACK), ("a/main.tf", code), ("users/ann", "")]);
    let before = fingerprint(&repo);
    for command in ["move a team/a", "move a team/a --dry-run", "clone a team/a"] {
        repo.terrace(command).refused(&["main.tf:3", "`--allow-stale-paths /a/main.tf`"]);
    }
    repo.terrace("move a team/a --allow-stale-paths a/stack.tm").refused(&[]);
    assert_eq!(fingerprint(&repo), before);
    repo.sh("terrace move a b; terrace move b team/a --allow-stale-paths b/main.tf");
}

#[test]
fn a_stack_filter_follows_the_stack_or_stops_the_move() {
    let repo = Sandbox::new(&[("g.tm", &filtered("/apps/web")), ("apps/web/stack.tm", STACK)]);
    repo.sh("terrace generate; terrace move apps/web apps/site; test -f apps/site/g.tf");
    assert_eq!(repo.read("g.tm"), filtered("/apps/site"));
    repo.terrace("clone apps/site apps/copy").refused(&["g.tm:1", "stack_filter"]);
    for pattern in ["site", "/apps/s*", "/apps/**"] {
        repo.write("g.tm", filtered(pattern));
        repo.terrace("move apps/site other/web").refused(&["g.tm:1", "stack_filter"]);
    }
    repo.sh("terrace clone apps/site other/copy; terrace move apps/site apps/web; test -f apps/web/g.tf");
}

#[test]
fn a_stack_keeps_its_deployments() {
    let block =
        |stacks: &str, more: &str| format!("deployment \"prod\" {{\n stacks = [\"{stacks}\"]\n {more}\n}}\n");
    let repo =
        Sandbox::new(&[("apps/web/stack.tm", STACK), ("vars/web.tfvars", ""), ("vars/shop.tfvars", "")]);
    repo.write("terrace.hcl", block("/apps/web", "var_files = [\"/vars/web.tfvars\"]"));
    repo.terrace("clone apps/web apps/copy").refused(&["would be in none"]);
    repo.sh("terrace move apps/web apps/site; terrace move vars values");
    assert_eq!(repo.read("terrace.hcl"), block("/apps/site", "var_files = [\"/values/web.tfvars\"]"));
    repo.terrace("move apps/site apps/web").ok();
    for (more, destination) in [
        ("", "other/web"),
        ("workspace = terramate.stack.name", "apps/shop"),
        ("backend_config = { key = terramate.stack.name }", "apps/shop"),
        ("var_files = [\"/values/${terramate.stack.name}.tfvars\"]", "apps/shop"),
        ("var_files = [\"/values/${terramate.stack.name}.tfvars\"]", "apps/none"),
    ] {
        repo.write("terrace.hcl", block("/apps/*", more));
        repo.terrace(&format!("move apps/web {destination}")).refused(&["terrace.hcl:"]);
    }
    assert_eq!(repo.terrace("list --deployments").ok(), "apps/web@prod\n");
}

#[test]
fn a_copy_never_reads_the_state_of_an_original_that_was_copied_too() {
    let keyed = "generate_hcl \"backend.tf\" {\n content {\n".to_owned()
        + &backend("s3", "bucket = \"b\"; key = terramate.stack.path.relative")
        + "}\n}\n";
    let read = "data \"terraform_remote_state\" \"net\" {\n backend = \"s3\"\n config = { bucket = \"b\", key = \"prod/net\" }\n}\n";
    let repo = Sandbox::new(&[
        ("backend.tm", &keyed),
        ("prod/net/stack.tm", STACK),
        ("prod/app/stack.tm", STACK),
        ("prod/app/main.tf", read),
    ]);
    repo.terrace("generate").ok();
    repo.terrace("clone prod qa").refused(&["qa/app/main.tf:1", "the original, /prod/net"]);
    repo.terrace("clone prod/app prod/other").ok();
}

#[test]
fn a_file_that_git_ignored_is_never_exposed() {
    let repo = Sandbox::new(&[
        (".gitignore", "/prod/secret.auto.tfvars\n.terraform/\n"),
        ("prod/stack.tm", STACK),
        ("prod/.gitignore", "/own-secret\n"),
        ("prod/own-secret", ""),
        ("prod/.terraform/cache/secret", ""),
        ("prod/secret.auto.tfvars", ""),
    ]);
    let refusal = repo.terrace("move prod live").refused(&["/live/secret.auto.tfvars", ".gitignore"]);
    assert!(!refusal.stderr.contains("own-secret") && !refusal.stderr.contains("cache"), "{refusal}");
    assert!(repo.terrace("clone prod qa").stderr.contains("/prod/secret.auto.tfvars"));
    assert_eq!(repo.sh("LC_ALL=C ls -A qa"), ".gitignore\nstack.tm\n");
    repo.sh("echo /live/secret.auto.tfvars >> .gitignore; terrace move prod live; test -f live/secret.auto.tfvars");
    assert!(!repo.sh("git add --all --dry-run").contains("secret"));
    repo.sh("echo '/live*' >> .gitignore; terrace clone live live2; test -f live2/stack.tm");
    repo.terrace("clone live open").refused(&["/open/secret.auto.tfvars"]);
}
