//! Reads trigger files, which mark a stack as changed or hide its changes for as long as they are changes themselves.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{ChangedPaths, WorkingTree, fingerprint};
use crate::analysis::deployments::Deployments;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::files::EntryKind;
use crate::base::path::ProjectPath;
use crate::codegen::project::{Project, Stack};
use crate::language::syntax;

/// The directory of the triggers, whose subdirectories mirror those of the project.
pub(crate) const TRIGGERS_DIR: &str = "/.tmtriggers";

/// The start of the comment in which a trigger keeps the hash of its stack's inputs. Terramate allows no further
/// attribute.
pub(crate) const INPUTS_COMMENT: &str = "# terrace inputs, version 1: ";

/// Whether a trigger marks its stack as changed, or hides its changes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TriggerKind {
    Changed,
    IgnoreChange,
}

impl TriggerKind {
    /// The value of `type` in a trigger file.
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Changed => "changed",
            Self::IgnoreChange => "ignore-change",
        }
    }
}

/// The directory that the trigger file at `path` is about. `None` for any other path.
pub(super) fn stack_of(path: &ProjectPath) -> Option<ProjectPath> {
    let file = path.as_str().strip_prefix(TRIGGERS_DIR).filter(|file| file.starts_with('/'))?;
    path.resolve(file)?.parent()
}

/// The trigger files among the changed paths.
#[derive(Default)]
pub(super) struct Triggers {
    /// The triggers that mark a stack as changed, by its directory.
    marking: FxHashMap<ProjectPath, Vec<ProjectPath>>,
    /// The triggers that hide a stack's changes, by its directory.
    ignoring: FxHashMap<ProjectPath, Vec<ProjectPath>>,
    /// The directories of the stacks that are no longer what any of their `ignoring` triggers was written for.
    outdated: FxHashSet<ProjectPath>,
}

impl Triggers {
    /// Reads the triggers among `paths` that still exist. Fails if any of them is not valid.
    pub fn read(project: &Project, paths: &ChangedPaths) -> Result<Self, Diagnostics> {
        let mut triggers = Self::default();
        let mut errors = Diagnostics::default();
        for (path, dir) in paths.iter().filter_map(|path| Some((path, stack_of(path)?))) {
            // Clearing away old triggers changes nothing.
            let is_there = project.files().kind(path).is_ok_and(|kind| kind == EntryKind::File);
            if !is_there || path.name().starts_with('.') {
                continue;
            }
            match errors.keep(kind_of(project, path)) {
                Some(TriggerKind::Changed) => triggers.marking.entry(dir).or_default().push(path.clone()),
                Some(TriggerKind::IgnoreChange) => {
                    triggers.ignoring.entry(dir).or_default().push(path.clone())
                }
                None => {}
            }
        }
        errors.or_ok(triggers)
    }

    /// Finds the stacks whose inputs differ from the hash in each of their `--ignore-change` triggers.
    ///
    /// After a squash, history no longer tells what came after a trigger, and the hash still does.
    pub fn compare_with_stacks(&mut self, all: &Deployments, tree: &WorkingTree) -> Result<()> {
        let mut stacks = Vec::new();
        let mut kept_hashes = Vec::new();
        for (dir, triggers) in &self.ignoring {
            let hashes: Option<Vec<_>> = triggers.iter().map(|path| kept_hash(all.project, path)).collect();
            if let Some((stack, hashes)) = all.project.stack_at(dir.as_str()).zip(hashes) {
                stacks.push(stack);
                kept_hashes.push(hashes);
            }
        }
        if stacks.is_empty() {
            return Ok(());
        }
        let present_hashes = fingerprint::of_stacks(all, &stacks, tree)?;
        for ((stack, kept), present) in stacks.iter().zip(kept_hashes).zip(present_hashes) {
            if !kept.contains(&present) {
                self.outdated.insert(stack.dir.clone());
            }
        }
        Ok(())
    }

    /// Whether `stack` has changed since each of its `--ignore-change` triggers was written.
    pub fn are_outdated(&self, stack: &Stack) -> bool {
        self.outdated.contains(&stack.dir)
    }

    /// The triggers that hide the changes of `stack`.
    pub fn ignoring(&self, stack: &Stack) -> &[ProjectPath] {
        self.ignoring.get(&stack.dir).map_or(&[], Vec::as_slice)
    }

    /// The triggers that mark `stack` as changed.
    pub fn marking(&self, stack: &Stack) -> impl Iterator<Item = &ProjectPath> {
        self.marking.get(&stack.dir).into_iter().flatten()
    }
}

/// The hash in a trigger's comment. One that Terramate or an earlier release wrote has none.
fn kept_hash(project: &Project, path: &ProjectPath) -> Option<String> {
    let source = syntax::read_source(&**project.files(), path).ok()?;
    let (_, rest) = source.text.split_once(INPUTS_COMMENT)?;
    Some(rest.split_whitespace().next()?.to_owned())
}

/// Reads and validates the trigger at `path`, and returns its `type`.
fn kind_of(project: &Project, path: &ProjectPath) -> Result<TriggerKind> {
    const ATTRIBUTES: [&str; 4] = ["ctime", "reason", "type", "context"];
    let body = syntax::read_body(&**project.files(), path)?;
    let block = match &body.blocks[..] {
        [block] if &*block.kind == "trigger" => block,
        _ => return Err(Diagnostic::error(format!("{} must hold one `trigger` block", path.relative()))),
    };
    if let Some(stray) =
        block.body.attributes.iter().find(|attribute| !ATTRIBUTES.contains(&&*attribute.name))
    {
        let error = Diagnostic::error(format!("`trigger` has no attribute `{}`", stray.name));
        return Err(error.at(&stray.name_span).suggest(&stray.name, ATTRIBUTES));
    }
    let Some(attribute) = block.body.attribute("type") else { return Ok(TriggerKind::Changed) };
    let mut kinds = [TriggerKind::Changed, TriggerKind::IgnoreChange].into_iter();
    kinds.find(|kind| attribute.value.keyword() == Some(kind.keyword())).ok_or_else(|| {
        Diagnostic::error("`type` must be `changed` or `ignore-change`, without quotes")
            .at(&attribute.value.span)
    })
}
