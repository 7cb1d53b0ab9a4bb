//! Starts each item of a schedule as soon as the order and the limit on parallel work allow.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use parking_lot::{Condvar, Mutex};

use super::{Graph, NodeId, Position, Schedule};

/// The stack size of a worker thread. Expressions are evaluated there, so it has room for the deepest nesting that the
/// limits allow.
const STACK_BYTES: usize = 16 << 20;

/// How the work on one item ended, as far as that concerns later ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// The item did not fail. A failure before it still reaches the later items.
    Passed,
    Failed,
}

/// The worst outcome among all that an item waits for, directly or not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Earlier {
    Succeeded,
    Failed,
    /// Something failed before a gate, so the item must not start.
    WaveFailed,
}

impl<T> Schedule<T> {
    /// Calls `work` once for each position, in up to `threads` threads, when all that it waits for is done.
    ///
    /// Of the items that are ready, the one with the lowest position starts first.
    pub fn run(&self, threads: usize, work: impl Fn(Position, Earlier) -> Outcome + Sync) {
        let nodes = &self.nodes;
        let progress = Mutex::new(RunState::new(&self.graph, nodes.len()));
        let wake = Condvar::new();
        let lock = || progress.lock();
        let must_wait = |progress: &mut RunState| progress.ready.is_empty() && progress.unstarted > 0;
        let worker = || {
            loop {
                let mut progress = lock();
                wake.wait_while(&mut progress, must_wait);
                let Some(Reverse(position)) = progress.ready.pop() else { return };
                let earlier = progress.earlier[nodes[position]];
                progress.unstarted -= 1;
                drop(progress);
                let outcome = work(position, earlier);
                lock().finish(nodes[position], outcome);
                wake.notify_all();
            }
        };
        std::thread::scope(|scope| {
            for _ in 1..threads.min(nodes.len()) {
                // With fewer threads than were asked for, the run is only slower.
                _ = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, worker);
            }
            worker();
        });
    }
}

/// The state of a run, which its threads share.
struct RunState<'a> {
    graph: &'a Graph<Position>,
    /// For each node, the number of unfinished nodes that it waits for directly.
    waiting: Vec<usize>,
    /// For each node, the worst that has happened before it.
    earlier: Vec<Earlier>,
    /// The items that wait for nothing more, with the lowest position on top.
    ready: BinaryHeap<Reverse<Position>>,
    /// The number of items that no thread has taken yet.
    unstarted: usize,
}

impl<'a> RunState<'a> {
    fn new(graph: &'a Graph<Position>, item_count: usize) -> Self {
        let waiting = graph.predecessor_counts();
        let free: Vec<NodeId> = graph.ids().filter(|&node| waiting[node] == 0).collect();
        let earlier = vec![Earlier::Succeeded; graph.len()];
        let mut progress = Self { graph, waiting, earlier, ready: BinaryHeap::new(), unstarted: item_count };
        for node in free {
            match graph.item(node) {
                Some(&position) => progress.ready.push(Reverse(position)),
                None => progress.finish(node, Outcome::Passed),
            }
        }
        progress
    }

    /// Marks `node` as done, passes its outcome on, and frees the nodes that waited only for it. A freed junction or
    /// gate is finished at once.
    fn finish(&mut self, node: NodeId, outcome: Outcome) {
        if outcome == Outcome::Failed {
            self.earlier[node] = self.earlier[node].max(Earlier::Failed);
        }
        let mut finished = vec![node];
        while let Some(node) = finished.pop() {
            if self.earlier[node] == Earlier::Failed && self.graph.is_gate(node) {
                self.earlier[node] = Earlier::WaveFailed;
            }
            for &next in self.graph.successors(node) {
                self.earlier[next] = self.earlier[next].max(self.earlier[node]);
                self.waiting[next] -= 1;
                if self.waiting[next] > 0 {
                    continue;
                }
                match self.graph.item(next) {
                    Some(&position) => self.ready.push(Reverse(position)),
                    None => finished.push(next),
                }
            }
        }
    }
}
