//! Tests the override files that add cost tags.

use std::fs;

use super::*;
use crate::layers::definition::Definition;
use crate::layers::record::InstanceRecord;
use crate::layers::root_module::LayerToWrite;
use crate::layers::{Action, InstanceName};

fn schemas() -> Schemas {
    let map = json!({ "type": ["map", "string"], "optional": true });
    let block = |attributes: Value| json!({ "block": { "attributes": attributes } });
    let schemas = json!({ "provider_schemas": {
        "example.com/x/aws": {
            "provider": { "block": { "block_types": { "default_tags": block(json!({ "tags": map })) } } },
            "resource_schemas": {
                "aws_bucket": block(json!({ "tags": map })),
                "aws_policy": block(json!({ "tags": { "type": ["map", "string"], "computed": true } })),
            },
        },
        "example.com/x/google": {
            "provider": block(json!({ "default_labels": map })),
            "resource_schemas": {
                "google_vm": block(json!({ "tags": { "type": ["set", "string"], "optional": true }, "labels": map })),
            },
        },
    } });
    serde_json::from_value(schemas).unwrap()
}

/// Tags `pods/Me` on an untagged base, and returns a reader of the files in the root module.
fn tag(base: &str, top: &str, module: &str) -> impl Fn(&str) -> String {
    let record = |layer: &str, files: &[(&str, &str)]| InstanceRecord {
        tags: layer == "pods",
        ..InstanceRecord::new(InstanceName::new(layer, "Me"), Definition::of(layer, &[], files), Vec::new())
    };
    let records =
        [record("eks", &[("eks.tf", base)]), record("pods", &[("pods.tf", top), ("m/main.tf", module)])];
    let session = tempfile::tempdir().unwrap();
    let root_module =
        RootModule::write(session.path(), &records.each_ref().map(LayerToWrite::of), Action::Spawn).unwrap();
    let index = json!({ "Modules": [{ "Key": "", "Dir": "." }, { "Key": "m", "Dir": ".layers/pods/m" }] });
    write_json(&root_module.root.join(".terraform/modules/modules.json"), &index).unwrap();
    write_overrides(&root_module, &schemas()).unwrap();
    move |name| fs::read_to_string(session.path().join("tree").join(name)).unwrap()
}

const OVERRIDE: &str = "zz_terrace_tags_pods_override.tf.json";

fn parse(text: String) -> Value {
    serde_json::from_str(&text).unwrap()
}

#[test]
fn only_the_layers_own_settable_maps_get_tags() {
    let top = "resource aws_bucket a { tags = var.tags }\nresource aws_policy b {}\nresource google_vm c {}";
    let read = tag("resource aws_bucket base {}", top, "");
    let tags = json!({ LAYER_TAG: "pods", INSTANCE_TAG: "Me" });
    assert_eq!(
        parse(read(OVERRIDE)),
        json!({ "resource": {
            "aws_bucket": { "a": { "tags": format!("${{merge(var.tags\n, {tags})}}") } },
            "google_vm": { "c": { "labels": { LAYER_TAG: "pods", INSTANCE_TAG: "me" } } },
        } })
    );
}

#[test]
fn modules_get_a_copy_of_the_provider_and_the_base_keeps_the_original() {
    let base = "provider aws {\n alias = \"west\"\n region = \"w\"\n}";
    let top = "module m {\n source = \"./m\"\n providers = { aws = aws.west }\n}";
    let read = tag(base, top, "resource aws_bucket a {}\nresource google_vm b {}");
    let overrides = parse(read(OVERRIDE));
    assert_eq!(
        overrides["module"]["m"]["providers"],
        json!({ "aws": "aws.west__terrace_pods", "google": "google.__terrace_pods" })
    );
    assert_eq!(overrides["provider"][0]["aws"]["default_tags"]["tags"][INSTANCE_TAG], "Me");
    assert_eq!(overrides["provider"][1]["google"]["default_labels"][INSTANCE_TAG], "me");
    assert_eq!(
        read("zz_terrace_tags_pods_providers.tf"),
        "provider \"aws\" {\nalias = \"west__terrace_pods\"\nregion = \"w\"\n}\n"
    );
    assert_eq!(read("eks.tf"), base);
    let inner = parse(read(&format!(".layers/pods/m/{OVERRIDE}")));
    assert_eq!(inner["resource"]["aws_bucket"]["a"]["tags"][LAYER_TAG], "pods");
}

#[test]
fn a_module_with_its_own_provider_keeps_it() {
    let read = tag("", "module m { source = \"./m\" }", "provider aws {}\nresource aws_bucket a {}");
    assert_eq!(parse(read(OVERRIDE)), json!({}));
}

#[test]
fn state_names_the_original_provider() {
    assert_eq!(original_provider(r#"provider["x/aws"].__terrace_pods"#), r#"provider["x/aws"]"#);
    assert_eq!(original_provider(r#"provider["x/aws"].west__terrace_pods"#), r#"provider["x/aws"].west"#);
}
