//! One hash of all that a deployment reads, which is the same in every checkout of the same code.

use std::collections::BTreeMap;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use sha2::{Digest, Sha256};

use super::footprint::Footprints;
use super::trigger::TRIGGERS_DIR;
use super::{ChangedPaths, Reason, WorkingTree};
use crate::deployments::{Deployment, DeploymentId, Deployments};
use crate::diagnostic::{Diagnostics, Result};
use crate::files::{EntryKind, Files};
use crate::generate::Plan;
use crate::git::{Commit, Snapshot};
use crate::globals::Globals;
use crate::path::ProjectPath;
use crate::project::Project;
use crate::terraform::{LOCK_FILE, is_terraform_file};

/// How the files of a review start.
pub(crate) const REVIEW_STEM: &str = "terrace-review";

/// The files that git knows or does not ignore, each with git's name for its content.
pub(crate) struct Contents(FxHashMap<ProjectPath, String>);

/// Whether planning and applying write such a file themselves.
pub(crate) fn is_by_product(path: &ProjectPath) -> bool {
    let name = path.name();
    matches!(name, LOCK_FILE | "crash.log")
        || name.starts_with(REVIEW_STEM)
        || [".tfstate", ".tfstate.backup", ".tfstate.lock.info"].iter().any(|ending| name.ends_with(ending))
        || path.names().any(|dir| matches!(dir, ".terraform" | ".terragrunt-cache"))
}

impl Contents {
    pub fn of_commit(project: &Project, commit: &Commit) -> Result<Self> {
        Ok(Self::of_snapshot(&Snapshot::of_commit(project.root(), commit)?))
    }

    /// What is below `left_out` does not count.
    pub fn of_working_tree(project: &Project, tree: &WorkingTree, left_out: &[ProjectPath]) -> Result<Self> {
        let (mut contents, status) =
            (Self::of_snapshot(&Snapshot::of_index(project.root())?), tree.status()?);
        let local = status.uncommitted.iter().chain(&status.untracked);
        // A lock file counts as git has it, since `init` may add to it.
        for path in
            local.filter(|path| !is_by_product(path) && !left_out.iter().any(|dir| path.is_within(dir)))
        {
            match object_name(&**project.files(), path) {
                Some(name) => contents.0.insert(path.clone(), name),
                None => contents.0.remove(path),
            };
        }
        Ok(contents)
    }

    fn of_snapshot(snapshot: &Snapshot) -> Self {
        let kept = snapshot.objects().filter(|(path, _)| path.name() == LOCK_FILE || !is_by_product(path));
        Self(kept.map(|(path, name)| (path, name.to_owned())).collect())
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
    all: &Deployments,
    chosen: &[DeploymentId],
    mut contents: Contents,
) -> Result<(Vec<String>, Diagnostics)> {
    let project = all.project;
    let files = Plan::new(project, &ProjectPath::root()).overlay(project);
    // Terraform loads these although git ignores them, as it may generated code.
    for stack in project.stacks() {
        let code = files
            .list(&stack.dir)
            .unwrap_or_default()
            .into_iter()
            .filter(|entry| is_terraform_file(&entry.name));
        for path in code.map(|entry| stack.dir.child(&entry.name)) {
            if !contents.0.contains_key(&path) {
                contents.0.extend(object_name(&files, &path).map(|name| (path, name)));
            }
        }
    }
    let paths: ChangedPaths = contents.0.keys().cloned().collect();
    let (footprints, globals) = (Footprints::new(all, &files, &paths, true)?, Globals::new(project));
    let digest = |deployment: &Deployment| {
        let (reasons, warnings) = footprints.of(deployment, &[], usize::MAX);
        let triggers =
            ProjectPath::root().resolve_clamped(&format!("{TRIGGERS_DIR}{}", deployment.stack.dir));
        let is_own = |path: &&ProjectPath| {
            path.parent().as_ref() == Some(&triggers) && !path.name().starts_with("ignore")
        };
        let read =
            reasons.iter().filter_map(Reason::file).chain(paths.below(&triggers).iter().filter(is_own));
        let read: BTreeMap<_, _> = read.map(|path| (path, contents.0.get(path))).collect();
        let settings: BTreeMap<_, _> =
            deployment.settings(&globals).into_iter().map(|(name, (value, _))| (name, value)).collect();
        (hash(serde_json::json!([read, settings]).to_string()), warnings.in_stack(&deployment.stack.dir))
    };
    let (digests, warnings): (Vec<_>, Vec<_>) = chosen.par_iter().map(|&index| digest(&all[index])).unzip();
    Ok((digests, warnings.into_iter().flatten().collect()))
}

/// SHA-256, in hexadecimal.
pub(crate) fn hash(bytes: impl AsRef<[u8]>) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}
