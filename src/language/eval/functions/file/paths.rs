//! Paths as text, handled as Go's `filepath` does on Unix: without a look at the disk.

use crate::language::value::Error;

/// The shortest path that means the same, if no part of it is a link.
pub(super) fn clean(path: &str) -> String {
    let rooted = path.starts_with('/');
    let mut parts: Vec<&str> = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => _ = parts.pop(),
            ".." if rooted => {}
            _ => parts.push(part),
        }
    }
    match parts.join("/") {
        joined if rooted => format!("/{joined}"),
        joined if joined.is_empty() => ".".to_owned(),
        joined => joined,
    }
}

/// The last part of `path`, as Go's `filepath.Base` gives it.
pub(super) fn base_name(path: &str) -> &str {
    match path.trim_end_matches('/').rsplit('/').next() {
        _ if path.is_empty() => ".",
        Some("") | None => "/",
        Some(name) => name,
    }
}

/// The clean `path` without its last part, as Go's `filepath.Dir` gives it.
pub(super) fn directory_name(path: &str) -> String {
    clean(&path[..path.rfind('/').map_or(0, |slash| slash + 1)])
}

/// Replaces a leading `~` by the home directory.
pub(super) fn expand_home(path: &str) -> Result<String, Error> {
    let Some(rest) = path.strip_prefix('~') else { return Ok(path.to_owned()) };
    if !rest.is_empty() && !rest.starts_with(['/', '\\']) {
        return Err("another user's home directory cannot be expanded".into());
    }
    let home = std::env::home_dir().ok_or("the home directory is not known")?;
    Ok(clean(&format!("{}/{rest}", home.to_string_lossy())))
}

/// The relative path from the directory `from` to `to`. Both must be clean and absolute.
pub(super) fn relative(from: &str, to: &str) -> String {
    let [from, to] =
        [from, to].map(|path| path.split('/').filter(|part| !part.is_empty()).collect::<Vec<_>>());
    let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
    clean(&[&vec![".."; from.len() - shared], &to[shared..]].concat().join("/"))
}
