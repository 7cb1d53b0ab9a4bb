//! Makes a private copy of an earlier commit, to run commands in stacks that have been removed since.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use crate::analysis::deployments::{Deployment, StateLocation};
use crate::analysis::select::Selection;
use crate::analysis::terraform::{
    ERRORED_STATE, LOCAL_STATE, WORKSPACE_STATES, is_automatic_variable_file, is_state,
};
use crate::analysis::terragrunt::{StackReader, is_unit};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::files::{Scratch, link};
use crate::base::git::{Commit, Repository};
use crate::base::path::ProjectPath;

/// A temporary copy of a commit, with links to the working tree's local states. It is deleted when dropped.
pub(crate) struct Checkout {
    /// The project's root in the copy.
    pub dir: PathBuf,
    /// The directories of the working tree that were made for an `errored.tfstate` to land in.
    made_dirs: Vec<PathBuf>,
    _scratch: Scratch,
}

impl Checkout {
    /// Copies `commit`. `removed` is a selection in the project of that commit.
    pub fn new(removed: &Selection, commit: &Commit) -> Result<Self> {
        let cannot_create = |cause| Diagnostic::io("create", "a temporary checkout", &cause);
        let root = removed.project().root();
        let scratch = Scratch::new().map_err(cannot_create)?;
        let dir = scratch
            .surroundings_of(root, "checkout")
            .map_err(cannot_create)?
            .join(root.file_name().unwrap_or_default());
        Repository::open(root).export(commit, &dir)?;
        if removed.project().directories().iter().any(is_unit) {
            Repository::open(root).lend_objects(commit, &dir)?;
        }
        let mut checkout = Self { dir, made_dirs: Vec::new(), _scratch: scratch };
        let reader = StackReader::new(removed.project().listed_files());
        // A removed stack may read the local state of any other.
        for deployment in removed.all.iter() {
            for path in files_outside_git(removed, deployment, &reader) {
                checkout.link_to_working_tree(root, &path, &path).map_err(cannot_create)?;
            }
        }
        // Terragrunt works in a copy of a unit, and cannot copy a link that leads nowhere.
        for stack in
            removed.stacks().into_iter().filter(|stack| !is_unit(removed.project().directory_of(stack)))
        {
            checkout.keep_errored_state(root, &stack.dir).map_err(cannot_create)?;
        }
        Ok(checkout)
    }

    /// Lets the root module in `old_dir` find the files outside git that have moved with it to `new_dir`.
    pub fn link_files_outside_git(
        &self,
        root: &Path,
        new_dir: &ProjectPath,
        old_dir: &ProjectPath,
    ) -> io::Result<()> {
        for dir in [old_dir, new_dir] {
            for entry in fs::read_dir(dir.to_host(root)).into_iter().flatten().flatten() {
                let name = entry.file_name().to_string_lossy().into_owned();
                if is_state(&name) || is_automatic_variable_file(&name) {
                    self.link_to_working_tree(root, &dir.child(&name), &old_dir.child(&name))?;
                }
            }
        }
        Ok(())
    }

    /// Makes `path` in the copy a link to the file `kept` of the working tree, if only that exists.
    fn link_to_working_tree(&self, root: &Path, kept: &ProjectPath, path: &ProjectPath) -> io::Result<()> {
        let kept = kept.to_host(root);
        let own = path.to_host(&self.dir);
        if !kept.exists() || own.symlink_metadata().is_ok() {
            return Ok(());
        }
        fs::create_dir_all(own.parent().unwrap_or(&self.dir))?;
        link(&kept, &own)
    }

    /// Makes the stack's `errored.tfstate` a link into the working tree.
    ///
    /// Terraform writes a state there if the backend refuses it. That must outlive this copy, even if terrace is
    /// killed.
    fn keep_errored_state(&mut self, root: &Path, stack: &ProjectPath) -> io::Result<()> {
        let stack_dir = stack.to_host(root);
        let missing: Vec<PathBuf> =
            stack_dir.ancestors().take_while(|dir| !dir.exists()).map(Path::to_owned).collect();
        // In a read-only checkout the file has nowhere better to go.
        if fs::create_dir_all(&stack_dir).is_err() {
            return Ok(());
        }
        self.made_dirs.extend(missing.into_iter().rev());
        let made = link(&stack_dir.join(ERRORED_STATE), &stack.child(ERRORED_STATE).to_host(&self.dir));
        if cfg!(unix) { made } else { Ok(()) }
    }
}

impl Drop for Checkout {
    fn drop(&mut self) {
        for dir in self.made_dirs.iter().rev() {
            // This removes only a directory that is empty.
            _ = fs::remove_dir(dir);
        }
    }
}

/// The paths at which `deployment` may have local state and, if it is removed, variable files.
///
/// Git ignores these, so they stay behind when a stack is removed. Without them, it cannot be destroyed.
fn files_outside_git(removed: &Selection, deployment: &Deployment, reader: &StackReader) -> Vec<ProjectPath> {
    let project = removed.project();
    let dir = &deployment.stack.dir;
    let mut paths = vec![dir.child(LOCAL_STATE), dir.child(WORKSPACE_STATES)];
    let state_location =
        StateLocation::new(reader, &reader.module(dir), &project.config, &deployment.invocation);
    paths.extend(state_location.state().local_file());
    if removed.has(deployment) {
        let entries = fs::read_dir(dir.to_host(project.root())).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        paths.extend(names.filter(|name| is_automatic_variable_file(name)).map(|name| dir.child(&name)));
    }
    paths
}
