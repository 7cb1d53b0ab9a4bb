//! Puts existing and removed stacks in one order, whichever commits they were applied at.
//!
//! A removed stack is destroyed after all stacks that used it have moved off it or are gone, and before the stacks that
//! it used are changed. Where both cannot hold, the first wins. It also waits for every existing stack that need not
//! wait for a removal, since a use may be declared nowhere.
//!
//! The working tree no longer says who used a removed stack, so those edges come from the code of earlier commits.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::targets::{SourceTree, TargetSources};
use crate::analysis::changes::{Analysis, RecordStatus, RenderedProject};
use crate::analysis::deployments::{Dependencies, Deployment, DeploymentId, Deployments, EnvMode};
use crate::analysis::select::{DeploymentGraph, Direction, StateReads};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::git::{Commit, Snapshot};
use crate::base::graph::{Edge, Graph, Node, NodeId, Schedule};

/// A deployment in one of the operation's source trees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::deploy) struct TreeDeployment {
    /// The index of the tree. The working tree is 0, and all others hold removed stacks.
    pub tree: usize,
    pub deployment: DeploymentId,
}

/// The order in which an operation takes its targets.
pub(in crate::deploy) struct TargetOrder {
    pub schedule: Schedule<TreeDeployment>,
    /// For each removed stack, the pending stacks that used it and are not part of this operation. Its removal is
    /// deferred.
    pub blocked_by: FxHashMap<TreeDeployment, Vec<String>>,
}

/// Orders the selected deployments of all `trees`, of which the first is the working tree.
pub(in crate::deploy) fn order_targets(
    sources: &TargetSources,
    trees: &[SourceTree],
    status: &RecordStatus,
) -> Result<TargetOrder, Diagnostics> {
    let existing = sources.existing;
    let direction =
        if sources.session.arguments.is_destroy() { Direction::Reverse } else { Direction::Forward };
    let order = existing.order(direction)?;
    sources.session.report(order.warnings);
    let mut graph = Graph::default();
    let nodes = graph.append(order.schedule.graph(), |&position| {
        Some(TreeDeployment { tree: 0, deployment: order.schedule.items()[position] })
    });
    let mut blocked_by = FxHashMap::default();
    if trees.len() > 1 {
        let mut removal_edges = RemovalEdges::new(sources, trees, status, &mut graph, &nodes)?;
        removal_edges.add_edges_of_commits(trees)?;
        blocked_by = removal_edges.finish(&mut graph);
    }

    let schedule = Schedule::new(graph, |_| true).map_err(|_| Diagnostic::error("the order has a cycle"))?;
    Ok(TargetOrder { schedule, blocked_by })
}

/// An existing or removed deployment, with its node in the graph of the order.
#[derive(Clone, Copy)]
struct DeploymentNode<'a> {
    member: TreeDeployment,
    node: NodeId,
    /// The commit that it was last applied at.
    applied_at: Option<&'a Commit>,
}

/// Collects the edges that order the removed stacks among the others.
struct RemovalEdges<'a> {
    sources: &'a TargetSources<'a>,
    /// The removed deployments, by name.
    removed: FxHashMap<String, DeploymentNode<'a>>,
    /// The existing deployments, by each name that they have or had, and by [`id_key`].
    existing: FxHashMap<String, DeploymentNode<'a>>,
    /// The existing deployments that have an entry in the record, and have changed since.
    pending: FxHashSet<DeploymentId>,
    /// The edges to add where they close no cycle, the most important first.
    edges: BTreeMap<EdgePriority, Vec<Edge>>,
    blocked_by: FxHashMap<TreeDeployment, BTreeSet<String>>,
}

/// Why an edge is there. Where edges would form a cycle, those of an earlier variant win.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum EdgePriority {
    /// A stack used the removed one in the code that it was last applied with.
    UserAsApplied,
    /// A stack used the removed one at some other commit.
    UserOnce,
    /// The removed stack used an existing one.
    Used,
}

/// A key made of the stack's id and the deployment's name, which stays the same when the stack moves.
fn id_key(deployment: &Deployment) -> Option<String> {
    Some(format!("{}@{}", deployment.stack.id()?.to_ascii_lowercase(), deployment.name().unwrap_or_default()))
}

impl<'a> RemovalEdges<'a> {
    /// Adds a node to `graph` for each removed deployment. Those of the working tree have theirs in `nodes`.
    fn new(
        sources: &'a TargetSources<'a>,
        trees: &'a [SourceTree],
        status: &'a RecordStatus,
        graph: &mut Graph<TreeDeployment>,
        nodes: &[NodeId],
    ) -> Result<Self, Diagnostics> {
        let mut removed = FxHashMap::default();
        for (number, tree) in trees.iter().enumerate().skip(1) {
            for deployment in tree.selection.deployments() {
                let member = TreeDeployment { tree: number, deployment: deployment.id };
                let known = DeploymentNode {
                    member,
                    node: graph.add(Node::Item(member)),
                    applied_at: tree.removed_from.as_ref(),
                };
                removed.insert(deployment.to_string(), known);
            }
        }
        let all = &sources.existing.all;
        let mut existing = FxHashMap::default();
        for deployment in all.iter() {
            let entry = status.entry(deployment.id);
            let known = DeploymentNode {
                member: TreeDeployment { tree: 0, deployment: deployment.id },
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
            blocked_by: FxHashMap::default(),
        })
    }

    /// Adds the edges from the commits of the removed stacks, and from those that the pending stacks were last applied
    /// at.
    fn add_edges_of_commits(&mut self, trees: &[SourceTree]) -> Result<(), Diagnostics> {
        let pending = self.existing.values().filter(|known| self.pending.contains(&known.member.deployment));
        let mut commits: BTreeSet<&Commit> = pending.filter_map(|known| known.applied_at).collect();
        for tree in trees {
            if let Some(commit) = &tree.removed_from {
                commits.remove(commit);
                self.add_edges_of(commit, &tree.selection.all, tree.dependencies())?;
            }
        }
        let project = self.sources.session.project;
        for commit in commits {
            // Code that can no longer be loaded tells nothing, and must not stop a removal for ever.
            let Ok(snapshot) = Snapshot::of_commit(project.root(), commit) else { continue };
            let Ok(old) = project.reload(Arc::new(snapshot)) else { continue };
            let Ok(all) = Deployments::new(&old, EnvMode::Unknown) else { continue };
            if all.iter().any(|deployment| self.removed.contains_key(&deployment.to_string())) {
                let rendering = RenderedProject::new(&old);
                _ = self.add_edges_of(commit, &all, Analysis::new(&rendering).dependencies(&all));
            }
        }
        Ok(())
    }

    /// Adds the edges to and from the removed stacks that the code of `commit` has. `all` are its deployments.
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
        let known: Vec<Option<DeploymentNode>> = all.iter().map(now).collect();
        let at = |node: NodeId| known[*forward.item(node)?];
        // What lies behind another removed stack is ordered through that one.
        let may_pass = |node: NodeId| at(node).is_none_or(|known| known.member.tree == 0);
        for id in all.ids() {
            let Some(removed) = known[id].filter(|known| known.member.tree > 0) else { continue };
            let start = [DeploymentGraph::node(id)];
            for user in forward.walk(start, may_pass).filter_map(at) {
                let priority = if user.applied_at == Some(commit) {
                    EdgePriority::UserAsApplied
                } else {
                    EdgePriority::UserOnce
                };
                self.edges
                    .entry(priority)
                    .or_default()
                    .push(Edge { earlier: user.node, later: removed.node });
                self.block_removal(user, removed);
            }
            if removed.applied_at == Some(commit) {
                for used in backward.walk(start, may_pass).filter_map(at).filter(|it| it.member.tree == 0) {
                    self.edges
                        .entry(EdgePriority::Used)
                        .or_default()
                        .push(Edge { earlier: removed.node, later: used.node });
                }
            }
        }
        Ok(())
    }

    /// Keeps `removed` from being destroyed if `user` is pending and is not selected, since it may still use it.
    fn block_removal(&mut self, user: DeploymentNode, removed: DeploymentNode) {
        if user.member.tree > 0 || !self.pending.contains(&user.member.deployment) {
            return;
        }
        let deployment = &self.sources.existing.all[user.member.deployment];
        if !self.sources.existing.has(deployment) {
            self.blocked_by.entry(removed.member).or_default().insert(deployment.to_string());
        }
    }

    /// Adds the collected edges to `graph`, and returns [`TargetOrder::blocked_by`].
    fn finish(self, graph: &mut Graph<TreeDeployment>) -> FxHashMap<TreeDeployment, Vec<String>> {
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
        self.blocked_by.into_iter().map(|(member, names)| (member, Vec::from_iter(names))).collect()
    }
}
