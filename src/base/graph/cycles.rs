//! Finds the cycles of a graph, and adds edges without closing one.

use rustc_hash::FxHashMap;

use super::{Edge, Graph, NodeId};

/// The items on one cycle. Each comes after the next, and the last comes after the first.
#[derive(Debug)]
pub(crate) struct Cycle<T>(pub Vec<T>);

impl<T: Clone> Graph<T> {
    /// For each node, whether it is on a cycle or comes after one.
    pub fn blocked(&self) -> Vec<bool> {
        let mut is_blocked = vec![true; self.len()];
        for node in self.sorted() {
            is_blocked[node] = false;
        }
        is_blocked
    }

    /// One cycle of the graph, if it has any.
    pub fn find_cycle(&self) -> Option<Cycle<T>> {
        let is_blocked = self.blocked();
        let mut node = self.ids().find(|&node| is_blocked[node])?;
        // Every blocked node waits for another that is blocked, so walking back from one ends in a circle.
        let backwards = self.reversed();
        let mut path: Vec<NodeId> = Vec::new();
        let mut step_of = FxHashMap::default();
        while !step_of.contains_key(&node) {
            step_of.insert(node, path.len());
            path.push(node);
            node = *backwards.successors(node).iter().find(|&&earlier| is_blocked[earlier])?;
        }
        let circle = &path[step_of[&node]..];
        Some(Cycle(circle.iter().filter_map(|&node| self.item(node).cloned()).collect()))
    }

    /// Adds each of `edges` that closes no cycle with those before it, and returns for each whether it was added.
    pub fn add_edges_unless_circular(&mut self, edges: &[Edge]) -> Vec<bool> {
        if edges.is_empty() {
            return Vec::new();
        }
        let mut with_all = self.clone();
        for edge in edges {
            with_all.add_edge(edge.earlier, edge.later);
        }
        // Only a node that is both after and before a cycle can be on one. Mostly there is none, and so no search.
        let is_after_cycle = with_all.blocked();
        let is_before_cycle = with_all.reversed().blocked();
        let is_suspect = |node: NodeId| is_after_cycle[node] && is_before_cycle[node];
        let mut were_added = Vec::with_capacity(edges.len());
        for &Edge { earlier, later } in edges {
            let closes_cycle = is_suspect(earlier)
                && is_suspect(later)
                && (earlier == later || self.walk([later], is_suspect).any(|node| node == earlier));
            if !closes_cycle {
                self.add_edge(earlier, later);
            }
            were_added.push(!closes_cycle);
        }
        were_added
    }
}
