//! Defines a project's directory, with the configuration that it holds: its imports, then its own files.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::schema::{in_same_directory, repeated};
use super::{Assert, ConfigFile, Input, Output, Script, SharingBackend, Template, definitions};
use crate::base::diagnostic::{Diagnostics, Span};
use crate::base::files::Entry;
use crate::base::path::ProjectPath;
use crate::language::eval::Definition;
use crate::language::syntax::Attribute;

/// A directory of the project with its parsed configuration. It does not hold what it inherits from above.
pub(crate) struct Directory {
    /// The directory's position in [`super::Project::directories`].
    pub index: usize,
    pub path: ProjectPath,
    /// All its files and subdirectories, sorted by name.
    pub entries: Vec<Entry>,
    /// The configuration files that it imports, then its own. A later file overrides an earlier one from another
    /// directory.
    pub files: Vec<IncludedFile>,
    /// The globals that `files` leave in force.
    pub globals: Vec<Arc<Definition>>,
    /// The index of the directory above.
    pub(super) parent: Option<usize>,
    /// The index of the nearest stack at or above the directory.
    pub(super) owner: Option<usize>,
}

/// A configuration file that applies in a directory, as its own file or by import.
#[derive(Clone)]
pub(crate) struct IncludedFile {
    pub file: Arc<ConfigFile>,
    /// The `source` of each `import` that brings the file, starting with the directory's own. It is empty for a file
    /// that is not imported.
    pub through: Vec<Span>,
}

impl Directory {
    /// A directory that has no configuration files, and is not yet linked to its parent.
    pub(super) fn without_configuration(path: ProjectPath, entries: Vec<Entry>) -> Self {
        Self { index: 0, path, entries, files: Vec::new(), globals: Vec::new(), parent: None, owner: None }
    }

    pub fn entry(&self, name: &str) -> Option<&Entry> {
        self.entries.binary_search_by(|entry| (*entry.name).cmp(name)).ok().map(|index| &self.entries[index])
    }

    pub fn config_files(&self) -> impl Iterator<Item = &ConfigFile> + Clone {
        self.files.iter().map(|included| &*included.file)
    }

    /// The configuration file at `path`, if it is one of this directory's own.
    pub fn own_file(&self, path: &ProjectPath) -> Option<&Arc<ConfigFile>> {
        let own = self.files.iter().rev().take_while(|included| included.through.is_empty());
        own.map(|included| &included.file).find(|file| file.path == *path)
    }

    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        self.config_files().flat_map(|file| &file.templates)
    }

    pub fn asserts(&self) -> impl Iterator<Item = &Assert> {
        self.config_files().flat_map(|file| &file.asserts)
    }

    pub fn scripts(&self) -> impl Iterator<Item = &Script> {
        self.config_files().flat_map(|file| &file.scripts)
    }

    pub fn inputs(&self) -> impl Iterator<Item = &Input> {
        self.config_files().flat_map(|file| &file.inputs)
    }

    pub fn outputs(&self) -> impl Iterator<Item = &Output> {
        self.config_files().flat_map(|file| &file.outputs)
    }

    pub fn sharing_backends(&self) -> impl Iterator<Item = &SharingBackend> {
        self.config_files().flat_map(|file| &file.sharing_backends)
    }

    /// The attributes of `terramate.config.run.env`. Of two with one name, the later wins.
    pub fn run_env(&self) -> impl Iterator<Item = &Attribute> + Clone {
        self.config_files().flat_map(|file| &file.run_env)
    }

    /// Fills `globals` from the files, and returns an error for each global, `run.env` variable, script and `vendor`
    /// block that is defined twice.
    pub(super) fn merge(&mut self) -> Diagnostics {
        let mut errors = Diagnostics::default();
        self.globals =
            definitions::merge("global", self.config_files().flat_map(|file| &file.globals), &mut errors);
        let mut variables = FxHashMap::default();
        for variable in self.run_env() {
            let earlier = variables.insert(&variable.name, &variable.name_span);
            if let Some(first) = earlier
                && in_same_directory(first, &variable.name_span)
            {
                errors.push(repeated(
                    &format!("the variable `{}`", variable.name),
                    &variable.name_span,
                    first,
                ));
            }
        }
        let mut scripts = FxHashMap::default();
        for script in self.scripts() {
            if let Some(first) = scripts.insert(&script.labels, &script.span) {
                errors.push(repeated(
                    &format!("the script `{}`", script.labels.join(" ")),
                    &script.span,
                    first,
                ));
            }
        }
        let mut vendors = self.config_files().flat_map(|file| &file.vendor).map(|(span, _)| span);
        if let Some(first) = vendors.next()
            && let Some(again) = vendors.next()
        {
            errors.push(repeated("the `vendor` block", again, first));
        }
        errors
    }
}
