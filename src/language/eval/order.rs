//! The order in which definitions are evaluated. It depends on their names and references, never on values.
//!
//! A definition comes after all that it reads. Beyond that, order shows only where a deeper directory replaces
//! an object that a higher one extends. To agree with Terramate there, each definition gets the time at which
//! Terramate would evaluate it. Terramate sweeps the directories from the top, short paths first, and repeats the
//! sweep until no definition is left.

use std::mem::{Discriminant, discriminant};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Assigned, Definition};
use crate::language::syntax::Name;

/// The definitions of each directory, from the root down.
pub(crate) type Levels<'a> = [&'a [Arc<Definition>]];

/// The position of a definition in [`Levels`].
#[derive(Clone, Copy, Debug)]
pub(super) struct Position {
    pub level: usize,
    pub index: usize,
    /// The level at which Terramate evaluates the definition. That is a higher one if it overrides a definition there.
    pub turn: usize,
}

impl Position {
    /// The definition at this position.
    pub fn of<'a>(self, levels: &Levels<'a>) -> &'a Definition {
        &levels[self.level][self.index]
    }
}

/// The order in which to evaluate a namespace's definitions.
pub(crate) struct Order {
    /// The definitions that no deeper one overrides, in the order of evaluation.
    pub(super) steps: Vec<Position>,
    /// The cycles among the definitions. Each definition in a cycle reads the next.
    pub(super) cycles: Vec<Vec<Position>>,
}

/// The facts about one directory's definitions that [`Order`] depends on. Levels with equal keys can share an order.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct OrderKey(Vec<DefinitionKey>);

/// The facts about one definition that [`Order`] depends on.
#[derive(PartialEq, Eq, Hash)]
struct DefinitionKey {
    path: Vec<Name>,
    kind: Discriminant<Assigned>,
    reads: Vec<Vec<Name>>,
}

impl OrderKey {
    pub fn of(definitions: &[Arc<Definition>]) -> Self {
        let key_of = |each: &Arc<Definition>| DefinitionKey {
            path: each.path.clone(),
            kind: discriminant(&each.assigned),
            reads: each.reads.clone(),
        };
        Self(definitions.iter().map(key_of).collect())
    }
}

/// The point in Terramate's sweeps at which a definition is evaluated. The fields compare in this order.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct SweepTime {
    sweep: usize,
    level: usize,
    path_length: usize,
    /// A definition that reads the whole namespace comes after the others of its level and length.
    reads_everything: bool,
}

/// A node of the dependency graph. It stands for a definition, or for all definitions at and below a path. Nodes of the
/// second kind keep the number of edges linear.
#[derive(Default)]
struct Node {
    /// The deepest definition of the path, or `None` for a node that stands for many.
    definition: Option<Position>,
    /// Each level that defines this path. A sweep tries the deepest definition at all of them.
    levels: Vec<usize>,
    /// The nodes whose values this node needs.
    reads: Vec<usize>,
    /// The nodes that assign the objects which this definition extends.
    extends: Vec<usize>,
}

impl Order {
    /// Orders the definitions of `levels`: first by their dependencies, and then stably by their [`SweepTime`].
    pub fn new(levels: &Levels) -> Self {
        let nodes = dependency_graph(levels);
        let (sorted, cycles) = topological_sort(&nodes);
        let mut times = vec![SweepTime::default(); nodes.len()];
        for &id in &sorted {
            times[id] = sweep_time(&nodes[id], &nodes, &times, levels);
        }
        let mut steps = sorted;
        steps.sort_by_key(|&id| times[id]);
        let position = |id: usize| Some(Position { turn: times[id].level, ..nodes[id].definition? });
        let positions = |ids: Vec<usize>| ids.into_iter().filter_map(position).collect();
        Self { steps: positions(steps), cycles: cycles.into_iter().map(positions).collect() }
    }
}

/// The graph of which definitions read and extend which. A reference depends on the definitions of the objects around
/// its path, and on all definitions at and below that path.
fn dependency_graph(levels: &Levels) -> Vec<Node> {
    let mut nodes = Vec::<Node>::new();
    // The node of each path, keyed also by whether its definition is an assignment.
    let mut defined = FxHashMap::<(&[Name], bool), usize>::default();
    let mut subtrees = FxHashMap::<&[Name], usize>::default();
    for (level, definitions) in levels.iter().enumerate() {
        for (index, definition) in definitions.iter().enumerate() {
            let id = *defined.entry((&definition.path, definition.is_assignment())).or_insert(nodes.len());
            if id == nodes.len() {
                nodes.push(Node::default());
                add_to_subtrees(&definition.path, id, &mut subtrees, &mut nodes);
            }
            nodes[id].definition = Some(Position { level, index, turn: level });
            nodes[id].levels.push(level);
        }
    }
    let longest = defined.keys().map(|(path, _)| path.len()).max().unwrap_or(0);
    for node in &mut nodes {
        let Some(definition) = node.definition.map(|position| position.of(levels)) else { continue };
        for read in definition.reads.iter().filter(|read| !read.is_empty()) {
            let above = (1..read.len().min(longest + 1))
                .flat_map(|length| [(&read[..length], true), (&read[..length], false)]);
            node.reads.extend(above.filter_map(|key| defined.get(&key)).chain(subtrees.get(&read[..])));
        }
        if !matches!(definition.assigned, Assigned::Unset) {
            let path = &definition.path;
            node.extends.extend((1..path.len()).filter_map(|length| defined.get(&(&path[..length], true))));
        }
    }
    nodes
}

/// Adds the node `member` to the node for everything at and below `path`. A node that has to be created for this is in
/// turn added to that of the parent path.
fn add_to_subtrees<'a>(
    path: &'a [Name],
    mut member: usize,
    subtrees: &mut FxHashMap<&'a [Name], usize>,
    nodes: &mut Vec<Node>,
) {
    for length in (1..=path.len()).rev() {
        let id = *subtrees.entry(&path[..length]).or_insert(nodes.len());
        if id < nodes.len() {
            nodes[id].reads.push(member);
            return;
        }
        nodes.push(Node { reads: vec![member], ..Node::default() });
        member = id;
    }
}

/// The nodes, each after its dependencies, and the cycles that were met. This is a depth-first search with an explicit
/// stack, since chains can be long.
fn topological_sort(nodes: &[Node]) -> (Vec<usize>, Vec<Vec<usize>>) {
    /// The state of a node in the search. `OnStack` holds its depth.
    #[derive(Clone, Copy, PartialEq)]
    enum Mark {
        New,
        OnStack(usize),
        Done,
    }
    const MAX_CYCLES: usize = 20;
    let dependencies = |id: usize| nodes[id].reads.iter().chain(&nodes[id].extends);
    let mut marks = vec![Mark::New; nodes.len()];
    let mut sorted = Vec::with_capacity(nodes.len());
    let mut cycles = Vec::new();
    let mut stack = Vec::new();
    for start in 0..nodes.len() {
        if marks[start] == Mark::New {
            marks[start] = Mark::OnStack(0);
            stack.push((start, dependencies(start)));
        }
        while let Some((id, remaining)) = stack.last_mut() {
            match remaining.next().map(|&next| (next, marks[next])) {
                Some((next, Mark::New)) => {
                    marks[next] = Mark::OnStack(stack.len());
                    stack.push((next, dependencies(next)));
                }
                Some((_, Mark::OnStack(depth))) if cycles.len() < MAX_CYCLES => {
                    cycles.push(stack[depth..].iter().map(|(id, _)| *id).collect());
                }
                Some(_) => {}
                None => {
                    marks[*id] = Mark::Done;
                    sorted.push(*id);
                    stack.pop();
                }
            }
        }
    }
    (sorted, cycles)
}

/// The time at which Terramate evaluates `node`, given the `times` of its dependencies.
///
/// At each level that defines the path, the definition is evaluated in the sweep in which its dependencies are ready,
/// or in the next sweep if that level has been passed by then. The earliest of those times counts.
fn sweep_time(node: &Node, nodes: &[Node], times: &[SweepTime], levels: &Levels) -> SweepTime {
    let read = node.reads.iter().map(|&id| times[id]).max().unwrap_or_default();
    let Some(definition) = node.definition.map(|position| position.of(levels)) else { return read };
    let earliest_at = |&level: &usize| {
        // An object that a deeper directory assigns is not waited for: it replaces what is there.
        let is_awaited = |&&id: &&usize| {
            nodes[id].definition.is_some_and(|object| {
                object.level <= level || matches!(object.of(levels).assigned, Assigned::Map(_))
            })
        };
        let ready = node.extends.iter().filter(is_awaited).map(|&id| times[id]).fold(read, SweepTime::max);
        let turn = SweepTime {
            sweep: ready.sweep,
            level,
            path_length: definition.path.len(),
            reads_everything: definition.reads_everything(),
        };
        SweepTime { sweep: turn.sweep + usize::from(turn < ready), ..turn }
    };
    node.levels.iter().map(earliest_at).min().unwrap_or(read)
}
