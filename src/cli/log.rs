//! Writes warnings and errors, in the form that the `--log-*` flags choose.

use std::io::Write;
use std::sync::OnceLock;

use crate::base::diagnostic::{Diagnostic, Severity, printable, printable_json};

#[derive(clap::Args, Clone, Copy, Default)]
pub(super) struct LogArgs {
    /// Show warnings, unless this is `error`, `fatal` or `disabled`
    #[arg(long, global = true, env = "TM_ARG_LOG_LEVEL", default_value = "warn", value_name = "LEVEL")]
    log_level: Level,
    /// Show warnings and errors with their source, on one line, or as a line of JSON
    #[arg(long, global = true, env = "TM_ARG_LOG_FMT", default_value = "console", value_name = "FORMAT")]
    log_fmt: Format,
    /// Where warnings go
    #[arg(
        long,
        global = true,
        env = "TM_ARG_LOG_DESTINATION",
        default_value = "stderr",
        value_name = "STREAM"
    )]
    log_destination: Destination,
}

#[derive(clap::ValueEnum, Clone, Copy, Default, PartialEq, PartialOrd)]
enum Level {
    Trace,
    Debug,
    Info,
    #[default]
    Warn,
    Error,
    Fatal,
    Disabled,
}

#[derive(clap::ValueEnum, Clone, Copy, Default)]
enum Format {
    #[default]
    Console,
    Text,
    Json,
}

#[derive(clap::ValueEnum, Clone, Copy, Default, PartialEq)]
enum Destination {
    #[default]
    Stderr,
    Stdout,
}

static SETTINGS: OnceLock<LogArgs> = OnceLock::new();

impl LogArgs {
    /// Makes these the settings of the whole process. Only the first call counts.
    pub fn install(self) {
        _ = SETTINGS.set(self);
    }
}

/// `diagnostic` on one line, with everything but its source text.
fn one_line(diagnostic: &Diagnostic) -> String {
    let mut parts = vec![diagnostic.to_string()];
    parts.extend(diagnostic.notes.iter().cloned());
    parts.extend(diagnostic.stacks.iter().map(|stack| format!("in stack {stack}")));
    parts.extend(diagnostic.hint.iter().map(|hint| format!("hint: {hint}")));
    printable(&parts.join("; ").replace(['\r', '\n'], " ")).into_owned()
}

/// Writes `diagnostic` unless the level hides it, and returns whether it did. An error always goes to standard error.
pub(super) fn write(diagnostic: &Diagnostic) -> bool {
    let settings = SETTINGS.get().copied().unwrap_or_default();
    let is_warning = diagnostic.severity == Severity::Warning;
    if is_warning && settings.log_level > Level::Warn {
        return false;
    }
    let line = match settings.log_fmt {
        Format::Console => diagnostic.render_styled(),
        Format::Text => format!("{}: {}", if is_warning { "warning" } else { "error" }, one_line(diagnostic)),
        Format::Json => printable_json(serde_json::to_string(diagnostic).unwrap_or_default()),
    } + "\n";
    _ = match settings.log_destination {
        Destination::Stdout if is_warning => anstream::stdout().write_all(line.as_bytes()),
        _ => anstream::stderr().write_all(line.as_bytes()),
    };
    true
}
