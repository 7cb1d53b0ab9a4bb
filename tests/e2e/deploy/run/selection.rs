//! Tests which stacks a run selects, and their order.
use super::{assert_runs, stacks};
use crate::sandbox::Sandbox;

#[test]
fn order_holds_through_tags_parents_and_unselected_stacks() {
    let repo = stacks(&[
        ("a", r#"tags = ["x"]; after = ["tag:y"]"#),
        ("a/kid", ""),
        ("b", r#"tags = ["y"]"#),
        ("c", r#"tags = ["x"]; before = ["../b"]"#),
    ]);
    assert_runs(&repo, "", 0, "c b a kid");
    assert_runs(&repo, "--reverse", 0, "kid a b c");
    assert_runs(&repo, "--tags x", 0, "c a");
    assert_runs(&repo, "-C a --no-recursive", 0, "a");
    assert_eq!(repo.terrace("list --run-order").ok(), "c\nb\na\na/kid\n");
    assert_eq!(
        repo.terrace("experimental run-graph -l stack.dir").ok(),
        "digraph  {\n\t\n\tn1[label=\"/a\"];\n\tn4[label=\"/a/kid\"];\n\tn2[label=\"/b\"];\n\tn3[label=\"/c\"];\n\tn2->n1;\n\tn3->n2;\n\t\n}\n"
    );
}

#[test]
fn a_cycle_is_named_and_runs_nothing() {
    let repo = stacks(&[("a", ""), ("b", r#"after = ["/c"]"#), ("c", r#"after = ["/b"]"#)]);
    assert_eq!(repo.terrace("run -- echo ran").refused(&["cycle: /b after /c after /b"]).stdout, "");
}

#[test]
fn wanted_stacks_join_a_run_but_not_a_listing() {
    let repo = stacks(&[("a", r#"wants = ["/b"]"#), ("b", ""), ("c", r#"wanted_by = ["/b"]"#), ("d", "")]);
    assert_runs(&repo, "-C a", 0, "a b c");
    assert_eq!(repo.terrace("-C a list").ok(), ".\n");
}

#[test]
fn an_unknown_tag_warns() {
    let output = stacks(&[("a", r#"tags = ["prod"]"#)]).terrace("list --tags prod,prdo");
    assert!(
        output.stderr.contains("no stack has the tag `prdo`") && output.stderr.contains("`prod`?"),
        "{output}"
    );
    assert_eq!(output.ok(), "a\n");
}

#[test]
fn deleted_stacks_run_in_reverse_from_the_base_with_their_local_state() {
    let repo = stacks(&[("a", ""), ("b", r#"after = ["/a"]"#), ("c", "")]);
    repo.write(".gitignore", "*.tfstate\n");
    repo.branch_off();
    repo.sh("echo live > a/terraform.tfstate; git rm -rq a b; git commit -qm remove");
    assert_runs(&repo, "--changed --deleted", 0, "b a");
    repo.sh("terrace run --changed --deleted -- sh -c 'test -f stack.tm.hcl && echo destroyed > terraform.tfstate'");
    assert_eq!(
        (repo.read("a/terraform.tfstate"), repo.sh("git status --porcelain")),
        ("destroyed\n".into(), "".into())
    );
}

#[test]
fn the_older_dependency_flags_are_the_direct_ones() {
    let input = |id: &str| {
        format!("input \"{id}\" {{\n backend = \"b\"\n from_stack_id = \"{id}\"\n value = 1\n}}\n")
    };
    let repo = Sandbox::new(&[
        ("root.tm", "terramate {\n config {\n experiments = [\"outputs-sharing\"]\n }\n}\n"),
        ("a/stack.tm", &("stack {\n after = [\"/z\"]\n}\n".to_owned() + &input("z") + &input("unknown"))),
        ("z/stack.tm", "stack {\n id = \"z\"\n}\n"),
    ]);
    let output = repo.terrace("-C a list --run-order --include-output-dependencies");
    assert!(output.stderr.contains("no stack has the id \"unknown\""), "{output}");
    assert_eq!(output.ok(), "../z\n.\n");
}

#[test]
fn tag_filters_add_up_around_the_command() {
    let repo = Sandbox::new(&[]);
    for name in ["db", "prod", "web"] {
        repo.write(&format!("{name}/stack.tm"), format!("stack {{\n tags = [\"{name}\"]\n}}\n"));
    }
    assert_eq!(repo.terrace("--no-tags prod,db list --no-tags prod").ok(), "web\n");
    assert_eq!(repo.terrace("--tags prod --tags db list --tags prod").ok(), "db\nprod\n");
    assert_eq!(repo.terrace("--tags db run --tags db echo --tags web").ok(), "--tags web\n");
}

#[test]
fn a_near_miss_in_no_tags_is_an_error() {
    let repo = stacks(&[("dev", ""), ("prod", r#"tags = ["production"]"#)]);
    let output = repo.terrace("run --no-tags prodution -- pwd").refused(&["did you mean `production`?"]);
    assert_eq!(output.stdout, "");
    assert_eq!(repo.terrace("list --no-tags retired").ok(), "dev\nprod\n");
    assert_eq!(repo.terrace("list --no-tags production2,production").ok(), "dev\n");
}
