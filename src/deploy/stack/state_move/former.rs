//! Finds the stacks that have an approved move, and the commit whose code can still reach the old state of each.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::analysis::changes::{Entry, MOVE_MARKER, is_approved_move, moved_from};
use crate::analysis::deployments::{Deployment, DeploymentId, Deployments, EnvMode};
use crate::analysis::select::Selection;
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::base::files::Files;
use crate::base::git::{Commit, Repository, Snapshot};
use crate::base::path::ProjectPath;
use crate::deploy::operation::session::Session;
use crate::deploy::operation::targets::SourceTree;
use crate::deploy::run::Checkout;

/// A deployment as it was before its move.
pub(in crate::deploy) struct FormerDeployment<'a> {
    pub tree: &'a SourceTree<'a>,
    pub deployment: DeploymentId,
}

/// The stacks that have moved since one commit, and a copy of that commit.
pub(in crate::deploy) struct MovedSince {
    pub commit: Commit,
    pub checkout: Checkout,
    moves: Vec<ApprovedMove>,
}

/// One deployment whose `.state-moved` file approves a move.
struct ApprovedMove {
    /// The deployment in the working tree.
    id: DeploymentId,
    new_dir: ProjectPath,
    old_dir: ProjectPath,
    /// The name of the deployment before the move.
    old_name: Option<String>,
}

/// Finds the approved moves, and checks out each commit that has the old code of one.
///
/// `existing` are the selected deployments of the working tree, each with its entry in the record.
pub(in crate::deploy) fn approved_moves(
    session: &Session,
    existing: &[(&Deployment, Option<&Entry>)],
) -> Result<Vec<MovedSince>, Diagnostics> {
    let project = session.project;
    let repository = Repository::open(project.root());
    let files = project.listed_files();
    let mut by_commit = BTreeMap::<Commit, Vec<ApprovedMove>>::new();
    for &(deployment, entry) in existing {
        let dir = &deployment.stack.dir;
        if files.kind(&dir.child(MOVE_MARKER)).is_err() {
            continue;
        }
        // What terrace has never applied had its old place until the marker came.
        let before_marker = || match repository.last_change(&session.head, &dir.child(MOVE_MARKER)) {
            Some(marked) => repository.resolve(&format!("{marked}^")),
            None => Some(session.head.clone()),
        };
        let Some(commit) = entry.map(|entry| entry.commit.clone()).or_else(before_marker) else { continue };
        let recorded_dir = entry.map(|entry| ProjectPath::root().resolve_clamped(&entry.identity.stack));
        by_commit.entry(commit).or_default().push(ApprovedMove {
            id: deployment.id,
            new_dir: dir.clone(),
            old_dir: recorded_dir.or_else(|| moved_from(files, dir).pop()).unwrap_or_else(|| dir.clone()),
            old_name: entry.map_or(deployment.name().map(str::to_owned), |it| it.identity.deployment.clone()),
        });
    }
    let mut found = Vec::new();
    for (commit, mut moves) in by_commit {
        let then = Snapshot::of_commit(project.root(), &commit)?;
        moves.retain(|it| {
            then.kind(&it.old_dir).is_ok() && is_approved_move(&then, &it.old_dir, files, &it.new_dir)
        });
        if moves.is_empty() {
            continue;
        }
        let old = project.reload(Arc::new(then))?;
        let checkout =
            Checkout::new(&Selection::new(Deployments::new(&old, EnvMode::Unknown)?, Vec::new()), &commit)?;
        for ApprovedMove { old_dir, new_dir, .. } in &moves {
            let cannot = |cause| Diagnostic::io("prepare", format!("the old code of {new_dir}"), &cause);
            checkout.link_files_outside_git(project.root(), new_dir, old_dir).map_err(cannot)?;
            // A root module of a flat repository was no stack.
            if old.stack_at(old_dir.as_str()).is_none() {
                std::fs::write(old_dir.child("terrace-moved.tm.hcl").to_host(&checkout.dir), "stack {}\n")
                    .map_err(cannot)?;
            }
        }
        found.push(MovedSince { commit, checkout, moves });
    }
    Ok(found)
}

impl MovedSince {
    /// For each moved deployment of the working tree, what it was in `tree`, which is the checkout of the commit.
    pub fn formers<'a>(
        &self,
        tree: &'a SourceTree<'a>,
    ) -> impl Iterator<Item = (DeploymentId, FormerDeployment<'a>)> {
        self.moves.iter().filter_map(move |moved| {
            let stack = tree.project().stack_at(moved.old_dir.as_str())?;
            let [old] = tree.selection.all.counterparts(stack, moved.old_name.as_deref()) else {
                return None;
            };
            Some((moved.id, FormerDeployment { tree, deployment: old.id }))
        })
    }
}
