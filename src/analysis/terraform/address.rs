//! Removes or rewrites the instance keys in the address of a resource, such as `module.a["x"].aws_instance.b[0]`.

use std::sync::LazyLock;

use regex::{Captures, Regex};

static KEY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"\[(?:"((?:\\.|[^"\\])*)"|[0-9]+)\]"#).expect("a valid pattern"));

/// The address of the block in the code: `module.a.aws_instance.b`.
pub(crate) fn without_keys(address: &str) -> String {
    if !address.contains('[') {
        return address.to_owned();
    }
    KEY.replace_all(address, "").into_owned()
}

/// The address with each string key rewritten. `rewrite` gets the text between the quotes.
pub(crate) fn with_string_keys(address: &str, rewrite: impl Fn(&str) -> String) -> String {
    if !address.contains('"') {
        return address.to_owned();
    }
    let rewritten = KEY.replace_all(address, |found: &Captures| match found.get(1) {
        Some(key) => format!("[\"{}\"]", rewrite(key.as_str())),
        None => found[0].to_owned(),
    });
    rewritten.into_owned()
}
