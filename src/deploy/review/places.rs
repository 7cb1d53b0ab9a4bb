//! Whether an edit touches a place that another edit, or a path of Terraform's, names.

use rustc_hash::FxHashSet;

use super::changes::EditKind;
use super::diff::{Edit, Step, fingerprint};
use crate::analysis::terraform::PlanValue;

/// The side of a diff whose indices count.
#[derive(Clone, Copy)]
pub(super) enum Side {
    Old,
    New,
}

/// A place in a value, as a hash for each step.
pub(super) struct Place(Vec<u64>);

impl Place {
    /// One of a plan's `replace_paths`.
    pub fn of_steps(steps: &[PlanValue]) -> Self {
        Self(steps.iter().map(fingerprint).collect())
    }

    /// The place of an edit as Terraform would name it.
    pub fn by_index(edit: &Edit, side: Side) -> Self {
        let step_hash = |step: &Step| match (step, side) {
            (Step::Key(key), _) => fingerprint(&PlanValue::from(&**key)),
            (Step::Entry { old: first, new: second, .. }, Side::Old)
            | (Step::Entry { new: first, old: second, .. }, Side::New) => {
                fingerprint(&PlanValue::Number(first.or(*second).unwrap_or(0).to_string()))
            }
            (Step::Document, _) => 0,
        };
        Self(edit.path.iter().map(step_hash).collect())
    }

    /// The same, but an entry that comes or goes is known by its value, since one side has no index for it.
    pub fn by_content(edit: &Edit, side: Side) -> Self {
        let mut place = Self::by_index(edit, side);
        if let (Some(Step::Entry { .. }), Some(last)) = (edit.path.last(), place.0.last_mut()) {
            match edit.kind {
                EditKind::Add => *last = fingerprint(&edit.after),
                EditKind::Remove => *last = fingerprint(&edit.before),
                EditKind::Change | EditKind::Move => {}
            }
        }
        place
    }
}

#[derive(Default)]
pub(super) struct Places {
    whole: FxHashSet<Vec<u64>>,
    /// The places around those.
    outer: FxHashSet<Vec<u64>>,
}

impl Places {
    /// Whether `place` is one of these, lies inside one, or holds one.
    pub fn overlap(&self, Place(steps): &Place) -> bool {
        self.outer.contains(steps) || (0..=steps.len()).any(|length| self.whole.contains(&steps[..length]))
    }
}

impl FromIterator<Place> for Places {
    fn from_iter<I: IntoIterator<Item = Place>>(all: I) -> Self {
        let mut places = Self::default();
        for Place(steps) in all {
            places.outer.extend((0..steps.len()).map(|length| steps[..length].to_vec()));
            places.whole.insert(steps);
        }
        places
    }
}
