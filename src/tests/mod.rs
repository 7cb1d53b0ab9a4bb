//! What holds for the crate as a whole.

mod module_order;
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
