//! Orders the selected deployments in waves, by the `after` of their `deployment` blocks.

use std::collections::BTreeMap;

use super::DeploymentGraph;
use crate::analysis::deployments::{DeploymentId, Deployments};
use crate::base::graph::{Edge, Graph, Node, NodeId};

/// The two nodes between which the deployments of one name run.
#[derive(Clone, Copy)]
struct Wave {
    start: NodeId,
    end: NodeId,
}

/// Adds the start and the end of each wave to `graph`, and returns the edges of the waves without adding them.
pub(super) fn wave_edges(
    all: &Deployments,
    chosen: &[DeploymentId],
    graph: &mut Graph<DeploymentId>,
) -> Vec<Edge> {
    let mut waves = BTreeMap::new();
    let mut edges = Vec::new();
    let mut wave_of = |name| {
        *waves
            .entry(name)
            .or_insert_with(|| Wave { start: graph.add(Node::Gate), end: graph.add(Node::Junction) })
    };
    for block in &all.project.settings.deployments {
        for earlier in &block.after {
            edges
                .push(Edge { earlier: wave_of(&*earlier.text).end, later: wave_of(&*block.name.text).start });
        }
    }
    // A wave with nothing selected still passes the order on.
    edges.extend(waves.values().map(|wave| Edge { earlier: wave.start, later: wave.end }));
    for &id in chosen {
        if let Some(wave) = all[id].name().and_then(|name| waves.get(name)) {
            edges.push(Edge { earlier: wave.start, later: DeploymentGraph::node(id) });
            edges.push(Edge { earlier: DeploymentGraph::node(id), later: wave.end });
        }
    }
    edges
}
