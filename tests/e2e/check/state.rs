//! The rules about backends, and the warning in `generate`.

use super::{accounts, assert_clean, backend, branched, findings, stack};
use crate::sandbox::{STACK, Sandbox};

#[test]
fn a_stack_in_another_account_has_moved_its_state() {
    let repo = accounts(&[]);
    repo.sh("git mv aws/dev/a aws/dev/renamed");
    assert_clean(&repo);
    repo.sh("git mv aws/dev/renamed aws/prod/a; terrace generate");
    repo.commit();
    insta::assert_snapshot!(repo.terrace("check"), @r#"
    exit: 1
    --- stdout
    error: [state-moved] the backend's location differs from the base commit's
     --> aws/prod/a/backend.tf:4:3
      |
    4 |   backend "s3" {
      |   ^^^^^^^^^^^^^^
      |
      = note: /aws/prod/a (then /aws/dev/a)
              old: s3 (bucket = "state-111", key = "a.tfstate")
              new: s3 (bucket = "state-222", key = "a.tfstate")
      = note: in stack /aws/prod/a
      = hint: undo the change, or move the state with `terraform init -migrate-state` and pass `--allow state-moved`

    1 error, 0 warnings
    "#);
    assert!(
        repo.terrace("check --strict --allow state-moved")
            .ok()
            .ends_with("0 errors, 0 warnings, 1 allowed\n")
    );
    repo.terrace("check -B HEAD").ok();
}

#[test]
fn one_wrong_account_id_is_one_finding() {
    let repo = accounts(&[]);
    repo.sh("sed -i.bak s/111/119/ aws/dev/account.tm");
    repo.terrace("generate").ok();
    assert_eq!(findings(&repo), ["state-moved aws/dev/a/backend.tf:4 /aws/dev/a /aws/dev/b"]);
}

#[test]
fn a_new_id_is_matched_by_path_and_seen_before_generate() {
    let repo = accounts(&[]);
    repo.write("aws/dev/a/stack.tm", stack("id = \"new\""));
    assert_eq!(
        findings(&repo),
        ["state-moved aws/dev/a/backend.tf:4 /aws/dev/a", "stale-code aws/dev/a/backend.tf:6 /aws/dev/a"]
    );
}

#[test]
fn a_stack_that_leaves_its_template_loses_its_backend() {
    let repo = accounts(&[]);
    repo.sh("git mv aws/dev/a a");
    repo.terrace("generate").ok();
    assert_eq!(findings(&repo), ["state-moved a/stack.tm:1 /a"]);
}

#[test]
fn a_setting_that_keeps_the_location_is_no_finding() {
    let repo = accounts(&[]);
    repo.write("aws/backend.tm", super::BACKEND.replace("key    =", "use_lockfile = true\nkey ="));
    assert_eq!(repo.terrace("generate").stderr, "");
    assert_clean(&repo);
}

#[test]
fn each_backend_has_its_own_location_keys() {
    let cases = [
        ("gcs", r#"bucket = "b"; prefix = "p""#, r#"bucket = "b"; prefix = "p/"; credentials = "c""#, false),
        ("gcs", r#"bucket = "b"; prefix = "q""#, r#"bucket = "b"; prefix = "r""#, true),
        ("azurerm", r#"key = "k""#, r#"key = "k"; use_oidc = true"#, false),
        ("azurerm", r#"container_name = "a""#, r#"container_name = "b""#, true),
        ("s3", r#"endpoint = "https://e""#, r#"endpoints = { s3 = "https://e" }"#, false),
        ("pg", r#"conn_str = "postgres://u:old@h/d""#, r#"conn_str = "postgres://u:new@h/d""#, false),
        ("local", r#"path = "terraform.tfstate""#, r#"path = "./terraform.tfstate""#, false),
        ("unheard", "a = 1; b = 2", "b = 2; a = 1", false),
        ("unheard", r#"a = 1; token = "hush""#, r#"a = 2; token = "hush""#, true),
    ];
    let repo = Sandbox::new(&[]);
    for (index, (kind, old, ..)) in cases.iter().enumerate() {
        repo.write(&format!("{index}/stack.tm"), STACK);
        repo.write(&format!("{index}/main.tf"), backend(kind, old));
    }
    repo.branch_off();
    let mut expected = Vec::new();
    for (index, (kind, _, new, has_moved)) in cases.iter().enumerate() {
        repo.write(&format!("{index}/main.tf"), backend(kind, new));
        expected.extend(has_moved.then(|| format!("state-moved {index}/main.tf:2 /{index}")));
    }
    assert_eq!(findings(&repo), expected);
    assert!(repo.terrace("check").stdout.contains("token = (hidden)"));
}

#[test]
fn generated_code_that_git_ignores_is_compared_too() {
    let repo = accounts(&[(".gitignore", "backend.tf\n")]);
    repo.write("README", "");
    assert_clean(&repo);
    repo.sh("sed -i.bak s/222/229/ aws/prod/account.tm; terrace generate");
    assert_eq!(findings(&repo), ["state-moved aws/prod/c/backend.tf:4 /aws/prod/c"]);
}

#[test]
fn a_first_backend_moves_state_only_if_there_is_some() {
    let repo = branched(&[("s/stack.tm", STACK)]);
    repo.write("s/main.tf", backend("s3", "bucket = \"b\""));
    assert_clean(&repo);
    repo.write("s/terraform.tfstate", "{}");
    assert_eq!(findings(&repo), ["state-moved s/main.tf:2 /s"]);
}

#[test]
fn edits_on_the_default_branch_are_compared_with_its_tip() {
    let repo = accounts(&[]);
    repo.sh("git switch -q main; git mv aws/dev/a aws/prod/a; terrace generate");
    repo.terrace("check").refused(&["state-moved"]);
}

#[test]
fn a_copied_stack_shares_its_state() {
    let repo = accounts(&[]);
    repo.sh("cp -r aws/dev/a aws/dev/copy");
    assert!(repo.terrace("generate").stderr.contains("have the same id"));
    insta::assert_snapshot!(repo.terrace("check"), @r#"
    exit: 1
    --- stdout
    error: [state-shared] /aws/dev/copy has the same id as /aws/dev/a
     --> aws/dev/copy/stack.tm:2:8
      |
    2 |   id = "a"
      |        ^^^
      |
     ::: aws/dev/a/stack.tm:2:8
      |
    2 |   id = "a"
      |        --- the other one
      |
      = note: both keep their state in s3 (bucket = "state-111", key = "a.tfstate")
      = note: in 2 stacks: /aws/dev/a, /aws/dev/copy
      = hint: remove the copy's id and run `terrace create --ensure-stack-ids`; `terrace clone` copies safely

    1 error, 0 warnings
    "#);
    repo.write("aws/dev/copy/stack.tm", stack("id = \"copy\""));
    repo.terrace("generate").ok();
    assert_clean(&repo);
}

#[test]
fn only_a_whole_location_can_be_shared() {
    let workspace =
        "terramate {\n config {\n run {\n env {\n TF_WORKSPACE = terramate.stack.name\n }\n }\n }\n}\n";
    let repo = Sandbox::new(&[("workspaces/env.tm", workspace)]);
    for (dir, code) in [
        ("partial", backend("s3", "bucket = \"b\"")),
        ("variable", backend("s3", "bucket = \"b\"; key = var.key")),
        ("own-file", backend("local", "path = \"state\"")),
        ("workspaces", backend("s3", "bucket = \"b\"; key = \"w\"")),
        ("same", backend("s3", "bucket = \"b\"; key = \"k\"")),
        ("one-file", backend("local", "path = \"../state\"")),
    ] {
        for name in ["x", "y"] {
            repo.write(&format!("{dir}/{name}/stack.tm"), STACK);
            repo.write(&format!("{dir}/{name}/main.tf"), &code);
        }
    }
    assert_eq!(
        findings(&repo),
        [
            "state-shared one-file/y/main.tf:2 /one-file/x /one-file/y",
            "state-shared same/y/main.tf:2 /same/x /same/y"
        ]
    );
}

#[test]
fn a_hand_written_backend_beside_a_generated_one() {
    let repo = accounts(&[("aws/dev/b/local_override.tf", &backend("local", "path = \"s\""))]);
    repo.write(
        "aws/dev/a/main.tf",
        "# backend \"s3\" {}\ndata \"terraform_remote_state\" \"b\" {\n  backend = \"s3\"\n}\n",
    );
    assert_clean(&repo);
    repo.write("aws/dev/a/main.tf", backend("s3", "bucket = \"old\"; key = \"k\""));
    insta::assert_snapshot!(repo.terrace("check"), @r#"
    exit: 1
    --- stdout
    error: [duplicate-backend] this backend stands beside a generated one
     --> aws/dev/a/main.tf:2:3
      |
    2 |   backend "s3" {
      |   ^^^^^^^^^^^^^^
      |
     ::: aws/dev/a/backend.tf:4:3
      |
    4 |   backend "s3" {
      |   -------------- the other one
      |
      = note: this:  s3 (bucket = "old", key = "k")
              other: s3 (bucket = "state-111", key = "a.tfstate")
      = note: in stack /aws/dev/a
      = hint: remove this block, and move the state if the locations differ; or give the template a `condition`

    1 error, 0 warnings
    "#);
}

#[test]
fn a_backend_outside_any_stack() {
    let code = backend("s3", "bucket = \"b\"");
    let repo = branched(&[
        ("s/stack.tm", STACK),
        ("s/main.tf", "module \"m\" {\n  source = \"../called\"\n}\n"),
        ("called/main.tf", &code),
        ("skipped/.tmskip", ""),
        ("skipped/main.tf", &code),
        ("module/main.tf", "terraform {\n  required_version = \"1\"\n}\n"),
    ]);
    assert_clean(&repo);
    repo.write("legacy/main.tf.json", r#"{"terraform": {"backend": {"s3": {"bucket": "b"}}}}"#);
    assert_eq!(findings(&repo), ["unmanaged-root legacy/main.tf.json:1"]);
}

#[test]
fn generate_warns_before_it_rewrites_a_location() {
    let repo = accounts(&[]);
    repo.sh("sed -i.bak s/111/119/ aws/dev/account.tm");
    insta::assert_snapshot!(repo.terrace("generate").stderr, @r#"
    warning: the backend's location changes in /aws/dev/a and 1 more
     --> aws/backend.tm:1:14
      |
    1 | generate_hcl "backend.tf" {
      |              ^^^^^^^^^^^^
      |
      = note: old: s3 (bucket = "state-111", key = "a.tfstate")
      = note: new: s3 (bucket = "state-119", key = "a.tfstate")
      = hint: move the state before the next plan, or undo the change; `terrace check` lists every stack
    "#);
    assert_eq!(repo.terrace("generate").stderr, "");
    repo.write("aws/backend.tm", super::BACKEND.replace("backend.tf", "renamed.tf"));
    assert_eq!(repo.terrace("generate").stderr, "");
    repo.sh("mv aws/dev/a a");
    assert!(repo.terrace("generate").stderr.contains("new: local (path = \"terraform.tfstate\")"));
}

#[test]
fn generate_folds_many_moves_into_few_warnings() {
    let repo = accounts(&[]);
    repo.sh("for name in d e f; do terrace create aws/dev/$name; done");
    repo.write("aws/backend.tm", super::BACKEND.replace("terramate.stack.id", "tm_md5(terramate.stack.id)"));
    let warnings = repo.terrace("generate").stderr;
    assert_eq!(warnings.matches("warning:").count(), 3, "{warnings}");
    assert!(warnings.contains("/aws/dev/d and 3 more"), "{warnings}");
}
