//! The parts of a review that stand before and after the changes.

use std::hash::Hash;

use rustc_hash::{FxHashMap, FxHashSet};

use super::change::{heading, sign_of};
use super::groups::ShownChanges;
use super::line::{Line, Sign, WIDTH};
use super::{by_name, counted, first_few};
use crate::analysis::terraform::MASK;
use crate::deploy::review::changes::ResourceChange;
use crate::deploy::review::from_plan::ObjectKind;
use crate::deploy::review::{Action, PolicyLevel, Review, StackPlan, Status};

/// What a section is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Topic {
    StateMoves,
    Destroys,
    Forgets,
    Policies,
    Failures,
    Warnings,
    Upstream,
    Deferrals,
    Drift,
    Notes,
}

/// A titled list of entries, such as all that is destroyed.
pub(super) struct Section {
    pub topic: Topic,
    pub title: &'static str,
    /// The lines of each entry.
    pub entries: Vec<Vec<Line>>,
}

/// The sections that come before the changes, since a reviewer must not miss them.
pub(super) fn before_changes(review: &Review) -> Vec<Section> {
    let stacks = by_name(review);
    let section = |topic, title, entries| Section { topic, title, entries };
    without_empty(vec![
        section(Topic::StateMoves, "States that move", state_moves(&stacks)),
        section(Topic::Destroys, "Destroyed or replaced", resources_with(&stacks, Action::needs_consent)),
        section(Topic::Forgets, "Leaving the state", resources_with(&stacks, Action::forgets)),
        section(Topic::Policies, "Policies", remarks(&stacks, policy_findings)),
        section(Topic::Failures, "Failed", remarks(&stacks, failure)),
        section(Topic::Warnings, "Warnings", remarks(&stacks, warnings)),
        section(Topic::Upstream, "Caused by other stacks", upstream(&stacks)),
    ])
}

/// The sections that follow the changes.
pub(super) fn after_changes(review: &Review) -> Vec<Section> {
    let stacks = by_name(review);
    let section = |topic, title, entries| Section { topic, title, entries };
    without_empty(vec![
        section(Topic::Deferrals, "Deferred", remarks(&stacks, deferral)),
        section(Topic::Drift, "Changed outside Terraform", drift(&stacks)),
        section(Topic::Notes, "Notes", remarks(&stacks, |stack| stack.notes.clone())),
    ])
}

fn without_empty(mut sections: Vec<Section>) -> Vec<Section> {
    sections.retain(|section| !section.entries.is_empty());
    sections
}

/// Each thing that `of` gives for any stack, with the names of the stacks that have it.
fn group_by_stacks<T: Hash + Eq + Clone>(
    stacks: &[&StackPlan],
    of: impl Fn(&StackPlan) -> Vec<T>,
) -> Vec<(T, Vec<String>)> {
    let mut indices = FxHashMap::default();
    let mut all = Vec::<(T, Vec<String>)>::new();
    for stack in stacks {
        for thing in of(stack) {
            let index = *indices.entry(thing.clone()).or_insert(all.len());
            match all.get_mut(index) {
                Some((_, names)) => names.push(stack.name()),
                None => all.push((thing, vec![stack.name()])),
            }
        }
    }
    for (_, names) in &mut all {
        names.dedup();
    }
    all
}

/// An entry for each stack whose state moves.
fn state_moves(stacks: &[&StackPlan]) -> Vec<Vec<Line>> {
    let line = |stack: &&StackPlan| {
        let moved = stack.state_move.as_ref()?;
        Some(vec![Line::prose(&format!("{}: from {} to {}", stack.name(), moved.from, moved.to))])
    };
    stacks.iter().filter_map(line).collect()
}

/// A resource that is named at the top.
#[derive(Clone, PartialEq, Eq, Hash)]
struct ListedResource {
    action: Action,
    heading: String,
    /// The stack that imports the resource's object.
    importer: Option<String>,
}

/// A line for each resource with such an action, with the stacks that share it. The rarest come first.
fn resources_with(stacks: &[&StackPlan], is_wanted: fn(Action) -> bool) -> Vec<Vec<Line>> {
    let importers = importers(stacks);
    let headings = |stack: &StackPlan| -> Vec<ListedResource> {
        if !stack.changes.resources.iter().any(|change| is_wanted(change.action)) {
            return Vec::new();
        }
        let listed = |change: &ResourceChange| ListedResource {
            action: change.action,
            heading: heading(change, ObjectKind::Resource),
            importer: old_id(change).and_then(|id| importers.get(id)).cloned(),
        };
        ShownChanges::of(stack)
            .resources
            .iter()
            .filter(|change| is_wanted(change.action))
            .map(listed)
            .collect()
    };
    let entry = |(ListedResource { action, heading, importer }, names): (ListedResource, Vec<String>)| {
        let stacks = names.join(", ");
        let mut lines = Vec::new();
        if names.len() == 1 || heading.len() + stacks.len() <= WIDTH {
            lines.push(Line::new(sign_of(action), 0, &format!("{heading} in {stacks}")));
        } else {
            lines.push(Line::new(
                sign_of(action),
                0,
                &format!("{heading} in {}:", counted(names.len(), "stack")),
            ));
            lines.extend(Line::listing(Sign::Context, 1, "", &names));
        }
        lines.extend(
            importer.map(|stack| Line::new(Sign::Context, 1, &format!("{stack} imports the same id"))),
        );
        lines
    };
    let mut all = group_by_stacks(stacks, headings);
    all.sort_by_key(|(_, names)| names.len());
    all.into_iter().map(entry).collect()
}

/// The stack that imports each id.
fn importers<'r>(stacks: &[&'r StackPlan]) -> FxHashMap<&'r str, String> {
    let mut importers = FxHashMap::default();
    for stack in stacks {
        let ids = stack.changes.resources.iter().filter_map(|change| change.import.as_deref());
        importers.extend(ids.filter(|id| *id != MASK).map(|id| (id, stack.name())));
    }
    importers
}

/// The `id` that the object had before `change`.
fn old_id(change: &ResourceChange) -> Option<&str> {
    change.attributes.iter().find(|attribute| attribute.path == "id")?.before.as_str()
}

/// An entry for each text that `of` gives for any stack, with the names of the stacks that have it.
pub(super) fn remarks(stacks: &[&StackPlan], of: impl Fn(&StackPlan) -> Vec<String>) -> Vec<Vec<Line>> {
    let entry = |(text, names): (String, Vec<String>)| {
        let listed = names.join(", ");
        if listed.len() <= WIDTH / 2 && !text.trim_end().contains('\n') {
            return vec![Line::prose(&format!("{listed}: {}", text.trim_end()))];
        }
        let mut lines = Line::listing(Sign::None, 0, "", &names);
        lines.extend(Line::paragraph(&text, 1));
        lines
    };
    group_by_stacks(stacks, of).into_iter().map(entry).collect()
}

/// A sentence for each finding of a policy, the violations first.
fn policy_findings(stack: &StackPlan) -> Vec<String> {
    let mut findings: Vec<_> = stack.policies.iter().collect();
    findings.sort_by_key(|finding| finding.level);
    let verdict = |level| match level {
        PolicyLevel::Violation => "is violated",
        PolicyLevel::Warning => "warns",
        PolicyLevel::Undecided => "rests on an unknown value, so the apply decides",
    };
    findings
        .iter()
        .map(|it| format!("the policy `{}` {}: {}", it.policy, verdict(it.level), it.message))
        .collect()
}

/// The stack's error, unless the stack is only deferred.
fn failure(stack: &StackPlan) -> Vec<String> {
    stack.error.iter().filter(|_| stack.status != Status::Deferred).cloned().collect()
}

/// One text with all that a deferred stack waits for, and the error that showed it.
fn deferral(stack: &StackPlan) -> Vec<String> {
    let error = stack.error.iter().filter(|_| stack.status == Status::Deferred);
    let paragraphs: Vec<_> = stack.waits_for.iter().chain(error).map(String::as_str).collect();
    if paragraphs.is_empty() { Vec::new() } else { vec![paragraphs.join("\n")] }
}

/// The stack's warnings, and the failed checks that none of those is about.
///
/// Terraform warns of most failed checks itself, with their place in the code.
fn warnings(stack: &StackPlan) -> Vec<String> {
    let is_warned_of =
        |message: &String| stack.warnings.iter().any(|warning| warning.contains(message.trim()));
    let mut texts = Vec::new();
    for check in &stack.changes.failed_checks {
        if check.messages.is_empty() {
            texts.push(format!("{} has failed", check.address));
        } else if !check.messages.iter().all(is_warned_of) {
            texts.push(format!("{} has failed: {}", check.address, check.messages.join("\n")));
        }
    }
    texts.extend(stack.warnings.iter().cloned());
    texts
}

/// An entry for each changing output that a stack reads, with the resources that it leads to.
fn upstream(stacks: &[&StackPlan]) -> Vec<Vec<Line>> {
    let mut entries = Vec::new();
    for stack in stacks {
        for read in &stack.upstream {
            let change = if read.is_known { "which changes" } else { "whose new value is not known yet" };
            let text =
                format!("{} reads the output `{}` of {}, {change}", stack.name(), read.output, read.stack);
            entries.push(
                [vec![Line::prose(&text)], Line::listing(Sign::None, 1, "leads to ", &read.addresses)]
                    .concat(),
            );
        }
    }
    entries
}

/// An entry for each resource that has changed outside Terraform.
fn drift(stacks: &[&StackPlan]) -> Vec<Vec<Line>> {
    let mut entries = Vec::new();
    for stack in stacks {
        let resources = stack.changes.resources.iter();
        let undone: FxHashSet<_> =
            resources.filter(|change| change.undoes_drift).map(|it| &it.address).collect();
        for change in &stack.changes.drift {
            let paths: Vec<_> = change.attributes.iter().map(|attribute| &attribute.path).collect();
            let what = match change.action {
                Action::Delete => "was deleted".to_owned(),
                _ => format!("has another {}", first_few(&paths)),
            };
            let outcome = if undone.contains(&change.address) { "; the plan undoes that" } else { "" };
            entries.push(vec![Line::prose(&format!(
                "{} in {} {what}{outcome}",
                change.address,
                stack.name()
            ))]);
        }
    }
    entries
}
