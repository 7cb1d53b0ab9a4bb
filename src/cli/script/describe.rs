//! Writes `script list` and `script info`, in Terramate's formats.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::cli::debug::{RangeOf, terramate_range};
use crate::codegen::project::{Commands, Directory, Project, Script};
use crate::deploy::run::script::{Definition, depth_first};
use crate::language::syntax::{Expr, ExprKind, Printer};

const LONGEST_NAME: usize = 128;
const LONGEST_DESCRIPTION: usize = 1000;

/// The script's labels, as they are typed on a command line.
pub(super) fn name_of(script: &Script) -> String {
    let words = script
        .labels
        .iter()
        .map(|label| if label.contains(' ') { format!("\"{label}\"") } else { label.to_string() });
    words.collect::<Vec<_>>().join(" ")
}

/// Lines for a name and a description, each behind `indent`. Only `info` cuts a long description short.
pub(super) fn captions(
    indent: &str,
    name: &Option<Expr>,
    description: &Option<Expr>,
    longest: usize,
) -> String {
    let mut lines = String::new();
    for (label, expr, longest) in [("Name", name, LONGEST_NAME), ("Description", description, longest)] {
        let Some(text) = expr.as_ref().map(code) else { continue };
        let ellipsis = if text.len() > longest { "..." } else { "" };
        _ = writeln!(lines, "{indent}{label}: {}{ellipsis}", &text[..text.floor_char_boundary(longest)]);
    }
    lines
}

/// The text of `expr`, not evaluated.
fn code(expr: &Expr) -> String {
    let mut text = String::new();
    let printed = Printer::new(&mut text).expression(expr);
    if printed.is_ok() { text } else { expr.span.text().to_owned() }
}

/// Each script that is defined above, at or below `here`, with its outermost definition and a count of the others.
pub(super) fn list(project: &Project, here: &Directory) -> String {
    let mut above: Vec<_> = project.ancestors(here).skip(1).collect();
    above.reverse();
    let mut outermost = BTreeMap::new();
    for directory in above.into_iter().chain(depth_first(project, here)) {
        for script in directory.scripts() {
            outermost
                .entry(name_of(script))
                .and_modify(|(_, _, more)| *more += 1)
                .or_insert((script, directory, 0));
        }
    }
    let entries = outermost.into_iter().map(|(name, (script, directory, more))| {
        let captions = captions("  ", &script.name, &script.description, usize::MAX);
        let more = if more > 0 { format!("    (+{more} more)\n") } else { String::new() };
        format!("{name}\n{captions}  Defined at {}\n{more}\n", directory.path)
    });
    entries.collect()
}

/// One definition of a script, with its stacks and its jobs.
pub(super) fn info(Definition { script, stacks }: &Definition) -> String {
    let mut text = format!("Definition: {}\n", terramate_range(&script.span, RangeOf::Block));
    text += &captions("", &script.name, &script.description, LONGEST_DESCRIPTION);
    text += if stacks.is_empty() { "Stacks: (none)\n" } else { "Stacks:\n" };
    text.extend(stacks.iter().map(|stack| format!("  {}\n", stack.dir)));
    text += "Jobs:\n";
    for job in &script.jobs {
        let commands = match &job.commands {
            Commands::Several(Expr { kind: ExprKind::Tuple(commands), .. }) => commands,
            Commands::Several(expr) | Commands::One(expr) => std::slice::from_ref(expr),
        };
        if let Some((first, others)) = commands.split_first() {
            text += &captions("  ", &job.name, &job.description, LONGEST_DESCRIPTION);
            _ = writeln!(text, "  * {}", code(first));
            text.extend(others.iter().map(|command| format!("    {}\n", code(command))));
        }
    }
    text + "\n"
}
