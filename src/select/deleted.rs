//! `--deleted`: the stacks that a change removes, as far as it is safe to act on them.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::selector::sparse_index;
use super::{Selection, Selector};
use crate::changes::{self, Base, Changed, Fate, Reason, Removal};
use crate::deployments::{Deployment, DeploymentId, Deployments, Outside};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::git::{Commit, Repository};
use crate::path::ProjectPath;
use crate::project::{Project, Stack};

impl Selector {
    /// What the base has and `project` does not, but for what has only moved.
    pub fn deleted<'p>(&'p self, project: &'p Project) -> Result<Selection<'p>, Diagnostics> {
        project.duplicate_ids().or_ok(())?;
        let may_remove = |base: &&Base| {
            base.paths.iter().any(|path| project.is_configuration(path) || project.has_asked_for(path))
        };
        match self.base(project)?.filter(may_remove) {
            Some(base) => self.removed_since(base, project, &|_| true),
            None => Ok(Selection::new(Deployments::plain(project), Vec::new())),
        }
    }

    /// What the record has and the working tree does not, each in the project of the commit that was applied last.
    pub fn removed_by_record<'p>(&'p self, all: &Deployments<'p>) -> Result<Vec<Selection<'p>>, Diagnostics> {
        let orphans = self.standing(all)?.orphans();
        let commits: BTreeSet<_> = orphans.iter().map(|entry| &entry.commit).collect();
        let bases = self
            .applied
            .get_or_init(|| commits.into_iter().map(|commit| self.since(all.project, commit)).collect());
        let removed = |base: &'p Base| {
            let own: Vec<_> = orphans
                .iter()
                .filter(|entry| entry.commit == base.commit)
                .map(|entry| entry.identity.name())
                .collect();
            self.removed_since(base, all.project, &|old| own.contains(&old.to_string()))
        };
        bases.as_ref().map_err(Diagnostic::clone)?.iter().map(removed).collect()
    }

    /// `commit` as a base for the working tree.
    pub fn since(&self, project: &Project, commit: &Commit) -> Result<Base, Diagnostic> {
        let (repository, status) = (Repository::open(project.root()), self.tree.status()?);
        let missing = || {
            Diagnostic::error(format!(
                "git does not have the commit {commit}, which has the code of a removed stack"
            ))
        };
        let [commit, head] = [&commit.to_string(), "HEAD"].map(|name| repository.resolve(name));
        let (commit, head) =
            commit.zip(head).ok_or_else(|| missing().hint("check out with the whole history"))?;
        Base::new(&repository, commit, head, [&status.uncommitted[..], &status.untracked].concat())
    }

    /// Those of the deployments that `base` has, `project` does not, and the caller `wants`.
    pub fn removed_since<'p>(
        &self,
        base: &'p Base,
        project: &Project,
        wants: &dyn Fn(&Deployment) -> bool,
    ) -> Result<Selection<'p>, Diagnostics> {
        // The stacks that a sparse checkout leaves out are living too.
        let whole = sparse_index(project)?.map(|index| project.reload(Arc::new(index))).transpose()?;
        let now = Deployments::new(whole.as_ref().unwrap_or(project), Outside::Present)?;
        let before = Deployments::new(base.project(project)?, Outside::Present)?;
        self.criteria.tags.refuse_near_misses(&[now.project, before.project])?;
        let (standing, root) = (self.known_standing(), project.root());
        let lived_beside = |removed: &Stack, dir: &ProjectPath| {
            // By what the stack is known, since it may have moved itself.
            let entries = standing.into_iter().flat_map(|standing| {
                let own = standing.identities.iter().enumerate().filter(|(_, it)| it.stack == dir.as_str());
                own.filter_map(|(index, _)| standing.entry(DeploymentId::new(index)))
            });
            let mut applied = entries.filter(|entry| entry.digest.is_some());
            applied
                .any(|entry| Repository::open(root).has_file(&entry.commit, removed.span.file().relative()))
        };
        let (candidates, mut removals) =
            (self.candidates(&before)?, changes::removals(&before, &now, &base.paths, &lived_beside));
        removals.retain(|removal| {
            candidates.binary_search(&removal.deployment).is_ok()
                && (removal.is_whole_stack || self.criteria.by_deployment)
                && wants(&before[removal.deployment])
        });
        let is_moved = |removal: &&Removal| matches!(removal.fate, Fate::Moved(_));
        let moved =
            removals.iter().filter(is_moved).map(|removal| before[removal.deployment].to_string()).collect();
        let cleared = self.cleared(&before, removals)?;
        let mut selection = Selection::of_changes(before, cleared);
        (selection.base, selection.moved) = (Some(base.commit.clone()), moved);
        self.overrule_state_reads(&mut selection);
        Ok(selection)
    }

    /// Those of `removals` that may be acted on. One that is in doubt needs the user's word, or is an error.
    fn cleared(&self, before: &Deployments, removals: Vec<Removal>) -> Result<Changed, Diagnostics> {
        let (mut cleared, mut warnings, mut errors) =
            (Changed::new(), Diagnostics::default(), Diagnostics::default());
        for Removal { deployment, cause, fate, .. } in removals {
            let old = &before[deployment];
            let is_in = |entries: &[String]| {
                entries.iter().any(|entry| {
                    let (dir, name) = entry
                        .rsplit_once('@')
                        .filter(|(_, name)| Some(*name) == old.name())
                        .unwrap_or((entry, ""));
                    // The whole project is too much to confirm by accident.
                    let is_own = |dir: ProjectPath| {
                        if dir.is_root() || !name.is_empty() {
                            old.stack.dir == dir
                        } else {
                            old.stack.dir.is_within(&dir)
                        }
                    };
                    !entry.is_empty() && self.criteria.dir.resolve(dir).is_some_and(is_own)
                })
            };
            match (fate, &self.criteria.consent) {
                (_, Some(consent)) if is_in(&consent.kept) => continue,
                (Fate::Moved(heir), _) => {
                    warnings.push(Diagnostic::warning(format!(
                        "{old} is left out: its state now belongs to {heir}"
                    )));
                    continue;
                }
                (Fate::Unclear(reason), Some(consent)) if !is_in(&consent.confirmed) => {
                    let hint = format!(
                        "pass `--confirm-deleted {old}` to go on with it, or `--keep-deleted {old}` to leave it out"
                    );
                    errors.push(
                        Diagnostic::error(format!(
                            "cannot tell that the state of {old} is its own to destroy"
                        ))
                        .note(reason)
                        .hint(hint),
                    );
                }
                (Fate::Unclear(reason), None) => warnings
                    .push(Diagnostic::warning(format!("{old} may not be safe to destroy")).note(reason)),
                _ => {}
            }
            cleared.push((deployment, vec![Reason::Deleted(cause)]));
        }
        errors.or_ok(self.warned((cleared, warnings)))
    }
}
