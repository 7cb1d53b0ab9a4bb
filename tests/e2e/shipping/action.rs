//! Tests `action.yml` by running it as a runner would, and how the recipes of `docs/ci.md` install terrace.

use std::collections::BTreeMap;

use super::*;

/// Runs the action's step with the inputs `with`.
///
/// It prints what later steps find in the directory that was added to `PATH`, and the outputs.
fn run_action(site: &Site, with: &[(&str, &str)]) -> Output {
    let action = site.yaml(&site.read("action.yml"));
    let step = &action["runs"]["steps"][0];
    let with = BTreeMap::from_iter(with.iter().copied());
    let value_of = |expression: &str| match expression.trim_matches(['$', '{', '}', ' ']).split_once('.') {
        Some(("github", "action_repository")) => "team/terrace",
        Some(("inputs", name)) => {
            with.get(name).copied().or(action["inputs"][name]["default"].as_str()).unwrap()
        }
        _ => panic!("{expression} is not known"),
    };
    let variables = step["env"].as_object().unwrap().iter();
    let variables: Vec<_> =
        variables.map(|(name, value)| format!("{name}=\"{}\"", value_of(value.as_str().unwrap()))).collect();
    site.write("step", step["run"].as_str().unwrap());
    site.run(&format!(
        "export GITHUB_SERVER_URL=$SITE GITHUB_ACTION_PATH=$PWD RUNNER_TEMP=$(mktemp -d \"$PWD/a job.XXXX\") {}
        cd \"$RUNNER_TEMP\"; export GITHUB_PATH=$PWD/path GITHUB_OUTPUT=$PWD/output
        bash --noprofile --norc -eo pipefail ../step >&2; LC_ALL=C ls \"$(cat path)\"; cat output",
        variables.join(" ")
    ))
}

#[test]
#[ignore = "needs curl and GNU tar"]
fn the_action_installs_the_version_that_is_asked_for() {
    let site = Site::with_stand_ins();
    let installed = format!("terrace\nversion={VERSION}\n");
    for version in ["", VERSION, &format!("v{VERSION}"), "latest"] {
        assert_eq!(run_action(&site, &[("version", version)]).ok(), installed);
    }
    let mirrored = run_action(&site, &[("url", "$SITE/${FILES#site/}"), ("terramate", "true")]).ok();
    assert_eq!(mirrored, installed.replace("terrace\n", "terrace\nterramate\nterramate-ls\n"));

    run_action(&site, &[("version", "0.0.1")]).refused(&["v0.0.1/SHA256SUMS; is there such a release?"]);
    run_action(&site, &[("sha256", &"0".repeat(64))]).refused(&["has the checksum"]);
    run_action(&site, &[("terramate", "please")]).refused(&["true or false"]);
    run_action(&site, &[("url", "$RELEASE"), ("version", VERSION)]).refused(&["not both"]);
}

#[test]
#[ignore = "needs curl, GNU tar and shellcheck"]
fn the_step_of_the_action_passes_shellcheck() {
    let site = Site::with_stand_ins();
    run_action(&site, &[]).ok();
    site.sh("shellcheck --shell bash step");
}

#[test]
#[ignore = "needs curl and GNU tar"]
fn every_job_of_the_recipes_installs_terrace() {
    let site = Site::with_stand_ins();
    let recipes = include_str!("../../../docs/ci.md").split("```yaml\n").skip(1);
    let recipes: Vec<_> = recipes.map(|rest| site.yaml(rest.split("```").next().unwrap())).collect();
    let [github, gitlab] = &recipes[..] else { panic!("there are {} recipes", recipes.len()) };
    for (name, job) in github["jobs"].as_object().unwrap() {
        let mut before = job["steps"].as_array().unwrap().iter().take_while(|step| step["run"].is_null());
        assert!(before.any(|step| step["uses"].as_str().unwrap().starts_with("OWNER/terrace@v")), "{name}");
    }
    let line = gitlab["default"]["before_script"][0].as_str().unwrap();
    assert!(gitlab["variables"]["TERRACE_RELEASE"].is_string() && line.contains("--to /usr/local/bin"));
    site.run(&format!("TERRACE_RELEASE=$RELEASE; {}", line.replace("/usr/local/bin", "bin"))).ok();
    assert_eq!(site.sh("bin/terrace version"), format!("{VERSION}\n"));
}
