//! Works out the values that an expression in a module may have, as far as its locals and variables tell.
//!
//! A module is evaluated once for all of its instances. So a variable is any of the values that its callers give it,
//! and `each.value` is any element of the collection. What only a run knows is unknown.

use std::cell::{Cell, OnceCell, RefCell};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::code::{DefiningBlock, ModuleCode};
use super::module::Module;
use super::types::conformed;
use super::variables::VariableSources;
use super::{Invocation, ModuleReader};
use crate::base::diagnostic::{Result, Span};
use crate::language::eval::{Dialect, Evaluator};
use crate::language::syntax::{Block, Call, Expr, For, Name, Step};
use crate::language::value::{Piece, Text, Value};

/// The index of the root module among the nodes.
pub(super) const ROOT_NODE: usize = 0;

/// A module as one root module uses it.
pub(super) struct ModuleNode {
    pub module: Arc<Module>,
    /// The nodes that call the module, each with the name of its `module` block. The root module is the first node.
    pub callers: Vec<(usize, Name)>,
    /// The index of the input that first led to the module; `None` for the root module.
    pub input: Option<usize>,
}

/// The use that values are wanted for, which decides how far the root module's variables are trusted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// The source of a module. It is fixed at `init`, so the defaults of the root module's variables are trusted.
    Source,
    /// The path of a file. A command line may give a variable any value, unless the invocation is complete.
    Read,
    /// The location of a state. Of all that set a variable, only the one that wins counts.
    State,
}

/// The surroundings of an expression: its module, and the loops around it.
#[derive(Clone, Copy)]
pub(super) struct ExprScope<'a> {
    pub node: usize,
    /// The innermost loop around the expression.
    pub within: Option<&'a Loop<'a>>,
}

impl ExprScope<'_> {
    /// The scope outside any loop in the module at `node`.
    pub fn top_of(node: usize) -> Self {
        Self { node, within: None }
    }
}

/// A construct that binds names: a `for` expression, a `dynamic` block, `for_each` or `templatefile`.
pub(super) struct Loop<'a> {
    pub binds: LoopBinding<'a>,
    pub collection: &'a Expr,
    pub outer: ExprScope<'a>,
}

/// The names that a [`Loop`] binds.
#[derive(Clone, Copy)]
pub(super) enum LoopBinding<'a> {
    /// The names of a key and of an element.
    Element(Option<&'a str>, &'a str),
    /// `name.key` and `name.value`, as with `each`.
    Pair(&'a str),
    /// Each attribute of the collection, by its own name.
    Attributes,
}

impl<'a> Loop<'a> {
    /// The loop of a `for` expression that stands in `outer`.
    pub fn of_for(each: &'a For, outer: ExprScope<'a>) -> Self {
        Self {
            binds: LoopBinding::Element(each.key_name.as_deref(), &each.value_name),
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

/// Evaluates expressions in the modules of one root module, and caches their locals and variables.
pub(super) struct ValueResolver<'a> {
    reader: &'a ModuleReader<'a>,
    invocation: &'a Invocation,
    nodes: &'a [ModuleNode],
    purpose: Purpose,
    /// The sources of the root module's variables, which are read on first use.
    given: OnceCell<VariableSources>,
    /// The values of locals and variables, by node. One is unknown while it is being worked out, which ends any cycle.
    symbols: RefCell<FxHashMap<(usize, Symbol), Value>>,
    /// Whether any answer so far depended on a variable.
    pub used_variables: Cell<bool>,
}

impl<'a> ValueResolver<'a> {
    pub fn new(
        reader: &'a ModuleReader,
        nodes: &'a [ModuleNode],
        invocation: &'a Invocation,
        purpose: Purpose,
    ) -> Self {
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

    pub fn code(&self, node: usize) -> &'a ModuleCode {
        self.nodes[node].module.code()
    }

    /// The callers of the module at `node`. Like a variable, they differ from one root module to the next.
    pub fn callers(&self, node: usize) -> &'a [(usize, Name)] {
        self.used_variables.set(true);
        &self.nodes[node].callers
    }

    /// The strings that `expr` may be.
    pub fn of(&self, expr: &Expr, scope: ExprScope) -> Vec<Text> {
        self.texts(&self.value(expr, scope))
    }

    /// The strings at `names` in an object.
    pub fn at(&self, expr: &Expr, names: &[&str], scope: ExprScope) -> Vec<Text> {
        let evaluator = Evaluator::without_functions();
        let attribute = |object: Value, name: &&str| {
            evaluator.index_with_unknown(&object, &Value::from(*name), &expr.span)
        };
        let found = names.iter().try_fold(self.value(expr, scope), attribute);
        found.map(|value| self.texts(&value)).unwrap_or_default()
    }

    /// The strings in a list, in its order if that is known.
    pub fn elements_in_order(&self, expr: &Expr, scope: ExprScope) -> Vec<Text> {
        self.value(expr, scope).members().iter().flat_map(|(_, element)| self.texts(element)).collect()
    }

    /// Whether `block` may have an instance. It has none if its `count` is certainly zero, or those of all calls of its
    /// module are.
    pub fn is_instantiated(&self, block: &Block, node: usize) -> bool {
        let is_zero = |count: &Expr, node| self.of(count, ExprScope::top_of(node)) == [Text::from("0")];
        let is_off = |(caller, call): &(usize, Name)| {
            let counts = self.code(*caller).definitions(DefiningBlock::Call(call.clone()), "count");
            counts.iter().any(|count| is_zero(count, *caller))
        };
        !block.body.attribute("count").is_some_and(|count| is_zero(&count.value, node))
            && (node == ROOT_NODE || !self.nodes[node].callers.iter().all(is_off))
    }

    /// The strings that `value` may be. An expression that fails names no file: a run either stops there, or has a
    /// condition around it.
    fn texts(&self, value: &Value) -> Vec<Text> {
        if self.purpose != Purpose::Read {
            return value.texts();
        }
        Value::one_of(value.alternatives().iter().filter(|it| it.failure().is_none()).cloned()).texts()
    }

    fn value(&self, expr: &Expr, scope: ExprScope) -> Value {
        self.evaluate(&Evaluator::without_functions(), expr, scope)
    }

    /// Evaluates `expr` within the limits of `outer`. Past those limits, everything is unknown.
    fn evaluate(&self, outer: &Evaluator, expr: &Expr, scope: ExprScope) -> Value {
        let module = ModuleDialect { values: self, node: scope.node };
        let mut evaluator = outer.for_dialect(&module);
        let result = bind_loops(&mut evaluator, scope).and_then(|()| evaluator.evaluate(expr));
        result.unwrap_or_else(|_| Value::unknown())
    }

    /// A value that may be that of any of `exprs`.
    fn one_of(&self, outer: &Evaluator, exprs: &[Expr], scope: ExprScope) -> Value {
        Value::one_of(exprs.iter().map(|expr| self.evaluate(outer, expr, scope)))
    }

    /// The value of a local or variable of the module at `node`.
    fn symbol(&self, outer: &Evaluator, node: usize, symbol: Symbol) -> Value {
        let key = (node, symbol);
        if let Some(known) = self.symbols.borrow().get(&key) {
            return known.clone();
        }
        self.symbols.borrow_mut().insert(key.clone(), Value::unknown());
        let value = match &key.1 {
            Symbol::Local(name) => match self.code(node).definitions(DefiningBlock::Locals, name) {
                [] => Value::unknown(),
                definitions => self.one_of(outer, definitions, ExprScope::top_of(node)),
            },
            Symbol::Variable(name) => self.variable(outer, node, name),
        };
        let value = if value.check_limits().is_ok() { value } else { Value::unknown() };
        self.symbols.borrow_mut().insert(key, value.clone());
        value
    }

    /// The value of a variable: whatever any caller of the module may give it, or its default.
    fn variable(&self, outer: &Evaluator, node: usize, name: &Name) -> Value {
        self.used_variables.set(true);
        let declared =
            |attribute| self.code(node).definitions(DefiningBlock::Variable(name.clone()), attribute);
        let default = || match declared("default") {
            [] => Value::unknown(),
            defaults => self.one_of(outer, defaults, ExprScope::top_of(node)),
        };
        let replaces_null = declared("nullable").last().is_some_and(|flag| flag.keyword() == Some("false"));
        let mut possible =
            if node == ROOT_NODE { self.root_variable(outer, name, declared("default")) } else { Vec::new() };
        for (caller, call) in &self.nodes[node].callers {
            let argument = |name| self.code(*caller).definitions(DefiningBlock::Call(call.clone()), name);
            if argument(name).is_empty() {
                possible.push(default());
                continue;
            }
            let top = ExprScope::top_of(*caller);
            let each = argument("for_each").first();
            let each =
                each.map(|collection| Loop { binds: LoopBinding::Pair("each"), collection, outer: top });
            let given = self.one_of(outer, argument(name), ExprScope { within: each.as_ref(), ..top });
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

    /// The values that a variable of the root module may have. One is unknown if a run may give it yet another.
    fn root_variable(&self, outer: &Evaluator, name: &Name, defaults: &[Expr]) -> Vec<Value> {
        let given = self
            .given
            .get_or_init(|| self.reader.given_variables(&self.nodes[ROOT_NODE].module.dir, self.invocation));
        let has_unreadable_source = given.iter().any(Option::is_none);
        let set = given.iter().flatten().flat_map(|source| source.iter()).filter(|given| given.name == *name);
        let mut exprs: Vec<_> = defaults.iter().chain(set.map(|given| &given.value)).collect();
        let is_trusted =
            self.purpose != Purpose::Read || (self.invocation.is_complete && exprs.len() > defaults.len());
        if self.purpose == Purpose::State || (self.invocation.is_complete && is_trusted) {
            exprs.drain(..exprs.len().saturating_sub(1));
        }
        let top = ExprScope::top_of(ROOT_NODE);
        let mut possible: Vec<_> = exprs.iter().map(|expr| self.evaluate(outer, expr, top)).collect();
        if !is_trusted || has_unreadable_source || exprs.is_empty() {
            possible.push(Value::unknown());
        }
        possible
    }

    /// The value of `terraform.workspace`.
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
fn bind_loops(evaluator: &mut Evaluator, scope: ExprScope) -> Result<()> {
    let Some(each) = scope.within else { return Ok(()) };
    bind_loops(evaluator, each.outer)?;
    let collection = evaluator.evaluate(each.collection)?;
    let (keys, elements): (Vec<_>, Vec<_>) = collection.members().into_iter().unzip();
    match each.binds {
        LoopBinding::Element(key_name, element_name) => {
            if let Some(name) = key_name {
                evaluator.bind(name, Value::one_of(keys));
            }
            evaluator.bind(element_name, Value::one_of(elements));
        }
        LoopBinding::Pair(name) => {
            evaluator.bind(
                name,
                Value::object([("key", Value::one_of(keys)), ("value", Value::one_of(elements))]),
            );
        }
        LoopBinding::Attributes => {
            for name in keys.iter().flat_map(Value::alternatives).filter_map(Value::as_str) {
                let value = evaluator.index_with_unknown(&collection, &name.into(), &each.collection.span)?;
                evaluator.bind(name, value);
            }
        }
    }
    Ok(())
}

/// Terraform's variables and functions, as one module sees them.
struct ModuleDialect<'v, 'a> {
    values: &'v ValueResolver<'a>,
    node: usize,
}

impl Dialect for ModuleDialect<'_, '_> {
    /// The value of a reference such as `path.module`, `local.x` or `var.x`, and the steps that are left to apply.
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

    /// Calls a function that deals with paths or templates. `None` leaves the call to the evaluator.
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

    /// Conditions are decided only to find a state. For files both branches count, since one too many does no harm.
    fn decides_conditions(&self) -> bool {
        self.values.purpose == Purpose::State
    }
}
