//! Evaluates layered YAML from this machine's disk, with its secrets: for the `config` commands, and for Terraform as
//! the config-merger provider.

mod input;
pub(crate) mod mirror;
#[cfg(all(feature = "provider", unix))]
mod plugin;
mod secrets;

#[cfg(all(feature = "kubernetes", unix))]
pub(crate) use input::PROJECT_VARIABLE;
pub(crate) use input::{Input, unwritable};
#[cfg(all(feature = "provider", unix))]
pub(crate) use plugin::serve;

use crate::base::diagnostic::{Diagnostic, Result};

const NAME: &str = "config-merger";
/// The start of the name under which Terraform starts the provider.
pub(crate) const PROGRAM: &str = "terraform-provider-config-merger";

/// Fails, with the reason, if this build cannot be the provider.
fn check_available() -> Result<()> {
    if cfg!(not(unix)) {
        return Err(Diagnostic::error(format!("terrace cannot be the {NAME} provider on Windows"))
            .note("it would have to listen on a port, which other users of the machine can reach")
            .hint("use `terrace config external`, or run it in WSL"));
    }
    if cfg!(not(feature = "provider")) {
        return Err(Diagnostic::error(format!("this build of terrace cannot be the {NAME} provider"))
            .hint("build it with the feature `provider`, or use `terrace config external`"));
    }
    Ok(())
}

/// Stands in for the plugin in a build that lacks it, and always fails.
#[cfg(not(all(feature = "provider", unix)))]
pub(crate) fn serve(_stack_bytes: usize, _announce: impl FnOnce(&str)) -> Result<()> {
    check_available()
}
