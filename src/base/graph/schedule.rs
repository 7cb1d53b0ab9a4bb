//! A schedule is a graph with no cycle, and the order of its items in a sequential run.

use super::{Cycle, Graph, Node, NodeId, index_type};

index_type! {
    /// The position of an item in the order of one [`Schedule`], counted from zero.
    Position
}

/// The selected items of a graph in order, with what each of them waits for.
pub(crate) struct Schedule<T> {
    items: Vec<T>,
    /// The node of each position.
    pub(super) nodes: Vec<NodeId>,
    /// The items that are not selected are junctions here.
    pub(super) graph: Graph<Position>,
    /// `graph` with its edges turned around.
    backwards: Graph<Position>,
}

/// Where an item stands in a drawing of a schedule.
#[derive(Clone, Default)]
pub(crate) struct DrawingStep {
    /// How many items must run before it, one after another.
    pub depth: usize,
    /// A few of the items that it waits for directly, other than through a gate.
    pub after: Vec<Position>,
}

impl<T: Clone> Schedule<T> {
    /// Orders the items that `is_selected` accepts. Order still holds through the others.
    pub fn new(graph: Graph<T>, is_selected: impl Fn(&T) -> bool) -> Result<Self, Cycle<T>> {
        let mut nodes = graph.sorted();
        if nodes.len() < graph.len()
            && let Some(cycle) = graph.find_cycle()
        {
            return Err(cycle);
        }
        nodes.retain(|&node| graph.item(node).is_some_and(&is_selected));
        let items = nodes.iter().filter_map(|&node| graph.item(node).cloned()).collect();
        Ok(Self::in_order(items, nodes, graph))
    }

    /// The same items from the last to the first, each waiting for those that waited for it.
    pub fn reversed(mut self) -> Self {
        self.items.reverse();
        self.nodes.reverse();
        Self::in_order(self.items, self.nodes, self.backwards)
    }

    /// Builds a schedule from `items` in their order and the node of each in `source`. Every other item becomes a
    /// junction.
    fn in_order<U>(items: Vec<T>, nodes: Vec<NodeId>, source: Graph<U>) -> Self {
        let joint = |node| if source.is_gate(node) { Node::Gate } else { Node::Junction };
        let mut graph = Graph { nodes: source.ids().map(joint).collect(), successors: source.successors };
        for (position, &node) in Position::up_to(nodes.len()).zip(&nodes) {
            graph.nodes[node] = Node::Item(position);
        }
        let backwards = graph.reversed();
        Self { items, nodes, graph, backwards }
    }
}

impl<T> Schedule<T> {
    /// The selected items, by position.
    pub fn items(&self) -> &[T] {
        &self.items
    }

    /// The graph that the schedule was made from, with the same nodes. The items that are not selected are junctions.
    pub fn graph(&self) -> &Graph<Position> {
        &self.graph
    }

    pub fn positions(&self) -> impl DoubleEndedIterator<Item = Position> + ExactSizeIterator + use<T> {
        Position::up_to(self.items.len())
    }

    /// The sorted positions of all that the items at `positions` wait for, however indirectly, other than through a
    /// gate.
    pub fn earlier_than(&self, positions: &[Position]) -> Vec<Position> {
        let starts = positions.iter().map(|&position| self.nodes[position]);
        let earlier = self.backwards.walk(starts, |node| !self.graph.is_gate(node));
        let mut earlier: Vec<_> = earlier.filter_map(|node| self.graph.item(node).copied()).collect();
        earlier.sort_unstable();
        earlier
    }

    /// For each position, where its item stands in a drawing.
    pub fn steps(&self) -> Vec<DrawingStep> {
        const MOST_NAMED: usize = 8;
        let mut steps = vec![DrawingStep::default(); self.graph.len()];
        for node in self.graph.sorted() {
            let passed_on = match *self.graph.node(node) {
                Node::Item(position) => DrawingStep { depth: steps[node].depth + 1, after: vec![position] },
                Node::Gate => DrawingStep { depth: steps[node].depth, after: Vec::new() },
                Node::Junction => steps[node].clone(),
            };
            for &next in self.graph.successors(node) {
                let step = &mut steps[next];
                step.depth = step.depth.max(passed_on.depth);
                for position in &passed_on.after {
                    if step.after.len() < MOST_NAMED && !step.after.contains(position) {
                        step.after.push(*position);
                    }
                }
            }
        }
        self.nodes.iter().map(|&node| std::mem::take(&mut steps[node])).collect()
    }
}
