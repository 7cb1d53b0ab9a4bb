//! `terrace explain` shows where a global's value or a generated file comes from.

mod text;

use std::process::ExitCode;

use super::r#move::locate;
use super::{Context, Outcome, eval, selection};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::codegen::explain::{Explainer, by_value, explain_file, name_of};
use crate::codegen::globals::Globals;
use crate::codegen::project::{Directory, Project};
use crate::language::syntax::{Name, Step};

/// Show where a global's value, or a generated file, comes from
#[derive(clap::Args)]
#[command(after_help = "Examples:
  terrace explain global.region_name --stack eu-west-1/dns
  terrace explain global.providers.aws.version --all-stacks
  terrace explain eu-west-1/dns/backend.tf")]
pub(super) struct Args {
    /// `global.NAME`, or a generated file
    #[arg(value_name = "GLOBAL|FILE")]
    subject: String,
    /// The stack to look from [default: the working directory]
    #[arg(long, value_name = "DIR")]
    stack: Option<String>,
    /// Group the selected stacks by their value of the global
    #[arg(long, conflicts_with = "stack")]
    all_stacks: bool,
    /// The form of the answer
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

pub(super) fn run(args: Args, cx: &Context) -> Outcome {
    let project = cx.project()?;
    let directory = match &args.stack {
        Some(dir) => {
            let path = locate(dir, project, cx)?;
            let unknown = || Diagnostic::error(format!("{path} is not a directory of the project"));
            project.directory(path.as_str()).ok_or_else(unknown)?
        }
        None => cx.current_directory(project)?,
    };
    let globals = Globals::new(project);
    let is_json = args.format == Format::Json;
    match (global_path(&args.subject, project, directory)?, args.all_stacks) {
        (Some(path), true) => {
            let groups = by_value(&globals, &path, &selection::select(cx, project)?)?;
            if is_json { cx.print_json(&groups) } else { cx.print(text::groups(&name_of(&path), &groups)) }?;
        }
        (Some(path), false) => {
            let story = Explainer::new(&globals, directory).explain_global(&path)?;
            if is_json { cx.print_json(&story) } else { cx.print(text::global(&story, &directory.path)) }?;
        }
        (None, true) => {
            return Err(Diagnostic::error("`--all-stacks` is for a global, not for a file").into());
        }
        (None, false) => {
            let path = match &args.stack {
                Some(_) => directory.path.resolve_clamped(&args.subject),
                None => locate(&args.subject, project, cx)?,
            };
            let story = explain_file(&globals, &path)?;
            if is_json { cx.print_json(&story) } else { cx.print(text::file(&story)) }?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// The names after `global`, unless `subject` is a file such as `global.tf`.
fn global_path(subject: &str, project: &Project, here: &Directory) -> Result<Option<Vec<Name>>> {
    let is_file = project.files().kind(&here.path.resolve_clamped(subject)).is_ok();
    if is_file || !(subject.starts_with("global.") || subject.starts_with("global[")) {
        return Ok(None);
    }
    let expr = eval::parse(subject)?;
    let names = expr
        .as_reference()
        .and_then(|(_, steps)| steps.iter().map(|step| Step::name(step).cloned()).collect());
    let not_a_name = || {
        let error = Diagnostic::error("expected the name of a global, such as `global.a.b`").at(&expr.span);
        error.hint("`terrace experimental eval` takes any expression")
    };
    names.map(Some).ok_or_else(not_a_name)
}
