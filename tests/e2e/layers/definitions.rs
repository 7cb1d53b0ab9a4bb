//! Tests `configure`, and which files are published with a layer.

use serde_json::json;

use super::team::{Team, eks};

#[test]
fn mistakes_in_the_manifest_are_shown_where_they_are() {
    let team = Team::local();
    team.sandbox.write("a/main.tf", "");
    team.sandbox.write("b/main.tf", "");
    for (layers, expected) in [
        (r#"{"name": "aa", "files": [}"#, [":2:26", "invalid JSON"]),
        (r#"{"name": "aa", "files": "a/*"}"#, [":2:25", "expected a list of strings"]),
        (r#"{"name": "aa"}"#, [":2:1", "`files` is missing"]),
        (r#"{"name": "a", "files": []}"#, [":2:10", "not a valid name"]),
        (r#"{"name": "aa", "files": ["c/**"]}"#, [":2:26", "no file matches `c/**`"]),
        (r#"{"name": "aa", "files": ["*/main.tf"]}"#, [":2:10", "must be in one directory"]),
        (r#"{"name": "aa", "files": [], "dependencies": ["ab"]}"#, [":2:46", "did you mean `aa`?"]),
        (r#"{"name": "aa", "files": [], "dependencies": ["aa"]}"#, [":2:10", "aa -> aa"]),
        (r#"{"name": "aa", "files": []}, {"name": "aa", "files": []}"#, [":2:39", "defined twice"]),
    ] {
        team.sandbox.write("layerform.json", format!("\u{feff}{{\"layers\": [\r\n{layers}]}}"));
        team.run("configure").refused(&expected);
    }
}

#[test]
fn a_layer_cannot_bring_its_own_state_or_adopt_objects() {
    let team = Team::local();
    team.define(&[
        ("aa", &[], "terraform {\n  backend \"s3\" {}\n}"),
        ("bb", &[], "terraform {\n\n  cloud {}\n}"),
        ("cc", &[], "import {\n  to = a.b\n  id = \"x\"\n}"),
    ]);
    team.run("configure").refused(&["layers/aa.tf:2:3", "`backend`", "layers/bb.tf:3:3", "layers/cc.tf:1:1"]);
}

#[test]
#[ignore = "needs tofu"]
fn an_invalid_layer_leaves_the_published_ones_in_place() {
    let team = Team::local().with_pods_on_eks();
    team.define(&[("eks", &[], &eks()), ("app", &[], "output \"x\" { value = terraform_data.eks.id }")]);
    team.run("configure").refused(&["undeclared resource", "in the layer `app`"]);
    assert_eq!(team.run("list definitions").ok(), "LAYER  DEPENDENCIES\neks    -\npods   eks\n");
}

#[test]
#[ignore = "needs tofu"]
fn modules_and_files_come_along_and_each_layer_keeps_its_version_of_them() {
    let team = Team::local();
    let write = |name: &str, text: &str| team.sandbox.write(name, text);
    let layer = |name: &str| {
        format!(
            "module {name} {{ source = \"../../modules/note\" }}\noutput {name} {{ value = module.{name}.text }}\n"
        )
    };
    write("infra/eks/main.tf", &layer("eks"));
    write(
        "infra/pods/main.tf",
        &(layer("pods") + "output motd { value = file(\"${path.module}/../../motd.txt\") }"),
    );
    write("infra/pods/unused.txt", "");
    write("motd.txt", "hello");
    write(
        "modules/note/main.tf",
        "module inner { source = \"../inner\" }\noutput text { value = module.inner.text }",
    );
    write("modules/inner/text.txt", "v1");
    write(
        "modules/inner/main.tf",
        "resource terraform_data it { input = file(\"${path.module}/text.txt\") }\n\
         output text { value = terraform_data.it.output }",
    );
    let layers = json!([
        { "name": "eks", "files": ["eks/*.tf"] },
        { "name": "pods", "files": ["pods/*.tf"], "dependencies": ["eks"] },
    ]);
    write("infra/layerform.json", &json!({ "layers": layers }).to_string());
    team.run("configure --file infra/layerform.json").ok();
    team.run("spawn eks default").ok();

    write("modules/inner/text.txt", "v2");
    team.run("configure --file infra/layerform.json").ok();
    assert!(!team.run("list definitions --format json").ok().contains("unused.txt"));
    team.sandbox.sh("rm -r infra modules motd.txt");
    team.run("spawn pods ann").ok();
    let outputs = team.json("output pods ann");
    assert_eq!(["eks", "pods", "motd"].map(|name| outputs[name]["value"].clone()), ["v1", "v2", "hello"]);
    team.run("kill pods ann").ok();
}

#[test]
#[ignore = "needs tofu"]
fn file_sets_and_links_come_along_but_not_a_neighbours_files() {
    let team = Team::local();
    team.sandbox
        .sh("git init -q; mkdir -p layers/conf shared; touch layers/conf/{a.yaml,b.txt} shared/{c,d}.txt
        ln -s ../shared layers/link; echo 'broken {' > layers/neighbour.tf");
    let app = "variable path {}\noutput a { value = fileset(path.module, \"conf/*.yaml\") }\n\
        output c { value = file(\"link/c.txt\") }\noutput unknown { value = file(var.path) }";
    team.define(&[("app", &[], app)]);
    let configured = team.run("configure");
    assert!(
        configured.stderr.contains("layers/app.tf:4") && configured.stderr.contains("`files`"),
        "{configured}"
    );
    assert_eq!(
        team.json("list definitions --format json")[0]["files"],
        json!(["shared/c.txt", "layers/app.tf", "layers/conf/a.yaml", "layers/link/c.txt"])
    );
}
