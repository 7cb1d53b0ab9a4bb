//! The private copy that a preview is planned in.
//!
//! It looks like the whole project and its surroundings. Only the stack and the modules that are rewritten are really
//! copied; all else is a link.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::files::{Scratch, link};
use crate::path::ProjectPath;
use crate::run::{ChangedFile, Executor, Job, Local};
use crate::syntax::quote;
use crate::terraform::{LOCK_FILE, is_state};

const SURROUNDINGS: &str = "terrace-surroundings-";
const COPY: &str = "terrace-preview-";

/// Runs commands on this machine, and those with changed files in a copy.
pub(in crate::deploy) struct LocalWithPreviews<'a> {
    local: Local,
    scratch: &'a Scratch,
    /// The directory that stands in for the parent of the project's root.
    surroundings: OnceLock<io::Result<PathBuf>>,
}

impl<'a> LocalWithPreviews<'a> {
    pub fn new(root: &Path, scratch: &'a Scratch) -> Self {
        Self { local: Local { root: root.to_owned() }, scratch, surroundings: OnceLock::new() }
    }
}

impl Executor for LocalWithPreviews<'_> {
    fn check(&self, job: Job<'_>) -> Result<(), Diagnostics> {
        self.local.check(job)
    }

    fn execute(&self, job: Job<'_>) -> Result<i32, Diagnostics> {
        self.local.execute(job)
    }

    fn execute_with_files(&self, job: Job<'_>, files: &[ChangedFile]) -> Result<i32, Diagnostics> {
        let cannot_copy = |cause: &io::Error| Diagnostic::io("create", "a copy for a preview", cause);
        let root = &self.local.root;
        let surroundings =
            self.surroundings.get_or_init(|| self.scratch.surroundings_of(root, &unique(SURROUNDINGS)));
        let copy = surroundings.as_ref().map_err(cannot_copy)?.join(unique(COPY));
        let made = make_copy(root, &copy, &job.stack.dir, files).map_err(|cause| cannot_copy(&cause).into());
        let outcome = made.and_then(|()| Local { root: copy.clone() }.execute(job));
        _ = fs::remove_dir_all(copy);
        outcome
    }
}

fn unique(prefix: &str) -> String {
    format!("{prefix}{}", uuid::Uuid::new_v4().simple())
}

/// Where a copy of the project at `root` can be made, so that paths which lead out of it still work.
pub(super) fn new_copy_path(scratch: &Scratch, root: &Path) -> io::Result<PathBuf> {
    Ok(scratch.surroundings_of(root, &unique(SURROUNDINGS))?.join(unique(COPY)))
}

/// The code to put before and after an expression, so that the path it gives names the project and not its copy.
pub(super) fn real_path_expression(root: &Path) -> (String, String) {
    let root = quote(&root.to_string_lossy().replace('\\', "/").replace('$', "$$"));
    let after = format!(r#", "/^.*[/]{COPY}[0-9a-f]+/", {root}), "/^.*[/]{SURROUNDINGS}[0-9a-f]+/", "")"#);
    ("replace(replace(".to_owned(), after)
}

pub(in crate::deploy) fn make_copy(
    root: &Path,
    copy: &Path,
    stack: &ProjectPath,
    files: &[ChangedFile],
) -> io::Result<()> {
    let mut copied: BTreeSet<ProjectPath> = files.iter().filter_map(|file| file.path.parent()).collect();
    copied.insert(stack.clone());
    let on_the_way: BTreeSet<ProjectPath> =
        copied.iter().flat_map(|dir| std::iter::successors(Some(dir.clone()), ProjectPath::parent)).collect();
    for dir in &on_the_way {
        let target = dir.to_host(copy);
        fs::create_dir_all(&target)?;
        for entry in fs::read_dir(dir.to_host(root)).into_iter().flatten() {
            let entry = entry?;
            let path = dir.child(&entry.file_name().to_string_lossy());
            if on_the_way.contains(&path) || files.iter().any(|file| file.path == path) {
                continue;
            }
            let at = target.join(entry.file_name());
            if copied.contains(dir) { copy_entry(&entry, &at)? } else { link(&entry.path(), &at)? }
        }
    }
    for file in files {
        fs::write(file.path.to_host(copy), &file.content)?;
    }
    Ok(())
}

/// Providers that pack a directory tell files from links, and what they write must not reach the project.
fn copy_entry(entry: &fs::DirEntry, at: &Path) -> io::Result<()> {
    let name = entry.file_name();
    let name = name.to_string_lossy();
    let kind = entry.file_type()?;
    let is_tools_own = matches!(&*name, ".git" | ".terraform" | ".terragrunt-cache") || is_state(&name);
    let is_another_root_module = || [".terraform", LOCK_FILE].iter().any(|it| entry.path().join(it).exists());
    if kind.is_file() && !is_tools_own {
        return fs::copy(entry.path(), at).map(drop);
    }
    if !kind.is_dir() || is_tools_own || is_another_root_module() {
        return link(&entry.path(), at);
    }
    fs::create_dir(at)?;
    for inner in fs::read_dir(entry.path())? {
        let inner = inner?;
        copy_entry(&inner, &at.join(inner.file_name()))?;
    }
    Ok(())
}
