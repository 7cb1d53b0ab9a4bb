//! Tests the rules about modules, inputs, globals, references and generated files.

use super::{accounts, assert_clean, branched, findings, stack};
use crate::sandbox::{STACK, Sandbox, generating};

fn module(source: &str) -> String {
    format!("module \"m\" {{\n  source = \"{source}\"\n}}\n")
}

#[test]
fn a_missing_module_is_one_finding_for_all_its_callers() {
    let outer = module("../modules/outer");
    let inner = module("../inner");
    let remote = module("acme/vpc/aws");
    let repo = branched(&[
        ("a/stack.tm", STACK),
        ("a/main.tf", &outer),
        ("b/stack.tm", STACK),
        ("b/main.tf", &outer),
        ("modules/outer/main.tf", &inner),
        ("modules/inner/main.tf", &remote),
    ]);
    assert_clean(&repo);
    repo.sh("git mv modules/inner modules/innner");
    insta::assert_snapshot!(repo.terrace("check"), @r#"
    exit: 1
    --- stdout
    error: [missing-module] the module /modules/inner does not exist
     --> modules/outer/main.tf:2:12
      |
    2 |   source = "../inner"
      |            ^^^^^^^^^^
      |
      = note: in 2 stacks: /a, /b
      = hint: did you mean /modules/innner?

    1 error, 0 warnings
    "#);
}

#[test]
fn an_input_needs_its_stack_its_output_and_its_order() {
    let root = "terramate {\n config {\n experiments = [\"outputs-sharing\"]\n }\n}\n\
        sharing_backend \"tf\" {\n type = terraform\n filename = \"sharing.tf\"\n command = [\"true\"]\n}\n";
    let repo = Sandbox::new(&[
        ("root.tm", root),
        ("net/stack.tm", &stack("id = \"net\"; before = [\"/middle\"]")),
        ("net/main.tf", "output \"vpc_id\" {\n  value = 1\n}\n"),
        ("middle/stack.tm", &stack("tags = [\"middle\"]")),
    ]);
    let with = |after: &str, id: &str, value: &str| {
        let input =
            format!("input \"v\" {{\n backend = \"tf\"\n from_stack_id = \"{id}\"\n value = {value}\n}}\n");
        repo.write("app/stack.tm", stack(&format!("after = [{after}]")) + &input);
        repo.terrace("generate").ok();
        repo.terrace("check")
    };
    with("\"tag:middle\"", "net", "outputs.vpc_id.value").ok();
    with("\"/net\"", "net", "tm_try(outputs.optional.value, 1)").ok();
    with("\"/net\"", "nett", "outputs.vpc_id.value")
        .refused(&["[broken-input] no stack has the id", "did you mean `net`?"]);
    with("\"/net\"", "net", "outputs.vpcid.value").refused(&["/net has no output `vpcid`", "app/stack.tm:7"]);
    with("", "net", "outputs.vpc_id.value").ok();
    repo.write("middle/stack.tm", stack("before = [\"/net\"]; after = [\"/app\"]"));
    repo.write("net/stack.tm", stack("id = \"net\""));
    with("", "net", "outputs.vpc_id.value").refused(&["[broken-input] /app cannot run after /net"]);
    repo.write("middle/stack.tm", STACK);

    // An output that configuration yet to be generated declares is not missing.
    with("\"/net\"", "net", "outputs.later.value").refused(&["has no output `later`"]);
    let output = "output \"later\" {\n backend = \"tf\"\n value = 1\n}";
    repo.write("net/g.tm", format!("generate_hcl \"outputs.tm.hcl\" {{\n content {{\n{output}\n}}\n}}\n"));
    assert!(!repo.terrace("check").refused(&["stale-code"]).stdout.contains("broken-input"));
}

#[test]
fn stale_code_is_grouped_by_its_template() {
    let repo = branched(&[("g.tm", &generating("1")), ("a/stack.tm", STACK), ("b/stack.tm", STACK)]);
    assert_clean(&repo);
    repo.write("g.tm", generating("2"));
    assert_eq!(findings(&repo), ["stale-code a/g.tf:3 /a /b"]);
    repo.write("g.tm", generating("global.gone"));
    assert_eq!(findings(&repo), ["stale-code g.tm:3 /a /b"]);
    repo.write("g.tm", "");
    assert_eq!(findings(&repo), ["stale-code a/g.tf:1 /a /b"]);
}

#[test]
fn a_global_that_loses_to_an_import_in_every_stack() {
    let repo = branched(&[
        ("g.tm", &generating("[global.aws.version, global.required]")),
        ("lib/aws.tm", "globals \"aws\" {\n  version = \"6\"\n}\n"),
        ("dev/account.tm", "globals \"aws\" {\n  version = \"5\"\n}\nglobals {\n  required = null\n}\n"),
        ("dev/eu/region.tm", "import {\n  source = \"/lib/aws.tm\"\n}\nglobals {\n  required = 1\n}\n"),
        ("dev/eu/s/stack.tm", STACK),
    ]);
    insta::assert_snapshot!(repo.terrace("check"), @r#"
    exit: 0
    --- stdout
    warning: [shadowed-global] `global.aws.version` is overridden in every stack that inherits it
     --> dev/account.tm:2:3
      |
    2 |   version = "5"
      |   ^^^^^^^
      |
     ::: lib/aws.tm:2:3
      |
    2 |   version = "6"
      |   ------- this wins
      |
     ::: dev/eu/region.tm:2:12
      |
    2 |   source = "/lib/aws.tm"
      |            ------------- imported here
      |
      = note: in stack /dev/eu/s
      = hint: remove it, or set it in /dev/eu or below

    0 errors, 1 warning
    "#);
    repo.terrace("check --strict").refused(&["shadowed-global"]);
    repo.terrace("create dev/outside-regions").ok();
    assert_clean(&repo);
}

#[test]
fn a_global_that_nothing_reads() {
    let readers = "terramate {\n config {\n run {\n env {\n A = global.in_env\n }\n }\n }\n}\n\
        assert {\n assertion = global.in_assert\n message = \"\"\n}\n";
    let globals = "globals {\n in_env = \"\"\n in_assert = true\n behind = 1\n region = global.behind\n}\n\
        globals \"tags\" {\n any = 1\n}\n";
    let repo = branched(&[
        ("root.tm", readers),
        ("globals.tm", globals),
        ("g.tm", &generating("[global.region, global.tags]")),
        ("s/stack.tm", STACK),
    ]);
    assert_clean(&repo);
    repo.write("s/own.tm", "globals {\n  regoin = 2\n}\n");
    insta::assert_snapshot!(repo.terrace("check"), @r"
    exit: 0
    --- stdout
    warning: [unused-global] `global.regoin` is never read
     --> s/own.tm:2:3
      |
    2 |   regoin = 2
      |   ^^^^^^
      |
      = note: in stack /s
      = hint: did you mean `global.region`?

    0 errors, 1 warning
    ");
    repo.write("s/all.tm", "generate_file \"all.json\" {\n  content = tm_jsonencode(global)\n}\n");
    repo.terrace("generate").ok();
    assert_clean(&repo);
}

#[test]
fn references_that_match_nothing() {
    let repo =
        accounts(&[("config/a.yaml", ""), ("aws/dev/a/stack.tm", &stack("id = \"a\"; tags = [\"net\"]"))]);
    repo.write("s/stack.tm", stack(r#"after = ["/aws/dev", "tag:net"]; wants = ["../aws/prod/c"]; watch = ["/config/*.yaml", "/config"]"#));
    assert_clean(&repo);
    repo.write(
        "s/stack.tm",
        stack(r#"after = ["/config"]; before = ["tag:nett"]; wants = ["../gone"]; wanted_by = ["/aws/x"]; watch = ["/config/*.json"]"#),
    );
    assert_eq!(
        findings(&repo),
        [2, 3, 4, 5, 6].map(|line| format!("dangling-reference s/stack.tm:{line} /s"))
    );
    assert!(repo.terrace("check").ok().contains("did you mean tag:net?"));
}

#[test]
fn a_file_that_outlives_its_template() {
    let file = |label: &str| format!("generate_file \"{label}\" {{\n  content = \"text\"\n}}\n");
    let in_root = "generate_file \"/top.txt\" {\n  context = root\n  content = \"top\"\n}\n";
    let repo = branched(&[
        ("f.tm", &file("old.txt")),
        ("top.tm", in_root),
        ("a/stack.tm", STACK),
        ("b/stack.tm", STACK),
    ]);
    repo.sh("git mv f.tm renamed.tm");
    assert_clean(&repo);
    repo.write("renamed.tm", file("new.txt"));
    repo.sh("rm top.tm; terrace generate");
    assert_eq!(findings(&repo), ["left-over-file a/old.txt:1 /a /b", "left-over-file top.txt:1"]);
    repo.sh("rm a/old.txt top.txt; echo mine > b/old.txt");
    assert_clean(&repo);
}

#[test]
fn generate_keeps_terramates_bytes_where_they_drop_a_value_but_check_fails() {
    let roles = |second: &str| {
        generating(&format!(
            "{{ for it in [[\"ann\", \"admin\"], [\"ann\", \"{second}\"]] : it[0] => it[1] }}"
        ))
    };
    let repo = branched(&[("g.tm", &roles("admin")), ("a/stack.tm", STACK), ("b/stack.tm", STACK)]);
    assert_clean(&repo);
    repo.write("g.tm", roles("reader"));
    assert!(repo.sh("terrace generate; cat a/g.tf").contains("ann = \"reader\""));
    assert_eq!(findings(&repo), ["dropped-value g.tm:3 /a /b"]);

    let import = |source: &str| format!("import {{\n source = \"{source}\"\n}}\n");
    let repo = branched(&[
        ("s/s.tm", &(import("/lib/**/*.tm") + STACK)),
        ("lib/a/one.tm", ""),
        ("lib/a/b/two.tm", ""),
    ]);
    assert_eq!(findings(&repo), ["dropped-value s/s.tm:2"]);
    repo.write("s/more.tm", import("/lib/*/*/*.tm"));
    assert_clean(&repo);
}
