//! Tests `terrace config external`, and the Terraform module around it.

use std::collections::BTreeMap;

use super::{LAYOUT, tree};
use crate::sandbox::Output;

fn run_query(query: &serde_json::Value) -> Output {
    let sandbox = tree();
    sandbox.write("query.json", query.to_string());
    sandbox.attempt("terrace config external < query.json")
}

#[test]
fn a_query_gets_a_flat_object_of_strings() {
    for globs in [r#"["db.*", "none"]"#, "db.*, none"] {
        let query = serde_json::json!({ "project_config": LAYOUT, "config_path": "config/prod/eu", "config_globs": globs });
        let answer: BTreeMap<String, String> = serde_json::from_str(&run_query(&query).ok()).unwrap();
        assert_eq!(
            answer["result"],
            "database:\n  size: large\nfacts:\n  environment: prod\n  region: eu\nzones:\n- b\n"
        );
        assert!(answer["json"].starts_with(r#"{"database":{"size":"large"}"#));
    }
}

#[test]
fn a_bad_query_is_refused() {
    run_query(&serde_json::json!({ "project_config": LAYOUT })).refused(&["missing field `config_path`"]);
    run_query(&serde_json::json!({ "project_config": LAYOUT, "config_path": ".", "globs": "" }))
        .refused(&["unknown field `globs`"]);
}

/// The provider is taken from the mirror in `TF_PROVIDER_MIRROR` if that is set, and else from the registry.
#[test]
#[ignore = "needs tofu and the external provider"]
fn opentofu_reads_the_configuration_through_the_module() {
    let sandbox = tree();
    sandbox.sh(&format!("cp -r '{}/modules/layered-config' .", env!("CARGO_MANIFEST_DIR")));
    let root_module = format!(
        r#"module "config" {{
             source         = "../../../layered-config"
             project_config = "{LAYOUT}"
             config_path    = path.root
           }}
           output "summary" {{
             value = "${{module.config.config.database.name}} ${{yamldecode(module.config.result).zones[1]}}"
           }}"#
    );
    sandbox.write("config/prod/eu/main.tf", root_module);
    let mirror =
        std::env::var("TF_PROVIDER_MIRROR").map(|dir| format!("-plugin-dir='{dir}'")).unwrap_or_default();
    sandbox.sh(&format!("cd config/prod/eu; tofu init {mirror}; tofu apply -auto-approve"));
    assert_eq!(sandbox.sh("tofu -chdir=config/prod/eu output -raw summary"), "prod-db b");

    sandbox.write("config/prod/eu/config.yaml", "account: 012345670123");
    sandbox
        .attempt("tofu -chdir=config/prod/eu plan -no-color")
        .refused(&["config.yaml:1:10", "012345670123"]);

    sandbox.write("config/prod/eu/config.yaml", "owner: (( param \"Who pays?\" ))");
    sandbox.attempt("tofu -chdir=config/prod/eu plan -no-color").refused(&["config.yaml:1", "Who pays?"]);
}
