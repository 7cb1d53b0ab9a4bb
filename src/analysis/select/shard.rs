//! Splits a selection into shards, so that several machines can each take one.

use super::Selection;
use crate::analysis::deployments::DeploymentId;

/// One of several parts of a selection, written as in `3/8`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Shard {
    /// Which part this is, counted from 1.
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
    /// The deployments of the selection that fall to this shard. The stacks are dealt out one by one, each with all its
    /// deployments.
    pub fn part_of(self, Selection { all, chosen, .. }: &Selection) -> Vec<DeploymentId> {
        let stacks = chosen.chunk_by(|&a, &b| all[a].stack.index == all[b].stack.index);
        stacks.skip(self.number - 1).step_by(self.count).flatten().copied().collect()
    }
}
