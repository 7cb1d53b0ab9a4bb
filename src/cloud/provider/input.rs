//! Finds and merges the layered YAML files on the disk, and decides what their operators may read.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::secrets::SecretSources;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::files::{Disk, read_whole};
use crate::base::path::clean;
use crate::codegen::project::find_root;
use crate::language::config_merge::{Cache, Merged, OperatorContext, Purpose, Secrets, Selection};
use crate::language::value::{self, limits::MAX_WEIGHT};

/// The environment variable that names the root of a copy of a project. A copy, such as an upload, has no `.git` by
/// which its root could be found.
pub(crate) const PROJECT_VARIABLE: &str = "TERRACE_PROJECT_COPY";

/// Layered YAML files that have been merged, and are ready to be evaluated.
pub(crate) struct Input {
    merged: Merged,
    working_dir: PathBuf,
    /// The directories that `file` and `load` may read.
    boundaries: Vec<PathBuf>,
}

/// Selects the files that `layout` and `globs` give for the directory `path`, which starts at `working_dir` or at `~`.
pub(super) fn select(working_dir: &Path, layout: &str, path: &Path, globs: &[String]) -> Result<Selection> {
    let in_home = path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    Selection::new(layout, &in_home.unwrap_or_else(|| working_dir.join(path)), globs)
}

impl Input {
    /// Merges the files that [`select`] finds.
    pub fn from_layout(working_dir: &Path, layout: &str, path: &Path, globs: &[String]) -> Result<Self> {
        Self::from_selection(working_dir, &select(working_dir, layout, path, globs)?, Vec::new())
    }

    /// Merges the files of `selection`. Operators may read in `boundaries`, besides the layout's root and the project.
    pub(super) fn from_selection(
        working_dir: &Path,
        selection: &Selection,
        mut boundaries: Vec<PathBuf>,
    ) -> Result<Self> {
        let cache = Cache::new(working_dir.to_owned());
        let merged = cache.merge(selection, &Disk::new(working_dir))?;
        boundaries.push(selection.root().to_owned());
        Ok(Self::new(working_dir, merged, boundaries))
    }

    /// Merges the given files in order. The name `-` stands for standard input.
    pub fn from_files(working_dir: &Path, files: &[PathBuf]) -> Result<Self> {
        let mut merged = Merged::default();
        let mut boundaries = vec![working_dir.to_owned()];
        for file in files {
            let (name, bytes) = if file == Path::new("-") {
                ("standard input".to_owned(), read_whole(std::io::stdin(), MAX_WEIGHT))
            } else {
                let path = clean(&working_dir.join(file));
                boundaries.extend(path.parent().map(Path::to_owned));
                let bytes = File::open(working_dir.join(file)).and_then(|file| read_whole(file, MAX_WEIGHT));
                (file.display().to_string(), bytes)
            };
            merged.add_file(&name, bytes.map_err(|cause| Diagnostic::io("read", &name, &cause))?)?;
        }
        Ok(Self::new(working_dir, merged, boundaries))
    }

    /// Adds the project to `boundaries`, and drops each directory that lies inside another.
    fn new(working_dir: &Path, merged: Merged, mut boundaries: Vec<PathBuf>) -> Self {
        boundaries.extend(find_root(working_dir).map(|root| root.dir));
        let copy = std::env::var_os(PROJECT_VARIABLE).map(PathBuf::from);
        boundaries.extend(copy.filter(|root| root.is_absolute() && working_dir.starts_with(root)));
        boundaries.sort();
        boundaries.dedup_by(|inner, outer| inner.starts_with(outer));
        Self { merged, working_dir: working_dir.to_owned(), boundaries }
    }

    /// Calls `work` with the merged files, and with what their operators may reach.
    pub fn with_context<T>(
        &self,
        allow_secrets: bool,
        work: impl FnOnce(&Merged, &OperatorContext) -> T,
    ) -> T {
        self.reading_secrets(allow_secrets, work).0
    }

    /// Like [`Self::with_context`], and also returns the secrets that were read.
    pub fn reading_secrets<T>(
        &self,
        allow_secrets: bool,
        work: impl FnOnce(&Merged, &OperatorContext) -> T,
    ) -> (T, Vec<String>) {
        let sources = SecretSources::default();
        let files = Disk::new(&self.working_dir);
        let boundaries: Vec<&Path> = self.boundaries.iter().map(PathBuf::as_path).collect();
        let context = OperatorContext {
            files: &files,
            base_dir: &self.working_dir,
            boundaries: &boundaries,
            purpose: Purpose::Command { secrets: allow_secrets.then_some(&sources as &dyn Secrets) },
        };
        let outcome = work(&self.merged, &context);
        (outcome, sources.into_values_read())
    }
}

/// The diagnostic for a result that cannot be written as YAML or JSON. It points at no file.
pub(crate) fn unwritable(error: value::Error) -> Diagnostic {
    Diagnostic::error(error.message)
}
