//! The stacks that an operation works on: living ones in the working tree, and removed ones in a copy of the commit
//! that has their code.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::init::Initialised;
use super::preview::LocalWithPreviews;
use super::schedule::{self, Member};
use super::session::Session;
use super::settings::TerraformSettings;
use super::state_move::{Former, approved_moves};
use crate::analysis::changes::{Analysis, Entry, Identity, RecordStatus, Rendering, identities};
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
use crate::deploy::run::{Checkout, Executor, TaskBuilder};

/// A tree of files in which Terraform runs.
pub(super) struct Site<'a> {
    pub analysis: &'a Analysis<'a>,
    pub selection: &'a Selection<'a>,
    /// The commit that this is a copy of. The working tree has none.
    pub removed_from: Option<Commit>,
    pub task_builder: TaskBuilder<'a>,
    pub executor: Box<dyn Executor + 'a>,
    pub settings: TerraformSettings<'a>,
    /// The Terragrunt units, by their directories.
    pub units: BTreeMap<ProjectPath, Arc<Unit>>,
    /// One for each stack, whose deployments have one lock file.
    pub init_locks: Vec<Mutex<()>>,
    pub initialised: Memo<DeploymentId, Result<Arc<Initialised>, Failure>>,
    /// The names of the sensitive outputs of each, or `None` if its state cannot be read.
    pub secrets_learnt: Memo<DeploymentId, Option<Vec<String>>>,
    /// The outputs of each deployment, as each `sharing_backend` gives them.
    pub shared_outputs: crate::deploy::run::SharedOutputs,
    /// The program that the review names for each deployment.
    pub reviewed_programs: FxHashMap<DeploymentId, String>,
}

/// One deployment that is planned or applied.
pub(super) struct Target<'a> {
    pub site: &'a Site<'a>,
    pub deployment: &'a Deployment<'a>,
    /// `/apps/web@production`
    pub name: String,
    pub identity: Identity,
    /// Its entry when the operation began.
    pub entry: Option<&'a Entry>,
    /// For a removed stack: the pending stacks that used it, and are not part of this operation.
    pub held_by: Vec<String>,
    /// What it was before a move of its state that `.state-moved` approves.
    pub former: Option<Former<'a>>,
}

/// All targets of an operation, in the one order that holds living and removed stacks.
pub(super) struct Targets<'a> {
    pub existing: &'a Site<'a>,
    pub status: &'a RecordStatus,
    pub schedule: Schedule<Member>,
    /// By position in the schedule.
    pub list: Vec<Target<'a>>,
    /// The entries whose states have left stale copies behind.
    pub moved_entries: Vec<&'a Entry>,
    positions: FxHashMap<&'a str, Position>,
}

/// What the targets are made from.
pub(super) struct Sources<'a> {
    pub session: &'a Session<'a>,
    pub selector: &'a Selector,
    pub analysis: &'a Analysis<'a>,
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

impl<'a> Site<'a> {
    fn new(sources: &Sources<'a>, analysis: &'a Analysis<'a>, selection: &'a Selection<'a>) -> Result<Self> {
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

impl Target<'_> {
    pub fn is_removed(&self) -> bool {
        self.site.removed_from.is_some()
    }
}

impl<'a> Targets<'a> {
    /// The target that a deployment of any site is, or has become.
    pub fn position_of(&self, deployment: &Deployment) -> Option<Position> {
        self.positions.get(&*deployment.to_string()).copied()
    }
}

/// Copies the commits of the removed stacks, orders all targets, and calls `work` with them.
pub(super) fn with_targets<T>(
    sources: &Sources,
    work: impl FnOnce(&Targets) -> Result<T, Diagnostics>,
) -> Result<T, Diagnostics> {
    let status = sources.selector.record_status(sources.analysis, &sources.existing.all)?;
    let entries = Entries::new(sources, status);
    let taken = sources.existing.deployments().filter(|it| !sources.left_out.contains(&it.to_string()));
    let moved =
        approved_moves(sources.session, &taken.map(|it| (it, entries.of_existing(it))).collect::<Vec<_>>())?;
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
    let renderings: Vec<Rendering> = projects.iter().map(Rendering::new).collect();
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
    let mut sites = vec![Site::new(sources, sources.analysis, sources.existing)?];
    for (copy, analysis) in copies.iter().zip(&analyses) {
        sites.push(Site::new(sources, analysis, copy)?);
    }
    let (sites, former_sites) = sites.split_at(1 + removed.len());
    let mut formers: FxHashMap<DeploymentId, Former> =
        moved.iter().zip(former_sites).flat_map(|(since, site)| since.formers(site)).collect();

    let mut ordered = schedule::join(sources, sites, status)?;
    let mut identities_by_site = vec![status.identities.clone()];
    for site in &sites[1..] {
        identities_by_site.push(identities(site.analysis, &site.selection.all)?);
    }
    let mut list = Vec::new();
    for member in ordered.schedule.items() {
        let site = &sites[member.site];
        let deployment = &site.selection.all[member.deployment];
        let name = deployment.to_string();
        let identity = identities_by_site[member.site][member.deployment].clone();
        let is_living = site.removed_from.is_none();
        list.push(Target {
            site,
            deployment,
            entry: if is_living {
                entries.of_existing(deployment)
            } else {
                entries.unclaimed(&name, &identity)
            },
            held_by: ordered.held_by.remove(member).unwrap_or_default(),
            former: if is_living { formers.remove(&deployment.id) } else { None },
            name,
            identity,
        });
    }
    let names: Vec<String> = list.iter().map(|target| target.name.clone()).collect();
    let positions = names.iter().map(String::as_str).zip(ordered.schedule.positions()).collect();
    let recorded = sources.existing.all.ids().filter_map(|id| status.entry(id)).chain(status.unclaimed());
    let moved_entries = recorded.filter(|entry| !entry.stale_states.is_empty()).collect();
    work(&Targets { existing: &sites[0], status, schedule: ordered.schedule, list, moved_entries, positions })
}

/// Finds the entry of each target.
struct Entries<'a> {
    status: &'a RecordStatus,
    inherited: &'a FxHashMap<String, String>,
    /// The entries that no living deployment has, by name.
    unclaimed: FxHashMap<String, Vec<&'a Entry>>,
}

impl<'a> Entries<'a> {
    fn new(sources: &Sources<'a>, status: &'a RecordStatus) -> Self {
        let mut unclaimed: FxHashMap<String, Vec<&Entry>> = FxHashMap::default();
        for entry in status.unclaimed() {
            unclaimed.entry(entry.identity.name()).or_default().push(entry);
        }
        Self { status, inherited: sources.inherited, unclaimed }
    }

    fn of_existing(&self, deployment: &Deployment) -> Option<&'a Entry> {
        let inherited = || {
            self.unclaimed(
                self.inherited.get(&deployment.to_string())?,
                &self.status.identities[deployment.id],
            )
        };
        self.status.entry(deployment.id).or_else(inherited)
    }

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
