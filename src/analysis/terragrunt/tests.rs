//! Tests what is found in Terragrunt's units and stack files, on projects in memory.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{ExcludableAction, SourceDownloader, StackFileGenerator, StackReader, find_units};
use crate::analysis::terraform::{BackendLocation, InputOptions};
use crate::base::diagnostic::Result;
use crate::base::files::Files;
use crate::base::path::ProjectPath;
use crate::codegen::project::Project;
use crate::codegen::project::tests::{in_memory, lines};

const UNIT: &str = "live/a/terragrunt.hcl";
const INCLUDE: &str = "include \"root\" {\n path = find_in_parent_folders(\"root.hcl\")\n expose = true\n}\n";

/// What is found in one unit, as text to compare.
struct Outcome {
    /// Each input once, sorted, with its pattern.
    reads: String,
    /// Its dependencies, with `!` after each whose outputs it reads.
    needs: String,
    warnings: String,
    location: String,
}

/// Evaluates `unit` as the `terragrunt.hcl` of `/live/a`, in a project with the `others`.
fn read(unit: &str, others: &[(&str, &str)]) -> Outcome {
    let project = in_memory(&[others, &[(UNIT, unit)]].concat()).unwrap();
    let reader = StackReader::new(project.listed_files());
    let dir = path("live/a");
    let existed = |path: &ProjectPath| path.as_str() == "/live/gone.hcl";
    let inputs = reader
        .all_inputs(reader.module(&dir), InputOptions { existed: Some(&existed), ..InputOptions::default() });
    let reads = inputs.list.iter().map(|input| match &input.pattern {
        Some(pattern) => format!("{}:{}", input.path, pattern.as_str()),
        None => input.path.to_string(),
    });
    let reads = Vec::from_iter(reads.collect::<BTreeSet<_>>()).join(" ");
    let unit = reader.unit(&dir);
    let needs =
        unit.dependencies.iter().map(|it| format!("{}{}", it.dir, if it.gives_outputs { "!" } else { "" }));
    let warnings =
        lines(&inputs.warnings) + &lines(&super::missing_dependencies(std::slice::from_ref(&unit)));
    let location =
        BackendLocation::of(reader.backend(&reader.module(&dir), &project.config).as_ref(), &dir).to_string();
    Outcome { reads, needs: needs.collect::<Vec<_>>().join(" "), warnings, location }
}

#[track_caller]
fn assert_reads(unit: &str, others: &[(&str, &str)], expected: &str) {
    let outcome = read(unit, others);
    assert_eq!((&*outcome.reads, &*outcome.warnings), (expected, ""));
}

#[test]
fn each_kind_of_path_starts_where_terragrunt_starts_it() {
    let root = r#"
        locals {
          text = file("data/x.txt")
          more = read_terragrunt_config("../../shared/more.hcl")
        }
        terraform { source = "../..//modules/${local.more.locals.kind}" }"#;
    let more = r#"
        locals {
          kind = basename(get_original_terragrunt_dir())
          text = file("y.txt")
          vars = jsondecode(read_tfvars_file("z.tfvars"))
          last = read_terragrunt_config("${get_terragrunt_dir()}/${local.vars.name}.hcl", {})
        }"#;
    let files = [
        ("root.hcl", root),
        ("shared/more.hcl", more),
        ("shared/z.tfvars", "name = \"last\""),
        ("modules/a/main.tf", "module \"b\" {\n source = \"../b\"\n}\n"),
        ("modules/b/main.tf", ""),
    ];
    let expected = "/data/x.txt /modules/a /modules/b /root.hcl /shared/last.hcl /shared/more.hcl /shared/y.txt /shared/z.tfvars";
    assert_reads(INCLUDE, &files, expected);
}

#[test]
fn a_search_counts_the_nearer_file_that_is_gone_but_no_whole_directory() {
    let unit = r#"
        inputs = { a = find_in_parent_folders("gone.hcl"), b = find_in_parent_folders("none.hcl", "") }
        terraform { source = "${find_in_parent_folders("modules")}//a" }"#;
    assert_reads(unit, &[("gone.hcl", ""), ("modules/a/main.tf", "")], "/gone.hcl /live/gone.hcl /modules/a");
}

#[test]
fn files_are_found_beside_values_that_are_unknown_or_fail() {
    let unit = r#"
        locals {
          all = merge({ id = run_cmd("../id.sh") }, { name = "n" })
        }
        inputs = {
          a = local.missing
          b = dependency.x.outputs.on ? file("../then") : file("../else")
          c = templatefile("../t.tftpl", { name = local.all.name, id = dependency.x.outputs.id })
          d = [for name in fileset("../set", "*.json") : file("../beside/${name}")]
          e = try(yamldecode(sops_decrypt_file("../secret.yaml")), file("../fallback"))
        }"#;
    let files =
        [("live/t.tftpl", "${id}${file(\"../${name}.txt\")}"), ("live/set/1.json", ""), ("live/id.sh", "")];
    let expected = "/live/beside/1.json /live/else /live/fallback /live/id.sh /live/n.txt /live/secret.yaml /live/set:*.json /live/t.tftpl /live/then";
    assert_reads(unit, &files, expected);
}

#[test]
fn arguments_and_hooks_name_files() {
    let unit = r#"
        terraform {
          extra_arguments "a" {
            arguments          = ["-var-file=${get_repo_root()}/a.tfvars", "-lock=false"]
            optional_var_files = ["${get_terragrunt_dir()}/../b.tfvars"]
          }
          before_hook "a" { execute = ["sh", "${get_repo_root()}/hook.sh", "a/b"] }
        }"#;
    assert_reads(unit, &[("hook.sh", "")], "/a.tfvars /hook.sh /live/b.tfvars");
}

/// The code of a module that reads the file which its variable `tls` names.
const READS_VARIABLE: &str = "variable \"tls\" {}\noutput \"a\" { value = file(var.tls.crt) }\n";
const SETS_VARIABLE: &str = "inputs = { tls = { crt = \"${get_repo_root()}/certs/a.pem\" } }\n";

#[test]
fn a_path_in_inputs_counts_where_the_code_reads_it() {
    assert_reads(SETS_VARIABLE, &[("live/a/main.tf", READS_VARIABLE)], "/certs/a.pem");
    assert_reads(
        INCLUDE,
        &[("root.hcl", SETS_VARIABLE), ("live/a/main.tf", READS_VARIABLE)],
        "/certs/a.pem /root.hcl",
    );

    let with_source = format!("{SETS_VARIABLE}terraform {{ source = \"../../m\" }}");
    assert_reads(&with_source, &[("m/main.tf", READS_VARIABLE)], "/certs/a.pem /m");

    let caller = "variable \"tls\" {}\nmodule \"m\" {\n source = \"../../m\"\n tls = var.tls\n}\n";
    let files = [("live/a/main.tf", caller), ("m/main.tf", READS_VARIABLE)];
    assert_reads(SETS_VARIABLE, &files, "/certs/a.pem /m");
}

#[test]
fn a_path_in_inputs_counts_beside_the_default_of_its_variable() {
    let code = "variable \"crt\" { default = \"../b.pem\" }\noutput \"a\" { value = file(var.crt) }\n";
    let unit = "inputs = { crt = \"${get_repo_root()}/certs/a.pem\" }";
    assert_reads(unit, &[("live/a/main.tf", code)], "/certs/a.pem /live/b.pem");
}

#[test]
fn a_path_stays_unknown_if_inputs_may_not_decide_it() {
    let with_arguments =
        |body: &str| format!("{SETS_VARIABLE}terraform {{\n extra_arguments \"a\" {{\n {body}\n }}\n}}\n");
    let generates_variables =
        format!("{SETS_VARIABLE}generate \"a\" {{\n path = \"a.auto.tfvars\"\n contents = \"\"\n}}\n");
    let cases = [
        ("inputs = { tls = { crt = get_env(\"CRT\") } }".to_owned(), None),
        ("inputs = { tls = { crt = \"../a.pem\" } }".to_owned(), None),
        ("inputs = { other = 1 }".to_owned(), None),
        (with_arguments("arguments = [\"-var\", \"tls={}\"]"), None),
        (with_arguments("arguments = [get_env(\"FLAG\")]"), None),
        (with_arguments("optional_var_files = [\"a.tfvars\"]"), None),
        (with_arguments("env_vars = { TF_VAR_tls = \"{}\" }"), None),
        (generates_variables, None),
        (SETS_VARIABLE.to_owned(), Some(("live/a/terraform.tfvars", ""))),
        (format!("{INCLUDE}{SETS_VARIABLE}"), Some(("root.hcl", "inputs = run_cmd(\"inputs\")"))),
        (format!("{INCLUDE}{SETS_VARIABLE}"), Some(("root.hcl", "broken {"))),
    ];
    for (unit, other_file) in cases {
        let files: Vec<_> = other_file.into_iter().chain([("live/a/main.tf", READS_VARIABLE)]).collect();
        let warnings = read(&unit, &files).warnings;
        assert!(warnings.contains("its changes can only be guessed"), "{unit}\n{warnings}");
    }
}

#[test]
fn only_a_local_source_is_followed() {
    for source in
        ["git::https://h/a.git//b?ref=${get_env(\"V\")}", "tfr:///a/b/c", "github.com/a/b", "git@h:a", "."]
    {
        assert_reads(&format!("terraform {{ source = \"{source}\" }}"), &[], "");
    }
    for source in ["../../m", "../..//m", "file://${get_repo_root()}/m", "${get_path_to_repo_root()}/m//."] {
        assert_reads(&format!("terraform {{ source = \"{source}\" }}"), &[("m/main.tf", "")], "/m");
    }
}

#[test]
fn an_unknown_path_warns_and_its_likely_values_count() {
    let unit = r#"
        feature "big" { default = false }
        locals {
          env    = read_terragrunt_config("../envs/${get_env("ENV", "dev")}.hcl")
          source = feature.big.value ? "../../big" : "../../small"
        }
        terraform { source = local.source }
        dependency "b" { config_path = "../${get_env("OTHER", "b")}" }"#;
    let files = [
        ("live/envs/dev.hcl", "inputs = { a = file(\"more\") }"),
        ("live/b/terragrunt.hcl", ""),
        ("big/main.tf", ""),
        ("small/main.tf", ""),
    ];
    let Outcome { reads, needs, warnings, .. } = read(unit, &files);
    assert_eq!(reads, "/big /live/envs/dev.hcl /live/envs/more /live/envs:{*.hcl,*/**/*.hcl} /small");
    assert_eq!(needs, "/live/b!");
    assert_eq!(warnings.matches("is not known before a run").count(), 2, "{warnings}");
}

#[test]
fn dependencies_are_merged_with_those_of_included_files() {
    let root = r#"
        locals { names = ["c", "b"] }
        dependency "b" { config_path = "../old" }
        dependency "off" { config_path = "../off" }
        dependencies { paths = formatlist("../%s", local.names) }"#;
    let own = r#"
        dependency "b" { config_path = "../${include.root.locals.names[1]}/terragrunt.hcl" }
        dependency "off" { enabled = false }
        dependencies { paths = ["../lost", "../../../outside"] }"#;
    let files = [("root.hcl", root), ("live/b/terragrunt.hcl", ""), ("live/c/terragrunt.hcl.json", "{}")];
    let Outcome { needs, warnings, .. } = read(&format!("{INCLUDE}{own}"), &files);
    assert_eq!(needs, "/live/b! /live/c /live/lost");
    assert!(
        warnings.contains("/live/lost has no terragrunt.hcl") && warnings.contains("outside the project")
    );
    let apart = INCLUDE.replace("expose = true", "merge_strategy = \"no_merge\"");
    assert_eq!(read(&apart, &files).needs, "");
}

#[test]
fn a_backend_comes_from_remote_state_a_generated_file_or_the_source() {
    let located = |root: &str| {
        let module = "terraform {\n backend \"s3\" {\n bucket = \"code\"\n key = \"k\"\n}\n}\n";
        read(INCLUDE, &[("root.hcl", root), ("m/main.tf", module)]).location
    };
    let source = "terraform { source = \"../../m\" }\n";
    assert_eq!(located(source), r#"s3 (bucket = "code", key = "k")"#);
    let completed = "remote_state {\n backend = \"s3\"\n config = { key = path_relative_to_include() }\n}\n";
    assert_eq!(located(&format!("{source}{completed}")), r#"s3 (bucket = "code", key = "live/a")"#);
    let partly_known =
        r#"remote_state = { backend = "gcs", config = { bucket = "b-${get_env("A")}", prefix = "p" } }"#;
    assert_eq!(located(partly_known), r#"gcs (bucket = "b-*", prefix = "p")"#);
    let file = r#"remote_state = { backend = "local", config = { path = "${get_repo_root()}/s" } }"#;
    assert_eq!(located(file), r#"local (path = "/s")"#);
    let generated = "generate \"b\" {\n path = \"b.tf\"\n contents = <<E\nterraform {\n backend \"http\" {\n address = \"${get_env(\"H\")}/${path_relative_to_include()}\"\n}\n}\nE\n}\n";
    assert_eq!(located(generated), r#"http (address = "*/live/a")"#);
}

#[test]
fn circles_and_runaways_end_in_a_warning() {
    let doubling: String =
        (1..40).map(|n| format!("a{n} = \"${{local.a{0}}}${{local.a{0}}}\"\n", n - 1)).collect();
    for (unit, expected) in [
        ("locals {\n a = local.b\n b = local.a\n}\nterraform { source = local.a }", "depends on itself"),
        ("inputs = read_terragrunt_config(\"terragrunt.hcl\")", "is read while it is being read"),
        ("inputs = templatefile(\"t\", {})", "nested too deeply"),
        (&format!("locals {{\n a0 = \"x\"\n{doubling}}}"), "limit"),
        ("include {\n path = \"../none.hcl\"\n}", "/live/none.hcl does not exist"),
        ("inputs = {\n a =\n", "live/a/terragrunt.hcl:"),
    ] {
        let run = || read(unit, &[("live/a/t", "${templatefile(\"t\", {})}")]).warnings;
        let warnings = std::thread::scope(|scope| {
            std::thread::Builder::new().stack_size(64 << 20).spawn_scoped(scope, run).unwrap().join().unwrap()
        });
        assert!(warnings.contains(expected), "{unit}: {warnings}");
    }
}

#[test]
fn a_file_that_others_include_is_no_unit() {
    let json = r#"{"include": {"path": "${find_in_parent_folders()}"}, "dependency": {"b": {"config_path": "../b"}}}"#;
    let files = [
        ("terragrunt.hcl", ""),
        ("a/terragrunt.hcl.json", json),
        ("b/terragrunt.hcl", "\u{feff}inputs = read_terragrunt_config(\"../c\").inputs\r\n"),
        ("c/terragrunt.hcl", "inputs = {}"),
    ];
    let project = in_memory(&files).unwrap();
    let units = find_units(&project, &StackReader::new(project.listed_files()));
    assert_eq!(Vec::from_iter(units.iter().map(|unit| unit.dir.as_str())), ["/a", "/b", "/c"]);
    assert_eq!(units[0].dependencies[0].dir.as_str(), "/b");
    assert!(units.iter().all(|unit| unit.warnings().is_empty()));
}

#[test]
fn a_block_replaces_the_included_one_unless_the_merge_is_deep() {
    let root = "dependency \"b\" {\n config_path = \"../b\"\n enabled = false\n}\n";
    let own = "dependency \"b\" { config_path = \"../b\" }";
    let files = [("root.hcl", root), ("live/b/terragrunt.hcl", ""), ("live/c/terragrunt.hcl", "")];
    assert_eq!(read(&format!("{INCLUDE}{own}"), &files).needs, "/live/b!");
    let deep = INCLUDE.replace("expose = true", "merge_strategy = \"deep\"");
    assert_eq!(read(&format!("{deep}{own}"), &files).needs, "");
    let automatic = [("live/a/terragrunt.autoinclude.hcl", "dependency \"b\" { config_path = \"../c\" }")];
    assert_eq!(read(own, &[&files[..], &automatic].concat()).needs, "/live/c!");
}

#[test]
fn globs_and_partly_known_searches_count_all_that_fits() {
    let marks = "inputs = { a = [for path in mark_glob_as_read(\"../rules/**.yaml\") : file(path)] }";
    assert_reads(marks, &[("live/rules/x/1.yaml", "")], "/live/rules/x/1.yaml /live/rules:**/*.yaml");
    let searches = "inputs = { a = find_in_parent_folders(\"vars/${get_env(\"STAGE\")}.tfvars\") }";
    assert_reads(searches, &[], "/live/vars:*.tfvars /vars:*.tfvars");
}

#[test]
fn an_exclusion_is_known_as_far_as_its_parts_are() {
    let is_excluded = |block: &str| {
        let unit = format!("exclude {{\n{block}\n}}\n");
        let project = in_memory(&[(UNIT, &unit)]).unwrap();
        let unit = StackReader::new(project.listed_files()).unit(&path("live/a"));
        [ExcludableAction::Apply, ExcludableAction::Destroy]
            .map(|action| unit.exclusion.as_ref().unwrap().applies_to(action))
    };
    assert_eq!(is_excluded("if = true\nactions = [\"all_except_output\"]"), [Some(true); 2]);
    assert_eq!(is_excluded("if = \"false\"\nactions = [\"all\"]"), [Some(false); 2]);
    assert_eq!(
        is_excluded("if = get_env(\"A\", \"\") == \"\"\nactions = [\"Destroy\"]"),
        [Some(false), None]
    );
}

#[test]
fn an_excludes_file_names_paths_from_its_directory_and_names() {
    let excluded = |line: &str| {
        let project = in_memory(&[("live/.terragrunt-excludes", &format!("# why\r\n{line}\r\n"))]).unwrap();
        let reader = StackReader::new(project.listed_files());
        reader.excluding_line(&path("live/dev/db")).map(|line| line.is_some()).ok()
    };
    for line in ["dev/db", "./dev/db/", "./dev/*", "**/db", "db", "name=d*"] {
        assert_eq!(excluded(line), Some(true), "{line}");
    }
    for line in ["./db", "./dev", "live/dev/db", "dev"] {
        assert_eq!(excluded(line), Some(false), "{line}");
    }
    assert_eq!(excluded("db..."), None);
}

fn path(text: &str) -> ProjectPath {
    ProjectPath::root().resolve_clamped(text)
}

/// A project whose stack `/live` has this stack file.
fn generating(
    stack_file: &str,
    others: &[(&str, &str)],
    generator: StackFileGenerator,
) -> Result<Project, String> {
    let own = [
        ("terrace.hcl", "terragrunt {\n generated_units = true\n}\n"),
        ("live/stack.tm.hcl", "stack {\n id = \"live\"\n tags = [\"prod\"]\n}\n"),
        ("live/terragrunt.stack.hcl", stack_file),
    ];
    let files = in_memory(&[others, &own].concat()).unwrap().files().clone();
    Project::load_with(files, Arc::new(generator)).map_err(|errors| lines(&errors))
}

/// Each generated unit with its dependencies, without `.terragrunt-stack`.
fn units_of(project: &Project) -> Vec<String> {
    let reader = StackReader::new(project.listed_files());
    let units = project.stacks().iter().filter(|stack| stack.generated.is_some()).map(|stack| {
        let unit = reader.unit(&stack.dir);
        let needed = unit.dependencies.iter().filter(|it| project.stack_at(it.dir.as_str()).is_some());
        let needed: String = needed.map(|it| format!(" < {}", it.dir)).collect();
        format!("{}{needed}", stack.dir).replace(".terragrunt-stack", "~")
    });
    units.collect()
}

fn block(kind: &str, name: &str, source: &str, more: &str) -> String {
    format!("{kind} \"{name}\" {{\n source = \"{source}\"\n path = \"{name}\"\n{more}\n}}\n")
}

#[test]
fn nested_stack_files_pass_on_values_and_dependencies() {
    let inner = block("unit", "db", "${get_repo_root()}/units/plain", "")
        + &block("unit", "web", "${get_repo_root()}/units/needs", "values = { other = values.other }");
    let on_the_stack = "no_dot_terragrunt_stack = true\nautoinclude {\n dependency \"all\" { config_path = stack.app.path }\n}";
    let outer = block("unit", "vpc", "../units//plain", "")
        + &block(
            "stack",
            "app",
            "../stacks/app",
            "values = { other = unit.vpc.path, secret = get_env(\"A\") }",
        )
        + &block("unit", "last", "../units/plain", on_the_stack);
    let files = [
        ("units/plain/terragrunt.hcl", "inputs = { a = file(\"own.txt\") }"),
        ("units/needs/terragrunt.hcl", "dependency \"it\" { config_path = values.other }"),
        ("stacks/app/terragrunt.stack.hcl", &inner),
    ];
    let project = generating(&outer, &files, StackFileGenerator::default()).unwrap();
    let expected = [
        "/live/~/app/~/db",
        "/live/~/app/~/web < /live/~/vpc",
        "/live/~/vpc",
        "/live/last < /live/~/app/~/db < /live/~/app/~/web",
    ];
    assert_eq!(units_of(&project), expected);
    assert!(project.stacks().iter().all(|stack| stack.has_tag("prod") && stack.id.is_some()));

    let reader = StackReader::new(project.listed_files());
    let inputs = reader.all_inputs(reader.module(&path("live/last")), InputOptions::default());
    let paths: Vec<_> = inputs.list.iter().map(|input| input.path.as_str()).collect();
    assert_eq!(paths, ["/units/plain/own.txt", "/units/plain"]);
}

#[test]
fn a_remote_source_is_guessed_at_until_it_is_downloaded() {
    struct Stub;
    impl SourceDownloader for Stub {
        fn download(&self, source: &str) -> Result<Arc<dyn Files>> {
            let inner = block("unit", "x", "git::https://h/r//unit", "");
            let file = match source {
                "git::https://h/r//stack" => ("terragrunt.stack.hcl", inner.as_str()),
                _ => ("terragrunt.hcl", ""),
            };
            Ok(in_memory(&[file]).unwrap().files().clone())
        }
    }
    let stack_file = block("unit", "a", "git::https://h/r//unit", "values = { b_path = \"../b\" }")
        + &block("stack", "b", "git::https://h/r//stack", "");
    let listed = generating(&stack_file, &[], StackFileGenerator::default()).unwrap();
    assert_eq!(units_of(&listed), ["/live/~/a < /live/~/b", "/live/~/b"]);
    assert!(listed.may_generate(&path("live/.terragrunt-stack/b/.terragrunt-stack/x")));

    let planned =
        generating(&stack_file, &[], StackFileGenerator { downloader: Some(Box::new(Stub)) }).unwrap();
    assert_eq!(units_of(&planned), ["/live/~/a", "/live/~/b/~/x"]);
    let definition = |project: &Project| project.stacks()[1].generated.as_ref().unwrap().definition.clone();
    assert_eq!(definition(&listed), definition(&planned));
}

#[test]
fn a_stack_file_that_leaves_its_units_in_doubt_is_an_error() {
    let unit = block("unit", "a", "../t", "");
    let itself = block("stack", "again", "${get_repo_root()}/again", "");
    let files = [
        ("t/terragrunt.hcl", ""),
        ("again/terragrunt.stack.hcl", &itself),
        ("s/terragrunt.hcl", ""),
        ("s/stack.tm", "stack {}"),
    ];
    for (stack_file, expected) in [
        ("unit \"a\" {".to_owned(), "live/terragrunt.stack.hcl:1"),
        (unit.replace("path = \"a\"", "path = get_env(\"A\")"), "must be known before a run"),
        (unit.replace("path = \"a\"", "path = \"../a\""), "must lead to a directory below"),
        (unit.repeat(2), "two `unit` blocks are named"),
        (unit.clone() + &unit.replace("unit \"a\"", "unit \"b\""), "two blocks generate"),
        (itself.clone(), "without end"),
        (block("unit", "a", "../s", ""), "/s is a stack, but also the `source`"),
    ] {
        let errors = generating(&stack_file, &files, StackFileGenerator::default()).err().unwrap_or_default();
        assert!(errors.contains(expected), "{stack_file}: {errors}");
    }
}
