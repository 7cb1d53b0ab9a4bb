//! A review for people and for programs.

mod html;
mod markdown;
mod text;

use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use similar::{DiffTag, DiffableStr};

pub(crate) use html::html;
pub(crate) use markdown::markdown;
pub(crate) use text::text;

use super::Action;
use super::changes::{Attribute, ResourceChange};
use super::{Review, StackPlan, Status};
use crate::files::line_edits;
use crate::terraform::{MASK, PlanValue};

const COLUMNS: [&str; 8] = ["create", "update", "replace", "delete", "move", "import", "outputs", "drift"];

/// Stacks that have the same change.
struct Group<'r> {
    stacks: Vec<&'r StackPlan>,
    resources: Vec<ResourceChange>,
    outputs: Vec<ResourceChange>,
}

impl Group<'_> {
    fn lines(&self) -> Vec<String> {
        let resources = self.resources.iter().flat_map(|change| lines_of(change, false));
        resources.chain(self.outputs.iter().flat_map(|change| lines_of(change, true))).collect()
    }

    fn title(&self) -> String {
        match &self.stacks[..] {
            [only] => only.name(),
            all => format!("The same change in {} stacks", all.len()),
        }
    }

    fn names(&self) -> Vec<String> {
        self.stacks.iter().map(|stack| stack.name()).collect()
    }
}

/// Those that destroy come first, and then the smallest, so that the odd one stands out.
fn groups(review: &Review) -> Vec<Group<'_>> {
    let (mut places, mut groups) = (FxHashMap::default(), Vec::<Group>::new());
    for stack in by_name(review).into_iter().filter(|stack| stack.status == Status::Changed) {
        let [resources, outputs] = [&stack.changes.resources, &stack.changes.outputs]
            .map(|changes| changes.iter().map(common_part).collect::<Vec<_>>());
        let place = *places.entry((resources.clone(), outputs.clone())).or_insert(groups.len());
        match groups.get_mut(place) {
            Some(group) => group.stacks.push(stack),
            None => groups.push(Group { stacks: vec![stack], resources, outputs }),
        }
    }
    for group in &mut groups {
        if let [only] = group.stacks[..] {
            [group.resources, group.outputs] =
                [&only.changes.resources, &only.changes.outputs].map(|changes| unsealed(changes));
        }
        group.resources.sort_by_key(|change| change.action);
    }
    groups.sort_by_key(|group| (group.stacks[0].changes.destroys().next().is_none(), group.stacks.len()));
    groups
}

/// A change without the old values that are each resource's own, such as its id.
fn common_part(change: &ResourceChange) -> ResourceChange {
    let mut common = change.clone();
    common.attributes.retain(|_| !matches!(change.action, Action::Delete | Action::Forget));
    common
        .attributes
        .iter_mut()
        .filter(|attribute| attribute.unknown)
        .for_each(|attribute| attribute.before = PlanValue::Null);
    common
}

fn unsealed(changes: &[ResourceChange]) -> Vec<ResourceChange> {
    changes.iter().map(|change| change.clone()).collect()
}

fn by_name(review: &Review) -> Vec<&StackPlan> {
    let mut stacks: Vec<_> = review.stacks().iter().collect();
    stacks.sort_by_key(|stack| (&stack.stack, stack.place));
    stacks
}

/// The stacks that need a look, by name.
fn notable(review: &Review) -> Vec<&StackPlan> {
    by_name(review)
        .into_iter()
        .filter(|stack| stack.status != Status::Unchanged || !stack.notes.is_empty())
        .collect()
}

/// In the order of [`COLUMNS`].
fn counts(stack: &StackPlan) -> [usize; 8] {
    let count = |is_it: &dyn Fn(&ResourceChange) -> bool| {
        stack.changes.resources.iter().filter(|change| is_it(change)).count()
    };
    let doing = |action: Action| count(&|change| change.action == action);
    [
        doing(Action::Create),
        doing(Action::Update) + doing(Action::Refresh) + doing(Action::Forget),
        doing(Action::Replace),
        doing(Action::Delete),
        count(&|change| change.previous_address.is_some()),
        count(&|change| change.import.is_some()),
        stack.changes.outputs.len(),
        count(&|change| change.undoes_drift),
    ]
}

fn totals(review: &Review) -> [usize; 8] {
    review
        .stacks()
        .iter()
        .map(counts)
        .fold([0; 8], |sums, own| std::array::from_fn(|column| sums[column] + own[column]))
}

fn status_of(stack: &StackPlan) -> &'static str {
    match stack.status {
        Status::Changed | Status::Unchanged if stack.removed_from.is_some() => "removed",
        Status::Changed => "changed",
        Status::Unchanged => "unchanged",
        Status::Deferred => "deferred",
        Status::Failed => "failed",
    }
}

/// The stacks, the resources, and anything that holds for the whole review.
fn summary(review: &Review) -> Vec<String> {
    let listed = |parts: Vec<(usize, &str)>| {
        parts
            .into_iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("{count} {what}"))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let statuses = [
        (Status::Changed, "with changes"),
        (Status::Unchanged, "unchanged"),
        (Status::Deferred, "deferred"),
        (Status::Failed, "failed"),
    ];
    let mut lines = vec![match review.stacks().len() {
        0 => "No stack is selected.".to_owned(),
        _ => {
            format!("Stacks: {}.", listed(statuses.map(|(status, word)| (review.count(status), word)).into()))
        }
    }];
    let words = [
        "to create",
        "to update",
        "to replace",
        "to delete",
        "to move",
        "to import",
        "in outputs",
        "undoing drift",
    ];
    let changes = listed(totals(review).into_iter().zip(words).collect());
    lines.extend((!changes.is_empty()).then(|| format!("Changes: {changes}.")));
    if !review.missing_shards.is_empty() {
        lines.push(format!(
            "INCOMPLETE: {} of {} shards are missing.",
            review.missing_shards.len(),
            review.whole.shard.count
        ));
    }
    if !review.whole.arguments.is_empty() {
        let partial = if review.whole.is_partial { " (a partial plan)" } else { "" };
        lines.push(format!("Planned with: {}{partial}", review.whole.arguments.join(" ")));
    }
    lines
}

/// A line for each resource that is destroyed or replaced, with the stacks that share it.
fn destroys(review: &Review) -> Vec<String> {
    let all = by_name(review)
        .into_iter()
        .flat_map(|stack| stack.changes.destroys().map(move |change| (stack, change)));
    all.map(|(stack, change)| format!("{} in {}", heading(change, false), stack.name())).collect()
}

/// A line for each change that was made outside Terraform.
fn drift(review: &Review) -> Vec<String> {
    let mut lines = Vec::new();
    for (stack, change) in by_name(review)
        .into_iter()
        .flat_map(|stack| stack.changes.drift.iter().map(move |change| (stack, change)))
    {
        let is_undone = stack
            .changes
            .resources
            .iter()
            .any(|planned| planned.undoes_drift && planned.address == change.address);
        let what = match change.action {
            Action::Delete => "was deleted".to_owned(),
            _ => format!(
                "has another {}",
                change.attributes.iter().take(5).map(|it| &*it.path).collect::<Vec<_>>().join(", ")
            ),
        };
        lines.push(format!(
            "{} in {} {what}{}",
            change.address,
            stack.name(),
            if is_undone { "; the plan undoes that" } else { "" }
        ));
    }
    lines
}

/// The stacks that have each error, or each note.
fn remarks<'r>(
    review: &'r Review,
    of: impl Fn(&'r StackPlan) -> Vec<&'r str>,
) -> Vec<(Vec<String>, &'r str)> {
    let (mut places, mut remarks) = (FxHashMap::default(), Vec::<(Vec<String>, &str)>::new());
    for (stack, remark) in
        by_name(review).into_iter().flat_map(|stack| of(stack).into_iter().map(move |remark| (stack, remark)))
    {
        let place = *places.entry(remark).or_insert(remarks.len());
        remarks.resize(remarks.len().max(place + 1), (Vec::new(), remark));
        remarks[place].0.push(stack.name());
    }
    remarks
}

fn errors(review: &Review, status: Status) -> Vec<(Vec<String>, &str)> {
    remarks(review, |stack| stack.error.as_deref().filter(|_| stack.status == status).into_iter().collect())
}

fn notes(review: &Review) -> Vec<String> {
    let all = remarks(review, |stack| stack.notes.iter().map(String::as_str).collect());
    all.into_iter().map(|(stacks, note)| format!("{}: {note}", stacks.join(", "))).collect()
}

fn heading(change: &ResourceChange, is_output: bool) -> String {
    let sign = match change.action {
        Action::Create => "+",
        Action::Delete => "-",
        Action::Replace => "-/+",
        Action::Forget => ".",
        _ => "~",
    };
    let remarks = [
        change.cause.clone(),
        change.previous_address.as_ref().map(|old| format!("moved from {old}")),
        change.import.as_ref().map(|id| format!("imported from {}", Value::from(&**id))),
        (change.action == Action::Forget).then(|| "leaves the state, and lives on".to_owned()),
        change.undoes_drift.then(|| "undoes drift".to_owned()),
    ];
    let remarks: Vec<_> = remarks.into_iter().flatten().collect();
    let remarks = if remarks.is_empty() { String::new() } else { format!(" ({})", remarks.join("; ")) };
    format!("{sign} {}{}{remarks}", if is_output { "output " } else { "" }, change.address)
}

/// The heading and the attributes. None of the lines holds a line break or a control character.
pub(super) fn lines_of(change: &ResourceChange, is_output: bool) -> Vec<String> {
    let mut lines = vec![heading(change, is_output)];
    // A new resource has many attributes that nobody has set.
    let is_told = |it: &&Attribute| {
        is_output || !it.unknown || it.forces_replacement || change.action == Action::Update
    };
    for attribute in change.attributes.iter().filter(is_told) {
        let path = if attribute.path.is_empty() { "value" } else { &attribute.path };
        let marks =
            [(attribute.forces_replacement, "  # forces replacement"), (attribute.drifted, "  # drift")];
        let marks: String = marks.into_iter().filter(|(is_set, _)| *is_set).map(|(_, mark)| mark).collect();
        let show = |value: &PlanValue| {
            if value.as_str() == Some(MASK) { MASK.to_owned() } else { value.to_string() }
        };
        let after = if attribute.unknown { "(known after apply)".to_owned() } else { show(&attribute.after) };
        match (&attribute.before, &attribute.after) {
            (PlanValue::String(old), PlanValue::String(new))
                if old.contains('\n') && new.contains('\n') && old != new =>
            {
                lines.push(format!("    {path}:{marks}"));
                let (old, new) = (old.tokenize_lines(), new.tokenize_lines());
                let edits = line_edits(&old, &new).into_iter().filter(|edit| edit.tag() != DiffTag::Equal);
                let changed = edits.flat_map(|edit| edit.iter_changes(&old, &new));
                lines.extend(changed.map(|line| format!("      {} {}", line.tag(), line.value().trim_end())));
            }
            (PlanValue::Null, _) if change.action != Action::Update || attribute.unknown => {
                lines.push(format!("    {path} = {after}{marks}"))
            }
            (before, _) if change.action == Action::Delete => {
                lines.push(format!("    {path} = {}{marks}", show(before)))
            }
            (before, _) => lines.push(format!("    {path}: {} -> {after}{marks}", show(before))),
        }
    }
    lines.iter().map(|line| printable(line)).collect()
}

/// Text from a stack must not steer a terminal, or turn the text around it.
fn printable(line: &str) -> String {
    let is_steering =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    line.chars()
        .map(|c| if is_steering(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

pub(crate) fn json(review: &Review) -> Value {
    let counted = |counts: [usize; 8]| {
        Value::Object(COLUMNS.into_iter().map(str::to_owned).zip(counts.map(Value::from)).collect())
    };
    let stack = |stack: &StackPlan| {
        json!({
            "stack": stack.stack,
            "deployment": stack.deployment,
            "status": stack.status,
            "removed": stack.removed_from.is_some(),
            "reason": stack.reason,
            "after": stack.after,
            "counts": counted(counts(stack)),
            "resources": unsealed(&stack.changes.resources),
            "outputs": unsealed(&stack.changes.outputs),
            "drift": stack.changes.drift,
            "error": stack.error,
            "notes": stack.notes,
        })
    };
    let group = |group: &Group| json!({ "stacks": group.names(), "resources": group.resources, "outputs": group.outputs });
    json!({
        "commit": review.whole.commit,
        "arguments": review.whole.arguments,
        "partial": review.whole.is_partial,
        "missing_shards": review.missing_shards,
        "counts": counted(totals(review)),
        "stacks": by_name(review).into_iter().map(stack).collect::<Vec<_>>(),
        "groups": groups(review).iter().map(group).collect::<Vec<_>>(),
    })
}

pub(super) fn plain_lines(change: &ResourceChange, subject: super::describe::Subject) -> Vec<String> {
    lines_of(change, subject == super::describe::Subject::Output)
}
