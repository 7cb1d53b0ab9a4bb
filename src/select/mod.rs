//! Which stacks a command acts on, and in what order.

mod condition;
mod criteria;
mod deleted;
mod dot;
mod graph;
mod groups;
mod links;
mod order;
mod related;
mod schedule;
mod selection;
mod selector;
mod shard;
mod tags;
#[cfg(test)]
mod tests;
mod waves;

pub(crate) use criteria::{Consent, Criteria, Wanted};
pub(crate) use dot::dot_graph;
pub(crate) use graph::{Edge, Graph, Node};
pub(crate) use links::Links;
pub(crate) use order::Order;
pub(crate) use related::{DependencyFilter, Reach, Relation, unknown_id, with_wanted};
pub(crate) use schedule::{Earlier, for_each_in_order};
pub(crate) use selection::Selection;
pub(crate) use selector::Selector;
pub(crate) use shard::Shard;
pub(crate) use tags::Tags;
