//! The pipelines of `docs/ci.md`, line by line. Only the programs that post a comment are stand-ins.

use serde_json::json;

use super::*;

const VARIABLES: &str = "export PATH=$PWD/../bin:$PATH GITHUB_STEP_SUMMARY=$PWD/../summary GITHUB_OUTPUT=$PWD/../outputs
    export NUMBER=1 DEPLOY_TOKEN=token STATE_KEY=key SELECTION=--pending
    export CI_SERVER_FQDN=forge.invalid CI_PROJECT_PATH=infra CI_MERGE_REQUEST_DIFF_BASE_SHA=$(git rev-parse origin/main)";

/// The pipelines in the manual: GitHub's and then GitLab's.
fn recipes() -> Vec<&'static str> {
    include_str!("../../../docs/ci.md")
        .split("```yaml\n")
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap())
        .collect()
}

/// Runs a job in a new clone at `revision`. The directory `plans` is the artifact of `plan`.
fn run_job(repo: &Sandbox, pipeline: &Value, name: &str, revision: &str, variables: &str) -> Output {
    let job = pipeline.get("jobs").unwrap_or(pipeline)[name].clone();
    let lists = ["steps", "script", "after_script"]
        .map(|key| job[key].as_array().cloned().unwrap_or_default())
        .concat();
    let lines: Vec<_> = lists.iter().filter_map(|step| step.as_str().or(step["run"].as_str())).collect();
    assert!(!lines.is_empty(), "{name} runs nothing");
    // GitHub gives each step a shell of its own.
    let has_own_shells = job.get("steps").is_some();
    let script = if has_own_shells { format!("(\n{}\n)", lines.join("\n)\n(\n")) } else { lines.join("\n") };
    let download = if name == "apply" { "cp -r ../artifact plans" } else { "" };
    let upload = if name == "plan" { "rm -rf ../artifact; mv plans ../artifact" } else { "" };
    let checkout = format!(
        "rm -rf ../runner; git clone -q ../origin ../runner; cd ../runner; git switch -qd origin/{revision}"
    );
    repo.attempt(&[&checkout, VARIABLES, variables, download, &script, upload].join("\n"))
}

#[test]
#[ignore = "needs OpenTofu and actionlint"]
fn each_recipe_comments_deploys_and_reports_drift() {
    assert_eq!(recipes().len(), 2);
    for recipe in recipes() {
        let env = "terramate {\n config {\n run {\n env {\n TF_VAR_name = terramate.stack.name\n}\n}\n}\n}\n";
        let repo = Sandbox::new(&[
            IGNORED,
            ("env.tm", env),
            ("../poster", "#!/bin/sh\ncp plans/review.md ../comment\n"),
        ]);
        let code = "variable \"name\" {}\n".to_owned() + &resource("x", "var.name");
        for name in ["stacks/dev/a", "stacks/prod/b"] {
            add_stack(&repo, name, "", &code);
        }
        repo.write("../pipeline/ci.yml", recipe);
        repo.write("../pipeline/terramate.tm", "terramate {\n required_version = \">= 0.1\"\n}\n");
        repo.branch_off();
        repo.sh(
            "install -D ../poster ../bin/gh; install ../poster ../bin/curl
            git config --global url.$(realpath ../origin).insteadOf https://ci:token@forge.invalid/infra.git",
        );
        let pipeline = repo
            .sh("terrace -C ../pipeline experimental eval --as-json 'tm_yamldecode(tm_file(\"ci.yml\"))'");
        let pipeline: Value = serde_json::from_str(&pipeline).unwrap();
        if pipeline.get("jobs").is_some() {
            repo.sh("actionlint ../pipeline/ci.yml");
        }
        let job = |name: &str, revision: &str| run_job(&repo, &pipeline, name, revision, "");
        let apply = |variables: &str| run_job(&repo, &pipeline, "apply", "main", variables);
        job("plan", "main").ok();
        assert_eq!(deployed(&repo, "stacks/dev/a"), []);
        apply("ENVIRONMENT=dev").ok();
        assert_eq!(deployed(&repo, "stacks/dev/a"), [("x".to_owned(), json!("a"))]);
        assert_eq!(deployed(&repo, "stacks/prod/b"), []);
        apply("ENVIRONMENT=prod").ok();
        assert!(!repo.read("../runner/.git/config").contains("token"));

        repo.write("stacks/prod/b/main.tf", code.replace("\"x\"", "\"y\""));
        repo.commit();
        repo.sh("git push -q origin work");
        job("advise", "work").ok();
        let comment = repo.read("../comment");
        assert!(comment.starts_with("<!-- terrace review -->\n"), "{comment}");
        assert!(comment.contains("terraform_data.y") && !comment.contains("/dev/a"), "{comment}");
        repo.sh("git push -q origin work:main");
        job("plan", "main").ok();
        apply("ENVIRONMENT=prod").refused(&["/stacks/prod/b:terraform_data.x"]);
        let consent = "ENVIRONMENT=prod DESTROY=/stacks/prod/b:terraform_data.x";
        assert!(apply(consent).ok().contains("Stacks: 1 applied\n"));
        job("drift", "main").ok();
        job("plan", "main").ok();
        if pipeline.get("jobs").is_some() {
            let asked = "environments=[\"dev\",\"prod\"]\nenvironments=[\"prod\"]\nenvironments=[]\n";
            assert_eq!(repo.read("../outputs"), asked);
        }

        repo.sh(&format!(
            "sed -i 's/\"value\": *\"a\"/\"value\": \"edited\"/' {}",
            state_file(&repo, "stacks/dev/a")
        ));
        assert_eq!(job("drift", "main").code, Some(2));
    }
}
