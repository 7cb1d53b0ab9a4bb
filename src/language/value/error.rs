//! The error type of operations on values.

use std::fmt;

use crate::base::diagnostic::DiagnosticKind;

/// The reason why an operation on values failed. It has no span: the caller knows that, and attaches it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Error {
    pub(crate) message: String,
    /// Whether `tm_try` and `tm_can` must pass the error up. It is set where Terramate would have gone on, as past one
    /// of terrace's limits: falling back would silently give another value than Terramate's.
    pub(crate) fatal: bool,
    /// The kind of the diagnostic that this error becomes.
    pub(crate) kind: DiagnosticKind,
}

impl Error {
    /// A fatal error, for passing one of terrace's limits.
    pub(crate) fn limit(message: impl Into<String>) -> Self {
        Self { fatal: true, ..Self::from(message.into()) }
    }

    /// Puts `context` in front of the message, to say where in a larger value or operation the error arose.
    pub(crate) fn within(self, context: impl fmt::Display) -> Self {
        Self { message: format!("{context}: {}", self.message), ..self }
    }
}

impl From<String> for Error {
    fn from(message: String) -> Self {
        Self { message, fatal: false, kind: DiagnosticKind::Other }
    }
}

impl From<&str> for Error {
    fn from(message: &str) -> Self {
        message.to_owned().into()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
