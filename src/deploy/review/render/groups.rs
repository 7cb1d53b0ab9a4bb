//! Groups the stacks that have the same changes, so that those are shown once.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::change::{ChangeLayout, ChangeLines};
use super::counts::Counts;
use super::line::{Line, Sign};
use super::{by_name, destroys_anything, first_few};
use crate::analysis::terraform::{MASK, PlanValue};
use crate::deploy::review::changes::{Attribute, ResourceChange};
use crate::deploy::review::from_plan::ObjectKind;
use crate::deploy::review::{Action, Review, StackPlan};

/// The changes of a stack as they are shown.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub(super) struct ShownChanges {
    pub resources: Vec<ResourceChange>,
    pub outputs: Vec<ResourceChange>,
    pub actions: Vec<ResourceChange>,
    pub reads: Vec<ResourceChange>,
}

impl ShownChanges {
    /// The changes of `stack`, with those marked that may not happen once an unknown output is known.
    pub fn of(stack: &StackPlan) -> Self {
        let changes = &stack.changes;
        let mut resources = changes.resources.clone();
        if stack.upstream.iter().any(|upstream| !upstream.is_known) {
            for (change, hash) in resources.iter_mut().zip(&changes.hashes.resources) {
                change.may_not_happen = hash.rests_on_unknown;
            }
        }
        Self {
            resources,
            outputs: changes.outputs.clone(),
            actions: changes.actions.clone(),
            reads: changes.reads.clone(),
        }
    }

    /// The attributes whose old values the provider chose, which no two stacks can share.
    fn computed_attributes(&mut self) -> impl Iterator<Item = &mut Attribute> {
        let attributes = self.resources.iter_mut().flat_map(|change| &mut change.attributes);
        attributes.filter(|attribute| attribute.computed)
    }
}

/// Stacks whose changes are the same, apart from the old values that a provider chose.
pub(super) struct Group<'r> {
    pub stacks: Vec<&'r StackPlan>,
    pub changes: ShownChanges,
    /// The computed attributes, such as `id`, whose old values differ among the stacks.
    own_values: BTreeSet<String>,
}

/// Groups the stacks that have changes. The groups that destroy come first, and then the smallest, so that the odd one
/// stands out.
pub(super) fn groups(review: &Review) -> Vec<Group<'_>> {
    let mut indices = FxHashMap::default();
    let mut groups = Vec::<Group>::new();
    for stack in by_name(review).into_iter().filter(|stack| !stack.changes.is_empty()) {
        let mut common = ShownChanges::of(stack);
        let old_values: Vec<_> =
            common.computed_attributes().map(|it| std::mem::take(&mut it.before)).collect();
        let index = *indices.entry(common).or_insert(groups.len());
        match groups.get_mut(index) {
            Some(group) => group.add(stack, &old_values),
            None => groups.push(Group {
                stacks: vec![stack],
                changes: ShownChanges::of(stack),
                own_values: BTreeSet::new(),
            }),
        }
    }
    for group in &mut groups {
        group.changes.resources.sort_by_key(|change| change.action);
    }
    groups.sort_by_key(|group| (!destroys_anything(group.stacks[0]), group.stacks.len()));
    groups
}

impl<'r> Group<'r> {
    /// Adds a stack to the group. `old_values` are those of its computed attributes, which are dropped where they
    /// differ.
    fn add(&mut self, stack: &'r StackPlan, old_values: &[PlanValue]) {
        self.stacks.push(stack);
        for (attribute, own) in self.changes.computed_attributes().zip(old_values) {
            if attribute.before != *own {
                attribute.before = PlanValue::Null;
                self.own_values.insert(attribute.path.clone());
            }
        }
    }

    /// The group's title, such as `/network: 1 to update`.
    pub fn title(&self) -> String {
        let counts = Counts::of(self.stacks[0]).in_words();
        match &self.stacks[..] {
            [only] => format!("{}: {counts}", only.name()),
            all => format!("The same change in {} stacks, each with {counts}", all.len()),
        }
    }

    pub fn names(&self) -> Vec<String> {
        self.stacks.iter().map(|stack| stack.name()).collect()
    }

    /// The lines that follow the changes: which stacks these are and what they do not share, or the state of the only
    /// one.
    pub fn members(&self) -> Vec<Line> {
        if let [only] = self.stacks[..] {
            let state =
                only.setup.state_text().map(|state| Line::new(Sign::Context, 0, &format!("state: {state}")));
            return state.into_iter().collect();
        }
        let mut lines = Line::listing(Sign::Context, 0, "in ", &self.names());
        if !self.own_values.is_empty() {
            let paths: Vec<_> = self.own_values.iter().collect();
            lines.push(Line::new(Sign::Context, 0, &format!("Each has its own old {}.", first_few(&paths))));
        }
        if serde_json::to_string(&self.changes).is_ok_and(|json| json.contains(MASK)) {
            lines.push(Line::new(Sign::Context, 0, "Their sensitive values may differ."));
        }
        lines
    }

    /// The action and the lines of each change, with the outputs last.
    pub fn change_lines(&self, change_layout: ChangeLayout) -> impl Iterator<Item = (Action, ChangeLines)> {
        let ShownChanges { resources, outputs, actions, reads } = &self.changes;
        let others =
            resources.iter().chain(actions).chain(reads).map(|change| (change, ObjectKind::Resource));
        let all = others.chain(outputs.iter().map(|change| (change, ObjectKind::Output)));
        all.map(move |(change, object_kind)| {
            (change.action, ChangeLines::new(change, object_kind, change_layout))
        })
    }

    /// All lines of the group below its title.
    pub fn lines(&self, change_layout: ChangeLayout) -> Vec<Line> {
        let changes = self.change_lines(change_layout).flat_map(|(_, lines)| lines.into_lines());
        changes.chain(self.members()).collect()
    }
}
