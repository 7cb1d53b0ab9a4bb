//! Tests `graph`, `list --tree` and `--where`.

use crate::analysis::check::stack;
use crate::sandbox::{STACK, Sandbox};

fn project() -> Sandbox {
    let repo = Sandbox::new(&[
        ("aws/dev/env.tm", "globals {\n  env = \"dev\"\n}\n"),
        (
            "aws/dev/eu/net/stack.tm",
            &stack(r#"name = "Network"; tags = ["core", "net"]; before = ["../db"]"#),
        ),
        ("aws/dev/eu/db/stack.tm", STACK),
        ("aws/dev/eu/db/users/stack.tm", &stack(r#"tags = ["core"]"#)),
        ("aws/dev/eu/net/main.tf", "module \"vpc\" {\n  source = \"../../../../modules/vpc\"\n}\n"),
        ("aws/prod/env.tm", "globals {\n  env = \"prod\"\n}\n"),
        ("aws/prod/a\"b/stack.tm", &stack(r#"after = ["tag:net"]"#)),
        ("saas/stack.tm", STACK),
        ("modules/vpc/main.tf", "module \"subnet\" {\n  source = \"../subnet\"\n}\n"),
        ("modules/subnet/main.tf", ""),
    ]);
    repo.branch_off();
    repo.write("modules/subnet/main.tf", "# edited\n");
    repo
}

#[test]
fn the_tree_has_names_tags_and_change_marks() {
    let repo = project();
    insta::assert_snapshot!(repo.terrace("list --tree"), @r#"
    exit: 0
    --- stdout
    .
    ├── aws/
    │   ├── dev/eu/
    │   │   ├── db
    │   │   │   └── users  [core]
    │   │   └── net  "Network"  [core, net]  *
    │   └── prod/
    │       └── a"b
    └── saas
    "#);
    insta::assert_snapshot!(repo.terrace("-C aws list --tree --changed --why"), @r#"
    exit: 0
    --- stdout
    .
    └── dev/eu/
        └── net  "Network"  [core, net]  * stack calls the module /modules/vpc, which calls the module /modules/subnet, and /modules/subnet/main.tf changed
    "#);
    assert_eq!(repo.terrace("-C aws/dev/eu/db list --tree").ok(), ".\n└── users  [core]\n");
    assert_eq!(Sandbox::new(&[("s/stack.tm", STACK)]).terrace("list --tree").ok(), ".\n└── s\n");
}

#[test]
fn an_expression_selects_stacks() {
    let repo = project();
    assert_eq!(repo.sh(r#"terrace -C aws list --where 'global.env == "prod"'"#), "prod/a\"b\n");
    let both =
        r#"--where 'tm_try(global.env == "dev", false)' --where 'tm_contains(terramate.stack.tags, "core")'"#;
    assert_eq!(repo.sh(&format!("terrace list {both}")), "aws/dev/eu/db/users\naws/dev/eu/net\n");
    assert_eq!(repo.sh(&format!("terrace list --changed {both}")), "aws/dev/eu/net\n");
    repo.commit();
    assert_eq!(repo.sh(&format!("terrace run --quiet {both} -- sh -c 'basename $PWD'")), "net\nusers\n");
    insta::assert_snapshot!(repo.attempt(r#"terrace list --where 'global.env == "dev"'"#), @r#"
    exit: 1
    --- stderr
    error: `global.env` is not defined
     --> <command line>:1:8
      |
    1 | global.env == "dev"
      |        ^^^
      |
      = note: in stack /saas
      = hint: for a global that only some stacks have, write `tm_try(CONDITION, false)`
    "#);
    repo.terrace("list --where terramate.stack.name").refused(&["must be a bool"]);
}

#[test]
fn the_graph_has_order_and_module_calls() {
    let repo = project();
    insta::assert_snapshot!(repo.terrace("graph"), @r#"
    exit: 0
    --- stdout
    flowchart LR
      n1["aws/dev/eu/db"]
      n2["aws/dev/eu/db/users"]
      n3["aws/dev/eu/net"]
      n4["aws/prod/a#34;b"]
      n5["saas"]
      n6(["modules/subnet"])
      n7(["modules/vpc"])
      n1 --> n2
      n3 --> n1
      n3 --> n2
      n3 --> n4
      n3 -.-> n7
      n7 -.-> n6
    "#);
    insta::assert_snapshot!(repo.terrace("graph --format dot --changed"), @r#"
    exit: 0
    --- stdout
    digraph stacks {
      rankdir=LR;
      n1 [label="aws/dev/eu/net", shape=box];
      n2 [label="modules/subnet"];
      n3 [label="modules/vpc"];
      n1 -> n3 [style=dashed];
      n3 -> n2 [style=dashed];
    }
    "#);
    insta::assert_snapshot!(repo.terrace("graph --tags core --no-modules"), @r#"
    exit: 0
    --- stdout
    flowchart LR
      n1["aws/dev/eu/db/users"]
      n2["aws/dev/eu/net"]
      n2 --> n1
    "#);
}

#[test]
fn two_large_groups_meet_in_a_junction() {
    let repo = Sandbox::new(&[]);
    for n in 0..11 {
        repo.write(&format!("base/s{n}/stack.tm"), stack(r#"tags = ["base"]"#));
        repo.write(&format!("top/s{n}/stack.tm"), stack(r#"after = ["tag:base"]"#));
    }
    let graph = repo.terrace("graph").ok().to_owned();
    assert!(graph.contains("n23((\" \"))\n  n1 --> n23\n") && graph.ends_with("n23 --> n22\n"), "{graph}");
    assert_eq!(graph.matches("-->").count(), 22);
    assert!(repo.terrace("graph --format dot").ok().contains("n23 [shape=point];"));
}

#[test]
fn every_command_sees_the_same_order() {
    let waves = "deployment \"one\" {\n stacks = [\"/dev\"]\n}\ndeployment \"two\" {\n stacks = [\"/a\"]\n after = [\"one\"]\n}\n";
    let read = "data \"terraform_remote_state\" \"dev\" {\n backend = \"local\"\n config = { path = \"../dev/terraform.tfstate\" }\n}\n";
    let repo = Sandbox::new(&[
        ("terramate.tm", "terramate {\n required_version = \">= 0\"\n}\n"),
        ("terrace.hcl", &format!("{waves}order {{\n state_reads = false\n}}\n")),
        ("a/stack.tm", "stack {}"),
        ("a/main.tf", read),
        ("dev/stack.tm", "stack {}"),
        ("dev/inner/stack.tm", "stack {\n after = [\"..\"]\n}"),
    ]);
    assert_eq!(repo.terrace("list --run-order").ok(), "dev\ndev/inner\na\n");
    assert!(!repo.terrace("check").ok().contains("unordered"));
    assert!(repo.terrace("graph").ok().contains("n2 --> n1\n  n2 --> n3\n  n3 --> n1\n"));
    let drawn = repo.terrace("experimental run-graph").ok();
    assert!(drawn.contains("->") && !drawn.contains("red"), "{drawn}");
}
