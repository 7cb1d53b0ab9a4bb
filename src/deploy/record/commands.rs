//! The operations on the record that start no Terraform: `status`, `history` and `record seed`.

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use crate::analysis::changes::{self, Analysis, Attempt, Entry, Event, RecordStore, RenderedProject, why};
use crate::analysis::deployments::{Deployment, Deployments, EnvMode};
use crate::analysis::select::Selector;
use crate::base::diagnostic::Diagnostics;
use crate::base::git::Commit;
use crate::base::path::ProjectPath;
use crate::codegen::generate::Abandoned;
use crate::codegen::project::Project;

/// What the record says of one deployment.
#[derive(Serialize)]
pub(crate) struct StatusRow {
    /// The deployment's full name, such as `/apps/web@production`.
    #[serde(skip)]
    pub name: String,
    pub stack: String,
    pub deployment: Option<String>,
    /// One of `applied`, `pending` and `removed`.
    pub status: &'static str,
    /// Why the deployment is pending or removed.
    pub reason: Option<String>,
    /// How the last attempt to apply it ended. The commit, time and actor are those of that attempt.
    pub attempt: Option<Attempt>,
    pub commit: Option<Commit>,
    pub time: Option<String>,
    pub actor: Option<String>,
    /// The state that the last attempt really used.
    pub state: Option<String>,
}

impl StatusRow {
    fn new(
        deployment: &Deployment,
        status: &'static str,
        reason: Option<String>,
        entry: Option<&Entry>,
    ) -> Self {
        Self {
            name: deployment.to_string(),
            stack: deployment.stack.dir.to_string(),
            deployment: deployment.name().map(str::to_owned),
            status,
            reason,
            attempt: entry.map(|entry| entry.attempt),
            commit: entry.map(|entry| entry.commit.clone()),
            time: entry.map(|entry| entry.time.clone()),
            actor: entry.and_then(|entry| entry.actor.clone()),
            state: entry.and_then(|entry| Some(entry.state_seen.as_ref()?.to_string())),
        }
    }
}

/// Returns a row for each selected deployment and each removed one, with warnings about abandoned generated files.
pub(crate) fn status(
    project: &Project,
    selector: &Selector,
) -> Result<(Vec<StatusRow>, Diagnostics), Diagnostics> {
    let rendering = RenderedProject::new(project);
    let analysis = Analysis::new(&rendering);
    let existing = selector.select_existing_in(&analysis)?;
    let record = selector.record_status(&analysis, &existing.all)?;
    let mut rows = Vec::new();
    let reasons = selector.pending_reasons(&analysis, &existing.all, &existing.chosen)?;
    for (deployment, reason) in existing.deployments().zip(reasons) {
        let status = if reason.is_some() { "pending" } else { "applied" };
        let reason = reason.map(|reason| format!("stack {reason}"));
        rows.push(StatusRow::new(deployment, status, reason, record.entry(deployment.id)));
    }
    let orphans: FxHashMap<String, &Entry> =
        record.orphans().into_iter().map(|it| (it.identity.name(), it)).collect();
    for removed in selector.removed_by_record(&analysis, &existing.all)? {
        for old in removed.deployments() {
            let reason = Some(why(removed.reasons_of(old).first()));
            rows.push(StatusRow::new(old, "removed", reason, orphans.get(&old.to_string()).copied()));
        }
    }
    let abandoned = existing.stacks().into_iter().filter_map(|stack| Abandoned::find(project, stack));
    Ok((rows, abandoned.map(|it| it.warning).collect()))
}

/// The applies of the stacks at and below `dir`, newest first. A stack with an id keeps its history when it moves.
pub(crate) fn history(
    project: &Project,
    store: &RecordStore,
    dir: &ProjectPath,
    deployment: Option<&str>,
) -> Result<Vec<Event>, Diagnostics> {
    let ids: FxHashSet<String> =
        project.stacks_within(dir).filter_map(|it| it.id()).map(str::to_ascii_lowercase).collect();
    let mut events = store.history()?;
    events.retain(|event| {
        let is_below = ProjectPath::root().resolve_clamped(&event.stack).is_within(dir);
        let has_moved_here = event.id.as_ref().is_some_and(|id| ids.contains(id));
        (is_below || has_moved_here)
            && deployment.is_none_or(|name| event.deployment.as_deref() == Some(name))
    });
    Ok(events)
}

/// Records the stacks of `commit` as applied, and counts those that had no entry.
pub(crate) fn seed(
    project: &Project,
    selector: &Selector,
    store: &mut RecordStore,
    commit: &Commit,
) -> Result<usize, Diagnostics> {
    let base = selector.since(project, commit)?;
    let then = base.project(project)?;
    let rendering = RenderedProject::new(then);
    changes::seed(store, &Analysis::new(&rendering), &Deployments::new(then, EnvMode::Unknown)?, &base.commit)
}
