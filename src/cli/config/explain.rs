//! `terrace config explain` shows where the keys of merged YAML come from.

use std::fmt::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use super::SecretArgs;
use crate::cli::{Context, Outcome};
use crate::cloud::provider::Input;
use crate::language::config_merge::{Definition, Explanation, Node};

/// Show which file and line set a key, and what that overrode
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  terrace config explain config/prod database.size --layout 'config/{{facts.environment}}'"
)]
pub(super) struct Args {
    /// The most specific directory
    path: PathBuf,
    /// Keys such as `database.size`; a map or list stands for all in it
    #[arg(required = true, value_name = "KEY")]
    keys: Vec<String>,
    /// The levels of the tree, such as 'config/{{facts.environment}}/{{facts.region}}'
    #[arg(long)]
    layout: String,
    /// The files to merge at each level [default: config.yaml, *.config.yaml]
    #[arg(long)]
    glob: Vec<String>,
    /// The form of the answer
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    #[command(flatten)]
    secrets: SecretArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub(super) fn run(args: Args, cx: &Context) -> Outcome {
    let input = Input::from_layout(&cx.working_dir, &args.layout, &args.path, &args.glob)?;
    let explanations = input
        .with_context(args.secrets.allow_secrets, |merged, context| merged.explain(context, &args.keys))?;
    match args.format {
        Format::Text => cx.print(explanations.iter().map(describe).collect::<String>())?,
        Format::Json => cx.print_json(&explanations)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// The lines for one key: its value, and each definition that has a part in it.
fn describe(explanation: &Explanation) -> String {
    let mut text = format!("{} = {}\n", explanation.key, brief(&explanation.value));
    let roles = [
        ("through", &explanation.through[..]),
        ("set by", std::slice::from_ref(&explanation.set_by)),
        ("overrides", &explanation.overrides[..]),
    ];
    for (role, definitions) in roles {
        for Definition { file, line, value } in definitions {
            let location = file
                .as_ref()
                .zip(*line)
                .map_or("the path".to_owned(), |(file, line)| format!("{file}:{line}"));
            _ = writeln!(text, "  {role:<9} {location}  {}", brief(value));
        }
    }
    text
}

/// `value` on one line, cut short if it is long.
fn brief(value: &Node) -> String {
    const LONGEST: usize = 100;
    let text = value
        .to_json()
        .or_else(|_| value.to_yaml().map(|yaml| yaml.trim_end().replace('\n', " ")))
        .unwrap_or_default();
    match text.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}
