//! What holds for the crate as a whole.

pub(crate) mod mutation;
mod readers;

use std::fs;

const TOP: &str = env!("CARGO_MANIFEST_DIR");

/// For the pages in `docs/` that are written from declarations.
#[track_caller]
pub(crate) fn assert_page_is_current(name: &str, page: &str) {
    let path = format!("{TOP}/docs/{name}");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, page).unwrap();
    }
    assert!(
        fs::read_to_string(path).is_ok_and(|committed| committed.replace("\r\n", "\n") == page),
        "run `UPDATE_DOCS=1 cargo test`"
    );
}

/// The order is that of the table in `docs/architecture.md`. Tests may use anything.
#[test]
fn a_module_uses_only_those_above_it() {
    let page = fs::read_to_string(format!("{TOP}/docs/architecture.md")).unwrap();
    let table = page.split("\n## ").find(|section| section.starts_with("Modules")).unwrap();
    let cells = table.lines().filter_map(|row| row.strip_prefix("| `")?.split_once(" |"));
    let order: Vec<_> =
        cells.flat_map(|(cell, _)| cell.split(", ")).map(|name| name.trim_matches('`')).collect();
    let rank = |name: &str| {
        order.iter().position(|known| *known == name).unwrap_or_else(|| panic!("no row for {name}"))
    };
    let (mention, mut faults) = (regex::Regex::new(r"\bcrate::(\w+)").unwrap(), Vec::new());
    for entry in walkdir::WalkDir::new(format!("{TOP}/src")).min_depth(2) {
        let path = entry.unwrap().into_path();
        let name = path.strip_prefix(format!("{TOP}/src")).unwrap();
        if name.extension().is_none_or(|ending| ending != "rs")
            || name.ends_with("tests.rs")
            || name.ends_with("testing.rs")
            || name.starts_with("tests")
        {
            continue;
        }
        let (own, text) =
            (rank(name.iter().next().unwrap().to_str().unwrap()), fs::read_to_string(&path).unwrap());
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let used = mention.captures_iter(code).map(|found| found[1].to_owned());
        let below = used.filter(|module| module != "tests" && rank(module) > own);
        faults.extend(below.map(|module| format!("{} uses {module}", name.display())));
    }
    assert_eq!(faults, [""; 0]);
}
