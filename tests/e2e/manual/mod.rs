//! Tests that the manual agrees with the repository.

mod example;
mod guides;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// The path and the text of each text file at or below `dirs`, which start at the repository's root.
fn files(dirs: &[&str]) -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let entries = dirs.iter().flat_map(|dir| walkdir::WalkDir::new(root.join(dir))).map(Result::unwrap);
    entries
        .filter_map(|entry| Some((entry.path().to_owned(), fs::read_to_string(entry.path()).ok()?)))
        .collect()
}

/// The pieces of `page` between its fenced code blocks.
fn outside_code(page: &str) -> impl Iterator<Item = &str> {
    page.split("```").step_by(2)
}

/// The anchor that GitHub derives from a heading.
fn anchor(heading: &str) -> String {
    let kept =
        heading.trim_start_matches('#').trim().chars().filter(|&c| c.is_alphanumeric() || "-_ ".contains(c));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

#[test]
fn every_link_leads_somewhere() {
    let mut count = 0;
    let mut broken = Vec::new();
    for (page, text) in files(&["README.md", "CHANGELOG.md", "docs"]) {
        let targets = outside_code(&text).flat_map(|prose| prose.split("](").skip(1));
        for target in
            targets.filter_map(|rest| Some(rest.split_once(')')?.0)).filter(|it| !it.contains("://"))
        {
            let (name, section) = target.split_once('#').unwrap_or((target, ""));
            let path = if name.is_empty() { page.clone() } else { page.parent().unwrap().join(name) };
            let other = fs::read_to_string(&path).unwrap_or_default();
            let mut headings = outside_code(&other).flat_map(str::lines).filter(|line| line.starts_with('#'));
            if !path.exists() || !(section.is_empty() || headings.any(|heading| anchor(heading) == section)) {
                broken.push(format!("{}: {target}", page.display()));
            }
            count += 1;
        }
    }
    assert!(count > 100 && broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_difference_from_terramate_has_a_test() {
    let lines: Vec<_> = include_str!("../../../docs/compatibility.md").lines().collect();
    let is_row = |pair: &&[&str]| pair[0].starts_with("| ") && !pair[1].starts_with("|-");
    let ended = [&lines[..], &[""]].concat();
    let rows: BTreeSet<_> =
        ended.windows(2).filter(is_row).map(|pair| pair[0][2..].split(" | ").next().unwrap()).collect();
    let tests_by_row: Vec<_> =
        include_str!("../../differences.tsv").lines().filter_map(|line| line.split_once('\t')).collect();
    let unmatched = &rows ^ &tests_by_row.iter().map(|(row, _)| *row).collect();
    assert!(unmatched.is_empty(), "in only one of the page and tests/differences.tsv: {unmatched:#?}");

    let sources = files(&["src", "tests/e2e", "fixtures/meaning"]);
    for name in tests_by_row.iter().flat_map(|(_, names)| names.split(' ')) {
        let start = name.trim_end_matches('*');
        let module = name.replace("::", "/");
        let has_it = |(path, text): &(PathBuf, String)| {
            text.contains(start) || path.to_string_lossy().replace('\\', "/").contains(&module)
        };
        assert!(sources.iter().any(has_it), "there is no test {name}");
    }
}
