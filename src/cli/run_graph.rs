//! `terrace experimental run-graph` prints the order of stacks for Graphviz, as Terramate does.

use std::path::PathBuf;
use std::process::ExitCode;

use super::{Context, Outcome};
use crate::analysis::deployments::{Deployments, EnvMode};
use crate::analysis::select::Selection;
use crate::base::diagnostic::Diagnostic;
use crate::codegen::project::Stack;

/// Print `after`, `before` and dependencies as a Graphviz graph
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  terrace experimental run-graph --label stack.dir | dot -Tsvg > order.svg"
)]
pub(super) struct Args {
    /// Write to this file
    #[arg(short, long, value_name = "FILE", value_parser = super::flags::path())]
    outfile: Option<PathBuf>,
    /// What to call each stack
    #[arg(short, long, default_value = "stack.name", value_parser = ["stack.name", "stack.dir"])]
    label: String,
}

pub(super) fn run(args: Args, cx: &Context) -> Outcome {
    let project = cx.project()?;
    project.duplicate_ids().or_ok(())?;
    let all = Deployments::new(project, EnvMode::Unknown)?;
    let here = cx.current_dir(project.root())?;
    let chosen = all.ids().filter(|&id| all[id].stack.dir.is_within(&here)).collect();
    let selection = Selection::new(all, chosen);
    let label: fn(&Stack) -> &str =
        if args.label == "stack.dir" { |stack| stack.dir.as_str() } else { |stack| &stack.name };
    let graph = selection.graph()?;
    let text = graph.to_dot(label);
    cx.report(graph.warnings);
    match args.outfile.filter(|file| !file.as_os_str().is_empty()) {
        Some(file) => std::fs::write(cx.working_dir.join(&file), text)
            .map_err(|cause| Diagnostic::io("write", file.display(), &cause))?,
        None => cx.print(text)?,
    }
    Ok(ExitCode::SUCCESS)
}
