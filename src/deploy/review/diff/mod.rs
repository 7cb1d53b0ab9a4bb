//! The structural diff: the edits that turn one value into another.

mod lists;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

pub(super) use self::lists::fingerprint;
use self::lists::{EntryName, Pairing};
use super::changes::EditKind;
use crate::analysis::terraform::PlanValue;

/// The most characters that a list of plain values may take to be shown whole.
const LONGEST_WHOLE_LIST: usize = 48;
/// The width above which an attribute is no help in recognising an entry.
const LONGEST_CONTEXT_VALUE: usize = 60;
const MOST_CONTEXT_VALUES: usize = 8;
/// JSON in a string in JSON is opened only this many times.
const MOST_DOCUMENTS: usize = 3;

/// One step from a value to a part of it.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum PathStep {
    Key(String),
    /// An entry of a list, with its index on each side that has it.
    Entry {
        old: Option<usize>,
        new: Option<usize>,
        name: Option<EntryName>,
    },
    /// The JSON that a string holds.
    Document,
}

/// One part of a value that is added, removed, changed or moved.
#[derive(Debug)]
pub(super) struct ValueEdit {
    pub path: Vec<PathStep>,
    pub kind: EditKind,
    pub before: PlanValue,
    pub after: PlanValue,
    pub context: Option<Rc<EntryContext>>,
}

/// What stays the same in the nearest entry around an edit.
#[derive(Debug)]
pub(super) struct EntryContext {
    /// How many steps of the edit's path lead to the entry.
    pub depth: usize,
    pub unchanged: PlanValue,
}

/// The edits between two values. JSON in a string is compared as structure, if `may_open` says so of both strings.
pub(super) fn diff(before: &PlanValue, after: &PlanValue, may_open: &dyn Fn(&str) -> bool) -> Vec<ValueEdit> {
    let mut differ = Differ { may_open, path: Vec::new(), context: None, edits: Vec::new() };
    differ.compare(before, after);
    differ.edits
}

/// Walks two values side by side, and collects their edits. `path` and `context` are those of the current part.
struct Differ<'a> {
    may_open: &'a dyn Fn(&str) -> bool,
    path: Vec<PathStep>,
    context: Option<Rc<EntryContext>>,
    edits: Vec<ValueEdit>,
}

impl Differ<'_> {
    fn compare(&mut self, before: &PlanValue, after: &PlanValue) {
        match (before, after) {
            _ if before == after => {}
            (PlanValue::Object(old), PlanValue::Object(new)) => self.compare_objects(old, new),
            (PlanValue::List(old), PlanValue::List(new)) if !(is_short(before) && is_short(after)) => {
                self.compare_lists(old, new);
            }
            (PlanValue::String(old), PlanValue::String(new)) => match self.documents(old, new) {
                Some((old, new)) => self.inside(PathStep::Document, |differ| differ.compare(&old, &new)),
                None => self.record(EditKind::Change, before, after),
            },
            _ => self.record(EditKind::Change, before, after),
        }
    }

    fn compare_objects(&mut self, old: &BTreeMap<String, PlanValue>, new: &BTreeMap<String, PlanValue>) {
        let keys: BTreeSet<_> = old.keys().chain(new.keys()).collect();
        for key in keys {
            self.inside(PathStep::Key(key.clone()), |differ| {
                differ.compare_sides(old.get(key), new.get(key))
            });
        }
    }

    /// Aligns two lists by content, and records each entry that is added, removed, moved or changed.
    fn compare_lists(&mut self, old: &[PlanValue], new: &[PlanValue]) {
        let is_single_block = old.len() == 1 && new.len() == 1 && !self.path.contains(&PathStep::Document);
        for Pairing { old: old_index, new: new_index, name, is_moved } in lists::align(old, new) {
            let before = old_index.map(|index| &old[index]);
            let after = new_index.map(|index| &new[index]);
            if before == after && !is_moved {
                continue;
            }
            let needs_context = !is_single_block && !name.as_ref().is_some_and(EntryName::says_enough);
            self.inside(PathStep::Entry { old: old_index, new: new_index, name }, |differ| {
                if is_moved {
                    let before = before.unwrap_or(&PlanValue::Null);
                    differ.record(EditKind::Move, before, after.unwrap_or(&PlanValue::Null));
                }
                let outer = differ.context.clone();
                if needs_context && let Some(unchanged) = unchanged_attributes(before, after) {
                    differ.context = Some(Rc::new(EntryContext { depth: differ.path.len(), unchanged }));
                }
                differ.compare_sides(before, after);
                differ.context = outer;
            });
        }
    }

    /// Compares a part that either side may lack.
    fn compare_sides(&mut self, before: Option<&PlanValue>, after: Option<&PlanValue>) {
        match (before, after) {
            (Some(before), Some(after)) => self.compare(before, after),
            (Some(before), None) => self.record(EditKind::Remove, before, &PlanValue::Null),
            (None, Some(after)) => self.record(EditKind::Add, &PlanValue::Null, after),
            (None, None) => {}
        }
    }

    /// The JSON in both strings, if it is of one kind and differs in more than its layout.
    fn documents(&self, old: &str, new: &str) -> Option<(PlanValue, PlanValue)> {
        if self.path.iter().filter(|step| **step == PathStep::Document).count() >= MOST_DOCUMENTS {
            return None;
        }
        let before = PlanValue::from_document(old)?;
        let after = PlanValue::from_document(new)?;
        let is_one_kind = before.as_object().is_some() == after.as_object().is_some();
        let is_opened = is_one_kind && before != after && (self.may_open)(old) && (self.may_open)(new);
        is_opened.then_some((before, after))
    }

    /// Calls `work` with `step` added to the current path.
    fn inside(&mut self, step: PathStep, work: impl FnOnce(&mut Self)) {
        self.path.push(step);
        work(self);
        self.path.pop();
    }

    /// Adds an edit at the current path.
    fn record(&mut self, kind: EditKind, before: &PlanValue, after: &PlanValue) {
        self.edits.push(ValueEdit {
            path: self.path.clone(),
            kind,
            before: before.clone(),
            after: after.clone(),
            context: self.context.clone(),
        });
    }
}

/// Whether a list has only a few short and plain values. A mark on one side must hide its place on both.
fn is_short(list: &PlanValue) -> bool {
    let is_plain = |item: &PlanValue| match item {
        PlanValue::String(text) => !text.contains('\n'),
        _ => item.parts().next().is_none(),
    };
    list.parts().all(is_plain) && width(list) <= LONGEST_WHOLE_LIST
}

/// About how many characters a value takes on one line.
fn width(value: &PlanValue) -> usize {
    match value {
        PlanValue::String(text) | PlanValue::Number(text) => text.len() + 2,
        PlanValue::Object(entries) => entries.iter().map(|(key, value)| key.len() + 5 + width(value)).sum(),
        PlanValue::List(items) => items.iter().map(|item| 2 + width(item)).sum(),
        _ => 5,
    }
}

/// An object of a few short attributes that an entry keeps, by which a reader can recognise it.
fn unchanged_attributes(before: Option<&PlanValue>, after: Option<&PlanValue>) -> Option<PlanValue> {
    let before = before?.as_object()?;
    let after = after?.as_object()?;
    let says_something = |value: &PlanValue| {
        !value.is_empty() && *value != PlanValue::Bool(false) && width(value) <= LONGEST_CONTEXT_VALUE
    };
    let unchanged: BTreeMap<_, _> = before
        .iter()
        .filter(|(key, _)| *key != "Sid")
        .filter(|(key, value)| says_something(value) && after.get(*key) == Some(value))
        .take(MOST_CONTEXT_VALUES)
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect();
    (!unchanged.is_empty()).then_some(PlanValue::Object(unchanged))
}
