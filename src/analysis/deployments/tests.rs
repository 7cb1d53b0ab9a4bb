//! Tests how `deployment` blocks are evaluated, and how state reads find their owners.

use std::collections::BTreeMap;

use super::{Dependencies, Deployments, EnvMode};
use crate::analysis::terraform::Argument;
use crate::codegen::project::tests::in_memory;

const STACK: &str = "stack {}\n";

fn backend(kind: &str, settings: &str) -> String {
    format!("terraform {{\n backend \"{kind}\" {{\n {}\n }}\n}}\n", settings.replace(';', "\n"))
}

fn read(kind: &str, config: &str, more: &str) -> String {
    let config = config.replace(';', "\n");
    format!(
        "data \"terraform_remote_state\" \"r\" {{\n backend = \"{kind}\"\n config = {{\n {config}\n }}\n {more}\n}}\n"
    )
}

/// Who reads whom among the stacks `app`, `net` and `other`.
fn edges(files: &[(&str, &str)]) -> String {
    let stacks = [("app/stack.tm", STACK), ("net/stack.tm", STACK), ("other/stack.tm", STACK)];
    let project = in_memory(&[&stacks, files].concat()).unwrap();
    let all = Deployments::new(&project, EnvMode::Unknown).unwrap();
    let graph = Dependencies::new(&all, project.listed_files());
    graph
        .edges()
        .map(|(read, owner)| format!("{}<{}", all[read.reader], all[owner]))
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn each_kind_of_backend_is_matched() {
    for (kind, settings) in [
        ("s3", r#"bucket = "b"; key = "NAME""#),
        ("gcs", r#"bucket = "b"; prefix = "NAME/""#),
        ("azurerm", r#"storage_account_name = "a"; container_name = "c"; key = "NAME""#),
        ("local", r#"path = "../NAME.tfstate""#),
        ("http", r#"address = "https://example.com/NAME""#),
        ("consul", r#"path = "NAME""#),
        ("pg", r#"conn_str = "postgres://db/d"; schema_name = "NAME""#),
        ("kubernetes", r#"secret_suffix = "NAME""#),
        ("remote", r#"organization = "o"; workspaces = { name = "NAME" }"#),
    ] {
        let [net, other] = ["net", "other"].map(|name| backend(kind, &settings.replace("NAME", name)));
        let with = |name| {
            edges(&[
                ("net/main.tf", &net),
                ("other/main.tf", &other),
                ("app/main.tf", &read(kind, &settings.replace("NAME", name), "")),
            ])
        };
        assert_eq!([with("net"), with("outside")], ["/app</net", ""], "{kind}");
    }
    assert_eq!(
        edges(&[("app/main.tf", &read("local", "path = \"${path.module}/../net/terraform.tfstate\"", ""))]),
        "/app</net"
    );
}

#[test]
fn a_key_is_worked_out_as_far_as_it_can_be() {
    let [net, other] =
        ["net", "other"].map(|key| backend("s3", &format!("bucket = \"b\"; key = \"dev/{key}\"")));
    let with = |key: &str, more: &str, code: &str| {
        let app = read("s3", &format!("bucket = \"b\"; key = {key}"), more) + code;
        edges(&[("net/main.tf", &net), ("other/main.tf", &other), ("app/main.tf", &app)])
    };
    assert_eq!(
        with("\"dev/${each.key}\"", "for_each = toset([\"net\", \"other\"])", ""),
        "/app</net /app</other"
    );
    assert_eq!(
        with("\"dev/${each.key}\"", "for_each = local.m", "locals {\n m = { net = 1 }\n}\n"),
        "/app</net"
    );
    assert_eq!(with("\"${var.env}/net\"", "", "variable \"env\" {}\n"), "/app</net");
    assert_eq!(with("\"dev/${var.name}\"", "", "variable \"name\" {}\n"), "");
    assert_eq!(
        with("var.on ? \"dev/net\" : \"dev/other\"", "", "variable \"on\" { default = false }\n"),
        "/app</other"
    );
    assert_eq!(with("\"dev/net\"", "count = 1 == 2 ? 1 : 0", ""), "");
}

#[test]
fn a_deployment_reads_the_state_of_its_own_workspace() {
    let blocks = ["dev", "prod"].map(|name| format!("deployment \"{name}\" {{\n workspace = \"${{terramate.stack.name}}-{name}\"\n env = {{ TF_VAR_env = \"{name}\" }}\n}}\n"));
    let cloud = "terraform {\n cloud {\n organization = \"o\"\n workspaces {\n tags = [\"a\"]\n }\n }\n}\n";
    let app = "variable \"env\" {}\ndata \"tfe_outputs\" \"n\" {\n organization = \"o\"\n workspace = \"net-${var.env}\"\n}\n";
    assert_eq!(
        edges(&[
            ("terrace.hcl", &blocks.concat()),
            ("net/main.tf", cloud),
            ("other/main.tf", cloud),
            ("app/main.tf", app)
        ]),
        "/app@dev</net@dev /app@prod</net@prod"
    );
}

#[test]
fn a_workspace_that_is_chosen_outside_is_found_by_its_prefix() {
    let [net, other] = ["net", "other"].map(|name| {
        backend("s3", &format!("bucket = \"b\"; key = \"k\"; workspace_key_prefix = \"{name}\""))
    });
    let app = read("s3", "bucket = \"b\"; key = \"net/prod/k\"", "");
    assert_eq!(
        edges(&[("net/main.tf", &net), ("other/main.tf", &other), ("app/main.tf", &app)]),
        "/app</net"
    );
}

#[test]
fn a_file_name_stays_one_argument() {
    let block =
        "deployment \"d\" {\n var_files = [\"/it's $HOME.tfvars\"]\n backend_config = { key = \"a b\" }\n}\n";
    let project =
        in_memory(&[("terrace.hcl", block), ("a/stack.tm", STACK), ("it's $HOME.tfvars", "")]).unwrap();
    let mut env = BTreeMap::from([("TF_CLI_ARGS_init".to_owned(), "-upgrade".to_owned())]);
    Deployments::new(&project, EnvMode::Unknown).unwrap()[0].declared.as_ref().unwrap().add_to_env(&mut env);
    let flags = Argument::all_in(&env["TF_CLI_ARGS_init"].strip_prefix("-upgrade ").unwrap().into());
    assert_eq!(
        flags,
        [
            Argument::VariableFile("../it's $HOME.tfvars".into()),
            Argument::BackendSetting("key".into(), "a b".into())
        ]
    );
}

#[test]
fn mistakes_in_a_block_are_errors() {
    for (body, expected) in [
        ("var_files = [\"/gone.tfvars\"]", "/gone.tfvars does not exist"),
        ("workspace = \"a/b\"", "`workspace` must be a name"),
        ("env = { A = [] }", "`A` in `env` must be a string"),
        ("after = [\"e\"]", "there is no deployment `e`"),
        ("after = [\"d\"]", "`after` has a cycle"),
        ("}\ndeployment \"d\" {", "two blocks put a stack"),
    ] {
        let project = in_memory(&[
            ("terrace.hcl", &format!("deployment \"d\" {{\n {body}\n}}\n")),
            ("a/stack.tm", STACK),
        ]);
        let errors =
            project.and_then(|project| Deployments::new(&project, EnvMode::Unknown).map(drop)).unwrap_err();
        assert!(errors[0].message.contains(expected), "{}", errors[0]);
    }
}

#[test]
fn directories_globs_and_tags_name_stacks_in_the_order_of_their_blocks() {
    let entries =
        [("glob", "/eu/*/db"), ("tag", "tag:web"), ("dir", "/eu/a"), ("any", "**/db"), ("all", "/")];
    let block = |(name, entry)| format!("deployment \"{name}\" {{\n stacks = [\"{entry}\"]\n}}\n");
    let project = in_memory(&[
        ("terrace.hcl", &entries.map(block).concat()),
        ("eu/a/db/stack.tm", STACK),
        ("eu/ab/stack.tm", "stack {\n tags = [\"web\"]\n}\n"),
    ])
    .unwrap();
    let all = Deployments::new(&project, EnvMode::Unknown).unwrap();
    let names: Vec<String> = all.iter().map(ToString::to_string).collect();
    assert_eq!(names.join(" "), "/eu/a/db@glob /eu/a/db@dir /eu/a/db@any /eu/a/db@all /eu/ab@tag /eu/ab@all");
}
