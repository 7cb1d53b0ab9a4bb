//! Defines the syntax tree. It is immutable once parsed, and shared by every stack that uses the file.

use std::sync::Arc;

use crate::base::diagnostic::Span;
use crate::language::value::Value;

/// An identifier, label or key, which is cheap to clone.
pub(crate) type Name = Arc<str>;

/// The contents of a file or block. Each list is in source order.
#[derive(Clone, Debug, Default)]
pub(crate) struct Body {
    pub attributes: Vec<Attribute>,
    pub blocks: Vec<Block>,
}

impl Body {
    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|attribute| &*attribute.name == name)
    }

    /// The blocks of type `kind` directly in this body.
    pub fn blocks_of<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Block> {
        self.blocks.iter().filter(move |block| &*block.kind == kind)
    }

    /// Visits the value of each attribute, here and in nested blocks.
    pub fn for_each_value<'a>(&'a self, visit: &mut impl FnMut(&'a Expr)) {
        for attribute in &self.attributes {
            visit(&attribute.value);
        }
        for block in &self.blocks {
            block.body.for_each_value(visit);
        }
    }
}

/// `name = value`
#[derive(Clone, Debug)]
pub(crate) struct Attribute {
    pub name: Name,
    pub name_span: Span,
    pub value: Expr,
}

/// `kind "label" { body }`
#[derive(Clone, Debug)]
pub(crate) struct Block {
    /// The block's type, such as `generate_hcl`.
    pub kind: Name,
    pub kind_span: Span,
    pub labels: Vec<Label>,
    pub body: Body,
    /// The source from the block's type to its closing brace.
    pub span: Span,
}

/// A label of a block, without its quotes.
#[derive(Clone, Debug)]
pub(crate) struct Label {
    pub text: Name,
    pub span: Span,
}

/// An expression, with its position in the source.
#[derive(Clone, Debug)]
pub(crate) struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

/// The forms that an expression can have.
#[derive(Clone, Debug)]
pub(crate) enum ExprKind {
    /// `null`, a bool, a number, a run of text in a template, or a result of partial evaluation.
    Literal(Value),
    /// A quoted string or heredoc with nothing embedded.
    String(Arc<str>),
    /// A string made of several parts. `%{ if }` appears in it as a conditional.
    Template(Vec<Expr>),
    /// `"${inner}"`, which has the value and type of `inner`.
    Wrapped(Box<Expr>),
    /// `%{ for }` in a template: its results are joined.
    TemplateFor(Box<For>),
    Variable(Name),
    /// An expression with the attributes, indexes and splats after it, as in `a.b[0]`.
    Traversal(Box<Expr>, Vec<Step>),
    Call(Box<Call>),
    Tuple(Vec<Expr>),
    /// Keys and values. A key that is a bare name is a `Variable`; see [`Expr::keyword`].
    Object(Vec<(Expr, Expr)>),
    For(Box<For>),
    Parenthesized(Box<Expr>),
    Unary(UnaryOp, Box<Expr>),
    /// The operator, then the left and the right operand.
    Binary(BinaryOp, Box<[Expr; 2]>),
    /// The condition, then the result if true, then the result if false.
    Conditional(Box<[Expr; 3]>),
}

/// One step of a traversal, into a part of the value before it.
#[derive(Clone, Debug)]
pub(crate) enum Step {
    /// `.name`
    Attribute(Name, Span),
    /// `[key]` or `.0`
    Index(Expr),
    /// `[*]` or `.*`, with the steps that apply to each element.
    Splat(Vec<Step>),
}

/// A function call.
#[derive(Clone, Debug)]
pub(crate) struct Call {
    /// The function's name with any namespace, as in `provider::aws::arn`.
    pub name: Name,
    pub name_span: Span,
    pub arguments: Vec<Expr>,
    /// Whether the last argument is followed by `...`.
    pub expands_last: bool,
}

/// A `for` expression, or a `%{ for }` directive in a template:
/// `for key_name, value_name in collection : key => value if condition`.
#[derive(Clone, Debug)]
pub(crate) struct For {
    pub key_name: Option<Name>,
    pub value_name: Name,
    pub collection: Expr,
    /// The expression before `=>`, which is there if the result is an object.
    pub key: Option<Expr>,
    pub value: Expr,
    /// Whether the value is followed by `...`, which collects the values of equal keys.
    pub groups: bool,
    pub condition: Option<Expr>,
    /// Whether partial evaluation has filled in values, so that this is not the loop as it was written.
    pub is_residual: bool,
}

impl For {
    /// The expressions that see the loop's variables.
    pub fn inner(&self) -> impl Iterator<Item = &Expr> {
        self.key.iter().chain([&self.value]).chain(&self.condition)
    }

    /// Whether `name` is one of the loop's variables.
    pub fn binds(&self, name: &str) -> bool {
        &*self.value_name == name || self.key_name.as_deref() == Some(name)
    }
}

/// The operators `-` and `!`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum UnaryOp {
    Negate,
    Not,
}

/// An operator between two operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BinaryOp {
    Or,
    And,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl BinaryOp {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Or => "||",
            Self::And => "&&",
            Self::Equal => "==",
            Self::NotEqual => "!=",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Remainder => "%",
        }
    }

    /// Whether `a op (b op c)` needs no parentheses.
    pub fn is_associative(self) -> bool {
        matches!(self, Self::Or | Self::And | Self::Add)
    }

    /// How tightly the operator binds: higher is tighter. A conditional would be 0.
    pub fn precedence(self) -> u8 {
        match self {
            Self::Or => 1,
            Self::And => 2,
            Self::Equal | Self::NotEqual => 3,
            Self::Less | Self::LessOrEqual | Self::Greater | Self::GreaterOrEqual => 4,
            Self::Add | Self::Subtract => 5,
            Self::Multiply | Self::Divide | Self::Remainder => 6,
        }
    }
}

impl Step {
    /// The name that `.name` or `["name"]` selects.
    pub fn name(&self) -> Option<&Name> {
        match self {
            Self::Attribute(name, _) | Self::Index(Expr { kind: ExprKind::String(name), .. }) => Some(name),
            _ => None,
        }
    }

    /// Visits the expressions between this step's square brackets, also inside a splat.
    fn for_each_key<'a>(&'a self, visit: &mut dyn FnMut(&'a Expr)) {
        match self {
            Self::Attribute(..) => {}
            Self::Index(key) => visit(key),
            Self::Splat(steps) => {
                for step in steps {
                    step.for_each_key(visit);
                }
            }
        }
    }
}

impl Expr {
    /// The word, if this is a bare one: how object keys and settings such as `context = root` are read.
    pub fn keyword(&self) -> Option<&str> {
        match &self.kind {
            ExprKind::Variable(name) => Some(name),
            ExprKind::Literal(Value::Null(_)) => Some("null"),
            ExprKind::Literal(Value::Bool(flag)) => Some(if *flag { "true" } else { "false" }),
            _ => None,
        }
    }

    /// The text, if this is a string with nothing embedded.
    pub fn as_str(&self) -> Option<&str> {
        match &self.kind {
            ExprKind::String(text) => Some(text),
            _ => None,
        }
    }

    /// The variable and the steps after it, if this is `name` or `name.a[b]`.
    pub fn as_reference(&self) -> Option<(&Name, &[Step])> {
        match &self.kind {
            ExprKind::Variable(name) => Some((name, &[])),
            ExprKind::Traversal(base, steps) => match &base.kind {
                ExprKind::Variable(name) => Some((name, steps)),
                _ => None,
            },
            _ => None,
        }
    }

    /// Visits the expressions directly inside this one, in source order. Bare object keys are not expressions.
    pub fn for_each_child<'a>(&'a self, visit: &mut dyn FnMut(&'a Expr)) {
        match &self.kind {
            ExprKind::Literal(_) | ExprKind::String(_) | ExprKind::Variable(_) => {}
            ExprKind::Template(items) | ExprKind::Tuple(items) => {
                for item in items {
                    visit(item);
                }
            }
            ExprKind::Wrapped(inner) | ExprKind::Parenthesized(inner) | ExprKind::Unary(_, inner) => {
                visit(inner)
            }
            ExprKind::TemplateFor(each) | ExprKind::For(each) => {
                visit(&each.collection);
                for inner in each.inner() {
                    visit(inner);
                }
            }
            ExprKind::Traversal(base, steps) => {
                visit(base);
                for step in steps {
                    step.for_each_key(visit);
                }
            }
            ExprKind::Call(call) => {
                for argument in &call.arguments {
                    visit(argument);
                }
            }
            ExprKind::Object(items) => {
                for (key, value) in items {
                    if key.keyword().is_none() {
                        visit(key);
                    }
                    visit(value);
                }
            }
            ExprKind::Binary(_, operands) => {
                for operand in operands.iter() {
                    visit(operand);
                }
            }
            ExprKind::Conditional(parts) => {
                for part in parts.iter() {
                    visit(part);
                }
            }
        }
    }

    /// Visits this expression and everything in it, outside first.
    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Expr)) {
        visit(self);
        self.for_each_child(&mut |child| child.walk(visit));
    }

    /// Visits each use of a variable that no `for` inside this expression binds, with the steps after it.
    pub fn for_each_reference<'a>(&'a self, visit: &mut dyn FnMut(&'a Name, &'a [Step], &'a Span)) {
        if let Some((name, steps)) = self.as_reference() {
            visit(name, steps, &self.span);
            for step in steps {
                step.for_each_key(&mut |key| key.for_each_reference(visit));
            }
        } else if let ExprKind::For(each) | ExprKind::TemplateFor(each) = &self.kind {
            each.collection.for_each_reference(visit);
            for inner in each.inner() {
                inner.for_each_reference(&mut |name, steps, span| {
                    if !each.binds(name) {
                        visit(name, steps, span);
                    }
                });
            }
        } else {
            self.for_each_child(&mut |child| child.for_each_reference(visit));
        }
    }
}
