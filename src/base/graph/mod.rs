//! A [`Graph`] says which things come before others, and a [`Schedule`] works through them in that order.
//!
//! Nothing here knows of stacks. An edge leads from what is earlier to what is later.

mod cycles;
mod id;
mod parallel;
mod schedule;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;

use rustc_hash::FxHashSet;

pub(crate) use cycles::Cycle;
pub(crate) use id::index_type;
pub(crate) use parallel::{Earlier, Outcome};
pub(crate) use schedule::{Position, Schedule};

index_type! {
    /// A node of one [`Graph`]. Nodes are numbered in the order in which they were added.
    NodeId
}

/// A node of a [`Graph`]: one of the things to order, or a point that only joins edges.
#[derive(Clone, Debug)]
pub(crate) enum Node<T> {
    Item(T),
    /// A point between many earlier and many later nodes, which saves an edge for each pair of them.
    Junction,
    /// A junction that no failure may pass, such as the start of a wave.
    Gate,
}

/// The constraint that `later` waits for `earlier`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Edge {
    pub earlier: NodeId,
    pub later: NodeId,
}

/// A directed graph. It may have cycles until it becomes a [`Schedule`].
#[derive(Clone)]
pub(crate) struct Graph<T> {
    nodes: Vec<Node<T>>,
    /// The nodes that wait for each node directly.
    successors: Vec<Vec<NodeId>>,
}

impl<T> Default for Graph<T> {
    fn default() -> Self {
        Self { nodes: Vec::new(), successors: Vec::new() }
    }
}

impl<T> Graph<T> {
    pub fn add(&mut self, node: Node<T>) -> NodeId {
        self.nodes.push(node);
        self.successors.push(Vec::new());
        NodeId::new(self.nodes.len() - 1)
    }

    pub fn add_edge(&mut self, earlier: NodeId, later: NodeId) {
        self.successors[earlier].push(later);
    }

    /// Copies the nodes and edges of `other` into this graph, and returns the copy of each of its nodes.
    ///
    /// An item that `convert` gives `None` for becomes a junction, so that order still holds through it.
    pub fn append<U>(&mut self, other: &Graph<U>, mut convert: impl FnMut(&U) -> Option<T>) -> Vec<NodeId> {
        let mut copies = Vec::with_capacity(other.len());
        for node in &other.nodes {
            copies.push(self.add(match node {
                Node::Item(item) => convert(item).map_or(Node::Junction, Node::Item),
                Node::Junction => Node::Junction,
                Node::Gate => Node::Gate,
            }));
        }
        for edge in other.edges() {
            self.add_edge(copies[edge.earlier], copies[edge.later]);
        }
        copies
    }

    /// The number of nodes, junctions included.
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn ids(&self) -> impl Iterator<Item = NodeId> + use<T> {
        NodeId::up_to(self.len())
    }

    pub fn node(&self, id: NodeId) -> &Node<T> {
        &self.nodes[id]
    }

    /// The item at a node, or `None` for a junction or a gate.
    pub fn item(&self, id: NodeId) -> Option<&T> {
        match self.node(id) {
            Node::Item(item) => Some(item),
            Node::Junction | Node::Gate => None,
        }
    }

    pub fn is_gate(&self, id: NodeId) -> bool {
        matches!(self.node(id), Node::Gate)
    }

    /// The nodes that wait for `id` directly.
    pub fn successors(&self, id: NodeId) -> &[NodeId] {
        &self.successors[id]
    }

    pub fn edges(&self) -> impl Iterator<Item = Edge> {
        self.ids()
            .flat_map(|earlier| self.successors(earlier).iter().map(move |&later| Edge { earlier, later }))
    }

    /// The same nodes, with every edge turned around.
    pub fn reversed(&self) -> Self
    where
        T: Clone,
    {
        let mut reversed = Self { nodes: self.nodes.clone(), successors: vec![Vec::new(); self.len()] };
        for edge in self.edges() {
            reversed.add_edge(edge.later, edge.earlier);
        }
        reversed
    }

    /// For each node, whether at least one edge leads to it from `starts`.
    pub fn reachable_from(&self, starts: impl IntoIterator<Item = NodeId>) -> Vec<bool> {
        let mut is_reached = vec![false; self.len()];
        let mut pending = Vec::from_iter(starts);
        while let Some(node) = pending.pop() {
            for &next in self.successors(node) {
                if !is_reached[next] {
                    is_reached[next] = true;
                    pending.push(next);
                }
            }
        }
        is_reached
    }

    /// The nodes that edges lead to from `starts`, each once and the nearest first.
    ///
    /// The walk goes on only from the nodes that `may_pass` accepts. It costs no more than what is taken from it.
    pub fn walk(
        &self,
        starts: impl IntoIterator<Item = NodeId>,
        may_pass: impl Fn(NodeId) -> bool,
    ) -> impl Iterator<Item = NodeId> {
        let mut seen = FxHashSet::default();
        let mut pending = VecDeque::from_iter(starts);
        let mut successors = [].iter();
        std::iter::from_fn(move || {
            loop {
                match successors.next() {
                    Some(&node) if seen.insert(node) => {
                        if may_pass(node) {
                            pending.push_back(node);
                        }
                        return Some(node);
                    }
                    Some(_) => {}
                    None => successors = self.successors(pending.pop_front()?).iter(),
                }
            }
        })
    }

    /// Whether `later` waits for `earlier`, directly or through other nodes.
    pub fn leads_to(&self, earlier: NodeId, later: NodeId) -> bool {
        self.walk([earlier], |_| true).any(|node| node == later)
    }

    /// The nodes in an order that keeps every edge. Those on a cycle or after one are left out.
    ///
    /// This is Terramate's order. Items wait in a queue, and those that one item sets free join it by their ids.
    /// A junction never waits in the queue, so the order is that of a graph with an edge for each pair.
    pub fn sorted(&self) -> Vec<NodeId> {
        let mut waiting = self.predecessor_counts();
        let mut freed: Vec<NodeId> = self.ids().filter(|&node| waiting[node] == 0).collect();
        let mut queue = VecDeque::new();
        let mut sorted = Vec::with_capacity(self.len());
        let mut take = |node: NodeId, freed: &mut Vec<NodeId>| {
            sorted.push(node);
            for &next in self.successors(node) {
                waiting[next] -= 1;
                if waiting[next] == 0 {
                    freed.push(next);
                }
            }
        };
        loop {
            let mut freed_items = Vec::new();
            while let Some(node) = freed.pop() {
                match self.item(node) {
                    Some(_) => freed_items.push(node),
                    None => take(node, &mut freed),
                }
            }
            freed_items.sort_unstable();
            queue.extend(freed_items);
            match queue.pop_front() {
                Some(item) => take(item, &mut freed),
                None => return sorted,
            }
        }
    }

    /// For each node, the number of edges that lead to it.
    fn predecessor_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.len()];
        for edge in self.edges() {
            counts[edge.later] += 1;
        }
        counts
    }
}
