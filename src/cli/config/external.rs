//! `terrace config external` merges YAML for Terraform's `external` data source.

use std::path::PathBuf;
use std::process::ExitCode;

use super::SecretArgs;
use crate::base::diagnostic::Diagnostic;
use crate::base::files::read_whole;
use crate::cli::{Context, Outcome};
use crate::cloud::provider::{Input, unwritable};
use crate::language::config_merge::{Filter, split_globs};
use crate::language::value::limits::MAX_WEIGHT;

/// Answer a query from Terraform's `external` data source
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  echo '{\"project_config\": \"config/{{facts.environment}}\", \"config_path\": \"config/prod\"}' |\n    terrace config external"
)]
pub(super) struct Args {
    #[command(flatten)]
    secrets: SecretArgs,
}

/// The `query` of the data source, with the names of the config-merger provider's arguments.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Query {
    project_config: String,
    config_path: PathBuf,
    config_globs: Option<String>,
}

/// The `result` of the data source, which may hold only strings.
#[derive(serde::Serialize)]
struct Answer {
    /// The merged configuration as YAML.
    result: String,
    /// The same as JSON.
    json: String,
    /// A JSON list of the secrets that were read, if any, for a review to hide.
    #[serde(skip_serializing_if = "Option::is_none")]
    terrace_secrets: Option<String>,
}

pub(super) fn run(args: Args, cx: &Context) -> Outcome {
    let bytes = read_whole(std::io::stdin(), MAX_WEIGHT)
        .map_err(|cause| Diagnostic::io("read", "standard input", &cause))?;
    let query: Query = serde_json::from_slice(&bytes).map_err(|cause| {
        Diagnostic::error(format!("the query on standard input is not valid: {cause}")).hint(
            "it is a JSON object of strings: `project_config`, `config_path` and perhaps `config_globs`",
        )
    })?;
    let globs = query.config_globs.as_deref().map(split_globs).unwrap_or_default();
    let input = Input::from_layout(&cx.working_dir, &query.project_config, &query.config_path, &globs)?;
    let (result, secrets) = input.reading_secrets(args.secrets.allow_secrets, |merged, setting| {
        merged.evaluate(setting, &Filter::default())
    });
    let result = result?;
    cx.print_json(&Answer {
        result: result.to_yaml().map_err(unwritable)?,
        json: result.to_json().map_err(unwritable)?,
        terrace_secrets: (!secrets.is_empty()).then(|| serde_json::Value::from(secrets).to_string()),
    })?;
    Ok(ExitCode::SUCCESS)
}
