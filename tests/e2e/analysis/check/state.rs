//! Tests the rules about backends, and the warning of `generate` that a state's location changes.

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
      = hint: undo the change, or move the state with `init -migrate-state` and commit a file .state-moved in the stack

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
        if *has_moved {
            expected.push(format!("state-moved {index}/main.tf:2 /{index}"));
        }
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
        "# backend \"s3\" {}\ndata \"terraform_remote_state\" \"b\" {\n  backend = \"s3\"\n  config = { bucket = \"other\" }\n}\n",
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
      = hint: undo the change, or commit a `.state-moved` file in the stack, so that `apply` moves the state; `terrace check` lists every stack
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

/// Configuration that has `line` in `run.env`.
fn env(line: &str) -> String {
    format!("terramate {{\n config {{\n run {{\n env {{\n {line}\n }}\n }}\n }}\n}}\n")
}

#[test]
fn a_marker_approves_one_move_of_one_stack() {
    let repo = accounts(&[]);
    repo.sh("sed -i.bak s/111/119/ aws/dev/account.tm; terrace generate; echo 'new account' > aws/dev/a/.state-moved");
    assert_eq!(findings(&repo), ["state-moved aws/dev/b/backend.tf:4 /aws/dev/b"]);
    repo.commit();
    repo.sh("git mv aws/dev/a aws/prod/a; terrace generate");
    repo.terrace("check -B HEAD").refused(&["state-moved"]);
}

#[test]
fn the_state_moves_with_the_workspace_and_the_backend_file() {
    let code = backend("s3", "bucket = \"b\"");
    let flags = env("TF_WORKSPACE = \"blue\"\n TF_CLI_ARGS_init = \"-backend-config=../s.tfbackend\"");
    let repo = branched(&[
        ("s/stack.tm", STACK),
        ("s/main.tf", &code),
        ("env.tm", &flags),
        ("s.tfbackend", "key = \"k\"\n"),
    ]);
    repo.write("s.tfbackend", "key = \"k\"\nregion = \"r\"\n");
    assert_clean(&repo);
    repo.write("s.tfbackend", "key = \"other\"\n");
    assert_eq!(findings(&repo), ["state-moved s/main.tf:2 /s"]);
    repo.sh("git checkout -q .; sed -i.bak s/blue/green/ env.tm");
    repo.terrace("check").refused(&["state-moved", "workspace \"green\""]);
}

#[test]
fn a_state_is_followed_into_a_new_stack() {
    let code = |key: &str| {
        backend("s3", &format!("bucket = \"b\"; key = \"{key}\""))
            + "module \"m\" {\n source = \"a/b/c\"\n}\n"
    };
    let repo =
        branched(&[("plain/main.tf", &code("one")), ("old/stack.tm", STACK), ("old/main.tf", &code("two"))]);
    repo.sh("echo 'stack {}' > plain/stack.tm; git mv old new");
    assert_clean(&repo);
    repo.write("new/main.tf", code("new"));
    assert!(repo.terrace("check").ok().contains("warning: [state-moved]"));
    repo.write("plain/main.tf", code("other"));
    repo.terrace("check").refused(&["error: [state-moved]", "plain/main.tf"]);
}

#[test]
fn locations_are_compared_as_their_backends_do() {
    let moves = |old: &str, new: &str| {
        let repo = branched(&[("s/stack.tm", STACK), ("s/main.tf", old)]);
        repo.write("s/main.tf", new);
        assert!(!repo.terrace("check --format json").stdout.contains("sesame"));
        !findings(&repo).is_empty()
    };
    let tagged = |tags: &str| {
        format!(
            "terraform {{\n cloud {{\n organization = \"o\"\n workspaces {{\n tags = [{tags}]\n }}\n }}\n}}\n"
        )
    };
    assert!(
        !moves(&tagged(r#""a", "b", "c""#), &tagged(r#""c", "a""#))
            && moves(&tagged(r#""a""#), &tagged(r#""b""#))
    );
    let pg = |rest: &str| backend("pg", &format!("conn_str = \"host=h {rest}\""));
    assert!(
        !moves(&pg("password='a sesame'"), &pg("password='b c'"))
            && moves(&pg("password='a sesame' dbname=a"), &pg("dbname=b"))
    );
    let labelled = |team: &str| {
        backend("kubernetes", &format!("secret_suffix = \"s\"; labels = {{ team = \"{team}\" }}"))
    };
    assert!(moves(&labelled("a"), &labelled("b")));
    let shares = |kind: &str, one: &str, other: &str| {
        let one = backend(kind, one);
        let other = backend(kind, other);
        let output = Sandbox::new(&[
            ("a/stack.tm", STACK),
            ("a/main.tf", &one),
            ("b/stack.tm", STACK),
            ("b/main.tf", &other),
        ])
        .terrace("check");
        (output.stdout.contains("state-shared"), output.code)
    };
    assert_eq!(
        shares("oss", r#"bucket = "b"; prefix = "p""#, r#"bucket = "b"; prefix = "p/""#),
        (true, Some(1))
    );
    assert_eq!(shares("gcs", r#"bucket = "b""#, r#"bucket = "b""#), (true, Some(0)));
    assert_eq!(
        shares("s3", r#"bucket = "b"; key = "k""#, r#"bucket = "b"; key = "k"; workspace_key_prefix = "p""#),
        (true, Some(0))
    );
    assert_eq!(
        shares("kubernetes", r#"secret_suffix = "s""#, r#"secret_suffix = "s"; config_path = "p""#),
        (false, Some(0))
    );
}

#[test]
fn a_clone_that_lacks_the_base_does_not_pass() {
    let repo = accounts(&[]);
    repo.commit();
    repo.sh("git push -q origin work");
    for options in ["--depth 1", "--single-branch"] {
        repo.sh(&format!("rm -rf ../ci; git clone -q {options} -b work file://$PWD/../origin ../ci"));
        // With one branch, that is taken for the default one unless the project names another.
        repo.write("../ci/git.tm", "terramate {\n config {\n git {\n default_branch = \"main\"\n }\n }\n}\n");
        repo.terrace("-C ../ci/aws/dev check").refused(&["[state-moved]", "git fetch"]);
        repo.terrace("-C ../ci check --allow state-moved").ok();
    }
}
