//! Carries out `(( inject ))`, which runs before all other operators because it adds keys.
//!
//! An injection copies other maps into the map around it. Those may have injections of their own, so the work goes in
//! rounds: each carries out the injections whose sources hold no more.

use std::sync::Arc;

use super::OperatorContext;
use super::call::{Argument, Call, Term};
use super::evaluate::step_before_evaluation;
use super::merge::{DeferredEdit, Merger, has_inject};
use super::node::{Location, Node};
use crate::base::diagnostic::{Diagnostic, Result};

/// Each injection copies the maps above it, and each round looks at all that remain, so both are bounded.
const MAX_INJECTIONS: usize = 2_000;
const MAX_ROUNDS: usize = 100;

/// Carries out every injection, each after those inside the maps that it copies.
pub(super) fn expand(
    mut root: Node,
    context: &OperatorContext,
    deferred_edits: &mut Vec<DeferredEdit>,
) -> Result<Node> {
    for _ in 0..=MAX_ROUNDS {
        let mut injections: Vec<(Location, &Call)> = Vec::new();
        root.for_each_call(&mut Vec::new(), &mut |location, call| {
            if call.name == "inject" {
                injections.push((location.clone(), call));
            }
        });
        let Some((first, _)) = injections.first() else { return Ok(root) };
        if injections.len() > MAX_INJECTIONS {
            return Err(
                root.error_at(first, format!("there are more than {MAX_INJECTIONS} uses of `inject`"))
            );
        }
        root = inject_ready(&root, &injections, context, deferred_edits)?;
    }
    Err(Diagnostic::error(format!("more than {MAX_ROUNDS} uses of `inject` each build on the one before")))
}

/// Carries out one round: those of `injections` whose sources hold no injection themselves. Fails if there is none.
fn inject_ready(
    root: &Node,
    injections: &[(Location, &Call)],
    context: &OperatorContext,
    deferred_edits: &mut Vec<DeferredEdit>,
) -> Result<Node> {
    let is_complete = |source: &Location| {
        let next = injections.partition_point(|(location, _)| location < source);
        injections.get(next).is_none_or(|(location, _)| !location.starts_with(source))
    };
    let mut result = root.clone();
    let mut changed: Option<&[usize]> = None;
    let mut obstacle = None;
    for (location, call) in injections {
        let parent = &location[..location.len() - 1];
        // An injection moves what is in its map, so the locations of the others there are known only next round.
        if changed.is_some_and(|changed| parent.starts_with(changed)) {
            continue;
        }
        match sources(root, call, context) {
            Ok(sources) if sources.iter().all(is_complete) => {
                result =
                    result.replace_at(parent, &injected(root, &result, location, &sources, deferred_edits)?);
                result.check_limits().map_err(|error| root.error_at(location, error))?;
                changed = Some(parent);
            }
            Ok(_) => {}
            // Another injection may yet bring the source.
            Err(message) => _ = obstacle.get_or_insert_with(|| root.error_at(location, message)),
        }
    }
    if changed.is_some() {
        return Ok(result);
    }
    let cycle = || {
        root.error_at(&injections[0].0, "`inject` needs its own result, directly or through another `inject`")
    };
    Err(obstacle.unwrap_or_else(cycle))
}

/// The locations of the maps that an `inject` names.
fn sources(root: &Node, call: &Call, context: &OperatorContext) -> Result<Vec<Location>, String> {
    let arguments = call.arguments.as_ref()?;
    if arguments.is_empty() {
        return Err("`inject` needs the path of a map".to_owned());
    }
    arguments.iter().map(|argument| source(root, argument, context)).collect()
}

/// The location of the first alternative of `argument` that is set, which must be a map.
fn source(root: &Node, argument: &Argument, context: &OperatorContext) -> Result<Location, String> {
    for term in &argument.0 {
        let Term::Reference(steps) = term else {
            return Err(format!("`inject` takes only paths, not `{term}`"));
        };
        let steps: Option<Vec<String>> =
            steps.iter().map(|step| step_before_evaluation(root, step, context)).collect();
        if let Some(location) = steps.and_then(|steps| root.locate(&steps)) {
            return match root.at(&location) {
                Some(node) if node.as_map().is_none() => {
                    Err(format!("`{term}` is {}, not a map", node.description()))
                }
                _ => Ok(location),
            };
        }
    }
    Err(format!("`{argument}` is not set"))
}

/// The map around the injection at `location`, merged over the `sources`. Its own keys win, and its lists are appended
/// unless they have markers. `root` is the tree before this round, and `current` has this round's earlier results.
fn injected(
    root: &Node,
    current: &Node,
    location: &[usize],
    sources: &[Location],
    deferred_edits: &mut Vec<DeferredEdit>,
) -> Result<Node> {
    let parent = &location[..location.len() - 1];
    let position = location[location.len() - 1];
    let map = current.at(parent).filter(|map| map.as_map().is_some());
    let map = map.ok_or_else(|| root.error_at(location, "`inject` only works as a value in a map"))?;
    let mut inherited = Node::empty_map();
    for source in sources.iter().filter_map(|source| root.at(source)) {
        inherited = Merger::default().merge(Some(&inherited), source)?;
    }
    let mut merger = Merger::appending(root.steps_to(parent).into_iter().map(Arc::from).collect());
    // An injection further up has yet to bring its lists, which a marker may be waiting for.
    let mut ancestors = (0..parent.len()).filter_map(|depth| current.at(&parent[..depth])?.as_map());
    merger.is_under_inject = ancestors.any(has_inject);
    let own = map.map_children(|at, child| (at != position).then(|| child.clone()));
    let merged = merger.merge(Some(&inherited), &own)?;
    deferred_edits.append(&mut merger.deferred_edits);
    Ok(map.with_kind(merged.kind))
}
