//! Checks that a state is the right one, before anything is planned against it.
//!
//! A plan against the wrong state, such as an empty one, would create everything a second time. Each refusal names a
//! way out that holds for this stack alone.

use super::init::{DEFAULT_WORKSPACE, InitResult};
use super::program::program_name;
use super::runner::StackRunner;
use super::state::PulledState;
use crate::analysis::changes::{Entry, MOVE_MARKER, StateSeen};
use crate::analysis::terraform::Module;
use crate::base::diagnostic::{Diagnostic, Result, listing};
use crate::base::files::Files;
use crate::base::git::Snapshot;
use crate::base::path::ProjectPath;
use crate::base::process;
use crate::deploy::client::Failure;
use crate::deploy::operation::targets::{DeployTarget, DeployTargets};
use crate::deploy::review::{Action, RawChanges};

/// The most workspaces whose states are read in search of one that is in use.
const MOST_WORKSPACES_READ: usize = 10;

/// Checks the state of one target against the record, and against the other states of its stack.
pub(in crate::deploy) struct StateGuard<'a> {
    pub runner: &'a StackRunner<'a>,
    pub target: &'a DeployTarget<'a>,
    pub targets: &'a DeployTargets<'a>,
}

/// A number of resources in words, such as `2 resources`.
fn resource_count(resources: usize) -> String {
    format!("{resources} resource{}", if resources == 1 { "" } else { "s" })
}

impl StateGuard<'_> {
    /// A hint that gives the remedy `otherwise`, and then the command that drops `entry` from the record.
    fn hint_with_forget(&self, entry: &Entry, otherwise: &str) -> String {
        format!("{otherwise}; if this is meant, run `terrace record forget {}`", entry.identity.name())
    }

    /// Fails if the stack has an `errored.tfstate`. A plan against the backend's state would create again what only
    /// that file knows of.
    pub fn refuse_errored_state(&self) -> Result<()> {
        let Some(file) = self.runner.errored_state() else { return Ok(()) };
        let program = program_name(&self.runner.program);
        Err(Diagnostic::error(format!(
            "an apply could not save its state, and has left it in {}",
            file.display()
        ))
        .hint(format!("run `{program} state push errored.tfstate` in the stack, and then delete that file")))
    }

    /// Fails if a stack that has no Terraform code was applied with resources, which nothing would manage any more.
    pub fn refuse_lost_code(&self) -> Result<()> {
        let Some(entry) = self.target.entry else { return Ok(()) };
        let had_resources = match &entry.state_seen {
            Some(seen) => seen.resources > 0 || entry.is_unfinished(),
            None => self.code_had_resources(entry),
        };
        if !had_resources {
            return Ok(());
        }
        let error = Diagnostic::error("it has no Terraform code, but was applied with resources");
        Err(error.hint(self.hint_with_forget(
            entry,
            "to destroy them, keep its backend and providers, or remove the whole stack",
        )))
    }

    /// Fails if `state` is a copy that a move has left behind, since another state now manages its resources.
    ///
    /// `own` is the stack's entry in the record.
    pub fn refuse_stale_copy(&self, state: &PulledState, own: Option<&Entry>) -> Result<()> {
        let others =
            self.targets.moved_entries.iter().copied().filter(|entry| Some(*entry) != self.target.entry);
        let mut entries = own.into_iter().chain(others);
        let Some(entry) = entries.find(|entry| entry.stale_copy_at(&state.seen).is_some()) else {
            return Ok(());
        };
        let current = entry.state_seen.as_ref().map(ToString::to_string).unwrap_or_default();
        let error = Diagnostic::error(format!(
            "the state in {} is a stale copy, which a move has left behind",
            state.seen
        ));
        Err(error.note(format!("the state of {} is now in {current}", entry.identity.name())).hint(
            "point the stack there again, or commit a new `.state-moved` file in it to move the state back",
        ))
    }

    /// Fails if `state` is not the state in `entry` or a later version of it, unless nothing can be lost that way.
    pub fn check_against_record(&self, state: &PulledState, entry: Option<&Entry>) -> Result<()> {
        let now = &state.seen;
        let Some(entry) = entry else { return self.refuse_abandoned_state(state) };
        let Some(then) = &entry.state_seen else { return Ok(()) };
        let is_same_state = then.has_same_lineage(now);
        let has_caught_up = |serial: u64| (is_same_state || then.lineage.is_none()) && now.serial >= serial;
        // An empty state in another place is refused below, with both places named.
        let is_empty_elsewhere = !then.is_in_same_place(now) && now.resources == 0 && entry.is_unfinished();
        if !is_empty_elsewhere && entry.unsaved_serial.is_some_and(|serial| !has_caught_up(serial)) {
            let error =
                Diagnostic::error("its last apply could not save the state, and the backend still lacks it");
            return Err(error.hint(
                self.hint_with_forget(entry, "push the errored.tfstate of that apply with `state push`"),
            ));
        }
        // `init -migrate-state` may give a copy a new lineage.
        if now.has_same_resources(then) && !is_same_state && !then.is_in_same_place(now) {
            return Ok(());
        }
        let locations = format!("it was applied with the state in {then}\nit now has the state in {now}");
        if then.is_in_cluster != now.is_in_cluster
            && (then.resources > 0 || entry.is_unfinished())
            && !is_same_state
        {
            let how = if then.is_in_cluster { "with" } else { "without" };
            let error =
                Diagnostic::error(format!("it was applied {how} `--remote`, where it has another state"));
            return Err(error
                .note(locations)
                .hint(self.hint_with_forget(entry, &format!("plan and apply it {how} `--remote`"))));
        }
        let problem = if is_same_state && now.serial < then.serial {
            format!("its state has the serial {}, and so is older than the one last applied", now.serial)
        } else if is_same_state {
            // A destroy or a replacement that stopped half way may have emptied it.
            let is_explained = self.target.is_removed() || entry.is_unfinished();
            if now.resources > 0 || then.resources == 0 || is_explained {
                return Ok(());
            }
            format!("it had {}, and its state is now empty", resource_count(then.resources))
        } else if then.resources > 0 && now.resources == 0 {
            format!("it had {}, and now finds an empty state", resource_count(then.resources))
        } else if then.resources > 0 {
            format!(
                "it had {}, and now finds another state, with another lineage",
                resource_count(then.resources)
            )
        } else if entry.is_unfinished() && !then.is_in_same_place(now) && now.resources == 0 {
            "its last apply did not end, and may have left resources in the state that it had then".to_owned()
        } else {
            return Ok(());
        };
        let error = Diagnostic::error(problem);
        if then.is_in_same_place(now) {
            return Err(error
                .note(format!("the state is in {now}"))
                .hint(self.hint_with_forget(entry, "restore the state")));
        }
        let remedy = "correct the backend or the workspace, or commit a `.state-moved` file in the stack to move the state";
        Err(error.note(locations).hint(self.hint_with_forget(entry, remedy)))
    }

    /// Fails if the stack was applied with resources before it had deployments, and this deployment finds an empty
    /// state.
    fn refuse_abandoned_state(&self, state: &PulledState) -> Result<()> {
        let own = &self.target.identity;
        let is_without_deployment = |entry: &&Entry| {
            own.deployment.is_some()
                && entry.identity.deployment.is_none()
                && self.is_of_same_stack(entry)
                && entry.state_seen.as_ref().is_none_or(|seen| seen.resources > 0 || entry.is_unfinished())
        };
        match self.targets.status.unclaimed().iter().find(is_without_deployment) {
            Some(entry) if state.seen.resources == 0 => {
                let error = Diagnostic::error(
                    "the stack was applied without a deployment, and this one finds an empty state",
                );
                Err(error
                    .hint(self.hint_with_forget(entry, "give one of its deployments the state that it had")))
            }
            _ => Ok(()),
        }
    }

    /// Whether `entry` has the path or the id of the target's stack.
    fn is_of_same_stack(&self, entry: &Entry) -> bool {
        let own = &self.target.identity;
        entry.identity.stack == own.stack || (own.id.is_some() && entry.identity.id == own.id)
    }

    /// Fails if a stack that `record seed` marked as applied finds no state, although it had resources.
    ///
    /// Such an entry does not say what the state held, so this check needs the plan's `changes`.
    pub fn check_unseen_state(&self, state: &PulledState, changes: &RawChanges) -> Result<()> {
        let is_unseen = |entry: &&Entry| entry.state_seen.is_none() && entry.digest.is_some();
        let Some(entry) = self.target.entry.filter(is_unseen).filter(|_| state.is_blank()) else {
            return Ok(());
        };
        let creates = changes.addresses().iter().any(|(_, action)| *action == Action::Create);
        if !(creates || self.target.is_removed()) || !self.code_had_resources(entry) {
            return Ok(());
        }
        let error = Diagnostic::error("the record has it as applied, but it finds no state");
        let remedy = "correct the backend or the workspace, or restore the state";
        Err(error.note(format!("it looks in {}", state.seen)).hint(self.hint_with_forget(entry, remedy)))
    }

    /// Whether the code at the entry's commit may have declared resources. A commit that cannot be read counts as yes.
    fn code_had_resources(&self, entry: &Entry) -> bool {
        let Ok(then) = Snapshot::of_commit(self.runner.session.project.root(), &entry.commit) else {
            return true;
        };
        let module =
            Module::read(&then as &dyn Files, &ProjectPath::root().resolve_clamped(&entry.identity.stack));
        module.is_unit
            || module.code().blocks.iter().any(|block| matches!(&*block.kind, "resource" | "module"))
    }

    /// Whether the record knows nothing of this deployment's state, so that an empty one may be a mistake.
    pub fn is_first_apply(&self) -> bool {
        !self.target.is_removed() && self.target.entry.is_none_or(|entry| entry.state_seen.is_none())
    }

    /// Fails if the deployment would get a new state while the stack has another in use that no deployment names.
    ///
    /// That is most often a mistake in the backend or the workspace. `--confirm-new` skips this check.
    pub fn refuse_new_state(&self, initialised: &InitResult) -> Result<(), Failure> {
        let own = &self.target.identity;
        let is_other_variant =
            |entry: &&Entry| self.is_of_same_stack(entry) && entry.identity.deployment == own.deployment;
        let variants = self.targets.status.unclaimed().iter().filter(is_other_variant);
        let mut in_use: Vec<String> = variants
            .filter_map(|entry| {
                entry.state_seen.as_ref().filter(|seen| seen.resources > 0).map(StateSeen::to_string)
            })
            .collect();
        if let Some(former) = &initialised.former_backend {
            in_use.push(format!("{}, which this checkout has used", former.location));
        }
        let marker = self.target.deployment.stack.dir.child(MOVE_MARKER);
        if self.target.entry.is_none() && self.runner.tree.analysis.rendering.kind(&marker).is_ok() {
            in_use.push(format!("the one that its {MOVE_MARKER} speaks of, which was not found"));
        }
        if in_use.is_empty() {
            in_use.extend(self.unnamed_workspace_in_use(initialised)?);
        }
        if in_use.is_empty() {
            return Ok(());
        }
        let own = PulledState::new(initialised, None).seen;
        let error =
            Diagnostic::error(format!("it would get a new state in {own}, beside one that is in use"));
        Err(error
            .note(listing(&in_use))
            .hint(format!(
                "correct the backend or the workspace; if a new state is meant, pass `--confirm-new {}`",
                self.target.name
            ))
            .into())
    }

    /// Describes a workspace of the backend that may have resources, and that neither a deployment nor the record
    /// names.
    fn unnamed_workspace_in_use(&self, initialised: &InitResult) -> Result<Option<String>, Failure> {
        // In a pod, only the commands that the cluster knows run without special rights.
        if self.runner.session.options.is_remote {
            return Ok(None);
        }
        // Some backends have no workspaces, and say so with an error.
        let mut others = self.runner.list_workspaces().unwrap_or_default();
        let siblings = self.target.tree.selection.all.of(self.target.deployment.stack);
        let mut named: Vec<String> = vec![initialised.workspace.clone()];
        for sibling in siblings.iter().filter(|sibling| sibling.id != self.target.deployment.id) {
            named.push(
                sibling
                    .invocation
                    .workspace
                    .as_ref()
                    .map_or_else(|| DEFAULT_WORKSPACE.to_owned(), ToString::to_string),
            );
        }
        let recorded = self.targets.status.unclaimed().iter().filter(|entry| self.is_of_same_stack(entry));
        named.extend(recorded.filter_map(|entry| entry.identity.workspace.clone()));
        others.retain(|name| !named.contains(name));
        for name in others.iter().take(MOST_WORKSPACES_READ) {
            // A state that cannot be read may well be in use.
            let pulled = self.runner.pull_state(&[("TF_WORKSPACE", name)]);
            process::check_stop()?;
            if pulled.map_or(true, |state| state.is_some_and(|(file, _)| file.objects().next().is_some())) {
                return Ok(Some(format!("the workspace {name:?}, which no deployment names")));
            }
        }
        Ok(others
            .get(MOST_WORKSPACES_READ)
            .map(|name| format!("the workspace {name:?}, which no deployment names")))
    }
}
