//! Tests the changes that reach a stack although no file that it is known to read has changed.

use super::{edit, listed, two_stacks};
use crate::sandbox::generating;

#[test]
fn stale_generated_code_selects_its_stack() {
    let repo = two_stacks();
    repo.write("a/inner/stack.tm", "stack {}");
    repo.write("a/g.tm", generating("1"));
    repo.terrace("generate").ok();
    repo.branch_off();
    for value in ["2", "global.missing"] {
        repo.write("a/g.tm", generating(value));
        assert_eq!(listed(&repo, "--changed"), "a a/inner");
    }
}

#[test]
fn generated_code_that_git_ignores_counts_only_if_it_changes() {
    let repo = two_stacks();
    repo.write(".gitignore", "g.tf\n");
    repo.write("g.tm", generating("global.size[terramate.stack.name]"));
    repo.write("sizes.tm", "globals {\n size = { a = 1, b = 1 }\n}\n");
    repo.branch_off();
    repo.write("sizes.tm", "globals {\n size = { a = 1, b = 2 }\n}\n");
    assert_eq!(listed(&repo, "--changed --why"), "b - stack's generated code changes, in /b/g.tf");
    repo.terrace("generate").ok();
    assert_eq!(listed(&repo, "--changed"), "b");
}

#[test]
fn an_unknown_path_may_be_any_changed_file_that_fits_it() {
    let repo = two_stacks();
    let affected = |path: &str, file: &str| {
        repo.write("b/main.tf", format!("variable \"x\" {{}}\nlocals {{\n text = file({path})\n}}\n"));
        listed(&repo, &format!("--affected-by {file}"))
    };
    assert_eq!(affected("var.x", "policies/one.json"), "b");
    for file in ["README.md", ".github/workflows/ci.yml", "other/main.tf", "other/prod.tfvars", "root.tm.hcl"]
    {
        assert_eq!(affected("var.x", file), "", "{file}");
    }
    assert_eq!(affected("\"${var.x}/one.json\"", "policies/one.json"), "b");
    assert_eq!(affected("\"${var.x}/one.json\"", "policies/two.json"), "");
    assert_eq!(affected("\"${var.x}/../notes.md\"", "docs/notes.md"), "b");
    repo.write("b/stack.tm.hcl", "stack {\n watch = [\"/policies/two.json\"]\n}\n");
    assert_eq!(affected("var.x", "policies/one.json"), "");
}

#[test]
fn a_variable_file_on_the_command_line_is_an_input() {
    let repo = two_stacks();
    repo.sh("mkdir vars; touch vars/a.tfvars vars/b.tfvars vars/all.tfvars");
    repo.branch_off();
    edit(&repo, "vars/b.tfvars");
    let visited = |command: &str| {
        let output = repo.attempt(&format!("terrace run --changed {command}"));
        let stacks = output.stderr.lines().filter_map(|line| line.split_once("Entering stack in /"));
        stacks.map(|(_, stack)| stack).collect::<String>()
    };
    assert_eq!(visited("-- echo -var-file=../vars/all.tfvars"), "");
    assert_eq!(visited("-- echo -var-file ../vars/b.tfvars"), "ab");
    assert_eq!(visited("-- echo -var-file=$PWD/vars/b.tfvars"), "ab");
    assert_eq!(visited("-- sh -c 'true && echo -var-file=../vars/b.tfvars'"), "ab");
    assert_eq!(visited("--eval -- echo '-var-file=../vars/${terramate.stack.name}.tfvars'"), "b");
}

#[test]
fn a_base_that_cannot_be_read_hides_no_setting() {
    let repo = two_stacks();
    let env = "terramate {\n config {\n run {\n env {\n TF_VAR_size = global.size\n }\n }\n }\n}\n";
    repo.write("b/env.tm", env);
    repo.write("size.tm", "globals {\n size = \n}\n");
    repo.branch_off();
    repo.write("size.tm", "globals {\n size = \"2\"\n}\n");
    assert_eq!(listed(&repo, "--changed"), "b");
}

#[test]
fn a_squash_hides_only_what_an_ignore_trigger_was_written_for() {
    let repo = two_stacks();
    repo.branch_off();
    repo.sh(
        "echo '# wording' | tee -a a/main.tf >> b/main.tf; terrace trigger --ignore-change --recursive .",
    );
    repo.commit();
    assert_eq!(listed(&repo, "--changed"), "");
    edit(&repo, "modules/n/main.tf");
    repo.sh("git switch -q main; git merge -q --squash work; git commit -qm merged; git push -q origin main
        git clone -q ../origin ../ci");
    assert_eq!(listed(&repo, "-C ../ci --changed"), "a");
}
