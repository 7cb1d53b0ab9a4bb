//! Tests passing outputs between stacks through `input` blocks.
use super::{assert_runs, config, stacks};
use crate::sandbox::Sandbox;

/// `net` passes a value to `db`, which passes one to `app`.
fn chain(outputs_command: &str) -> Sandbox {
    let repo = stacks(&[
        ("app", r#"after = ["/db"]"#),
        ("db", r#"id = "db"; after = ["/net"]"#),
        ("net", r#"id = "net""#),
    ]);
    let backend = format!(
        "sharing_backend \"b\" {{\ntype = terraform\nfilename = \"shared.tf\"\ncommand = {outputs_command}\n}}\n"
    );
    repo.write("root.tm", config("experiments = [\"outputs-sharing\"]") + &backend);
    for (stack, source) in [("net", ""), ("db", "net"), ("app", "db")] {
        let input = format!(
            "input \"from\" {{\nbackend = \"b\"\nfrom_stack_id = \"{source}\"\nvalue = outputs.name.value\nmock = [\"fake\"]\n}}\n"
        );
        let output = "output \"name\" {\nbackend = \"b\"\nvalue = terraform_data.it.output\n}\n";
        let (input, above) = if source.is_empty() { ("", "[]") } else { (&*input, "var.from") };
        repo.write(&format!("{stack}/share.tm"), format!("{input}{output}"));
        let resource =
            format!("resource \"terraform_data\" \"it\" {{\n  input = concat({above}, [\"{stack}\"])\n}}\n");
        repo.write(&format!("{stack}/main.tf"), resource);
    }
    repo.terrace("generate").ok();
    repo
}

#[test]
fn an_input_is_an_output_or_else_a_reported_mock() {
    let repo = chain(r#"["cat", "outputs.json"]"#);
    repo.write("net/outputs.json", r#"{"name": {"value": [1, "${x}"]}}"#);
    let run = |flags: &str| {
        repo.attempt(&format!("terrace run --enable-sharing {flags} -- sh -c 'echo $TF_VAR_from'"))
    };
    run("").refused(&["cannot get the outputs of /db"]);
    assert_eq!(run("--mock-on-fail --report ../r.json").ok(), "\n[1,\"$${x}\"]\n[\"fake\"]\n");
    let report: serde_json::Value = serde_json::from_str(&repo.read("../r.json")).unwrap();
    assert_eq!(
        [1, 2].map(|position| report["stacks"][position]["mocked_inputs"].to_string()),
        ["[]", "[\"from\"]"]
    );
    assert_eq!(run("--dry-run").ok(), "");
}

#[test]
fn dependency_flags_follow_inputs() {
    let repo = chain(r#"["true"]"#);
    assert_runs(&repo, "-C app --include-all-dependencies", 0, "net db app");
    assert_runs(&repo, "-C app --only-direct-dependencies", 0, "db");
    assert_runs(&repo, "-C net --include-direct-dependents", 0, "net db");
    assert_runs(&repo, "--exclude-all-dependents", 0, "net");
    assert_eq!(repo.terrace("-C net list --only-all-dependents").ok(), "../app\n../db\n");
}

#[test]
#[ignore = "needs tofu"]
fn three_stacks_apply_with_each_others_outputs() {
    let repo = chain(r#"["tofu", "output", "-json"]"#);
    repo.sh("terrace run -j 3 -- tofu init; terrace run -j 3 --enable-sharing -- tofu apply -auto-approve");
    assert_eq!(repo.sh("cd app; tofu output -json name"), "[\"net\",\"db\",\"app\"]\n");
    repo.sh("terrace run --enable-sharing --detailed-exit-code -- tofu plan -detailed-exitcode");
}
