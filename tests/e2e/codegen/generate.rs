//! Tests the report, the exit status and the checking modes of `terrace generate`.

use crate::sandbox::{STACK, Sandbox, generating};

fn with_value(value: &str) -> String {
    format!("globals {{\n  region_name = {value}\n}}\n")
}

/// Two stacks whose generated files are current.
fn generated() -> Sandbox {
    let repo = Sandbox::new(&[
        ("a/s.tm", STACK),
        ("b/s.tm", STACK),
        ("g.tm", &generating("global.region_name")),
        ("v.tm", &with_value("1")),
    ]);
    repo.terrace("generate").ok();
    repo
}

#[test]
fn the_report_and_exit_status_tell_what_happened() {
    let repo = generated();
    assert_eq!(repo.terrace("generate --detailed-exit-code").code, Some(0));
    repo.write("v.tm", with_value("2"));
    repo.write("index.tm", "generate_file \"/docs/index\" {\n  context = root\n  content = tm_join(\",\", terramate.stacks.list)\n}\n");
    repo.sh("mv b/g.tf b/old.tf; mkdir gone; cp a/g.tf gone");
    insta::assert_snapshot!(repo.terrace("generate --detailed-exit-code"), @r"
    exit: 2
    --- stdout
    Code generation report

    Successes:

    - /a
    	[~] g.tf

    - /b
    	[+] g.tf
    	[-] old.tf

    - /docs
    	[+] index

    - /gone
    	[-] g.tf

    Hint: '+', '~' and '-' mean the file was created, changed and deleted, respectively.
    ");
    assert_eq!(repo.read("docs/index"), "/a,/b");
}

#[test]
fn a_failure_outranks_changes() {
    let repo = generated();
    repo.write("v.tm", with_value("2"));
    repo.write("b/v.tm", with_value("global.regoin"));
    repo.write("b/w.tm", "globals {\n  region = 1\n}\n");
    insta::assert_snapshot!(repo.terrace("generate --detailed-exit-code"), @r"
    exit: 1
    --- stdout
    Code generation report

    Successes:

    - /a
    	[~] g.tf

    Failures:

    - /b
    	error: b/v.tm:2:24: `global.regoin` is not defined

    Hint: '+', '~' and '-' mean the file was created, changed and deleted, respectively.
    --- stderr
    error: `global.regoin` is not defined
     --> b/v.tm:2:24
      |
    2 |   region_name = global.regoin
      |                        ^^^^^^
      |
      = note: in stack /b
      = hint: did you mean `region`?
    ");
    assert!(repo.read("a/g.tf").ends_with("x = 2\n") && repo.read("b/g.tf").ends_with("x = 1\n"));
}

#[test]
fn a_shared_mistake_is_shown_once() {
    let repo = Sandbox::new(&[("g.tm", &generating("global.gone"))]);
    for n in 0..40 {
        repo.write(&format!("s{n:02}/s.tm"), STACK);
    }
    let output = repo
        .terrace("generate")
        .refused(&["in 40 stacks: /s00, /s01, /s02 and 37 more", "and 30 more with the same errors"]);
    assert_eq!(output.stderr.matches("error").count(), 1);
    assert_eq!(output.stdout.matches("global.gone").count(), 1);
    assert!(!output.stderr.contains('\x1b'));

    repo.write("g.tm", generating("{}[tm_upper(terramate.stack.name)]").replace("{}", "tm_tomap({})"));
    let output = repo.terrace("generate").refused(&[
        "in 40 stacks",
        "also in /s01: there is no key \"S01\"",
        "and 36 more",
    ]);
    assert_eq!((output.stderr.matches("error").count(), output.stdout.matches("no key").count()), (1, 1));
    assert_eq!(repo.terrace("generate --format json").stdout.matches("no key").count(), 40);
}

#[test]
fn colour_is_for_terminals_and_yields_to_no_color() {
    let repo = Sandbox::new(&[("g.tm", "oops")]);
    assert!(repo.attempt("CLICOLOR_FORCE=1 terrace generate").stderr.contains('\x1b'));
    assert!(!repo.attempt("CLICOLOR_FORCE=1 NO_COLOR=1 terrace generate").stderr.contains('\x1b'));
}

#[test]
fn output_does_not_depend_on_the_thread_count() {
    let repo = Sandbox::new(&[("g.tm", &generating("global.n"))]);
    for n in 0..60 {
        let value = if n % 7 == 0 { format!("global.no{n}") } else { n.to_string() };
        repo.write(&format!("s{n}/s.tm"), format!("{STACK}globals {{\n  n = {value}\n}}\n"));
    }
    let [one, many] =
        [1, 8].map(|threads| repo.terrace(&format!("generate --diff -j {threads}")).to_string());
    assert!(one.contains("+x = 59") && one.contains("global.no56"));
    assert_eq!(one, many);
}

#[test]
fn writes_to_many_stacks_do_not_depend_on_the_thread_count() {
    let [one, many] = [1, 2].map(|threads| {
        let repo = Sandbox::new(&[("g.tm", &generating("terramate.stack.name"))]);
        for n in 0..200 {
            repo.write(&format!("s{n}/s.tm"), STACK);
        }
        repo.terrace(&format!("generate -j {threads}")).ok() + &repo.sh("cat */g.tf; ls -A s*")
    });
    assert!(one.contains("x = \"s199\""));
    assert_eq!(one, many);
}

#[test]
fn globals_are_inherited_through_forty_levels() {
    let repo = Sandbox::new(&[("g.tm", &generating("[global.a, global.b]"))]);
    let level = |depth: usize| "d/".repeat(depth);
    repo.write(&format!("{}a.tm", level(16)), "globals {\n  a = 16\n}\n");
    repo.write(&format!("{}b.tm", level(33)), "globals {\n  b = 33\n}\n");
    repo.write(&format!("{}s.tm", level(40)), STACK);
    repo.terrace("generate").ok();
    assert!(repo.read(&format!("{}g.tf", level(40))).contains("16,\n  33,"));
}

#[test]
fn check_and_diff_write_nothing() {
    let repo = generated();
    assert_eq!(repo.terrace("generate --check").code, Some(0));
    repo.sh("mv b/g.tf b/old.tf");
    repo.write("v.tm", with_value("2"));
    repo.commit();
    insta::assert_snapshot!(repo.terrace("generate --check"), @r"
    exit: 2
    --- stdout
    Code generation report

    Out of date:

    - /a
    	[~] g.tf

    - /b
    	[+] g.tf
    	[-] old.tf

    Hint: '+', '~' and '-' mean the file would be created, changed and deleted, respectively.
    ");
    insta::assert_snapshot!(repo.terrace("generate --diff"), @r"
    exit: 2
    --- stdout
    --- a/a/g.tf
    +++ b/a/g.tf
    @@ -1,3 +1,3 @@
     // TERRAMATE: GENERATED AUTOMATICALLY DO NOT EDIT
     
    -x = 1
    +x = 2
    --- /dev/null
    +++ b/b/g.tf
    @@ -0,0 +1,3 @@
    +// TERRAMATE: GENERATED AUTOMATICALLY DO NOT EDIT
    +
    +x = 2
    --- a/b/old.tf
    +++ /dev/null
    @@ -1,3 +0,0 @@
    -// TERRAMATE: GENERATED AUTOMATICALLY DO NOT EDIT
    -
    -x = 1
    ");
    assert_eq!(repo.sh("git status --short"), "");
    repo.sh("terrace generate --diff > ../patch || true; git apply ../patch; terrace generate --check");
}

#[test]
fn staged_judges_what_is_about_to_be_committed() {
    let repo = generated();
    repo.commit();
    repo.write("v.tm", with_value("2"));
    assert_eq!(repo.terrace("generate --staged").code, Some(0));
    repo.sh("terrace generate; git add v.tm a; terrace generate --check");
    let stale = repo.terrace("generate --staged --diff");
    assert_eq!((stale.code, stale.stdout.lines().next()), (Some(2), Some("--- a/b/g.tf")));
    assert!(!stale.stdout.contains("a/a/g.tf"));

    // `git commit -a` gives its hooks an index of their own.
    repo.write(".git/hooks/pre-commit", "#!/bin/sh\nexec terrace generate --staged\n");
    repo.sh(
        "chmod +x .git/hooks/pre-commit; if git commit -qm stale; then exit 1; fi; git commit -qam current",
    );
}

#[test]
fn json_holds_changes_and_errors() {
    let repo = generated();
    repo.write("v.tm", with_value("2"));
    repo.write("b/v.tm", with_value("global.gone"));
    let output = repo.terrace("generate --diff --format json").refused(&[]);
    insta::assert_snapshot!(output.stdout, @r#"
    {
      "changes": [
        {
          "action": "update",
          "diff": "--- a/a/g.tf\n+++ b/a/g.tf\n@@ -1,3 +1,3 @@\n // TERRAMATE: GENERATED AUTOMATICALLY DO NOT EDIT\n \n-x = 1\n+x = 2\n",
          "directory": "/a",
          "path": "a/g.tf"
        }
      ],
      "errors": [
        {
          "column": 24,
          "file": "b/v.tm",
          "hint": null,
          "line": 2,
          "message": "`global.gone` is not defined",
          "notes": [],
          "severity": "error",
          "stacks": [
            "/b"
          ]
        }
      ],
      "warnings": [],
      "written": false
    }
    "#);
    repo.write("v.tm", "globals {");
    let unloadable: serde_json::Value =
        serde_json::from_str(&repo.terrace("generate --format json").refused(&[]).stdout).unwrap();
    assert_eq!(unloadable["errors"][0]["file"], "v.tm");
}

#[test]
fn github_actions_gets_annotations() {
    let repo = generated();
    repo.write("v.tm", with_value("2"));
    repo.write("b/v,1.tm", with_value("global.gone"));
    let output = repo.attempt("GITHUB_ACTIONS=true terrace generate --check");
    insta::assert_snapshot!(output.stderr.lines().filter(|line| line.starts_with("::")).collect::<Vec<_>>().join("\n"), @r"
    ::error file=a/g.tf,line=1,col=1::a/g.tf is out of date: run `terrace generate` and commit the result
    ::error file=b/v%2C1.tm,line=2,col=24::`global.gone` is not defined%0Ain stack /b
    ");
}

#[test]
fn generated_configuration_takes_effect_on_the_next_run() {
    let template =
        "generate_hcl \"child/stack.tm.hcl\" {\n  inherit = false\n  content {\n    stack {}\n  }\n}\n";
    let repo = Sandbox::new(&[("s/s.tm", &format!("{STACK}{template}"))]);
    assert!(repo.terrace("generate").stderr.contains("takes effect on the next run"));
    assert_eq!(repo.terrace("list").ok(), "s\ns/child\n");
}

#[test]
fn outside_git_the_root_is_where_required_version_is_set() {
    let repo = Sandbox::without_git();
    repo.write("top/a/s.tm", format!("{STACK}{}", generating("terramate.stack.path.absolute")));
    repo.terrace("-C top/a generate").refused(&["is not in a project", "required_version"]);
    repo.write("top/root.tm", "terramate {\n  required_version = \">= 0.4\"\n}\n");
    repo.terrace("-C top/a generate").ok();
    assert!(repo.read("top/a/g.tf").ends_with("x = \"/a\"\n"));
}

#[test]
fn a_bad_instance_stops_the_run_before_any_file_is_touched() {
    let repo = generated();
    repo.write("b/app.tm.yml", "kind: BundleInstance\n");
    repo.sh("rm g.tm");
    repo.terrace("generate").refused(&["b/app.tm.yml:1", "apiVersion"]);
    assert!(repo.exists("a/g.tf"));
}

#[test]
fn files_are_read_as_people_save_them() {
    let repo = generated();
    repo.write("größe 主/s.tm", "\u{feff}stack {\r\n\tname = \"é\"\r\n}");
    repo.write("größe 主/v.tm", b"# Latin-1: caf\xe9\nglobals {\n\tregion_name = terramate.stack.name\n}");
    repo.terrace("generate").ok();
    assert!(repo.read("größe 主/g.tf").ends_with("x = \"é\"\n"));
    repo.sh("sed -i.bak 's/$/\\r/' *.tm a/* b/*; rm *.bak */*.bak; terrace generate --detailed-exit-code");
    repo.write("a/s.tm", b"\xff\xfes\0t\0");
    repo.terrace("generate").refused(&["a/s.tm", "UTF-16"]);
}

#[test]
fn indentation_counts_towards_the_size_of_a_file() {
    let deep = format!("{}[for a in tm_range(1000) : global.row]{}", "[".repeat(50), "]".repeat(50));
    let repo = Sandbox::new(&[(
        "s.tm",
        &format!("{STACK}globals {{\nrow = tm_range(600)\ndeep = {deep}\n}}\n{}", generating("global.deep")),
    )]);
    repo.terrace("generate").refused(&["s.tm:", "the limit is 64 MiB"]);
}

#[test]
fn runaway_values_end_in_an_error() {
    let doubling = |pattern: &str| {
        (0..60)
            .map(|n| format!("s{} = {}\n", n + 1, pattern.replace('@', &format!("global.s{n}"))))
            .collect::<String>()
    };
    let nesting: String = (0..600).map(|n| format!("s{} = [global.s{n}]\n", n + 1)).collect();
    for body in [doubling("\"${@}${@}\""), doubling("[@, @]"), nesting, "s1 = 1e999999999\n".to_owned()] {
        let repo = Sandbox::new(&[("s.tm", &format!("{STACK}globals {{\ns0 = \"x\"\n{body}}}\n"))]);
        repo.terrace("generate").refused(&["s.tm:", "the limit is"]);
    }
}

#[test]
fn every_diff_applies_with_git() {
    let file = |name: &str, content: &str, condition: bool| {
        format!("generate_file \"{name}\" {{\n  content = \"{content}\"\n  condition = {condition}\n}}\n")
    };
    let templates = [
        file("a-empty", "", true),
        file("b-return", r"10%\r20%\n", true),
        file("c two words", "no line end", true),
        file(r#"d\t\"é\\"#, "x", true),
        file("e-emptied", "", true),
        file("f-latin", r"café\n", true),
        file("g-empty-goes", "", false),
        file("h-link-goes", "", false),
        file("i-filled", r"-- a\n++ b\n", true),
    ];
    for dir in [".", "s"] {
        let repo = Sandbox::new(&[("s/s.tm", &(templates.concat() + STACK)), ("s/e-emptied", "x\n")]);
        repo.write("s/f-latin", b"caf\xe9\n\0\n");
        repo.sh("cd s; touch g-empty-goes i-filled; ln -s s.tm h-link-goes");
        repo.commit();
        repo.sh(&format!("cd {dir}; terrace generate --diff | git apply; terrace generate --check"));
    }
}

#[test]
fn too_much_output_is_refused_before_anything_is_written() {
    let big = "globals {\n  big = tm_format(\"%60000000s\", \"\")\n}\n";
    let file = "generate_file \"f\" {\n  content = global.big\n}\n";
    let repo = Sandbox::new(&[("g.tm", &(big.to_owned() + file))]);
    for n in 0..40 {
        repo.write(&format!("s{n}/s.tm"), STACK);
    }
    repo.terrace("generate -j 1").refused(&["g.tm:4", "the limit is 512 MiB"]);
    repo.write(
        "g.tm",
        "globals {\n  slow = tm_regex(\"REGEX\", tm_format(\"%99999s\", \"\"))\n}\n"
            .replace("REGEX", &"(.*)".repeat(900)),
    );
    repo.terrace("generate -j 1").refused(&["takes too long", "more than 3 stacks fail so"]);
    assert_eq!(repo.sh("ls s0"), "s.tm\n");
}
