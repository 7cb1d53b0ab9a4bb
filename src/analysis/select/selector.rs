//! Selects the stacks that a command works on, by working directory, tags, changes and dependencies.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use super::recorded::RecordCache;
use super::wants::Wants;
use super::{Criteria, Selection, StateReads, Wanted, condition};
use crate::analysis::changes::{
    self, Analysis, Base, Changed, ChangedPaths, Reason, RenderedProject, WorkingTree,
};
use crate::analysis::deployments::{DeploymentId, Deployments, EnvMode};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::files::Files;
use crate::base::git::{Comparison, Repository, Snapshot};
use crate::codegen::project::{Project, Stack};

/// Applies a command's [`Criteria`], and keeps what it reads from git for that: the status, the base and the record.
///
/// Its methods for removed stacks are in `deleted.rs`, and those for the record in `recorded.rs`.
pub(crate) struct Selector {
    pub criteria: Criteria,
    pub tree: WorkingTree,
    /// Shows warnings as they are found.
    pub(super) warn: fn(Diagnostics),
    /// The base, once it has been looked for. A new branch may have none.
    base: OnceLock<Result<Option<Base>>>,
    pub(super) recorded: RecordCache,
    /// The commits that have the code of the record's removed stacks.
    pub(super) applied: OnceLock<Result<Vec<Base>>>,
}

impl Selector {
    pub fn new(criteria: Criteria, tree: WorkingTree, warn: fn(Diagnostics)) -> Self {
        Self {
            criteria,
            tree,
            warn,
            base: OnceLock::new(),
            recorded: RecordCache::default(),
            applied: OnceLock::new(),
        }
    }

    /// Selects what the criteria want. With `--deleted` those are stacks of the base, which this selector owns.
    pub fn select<'p>(&'p self, project: &'p Project) -> Result<Selection<'p>, Diagnostics> {
        match self.criteria.wanted {
            Wanted::Deleted => self.deleted(project),
            _ => self.select_existing(project),
        }
    }

    /// Selects among the stacks of `project`, and never a removed one.
    pub fn select_existing<'p>(&self, project: &'p Project) -> Result<Selection<'p>, Diagnostics> {
        if !matches!(self.criteria.wanted, Wanted::Pending) {
            return self.select_existing_with(project, None);
        }
        let rendering = RenderedProject::new(project);
        self.select_existing_with(project, Some(&Analysis::new(&rendering)))
    }

    /// Like [`Self::select_existing`], for a command that goes on to use the same analysis.
    pub fn select_existing_in<'p>(&self, analysis: &Analysis<'p>) -> Result<Selection<'p>, Diagnostics> {
        self.select_existing_with(analysis.project, Some(analysis))
    }

    /// Filters the stacks, and then adds those that they want and those of the dependency flags. `--pending` needs an
    /// `analysis`.
    pub(super) fn select_existing_with<'p>(
        &self,
        project: &'p Project,
        analysis: Option<&Analysis>,
    ) -> Result<Selection<'p>, Diagnostics> {
        project.duplicate_ids().or_ok(())?;
        self.criteria.tags.refuse_near_misses(&[project])?;
        let all = self.deployments(project)?;
        let mut selection = match &self.criteria.wanted {
            Wanted::All | Wanted::Deleted => {
                let candidates = self.candidates(&all)?;
                Selection::new(all, candidates)
            }
            Wanted::Changed => {
                let changed = self.changed(&all)?;
                Selection::of_changes(all, changed)
            }
            Wanted::Pending => {
                let pending = self.pending(analysis.expect("the callers make one for `--pending`"), &all)?;
                Selection::of_changes(all, pending)
            }
            Wanted::AffectedBy(paths) => {
                let changed = self.affected(&all, paths, None, None)?;
                Selection::of_changes(all, changed)
            }
        };
        self.overrule_state_reads(&mut selection);
        if let Some(analysis) = analysis {
            selection.share_dependencies(analysis);
        }
        if self.criteria.follows_wants {
            self.add_wanted(&mut selection)?;
        }
        self.with_dependencies(selection)
    }

    /// The stack in the working directory, whatever its tags and changes, as `--no-recursive` has it.
    pub fn select_here<'p>(&self, project: &'p Project) -> Result<Selection<'p>, Diagnostics> {
        let here = &self.criteria.dir;
        let all = self.deployments(project)?;
        let no_stack = || Diagnostic::error(format!("`--no-recursive` needs a stack, and {here} is none"));
        let own = vec![project.stack_at(here.as_str()).ok_or_else(no_stack)?];
        let chosen = self.named_in(&all, &condition::satisfying(&self.criteria.conditions, project, own)?);
        let mut selection = Selection::new(all, chosen);
        self.overrule_state_reads(&mut selection);
        self.with_dependencies(selection)
    }

    /// Refuses a name in `--deployment` that no block declares.
    pub fn check_deployment_names(&self, project: &Project) -> Result<()> {
        let known = || project.settings.deployments.iter().map(|block| &*block.name.text);
        let mut names = self.criteria.deployments.iter();
        let Some(name) = names.find(|name| !known().any(|known| known == *name)) else { return Ok(()) };
        let error = Diagnostic::error(format!("there is no deployment `{name}`"))
            .hint("`deployment` blocks in terrace.hcl declare them");
        Err(error.suggest(name, known()))
    }

    /// The project's deployments, or one plain deployment for each stack where the criteria cannot tell the difference.
    fn deployments<'p>(&self, project: &'p Project) -> Result<Deployments<'p>, Diagnostics> {
        let Criteria { deployments: names, wanted, dependencies, by_deployment, .. } = &self.criteria;
        self.check_deployment_names(project)?;
        let needs_deployments = *by_deployment || !names.is_empty() || !dependencies.is_empty();
        if needs_deployments || !matches!(wanted, Wanted::All) {
            Deployments::new(project, EnvMode::Unknown)
        } else {
            Ok(Deployments::plain(project))
        }
    }

    /// Makes `selection` follow state reads, if the criteria demand that whatever the project says.
    pub(super) fn overrule_state_reads(&self, selection: &mut Selection) {
        if self.criteria.always_follows_state_reads {
            selection.state_reads = StateReads::Followed;
        }
    }

    /// Adds the stacks that the selected ones want: in the deployment of the same name, or else in all.
    fn add_wanted(&self, selection: &mut Selection) -> Result<()> {
        let wants = Wants::new(selection.project())?;
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for deployment in selection.deployments() {
            by_name.entry(deployment.name()).or_default().push(deployment.stack);
        }
        let mut chosen = selection.chosen.clone();
        for (name, wanting) in by_name {
            for stack in wants.with_wanted(&wanting) {
                chosen.extend(selection.all.counterparts(stack, name).iter().map(|it| it.id));
            }
        }
        chosen.sort_unstable();
        chosen.dedup();
        selection.chosen = self.warned((chosen, wants.warnings));
        Ok(())
    }

    /// Applies flags such as `--include-all-dependents`, and then `--deployment` to all that has been added.
    fn with_dependencies<'p>(&self, mut selection: Selection<'p>) -> Result<Selection<'p>, Diagnostics> {
        if !self.criteria.dependencies.is_empty() {
            let start = std::mem::take(&mut selection.chosen);
            selection.chosen = self.warned(self.criteria.dependencies.apply(
                &selection.all,
                &start,
                selection.dependencies(),
                selection.state_reads,
            )?);
            selection.explain_state_reads(&start);
        }
        // Whatever is added, `--deployment staging` never enters production.
        let Selection { all, chosen, .. } = &mut selection;
        chosen.retain(|&index| all[index].name().is_none_or(|name| self.is_named(Some(name))));
        Ok(selection)
    }

    /// Shows the warnings, and returns the value.
    pub(super) fn warned<T>(&self, (value, warnings): (T, Diagnostics)) -> T {
        (self.warn)(warnings);
        value
    }

    /// Whether `--deployment` allows a deployment called `name`.
    fn is_named(&self, name: Option<&str>) -> bool {
        let names = &self.criteria.deployments;
        names.is_empty() || names.iter().any(|wanted| Some(&**wanted) == name)
    }

    /// The deployments of `stacks` that `--deployment` allows.
    fn named_in(&self, all: &Deployments, stacks: &[&Stack]) -> Vec<DeploymentId> {
        stacks
            .iter()
            .flat_map(|stack| all.of(stack))
            .filter(|it| self.is_named(it.name()))
            .map(|it| it.id)
            .collect()
    }

    /// The deployments that pass every filter that needs no git.
    pub fn candidates(&self, all: &Deployments) -> Result<Vec<DeploymentId>, Diagnostics> {
        let mut tagged = self.warned(self.criteria.tags.within(all.project, &self.criteria.dir)?);
        let paths = &self.criteria.paths;
        tagged.retain(|stack| paths.is_empty() || paths.iter().any(|path| stack.dir.is_within(path)));
        tagged.retain(|stack| !all.project.only_generates(stack));
        Ok(self.named_in(all, &condition::satisfying(&self.criteria.conditions, all.project, tagged)?))
    }

    /// The candidates that have changed in git, or all of them if there is no base.
    pub fn changed(&self, all: &Deployments) -> Result<Changed, Diagnostics> {
        let Some(base) = self.base(all.project)? else {
            let candidates = self.candidates(all)?;
            return Ok(candidates.into_iter().map(|id| (id, vec![Reason::NoBase])).collect());
        };
        let index = sparse_index(all.project)?;
        self.affected(all, &base.paths, Some(base), index.as_ref().map(|index| index as &dyn Files))
    }

    /// The candidates that a change to `paths` reaches. `fallback` has the files that a sparse checkout leaves out.
    fn affected(
        &self,
        all: &Deployments,
        paths: &ChangedPaths,
        base: Option<&Base>,
        fallback: Option<&dyn Files>,
    ) -> Result<Changed, Diagnostics> {
        let Criteria { follows_file_reads, all_reasons, .. } = self.criteria;
        let options = changes::DetectionOptions {
            follows_file_reads,
            all_reasons,
            fallback,
            base,
            selects_removed: self.criteria.takes_removed,
            tree: base.map(|_| &self.tree),
            command: &self.criteria.command,
        };
        Ok(self.warned(changes::changed(all, &self.candidates(all)?, paths, options)?))
    }

    /// The commit to compare with, or `None` if there is none.
    pub(super) fn base(&self, project: &Project) -> Result<Option<&Base>> {
        let base = self.base.get_or_init(|| self.find_base(project));
        base.as_ref().map(Option::as_ref).map_err(Diagnostic::clone)
    }

    /// Asks git for the base commit, and for the local changes that the criteria and the project count.
    fn find_base(&self, project: &Project) -> Result<Option<Base>> {
        if !self.tree.root.is_git {
            let error = Diagnostic::error("`--changed` needs a git repository");
            return Err(error.hint("`list --affected-by PATH...` works without one"));
        }
        let repository = Repository::open(project.root());
        let config = &project.config;
        let Comparison::Between { base, head } =
            repository.comparison(&config.git, self.criteria.base.as_deref())?
        else {
            return Ok(None);
        };
        let mut local = Vec::new();
        if self.criteria.counts_uncommitted.or(config.detect_uncommitted) != Some(false) {
            let status = self.tree.status()?;
            local.extend(status.uncommitted.iter().cloned());
        }
        if self.criteria.counts_untracked.or(config.detect_untracked) != Some(false) {
            local.extend_from_slice(&self.tree.status()?.untracked);
        }
        if self.criteria.takes_removed {
            local.retain(|path| {
                !changes::is_by_product(path) && !self.criteria.left_out.iter().any(|dir| path.is_within(dir))
            });
        }
        Base::new(&repository, base, head, local).map(Some)
    }
}

/// All tracked files, if the working tree has only some.
pub(super) fn sparse_index(project: &Project) -> Result<Option<Snapshot>> {
    if !Repository::open(project.root()).is_sparse() {
        return Ok(None);
    }
    Snapshot::of_index(project.root()).map(Some)
}
