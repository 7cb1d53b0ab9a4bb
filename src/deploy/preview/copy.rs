//! Makes the private copy that a preview is planned in.
//!
//! It looks like the whole project and its surroundings. Only the stack and the modules that are rewritten are really
//! copied; all else is a link.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::analysis::terraform::{LOCK_FILE, is_state};
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::base::files::{Scratch, link};
use crate::base::path::ProjectPath;
use crate::deploy::run::{ChangedFile, Executor, Job, Local};
use crate::language::syntax::quote;

/// The start of the name of a directory that stands in for all above the project's root.
const SURROUNDINGS: &str = "terrace-surroundings-";
/// The start of the name of a copy of the project.
const COPY: &str = "terrace-preview-";

/// Runs commands on this machine, and those with changed files in a copy.
pub(in crate::deploy) struct LocalWithPreviews<'a> {
    local: Local,
    scratch: &'a Scratch,
    /// The directory that stands in for the parent of the project's root.
    surroundings: OnceLock<io::Result<PathBuf>>,
    /// The copies that no command is running in. Using one again spares a link for each of a stack's neighbours.
    idle_copies: Mutex<Vec<ProjectCopy>>,
}

impl<'a> LocalWithPreviews<'a> {
    pub fn new(root: &Path, scratch: &'a Scratch) -> Self {
        Self {
            local: Local { root: root.to_owned() },
            scratch,
            surroundings: OnceLock::new(),
            idle_copies: Mutex::default(),
        }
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
        let surroundings = surroundings.as_ref().map_err(cannot_copy)?;
        let idle_copies = || self.idle_copies.lock();
        let idle = idle_copies().pop();
        let mut copy = idle.unwrap_or_else(|| ProjectCopy::new(root, &surroundings.join(unique(COPY))));
        copy.prepare(&job.stack.dir, files).map_err(|cause| cannot_copy(&cause))?;
        let outcome = Local { root: copy.root.clone() }.execute(job);
        if copy.restore().is_ok() {
            idle_copies().push(copy);
        }
        outcome
    }
}

/// A new name that starts with `prefix`.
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

/// A directory that looks like the project. Each entry is a link to the project's own until it is opened or copied.
pub(in crate::deploy) struct ProjectCopy {
    original: PathBuf,
    root: PathBuf,
    /// The real directories that hold only links, and other real directories.
    opened: BTreeSet<ProjectPath>,
    /// The real directories whose files are copies.
    copied: BTreeSet<ProjectPath>,
}

impl ProjectCopy {
    pub fn new(original: &Path, root: &Path) -> Self {
        Self {
            original: original.to_owned(),
            root: root.to_owned(),
            opened: BTreeSet::new(),
            copied: BTreeSet::new(),
        }
    }

    /// Copies the directories of `stack` and of `files`, and writes those files.
    pub fn prepare(&mut self, stack: &ProjectPath, files: &[ChangedFile]) -> io::Result<()> {
        self.copied = files.iter().filter_map(|file| file.path.parent()).collect();
        self.copied.insert(stack.clone());
        let ancestors = |dir: &ProjectPath| std::iter::successors(Some(dir.clone()), ProjectPath::parent);
        let on_the_way: BTreeSet<ProjectPath> = self.copied.iter().flat_map(ancestors).collect();
        // A directory sorts before all that is in it.
        for dir in &on_the_way {
            let is_copied = self.copied.contains(dir);
            if !is_copied && self.opened.contains(dir) {
                continue;
            }
            self.remove(dir)?;
            let target = dir.to_host(&self.root);
            fs::create_dir(&target)?;
            for entry in fs::read_dir(dir.to_host(&self.original)).into_iter().flatten() {
                let entry = entry?;
                let path = dir.child(&entry.file_name().to_string_lossy());
                let at = target.join(entry.file_name());
                if on_the_way.contains(&path) || files.iter().any(|file| file.path == path) {
                    continue;
                }
                if is_copied { copy_entry(&entry, &at)? } else { link(&entry.path(), &at)? }
            }
            self.opened.insert(dir.clone());
        }
        for file in files {
            fs::write(file.path.to_host(&self.root), &file.content)?;
        }
        Ok(())
    }

    /// Turns the copied directories into links again, and so drops all that a command has written in them.
    fn restore(&mut self) -> io::Result<()> {
        // The innermost go first, so that no path leads through a link into the project itself.
        for dir in std::mem::take(&mut self.copied).iter().rev() {
            self.remove(dir)?;
            let original = dir.to_host(&self.original);
            if !dir.is_root() && original.exists() {
                link(&original, &dir.to_host(&self.root))?;
            }
        }
        Ok(())
    }

    /// Removes the link or the real directory at `dir`, whose parent must be a real one. No link is followed.
    fn remove(&mut self, dir: &ProjectPath) -> io::Result<()> {
        self.opened.retain(|opened| !opened.is_within(dir));
        match fs::remove_dir_all(dir.to_host(&self.root)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
            outcome => outcome,
        }
    }
}

/// Copies a file or a directory to `at`. What belongs to git, to Terraform or to another root module is only linked.
///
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

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn files_below(root: &Path) -> Vec<(PathBuf, String)> {
        let entries = walkdir::WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
        let files = entries.map(Result::unwrap).filter(|entry| entry.file_type().is_file());
        files
            .map(|it| (it.path().strip_prefix(root).unwrap().into(), fs::read_to_string(it.path()).unwrap()))
            .collect()
    }

    #[test]
    fn a_copy_that_is_used_again_shows_only_the_present_changes_and_spares_the_project() {
        let scratch = tempfile::tempdir().unwrap();
        let original = scratch.path().join("project");
        let dirs = ["/", "/a", "/a/b", "/a/b/c", "/a-b", "/d", "/d/e"]
            .map(|it| ProjectPath::root().resolve_clamped(it));
        for dir in &dirs {
            fs::create_dir_all(dir.to_host(&original)).unwrap();
            fs::write(dir.child("main.tf").to_host(&original), "old").unwrap();
        }
        let before = files_below(&original);
        let mut copy = ProjectCopy::new(&original, &scratch.path().join("copy"));
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..100 {
            let stack = random.choice(&dirs).unwrap();
            let changed = random.choice(&dirs).unwrap().child("main.tf");
            copy.prepare(stack, &[ChangedFile { path: changed.clone(), content: "new".to_owned() }]).unwrap();
            let mut expected = before.clone();
            expected.iter_mut().find(|(path, _)| path == Path::new(changed.relative())).unwrap().1 =
                "new".to_owned();
            assert_eq!(files_below(&copy.root), expected);

            fs::write(stack.child("written").to_host(&copy.root), "").unwrap();
            copy.restore().unwrap();
            assert_eq!(files_below(&original), before);
        }
    }
}
