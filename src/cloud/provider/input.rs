//! Finding the files to merge, and what their operators may reach.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::secrets::Sources;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::files::{Disk, read_whole};
use crate::codegen::project::find_root;
use crate::language::config_merge::{Cache, Merged, Purpose, Secrets, Selection, Setting};
use crate::language::value::limits::MAX_WEIGHT;

/// Names the root of a copy of a project, such as an upload, which has nothing to be found by.
pub(crate) const PROJECT_VARIABLE: &str = "TERRACE_PROJECT_COPY";

/// Merged files, ready to be evaluated.
pub(crate) struct Input {
    merged: Merged,
    working_dir: PathBuf,
    /// The directories that `file` and `load` may read.
    boundaries: Vec<PathBuf>,
}

/// The directory that `path` means from `working_dir`, as `layout` reads it.
pub(super) fn select(working_dir: &Path, layout: &str, path: &Path, globs: &[String]) -> Result<Selection> {
    let in_home = path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    Selection::new(layout, &in_home.unwrap_or_else(|| working_dir.join(path)), globs)
}

impl Input {
    pub fn from_layout(working_dir: &Path, layout: &str, path: &Path, globs: &[String]) -> Result<Self> {
        Self::from_selection(working_dir, &select(working_dir, layout, path, globs)?, Vec::new())
    }

    /// Operators may read in `boundaries`, besides the tree and the project.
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

    /// `-` is standard input.
    pub fn from_files(working_dir: &Path, files: &[PathBuf]) -> Result<Self> {
        let (mut merged, mut boundaries) = (Merged::default(), vec![working_dir.to_owned()]);
        for file in files {
            let (name, bytes) = if file == Path::new("-") {
                ("standard input".to_owned(), read_whole(std::io::stdin(), MAX_WEIGHT))
            } else {
                let path = crate::base::path::clean(&working_dir.join(file));
                boundaries.extend(path.parent().map(Path::to_owned));
                (
                    file.display().to_string(),
                    File::open(working_dir.join(file)).and_then(|file| read_whole(file, MAX_WEIGHT)),
                )
            };
            merged.add_file(&name, bytes.map_err(|cause| Diagnostic::io("read", &name, &cause))?)?;
        }
        Ok(Self::new(working_dir, merged, boundaries))
    }

    fn new(working_dir: &Path, merged: Merged, mut boundaries: Vec<PathBuf>) -> Self {
        boundaries.extend(find_root(working_dir).map(|root| root.dir));
        let copy = std::env::var_os(PROJECT_VARIABLE).map(PathBuf::from);
        boundaries.extend(copy.filter(|root| root.is_absolute() && working_dir.starts_with(root)));
        boundaries.sort();
        boundaries.dedup_by(|inner, outer| inner.starts_with(outer));
        Self { merged, working_dir: working_dir.to_owned(), boundaries }
    }

    /// Calls `work` with the merged files, and with what their operators may reach.
    pub fn with_setting<T>(&self, allow_secrets: bool, work: impl FnOnce(&Merged, &Setting) -> T) -> T {
        self.reading_secrets(allow_secrets, work).0
    }

    /// Like [`Self::with_setting`], and also returns the secrets that were read.
    pub fn reading_secrets<T>(
        &self,
        allow_secrets: bool,
        work: impl FnOnce(&Merged, &Setting) -> T,
    ) -> (T, Vec<String>) {
        let sources = Sources::default();
        let files = Disk::new(&self.working_dir);
        let boundaries: Vec<&Path> = self.boundaries.iter().map(PathBuf::as_path).collect();
        let setting = Setting {
            files: &files,
            base_dir: &self.working_dir,
            boundaries: &boundaries,
            purpose: Purpose::Command { secrets: allow_secrets.then_some(&sources as &dyn Secrets) },
        };
        let outcome = work(&self.merged, &setting);
        (outcome, sources.into_values_read())
    }
}

/// An error from writing a result, which has no place in a file.
pub(crate) fn unwritable(error: crate::language::value::Error) -> Diagnostic {
    Diagnostic::error(error.message)
}
