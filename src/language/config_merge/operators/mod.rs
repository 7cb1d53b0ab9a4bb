//! Declares each operator once, in [`OPERATORS`], and runs one by its name.

mod calc;
mod data;
mod external;
mod network;

use std::ops::{Deref, DerefMut, RangeInclusive};

use super::SecretStore;
use super::call::{Argument, Call};
use super::evaluate::{OperatorEvaluator, Outcome};
use super::node::{Location, Node, NodeKind};
use crate::base::diagnostic::nearest;
use crate::language::value::limits;

/// The upper bound for an operator that takes any number of arguments.
const ANY: usize = usize::MAX;

/// An operator's name, the number of arguments that it takes, and its implementation.
type Operator = (&'static str, RangeInclusive<usize>, fn(&mut Invocation) -> Outcome<NodeKind>);

const OPERATORS: &[Operator] = &[
    ("awsparam", 1..=ANY, |call| external::secret(call, SecretStore::AwsParameters)),
    ("awssecret", 1..=ANY, |call| external::secret(call, SecretStore::AwsSecrets)),
    ("base64", 1..=1, data::base64),
    ("base64-decode", 1..=1, data::base64_decode),
    ("calc", 1..=1, calc::calc),
    ("cartesian-product", 1..=ANY, data::cartesian_product),
    ("concat", 2..=ANY, |call| call.joined().map(NodeKind::text)),
    ("defer", 1..=ANY, data::defer),
    ("empty", 1..=1, data::empty),
    ("file", 1..=1, external::file),
    ("grab", 1..=ANY, data::grab),
    ("inject", 0..=ANY, |_| Err("`inject` only works as a value in a map".into())),
    ("ips", 2..=3, network::ips),
    ("join", 2..=ANY, data::join),
    ("keys", 1..=ANY, data::keys),
    ("load", 1..=1, external::load),
    ("negate", 1..=1, data::negate),
    ("param", 0..=ANY, data::param),
    ("prune", 0..=ANY, data::prune),
    ("raw_env", 1..=1, external::raw_env),
    ("shuffle", 0..=ANY, external::shuffle),
    ("sort", 0..=ANY, |_| Err("there is no list to sort: no other file sets this key".into())),
    ("static_ips", 0..=ANY, network::static_ips),
    ("stringify", 1..=1, data::stringify),
    ("vault", 1..=ANY, |call| external::secret(call, SecretStore::Vault)),
];

/// Whether there is an operator called `name`.
pub(super) fn is_known(name: &str) -> bool {
    OPERATORS.iter().any(|(known, ..)| *known == name)
}

/// Makes one attempt at `call`, the operator at `location`, after checking its name and the number of its arguments.
pub(super) fn run(evaluator: &mut OperatorEvaluator, location: &Location, call: &Call) -> Outcome<NodeKind> {
    let name = call.name.as_str();
    let Some((_, counts, operate)) = OPERATORS.iter().find(|(known, ..)| *known == name) else {
        if call.is_bare_marker() {
            return Ok(NodeKind::text(&call.source));
        }
        if matches!(name, "insert" | "delete") {
            return Err(format!("`{name}` must be an item of a list, and name a place in it").into());
        }
        return match nearest(name, OPERATORS.iter().map(|(known, ..)| *known)) {
            Some(near) => Err(format!("there is no operator `{name}`; did you mean `{near}`?").into()),
            None => Err(format!("there is no operator `{name}`").into()),
        };
    };
    let arguments = call.arguments.as_deref().map_err(String::clone)?;
    if !counts.contains(&arguments.len()) {
        let wanted = match (*counts.start(), *counts.end()) {
            (1, 1) => "one argument".to_owned(),
            (least, ANY) => format!("{least} or more arguments"),
            (least, most) => format!("{least} to {most} arguments"),
        };
        return Err(format!("`{name}` takes {wanted}, not {}", arguments.len()).into());
    }
    operate(&mut Invocation { evaluator, location, name, arguments })
}

/// One attempt at an operator. It may be repeated, so it must leave effects only once it cannot wait any more.
struct Invocation<'i, 'a> {
    evaluator: &'i mut OperatorEvaluator<'a>,
    location: &'i Location,
    name: &'i str,
    arguments: &'i [Argument],
}

impl Invocation<'_, '_> {
    /// The value of each argument, with all operators in it run.
    fn values(&self) -> Outcome<Vec<Node>> {
        self.arguments.iter().map(|argument| self.value(argument)).collect()
    }

    /// The error for the argument at `index`, which is `found` and not what is `wanted`.
    fn wrong_argument<T>(&self, index: usize, found: &Node, wanted: &str) -> Outcome<T> {
        Err(format!(
            "`{}` needs {wanted}, but `{}` is {}",
            self.name,
            self.arguments[index],
            found.description()
        )
        .into())
    }

    /// The value of the argument at `index`, which must be a string.
    fn string(&self, index: usize) -> Outcome<String> {
        let value = self.resolve(&self.arguments[index])?.node;
        value
            .as_text()
            .map_or_else(|| self.wrong_argument(index, &value, "a string"), |text| Ok(text.to_owned()))
    }

    /// All arguments, which must be scalars, as one string.
    fn joined(&self) -> Outcome<String> {
        let mut text = String::new();
        for (index, argument) in self.arguments.iter().enumerate() {
            let value = self.resolve(argument)?.node;
            text.push_str(value.scalar().map_or_else(|| self.wrong_argument(index, &value, "scalars"), Ok)?);
            limits::check_weight(text.len())?;
        }
        Ok(text)
    }

    /// A list of new strings, which come from this operator's line.
    fn strings(&self, strings: impl IntoIterator<Item = impl AsRef<str>>) -> NodeKind {
        self.list(strings.into_iter().map(|text| Node::new(NodeKind::text(text), None)))
    }

    /// A list of `items`. Those with no origin come from this operator's line.
    fn list(&self, items: impl IntoIterator<Item = Node>) -> NodeKind {
        let here = self.root.at(self.location).and_then(|operator| operator.origin.as_ref());
        NodeKind::list(
            items
                .into_iter()
                .map(|item| Node { origin: item.origin.or_else(|| here.cloned()), ..item })
                .collect(),
        )
    }
}

impl<'a> Deref for Invocation<'_, 'a> {
    type Target = OperatorEvaluator<'a>;

    fn deref(&self) -> &OperatorEvaluator<'a> {
        self.evaluator
    }
}

impl<'a> DerefMut for Invocation<'_, 'a> {
    fn deref_mut(&mut self) -> &mut OperatorEvaluator<'a> {
        self.evaluator
    }
}

/// A list's items, or anything else as the one item.
fn spread(node: &Node) -> &[Node] {
    node.as_list().unwrap_or(std::slice::from_ref(node))
}
