//! The units that a project's stack files generate, worked out without writing any.

use std::fmt::Write;
use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::library::Library;
use super::stack_file::{Component, Kind, MOST_LEVELS, Source, StackFile};
use crate::analysis::terraform::UNIT_FILES;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, Span};
use crate::base::files::{EntryKind, Files, Mount, Mounted, Original};
use crate::base::path::ProjectPath;
use crate::codegen::project::{
    GeneratedUnit, Generation, Project, SETTINGS_FILE, StackFiles, TERRAGRUNT_STACK_FILE, UnitContent,
    UnitGenerator, UnitRead, is_config_file,
};
use crate::language::syntax::quote;
use crate::language::value::Value;

/// A stack file that generates itself twice would double them at each level.
const MOST_COMPONENTS: usize = 100_000;

/// Fetches the remote source of a `unit` or `stack` block.
pub(crate) trait Downloader: Send + Sync {
    fn download(&self, source: &str) -> Result<Arc<dyn Files>>;
}

/// Without a downloader, nothing is run and nothing is fetched.
#[derive(Default)]
pub(crate) struct Generator {
    pub downloader: Option<Box<dyn Downloader>>,
}

impl UnitGenerator for Generator {
    fn generate(&self, project: &Project) -> Generation {
        let has_stack_file = |stack: &&_| project.directory_of(stack).entry(TERRAGRUNT_STACK_FILE).is_some();
        let dirs = project.stacks().iter().filter(has_stack_file).map(|stack| stack.dir.clone());
        let mut generation = Expansion::of(project, dirs.collect(), self.downloader.as_deref()).finish();
        for template in &generation.summary.templates {
            if let Some(stack) = project.stack_at(template.as_str()) {
                let error = Diagnostic::error(format!(
                    "{template} is a stack, but also the `source` of a generated unit"
                ));
                let error = error.note("applied where it lies, a template makes its resources once more");
                generation.errors.push(error.at(&stack.span).hint("remove this `stack` block"));
            }
        }
        generation
    }
}

/// The way from a stack of the project to a stack file, or to one of its blocks.
#[derive(Clone)]
struct Trail {
    top: ProjectPath,
    /// The directory of the stack file, or the one that the block generates.
    dir: ProjectPath,
    address: Vec<String>,
    /// The innermost block on the way that is in the project.
    span: Option<Span>,
    /// What the blocks on the way add to a unit's definition.
    definition: String,
    stack_files: Vec<ProjectPath>,
    reads: Vec<UnitRead>,
    /// The stack file lies in a download.
    is_downloaded: bool,
}

/// Stack files that are being followed, level by level.
pub(super) struct Expansion<'p> {
    project: &'p Project,
    downloader: Option<&'p dyn Downloader>,
    files: Mounted,
    /// The block that generates each directory.
    places: FxHashMap<ProjectPath, Span>,
    units: Vec<(ProjectPath, GeneratedUnit)>,
    /// For each stack of the project, the directories of its stack files.
    stack_dirs: FxHashMap<ProjectPath, Vec<ProjectPath>>,
    summary: StackFiles,
    /// The remote sources that have been met.
    pub remote_sources: FxHashSet<String>,
    /// The directories of the stack files that need `values`, and have none.
    pub lacking_values: Vec<ProjectPath>,
    errors: Diagnostics,
    warnings: Diagnostics,
}

impl<'p> Expansion<'p> {
    /// Follows the stack files in `dirs` to their ends.
    pub fn of(project: &'p Project, dirs: Vec<ProjectPath>, downloader: Option<&'p dyn Downloader>) -> Self {
        let mut expansion = Self {
            project,
            downloader,
            files: Mounted::new(project.files().clone()),
            places: FxHashMap::default(),
            units: Vec::new(),
            stack_dirs: FxHashMap::default(),
            summary: StackFiles { generating: dirs.iter().cloned().collect(), ..StackFiles::default() },
            remote_sources: FxHashSet::default(),
            lacking_values: Vec::new(),
            errors: Diagnostics::default(),
            warnings: Diagnostics::default(),
        };
        let mut level: Vec<_> = dirs.into_iter().map(Trail::starting_at).collect();
        while let Some(first) = level.first() {
            if first.address.len() > MOST_LEVELS || expansion.places.len() + level.len() > MOST_COMPONENTS {
                let error =
                    Diagnostic::error("this stack seems to generate itself without end").in_stack(&first.top);
                expansion.errors.push(first.span.iter().fold(error, Diagnostic::at));
                break;
            }
            level = expansion.follow(level);
        }
        expansion
    }

    pub fn finish(mut self) -> Generation {
        for (dir, unit) in self.units.iter().filter(|(_, unit)| unit.content == UnitContent::RemoteStack) {
            self.stack_dirs.entry(unit.generated_by.clone()).or_default().push(dir.clone());
        }
        let stack_dirs: FxHashMap<_, Arc<[_]>> =
            self.stack_dirs.into_iter().map(|(top, dirs)| (top, dirs.into())).collect();
        for (_, unit) in &mut self.units {
            unit.stack_dirs = stack_dirs[&unit.generated_by].clone();
        }
        self.summary.places = self.places.into_keys().collect();
        Generation {
            files: Arc::new(self.files),
            units: self.units,
            summary: self.summary,
            errors: self.errors,
            warnings: self.warnings,
        }
    }

    /// Adds what the stack files of one level generate, and gives those of the next.
    fn follow(&mut self, level: Vec<Trail>) -> Vec<Trail> {
        let library = Library::new(&self.files);
        let stack_files: Vec<_> =
            level.par_iter().map(|trail| StackFile::read(&library, &trail.dir)).collect();
        let downloads = self.download(&stack_files);
        let mut next = Vec::new();
        for (mut trail, file) in level.into_iter().zip(stack_files) {
            self.stack_dirs.entry(trail.top.clone()).or_default().push(trail.dir.clone());
            if file.lacks_values && trail.address.is_empty() {
                self.lacking_values.push(trail.dir.clone());
            }
            self.errors.extend(file.errors.in_stack(&trail.top));
            self.warnings.extend(file.warnings.in_stack(&trail.top));
            let in_project = |path: ProjectPath| self.files.origin(&path).unwrap_or(path);
            trail.stack_files.extend(file.files.into_iter().map(in_project));
            trail
                .reads
                .extend(file.reads.into_iter().map(|read| UnitRead { path: in_project(read.path), ..read }));
            self.summary
                .read
                .extend(trail.stack_files.iter().chain(trail.reads.iter().map(|read| &read.path)).cloned());
            let places = file.components.iter().map(|component| component.place.clone()).collect();
            for component in file.components {
                next.extend(self.add(&trail, component, &places, &downloads));
            }
        }
        next
    }

    fn download(&mut self, stack_files: &[StackFile]) -> FxHashMap<String, Result<Arc<dyn Files>>> {
        let sources =
            stack_files.iter().flat_map(|file| &file.components).filter_map(|it| match &it.source {
                Source::Remote(source) => Some(source.clone()),
                _ => None,
            });
        let sources: FxHashSet<_> = sources.collect();
        self.remote_sources.extend(sources.iter().cloned());
        let Some(downloader) = self.downloader else { return FxHashMap::default() };
        sources.into_par_iter().map(|source| (source.clone(), downloader.download(&source))).collect()
    }

    /// Adds what one block generates. Gives the way to it if that is a further stack file.
    fn add(
        &mut self,
        outer: &Trail,
        mut component: Component,
        siblings: &FxHashSet<ProjectPath>,
        downloads: &FxHashMap<String, Result<Arc<dyn Files>>>,
    ) -> Option<Trail> {
        let mut trail = outer.through(&component);
        let span = trail.span.clone()?;
        if let Some(first) = self.places.insert(component.place.clone(), span.clone()) {
            let error = Diagnostic::error(format!("two blocks generate {}", component.place));
            self.errors.push(error.at(&span).related(&first, "the other one"));
            return None;
        }
        let original = self.original(&component, &span, downloads);
        // It is committed with a `stack` block, and so is a unit like any other.
        if self.project.stack_at(component.place.as_str()).is_some_and(|stack| stack.generated.is_none())
            && component.kind == Kind::Unit
        {
            return None;
        }
        if !matches!(component.source, Source::Local(_)) {
            trail.reads.extend(self.likely_reads(&trail.top, &component.values, &span));
        }
        let content = match (&original, component.kind) {
            (Some(_), _) => UnitContent::Known,
            (None, Kind::Unit) => UnitContent::RemoteUnit,
            (None, Kind::Stack) => UnitContent::RemoteStack,
        };
        if content != UnitContent::Known {
            component.written.insert(UNIT_FILES[0], self.likely_configuration(&component, siblings));
        }
        trail.is_downloaded = original.as_ref().is_some_and(|original| original.tree.is_some());
        self.files.mount(component.place.clone(), Mount { original, written: component.written });

        let has = |name: &str| self.files.kind(&component.place.child(name)).is_ok();
        // With `no_validation`, a source may be anything. Terragrunt runs what it then finds there.
        if has(TERRAGRUNT_STACK_FILE) && content == UnitContent::Known {
            return Some(trail);
        }
        if !UNIT_FILES.into_iter().any(has) {
            let warning =
                Diagnostic::warning("this source has no terragrunt.hcl and no terragrunt.stack.hcl");
            self.warnings.push(warning.at(&span).note("so there is nothing to run in its copy"));
            return None;
        }
        let unit = GeneratedUnit {
            generated_by: trail.top,
            stack_dirs: Arc::default(),
            address: trail.address.join("."),
            span,
            definition: outer.definition.clone() + &component.definition,
            stack_files: trail.stack_files,
            reads: trail.reads,
            content,
        };
        self.units.push((component.place, unit));
        None
    }

    /// The directory that is copied for a block, if it is at hand.
    fn original(
        &mut self,
        component: &Component,
        span: &Span,
        downloads: &FxHashMap<String, Result<Arc<dyn Files>>>,
    ) -> Option<Original> {
        match &component.source {
            Source::Local(dir) => {
                let original = self.files.original_of(dir)?;
                if original.tree.is_none() {
                    self.summary.templates.insert(original.path.clone());
                }
                return Some(original);
            }
            Source::Remote(source) => match downloads.get(source)? {
                Ok(tree) => return Some(Original { tree: Some(tree.clone()), path: ProjectPath::root() }),
                Err(error) => self.warnings.push(error.clone().into_warning().at(span)),
            },
            Source::Unknown(dirs) => self.summary.templates.extend(dirs.iter().cloned()),
            Source::Missing(path) => {
                let warning = Diagnostic::warning(format!("the source {path} does not exist")).at(span);
                self.warnings.push(
                    warning.hint("in a nested stack file, a relative path starts at the copy of that file"),
                );
            }
        }
        None
    }

    /// What a unit from elsewhere can be expected to read: the configuration in the directories above it, and
    /// what its values name by an absolute path.
    fn likely_reads(&self, top: &ProjectPath, values: &Value, span: &Span) -> Vec<UnitRead> {
        const ENDINGS: [&str; 5] = [".hcl", ".json", ".tfvars", ".yaml", ".yml"];
        let is_configuration = |name: &str| {
            ENDINGS.iter().any(|ending| name.ends_with(ending))
                && !name.starts_with('.')
                && !is_config_file(name)
                && !matches!(name, SETTINGS_FILE | TERRAGRUNT_STACK_FILE)
        };
        let mut paths = Vec::new();
        for directory in top.ancestors().filter_map(|dir| self.project.directory(dir)) {
            let entries = directory.entries.iter().filter(|entry| entry.kind != EntryKind::Directory);
            paths.extend(
                entries
                    .filter(|entry| is_configuration(&entry.name))
                    .map(|entry| directory.path.child(&entry.name)),
            );
        }
        let files: &dyn Files = &self.files;
        let named = strings_in(values).into_iter().filter_map(|text| files.inside(text.as_ref()));
        paths.extend(
            named.filter(|path| !top.is_within(path) && !path.as_str().contains("/.terragrunt-stack/")),
        );
        paths.into_iter().map(|path| UnitRead { path, pattern: None, span: span.clone() }).collect()
    }

    /// A `terragrunt.hcl` for a unit whose own is not at hand. It includes `root.hcl`, as nearly all do, and
    /// depends on each of its `siblings` that its values have the path of.
    fn likely_configuration(&self, component: &Component, siblings: &FxHashSet<ProjectPath>) -> String {
        let mut text = String::from("# A guess at a unit that has not been downloaded.\n");
        let mut above = std::iter::successors(component.place.parent(), ProjectPath::parent);
        if above.any(|dir| self.files.kind(&dir.child("root.hcl")).is_ok()) {
            text.push_str("include \"root\" {\n  path = find_in_parent_folders(\"root.hcl\")\n}\n");
        }
        let files: &dyn Files = &self.files;
        for (number, path) in strings_in(&component.values).into_iter().enumerate() {
            let named = if path.starts_with("..") {
                component.place.resolve(path)
            } else {
                files.inside(path.as_ref())
            };
            if named.is_some_and(|dir| siblings.contains(&dir)) {
                _ = writeln!(text, "dependency \"value_{number}\" {{\n  config_path = {}\n}}", quote(path));
            }
        }
        text
    }
}

impl Trail {
    fn starting_at(dir: ProjectPath) -> Self {
        Self {
            top: dir.clone(),
            dir,
            address: Vec::new(),
            span: None,
            definition: String::new(),
            stack_files: Vec::new(),
            reads: Vec::new(),
            is_downloaded: false,
        }
    }

    fn through(&self, component: &Component) -> Self {
        let mut trail = self.clone();
        trail.dir = component.place.clone();
        trail.address.push(component.address.clone());
        if !self.is_downloaded {
            trail.span = Some(component.span.clone());
        }
        // Known values reach a unit through its own block, if at all. A download is told only by its source.
        if component.is_open || !matches!(component.source, Source::Local(_)) {
            trail.definition.push_str(&component.definition);
        }
        trail
    }
}

/// The known strings in `value`, at any depth.
fn strings_in(value: &Value) -> Vec<&str> {
    let mut strings = Vec::new();
    let mut pending = vec![value];
    while let Some(value) = pending.pop() {
        strings.extend(value.as_str());
        pending.extend(value.iter().into_iter().flatten().map(|(_, element)| element));
    }
    strings
}
