//! Collects the files of an upload, keeping links and honouring `.terraformignore`.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use ignore::Match;
use ignore::gitignore::Gitignore;

use crate::analysis::terraform;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::path::ProjectPath;
use crate::kubernetes::archive::ArchiveEntry;
use crate::kubernetes::pod_paths;

const IGNORE_FILE: &str = ".terraformignore";
/// The directories that are never uploaded along with the one that holds them.
const LOCAL_ONLY: [&str; 2] = [".git", ".terraform"];
/// The number of bytes at the start of a file that show whether it is a state.
const HEAD_SIZE: u64 = 512;

/// The files and links of one upload, and those that were left out of it.
#[derive(Default)]
pub(super) struct UploadFiles {
    root: PathBuf,
    /// The content of the upload, by local path.
    entries: BTreeMap<PathBuf, ArchiveEntry>,
    /// The paths that a `.terraformignore` leaves out.
    pub ignored: BTreeSet<PathBuf>,
    /// The states that lie in uploaded directories. They hold secrets, so they travel only if they are named.
    pub states: BTreeSet<PathBuf>,
    /// The directories of a config-merger hierarchy, which would be taken for misspelt if they were missing.
    pub levels: BTreeSet<PathBuf>,
    /// The directories of the current walk, so that a loop of links ends.
    walked: BTreeSet<PathBuf>,
    /// The `.terraformignore` of each directory that was asked for.
    rules: HashMap<PathBuf, Gitignore>,
}

impl UploadFiles {
    /// An empty upload for the project at `root`, a path whose links are resolved.
    pub fn new(root: &Path) -> Self {
        Self { root: root.into(), ..Self::default() }
    }

    /// Adds a file, or a directory with everything below it that `accept` accepts.
    pub fn add(&mut self, path: &Path, accept: &dyn Fn(&Path) -> bool) -> Result<()> {
        self.walked.clear();
        self.walk(path, accept)
    }

    /// Adds a link without what it leads to, unless that is outside the project and must stand in for it.
    pub fn add_link(&mut self, link: &Path) -> Result<()> {
        let leaves = link.canonicalize().is_ok_and(|real| !real.starts_with(&self.root));
        self.add(link, &|_| leaves)
    }

    /// Adds `path`, and whatever is below it and is neither ignored, a state, nor refused by `accept`.
    fn walk(&mut self, path: &Path, accept: &dyn Fn(&Path) -> bool) -> Result<()> {
        let Some(metadata) = existing(path)? else { return Ok(()) };
        if self.is_ignored(path, metadata.is_dir())? {
            self.ignored.insert(path.into());
            return Ok(());
        }
        let resolved = self.keep_links(path)?;
        if resolved != path && self.is_ignored(&resolved, metadata.is_dir())? {
            self.ignored.insert(resolved);
        } else if metadata.is_file() {
            self.states.remove(path);
            self.entries.insert(resolved, ArchiveEntry::File(path.into()));
        } else if metadata.is_dir() && self.is_first_visit(&resolved)? {
            let unreadable = |cause| Diagnostic::io("read", resolved.display(), &cause);
            for child in fs::read_dir(&resolved).map_err(unreadable)? {
                let child = child.map_err(unreadable)?.path();
                if LOCAL_ONLY.iter().any(|name| child.ends_with(name)) || !accept(&child) {
                    continue;
                }
                if !is_state(&child) {
                    self.walk(&child, accept)?;
                } else if !self.entries.contains_key(&child) {
                    self.states.insert(child);
                }
            }
        }
        Ok(())
    }

    /// Adds a file that the user named, which no rule can exclude. Returns whether it is one.
    pub fn add_named(&mut self, path: &Path) -> Result<bool> {
        let is_file = existing(path)?.is_some_and(|metadata| metadata.is_file());
        if is_file {
            let resolved = self.keep_links(path)?;
            self.ignored.remove(path);
            self.states.remove(path);
            self.entries.insert(resolved, ArchiveEntry::File(path.into()));
        }
        Ok(is_file)
    }

    /// Makes the upload have `text` at `path`, whatever is there on this machine.
    pub fn replace(&mut self, path: &Path, text: &str) -> Result<()> {
        let (Some(dir), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
        let resolved = self.keep_links(dir)?.join(name);
        self.entries.insert(resolved, ArchiveEntry::Text(text.to_owned()));
        Ok(())
    }

    /// [`Self::add_named`] for every file below a directory. Returns whether there is any.
    pub fn add_named_directory(&mut self, dir: &Path) -> Result<bool> {
        let mut has_files = false;
        for entry in walkdir::WalkDir::new(dir).follow_links(true) {
            match entry {
                Ok(entry) => has_files |= self.add_named(entry.path())?,
                Err(cause)
                    if cause.io_error().is_none_or(|cause| cause.kind() == io::ErrorKind::NotFound) => {}
                Err(cause) => return Err(Diagnostic::io("read", dir.display(), &cause.into())),
            }
        }
        Ok(has_files)
    }

    /// Notes a directory as walked, and returns whether it is new. A directory outside the project is copied at each
    /// link that leads to it, but never into itself.
    fn is_first_visit(&mut self, resolved: &Path) -> Result<bool> {
        let real = real_path(resolved)?;
        let loops = real != resolved
            && resolved
                .ancestors()
                .skip(1)
                .any(|above| above.canonicalize().is_ok_and(|above| above.starts_with(&real)));
        Ok(!loops && self.walked.insert(resolved.into()))
    }

    /// Records each link on the way to `path` that stays in the project, and returns where they lead.
    /// A link that leaves the project is replaced by its content.
    fn keep_links(&mut self, path: &Path) -> Result<PathBuf> {
        let Ok(inside) = path.strip_prefix(&self.root) else { return Ok(path.into()) };
        let mut resolved = self.root.clone();
        for name in inside {
            let parent = ProjectPath::from_host(&self.root, &resolved);
            resolved.push(name);
            if !resolved.is_symlink() {
                continue;
            }
            let real = real_path(&resolved)?;
            if let (Some(parent), Some(target)) = (parent, ProjectPath::from_host(&self.root, &real)) {
                self.entries.insert(resolved, ArchiveEntry::Link(target.relative_to(&parent).into()));
                resolved = real;
            }
        }
        Ok(resolved)
    }

    /// Whether a `.terraformignore` leaves `path` out. As in git, the nearest file with a matching rule decides, and
    /// an ignored directory hides all below it.
    fn is_ignored(&mut self, path: &Path, is_dir: bool) -> Result<bool> {
        for (depth, candidate) in path.ancestors().enumerate() {
            if !candidate.starts_with(&self.root) || candidate == self.root {
                break;
            }
            for dir in candidate.ancestors().skip(1) {
                match self.rules_in(dir)?.matched(candidate, is_dir || depth > 0) {
                    Match::None => {}
                    Match::Ignore(_) => return Ok(true),
                    Match::Whitelist(_) => break,
                }
            }
        }
        Ok(false)
    }

    /// The rules of the `.terraformignore` in `dir`, which is read once.
    fn rules_in(&mut self, dir: &Path) -> Result<&Gitignore> {
        if !self.rules.contains_key(dir) {
            let file = dir.join(IGNORE_FILE);
            let (rules, problem) =
                if file.is_file() { Gitignore::new(&file) } else { (Gitignore::empty(), None) };
            if let Some(problem) = problem {
                return Err(Diagnostic::error(format!("cannot use {problem}")));
            }
            self.rules.insert(dir.into(), rules);
        }
        Ok(&self.rules[dir])
    }

    /// The local paths of the upload, in order.
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.entries.keys()
    }

    /// Each entry with its name in the archive.
    pub fn for_archive(&self) -> impl Iterator<Item = (PathBuf, &ArchiveEntry)> {
        self.entries.iter().map(|(local, entry)| {
            let pod = pod_paths::to_pod(&self.root, local);
            (pod.strip_prefix(pod_paths::UPLOAD).unwrap_or(&pod).into(), entry)
        })
    }
}

/// Whether `path` is a state, by its name or by how it starts.
fn is_state(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if terraform::is_state(&name) {
        // `backend.tfstate.tf` is code.
        return !terraform::is_terraform_file(&name);
    }
    let mut head = Vec::new();
    let is_read = path.is_file()
        && fs::File::open(path).and_then(|file| file.take(HEAD_SIZE).read_to_end(&mut head)).is_ok();
    let head = String::from_utf8_lossy(&head);
    is_read
        && head.trim_start().starts_with('{')
        && head.contains("\"serial\"")
        && head.contains("\"lineage\"")
}

/// The metadata of `path`, or `None` if nothing is there. Terraform reports a missing file if it matters.
fn existing(path: &Path) -> Result<Option<fs::Metadata>> {
    match fs::metadata(path) {
        Ok(metadata) => Ok(Some(metadata)),
        Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
            Err(Diagnostic::io("read", path.display(), &cause))
        }
        Err(_) => Ok(None),
    }
}

fn real_path(path: &Path) -> Result<PathBuf> {
    path.canonicalize().map_err(|cause| Diagnostic::io("resolve", path.display(), &cause))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs `script` above a project in `repo`, and lists the upload of `repo/app`.
    fn upload_after(script: &str) -> Vec<String> {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap().join("repo");
        fs::create_dir_all(root.join("app")).unwrap();
        assert!(
            std::process::Command::new("sh")
                .args(["-ec", script])
                .current_dir(&scratch)
                .status()
                .unwrap()
                .success()
        );
        let mut files = UploadFiles::new(&root);
        files.add(&root.join("app"), &|_| true).unwrap();
        let describe = |(name, entry): (PathBuf, &ArchiveEntry)| match entry {
            ArchiveEntry::File(_) | ArchiveEntry::Text(_) => name.display().to_string(),
            ArchiveEntry::Link(target) => format!("{} -> {}", name.display(), target.display()),
        };
        files.for_archive().map(describe).collect()
    }

    #[test]
    fn ignore_files_apply_from_every_ancestor_and_the_nearest_wins() {
        let listed = upload_after(
            "echo '*.log' > .terraformignore; cd repo; echo /app/docs/ > .terraformignore; cd app
            echo '!keep.log' > .terraformignore; mkdir docs .terraform
            touch main.tf a.log keep.log docs/x .terraform/x terraform.tfstate",
        );
        assert_eq!(listed, ["project/app/.terraformignore", "project/app/keep.log", "project/app/main.tf"]);
    }

    #[test]
    fn links_stay_links_inside_the_project_and_become_content_outside() {
        let listed = upload_after(
            "mkdir out repo/lib; touch out/a repo/lib/b; ln -s . out/loop; cd repo/app
            ln -s ../../out out; ln -s \"$PWD/../lib\" lib; ln -s . self; ln -s nowhere broken",
        );
        assert_eq!(
            listed,
            ["project/app/lib -> ../lib", "project/app/out/a", "project/app/self -> .", "project/lib/b"]
        );
    }
}
