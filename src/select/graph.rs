//! The selected stacks, and what joins them to each other, to modules and to the instances that make them.

use std::collections::BTreeSet;

use rayon::prelude::*;

use super::{Links, Selection};
use crate::deployments::{StateGraph, Tie};
use crate::diagnostic::Diagnostics;
use crate::path::ProjectPath;
use crate::project::{Project, Stack};
use crate::syntax::Name;
use crate::terraform::{InputKind, Inputs, Options};
use crate::terragrunt::Reader;

/// More arrows than this between two groups of stacks go through a junction.
const MOST_PAIRS: usize = 100;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Node {
    Stack(ProjectPath),
    Module(ProjectPath),
    /// A point that stands between many earlier and many later stacks, by its number.
    Junction(usize),
    /// Its file and its name.
    Instance(ProjectPath, Name),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Edge {
    RunsBefore,
    Calls,
    StateIsReadBy,
    Makes,
}

#[derive(Default)]
pub(crate) struct Graph {
    pub nodes: BTreeSet<Node>,
    pub edges: BTreeSet<(Node, Node, Edge)>,
}

fn node(stack: &Stack) -> Node {
    Node::Stack(stack.dir.clone())
}

impl Graph {
    /// Order that holds through a stack that is not selected is drawn too.
    pub fn of_order(selection: &Selection) -> Self {
        let stacks = selection.stacks();
        let mut graph = Self { nodes: stacks.iter().map(|stack| node(stack)).collect(), ..Self::default() };
        for [earlier, later] in Links::new(selection.project()).waits(&stacks) {
            let [earlier, later] =
                [earlier, later].map(|group| Vec::from_iter(group.iter().map(|it| node(it))));
            if earlier.len() * later.len() > MOST_PAIRS.max(earlier.len() + later.len()) {
                let junction = [Node::Junction(graph.nodes.len())];
                graph.put_before(&earlier, &junction);
                graph.put_before(&junction, &later);
                graph.nodes.extend(junction);
            } else {
                graph.put_before(&earlier, &later);
            }
        }
        graph.add_state_reads(selection);
        graph
    }

    fn put_before(&mut self, earlier: &[Node], later: &[Node]) {
        for first in earlier {
            self.edges.extend(later.iter().map(|second| (first.clone(), second.clone(), Edge::RunsBefore)));
        }
    }

    fn add_state_reads(&mut self, selection: &Selection) {
        let of_units = StateGraph::of_units(&selection.all, &Reader::new(selection.project().listed_files()));
        let by_state = selection.state_reads().into_iter().flat_map(StateGraph::edges);
        for (read, owner) in by_state.filter(|(read, _)| read.tie == Tie::State).chain(of_units.edges()) {
            let [owner, reader] = [owner, read.reader].map(|index| node(selection.all[index].stack));
            if owner != reader && self.nodes.contains(&owner) && self.nodes.contains(&reader) {
                let edge = if read.tie == Tie::State { Edge::StateIsReadBy } else { Edge::RunsBefore };
                self.edges.insert((owner, reader, edge));
            }
        }
    }

    pub fn add_instances(&mut self, project: &Project, stacks: &[&Stack]) {
        for stack in stacks {
            for claim in project.bundles.claims(&stack.dir).iter().filter(|claim| claim.is_wanted) {
                let name = project.bundles.instance(claim).name();
                let instance = Node::Instance(name.span.file(), name.text.clone());
                self.nodes.insert(instance.clone());
                self.edges.insert((instance, node(stack), Edge::Makes));
            }
        }
    }

    /// Gives warnings for the calls that cannot be followed.
    pub fn add_calls(&mut self, project: &Project, stacks: &[&Stack]) -> Diagnostics {
        let reader = Reader::new(project.listed_files());
        let calls = stacks.par_iter().map(|stack| {
            let options = Options {
                is_foreign: Some(&|_| true),
                skip_file_reads: true,
                skip_tests: true,
                ..Options::default()
            };
            let Inputs { list: inputs, warnings } = reader.all_inputs(reader.module(&stack.dir), options);
            let calls = inputs
                .iter()
                .filter(|input| matches!(input.kind, InputKind::Module | InputKind::MissingModule));
            // A unit's source may be named in a file that it includes.
            let caller =
                |from: Option<usize>| match from.filter(|&index| inputs[index].kind == InputKind::Module) {
                    Some(index) => Node::Module(inputs[index].path.clone()),
                    None => node(stack),
                };
            (
                calls.map(|call| (caller(call.from), Node::Module(call.path.clone()))).collect::<Vec<_>>(),
                warnings,
            )
        });
        let (calls, warnings): (Vec<_>, Vec<_>) = calls.unzip();
        for (caller, module) in calls.into_iter().flatten() {
            self.nodes.insert(module.clone());
            self.edges.insert((caller, module, Edge::Calls));
        }
        warnings.into_iter().flatten().collect()
    }
}
