//! Writes `docs/cli.md` from the definitions of the commands. `UPDATE_DOCS=1 cargo test` rewrites it.

use clap::{Arg, Command, CommandFactory};

use super::Cli;

/// Each command that `--help` lists, outer ones first, with its full name.
pub(super) fn commands() -> Vec<(String, Command)> {
    let mut pending = vec![("terrace".to_owned(), Cli::command())];
    let mut all = Vec::new();
    while let Some((name, command)) = pending.pop() {
        let inner: Vec<_> = command.get_subcommands().filter(|inner| !inner.is_hide_set()).collect();
        pending.extend(
            inner.into_iter().rev().map(|inner| (format!("{name} {}", inner.get_name()), inner.clone())),
        );
        all.push((name, command));
    }
    all
}

/// The example lines at the end of the help of `command`, without their indent.
fn examples(command: &Command) -> Option<String> {
    let help = command.get_after_help()?.to_string();
    let (_, lines) = help[help.find("Example")?..].split_once('\n')?;
    Some(lines.lines().map(|line| line.strip_prefix("  ").unwrap_or(line).to_owned() + "\n").collect())
}

/// The row for `argument` in a command's table.
fn row(argument: &Arg) -> String {
    let value = match argument.get_value_names() {
        Some([name, ..]) => name.to_string(),
        _ => argument.get_id().as_str().to_uppercase(),
    };
    let takes_value = argument.get_action().takes_values();
    let names = argument
        .get_short()
        .map(|short| format!("-{short}"))
        .into_iter()
        .chain(argument.get_long().map(|long| format!("--{long}")));
    let usage =
        [names.collect::<Vec<_>>().join(", "), if takes_value { value } else { String::new() }].join(" ");
    let mut help = argument.get_help().map(ToString::to_string).unwrap_or_default();
    let choices: Vec<_> = argument
        .get_possible_values()
        .iter()
        .filter(|choice| !choice.is_hide_set())
        .map(|choice| format!("`{}`", choice.get_name()))
        .collect();
    if takes_value && !choices.is_empty() {
        help += &format!(" ({})", choices.join(", "));
    }
    if takes_value && let [default] = argument.get_default_values() {
        help += &format!(" [default: {}]", default.display());
    }
    if let Some(variable) = argument.get_env() {
        help += &format!(" [`{}`]", variable.display());
    }
    format!("| `{}` | {} |\n", usage.trim(), help.replace('|', "\\|").replace('\n', " "))
}

/// The part of the page for `command`, whose full name is `name`.
fn section(name: &str, command: &Command) -> String {
    let about = command.get_long_about().or(command.get_about()).map(ToString::to_string).unwrap_or_default();
    let example = examples(command).map(|lines| format!("\n```sh\n{lines}```\n")).unwrap_or_default();
    let rows: String = command.get_arguments().filter(|argument| !argument.is_hide_set()).map(row).collect();
    let table = if rows.is_empty() { rows } else { format!("\n| Argument | Meaning |\n|---|---|\n{rows}") };
    format!("\n## {name}\n\n{about}\n{example}{table}")
}

#[test]
fn the_definitions_are_consistent() {
    Cli::command().debug_assert();
}

#[test]
fn every_command_has_a_description_and_an_example() {
    let lacking = commands()
        .into_iter()
        .filter(|(_, command)| command.get_about().is_none() || examples(command).is_none());
    assert_eq!(lacking.map(|(name, _)| name).collect::<Vec<_>>(), Vec::<String>::new());
}

#[test]
#[cfg_attr(not(feature = "kubernetes"), ignore = "the reference describes the default features")]
fn the_reference_is_current() {
    const INTRODUCTION: &str = "# Commands\n\n\
        The arguments of `terrace` itself work with every command. Bad usage exits with 1.\n";
    let page = commands()
        .iter()
        .fold(INTRODUCTION.to_owned(), |page, (name, command)| page + &section(name, command));
    crate::tests::assert_page_is_current("cli.md", &page);
}
