//! Decides which runs may start, and in what order. These decisions touch no cluster.

use kube::ResourceExt;

use crate::kubernetes::api::now;
use crate::kubernetes::resources::{Phase, Run, RunStatus, Workspace};

/// The queued commands that are still allowed while a rescued state makes the stored one out of date.
const RECOVERY: [&str; 3] = ["state push", "force-unlock", "init"];

/// Puts runs in the order of the queue: by ticket, then the new ones by arrival. Creation times have
/// whole seconds only; within one, the resource version of an untouched object gives the order.
pub(super) fn sort(runs: &mut [Run]) {
    runs.sort_by_cached_key(|run| {
        let version = run.resource_version().and_then(|version| version.parse::<u64>().ok());
        (run.status.phase == Phase::New, run.status.ticket, run.creation_timestamp(), version)
    });
}

/// The status of a new run. Approval is read here once, and then withdrawn from the workspace.
pub(super) fn admit(run: &Run, workspace: &Workspace, ticket: u64) -> RunStatus {
    let approval = run.approval();
    let approved = workspace.annotations().get(&approval.key) == Some(&approval.digest);
    RunStatus { phase: Phase::Queued, ticket, approved, ..RunStatus::default() }
}

/// The reason why a waiting run must never start, if there is one. It is checked until the run starts, since the
/// workspace can change meanwhile.
pub(super) fn refusal(run: &Run, workspace: &Workspace) -> Option<String> {
    let command = run.spec.invocation.command();
    if run.spec.invocation.is_privileged(&workspace.spec.privileged_commands) && !run.status.approved {
        return Some(format!(
            "`{}` is privileged in this workspace, and this run is not approved",
            command.name
        ));
    }
    if let Some(conflict) = run.root_module().and_then(|module| workspace.owner_conflict(&module))
        && !run.takes_over()
    {
        return Some(conflict);
    }
    let stale = !workspace.status.rescued.is_empty() && command.queued && !RECOVERY.contains(&command.name);
    stale.then(|| "a rescued state is newer than the stored one, and must be pushed first".into())
}

/// The status that ends `run` with an error.
pub(super) fn failed(run: &Run, message: impl Into<String>) -> RunStatus {
    RunStatus {
        phase: Phase::Failed,
        message: message.into(),
        finished_at: Some(now()),
        ..run.status.clone()
    }
}

/// The status that ends an operator task which has succeeded.
pub(super) fn completed(run: &Run) -> RunStatus {
    RunStatus { phase: Phase::Completed, exit_code: Some(0), finished_at: Some(now()), ..run.status.clone() }
}

/// Whether the run is in the queue, as opposed to starting at once. An operator task that was cut short keeps its
/// position.
pub(super) fn is_in_queue(run: &Run) -> bool {
    let is_cut_short = run.status.phase == Phase::Running && run.operator_task().is_some();
    (run.status.phase == Phase::Queued || is_cut_short) && run.spec.invocation.command().queued
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kubernetes::command::tests::line;
    use crate::kubernetes::resources::{Input, RunSpec, WorkspaceSpec};

    fn run(name: &str, text: &str) -> Run {
        Run::new(name, RunSpec { invocation: line(text), upload: "abc".into(), ..RunSpec::default() })
    }

    fn guarded(command: &str) -> Workspace {
        Workspace::new("w", WorkspaceSpec { privileged_commands: vec![command.into()], ..Default::default() })
    }

    fn is_refused(mut run: Run, workspace: &Workspace) -> bool {
        run.status = admit(&run, workspace, 1);
        refusal(&run, workspace).is_some()
    }

    #[test]
    fn tickets_come_first_and_then_arrival() {
        let mut runs = [("d", 0, "100"), ("b", 2, "5"), ("c", 0, "99"), ("a", 1, "200")].map(
            |(name, ticket, version)| {
                let mut run = run(name, "tofu apply");
                run.metadata.resource_version = Some(version.into());
                run.status.ticket = ticket;
                run.status.phase = if ticket == 0 { Phase::New } else { Phase::Queued };
                run
            },
        );
        sort(&mut runs);
        assert_eq!(runs.map(|run| run.name_any()), ["a", "b", "c", "d"]);
    }

    #[test]
    fn an_approval_fits_one_run_exactly() {
        let approved = run("a", "tofu plan -out=x");
        let mut workspace = guarded("plan");
        assert!(is_refused(approved.clone(), &workspace));
        let approval = approved.approval();
        workspace.annotations_mut().insert(approval.key, approval.digest);
        assert!(!is_refused(approved.clone(), &workspace));
        let changes: [fn(&mut Run); 7] = [
            |run| run.metadata.name = Some("b".into()),
            |run| run.spec.invocation.args.push("-destroy".into()),
            |run| run.spec.invocation.program = Some("./tofu".into()),
            |run| run.spec.upload.push('0'),
            |run| run.spec.directory.push('x'),
            |run| run.spec.user.push('x'),
            |run| run.spec.input = Input::Pipe,
        ];
        for change in changes {
            let mut other = approved.clone();
            change(&mut other);
            assert!(is_refused(other, &workspace));
        }
    }

    #[test]
    fn a_rescued_state_stops_changes_but_not_recovery() {
        let mut workspace = Workspace::new("w", WorkspaceSpec::default());
        workspace.status.rescued = vec!["secret".into()];
        assert!(is_refused(run("a", "tofu apply"), &workspace));
        assert!(!is_refused(run("a", "tofu state push errored.tfstate"), &workspace));
        assert!(!is_refused(run("a", "tofu plan"), &workspace));
    }
}
