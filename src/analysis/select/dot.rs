//! Writes the graph of stacks for Graphviz, numbered and laid out as Terramate does it.
//!
//! As there, nesting is not drawn, and nor are waves. A dependency is drawn where it adds to `after` and `before`.

use std::collections::BTreeMap;
use std::fmt::Write;

use rustc_hash::FxHashSet;

use super::DeploymentGraph;
use super::declarations::{Side, node_of};
use crate::base::graph::{Graph, Node};
use crate::codegen::project::Stack;
use crate::language::syntax::go_quote;

impl<'p> DeploymentGraph<'_, 'p> {
    /// The graph in Graphviz's language, with `label` naming each stack. Edges from a cycle are red.
    pub fn to_dot(&self, label: fn(&Stack) -> &str) -> String {
        let stacks = self.all.project.stacks();
        let backwards = self.pairs_of_stacks();
        let is_blocked = self.with_waves().blocked();
        let is_cyclic = |stack| self.all.of(stack).iter().any(|it| is_blocked[Self::node(it.id)]);
        let earlier_than =
            |stack| backwards.successors(node_of(stack)).iter().map(|node| &stacks[node.index()]);
        let mut drawing = DotGraph::default();
        let mut is_drawn = vec![false; stacks.len()];
        for start in stacks.iter().filter(|stack| self.declarations.is_reached[stack.index]) {
            drawing.node(label(start));
            let mut path = vec![(start, earlier_than(start))];
            while let Some((later, rest)) = path.last_mut() {
                let Some(earlier) = rest.next() else {
                    path.pop();
                    continue;
                };
                if is_cyclic(earlier) {
                    drawing.edge(label(earlier), label(later), "[color=\"red\"]");
                    continue;
                }
                drawing.edge(label(earlier), label(later), "");
                if !is_drawn[earlier.index] {
                    is_drawn[earlier.index] = true;
                    path.push((earlier, earlier_than(earlier)));
                }
            }
        }
        drawing.text()
    }

    /// An edge from each stack to each that it waits for directly, in the order in which Terramate finds them.
    fn pairs_of_stacks(&self) -> Graph<&'p Stack> {
        let mut backwards = Graph::default();
        for stack in self.all.project.stacks() {
            backwards.add(Node::Item(stack));
        }
        for declaration in &self.declarations.list {
            for member in self.declarations.groups.members(declaration.group) {
                match declaration.side {
                    Side::After => backwards.add_edge(node_of(declaration.stack), node_of(member)),
                    Side::Before => backwards.add_edge(node_of(member), node_of(declaration.stack)),
                }
            }
        }
        let mut added = Vec::new();
        for edge in &self.inferred_edges {
            let owner = self.all[edge.earlier.index()].stack;
            let reader = self.all[edge.later.index()].stack;
            if !reader.dir.is_within(&owner.dir) && !backwards.leads_to(node_of(reader), node_of(owner)) {
                added.push((reader, owner));
            }
        }
        for (reader, owner) in added {
            backwards.add_edge(node_of(reader), node_of(owner));
        }
        backwards
    }
}

/// The nodes and edges that have been drawn so far.
#[derive(Default)]
struct DotGraph<'p> {
    /// The nodes, by their labels.
    nodes: BTreeMap<&'p str, DrawnNode>,
    /// The numbers of the two ends of each edge, so that none is drawn twice.
    edges: FxHashSet<(usize, usize)>,
}

/// One node of the drawing, with the number that names it in Graphviz's language.
struct DrawnNode {
    number: usize,
    /// A line for each edge that starts here.
    edges: String,
}

impl<'p> DotGraph<'p> {
    /// The node with `label`, which gets the next number if it is new.
    fn node(&mut self, label: &'p str) -> &mut DrawnNode {
        let number = self.nodes.len() + 1;
        self.nodes.entry(label).or_insert(DrawnNode { number, edges: String::new() })
    }

    fn edge(&mut self, from: &'p str, to: &'p str, attributes: &str) {
        let start = self.node(from).number;
        let end = self.node(to).number;
        if self.edges.insert((start, end)) {
            _ = writeln!(self.node(from).edges, "\tn{start}->n{end}{attributes};");
        }
    }

    /// The graph in Graphviz's language: first the nodes, and then their edges, both sorted by label.
    fn text(&self) -> String {
        let mut lines = String::new();
        for (label, node) in &self.nodes {
            _ = writeln!(lines, "\tn{}[label={}];", node.number, go_quote(label));
        }
        for node in self.nodes.values() {
            lines.push_str(&node.edges);
        }
        format!("digraph  {{\n\t\n{lines}\t\n}}\n")
    }
}
