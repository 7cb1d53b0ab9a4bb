//! Maps paths between a directory and its new location, or that of its copy.

use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::files::{EntryKind, Files};
use crate::base::path::ProjectPath;
use crate::codegen::project::Project;

/// A move or a copy of the directory `from` to `to`.
#[derive(Clone)]
pub(super) struct Relocation {
    pub from: ProjectPath,
    pub to: ProjectPath,
    /// Directories below `from` that do not come along.
    pub left_behind: Vec<ProjectPath>,
}

impl Relocation {
    /// Checks that `from` is a directory of the project, and that `to` is free and can hold stacks.
    pub fn new(project: &Project, from: &ProjectPath, to: &ProjectPath) -> Result<Self> {
        if project.directory(from.as_str()).is_none() {
            let problem = match project.files().kind(from) {
                Err(_) => "does not exist",
                Ok(EntryKind::Directory) => "is hidden, a symbolic link, or below a `.tmskip` file",
                Ok(_) => "is not a directory",
            };
            return Err(Diagnostic::error(format!("{from} {problem}")));
        }
        if project.files().link_target(to).is_ok() {
            let error = Diagnostic::error(format!("{to} already exists"));
            return Err(error.hint("give the whole new path, which must not exist yet"));
        }
        super::create::check_location(project, to)?;
        Ok(Self { from: from.clone(), to: to.clone(), left_behind: Vec::new() })
    }

    /// Whether `path` is moved or copied.
    pub fn includes(&self, path: &ProjectPath) -> bool {
        path.is_within(&self.from) && !self.left_behind.iter().any(|dir| path.is_within(dir))
    }

    /// The new path of `path`, which is `path` itself unless it is included.
    pub fn apply(&self, path: &ProjectPath) -> ProjectPath {
        match path.below(&self.from).filter(|_| self.includes(path)) {
            Some(rest) => self.to.resolve_clamped(rest),
            None => path.clone(),
        }
    }

    /// The old path of what will be at `path`.
    pub fn undo(&self, path: &ProjectPath) -> ProjectPath {
        path.below(&self.to).map_or_else(|| path.clone(), |rest| self.from.resolve_clamped(rest))
    }
}

/// Everything below `top` that `is_wanted`, sorted by path. A directory that is not wanted is not entered.
pub(super) fn entries_below(
    files: &dyn Files,
    top: &ProjectPath,
    is_wanted: impl Fn(&ProjectPath, EntryKind) -> bool,
) -> Result<Vec<(ProjectPath, EntryKind)>> {
    let mut found = Vec::new();
    let mut pending = vec![top.clone()];
    while let Some(dir) = pending.pop() {
        for entry in files.list(&dir).map_err(|cause| Diagnostic::io("list", &dir, &cause))? {
            let path = dir.child(&entry.name);
            if is_wanted(&path, entry.kind) {
                if entry.kind == EntryKind::Directory {
                    pending.push(path.clone());
                }
                found.push((path, entry.kind));
            }
        }
    }
    found.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(found)
}
