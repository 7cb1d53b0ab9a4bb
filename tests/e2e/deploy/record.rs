//! The record: which stacks it makes pending, and how it is shared between clones.

use super::*;

/// A project with the stacks `a` and `b`, which `record seed` has marked as applied.
fn seeded() -> Sandbox {
    let env = "terramate {\n config {\n run {\n env {\n TF_VAR_root = terramate.root.path.fs.absolute\n TF_VAR_user = env.WHO\n TF_VAR_size = 1\n}\n}\n}\n}\n";
    let repo = Sandbox::new(&[
        IGNORED,
        SHARED_RECORD,
        ("env.tm", &env.replace("= 1", "= \"1\"")),
        ("module/main.tf", ""),
    ]);
    add_stack(&repo, "a", "", "module \"m\" {\n source = \"../module\"\n}\n");
    add_stack(&repo, "b", "", &resource("x", "1"));
    repo.branch_off();
    assert_eq!(repo.terrace("list --pending").ok(), "a\nb\n");
    repo.sh("WHO=one terrace record seed main");
    repo
}

#[test]
fn any_checkout_finds_the_same_stacks_pending() {
    let repo = seeded();
    assert_eq!(
        repo.sh("git clone -q ../origin ../other; cd ../other; WHO=another terrace list --pending"),
        ""
    );
    repo.write("module/main.tf", resource("x", "1"));
    assert_eq!(repo.terrace("list --pending").ok(), "a\n");
    repo.sh("git checkout -q .; sed -i 's/\"1\"/\"2\"/' env.tm");
    assert_eq!(repo.terrace("list --pending").ok(), "a\nb\n");
}

#[test]
fn a_removed_stack_is_pending_until_it_is_forgotten_and_a_moved_one_is_no_removal() {
    let repo = seeded();
    repo.sh("git rm -qr a; git mv b c; git commit -qm change");
    let status: Value = serde_json::from_str(&repo.terrace("status --format json").ok()).unwrap();
    assert_eq!(statuses(&status), ["/c pending", "/a removed"]);
    repo.terrace("record forget z").refused(&["no entry for /z"]);
    repo.terrace("record forget a").ok();
    assert_eq!(repo.terrace("list --pending").ok(), "c\n");
}

#[test]
fn writers_that_race_lose_no_entry() {
    let repo = Sandbox::new(&[SHARED_RECORD]);
    repo.branch_off();
    repo.sh("for n in 1 2 3 4 5 6; do
          git clone -q ../origin ../w$n; (cd ../w$n; terrace create s$n; git add -A; git commit -qm stack)
        done
        for n in 1 2 3 4 5 6; do terrace -C ../w$n record seed HEAD & writers+=($!); done
        for writer in ${writers[@]}; do wait $writer; done");
    let entries = repo.sh("git -C ../origin grep '\"stack\":' refs/terrace/deployed");
    assert_eq!(entries.lines().count(), 6, "{entries}");
}

#[test]
#[ignore = "needs OpenTofu"]
fn nothing_is_applied_that_cannot_be_recorded() {
    let repo = Sandbox::new(&[IGNORED, SHARED_RECORD, ("../hook", "#!/bin/sh\necho read only\nexit 1\n")]);
    for name in ["a", "b"] {
        add_stack(&repo, name, "", &resource("x", "1"));
    }
    repo.branch_off();
    repo.sh("install -D ../hook ../origin/hooks/pre-receive; terrace plan --out ../plans");
    repo.terrace("apply ../plans").refused(&["cannot write the record", "read only", "skipped: /b"]);
    assert_eq!(deployed(&repo, "a"), []);
}
