//! Parses the forms of Terraform module source that name a git repository, and clones such a repository.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::base::diagnostic::Diagnostic;
use crate::base::git;
use crate::base::path::ProjectPath;

/// Whether this process may fetch the definitions of bundles. The language server turns it off.
static MAY_DOWNLOAD: AtomicBool = AtomicBool::new(true);

/// A module source that names a git repository, such as `github.com/org/repo//subdir?ref=v1`.
#[derive(Clone, Debug)]
pub(crate) struct ModuleSource {
    /// The source as it was written.
    pub text: String,
    /// The URL that git clones.
    pub url: String,
    /// The value of `ref`, or empty if there is none.
    pub reference: String,
    /// The module's directory in the repository, which follows `//`.
    pub subdir: String,
    /// The repository's host and its path there, which name its directory when it is vendored.
    host_and_path: String,
}

impl ModuleSource {
    /// Parses a `git::`, `git@`, `github.com` or `bitbucket.org` source. Any other is an error.
    pub fn parse(text: &str) -> Result<Self, String> {
        let (address, query) = text.split_once('?').unwrap_or((text, ""));
        let reference = percent_decoded(
            query.split('&').find_map(|parameter| parameter.strip_prefix("ref=")).unwrap_or(""),
        );
        let after_scheme = address.find("://").map_or(0, |colon| colon + "://".len());
        let (repository, subdir) = match address[after_scheme..].split_once("//") {
            Some((repository, subdir)) => (&address[..after_scheme + repository.len()], subdir),
            None => (address, ""),
        };
        let forced = repository.strip_prefix("git::");
        let (url, host_and_path) = match (forced, forced.unwrap_or(repository).strip_prefix("git@")) {
            (_, Some(host_and_path)) => (format!("git@{host_and_path}"), host_and_path.replacen(':', "/", 1)),
            (Some(url), _) => {
                let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
                let (authority, path) =
                    rest.split_once('/').ok_or_else(|| format!("{text:?} has no path"))?;
                let host = authority.rsplit_once('@').map_or(authority, |(_, host)| host);
                (url.to_owned(), format!("{}/{}", host.replace(':', "-"), percent_decoded(path)))
            }
            _ if repository.starts_with("github.com") || repository.starts_with("bitbucket.org") => {
                (format!("https://{}.git", repository.trim_end_matches(".git")), repository.to_owned())
            }
            _ => return Err(format!("{text:?} is not a git module source")),
        };
        let host_and_path = host_and_path.trim_end_matches('/').trim_end_matches(".git").to_owned();
        Ok(Self { text: text.to_owned(), url, reference, subdir: subdir.to_owned(), host_and_path })
    }

    /// Keeps this process from fetching the definitions of bundles, so that it uses only those that it has.
    #[cfg(feature = "lsp")]
    pub fn forbid_downloads() {
        MAY_DOWNLOAD.store(false, Ordering::Relaxed);
    }

    /// Fails if downloads are forbidden in this process.
    pub(super) fn check_may_download(&self) -> Result<(), Diagnostic> {
        if MAY_DOWNLOAD.load(Ordering::Relaxed) {
            return Ok(());
        }
        Err(Diagnostic::error(format!("{} has not been fetched", self.text)).hint("run `terrace generate`"))
    }

    /// Clones the repository to `target`, at its `ref` if it has one. git is started in `root`.
    pub fn clone_into(&self, root: &Path, target: &Path) -> Result<(), Diagnostic> {
        if self.reference.starts_with('-') {
            return Err(Diagnostic::error(format!("{:?} is not a git ref", self.reference)));
        }
        git::clone_repository(root, &self.url, target)?;
        if self.reference.is_empty() {
            return Ok(());
        }
        git::check_out(target, &self.reference)
    }

    /// The directory below `vendor_dir` for this repository at its `ref`. Fails if that would lead anywhere else.
    pub fn dir(&self, vendor_dir: &ProjectPath) -> Result<ProjectPath, String> {
        let dir = vendor_dir.resolve(&format!("./{}/{}", self.host_and_path, self.reference));
        let is_safe = |dir: &ProjectPath| dir.is_within(vendor_dir) && dir.names().all(|name| name != ".git");
        dir.filter(is_safe).ok_or_else(|| format!("{:?} leads out of {vendor_dir}", self.text))
    }
}

/// Replaces each `%XX` in `text` with its byte.
fn percent_decoded(text: &str) -> String {
    let mut pieces = text.split('%');
    let mut bytes = pieces.next().unwrap_or("").as_bytes().to_vec();
    for piece in pieces {
        match piece.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte) => bytes.extend([&[byte], &piece.as_bytes()[2..]].concat()),
            None => bytes.extend([b"%", piece.as_bytes()].concat()),
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_has_a_url_and_a_directory() {
        let modules = ProjectPath::root().child("m");
        for (text, url, dir) in [
            ("github.com/a/b//sub?ref=v1", "https://github.com/a/b.git", "/m/github.com/a/b/v1"),
            ("git@host.io:a/b.git?ref=x%2Fy", "git@host.io:a/b.git", "/m/host.io/a/b/x/y"),
            ("git::ssh://me@host:22/a.git//s?depth=1&ref=v1", "ssh://me@host:22/a.git", "/m/host-22/a/v1"),
            ("git::file:///srv/a?ref=v1", "file:///srv/a", "/m/srv/a/v1"),
        ] {
            let source = ModuleSource::parse(text).unwrap();
            assert_eq!((&*source.url, source.dir(&modules).unwrap().as_str()), (url, dir));
        }
        assert!(ModuleSource::parse("hashicorp/consul/aws").is_err());
        assert!(ModuleSource::parse("github.com/a/b?ref=../../../../x").unwrap().dir(&modules).is_err());
    }
}
