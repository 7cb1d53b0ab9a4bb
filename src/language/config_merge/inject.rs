//! `(( inject ))`, which runs before all other operators because it adds keys.

use std::sync::Arc;

use super::Setting;
use super::call::{Argument, Call, Term};
use super::merge::{Mark, Merger, has_inject};
use super::node::{Location, Node};
use crate::base::diagnostic::{Diagnostic, Result};

/// Each injection copies the maps above it, and each round looks at all that remain, so both are bounded.
const MAX_INJECTIONS: usize = 2_000;
const MAX_ROUNDS: usize = 100;

/// Carries out every injection, each after those inside the maps that it copies.
pub(super) fn expand(mut root: Node, setting: &Setting, marks: &mut Vec<Mark>) -> Result<Node> {
    for _ in 0..=MAX_ROUNDS {
        let mut sites: Vec<(Location, &Call)> = Vec::new();
        root.for_each_call(&mut Vec::new(), &mut |location, call| {
            if call.name == "inject" {
                sites.push((location.clone(), call));
            }
        });
        let Some((first, _)) = sites.first() else { return Ok(root) };
        if sites.len() > MAX_INJECTIONS {
            return Err(
                root.error_at(first, format!("there are more than {MAX_INJECTIONS} uses of `inject`"))
            );
        }
        root = inject_ready(&root, &sites, setting, marks)?;
    }
    Err(Diagnostic::error(format!("more than {MAX_ROUNDS} uses of `inject` each build on the one before")))
}

/// Carries out the injections whose sources are complete, of which there must be one.
fn inject_ready(
    root: &Node,
    sites: &[(Location, &Call)],
    setting: &Setting,
    marks: &mut Vec<Mark>,
) -> Result<Node> {
    let is_complete = |source: &Location| {
        let next = sites.partition_point(|(site, _)| site < source);
        sites.get(next).is_none_or(|(site, _)| !site.starts_with(source))
    };
    let mut result = root.clone();
    let (mut changed, mut obstacle): (Option<&[usize]>, _) = (None, None);
    for (site, call) in sites {
        let parent = &site[..site.len() - 1];
        // An injection moves what is in its map, so the places of sites in there are known only next round.
        if changed.is_some_and(|changed| parent.starts_with(changed)) {
            continue;
        }
        match sources(root, call, setting) {
            Ok(sources) if sources.iter().all(is_complete) => {
                result = result.replace_at(parent, &injected(root, &result, site, &sources, marks)?);
                result.check_limits().map_err(|error| root.error_at(site, error))?;
                changed = Some(parent);
            }
            Ok(_) => {}
            // Another injection may yet bring the source.
            Err(message) => _ = obstacle.get_or_insert_with(|| root.error_at(site, message)),
        }
    }
    let cycle =
        || root.error_at(&sites[0].0, "`inject` needs its own result, directly or through another `inject`");
    changed.map(|_| result).ok_or_else(|| obstacle.unwrap_or_else(cycle))
}

fn sources(root: &Node, call: &Call, setting: &Setting) -> Result<Vec<Location>, String> {
    let arguments = call.arguments.as_ref()?;
    if arguments.is_empty() {
        return Err("`inject` needs the path of a map".to_owned());
    }
    arguments.iter().map(|argument| source(root, argument, setting)).collect()
}

fn source(root: &Node, argument: &Argument, setting: &Setting) -> Result<Location, String> {
    for term in &argument.0 {
        let Term::Reference(steps) = term else {
            return Err(format!("`inject` takes only paths, not `{term}`"));
        };
        let steps: Option<Vec<String>> =
            steps.iter().map(|step| super::evaluate::step_before_evaluation(root, step, setting)).collect();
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

/// The map around `site`, merged over the sources. Its own keys win, and its lists are appended unless they have markers.
fn injected(
    root: &Node,
    current: &Node,
    site: &[usize],
    sources: &[Location],
    marks: &mut Vec<Mark>,
) -> Result<Node> {
    let (parent, position) = (&site[..site.len() - 1], site[site.len() - 1]);
    let map = current.at(parent).filter(|map| map.as_map().is_some());
    let map = map.ok_or_else(|| root.error_at(site, "`inject` only works as a value in a map"))?;
    let mut inherited = Node::empty_map();
    for source in sources.iter().filter_map(|source| root.at(source)) {
        inherited = Merger::default().merge(Some(&inherited), source)?;
    }
    let mut merger = Merger::appending(root.steps_to(parent).into_iter().map(Arc::from).collect());
    // An injection further up has yet to bring its lists, which a marker may be waiting for.
    let mut ancestors = (0..parent.len()).filter_map(|depth| current.at(&parent[..depth])?.as_map());
    merger.is_under_inject = ancestors.any(has_inject);
    let merged = merger
        .merge(Some(&inherited), &map.map_children(|at, child| (at != position).then(|| child.clone())))?;
    marks.append(&mut merger.marks);
    Ok(map.with_kind(merged.kind))
}
