//! The order in which definitions are evaluated. It depends on their names and references, never on values.
//!
//! A definition comes after all that it reads. Beyond that, order shows only where a deeper directory replaces
//! an object that a higher one extends. To agree with Terramate there, each definition gets the moment at which
//! Terramate would reach it: it sweeps the directories from the top, short paths first, until none is left.

use std::mem::{Discriminant, discriminant};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Assigned, Definition};
use crate::language::syntax::Name;

/// The definitions of each directory, from the root down.
pub(crate) type Levels<'a> = [&'a [Arc<Definition>]];

/// Where a definition stands in [`Levels`].
#[derive(Clone, Copy, Debug)]
pub(super) struct Position {
    pub level: usize,
    pub index: usize,
    /// The level whose turn it takes, which is a higher one if it overrides a definition there.
    pub turn: usize,
}

impl Position {
    pub fn of<'a>(self, levels: &Levels<'a>) -> &'a Definition {
        &levels[self.level][self.index]
    }
}

pub(crate) struct Order {
    /// The definitions that no deeper one overrides.
    pub(super) steps: Vec<Position>,
    /// Rings of definitions, each reading the next.
    pub(super) cycles: Vec<Vec<Position>>,
}

/// All that [`Order`] looks at in one directory. Levels of equal shapes can share an order.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Shape(Vec<Outline>);

#[derive(PartialEq, Eq, Hash)]
struct Outline {
    path: Vec<Name>,
    kind: Discriminant<Assigned>,
    reads: Vec<Vec<Name>>,
}

impl Shape {
    pub fn of(definitions: &[Arc<Definition>]) -> Self {
        let outline = |each: &Arc<Definition>| Outline {
            path: each.path.clone(),
            kind: discriminant(&each.assigned),
            reads: each.reads.clone(),
        };
        Self(definitions.iter().map(outline).collect())
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Moment {
    sweep: usize,
    level: usize,
    path_length: usize,
    /// What reads the whole namespace goes last among its peers.
    reads_everything: bool,
}

/// A definition, or the set of all definitions at and below a path, which keeps the edges linear in number.
#[derive(Default)]
struct Node {
    definition: Option<Position>,
    /// Each level that defines this path. A sweep tries the deepest definition at all of them.
    levels: Vec<usize>,
    reads: Vec<usize>,
    /// The assignments to objects that this one extends.
    extends: Vec<usize>,
}

impl Order {
    pub fn new(levels: &Levels) -> Self {
        let nodes = graph(levels);
        let (sorted, cycles) = sort(&nodes);
        let mut moments = vec![Moment::default(); nodes.len()];
        for &id in &sorted {
            moments[id] = moment(&nodes[id], &nodes, &moments, levels);
        }
        let mut steps = sorted;
        steps.sort_by_key(|&id| moments[id]);
        let position = |id: usize| Some(Position { turn: moments[id].level, ..nodes[id].definition? });
        let positions = |ids: Vec<usize>| ids.into_iter().filter_map(position).collect();
        Self { steps: positions(steps), cycles: cycles.into_iter().map(positions).collect() }
    }
}

fn graph(levels: &Levels) -> Vec<Node> {
    let mut nodes = Vec::<Node>::new();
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

fn add_to_subtrees<'a>(
    path: &'a [Name],
    mut member: usize,
    subtrees: &mut FxHashMap<&'a [Name], usize>,
    nodes: &mut Vec<Node>,
) {
    for length in (1..=path.len()).rev() {
        let id = *subtrees.entry(&path[..length]).or_insert(nodes.len());
        if id < nodes.len() {
            return nodes[id].reads.push(member);
        }
        nodes.push(Node { reads: vec![member], ..Node::default() });
        member = id;
    }
}

/// Each node after those it waits for, and the cycles met on the way. Chains can be long, so nothing recurses.
fn sort(nodes: &[Node]) -> (Vec<usize>, Vec<Vec<usize>>) {
    #[derive(Clone, Copy, PartialEq)]
    enum Mark {
        New,
        OnTrail(usize),
        Done,
    }
    const MOST_CYCLES: usize = 20;
    let waits = |id: usize| nodes[id].reads.iter().chain(&nodes[id].extends);
    let mut marks = vec![Mark::New; nodes.len()];
    let (mut sorted, mut cycles, mut trail) = (Vec::with_capacity(nodes.len()), Vec::new(), Vec::new());
    for start in 0..nodes.len() {
        if marks[start] == Mark::New {
            marks[start] = Mark::OnTrail(0);
            trail.push((start, waits(start)));
        }
        while let Some((id, waiting)) = trail.last_mut() {
            match waiting.next().map(|&next| (next, marks[next])) {
                Some((next, Mark::New)) => {
                    marks[next] = Mark::OnTrail(trail.len());
                    trail.push((next, waits(next)));
                }
                Some((_, Mark::OnTrail(depth))) if cycles.len() < MOST_CYCLES => {
                    cycles.push(trail[depth..].iter().map(|(id, _)| *id).collect());
                }
                Some(_) => {}
                None => {
                    marks[*id] = Mark::Done;
                    sorted.push(*id);
                    trail.pop();
                }
            }
        }
    }
    (sorted, cycles)
}

fn moment(node: &Node, nodes: &[Node], moments: &[Moment], levels: &Levels) -> Moment {
    let read = node.reads.iter().map(|&id| moments[id]).max().unwrap_or_default();
    let Some(definition) = node.definition.map(|position| position.of(levels)) else { return read };
    let earliest_at = |&level: &usize| {
        // An object that a deeper directory assigns is not waited for: it replaces what is there.
        let is_awaited = |&&id: &&usize| {
            nodes[id].definition.is_some_and(|object| {
                object.level <= level || matches!(object.of(levels).assigned, Assigned::Map(_))
            })
        };
        let ready = node.extends.iter().filter(is_awaited).map(|&id| moments[id]).fold(read, Moment::max);
        let turn = Moment {
            sweep: ready.sweep,
            level,
            path_length: definition.path.len(),
            reads_everything: definition.reads_everything(),
        };
        Moment { sweep: turn.sweep + usize::from(turn < ready), ..turn }
    };
    node.levels.iter().map(earliest_at).min().unwrap_or(read)
}
