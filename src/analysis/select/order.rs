//! Defines the order in which the selected deployments run.

use crate::analysis::deployments::{Deployment, DeploymentId};
use crate::base::diagnostic::Diagnostics;
use crate::base::graph::Schedule;

/// Whether a stack runs after the stacks that it needs, or before them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Forward,
    /// A stack comes before those that it needs, as for `destroy`. Waves keep their direction where they can.
    Reverse,
}

/// The selected deployments in the order of a sequential run, with what each waits for in a parallel one.
pub(crate) struct Order<'p> {
    pub schedule: Schedule<DeploymentId>,
    /// The deployment at each position of the schedule.
    pub deployments: Vec<Deployment<'p>>,
    pub warnings: Diagnostics,
}
