//! The operators, each declared once.

mod calc;
mod data;
mod network;
mod outside;

use std::ops::{Deref, DerefMut, RangeInclusive};

use super::SecretStore;
use super::call::{Argument, Call};
use super::evaluate::{Evaluator, Outcome};
use super::node::{Kind, Location, Node};
use crate::base::diagnostic::nearest;

const ANY: usize = usize::MAX;

/// A name, how many arguments it takes, and what it does.
type Operator = (&'static str, RangeInclusive<usize>, fn(&mut Invocation) -> Outcome<Kind>);

const OPERATORS: &[Operator] = &[
    ("awsparam", 1..=ANY, |call| outside::secret(call, SecretStore::AwsParameters)),
    ("awssecret", 1..=ANY, |call| outside::secret(call, SecretStore::AwsSecrets)),
    ("base64", 1..=1, data::base64),
    ("base64-decode", 1..=1, data::base64_decode),
    ("calc", 1..=1, calc::calc),
    ("cartesian-product", 1..=ANY, data::cartesian_product),
    ("concat", 2..=ANY, |call| call.joined().map(Kind::text)),
    ("defer", 1..=ANY, data::defer),
    ("empty", 1..=1, data::empty),
    ("file", 1..=1, outside::file),
    ("grab", 1..=ANY, data::grab),
    ("inject", 0..=ANY, |_| Err("`inject` only works as a value in a map".into())),
    ("ips", 2..=3, network::ips),
    ("join", 2..=ANY, data::join),
    ("keys", 1..=ANY, data::keys),
    ("load", 1..=1, outside::load),
    ("negate", 1..=1, data::negate),
    ("param", 0..=ANY, data::param),
    ("prune", 0..=ANY, data::prune),
    ("raw_env", 1..=1, outside::raw_env),
    ("shuffle", 0..=ANY, outside::shuffle),
    ("sort", 0..=ANY, |_| Err("there is no list to sort: no other file sets this key".into())),
    ("static_ips", 0..=ANY, network::static_ips),
    ("stringify", 1..=1, data::stringify),
    ("vault", 1..=ANY, |call| outside::secret(call, SecretStore::Vault)),
];

pub(super) fn is_known(name: &str) -> bool {
    OPERATORS.iter().any(|(known, ..)| *known == name)
}

pub(super) fn run(evaluator: &mut Evaluator, location: &Location, call: &Call) -> Outcome<Kind> {
    let name = call.name.as_str();
    let Some((_, counts, operate)) = OPERATORS.iter().find(|(known, ..)| *known == name) else {
        return match nearest(name, OPERATORS.iter().map(|(known, ..)| *known)) {
            _ if call.is_bare_marker() => Ok(Kind::text(&call.source)),
            _ if matches!(name, "insert" | "delete") => {
                Err(format!("`{name}` must be an item of a list, and name a place in it").into())
            }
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
    evaluator: &'i mut Evaluator<'a>,
    location: &'i Location,
    name: &'i str,
    arguments: &'i [Argument],
}

impl Invocation<'_, '_> {
    fn values(&self) -> Outcome<Vec<Node>> {
        self.arguments.iter().map(|argument| self.value(argument)).collect()
    }

    /// The error for an argument that is not `wanted`.
    fn misfit<T>(&self, index: usize, found: &Node, wanted: &str) -> Outcome<T> {
        Err(format!(
            "`{}` needs {wanted}, but `{}` is {}",
            self.name,
            self.arguments[index],
            found.description()
        )
        .into())
    }

    fn string(&self, index: usize) -> Outcome<String> {
        let value = self.resolve(&self.arguments[index])?.node;
        value.as_text().map_or_else(|| self.misfit(index, &value, "a string"), |text| Ok(text.to_owned()))
    }

    /// All arguments as one string.
    fn joined(&self) -> Outcome<String> {
        let mut text = String::new();
        for (index, argument) in self.arguments.iter().enumerate() {
            let value = self.resolve(argument)?.node;
            text.push_str(value.scalar().map_or_else(|| self.misfit(index, &value, "scalars"), Ok)?);
            crate::language::value::limits::check_weight(text.len())?;
        }
        Ok(text)
    }

    /// A list of new strings, which come from this operator's line.
    fn strings(&self, strings: impl IntoIterator<Item = impl AsRef<str>>) -> Kind {
        self.list(strings.into_iter().map(|text| Node::new(Kind::text(text), None)))
    }

    fn list(&self, items: impl IntoIterator<Item = Node>) -> Kind {
        let here = self.root.at(self.location).and_then(|site| site.origin.as_ref());
        Kind::list(
            items
                .into_iter()
                .map(|item| Node { origin: item.origin.or_else(|| here.cloned()), ..item })
                .collect(),
        )
    }
}

impl<'a> Deref for Invocation<'_, 'a> {
    type Target = Evaluator<'a>;

    fn deref(&self) -> &Evaluator<'a> {
        self.evaluator
    }
}

impl<'a> DerefMut for Invocation<'_, 'a> {
    fn deref_mut(&mut self) -> &mut Evaluator<'a> {
        self.evaluator
    }
}

/// A list's items, or anything else as the one item.
fn spread(node: &Node) -> &[Node] {
    node.as_list().unwrap_or(std::slice::from_ref(node))
}
