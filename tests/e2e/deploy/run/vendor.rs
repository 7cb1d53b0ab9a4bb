//! Tests vendoring modules from local git repositories.
use super::stacks;
use crate::sandbox::Sandbox;

/// Makes a repository beside the project, tagged `v1`, and gives its source and its place below a vendor directory.
fn publish(repo: &Sandbox, name: &str, files: &[(&str, &str)]) -> (String, String) {
    for (file, text) in files {
        repo.write(&format!("../{name}/{file}"), text);
    }
    let dir = repo
        .sh(&format!("cd ../{name}; git init -q; git add -A; git commit -qm one; git tag v1; echo {name}"));
    let dir = repo.dir.with_file_name(dir.trim()).display().to_string();
    (format!("git::file://{dir}"), format!("{dir}/v1"))
}

#[test]
fn generate_vendors_a_module_and_what_it_calls() {
    let repo = stacks(&[("a", "")]);
    let manifest = "vendor {\nmanifest {\ndefault {\nfiles = [\"*.tf\", \"!/examples\"]\n}\n}\n}\n";
    let (inner, inner_dir) =
        publish(&repo, "inner", &[("sub/main.tf", ""), ("examples/x.tf", ""), ("m.tm", manifest)]);
    let call = format!("module \"i\" {{\n  source = \"{inner}//sub?ref=v1\"\n}}\n");
    let (outer, outer_dir) = publish(&repo, "outer", &[("main.tf", &call)]);
    repo.write("g.tm", format!("generate_file \"f\" {{\n  content = tm_vendor(\"{outer}?ref=v1\")\n}}\n"));
    assert_eq!(repo.terrace("generate").ok().matches("[+] file://").count(), 2);
    assert_eq!(repo.read("a/f"), format!("../modules{outer_dir}"));
    assert!(repo.read(&format!("modules{outer_dir}/main.tf")).contains("source = \"../../inner/v1/sub\""));
    assert_eq!(repo.sh(&format!("cd modules{inner_dir}; find . -type f")), "./sub/main.tf\n");
    repo.terrace("generate --detailed-exit-code").ok();
}

#[test]
fn a_download_is_whole_or_leaves_nothing() {
    let repo = stacks(&[]);
    let (source, dir) = publish(&repo, "lib", &[("main.tf", "")]);
    repo.terrace(&format!("experimental vendor download {source} v2")).refused(&["[!]", "v2"]);
    assert_eq!(repo.sh("ls -A"), ".git\n");
    let download = || repo.terrace(&format!("experimental vendor download -d third {source} v1")).ok();
    assert!(download().contains("ref: v1") && repo.exists(&format!("third{dir}/main.tf")));
    assert!(download().contains("already vendored"));
}
