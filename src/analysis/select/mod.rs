//! Decides which stacks a command acts on, and in what order.
//!
//! A [`Selector`] applies [`Criteria`] to a project and gives a [`Selection`], whose [`DeploymentGraph`] gives the
//! [`Order`].

mod by_deployment;
mod condition;
mod criteria;
mod declarations;
mod deleted;
mod dot;
mod drawing;
mod graph;
mod groups;
mod inferred;
mod order;
mod recorded;
mod related;
mod selection;
mod selector;
mod shard;
mod tags;
#[cfg(test)]
mod tests;
mod wants;
mod waves;

pub(crate) use criteria::{Consent, Criteria, Wanted};
pub(crate) use deleted::{MovedStack, names_deployment};
pub(crate) use drawing::{Arrow, Drawing, Shape};
pub(crate) use graph::{DeploymentGraph, StateReads};
pub(crate) use groups::Groups;
pub(crate) use order::{Direction, Order};
pub(crate) use related::{DependencyFilter, Reach, Relation};
pub(crate) use selection::Selection;
pub(crate) use selector::Selector;
pub(crate) use shard::Shard;
pub(crate) use tags::Tags;
