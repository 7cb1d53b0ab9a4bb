//! Strips the credentials from a backend's address, since they neither name a state nor belong in a log.

use std::sync::LazyLock;

use regex::Regex;

/// `url` without its user, its password and the parameters that look like secrets.
pub(super) fn without_credentials(url: &str) -> String {
    const SECRETS: [&str; 6] = ["pass", "secret", "token", "sig", "credential", "auth"];
    with_parameters(url, |name| !SECRETS.iter().any(|word| name.to_ascii_lowercase().contains(word)))
}

/// The parts of a Postgres connection string that name the database. libpq takes a URL, or pairs such as `host=db
/// password='a b'`.
pub(super) fn without_pg_credentials(text: &str) -> String {
    static PAIR: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(\w+)\s*=\s*('(?:\\.|[^'\\])*'?|(?:\\.|\S)*)").expect("a valid pattern")
    });
    let names_a_database = |name: &str| matches!(name, "host" | "hostaddr" | "port" | "dbname" | "service");
    if text.trim_start_matches('"').starts_with("postgres") && text.contains("://") {
        return with_parameters(text, names_a_database);
    }
    let pairs = PAIR.captures_iter(text).filter(|pair| names_a_database(&pair[1]));
    let mut kept: Vec<_> = pairs.map(|pair| format!("{}={}", &pair[1], pair[2].trim_matches('\''))).collect();
    kept.sort();
    if text.contains('=') { kept.join(" ") } else { text.to_owned() }
}

/// `url` without its user and password, and with only the parameters that it `keeps`.
fn with_parameters(url: &str, keeps: impl Fn(&str) -> bool) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.to_owned() };
    let authority = &rest[..rest.find(['/', '?']).unwrap_or(rest.len())];
    // A password that holds a slash looks like a port that is no number.
    let is_cut = authority
        .rsplit_once(':')
        .is_some_and(|(_, port)| !port.ends_with(']') && port.parse::<u16>().is_err());
    let at = authority.rfind('@').or_else(|| if is_cut { rest.rfind('@') } else { None });
    let rest = &rest[at.map_or(0, |at| at + 1)..];
    let (host_and_path, query) = rest.split_once('?').unwrap_or((rest, ""));
    let is_kept = |pair: &&str| !pair.is_empty() && keeps(pair.split('=').next().unwrap_or(pair));
    let kept = query.split('&').filter(is_kept).collect::<Vec<_>>().join("&");
    format!("{scheme}://{host_and_path}{}{kept}", if kept.is_empty() { "" } else { "?" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_of_a_password_is_kept() {
        for (text, expected) in [
            (r"host=db password='a \' b' dbname = 'd'", "dbname=d host=db"),
            (r"password = a\ b sslpassword=c host=db", "host=db"),
            ("postgres://u:a/b@db:5432/d?password=c&sslmode=disable", "postgres://db:5432/d"),
            ("postgresql:///d?host=db&password=c", "postgresql:///d?host=db"),
        ] {
            assert_eq!(without_pg_credentials(text), expected);
        }
        assert_eq!(without_credentials("https://u:p@h/a@b?id=1&private_token=t"), "https://h/a@b?id=1");
    }
}
