//! Runs operators in the order of their dependencies.
//!
//! An operator that needs another's result gives up and says so, and is run again later. That keeps a long chain of
//! references off the stack, and needs no list of what each operator may read.

use std::net::IpAddr;
use std::path::PathBuf;

use rustc_hash::{FxHashMap, FxHashSet};

use super::call::{self, Argument, PathStep, Term};
use super::node::{Location, NAME_KEYS, Node, NodeKind};
use super::{OperatorContext, load, operators, scalar};
use crate::base::diagnostic::{Diagnostic, Diagnostics, nearest};
use crate::language::value::yaml::{self, Content, Style};
use crate::language::value::{Error, limits};

const MAX_ERRORS: usize = 100;

/// The position that starts the location of anything in [`OperatorEvaluator::aside`].
pub(super) const ASIDE: usize = usize::MAX;

/// The reason why an attempt at an operator has no result.
pub(super) enum NoResult {
    /// The operator needs the results of these others first.
    Waiting(Vec<Location>),
    /// Something is not set, which `||` can make up for.
    Missing(String),
    /// A path leads nowhere, which `||` can make up for too. That is common, so the message comes later.
    NoSuchKey {
        parent: Node,
        steps: Vec<String>,
    },
    Failed(String),
    /// The operator needs another whose failure is already reported.
    DependencyFailed,
}

/// The result of an attempt at an operator, or at a part of one.
pub(super) type Outcome<T> = Result<T, NoResult>;

impl From<String> for NoResult {
    fn from(message: String) -> Self {
        NoResult::Failed(message)
    }
}

impl From<&str> for NoResult {
    fn from(message: &str) -> Self {
        NoResult::Failed(message.to_owned())
    }
}

impl From<Error> for NoResult {
    fn from(error: Error) -> Self {
        NoResult::Failed(error.message)
    }
}

/// The node that an argument resolves to. Operators inside it may not have run yet.
pub(super) struct Resolved {
    pub(super) node: Node,
    /// The node's location, or `None` for a literal or an environment variable.
    pub(super) location: Option<Location>,
}

/// The effects of operators, besides their results.
#[derive(Default)]
pub(super) struct Effects {
    /// The location of each `(( prune ))`.
    pub(super) pruned: Vec<Location>,
    /// The location of each `grab` that took a list or map, and the location of what it took.
    pub(super) copies: Vec<(Location, Location)>,
    /// The files that `file` and `load` have named.
    pub(super) included: Vec<PathBuf>,
    /// The job instance that holds each address which `static_ips` has given out.
    pub(super) addresses: FxHashMap<IpAddr, String>,
}

/// The state of running the operators of one tree. Results are kept beside the tree, by location.
pub(super) struct OperatorEvaluator<'a> {
    pub(super) root: &'a Node,
    /// A map of further top-level keys, which hold no operators. References can lead into it.
    pub(super) aside: Option<&'a Node>,
    pub(super) context: &'a OperatorContext<'a>,
    pub(super) effects: Effects,
    pub(super) errors: Diagnostics,
    /// The result of each operator that has run, or `None` if it failed.
    results: FxHashMap<Location, Option<Node>>,
    /// The operators that have begun, each waiting for the next.
    chain: Vec<Location>,
    /// The members of `chain`, for finding a cycle.
    in_chain: FxHashSet<Location>,
    /// The total size of all results so far, which is limited too, since many may each be within the limit.
    weight: usize,
}

impl<'a> OperatorEvaluator<'a> {
    pub(super) fn new(root: &'a Node, context: &'a OperatorContext<'a>) -> Self {
        Self {
            root,
            aside: None,
            context,
            effects: Effects::default(),
            errors: Diagnostics::default(),
            results: FxHashMap::default(),
            chain: Vec::new(),
            in_chain: FxHashSet::default(),
            weight: 0,
        }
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
                Err(NoResult::Waiting(needed)) => {
                    match needed.iter().find(|needed| self.in_chain.contains(*needed)) {
                        Some(start) => self.fail(self.cycle(start)),
                        None => {
                            agenda.extend(needed);
                            continue;
                        }
                    }
                }
                Err(NoResult::Missing(message) | NoResult::Failed(message)) => {
                    self.fail(self.root.error_at(&location, message))
                }
                Err(NoResult::NoSuchKey { parent, steps }) => {
                    self.fail(self.root.error_at(&location, no_such_key(&parent, &steps)))
                }
                Err(NoResult::DependencyFailed) => None,
            };
            self.chain.pop();
            self.in_chain.remove(&location);
            self.results.insert(location, result);
        }
    }

    /// Records `error`, and returns the result of a failed operator.
    fn fail(&mut self, error: Diagnostic) -> Option<Node> {
        self.errors.push(error);
        None
    }

    /// Runs the operator at `location` once, with the results known so far.
    fn attempt(&mut self, location: &Location) -> Outcome<Node> {
        if self.weight > limits::MAX_WEIGHT || self.errors.len() >= MAX_ERRORS {
            return Err(NoResult::DependencyFailed);
        }
        let operator = self.root.at(location).ok_or(NoResult::DependencyFailed)?;
        let kind = operators::run(self, location, operator.as_call().ok_or(NoResult::DependencyFailed)?)?;
        let result = operator.replaced_by(kind, operator.origin.clone());
        self.weight = self.weight.saturating_add(result.weight());
        limits::check_weight(self.weight)?;
        result.check_limits()?;
        Ok(result)
    }

    /// The error for the cycle that runs from `start` to the end of `chain`.
    fn cycle(&self, start: &Location) -> Diagnostic {
        const MOST_SHOWN: usize = 20;
        let members: Vec<&Location> = self.chain.iter().skip_while(|member| *member != start).collect();
        let name = |member: &Location| self.root.steps_to(member).join(".");
        let mut names: Vec<String> = members.iter().take(MOST_SHOWN).map(|member| name(member)).collect();
        if members.len() > MOST_SHOWN {
            names.push("...".to_owned());
        }
        names.push(name(start));
        let error = self.root.error_at(start, format!("the references form a cycle: {}", names.join(" -> ")));
        let others = members
            .iter()
            .take(MOST_SHOWN)
            .skip(1)
            .filter_map(|member| self.root.at(member)?.origin.as_ref());
        others.fold(error, |error, origin| error.related(origin, "part of the cycle"))
    }

    /// Returns `node`, or its result if it is the operator at `location`.
    fn result_of<'n>(&'n self, node: &'n Node, location: &Location) -> Outcome<&'n Node> {
        if node.as_call().is_none() {
            return Ok(node);
        }
        match self.results.get(location) {
            Some(Some(result)) => Ok(result),
            Some(None) => Err(NoResult::DependencyFailed),
            None => Err(NoResult::Waiting(vec![location.clone()])),
        }
    }

    /// A copy of `node`, which is at `location`, with each operator that has a result replaced by it.
    pub(super) fn substituted(&self, node: &Node, location: &mut Location) -> Node {
        if node.as_call().is_some() || !node.has_calls() {
            return self.result_of(node, location).ok().unwrap_or(node).clone();
        }
        node.map_children(|position, child| {
            location.push(position);
            let child = self.substituted(child, location);
            location.pop();
            Some(child)
        })
    }

    /// The node of `found` with all operators in it replaced by their results. It waits for those that have not run.
    pub(super) fn complete(&self, found: Resolved) -> Outcome<Node> {
        if !found.node.has_calls() {
            return Ok(found.node);
        }
        let Some(mut location) = found.location else { return Ok(found.node) };
        let mut needed = Vec::new();
        let mut has_failed = false;
        found.node.for_each_call(&mut location, &mut |inner, _| match self.results.get(inner) {
            None => needed.push(inner.clone()),
            Some(result) => has_failed |= result.is_none(),
        });
        if has_failed {
            Err(NoResult::DependencyFailed)
        } else if needed.is_empty() {
            Ok(self.substituted(&found.node, &mut location))
        } else {
            Err(NoResult::Waiting(needed))
        }
    }

    /// The value of `argument`, with all operators in it run.
    pub(super) fn value(&self, argument: &Argument) -> Outcome<Node> {
        self.complete(self.resolve(argument)?)
    }

    /// The node of the first alternative of `argument` that is set.
    pub(super) fn resolve(&self, argument: &Argument) -> Outcome<Resolved> {
        first_resolved(argument, |term| self.term(term))
    }

    /// The node that one alternative of an argument stands for.
    pub(super) fn term(&self, term: &Term) -> Outcome<Resolved> {
        match term {
            Term::Literal(node) => Ok(Resolved { node: node.clone(), location: None }),
            Term::Environment(name) => {
                Ok(Resolved { node: environment(name, self.variable(name))?, location: None })
            }
            Term::Reference(steps) => {
                self.follow(&steps.iter().map(|step| self.step(step)).collect::<Outcome<Vec<_>>>()?)
            }
        }
    }

    /// The value of an environment variable, as read by the operator that is running.
    pub(super) fn variable(&self, name: &str) -> Option<String> {
        let operator = self.chain.last().and_then(|location| self.root.at(location));
        self.context.variable(name, operator.and_then(|operator| operator.origin.clone()))
    }

    /// The key that a step of a path stands for, which may come from a variable or from another path.
    fn step(&self, step: &PathStep) -> Outcome<String> {
        if let Some(name) = step.text.strip_prefix('$') {
            return Ok(self.variable(name).unwrap_or_default());
        }
        if !step.computed {
            return Ok(step.text.clone());
        }
        let key = self.follow(&call::literal_path(&step.text)?)?.node;
        let text = key.scalar().filter(|_| !matches!(key.kind, NodeKind::Null));
        text.map(str::to_owned)
            .ok_or_else(|| NoResult::Missing(format!("`{}` is {}, not a key", step.text, key.description())))
    }

    /// The node at the path `steps` from the root, looking through the results of operators on the way.
    pub(super) fn follow(&self, steps: &[impl AsRef<str>]) -> Outcome<Resolved> {
        let mut node = self.root;
        let mut location = Location::new();
        match (self.aside, steps.first()) {
            (Some(_), None) => return Err("some keys of the root are set aside".into()),
            (Some(aside), Some(first)) if node.get(first.as_ref()).is_none() => {
                node = aside;
                location = vec![ASIDE];
            }
            _ => {}
        }
        for (depth, step) in steps.iter().enumerate() {
            let position = match node.position(step.as_ref()) {
                Some(position) => Some(position),
                None => self.position_by_computed_name(node, &location, step.as_ref())?,
            };
            let child =
                position.and_then(|position| node.child(position)).ok_or_else(|| NoResult::NoSuchKey {
                    parent: node.clone(),
                    steps: steps[..=depth].iter().map(|step| step.as_ref().to_owned()).collect(),
                })?;
            location.extend(position);
            node = self.result_of(child, &location)?;
        }
        Ok(Resolved { node: node.clone(), location: Some(location) })
    }

    /// Finds the item of `list` whose name is an operator that gives `name`. A name that is waiting for the running
    /// operator is passed over.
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
                    && self.result_of(field, &field_location)?.as_text() == Some(name)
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
    let mut outcome = Err(NoResult::Missing(String::new()));
    for term in &argument.0 {
        outcome = resolve(term);
        if !matches!(outcome, Err(NoResult::Missing(_) | NoResult::NoSuchKey { .. })) {
            break;
        }
    }
    outcome
}

/// The message for a path whose last step is missing in `parent`.
fn no_such_key(parent: &Node, steps: &[String]) -> String {
    let above = steps[..steps.len() - 1].join(".");
    let last = &steps[steps.len() - 1];
    let keys = parent.as_map().unwrap_or_default().iter().map(|(key, _)| key.text.as_ref());
    match nearest(last, keys) {
        Some(near) => format!("`{}` is not set; did you mean `{near}`?", steps.join(".")),
        None if parent.scalar().is_some() => {
            format!("`{above}` is {}, so it has no `{last}`", parent.description())
        }
        None => format!("`{}` is not set", steps.join(".")),
    }
}

/// The key that a step stands for when no operator has run, as `inject` sees it.
pub(super) fn step_before_evaluation(
    root: &Node,
    step: &PathStep,
    context: &OperatorContext,
) -> Option<String> {
    if let Some(name) = step.text.strip_prefix('$') {
        return Some(context.variable(name, None).unwrap_or_default());
    }
    if !step.computed {
        return Some(step.text.clone());
    }
    Some(root.at(&root.locate(&call::literal_path(&step.text).ok()?)?)?.scalar()?.to_owned())
}

/// The value of the environment variable `name`, whose `text` is read as YAML, so it can hold a number or a list. An
/// empty one counts as not set.
fn environment(name: &str, text: Option<String>) -> Outcome<Node> {
    let text = text.filter(|text| !text.is_empty());
    let text =
        text.ok_or_else(|| NoResult::Missing(format!("the environment variable `{name}` is not set")))?;
    let is_yaml = yaml::parse(&text).is_ok_and(|documents| {
        documents.first().is_none_or(|first| match &first.content {
            Content::Scalar(plain, style) => *style == Style::Plain && scalar::resolve(plain).is_some(),
            Content::Sequence(_) | Content::Mapping(_) => true,
        })
    });
    match load::data(&format!("${name}"), text.clone()) {
        Ok(node) if node.as_text().is_none() => Ok(node),
        // The loader's own error would show the value.
        Err(_) if is_yaml => Err(NoResult::Failed(format!(
            "`${name}` cannot be read as YAML without changing it, as happens to an id that starts with a zero; \
             `(( raw_env ${name} ))` keeps it as it is"
        ))),
        _ => Ok(Node::new(NodeKind::text(text), None)),
    }
}
