//! `terrace version` prints the version of terrace, or that of the Terramate which it stands in for.

use std::process::ExitCode;

use super::{Context, Outcome, program_name};
use crate::codegen::project::TERRAMATE_VERSION;

/// Print the version
///
/// Through a link named `terramate`, this is the version of Terramate that terrace stands in for.
#[derive(clap::Args, Default)]
#[command(after_help = "Example:\n  terrace version --full")]
pub(super) struct Args {
    /// Name the product, and the Terramate release that it is compatible with
    #[arg(long)]
    full: bool,
}

pub(super) fn run(args: Args, cx: &Context) -> Outcome {
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    let stands_in = program_name() == "terramate";
    cx.print(match (args.full, stands_in) {
        (true, _) => format!("terrace {VERSION} (compatible with Terramate {TERRAMATE_VERSION})\n"),
        (false, true) => format!("{TERRAMATE_VERSION}\n"),
        (false, false) => format!("{VERSION}\n"),
    })?;
    Ok(ExitCode::SUCCESS)
}
