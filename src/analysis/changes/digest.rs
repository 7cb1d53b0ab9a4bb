//! Works out a deployment's digest: one hash of all that it reads, which is the same in every checkout of the same
//! code.

use std::collections::BTreeMap;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::input_index::InputIndex;
use super::trigger::TRIGGERS_DIR;
use super::{Analysis, ChangedPaths, Reason, WorkingTree};
use crate::analysis::deployments::{Deployment, DeploymentId, Deployments};
use crate::analysis::terraform::{LOCK_FILE, is_terraform_file};
use crate::base::diagnostic::{Diagnostics, Result};
use crate::base::files::{EntryKind, Files, Memo};
use crate::base::git::{Commit, Snapshot};
use crate::base::hash::sha256_hex;
use crate::base::path::ProjectPath;

/// The start of the name of each file of a review.
pub(crate) const REVIEW_STEM: &str = "terrace-review";

/// A hash of each file that a digest may cover: those that git tracks or does not ignore, and all Terraform files of
/// the stacks.
pub(crate) struct Contents {
    /// Git's name for the content of each file.
    objects: FxHashMap<ProjectPath, String>,
    /// A cache of the bcrypt hashes of ignored files and flags, by the SHA-256 of their content.
    pub(super) slow_hashes: Memo<String, String>,
}

/// Whether planning or applying writes the file at `path`, so that it is no input.
pub(crate) fn is_by_product(path: &ProjectPath) -> bool {
    let name = path.name();
    matches!(name, LOCK_FILE | "crash.log")
        || name.starts_with(REVIEW_STEM)
        || [".tfstate", ".tfstate.backup", ".tfstate.lock.info"].iter().any(|ending| name.ends_with(ending))
        || path.names().any(|dir| matches!(dir, ".terraform" | ".terragrunt-cache"))
}

impl Contents {
    /// The files of `commit`, whose project `analysis` is of.
    pub fn of_commit(analysis: &Analysis, commit: &Commit) -> Result<Self> {
        Ok(Self::of_snapshot(&Snapshot::of_commit(analysis.project.root(), commit)?)
            .with_ignored_code(analysis))
    }

    /// The files of git's index with the changes of the working tree, except the changes at or below `left_out`.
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

    /// Git's name for the content at `path`, or `None` if the file is not covered.
    pub(super) fn object_name(&self, path: &ProjectPath) -> Option<&str> {
        self.objects.get(path).map(String::as_str)
    }

    /// The files of `snapshot` without the by-products. Lock files stay, as git has them.
    fn of_snapshot(snapshot: &Snapshot) -> Self {
        let kept = snapshot.objects().filter(|(path, _)| path.name() == LOCK_FILE || !is_by_product(path));
        Self {
            objects: kept.map(|(path, name)| (path, name.to_owned())).collect(),
            slow_hashes: Memo::default(),
        }
    }

    /// Adds the stacks' Terraform files that git ignores, as it may generated code. Terraform loads them all the same.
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

/// Git's name for the content at `path`, or `None` if nothing is there.
fn object_name(files: &dyn Files, path: &ProjectPath) -> Option<String> {
    let bytes = match files.link_target(path).ok()? {
        Some(target) => target.to_string_lossy().into_owned().into_bytes(),
        None if files.kind(path).ok()? != EntryKind::File => return Some("a changed submodule".into()),
        None => files.read(path, usize::MAX).ok()?,
    };
    Some(git2::Oid::hash_object(git2::ObjectType::Blob, &bytes).ok()?.to_string())
}

/// The digest of each of `chosen`, and warnings about the inputs that could not be followed.
///
/// A digest covers the path and content of each file that the deployment reads, its stack's triggers other than those
/// of `--ignore-change`, and its settings.
pub(crate) fn digests(
    analysis: &Analysis,
    all: &Deployments,
    chosen: &[DeploymentId],
    contents: &Contents,
) -> Result<(Vec<String>, Diagnostics)> {
    let paths: ChangedPaths = contents.objects.keys().cloned().collect();
    let input_index = InputIndex::new(all, analysis.rendering, &analysis.reader, &paths, true)?;
    let digest = |deployment: &Deployment| {
        let (reasons, warnings) = input_index.of(deployment, &[], usize::MAX);
        let triggers =
            ProjectPath::root().resolve_clamped(&format!("{TRIGGERS_DIR}{}", deployment.stack.dir));
        let is_own_trigger = |path: &&ProjectPath| {
            path.parent().as_ref() == Some(&triggers) && !path.name().starts_with("ignore")
        };
        let read = reasons
            .iter()
            .filter_map(Reason::file)
            .chain(paths.below(&triggers).iter().filter(is_own_trigger));
        let read: BTreeMap<_, _> = read.map(|path| (path, contents.objects.get(path))).collect();
        let settings: BTreeMap<_, _> = deployment
            .settings(&analysis.globals)
            .into_iter()
            .map(|(name, (value, _))| (name, value))
            .collect();
        (
            sha256_hex(serde_json::json!([read, settings]).to_string()),
            warnings.in_stack(&deployment.stack.dir),
        )
    };
    let (digests, warnings): (Vec<_>, Vec<_>) = chosen.par_iter().map(|&index| digest(&all[index])).unzip();
    Ok((digests, warnings.into_iter().flatten().collect()))
}
