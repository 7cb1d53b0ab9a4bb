//! `terrace graph` writes the drawing of a selection for Mermaid or Graphviz.

use std::collections::BTreeMap;
use std::process::ExitCode;

use super::selection::SelectionArgs;
use super::{Context, Outcome};
use crate::analysis::select::{Arrow, Drawing, Shape};
use crate::base::path::ProjectPath;

/// Draw the selected stacks, their order and their module calls
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  terrace graph --changed\n  terrace graph --format dot | dot -Tsvg > stacks.svg"
)]
pub(super) struct Args {
    /// The language to write the graph in
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Draw only stacks and their order
    #[arg(long)]
    no_modules: bool,
    #[command(flatten)]
    selection: SelectionArgs,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Mermaid,
    /// For Graphviz
    Dot,
}

pub(super) fn run(args: Args, cx: &Context) -> Outcome {
    let mut selector = args.selection.selector(cx)?;
    selector.criteria.by_deployment = !args.selection.deleted;
    let selection = selector.select(cx.project()?)?;
    let (mut graph, warnings) = Drawing::of_order(&selection)?;
    cx.report(warnings);
    if !args.no_modules {
        cx.report(graph.add_calls(selection.project(), &selection.stacks()));
        graph.add_instances(selection.project(), &selection.stacks());
    }
    cx.print(text(&graph, args.format))?;
    Ok(ExitCode::SUCCESS)
}

/// The whole `graph` in the language of `format`.
fn text(graph: &Drawing, format: Format) -> String {
    let numbers: BTreeMap<&Shape, usize> = graph.shapes.iter().zip(1..).collect();
    let nodes = numbers.iter().map(|(node, number)| format!("  n{number}{}\n", shape(node, format)));
    let (marked, plain): (Vec<_>, Vec<_>) = graph.arrows.iter().partition(|(.., edge)| *edge > Arrow::Calls);
    let edges = plain.into_iter().chain(marked).map(|(from, to, edge)| {
        let (arrow, attributes) = match edge {
            Arrow::RunsBefore => ("-->", ""),
            Arrow::Calls => ("-.->", " [style=dashed]"),
            Arrow::StateIsReadBy => ("-- state -->", " [label=state]"),
            Arrow::Makes => ("-. makes .->", " [label=makes, style=dashed]"),
        };
        match format {
            Format::Mermaid => format!("  n{} {arrow} n{}\n", numbers[from], numbers[to]),
            Format::Dot => format!("  n{} -> n{}{attributes};\n", numbers[from], numbers[to]),
        }
    });
    let body: String = nodes.chain(edges).collect();
    match format {
        Format::Mermaid => format!("flowchart LR\n{body}"),
        Format::Dot => format!("digraph stacks {{\n  rankdir=LR;\n{body}}}\n"),
    }
}

/// What follows a node's id in `format`: its label and its form.
fn shape(node: &Shape, format: Format) -> String {
    let name = |path: &ProjectPath| path.relative_to(&ProjectPath::root());
    let (label, [open, close], attributes) = match (node, format) {
        (Shape::Junction(_), Format::Dot) => return " [shape=point];".to_owned(),
        (Shape::Junction(_), _) => (" ".to_owned(), ["((", "))"], ""),
        (Shape::Stack(dir), _) => (name(dir), ["[", "]"], ", shape=box"),
        (Shape::Module(dir), _) => (name(dir), ["([", "])"], ""),
        (Shape::Instance(file, own), _) => {
            (format!("{own} in {}", name(file)), ["{{", "}}"], ", shape=hexagon")
        }
    };
    match format {
        Format::Mermaid => format!("{open}{}{close}", mermaid_label(&label)),
        Format::Dot => format!(" [label={}{attributes}];", dot_label(&label)),
    }
}

/// `text` as a quoted label. Mermaid reads labels as Markdown and HTML, and has its own form of entities.
fn mermaid_label(text: &str) -> String {
    let escape = |c: char| match c {
        _ if c.is_alphanumeric() || "/-_. ".contains(c) => c.to_string(),
        _ => format!("#{};", u32::from(c)),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

/// `text` as a quoted label for Graphviz.
fn dot_label(text: &str) -> String {
    format!(
        "\"{}\"",
        text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;").replace('\n', "\\n")
    )
}
