//! Widens a selection along `wants` and `wanted_by`.

use rustc_hash::FxHashMap;

use super::declarations::node_of;
use super::groups::Groups;
use crate::base::diagnostic::{Diagnostics, Result};
use crate::base::graph::{Graph, Node};
use crate::codegen::project::{Project, Stack};

/// The graph of which stack brings which into a selection.
pub(super) struct Wants<'p> {
    /// An edge leads from a stack to one that it wants. Its first nodes are the project's stacks.
    graph: Graph<&'p Stack>,
    pub warnings: Diagnostics,
}

impl<'p> Wants<'p> {
    pub fn new(project: &'p Project) -> Result<Self> {
        let mut groups = Groups::new(project);
        let mut graph = Graph::default();
        for stack in project.stacks() {
            graph.add(Node::Item(stack));
        }
        let mut to_members = FxHashMap::default();
        let mut from_members = FxHashMap::default();
        for stack in project.stacks() {
            for group in groups.named(stack, &stack.wants)? {
                let junction = *to_members.entry(group).or_insert_with(|| graph.add(Node::Junction));
                graph.add_edge(node_of(stack), junction);
            }
            for group in groups.named(stack, &stack.wanted_by)? {
                let junction = *from_members.entry(group).or_insert_with(|| graph.add(Node::Junction));
                graph.add_edge(junction, node_of(stack));
            }
        }
        for (group, junction) in to_members {
            for member in groups.members(group) {
                graph.add_edge(junction, node_of(member));
            }
        }
        for (group, junction) in from_members {
            for member in groups.members(group) {
                graph.add_edge(node_of(member), junction);
            }
        }
        Ok(Self { graph, warnings: groups.warnings })
    }

    /// `selected` and all that they want, however indirectly. Sorted by path.
    pub fn with_wanted(&self, selected: &[&'p Stack]) -> Vec<&'p Stack> {
        let wanted = self.graph.walk(selected.iter().map(|stack| node_of(stack)), |_| true);
        let wanted = wanted.filter_map(|node| self.graph.item(node));
        let mut stacks: Vec<_> = selected.iter().chain(wanted).copied().collect();
        stacks.sort_by_key(|stack| stack.index);
        stacks.dedup_by_key(|stack| stack.index);
        stacks
    }
}
