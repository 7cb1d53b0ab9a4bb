//! Defines what operators can reach outside the tree: files, environment variables and secrets.

use std::path::{Path, PathBuf};

use super::Environment;
use crate::base::diagnostic::Span;
use crate::base::files::Files;
use crate::base::path::clean;

/// The context in which operators run: the files that they may read, and what the result is for.
pub(crate) struct OperatorContext<'a> {
    pub(crate) files: &'a dyn Files,
    /// The directory where relative paths start, unless `SPRUCE_FILE_BASE_PATH` says otherwise.
    pub(crate) base_dir: &'a Path,
    /// The directories that `file` and `load` cannot leave.
    pub(crate) boundaries: &'a [&'a Path],
    pub(crate) purpose: Purpose<'a>,
}

/// A reader of secrets for the operators `vault`, `awsparam` and `awssecret`.
pub(crate) trait Secrets {
    /// The secret `name` in `store`. The name is the operator's arguments, joined.
    fn read(&self, store: SecretStore, name: &str) -> Result<String, String>;
}

/// A service that holds secrets.
#[derive(Clone, Copy)]
pub(crate) enum SecretStore {
    Vault,
    AwsParameters,
    AwsSecrets,
}

/// The use of a merged result, which decides what operators may do.
#[derive(Clone, Copy)]
pub(crate) enum Purpose<'a> {
    /// The result goes into generated files, which are committed, so it can hold nothing secret or random.
    Template(&'a Environment),
    /// The result is a command's output. Secrets can be read only if `secrets` is given.
    Command { secrets: Option<&'a dyn Secrets> },
}

impl OperatorContext<'_> {
    /// The value of the environment variable `name`. `reader` is the operator that asks for it.
    pub(super) fn variable(&self, name: &str, reader: Option<Span>) -> Option<String> {
        let value = std::env::var(name).ok()?;
        match self.purpose {
            Purpose::Template(environment) => Some(environment.pass(name, value, reader)),
            Purpose::Command { .. } => Some(value),
        }
    }

    /// The file that `file` or `load` means by `name`.
    pub(super) fn included_path(&self, name: &str) -> PathBuf {
        let base = std::env::var_os("SPRUCE_FILE_BASE_PATH").unwrap_or_default();
        clean(&self.base_dir.join(base).join(name))
    }

    /// Fails unless `path`, with its links followed, is within one of `boundaries`.
    pub(super) fn check_boundaries(&self, path: &Path) -> Result<(), String> {
        let real = self.files.real_path(path);
        if self.boundaries.iter().any(|boundary| real.starts_with(self.files.real_path(boundary))) {
            return Ok(());
        }
        let allowed: Vec<_> = self.boundaries.iter().map(|boundary| boundary.to_string_lossy()).collect();
        Err(format!("{} is outside the directories that can be read: {}", real.display(), allowed.join(", ")))
    }
}
