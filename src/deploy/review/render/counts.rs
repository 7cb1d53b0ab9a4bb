//! How many changes of each kind a stack has.

use itertools::Itertools;
use serde::ser::{Serialize, Serializer};

use crate::deploy::review::changes::ResourceChange;
use crate::deploy::review::{Action, Changes, StackPlan};

/// One kind of change that is counted.
pub(super) struct Column {
    /// The column's name in a table, and in JSON.
    pub name: &'static str,
    /// The words that follow a number in a sentence.
    phrase: &'static str,
    pub count: fn(&Changes) -> usize,
}

pub(super) const COLUMNS: [Column; 11] = [
    Column {
        name: "create",
        phrase: "to create",
        count: |changes| count_actions(changes, &[Action::Create, Action::ForgetAndCreate]),
    },
    Column {
        name: "update",
        phrase: "to update",
        count: |changes| count_actions(changes, &[Action::Update, Action::Refresh]),
    },
    Column {
        name: "replace",
        phrase: "to replace",
        count: |changes| count_actions(changes, &[Action::Replace]),
    },
    Column {
        name: "delete",
        phrase: "to delete",
        count: |changes| count_actions(changes, &[Action::Delete]),
    },
    Column {
        name: "unknown",
        phrase: "with an unknown action",
        count: |changes| count_actions(changes, &[Action::Unknown]),
    },
    Column {
        name: "forget",
        phrase: "to forget",
        count: |changes| count_where(changes, |it| it.action.forgets()),
    },
    Column {
        name: "move",
        phrase: "to move",
        count: |changes| count_where(changes, |it| it.previous_address.is_some()),
    },
    Column {
        name: "import",
        phrase: "to import",
        count: |changes| count_where(changes, |it| it.import.is_some()),
    },
    Column { name: "invoke", phrase: "to invoke", count: |changes| changes.actions.len() },
    Column { name: "outputs", phrase: "in outputs", count: |changes| changes.outputs.len() },
    Column {
        name: "drift",
        phrase: "undoing drift",
        count: |changes| count_where(changes, |it| it.undoes_drift),
    },
];

/// The number of resources that have one of `actions`.
fn count_actions(changes: &Changes, actions: &[Action]) -> usize {
    count_where(changes, |change| actions.contains(&change.action))
}

fn count_where(changes: &Changes, is_counted: impl Fn(&ResourceChange) -> bool) -> usize {
    changes.resources.iter().filter(|change| is_counted(change)).count()
}

/// The columns in which any of `stacks` has something.
pub(super) fn used_columns(stacks: &[&StackPlan]) -> Vec<&'static Column> {
    COLUMNS.iter().filter(|column| stacks.iter().any(|stack| (column.count)(&stack.changes) > 0)).collect()
}

/// The counts of some stacks together.
pub(super) struct Counts<'r>(pub &'r [StackPlan]);

impl<'r> Counts<'r> {
    pub fn of(stack: &'r StackPlan) -> Self {
        Self(std::slice::from_ref(stack))
    }

    fn total(&self, column: &Column) -> usize {
        self.0.iter().map(|stack| (column.count)(&stack.changes)).sum()
    }

    /// The counts that are not zero, such as `2 to create, 1 to delete`.
    pub fn in_words(&self) -> String {
        let used =
            COLUMNS.iter().map(|column| (self.total(column), column.phrase)).filter(|(total, _)| *total > 0);
        used.map(|(total, phrase)| format!("{total} {phrase}")).join(", ")
    }
}

impl Serialize for Counts<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(COLUMNS.iter().map(|column| (column.name, self.total(column))))
    }
}
