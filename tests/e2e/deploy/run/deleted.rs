//! `--deleted` never reaches the resources of an existing stack.

use crate::analysis::check::backend;
use crate::sandbox::{STACK, Sandbox};

const WHERE: &str = "-- sh -c 'echo ${PWD##*/}'";

#[test]
fn a_stack_in_doubt_needs_a_word_from_the_user() {
    let repo =
        Sandbox::new(&[("parked/stack.tm", STACK), ("gone/stack.tm", STACK), ("live/stack.tm", STACK)]);
    repo.branch_off();
    repo.sh("git rm -qr gone; touch parked/.tmskip");
    repo.commit();
    let run = |flags: &str| repo.attempt(&format!("terrace run --changed --deleted {flags} {WHERE}"));
    assert_eq!(run("").refused(&["/parked", ".tmskip", "--confirm-deleted"]).stdout, "");
    run("--confirm-deleted /").refused(&["/parked"]);
    assert_eq!(run("--keep-deleted parked").ok(), "gone\n");
    assert_eq!(run("--confirm-deleted /parked").ok(), "parked\ngone\n");
    assert!(repo.terrace("list --changed").stderr.contains("2 stacks are removed"));
}

#[test]
fn no_consent_reaches_the_state_of_a_living_stack() {
    let repo = Sandbox::new(&[
        ("dns/stack.tm", STACK),
        ("dns/main.tf", &backend("s3", "bucket = \"b\"; key = \"k\"")),
    ]);
    repo.branch_off();
    repo.terrace("move dns zones").ok();
    repo.commit();
    let output = repo.attempt(&format!("terrace run --changed --deleted --confirm-deleted dns {WHERE}"));
    assert!(output.stderr.contains("now belongs to /zones"), "{output}");
    assert_eq!(output.ok(), "");
}

#[test]
fn a_moved_stack_does_not_hide_the_removal_of_one_that_looks_like_it() {
    let code = |key: &str| {
        backend("s3", &format!("bucket = \"b\"; key = \"{key}\""))
            + "resource \"terraform_data\" \"zone\" {}\n"
    };
    for (stack, marker, has_doubts) in [
        ("stack {\n id = \"dns\"\n}\n", "another account\n", false),
        (STACK, "Moved from /staging\n", false),
        (STACK, "another account\n", true),
    ] {
        let repo = Sandbox::new(&[
            ("dev/stack.tm", STACK),
            ("dev/main.tf", &code("dev")),
            ("staging/stack.tm", stack),
            ("staging/main.tf", &code("staging")),
        ]);
        repo.branch_off();
        repo.sh("git rm -qr dev; git mv staging prod");
        repo.write("prod/main.tf", code("prod"));
        repo.write("prod/.state-moved", marker);
        repo.commit();
        let output = repo.attempt(&format!("terrace run --changed --deleted --confirm-deleted dev {WHERE}"));
        if has_doubts {
            output.refused(&["/staging", "one of several"]);
        } else {
            assert_eq!(output.ok(), "dev\n", "{marker}");
        }
    }
}

#[test]
#[ignore = "needs OpenTofu"]
fn retiring_destroys_what_was_removed_and_nothing_that_moved() {
    let repo = Sandbox::new(&[(".gitignore", ".terraform*\n*.tfstate*\n")]);
    let thing = |name: &str| {
        format!(
            "resource \"terraform_data\" \"{name}\" {{\n provisioner \"local-exec\" {{\n when = destroy\n command = \"echo {name} >> ~/destroyed\"\n }}\n}}\n"
        )
    };
    for (name, path) in [
        ("moved", "moved.tfstate"),
        ("carried", "terraform.tfstate"),
        ("removed", "../states/removed.tfstate"),
    ] {
        let path = if name == "moved" {
            repo.dir.with_file_name(path).display().to_string()
        } else {
            path.to_owned()
        };
        repo.write(&format!("{name}/stack.tm"), STACK);
        repo.write(
            &format!("{name}/main.tf"),
            backend("local", &format!("path = \"{path}\"")) + &thing(name),
        );
    }
    repo.branch_off();
    repo.sh("terrace run -- sh -c 'tofu init && tofu apply -auto-approve'");
    repo.sh("terrace move moved m; terrace move carried c; git rm -qr removed");
    repo.commit();
    repo.sh("terrace run --changed --deleted -- sh -c 'tofu init && tofu destroy -auto-approve'");
    assert_eq!(repo.read("../home/destroyed"), "removed\n");
}
