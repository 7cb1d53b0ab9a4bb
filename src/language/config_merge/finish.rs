//! Turns the merged tree into the result: it injects, runs the operators, prunes, sorts and picks, in that order.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::path::PathBuf;

use itertools::Itertools;

use super::call::{self, Call};
use super::evaluate::{ASIDE, OperatorEvaluator};
use super::merge::{DeferredEdit, NAME_KEY};
use super::node::{Location, Node, NodeKind};
use super::{Merged, OperatorContext, inject, output};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};

/// The parts of the result to drop and the only ones to keep, as with spruce's `--prune` and `--cherry-pick`.
#[derive(Default)]
pub(crate) struct Filter<'a> {
    pub(crate) prune: &'a [String],
    pub(crate) pick: &'a [String],
    pub(crate) operators: Operators,
}

/// The operators that run. The others stay in the result as they were written, for a later merge.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Operators {
    None,
    Inject,
    #[default]
    All,
}

impl Merged {
    /// Runs the tree's operators, and returns the parts of the result that `filter` keeps.
    pub(crate) fn evaluate(&self, context: &OperatorContext, filter: &Filter) -> Result<Node, Diagnostics> {
        let (tree, picks) = self.evaluate_for(context, filter, None)?;
        if picks.is_empty() {
            return Ok(tree);
        }
        let locations = picks.iter().map(|pick| locate_key(&tree, pick)).collect::<Result<Vec<_>>>()?;
        Ok(keep_only(&tree, &locations.iter().map(Vec::as_slice).collect::<Vec<_>>()))
    }

    /// Returns the complete tree, in which only what the picks need has been evaluated, and the steps of each pick.
    ///
    /// References can also lead into `aside`, a map of further top-level keys. Pruning or sorting in there is an error.
    pub(super) fn evaluate_for(
        &self,
        context: &OperatorContext,
        filter: &Filter,
        aside: Option<&Node>,
    ) -> Result<(Node, Vec<Vec<String>>), Diagnostics> {
        let prunes = parse_paths(filter.prune)?;
        let picks = parse_paths(filter.pick)?;
        let mut deferred_edits = self.deferred_edits.clone();
        let root = match filter.operators {
            Operators::None => self.root.clone(),
            Operators::Inject | Operators::All => {
                inject::expand(self.root.clone(), context, &mut deferred_edits)?
            }
        };

        let mut evaluator = OperatorEvaluator::new(&root, context);
        evaluator.aside = aside;
        let calls = if filter.operators == Operators::All { calls_for(&root, &picks) } else { Vec::new() };
        let (params, others): (Vec<_>, Vec<_>) =
            calls.into_iter().partition(|(_, call)| call.name == "param");
        // What a missing parameter would break is not worth reporting.
        for (location, _) in if params.is_empty() { others } else { params } {
            evaluator.run(location);
        }
        let tree = evaluator.substituted(&root, &mut Vec::new());
        evaluator.errors.or_ok(())?;
        let mut effects = evaluator.effects;
        tree.check_limits()
            .map_err(|error| Diagnostic::error(error.within("the merged configuration").message))?;

        let (sorts, marked): (Vec<&DeferredEdit>, Vec<&DeferredEdit>) = deferred_edits
            .iter()
            .partition(|edit| edit.call.as_call().is_some_and(|call| call.name == "sort"));
        effects.pruned.extend(marked.iter().filter_map(|edit| tree.locate(&edit.path)));
        effects.pruned.extend(prunes.iter().filter_map(|path| tree.locate(path)));
        let pruned = in_all_copies(effects.pruned, &effects.copies, 1);
        let mut sorted = Vec::new();
        for edit in sorts {
            let Some(location) = tree.locate(&edit.path) else { continue };
            let locations = in_all_copies(vec![location], &effects.copies, 0);
            sorted.extend(locations.into_iter().map(|location| (location, edit)));
        }
        let mut edited = pruned.iter().chain(sorted.iter().map(|(location, _)| location));
        if edited.any(|location| location.first() == Some(&ASIDE)) {
            return Err(Diagnostic::error("a key that is set aside cannot be pruned or sorted").into());
        }
        Ok((Edits { root: &tree, pruned, sorted }.apply(&tree, &mut Vec::new())?, picks))
    }

    /// The files that `file` and `load` name, as far as evaluation gets. They need not exist.
    pub(super) fn included_files(&self, context: &OperatorContext) -> Vec<PathBuf> {
        let Ok(root) = inject::expand(self.root.clone(), context, &mut Vec::new()) else { return Vec::new() };
        let mut evaluator = OperatorEvaluator::new(&root, context);
        for (location, call) in calls_for(&root, &[]) {
            if matches!(call.name.as_str(), "file" | "load") {
                evaluator.run(location);
            }
        }
        evaluator.effects.included
    }
}

/// The steps of each of `paths`, which are written as on the command line.
fn parse_paths(paths: &[String]) -> Result<Vec<Vec<String>>> {
    paths.iter().map(|path| call::literal_path(path).map_err(Diagnostic::error)).collect()
}

/// The operators within the picks or on the way to them; all if there are no picks.
fn calls_for<'a>(root: &'a Node, picks: &[Vec<String>]) -> Vec<(Location, &'a Call)> {
    let reached = |pick: &Vec<String>| (0..=pick.len()).rev().find_map(|length| root.locate(&pick[..length]));
    let wanted: Vec<Location> = picks.iter().filter_map(reached).collect();
    let mut calls = Vec::new();
    root.for_each_call(&mut Vec::new(), &mut |location, call| {
        if picks.is_empty() || wanted.iter().any(|wanted| location.starts_with(wanted)) {
            calls.push((location.clone(), call));
        }
    });
    calls
}

/// The location of the key at `steps`, or an error that suggests a similar one.
pub(super) fn locate_key(tree: &Node, steps: &[String]) -> Result<Location> {
    tree.locate(steps).ok_or_else(|| {
        let known = (0..steps.len())
            .rev()
            .find_map(|length| Some((length, tree.at(&tree.locate(&steps[..length])?)?)));
        let (depth, parent) = known.unwrap_or((0, tree));
        let keys = parent.as_map().unwrap_or_default().iter().map(|(key, _)| key.text.as_ref());
        Diagnostic::error(format!("`{}` is not in the merged configuration", steps.join(".")))
            .suggest(&steps[depth], keys)
    })
}

/// The `pending` locations, with their counterparts in all `copies` that `grab` has made.
///
/// In spruce a grabbed list or map is the original under another name, so what is pruned or sorted at least `depth`
/// levels inside one is in the other too. Existing trees rely on that.
fn in_all_copies(
    mut pending: Vec<Location>,
    copies: &[(Location, Location)],
    depth: usize,
) -> BTreeSet<Location> {
    let mut all = BTreeSet::new();
    while let Some(location) = pending.pop() {
        if all.contains(&location) {
            continue;
        }
        for (from, to) in copies.iter().flat_map(|(a, b)| [(a, b), (b, a)]) {
            if let Some(inside) = location.strip_prefix(from.as_slice())
                && inside.len() >= depth
            {
                pending.push([to, inside].concat());
            }
        }
        all.insert(location);
    }
    all
}

/// The locations to prune and to sort. Both are done in one pass, so that neither moves what the other names.
struct Edits<'a> {
    root: &'a Node,
    pruned: BTreeSet<Location>,
    sorted: Vec<(Location, &'a DeferredEdit)>,
}

impl Edits<'_> {
    /// A copy of `node`, which is at `location`, with the edits in it made.
    fn apply(&self, node: &Node, location: &mut Location) -> Result<Node> {
        let prunes_inside =
            self.pruned.range(location.clone()..).next().is_some_and(|next| next.starts_with(location));
        if !prunes_inside && !self.sorted.iter().any(|(sorted, _)| sorted.starts_with(location)) {
            return Ok(node.clone());
        }
        let mut failure = None;
        let edited = node.map_children(|position, child| {
            location.push(position);
            let kept = (!self.pruned.contains(location)).then(|| self.apply(child, location));
            location.pop();
            kept?.map_err(|error| failure = Some(error)).ok()
        });
        match (failure, self.sorted.iter().find(|(sorted, _)| sorted == location)) {
            (Some(error), _) => Err(error),
            // What no pick needed is not evaluated, and will be dropped.
            (None, Some((_, edit))) if !edited.has_calls() => sort(&edited, edit).map_err(|message| {
                edit.call.error(format!("{}: cannot sort: {message}", self.root.steps_to(location).join(".")))
            }),
            _ => Ok(edited),
        }
    }
}

/// Sorts `list` as the `(( sort ))` in `edit` says: scalars by their value, and maps by one key.
fn sort(list: &Node, edit: &DeferredEdit) -> Result<Node, String> {
    let by = edit.call.as_call().and_then(|call| call.rest.strip_prefix("by"));
    let key = by.map_or(NAME_KEY.as_str(), str::trim);
    let items = list.as_list().ok_or_else(|| format!("this is {}, not a list", list.description()))?;
    let mut keyed = Vec::new();
    for item in items {
        let value = if item.as_map().is_some() { item.get(key) } else { Some(item) };
        let value = value.filter(|value| value.scalar().is_some());
        let value =
            value.ok_or_else(|| format!("each item must be a scalar, or a map with a scalar `{key}`"))?;
        keyed.push((value, item));
    }
    let types = |(value, item): &(&Node, &Node)| (value.description(), item.description());
    if keyed.windows(2).any(|pair| types(&pair[0]) != types(&pair[1])) {
        return Err("the items are of different types".to_owned());
    }
    keyed.sort_by(|a, b| compare(a.0, b.0));
    Ok(list.with_kind(NodeKind::list(keyed.into_iter().map(|(_, item)| item.clone()).collect())))
}

/// Orders scalars: numbers first and by size, then the others by their text.
fn compare(a: &Node, b: &Node) -> Ordering {
    match (output::number(a), output::number(b)) {
        (Ok(a), Ok(b)) => a.compare(&b),
        (Ok(_), Err(_)) => Ordering::Less,
        (Err(_), Ok(_)) => Ordering::Greater,
        (Err(_), Err(_)) => a.scalar().cmp(&b.scalar()),
    }
}

/// A copy of `node` with only what is within one of `picks`, or on the way to one.
fn keep_only(node: &Node, picks: &[&[usize]]) -> Node {
    if picks.iter().any(|pick| pick.is_empty()) {
        return node.clone();
    }
    let kept = |position: usize, child: &Node| {
        let inside: Vec<&[usize]> = picks.iter().filter_map(|pick| pick.strip_prefix(&[position])).collect();
        (!inside.is_empty()).then(|| keep_only(child, &inside))
    };
    let Some(items) = node.as_list() else { return node.map_children(kept) };
    // As in spruce, the item that is picked last comes first.
    let positions = picks.iter().rev().map(|pick| pick[0]).unique();
    node.with_kind(NodeKind::list(
        positions.filter_map(|position| kept(position, &items[position])).collect(),
    ))
}
