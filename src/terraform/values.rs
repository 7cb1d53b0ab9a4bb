//! The strings that an expression may have, as far as locals, variables and a few functions tell.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;

use super::code::{Code, Holder};
use super::module::Module;
use super::text::Text;
use super::variables::Given;
use super::{Invocation, Reader};
use crate::eval::{Evaluator, functions};
use crate::syntax::{BinaryOp, Block, Call, Expr, ExprKind, For, Name, Step, UnaryOp};
use crate::value::Value;

/// Locals may refer to each other in a circle, or double in size with each one.
const MAX_DEPTH: usize = 400;
const MAX_STEPS: usize = 20_000;
const MAX_ALTERNATIVES: usize = 256;

/// A module as one root module uses it.
pub(super) struct Node {
    pub module: Arc<Module>,
    /// The nodes that call it, each with the name of its `module` block. The root module is the first node.
    pub callers: Vec<(usize, Name)>,
    /// The input that first led to it.
    pub input: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// A module source is fixed at `init`, so the defaults of the root module's variables are trusted.
    Source,
    Read,
    /// To tell which state is meant: of all that set a variable, only the one that wins counts.
    State,
}

/// Where an expression stands.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub node: usize,
    /// The innermost loop around it.
    pub within: Option<&'a Loop<'a>>,
}

/// What a `for` expression, a `dynamic` block, `for_each` or `templatefile` binds.
pub(super) struct Loop<'a> {
    pub binds: Binds<'a>,
    pub collection: &'a Expr,
    pub outer: Scope<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Binds<'a> {
    /// The names of a key and of an element.
    Element(Option<&'a str>, &'a str),
    /// `name.key` and `name.value`, as with `each`.
    Pair(&'a str),
    /// Each attribute of the collection, by its own name.
    Attributes,
}

impl<'a> Loop<'a> {
    pub fn of_for(each: &'a For, outer: Scope<'a>) -> Self {
        Self {
            binds: Binds::Element(each.key_name.as_deref(), &each.value_name),
            collection: &each.collection,
            outer,
        }
    }
}

/// The last of some keys may be this, to select the keys of a collection themselves.
const KEYS: &str = "\0keys";

/// Selects from a collection: by name or position, or with `None` any element.
type Key = Option<Name>;

pub(super) struct Values<'a> {
    reader: &'a Reader<'a>,
    invocation: &'a Invocation,
    nodes: &'a [Node],
    purpose: Purpose,
    given: OnceCell<Given>,
    depth: Cell<usize>,
    steps: Cell<usize>,
    /// Whether any answer so far depended on a variable.
    pub used_variables: Cell<bool>,
}

impl<'a> Values<'a> {
    pub fn new(reader: &'a Reader, nodes: &'a [Node], invocation: &'a Invocation, purpose: Purpose) -> Self {
        let (depth, steps, used_variables) = Default::default();
        Self { reader, invocation, nodes, purpose, given: OnceCell::new(), depth, steps, used_variables }
    }

    pub fn code(&self, node: usize) -> &'a Code {
        self.nodes[node].module.code()
    }

    /// Like a variable, they differ from one root module to the next.
    pub fn callers(&self, node: usize) -> &'a [(usize, Name)] {
        self.used_variables.set(true);
        &self.nodes[node].callers
    }

    pub fn of(&self, expr: &Expr, scope: Scope) -> Vec<Text> {
        self.steps.set(0);
        self.select(expr, &[], scope)
    }

    /// The strings at `names` in an object.
    pub fn at(&self, expr: &Expr, names: &[&str], scope: Scope) -> Vec<Text> {
        self.steps.set(0);
        self.select(expr, &names.iter().map(|&name| Some(name.into())).collect::<Vec<_>>(), scope)
    }

    /// The strings in a list.
    pub fn elements(&self, expr: &Expr, scope: Scope) -> Vec<Text> {
        self.steps.set(0);
        self.select(expr, &[None], scope)
    }

    /// The same, in the order of the list if that is known.
    pub fn elements_in_order(&self, expr: &Expr, scope: Scope) -> Vec<Text> {
        let all = self.elements(expr, scope);
        let at = |position: usize| self.at(expr, &[&position.to_string()], scope);
        let ordered: Vec<_> = (0..all.len()).flat_map(at).collect();
        if ordered.len() == all.len() && all.iter().all(|text| ordered.contains(text)) {
            ordered
        } else {
            all
        }
    }

    fn select(&self, expr: &Expr, keys: &[Key], scope: Scope) -> Vec<Text> {
        self.steps.set(self.steps.get() + 1);
        if self.depth.get() >= MAX_DEPTH || self.steps.get() > MAX_STEPS {
            return unknown();
        }
        self.depth.set(self.depth.get() + 1);
        let mut texts = self.by_kind(expr, keys, scope);
        self.depth.set(self.depth.get() - 1);
        texts.sort();
        texts.dedup();
        if texts.len() > MAX_ALTERNATIVES { vec![Text::common_start(&texts)] } else { texts }
    }

    fn any_of<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>, keys: &[Key], scope: Scope) -> Vec<Text> {
        exprs.into_iter().flat_map(|expr| self.select(expr, keys, scope)).collect()
    }

    fn by_kind(&self, expr: &Expr, keys: &[Key], scope: Scope) -> Vec<Text> {
        match (&expr.kind, keys) {
            (ExprKind::Literal(Value::Null(_)), _) => Vec::new(),
            (ExprKind::String(text), []) => vec![Text(text.to_string())],
            (ExprKind::Literal(value), []) => {
                value.to_text().map_or_else(|_| unknown(), |text| vec![Text(text.to_string())])
            }
            (ExprKind::Template(parts), []) => {
                let join = |texts: &[&Text]| Some(Text(texts.iter().map(|text| &*text.0).collect()));
                self.combine(parts, scope, join)
            }
            (ExprKind::Wrapped(inner) | ExprKind::Parenthesized(inner), _) => self.select(inner, keys, scope),
            (ExprKind::Conditional(parts), _) => match self.truth(&parts[0], scope) {
                Some(holds) => self.select(&parts[if holds { 1 } else { 2 }], keys, scope),
                None => self.any_of(&parts[1..], keys, scope),
            },
            // A list that is looped over is taken for a set.
            (ExprKind::Tuple(items), [Some(key)]) if &**key == KEYS => self.any_of(items, &[], scope),
            (ExprKind::Object(items), [Some(key)]) if &**key == KEYS => {
                let name = |key: &Expr| {
                    key.keyword().map_or_else(|| self.select(key, &[], scope), |name| vec![Text(name.into())])
                };
                items.iter().flat_map(|(key, _)| name(key)).collect()
            }
            (ExprKind::Tuple(items), [key, rest @ ..]) => {
                match key.as_ref().and_then(|key| key.parse::<usize>().ok()) {
                    Some(index) => self.any_of(items.get(index), rest, scope),
                    None => self.any_of(items, rest, scope),
                }
            }
            (ExprKind::Object(items), [key, rest @ ..]) => {
                let may_match = |name: &Expr| {
                    name.keyword().or(name.as_str()).zip(key.as_deref()).is_none_or(|(name, key)| name == key)
                };
                self.any_of(
                    items.iter().filter(|(name, _)| may_match(name)).map(|(_, item)| item),
                    rest,
                    scope,
                )
            }
            (ExprKind::For(each), [key, rest @ ..]) => {
                let result =
                    each.key.as_ref().filter(|_| key.as_deref() == Some(KEYS)).unwrap_or(&each.value);
                self.select(result, rest, Scope { within: Some(&Loop::of_for(each, scope)), ..scope })
            }
            (ExprKind::Traversal(base, steps), _) => {
                let keys: Vec<Key> =
                    steps.iter().map(|step| self.key(step, scope)).chain(keys.iter().cloned()).collect();
                self.select(base, &keys, scope)
            }
            (ExprKind::Variable(name), _) => self.named(name, keys, scope),
            (ExprKind::Binary(..) | ExprKind::Unary(UnaryOp::Not, _), []) => {
                self.truth(expr, scope).map_or_else(unknown, |holds| vec![Text(holds.to_string())])
            }
            (ExprKind::Call(call), _) => self.called(call, keys, scope),
            _ => unknown(),
        }
    }

    /// The outcome of a condition. Only a state is told by it: for files, one too many does no harm.
    pub fn truth(&self, condition: &Expr, scope: Scope) -> Option<bool> {
        if self.purpose != Purpose::State {
            return None;
        }
        let only = |expr: &Expr| self.only_key(expr, scope);
        match &condition.kind {
            ExprKind::Parenthesized(inner) => self.truth(inner, scope),
            ExprKind::Unary(UnaryOp::Not, inner) => Some(!self.truth(inner, scope)?),
            ExprKind::Binary(BinaryOp::Equal, sides) => Some(only(&sides[0])? == only(&sides[1])?),
            ExprKind::Binary(BinaryOp::NotEqual, sides) => Some(only(&sides[0])? != only(&sides[1])?),
            ExprKind::Binary(BinaryOp::And, sides) => {
                Some(self.truth(&sides[0], scope)? & self.truth(&sides[1], scope)?)
            }
            ExprKind::Binary(BinaryOp::Or, sides) => {
                Some(self.truth(&sides[0], scope)? | self.truth(&sides[1], scope)?)
            }
            ExprKind::Binary(..) => None,
            _ => only(condition)?.parse().ok(),
        }
    }

    /// False if a `count` is certainly zero, that of the block or those of all calls of its module.
    pub fn is_instantiated(&self, block: &Block, node: usize) -> bool {
        let is_zero = |count: &Expr, node| self.of(count, Scope { node, within: None }) == [Text("0".into())];
        let is_off = |(caller, call): &(usize, Name)| {
            self.code(*caller)
                .definitions(Holder::Call(call.clone()), "count")
                .iter()
                .any(|count| is_zero(count, *caller))
        };
        !block.body.attribute("count").is_some_and(|count| is_zero(&count.value, node))
            && (node == 0 || !self.nodes[node].callers.iter().all(is_off))
    }

    fn key(&self, step: &Step, scope: Scope) -> Key {
        match step {
            Step::Attribute(name, _) => Some(name.clone()),
            Step::Index(key) => self.only_key(key, scope),
            Step::Splat(_) => None,
        }
    }

    fn only_key(&self, key: &Expr, scope: Scope) -> Key {
        match &self.select(key, &[], scope)[..] {
            [only] => only.known().map(Name::from),
            _ => None,
        }
    }

    fn named(&self, name: &str, keys: &[Key], scope: Scope) -> Vec<Text> {
        let mut loops = std::iter::successors(scope.within, |inner| inner.outer.within);
        if let Some(texts) = loops.find_map(|each| self.bound(each, name, keys)) {
            return texts;
        }
        let [Some(attribute), rest @ ..] = keys else { return unknown() };
        let top = Scope { within: None, ..scope };
        match (name, &**attribute) {
            ("path", "module") => vec![Text::directory(&self.nodes[scope.node].module.dir)],
            ("path", "root" | "cwd") => vec![Text::root_module()],
            ("local", _) => match self.code(scope.node).definitions(Holder::Locals, attribute) {
                [] => unknown(),
                definitions => self.any_of(definitions, rest, top),
            },
            ("var", _) => self.variable(attribute, rest, top),
            ("terraform" | "tofu", "workspace") => {
                self.used_variables.set(true);
                let default = self.invocation.is_complete.then_some("default");
                self.invocation
                    .workspace
                    .as_deref()
                    .or(default)
                    .map_or_else(unknown, |name| vec![Text(name.into())])
            }
            // Such a file is written in the run, from arguments that count themselves.
            ("archive_file" | "local_file" | "local_sensitive_file", _) | ("data", "archive_file")
                if self.purpose == Purpose::Read
                    && keys
                        .last()
                        .is_some_and(|last| matches!(last.as_deref(), Some("output_path" | "filename"))) =>
            {
                Vec::new()
            }
            _ => unknown(),
        }
    }

    /// `None` if `each` does not bind `name`.
    fn bound(&self, each: &Loop, name: &str, keys: &[Key]) -> Option<Vec<Text>> {
        let (first, rest) = match (each.binds, keys) {
            (Binds::Attributes, _) => (Some(name.into()), keys),
            (Binds::Element(_, element), _) if element == name => (None, keys),
            (Binds::Element(Some(key), _), _) if key == name => (Some(KEYS.into()), keys),
            (Binds::Pair(pair), [Some(half), rest @ ..]) if pair == name => {
                ((&**half != "value").then(|| KEYS.into()), rest)
            }
            (Binds::Pair(pair), _) if pair == name => return Some(unknown()),
            _ => return None,
        };
        let texts = self.select(each.collection, &[&[first], rest].concat(), each.outer);
        // In a `for`, the key of a list is a position.
        let may_be_position = matches!(each.binds, Binds::Element(Some(key), _) if key == name)
            && self.purpose != Purpose::State;
        Some(if may_be_position { unknown() } else { texts })
    }

    fn root_variable(&self, name: &Name, defaults: &[Expr], keys: &[Key], scope: Scope) -> Vec<Text> {
        let given = self
            .given
            .get_or_init(|| self.reader.given_variables(&self.nodes[0].module.dir, self.invocation));
        let is_open = given.iter().any(Option::is_none);
        let set = given.iter().flatten().flat_map(|source| source.iter()).filter(|given| given.name == *name);
        let mut values: Vec<_> = defaults.iter().chain(set.map(|given| &given.value)).collect();
        let is_trusted =
            self.purpose != Purpose::Read || (self.invocation.is_complete && values.len() > defaults.len());
        if self.purpose == Purpose::State || (self.invocation.is_complete && is_trusted) {
            values.drain(..values.len().saturating_sub(1));
        }
        let mut texts = self.any_of(values.iter().copied(), keys, scope);
        if !is_trusted || is_open || values.is_empty() {
            texts.push(Text::unknown());
        }
        texts
    }

    fn variable(&self, name: &Name, keys: &[Key], scope: Scope) -> Vec<Text> {
        self.used_variables.set(true);
        let defaults = self.code(scope.node).definitions(Holder::Variable(name.clone()), "default");
        let mut texts =
            if scope.node == 0 { self.root_variable(name, defaults, keys, scope) } else { Vec::new() };
        for (caller, call) in &self.nodes[scope.node].callers {
            let argument = |name| self.code(*caller).definitions(Holder::Call(call.clone()), name);
            let outer = Scope { node: *caller, within: None };
            let each = argument("for_each").first();
            let each = each.map(|collection| Loop { binds: Binds::Pair("each"), collection, outer });
            let given = self.any_of(argument(name), keys, Scope { within: each.as_ref(), ..outer });
            texts.extend(if given.is_empty() { self.any_of(defaults, keys, scope) } else { given });
        }
        texts
    }

    fn called(&self, call: &Call, keys: &[Key], scope: Scope) -> Vec<Text> {
        let name = call.name.trim_start_matches("core::");
        let any_position = || [&[None], keys.get(1..).unwrap_or_default()].concat();
        match (name, &call.arguments[..], keys) {
            _ if call.expands_last => unknown(),
            ("abspath" | "pathexpand" | "tostring" | "tomap" | "sensitive" | "nonsensitive", all, _)
            | ("try" | "coalesce" | "merge", all, _) => self.any_of(all, keys, scope),
            ("toset" | "tolist" | "concat" | "distinct" | "compact" | "sort" | "values", all, [_, ..]) => {
                self.any_of(all, &any_position(), scope)
            }
            ("keys", [map], [_]) => self.select(map, &[Some(KEYS.into())], scope),
            ("fileset", [_, pattern], [_]) => {
                self.select(pattern, &[], scope).iter().map(Text::listed).collect()
            }
            ("lookup" | "element", [collection, key, default @ ..], _) => {
                let key = self.only_key(key, scope).filter(|_| name == "lookup");
                let found = self.select(collection, &[&[key], keys].concat(), scope);
                [found, self.any_of(default, keys, scope)].concat()
            }
            ("dirname", [_], []) => self.combine(&call.arguments, scope, |texts| {
                texts[0].is_complete().then(|| Text(format!("{}/..", texts[0].0)))
            }),
            ("join", [separator, Expr { kind: ExprKind::Tuple(items), .. }], []) => {
                self.combine(std::iter::once(separator).chain(items), scope, |texts| {
                    Some(Text(texts[1..].iter().map(|text| &*text.0).collect::<Vec<_>>().join(&texts[0].0)))
                })
            }
            ("format", all, []) => self.combine(all, scope, |texts| {
                // A number that is not known must pass for text.
                let layout = Text(texts.first()?.0.replace("%d", "%s"));
                apply(name, &[&[&layout], &texts[1..]].concat())
            }),
            ("lower" | "upper" | "replace" | "trimspace" | "trimprefix" | "trimsuffix" | "trim", all, [])
            | ("startswith" | "endswith" | "strcontains" | "substr", all, []) => {
                self.combine(all, scope, |texts| {
                    texts.iter().all(|text| text.known().is_some()).then(|| apply(name, texts))?
                })
            }
            _ => unknown(),
        }
    }

    /// Builds a text from each choice of values for `parts`.
    fn combine<'e>(
        &self,
        parts: impl IntoIterator<Item = &'e Expr>,
        scope: Scope,
        build: impl Fn(&[&Text]) -> Option<Text>,
    ) -> Vec<Text> {
        let mut count = 1;
        let narrowed = parts.into_iter().map(|part| {
            let texts = self.select(part, &[], scope);
            if texts.is_empty() || count * texts.len() > MAX_ALTERNATIVES {
                return vec![Text::common_start(&texts)];
            }
            count *= texts.len();
            texts
        });
        let parts: Vec<Vec<Text>> = narrowed.collect();
        let choice = |mut number: usize| {
            let chosen = parts.iter().map(|texts| {
                let text = &texts[number % texts.len()];
                number /= texts.len();
                text
            });
            build(&chosen.collect::<Vec<_>>()).unwrap_or_else(Text::unknown)
        };
        (0..count).map(choice).collect()
    }
}

fn unknown() -> Vec<Text> {
    vec![Text::unknown()]
}

fn apply(function: &str, arguments: &[&Text]) -> Option<Text> {
    let arguments = arguments.iter().map(|text| Value::from(&*text.0)).collect();
    let result = functions::lookup_in_template(function)?.invoke(arguments, &Evaluator::without_functions());
    Some(Text(result.ok()?.to_text().ok()?.to_string()))
}
