//! Defines how a function is declared, and the checks that every call goes through.

use super::{Args, CallError, CallResult, Host};
use crate::language::value::{Error, Type, Value};

/// The declaration of a function: its name, its parameters, its line in the manual and its implementation.
pub(crate) struct Builtin {
    pub(crate) name: &'static str,
    #[cfg_attr(
        not(feature = "lsp"),
        allow(dead_code, reason = "only the language server and the manual show it")
    )]
    pub(crate) doc: &'static str,
    pub(crate) params: &'static [Param],
    pub(crate) effect: Effect,
    /// Whether the first argument is a path, and the only way in which the base directory affects the result.
    reads_one_path: bool,
    pub(crate) implementation: Implementation,
    inspects: Inspects,
}

/// The part of a collection that a function looks at, which decides how many steps a call costs.
#[derive(Clone, Copy)]
pub(super) enum Inspects {
    OneElement,
    TopLevel,
    Everything,
}

/// The things that a function's result depends on, besides its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// Nothing else, so stacks can share the result.
    Pure,
    /// The base directory, or files.
    ReadsFiles,
    /// The directory of the generated file. The call also asks for a module to be downloaded.
    Vendors,
    /// The clock, randomness or the environment.
    Volatile,
}

/// The way in which a call is carried out.
#[derive(Clone, Copy)]
pub(crate) enum Implementation {
    /// A Rust function that is given the evaluated arguments.
    Eager(fn(&Args) -> CallResult),
    /// The evaluator carries the call out, since it decides which arguments are evaluated.
    Lazy(LazyKind),
}

/// A function that the evaluator implements itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LazyKind {
    Try,
    Can,
    Ternary,
}

impl Builtin {
    /// Declares a function whose result depends only on its arguments. `doc` is its description in the manual.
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
            inspects: Inspects::Everything,
        }
    }

    /// Declares a function that reads any files, or uses the base directory.
    pub(super) const fn reading_files(
        name: &'static str,
        params: &'static [Param],
        doc: &'static str,
        call: fn(&Args) -> CallResult,
    ) -> Self {
        Self::pure(name, params, doc, call).with_effect(Effect::ReadsFiles)
    }

    /// Declares a function that reads only at the path in its first argument. Stacks can share its result.
    pub(super) const fn reading_path(
        name: &'static str,
        params: &'static [Param],
        doc: &'static str,
        call: fn(&Args) -> CallResult,
    ) -> Self {
        Self { reads_one_path: true, ..Self::reading_files(name, params, doc, call) }
    }

    /// Declares a function that decides which of its arguments are evaluated.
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
            inspects: Inspects::Everything,
        }
    }

    pub(super) const fn with_effect(self, effect: Effect) -> Self {
        Self { effect, ..self }
    }

    /// Declares that the function looks at only a part of a collection, so that its calls cost fewer steps.
    pub(super) const fn inspecting(self, inspects: Inspects) -> Self {
        Self { inspects, ..self }
    }

    /// The number of steps that this function spends on `value`, as an argument or as the result.
    pub(crate) fn steps_for(&self, value: &Value) -> u64 {
        let steps = match (self.inspects, value.element_count()) {
            (_, None) => value.weight() / 32,
            (Inspects::OneElement, Some(_)) => 0,
            (Inspects::TopLevel, Some(count)) => count / 4,
            (Inspects::Everything, Some(_)) => value.weight() / 64,
        };
        steps as u64
    }

    /// The absolute path that a call reads, if nothing else in its result depends on the base directory.
    pub(crate) fn path_read(&self, args: &[Value], host: &dyn Host) -> Option<String> {
        let path = args.first()?.as_str()?;
        (self.reads_one_path && !path.starts_with('~')).then(|| super::file::absolute_path(host, path))
    }

    /// The name with the parameters, such as `tm_join(separator, lists...)`.
    pub(crate) fn signature(&self) -> String {
        let params: Vec<String> = self.params.iter().map(Param::label).collect();
        format!("{}({})", self.name, params.join(", "))
    }

    /// Fails unless the function takes `count` arguments.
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
            param.check_and_convert(arg).map_err(|error| CallError::at(index, error))?;
        }
        let result = call(&Args { values: &args, host })?;
        result.check_limits()?;
        Ok(result)
    }
}

/// The declaration of a parameter. It is required and refuses null, unless a method says otherwise.
#[derive(Clone, Copy)]
pub(crate) struct Param {
    name: &'static str,
    /// Builds the type that the argument is converted to.
    ty: fn() -> Type,
    nullable: bool,
    arity: Arity,
}

/// The number of arguments that a parameter takes: one, at most one, or any number.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Arity {
    Required,
    Optional,
    Variadic,
}

impl Param {
    /// A parameter whose argument is converted to the type that `ty` builds.
    pub(super) const fn of(name: &'static str, ty: fn() -> Type) -> Self {
        Self { name, ty, nullable: false, arity: Arity::Required }
    }

    /// A parameter whose argument is not converted.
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

    /// A parameter that takes a list of strings.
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

    /// The parameter as a signature shows it.
    fn label(&self) -> String {
        match self.arity {
            Arity::Required => self.name.to_owned(),
            Arity::Optional => format!("[{}]", self.name),
            Arity::Variadic => format!("{}...", self.name),
        }
    }

    /// Converts `arg` to the parameter's type. Fails for null, unless the parameter is nullable.
    fn check_and_convert(&self, arg: &mut Value) -> Result<(), Error> {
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
