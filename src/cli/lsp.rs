//! `terrace lsp` starts the language server, also under the name `terramate-ls`.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use super::{Context, Outcome};
use crate::codegen::project::TERRAMATE_VERSION;

/// Serve an editor with the language server protocol, on standard input and output
///
/// Through a link named `terramate-ls`, this is the only command, and it takes that program's flags.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  terrace lsp")]
pub(super) struct Args {
    #[arg(long, hide = true, value_parser = ["stdio"])]
    mode: Option<String>,
    /// Added by some clients
    #[arg(long, hide = true)]
    stdio: bool,
    #[arg(long, hide = true)]
    terramate_version: bool,
}

/// The command line of `terramate-ls` as terrace's own. Any other is left as it is.
pub(super) fn translated(arguments: Vec<OsString>) -> Vec<OsString> {
    let Some((program, flags)) = arguments.split_first() else { return arguments };
    if !Path::new(program).file_stem().is_some_and(|name| name.eq_ignore_ascii_case("terramate-ls")) {
        return arguments;
    }
    // Go's flags have one dash or two.
    let flag = |word: &OsString| match word.to_str().and_then(|word| word.strip_prefix('-')) {
        Some("version" | "-version" | "version=true" | "-version=true") => "--terramate-version".into(),
        Some(name) if name.len() > 1 && !name.starts_with('-') => format!("--{name}").into(),
        _ => word.clone(),
    };
    [program.clone(), "lsp".into()].into_iter().chain(flags.iter().map(flag)).collect()
}

pub(super) fn run(args: Args, cx: &Context) -> Outcome {
    if args.terramate_version {
        cx.print(format!("{TERRAMATE_VERSION}\n"))?;
        return Ok(ExitCode::SUCCESS);
    }
    serve()
}

#[cfg(feature = "lsp")]
fn serve() -> Outcome {
    super::context::start_threads(None);
    // Each keystroke in a bundle's `source` would otherwise start a clone.
    crate::codegen::project::ModuleSource::forbid_downloads();
    let is_orderly = crate::lsp::serve(std::io::stdin(), std::io::stdout())?;
    Ok(if is_orderly { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

#[cfg(not(feature = "lsp"))]
fn serve() -> Outcome {
    let error = crate::base::diagnostic::Diagnostic::error("this build of terrace has no language server");
    Err(error.hint("build it with the feature `lsp`").into())
}
