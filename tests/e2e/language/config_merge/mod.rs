//! Tests YAML merging: the commands, `tm_merge_config`, the provider, the Terraform module and Vault.

mod leaks;
mod mistakes;
mod plan_time;
#[cfg(all(feature = "provider", unix))]
pub mod provider;
#[cfg(feature = "cloud-storage")]
mod vault;

use insta::assert_snapshot;

use crate::sandbox::{STACK, Sandbox};

const LAYOUT: &str = "config/{{facts.environment}}/{{facts.region}}";

fn write_tree(sandbox: &Sandbox) {
    sandbox.write(
        "config/config.yaml",
        "database:\n  size: small\n  version: 15.10\n  name: (( concat facts.environment \"-db\" ))\nzones: [a]\n",
    );
    sandbox.write("config/prod/config.yaml", "database:\n  size: medium\nbackup: (( grab database ))\n");
    sandbox.write("config/prod/eu/db.config.yaml", "zones: [(( append )), b]\ndatabase: {size: large}\n");
}

/// A tree outside any project.
fn tree() -> Sandbox {
    let sandbox = Sandbox::without_git();
    write_tree(&sandbox);
    sandbox
}

#[test]
fn a_directory_merges_with_its_facts() {
    assert_snapshot!(tree().terrace(&format!("config merge config/prod/eu --layout {LAYOUT} --prune backup")), @r"
    exit: 0
    --- stdout
    database:
      name: prod-db
      size: large
      version: 15.10
    facts:
      environment: prod
      region: eu
    zones:
    - a
    - b
    ");
}

#[test]
fn globs_choose_the_files() {
    let arguments = format!(
        "-C config/prod/eu config merge . --layout {LAYOUT} --glob config.yaml --cherry-pick database.size"
    );
    assert_snapshot!(tree().terrace(&format!("{arguments} --format json")), @r#"
    exit: 0
    --- stdout
    {
      "database": {
        "size": "medium"
      }
    }
    "#);
}

#[test]
fn a_key_is_explained() {
    let keys = "backup.size database.name facts.region";
    assert_snapshot!(tree().terrace(&format!("config explain config/prod/eu {keys} --layout {LAYOUT}")), @r#"
    exit: 0
    --- stdout
    backup.size = "large"
      through   config/prod/config.yaml:3  "(( grab database ))"
      set by    config/prod/eu/db.config.yaml:2  "large"
      overrides config/prod/config.yaml:2  "medium"
      overrides config/config.yaml:2  "small"
    database.name = "prod-db"
      set by    config/config.yaml:4  "(( concat facts.environment \"-db\" ))"
    facts.region = "eu"
      set by    the path  "eu"
    "#);
    tree()
        .terrace(&format!("config explain config/prod/eu database.sise --layout {LAYOUT}"))
        .refused(&["did you mean `size`?"]);
}

#[test]
fn named_files_merge_in_order_and_read_the_environment() {
    let sandbox = Sandbox::without_git();
    sandbox.write(
        "a.yml",
        "l: [{id: 1}, {id: 2}]\nport: (( grab $PORT ))\nraw: (( raw_env $PORT ))\nnote: (( file \"n\" ))",
    );
    sandbox.write("notes/n", "text");
    let script = "echo 'l: [{id: 2, v: x}]' | PORT=80 DEFAULT_ARRAY_MERGE_KEY=id SPRUCE_FILE_BASE_PATH=notes \
                  terrace config merge --files a.yml -";
    assert_eq!(sandbox.sh(script), "l:\n- id: 1\n- id: 2\n  v: x\nnote: text\nport: 80\nraw: \"80\"\n");
}

#[test]
fn operators_can_be_left_for_a_later_merge() {
    let sandbox = Sandbox::without_git();
    sandbox.write(
        "a.yml",
        "base: {size: (( param \"how big?\" ))}\nl: [a]\nold: 1\nweb: {x: (( inject base ))}",
    );
    sandbox.write("b.yml", "l: [(( append )), b]\nold: (( prune ))");
    let merge = |flag: &str| sandbox.sh(&format!("terrace config merge --files a.yml b.yml {flag}"));
    let start = "base:\n  size: (( param \"how big?\" ))\nl:\n- a\n- b\nweb:\n";
    assert_eq!(merge("--skip-eval"), format!("{start}  x: (( inject base ))\n"));
    assert_eq!(merge("--inject-only"), format!("{start}  size: (( param \"how big?\" ))\n"));
    sandbox.write("c.yml", "base: {size: 2}");
    let later = merge("--skip-eval | terrace config merge --cherry-pick web --files - c.yml");
    assert_eq!(later, "web:\n  size: 2\n");
}

#[test]
fn mistakes_name_file_line_and_key() {
    let sandbox = tree();
    let merge = |path: &str| sandbox.terrace(&format!("config merge {path} --layout {LAYOUT}"));
    merge("config/prod").refused(&["does not fit the layout", "is 1, and the layout needs 2"]);
    sandbox.write("config/prod/eu/config.yaml", "a: 1\nteam:\n  owner: (( param \"Who pays?\" ))\n");
    merge("config/prod/eu").refused(&["config/prod/eu/config.yaml:3", "team.owner", "Who pays?"]);
    sandbox.write("config/prod/eu/config.yaml", "a: [1\nb: 2\n");
    merge("config/prod/eu").refused(&["config/prod/eu/config.yaml:", "invalid YAML"]);
}

#[cfg(unix)]
#[test]
fn a_link_does_not_lead_out_of_the_tree() {
    let sandbox = tree();
    sandbox.write("../home/private", "x");
    sandbox.sh("ln -s ../../home/private config/link");
    sandbox.write("config/prod/eu/config.yaml", "a: (( file \"config/link\" ))");
    sandbox
        .terrace(&format!("config merge config/prod/eu --layout {LAYOUT}"))
        .refused(&["home/private is outside"]);
}

fn project_with_template(content: &str) -> Sandbox {
    let template = format!(
        "globals {{\n  config = tm_merge_config(\"{LAYOUT}\", \".\")\n}}\ngenerate_file \"out\" {{\n  content = {content}\n}}\n"
    );
    let sandbox = Sandbox::new(&[
        ("root.tm", &template),
        ("config/prod/eu/stack.tm", STACK),
        ("config/dev/us/stack.tm", STACK),
    ]);
    write_tree(&sandbox);
    sandbox
}

#[test]
fn the_stack_tree_can_be_the_layout() {
    let sandbox = project_with_template(
        r#""${global.config.facts.region} ${global.config.database.size} ${global.config.database.version + 1}""#,
    );
    sandbox.terrace("generate").ok();
    assert_eq!(
        [sandbox.read("config/prod/eu/out"), sandbox.read("config/dev/us/out")],
        ["eu large 16.1", "us small 16.1"]
    );
}

#[test]
fn a_level_may_hold_links_and_directories_with_the_names_of_files() {
    let sandbox = project_with_template("global.config.database.size");
    sandbox.write(".hidden/size.yaml", "database: {size: huge}");
    sandbox.write("config/dev/us/old.config.yaml/config.yaml", "database: {size: tiny}");
    sandbox.sh("ln -s ../../.hidden/size.yaml config/dev/size.config.yaml");
    sandbox.terrace("generate").ok();
    assert_eq!(sandbox.read("config/dev/us/out"), "huge");
}

#[test]
fn a_fallback_does_not_hide_broken_yaml() {
    let sandbox = Sandbox::new(&[("c/s/stack.tm", STACK), ("c/config.yaml", "a: 1")]);
    let fallback = r#"tm_try(tm_merge_config("c/{{name}}", ".").b, "none")"#;
    sandbox.write("root.tm", format!("generate_file \"out\" {{\n  content = {fallback}\n}}\n"));
    sandbox.terrace("generate").ok();
    assert_eq!(sandbox.read("c/s/out"), "none");
    sandbox.write("c/config.yaml", "a: 1\nb: [");
    sandbox.terrace("generate").refused(&["c/config.yaml:", "invalid YAML"]);
}

#[cfg(unix)]
#[test]
fn a_file_search_ends_where_links_form_a_loop() {
    let sandbox = project_with_template(r#"tm_jsonencode(tm_fileset("..", "**/*.yaml"))"#);
    sandbox.sh("ln -s . config/prod/a; ln -s . config/prod/b");
    sandbox.terrace("generate").refused(&["do links form a loop"]);
}

#[test]
fn templates_take_nothing_secret_or_random() {
    let sandbox = project_with_template("global.config.a");
    for operator in ["vault", "shuffle"] {
        sandbox.write("config/a.config.yaml", format!("a: (( {operator} \"secret/db:password\" ))"));
        sandbox
            .terrace("generate")
            .refused(&["config/a.config.yaml:1", &format!("`{operator}` cannot be used in a template")]);
    }
}
