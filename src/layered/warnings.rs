//! What is probably a mistake, though a result can be given.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::diagnostic::{Diagnostic, Diagnostics, nearest};
use crate::files::{EntryKind, Files};

const MOST_DIRECTORIES_NAMED: usize = 10;

/// Gathers from any thread, and tells each thing once, in an order of its own.
#[derive(Default)]
pub(crate) struct Warnings(Mutex<Gathered>);

#[derive(Default)]
struct Gathered {
    missing: BTreeSet<PathBuf>,
    /// By their place and message.
    others: BTreeMap<String, Diagnostic>,
}

impl Warnings {
    fn gathered(&self) -> MutexGuard<'_, Gathered> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn add(&self, warnings: impl IntoIterator<Item = Diagnostic>) {
        for warning in warnings {
            self.gathered().others.insert(warning.to_string(), warning);
        }
    }

    /// A level of a layout that does not exist.
    pub(super) fn add_missing(&self, dir: &Path) {
        self.gathered().missing.insert(dir.to_owned());
    }

    /// Directories are named from the root of `files`.
    pub(crate) fn all(&self, files: &dyn Files) -> Diagnostics {
        let Gathered { missing, others } = &*self.gathered();
        let mut topmost =
            missing.iter().filter(|dir| dir.parent().is_none_or(|above| !missing.contains(above)));
        let named = topmost.by_ref().take(MOST_DIRECTORIES_NAMED);
        let mut all: Diagnostics = named.map(|dir| missing_level(dir, files)).collect();
        if let more @ 1.. = topmost.count() {
            all.push(Diagnostic::warning(format!("{more} more directories of layered YAML do not exist")));
        }
        all.extend(others.values().cloned());
        all
    }
}

fn missing_level(dir: &Path, files: &dyn Files) -> Diagnostic {
    let name = dir.strip_prefix(files.root()).unwrap_or(dir).display();
    let siblings = dir.parent().and_then(|above| files.list_host(above).ok()).unwrap_or_default();
    let siblings = siblings.iter().filter(|entry| entry.kind != EntryKind::File).map(|entry| &*entry.name);
    let hint = match nearest(&dir.file_name().unwrap_or_default().to_string_lossy(), siblings) {
        Some(near) => format!("did you mean `{near}`?"),
        None => "if that is meant, create it with an empty YAML file".to_owned(),
    };
    Diagnostic::warning(format!("{name} does not exist, so only the levels above it are merged")).hint(hint)
}
