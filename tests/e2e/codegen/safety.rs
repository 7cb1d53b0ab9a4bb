//! Tests that `generate` loses no file and leaves none half written, whatever goes wrong.
#![cfg(unix)]

use crate::sandbox::{STACK, Sandbox, TERRACE, generating};

fn text_file(label: &str, settings: &str) -> String {
    format!("{STACK}generate_file \"{label}\" {{\n{settings}\n}}\n")
}

fn many_stacks(count: usize) -> Sandbox {
    let repo = Sandbox::new(&[("g.tm", &generating("0"))]);
    for n in 0..count {
        repo.write(&format!("s{n}/s.tm"), STACK);
    }
    repo.terrace("generate").ok();
    repo
}

#[test]
fn a_hand_written_file_is_never_replaced() {
    let repo = Sandbox::new(&[("a/s.tm", STACK), ("a/g.tf", "# mine\n"), ("g.tm", &generating("1"))]);
    repo.terrace("generate").refused(&["/a/g.tf", "hand-written"]);
    assert_eq!(repo.read("a/g.tf"), "# mine\n");
}

#[test]
fn a_false_condition_deletes_only_what_can_be_had_again() {
    let repo = Sandbox::new(&[
        ("g.tm", "generate_file \"f\" {\n  condition = false\n  content = \"rendered\"\n}\n"),
        (".gitignore", "ignored/f\n"),
    ]);
    for (stack, content) in [
        ("tracked", "mine"),
        ("edited", "old"),
        ("ignored", "mine"),
        ("same", "rendered"),
        ("unknown", "mine"),
    ] {
        repo.write(&format!("{stack}/s.tm"), STACK);
        repo.write(&format!("{stack}/f"), content);
    }
    repo.sh("git add tracked edited; git commit -qm one; echo mine > edited/f");
    assert!(repo.terrace("generate").stderr.contains("/unknown/f is kept"));
    assert_eq!(repo.sh("ls */f"), "edited/f\nignored/f\nunknown/f\n");
}

#[test]
fn nothing_is_written_through_a_link() {
    for (label, link) in [
        ("f", "ln -s ../../outside/f a/f"),
        ("d/f", "ln -s ../../outside a/d"),
        ("f", "ln -s ../../outside/new a/f"),
    ] {
        let repo =
            Sandbox::new(&[("a/s.tm", &text_file(label, "content = \"new\"")), ("../outside/f", "old")]);
        repo.sh(link);
        repo.terrace("generate").refused(&["symbolic link"]);
        assert_eq!(repo.sh("cat ../outside/*"), "old");
    }
}

#[test]
fn loops_and_pipes_do_not_hang() {
    let repo = Sandbox::new(&[("a/s.tm", STACK), ("g.tm", &generating("1"))]);
    repo.sh("ln -s .. a/up; ln -s self a/self; mkfifo a/pipe.tf; terrace generate; test -f a/g.tf");
    repo.write("g.tm", generating("tm_file(\"pipe.tf\")"));
    repo.terrace("generate").refused(&["pipe.tf"]);
    repo.attempt("mkfifo a/pipe.tm; ln -s loop.tm a/loop.tm; terrace generate")
        .refused(&["a/pipe.tm", "a/loop.tm"]);
}

#[test]
fn a_mode_is_kept_and_an_unchanged_file_is_not_touched() {
    let repo =
        Sandbox::new(&[("a/s.tm", &text_file("run.sh", "content = \"one\"")), ("g.tm", &generating("1"))]);
    repo.sh(
        "terrace generate; chmod 755 a/run.sh; touch -t 202001010000 a/g.tf; touch -t 202101010000 ../later",
    );
    repo.write("a/s.tm", text_file("run.sh", "content = \"two\""));
    repo.sh("terrace generate; test -x a/run.sh; test a/g.tf -ot ../later");
    assert_eq!(repo.read("a/run.sh"), "two");
}

#[test]
fn a_failed_write_leaves_the_whole_stack_as_it_was() {
    let version = |n: u8| {
        text_file("z.txt", &format!("content = tm_format(\"%09000d\", {n})")) + &generating(&n.to_string())
    };
    let repo = Sandbox::new(&[("a/s.tm", &version(1))]);
    let before = repo.sh("terrace generate > /dev/null; ls -A a; cat a/g.tf a/z.txt");
    repo.write("a/s.tm", version(2));
    repo.attempt("trap '' XFSZ; ulimit -f 4; terrace generate").refused(&["cannot write /a/z.txt"]);
    assert_eq!(repo.sh("ls -A a; cat a/g.tf a/z.txt"), before);
}

#[test]
fn two_runs_at_once_both_succeed() {
    let repo = many_stacks(100);
    repo.write("g.tm", generating("1"));
    repo.sh("terrace generate & first=$!; terrace generate; wait $first; terrace generate --check");
    assert_eq!(repo.sh("find s* -type f").lines().count(), 200);
}

#[test]
fn a_killed_run_leaves_whole_files_and_the_next_one_tidies_up() {
    let repo = many_stacks(300);
    let old = repo.read("s0/g.tf");
    let first = repo.path("s0/g.tf");
    repo.write("g.tm", generating("1"));
    let mut run = repo.command(TERRACE).arg("generate").stdout(std::process::Stdio::null()).spawn().unwrap();
    while std::fs::read_to_string(&first).unwrap() == old && run.try_wait().unwrap().is_none() {}
    run.kill().unwrap();
    run.wait().unwrap();
    let new = old.replace("x = 0", "x = 1");
    assert!((0..300).map(|n| repo.read(&format!("s{n}/g.tf"))).all(|found| found == old || found == new));
    repo.write("s7/.terrace-tmp-1-0", &old[..20]);
    repo.terrace("generate").ok();
    assert_eq!(repo.sh("find s* -type f").lines().count(), 600);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let repo = Sandbox::new(&[]);
    for n in 0..400 {
        repo.write(&format!("{}{n}/s.tm", "s".repeat(200)), STACK);
    }
    let output = repo.attempt("set -o pipefail; terrace list | head -c 1");
    assert_eq!(output.to_string(), "exit: 0\n--- stdout\ns");
}
