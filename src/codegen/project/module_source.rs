//! The forms of Terraform module source that name a git repository.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::base::diagnostic::Diagnostic;
use crate::base::path::ProjectPath;
use crate::base::process;

static MAY_DOWNLOAD: AtomicBool = AtomicBool::new(true);

#[derive(Clone, Debug)]
pub(crate) struct ModuleSource {
    /// As it was written.
    pub text: String,
    /// What git clones.
    pub url: String,
    /// Empty if there is none.
    pub reference: String,
    /// The module's directory in the repository, which follows `//`.
    pub subdir: String,
    /// The host and the path on it.
    place: String,
}

impl ModuleSource {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (address, query) = text.split_once('?').unwrap_or((text, ""));
        let reference =
            decoded(query.split('&').find_map(|parameter| parameter.strip_prefix("ref=")).unwrap_or(""));
        let after_scheme = address.find("://").map_or(0, |colon| colon + "://".len());
        let (repository, subdir) = match address[after_scheme..].split_once("//") {
            Some((repository, subdir)) => (&address[..after_scheme + repository.len()], subdir),
            None => (address, ""),
        };
        let forced = repository.strip_prefix("git::");
        let (url, place) = match (forced, forced.unwrap_or(repository).strip_prefix("git@")) {
            (_, Some(place)) => (format!("git@{place}"), place.replacen(':', "/", 1)),
            (Some(url), _) => {
                let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
                let (authority, path) =
                    rest.split_once('/').ok_or_else(|| format!("{text:?} has no path"))?;
                let host = authority.rsplit_once('@').map_or(authority, |(_, host)| host);
                (url.to_owned(), format!("{}/{}", host.replace(':', "-"), decoded(path)))
            }
            _ if repository.starts_with("github.com") || repository.starts_with("bitbucket.org") => {
                (format!("https://{}.git", repository.trim_end_matches(".git")), repository.to_owned())
            }
            _ => return Err(format!("{text:?} is not a git module source")),
        };
        let place = place.trim_end_matches('/').trim_end_matches(".git").to_owned();
        Ok(Self { text: text.to_owned(), url, reference, subdir: subdir.to_owned(), place })
    }

    /// From now on this process makes do with the repositories that it has.
    #[cfg(feature = "lsp")]
    pub fn forbid_downloads() {
        MAY_DOWNLOAD.store(false, Ordering::Relaxed);
    }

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
        let git = |dir: &Path, arguments: &[&str], last: &OsStr| {
            let mut git = process::command("git", dir);
            // A git hook sets these for the project's own repository.
            git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
            let done = process::ask(git.env("GIT_TERMINAL_PROMPT", "0").args(arguments).arg(last))?;
            if done.status.success() {
                return Ok(());
            }
            let cause = String::from_utf8_lossy(&done.stderr);
            Err(Diagnostic::error(format!("`git {}` failed: {}", arguments.join(" "), cause.trim())))
        };
        git(root, &["clone", "--quiet", "--", &self.url], target.as_os_str())?;
        if self.reference.is_empty() {
            return Ok(());
        }
        git(target, &["checkout", "--quiet", &self.reference], "--".as_ref())
    }

    /// Where the repository is kept.
    pub fn dir(&self, vendor_dir: &ProjectPath) -> Result<ProjectPath, String> {
        let dir = vendor_dir.resolve(&format!("./{}/{}", self.place, self.reference));
        let is_safe = |dir: &ProjectPath| dir.is_within(vendor_dir) && dir.names().all(|name| name != ".git");
        dir.filter(is_safe).ok_or_else(|| format!("{:?} leads out of {vendor_dir}", self.text))
    }
}

/// Replaces each `%XX` with its byte.
fn decoded(text: &str) -> String {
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
