//! Tests what errors, warnings and lists tell of a store.

use super::team::{Team, eks, pods, resource};

/// Each layer is the `main.tf` of its own directory, and sits on the one before.
fn define_in_directories(team: &Team, base: &str, app: &str) {
    let layers = r#"{"layers": [{"name": "base", "files": ["base/*.tf"]},
        {"name": "app", "files": ["app/*.tf"], "dependencies": ["base"]}]}"#;
    team.sandbox.write("layerform.json", layers);
    team.sandbox.write("base/main.tf", base);
    team.sandbox.write("app/main.tf", app);
}

#[test]
#[ignore = "needs tofu"]
fn errors_name_the_users_files_and_the_base_to_refresh() {
    let team = Team::local();
    let net = resource("base", "net", "");
    let dns = resource("base", "dns", "");
    define_in_directories(&team, &net, &format!("\n\n{net}"));
    team.run("configure").refused(&["on base/main.tf line 1", "app/main.tf:3,"]);

    team.sandbox.write("modules/m/main.tf", "variable n {}\noutput o { value = 1 + var.n }\n");
    define_in_directories(&team, &net, "module m {\n source = \"../modules/m\"\n n = var.lf_names.app\n}\n");
    team.run("configure").ok();
    for tags in ["", "--cost-tags"] {
        let refusal = team.run(&format!("spawn app ann {tags}")).refused(&["on modules/m/main.tf line 2"]);
        assert!(!refusal.stderr.contains("refresh"), "{refusal}");
    }

    define_in_directories(&team, &(net + &dns), &resource("app", "pod", "terraform_data.dns.id"));
    team.run("configure").ok();
    team.run("spawn app ann").refused(&["on app/main.tf line 3", "`terrace layer refresh base default`"]);
    team.run("refresh base default").ok();
    team.set("fail-pod-ann");
    team.run("spawn app ann").refused(&["app_main.tf is a copy of app/main.tf"]);
}

#[test]
#[ignore = "needs tofu"]
fn a_conflict_over_a_grandparent_names_the_instance_in_between_and_the_way_out() {
    let team = Team::local();
    team.publish(&[("eks", &[], &eks()), ("pods", &["eks"], &pods()), ("job", &["pods"], "")]);
    team.run("spawn pods").ok();
    team.run("spawn job ann --base eks=blue").refused(&["pods/default is the cause", "`--base pods=blue`"]);
    team.run("spawn job ann --base eks=blue --base pods=blue --plan-only").ok();
}

#[test]
#[ignore = "needs tofu"]
fn a_base_without_an_id_is_not_built_twice_unawares() {
    let team = Team::local().with_pods_on_eks();
    team.run("spawn eks blue").ok();
    team.answering("spawn pods", "no\n")
        .refused(&["eks/default would be spawned beside eks/blue", "`--base eks=blue`"]);
    team.set("fail-eks-default");
    team.run("spawn eks").refused(&["eks/default is faulty"]);
    team.run("spawn eks").refused(&["eks/default already exists", "finish it"]);
    team.clear("fail-eks-default");
    team.run("refresh eks default").ok();
    team.run("spawn eks").ok();
    assert_eq!(team.instances().matches("eks/").count(), 3);
}

#[test]
#[ignore = "needs tofu"]
fn variables_are_listed_without_values_and_a_dropped_layer_is_named() {
    let team = Team::local().with_pods_on_eks();
    team.run("set-env TOKEN sesame").ok();
    team.run("spawn pods ann --var size=7").ok();
    insta::assert_snapshot!(team.run("list variables").ok(), @"
    NAME   INSTANCE     SOURCE
    TOKEN  -            set-env
    size   eks/default  flag
    ");
    assert_eq!(
        team.json("list variables --format json")[0].to_string(),
        r#"{"instance":null,"name":"TOKEN","source":"set-env"}"#
    );

    team.define(&[("eks", &[], &eks())]);
    assert!(team.run("configure").stderr.contains("`pods` is no longer published, but has pods/ann"));
    team.run("kill pods ann").ok();
}

#[test]
fn a_store_that_was_never_configured_is_not_taken_for_an_empty_one() {
    let team = Team::local();
    for command in ["gc", "gc --dry-run", "list instances"] {
        let output = team.run(&format!("{command} --store mistyped"));
        assert!(
            output.stderr.contains("no layers have been published to $SANDBOX/repo/mistyped"),
            "{output}"
        );
        assert_eq!(output.code == Some(0), command.starts_with("list"), "{output}");
    }
    assert!(!team.sandbox.exists("mistyped"));
}
