//! Selects removed stacks: those that a change removes, and those that the record has and the project does not.
//!
//! A stack that has only moved is left out, and one whose state may not be its own needs the user's consent.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::selector::sparse_index;
use super::{Selection, Selector};
use crate::analysis::changes::{
    self, Analysis, Base, Changed, Reason, RecordStatus, Removal, RemovalKind, RenderedProject,
};
use crate::analysis::deployments::{Deployment, DeploymentId, Deployments, EnvMode, split_full_name};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, listing};
use crate::base::files::{Files, Memo};
use crate::base::git::{Commit, Repository, Snapshot};
use crate::base::path::ProjectPath;
use crate::codegen::project::{Project, Stack};

/// A stack that is gone, and whose state belongs to `successor`.
pub(crate) struct MovedStack {
    pub name: String,
    pub successor: String,
}

/// The working tree, as removals are checked against it.
struct WorkingTreeView<'a> {
    project: &'a Project,
    /// The project's files after `generate`, if the command has rendered them.
    files: Option<&'a dyn Files>,
    /// The record, if the command uses it.
    record: Option<&'a RecordStatus>,
}

/// Whether one of `entries` names `deployment`.
///
/// An entry is a directory, relative to `here`, with all below it. The root and `DIR@DEPLOYMENT` name that one stack
/// only.
pub(crate) fn names_deployment(entries: &[String], here: &ProjectPath, deployment: &Deployment) -> bool {
    entries.iter().any(|entry| {
        let (stack, name) = split_full_name(entry);
        // Otherwise an `@` is part of the directory's name.
        let names_this_deployment = name.is_some() && name == deployment.name();
        let Some(dir) = here.resolve(if names_this_deployment { stack } else { entry }) else { return false };
        // The whole project is too much to confirm by accident.
        let is_exact = dir.is_root() || names_this_deployment;
        !entry.is_empty()
            && if is_exact { deployment.stack.dir == dir } else { deployment.stack.dir.is_within(&dir) }
    })
}

impl Selector {
    /// Selects, in the project of the base, the deployments that `project` has removed and not just moved.
    pub fn deleted<'p>(&'p self, project: &'p Project) -> Result<Selection<'p>, Diagnostics> {
        let Some(base) = self.base_that_may_have_more(project)? else {
            return Ok(Selection::new(Deployments::plain(project), Vec::new()));
        };
        self.removed_since(
            base,
            &WorkingTreeView { project, files: None, record: None },
            &|_| true,
            RemovalFilter::Criteria,
        )
    }

    /// Like [`Self::deleted`], for `plan`, which also has the record. `all` are the deployments of the working tree.
    pub fn deleted_in<'p>(
        &'p self,
        analysis: &Analysis<'p>,
        all: &Deployments,
    ) -> Result<Selection<'p>, Diagnostics> {
        let Some(base) = self.base_that_may_have_more(analysis.project)? else {
            return Ok(Selection::new(Deployments::plain(analysis.project), Vec::new()));
        };
        self.removed_since(base, &self.working_tree_view(analysis, all)?, &|_| true, RemovalFilter::Criteria)
    }

    /// Selects the deployments that the record has and the working tree does not.
    ///
    /// There is one selection for each commit that any of them was last applied at, in the project of that commit.
    pub fn removed_by_record<'p>(
        &'p self,
        analysis: &Analysis,
        all: &Deployments,
    ) -> Result<Vec<Selection<'p>>, Diagnostics> {
        let mut by_commit = BTreeMap::<&Commit, FxHashSet<String>>::new();
        let mut seen = FxHashSet::default();
        let mut orphans = self.record_status(analysis, all)?.orphans();
        // Only a download can tell whether a remote stack still has a unit.
        orphans.retain(|entry| {
            !all.project.may_generate(&ProjectPath::root().resolve_clamped(&entry.identity.stack))
        });
        // Of the entries for several variants of one deployment, the latest has the code.
        orphans.sort_by(|one, other| other.time.cmp(&one.time));
        for entry in orphans.into_iter().filter(|entry| seen.insert(entry.identity.name())) {
            by_commit.entry(&entry.commit).or_default().insert(entry.identity.name());
        }
        let removed = self.removed_in(analysis, all, &by_commit, RemovalFilter::Criteria)?;
        for ((commit, names), selection) in by_commit.iter().zip(&removed) {
            let then: FxHashSet<String> = selection.all.iter().map(ToString::to_string).collect();
            let mut without_code: Vec<_> = names.difference(&then).collect();
            without_code.sort_unstable();
            if !without_code.is_empty() {
                let message = format!(
                    "the record has stacks that are gone, and whose code {} lacks too",
                    commit.short()
                );
                let warning = Diagnostic::warning(message).note(listing(&without_code));
                (self.warn)(warning.hint("destroy them by hand, and run `terrace record forget`").into());
            }
        }
        Ok(removed)
    }

    /// The selection of existing stacks, and the selections of [`Self::removed_by_record`].
    pub fn select_with_removed<'p>(
        &'p self,
        project: &'p Project,
    ) -> Result<(Selection<'p>, Vec<Selection<'p>>), Diagnostics> {
        let rendering = RenderedProject::new(project);
        let analysis = Analysis::new(&rendering);
        let existing = self.select_existing_with(project, Some(&analysis))?;
        let removed = self.removed_by_record(&analysis, &existing.all)?;
        Ok((existing, removed))
    }

    /// For each commit in `names`, selects those of its named deployments that are removed, whatever the criteria say.
    pub fn removed_at<'p>(
        &'p self,
        analysis: &Analysis,
        all: &Deployments,
        names: &BTreeMap<&Commit, FxHashSet<String>>,
    ) -> Result<Vec<Selection<'p>>, Diagnostics> {
        self.removed_in(analysis, all, names, RemovalFilter::None)
    }

    /// Compares the working tree with `commit`, which holds the code of a removed stack.
    pub fn since(&self, project: &Project, commit: &Commit) -> Result<Base> {
        let repository = Repository::open(project.root());
        let status = self.tree.status()?;
        let Some((commit, head)) = repository.resolve(&commit.to_string()).zip(repository.resolve("HEAD"))
        else {
            let message =
                format!("git does not have the commit {commit}, which has the code of a removed stack");
            return Err(Diagnostic::error(message).hint("check out with the whole history"));
        };
        Base::new(&repository, commit, head, [&status.uncommitted[..], &status.untracked].concat())
    }

    /// The base, if a file has changed that could remove a stack.
    fn base_that_may_have_more(&self, project: &Project) -> Result<Option<&Base>, Diagnostics> {
        project.duplicate_ids().or_ok(())?;
        let may_remove = |base: &&Base| {
            base.paths.iter().any(|path| project.is_configuration(path) || project.has_asked_for(path))
        };
        Ok(self.base(project)?.filter(may_remove))
    }

    /// The working tree with its rendered files and the record, which this fetches if no earlier call has.
    fn working_tree_view<'a>(
        &'a self,
        analysis: &'a Analysis,
        all: &Deployments,
    ) -> Result<WorkingTreeView<'a>, Diagnostics> {
        Ok(WorkingTreeView {
            project: analysis.project,
            files: Some(analysis.rendering),
            record: Some(self.record_status(analysis, all)?),
        })
    }

    /// One selection of removed deployments for each commit in `names`. The commits of the first call are kept, so
    /// later calls must give the same.
    fn removed_in<'p>(
        &'p self,
        analysis: &Analysis,
        all: &Deployments,
        names: &BTreeMap<&Commit, FxHashSet<String>>,
        filter: RemovalFilter,
    ) -> Result<Vec<Selection<'p>>, Diagnostics> {
        let bases =
            self.applied.get_or_init(|| names.keys().map(|commit| self.since(all.project, commit)).collect());
        let present = self.working_tree_view(analysis, all)?;
        let bases = bases.as_ref().map_err(Diagnostic::clone)?.iter();
        let removed = |(base, names): (&'p Base, &FxHashSet<String>)| {
            self.removed_since(base, &present, &|old| names.contains(&old.to_string()), filter)
        };
        bases.zip(names.values()).map(removed).collect()
    }

    /// Selects the deployments that `base` has, that the working tree does not, and that pass `is_wanted` and `filter`.
    fn removed_since<'p>(
        &self,
        base: &'p Base,
        present: &WorkingTreeView,
        is_wanted: &dyn Fn(&Deployment) -> bool,
        filter: RemovalFilter,
    ) -> Result<Selection<'p>, Diagnostics> {
        let project = present.project;
        // The stacks that a sparse checkout leaves out exist too.
        let complete_project =
            sparse_index(project)?.map(|index| project.reload(Arc::new(index))).transpose()?;
        let files = present.files.filter(|_| complete_project.is_none());
        let now = Deployments::new(complete_project.as_ref().unwrap_or(project), EnvMode::Present)?;
        let before = Deployments::new(base.project(project)?, EnvMode::Present)?;
        self.criteria.tags.refuse_near_misses(&[now.project, before.project])?;
        let applied_at = present.record.map(applied_commits).unwrap_or_default();
        let coexisted = |removed: &Stack, dir: &ProjectPath| {
            let mut commits = applied_at.get(dir.as_str()).into_iter().flatten();
            commits.any(|commit| {
                Repository::open(project.root()).has_file(commit, removed.span.file().relative())
            })
        };
        let mut removals = changes::removals(&before, &now, files, &base.paths, &coexisted);
        let candidates = if filter == RemovalFilter::Criteria {
            self.candidates(&before)?
        } else {
            before.ids().collect()
        };
        removals.retain(|removal| {
            candidates.binary_search(&removal.deployment).is_ok()
                && (removal.is_whole_stack || self.criteria.by_deployment)
                && is_wanted(&before[removal.deployment])
        });
        if present.record.is_some() {
            removals = self.in_this_history(project, base, &before, removals)?;
        }
        let mut selection = Selection::new(before, Vec::new());
        selection.base = Some(base.commit.clone());
        self.overrule_state_reads(&mut selection);
        self.choose_safe_removals(&mut selection, removals)?;
        Ok(selection)
    }

    /// Whether `--confirm-deleted` names `old`.
    fn is_confirmed(&self, old: &Deployment) -> bool {
        self.criteria
            .consent
            .as_ref()
            .is_some_and(|it| names_deployment(&it.confirmed, &self.criteria.dir, old))
    }

    /// Whether `--keep-deleted` names `old`.
    fn is_kept(&self, old: &Deployment) -> bool {
        self.criteria.consent.as_ref().is_some_and(|it| names_deployment(&it.kept, &self.criteria.dir, old))
    }

    /// The `removals` that this checkout's own history has made, or that the user has named.
    ///
    /// A branch that is merely behind the applied commit removes nothing.
    fn in_this_history(
        &self,
        project: &Project,
        base: &Base,
        before: &Deployments,
        mut removals: Vec<Removal>,
    ) -> Result<Vec<Removal>> {
        let repository = Repository::open(project.root());
        let Some(head) = repository.resolve("HEAD").filter(|_| !removals.is_empty()) else {
            return Ok(removals);
        };
        let fork = repository.merge_base(&base.commit, &head);
        if fork.as_ref() == Some(&base.commit) {
            return Ok(removals);
        }
        let names_at = Memo::<String, Arc<FxHashSet<String>>>::default();
        let has = |commit: &Commit, old: &Deployment| {
            let names = names_at
                .get(commit.to_string(), || Arc::new(deployment_names(project, commit).unwrap_or_default()));
            names.contains(&old.to_string())
        };
        let mut elsewhere = Vec::new();
        removals.retain(|removal| {
            let old = &before[removal.deployment];
            // After a squash or a rebase, the applied commit is not in the history, but the stack is.
            let later = || repository.commits_before_changes(&head, &base.commit, &removal.cause);
            let is_removed_here = fork.iter().chain([&head]).any(|commit| has(commit, old))
                || later().iter().any(|commit| has(commit, old));
            let counts_as_removed = is_removed_here || self.is_confirmed(old) || self.is_kept(old);
            if !counts_as_removed {
                elsewhere.push(old.to_string());
            }
            counts_as_removed
        });
        if elsewhere.is_empty() {
            return Ok(removals);
        }
        if repository.is_shallow() && self.criteria.consent.is_some() {
            let error = Diagnostic::error("a shallow clone cannot tell whether these stacks were removed");
            return Err(error.note(listing(&elsewhere)).hint("check out with the whole history"));
        }
        let message = format!(
            "stacks that were applied at {} are left alone: this checkout has never had them",
            base.commit.short()
        );
        let hint =
            "merge the branch that has them; if it was abandoned, `--confirm-deleted STACK` destroys one";
        (self.warn)(Diagnostic::warning(message).note(listing(&elsewhere)).hint(hint).into());
        Ok(removals)
    }

    /// Puts in `selection` the `removals` that may be acted on.
    ///
    /// An unclear one is an error unless the user has confirmed it. A command that only lists gets a warning instead.
    fn choose_safe_removals(
        &self,
        selection: &mut Selection,
        removals: Vec<Removal>,
    ) -> Result<(), Diagnostics> {
        let mut cleared = Changed::new();
        let mut warnings = Diagnostics::default();
        let mut errors = Diagnostics::default();
        for Removal { deployment, cause, kind, .. } in removals {
            let old = &selection.all[deployment];
            if self.is_kept(old) {
                selection.kept.push(old.to_string());
                continue;
            }
            match kind {
                RemovalKind::Moved { successor, .. } => {
                    warnings.push(Diagnostic::warning(format!(
                        "{old} is left out: its state now belongs to {successor}"
                    )));
                    selection.moved.push(MovedStack { name: old.to_string(), successor });
                    continue;
                }
                RemovalKind::Unclear(reason) if self.criteria.consent.is_none() => {
                    warnings
                        .push(Diagnostic::warning(format!("{old} may not be safe to destroy")).note(reason));
                }
                RemovalKind::Unclear(reason) if !self.is_confirmed(old) => {
                    let error = Diagnostic::error(format!(
                        "cannot tell that the state of {old} is its own to destroy"
                    ));
                    errors.push(error.note(reason).hint(format!(
                        "pass `--confirm-deleted {old}` to go on with it, or `--keep-deleted {old}` to leave it out"
                    )));
                }
                RemovalKind::Unclear(_) | RemovalKind::Gone => {}
            }
            cleared.push((deployment, vec![Reason::Deleted(cause)]));
        }
        selection.chosen = cleared.iter().map(|(id, _)| *id).collect();
        selection.reasons = cleared.into_iter().collect();
        (self.warn)(warnings);
        errors.or_ok(())
    }
}

/// Whether the criteria narrow the removals.
#[derive(Clone, Copy, PartialEq, Eq)]
enum RemovalFilter {
    Criteria,
    None,
}

/// The commits that each existing stack has been applied at, by its present directory.
fn applied_commits(record: &RecordStatus) -> FxHashMap<&str, Vec<&Commit>> {
    let mut commits: FxHashMap<&str, Vec<&Commit>> = FxHashMap::default();
    for (index, identity) in record.identities.iter().enumerate() {
        if let Some(entry) = record.entry(DeploymentId::new(index)).filter(|entry| entry.digest.is_some()) {
            commits.entry(&identity.stack).or_default().push(&entry.commit);
        }
    }
    commits
}

/// The full names of all deployments in `commit`, or `None` if its project cannot be loaded.
fn deployment_names(now: &Project, commit: &Commit) -> Option<FxHashSet<String>> {
    let project = now.reload(Arc::new(Snapshot::of_commit(now.root(), commit).ok()?)).ok()?;
    Some(Deployments::new(&project, EnvMode::Unknown).ok()?.iter().map(ToString::to_string).collect())
}
