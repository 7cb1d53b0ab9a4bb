//! `terrace config merge` prints merged YAML.

use std::path::PathBuf;
use std::process::ExitCode;

use super::SecretArgs;
use crate::cli::{Context, Outcome};
use crate::cloud::provider::{Input, unwritable};
use crate::language::config_merge::{Filter, Operators};

/// Print the configuration of a directory, or of files merged in order
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  terrace config merge config/prod/eu --layout 'config/{{facts.environment}}/{{facts.region}}'\n  terrace config merge --files base.yml prod.yml --prune meta"
)]
pub(super) struct Args {
    /// The most specific directory
    #[arg(required_unless_present = "files", requires = "layout")]
    path: Option<PathBuf>,
    /// The levels of the tree, such as 'config/{{facts.environment}}/{{facts.region}}'
    #[arg(long)]
    layout: Option<String>,
    /// The files to merge at each level [default: config.yaml, *.config.yaml]
    #[arg(long)]
    glob: Vec<String>,
    /// Merge these files instead; `-` is standard input
    #[arg(long, num_args = 1.., value_name = "FILE", conflicts_with_all = ["path", "layout", "glob"])]
    files: Vec<PathBuf>,
    /// Leave a key out of the result
    #[arg(long, value_name = "KEY")]
    prune: Vec<String>,
    /// Keep only this key, and run only the operators that it needs
    #[arg(long, value_name = "KEY")]
    cherry_pick: Vec<String>,
    /// Leave all operators as they are written
    #[arg(long)]
    skip_eval: bool,
    /// Carry out `inject`, and leave the other operators as they are written
    #[arg(long, conflicts_with = "skip_eval")]
    inject_only: bool,
    /// The form of the result
    #[arg(long, value_enum, default_value_t = Format::Yaml)]
    format: Format,
    #[command(flatten)]
    secrets: SecretArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Yaml,
    Json,
}

pub(super) fn run(args: Args, cx: &Context) -> Outcome {
    let input = match args.path.zip(args.layout) {
        Some((path, layout)) => Input::from_layout(&cx.working_dir, &layout, &path, &args.glob)?,
        None => Input::from_files(&cx.working_dir, &args.files)?,
    };
    let operators = match (args.skip_eval, args.inject_only) {
        (true, _) => Operators::None,
        (_, true) => Operators::Inject,
        _ => Operators::All,
    };
    let filter = Filter { prune: &args.prune, pick: &args.cherry_pick, operators };
    let result = input
        .with_context(args.secrets.allow_secrets, |merged, context| merged.evaluate(context, &filter))?;
    match args.format {
        Format::Yaml => cx.print_exact(result.to_yaml().map_err(unwritable)?)?,
        Format::Json => cx.print_json(&result)?,
    }
    Ok(ExitCode::SUCCESS)
}
