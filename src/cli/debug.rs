//! `terrace debug show` prints what stacks see, in Terramate's formats.

use std::fmt::Write;
use std::process::ExitCode;

use rayon::prelude::*;
use unicode_segmentation::UnicodeSegmentation;

use super::cloud::StatusFilters;
use super::{Context, Outcome, selection};
use crate::analysis::deployments::Deployment;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::base::path::ProjectPath;
use crate::codegen::generate::render_stack;
use crate::codegen::globals::Globals;
use crate::codegen::project::Stack;
use crate::deploy::run::TaskBuilder;
use crate::language::syntax::{self, Printer, go_quote};
use crate::language::value::Value;

/// Show what stacks see
#[derive(clap::Args)]
#[command(after_help = "Example:\n  terrace debug show globals")]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show details of the selected stacks
    #[command(subcommand, after_help = "Example:\n  terrace debug show metadata")]
    Show(Topic),
}

#[derive(clap::Subcommand)]
enum Topic {
    /// Show each stack's globals
    #[command(after_help = "Example:\n  terrace -C stacks/aws debug show globals")]
    Globals(StatusFilters),
    /// Show each stack's `terramate.stack` values
    #[command(after_help = "Example:\n  terrace debug show metadata --tags dns")]
    Metadata(StatusFilters),
    /// Show the block that each generated file comes from
    #[command(after_help = "Example:\n  terrace debug show generate-origins --changed")]
    GenerateOrigins(StatusFilters),
    /// Show the variables that `run` sets in each stack
    #[command(after_help = "Example:\n  terrace debug show runtime-env")]
    RuntimeEnv(StatusFilters),
}

pub(super) fn run(Args { command: Command::Show(topic) }: Args, cx: &Context) -> Outcome {
    let (Topic::Globals(status)
    | Topic::Metadata(status)
    | Topic::GenerateOrigins(status)
    | Topic::RuntimeEnv(status)) = &topic;
    status.refuse()?;
    let project = cx.project()?;
    let stacks = selection::select(cx, project)?;
    let task_builder = TaskBuilder::new(project, None);
    let globals = task_builder.globals();
    let describe = |stack: &&Stack| match topic {
        Topic::Globals(_) => globals_of(stack, globals),
        Topic::Metadata(_) => Ok(metadata_of(stack)),
        Topic::GenerateOrigins(_) => origins_of(stack, globals),
        Topic::RuntimeEnv(_) => environment_of(stack, &task_builder),
    };
    let descriptions: Vec<_> = stacks.par_iter().map(describe).collect();
    if matches!(topic, Topic::Metadata(_)) && !stacks.is_empty() {
        cx.print("Available metadata:\n")?;
    }
    let mut errors = Diagnostics::default();
    cx.print(
        descriptions.into_iter().filter_map(|description| errors.keep(description)).collect::<String>(),
    )?;
    if matches!(topic, Topic::GenerateOrigins(_)) {
        // As in Terramate, a stack that cannot be generated does not fail this listing.
        cx.report(std::mem::take(&mut errors));
    }
    errors.or_ok(ExitCode::SUCCESS)
}

/// The stack's globals as formatted HCL under a heading, or nothing if it has none.
fn globals_of(stack: &Stack, globals: &Globals) -> Result<String, Diagnostics> {
    let scope = globals.for_stack(stack)?;
    let mut text = String::new();
    for (name, value) in scope.global.as_fields().into_iter().flat_map(|fields| fields.iter()) {
        text.extend([name, " = "]);
        Printer::new(&mut text).value(value).map_err(|cause| Diagnostic::from(cause).in_stack(&stack.dir))?;
        text.push('\n');
    }
    let mut shown = if text.is_empty() { String::new() } else { heading(stack) };
    for line in syntax::format(&text).unwrap_or(text).lines() {
        _ = writeln!(shown, "\t{line}");
    }
    Ok(shown)
}

/// The variables that `run` sets in `stack`, under a heading.
fn environment_of(stack: &Stack, task_builder: &TaskBuilder) -> Result<String, Diagnostics> {
    let runs = task_builder.build(&[Deployment::plain(stack)], |_, _| Ok(Vec::new()))?;
    let lines = runs.iter().flat_map(|run| &run.env).map(|(name, value)| format!("\t{name}={value}\n"));
    Ok(std::iter::once(heading(stack)).chain(lines).collect())
}

fn heading(stack: &Stack) -> String {
    format!("\nstack {}:\n", go_quote(stack.dir.as_str()))
}

/// The stack's `terramate.stack` values, under a heading.
fn metadata_of(stack: &Stack) -> String {
    let dir = &stack.dir;
    let mut text = heading(stack);
    let mut line = |name: &str, value: String| _ = writeln!(text, "\tterramate.stack.{name}={value}");
    if let Some(id) = stack.id() {
        line("id", go_quote(id));
    }
    line("name", go_quote(&stack.name));
    line("description", go_quote(&stack.description));
    line("tags", Value::string_list(&stack.tags).to_json().unwrap_or_default());
    for (name, references) in [
        ("before", &stack.before),
        ("after", &stack.after),
        ("wants", &stack.wants),
        ("wanted_by", &stack.wanted_by),
    ] {
        let entries = Value::string_list(references.iter().map(|reference| &reference.text));
        line(name, entries.to_json().unwrap_or_default());
    }
    line("path.absolute", go_quote(dir.as_str()));
    line("path.basename", go_quote(if dir.is_root() { "/" } else { dir.name() }));
    line("path.relative", go_quote(dir.relative()));
    line("path.to_root", go_quote(&ProjectPath::root().relative_to(dir)));
    text
}

/// A line for each generated file of `stack`, with the range of the block that it comes from.
fn origins_of(stack: &Stack, globals: &Globals) -> Result<String, Diagnostics> {
    let rendered = render_stack(globals.project(), stack, &globals.for_stack(stack)?);
    let bundles = &globals.project().bundles;
    // Terramate leaves out the files of a bundle's components.
    let from_bundles =
        bundles.components(stack).iter().filter(|component| component.instance(bundles).is_some());
    let written = rendered.files.iter().filter(|file| {
        file.content.is_some() && !from_bundles.clone().any(|component| component.writes(file.label))
    });
    // Terramate lists the files of sharing backends last, and knows their origin only if they have an input.
    let (templates, shared): (Vec<_>, Vec<_>) = written.partition(|file| file.template.is_some());
    let lines = templates.into_iter().chain(shared).map(|file| {
        let range_of =
            if file.origin.source().name.ends_with(".tmgen") { RangeOf::WholeFile } else { RangeOf::Block };
        let origin = if file.template.is_none() && file.origin.text().starts_with("output") {
            ":0,0-0".to_owned()
        } else {
            terramate_range(file.origin, range_of)
        };
        format!("{} origin: {origin}\n", stack.dir.resolve_clamped(&file.label.text))
    });
    rendered.errors.clone().or_ok(lines.collect())
}

/// What a range covers. For a whole file, Terramate counts the last column from zero.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RangeOf {
    Block,
    WholeFile,
}

/// `span` as Terramate writes a range: `/file:line,column-line,column`, with the second line only if it differs.
pub(super) fn terramate_range(span: &Span, range_of: RangeOf) -> String {
    let source = span.source();
    let position = |offset: usize| {
        let before = source.text[..offset].trim_start_matches('\u{feff}');
        let line = before.matches('\n').count() + 1;
        let column = before.rsplit('\n').next().unwrap_or("").graphemes(true).count() + 1;
        (line, column)
    };
    let (line, column) = position(span.range().start);
    let (end_line, end_column) = position(span.range().end);
    let end_line = if end_line == line { String::new() } else { format!("{end_line},") };
    format!(
        "/{}:{line},{column}-{end_line}{}",
        source.name,
        end_column - usize::from(range_of == RangeOf::WholeFile)
    )
}
