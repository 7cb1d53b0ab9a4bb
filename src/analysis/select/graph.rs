//! Builds the one graph of deployments, which `run`, `plan`, `list`, `check` and the drawings all use.
//!
//! Declared orders come first: `after`, `before`, nesting and waves. A cycle among them is an error. Dependencies are
//! added where they close no cycle, and each one that gives no order is reported.

use super::by_deployment::by_deployment;
use super::declarations::Declarations;
use super::inferred::{InferredOrder, Unordered};
use super::order::{Direction, Order};
use super::waves::wave_edges;
use crate::analysis::deployments::{Dependencies, Dependency, DependencyKind, DeploymentId, Deployments};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, Span};
use crate::base::graph::{Cycle, Edge, Graph, NodeId, Schedule};
use crate::codegen::project::{Project, Stack};

/// Whether state reads count as dependencies. `input` blocks and Terragrunt's dependencies always do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum StateReads {
    Followed,
    Ignored,
}

impl StateReads {
    /// What `order { state_reads }` in `terrace.hcl` says.
    pub fn of(project: &Project) -> Self {
        if project.settings.ignores_state_reads { Self::Ignored } else { Self::Followed }
    }

    /// Whether `dependency` counts under this setting.
    pub fn counts(self, dependency: &Dependency) -> bool {
        self == Self::Followed || dependency.kind != DependencyKind::StateRead
    }
}

/// What waits for what among the deployments of one project.
///
/// Every deployment has a node. Those that are not chosen stay in the graph, since order holds through them.
pub(crate) struct DeploymentGraph<'a, 'p> {
    pub(super) all: &'a Deployments<'p>,
    /// By the id of a deployment, whether it is selected.
    pub(super) is_chosen: Vec<bool>,
    pub(super) declarations: Declarations<'p>,
    /// Every edge but those of waves.
    needs: Graph<DeploymentId>,
    wave_edges: Vec<Edge>,
    /// The edges that dependencies have added.
    pub(super) inferred_edges: Vec<Edge>,
    /// The dependencies of chosen deployments that give no order.
    pub unordered: Vec<Unordered>,
    /// A warning for each of `unordered`, for each file that may hide a dependency, and for each entry that names
    /// nothing.
    pub warnings: Diagnostics,
}

impl<'a, 'p> DeploymentGraph<'a, 'p> {
    /// The graph as far as it leads from `chosen`, which is sorted. It may have a cycle, which `order` reports.
    pub fn new(
        all: &'a Deployments<'p>,
        chosen: &[DeploymentId],
        dependencies: &Dependencies,
        state_reads: StateReads,
    ) -> Result<Self> {
        let mut is_chosen = vec![false; all.len()];
        for &id in chosen {
            is_chosen[id] = true;
        }
        let owners = |stack: &Stack, counts: &dyn Fn(&Dependency) -> bool| {
            let own = all.of(stack).iter().flat_map(|deployment| dependencies.of(deployment.id));
            let owners =
                own.filter(|dependency| counts(dependency)).flat_map(Dependency::known_and_likely_owners);
            owners.map(|owner| all[owner].stack).collect()
        };
        let declarations = Declarations::new(
            all.project,
            &all.stacks_of(chosen),
            |stack| owners(stack, &|dependency| state_reads.counts(dependency)),
            |stack| owners(stack, &|dependency| dependency.kind.is_of_unit()),
        )?;
        let mut needs = by_deployment(all, &is_chosen, &declarations.graph());
        let wave_edges = wave_edges(all, chosen, &mut needs);

        let is_reached =
            |dependency: &Dependency| declarations.is_reached[all[dependency.reader].stack.index];
        let counted: Vec<_> =
            dependencies.iter().filter(|it| state_reads.counts(it) && is_reached(it)).collect();
        let inferred = InferredOrder::new(all, &is_chosen, with_edges(needs.clone(), &wave_edges), counted);
        needs = with_edges(needs, &inferred.edges);

        let mut warnings = declarations.groups.warnings.clone();
        warnings.extend(inferred.unordered.iter().map(|unordered| unordered.problem.clone().into_warning()));
        let doubts = dependencies.doubts.iter().filter(|doubt| is_chosen[doubt.reader]);
        warnings.extend(doubts.map(|doubt| doubt.diagnostic.clone().into_warning()));
        Ok(Self {
            all,
            is_chosen,
            declarations,
            needs,
            wave_edges,
            inferred_edges: inferred.edges,
            unordered: inferred.unordered,
            warnings,
        })
    }

    /// The node of `deployment`, in this graph and in all that are made from it.
    pub fn node(deployment: DeploymentId) -> NodeId {
        NodeId::new(deployment.index())
    }

    /// The direct edges from what a deployment needs to that deployment. Waves are left out.
    pub fn needs(&self) -> &Graph<DeploymentId> {
        &self.needs
    }

    /// The same nodes and edges as [`Self::needs`], and the edges of waves.
    pub fn with_waves(&self) -> Graph<DeploymentId> {
        with_edges(self.needs.clone(), &self.wave_edges)
    }

    /// The chosen deployments in order, or an error that names a cycle.
    pub fn order(&self, direction: Direction) -> Result<Order<'p>> {
        let is_chosen = |&id: &DeploymentId| self.is_chosen[id];
        let forward = Schedule::new(self.with_waves(), is_chosen).map_err(|cycle| self.cycle_error(cycle))?;
        let schedule = match direction {
            Direction::Forward => forward,
            Direction::Reverse if self.wave_edges.is_empty() => forward.reversed(),
            Direction::Reverse => {
                let within_waves = with_edges(self.needs().reversed(), &self.wave_edges);
                Schedule::new(within_waves, is_chosen).unwrap_or_else(|_| forward.reversed())
            }
        };
        let deployments = schedule.items().iter().map(|&id| self.all[id].clone()).collect();
        Ok(Order { schedule, deployments, warnings: self.warnings.clone() })
    }

    /// The error for a cycle of deployments. It names stacks instead if those form a cycle by themselves.
    fn cycle_error(&self, Cycle(deployments): Cycle<DeploymentId>) -> Diagnostic {
        // A cycle among the stacks themselves is one in every deployment.
        if let Some(Cycle(stacks)) = self.declarations.graph().find_cycle() {
            let names = stacks.iter().map(|stack| stack.dir.to_string()).collect();
            return cycle_error(names, stacks.first().map(|stack| &stack.span));
        }
        let names = deployments.iter().map(|&id| self.all[id].to_string()).collect();
        cycle_error(names, deployments.first().map(|&id| &self.all[id].stack.span))
            .note("a deployment also runs after all stacks of the deployments in its `after`")
    }
}

/// The error for a cycle in which each of `names` runs after the next, and the last after the first.
fn cycle_error(mut names: Vec<String>, span: Option<&Span>) -> Diagnostic {
    names.extend(names.first().cloned());
    let mut error = Diagnostic::error(format!("the order of stacks has a cycle: {}", names.join(" after ")));
    if let Some(span) = span {
        error = error.at(span);
    }
    error.note("a stack also runs after the stack that it is nested in")
}

fn with_edges(mut graph: Graph<DeploymentId>, edges: &[Edge]) -> Graph<DeploymentId> {
    for edge in edges {
        graph.add_edge(edge.earlier, edge.later);
    }
    graph
}
