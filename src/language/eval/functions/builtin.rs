//! How a function is declared, and the checks that every call goes through.

use super::{Args, CallError, CallResult, Host};
use crate::language::value::{Error, Type, Value};

pub(crate) struct Builtin {
    pub(crate) name: &'static str,
    #[cfg_attr(
        not(feature = "lsp"),
        allow(dead_code, reason = "only the language server and the manual show it")
    )]
    pub(crate) doc: &'static str,
    pub(crate) params: &'static [Param],
    pub(crate) effect: Effect,
    /// Whether its first argument is a path, and the only way in which the base directory matters.
    reads_one_path: bool,
    pub(crate) implementation: Implementation,
    reach: Reach,
}

/// How much of a collection a function looks at, which decides what a call costs.
#[derive(Clone, Copy)]
pub(super) enum Reach {
    OneElement,
    TopLevel,
    Everything,
}

/// What a result depends on besides the arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// Nothing, so stacks can share it.
    Pure,
    /// The base directory, or files.
    ReadsFiles,
    /// The generated file's place; the call also asks for a download.
    Vendors,
    /// The clock, randomness or the environment.
    Volatile,
}

#[derive(Clone, Copy)]
pub(crate) enum Implementation {
    Eager(fn(&Args) -> CallResult),
    /// The evaluator carries the call out, since it decides which arguments are evaluated.
    Lazy(LazyKind),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LazyKind {
    Try,
    Can,
    Ternary,
}

impl Builtin {
    pub(super) const fn pure(
        name: &'static str,
        params: &'static [Param],
        doc: &'static str,
        call: fn(&Args) -> CallResult,
    ) -> Self {
        Self {
            name,
            doc,
            params,
            effect: Effect::Pure,
            reads_one_path: false,
            implementation: Implementation::Eager(call),
            reach: Reach::Everything,
        }
    }

    pub(super) const fn reading_files(
        name: &'static str,
        params: &'static [Param],
        doc: &'static str,
        call: fn(&Args) -> CallResult,
    ) -> Self {
        Self::pure(name, params, doc, call).with_effect(Effect::ReadsFiles)
    }

    pub(super) const fn reading_path(
        name: &'static str,
        params: &'static [Param],
        doc: &'static str,
        call: fn(&Args) -> CallResult,
    ) -> Self {
        Self { reads_one_path: true, ..Self::reading_files(name, params, doc, call) }
    }

    pub(super) const fn lazy(
        name: &'static str,
        params: &'static [Param],
        doc: &'static str,
        kind: LazyKind,
    ) -> Self {
        Self {
            name,
            doc,
            params,
            effect: Effect::Pure,
            reads_one_path: false,
            implementation: Implementation::Lazy(kind),
            reach: Reach::Everything,
        }
    }

    pub(super) const fn with_effect(self, effect: Effect) -> Self {
        Self { effect, ..self }
    }

    pub(super) const fn reaching(self, reach: Reach) -> Self {
        Self { reach, ..self }
    }

    /// The evaluation steps that `value` is worth to this function, as an argument or as the result.
    pub(crate) fn steps_for(&self, value: &Value) -> u64 {
        let steps = match (self.reach, value.element_count()) {
            (_, None) => value.weight() / 32,
            (Reach::OneElement, Some(_)) => 0,
            (Reach::TopLevel, Some(count)) => count / 4,
            (Reach::Everything, Some(_)) => value.weight() / 64,
        };
        steps as u64
    }

    /// The absolute path that a call reads, if nothing else in its result depends on the base directory.
    pub(crate) fn path_read(&self, args: &[Value], host: &dyn Host) -> Option<String> {
        let path = args.first()?.as_str()?;
        (self.reads_one_path && !path.starts_with('~')).then(|| super::file::absolute_path(host, path))
    }

    /// Such as `tm_join(separator, lists...)`.
    pub(crate) fn signature(&self) -> String {
        let params: Vec<String> = self.params.iter().map(Param::label).collect();
        format!("{}({})", self.name, params.join(", "))
    }

    pub(crate) fn check_arity(&self, count: usize) -> Result<(), CallError> {
        let takes = || format!("the call is `{}`", self.signature());
        if let Some(missing) = self.params.get(count).filter(|param| param.arity == Arity::Required) {
            return Err(format!("the argument `{}` is missing: {}", missing.name, takes()).into());
        }
        if count > self.params.len() && self.params.last().is_none_or(|last| last.arity != Arity::Variadic) {
            return Err(CallError::at(self.params.len(), format!("too many arguments: {}", takes())));
        }
        Ok(())
    }

    /// Checks and converts the arguments, calls the function, and holds its result to the limits.
    pub(crate) fn invoke(&self, mut args: Vec<Value>, host: &dyn Host) -> Result<Value, CallError> {
        let Implementation::Eager(call) = self.implementation else {
            return Err(format!("the arguments of `{}` cannot be expanded from a list", self.name).into());
        };
        self.check_arity(args.len())?;
        for (index, arg) in args.iter_mut().enumerate() {
            let param = &self.params[index.min(self.params.len() - 1)];
            param.admit(arg).map_err(|error| CallError::at(index, error))?;
        }
        let result = call(&Args { values: &args, host })?;
        result.check_limits()?;
        Ok(result)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Param {
    name: &'static str,
    /// Builds the type that the argument is converted to.
    ty: fn() -> Type,
    nullable: bool,
    arity: Arity,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Arity {
    Required,
    Optional,
    Variadic,
}

impl Param {
    pub(super) const fn of(name: &'static str, ty: fn() -> Type) -> Self {
        Self { name, ty, nullable: false, arity: Arity::Required }
    }

    pub(super) const fn any(name: &'static str) -> Self {
        Self::of(name, || Type::Dynamic)
    }

    pub(super) const fn string(name: &'static str) -> Self {
        Self::of(name, || Type::String)
    }

    pub(super) const fn number(name: &'static str) -> Self {
        Self::of(name, || Type::Number)
    }

    pub(super) const fn list(name: &'static str) -> Self {
        Self::of(name, || Type::list(Type::Dynamic))
    }

    pub(super) const fn set(name: &'static str) -> Self {
        Self::of(name, || Type::set(Type::Dynamic))
    }

    pub(super) const fn strings(name: &'static str) -> Self {
        Self::of(name, || Type::list(Type::String))
    }

    pub(super) const fn nullable(self) -> Self {
        Self { nullable: true, ..self }
    }

    pub(super) const fn optional(self) -> Self {
        Self { arity: Arity::Optional, ..self }
    }

    /// Takes all the remaining arguments, of which there may be none.
    pub(super) const fn variadic(self) -> Self {
        Self { arity: Arity::Variadic, ..self }
    }

    fn label(&self) -> String {
        match self.arity {
            Arity::Required => self.name.to_owned(),
            Arity::Optional => format!("[{}]", self.name),
            Arity::Variadic => format!("{}...", self.name),
        }
    }

    fn admit(&self, arg: &mut Value) -> Result<(), Error> {
        if arg.is_null() && !self.nullable {
            return Err(format!("`{}` must not be null", self.name).into());
        }
        match ((self.ty)(), &*arg) {
            (Type::Dynamic, _) | (Type::String, Value::String(_)) | (Type::Number, Value::Number(_)) => {}
            (want, _) => *arg = arg.convert(&want)?,
        }
        Ok(())
    }
}
