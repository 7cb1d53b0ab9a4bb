//! Adds the stacks that no `stack` block declares: the units that Terragrunt generates from a `terragrunt.stack.hcl`.
//!
//! Such a unit's directory need not be on the disk. The project's files show it as Terragrunt would write it.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::load::link;
use super::{Directory, Project, Reference, Stack};
use crate::base::diagnostic::{Diagnostics, Span};
use crate::base::files::{Files, Glob};
use crate::base::path::ProjectPath;

/// The file from which Terragrunt generates units.
pub(crate) const TERRAGRUNT_STACK_FILE: &str = "terragrunt.stack.hcl";

/// The code that works out the units of a project's stack files. It is given to the first load, and later loads inherit
/// it.
pub(crate) trait UnitGenerator: Send + Sync {
    fn generate(&self, project: &Project) -> GeneratedUnits;
}

/// The units that a project's stack files generate.
pub(crate) struct GeneratedUnits {
    /// The project's files, with the directories of the units.
    pub files: Arc<dyn Files>,
    /// Each unit, with its directory.
    pub units: Vec<(ProjectPath, GeneratedUnit)>,
    pub summary: StackFiles,
    pub errors: Diagnostics,
    pub warnings: Diagnostics,
}

/// The paths that a project's `terragrunt.stack.hcl` files read and write.
#[derive(Default)]
pub(crate) struct StackFiles {
    /// The directories of the stacks that have a stack file, whose units are selected instead of them.
    pub generating: FxHashSet<ProjectPath>,
    /// The directories that are copied to make units, or further stack files.
    pub templates: FxHashSet<ProjectPath>,
    /// The directories that are generated.
    pub generated_dirs: FxHashSet<ProjectPath>,
    /// The files that decide which units there are, and what they are given.
    pub read: FxHashSet<ProjectPath>,
}

impl StackFiles {
    /// Whether Terragrunt writes `path`, or may have written it for a block that is gone.
    pub fn generates(&self, path: &ProjectPath) -> bool {
        !self.generating.is_empty()
            && (path.names().any(|name| name == ".terragrunt-stack")
                || path.ancestors().any(|dir| self.generated_dirs.contains(dir)))
    }

    /// Whether `path` is a stack file, a file that one reads, or part of a template.
    pub fn defines_units(&self, path: &ProjectPath) -> bool {
        self.read.contains(path) || path.ancestors().any(|dir| self.templates.contains(dir))
    }
}

/// A unit that Terragrunt generates from a stack file.
pub(crate) struct GeneratedUnit {
    /// The directory of the stack with the outermost stack file.
    pub generated_by: ProjectPath,
    /// The directory `generated_by`, and each in which one of its `stack` blocks generates a further stack file.
    pub stack_dirs: Arc<[ProjectPath]>,
    /// The blocks that lead to the unit, such as `stack.network.unit.vpc`.
    pub address: String,
    /// The innermost block of `address` that is in the project.
    pub span: Span,
    /// The unit's source and values, as text that is the same on every machine.
    pub definition: String,
    /// The files with the blocks of `address`. An edit to one changes the unit only if it changes `definition`.
    pub stack_files: Vec<ProjectPath>,
    /// The paths that the stack files read, and those that a remote source is likely to read.
    pub reads: Vec<UnitRead>,
    pub content: UnitContent,
}

/// A path that the definition of a generated unit depends on, with the expression that reads it.
#[derive(Clone)]
pub(crate) struct UnitRead {
    pub path: ProjectPath,
    pub pattern: Option<Glob>,
    pub span: Span,
}

/// How much of a generated unit's configuration is known.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum UnitContent {
    /// The unit's source is in the project, or has been downloaded.
    Known,
    /// The unit's source has not been downloaded, so its configuration is a guess.
    RemoteUnit,
    /// The unit stands for all those of a `stack` block whose source has not been downloaded.
    RemoteStack,
}

impl Project {
    /// The stacks that have a `stack` block of their own.
    pub fn written_stacks(&self) -> impl Iterator<Item = &Stack> {
        self.stacks.iter().filter(|stack| stack.generated.is_none())
    }

    /// Whether `path` is at or below the directory of a generated unit.
    pub fn is_generated(&self, path: &ProjectPath) -> bool {
        !self.stack_files.generating.is_empty()
            && self.stack_containing(path).is_some_and(|stack| stack.generated.is_some())
    }

    /// Whether `stack` has nothing to run but the units that it generates, which are selected instead of it.
    pub fn only_generates(&self, stack: &Stack) -> bool {
        let is_code = |name: &str| {
            let name = name.trim_end_matches(".json");
            name == "terragrunt.hcl" || name.ends_with(".tf") || name.ends_with(".tofu")
        };
        self.stack_files.generating.contains(&stack.dir)
            && !self.directory_of(stack).entries.iter().any(|entry| is_code(&entry.name))
    }

    /// Whether only a download could tell if there is a unit at `dir`.
    pub fn may_generate(&self, dir: &ProjectPath) -> bool {
        let unit = self.stack_containing(dir).and_then(|stack| stack.generated.as_ref());
        unit.is_some_and(|unit| unit.content == UnitContent::RemoteStack)
    }

    /// Adds a stack and a directory for each generated unit, if `terrace.hcl` asks for that. This renumbers all stacks
    /// and directories.
    pub(super) fn add_generated_units(&mut self, errors: &mut Diagnostics) {
        if !self.settings.follows_stack_files {
            return;
        }
        let Some(generator) = self.generator.clone() else { return };
        let generated = generator.generate(self);
        errors.extend(generated.errors);
        self.warnings.extend(generated.warnings);
        self.stack_files = generated.summary;
        if generated.units.is_empty() {
            return;
        }
        self.world.replace_files(generated.files);
        let mut stacks = Vec::new();
        let mut new_directories = Vec::new();
        for (dir, unit) in generated.units {
            let Some(outer) = self.stack_at(unit.generated_by.as_str()) else { continue };
            stacks.push(stack_of(dir.clone(), unit, outer));
            let entries = self.world.files.list(&dir).unwrap_or_default();
            match self.world.by_path.get(&dir) {
                // An earlier run has left it there.
                Some(&index) => self.world.directories[index].entries = entries,
                None => new_directories.push(Directory::without_configuration(dir, entries)),
            }
        }
        stacks.append(&mut self.stacks);
        stacks.sort_by(|a, b| a.dir.cmp(&b.dir));
        let mut directories = std::mem::take(&mut self.world.directories);
        directories.extend(new_directories);
        directories.sort_by(|a, b| a.path.cmp(&b.path));

        let mut stacks = stacks.into_iter().peekable();
        let paired = directories.into_iter().map(|directory| {
            let stack = stacks.next_if(|stack| stack.dir == directory.path);
            (directory, stack)
        });
        let linked = link(paired);
        self.world.directories = linked.directories;
        self.world.by_path = linked.by_path;
        self.stacks = linked.stacks;
        self.by_id.take();
    }
}

/// The stack for the `unit` in `dir`. It has the tags, order and watched files of `outer`, the stack that generates it.
fn stack_of(dir: ProjectPath, unit: GeneratedUnit, outer: &Stack) -> Stack {
    let from_root = |references: &[Reference]| -> Vec<Reference> {
        let absolute = |reference: &Reference| {
            if reference.text.starts_with("tag:") {
                return reference.clone();
            }
            Reference {
                text: outer.dir.resolve_clamped(&reference.text).as_str().into(),
                span: reference.span.clone(),
            }
        };
        references.iter().map(absolute).collect()
    };
    // With this id, a unit whose `path` changes is still the same stack, whose state may have moved.
    let id = outer.id().map(|id| {
        let name = format!("{}/{}", id.to_ascii_lowercase(), unit.address);
        let id = uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_OID, name.as_bytes());
        Reference { text: id.to_string().into(), span: unit.span.clone() }
    });
    Stack {
        index: 0,
        directory: 0,
        span: unit.span.clone(),
        id,
        name: dir.name().into(),
        has_own_name: false,
        description: unit.address.as_str().into(),
        tags: outer.tags.clone(),
        after: from_root(&outer.after),
        before: from_root(&outer.before),
        wants: from_root(&outer.wants),
        wanted_by: from_root(&outer.wanted_by),
        watch: from_root(&outer.watch),
        generated: Some(Arc::new(unit)),
        dir,
    }
}
