//! Collects what `terrace graph` draws: the selected stacks, their order, their modules and the bundle instances that
//! make them.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::{DeploymentGraph, Selection};
use crate::analysis::deployments::{DependencyKind, DeploymentId};
use crate::analysis::terraform::{InputKind, InputOptions, InputPaths};
use crate::analysis::terragrunt::StackReader;
use crate::base::diagnostic::{Diagnostics, Result};
use crate::base::graph::NodeId;
use crate::base::path::ProjectPath;
use crate::codegen::project::{Project, Stack};
use crate::language::syntax::Name;

/// More arrows than this between two groups of stacks go through a junction.
const MOST_PAIRS: usize = 100;

/// One node of a drawing.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Shape {
    Stack(ProjectPath),
    Module(ProjectPath),
    /// A point that stands between many earlier and many later stacks, by its number.
    Junction(usize),
    /// A bundle instance, by its file and its name.
    Instance(ProjectPath, Name),
}

/// What an arrow says of the shapes at its start and its end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Arrow {
    RunsBefore,
    Calls,
    StateIsReadBy,
    Makes,
}

/// A graph to be drawn, in no particular language.
#[derive(Default)]
pub(crate) struct Drawing {
    pub shapes: BTreeSet<Shape>,
    pub arrows: BTreeSet<(Shape, Shape, Arrow)>,
}

fn shape_of(stack: &Stack) -> Shape {
    Shape::Stack(stack.dir.clone())
}

impl Drawing {
    /// The selected stacks and their order. Order that holds through a stack that is not selected is drawn too.
    pub fn of_order(selection: &Selection) -> Result<(Self, Diagnostics)> {
        let graph = selection.graph()?;
        let all = &selection.all;
        let mut drawing = Self::default();
        drawing.shapes.extend(selection.stacks().into_iter().map(shape_of));
        let state_reads = drawing.add_state_reads(selection);

        // Deployments that wait for one node are drawn together, so that a large group needs no pairs.
        let backwards = graph.with_waves().reversed();
        let mut waiting = BTreeMap::<NodeId, Vec<DeploymentId>>::new();
        for &id in &selection.chosen {
            for &node in backwards.successors(DeploymentGraph::node(id)) {
                if !backwards.item(node).is_some_and(|&owner| state_reads.contains(&(owner, id))) {
                    waiting.entry(node).or_default().push(id);
                }
            }
        }
        let chosen_at = |node| backwards.item(node).copied().filter(|&id| graph.is_chosen[id]);
        let mut drawn = BTreeSet::new();
        for (node, later) in waiting {
            let earlier: Vec<_> = match chosen_at(node) {
                Some(id) => vec![id],
                None => {
                    backwards.walk([node], |node| chosen_at(node).is_none()).filter_map(chosen_at).collect()
                }
            };
            // A stack is one shape. If it is in several waves, no arrow can stand for those.
            let is_shown = |id: &&DeploymentId| {
                !backwards.is_gate(node)
                    || all.of(all[**id].stack).iter().filter(|it| selection.has(it)).count() == 1
            };
            let shapes = |ids: &[DeploymentId]| -> BTreeSet<Shape> {
                ids.iter().filter(is_shown).map(|&id| shape_of(all[id].stack)).collect()
            };
            drawn.insert((shapes(&earlier), shapes(&later)));
        }
        for (earlier, later) in &drawn {
            drawing.join(earlier, later);
        }
        Ok((drawing, graph.warnings))
    }

    /// Draws that each of `earlier` runs before each of `later`.
    fn join(&mut self, earlier: &BTreeSet<Shape>, later: &BTreeSet<Shape>) {
        if earlier.len() * later.len() > MOST_PAIRS.max(earlier.len() + later.len()) {
            let junction = BTreeSet::from([Shape::Junction(self.shapes.len())]);
            self.join(earlier, &junction);
            self.join(&junction, later);
            self.shapes.extend(junction);
            return;
        }
        for first in earlier {
            self.arrows.extend(later.iter().map(|second| (first.clone(), second.clone(), Arrow::RunsBefore)));
        }
    }

    /// Draws the state reads among what is selected, and returns the owner and the reader of each.
    fn add_state_reads(&mut self, selection: &Selection) -> BTreeSet<(DeploymentId, DeploymentId)> {
        let mut drawn = BTreeSet::new();
        for (dependency, owner) in selection.dependencies().edges() {
            if dependency.kind != DependencyKind::StateRead || !selection.state_reads.counts(dependency) {
                continue;
            }
            let from = shape_of(selection.all[owner].stack);
            let to = shape_of(selection.all[dependency.reader].stack);
            if self.shapes.contains(&from) && self.shapes.contains(&to) {
                drawn.insert((owner, dependency.reader));
                if from != to {
                    self.arrows.insert((from, to, Arrow::StateIsReadBy));
                }
            }
        }
        drawn
    }

    /// Draws the bundle instances that make any of `stacks`.
    pub fn add_instances(&mut self, project: &Project, stacks: &[&Stack]) {
        for stack in stacks {
            for claim in project.bundles.claims(&stack.dir).iter().filter(|claim| claim.is_wanted) {
                let name = project.bundles.instance(claim).name();
                let instance = Shape::Instance(name.span.file(), name.text.clone());
                self.shapes.insert(instance.clone());
                self.arrows.insert((instance, shape_of(stack), Arrow::Makes));
            }
        }
    }

    /// Draws the modules that `stacks` call, and returns warnings about the calls that cannot be followed.
    pub fn add_calls(&mut self, project: &Project, stacks: &[&Stack]) -> Diagnostics {
        let reader = StackReader::new(project.listed_files());
        let calls = stacks.par_iter().map(|stack| {
            let options = InputOptions {
                is_foreign: Some(&|_| true),
                skip_file_reads: true,
                skip_tests: true,
                ..InputOptions::default()
            };
            let InputPaths { list: inputs, warnings, .. } =
                reader.all_inputs(reader.module(&stack.dir), options);
            let calls = inputs
                .iter()
                .filter(|input| matches!(input.kind, InputKind::Module | InputKind::MissingModule));
            // A unit's source may be named in a file that it includes.
            let caller =
                |from: Option<usize>| match from.filter(|&index| inputs[index].kind == InputKind::Module) {
                    Some(index) => Shape::Module(inputs[index].path.clone()),
                    None => shape_of(stack),
                };
            let arrows: Vec<_> =
                calls.map(|call| (caller(call.from), Shape::Module(call.path.clone()))).collect();
            (arrows, warnings)
        });
        let (calls, warnings): (Vec<_>, Vec<_>) = calls.unzip();
        for (caller, module) in calls.into_iter().flatten() {
            self.shapes.insert(module.clone());
            self.arrows.insert((caller, module, Arrow::Calls));
        }
        warnings.into_iter().flatten().collect()
    }
}
