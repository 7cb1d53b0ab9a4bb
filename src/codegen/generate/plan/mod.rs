//! The changes that would bring generated files up to date.

mod budget;
mod environment;
mod new_stacks;

use std::collections::BTreeMap;
use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use self::budget::Budget;
use self::new_stacks::NewStacks;
use super::compare::{deletes_unwanted, left_over, write_needed};
use super::{Abandoned, Rendered, destination, line_ends, render_root, render_stack};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::base::files::{UnixLineEnds, is_temporary};
use crate::base::path::ProjectPath;
use crate::codegen::globals::Globals;
use crate::codegen::project::{Directory, Project, Stack};
use crate::language::eval::Evaluator;

pub(crate) struct Plan {
    /// The directories that have changes or errors, sorted by path. One with errors has no changes.
    pub directories: Vec<DirectoryPlan>,
    /// The distinct sources given to `tm_vendor`, sorted.
    pub vendor_requests: Vec<String>,
    pub warnings: Diagnostics,
    /// An error for each value that the files lack, as Terramate's do. They stop `check`, and not `generate`.
    pub dropped_values: Diagnostics,
    /// The `stack` files that bundles call for, sorted. The plan already takes them into account.
    pub stack_files: Vec<ProjectPath>,
    /// Temporary files of a run that was killed.
    pub(super) litter: Vec<ProjectPath>,
}

pub(crate) struct DirectoryPlan {
    /// A stack, or the directory of a file outside any stack.
    pub dir: ProjectPath,
    /// Sorted by kind, then by name.
    pub changes: Vec<Change>,
    pub errors: Diagnostics,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ChangeKind {
    Create,
    Update,
    Delete,
}

pub(crate) struct Change {
    pub kind: ChangeKind,
    pub path: ProjectPath,
    /// As the report shows it.
    pub name: String,
    /// Empty for a deletion.
    pub content: String,
    /// What an update replaces, if that is small and was read whole.
    pub replaced: Option<Vec<u8>>,
    /// The template's label, unless the file is left over from one that is gone.
    pub origin: Option<Span>,
}

impl Plan {
    /// Plans for `target` and everything below it.
    pub fn new(project: &Project, target: &ProjectPath) -> Self {
        Planner::with(project, std::slice::from_ref(target), |planner| planner.plan(&|| ()))
    }

    /// Plans for several directories at once, calling `on_stack` from any thread as each stack is done.
    pub fn with_progress(project: &Project, targets: &[ProjectPath], on_stack: &(dyn Fn() + Sync)) -> Self {
        Planner::with(project, targets, |planner| planner.plan(on_stack))
    }

    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.directories.iter().flat_map(|directory| &directory.changes)
    }

    /// One error for each mistake, even if its message differs from stack to stack.
    pub fn errors(&self) -> Diagnostics {
        one_for_each_place(self.every_error())
    }

    /// One error for each distinct message.
    pub fn every_error(&self) -> Diagnostics {
        let all = self.directories.iter().flat_map(|directory| directory.errors.iter().cloned());
        all.collect::<Diagnostics>().merged()
    }
}

/// Folds errors that differ only in their message, as those of one mistake do from stack to stack.
pub(crate) fn one_for_each_place(errors: Diagnostics) -> Diagnostics {
    const VARIANTS_SHOWN: usize = 3;
    let mut groups: Vec<Vec<Diagnostic>> = Vec::new();
    let mut places = FxHashMap::default();
    for error in errors {
        let place =
            error.span.clone().map_or(groups.len(), |span| *places.entry(span).or_insert(groups.len()));
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(error);
    }
    let folded = groups.into_iter().map(|group| {
        let (mut first, others) = (group[0].clone(), &group[1..]);
        for other in others.iter().take(VARIANTS_SHOWN) {
            let stack = other.stacks.first().map(|stack| format!(" in {stack}")).unwrap_or_default();
            first = first.note(format!("also{stack}: {}", other.message));
        }
        if let Some(rest @ 1..) = others.len().checked_sub(VARIANTS_SHOWN) {
            first =
                first.note(format!("and {rest} more, which `terrace generate --check --format json` lists"));
        }
        others.iter().flat_map(|other| &other.stacks).fold(first, Diagnostic::in_stack)
    });
    folded.collect::<Diagnostics>().merged()
}

/// The part of a plan that one thread works out.
#[derive(Default)]
struct Part {
    changes: Vec<Change>,
    errors: Diagnostics,
    warnings: Diagnostics,
    dropped_values: Diagnostics,
    vendor_requests: Vec<String>,
}

struct Planner<'p> {
    project: &'p Project,
    globals: Globals<'p>,
    targets: &'p [ProjectPath],
    /// What `context = root` templates write, which is never left over.
    root_files: FxHashSet<ProjectPath>,
    budget: Budget,
    new_stacks: &'p NewStacks,
}

impl<'p> Planner<'p> {
    fn with(project: &Project, targets: &[ProjectPath], work: impl FnOnce(&mut Planner) -> Plan) -> Plan {
        // In a checkout that git converted to CRLF, heredocs and `tm_file` must not pass those line ends on.
        let unconverted = line_ends::is_converted(project)
            .then(|| project.reload(Arc::new(UnixLineEnds(project.files().clone()))).ok())
            .flatten();
        let project = unconverted.as_ref().unwrap_or(project);
        let new_stacks =
            match project.misread_values.clone().merged().or_ok(()).and_then(|()| NewStacks::of(project)) {
                Ok(new_stacks) => new_stacks,
                Err(errors) => {
                    return assemble(
                        vec![(ProjectPath::root(), Part { errors, ..Part::default() })],
                        Vec::new(),
                    );
                }
            };
        let project = new_stacks.project.as_ref().unwrap_or(project);
        let (globals, (root_files, budget)) = (Globals::new(project), Default::default());
        let mut plan =
            work(&mut Planner { project, globals, targets, root_files, budget, new_stacks: &new_stacks });
        new_stacks.finish(&mut plan);
        plan
    }

    fn covers(&self, path: &ProjectPath) -> bool {
        self.targets.iter().any(|target| path.is_within(target)) && !self.project.is_generated(path)
    }

    fn plan(&mut self, on_stack: &(dyn Fn() + Sync)) -> Plan {
        let project = self.project;
        let mut parts = self.root_parts();
        parts.extend(self.new_stacks.parts().filter(|(dir, _)| self.covers(dir)));
        let covered = || project.directories().iter().filter(|directory| self.covers(&directory.path));
        let mut owned = vec![Vec::new(); project.stacks().len()];
        let mut unowned = Vec::new();
        for directory in covered() {
            project.owner_of(directory).map_or(&mut unowned, |stack| &mut owned[stack.index]).push(directory);
        }
        let is_due = |stack: &&Stack| self.covers(&stack.dir) && self.budget.refusal.get().is_none();
        let stacks = project.stacks().par_iter().filter(is_due).map(|stack| {
            let part = self.stack_part(stack, &owned[stack.index]);
            let written = part
                .changes
                .iter()
                .filter_map(|change| Some((change.content.len(), change.origin.as_ref()?)));
            self.budget.count(written, &part.errors);
            on_stack();
            (&stack.dir, part)
        });
        let orphans = unowned.par_iter().map(|directory| (&directory.path, self.orphans_part(directory)));
        parts.par_extend(
            stacks.chain(orphans).filter(|(_, part)| !part.is_empty()).map(|(dir, part)| (dir.clone(), part)),
        );
        if let Some(refusal) = self.budget.refusal.get() {
            parts = vec![(ProjectPath::root(), Part { errors: refusal.clone().into(), ..Part::default() })];
        } else {
            environment::refuse_leaks(project, &|path| self.covers(path), &mut parts);
        }
        let litter = covered().flat_map(|directory| {
            directory
                .entries
                .iter()
                .filter(|entry| is_temporary(&entry.name))
                .map(|entry| directory.path.child(&entry.name))
        });
        assemble(parts, litter.collect())
    }

    fn stack_part(&self, stack: &Stack, directories: &[&Directory]) -> Part {
        let Some(Abandoned { warning, is_frozen }) = Abandoned::find(self.project, stack) else {
            return self.rendered_part(stack, directories);
        };
        let mut part = if is_frozen { Part::default() } else { self.rendered_part(stack, directories) };
        part.warnings.push(warning);
        part
    }

    fn rendered_part(&self, stack: &Stack, directories: &[&Directory]) -> Part {
        let scope = match self.globals.for_stack(stack) {
            Ok(scope) => scope,
            Err(errors) => return Part { errors, ..Part::default() },
        };
        let rendering = render_stack(self.project, stack, &scope);
        let mut part = Part {
            changes: Vec::new(),
            errors: rendering.errors,
            warnings: rendering.warnings,
            dropped_values: rendering.dropped_values,
            vendor_requests: rendering.vendor_requests,
        };
        // A switched-off file with a header is found by that header, if it is there.
        let matters = |file: &Rendered| {
            file.content.is_some() || !file.has_header() || !destination::is_plain_name(&file.label.text)
        };
        let located = rendering.files.into_iter().filter(matters).filter_map(|file| {
            Some((part.errors.keep(destination::in_stack(self.project, stack, file.label))?, file))
        });
        let files: Vec<_> = located.collect();
        let wanted = part.compare(self.project, files, || scope.evaluator());
        if part.errors.is_empty() {
            for directory in directories {
                let is_wanted =
                    |path: &ProjectPath| wanted.contains_key(path) || self.root_files.contains(path);
                let left = left_over(self.project, directory, is_wanted, &mut part.warnings);
                part.changes.extend(left.into_iter().map(|path| Change::deletion(path, None)));
            }
        } else {
            part =
                Part { errors: part.errors.in_stack(&stack.dir), warnings: part.warnings, ..Part::default() };
        }
        for change in &mut part.changes {
            change.name = change.path.below(&stack.dir).unwrap_or_default().to_owned();
        }
        part
    }

    fn orphans_part(&self, directory: &Directory) -> Part {
        let mut part = Part::default();
        let left =
            left_over(self.project, directory, |path| self.root_files.contains(path), &mut part.warnings);
        part.changes.extend(left.into_iter().map(|path| Change::deletion(path, None)));
        part
    }

    /// The `context = root` templates succeed or fail together.
    fn root_parts(&mut self) -> Vec<(ProjectPath, Part)> {
        let (mut parts, mut files) = (Vec::new(), Vec::new());
        for template in self
            .project
            .directories()
            .iter()
            .flat_map(Directory::templates)
            .filter(|template| template.is_root)
        {
            let dir = ProjectPath::root()
                .resolve_clamped(&template.label.text)
                .parent()
                .unwrap_or_else(ProjectPath::root);
            let mut part = Part::default();
            if let Some(path) = part.errors.keep(destination::in_project(self.project, &template.label)) {
                self.root_files.insert(path.clone());
                if self.covers(&dir) && self.budget.refusal.get().is_none() {
                    let rendering = render_root(&self.globals, template);
                    let content = rendering.files.iter().flat_map(|file| &file.content);
                    self.budget
                        .count(content.map(|text| (text.len(), &template.label.span)), &rendering.errors);
                    files.extend(rendering.files.into_iter().map(|file| (path.clone(), file)));
                    (part.errors, part.warnings) = (rendering.errors, rendering.warnings);
                }
            }
            parts.push((dir, part));
        }
        let mut all = Part::default();
        all.compare(self.project, files, || self.globals.root_evaluator());
        if all.errors.is_empty() && parts.iter().all(|(_, part)| part.errors.is_empty()) {
            parts.extend(all.changes.drain(..).map(|mut change| {
                // Terramate's report gives the whole label for these, but only when the file was there before.
                if change.kind == ChangeKind::Update {
                    change.name = change.path.to_string();
                }
                (
                    change.path.parent().unwrap_or_else(ProjectPath::root),
                    Part { changes: vec![change], ..Part::default() },
                )
            }));
        }
        parts.push((ProjectPath::root(), Part { changes: Vec::new(), ..all }));
        parts
    }
}

impl Part {
    fn is_empty(&self) -> bool {
        self.changes.is_empty()
            && self.errors.is_empty()
            && self.warnings.is_empty()
            && self.dropped_values.is_empty()
            && self.vendor_requests.is_empty()
    }

    /// Adds the changes that `files` call for. Returns the paths that it has dealt with, each with its label.
    fn compare<'f, 'e>(
        &mut self,
        project: &Project,
        files: Vec<(ProjectPath, Rendered<'f>)>,
        evaluator: impl Fn() -> Evaluator<'e>,
    ) -> FxHashMap<ProjectPath, &'f Span> {
        let mut settled = FxHashMap::with_capacity_and_hasher(files.len(), Default::default());
        let mut unwanted = Vec::new();
        for (path, mut file) in files {
            let Some(content) = file.content.take() else {
                unwanted.extend((!file.has_header()).then_some((path, file)));
                continue;
            };
            if let Some(first) = settled.insert(path.clone(), &file.label.span) {
                let error = Diagnostic::error(format!("two blocks generate {:?}", file.label.text))
                    .at(&file.label.span);
                self.errors.push(
                    error
                        .related(first, "the other one")
                        .hint("give them conditions that exclude each other, or different labels"),
                );
            } else if let Some(Some((kind, replaced))) =
                self.errors.keep(write_needed(project, &path, &file, &content))
            {
                self.changes.push(Change {
                    kind,
                    name: path.name().to_owned(),
                    path,
                    content,
                    replaced,
                    origin: Some(file.label.span.clone()),
                });
            }
        }
        let mut kept = BTreeMap::new();
        for (path, file) in unwanted {
            if settled.contains_key(&path) {
                continue;
            }
            match deletes_unwanted(project, &path, &file, &evaluator) {
                Ok(false) => {}
                Ok(true) => {
                    kept.remove(&path);
                    settled.insert(path.clone(), &file.label.span);
                    self.changes.push(Change::deletion(path, Some(file.label.span.clone())));
                }
                Err(warning) => _ = kept.insert(path, warning.into_warning()),
            }
        }
        self.warnings.extend(kept.into_values());
        settled
    }
}

impl Change {
    fn deletion(path: ProjectPath, origin: Option<Span>) -> Self {
        Self {
            kind: ChangeKind::Delete,
            name: path.name().to_owned(),
            path,
            content: String::new(),
            replaced: None,
            origin,
        }
    }
}

fn assemble(mut parts: Vec<(ProjectPath, Part)>, litter: Vec<ProjectPath>) -> Plan {
    parts.sort_by(|a, b| a.0.cmp(&b.0));
    let mut plan = Plan {
        directories: Vec::new(),
        vendor_requests: Vec::new(),
        warnings: Diagnostics::default(),
        dropped_values: Diagnostics::default(),
        stack_files: Vec::new(),
        litter,
    };
    for (dir, part) in parts {
        plan.warnings.extend(part.warnings);
        plan.dropped_values.extend(part.dropped_values);
        plan.vendor_requests.extend(part.vendor_requests);
        match plan
            .directories
            .last_mut()
            .filter(|last| last.dir == dir && last.errors.is_empty() == part.errors.is_empty())
        {
            Some(same) => {
                same.changes.extend(part.changes);
                same.errors.extend(part.errors);
            }
            None if part.changes.is_empty() && part.errors.is_empty() => {}
            None => plan.directories.push(DirectoryPlan { dir, changes: part.changes, errors: part.errors }),
        }
    }
    for directory in &mut plan.directories {
        directory.changes.sort_by(|a, b| (a.kind, &a.name).cmp(&(b.kind, &b.name)));
    }
    plan.vendor_requests.sort();
    plan.vendor_requests.dedup();
    plan
}
