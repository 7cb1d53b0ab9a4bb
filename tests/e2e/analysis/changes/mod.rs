//! Tests `list --changed` and `trigger`, with real git.

mod git;
mod inputs;
mod oracle;
mod output;
mod unseen;

use crate::sandbox::{STACK, Sandbox};

fn call(source: &str) -> String {
    format!("module \"m{}\" {{\n  source = \"{source}\"\n}}\n", source.replace(['.', '/'], "_"))
}

/// The stacks `a`, which calls `modules/m`, which calls `modules/n`, and `b`. Nothing is committed.
fn two_stacks() -> Sandbox {
    Sandbox::new(&[
        ("a/stack.tm.hcl", STACK),
        ("a/main.tf", &call("../modules/m")),
        ("b/stack.tm.hcl", STACK),
        ("b/main.tf", ""),
        ("modules/m/main.tf", &call("../n")),
        ("modules/n/main.tf", ""),
    ])
}

/// Commits an edit of each of `files`, which are apart by spaces.
fn edit(repo: &Sandbox, files: &str) {
    repo.sh(&format!("for file in {files}; do echo '# edited' >> $file; done"));
    repo.commit();
}

/// The stacks that `list` prints with `flags`, on one line.
#[track_caller]
fn listed(repo: &Sandbox, flags: &str) -> String {
    repo.terrace(&format!("list {flags}")).ok().trim_end().replace('\n', " ")
}

#[test]
fn detection_never_takes_the_lock_on_the_index() {
    let repo = Sandbox::new(&[("a/stack.tm", "stack {}\n")]);
    repo.branch_off();
    // With another time on a file, `git status` would write the index again.
    let before = repo.sh("touch -t 200001010000 a/stack.tm; cksum .git/index");
    assert_eq!(repo.terrace("list --changed").ok(), "");
    assert_eq!(repo.sh("cksum .git/index"), before);
}
