//! Reads what a plan changes from its JSON. The result still has its secrets, which `from_plan` masks.

use std::collections::{BTreeMap, BTreeSet};

use super::Action;
use super::changes::FailedCheck;
use crate::analysis::terraform::{self, ActionInvocation, Change, Plan, PlanValue, address};

/// The kind of plan, which decides what counts as a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PlanKind {
    Normal,
    /// A plan with `-refresh-only`, whose changes are its drift.
    RefreshOnly,
}

/// The part of a plan that a review needs. It cannot be printed or stored until it has been masked.
#[derive(Default)]
pub(crate) struct RawChanges {
    pub(super) resources: Vec<RawChange>,
    pub(super) outputs: Vec<RawChange>,
    pub(super) actions: Vec<RawChange>,
    pub(super) reads: Vec<RawChange>,
    pub(super) drift: Vec<RawChange>,
    pub(super) failed_checks: Vec<FailedCheck>,
}

/// One change of a resource or an output, or one run of an action.
#[derive(Clone)]
pub(super) struct RawChange {
    pub address: String,
    /// The key of an old object that a replacement has yet to destroy.
    pub deposed: Option<String>,
    pub action: Action,
    /// Whether a replacement makes the new object before it destroys the old one.
    pub creates_first: bool,
    /// The address that the resource moves from.
    pub previous_address: Option<String>,
    /// The id or the identity by which the object is imported.
    pub importing: Option<PlanValue>,
    pub reason: Option<Reason>,
    /// The paths of the attributes that force a replacement.
    pub replace_paths: Vec<Vec<PlanValue>>,
    pub before: PlanValue,
    pub after: PlanValue,
    /// The unknown attributes that the code does not set, such as `id`.
    pub computed: BTreeSet<String>,
    /// The sides whose strings may be secrets that nobody knows.
    pub hidden_sides: HiddenSides,
}

/// The sides of a change whose strings are hidden, whatever they are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum HiddenSides {
    Neither,
    Before,
    /// Drift goes from one old value to another.
    Both,
}

/// Why a change has its action.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Reason {
    Tainted,
    /// The resource's `replace_triggered_by` asks for the replacement.
    Triggered,
    /// Any other `action_reason` of Terraform.
    Other(String),
    /// The plan has these actions, which terrace does not know.
    UnknownActions(Vec<String>),
    /// An action runs at this event of this resource.
    Event {
        event: String,
        resource: String,
    },
}

impl RawChanges {
    /// Takes from `plan` all that a review shows, without the resources and outputs that do not change.
    pub fn of(plan: &Plan, kind: PlanKind) -> Self {
        let mut changes = Self {
            outputs: plan
                .output_changes
                .iter()
                .filter_map(|(name, it)| RawChange::of_output(name, it))
                .collect(),
            actions: plan.action_invocations.iter().map(RawChange::of_action).collect(),
            failed_checks: failed_checks(plan),
            ..Self::default()
        };
        let drift = plan.resource_drift.iter().filter_map(RawChange::of_resource);
        match kind {
            PlanKind::Normal => {
                changes.resources = plan.resource_changes.iter().filter_map(RawChange::of_resource).collect();
                changes.drift = drift.collect();
            }
            PlanKind::RefreshOnly => {
                changes.resources =
                    drift.map(|drift| RawChange { action: Action::Refresh, ..drift }).collect();
            }
        }
        // What such a data source is given may be all that is known of a new policy.
        if !changes.is_empty() {
            changes.reads = plan.resource_changes.iter().filter_map(RawChange::of_read).collect();
            let written = plan.written_arguments();
            for change in changes.resources.iter_mut().chain(&mut changes.reads) {
                change.note_computed(&written);
            }
        }
        changes
    }

    /// Hides every string that a change takes away, for a state that may hold secrets which cannot be learnt.
    pub fn hide_old_values(&mut self) {
        for change in self.resources.iter_mut().chain(&mut self.outputs) {
            change.hidden_sides = match change.action {
                Action::Create => HiddenSides::Neither,
                Action::Refresh => HiddenSides::Both,
                _ => HiddenSides::Before,
            };
        }
        for change in &mut self.drift {
            change.hidden_sides = HiddenSides::Both;
        }
    }

    /// Whether [`Self::hide_old_values`] has hidden anything.
    pub fn hides_old_values(&self) -> bool {
        let mut changes = self.resources.iter().chain(&self.outputs).chain(&self.drift);
        changes.any(|change| change.hidden_sides != HiddenSides::Neither)
    }

    /// Whether applying the plan would change no resource or output, and run no action.
    pub fn is_empty(&self) -> bool {
        self.resources.is_empty() && self.outputs.is_empty() && self.actions.is_empty()
    }

    /// Each resource that changes, with its action. An address may hold a secret.
    pub fn addresses(&self) -> Vec<(String, Action)> {
        self.resources.iter().map(|change| (change.full_address(), change.action)).collect()
    }

    /// The names of the outputs that are created, changed or removed.
    pub fn changed_outputs(&self) -> Vec<String> {
        self.outputs.iter().map(|output| output.address.clone()).collect()
    }
}

impl RawChange {
    /// A change with no values.
    fn new(address: &str, action: Action) -> Self {
        Self {
            address: address.to_owned(),
            deposed: None,
            action,
            creates_first: false,
            previous_address: None,
            importing: None,
            reason: None,
            replace_paths: Vec::new(),
            before: PlanValue::Null,
            after: PlanValue::Null,
            computed: BTreeSet::new(),
            hidden_sides: HiddenSides::Neither,
        }
    }

    /// A change with the old and the new value of `change`.
    fn with_values(address: &str, action: Action, change: &Change) -> Self {
        let reason = (action == Action::Unknown).then(|| Reason::UnknownActions(change.actions.clone()));
        Self { before: change.before(), after: change.after(), reason, ..Self::new(address, action) }
    }

    /// The change of an output, or `None` if the output stays as it is.
    fn of_output(name: &str, change: &Change) -> Option<Self> {
        Some(Self::with_values(name, Action::of(&change.actions)?, change))
    }

    /// The change of a managed resource, or `None` if it is not changed, moved or imported.
    fn of_resource(resource: &terraform::ResourceChange) -> Option<Self> {
        let change = &resource.change;
        let action = match Action::of(&change.actions) {
            _ if !resource.is_managed() => return None,
            Some(action) => action,
            None if change.importing.is_some() => Action::Import,
            None if resource.moved_from().is_some() => Action::Move,
            None => return None,
        };
        let values = Self::with_values(&resource.address, action, change);
        let reason = resource.action_reason.as_deref().map(|reason| match reason {
            "replace_because_tainted" => Reason::Tainted,
            "replace_by_triggers" => Reason::Triggered,
            other => Reason::Other(other.to_owned()),
        });
        Some(Self {
            deposed: resource.deposed.clone(),
            creates_first: change.actions == ["create", "delete"],
            previous_address: resource.moved_from().map(str::to_owned),
            importing: change.importing.clone(),
            reason: values.reason.or(reason),
            replace_paths: change.replace_paths.clone(),
            ..values
        })
    }

    /// The read of a data source that has to wait for the apply, unless it only serves a `check` block.
    fn of_read(resource: &terraform::ResourceChange) -> Option<Self> {
        let is_read = !resource.is_managed() && resource.change.actions == ["read"];
        let is_for_check = resource.action_reason.as_deref() == Some("read_because_check_nested_block");
        (is_read && !is_for_check)
            .then(|| Self { after: resource.change.after(), ..Self::new(&resource.address, Action::Read) })
    }

    /// One run of an `action` block.
    fn of_action(invocation: &ActionInvocation) -> Self {
        let reason = invocation.lifecycle_action_trigger.as_ref().map(|trigger| Reason::Event {
            event: trigger.action_trigger_event.clone(),
            resource: trigger.triggering_resource_address.clone(),
        });
        Self { after: invocation.config(), reason, ..Self::new(&invocation.address, Action::Invoke) }
    }

    /// Fills in [`Self::computed`]. `written` has the arguments that the code sets in each block.
    fn note_computed(&mut self, written: &BTreeMap<String, Vec<&str>>) {
        let Some(arguments) = written.get(&address::without_keys(&self.address)) else { return };
        for (name, value) in self.after.as_object().into_iter().flatten() {
            if *value == PlanValue::Unknown && !arguments.contains(&name.as_str()) {
                self.computed.insert(name.clone());
            }
        }
    }

    /// The address, with the key of a deposed object.
    pub fn full_address(&self) -> String {
        match &self.deposed {
            Some(key) => format!("{} (deposed {key})", self.address),
            None => self.address.clone(),
        }
    }

    /// A text that tells this change from the others of its plan. An address is not enough, since one action may run
    /// for many resources.
    pub fn identity(&self) -> String {
        match &self.reason {
            Some(Reason::Event { event, resource }) => format!("{} {event} {resource}", self.address),
            _ => self.full_address(),
        }
    }

    /// The resource whose change runs this action.
    pub fn triggering_resource(&self) -> Option<&str> {
        match &self.reason {
            Some(Reason::Event { resource, .. }) => Some(resource),
            _ => None,
        }
    }
}

/// The checks of `plan` that fail or cannot be evaluated, with one entry for each instance.
fn failed_checks(plan: &Plan) -> Vec<FailedCheck> {
    let mut failed = Vec::new();
    for check in &plan.checks {
        let instances =
            if check.instances.is_empty() { std::slice::from_ref(check) } else { &check.instances };
        for instance in instances.iter().filter(|instance| matches!(&*instance.status, "fail" | "error")) {
            failed.push(FailedCheck {
                address: instance.address.to_display.clone(),
                messages: instance.problems.iter().map(|problem| problem.message.clone()).collect(),
            });
        }
    }
    failed
}
