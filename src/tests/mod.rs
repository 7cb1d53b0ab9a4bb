//! Tests of the crate as a whole, and helpers for the tests of any module.

mod module_order;
pub(crate) mod mutation;
mod readers;

use std::fs;

/// The root of the repository.
const TOP: &str = env!("CARGO_MANIFEST_DIR");

/// Checks that the page `name` in `docs/`, which is written from declarations, has the text `page`. With `UPDATE_DOCS`
/// set, it writes the page first.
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
