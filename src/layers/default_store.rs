//! Finds the store that is used when nothing names another.
//!
//! It is `.terrace/layers`. In a git repository that is a link to a directory under `.git`, since `git clean -x` would
//! otherwise delete the only record of running instances.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::MANIFEST;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::git::WorkTree;
use crate::cloud::store::create_private_dir;
use crate::codegen::project::SETTINGS_FILE;

const DEFAULT_STORE: &str = ".terrace/layers";

/// The default store of one directory.
pub(super) struct DefaultStore {
    /// The directory's `.terrace/layers`.
    visible: PathBuf,
    /// The real directory under `.git`, or `None` outside a repository and for a committed store.
    hidden: Option<PathBuf>,
}

impl DefaultStore {
    /// The nearest store at or above `working_dir`, or else a new one beside the nearest file that marks a project.
    pub fn find(working_dir: &Path) -> Self {
        let tree = WorkTree::around(working_dir);
        let mut stores = up_to_repository(working_dir).map(|dir| Self::of(dir, tree.as_ref()));
        stores.find(Self::exists).unwrap_or_else(|| {
            let is_marked =
                |dir: &&Path| [MANIFEST, SETTINGS_FILE, ".git"].iter().any(|it| dir.join(it).exists());
            let home = up_to_repository(working_dir).find(is_marked);
            Self::of(home.unwrap_or(working_dir), tree.as_ref())
        })
    }

    /// The default store that the absolute `path` names, if it names one.
    pub fn at(path: &Path) -> Option<Self> {
        let home = path.ancestors().nth(2).filter(|_| path.ends_with(DEFAULT_STORE))?.canonicalize().ok()?;
        Some(Self::of(&home, WorkTree::around(&home).as_ref()))
    }

    /// The default store of the directory `home`, which lies in the git work tree `tree`, if in any.
    fn of(home: &Path, tree: Option<&WorkTree>) -> Self {
        let visible = home.join(DEFAULT_STORE);
        // A store that is committed is safe where it is.
        let tree = tree.filter(|tree| !tree.tracks(&visible));
        let hidden = tree.and_then(|tree| {
            let relative = visible.strip_prefix(&tree.root).ok()?;
            Some(tree.common_dir().join("terrace/stores").join(relative))
        });
        Self { visible, hidden }
    }

    /// Whether the store is in the working tree or under `.git`.
    fn exists(&self) -> bool {
        self.visible.exists() || self.hidden.as_ref().is_some_and(|hidden| hidden.exists())
    }

    /// The directory of the store. One that an earlier release left in the working tree is moved first.
    pub fn directory(&self) -> Result<PathBuf> {
        let Some(hidden) = &self.hidden else { return Ok(self.visible.clone()) };
        // Commands work on the link's target, so that `git clean` cannot pull the store from under one.
        if self.visible.is_symlink()
            && let Ok(target) = self.visible.canonicalize()
        {
            return Ok(target);
        }
        if self.visible.is_dir() {
            self.move_to(hidden)?;
        }
        let is_in_use =
            hidden.exists() || self.visible.ancestors().nth(2).is_some_and(|it| it.join(MANIFEST).exists());
        if is_in_use {
            // The link is a convenience, which a checkout that cannot be written does without.
            _ = self.link_to(hidden);
        }
        Ok(hidden.clone())
    }

    /// Moves the store from the working tree to `hidden`. Fails if a store is there already.
    fn move_to(&self, hidden: &Path) -> Result<()> {
        let visible = self.visible.display();
        let way_out = format!("`--store {visible}` uses it where it is");
        if hidden.exists() {
            let message = format!("there are two stores: {visible} and {}", hidden.display());
            return Err(
                Diagnostic::error(message).hint(format!("move one of them away; until then, {way_out}"))
            );
        }
        let parent = hidden.parent().unwrap_or(hidden);
        fs::create_dir_all(parent).and_then(|()| fs::rename(&self.visible, hidden)).map_err(|cause| {
            Diagnostic::io("move", format!("{visible} to {}", hidden.display()), &cause)
                .note("in the working tree, `git clean -x` would delete it")
                .hint(way_out)
        })
    }

    /// Creates `hidden`, and makes `.terrace/layers` a link to it that git ignores.
    fn link_to(&self, hidden: &Path) -> io::Result<()> {
        create_private_dir(hidden)?;
        let parent = self.visible.parent().unwrap_or(&self.visible);
        fs::create_dir_all(parent)?;
        if let Ok(mut rules) = fs::File::create_new(parent.join(".gitignore")) {
            io::Write::write_all(&mut rules, b"/.gitignore\n/layers\n")?;
        }
        // The checkout has moved since the link was made.
        if self.visible.is_symlink() {
            fs::remove_file(&self.visible)?;
        }
        #[cfg(unix)]
        std::os::unix::fs::symlink(hidden, &self.visible)?;
        Ok(())
    }
}

/// `dir` and the directories above it, going no higher than the top of a git repository.
pub(super) fn up_to_repository(dir: &Path) -> impl Iterator<Item = &Path> {
    std::iter::successors(Some(dir), |dir| dir.parent().filter(|_| !dir.join(".git").exists()))
}
