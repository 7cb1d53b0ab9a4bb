//! Running operators in the order of their dependencies.
//!
//! An operator that needs another's result gives up and says so, and is run again later. That keeps
//! a long chain of references off the stack, and needs no list of what each operator may read.

use std::net::IpAddr;
use std::path::PathBuf;

use rustc_hash::{FxHashMap, FxHashSet};

use super::call::{self, Argument, Step, Term};
use super::node::{Kind, Location, NAME_KEYS, Node};
use super::{Setting, load, operators};
use crate::base::diagnostic::{Diagnostic, Diagnostics, nearest};
use crate::language::value::yaml::{self, Content, Style};
use crate::language::value::{Error, limits};

const MAX_ERRORS: usize = 100;

/// The position that starts the location of anything in [`Evaluator::aside`].
pub(super) const ASIDE: usize = usize::MAX;

/// Why an operator has no result.
pub(super) enum Stop {
    /// It needs the results of these operators first.
    Waiting(Vec<Location>),
    /// Something is not set, which `||` can make up for.
    Missing(String),
    /// A path leads nowhere, which `||` can make up for too. That is common, so the message comes later.
    NoSuchKey {
        parent: Node,
        steps: Vec<String>,
    },
    Failed(String),
    /// It needs an operator whose failure is already reported.
    Spoiled,
}

pub(super) type Outcome<T> = Result<T, Stop>;

impl From<String> for Stop {
    fn from(message: String) -> Self {
        Stop::Failed(message)
    }
}

impl From<&str> for Stop {
    fn from(message: &str) -> Self {
        Stop::Failed(message.to_owned())
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Stop::Failed(error.message)
    }
}

/// What an argument resolves to. Operators inside the node may not have run yet.
pub(super) struct Found {
    pub(super) node: Node,
    /// `None` for a literal or an environment variable.
    pub(super) location: Option<Location>,
}

/// What operators leave behind, besides their results.
#[derive(Default)]
pub(super) struct Effects {
    pub(super) pruned: Vec<Location>,
    /// A `grab` and the list or map that it took.
    pub(super) copies: Vec<(Location, Location)>,
    pub(super) included: Vec<PathBuf>,
    /// Who holds each address that `static_ips` gave out.
    pub(super) addresses: FxHashMap<IpAddr, String>,
}

pub(super) struct Evaluator<'a> {
    pub(super) root: &'a Node,
    /// More top-level keys, with no operators in them.
    pub(super) aside: Option<&'a Node>,
    pub(super) setting: &'a Setting<'a>,
    pub(super) effects: Effects,
    pub(super) errors: Diagnostics,
    /// By operator; `None` if it failed.
    results: FxHashMap<Location, Option<Node>>,
    /// The operators that have begun, each waiting for the next.
    chain: Vec<Location>,
    in_chain: FxHashSet<Location>,
    /// Of all results so far. Many may each be within the limit.
    weight: usize,
}

impl<'a> Evaluator<'a> {
    pub(super) fn new(root: &'a Node, setting: &'a Setting<'a>) -> Self {
        let (effects, errors, results, in_chain) = Default::default();
        Self { root, aside: None, setting, effects, errors, results, chain: Vec::new(), in_chain, weight: 0 }
    }

    /// Runs the operator at `goal`, after all that it needs.
    pub(super) fn run(&mut self, goal: Location) {
        let mut agenda = vec![goal];
        while let Some(location) = agenda.last().cloned() {
            if self.results.contains_key(&location) {
                agenda.pop();
                continue;
            }
            if self.in_chain.insert(location.clone()) {
                self.chain.push(location.clone());
            }
            let result = match self.attempt(&location) {
                Ok(node) => Some(node),
                Err(Stop::Waiting(needed)) => {
                    match needed.iter().find(|needed| self.in_chain.contains(*needed)) {
                        Some(start) => self.fail(self.cycle(start)),
                        None => {
                            agenda.extend(needed);
                            continue;
                        }
                    }
                }
                Err(Stop::Missing(message) | Stop::Failed(message)) => {
                    self.fail(self.root.error_at(&location, message))
                }
                Err(Stop::NoSuchKey { parent, steps }) => {
                    self.fail(self.root.error_at(&location, no_such_key(&parent, &steps)))
                }
                Err(Stop::Spoiled) => None,
            };
            self.chain.pop();
            self.in_chain.remove(&location);
            self.results.insert(location, result);
        }
    }

    fn fail(&mut self, error: Diagnostic) -> Option<Node> {
        self.errors.push(error);
        None
    }

    fn attempt(&mut self, location: &Location) -> Outcome<Node> {
        if self.weight > limits::MAX_WEIGHT || self.errors.len() >= MAX_ERRORS {
            return Err(Stop::Spoiled);
        }
        let site = self.root.at(location).ok_or(Stop::Spoiled)?;
        let kind = operators::run(self, location, site.as_call().ok_or(Stop::Spoiled)?)?;
        let result = site.succeeded_by(kind, site.origin.clone());
        self.weight = self.weight.saturating_add(result.weight());
        limits::check_weight(self.weight)?;
        result.check_limits()?;
        Ok(result)
    }

    fn cycle(&self, start: &Location) -> Diagnostic {
        const MOST_SHOWN: usize = 20;
        let members: Vec<&Location> = self.chain.iter().skip_while(|member| *member != start).collect();
        let name = |member: &Location| self.root.steps_to(member).join(".");
        let mut names: Vec<String> = members.iter().take(MOST_SHOWN).map(|member| name(member)).collect();
        names.extend((members.len() > MOST_SHOWN).then(|| "...".to_owned()).into_iter().chain([name(start)]));
        let error = self.root.error_at(start, format!("the references form a cycle: {}", names.join(" -> ")));
        let others = members
            .iter()
            .take(MOST_SHOWN)
            .skip(1)
            .filter_map(|member| self.root.at(member)?.origin.as_ref());
        others.fold(error, |error, origin| error.related(origin, "part of the cycle"))
    }

    /// `node`, or its result if it is an operator.
    fn settled<'n>(&'n self, node: &'n Node, location: &Location) -> Outcome<&'n Node> {
        match (node.as_call(), || self.results.get(location)) {
            (None, _) => Ok(node),
            (Some(_), result) => {
                result().ok_or_else(|| Stop::Waiting(vec![location.clone()]))?.as_ref().ok_or(Stop::Spoiled)
            }
        }
    }

    /// `node` with each result that is known in the place of its operator.
    pub(super) fn substituted(&self, node: &Node, location: &mut Location) -> Node {
        if node.as_call().is_some() || !node.has_calls() {
            return self.settled(node, location).ok().unwrap_or(node).clone();
        }
        node.map_children(|position, child| {
            location.push(position);
            let child = self.substituted(child, location);
            location.pop();
            Some(child)
        })
    }

    /// The node with all operators in it run.
    pub(super) fn complete(&self, found: Found) -> Outcome<Node> {
        let (true, Some(mut location)) = (found.node.has_calls(), found.location) else {
            return Ok(found.node);
        };
        let (mut needed, mut spoiled) = (Vec::new(), false);
        found.node.for_each_call(&mut location, &mut |inner, _| match self.results.get(inner) {
            None => needed.push(inner.clone()),
            Some(result) => spoiled |= result.is_none(),
        });
        match () {
            () if spoiled => Err(Stop::Spoiled),
            () if needed.is_empty() => Ok(self.substituted(&found.node, &mut location)),
            () => Err(Stop::Waiting(needed)),
        }
    }

    pub(super) fn value(&self, argument: &Argument) -> Outcome<Node> {
        self.complete(self.resolve(argument)?)
    }

    pub(super) fn resolve(&self, argument: &Argument) -> Outcome<Found> {
        first_resolved(argument, |term| self.term(term))
    }

    pub(super) fn term(&self, term: &Term) -> Outcome<Found> {
        match term {
            Term::Literal(node) => Ok(Found { node: node.clone(), location: None }),
            Term::Environment(name) => {
                Ok(Found { node: environment(name, self.variable(name))?, location: None })
            }
            Term::Reference(steps) => {
                self.follow(&steps.iter().map(|step| self.step(step)).collect::<Outcome<Vec<_>>>()?)
            }
        }
    }

    /// A variable of the environment, for the operator that is running.
    pub(super) fn variable(&self, name: &str) -> Option<String> {
        let operator = || self.root.at(self.chain.last()?)?.origin.clone();
        self.setting.variable(name, operator())
    }

    fn step(&self, step: &Step) -> Outcome<String> {
        if let Some(name) = step.text.strip_prefix('$') {
            return Ok(self.variable(name).unwrap_or_default());
        }
        if !step.computed {
            return Ok(step.text.clone());
        }
        let key = self.follow(&call::literal_path(&step.text)?)?.node;
        let text = key.scalar().filter(|_| !matches!(key.kind, Kind::Null));
        text.map(str::to_owned)
            .ok_or_else(|| Stop::Missing(format!("`{}` is {}, not a key", step.text, key.description())))
    }

    pub(super) fn follow(&self, steps: &[impl AsRef<str>]) -> Outcome<Found> {
        let (mut node, mut location) = (self.root, Location::new());
        match (self.aside, steps.first()) {
            (Some(_), None) => return Err("some keys of the root are set aside".into()),
            (Some(aside), Some(first)) if node.get(first.as_ref()).is_none() => {
                (node, location) = (aside, vec![ASIDE]);
            }
            _ => {}
        }
        for (depth, step) in steps.iter().enumerate() {
            let position = match node.position(step.as_ref()) {
                Some(position) => Some(position),
                None => self.position_by_computed_name(node, &location, step.as_ref())?,
            };
            let child =
                position.and_then(|position| node.child(position)).ok_or_else(|| Stop::NoSuchKey {
                    parent: node.clone(),
                    steps: steps[..=depth].iter().map(|step| step.as_ref().to_owned()).collect(),
                })?;
            location.extend(position);
            node = self.settled(child, &location)?;
        }
        Ok(Found { node: node.clone(), location: Some(location) })
    }

    /// Finds a list item whose name is itself an operator, unless that one is waiting for this.
    fn position_by_computed_name(
        &self,
        list: &Node,
        location: &Location,
        name: &str,
    ) -> Outcome<Option<usize>> {
        if !list.has_calls() {
            return Ok(None);
        }
        for (index, item) in
            list.as_list().unwrap_or_default().iter().enumerate().filter(|(_, item)| item.has_calls())
        {
            for (position, field) in NAME_KEYS.iter().filter_map(|key| item.position(key).zip(item.get(key)))
            {
                let field_location = [location, &[index, position][..]].concat();
                if !self.in_chain.contains(&field_location)
                    && self.settled(field, &field_location)?.as_text() == Some(name)
                {
                    return Ok(Some(index));
                }
            }
        }
        Ok(None)
    }
}

/// The first alternative that is set, or the reason why the last is not.
pub(super) fn first_resolved<T>(argument: &Argument, resolve: impl Fn(&Term) -> Outcome<T>) -> Outcome<T> {
    let mut outcome = Err(Stop::Missing(String::new()));
    for term in &argument.0 {
        outcome = resolve(term);
        if !matches!(outcome, Err(Stop::Missing(_) | Stop::NoSuchKey { .. })) {
            break;
        }
    }
    outcome
}

fn no_such_key(parent: &Node, steps: &[String]) -> String {
    let (above, last) = (steps[..steps.len() - 1].join("."), &steps[steps.len() - 1]);
    let keys = parent.as_map().unwrap_or_default().iter().map(|(key, _)| key.text.as_ref());
    match nearest(last, keys) {
        Some(near) => format!("`{}` is not set; did you mean `{near}`?", steps.join(".")),
        None if parent.scalar().is_some() => {
            format!("`{above}` is {}, so it has no `{last}`", parent.description())
        }
        None => format!("`{}` is not set", steps.join(".")),
    }
}

/// A step as `inject` sees it, when no other operator has run.
pub(super) fn step_before_evaluation(root: &Node, step: &Step, setting: &Setting) -> Option<String> {
    if let Some(name) = step.text.strip_prefix('$') {
        return Some(setting.variable(name, None).unwrap_or_default());
    }
    if !step.computed {
        return Some(step.text.clone());
    }
    Some(root.at(&root.locate(&call::literal_path(&step.text).ok()?)?)?.scalar()?.to_owned())
}

/// An environment variable is read as YAML, so it can hold a number or a list. An empty one is not set.
fn environment(name: &str, text: Option<String>) -> Outcome<Node> {
    let text = text.filter(|text| !text.is_empty());
    let text = text.ok_or_else(|| Stop::Missing(format!("the environment variable `{name}` is not set")))?;
    let is_yaml = yaml::parse(&text).is_ok_and(|documents| {
        documents.first().is_none_or(|first| match &first.content {
            Content::Scalar(scalar, style) => {
                *style == Style::Plain && super::scalar::resolve(scalar).is_some()
            }
            Content::Sequence(_) | Content::Mapping(_) => true,
        })
    });
    match load::data(&format!("${name}"), text.clone()) {
        Ok(node) if node.as_text().is_none() => Ok(node),
        // The loader's own error would show the value.
        Err(_) if is_yaml => Err(Stop::Failed(format!(
            "`${name}` cannot be read as YAML without changing it, as happens to an id that starts with a zero; \
             `(( raw_env ${name} ))` keeps it as it is"
        ))),
        _ => Ok(Node::new(Kind::text(text), None)),
    }
}
