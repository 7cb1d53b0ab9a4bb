//! Compares paths into values, to tell whether an edit touches a part that another edit, or Terraform, names.

use rustc_hash::FxHashSet;

use super::changes::EditKind;
use super::diff::{PathStep, ValueEdit, fingerprint};
use crate::analysis::terraform::PlanValue;

/// The side of a diff whose indices count.
#[derive(Clone, Copy)]
pub(super) enum Side {
    Old,
    New,
}

/// A path into a value, as a hash for each step.
pub(super) struct ValuePath(Vec<u64>);

impl ValuePath {
    /// A path as a plan spells it, such as one of its `replace_paths`.
    pub fn of_steps(steps: &[PlanValue]) -> Self {
        Self(steps.iter().map(fingerprint).collect())
    }

    /// The path of an edit as Terraform would name it, with the list indices of `side`.
    pub fn by_index(edit: &ValueEdit, side: Side) -> Self {
        let step_hash = |step: &PathStep| match (step, side) {
            (PathStep::Key(key), _) => fingerprint(&PlanValue::from(&**key)),
            (PathStep::Entry { old: first, new: second, .. }, Side::Old)
            | (PathStep::Entry { new: first, old: second, .. }, Side::New) => {
                fingerprint(&PlanValue::Number(first.or(*second).unwrap_or(0).to_string()))
            }
            (PathStep::Document, _) => 0,
        };
        Self(edit.path.iter().map(step_hash).collect())
    }

    /// Like [`Self::by_index`], but an entry that is added or removed is named by its value, since one side has no
    /// index for it.
    pub fn by_content(edit: &ValueEdit, side: Side) -> Self {
        let mut path = Self::by_index(edit, side);
        if let (Some(PathStep::Entry { .. }), Some(last)) = (edit.path.last(), path.0.last_mut()) {
            match edit.kind {
                EditKind::Add => *last = fingerprint(&edit.after),
                EditKind::Remove => *last = fingerprint(&edit.before),
                EditKind::Change | EditKind::Move => {}
            }
        }
        path
    }
}

/// A set of paths, which can quickly tell whether another path overlaps one of them.
#[derive(Default)]
pub(super) struct ValuePathSet {
    members: FxHashSet<Vec<u64>>,
    /// All proper prefixes of the members.
    ancestors: FxHashSet<Vec<u64>>,
}

impl ValuePathSet {
    /// Whether the given path is a member, lies inside one, or holds one.
    pub fn overlaps(&self, ValuePath(steps): &ValuePath) -> bool {
        self.ancestors.contains(steps)
            || (0..=steps.len()).any(|length| self.members.contains(&steps[..length]))
    }
}

impl FromIterator<ValuePath> for ValuePathSet {
    fn from_iter<I: IntoIterator<Item = ValuePath>>(all: I) -> Self {
        let mut paths = Self::default();
        for ValuePath(steps) in all {
            paths.ancestors.extend((0..steps.len()).map(|length| steps[..length].to_vec()));
            paths.members.insert(steps);
        }
        paths
    }
}
