//! `terrace move`

use super::{DEVELOPMENT, example, fingerprint, without_ids};
use crate::analysis::check::{backend, stack};
use crate::sandbox::{STACK, Sandbox, generating};

#[test]
fn a_move_to_another_region_changes_the_provider() {
    let repo = example();
    repo.write(&format!("{DEVELOPMENT}/eu-west-1/acm/.terraform/untracked"), "kept");
    let before = fingerprint(&repo);
    let command = format!("-C {DEVELOPMENT} move eu-west-1/acm us-east-1/certs/acm");
    let rehearsal = repo.terrace(&format!("{command} --dry-run")).ok();
    assert_eq!(fingerprint(&repo), before);
    let output = repo.terrace(&command);
    assert_eq!(output.stdout, rehearsal.replace("Would move", "Moved"));
    insta::assert_snapshot!(output, @r#"
    exit: 0
    --- stdout
    Moved /stacks/aws/acme-development/eu-west-1/acm to /stacks/aws/acme-development/us-east-1/certs/acm

    Edited:
    --- a/stacks/aws/acme-development/us-east-1/certs/acm/main.tf
    +++ b/stacks/aws/acme-development/us-east-1/certs/acm/main.tf
    @@ -1,5 +1,5 @@
     module "certificate" {
    -  source      = "../../../../../modules/acm-certificate"
    +  source      = "../../../../../../modules/acm-certificate"
       domain_name = "api.dev.example.com"
       zone_name   = "dev.example.com"
     }
    --- a/stacks/aws/acme-development/us-east-1/certs/acm/stack.tm.hcl
    +++ b/stacks/aws/acme-development/us-east-1/certs/acm/stack.tm.hcl
    @@ -2,6 +2,6 @@
       name        = "acm"
       description = "TLS certificate for the public API"
       tags        = ["acm"]
    -  after       = ["../dns"]
    +  after       = ["../../../eu-west-1/dns"]
       id          = "de8fcd3c-575d-487f-9e63-9630e3f31aaf"
     }

    Regenerated:
    --- a/stacks/aws/acme-development/us-east-1/certs/acm/001_terramate_generated_providers.tf
    +++ b/stacks/aws/acme-development/us-east-1/certs/acm/001_terramate_generated_providers.tf
    @@ -13,7 +13,7 @@
         "111111111111",
       ]
       profile = "acme-development"
    -  region  = "eu-west-1"
    +  region  = "us-east-1"
       default_tags {
         tags = {
           Environment = "development"
    "#);
    assert_eq!(repo.read(&format!("{DEVELOPMENT}/us-east-1/certs/acm/.terraform/untracked")), "kept");
    repo.sh("terrace generate --check; terrace check --strict; test -z \"$(find . -name '.terrace-*')\"");
}

#[test]
fn a_move_to_another_account_needs_consent() {
    let repo = example();
    let before = fingerprint(&repo);
    let command = "-C stacks/aws move acme-development/us-east-1 acme-production/us-east-1";
    insta::assert_snapshot!(without_ids(repo.terrace(command)), @r#"
    exit: 1
    --- stderr
    error: the backend's location would change in /stacks/aws/acme-production/us-east-1/logs
     |
     = note: /stacks/aws/acme-development/us-east-1/logs -> /stacks/aws/acme-production/us-east-1/logs
             old: s3 (bucket = "tf-state-euw1-111111111111", key = "terraform/stacks/by-id/ID/terraform.tfstate")
             new: s3 (bucket = "tf-state-euw1-222222222222", key = "terraform/stacks/by-id/ID/terraform.tfstate")
     = hint: with `--allow-backend-change`, the move goes on and writes `.state-moved`.
             `terrace plan` then shows the move of the state, and `terrace apply` copies it

    "#);
    repo.terrace(&format!("{command} --dry-run")).refused(&["Would move", "+++ b/", "would change"]);
    assert_eq!(fingerprint(&repo), before);
    let allowed = repo.terrace(&format!("{command} --allow-backend-change"));
    assert!(allowed.stderr.contains("warning: the backend's location changed"), "{allowed}");
    allowed.ok();
    repo.terrace("check").ok();
    repo.sh("find stacks -name .state-moved -delete");
    repo.terrace("check").refused(&["state-moved"]);
    repo.terrace("check --allow state-moved").ok();
}

#[test]
fn every_literal_path_still_arrives() {
    let code = r#"module "out" { source = "../modules/m" } # ../modules/m
module "in"   {   source="./local"   }
module "far" { source = "../../outside" }
locals {
  a = file("../data/a.txt")
  b = templatefile("${path.module}/../data/${var.name}.tpl", {})
  c = "cat ${path.root}/../data/a.txt > ${path.module}/own.txt"
  d = fileset("../data/", "*")
}
"#;
    let template = r#"import { source = "../lib/i.tm" }
generate_hcl "g.tf" {
  content {
    module "g" {
      source = "../modules/m"
      text   = tm_file("../data/a.txt")
    }
  }
}
"#;
    let repo = Sandbox::new(&[
        (
            "s/stack.tm",
            &stack(r#"after = ["../other", "tag:x"]; wants = ["/other"]; watch = ["../data/*.txt"]"#),
        ),
        ("s/main.tf", code),
        ("s/g.tm", template),
        ("s/json.tf.json", r#"{"module": {"j": {"source": "../modules/m"}}}"#),
        ("s/local/main.tf", "module \"m\" { source = \"../../modules/m\" }\n"),
        ("s/lib/shared.tm", ""),
        (
            "other/stack.tm",
            &(stack(r#"wanted_by = ["/s"]; before = ["../s/"]"#) + "import { source = \"/s/lib/*.tm\" }\n"),
        ),
        (
            "other/main.tf",
            "module \"m\" { source = \"../s/local\" }\nmodule \"n\" { source = \"../modules/m\" }\n",
        ),
        ("modules/m/main.tf", ""),
        ("data/a.txt", "a"),
        ("lib/i.tm", ""),
    ]);
    repo.write("s/latin.tf", b"# caf\xe9\r\nmodule \"l\" {\r\n  source = \"../modules/m\"\r\n}\r\n");
    repo.sh("ln -s ../data/a.txt s/out; ln -s ../s/out other/in; ln -s main.tf s/own; chmod +x s/main.tf; terrace generate");
    let output = repo.terrace("move s deep/er");
    let changed = output.stdout.lines().filter(|line| line.starts_with('+') || line.starts_with("link"));
    insta::assert_snapshot!(changed.collect::<Vec<_>>().join("\n").replace('\r', ""), @r#"
    +++ b/deep/er/g.tm
    +import { source = "../../lib/i.tm" }
    +      source = "../../modules/m"
    +      text   = tm_file("../../data/a.txt")
    +++ b/deep/er/json.tf.json
    +{"module": {"j": {"source": "../../modules/m"}}}
    +++ b/deep/er/latin.tf
    +  source = "../../modules/m"
    +++ b/deep/er/local/main.tf
    +module "m" { source = "../../../modules/m" }
    +++ b/deep/er/main.tf
    +module "out" { source = "../../modules/m" } # ../modules/m
    +module "far" { source = "../../../outside" }
    +  a = file("../../data/a.txt")
    +  b = templatefile("${path.module}/../../data/${var.name}.tpl", {})
    +  c = "cat ${path.root}/../../data/a.txt > ${path.module}/own.txt"
    +  d = fileset("../../data/", "*")
    +++ b/deep/er/stack.tm
    +  after = ["../../other", "tag:x"]
    +  watch = ["../../data/*.txt"]
    +++ b/other/main.tf
    +module "m" { source = "../deep/er/local" }
    +++ b/other/stack.tm
    +  wanted_by = ["/deep/er"]
    +  before = ["../deep/er/"]
    +import { source = "/deep/er/lib/*.tm" }
    link deep/er/out -> ../../data/a.txt
    link other/in -> ../deep/er/out
    +++ b/deep/er/g.tf
    +  source = "../../modules/m"
    "#);
    assert_eq!(output.stderr, "");
    let latin = std::fs::read(repo.path("deep/er/latin.tf")).unwrap();
    assert_eq!(latin, b"# caf\xe9\r\nmodule \"l\" {\r\n  source = \"../../modules/m\"\r\n}\r\n");
    assert_eq!(repo.read("other/in"), "a");
    repo.sh("test -x deep/er/main.tf; terrace generate --check");
}

#[test]
fn a_moved_module_is_followed_by_its_callers_and_their_templates() {
    let template = "generate_hcl \"g.tf\" {\n content {\n module \"g\" {\n \
        source = \"${terramate.stack.path.to_root}/modules/m\"\n }\n }\n}\n";
    let repo = Sandbox::new(&[
        ("g.tm", template),
        ("a/stack.tm", STACK),
        ("b/c/stack.tm", STACK),
        ("modules/m/main.tf", ""),
    ]);
    repo.terrace("generate").ok();
    assert_eq!(repo.terrace("move modules/m modules/aws/m").stderr, "");
    assert!(repo.read("b/c/g.tf").contains("\"../../modules/aws/m\""));
    assert_eq!(repo.sh("terrace check --strict >&2; terrace list"), "a\nb/c\n");
}

#[test]
fn paths_that_cannot_be_rewritten_are_reported() {
    let repo = Sandbox::new(&[
        ("all/s/stack.tm", &stack(r#"after = [tm_lower("../../OTHER")]"#)),
        (
            "all/s/main.tf",
            "locals {\n  up   = \"..\"\n  text = file(\"${local.up}/a.txt\")\n  zip  = \"../a.txt\"\n}\n",
        ),
        ("all/a.txt", ""),
        ("other/stack.tm", &stack(r#"wants = ["/all"]"#)),
    ]);
    repo.terrace("move all/s s")
        .refused(&["--allow-stale-paths /all/s/main.tf,/all/s/stack.tm,/other/stack.tm"]);
    insta::assert_snapshot!(repo.terrace("move all/s s --allow-stale-paths s/main.tf,all/s/stack.tm,/other/stack.tm"), @r#"
    exit: 0
    --- stdout
    Moved /all/s to /s
    --- stderr
    warning: this path is computed, and will lead somewhere else
     --> all/s/stack.tm:2:12
      |
    2 |   after = [tm_lower("../../OTHER")]
      |            ^^^^^^^^^^^^^^^^^^^^^^^
      |
      = hint: it is not rewritten; in place of "../../other", "../other" would lead to the same place
    warning: this takes in /all/s, but will not take in /s
     --> other/stack.tm:2:12
      |
    2 |   wants = ["/all"]
      |            ^^^^^^
      |
      = hint: add an entry for the new place, if it should still count
    warning: if this is a path, it will lead somewhere else
     --> all/s/main.tf:4:10
      |
    4 |   zip  = "../a.txt"
      |          ^^^^^^^^^^
      |
      = hint: it is not rewritten; in place of "../a.txt", "../all/a.txt" would lead to the same place
    warning: this path will lead to /a.txt, which does not exist
     --> s/main.tf:3:15
      |
    3 |   text = file("${local.up}/a.txt")
      |               ^^^^^^^^^^^^^^^^^^^
      |
      = note: in stack /s
      = hint: correct it by hand
    "#);
}

#[test]
fn a_plain_root_module_becomes_a_stack() {
    let repo = example();
    let code = "\nprovider \"aws\" {}\n\nmodule \"zone\" {\n  source = \"../../modules/dns-zone\"\n}\n";
    repo.write("legacy/zone/main.tf", backend("s3", "bucket = \"old\"; key = \"zone\"") + code);
    let command = format!("move legacy/zone {DEVELOPMENT}/eu-west-1/zone");
    repo.terrace(&command).refused(&["old: s3 (bucket = \"old\", key = \"zone\")", "--allow-backend-change"]);
    let output = repo.terrace(&format!("{command} --allow-backend-change"));
    assert!(output.stderr.contains("`provider aws` is now generated too"), "{output}");
    insta::assert_snapshot!(without_ids(output.ok().split("\nRegenerated").next().unwrap()), @r#"
    Moved /legacy/zone to /stacks/aws/acme-development/eu-west-1/zone
    Created stack /stacks/aws/acme-development/eu-west-1/zone

    Edited:
    --- /dev/null
    +++ b/stacks/aws/acme-development/eu-west-1/zone/.state-moved
    @@ -0,0 +1,3 @@
    +Moved from /legacy/zone
    +  old: s3 (bucket = "old", key = "zone")
    +  new: s3 (bucket = "tf-state-euw1-111111111111", key = "terraform/stacks/by-id/ID/terraform.tfstate")
    --- a/stacks/aws/acme-development/eu-west-1/zone/main.tf
    +++ b/stacks/aws/acme-development/eu-west-1/zone/main.tf
    @@ -1,12 +1,8 @@
     terraform {
    -  backend "s3" {
    -    bucket = "old"
    -    key = "zone"
    -  }
     }
     
     provider "aws" {}
     
     module "zone" {
    -  source = "../../modules/dns-zone"
    +  source = "../../../../../modules/dns-zone"
     }
    --- /dev/null
    +++ b/stacks/aws/acme-development/eu-west-1/zone/stack.tm.hcl
    @@ -0,0 +1,5 @@
    +stack {
    +  name        = "zone"
    +  description = "zone"
    +  id          = "ID"
    +}
    "#);
    repo.sh("terrace generate --check; terrace check --strict");
}

#[test]
fn local_state_moves_with_its_stack() {
    let repo = Sandbox::new(&[
        ("a/stack.tm", STACK),
        ("a/terraform.tfstate", "{}"),
        ("b/stack.tm", STACK),
        ("b/main.tf", &backend("local", "path = \"../state/b\"")),
    ]);
    repo.sh("terrace move a x/a; terrace move b x/b");
    assert!(repo.exists("x/a/terraform.tfstate"));
    assert!(repo.read("x/b/main.tf").contains("\"../../state/b\""));
}

#[test]
fn a_failure_leaves_the_tree_as_it_was() {
    let repo = Sandbox::new(&[
        ("s/stack.tm", &stack("after = [\"../other\"]")),
        ("other/stack.tm", &stack("wants = [\"../s\"]")),
        ("failing/g.tm", &generating("global.gone")),
        ("big/g.tm", "generate_file \"sub/big\" {\n  content = tm_format(\"%09000d\", 1)\n}\n"),
        ("hidden/.tmskip", ""),
    ]);
    repo.sh("ln -s ../other s/link");
    let before = fingerprint(&repo);
    repo.terrace("move s failing/s").refused(&["global.gone", "nothing was moved"]);
    repo.attempt("trap '' XFSZ; ulimit -f 4; terrace move s big/new/s")
        .refused(&["cannot write", "nothing was changed"]);
    for (arguments, reason) in [
        ("s other", "already exists"),
        ("s s/inner", "into itself"),
        ("gone new", "does not exist"),
        ("s ../s", "outside the project"),
        ("s hidden/s", ".tmskip"),
        ("s/stack.tm new", "not a directory"),
    ] {
        repo.terrace(&format!("move {arguments}")).refused(&[reason]);
    }
    assert_eq!(fingerprint(&repo), before);
}

#[test]
fn code_that_was_stale_elsewhere_is_left_alone() {
    let repo = Sandbox::new(&[("a/stack.tm", STACK), ("b/stack.tm", STACK), ("b/g.tm", &generating("1"))]);
    assert_eq!(repo.terrace("move a c").ok(), "Moved /a to /c\n");
    assert!(!repo.exists("b/g.tf"));
}

#[test]
fn files_of_a_template_that_stays_behind_are_deleted() {
    let file = |label: &str| format!("generate_file \"{label}\" {{\n  content = \"text\"\n}}\n");
    let repo =
        Sandbox::new(&[("old/f.tm", &(file("plain.txt") + &file("edited.txt"))), ("old/s/stack.tm", STACK)]);
    repo.sh("terrace generate; echo mine > old/s/edited.txt");
    assert!(repo.terrace("move old/s new/s").ok().contains("--- a/new/s/plain.txt\n+++ /dev/null"));
    assert_eq!(repo.sh("ls new/s"), "edited.txt\nstack.tm\n");
}

#[test]
fn names_with_spaces_and_punctuation_are_whole() {
    let code = |app: &str, team: &str| {
        format!(
            r#"locals {{
  a = file("${{path.module}}/../app config/p.json")
  b = "${{path.module}}/../app (new).zip"
  c = "cd ${{path.module}}/../{app} && cat '${{path.module}}/../app config/p.json'"
  d = file("${{path.module}}/../{team}/to come, soon.json")
  e = "cat '${{path.module}}/../{team}/p.json' | wc"
}}
"#
        )
    };
    let repo = Sandbox::new(&[
        ("s/s.tm", STACK),
        ("s/main.tf", &code("app", "R&D (old)")),
        ("app/main.tf", ""),
        ("app config/p.json", ""),
        ("R&D (old)/p.json", ""),
    ]);
    let output = repo.attempt(
        "terrace move app 'my service' --allow-stale-paths s/main.tf; terrace move 'R&D (old)' team",
    );
    assert_eq!(repo.read("s/main.tf"), code("my service", "team"));
    assert_eq!(output.stderr.matches("see that it is in quotes").count(), 1, "{output}");
}

#[test]
fn a_file_that_cannot_be_read_is_named() {
    let repo = Sandbox::new(&[("s/s.tm", STACK), ("m/main.tf", "")]);
    let wide: Vec<u8> =
        "module \"m\" {\n  source = \"../m\"\n}\n".bytes().flat_map(|byte| [byte, 0]).collect();
    repo.write("s/marked.tf", [&[0xff, 0xfe], &wide[..]].concat());
    repo.write("s/wide.tf", wide);
    let output = repo.terrace("move m n");
    for word in ["s/marked.tf", "s/wide.tf", "the paths in this file are not rewritten"] {
        assert!(output.stderr.contains(word), "{output}");
    }
}
