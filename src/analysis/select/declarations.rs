//! Collects the order that stacks declare: by `after`, by `before`, and by being nested in one another.

use rustc_hash::{FxHashMap, FxHashSet};

use super::groups::{GroupId, Groups};
use crate::base::diagnostic::Result;
use crate::base::graph::{Graph, Node, NodeId};
use crate::codegen::project::{Project, Stack};

/// The attribute that a declaration is in: `after` or `before`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Side {
    After,
    Before,
}

/// One entry of a stack's `after` or `before`.
pub(super) struct Declaration<'p> {
    pub stack: &'p Stack,
    pub side: Side,
    pub group: GroupId,
}

/// The declarations of the selected stacks, and of all stacks that those lead to.
///
/// As in Terramate, the declarations of a stack that cannot be reached in that way do not count.
pub(super) struct Declarations<'p> {
    project: &'p Project,
    pub groups: Groups<'p>,
    /// The declarations in the order in which Terramate finds them, which is depth first.
    pub list: Vec<Declaration<'p>>,
    /// By the index of a stack, whether the search has reached it.
    pub is_reached: Vec<bool>,
    /// By the index of a stack, the stack that it runs after because it is nested there.
    parents: Vec<Option<&'p Stack>>,
    /// For each group, how many of its members the search has been to.
    visited_members: FxHashMap<GroupId, usize>,
}

impl<'p> Declarations<'p> {
    /// Searches from `selected`. `needed_by` gives the stacks that a stack waits for without declaring it, and
    /// `needed_units` those of them that Terragrunt would run first.
    pub fn new(
        project: &'p Project,
        selected: &[&'p Stack],
        needed_by: impl Fn(&Stack) -> Vec<&'p Stack>,
        needed_units: impl Fn(&Stack) -> Vec<&'p Stack>,
    ) -> Result<Self> {
        let mut declarations = Self {
            project,
            groups: Groups::new(project),
            list: Vec::new(),
            is_reached: vec![false; project.stacks().len()],
            parents: ordering_parents(project, selected, needed_units),
            visited_members: FxHashMap::default(),
        };
        let nested = project.stacks().iter().filter(|stack| declarations.parents[stack.index].is_some());
        let mut starts: Vec<&Stack> = selected.iter().copied().chain(nested).collect();
        let mut next = 0;
        while let Some(&start) = starts.get(next) {
            next += 1;
            for stack in declarations.search_from(start)? {
                starts.extend(needed_by(stack));
            }
        }
        Ok(declarations)
    }

    /// Reads the declarations that lead on from `start`, and returns the stacks that are reached for the first time.
    fn search_from(&mut self, start: &'p Stack) -> Result<Vec<&'p Stack>> {
        let mut reached = Vec::new();
        let mut open_groups = Vec::new();
        let mut next = Some(start);
        while let Some(stack) = next {
            if !self.is_reached[stack.index] {
                self.is_reached[stack.index] = true;
                reached.push(stack);
                let known = self.list.len();
                self.read(stack)?;
                open_groups.extend(self.list[known..].iter().rev().map(|declaration| declaration.group));
            }
            next = self.next_member(&mut open_groups);
        }
        Ok(reached)
    }

    /// The next member of the last of `open_groups` that has one left.
    fn next_member(&mut self, open_groups: &mut Vec<GroupId>) -> Option<&'p Stack> {
        loop {
            let group = *open_groups.last()?;
            let visited = self.visited_members.entry(group).or_default();
            if let Some(&member) = self.groups.members(group).get(*visited) {
                *visited += 1;
                return Some(member);
            }
            open_groups.pop();
        }
    }

    /// Adds the entries of the `after` and `before` of `stack` to the list.
    fn read(&mut self, stack: &'p Stack) -> Result<()> {
        let after = self.groups.earlier(stack)?;
        let before = self.groups.named(stack, &stack.before)?;
        for (side, mut groups) in [(Side::After, after), (Side::Before, before)] {
            groups.sort_by_key(|&group| self.groups.members(group)[0].index);
            self.list.extend(groups.into_iter().map(|group| Declaration { stack, side, group }));
        }
        Ok(())
    }

    /// The graph of stacks, in which each group is a junction. Its first nodes are the project's stacks.
    pub fn graph(&self) -> Graph<&'p Stack> {
        let mut graph = Graph::default();
        for stack in self.project.stacks() {
            graph.add(Node::Item(stack));
        }
        for stack in self.project.stacks() {
            if let Some(parent) = self.parents[stack.index] {
                graph.add_edge(node_of(parent), node_of(stack));
            }
        }
        let mut junctions = FxHashMap::default();
        for &Declaration { stack, side, group } in &self.list {
            let junction = *junctions.entry((side, group)).or_insert_with(|| {
                let junction = graph.add(Node::Junction);
                for member in self.groups.members(group) {
                    match side {
                        Side::After => graph.add_edge(node_of(member), junction),
                        Side::Before => graph.add_edge(junction, node_of(member)),
                    }
                }
                junction
            });
            match side {
                Side::After => graph.add_edge(junction, node_of(stack)),
                Side::Before => graph.add_edge(node_of(stack), junction),
            }
        }
        graph
    }
}

/// The node of a stack in a graph whose first nodes are the project's stacks.
pub(super) fn node_of(stack: &Stack) -> NodeId {
    NodeId::new(stack.index)
}

/// For each stack, the nearest one that it runs after by nesting.
///
/// Terramate puts a selected stack before each selected one inside it, and before all that is nested in that one.
/// A stack at the project's root is nobody's parent, so it may come after others. Nor does a Terragrunt unit
/// come before a unit inside it that it depends on.
fn ordering_parents<'p>(
    project: &'p Project,
    selected: &[&'p Stack],
    needed_units: impl Fn(&Stack) -> Vec<&'p Stack>,
) -> Vec<Option<&'p Stack>> {
    let mut is_selected = vec![false; project.stacks().len()];
    for stack in selected {
        is_selected[stack.index] = !stack.dir.is_root();
    }
    let at_and_above =
        |stack: &'p Stack| std::iter::successors(Some(stack), |stack| project.parent_stack(stack));
    // By the index of a parent, the stacks that it needs however indirectly, and those that they are nested in.
    let mut needed_by_parent = FxHashMap::default();
    let mut needs = |parent: &'p Stack, stack: &Stack| {
        let needed = needed_by_parent.entry(parent.index).or_insert_with(|| {
            let mut needed = FxHashSet::default();
            let mut seen = FxHashSet::default();
            let mut pending = needed_units(parent);
            while let Some(unit) = pending.pop() {
                if seen.insert(unit.index) {
                    needed.extend(at_and_above(unit).map(|stack| stack.index));
                    pending.extend(needed_units(unit));
                }
            }
            needed
        });
        needed.contains(&stack.index)
    };
    let parent_of = |stack: &'p Stack| {
        let mut parents = at_and_above(stack).filter(|stack| is_selected[stack.index]).skip(1);
        parents.find(|parent| !needs(parent, stack))
    };
    project.stacks().iter().map(parent_of).collect()
}
