//! Tests resources that move down from a layer into a base.

use rustix::process::Signal;
use serde_json::Value;

use super::team::{Team, eks, resource};

/// Its label is `db-ID`, with the id of the instance of `layer`.
fn db(layer: &str) -> String {
    resource(layer, "db", "var.engine")
        + "variable engine { default = 15 }\nlocals { db = terraform_data.db.id }\noutput db { value = local.db }\n"
}

fn web() -> String {
    resource("app", "web", "terraform_data.db.id")
}

fn before_the_move(team: Team, spawns: &[&str]) -> Team {
    team.publish(&[("eks", &[], &eks()), ("app", &["eks"], &(db("app") + &web()))]);
    for arguments in spawns {
        team.run_as(&arguments[..3], &format!("spawn app {arguments}")).ok();
    }
    team.journal();
    team
}

fn move_down(team: &Team, more: &str) {
    team.publish(&[("eks", &[], &(eks() + &db("eks") + more)), ("app", &["eks"], &web())]);
}

fn db_of(team: &Team, instance: &str) -> Value {
    team.json(&format!("output {instance}"))["db"]["value"].clone()
}

#[test]
#[ignore = "needs tofu and minio"]
fn the_base_takes_over_the_only_object_with_its_variables() {
    let team = before_the_move(Team::shared(), &["ann --var engine=17"]);
    let object = db_of(&team, "app ann");
    move_down(&team, "");
    team.run("refresh app ann")
        .refused(&["terraform_data.db, which is now in `eks`", "`terrace layer refresh eks default`"]);
    team.answering("refresh eks default", "no\n").refused(&["takes over terraform_data.db from app/ann"]);
    team.run("refresh eks default --plan-only").ok();
    assert_eq!(team.instances(), "eks/default, app/ann");

    team.run_as("bob", "refresh eks default --cascade").ok();
    assert_eq!((db_of(&team, "eks default"), team.journal()), (object, String::new()));
    team.run("kill app ann").ok();
    assert_eq!(team.journal(), "-web-ann");
    team.run("kill eks default").ok();
    assert!(team.journal().contains("-db-default"));
}

#[test]
#[ignore = "needs tofu"]
fn of_several_objects_the_base_takes_the_named_one_and_the_others_are_destroyed() {
    let team = before_the_move(Team::local(), &["ann", "bob", "eve"]);
    let object = db_of(&team, "app bob");
    move_down(&team, "");
    let unchosen = team.run("refresh eks default --plan-only");
    assert!(
        unchosen.stderr.contains("from app/ann, app/bob, app/eve") && unchosen.stdout.contains("1 to add"),
        "{unchosen}"
    );
    team.run("refresh eks default --take-from app=zed").refused(&["app/zed has nothing"]);
    team.run("refresh eks default --take-from app=bob").ok();

    team.run("kill app bob").ok();
    team.set("fail-db-ann");
    team.run("kill app ann").refused(&["app/ann is faulty"]);
    team.clear("fail-db-ann");
    team.run("kill app ann").ok();
    assert_eq!(team.journal(), "-web-bob -web-ann -db-ann");

    assert!(team.run("refresh app eve").ok().contains("terraform_data.db__left_in_app will be destroyed"));
    assert_eq!([db_of(&team, "eks default"), db_of(&team, "app eve")], [object.clone(), object]);
    assert!(!team.sandbox.read(".terrace/layers/instances/app/eve.json").contains("left_in"));
}

#[test]
#[ignore = "needs tofu"]
fn a_whole_file_or_module_moves_and_a_forced_kill_destroys_every_copy_once() {
    let team = Team::local();
    let manifest = |eks: &str, app: &str| {
        let layers = format!(
            r#"{{"layers": [{{"name": "eks", "files": ["tf/eks.tf"{eks}]}},
                {{"name": "app", "files": ["tf/app.tf"{app}], "dependencies": ["eks"]}},
                {{"name": "job", "files": ["tf/job.tf"], "dependencies": ["app"]}}]}}"#
        );
        team.sandbox.write("layerform.json", layers);
        team.run("configure").ok();
    };
    team.sandbox.write("tf/eks.tf", eks());
    team.sandbox.write("tf/app.tf", web());
    team.sandbox.write("tf/job.tf", resource("job", "job", "terraform_data.web.id"));
    team.sandbox.write(
        "tf/db.tf",
        db("eks") + "module cache {\n source = \"./cache\"\n lf_names = var.lf_names\n}\n",
    );
    team.sandbox.write("tf/cache/main.tf", resource("eks", "cache", "") + "variable lf_names {}");
    manifest("", r#", "tf/db.tf""#);
    team.run("spawn job ann").ok();
    manifest(r#", "tf/db.tf""#, "");
    team.run("refresh eks default --take-from none").ok();
    team.run("spawn job bob").refused(&["`terrace layer refresh app default`"]);
    team.run("kill eks default --force").ok();

    let journal = team.journal();
    let labels = |sign: char| {
        let mut labels: Vec<_> = journal.split(' ').filter_map(|entry| entry.strip_prefix(sign)).collect();
        labels.sort_unstable();
        labels
    };
    assert_eq!((labels('+').len(), labels('+')), (7, labels('-')), "{journal}");
}

#[test]
#[ignore = "needs tofu"]
fn a_layer_that_is_split_gives_its_object_to_the_new_base_under_a_new_name() {
    let team = before_the_move(Team::local(), &["ann"]);
    let object = db_of(&team, "app ann");
    let renamed =
        |text: String| text.replace("terraform_data.db", "terraform_data.pg").replace("\"db\" {", "\"pg\" {");
    let data = renamed(db("data")) + "moved {\n from = terraform_data.db\n to = terraform_data.pg\n}\n";
    team.publish(&[("eks", &[], &eks()), ("data", &["eks"], &data), ("app", &["data"], &renamed(web()))]);
    assert!(team.run("refresh app ann --plan-only").ok().contains("0 to add, 1 to change, 0 to destroy"));
    team.answering("refresh app ann", "yes\n").ok();
    assert_eq!((db_of(&team, "data default"), team.journal()), (object, String::new()));
    team.run("kill app ann").ok();
    assert_eq!((&*team.journal(), &*team.instances()), ("-web-ann", "eks/default, data/default"));
}

#[test]
#[ignore = "needs tofu"]
fn an_object_is_neither_lost_nor_destroyed_when_its_move_is_cut_short() {
    let team = before_the_move(Team::local(), &["ann"]);
    let object = db_of(&team, "app ann");
    move_down(&team, &resource("eks", "dns", "terraform_data.db.id"));

    // The store takes the base's record and then fails, so that both instances have the object.
    team.sandbox.sh("cd .terrace/layers/instances/app; rm .writers; mkdir .writers");
    team.run("refresh eks default").refused(&["nothing is lost"]);
    team.sandbox.sh("cd .terrace/layers/instances/app; rmdir .writers; cp ann.json $HOME");
    let mut job = team.start_held("refresh eks default", "dns-default");
    job.signal_group(Signal::INT);
    job.finish().refused(&["eks/default is faulty"]);
    team.clear("hold-dns-default");
    assert!(!team.sandbox.read(".terrace/layers/instances/app/ann.json").contains("\"name\": \"db\""));

    team.sandbox.sh("cp $HOME/ann.json .terrace/layers/instances/app");
    assert!(team.run("kill app ann").stderr.contains("lets go of terraform_data.db"));
    team.run("refresh eks default").ok();
    assert_eq!((db_of(&team, "eks default"), &*team.journal()), (object, "-web-ann +dns-default"));
}
