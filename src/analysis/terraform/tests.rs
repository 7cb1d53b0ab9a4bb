//! Tests which inputs are found in Terraform code, and that the skimmer agrees with the parser.

use std::sync::Arc;

use super::skim::skim;
use super::{Backend, InputOptions, ModuleReader};
use crate::base::diagnostic::Source;
use crate::base::files::{Disk, Overlay};
use crate::base::path::ProjectPath;
use crate::language::syntax::{ExprKind, parse_body};

fn tree(files: &[(&str, &str)]) -> Overlay {
    let mut overlay = Overlay::new(Arc::new(Disk::new("/nonexistent/project")));
    for (name, text) in files {
        overlay.write(&ProjectPath::root().resolve_clamped(name), *text);
    }
    overlay
}

/// What the root module `/s` reads, then the positions of the warnings.
fn inputs(files: &[(&str, &str)]) -> String {
    let inputs =
        ModuleReader::new(&tree(files)).inputs(&ProjectPath::root().child("s"), InputOptions::default());
    let found = inputs.list.iter().map(|input| {
        let pattern =
            input.pattern.as_ref().map(|pattern| format!(" {}", pattern.as_str())).unwrap_or_default();
        format!("{:?} {}{pattern}", input.kind, input.path)
    });
    let warnings = inputs.warnings.iter().flat_map(|warning| &warning.span);
    let mut lines: Vec<_> =
        found.chain(warnings.map(|span| format!("warning {}:{}", span.source().name, span.line()))).collect();
    lines.dedup();
    lines.join(", ")
}

fn call(source: &str) -> String {
    format!("module \"m\" {{\n  source = \"{source}\"\n}}\n")
}

#[test]
fn paths_are_followed_as_far_as_they_are_known() {
    let definitions = r#"
        variable "env" { default = "dev" }
        locals {
          top   = "${path.module}/.."
          files = { a = "${local.top}/a.txt", b = "../b.txt" }
          used  = local.files.b == ""
        }"#;
    for (expression, expected) in [
        (r#"file("../x")"#, "File /x"),
        (r#"filesha256("${local.top}/x")"#, "File /x"),
        (r#"file(format("%s/../%s.json", path.root, "x"))"#, "File /x.json"),
        (r#"file(join("/", [dirname(abspath(path.module)), lower("X")]))"#, "File /x"),
        (r#"file(a.b ? "../x" : "../y")"#, "File /x, File /y"),
        (r#"file(local.files["b"])"#, "File /b.txt"),
        (r#"file(local.files[a.b])"#, "File /a.txt, File /b.txt"),
        (r#"[for name in ["x", "y"] : file("../${name}")]"#, "File /x, File /y"),
        (r#"file("../envs/${var.env}.yaml")"#, "File /envs {*.yaml,*/**/*.yaml}, File /envs/dev.yaml"),
        (r#"fileset(path.module, "../p/**/*.json")"#, "Fileset /p **/*.json"),
        (r#""${path.module}/../chart""#, "Path /chart"),
        (r#""sh ${local.top}/run.sh --in ${path.module}/../data""#, "Path /run.sh, Path /data"),
        (r#"jsonencode(local.files)"#, "Path /a.txt"),
        (r#"[path.module, "../not-a-read", file("/etc/hosts"), file("../../outside")]"#, ""),
        (r#"basename(abspath("${path.module}/.."))"#, ""),
        (r#"[for name in fileset(".", "../p/*") : file(name)]"#, "Fileset /p *, File /p *"),
        (r#"filebase64sha256(data.archive_file.z.output_path)"#, ""),
        (r#"file(data.a.b.name)"#, "warning s/main.tf:1"),
    ] {
        let main = format!("output \"o\" {{ value = {expression} }}\n");
        assert_eq!(inputs(&[("s/main.tf", &main), ("s/more.tf", definitions)]), expected, "{expression}");
    }
}

#[test]
fn arguments_reach_nested_modules() {
    let root = "module \"m\" {\n source = \"../m\"\n policy = \"../p.json\"\n kind = \"n\"\n}\n";
    let middle = "module \"n\" {\n source = \"../${var.kind}\"\n from = var.policy\n}\n";
    let leaf = "locals {\n a = file(var.from)\n b = file(\"own.txt\")\n}\n";
    assert_eq!(
        inputs(&[("s/main.tf", root), ("m/main.tf", middle), ("n/main.tofu", leaf)]),
        "Module /m, Module /n, File /p.json, File /s/own.txt"
    );
}

#[test]
fn overrides_and_variable_files_decide_a_source() {
    let modules = [("m/main.tf", ""), ("n/main.tf", "")];
    let with = |files: &[(&str, &str)]| inputs(&[files, &modules].concat());
    assert_eq!(with(&[("s/main.tf", &call("../m")), ("s/a_override.tf", &call("../n"))]), "Module /n");
    let main = call("../${var.name}") + "variable \"name\" { default = \"m\" }";
    assert_eq!(with(&[("s/main.tf", &main)]), "Module /m");
    assert_eq!(with(&[("s/main.tf", &main), ("s/x.auto.tfvars", "name = \"n\"")]), "Module /m, Module /n");
}

#[test]
fn json_has_calls_reads_and_backends() {
    let json = r#"{"module": [{"m": {"source": "../m"}}], "terraform": {"backend": {"s3": {"key": "k"}}},
        "resource": {"a": {"b": {"//": "${file(\"../no\")}", "c": ["${file(\"../x\")}"]}}}}"#;
    let files = [("s/main.tf.json", json), ("m/main.tf", "")];
    assert_eq!(inputs(&files), "Module /m, File /x");
    let backends = Backend::all_in(&tree(&files), &ProjectPath::root().child("s"));
    let found: Vec<_> = backends.iter().map(|b| (&*b.kind, b.settings["key"].as_text())).collect();
    assert_eq!(found, [("s3", Some("k"))]);
}

#[test]
fn a_broken_file_warns_and_gives_what_it_can() {
    let conflict =
        "module \"m\" {\n<<<<<<< ours\n source = \"../m\"\n=======\n source = \"../n\"\n>>>>>>> theirs\n}\n";
    assert_eq!(
        inputs(&[("s/main.tf", conflict), ("m/main.tf", "")]),
        "Module /m, MissingModule /n, warning s/main.tf:5, warning s/main.tf:2"
    );
}

#[test]
fn common_mistakes_are_noticed_without_parsing() {
    for mistake in
        ["x =", "x = 1 +", "x y z", "x = a b", "x = [1 \"a\"]", "x = 1,", "x = (a", "x = \"a", "x = 'a'", "x"]
    {
        let text = format!("locals {{\n  {mistake}\n}}\n");
        assert!(inputs(&[("s/main.tf", &text)]).starts_with("warning s/main.tf"), "{mistake}");
    }
    let json = r#"{"module": {"m": {"source": "../m"}},"#;
    assert_eq!(inputs(&[("s/main.tf.json", json), ("m/main.tf", "")]), "Module /m, warning s/main.tf.json:1");
}

#[test]
fn ordinary_code_is_skimmed() {
    let text = r#"resource "a" "b" {
          x = { for k, v in var.m : k => v... if !v.off && v.n >= -1.5 }
          y = [for s in a.b[*].c : "${s.path}-%{ if s.on ~}on%{ else }off%{ endif }"]
          z = merge({ a = 1
            "b" : f(x...), }, a.*.id, a.0.b, provider::p::f(1))
          inner { w = a ? b : null }
        }"#;
    assert!(skim(text).is_some_and(|calls| calls.is_empty()));
}

#[test]
fn circles_end() {
    let locals =
        "locals {\n a = \"${local.b}${local.b}\"\n b = \"${local.a}${local.a}\"\n c = file(local.a)\n}\n";
    let files = [("s/main.tf", &*(call("../m") + locals)), ("m/main.tf", &call("../m"))];
    assert_eq!(inputs(&files), "Module /m, warning s/main.tf:7");
}

#[test]
fn layered_yaml_counts_level_by_level() {
    let main = "module \"c\" {\n source = \"git::https://example.com/c\"\n project_config = \"config/{{env}}\"\n\
        config_path = \"${path.module}/../config/dev\"\n config_globs = [\"*.yml\"]\n}\n";
    assert_eq!(
        inputs(&[("s/main.tf", main), ("config/dev/a.yml", "key: (( file \"../key.pub\" ))")]),
        "Config /config *.yml, Config /config/dev *.yml, File /key.pub"
    );
}

#[test]
fn a_config_merger_data_source_is_read_with_its_own_provider() {
    let providers = r#"
        provider "config-merger" {
          project_config = "config/{{env}}"
          config_globs   = ["z.yml", "a.yml"]
        }
        provider "config-merger" {
          alias          = "teams"
          project_config = "teams/{{team}}"
          config_globs   = ["any/*.{yml,yaml}"]
        }
        variable "env" {}
    "#;
    let data = |rest: &str| format!("data \"config-merger_result\" \"it\" {{\n{rest}\n}}\n");
    let inner = data("config_path = var.dir");
    let with = |main: &str| {
        inputs(&[
            ("s/providers.tf", providers),
            ("s/main.tf", main),
            ("m/main.tf", &inner),
            ("config/dev/z.yml", "key: (( file \"../overridden\" ))"),
            ("config/dev/a.yml", "key: (( file \"../key.pub\" ))"),
        ])
    };
    assert_eq!(
        with(&data("config_path = \"../config/dev\"")),
        "Config /config z.yml, Config /config a.yml, Config /config/dev z.yml, Config /config/dev a.yml, File /key.pub"
    );
    let teams = "Config /teams *.{yml,yaml}, Config /teams/x *.{yml,yaml}";
    assert_eq!(with(&data("provider = config-merger.teams\nconfig_path = \"../teams/x\"")), teams);
    let call = "module \"m\" {\nsource = \"../m\"\ndir = \"../teams/x\"\nproviders = { config-merger = config-merger.teams }\n}";
    assert_eq!(with(call), format!("Module /m, {teams}"));
    let open = with(&data("config_path = \"../config/${var.env}\""));
    assert!(open.ends_with("Config /config **/z.yml, Config /config **/a.yml, File /key.pub"), "{open}");
    assert!(with(&data("config_path = \"../teams/x\"")).ends_with("warning s/main.tf:2"));
}

#[test]
fn the_skimmer_agrees_with_the_parser_or_gives_up() {
    const PIECES: &[&str] = &[
        "source = \"../a\"\n",
        "source = \"../${b}\"\n",
        "source = \"a\" == b\n",
        "x = { source = \"no\" }\n",
        "x = \"}\\\"${\"{\"}\"\n",
        "x = \"$${file(a)}\"\n",
        "x = \"${file(a)}\"\n",
        "# source = \"no\" }\n",
        "/* } */\n",
        "x = <<-E\n }\n source = \"no\"\n E\n",
        "x = <<E\n${path.module}\nE\n",
        "x = a.path.b\n",
        "x = file (a)\n",
        "x = core::file(a)\n",
        "x = 1-file(a)\n",
        "x = [a...file(b)]\n",
        "x = (path\n.module)\n",
        "}\nmodule n {\n",
        "}\nlocals {\n",
    ];
    let mut random = fastrand::Rng::with_seed(5);
    let mut skimmed = 0;
    for _ in 0..3000 {
        let pieces = (0..random.usize(..5))
            .map(|n| PIECES[random.usize(..PIECES.len())].replacen("x =", &format!("x{n} ="), 1));
        let text = format!("module \"m\" {{\n{}}}\n", pieces.collect::<String>());
        let (Ok(body), Some(calls)) = (parse_body(&Source::new("f", &*text)), skim(&text)) else { continue };
        let sources = body.blocks_of("module").filter_map(|block| block.body.attribute("source"));
        let found: Vec<_> = calls.into_iter().map(|call| Some(&text[call.source])).collect();
        assert_eq!(found, sources.map(|source| source.value.as_str()).collect::<Vec<_>>(), "{text}");
        body.for_each_value(&mut |value| {
            value.walk(&mut |expr| {
                let is_call = matches!(expr.kind, ExprKind::Call(_));
                assert!(!is_call && expr.keyword() != Some("path"), "{text}");
            })
        });
        skimmed += 1;
    }
    assert!(skimmed > 500, "only {skimmed} files were skimmed");
}

#[test]
fn tests_and_arrays_of_json_call_modules() {
    let test = "run \"a\" {\n module {\n source = \"../m\"\n }\n}\n";
    assert_eq!(inputs(&[("s/tests/a.tftest.hcl", test), ("m/main.tf", "")]), "Module /m");
    assert_eq!(
        inputs(&[("s/main.tf.json", r#"[{"module": {"m": {"source": "../m"}}}]"#), ("m/main.tf", "")]),
        "Module /m"
    );
}

#[test]
fn required_providers_are_the_same_in_every_spelling() {
    let native =
        "terraform {\n required_providers {\n a = { source = \"x/a\", version = \"1\" }\n b = \"2\"\n}\n}";
    let object = r#"{"//": "A comment", "a": {"source": "x/a", "version": "1"}, "b": "2"}"#;
    let list = r#"[{"a": {"source": "x/a", "version": "1"}}, {"b": "2"}]"#;
    let in_json = |value: &str| format!(r#"{{"terraform": {{"required_providers": {value}}}}}"#);
    for (name, text) in
        [("s/v.tf", native), ("s/v.tf.json", &in_json(object)), ("s/v.tf.json", &in_json(list))]
    {
        let files = tree(&[(name, text)]);
        let required = ModuleReader::new(&files).module(&ProjectPath::root().child("s")).required_providers();
        let found: Vec<_> = required.iter().map(|it| format!("{} {}", it.source, it.constraint)).collect();
        assert_eq!(found, ["x/a 1", "hashicorp/b 2"], "{text}");
    }
}
