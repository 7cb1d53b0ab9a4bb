//! Finds the code of each deployment that an operation works on.
//!
//! An existing stack has its code in the working tree. A removed stack, or the old side of a state move, has it in a
//! temporary checkout of an earlier commit.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::schedule::{self, TreeDeployment};
use super::session::Session;
use crate::analysis::changes::{Analysis, Entry, Identity, RecordStatus, RenderedProject, identities};
use crate::analysis::deployments::{Dependencies, Deployment, DeploymentId, Deployments, EnvMode};
use crate::analysis::select::{Selection, Selector, StateReads};
use crate::analysis::terragrunt::{Unit, find_units};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::files::{Disk, Memo};
use crate::base::git::Commit;
use crate::base::graph::{Position, Schedule};
use crate::base::path::ProjectPath;
use crate::codegen::project::Project;
use crate::deploy::client::Failure;
use crate::deploy::preview::LocalWithPreviews;
use crate::deploy::run::{Checkout, Executor, SharedOutputs, TaskBuilder};
use crate::deploy::stack::init::InitResult;
use crate::deploy::stack::settings::TerraformSettings;
use crate::deploy::stack::state_move::{FormerDeployment, approved_moves};

/// A tree of files in which Terraform runs: the working tree, or a checkout of an earlier commit.
pub(in crate::deploy) struct SourceTree<'a> {
    pub analysis: &'a Analysis<'a>,
    pub selection: &'a Selection<'a>,
    /// The commit that this is a checkout of, or `None` for the working tree.
    pub removed_from: Option<Commit>,
    pub task_builder: TaskBuilder<'a>,
    pub executor: Box<dyn Executor + 'a>,
    pub settings: TerraformSettings<'a>,
    /// The Terragrunt units, by their directories.
    pub units: BTreeMap<ProjectPath, Arc<Unit>>,
    /// A lock for each stack. Its deployments share one lock file, so only one may run `init` at a time.
    pub init_locks: Vec<Mutex<()>>,
    /// The result of `init` in each deployment, which runs once in an operation.
    pub initialised: Memo<DeploymentId, Result<Arc<InitResult>, Failure>>,
    /// The names of the sensitive outputs of each deployment, or `None` if its state cannot be read.
    pub secrets_learnt: Memo<DeploymentId, Option<Vec<String>>>,
    /// The outputs of each deployment, as each `sharing_backend` gives them.
    pub shared_outputs: SharedOutputs,
    /// The program that the review names for each deployment.
    pub reviewed_programs: FxHashMap<DeploymentId, String>,
}

/// One deployment that is planned or applied.
pub(in crate::deploy) struct DeployTarget<'a> {
    pub tree: &'a SourceTree<'a>,
    pub deployment: &'a Deployment<'a>,
    /// The deployment's full name, such as `/apps/web@production`.
    pub name: String,
    /// What the record knows the deployment by.
    pub identity: Identity,
    /// The deployment's entry in the record when the operation began.
    pub entry: Option<&'a Entry>,
    /// For a removed stack: the pending stacks that used it, and are not part of this operation.
    pub blocked_by: Vec<String>,
    /// The deployment as it was before a move of its state that `.state-moved` approves.
    pub former: Option<FormerDeployment<'a>>,
}

/// All targets of an operation, in the one order that holds existing and removed stacks.
pub(in crate::deploy) struct DeployTargets<'a> {
    /// The working tree.
    pub existing: &'a SourceTree<'a>,
    pub status: &'a RecordStatus,
    pub schedule: Schedule<TreeDeployment>,
    /// The targets, by their position in the schedule.
    pub list: Vec<DeployTarget<'a>>,
    /// The entries whose states have left stale copies behind.
    pub moved_entries: Vec<&'a Entry>,
    /// The position of each target, by its name.
    positions: FxHashMap<&'a str, Position>,
}

/// What the targets are made from.
pub(in crate::deploy) struct TargetSources<'a> {
    pub session: &'a Session<'a>,
    pub selector: &'a Selector,
    pub analysis: &'a Analysis<'a>,
    /// The selection in the working tree.
    pub existing: &'a Selection<'a>,
    /// A selection in the project of each commit that has the code of a removed stack.
    pub removed: &'a [Selection<'a>],
    /// For a stack that has moved without an id: the name of the entry that it takes over, by its own name.
    pub inherited: &'a FxHashMap<String, String>,
    /// The program that a review names for each stack.
    pub reviewed_programs: &'a FxHashMap<String, String>,
    /// The stacks that keep their place in the order, although this run leaves them out.
    pub left_out: &'a FxHashSet<String>,
}

impl<'a> SourceTree<'a> {
    /// Pairs the deployments of one tree with the programs and the executor that run Terraform in them.
    fn new(
        sources: &TargetSources<'a>,
        analysis: &'a Analysis<'a>,
        selection: &'a Selection<'a>,
    ) -> Result<Self> {
        let session = sources.session;
        let project = analysis.project;
        let local =
            || Box::new(LocalWithPreviews::new(project.root(), &session.scratch)) as Box<dyn Executor>;
        let reviewed =
            |it: &Deployment| Some((it.id, sources.reviewed_programs.get(&it.to_string())?.clone()));
        Ok(Self {
            analysis,
            selection,
            removed_from: selection.base.clone(),
            task_builder: TaskBuilder::new(project, None),
            executor: session.host.executor(project).unwrap_or_else(local),
            settings: TerraformSettings::new(project)?,
            units: find_units(project, &analysis.reader).into_iter().map(|it| (it.dir.clone(), it)).collect(),
            init_locks: project.stacks().iter().map(|_| Mutex::default()).collect(),
            initialised: Memo::default(),
            secrets_learnt: Memo::default(),
            shared_outputs: Memo::default(),
            reviewed_programs: selection.deployments().filter_map(reviewed).collect(),
        })
    }

    pub fn project(&self) -> &'a Project {
        self.analysis.project
    }

    pub fn dependencies(&self) -> &'a Dependencies {
        self.selection.dependencies()
    }
}

impl DeployTarget<'_> {
    pub fn is_removed(&self) -> bool {
        self.tree.removed_from.is_some()
    }
}

impl<'a> DeployTargets<'a> {
    /// The position of the target that has the name of `deployment`, which may be of any source tree.
    pub fn position_of(&self, deployment: &Deployment) -> Option<Position> {
        self.positions.get(&*deployment.to_string()).copied()
    }
}

/// Checks out the commits of the removed and the moved stacks, orders all targets, and calls `work` with them.
///
/// The targets borrow from those checkouts, which are deleted when this returns.
pub(in crate::deploy) fn with_targets<T>(
    sources: &TargetSources,
    work: impl FnOnce(&DeployTargets) -> Result<T, Diagnostics>,
) -> Result<T, Diagnostics> {
    let status = sources.selector.record_status(sources.analysis, &sources.existing.all)?;
    let entries = EntryLookup::new(sources, status);
    let selected = sources.existing.deployments().filter(|it| !sources.left_out.contains(&it.to_string()));
    let with_entries: Vec<_> = selected.map(|it| (it, entries.of_existing(it))).collect();
    let moved = approved_moves(sources.session, &with_entries)?;
    let removed: Vec<&Selection> = sources.removed.iter().filter(|it| !it.chosen.is_empty()).collect();
    let mut checkouts = Vec::new();
    for selection in &removed {
        let commit =
            selection.base.as_ref().ok_or_else(|| Diagnostic::error("a removed stack has no commit"))?;
        checkouts.push(Checkout::new(selection, commit)?);
    }

    // The copies for removed stacks come first, and those for moved ones after them.
    let mut projects = Vec::new();
    for checkout in checkouts.iter().chain(moved.iter().map(|since| &since.checkout)) {
        projects.push(sources.session.project.reload(Arc::new(Disk::new(&checkout.dir)))?);
    }
    let renderings: Vec<RenderedProject> = projects.iter().map(RenderedProject::new).collect();
    let analyses: Vec<Analysis> = renderings.iter().map(Analysis::new).collect();
    let mut copies = Vec::new();
    for (selection, analysis) in removed.iter().zip(&analyses) {
        copies.push(in_copy(selection, analysis)?);
    }
    for (since, analysis) in moved.iter().zip(&analyses[removed.len()..]) {
        let mut copy = Selection::new(Deployments::new(analysis.project, EnvMode::Unknown)?, Vec::new());
        copy.base = Some(since.commit.clone());
        copies.push(copy);
    }
    let mut trees = vec![SourceTree::new(sources, sources.analysis, sources.existing)?];
    for (copy, analysis) in copies.iter().zip(&analyses) {
        trees.push(SourceTree::new(sources, analysis, copy)?);
    }
    let (trees, former_trees) = trees.split_at(1 + removed.len());
    let mut formers: FxHashMap<DeploymentId, FormerDeployment> =
        moved.iter().zip(former_trees).flat_map(|(since, tree)| since.formers(tree)).collect();

    let mut ordered = schedule::order_targets(sources, trees, status)?;
    let mut identities_by_tree = vec![status.identities.clone()];
    for tree in &trees[1..] {
        identities_by_tree.push(identities(tree.analysis, &tree.selection.all)?);
    }
    let mut list = Vec::new();
    for member in ordered.schedule.items() {
        let tree = &trees[member.tree];
        let deployment = &tree.selection.all[member.deployment];
        let name = deployment.to_string();
        let identity = identities_by_tree[member.tree][member.deployment].clone();
        let is_existing = tree.removed_from.is_none();
        list.push(DeployTarget {
            tree,
            deployment,
            entry: if is_existing {
                entries.of_existing(deployment)
            } else {
                entries.unclaimed(&name, &identity)
            },
            blocked_by: ordered.blocked_by.remove(member).unwrap_or_default(),
            former: if is_existing { formers.remove(&deployment.id) } else { None },
            name,
            identity,
        });
    }
    let names: Vec<String> = list.iter().map(|target| target.name.clone()).collect();
    let positions = names.iter().map(String::as_str).zip(ordered.schedule.positions()).collect();
    let recorded = sources.existing.all.ids().filter_map(|id| status.entry(id)).chain(status.unclaimed());
    let moved_entries = recorded.filter(|entry| !entry.stale_states.is_empty()).collect();
    work(&DeployTargets {
        existing: &trees[0],
        status,
        schedule: ordered.schedule,
        list,
        moved_entries,
        positions,
    })
}

/// Finds the record's entry for each target.
struct EntryLookup<'a> {
    status: &'a RecordStatus,
    inherited: &'a FxHashMap<String, String>,
    /// The entries that no existing deployment has, by name.
    unclaimed: FxHashMap<String, Vec<&'a Entry>>,
}

impl<'a> EntryLookup<'a> {
    fn new(sources: &TargetSources<'a>, status: &'a RecordStatus) -> Self {
        let mut unclaimed: FxHashMap<String, Vec<&Entry>> = FxHashMap::default();
        for entry in status.unclaimed() {
            unclaimed.entry(entry.identity.name()).or_default().push(entry);
        }
        Self { status, inherited: sources.inherited, unclaimed }
    }

    /// The entry of a deployment in the working tree: its own, or the one that it takes over after a move.
    fn of_existing(&self, deployment: &Deployment) -> Option<&'a Entry> {
        let inherited = || {
            self.unclaimed(
                self.inherited.get(&deployment.to_string())?,
                &self.status.identities[deployment.id],
            )
        };
        self.status.entry(deployment.id).or_else(inherited)
    }

    /// The unclaimed entry called `name`, if possible with the variant of `identity`.
    fn unclaimed(&self, name: &str, identity: &Identity) -> Option<&'a Entry> {
        let entries = self.unclaimed.get(name)?;
        let exact = entries.iter().find(|entry| entry.identity.variant == identity.variant);
        // With another variant, the check of its state tells what is wrong.
        exact.or(entries.first()).copied()
    }
}

/// The same deployments as `removed` has, in the copy of their commit.
fn in_copy<'p>(removed: &Selection, analysis: &Analysis<'p>) -> Result<Selection<'p>, Diagnostics> {
    let all = Deployments::new(analysis.project, EnvMode::Unknown)?;
    let names: FxHashSet<String> = removed.deployments().map(ToString::to_string).collect();
    let chosen = all.iter().filter(|it| names.contains(&it.to_string())).map(|it| it.id).collect();
    let mut copy = Selection::new(all, chosen);
    copy.base = removed.base.clone();
    copy.state_reads = StateReads::Followed;
    copy.share_dependencies(analysis);
    let reasons = |old: &Deployment| (old.to_string(), removed.reasons_of(old).to_vec());
    let mut reasons: FxHashMap<_, _> = removed.deployments().map(reasons).collect();
    copy.reasons =
        copy.deployments().filter_map(|it| Some((it.id, reasons.remove(&it.to_string())?))).collect();
    Ok(copy)
}
