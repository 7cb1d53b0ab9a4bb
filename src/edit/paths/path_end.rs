//! Finds the end of a path that stands in longer text. A space may end it, as in a command line, or be a part of a
//! name.

use crate::base::files::EntryKind;

/// Whether `c` would end a path in a command line.
pub(super) fn is_delimiter(c: char) -> bool {
    c.is_whitespace() || "\"'`;|&<>(),:".contains(c)
}

/// The length of the path that `text` starts with, or `None` if all of `text` is the path.
///
/// The files that exist decide, and `kind` says what is at a path. `starts_string` says that no command can stand
/// before the path.
pub(super) fn path_end(
    text: &str,
    starts_string: bool,
    kind: impl Fn(&str) -> Option<EntryKind>,
) -> Option<usize> {
    const LONGEST_PATH: usize = 4096;
    let ends = || {
        let marks = text.char_indices().filter(|&(_, c)| c == '/' || is_delimiter(c)).map(|(end, _)| end);
        marks.chain([text.len()]).take_while(|&end| end <= LONGEST_PATH)
    };
    text.find(is_delimiter)?;
    // Each end is tried only within the directory that is known so far.
    let mut known = 0;
    for end in ends() {
        if text[known..end].chars().skip(1).any(|c| c == '/') {
            break;
        }
        if kind(&text[..end]).is_some() {
            known = end;
        }
    }
    let end = known + text[known..].find(is_delimiter)?;
    // A directory is no command, so its name is only the start of another: `app config.zip`, which is yet to be made.
    let goes_on = starts_string
        && !text[end..].starts_with([',', ';'])
        && kind(&text[..end]) == Some(EntryKind::Directory);
    if goes_on { None } else { Some(end) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path_in(text: &str, starts_string: bool) -> &str {
        let kind = |path: &str| match path {
            ".." | "../app" | "../app config" | "../R&D (old)" => Some(EntryKind::Directory),
            "../app/run.sh" | "../app config/p.json" => Some(EntryKind::File),
            _ => None,
        };
        &text[..path_end(text, starts_string, kind).unwrap_or(text.len())]
    }

    #[test]
    fn the_files_that_exist_decide() {
        assert_eq!(path_in("../app config/p.json", false), "../app config/p.json");
        assert_eq!(path_in("../app config/new.json' && ls", false), "../app config/new.json");
        assert_eq!(path_in("../R&D (old)/a b", false), "../R&D (old)/a");
        assert_eq!(path_in("../app && make -C x/y", false), "../app");
        assert_eq!(path_in("../app/run.sh --fast", true), "../app/run.sh");
        assert_eq!(path_in("../app copy.zip", true), "../app copy.zip");
        assert_eq!(path_in("../app,b", true), "../app");
    }
}
