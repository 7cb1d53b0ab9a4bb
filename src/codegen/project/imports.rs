//! Follows `import` blocks: finds the files that they name, and what those import in turn.

use std::sync::Arc;

use globset::GlobBuilder;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::parser::FileParser;
use super::{ConfigFile, Directory, IncludedFile, Project, Reference};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::files::{EntryKind, Files};
use crate::base::path::ProjectPath;

/// The longest chain of files that import each other.
const MAX_DEPTH: usize = 100;
/// The most files that one directory may import. Imports that branch and meet again can bring in exponentially many.
const MAX_FILES: usize = 10_000;

/// The state of following the imports of all directories, which remembers each pattern and file.
pub(super) struct Importer<'a> {
    parser: FileParser<'a>,
    /// Every file read so far, or `None` for one that cannot be read, which has been reported.
    pub files: FxHashMap<ProjectPath, Option<Arc<ConfigFile>>>,
    /// Files that only an import reaches, such as those in a skipped directory.
    pub extra_files: Vec<Arc<ConfigFile>>,
    /// The paths that each pattern matches.
    matches: FxHashMap<ProjectPath, Arc<[ProjectPath]>>,
    /// For each imported file, all the files that importing it brings in, with the file itself last.
    expansions: FxHashMap<ProjectPath, Arc<[IncludedFile]>>,
    /// The files whose imports are being followed, the outermost first.
    importing: Vec<ProjectPath>,
    pub errors: Diagnostics,
    pub warnings: Diagnostics,
}

impl<'a> Importer<'a> {
    pub fn new(parser: FileParser<'a>, files: FxHashMap<ProjectPath, Option<Arc<ConfigFile>>>) -> Self {
        Self {
            parser,
            files,
            extra_files: Vec::new(),
            matches: FxHashMap::default(),
            expansions: FxHashMap::default(),
            importing: Vec::new(),
            errors: Diagnostics::default(),
            warnings: Diagnostics::default(),
        }
    }

    /// All the files that `importers` import, directly or not. `importers` are files of `dir`.
    pub fn imports_of<'f>(
        &mut self,
        dir: &ProjectPath,
        importers: impl Iterator<Item = &'f ConfigFile>,
    ) -> Vec<IncludedFile> {
        let mut included = Vec::new();
        let mut seen = FxHashSet::default();
        for importer in importers {
            self.importing.push(importer.path.clone());
            for source in &importer.imports {
                if let Err(error) = self.import(dir, source, &mut seen, &mut included) {
                    self.errors.push(error.at(&source.span));
                }
            }
            self.importing.pop();
        }
        included
    }

    /// Adds to `included` what one `import` block in `dir` brings. `seen` has the files that `dir` has imported
    /// directly so far.
    fn import(
        &mut self,
        dir: &ProjectPath,
        source: &Reference,
        seen: &mut FxHashSet<ProjectPath>,
        included: &mut Vec<IncludedFile>,
    ) -> Result<()> {
        let pattern = dir
            .resolve(&source.text)
            .ok_or_else(|| Diagnostic::error("this import leads out of the project"))?;
        if pattern.parent().is_none_or(|parent| dir.is_within(&parent)) {
            let error =
                Diagnostic::error("a file cannot be imported from this directory or from one above it");
            return Err(error
                .hint("those files already apply here; keep files to import in a directory of their own"));
        }
        for path in self.matching(&pattern, source)?.iter() {
            if !seen.insert(path.clone()) {
                return Err(Diagnostic::error(format!("{path} is imported twice")));
            }
            let brought = self.expand(path)?;
            if included.len() + brought.len() > MAX_FILES {
                return Err(Diagnostic::error(format!(
                    "too many files are imported into one directory: the limit is {MAX_FILES}"
                )));
            }
            included.extend(brought.iter().map(|inner| IncludedFile {
                file: inner.file.clone(),
                through: std::iter::once(&source.span).chain(&inner.through).cloned().collect(),
            }));
        }
        Ok(())
    }

    /// The files that importing `path` brings in: its own imports, then the file itself.
    fn expand(&mut self, path: &ProjectPath) -> Result<Arc<[IncludedFile]>> {
        if let Some(start) = self.importing.iter().position(|importer| importer == path) {
            let cycle = self.importing[start..].iter().chain([path]).map(ProjectPath::as_str).join(" -> ");
            return Err(Diagnostic::error(format!("these imports form a cycle: {cycle}")));
        }
        if self.importing.len() > MAX_DEPTH {
            return Err(Diagnostic::error(format!(
                "imports are nested too deeply: the limit is {MAX_DEPTH} levels"
            )));
        }
        if let Some(known) = self.expansions.get(path) {
            return Ok(known.clone());
        }
        let dir = path.parent().unwrap_or_else(ProjectPath::root);
        let Some(file) = self.file(&dir, path)? else { return Ok(Arc::default()) };
        if let Some(stack) = &file.stack_span {
            return Err(Diagnostic::error("a `stack` block cannot be imported")
                .related(stack, "this would be imported"));
        }
        let mut included = self.imports_of(&dir, std::iter::once(&*file));
        included.push(IncludedFile { file, through: Vec::new() });
        Ok(self.expansions.entry(path.clone()).or_insert(included.into()).clone())
    }

    /// The parsed file at `path` in `dir`, or `None` if it cannot be read, which has been reported.
    fn file(&mut self, dir: &ProjectPath, path: &ProjectPath) -> Result<Option<Arc<ConfigFile>>> {
        if let Some(known) = self.files.get(path) {
            return Ok(known.clone());
        }
        if self.parser.world.files.kind(path).is_ok_and(|kind| kind != EntryKind::File) {
            return Err(Diagnostic::error(format!("{path} is not a file"))
                .hint("to import a directory's files, end the path in `/*.tm.hcl`"));
        }
        let read = self.parser.config_file(&*self.parser.world.files, dir, path, &mut self.errors);
        let file = read.map(|(file, _)| file);
        self.extra_files.extend(file.clone());
        self.files.insert(path.clone(), file.clone());
        Ok(file)
    }

    /// The existing paths that `pattern` matches, of which there must be one. `source` is where a warning points.
    fn matching(&mut self, pattern: &ProjectPath, source: &Reference) -> Result<Arc<[ProjectPath]>> {
        if let Some(known) = self.matches.get(pattern) {
            return Ok(known.clone());
        }
        let mut found = vec![ProjectPath::root()];
        for name in pattern.names() {
            found = self.children_matching(&found, name)?;
        }
        found.retain(|path| self.parser.world.files.link_target(path).is_ok());
        if found.is_empty() {
            let siblings =
                pattern.parent().and_then(|dir| self.parser.world.files.list(&dir).ok()).unwrap_or_default();
            let error = Diagnostic::error(format!("no file matches {pattern}"));
            return Err(error.suggest(pattern.name(), siblings.iter().map(|entry| &*entry.name)));
        }
        if let Some(deeper) = deeper_files(&*self.parser.world.files, pattern).first() {
            self.warnings.push(left_out_error(deeper, source).into_warning());
        }
        Ok(self.matches.entry(pattern.clone()).or_insert(found.into()).clone())
    }

    /// The entries of `dirs` that match `name`, one segment of a pattern. A name without wildcards need not exist.
    fn children_matching(&self, dirs: &[ProjectPath], name: &str) -> Result<Vec<ProjectPath>> {
        if !name.contains(['*', '?', '[', '\\']) {
            return Ok(dirs.iter().map(|dir| dir.child(name)).collect());
        }
        // In Go's patterns, braces are ordinary characters.
        let glob = name.replace("**", "*").replace('{', "[{]").replace('}', "[}]");
        let glob = GlobBuilder::new(&glob).backslash_escape(true).build();
        let matcher = glob
            .map_err(|cause| Diagnostic::error(format!("this is not a valid pattern: {}", cause.kind())))?
            .compile_matcher();
        let children = dirs.iter().flat_map(|dir| {
            let entries = self.parser.world.files.list(dir).unwrap_or_default().into_iter();
            entries.filter(|entry| matcher.is_match(&*entry.name)).map(|entry| dir.child(&entry.name))
        });
        Ok(children.collect())
    }
}

impl Project {
    /// An error for each `import` whose `**` seems to match a file that is then not imported at all.
    pub fn files_left_out_by_imports(&self) -> Diagnostics {
        let mut deeper_by_pattern = FxHashMap::default();
        let mut errors = Diagnostics::default();
        for directory in self.directories() {
            for file in directory.config_files() {
                for source in file.imports.iter().filter(|source| source.text.contains("**")) {
                    let Some(pattern) = file.path.parent().and_then(|dir| dir.resolve(&source.text)) else {
                        continue;
                    };
                    let deeper = deeper_by_pattern
                        .entry(pattern)
                        .or_insert_with_key(|pattern| deeper_files(self.listed_files(), pattern));
                    let imported: FxHashSet<_> = self
                        .ancestors(directory)
                        .flat_map(Directory::config_files)
                        .map(|file| &file.path)
                        .collect();
                    if let Some(left_out) = deeper.iter().find(|path| !imported.contains(path)) {
                        errors.push(left_out_error(left_out, source));
                    }
                }
            }
        }
        errors
    }
}

/// The error for the file `deeper`, which the `**` in `source` does not reach.
fn left_out_error(deeper: &ProjectPath, source: &Reference) -> Diagnostic {
    Diagnostic::error(format!("`**` in an import matches one level only, so {deeper} is left out"))
        .at(&source.span)
        .hint("write `*` in its place, and add an `import` for each other depth that you want, as in `/*/*/*.tm.hcl`")
}

/// The further files that the pattern would match if `**` crossed directories, as people expect it to.
fn deeper_files(files: &dyn Files, pattern: &ProjectPath) -> Vec<ProjectPath> {
    let Some((start, _)) = pattern.as_str().split_once("**") else { return Vec::new() };
    let recursive = pattern.as_str().replace("**", "**/*").replace("**/*/", "**/");
    let Ok(glob) = GlobBuilder::new(&recursive).literal_separator(true).build() else { return Vec::new() };
    let matcher = glob.compile_matcher();
    let fixed = &start[..start.find(['*', '?', '[']).unwrap_or(start.len())];
    let mut pending = vec![ProjectPath::root().resolve_clamped(&fixed[..fixed.rfind('/').unwrap_or(0)])];
    let depth = pattern.names().count();
    let mut deeper = Vec::new();
    while let Some(dir) = pending.pop() {
        for entry in files.list(&dir).unwrap_or_default().iter().filter(|entry| !entry.name.starts_with('.'))
        {
            let path = dir.child(&entry.name);
            if entry.kind == EntryKind::Directory {
                pending.push(path);
            } else if path.names().count() > depth && matcher.is_match(path.as_str()) {
                deeper.push(path);
            }
        }
    }
    deeper
}
