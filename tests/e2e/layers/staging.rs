//! Tests the main use from end to end: one cluster, and a namespace of pods on it for each engineer.

use std::collections::BTreeSet;

use super::team::{Team, resource};

/// What each layer starts with, as if it had been written as a root module of its own.
fn preamble(more_providers: &str) -> String {
    format!(
        r#"terraform {{
  required_version = ">= 1.4"
  required_providers {{
    {more_providers}
  }}
}}
provider "external" {{}}
variable "region" {{ default = "here" }}
"#
    )
}

fn with_cluster_and_pods(program: &str) -> Team {
    let team = Team::shared();
    // Above the checkout and everyone's home.
    team.sandbox.write("../terrace.hcl", format!("layers {{ terraform = \"{program}\" }}"));
    let mirror = std::env::var("TF_PROVIDER_MIRROR")
        .expect("TF_PROVIDER_MIRROR names a mirror with hashicorp/external");
    team.run(&format!("set-env TF_CLI_ARGS_init -plugin-dir={mirror}")).ok();

    let cluster = resource("eks", "cluster", "")
        + "variable lf_names {}\noutput id { value = terraform_data.cluster.id }\n";
    team.sandbox.write("layers/cluster/main.tf", cluster);
    let eks = preamble(r#"external = { source = "hashicorp/external", version = ">= 2.0" }"#)
        + "module eks {\n source = \"./cluster\"\n lf_names = var.lf_names\n}\noutput cluster { value = module.eks.id }\n";
    let kafka = preamble(r#"external = ">= 1.0""#) + &resource("kafka", "kafka", "module.eks.id");
    let pods = preamble(
        "external = { version = \"< 9.0\" }\nterraform = { source = \"terraform.io/builtin/terraform\" }",
    ) + r#"data external prefix { program = ["echo", "{\"text\": \"ns\"}"] }
             output namespace { value = "${data.external.prefix.result.text}-${terraform_data.namespace.id}" }
          "#
        + &resource("pods", "namespace", "module.eks.id")
        + &resource("pods", "service_a", "terraform_data.namespace.id")
        + &resource("pods", "service_b", "terraform_data.namespace.id");
    let cache = resource("cache", "cache", "module.eks.id");
    let shop = resource("shop", "shop", "terraform_data.kafka.id, terraform_data.cache.id");
    team.publish(&[
        ("eks", &[], &eks),
        ("pods", &["eks"], &pods),
        ("kafka", &["eks"], &kafka),
        ("cache", &["eks"], &cache),
        ("shop", &["kafka", "cache"], &shop),
    ]);
    team
}

/// The id that `spawn` says it gave.
fn spawn(team: &Team, user: &str, layer: &str) -> String {
    let output = team.run_as(user, &format!("spawn {layer}"));
    let id = output.stderr.trim_end().rsplit(&format!("Spawned {layer}/")).next().unwrap().to_owned();
    output.ok();
    id
}

fn a_team_shares_one_cluster(program: &str) {
    let team = with_cluster_and_pods(program);
    assert_eq!(spawn(&team, "ann", "eks"), "default");
    let ids = ["bob", "eve", "joe"].map(|user| spawn(&team, user, "pods"));
    let journal = team.journal();
    assert_eq!(["+cluster", "+namespace", "+service"].map(|it| journal.matches(it).count()), [1, 3, 6]);

    let distinct = |output: &str| {
        let values = ids.iter().map(|id| team.json(&format!("output pods {id}"))[output].to_string());
        values.collect::<BTreeSet<_>>().len()
    };
    assert_eq!((distinct("cluster"), distinct("namespace")), (1, 3));

    // A layer of another team joins two states.
    assert_eq!(spawn(&team, "ann", "kafka"), "default");
    team.run_as("bob", "spawn shop bob --cost-tags").ok();
    team.run_as("bob", "kill shop bob").ok();
    assert_eq!(team.journal(), "+kafka-default +cache-default +shop-bob -shop-bob");
    team.run_as("eve", &format!("kill pods {}", ids[1])).ok();
    let journal = team.journal();
    assert_eq!((journal.split(' ').count(), journal.matches(&ids[1]).count()), (3, 3), "{journal}");
}

#[test]
#[ignore = "needs tofu, minio and the external provider"]
fn a_team_shares_one_cluster_with_opentofu() {
    a_team_shares_one_cluster("tofu");
}

#[test]
#[ignore = "needs terraform, minio and the external provider"]
fn a_team_shares_one_cluster_with_terraform() {
    a_team_shares_one_cluster("terraform");
}
