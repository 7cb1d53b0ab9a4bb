//! What every command shares: the global flags, the working directory and the two output streams.

use std::io::Write;
use std::path::PathBuf;

use crate::diagnostic::{Diagnostic, Diagnostics};

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub(super) struct GlobalArgs {
    /// Work as if started in this directory
    #[arg(short = 'C', long, global = true, env = "TM_ARG_CHDIR", value_name = "DIR")]
    pub chdir: Option<PathBuf>,
    /// Print only errors and the output of commands
    #[arg(long, global = true)]
    pub quiet: bool,
    /// Print more detail
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    pub verbose: u8,
}

pub(super) struct Context {
    pub args: GlobalArgs,
    /// Absolute, with links resolved.
    pub working_dir: PathBuf,
}

impl Context {
    pub fn new(args: GlobalArgs) -> Result<Self, Diagnostics> {
        let dir = args.chdir.clone().unwrap_or_else(|| ".".into());
        let working_dir =
            dir.canonicalize().map_err(|cause| Diagnostic::io("enter", dir.display(), &cause))?;
        Ok(Self { args, working_dir })
    }

    /// Writes a result to standard output as it is. A reader that has gone away is no error.
    pub fn print(&self, text: impl AsRef<[u8]>) -> Result<(), Diagnostic> {
        let mut out = std::io::stdout().lock();
        match out.write_all(text.as_ref()).and_then(|()| out.flush()) {
            Err(cause) if cause.kind() != std::io::ErrorKind::BrokenPipe => {
                Err(Diagnostic::io("write to", "standard output", &cause))
            }
            _ => Ok(()),
        }
    }

    pub fn print_json(&self, value: &impl serde::Serialize) -> Result<(), Diagnostic> {
        let json =
            serde_json::to_string_pretty(value).map_err(|cause| Diagnostic::error(cause.to_string()))?;
        self.print(json + "\n")
    }

    /// Writes a line of progress to standard error, unless `--quiet`.
    pub fn say(&self, line: impl std::fmt::Display) {
        if !self.args.quiet {
            _ = anstream::stderr().write_all(format!("{line}\n").as_bytes());
        }
    }

    /// Shows warnings, or errors that do not end the command.
    pub fn report(&self, diagnostics: impl Into<Diagnostics>) {
        show(diagnostics.into());
    }
}

pub(super) fn show(diagnostics: Diagnostics) {
    for diagnostic in diagnostics.merged() {
        _ = anstream::stderr().write_all((diagnostic.render(true) + "\n").as_bytes());
    }
}
