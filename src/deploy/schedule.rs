//! One order for living and removed stacks, whichever commits they were applied at.
//!
//! A removed stack is destroyed after all that used it have moved off or gone, and before what it used is changed.
//! Where both cannot hold, the first wins. It also waits for every living stack that need not wait for a removal,
//! since a use may be declared nowhere.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::targets::{Site, Sources};
use crate::analysis::changes::{Analysis, RecordStatus, Rendering};
use crate::analysis::deployments::{Dependencies, Deployment, DeploymentId, Deployments, EnvMode};
use crate::analysis::select::{DeploymentGraph, Direction, StateReads};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::git::{Commit, Snapshot};
use crate::base::graph::{Edge, Graph, Node, NodeId, Schedule};

/// A deployment of one site. The working tree is site 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Member {
    pub site: usize,
    pub deployment: DeploymentId,
}

pub(super) struct Ordered {
    pub schedule: Schedule<Member>,
    /// For each removed stack, the pending stacks that used it and are not part of this run.
    pub held_by: FxHashMap<Member, Vec<String>>,
}

pub(super) fn join(sources: &Sources, sites: &[Site], status: &RecordStatus) -> Result<Ordered, Diagnostics> {
    let existing = sources.existing;
    let direction =
        if sources.session.arguments.is_destroy() { Direction::Reverse } else { Direction::Forward };
    let order = existing.order(direction)?;
    sources.session.report(order.warnings);
    let mut graph = Graph::default();
    let nodes = graph.append(order.schedule.graph(), |&position| {
        Some(Member { site: 0, deployment: order.schedule.items()[position] })
    });
    let mut held_by = FxHashMap::default();
    if sites.len() > 1 {
        let mut joiner = Joiner::new(sources, sites, status, &mut graph, &nodes)?;
        joiner.add_edges_of_commits(sites)?;
        held_by = joiner.finish(&mut graph);
    }

    let schedule = Schedule::new(graph, |_| true).map_err(|_| Diagnostic::error("the order has a cycle"))?;
    Ok(Ordered { schedule, held_by })
}

/// A deployment as this run knows it.
#[derive(Clone, Copy)]
struct Known<'a> {
    member: Member,
    node: NodeId,
    /// The commit that it was last applied at.
    applied_at: Option<&'a Commit>,
}

struct Joiner<'a> {
    sources: &'a Sources<'a>,
    removed: FxHashMap<String, Known<'a>>,
    /// By each name that the deployment has or had, and by its id with its deployment's name.
    existing: FxHashMap<String, Known<'a>>,
    pending: FxHashSet<DeploymentId>,
    /// The edges to add where they close no cycle. Those with the lower rank come first.
    edges: BTreeMap<Rank, Vec<Edge>>,
    held_by: FxHashMap<Member, BTreeSet<String>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// The user's own last applied code used the removed stack.
    UserAsApplied,
    /// The user did so at another commit.
    UserOnce,
    /// The removed stack used a living one.
    Used,
}

fn id_key(deployment: &Deployment) -> Option<String> {
    Some(format!("{}@{}", deployment.stack.id()?.to_ascii_lowercase(), deployment.name().unwrap_or_default()))
}

impl<'a> Joiner<'a> {
    fn new(
        sources: &'a Sources<'a>,
        sites: &'a [Site],
        status: &'a RecordStatus,
        graph: &mut Graph<Member>,
        nodes: &[NodeId],
    ) -> Result<Self, Diagnostics> {
        let mut removed = FxHashMap::default();
        for (number, site) in sites.iter().enumerate().skip(1) {
            for deployment in site.selection.deployments() {
                let member = Member { site: number, deployment: deployment.id };
                let known = Known {
                    member,
                    node: graph.add(Node::Item(member)),
                    applied_at: site.removed_from.as_ref(),
                };
                removed.insert(deployment.to_string(), known);
            }
        }
        let all = &sources.existing.all;
        let mut existing = FxHashMap::default();
        for deployment in all.iter() {
            let entry = status.entry(deployment.id);
            let known = Known {
                member: Member { site: 0, deployment: deployment.id },
                node: nodes[DeploymentGraph::node(deployment.id)],
                applied_at: entry.map(|entry| &entry.commit),
            };
            let names =
                [Some(deployment.to_string()), entry.map(|it| it.identity.name()), id_key(deployment)];
            existing.extend(names.into_iter().flatten().map(|name| (name, known)));
        }
        // A stack that is not pending has the code of the working tree, in which the removed stack is not.
        let recorded: Vec<DeploymentId> = all.ids().filter(|&id| status.entry(id).is_some()).collect();
        let reasons = sources.selector.pending_reasons(sources.analysis, all, &recorded)?;
        let pending =
            recorded.into_iter().zip(reasons).filter_map(|(id, reason)| reason.map(|_| id)).collect();
        Ok(Self {
            sources,
            removed,
            existing,
            pending,
            edges: BTreeMap::new(),
            held_by: FxHashMap::default(),
        })
    }

    /// Looks at the commits of the removed stacks, and at those that the pending stacks were last applied at.
    fn add_edges_of_commits(&mut self, sites: &[Site]) -> Result<(), Diagnostics> {
        let pending = self.existing.values().filter(|known| self.pending.contains(&known.member.deployment));
        let mut commits: BTreeSet<&Commit> = pending.filter_map(|known| known.applied_at).collect();
        for site in sites {
            if let Some(commit) = &site.removed_from {
                commits.remove(commit);
                self.add_edges_of(commit, &site.selection.all, site.dependencies())?;
            }
        }
        let project = self.sources.session.project;
        for commit in commits {
            // Code that can no longer be loaded tells nothing, and must not stop a removal for ever.
            let Ok(snapshot) = Snapshot::of_commit(project.root(), commit) else { continue };
            let Ok(old) = project.reload(Arc::new(snapshot)) else { continue };
            let Ok(all) = Deployments::new(&old, EnvMode::Unknown) else { continue };
            if all.iter().any(|deployment| self.removed.contains_key(&deployment.to_string())) {
                let rendering = Rendering::new(&old);
                _ = self.add_edges_of(commit, &all, Analysis::new(&rendering).dependencies(&all));
            }
        }
        Ok(())
    }

    fn add_edges_of(
        &mut self,
        commit: &Commit,
        all: &Deployments,
        dependencies: &Dependencies,
    ) -> Result<()> {
        let graph =
            DeploymentGraph::new(all, &Vec::from_iter(all.ids()), dependencies, StateReads::Followed)?;
        let forward = graph.needs();
        let backward = forward.reversed();
        let now = |old: &Deployment| {
            let name = old.to_string();
            let existing =
                || id_key(old).and_then(|key| self.existing.get(&key)).or_else(|| self.existing.get(&name));
            self.removed.get(&name).or_else(existing).copied()
        };
        let known: Vec<Option<Known>> = all.iter().map(now).collect();
        let at = |node: NodeId| known[*forward.item(node)?];
        // What lies behind another removed stack is ordered through that one.
        let may_pass = |node: NodeId| at(node).is_none_or(|known| known.member.site == 0);
        for id in all.ids() {
            let Some(removed) = known[id].filter(|known| known.member.site > 0) else { continue };
            let start = [DeploymentGraph::node(id)];
            for user in forward.walk(start, may_pass).filter_map(at) {
                let rank = if user.applied_at == Some(commit) { Rank::UserAsApplied } else { Rank::UserOnce };
                self.edges.entry(rank).or_default().push(Edge { earlier: user.node, later: removed.node });
                self.hold_for(user, removed);
            }
            if removed.applied_at == Some(commit) {
                for used in backward.walk(start, may_pass).filter_map(at).filter(|it| it.member.site == 0) {
                    self.edges
                        .entry(Rank::Used)
                        .or_default()
                        .push(Edge { earlier: removed.node, later: used.node });
                }
            }
        }
        Ok(())
    }

    fn hold_for(&mut self, user: Known, removed: Known) {
        if user.member.site > 0 || !self.pending.contains(&user.member.deployment) {
            return;
        }
        let deployment = &self.sources.existing.all[user.member.deployment];
        if !self.sources.existing.has(deployment) {
            self.held_by.entry(removed.member).or_default().insert(deployment.to_string());
        }
    }

    fn finish(self, graph: &mut Graph<Member>) -> FxHashMap<Member, Vec<String>> {
        let edges: Vec<Edge> = self.edges.into_values().flatten().collect();
        graph.add_edges_unless_circular(&edges);
        let mut removed: Vec<NodeId> = self.removed.values().map(|known| known.node).collect();
        removed.sort_unstable();
        let waits_for_a_removal = graph.reachable_from(removed.iter().copied());
        let all_others = graph.add(Node::Junction);
        for deployment in self.sources.existing.deployments() {
            let name = deployment.to_string();
            let node = self.existing[&name].node;
            if !waits_for_a_removal[node] && !self.sources.left_out.contains(&name) {
                graph.add_edge(node, all_others);
            }
        }
        for node in removed {
            graph.add_edge(all_others, node);
        }
        self.held_by.into_iter().map(|(member, names)| (member, Vec::from_iter(names))).collect()
    }
}
