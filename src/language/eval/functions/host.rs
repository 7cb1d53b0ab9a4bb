//! Defines the trait through which functions use anything but their arguments.

use std::path::Path;

use crate::language::eval::World;
use crate::language::value::{Error, Fields, Value};

/// The services that the evaluator offers to a function. Paths are absolute paths on this machine, even if the project
/// is read from a commit.
pub(crate) trait Host {
    /// The directory that relative paths start from.
    fn base_dir(&self) -> &Path;

    /// The project's files and settings. Fails where functions cannot be called.
    fn world(&self) -> Result<&dyn World, Error>;

    /// Counts work that the sizes of the arguments and the result do not show.
    fn spend(&self, steps: u64) -> Result<(), Error>;

    /// Evaluates `text` as a template that sees only `variables`. `name` is for messages.
    fn render_template(&self, name: &str, text: &str, variables: &Fields) -> Result<Value, Error>;

    /// Fails unless `text` is one well-formed expression.
    fn check_expression(&self, text: &str) -> Result<(), Error>;

    /// Evaluates `text` as a file of attributes, with no variables or functions, into an object.
    fn decode_attributes(&self, text: &str) -> Result<Value, Error>;

    /// Asks for a module to be vendored, and returns the relative path that it will have.
    fn vendor(&self, source: &str) -> Result<String, Error>;
}
