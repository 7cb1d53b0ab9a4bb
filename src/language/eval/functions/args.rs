//! Defines the arguments that a function's implementation is given, and the error that it returns.

use std::ops::Deref;

use super::Host;
use crate::base::diagnostic::{Diagnostic, DiagnosticKind};
use crate::language::value::{Error, Fields, Items, Number, Type, Value};

pub(super) type CallResult<T = Value> = Result<T, CallError>;

/// The reason why a function call failed. The evaluator adds the function's name and the span.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct CallError {
    pub(crate) message: String,
    /// The index of the argument at fault, if one is.
    pub(crate) argument: Option<usize>,
    /// See [`Error::fatal`].
    pub(crate) fatal: bool,
    /// See [`Error::kind`].
    pub(crate) kind: DiagnosticKind,
}

impl CallError {
    /// An error about the argument with the index `argument`.
    pub(super) fn at(argument: usize, error: impl Into<Error>) -> Self {
        Self { argument: Some(argument), ..error.into().into() }
    }

    /// The diagnostic for a failed call of `function`, without a span.
    pub(crate) fn into_diagnostic(self, function: &str) -> Diagnostic {
        Diagnostic::error(format!("`{function}`: {}", self.message)).fatal_if(self.fatal).with_kind(self.kind)
    }
}

impl From<Error> for CallError {
    fn from(error: Error) -> Self {
        Self { message: error.message, argument: None, fatal: error.fatal, kind: error.kind }
    }
}

impl From<String> for CallError {
    fn from(message: String) -> Self {
        Error::from(message).into()
    }
}

impl From<&str> for CallError {
    fn from(message: &str) -> Self {
        Error::from(message).into()
    }
}

/// Arguments that have been counted, and converted to the types of their parameters.
pub(crate) struct Args<'a> {
    pub(super) values: &'a [Value],
    pub(super) host: &'a dyn Host,
}

impl Args<'_> {
    /// The argument of a parameter that is declared as a string.
    pub(super) fn str(&self, index: usize) -> &str {
        self[index].as_str().expect("the parameter is declared as a string")
    }

    /// The argument of a parameter that is declared as a number.
    pub(super) fn number(&self, index: usize) -> &Number {
        self[index].as_number().expect("the parameter is declared as a number")
    }

    /// The argument of a number parameter, which must be whole and fit 64 bits.
    pub(super) fn integer(&self, index: usize) -> CallResult<i64> {
        self.number(index)
            .to_i64()
            .ok_or_else(|| CallError::at(index, "a whole number that fits 64 bits is required"))
    }

    /// The elements of an argument that must be a list, a set or a tuple.
    pub(super) fn items(&self, index: usize) -> CallResult<&Items> {
        self[index].as_items().ok_or_else(|| self.is_not(index, "a list, set or tuple"))
    }

    /// The argument of a number parameter, which must be whole and not negative.
    pub(super) fn count(&self, index: usize) -> CallResult<usize> {
        self.integer(index)?.try_into().map_err(|_| CallError::at(index, "the number must not be negative"))
    }

    /// The elements of an argument that must be a list or a tuple. A set is refused.
    pub(super) fn sequence(&self, index: usize) -> CallResult<&Items> {
        match &self[index] {
            Value::List(items) | Value::Tuple(items) => Ok(items),
            _ => Err(self.is_not(index, "a list or tuple")),
        }
    }

    /// The elements after conversion to `want`, a list or set type.
    pub(super) fn converted_items(&self, index: usize, want: &Type) -> CallResult<Items> {
        let converted = self[index].convert(want).map_err(|error| CallError::at(index, error))?;
        converted.as_items().cloned().ok_or_else(|| self.is_not(index, "a list or set"))
    }

    /// The argument of a parameter that is declared as a list of strings, which must hold no null.
    pub(super) fn strings(&self, index: usize) -> CallResult<Vec<&str>> {
        let null_at = |position| CallError::at(index, format!("element {position} is null"));
        let items = self.items(index)?.iter().enumerate();
        items.map(|(position, item)| item.as_str().ok_or_else(|| null_at(position))).collect()
    }

    /// The entries of an argument that must be a map or an object.
    pub(super) fn fields(&self, index: usize) -> CallResult<&Fields> {
        self[index].as_fields().ok_or_else(|| self.is_not(index, "a map or object"))
    }

    /// The error for an argument that is not of the `wanted` kind, such as "a string".
    pub(super) fn is_not(&self, index: usize, wanted: &str) -> CallError {
        CallError::at(index, self[index].is_not(wanted))
    }
}

impl Deref for Args<'_> {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        self.values
    }
}
