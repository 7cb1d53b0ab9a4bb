//! The order in which the selected deployments run.

use crate::analysis::deployments::{Deployment, DeploymentId};
use crate::base::diagnostic::Diagnostics;
use crate::base::graph::Schedule;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Forward,
    /// A stack comes before those that it needs, as for `destroy`. Waves keep their direction where they can.
    Reverse,
}

pub(crate) struct Order<'p> {
    pub schedule: Schedule<DeploymentId>,
    /// The deployment at each position of the schedule.
    pub deployments: Vec<Deployment<'p>>,
    pub warnings: Diagnostics,
}
