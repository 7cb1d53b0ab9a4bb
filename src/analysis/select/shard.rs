//! One of several parts of a selection, for as many machines.

use super::Selection;
use crate::analysis::deployments::DeploymentId;

/// `3/8`
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Shard {
    /// From 1.
    pub number: usize,
    pub count: usize,
}

impl std::str::FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers =
            text.split_once('/').and_then(|(number, count)| number.parse().ok().zip(count.parse().ok()));
        let shard = numbers.map(|(number, count)| Self { number, count });
        shard
            .filter(|shard| (1..=shard.count).contains(&shard.number))
            .ok_or("expected a part and the number of parts, as in 3/8")
    }
}

impl Shard {
    /// The stacks are dealt out in turn, each with all its deployments.
    pub fn part_of(self, Selection { all, chosen, .. }: &Selection) -> Vec<DeploymentId> {
        let stacks = chosen.chunk_by(|&a, &b| all[a].stack.index == all[b].stack.index);
        stacks.skip(self.number - 1).step_by(self.count).flatten().copied().collect()
    }
}
