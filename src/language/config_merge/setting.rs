//! What operators can reach, and the rules for the files that they name.

use std::path::{Path, PathBuf};

use super::Environment;
use crate::base::diagnostic::Span;
use crate::base::files::Files;

/// What operators may reach, besides the tree and the environment.
pub(crate) struct Setting<'a> {
    pub(crate) files: &'a dyn Files,
    /// Where relative paths start, unless `SPRUCE_FILE_BASE_PATH` says otherwise.
    pub(crate) base_dir: &'a Path,
    /// The directories that `file` and `load` cannot leave.
    pub(crate) boundaries: &'a [&'a Path],
    pub(crate) purpose: Purpose<'a>,
}

pub(crate) trait Secrets {
    /// `name` is the operator's arguments, joined.
    fn read(&self, store: SecretStore, name: &str) -> Result<String, String>;
}

#[derive(Clone, Copy)]
pub(crate) enum SecretStore {
    Vault,
    AwsParameters,
    AwsSecrets,
}

#[derive(Clone, Copy)]
pub(crate) enum Purpose<'a> {
    /// The result is committed, so it can hold nothing secret or random.
    Template(&'a Environment),
    Command {
        secrets: Option<&'a dyn Secrets>,
    },
}

impl Setting<'_> {
    /// A variable of the environment. `reader` is the operator that asks for it.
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
        crate::base::path::clean(&self.base_dir.join(base).join(name))
    }

    pub(super) fn check_boundaries(&self, path: &Path) -> Result<(), String> {
        let real = self.files.real_path(path);
        if self.boundaries.iter().any(|boundary| real.starts_with(self.files.real_path(boundary))) {
            return Ok(());
        }
        let allowed: Vec<_> = self.boundaries.iter().map(|boundary| boundary.to_string_lossy()).collect();
        Err(format!("{} is outside the directories that can be read: {}", real.display(), allowed.join(", ")))
    }
}
