//! From the merged tree to the result: inject, evaluate, prune, sort, and pick.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::path::PathBuf;

use super::call::{self, Call};
use super::evaluate::{ASIDE, Evaluator};
use super::merge::{Mark, NAME_KEY};
use super::node::{Kind, Location, Node};
use super::{Merged, Setting, inject};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};

/// The parts of the result to drop, and the only ones to keep: spruce's `--prune` and `--cherry-pick`.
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
    pub(crate) fn evaluate(&self, setting: &Setting, filter: &Filter) -> Result<Node, Diagnostics> {
        let (tree, picks) = self.evaluate_for(setting, filter, None)?;
        if picks.is_empty() {
            return Ok(tree);
        }
        let locations = picks.iter().map(|pick| locate_key(&tree, pick)).collect::<Result<Vec<_>>>()?;
        Ok(keep_only(&tree, &locations.iter().map(Vec::as_slice).collect::<Vec<_>>()))
    }

    /// The whole tree, in which only what the picks need has been evaluated, and the picks as steps.
    /// References can also lead into `aside`; what cannot be done that way is an error.
    pub(super) fn evaluate_for(
        &self,
        setting: &Setting,
        filter: &Filter,
        aside: Option<&Node>,
    ) -> Result<(Node, Vec<Vec<String>>), Diagnostics> {
        let [prunes, picks] = [filter.prune, filter.pick].map(|paths| {
            paths
                .iter()
                .map(|path| call::literal_path(path).map_err(Diagnostic::error))
                .collect::<Result<Vec<_>>>()
        });
        let (prunes, picks, mut marks) = (prunes?, picks?, self.marks.clone());
        let root = match filter.operators {
            Operators::None => self.root.clone(),
            Operators::Inject | Operators::All => inject::expand(self.root.clone(), setting, &mut marks)?,
        };

        let mut evaluator = Evaluator::new(&root, setting);
        evaluator.aside = aside;
        let calls = if filter.operators == Operators::All { calls_for(&root, &picks) } else { Vec::new() };
        let (params, others): (Vec<_>, Vec<_>) =
            calls.into_iter().partition(|(_, call)| call.name == "param");
        // What a missing parameter would break is not worth reporting.
        for (location, _) in if params.is_empty() { others } else { params } {
            evaluator.run(location);
        }
        let tree = evaluator.substituted(&root, &mut Vec::new());
        let (mut effects, tree) = evaluator.errors.or_ok((evaluator.effects, tree))?;
        tree.check_limits()
            .map_err(|error| Diagnostic::error(error.within("the merged configuration").message))?;

        let (sorts, marked): (Vec<&Mark>, Vec<&Mark>) =
            marks.iter().partition(|mark| mark.call.as_call().is_some_and(|call| call.name == "sort"));
        effects.pruned.extend(marked.iter().filter_map(|mark| tree.locate(&mark.path)));
        effects.pruned.extend(prunes.iter().filter_map(|path| tree.locate(path)));
        let pruned = in_all_copies(effects.pruned, &effects.copies, 1);
        let mut sorted = Vec::new();
        for (location, mark) in sorts.into_iter().filter_map(|mark| Some((tree.locate(&mark.path)?, mark))) {
            sorted.extend(
                in_all_copies(vec![location], &effects.copies, 0)
                    .into_iter()
                    .map(|location| (location, mark)),
            );
        }
        let mut edited = pruned.iter().chain(sorted.iter().map(|(location, _)| location));
        if edited.any(|location| location.first() == Some(&ASIDE)) {
            return Err(Diagnostic::error("a key that is set aside cannot be pruned or sorted").into());
        }
        Ok((Edits { root: &tree, pruned, sorted }.apply(&tree, &mut Vec::new())?, picks))
    }

    /// The files that `file` and `load` name, as far as evaluation gets. They need not exist.
    pub(super) fn included_files(&self, setting: &Setting) -> Vec<PathBuf> {
        let Ok(root) = inject::expand(self.root.clone(), setting, &mut Vec::new()) else { return Vec::new() };
        let mut evaluator = Evaluator::new(&root, setting);
        let readers = calls_for(&root, &[])
            .into_iter()
            .filter(|(_, call)| matches!(call.name.as_str(), "file" | "load"));
        readers.for_each(|(location, _)| evaluator.run(location));
        evaluator.effects.included
    }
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

/// In spruce a grabbed list or map is the original under another name, so what is pruned or sorted
/// at least `depth` levels inside one is in the other too. Trees rely on it, knowingly or not.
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
            let inside = location.strip_prefix(from.as_slice()).filter(|inside| inside.len() >= depth);
            pending.extend(inside.map(|inside| [to, inside].concat()));
        }
        all.insert(location);
    }
    all
}

/// Pruning and sorting, done in one pass so that neither moves what the other names.
struct Edits<'a> {
    root: &'a Node,
    pruned: BTreeSet<Location>,
    sorted: Vec<(Location, &'a Mark)>,
}

impl Edits<'_> {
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
            (None, Some((_, mark))) if !edited.has_calls() => sort(&edited, mark).map_err(|message| {
                mark.call.error(format!("{}: cannot sort: {message}", self.root.steps_to(location).join(".")))
            }),
            _ => Ok(edited),
        }
    }
}

fn sort(list: &Node, mark: &Mark) -> Result<Node, String> {
    let by = mark.call.as_call().and_then(|call| call.rest.strip_prefix("by"));
    let key = by.map_or(NAME_KEY.as_str(), str::trim);
    let items = list.as_list().ok_or_else(|| format!("this is {}, not a list", list.description()))?;
    let mut keyed = Vec::new();
    for item in items {
        let value = if item.as_map().is_some() { item.get(key) } else { Some(item) };
        let value = value.filter(|value| value.scalar().is_some());
        keyed.push((
            value.ok_or_else(|| format!("each item must be a scalar, or a map with a scalar `{key}`"))?,
            item,
        ));
    }
    let types = |(value, item): &(&Node, &Node)| (value.description(), item.description());
    if keyed.windows(2).any(|pair| types(&pair[0]) != types(&pair[1])) {
        return Err("the items are of different types".to_owned());
    }
    keyed.sort_by(|a, b| compare(a.0, b.0));
    Ok(list.with_kind(Kind::list(keyed.into_iter().map(|(_, item)| item.clone()).collect())))
}

fn compare(a: &Node, b: &Node) -> Ordering {
    match (super::output::number(a), super::output::number(b)) {
        (Ok(a), Ok(b)) => a.compare(&b),
        (Ok(_), Err(_)) => Ordering::Less,
        (Err(_), Ok(_)) => Ordering::Greater,
        (Err(_), Err(_)) => a.scalar().cmp(&b.scalar()),
    }
}

/// `node` without what is neither within one of `picks` nor on the way to one.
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
    let mut seen = BTreeSet::new();
    let positions = picks.iter().rev().map(|pick| pick[0]).filter(|position| seen.insert(*position));
    node.with_kind(Kind::list(positions.filter_map(|position| kept(position, &items[position])).collect()))
}
