//! Turns the changes of a plan into those of a review: compared, masked and hashed.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::change_hash::ChangeHashes;
use super::changes::{Attribute, Changes, EditKind, FailedCheck, HiddenChange, ListEntry, ResourceChange};
use super::diff::{PathStep, ValueEdit, diff};
use super::mask::ValueMasker;
use super::raw::{HiddenSides, RawChange, Reason};
use super::value_path::{Side, ValuePath, ValuePathSet};
use super::{Action, ChangeHasher, RawChanges, Volatile};
use crate::analysis::terraform::{MASK, PlanValue, Secrets};
use crate::language::syntax::is_identifier;

/// What a change is about. A resource's own attribute names come from its provider, and are never secret.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ObjectKind {
    Resource,
    Output,
}

impl RawChanges {
    /// The changes as they may be shown and stored.
    pub fn mask(&self, secrets: &Secrets, hasher: &ChangeHasher, volatile: &Volatile) -> Changes {
        let mask = ValueMasker::new(secrets);
        let resources = ChangeMasker { mask, volatile, object_kind: ObjectKind::Resource };
        let outputs = ChangeMasker { mask, volatile, object_kind: ObjectKind::Output };
        let mut changes = Changes::default();

        let mut drifted = FxHashMap::default();
        for change in &self.drift {
            let mut edits = resources.edits(change);
            // Providers turn `null` into `[]` and the like at each refresh.
            edits.retain(|edit| !(edit.before.is_empty() && edit.after.is_empty()));
            if !edits.is_empty() || change.action == Action::Delete {
                changes.drift.push(resources.with_edits(change, &edits, None));
                let paths = edits.iter().map(|edit| ValuePath::by_content(edit, Side::New)).collect();
                drifted.insert(
                    change.full_address(),
                    Drift { is_deleted: change.action == Action::Delete, paths },
                );
            }
        }
        for change in &self.resources {
            let drift = drifted.get(&change.full_address());
            changes.resources.push(resources.with_edits(change, &resources.edits(change), drift));
        }
        changes.outputs = self.outputs.iter().map(|change| outputs.mask_change(change)).collect();
        changes.actions = self.actions.iter().map(|change| resources.mask_change(change)).collect();
        changes.reads = self.reads.iter().map(|change| resources.mask_change(change)).collect();
        for check in &self.failed_checks {
            changes.failed_checks.push(FailedCheck {
                address: secrets.hide_address(&check.address),
                messages: check.messages.iter().map(|message| secrets.hide_in(message)).collect(),
            });
        }
        changes.hashes = ChangeHashes::new(self, mask, hasher, volatile);
        changes
    }
}

/// What has happened to one resource outside Terraform.
struct Drift {
    is_deleted: bool,
    paths: ValuePathSet,
}

/// Turns single changes of resources, or of outputs, into the form that a review shows.
pub(super) struct ChangeMasker<'s> {
    pub mask: ValueMasker<'s>,
    pub volatile: &'s Volatile,
    pub object_kind: ObjectKind,
}

impl ChangeMasker<'_> {
    /// `change` as a list of the attributes that differ, with no secret in it.
    pub fn mask_change(&self, change: &RawChange) -> ResourceChange {
        self.with_edits(change, &self.edits(change), None)
    }

    /// The edits between the old and the new value of `change`, without attributes that are not set on either side.
    fn edits(&self, change: &RawChange) -> Vec<ValueEdit> {
        let may_open = |text: &str| self.mask.may_open(text);
        let nothing = PlanValue::Object(BTreeMap::new());
        let mut edits = match (&change.before, &change.after) {
            (before, after) if self.object_kind == ObjectKind::Output => {
                return diff(before, after, &may_open);
            }
            (before @ PlanValue::Object(_), _) if change.action == Action::Forget => {
                // It stays as it is, so what it is known by says enough.
                let mut edits = diff(before, &nothing, &may_open);
                edits.retain(
                    |edit| matches!(&edit.path[..], [PathStep::Key(key)] if key == "id" || key == "name"),
                );
                edits
            }
            (PlanValue::Null, after @ PlanValue::Object(_)) => diff(&nothing, after, &may_open),
            (before @ PlanValue::Object(_), PlanValue::Null) => diff(before, &nothing, &may_open),
            (before, after) => return diff(before, after, &may_open),
        };
        // A resource has every attribute of its type, set or not.
        edits.retain(|edit| !edit.before.is_empty() || !edit.after.is_null());
        edits
    }

    /// The masked form of `change`, with an attribute for each of `edits`. `drift` is what has happened to the same
    /// resource outside Terraform.
    fn with_edits(&self, change: &RawChange, edits: &[ValueEdit], drift: Option<&Drift>) -> ResourceChange {
        let secrets = self.mask.secrets;
        let forcing: ValuePathSet =
            change.replace_paths.iter().map(|steps| ValuePath::of_steps(steps)).collect();
        let volatile = self.volatile.paths_in(&change.after, change, self.object_kind);
        let volatile: ValuePathSet = volatile.iter().map(|steps| ValuePath::of_steps(steps)).collect();
        let attribute = |edit: &ValueEdit| Attribute {
            volatile: volatile.overlaps(&ValuePath::by_index(edit, Side::New)),
            forces_replacement: [Side::Old, Side::New]
                .into_iter()
                .any(|side| forcing.overlaps(&ValuePath::by_index(edit, side))),
            drifted: edit.after != PlanValue::Unknown
                && drift.is_some_and(|drift| drift.paths.overlaps(&ValuePath::by_content(edit, Side::Old))),
            computed: is_computed(change, edit),
            ..self.attribute(edit, change.hidden_sides)
        };
        let attributes: Vec<_> = edits.iter().map(attribute).collect();
        ResourceChange {
            address: secrets.hide_address(&change.full_address()),
            action: change.action,
            creates_first: change.creates_first,
            may_not_happen: false,
            previous_address: change.previous_address.as_ref().map(|address| secrets.hide_address(address)),
            import: change.importing.as_ref().map(|importing| self.import(importing)),
            cause: self.cause(change),
            undoes_drift: drift.is_some_and(|drift| drift.is_deleted)
                || attributes.iter().any(|attribute| attribute.drifted),
            attributes,
        }
    }

    /// The masked path and values of one edit. If either value is marked as sensitive, both are hidden.
    fn attribute(&self, edit: &ValueEdit, hidden_sides: HiddenSides) -> Attribute {
        let is_sensitive =
            [&edit.before, &edit.after].into_iter().any(|it| matches!(it, PlanValue::Sensitive(_)));
        let shown = |value: &PlanValue| match value {
            PlanValue::Null | PlanValue::Unknown => PlanValue::Null,
            _ if is_sensitive => MASK.into(),
            _ => self.mask.value(value),
        };
        let entry = edit.context.as_ref().map(|context| ListEntry {
            path: self.path(&edit.path[..context.depth]),
            unchanged: self.mask.value(&context.unchanged),
        });
        let path = if hidden_sides == HiddenSides::Neither {
            self.path(&edit.path)
        } else {
            self.path(&without_names_of_removed_entries(&edit.path))
        };
        let attribute = Attribute {
            path,
            kind: edit.kind,
            in_json: edit.path.contains(&PathStep::Document),
            entry,
            ..Attribute::default()
        };
        if let (EditKind::Move, Some(PathStep::Entry { old: Some(old), new: Some(new), .. })) =
            (edit.kind, edit.path.last())
        {
            let index = |index: &usize| PlanValue::Number(index.to_string());
            return Attribute { before: index(old), after: index(new), ..attribute };
        }
        let mut before = shown(&edit.before);
        let mut after = shown(&edit.after);
        if hidden_sides != HiddenSides::Neither {
            before = self.mask.without_strings(&before);
        }
        if hidden_sides == HiddenSides::Both {
            after = self.mask.without_strings(&after);
        }
        let hides_both = before != edit.before && after != edit.after;
        let hidden_change = match (&edit.before, &edit.after) {
            (old, new) if edit.kind == EditKind::Change && old.equals_unmarked(new) => {
                Some(HiddenChange::Mark)
            }
            (PlanValue::String(old), PlanValue::String(new)) if hides_both => {
                let is_all_hidden = after.as_str() == Some(MASK);
                (!is_all_hidden && self.mask.hides_difference(old, new)).then_some(HiddenChange::Part)
            }
            _ => None,
        };
        Attribute { before, after, unknown: edit.after == PlanValue::Unknown, hidden_change, ..attribute }
    }

    /// A path as text, such as `rule[0].port`, with the secrets in its keys hidden.
    fn path(&self, steps: &[PathStep]) -> String {
        let mut path = String::new();
        for step in steps {
            match step {
                PathStep::Key(key) if path.is_empty() && self.object_kind == ObjectKind::Resource => {
                    push_key(&mut path, key)
                }
                PathStep::Key(key) => push_key(&mut path, &self.mask.secrets.hide_key(key)),
                PathStep::Entry { name: Some(name), .. }
                    if self.mask.secrets.find_in_value(&name.value).is_empty() =>
                {
                    path += &format!("[{}={}]", name.key, PlanValue::from(&*name.value));
                }
                PathStep::Entry { old, new, .. } => path += &format!("[{}]", new.or(*old).unwrap_or(0)),
                PathStep::Document => {}
            }
        }
        path
    }

    /// The masked id or identity by which an object is imported.
    fn import(&self, importing: &PlanValue) -> String {
        match (importing.get("id").as_str(), importing.get("identity")) {
            (Some(id), _) if !id.is_empty() => self.mask.secrets.hide_value(id),
            (_, PlanValue::Null) => crate::analysis::terraform::KNOWN_AFTER_APPLY.to_owned(),
            (_, identity) => self.mask.value(identity).to_string(),
        }
    }

    /// Why `change` has its action, in words, such as `forced by name`.
    fn cause(&self, change: &RawChange) -> Option<String> {
        let mut forcing: Vec<_> = change.replace_paths.iter().map(|steps| self.forcing_path(steps)).collect();
        forcing.sort();
        forcing.dedup();
        let forced = (!forcing.is_empty()).then(|| format!("forced by {}", forcing.join(", ")));
        let Some(reason) = &change.reason else { return forced };
        Some(match reason {
            Reason::Tainted => "it is tainted".to_owned(),
            Reason::Triggered => forced.unwrap_or_else(|| "forced by replace_triggered_by".to_owned()),
            Reason::Other(reason) => forced.unwrap_or_else(|| reason_in_words(reason)),
            Reason::UnknownActions(actions) => {
                format!("terrace does not know the action `{}`", actions.join(", "))
            }
            Reason::Event { event, resource } => {
                format!("runs on {} of {}", snake_case(event), self.mask.secrets.hide_address(resource))
            }
        })
    }

    /// One of a plan's `replace_paths` as masked text.
    fn forcing_path(&self, steps: &[PlanValue]) -> String {
        let step = |step: &PlanValue| match step {
            PlanValue::Number(index) => PathStep::Entry { old: index.parse().ok(), new: None, name: None },
            other => PathStep::Key(
                other.as_str().map_or_else(|| self.mask.value(other).to_string(), str::to_owned),
            ),
        };
        self.path(&steps.iter().map(step).collect::<Vec<_>>())
    }
}

/// The steps, with an index in place of the name of each entry that goes away. Such a name is an old value.
fn without_names_of_removed_entries(steps: &[PathStep]) -> Vec<PathStep> {
    let mut steps = steps.to_vec();
    for step in &mut steps {
        if let PathStep::Entry { new: None, name, .. } = step {
            *name = None;
        }
    }
    steps
}

/// Appends `key` to `path`, after a dot if it is an identifier, and otherwise in brackets.
fn push_key(path: &mut String, key: &str) {
    if !is_identifier(key) {
        *path += &format!("[{}]", PlanValue::from(key));
        return;
    }
    if !path.is_empty() {
        path.push('.');
    }
    path.push_str(key);
}

/// Whether `edit` is of a top-level attribute whose value the provider chooses.
fn is_computed(change: &RawChange, edit: &ValueEdit) -> bool {
    let [PathStep::Key(name)] = &edit.path[..] else { return false };
    // What is gone has no code that could tell.
    let is_own_id = change.after.is_null() && (name == "id" || name == "arn");
    is_own_id || change.computed.contains(name)
}

/// An `action_reason` of Terraform in plain words.
fn reason_in_words(reason: &str) -> String {
    match reason {
        "replace_by_request" => "asked for with -replace",
        "delete_because_no_resource_config" | "delete_because_no_module" => "it is no longer in the code",
        "delete_because_count_index" => "its index is beyond count",
        "delete_because_each_key" => "its key is no longer in for_each",
        "delete_because_wrong_repetition" => "count or for_each was added or removed",
        "delete_because_no_move_target" => "it was moved to an address that is not in the code",
        other => return other.replace('_', " "),
    }
    .to_owned()
}

/// `AfterCreate` as the code spells it: `after_create`.
fn snake_case(event: &str) -> String {
    let mut name = String::new();
    for letter in event.chars() {
        if letter.is_ascii_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}
