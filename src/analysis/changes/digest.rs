//! One hash of all that a deployment reads, which is the same in every checkout of the same code.

use std::collections::BTreeMap;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use sha2::{Digest, Sha256};

use super::input_index::InputIndex;
use super::trigger::TRIGGERS_DIR;
use super::{Analysis, ChangedPaths, Reason, WorkingTree};
use crate::analysis::deployments::{Deployment, DeploymentId, Deployments};
use crate::base::diagnostic::{Diagnostics, Result};
use crate::base::files::{EntryKind, Files, Memo};

use crate::base::git::{Commit, Snapshot};

use crate::base::path::ProjectPath;

use crate::analysis::terraform::{LOCK_FILE, is_terraform_file};

/// How the files of a review start.
pub(crate) const REVIEW_STEM: &str = "terrace-review";

/// The files that git knows or does not ignore, and the stacks' Terraform files in any case.
pub(crate) struct Contents {
    /// Git's name for the content of each.
    objects: FxHashMap<ProjectPath, String>,
    /// The slow hash of each other content that has been asked for, by its quick one.
    pub(super) slow_hashes: Memo<String, String>,
}

/// Whether planning and applying write such a file themselves.
pub(crate) fn is_by_product(path: &ProjectPath) -> bool {
    let name = path.name();
    matches!(name, LOCK_FILE | "crash.log")
        || name.starts_with(REVIEW_STEM)
        || [".tfstate", ".tfstate.backup", ".tfstate.lock.info"].iter().any(|ending| name.ends_with(ending))
        || path.names().any(|dir| matches!(dir, ".terraform" | ".terragrunt-cache"))
}

impl Contents {
    pub fn of_commit(analysis: &Analysis, commit: &Commit) -> Result<Self> {
        Ok(Self::of_snapshot(&Snapshot::of_commit(analysis.project.root(), commit)?)
            .with_ignored_code(analysis))
    }

    /// What is below `left_out` does not count.
    pub fn of_working_tree(
        analysis: &Analysis,
        tree: &WorkingTree,
        left_out: &[ProjectPath],
    ) -> Result<Self> {
        let project = analysis.project;
        let mut contents = Self::of_snapshot(&Snapshot::of_index(project.root())?);
        let status = tree.status()?;
        let local = status.uncommitted.iter().chain(&status.untracked);
        // A lock file counts as git has it, since `init` may add to it.
        for path in
            local.filter(|path| !is_by_product(path) && !left_out.iter().any(|dir| path.is_within(dir)))
        {
            match object_name(&**project.files(), path) {
                Some(name) => contents.objects.insert(path.clone(), name),
                None => contents.objects.remove(path),
            };
        }
        Ok(contents.with_ignored_code(analysis))
    }

    /// The files of a project that is not in git, but for `left_out`.
    pub fn of_disk(analysis: &Analysis, left_out: &[ProjectPath]) -> Self {
        let mut objects = FxHashMap::default();
        for directory in analysis.project.directories() {
            let files = directory.entries.iter().filter(|entry| entry.kind != EntryKind::Directory);
            for path in files.map(|entry| directory.path.child(&entry.name)) {
                if !is_by_product(&path) && !left_out.contains(&path) {
                    objects.extend(object_name(analysis.rendering, &path).map(|name| (path, name)));
                }
            }
        }
        Self { objects, slow_hashes: Memo::default() }
    }

    /// Git's name for the content of a file.
    pub(super) fn object_name(&self, path: &ProjectPath) -> Option<&str> {
        self.objects.get(path).map(String::as_str)
    }

    fn of_snapshot(snapshot: &Snapshot) -> Self {
        let kept = snapshot.objects().filter(|(path, _)| path.name() == LOCK_FILE || !is_by_product(path));
        Self {
            objects: kept.map(|(path, name)| (path, name.to_owned())).collect(),
            slow_hashes: Memo::default(),
        }
    }

    /// Terraform loads a stack's code even if git ignores it, as some projects do with generated code.
    fn with_ignored_code(mut self, analysis: &Analysis) -> Self {
        for stack in analysis.project.stacks() {
            let entries = analysis.rendering.list(&stack.dir).unwrap_or_default();
            for entry in entries.iter().filter(|entry| is_terraform_file(&entry.name)) {
                let path = stack.dir.child(&entry.name);
                if !self.objects.contains_key(&path)
                    && let Some(name) = object_name(analysis.rendering, &path)
                {
                    self.objects.insert(path, name);
                }
            }
        }
        self
    }
}

/// `None` if nothing is there.
fn object_name(files: &dyn Files, path: &ProjectPath) -> Option<String> {
    let bytes = match files.link_target(path).ok()? {
        Some(target) => target.to_string_lossy().into_owned().into_bytes(),
        None if files.kind(path).ok()? != EntryKind::File => return Some("a changed submodule".into()),
        None => files.read(path, usize::MAX).ok()?,
    };
    Some(git2::Oid::hash_object(git2::ObjectType::Blob, &bytes).ok()?.to_string())
}

/// The digest of each of `chosen`, and warnings about what could not be followed.
pub(crate) fn digests(
    analysis: &Analysis,
    all: &Deployments,
    chosen: &[DeploymentId],
    contents: &Contents,
) -> Result<(Vec<String>, Diagnostics)> {
    let paths: ChangedPaths = contents.objects.keys().cloned().collect();
    let input_index = InputIndex::new(all, analysis.rendering, &paths, true)?;
    let digest = |deployment: &Deployment| {
        let (reasons, warnings) = input_index.of(deployment, &[], usize::MAX);
        let triggers =
            ProjectPath::root().resolve_clamped(&format!("{TRIGGERS_DIR}{}", deployment.stack.dir));
        let is_own = |path: &&ProjectPath| {
            path.parent().as_ref() == Some(&triggers) && !path.name().starts_with("ignore")
        };
        let read =
            reasons.iter().filter_map(Reason::file).chain(paths.below(&triggers).iter().filter(is_own));
        let read: BTreeMap<_, _> = read.map(|path| (path, contents.objects.get(path))).collect();
        let settings: BTreeMap<_, _> = deployment
            .settings(&analysis.globals)
            .into_iter()
            .map(|(name, (value, _))| (name, value))
            .collect();
        (hash(serde_json::json!([read, settings]).to_string()), warnings.in_stack(&deployment.stack.dir))
    };
    let (digests, warnings): (Vec<_>, Vec<_>) = chosen.par_iter().map(|&index| digest(&all[index])).unzip();
    Ok((digests, warnings.into_iter().flatten().collect()))
}

/// SHA-256, in hexadecimal.
pub(crate) fn hash(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}
