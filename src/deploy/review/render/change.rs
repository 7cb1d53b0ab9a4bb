//! The lines of one change: its heading, and each attribute that differs.

use super::line::{Line, Sign, Span, WIDTH};
use super::text_diff::{SecretLines, text_diff};
use super::value::{Layout, has_several_lines, plain};
use super::word_diff::push_marked;
use crate::analysis::terraform::{KNOWN_AFTER_APPLY, MASK, PlanValue};
use crate::base::diagnostic::printable;
use crate::deploy::review::changes::{Attribute, EditKind, HiddenChange, ResourceChange};
use crate::deploy::review::from_plan::ObjectKind;
use crate::deploy::review::{Action, encoded};

/// How a short value that changes is shown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ChangeLayout {
    /// One line, as in `~ size = 1 -> 2`.
    OnOneLine,
    /// A line with `-` and one with `+`, which is all that Markdown can colour.
    OnTwoLines,
}

/// The lines of one change, in the parts that a comment may cut separately.
pub(super) struct ChangeLines {
    pub heading: Line,
    /// The lines of each attribute.
    pub attributes: Vec<Vec<Line>>,
    /// The attributes that nobody set, which come last: those that the provider computes, and the empty ones.
    pub side_effects: Vec<Line>,
}

impl ChangeLines {
    pub fn new(change: &ResourceChange, object_kind: ObjectKind, change_layout: ChangeLayout) -> Self {
        let mut attributes = Vec::new();
        let mut side_effects = Vec::new();
        let mut computed = Vec::new();
        let mut empty = Vec::new();
        let mut last_entry = None;
        for attribute in &change.attributes {
            let is_computed = attribute.computed && !attribute.forces_replacement;
            if is_computed && attribute.before.is_empty() {
                if attribute.unknown {
                    computed.push(&attribute.path);
                }
            } else if is_computed && attribute.unknown {
                side_effects.extend(recomputed_lines(attribute));
            } else if object_kind == ObjectKind::Resource && stays_empty(attribute) {
                empty.push(&attribute.path);
            } else {
                let mut lines = Vec::new();
                if let Some(entry) = attribute.entry.as_ref().filter(|entry| last_entry != Some(*entry)) {
                    let unchanged = Layout::ATTRIBUTES.one_line(&entry.unchanged, usize::MAX);
                    let unchanged = unchanged.unwrap_or_else(|| plain(&entry.unchanged));
                    lines.push(Line::new(
                        Sign::Context,
                        1,
                        &format!("{} keeps {unchanged}", name_of(&entry.path)),
                    ));
                    last_entry = Some(entry);
                }
                lines.extend(attribute_lines(attribute, change.action, change_layout));
                attributes.push(lines);
            }
        }
        side_effects.extend(Line::listing(Sign::Context, 1, "known after apply: ", &computed));
        side_effects.extend(Line::listing(Sign::Context, 1, "empty before and after: ", &empty));
        let heading = Line::new(sign_of(change.action), 0, &heading(change, object_kind));
        Self { heading, attributes, side_effects }
    }

    pub fn into_lines(self) -> impl Iterator<Item = Line> {
        [self.heading].into_iter().chain(self.attributes.into_iter().flatten()).chain(self.side_effects)
    }
}

/// Whether the attribute only goes from `[]` to `null` or the like, as many do when a resource is replaced.
fn stays_empty(attribute: &Attribute) -> bool {
    let is_empty = attribute.before.is_empty() && attribute.after.is_empty() && !attribute.unknown;
    if attribute.in_json {
        // An API fills a document with empty lists that the code does not have. An entry of a list counts, though.
        is_empty && attribute.kind == EditKind::Remove && !attribute.path.ends_with(']')
    } else {
        is_empty && attribute.kind == EditKind::Change && !attribute.forces_replacement
    }
}

/// The old value of an attribute that the provider is going to compute again.
fn recomputed_lines(attribute: &Attribute) -> Vec<Line> {
    let start = format!("{} = ", attribute.path);
    let mut lines = Layout::ATTRIBUTES.lines(Sign::Context, 1, &start, &attribute.before);
    if let Some(last) = lines.last_mut() {
        last.push(Span { text: &format!(" -> {KNOWN_AFTER_APPLY}"), is_marked: false });
    }
    lines
}

pub(super) fn sign_of(action: Action) -> Sign {
    match action {
        Action::Create | Action::ForgetAndCreate => Sign::Add,
        Action::Delete => Sign::Remove,
        Action::Replace => Sign::Replace,
        Action::Forget => Sign::Forget,
        Action::Update | Action::Refresh | Action::Import | Action::Move => Sign::Change,
        Action::Invoke => Sign::Invoke,
        Action::Read => Sign::Read,
        Action::Unknown => Sign::Unknown,
    }
}

/// The address, and all that the sign does not say.
pub(super) fn heading(change: &ResourceChange, object_kind: ObjectKind) -> String {
    let mut remarks = Vec::new();
    let about_action = match change.action {
        Action::Replace if change.may_not_happen => {
            Some("may be replaced, depending on a value that is not known yet")
        }
        Action::Forget => Some("leaves the state, and lives on"),
        Action::ForgetAndCreate => Some("the old object leaves the state, and lives on"),
        Action::Refresh => Some("only the state changes"),
        Action::Invoke if change.cause.is_none() => Some("runs, as -invoke asks"),
        Action::Read => Some("is read during the apply"),
        _ => None,
    };
    remarks.extend(about_action.map(str::to_owned));
    remarks.extend(change.cause.clone());
    if change.creates_first {
        remarks.push("the new one is made first".to_owned());
    }
    remarks.extend(change.previous_address.as_ref().map(|old| format!("moved from {old}")));
    remarks.extend(change.import.as_ref().map(|id| format!("imported from {}", plain(&import_value(id)))));
    if change.undoes_drift {
        remarks.push("undoes drift".to_owned());
    }
    let kind = if object_kind == ObjectKind::Output { "output " } else { "" };
    if remarks.is_empty() {
        format!("{kind}{}", change.address)
    } else {
        format!("{kind}{} ({})", change.address, remarks.join("; "))
    }
}

/// The value of an import: an id, or an identity, which is an object.
fn import_value(import: &str) -> PlanValue {
    PlanValue::from_document(import).unwrap_or_else(|| import.into())
}

/// The name to show for `path`. A path into an output starts with `value`, since it has no name of its own.
fn name_of(path: &str) -> String {
    if path.is_empty() || path.starts_with('[') { format!("value{path}") } else { path.to_owned() }
}

/// The lines for one attribute of a change with `action`, with their remarks.
fn attribute_lines(attribute: &Attribute, action: Action, change_layout: ChangeLayout) -> Vec<Line> {
    let name = name_of(&attribute.path);
    let layout = if attribute.in_json { Layout::JSON } else { Layout::ATTRIBUTES };
    let unknown = PlanValue::from(KNOWN_AFTER_APPLY);
    let before = &attribute.before;
    let after = if attribute.unknown { &unknown } else { &attribute.after };
    let sides = Sides { name: &name, layout, before, after };
    let mut lines = match attribute.kind {
        _ if action == Action::Forget => sides.value_lines(Sign::Context, before),
        EditKind::Add => sides.value_lines(Sign::Add, after),
        EditKind::Remove => sides.value_lines(Sign::Remove, before),
        EditKind::Move => {
            vec![Line::new(Sign::Change, 1, &format!("{name} moves from index {before} to {after}"))]
        }
        EditKind::Change if before.is_null() && !attribute.in_json => sides.value_lines(Sign::Add, after),
        EditKind::Change if after.is_null() && !attribute.in_json => sides.value_lines(Sign::Remove, before),
        EditKind::Change => sides.changed(attribute.hidden_change, change_layout),
    };
    // Of an old and a new line, the new one gets the remarks.
    let remarked = if lines.len() == 2 && lines[0].sign == Sign::Remove { 1 } else { 0 };
    lines[remarked].remarks.extend(remarks(attribute));
    lines
}

/// The remarks that apply to an attribute, such as `forces replacement`.
fn remarks(attribute: &Attribute) -> impl Iterator<Item = &'static str> {
    let remarks = [
        (attribute.forces_replacement, "forces replacement"),
        (attribute.drifted, "drift"),
        (attribute.volatile, "volatile: may be another at the apply"),
        (attribute.hidden_change == Some(HiddenChange::Part), "a sensitive part changes"),
        (attribute.hidden_change == Some(HiddenChange::Mark), "only whether it is sensitive changes"),
    ];
    remarks.into_iter().filter(|(applies, _)| *applies).map(|(_, remark)| remark)
}

/// The old and the new value of one attribute.
struct Sides<'a> {
    name: &'a str,
    layout: Layout,
    before: &'a PlanValue,
    after: &'a PlanValue,
}

impl Sides<'_> {
    /// The lines of `name = value`, each with `sign`.
    fn value_lines(&self, sign: Sign, value: &PlanValue) -> Vec<Line> {
        self.layout.lines(sign, 1, &format!("{} = ", self.name), value)
    }

    /// The lines of a value that both sides have: as a diff of texts, word by word, or else both values whole.
    fn changed(&self, hidden: Option<HiddenChange>, change_layout: ChangeLayout) -> Vec<Line> {
        if let Some(lines) = self.changed_text(hidden) {
            return lines;
        }
        let on_one_line = |value: &PlanValue| match (self.before, self.after) {
            // Two strings are compared word by word, even if one of them could be shown as JSON.
            (PlanValue::String(old), PlanValue::String(new))
                if !is_placeholder(old) && !is_placeholder(new) =>
            {
                Some(plain(value))
            }
            _ => self.layout.one_line(value, WIDTH),
        };
        match (on_one_line(self.before), on_one_line(self.after)) {
            (Some(old), Some(new)) => self.changed_line(&old, &new, change_layout),
            _ => [self.value_lines(Sign::Remove, self.before), self.value_lines(Sign::Add, self.after)]
                .concat(),
        }
    }

    /// The lines of two strings that are JSON, base64 or text of several lines.
    fn changed_text(&self, hidden: Option<HiddenChange>) -> Option<Vec<Line>> {
        let old = self.before.as_str().filter(|text| !text.is_empty() && !is_placeholder(text))?;
        let new = self.after.as_str().filter(|text| !text.is_empty() && !is_placeholder(text))?;
        let mut heading = Line::new(Sign::Change, 1, self.name);
        if hidden.is_none()
            && PlanValue::from_document(old).is_some_and(|old| Some(old) == PlanValue::from_document(new))
        {
            heading.remarks.push("only the layout of its JSON changes");
            return Some(vec![heading]);
        }
        let decoded = encoded::decoded(old).zip(encoded::decoded(new));
        let (old, new) = match &decoded {
            Some((old, new)) if old == new && hidden.is_none() => {
                heading.remarks.push("only the compression of its text changes");
                return Some(vec![heading]);
            }
            Some((old, new)) => {
                heading.remarks.push("decoded from base64");
                (&**old, &**new)
            }
            None if has_several_lines(old) || has_several_lines(new) => (old, new),
            None => return None,
        };
        let secrets = if hidden.is_some() { SecretLines::MayDiffer } else { SecretLines::Unchanged };
        Some([vec![heading], text_diff(old, new, secrets, 2)].concat())
    }

    /// The line or the two lines for an old and a new value that each fit on one.
    fn changed_line(&self, old: &str, new: &str, change_layout: ChangeLayout) -> Vec<Line> {
        let start = format!("{} = ", self.name);
        if change_layout == ChangeLayout::OnOneLine && start.len() + old.len() + new.len() <= WIDTH {
            let mut line = Line::new(Sign::Change, 1, &format!("{start}{old} -> "));
            line.push(Span { text: &printable(new), is_marked: true });
            return vec![line];
        }
        let mut removed = Line::new(Sign::Remove, 1, &start);
        let mut added = Line::new(Sign::Add, 1, &start);
        push_marked(&mut removed, old, &mut added, new);
        vec![removed, added]
    }
}

/// Whether `text` stands for a hidden or an unknown value.
fn is_placeholder(text: &str) -> bool {
    text == MASK || text == KNOWN_AFTER_APPLY
}
