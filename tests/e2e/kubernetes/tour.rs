//! Tests every Terraform command in one workspace, in an order in which a user might meet them.

use super::cluster::Team;
use crate::sandbox::Sandbox;

const RESOURCES: &str = r#"
resource "terraform_data" "one" { input = "a" }
output "one" { value = terraform_data.one.output }
"#;

#[test]
#[ignore = "needs a cluster"]
fn every_command_works_in_the_default_workspace() {
    let team = Team::new("tour", &[("main.tf", RESOURCES)]);
    team.remote("workspace new default --privileged-commands destroy").ok();
    team.sh("kubectl annotate serviceaccounts terrace example.com/identity=deployer
        kubectl create secret generic terrace --from-literal TOKEN=known");
    let sandbox: &Sandbox = &team;
    let shows = |script: &str, words: &str| {
        let output = sandbox.attempt(script);
        assert!(output.code == Some(0) && output.to_string().contains(words), "{script}\n{output}");
    };
    let remote = |arguments: &str, words: &str| shows(&format!("terrace remote {arguments}"), words);
    remote("init", "successfully initialized");
    team.sh("kubectl get secret tfstate-default-default");
    remote("plan -v=3 --no-tty", "upload main.tf");
    shows("echo yes | terrace remote apply", "1 added");

    let at_once = [
        ("terrace remote validate", "valid"),
        ("terrace remote get; terrace remote fmt; terrace remote graph", "terraform_data.one"),
        ("terrace remote providers lock; terrace remote providers", "builtin/terraform"),
        ("terrace remote output; terrace remote state list", "one = \"a\"\nterraform_data.one"),
        ("terrace remote show", "terraform_data.one"),
        ("terrace remote state show -- terraform_data.one", "input"),
        ("terrace remote state pull | tee ../saved.tfstate", "lineage"),
    ];
    std::thread::scope(|scope| {
        for (script, words) in at_once {
            scope.spawn(move || shows(script, words));
        }
    });
    shows("echo 'upper(terraform_data.one.output)' | terrace remote console", "\"A\"");

    remote("refresh", "one = \"a\"");
    remote("taint -- terraform_data.one", "marked as tainted");
    remote("untaint -- terraform_data.one", "untainted");
    remote("state mv -- terraform_data.one terraform_data.two", "moved 1");
    remote("state rm -- terraform_data.two", "removed 1");
    remote("import -- terraform_data.one given", "Import successful");
    remote(
        "state replace-provider -- -auto-approve example.com/a/b example.com/a/c",
        "No matching resources",
    );
    remote("state push -- -force ../saved.tfstate", "");
    team.remote("force-unlock -- -force absent").refused(&["unlock"]);
    remote("sh -- 'echo $TOKEN'", "known");

    team.add_user("ann", "terrace-user");
    team.remote("--context ann destroy -- -auto-approve").refused(&["privileged"]);
    remote("destroy -- -auto-approve", "1 destroyed");
    team.remote("workspace delete default").ok();
    assert_eq!(team.sh("kubectl get secrets -o name"), "secret/terrace\n");
}
