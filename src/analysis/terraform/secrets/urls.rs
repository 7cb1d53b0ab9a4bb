//! Finds the credentials in URLs, which are secrets even if nothing marks them.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

/// Each alternative has one group, which is the credential.
static CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
    let alternatives = [
        // A password, which may hold an `@`.
        r#"://[^\s/:@"\[]*:([^\s/"]+)@"#,
        // A password that holds a slash, and so cannot be a port.
        r#"://[^\s/:@"\[]+:([0-9]*[A-Za-z+=_!*][^\s/:@"]*/[^\s:@"]*)@"#,
        // A token in place of the user.
        r#"https?://([A-Za-z0-9_-]{20,})@"#,
        r#"[?&](?i-u:[a-z0-9_-]*(?:password|secret|token|signature|sshkey|api_?key)|sig)=([^\s&"'\\]+)"#,
    ];
    Regex::new(&alternatives.join("|")).expect("a valid pattern")
});

/// The ranges of the passwords and tokens in the URLs of `text`.
pub(super) fn credentials_in(text: &str) -> Vec<Range<usize>> {
    if !text.contains("://") {
        return Vec::new();
    }
    let credentials =
        CREDENTIAL.captures_iter(text).filter_map(|groups| groups.iter().skip(1).flatten().next());
    credentials.filter(|found| !is_placeholder(found.as_str())).map(|found| found.range()).collect()
}

/// Whether a template or a shell has yet to fill it in, or it has been hidden already.
fn is_placeholder(credential: &str) -> bool {
    let is_between = |start: &str, end: &str| credential.starts_with(start) && credential.ends_with(end);
    is_between("${", "}")
        || is_between("$(", ")")
        || is_between("{{", "}}")
        || credential.ends_with("(sensitive")
}
