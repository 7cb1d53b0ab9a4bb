use std::fmt;

/// Why an operation on values failed. The caller knows the place, and attaches it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Error {
    pub(crate) message: String,
    /// Set where Terramate would have gone on, as past one of our limits. `tm_try` and `tm_can`
    /// must pass such an error up: falling back would silently give another value than Terramate's.
    pub(crate) fatal: bool,
}

impl Error {
    pub(crate) fn limit(message: impl Into<String>) -> Self {
        Self { message: message.into(), fatal: true }
    }

    /// Says where inside a larger value or operation the error arose.
    pub(crate) fn within(self, place: impl fmt::Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }
}

impl From<String> for Error {
    fn from(message: String) -> Self {
        Self { message, fatal: false }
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
