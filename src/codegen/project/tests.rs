//! Tests the loading of projects in memory, and has the helpers with which other tests load one.
use super::*;
use crate::base::diagnostic::Result;
use crate::base::files::{Disk, Overlay};
use crate::codegen::globals::Globals;

/// Loads a project that exists only in memory.
pub(crate) fn in_memory(files: &[(&str, &str)]) -> Result<Project, Diagnostics> {
    Project::load(tree(files))
}

fn tree(files: &[(&str, &str)]) -> Arc<dyn Files> {
    let mut overlay = Overlay::new(Arc::new(Disk::new("/nonexistent/project")));
    overlay.write(&ProjectPath::root().child("README"), "");
    for (name, text) in files {
        overlay.write(&ProjectPath::root().resolve(name).unwrap(), *text);
    }
    Arc::new(overlay)
}

/// The diagnostics as text, one to a line, each with its hint in brackets.
pub(crate) fn lines(diagnostics: &Diagnostics) -> String {
    let line = |diagnostic: &Diagnostic| {
        format!("{diagnostic}{}", diagnostic.hint.iter().map(|hint| format!(" [{hint}]")).collect::<String>())
    };
    diagnostics.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// The errors of a project that must fail to load.
#[track_caller]
fn errors(files: &[(&str, &str)]) -> String {
    lines(&in_memory(files).err().expect("the project must not load"))
}

fn import(source: &str) -> String {
    format!("import {{\n  source = \"{source}\"\n}}\n")
}

fn files_of(project: &Project, dir: &str) -> Vec<String> {
    project.directory(dir).unwrap().config_files().map(|file| file.path.to_string()).collect()
}

#[test]
fn hidden_and_skipped_directories_are_not_read() {
    let stack = "stack {}";
    let files = [
        ("a/s.tm", stack),
        ("a-b/s.tm.hcl", stack),
        ("a/b/s.tm", stack),
        (".git/s.tm", "?"),
        ("x/.tmskip", ""),
        ("x/y/s.tm", "?"),
        ("a/.s.tm", "?"),
    ];
    let project = in_memory(&files).unwrap();
    let within = |dir: &str| {
        project
            .stacks_within(&ProjectPath::root().resolve(dir).unwrap())
            .map(|stack| stack.dir.as_str())
            .collect::<Vec<_>>()
    };
    assert_eq!(within("/"), ["/a", "/a-b", "/a/b"]);
    assert_eq!(within("/a"), ["/a", "/a/b"]);
    assert_eq!(project.parent_stack(&project.stacks()[2]).unwrap().dir.as_str(), "/a");
}

#[test]
fn imports_come_before_own_files_and_nest() {
    let own = import("../lib/*.tm") + &import("/.hidden/any.hcl");
    let files = [
        ("s/own.tm", &*own),
        ("lib/b.tm", ""),
        ("lib/a.tm", &import("deep/c.tm")),
        ("lib/deep/c.tm", ""),
        (".hidden/any.hcl", ""),
    ];
    let project = in_memory(&files).unwrap();
    assert_eq!(
        files_of(&project, "/s"),
        ["/lib/deep/c.tm", "/lib/a.tm", "/lib/b.tm", "/.hidden/any.hcl", "/s/own.tm"]
    );
    assert_eq!(project.directory("/s").unwrap().files[0].through.len(), 2);
}

#[test]
fn a_double_star_matches_one_level_and_warns() {
    let files = [("s/s.tm", &*import("/lib/**/*.tm")), ("lib/a/one.tm", ""), ("lib/a/b/two.tm", "")];
    let project = in_memory(&files).unwrap();
    assert_eq!(files_of(&project, "/s"), ["/lib/a/one.tm", "/s/s.tm"]);
    assert!(lines(&project.warnings).contains("/lib/a/b/two.tm is left out"));
    assert!(in_memory(&files[..2]).unwrap().warnings.is_empty());
}

#[test]
fn a_directory_with_a_longer_name_is_not_a_child() {
    assert!(in_memory(&[("lib-user/s.tm", &import("/lib/a.tm")), ("lib/a.tm", "")]).is_ok());
}

#[test]
fn bad_imports_are_refused() {
    let refusal = |source: &str| {
        errors(&[
            ("a/s/s.tm", &import(source)),
            ("a/up.tm", ""),
            ("lib/stack.tm", "stack {}"),
            ("lib/sub/x", ""),
        ])
    };
    assert!(refusal("../up.tm").contains("from one above it"));
    assert!(refusal("../../../out.tm").contains("out of the project"));
    assert!(refusal("/lib/stak.tm").contains("did you mean `stack.tm`"));
    assert!(refusal("/lib/stack.tm").contains("`stack` block cannot be imported"));
    assert!(refusal("/lib/sub").contains("is not a file"));
    assert!(
        errors(&[("s/s.tm", &import("/lib/a.tm").repeat(2)), ("lib/a.tm", "")]).contains("imported twice")
    );
}

#[test]
fn an_import_cycle_names_its_files() {
    let found = errors(&[
        ("a/x.tm", &import("/b/x.tm")),
        ("b/x.tm", &import("/c/x.tm")),
        ("c/x.tm", &import("/a/x.tm")),
    ]);
    assert!(found.contains("/a/x.tm -> /b/x.tm -> /c/x.tm -> /a/x.tm"), "{found}");
}

#[test]
fn imports_have_limits() {
    let chain = |length: usize, sources: &dyn Fn(usize) -> String| {
        let texts: Vec<_> = (0..length)
            .flat_map(|n| {
                ["x", "y"].map(|name| {
                    (
                        format!("d{n:03}/{name}.tm"),
                        if n + 1 < length { sources(n + 1) } else { String::new() },
                    )
                })
            })
            .collect();
        errors(&texts.iter().map(|(name, text)| (&**name, &**text)).collect::<Vec<_>>())
    };
    assert!(chain(150, &|next| import(&format!("/d{next:03}/x.tm"))).contains("nested too deeply"));
    assert!(chain(16, &|next| import(&format!("/d{next:03}/*.tm"))).contains("too many files"));
}

#[test]
fn schema_errors_are_reported_together() {
    let found = errors(&[
        ("a/s.tm", "stack {\n  nmae = \"a\"\n  tags = [\"Prod\", \"x\", \"x\"]\n  id = 1\n}\nglobal {}\n"),
        ("b/s.tm", "x = 1\ngenerate_hcl {\n}\ngenerate_file \"f\" {\n  context = \"root\"\n}\n"),
        ("c/s.tm", "globals {\n  a = 1\n  map \"m\" {\n    key = 1\n  }\n}\nscript \"s\" {\n  job {}\n}\n"),
        ("d/1.tm", "globals {\n  a = 1\n}\nstack {}\n"),
        ("d/2.tm", "globals {\n  a = 2\n}\nstack {}\noutput \"o\" {\n  backend = \"b\"\n  value = 1\n}\n"),
    ]);
    insta::assert_snapshot!(found, @r#"
    a/s.tm:4:8: `id` must be a string, but is a number
    a/s.tm:3:24: "x" is in `tags` twice
    a/s.tm:3:11: "Prod" is not a valid tag [use lowercase letters and digits, with `.`, `_`, `-` or `/` between them]
    a/s.tm:2:3: `stack` has no attribute `nmae` [did you mean `name`?]
    a/s.tm:6:1: there is no block `global` [did you mean `globals`?]
    b/s.tm:1:1: the attribute `x` is outside any block [to define a global, put it in `globals { }`]
    b/s.tm:2:1: `generate_hcl` needs a label: the file to generate
    b/s.tm:2:1: `generate_hcl` needs a `content` block
    b/s.tm:4:1: `generate_file` needs the attribute `content`
    b/s.tm:5:13: `context` must be `stack` or `root`, without quotes
    c/s.tm:3:3: `map` needs the attribute `for_each`
    c/s.tm:3:3: `map` needs either a `value` attribute or a `value` block
    c/s.tm:8:3: `job` needs either `command` or `commands`
    d/2.tm:4:1: this directory's `stack` block is defined twice
    d/2.tm:2:3: `global.a` is defined twice
    d/2.tm:5:1: `output` is experimental, and not enabled [add "outputs-sharing" to `terramate.config.experiments` at the project's root]
    "#);
}

#[test]
fn settings_are_read_from_the_root() {
    let config = |body: &str| format!("terramate {{\n  config {{\n{body}\n  }}\n}}\n");
    let root = config(
        "git {\ndefault_branch = \"trunk\"\ncheck_untracked = false\n}\nchange_detection {\ngit {\nuntracked = \"off\"\n}\n}",
    );
    let project =
        in_memory(&[("a.tm", &root), ("sub/b.tm", &config("experiments = [\"scripts\"]"))]).unwrap();
    assert_eq!(project.config.git.default_branch.as_deref(), Some("trunk"));
    assert_eq!(project.config.disabled_safeguards, ["git-untracked".into()]);
    assert_eq!(project.config.detect_untracked, Some(false));
    assert!(
        project.config.experiments.is_empty()
            && lines(&project.warnings).contains("only at the project's root")
    );

    assert!(errors(&[("a.tm", &config("gti {}"))]).contains("did you mean `git`"));
    assert!(errors(&[("a.tm", &root), ("b.tm", &root)]).contains("defined twice"));
    assert!(
        errors(&[("a.tm", &root), ("b.tm", &config("disable_safeguards = [\"git\"]"))])
            .contains("together with `disable_safeguards`")
    );
    assert!(
        errors(&[("terrace.hcl", "generate {\n  preserve_layuot = true\n}\n")])
            .contains("did you mean `preserve_layout`")
    );
}

#[test]
fn required_version_is_checked_against_terramate() {
    let requiring = |constraint: &str| {
        in_memory(&[("a.tm", &format!("terramate {{\n  required_version = \"{constraint}\"\n}}\n"))]).is_ok()
    };
    assert!(requiring("~> 0.17.0") && requiring(">= 0.4, < 1.0"));
    assert!(!requiring("~> 0.16.0") && !requiring("soon"));
}

#[test]
fn ids_that_differ_only_in_case_are_duplicates() {
    let project = in_memory(&[
        ("a/s.tm", "stack {\n  id = \"X\"\n}"),
        ("b/s.tm", "stack {\n  id = \"x\"\n}"),
        ("c/s.tm", "stack {}"),
    ])
    .unwrap();
    assert!(lines(&project.duplicate_ids()).starts_with("b/s.tm:2:8: the stacks /a and /b have the same id"));
}

#[test]
fn stack_filters_match_as_in_terramate() {
    let admits = |pattern: &str, stack: &str| {
        let text = format!(
            "generate_file \"f\" {{\n  content = \"\"\n  stack_filter {{\n    project_paths = [\"{pattern}\"]\n  }}\n}}\n"
        );
        let project = in_memory(&[("g.tm", &text)]).unwrap();
        project.directories()[0]
            .templates()
            .all(|template| template.admits(&ProjectPath::root().resolve(stack).unwrap()))
    };
    for (pattern, matching, other) in [
        ("vpc", "/a/vpc", "/a/my-vpc"),
        ("/a/*", "/a/b", "/a/b/c"),
        ("/a**", "/ab/c", "/b"),
        ("/a/**/b", "/a/b", "/a/b/c"),
        ("**/prod/*", "/x/prod/a", "/x/prod"),
        ("/[a-c]?/[!x]", "/b1/y", "/b1/x"),
        ("/{a,b}", "/{a,b}", "/a"),
        ("/a***b", "/a/x/b", "/a/x"),
    ] {
        assert!(admits(pattern, matching) && !admits(pattern, other), "{pattern}");
    }
}

#[test]
fn what_can_be_read_comes_with_the_errors_of_the_rest() {
    let files = [
        ("a/s.tm", "stack {\n  name = \"kept\"\n  tags = 1\n}\nglobls {}\nglobals {\n  x = 1\n}\n"),
        ("b/s.tm", "stack {}"),
        ("b/half.tm", "globals {\n  x =\n"),
        ("terrace.hcl", "layer {}\ngenerate {\n  preserve_layout = true\n}\n"),
    ];
    let (project, errors) = Project::read(tree(&files), None);
    let file_and_line = |error: &Diagnostic| {
        let span = error.span.as_ref().unwrap();
        format!("{}:{}", span.source().path.as_ref().unwrap(), span.line())
    };
    assert_eq!(
        Vec::from_iter(errors.iter().map(file_and_line)),
        ["/a/s.tm:3", "/a/s.tm:5", "/b/half.tm:1", "/terrace.hcl:1"]
    );
    assert_eq!(Vec::from_iter(project.stacks().iter().map(|stack| &*stack.name)), ["kept", "b"]);
    assert_eq!(project.directory("/a").unwrap().globals.len(), 1);
    assert_eq!(files_of(&project, "/b"), ["/b/half.tm", "/b/s.tm"]);
    assert!(project.settings.preserve_layout);
}

#[test]
fn a_second_load_parses_only_what_may_read_differently() {
    let imports = import("/lib/shared.tm");
    let version = |word| {
        let stack = format!("stack {{\n  name = \"{word}\"\n}}\n");
        tree(&[
            ("edited/s.tm", &stack),
            ("lib/.tmskip", ""),
            ("lib/shared.tm", "globals {}"),
            ("reads/s.tm", "stack {\n  name = tm_file(\"name\")\n}\n"),
            ("reads/name", word),
            ("same/i.tm", &imports),
            ("same/s.tm", "stack {\n  name = \"fixed\"\n}\n"),
        ])
    };
    let first = Project::load(version("one")).unwrap();
    let second = first.reload(version("two")).unwrap();
    let all = |project: &Project| -> Vec<_> {
        project
            .directories()
            .iter()
            .flat_map(|dir| &dir.files)
            .map(|included| included.file.clone())
            .collect()
    };
    let shared = all(&first).into_iter().zip(all(&second)).filter(|(old, new)| Arc::ptr_eq(old, new));
    assert_eq!(
        Vec::from_iter(shared.map(|(file, _)| file.path.to_string())),
        ["/lib/shared.tm", "/same/i.tm", "/same/s.tm"]
    );
    assert_eq!(Vec::from_iter(second.stacks().iter().map(|stack| &*stack.name)), ["two", "two", "fixed"]);
}

#[test]
fn a_second_load_reports_the_same_errors() {
    let two = "stack {}\nstack {}\n";
    let files = [
        ("a/s.tm", two),
        ("b/s.tm", "stack {}"),
        ("b/t.tm", "stack {}"),
        ("c/s.tm", "stak {}"),
        ("d/s.tm", "?"),
    ];
    let (first, errors) = Project::read(tree(&files), None);
    assert_eq!(errors.len(), 4);
    assert_eq!(lines(&Project::read(tree(&files), Some(&first)).1), lines(&errors));
}

#[test]
fn a_value_does_not_outlive_its_experiment() {
    let stack = ("a/s.tm", "stack {}\nglobals {\n  x = tm_tomlencode({ a = 1 })\n}\n");
    let enabled = ("root.tm", "terramate {\n  config {\n    experiments = [\"toml-functions\"]\n  }\n}\n");
    let evaluates = |project: &Project| Globals::new(project).for_stack(&project.stacks()[0]).is_ok();
    let first = in_memory(&[stack, enabled]).unwrap();
    assert!(evaluates(&first) && !evaluates(&first.reload(tree(&[stack])).unwrap()));
}

#[test]
fn every_block_of_the_settings_is_checked() {
    for (text, expected) in [
        ("layer {}", "did you mean `layers`?"),
        ("layers { stroe = \"x\" }", "did you mean `store`?"),
        ("layers { cost_tags = \"yes\" }", "must be a bool"),
        ("check {\n  disabel \"x\" {}\n}", "did you mean `disable`?"),
        ("check {\n  disable {}\n}", "needs a label"),
    ] {
        let found = errors(&[("terrace.hcl", text)]);
        assert!(found.contains(expected), "{found}");
    }
}

#[test]
fn a_block_that_is_written_as_an_attribute_is_named_as_that() {
    let found = errors(&[("a.tm", "generate_hcl \"x\" {\n lets = {}\n content {}\n condition {}\n}\n")]);
    assert!(found.contains("[it is a block: `lets { ... }`]"), "{found}");
    assert!(found.contains("[it is an attribute: `condition = ...`]"), "{found}");
}
