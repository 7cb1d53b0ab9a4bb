//! Finds the units and stack files of a project.

use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::generation::Expansion;
use super::{StackReader, Unit};
use crate::analysis::terraform::UNIT_FILES;
use crate::base::diagnostic::{Diagnostic, listing};
use crate::base::files::EntryKind;
use crate::base::path::ProjectPath;
use crate::codegen::project::{Directory, Project, SETTINGS_FILE, TERRAGRUNT_STACK_FILE};

/// Whether Terragrunt has a configuration here. Only [`find_units`] tells whether others merely include it.
pub(crate) fn is_unit(directory: &Directory) -> bool {
    UNIT_FILES.iter().any(|name| directory.entry(name).is_some())
}

/// The units of the project, sorted by path. A `terragrunt.hcl` that another file includes makes none, and nor does a
/// template.
pub(crate) fn find_units(project: &Project, reader: &StackReader) -> Vec<Arc<Unit>> {
    let with_file = project.directories().par_iter().filter(|directory| is_unit(directory));
    let mut units: Vec<_> = with_file.map(|directory| reader.unit(&directory.path)).collect();
    let files =
        units.iter().flat_map(|unit| unit.includes()).filter(|file| UNIT_FILES.contains(&file.name()));
    let included: FxHashSet<_> = files.filter_map(ProjectPath::parent).collect();
    let catalog = TemplateCatalog::of(project);
    units.retain(|unit| {
        project.stack_at(unit.dir.as_str()).is_some()
            || !(included.contains(&unit.dir) || unit.lacks_values() || catalog.covers(&unit.dir))
    });
    units
}

/// The directories that any unit or template may take its Terraform code from.
pub(crate) fn module_sources(project: &Project, reader: &StackReader) -> FxHashSet<ProjectPath> {
    let mut dirs = FxHashSet::default();
    for directory in project.directories().iter().filter(|directory| is_unit(directory)) {
        let unit = reader.unit(&directory.path);
        dirs.extend(unit.possible_sources.iter().cloned());
        // What follows a `?` has no part in the path.
        let with_known_path = unit
            .written_sources
            .iter()
            .filter(|source| source.known().is_some() || source.start().contains('?'));
        dirs.extend(with_known_path.filter_map(|source| own_directory(project, source.start())));
    }
    dirs
}

/// The directory that a remote source names, if its repository is named as this project is. That is how a catalog
/// refers to its own parts.
fn own_directory(project: &Project, source: &str) -> Option<ProjectPath> {
    let (repository, inside) = source.split('?').next()?.rsplit_once("//")?;
    let name = repository.trim_end_matches(".git").rsplit('/').next()?;
    let is_remote = !repository.starts_with(['.', '/']) && !name.is_empty();
    ProjectPath::root()
        .resolve(inside)
        .filter(|dir| is_remote && !dir.is_root() && project.root().ends_with(name))
}

/// Tells the stack files that are in use from templates and their copies, whether or not they are in stacks.
#[derive(Default)]
pub(crate) struct TemplateCatalog {
    /// The directories of the stack files that are no templates, sorted by path.
    pub live: Vec<ProjectPath>,
    /// The directories that stack files copy, and those that they generate.
    covered: FxHashSet<ProjectPath>,
}

impl TemplateCatalog {
    /// Follows every stack file of the project, without downloading anything.
    pub fn of(project: &Project) -> Self {
        let with_file = project.directories().iter().filter(|it| it.entry(TERRAGRUNT_STACK_FILE).is_some());
        let mut live: Vec<_> = with_file.map(|directory| directory.path.clone()).collect();
        if live.is_empty() {
            return Self::default();
        }
        let mut expansion = Expansion::of(project, live.clone(), None);
        let mut covered: FxHashSet<_> = std::mem::take(&mut expansion.lacking_values).into_iter().collect();
        let own = expansion.remote_sources.iter().filter_map(|source| own_directory(project, source));
        covered.extend(own.filter(|dir| project.stack_at(dir.as_str()).is_none()));
        let summary = expansion.finish().summary;
        covered.extend(summary.generated_dirs.into_iter().chain(summary.templates));
        let mut catalog = Self { live: Vec::new(), covered };
        live.retain(|dir| !catalog.covers(dir));
        catalog.live = live;
        catalog
    }

    /// Whether `dir` is in a template, or in a copy of one. Neither is a stack of its own.
    pub fn covers(&self, dir: &ProjectPath) -> bool {
        dir.ancestors().any(|dir| self.covered.contains(dir))
    }
}

/// The units in hidden directories at and below `within`, which Terragrunt runs and terrace never enters.
pub(crate) fn hidden_units(project: &Project, within: &ProjectPath) -> Vec<ProjectPath> {
    let is_own = |name: &str| matches!(name, ".git" | ".boilerplate") || name.starts_with(".terra");
    let mut pending = Vec::new();
    for directory in project.directories().iter().filter(|it| it.path.is_within(within)) {
        let hidden =
            directory.entries.iter().filter(|it| it.kind == EntryKind::Directory && it.name.starts_with('.'));
        pending.extend(
            hidden.filter(|entry| !is_own(&entry.name)).map(|entry| directory.path.child(&entry.name)),
        );
    }
    let mut units = Vec::new();
    while let Some(dir) = pending.pop() {
        for entry in project.files().list(&dir).unwrap_or_default() {
            match entry.kind {
                EntryKind::Directory if !is_own(&entry.name) => pending.push(dir.child(&entry.name)),
                _ if UNIT_FILES.contains(&&*entry.name) => units.push(dir.clone()),
                _ => {}
            }
        }
    }
    units.sort();
    units
}

/// A warning that names the stack files at and below `within`, if the project does not follow them.
pub(crate) fn unfollowed_stack_files(project: &Project, within: &ProjectPath) -> Option<Diagnostic> {
    if project.settings.follows_stack_files {
        return None;
    }
    let dirs = project.directories().iter().filter(|it| it.entry(TERRAGRUNT_STACK_FILE).is_some());
    let files: Vec<_> =
        dirs.filter(|it| it.path.is_within(within)).map(|it| it.path.child(TERRAGRUNT_STACK_FILE)).collect();
    if files.is_empty() {
        return None;
    }
    let warning =
        Diagnostic::warning(format!("the units that a {TERRAGRUNT_STACK_FILE} generates are not followed"));
    Some(warning.note(listing(&files)).hint(format!(
        "add `terragrunt {{ generated_units = true }}` to {SETTINGS_FILE}, and run `terrace create --all-terragrunt`"
    )))
}
