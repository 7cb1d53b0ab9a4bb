//! Evaluates ordered definitions into a namespace such as `global`.

use rustc_hash::FxHashSet;

use super::order::{Levels, Position};
use super::tree::Tree;
use super::{Assigned, Binding, Definition, Evaluator, Lets, Order};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::language::syntax::Name;
use crate::language::value::{Value, limits};

/// The most that all the values of a namespace may weigh together.
const MAX_TOTAL_WEIGHT: usize = 4 * limits::MAX_WEIGHT;

impl Evaluator<'_> {
    /// Evaluates `lets`, and binds the variable `let` to their values.
    pub fn define_lets(&mut self, lets: &Lets) -> Result<(), Diagnostics> {
        self.define(&lets.namespace, &[&lets.definitions], &lets.order)
    }

    /// Evaluates the definitions in `levels`, and binds the variable `namespace` to their values. After an error, the
    /// variable holds the values that did not depend on a failed definition.
    pub fn define(&mut self, namespace: &Name, levels: &Levels, order: &Order) -> Result<(), Diagnostics> {
        let slot = self.bindings.len();
        self.bindings.push((namespace.clone(), Binding::Growing(Tree::with_capacity(order.steps.len()))));
        let mut builder = NamespaceBuilder { evaluator: self, slot, namespace, levels, weight: 0 };
        let mut sweep = builder.sweep(&order.steps, order);
        // A second try succeeds where a computed name exists by now, or a deeper directory has replaced an obstacle.
        let mut tried = order.steps.len();
        while !sweep.unfinished.is_empty() && sweep.unfinished.len() < tried {
            tried = sweep.unfinished.len();
            sweep = builder.sweep(&sweep.unfinished, order);
        }
        let binding = &mut self.bindings[slot].1;
        if let Binding::Growing(tree) = binding {
            *binding = Binding::Value(std::mem::take(tree).into_value());
        }
        sweep.errors.or_ok(())
    }
}

/// The state of evaluating one namespace's definitions.
struct NamespaceBuilder<'r, 'l, 'a> {
    evaluator: &'r mut Evaluator<'a>,
    /// The index of the namespace among the evaluator's bindings.
    slot: usize,
    namespace: &'r str,
    levels: &'l Levels<'l>,
    /// The total weight of the values so far.
    weight: usize,
}

/// The failures of one sweep, which is one attempt at each definition that has no value yet.
#[derive(Default)]
struct SweepOutcome<'l> {
    /// The definitions that failed, or depend on one that did.
    unfinished: Vec<Position>,
    errors: Diagnostics,
    /// The paths of the failed definitions.
    failed_paths: FxHashSet<&'l [Name]>,
    /// Every leading part of those paths.
    failed_prefixes: FxHashSet<&'l [Name]>,
}

impl<'l> SweepOutcome<'l> {
    fn mark_failed(&mut self, definition: &'l Definition) {
        let path = &definition.path;
        self.failed_paths.insert(path);
        self.failed_prefixes.extend((1..=path.len()).map(|length| &path[..length]));
    }

    /// Whether `definition` extends or reads a path that has failed. Evaluating it would only repeat that error.
    fn depends_on_failure(&self, definition: &Definition) -> bool {
        let is_below_failure =
            |path: &[Name]| (1..=path.len()).any(|length| self.failed_paths.contains(&path[..length]));
        !self.failed_paths.is_empty()
            && (is_below_failure(&definition.path)
                || definition
                    .reads
                    .iter()
                    .any(|read| self.failed_prefixes.contains(&read[..]) || is_below_failure(read)))
    }
}

impl<'l> NamespaceBuilder<'_, 'l, '_> {
    /// Tries each of `steps` once, and skips those that depend on a failure or a cycle.
    fn sweep(&mut self, steps: &[Position], order: &Order) -> SweepOutcome<'l> {
        let mut sweep = SweepOutcome::default();
        for cycle in &order.cycles {
            sweep.errors.push(self.cycle_error(cycle));
            for position in cycle {
                sweep.mark_failed(position.of(self.levels));
            }
        }
        for &position in steps {
            let definition = position.of(self.levels);
            if !sweep.depends_on_failure(definition) {
                let Err(error) = self.assign(definition, position) else { continue };
                sweep.errors.push(self.with_suggestion(error, definition));
                if sweep.errors.is_enough() {
                    sweep.unfinished.clear();
                    break;
                }
            }
            sweep.mark_failed(definition);
            sweep.unfinished.push(position);
        }
        sweep
    }

    /// Evaluates `definition`, and stores its value in the namespace.
    fn assign(&mut self, definition: &Definition, position: Position) -> Result<()> {
        if let Some((name, span)) =
            definition.other_variables.iter().find(|(name, _)| self.evaluator.binding(name).is_none())
        {
            return Err(self.evaluator.undefined_variable(name, span));
        }
        let value = definition.evaluate(self.evaluator)?;
        self.weight = self.weight.saturating_add(value.weight());
        if self.weight > MAX_TOTAL_WEIGHT {
            let message = format!(
                "the values of `{}` are too large: the limit is {} MiB in all",
                self.namespace,
                MAX_TOTAL_WEIGHT >> 20
            );
            return Err(Diagnostic::error(message).at(&definition.span).fatal_if(true));
        }
        self.store(definition, position, value)
    }

    /// Puts `value` at the definition's path, or removes that path for `unset`.
    ///
    /// An existing value stays if the definition only asks for an object that is there already, or if a deeper
    /// directory has set an object around it. Two assignments to one path in one directory are an error.
    fn store(&mut self, definition: &Definition, position: Position, value: Value) -> Result<()> {
        let namespace = self.namespace;
        let path = &definition.path;
        let (Binding::Growing(tree), Some(name)) = (&mut self.evaluator.bindings[self.slot].1, path.last())
        else {
            return Ok(());
        };
        if let Assigned::Unset = definition.assigned {
            tree.remove(path);
            return Ok(());
        }
        let parent = tree.parent_of(path, position).map_err(|length| {
            let whole = definition.name(namespace);
            let outer = path[..length].join(".");
            Diagnostic::error(format!("cannot set `{whole}`, because `{namespace}.{outer}` is not an object"))
                .at(&definition.span)
        })?;
        parent.set(name, value, position, |old| {
            let earlier = old.setter.of(self.levels);
            if definition.is_assignment() && directory_of(earlier) == directory_of(definition) {
                let error = Diagnostic::error(format!(
                    "`{}` is set twice in one directory",
                    definition.name(namespace)
                ));
                return Err(error.at(&definition.span).related(&earlier.span, "also set here"));
            }
            let is_in_place = !definition.is_assignment() && old.is_object();
            let is_overridden = old.setter.turn > position.turn && earlier.path.len() < path.len();
            Ok(!is_in_place && !is_overridden)
        })
    }

    /// Adds a hint for a misspelt name, taken from all definitions. The evaluator knows only names that have a value.
    fn with_suggestion(&self, error: Diagnostic, definition: &Definition) -> Diagnostic {
        let misspelt = error.span.as_ref().map_or("", |span| span.text().trim_matches('"'));
        let found = definition
            .reads
            .iter()
            .find_map(|read| Some(&read[..=read.iter().position(|name| &**name == misspelt)?]));
        let Some((misspelt, parent)) = found.and_then(<[Name]>::split_last) else { return error };
        let paths = self.levels.iter().copied().flatten().map(|other| &other.path);
        let siblings = paths
            .filter_map(|path| path.strip_prefix(parent)?.first())
            .filter(|sibling| *sibling != misspelt);
        error.suggest(misspelt, siblings.map(|sibling| &**sibling))
    }

    /// The error for definitions that read each other in a cycle.
    fn cycle_error(&self, cycle: &[Position]) -> Diagnostic {
        const MAX_SHOWN: usize = 8;
        let members: Vec<&Definition> = cycle.iter().map(|position| position.of(self.levels)).collect();
        let names: Vec<String> =
            members.iter().chain(members.first()).map(|member| member.name(self.namespace)).collect();
        let mut error = Diagnostic::error(format!("these values form a cycle: {}", names.join(" -> ")))
            .at(&members[0].span);
        for (member, next) in members.iter().zip(&names[1..]).skip(1).take(MAX_SHOWN) {
            error = error.related(&member.span, format!("needs `{next}`"));
        }
        match members[..] {
            [_] => error.hint("a value cannot read itself, not even the definition that it overrides"),
            _ => error,
        }
    }
}

/// The directory of the definition's file. For an imported file, that is not the directory that imports it.
fn directory_of(definition: &Definition) -> &str {
    definition.span.source().name.rsplit_once('/').map_or("", |(dir, _)| dir)
}
