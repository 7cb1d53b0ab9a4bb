//! Times what a `tm_merge_config` in every stack adds to `generate`.

use crate::workload::{self, Repo};
use crate::{Program, median};

const STACKS: usize = 5_000;
const LAYOUT: &str = "{{facts.tree}}/{{facts.account}}/{{facts.region}}/{{facts.name}}";

const TEMPLATE: &str = r#"
generate_hcl "settings.tf" {
  content {
    locals {
      id       = global.settings.name
      owner    = global.settings.owner
      zones    = global.settings.zones
      labels   = global.settings.labels
      database = global.settings.groups.group4
    }
  }
}
"#;

pub fn table(ours: &Program) {
    let repo = workload::monorepo(STACKS);
    repo.write("templates/settings.tm.hcl", TEMPLATE);
    write_levels(&repo);
    // The constant is one stack's result, so that both runs render as much.
    let constant = repo.sh(&format!(
        "'{}' config merge stacks/account-0/region-0/stack-0 --layout '{LAYOUT}' --format json",
        ours.path.display()
    ));
    println!("| `global.settings` in {STACKS} stacks | `generate` |\n|---|---|");
    for (name, value) in [("A constant", constant), ("Merged", format!("tm_merge_config({LAYOUT:?}, \".\")"))]
    {
        repo.write("stacks/settings.tm.hcl", &format!("globals {{\nsettings = {value}\n}}\n"));
        ours.time(&repo, "generate");
        println!("| {name} | {:.0?} |", median(|| ours.time(&repo, "generate --detailed-exit-code")));
    }
    println!();
}

/// Writes defaults at the top, and overrides in every directory of the four levels below.
fn write_levels(repo: &Repo) {
    let lines = |line: fn(usize) -> String| (0..20).map(line).collect::<String>();
    let labels = lines(|n| format!("  label{n}: value{n}\n"));
    let groups = lines(|n| format!("  group{n}: {{size: small, count: 1, enabled: yes}}\n"));
    let computed =
        "name: (( concat facts.account \"-\" facts.name ))\nowner: (( grab team || \"platform\" ))";
    repo.write("config.yaml", &format!("{computed}\nzones: [a]\nlabels:\n{labels}groups:\n{groups}"));
    let directories = walkdir::WalkDir::new(repo.dir.join("stacks")).into_iter().map(Result::unwrap);
    for directory in directories.filter(|entry| entry.file_type().is_dir()) {
        let level = directory.depth() + 1;
        let name = directory.file_name().display();
        let text = format!(
            "zones: [(( append )), z{level}]\nlabels:\n  level{level}: {name}\n\
             groups:\n  group{level}:\n    size: {name}\n    count: {level}\n"
        );
        std::fs::write(directory.path().join("config.yaml"), text).unwrap();
    }
}
