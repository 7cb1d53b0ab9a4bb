//! The values that an expression in a module may have, as far as its locals and variables tell.

use std::cell::{Cell, OnceCell, RefCell};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::code::{Code, Holder};
use super::module::Module;
use super::types::conformed;
use super::variables::Given;
use super::{Invocation, Reader};
use crate::base::diagnostic::{Result, Span};
use crate::language::eval::{Dialect, Evaluator};
use crate::language::syntax::{Block, Call, Expr, For, Name, Step};
use crate::language::value::{Piece, Text, Value};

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

/// A name that a module defines.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Symbol {
    Local(Name),
    Variable(Name),
}

pub(super) struct Values<'a> {
    reader: &'a Reader<'a>,
    invocation: &'a Invocation,
    nodes: &'a [Node],
    purpose: Purpose,
    given: OnceCell<Given>,
    /// By node. A symbol is unknown while it is being worked out, which ends any circle.
    symbols: RefCell<FxHashMap<(usize, Symbol), Value>>,
    /// Whether any answer so far depended on a variable.
    pub used_variables: Cell<bool>,
}

impl<'a> Values<'a> {
    pub fn new(reader: &'a Reader, nodes: &'a [Node], invocation: &'a Invocation, purpose: Purpose) -> Self {
        Self {
            reader,
            invocation,
            nodes,
            purpose,
            given: OnceCell::new(),
            symbols: RefCell::default(),
            used_variables: Cell::new(false),
        }
    }

    pub fn code(&self, node: usize) -> &'a Code {
        self.nodes[node].module.code()
    }

    /// Like a variable, they differ from one root module to the next.
    pub fn callers(&self, node: usize) -> &'a [(usize, Name)] {
        self.used_variables.set(true);
        &self.nodes[node].callers
    }

    /// The strings that `expr` may be.
    pub fn of(&self, expr: &Expr, scope: Scope) -> Vec<Text> {
        self.texts(&self.value(expr, scope))
    }

    /// The strings at `names` in an object.
    pub fn at(&self, expr: &Expr, names: &[&str], scope: Scope) -> Vec<Text> {
        let evaluator = Evaluator::without_functions();
        let attribute =
            |object: Value, name: &&str| evaluator.open_index(&object, &Value::from(*name), &expr.span);
        let found = names.iter().try_fold(self.value(expr, scope), attribute);
        found.map(|value| self.texts(&value)).unwrap_or_default()
    }

    /// The strings in a list, in its order if that is known.
    pub fn elements_in_order(&self, expr: &Expr, scope: Scope) -> Vec<Text> {
        self.value(expr, scope).members().iter().flat_map(|(_, element)| self.texts(element)).collect()
    }

    /// False if a `count` is certainly zero, that of the block or those of all calls of its module.
    pub fn is_instantiated(&self, block: &Block, node: usize) -> bool {
        let is_zero = |count: &Expr, node| self.of(count, Scope { node, within: None }) == [Text::from("0")];
        let is_off = |(caller, call): &(usize, Name)| {
            let counts = self.code(*caller).definitions(Holder::Call(call.clone()), "count");
            counts.iter().any(|count| is_zero(count, *caller))
        };
        !block.body.attribute("count").is_some_and(|count| is_zero(&count.value, node))
            && (node == 0 || !self.nodes[node].callers.iter().all(is_off))
    }

    /// An expression that fails names no file: a run either stops there, or has a condition around it.
    fn texts(&self, value: &Value) -> Vec<Text> {
        if self.purpose != Purpose::Read {
            return value.texts();
        }
        Value::one_of(value.alternatives().iter().filter(|it| it.failure().is_none()).cloned()).texts()
    }

    fn value(&self, expr: &Expr, scope: Scope) -> Value {
        self.evaluate(&Evaluator::without_functions(), expr, scope)
    }

    /// The work counts as that of `outer`. Past its limits, everything is unknown.
    fn evaluate(&self, outer: &Evaluator, expr: &Expr, scope: Scope) -> Value {
        let module = InModule { values: self, node: scope.node };
        let mut evaluator = outer.speaking(&module);
        let result = bind_loops(&mut evaluator, scope).and_then(|()| evaluator.evaluate(expr));
        result.unwrap_or_else(|_| Value::unknown())
    }

    fn one_of(&self, outer: &Evaluator, exprs: &[Expr], scope: Scope) -> Value {
        Value::one_of(exprs.iter().map(|expr| self.evaluate(outer, expr, scope)))
    }

    fn symbol(&self, outer: &Evaluator, node: usize, symbol: Symbol) -> Value {
        let key = (node, symbol);
        if let Some(known) = self.symbols.borrow().get(&key) {
            return known.clone();
        }
        self.symbols.borrow_mut().insert(key.clone(), Value::unknown());
        let value = match &key.1 {
            Symbol::Local(name) => match self.code(node).definitions(Holder::Locals, name) {
                [] => Value::unknown(),
                definitions => self.one_of(outer, definitions, Scope { node, within: None }),
            },
            Symbol::Variable(name) => self.variable(outer, node, name),
        };
        let value = if value.check_limits().is_ok() { value } else { Value::unknown() };
        self.symbols.borrow_mut().insert(key, value.clone());
        value
    }

    /// What any caller of the module may give the variable.
    fn variable(&self, outer: &Evaluator, node: usize, name: &Name) -> Value {
        self.used_variables.set(true);
        let declared = |attribute| self.code(node).definitions(Holder::Variable(name.clone()), attribute);
        let default = || match declared("default") {
            [] => Value::unknown(),
            defaults => self.one_of(outer, defaults, Scope { node, within: None }),
        };
        let replaces_null = declared("nullable").last().is_some_and(|flag| flag.keyword() == Some("false"));
        let mut possible =
            if node == 0 { self.root_variable(outer, name, declared("default")) } else { Vec::new() };
        for (caller, call) in &self.nodes[node].callers {
            let argument = |name| self.code(*caller).definitions(Holder::Call(call.clone()), name);
            if argument(name).is_empty() {
                possible.push(default());
                continue;
            }
            let top = Scope { node: *caller, within: None };
            let each = argument("for_each").first();
            let each = each.map(|collection| Loop { binds: Binds::Pair("each"), collection, outer: top });
            let given = self.one_of(outer, argument(name), Scope { within: each.as_ref(), ..top });
            for value in given.alternatives() {
                possible.push(if value.is_null() && replaces_null { default() } else { value.clone() });
            }
        }
        let value = Value::one_of(possible);
        match declared("type").last() {
            Some(constraint) => conformed(&value, constraint),
            None => value,
        }
    }

    fn root_variable(&self, outer: &Evaluator, name: &Name, defaults: &[Expr]) -> Vec<Value> {
        let given = self
            .given
            .get_or_init(|| self.reader.given_variables(&self.nodes[0].module.dir, self.invocation));
        let has_unreadable_source = given.iter().any(Option::is_none);
        let set = given.iter().flatten().flat_map(|source| source.iter()).filter(|given| given.name == *name);
        let mut exprs: Vec<_> = defaults.iter().chain(set.map(|given| &given.value)).collect();
        let is_trusted =
            self.purpose != Purpose::Read || (self.invocation.is_complete && exprs.len() > defaults.len());
        if self.purpose == Purpose::State || (self.invocation.is_complete && is_trusted) {
            exprs.drain(..exprs.len().saturating_sub(1));
        }
        let top = Scope { node: 0, within: None };
        let mut possible: Vec<_> = exprs.iter().map(|expr| self.evaluate(outer, expr, top)).collect();
        if !is_trusted || has_unreadable_source || exprs.is_empty() {
            possible.push(Value::unknown());
        }
        possible
    }

    fn workspace(&self) -> Value {
        self.used_variables.set(true);
        match &self.invocation.workspace {
            Some(name) => name.clone().into(),
            None if self.invocation.is_complete => "default".into(),
            None => Value::unknown(),
        }
    }
}

/// Gives the variables of the loops around `scope` all the values that they take.
fn bind_loops(evaluator: &mut Evaluator, scope: Scope) -> Result<()> {
    let Some(each) = scope.within else { return Ok(()) };
    bind_loops(evaluator, each.outer)?;
    let collection = evaluator.evaluate(each.collection)?;
    let (keys, elements): (Vec<_>, Vec<_>) = collection.members().into_iter().unzip();
    match each.binds {
        Binds::Element(key_name, element_name) => {
            if let Some(name) = key_name {
                evaluator.bind(name, Value::one_of(keys));
            }
            evaluator.bind(element_name, Value::one_of(elements));
        }
        Binds::Pair(name) => {
            evaluator.bind(
                name,
                Value::object([("key", Value::one_of(keys)), ("value", Value::one_of(elements))]),
            );
        }
        Binds::Attributes => {
            for name in keys.iter().flat_map(Value::alternatives).filter_map(Value::as_str) {
                let value = evaluator.open_index(&collection, &name.into(), &each.collection.span)?;
                evaluator.bind(name, value);
            }
        }
    }
    Ok(())
}

/// Terraform's variables and functions, as one module sees them.
struct InModule<'v, 'a> {
    values: &'v Values<'a>,
    node: usize,
}

impl Dialect for InModule<'_, '_> {
    fn variable<'s>(
        &self,
        evaluator: &Evaluator,
        name: &Name,
        steps: &'s [Step],
        _: &Span,
    ) -> Result<(Value, &'s [Step])> {
        let Self { values, node } = *self;
        let Some(attribute) = steps.first().and_then(Step::name) else {
            return Ok((Value::unknown(), steps));
        };
        let directory = |dir| Value::from(Text::from(Piece::Directory(dir)));
        let names_its_file =
            || matches!(steps.last().and_then(Step::name).map(|it| &**it), Some("output_path" | "filename"));
        let value = match (&**name, &**attribute) {
            ("path", "module") => directory(Some(values.nodes[node].module.dir.clone())),
            ("path", "root" | "cwd") => directory(None),
            ("local", _) => values.symbol(evaluator, node, Symbol::Local(attribute.clone())),
            ("var", _) => values.symbol(evaluator, node, Symbol::Variable(attribute.clone())),
            ("terraform" | "tofu", "workspace") => values.workspace(),
            // Such a file is written in the run, from arguments that count themselves. So it is no input.
            ("archive_file" | "local_file" | "local_sensitive_file", _) | ("data", "archive_file")
                if values.purpose == Purpose::Read && names_its_file() =>
            {
                return Ok((Value::one_of([]), &[]));
            }
            _ => return Ok((Value::unknown(), &[])),
        };
        Ok((value, &steps[1..]))
    }

    fn call(&self, _: &Evaluator, call: &Call, arguments: &[Value], _: &Span) -> Result<Option<Value>> {
        Ok(Some(match (call.name.trim_start_matches("core::"), arguments) {
            ("abspath", [Value::String(path)]) if !path.starts_with(['/', '~']) => {
                Text::from(Piece::Directory(None)).then("/").then(&**path).into()
            }
            ("abspath" | "pathexpand", [path]) => path.clone(),
            ("fileset", [_, pattern]) => {
                let names = pattern.texts().into_iter().map(|pattern| Value::from(pattern.listed()));
                Value::collection_of(names.map(|name| (name.clone(), name)))
            }
            ("templatestring", _) => Value::unknown(),
            _ => return Ok(None),
        }))
    }

    /// Only a state is told by a condition. For files, one too many does no harm.
    fn decides_conditions(&self) -> bool {
        self.values.purpose == Purpose::State
    }
}
