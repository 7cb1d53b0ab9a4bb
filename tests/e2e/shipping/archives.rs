//! Tests that `.ci/release` packs the archives of a release, and prints its notes.

use super::*;
use crate::sandbox::TERRACE;

#[test]
#[ignore = "needs curl and GNU tar"]
fn a_packed_program_installs_and_generates_under_both_names() {
    let site = Site::empty();
    site.pretend("Linux", "x86_64");
    // Stripped as a release is, which also saves most of the time that packing takes.
    let packed = site.run(&format!(
        "strip -o program '{TERRACE}'; .ci/release pack program {} $FILES; .ci/release seal $FILES
        sh install.sh --terramate $RELEASE; tar -tzf $FILES/*.tar.gz | LC_ALL=C sort
        tar -xzf $FILES/*.tar.gz completions; cd $FILES; sha256sum --check --quiet SHA256SUMS",
        TARGETS[0]
    ));
    insta::assert_snapshot!(packed.ok().replace(VERSION, "VERSION"), @r"
    Installed terrace VERSION in $SANDBOX/home/.local/bin
    CHANGELOG.md
    LICENSE
    README.md
    completions/
    completions/_terrace
    completions/_terrace.ps1
    completions/terrace.bash
    completions/terrace.elv
    completions/terrace.fish
    terrace
    terramate
    terramate-ls
    ");
    let complete = ". completions/terrace.bash; COMP_WORDS=(terrace gene) COMP_CWORD=1
        _terrace terrace gene terrace; echo ${COMPREPLY[*]}";
    assert_eq!(site.sh(complete), "generate\n");

    let repo = Sandbox::copy_of(&["terramate.tm.hcl", "stacks", "modules"]);
    repo.commit();
    let bin = site.home.join(".local/bin").display().to_string();
    assert_eq!(repo.sh(&format!("{bin}/terramate version")), "0.17.2\n");
    for name in ["terrace", "terramate"] {
        repo.sh("find stacks -name '*_generated_*' -delete");
        assert_eq!(repo.attempt(&format!("{bin}/{name} generate --detailed-exit-code")).code, Some(2));
        assert_eq!(repo.sh("git status --porcelain"), "");
    }
}

#[test]
fn the_notes_are_the_section_of_this_version() {
    let site = Site::empty();
    let notes = "GITHUB_SERVER_URL=https://forge.invalid GITHUB_REPOSITORY=team/terrace .ci/release notes";
    site.attempt(notes).refused(&["CHANGELOG.md has no section", VERSION]);
    let section =
        "### New\n\n```sh\n## a comment\n```\n[a](docs/ci.md#top), [b](https://b.invalid), [c](#new)\n";
    let expected =
        section.replace("docs/", &format!("https://forge.invalid/team/terrace/blob/v{VERSION}/docs/"));
    for heading in [VERSION.to_owned(), format!("[{VERSION}] - 2000-01-01")] {
        let text = format!(
            "# Changes\n\n## {VERSION}1\n\nLater\n\n## {heading}\n\n{section}\n## 0.0.1\n\nEarlier\n"
        );
        for ending in ["\n", "\r\n"] {
            site.write("CHANGELOG.md", text.replace('\n', ending));
            assert_eq!(site.sh(notes), expected);
        }
    }
}

#[test]
fn the_tag_and_the_program_must_have_the_version_of_the_manifest() {
    let site = Site::empty();
    assert_eq!(site.sh(&format!(".ci/release version v{VERSION}")), format!("{VERSION}\n"));
    site.attempt(".ci/release version v0.0.1").refused(&["the tag is v0.0.1", VERSION]);
    site.write("old", "#!/bin/sh\necho 0.0.1\n");
    site.attempt(".ci/release pack old any dist").refused(&["old is not terrace", VERSION]);
    assert!(!site.exists("dist"));
}

#[test]
fn the_workflow_builds_the_targets_that_the_script_asks_for() {
    let workflow = Site::empty().yaml(include_str!("../../../.github/workflows/release.yml"));
    let rows = workflow["jobs"]["build"]["strategy"]["matrix"]["include"].as_array().unwrap();
    assert_eq!(rows.iter().map(|row| row["target"].as_str().unwrap()).collect::<Vec<_>>(), TARGETS);
}
