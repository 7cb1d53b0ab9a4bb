//! Tests change detection and removals on small git repositories.
use std::sync::Arc;

use super::{Base, DetectionOptions, RemovalKind, changed, removals};
use crate::analysis::deployments::{Deployments, EnvMode};
use crate::base::files::Disk;
use crate::base::git::Repository;
use crate::base::git::tests::Repo;
use crate::codegen::project::Project;

const STACK: &str = "stack {}\n";
const THING: &str = "resource \"terraform_data\" \"db\" {}\n";

/// Calls `look` with the present deployments, and with the commit tagged `start` as the base.
fn since_start<T>(repo: &Repo, look: impl FnOnce(&Deployments, &Base) -> T) -> T {
    let project = Project::load(Arc::new(Disk::new(&repo.dir))).unwrap();
    let repository = Repository::open(&repo.dir);
    let [start, head] = ["start", "HEAD"].map(|name| repository.resolve(name).unwrap());
    let base = Base::new(&repository, start, head, Vec::new()).unwrap();
    look(&Deployments::new(&project, EnvMode::Unknown).unwrap(), &base)
}

fn start(files: &[(&str, &str)]) -> Repo {
    let repo = Repo::new(files);
    repo.git("tag start");
    repo
}

/// What is selected, then the warnings.
fn selected(repo: &Repo) -> String {
    since_start(repo, |all, base| {
        let options = DetectionOptions {
            follows_file_reads: true,
            all_reasons: false,
            fallback: None,
            base: Some(base),
            selects_removed: false,
            tree: None,
            command: &[],
        };
        let (found, warnings) = changed(all, &all.ids().collect::<Vec<_>>(), &base.paths, options).unwrap();
        let names = found.iter().map(|(index, _)| all[*index].to_string());
        names
            .chain(warnings.iter().map(|warning| format!("({})", warning.message)))
            .collect::<Vec<_>>()
            .join(" ")
    })
}

/// The outcome of one commit of `edits` in a project with the stacks `a` and `b`.
fn after(files: &[(&str, &str)], edits: &[(&str, &str)]) -> String {
    let repo = start(&[&[("a/stack.tm", STACK), ("b/stack.tm", STACK)], files].concat());
    repo.commit(edits);
    selected(&repo)
}

fn env(line: &str) -> String {
    format!("terramate {{\n config {{\n run {{\n env {{\n {line}\n }}\n }}\n }}\n}}\n")
}

fn s3(settings: &str) -> String {
    format!("terraform {{\n backend \"s3\" {{\n {}\n }}\n}}\n", settings.replace(';', "\n"))
}

#[test]
fn the_environment_is_an_input_with_all_that_is_behind_it() {
    let size = [
        ("a/env.tm", &*env("TF_VAR_size = global.size")),
        ("size.tm", "globals {\n size = \"s\"\n other = 1\n}\n"),
    ];
    assert_eq!(after(&size, &[("size.tm", "globals {\n size = \"l\"\n other = 1\n}\n")]), "/a");
    assert_eq!(after(&size, &[("size.tm", "globals {\n size = \"s\"\n other = 2\n}\n")]), "");
    let read = [size[0], ("size.tm", "globals {\n size = tm_file(\"../size.txt\")\n}\n"), ("size.txt", "s")];
    assert_eq!(after(&read, &[("size.txt", "l")]), "/a");
    assert_eq!(after(&read, &[("other.txt", "l")]), "");
    assert_eq!(after(&[("env.tm", &env("TF_WORKSPACE = \"blue\""))], &[("env.tm", "")]), "/a /b");
    assert_eq!(after(&[("env.tm", &env("TF_LOG = \"a\""))], &[("env.tm", &env("TF_LOG = \"b\""))]), "");
}

#[test]
fn a_branch_that_only_the_outside_takes_is_compared_too() {
    let choice = |value: &str| env(&format!("PROFILE = env.STAGE == \"prod\" ? \"{value}\" : \"dev\""));
    assert_eq!(after(&[("env.tm", &choice("x"))], &[("env.tm", &choice("y"))]), "/a /b");
    assert_eq!(after(&[("env.tm", &choice("x"))], &[("env.tm", &(choice("x") + "# comment\n"))]), "");
}

#[test]
fn files_on_a_command_line_are_inputs() {
    let script = |command: &str| format!("script \"p\" {{\n job {{\n command = {command}\n }}\n}}\n");
    let scripts = ("root.tm", "terramate {\n config {\n experiments = [\"scripts\"]\n }\n}\n");
    for setting in [
        env("TF_CLI_ARGS_plan = \"-input=false -var-file '../vars/p q.tfvars'\""),
        env(
            "TF_CLI_ARGS_init = \"-backend-config=${terramate.root.path.fs.absolute}/vars/${env.STAGE}.tfvars\"",
        ),
        script(r#"["tofu", "plan", "-var-file=../vars/p q.tfvars", env.MORE]"#),
        script(r#"["sh", "-c", "tofu init && tofu plan -var-file=../vars/$STAGE.tfvars"]"#),
    ] {
        let files = [scripts, ("a/run.tm", &setting), ("vars/p q.tfvars", "")];
        assert_eq!(after(&files, &[("vars/p q.tfvars", "a = 1\n")]), "/a", "{setting}");
    }
}

#[test]
fn a_bare_path_counts_if_it_leaves_the_stack_and_exists() {
    for code in [
        "data \"archive_file\" \"z\" {\n source_dir = \"../lambda\"\n}\n",
        "module \"m\" {\n source = \"acme/fn/aws\"\n paths = [\"./../lambda/main.py\"]\n}\n",
        "locals {\n top = \"..\"\n}\nresource \"a\" \"b\" {\n command = \"zip -r x ${local.top}/lambda\"\n}\n",
        "variable \"dir\" {\n default = \"../lambda\"\n}\n",
    ] {
        let files = [("a/main.tf", code), ("lambda/main.py", "")];
        assert_eq!(after(&files, &[("lambda/main.py", "1")]), "/a", "{code}");
        assert_eq!(after(&files, &[("notes.txt", "1")]), "", "{code}");
    }
    let repo =
        start(&[("a/stack.tm", STACK), ("a/terraform.tfvars", "chart = \"../chart\"\n"), ("chart/x", "")]);
    repo.git("rm -qr chart");
    repo.commit(&[]);
    assert_eq!(selected(&repo), "/a");
}

#[test]
fn a_template_reads_files_in_its_turn() {
    let files = [
        ("a/main.tf", "output \"o\" {\n value = templatefile(\"../t/outer.tftpl\", { name = \"x\" })\n}\n"),
        ("t/outer.tftpl", "${file(\"../keys/${name}.pub\")}\n"),
    ];
    assert_eq!(after(&files, &[("keys/x.pub", "1")]), "/a");
    assert_eq!(after(&files, &[("keys/y.pub", "1")]), "");
}

#[test]
fn the_known_part_of_a_name_narrows_a_read() {
    let files = [(
        "a/main.tf",
        "variable \"x\" {}\noutput \"o\" {\n value = file(\"../envs/prod-${var.x}.yaml\")\n}\n",
    )];
    for (file, expected) in
        [("prod-1.yaml", "/a"), ("prod-1/deep.yaml", "/a"), ("dev-1.yaml", ""), ("prod-1.md", "")]
    {
        assert_eq!(after(&files, &[(&format!("envs/{file}"), "1")]), expected, "{file}");
    }
}

#[test]
fn stacks_that_call_their_parent_do_not_select_each_other() {
    let call = "module \"m\" {\n source = \"../\"\n}\n";
    let files = [("a/main.tf", call), ("b/main.tf", call), ("main.tf", "")];
    assert_eq!(after(&files, &[("a/notes.txt", "1")]), "/a");
    assert_eq!(after(&files, &[("main.tf", "# 1")]), "/a /b");
}

#[test]
fn what_selects_nothing_is_named() {
    assert_eq!(
        after(&[], &[("vars/p.tfvars", "")]),
        "(/vars/p.tfvars changed, but no stack is known to read it)"
    );
    assert_eq!(
        after(&[("terrace.hcl", "changes {\n ignore = [\"/vars\"]\n}\n")], &[("vars/p.tfvars", "")]),
        ""
    );
    let template = "generate_hcl \"g.tf\" {\n content {}\n}\n";
    assert!(after(&[], &[("root.tm", template)]).contains("generated code is stale"));
    assert_eq!(after(&[], &[("b/stack.tm", "")]), "(/b is removed, but its resources are still running)");
}

#[test]
fn a_file_deleted_from_a_computed_watch_still_counts() {
    let stack = "stack {\n watch = [for f in tm_fileset(\"../cfg\", \"*\") : \"/cfg/${f}\"]\n}\n";
    let repo = start(&[("a/stack.tm", stack), ("cfg/one", ""), ("cfg/two", "")]);
    repo.git("rm -q cfg/one");
    repo.commit(&[]);
    assert_eq!(selected(&repo), "/a");
}

#[test]
fn a_trigger_hides_no_later_commit() {
    let repo = start(&[("a/stack.tm", STACK)]);
    let trigger = "trigger {\n type = ignore-change\n}\n";
    repo.commit(&[("a/main.tf", "# 1"), (".tmtriggers/a/1.tm.hcl", trigger)]);
    assert_eq!(selected(&repo), "");
    repo.commit(&[("a/main.tf", "# 2")]);
    assert!(selected(&repo).starts_with("/a (/a/main.tf changed after"));
    repo.commit(&[(".tmtriggers/a/2.tm.hcl", trigger)]);
    assert_eq!(selected(&repo), "");
}

const TWO: &str = "deployment \"dev\" {\n stacks = [\"/a\"]\n workspace = \"dev\"\n var_files = [\"dev.tfvars\"]\n}\n\
    deployment \"prod\" {\n stacks = [\"/a\"]\n workspace = \"prod\"\n var_files = [\"prod.tfvars\"]\n}\n";

#[test]
fn a_deployment_is_selected_by_what_it_alone_reads() {
    let files = [
        ("terrace.hcl", TWO),
        ("a/dev.tfvars", "env = \"dev\"\n"),
        ("a/prod.tfvars", "env = \"prod\"\n"),
        ("a/main.tf", "variable \"env\" {}\noutput \"o\" {\n value = file(\"../envs/${var.env}.yaml\")\n}\n"),
    ];
    assert_eq!(after(&files, &[("a/prod.tfvars", "env = \"prod\" # 1\n")]), "/a@prod");
    assert_eq!(after(&files, &[("envs/dev.yaml", "1")]), "/a@dev");
    assert_eq!(after(&files, &[("a/more.tf", "")]), "/a@dev /a@prod");
    assert_eq!(
        after(&files, &[("terrace.hcl", &TWO.replace("workspace = \"dev\"", "workspace = \"d\""))]),
        "/a@dev"
    );
}

/// What becomes of `/old`, with this code, when it is removed and `added` is written.
fn removal_kind(code: &str, files: &[(&str, &str)], added: &[(&str, &str)]) -> String {
    let repo = start(&[&[("old/stack.tm", STACK), ("old/main.tf", code)], files].concat());
    repo.git("rm -qr old");
    repo.commit(added);
    since_start(&repo, |now, base| {
        let before = Deployments::new(base.project(now.project).unwrap(), EnvMode::Unknown).unwrap();
        match removals(&before, now, None, &base.paths, &|_, _| false).pop().unwrap().kind {
            RemovalKind::Gone => "gone".to_owned(),
            RemovalKind::Moved { successor, .. } => format!("moved to {successor}"),
            RemovalKind::Unclear(_) => "unclear".to_owned(),
        }
    })
}

#[test]
fn a_removed_stack_is_gone_only_if_nothing_can_have_its_state() {
    let [own, other, partial] =
        ["key = \"k\"", "key = \"other\"", ""].map(|key| s3(&format!("bucket = \"b\"; {key}")));
    let beside = |code: &str| removal_kind(&own, &[("live/stack.tm", STACK), ("live/main.tf", code)], &[]);
    assert_eq!(beside(&other), "gone");
    assert_eq!(beside(&own), "moved to /live");
    assert_eq!(beside(&partial), "unclear");
    assert_eq!(beside(&s3("bucket = \"c\"")), "gone");
    assert_eq!(beside(&own.replace("}\n}", "")), "unclear");
    assert_eq!(removal_kind(&partial, &[], &[]), "gone");
    assert_eq!(removal_kind(&own, &[], &[("old/main.tf", &own)]), "unclear");
    assert_eq!(
        removal_kind(
            &own,
            &[],
            &[("parked/.tmskip", ""), ("parked/stack.tm", STACK), ("parked/main.tf", &own)]
        ),
        "unclear"
    );
    assert_eq!(
        removal_kind(&own, &[], &[("old/.tmskip", ""), ("old/stack.tm", STACK), ("old/main.tf", &own)]),
        "unclear"
    );
}

#[test]
fn a_stack_that_took_a_copy_of_its_state_along_is_not_gone() {
    let [old, new] = ["old", "new"].map(|key| s3(&format!("bucket = \"b\"; key = \"{key}\"")) + THING);
    let moved = [("new/stack.tm", STACK), ("new/main.tf", &*new), ("new/.state-moved", "renamed")];
    assert_eq!(removal_kind(&old, &[], &moved[..2]), "unclear");
    assert_eq!(removal_kind(&old, &[], &moved), "moved to /new");
    assert_eq!(removal_kind(&old, &moved[..2], &[]), "gone");
    let state = "{\"lineage\": \"1\"}";
    let rewritten = [("new/stack.tm", STACK), ("new/terraform.tfstate", state)];
    assert_eq!(removal_kind(THING, &[("old/terraform.tfstate", state)], &rewritten), "moved to /new");
}
