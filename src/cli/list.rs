//! `terrace list`

use std::process::ExitCode;

use super::{Context, Outcome, selection};

/// List stacks
#[derive(clap::Args)]
pub(super) struct Args {}

pub(super) fn run(_args: Args, cx: &Context) -> Outcome {
    let project = cx.project()?;
    let here = cx.current_dir(project.root())?;
    cx.print(
        selection::select(cx, project)?
            .iter()
            .map(|stack| stack.dir.relative_to(&here) + "\n")
            .collect::<String>(),
    )?;
    Ok(ExitCode::SUCCESS)
}
