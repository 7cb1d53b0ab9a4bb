//! Turns the graph of stacks into one of deployments.
//!
//! The order of stacks holds within each deployment. Where a stack is not in that deployment, a junction stands in
//! for it, and waits for all that is selected of the stack.

use rustc_hash::FxHashMap;

use super::DeploymentGraph;
use super::declarations::node_of;
use crate::analysis::deployments::{DeploymentId, Deployments};
use crate::base::graph::{Graph, Node, NodeId};
use crate::codegen::project::Stack;

/// The graph of deployments for the graph of `stacks`. Its first nodes are those of `all`, and `is_chosen` goes by
/// their ids.
pub(super) fn by_deployment(
    all: &Deployments,
    is_chosen: &[bool],
    stacks: &Graph<&Stack>,
) -> Graph<DeploymentId> {
    let mut graph = Graph::default();
    if !all.has_names() {
        graph.append(stacks, |stack| Some(all.of(stack)[0].id));
        return graph;
    }
    let depths = depths(stacks);
    let mut copier = Copier {
        all,
        is_chosen,
        backwards: stacks.reversed(),
        first_depths: FxHashMap::default(),
        depths,
        copies: FxHashMap::default(),
        unconnected: Vec::new(),
        graph,
    };
    for deployment in all.iter() {
        let original = node_of(deployment.stack);
        let view = View::Of(deployment.name());
        let copy = copier.graph.add(Node::Item(deployment.id));
        copier.copies.insert((original, view), copy);
        copier.unconnected.push((original, view));
        let first_depth = copier.first_depths.entry(view).or_insert(usize::MAX);
        *first_depth = copier.depths[original].min(*first_depth);
    }
    copier.connect();
    copier.graph
}

/// Which copy of the graph of stacks a node belongs to. Each deployment name has one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum View<'a> {
    /// The copy for the deployments with this name, or with none.
    Of(Option<&'a str>),
    /// The copy for every name that no stack has at the node or before it. Sharing it keeps the graph small.
    Shared,
}

/// Builds the graph of deployments, copying only the nodes that some deployment waits for.
struct Copier<'a> {
    all: &'a Deployments<'a>,
    is_chosen: &'a [bool],
    /// The graph of stacks, from later to earlier.
    backwards: Graph<&'a Stack>,
    /// For each node of the graph of stacks, the length of the longest path to it.
    depths: Vec<usize>,
    /// For each deployment name, the least depth of any stack that has it.
    first_depths: FxHashMap<View<'a>, usize>,
    /// The node in `graph` for each node of the graph of stacks in each view.
    copies: FxHashMap<(NodeId, View<'a>), NodeId>,
    /// The copies that do not have the edges from their predecessors yet.
    unconnected: Vec<(NodeId, View<'a>)>,
    graph: Graph<DeploymentId>,
}

impl<'a> Copier<'a> {
    /// Gives each copy the edges from its predecessors, which are copied as needed.
    fn connect(&mut self) {
        while let Some((original, view)) = self.unconnected.pop() {
            let later = self.copies[&(original, view)];
            for predecessor in self.backwards.successors(original).to_vec() {
                let earlier = self.copy_of(predecessor, view);
                self.graph.add_edge(earlier, later);
            }
        }
    }

    /// The node for `original` in `view`. A new one is a junction that waits for all chosen deployments of that stack.
    fn copy_of(&mut self, original: NodeId, view: View<'a>) -> NodeId {
        if let Some(&copy) = self.copies.get(&(original, view)) {
            return copy;
        }
        if view != View::Shared && self.depths[original] <= self.first_depths[&view] {
            return self.copy_of(original, View::Shared);
        }
        let junction = self.graph.add(Node::Junction);
        if let Some(stack) = self.backwards.item(original) {
            for deployment in self.all.of(stack).iter().filter(|it| self.is_chosen[it.id]) {
                self.graph.add_edge(DeploymentGraph::node(deployment.id), junction);
            }
        }
        self.copies.insert((original, view), junction);
        self.unconnected.push((original, view));
        junction
    }
}

/// For each node, the length of the longest path to it. All that is before a node has a lesser depth.
fn depths(graph: &Graph<&Stack>) -> Vec<usize> {
    let mut depths = vec![0; graph.len()];
    for node in graph.sorted() {
        for &next in graph.successors(node) {
            depths[next] = depths[next].max(depths[node] + 1);
        }
    }
    depths
}
