//! `terrace review` shows a stored review in one of four formats.

use std::path::PathBuf;
use std::process::ExitCode;

use super::absolute_paths;
use crate::cli::{Context, Outcome};
use crate::deploy::review::{Review, render};

/// Show the plans of one or several shards as one review
#[derive(clap::Args)]
#[command(after_help = "Example:\n  terrace review plans --format markdown")]
pub(in crate::cli) struct Args {
    /// What `plan --out` has written, or a directory of those
    #[arg(required = true, value_name = "DIR")]
    dirs: Vec<PathBuf>,
    /// How to show it
    #[arg(long, default_value = "text")]
    format: Format,
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum Format {
    Text,
    /// Fits one comment on a pull request
    Markdown,
    Json,
    /// One page that needs nothing else
    Html,
}

pub(in crate::cli) fn run(args: Args, cx: &Context) -> Outcome {
    let review = Review::read(&absolute_paths(cx, &args.dirs))?;
    match args.format {
        Format::Text => cx.print_styled(&render::styled_text(&review)),
        Format::Markdown => cx.print_exact(render::markdown(&review)),
        Format::Json => cx.print_json(&render::json(&review)),
        Format::Html => cx.print_exact(render::html(&review)),
    }?;
    Ok(ExitCode::SUCCESS)
}
