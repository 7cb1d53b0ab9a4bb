//! Checks what must hold in the simulation, whatever has gone wrong.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use super::code::{Expression, Output, Stack, state_file};
use super::command::{Approval, Fault, Run};
use super::terraform::State;
use super::world::World;
use crate::analysis::terraform::ERRORED_STATE;
use crate::deploy::review::{Action, Status};

impl World {
    /// Checks that an apply has done nothing that was not reviewed and consented to, and notes what now exists.
    pub fn observe_apply(
        &self,
        run: &Run,
        name: &str,
        stack: &Stack,
        before: &State,
        after: &State,
        has_succeeded: bool,
    ) {
        let Approval { review, may_destroy } = run.applying.as_ref().expect("only `apply` applies");
        let reviewed =
            review.stacks().iter().find(|it| it.name() == name).expect("the stack is in the review");
        let actions = reviewed.changes.addresses();
        let mut facts = self.facts();
        let head = facts.heads[run.clone].unwrap();
        for resource in before.objects.keys().chain(after.objects.keys()).collect::<BTreeSet<_>>() {
            let old = before.objects.get(resource);
            let new = after.objects.get(resource);
            let address = format!("terraform_data.{resource}");
            let action = actions.iter().find(|(known, _)| *known == address).map(|(_, action)| *action);
            assert!(old == new || action.is_some(), "{name} has changed {address}, which was not reviewed");
            if let Some(old) = old.filter(|old| new.is_none_or(|new| new.id != old.id)) {
                let is_consented = *may_destroy && matches!(action, Some(Action::Delete | Action::Replace));
                let finishes_a_create = old.is_tainted && action == Some(Action::Create);
                assert!(
                    is_consented || finishes_a_create,
                    "{name} has destroyed {address} without review or consent"
                );
                facts.objects.remove(&old.id);
            }
            if let Some(new) = new.filter(|new| old.is_none_or(|old| old.id != new.id)) {
                assert!(
                    matches!(action, Some(Action::Create | Action::Replace)),
                    "{name} has created {address} unreviewed"
                );
                facts.objects.insert(new.id.clone(), (stack.number, resource.clone()));
            }
        }
        if reviewed.removed_from.is_none() {
            if has_succeeded {
                facts.uses.insert(stack.number, stack.uses().collect());
            }
            return;
        }
        let was_here = facts.codes[..=head].iter().any(|code| code.0.contains_key(&stack.number));
        assert!(was_here, "{name} is destroyed by a checkout that has never had it");
        assert!(
            !facts.codes[head].0.contains_key(&stack.number),
            "{name} is destroyed, although it has only moved"
        );
        // An old checkout cannot know who uses what. By default it may not apply what later commits change.
        let is_current =
            head + 1 == facts.codes.len() && !run.faults.iter().any(|it| matches!(it, Fault::Overtake(_)));
        let has_objects = |user: u32| facts.objects.values().any(|(owner, _)| *owner == user);
        // An `after` that has outlived its stack orders nothing. A read that has done so stops the removal.
        let has_stale_after = |user: u32| {
            let after = facts.codes[head].0.get(&user).and_then(|user| user.after.as_ref());
            after.is_some_and(|(number, _)| *number == stack.number)
        };
        // A stack whose new code changes nothing has moved off without an apply.
        let is_unchanged = |user: u32| {
            let name = facts.codes[head].0.get(&user).map(Stack::name);
            review.stacks().iter().any(|it| Some(it.name()) == name && it.status == Status::Unchanged)
        };
        let mut users = facts.uses.iter().filter(|(_, used)| used.contains(&stack.number));
        let user =
            users.find(|(user, _)| has_objects(**user) && !has_stale_after(**user) && !is_unchanged(**user));
        if is_current && before.objects != after.objects && facts.unrecoverable.is_empty() {
            assert!(user.is_none(), "{name} is destroyed while it is used: {user:?}");
        }
        if after.objects.is_empty() && has_succeeded {
            facts.uses.remove(&stack.number);
            self.delete_backups(stack, after);
        }
    }

    /// Deletes the old copies of a destroyed stack's state.
    ///
    /// A real provider would find that the objects in them are gone, but `terraform_data` asks nobody.
    fn delete_backups(&self, stack: &Stack, state: &State) {
        for (file, copy) in self.states() {
            let is_own =
                copy.lineage == state.lineage || copy.outputs.contains_key(&stack.output_name("text"));
            if is_own && file != state_file(&self.dir, &stack.state) {
                fs::remove_file(file).unwrap();
            }
        }
    }

    /// Each state in the backend, with its file.
    fn states(&self) -> Vec<(PathBuf, State)> {
        let files = fs::read_dir(self.dir.join("states")).unwrap().map(|entry| entry.unwrap().path());
        let files = files.filter(|file| file.extension().is_some_and(|it| it == "tfstate"));
        files.filter_map(|file| Some((file.clone(), State::read(&file)?))).collect()
    }

    /// Each `errored.tfstate` in either clone.
    pub fn errored_states(&self) -> Vec<(PathBuf, State)> {
        let dirs = [0, 1].into_iter().flat_map(|clone| fs::read_dir(self.clone_dir(clone)).unwrap());
        let files = dirs.map(|dir| dir.unwrap().path().join(ERRORED_STATE));
        files.filter_map(|file| Some((file.clone(), State::read(&file)?))).collect()
    }

    /// Checks that no resource exists twice, or outside a state, without an error that names its stack.
    pub fn check_objects(&self, run: &Run) {
        let mut facts = self.facts();
        for stack in run.lost_states.lock().iter() {
            let shown = run.shown.lock();
            assert!(
                shown.contains(&format!("{}: Terraform could not save", stack.name())),
                "no error names {}",
                stack.name()
            );
        }
        let code = facts.codes[facts.heads[run.clone].unwrap()].clone();
        for stack in code.0.values() {
            if run.shown.lock().contains(&format!("{} was applied to two states", stack.name())) {
                facts.unrecoverable.insert(stack.number);
            }
        }
        let states: Vec<_> = self.states().into_iter().chain(self.errored_states()).collect();
        let mut seen = BTreeSet::new();
        for (id, owner) in facts.objects.iter().filter(|(_, (stack, _))| !facts.unrecoverable.contains(stack))
        {
            assert!(seen.insert(owner), "the resource {owner:?} exists twice");
            let is_in_a_state =
                states.iter().any(|(_, state)| state.objects.values().any(|object| object.id == *id));
            assert!(is_in_a_state, "the resource {owner:?} is in no state");
        }
    }

    /// Checks that the state of each stack that `status` calls applied matches its code, and returns the other stacks.
    pub fn check_status(self: &Arc<Self>, clone: usize) -> Vec<String> {
        let code = self.code_of(clone);
        let rows = self.status(clone);
        let facts = self.facts();
        let is_applied =
            |stack: &Stack| rows.iter().any(|row| row.name == stack.name() && row.status == "applied");
        for stack in code.0.values().filter(|it| is_applied(it) && !facts.unrecoverable.contains(&it.number))
        {
            let name = stack.name();
            let state = State::read(&state_file(&self.dir, &stack.state)).unwrap_or_default();
            assert!(
                state.objects.keys().eq(stack.resources.keys()),
                "{name} is applied in clone {clone}, with {state:?}"
            );
            // A producer that is pending may be half way through a change, and is known to be.
            let expected = |expression: &Expression| match expression {
                Expression::Text(text) => Some(text.clone()),
                Expression::Output(producer, output) => {
                    let producer = code
                        .0
                        .get(producer)
                        .filter(|it| is_applied(it) && it.state == stack.reads[&it.number])?;
                    let outputs = State::read(&state_file(&self.dir, &producer.state))?.outputs;
                    Some(outputs.get(output)?.0.clone())
                        .filter(|_| !facts.unrecoverable.contains(&producer.number))
                }
            };
            for (object, resource) in state.objects.values().zip(stack.resources.values()) {
                let fits = |actual: &String, expression| expected(expression).is_none_or(|it| it == *actual);
                let matches =
                    fits(&object.input, &resource.input) && fits(&object.trigger, &resource.trigger);
                let exists = facts.objects.contains_key(&object.id) && !object.is_tainted;
                assert!(
                    matches && exists,
                    "{name} is applied in clone {clone}, but has {object:?} for {resource:?}"
                );
            }
            for Output { name: output, value, .. } in stack.constant_outputs() {
                assert_eq!(
                    state.outputs.get(&output).map(|it| &it.0),
                    Some(&value),
                    "{name} is applied in clone {clone}"
                );
            }
        }
        rows.into_iter()
            .filter(|row| row.status != "applied")
            .map(|row| format!("{} {:?}", row.name, row.reason))
            .collect()
    }

    /// Checks that what exists is exactly what the code has, as it must be once all is applied.
    pub fn check_nothing_is_left_over(&self) {
        let code = self.latest_code();
        let wanted: BTreeSet<(u32, String)> = code
            .0
            .values()
            .flat_map(|stack| stack.resources.keys().map(|name| (stack.number, name.clone())))
            .collect();
        assert_eq!(self.facts().objects.values().cloned().collect::<BTreeSet<_>>(), wanted);
    }
}
