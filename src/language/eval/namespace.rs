//! Evaluates ordered definitions into a namespace such as `global`.

use rustc_hash::FxHashSet;

use super::order::{Levels, Position};
use super::tree::Tree;
use super::{Assigned, Binding, Definition, Evaluator, Lets, Order};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::language::syntax::Name;
use crate::language::value::{Value, limits};

/// What all the values of a namespace may weigh together.
const MAX_TOTAL_WEIGHT: usize = 4 * limits::MAX_WEIGHT;

impl Evaluator<'_> {
    /// Binds `let`.
    pub fn define_lets(&mut self, lets: &Lets) -> Result<(), Diagnostics> {
        self.define(&lets.namespace, &[&lets.definitions], &lets.order)
    }

    /// Binds `namespace` to its definitions' values. After an error it holds those that did not depend on one.
    pub fn define(&mut self, namespace: &Name, levels: &Levels, order: &Order) -> Result<(), Diagnostics> {
        let slot = self.bindings.len();
        self.bindings.push((namespace.clone(), Binding::Growing(Tree::with_room(order.steps.len()))));
        let mut run = Run { evaluator: self, slot, namespace, levels, weight: 0 };
        let mut sweep = run.sweep(&order.steps, order);
        // A second try succeeds where a computed name exists by now, or a deeper directory has replaced an obstacle.
        let mut tried = order.steps.len();
        while !sweep.left.is_empty() && sweep.left.len() < tried {
            tried = sweep.left.len();
            sweep = run.sweep(&sweep.left, order);
        }
        let binding = &mut self.bindings[slot].1;
        if let Binding::Growing(tree) = binding {
            *binding = Binding::Value(std::mem::take(tree).into_value());
        }
        sweep.errors.or_ok(())
    }
}

struct Run<'r, 'l, 'a> {
    evaluator: &'r mut Evaluator<'a>,
    slot: usize,
    namespace: &'r str,
    levels: &'l Levels<'l>,
    weight: usize,
}

#[derive(Default)]
struct Sweep<'l> {
    /// Definitions that failed or depend on one that did.
    left: Vec<Position>,
    errors: Diagnostics,
    failed_paths: FxHashSet<&'l [Name]>,
    failed_prefixes: FxHashSet<&'l [Name]>,
}

impl<'l> Sweep<'l> {
    fn mark_failed(&mut self, definition: &'l Definition) {
        let path = &definition.path;
        self.failed_paths.insert(path);
        self.failed_prefixes.extend((1..=path.len()).map(|length| &path[..length]));
    }

    /// Evaluating such a definition would only repeat an error in other words.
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

impl<'l> Run<'_, 'l, '_> {
    fn sweep(&mut self, steps: &[Position], order: &Order) -> Sweep<'l> {
        let mut sweep = Sweep::default();
        for cycle in &order.cycles {
            sweep.errors.push(self.cycle_error(cycle));
            cycle.iter().for_each(|position| sweep.mark_failed(position.of(self.levels)));
        }
        for &position in steps {
            let definition = position.of(self.levels);
            if !sweep.depends_on_failure(definition) {
                let Err(error) = self.assign(definition, position) else { continue };
                sweep.errors.push(self.with_suggestion(error, definition));
                if sweep.errors.is_enough() {
                    sweep.left.clear();
                    break;
                }
            }
            sweep.mark_failed(definition);
            sweep.left.push(position);
        }
        sweep
    }

    fn assign(&mut self, definition: &Definition, position: Position) -> Result<()> {
        if let Some((name, span)) =
            definition.other_variables.iter().find(|(name, _)| self.evaluator.binding(name).is_none())
        {
            return Err(self.evaluator.unknown_variable(name, span));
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

    fn store(&mut self, definition: &Definition, position: Position, value: Value) -> Result<()> {
        let (namespace, path) = (self.namespace, &definition.path);
        let (Binding::Growing(tree), Some(name)) = (&mut self.evaluator.bindings[self.slot].1, path.last())
        else {
            return Ok(());
        };
        if let Assigned::Unset = definition.assigned {
            tree.remove(path);
            return Ok(());
        }
        let parent = tree.parent_of(path, position).map_err(|length| {
            let (whole, outer) = (definition.name(namespace), path[..length].join("."));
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

    /// The evaluator cannot suggest a name that has no value yet.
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

    fn cycle_error(&self, cycle: &[Position]) -> Diagnostic {
        const MOST_SHOWN: usize = 8;
        let members: Vec<&Definition> = cycle.iter().map(|position| position.of(self.levels)).collect();
        let names: Vec<String> =
            members.iter().chain(members.first()).map(|member| member.name(self.namespace)).collect();
        let error = Diagnostic::error(format!("these values form a cycle: {}", names.join(" -> ")))
            .at(&members[0].span);
        let others = members.iter().zip(&names[1..]).skip(1).take(MOST_SHOWN);
        let error = others
            .fold(error, |error, (member, next)| error.related(&member.span, format!("needs `{next}`")));
        match members[..] {
            [_] => error.hint("a value cannot read itself, not even the definition that it overrides"),
            _ => error,
        }
    }
}

/// The directory of the file, which for an imported one is not the directory that it applies to.
fn directory_of(definition: &Definition) -> &str {
    definition.span.source().name.rsplit_once('/').map_or("", |(dir, _)| dir)
}
