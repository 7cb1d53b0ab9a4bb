//! Merges the files of a hierarchy, with each file parsed and each directory merged once for all stacks.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::load::Document;
use super::split::SplitTree;
use super::{Environment, Merged, OperatorContext, Purpose, Selection};
use crate::base::diagnostic::{Diagnostic, Result, nearest};
use crate::base::files::{Entry, EntryKind, Files, Glob, Memo};
use crate::language::value::limits::MAX_WEIGHT;

/// The parsed files and merged directories of one set of files, which must not change while it is in use.
pub(crate) struct Cache {
    root: PathBuf,
    /// The environment variables that templates have read through operators.
    pub(crate) environment: Environment,
    /// Each parsed file by its path, or `None` if a glob has matched a directory.
    documents: Memo<OsString, Result<Option<Document>>>,
    /// The tree merged down to a directory, by that directory, its depth in the layout, and the globs.
    levels: Memo<(OsString, usize, Vec<String>), Result<SplitTree>>,
    /// The results of [`Self::includers_below`], by directory, layout and globs.
    includers: Memo<(OsString, String, Vec<String>), Arc<[Selection]>>,
}

impl Cache {
    /// An empty cache. Messages name the files below `root` by their path from there.
    pub(crate) fn new(root: PathBuf) -> Self {
        Self {
            root,
            environment: Environment::default(),
            includers: Memo::default(),
            documents: Memo::default(),
            levels: Memo::default(),
        }
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    /// Merges the selected files from the top down, and then the facts.
    pub(crate) fn merge(&self, selection: &Selection, files: &dyn Files) -> Result<Merged> {
        Ok(self.merge_for_stack(selection, files)?.joined())
    }

    /// Merges as [`Self::merge`] does, in time that does not grow with the top-level keys that the last level leaves
    /// alone.
    pub(crate) fn merge_for_stack(&self, selection: &Selection, files: &dyn Files) -> Result<SplitTree> {
        let mut merged = self.down_to(selection.directories().len() - 1, selection, files)?;
        merged.add(&Document { root: selection.facts() })?;
        Ok(merged)
    }

    /// The files that `file` and `load` name when `selection` is evaluated in `base_dir`.
    pub(crate) fn included_files(
        &self,
        selection: &Selection,
        base_dir: &Path,
        files: &dyn Files,
    ) -> Vec<PathBuf> {
        let boundaries = &[self.root(), selection.root()];
        let purpose = Purpose::Command { secrets: None };
        let context = OperatorContext { files, base_dir, boundaries, purpose };
        self.merge_for_stack(selection, files)
            .map(|merged| merged.included_files(&context))
            .unwrap_or_default()
    }

    /// The directories at or below `top` that match `layout`, and whose merged files use `file` or `load`.
    pub(crate) fn includers_below(
        &self,
        top: &Path,
        layout: &str,
        globs: &[String],
        files: &dyn Files,
    ) -> Arc<[Selection]> {
        let subdirectories = |dir: &PathBuf| {
            let entries = files.list_host(dir).unwrap_or_default().into_iter();
            let entries =
                entries.filter(|entry| entry.kind != EntryKind::File && !entry.name.starts_with('.'));
            entries.map(|entry| dir.join(&*entry.name)).collect::<Vec<_>>()
        };
        self.includers.get((top.into(), layout.to_owned(), globs.to_vec()), || {
            let next = |level: &Vec<PathBuf>| Some(level.iter().flat_map(subdirectories).collect());
            let levels = std::iter::successors(Some(vec![top.to_owned()]), next);
            let dirs = levels.take(Selection::levels(layout) + 1).flatten();
            let selections = dirs.filter_map(|dir| Selection::new(layout, &dir, globs).ok());
            let includes_files = |selection: &Selection| {
                self.merge_for_stack(selection, files).is_ok_and(|merged| merged.includes_files())
            };
            selections.filter(includes_files).collect()
        })
    }

    /// Merges the files of the selected directories from the root down to `depth`. The levels above come from the
    /// cache.
    fn down_to(&self, depth: usize, selection: &Selection, files: &dyn Files) -> Result<SplitTree> {
        let dir = &selection.directories()[depth];
        let mut merged = match depth.checked_sub(1) {
            Some(above) => {
                let key = (selection.directories()[above].clone().into(), above, selection.globs().to_vec());
                self.levels.get(key, || self.down_to(above, selection, files).map(SplitTree::for_sharing))?
            }
            None => SplitTree::default(),
        };
        let entries = self.list(dir, depth, files)?;
        // The upper levels are cached for all layouts, so it is the last level that checks this layout.
        let is_last = depth + 1 == selection.directories().len();
        if is_last && entries.is_none() {
            self.check_missing_levels(selection, files)?;
        }
        for path in matching_files(dir, &entries.unwrap_or_default(), selection.globs())? {
            if let Some(document) = self.documents.get(path.clone().into(), || self.read(&path, files))? {
                merged.add(&document)?;
            }
        }
        Ok(merged)
    }

    /// Fails if a directory of `selection` is missing, and its level is not optional.
    fn check_missing_levels(&self, selection: &Selection, files: &dyn Files) -> Result<()> {
        for (depth, dir) in selection.directories().iter().enumerate() {
            let Some(key) = selection.required_key(depth) else { continue };
            if self.list(dir, depth, files)?.is_some() {
                continue;
            }
            let error = Diagnostic::error(format!("{} does not exist", self.name(dir)))
                .note("only the levels above it would be merged");
            let remedy = format!(
                "if that is meant, create it with an empty YAML file, or write `{{{{{key}?}}}}` in the layout"
            );
            return Err(match similar_directory(dir, files) {
                Some(similar) => error.hint(format!("did you mean `{similar}`? Or, {remedy}")),
                None => error.hint(remedy),
            });
        }
        Ok(())
    }

    /// The entries of a level's directory, or `None` if it does not exist.
    fn list(&self, dir: &Path, depth: usize, files: &dyn Files) -> Result<Option<Vec<Entry>>> {
        match files.list_host(dir) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => {
                Err(Diagnostic::io("list", self.name(dir), &cause))
            }
            Err(_) if depth == 0 => Err(Diagnostic::error(format!(
                "{}, the root of the layout, does not exist",
                dir.display()
            ))
            .hint("a relative path starts at the stack in a template, and else at the working directory")),
            Err(_) => Ok(None),
            Ok(entries) => Ok(Some(entries)),
        }
    }

    /// Parses the file at `path`, or returns `None` if that is a directory.
    fn read(&self, path: &Path, files: &dyn Files) -> Result<Option<Document>> {
        match files.read_host(path, MAX_WEIGHT) {
            Ok(mut bytes) => {
                // The text is kept, for messages.
                bytes.shrink_to_fit();
                Document::parse(&self.name(path), bytes).map(Some)
            }
            Err(cause) if cause.kind() == ErrorKind::IsADirectory => Ok(None),
            Err(cause) => Err(Diagnostic::io("read", self.name(path), &cause)),
        }
    }

    /// The name of `path` in messages.
    fn name(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap_or(path).display().to_string()
    }
}

/// The name of the directory beside `missing` that it is most likely a misspelling of.
fn similar_directory(missing: &Path, files: &dyn Files) -> Option<String> {
    let siblings = files.list_host(missing.parent()?).ok()?;
    let directories = siblings.iter().filter(|entry| entry.kind != EntryKind::File);
    nearest(missing.file_name()?.to_str()?, directories.map(|entry| &*entry.name)).map(str::to_owned)
}

/// The paths of the `entries` of `dir` that `globs` match, glob by glob and by name within each. A file that two globs
/// match is listed twice.
fn matching_files(dir: &Path, entries: &[Entry], globs: &[String]) -> Result<Vec<PathBuf>> {
    let names = entries.iter().map(|entry| &*entry.name);
    let mut paths = Vec::new();
    for glob in globs {
        let matcher = Glob::new(glob)?;
        paths.extend(names.clone().filter(|name| matcher.is_match(name)).map(|name| dir.join(name)));
    }
    Ok(paths)
}
