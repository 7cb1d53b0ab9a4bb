//! Finds the project that a directory belongs to.

use std::path::{Path, PathBuf};

use super::is_config_file;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::files::{Disk, EntryKind, Files};
use crate::base::path::ProjectPath;
use crate::language::syntax;

/// The root directory of a project.
#[derive(Clone)]
pub(crate) struct Root {
    pub dir: PathBuf,
    /// Whether the directory is the top of a git working tree.
    pub is_git: bool,
}

/// The top of the git working tree around `start`, or else the nearest directory that sets `required_version`.
pub(crate) fn find_root(start: &Path) -> Result<Root> {
    let named_tree = std::env::var_os("GIT_WORK_TREE").and_then(|dir| Path::new(&dir).canonicalize().ok());
    let is_work_tree = |dir: &&Path| {
        let marker = dir.join(".git");
        named_tree.as_deref() == Some(dir) || marker.is_file() || marker.join("HEAD").is_file()
    };
    if let Some(dir) = start.ancestors().find(is_work_tree) {
        return Ok(Root { dir: dir.to_owned(), is_git: true });
    }
    for dir in start.ancestors() {
        if sets_required_version(dir)? {
            return Ok(Root { dir: dir.to_owned(), is_git: false });
        }
    }
    Err(Diagnostic::error(format!("{} is not in a project", start.display())).hint(
        "run `git init` at the top of the project, or set `required_version` in a `terramate` block there",
    ))
}

/// Whether a configuration file in `dir` sets `terramate.required_version`.
fn sets_required_version(dir: &Path) -> Result<bool> {
    let disk = Disk::new(dir);
    let top = ProjectPath::root();
    for entry in disk.list(&top).unwrap_or_default() {
        let path = top.child(&entry.name);
        if is_config_file(&entry.name) && disk.kind(&path).is_ok_and(|kind| kind == EntryKind::File) {
            let body = syntax::read_body(&disk, &path)
                .map_err(|error| error.note(format!("in {}", dir.display())))?;
            if body.blocks_of("terramate").any(|block| block.body.attribute("required_version").is_some()) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
