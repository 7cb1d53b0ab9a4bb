//! Terramate's ways to write a flag, where they are not clap's.

use std::ffi::OsString;

use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, FromArgMatches};

use super::Cli;
use super::frequent::Frequent;

/// The value of a switch in a variable.
pub(super) fn switch(text: &str) -> Result<bool, String> {
    match &*text.to_ascii_lowercase() {
        "true" | "1" | "yes" => Ok(true),
        "false" | "0" | "no" | "" => Ok(false),
        _ => Err("use `true` or `false`".to_owned()),
    }
}

/// A number, for which nothing stands for zero.
pub(super) fn count(text: &str) -> Result<usize, std::num::ParseIntError> {
    if text.is_empty() { Ok(0) } else { text.parse() }
}

pub(super) fn parse(mut arguments: Vec<OsString>) -> Result<Cli, clap::Error> {
    let matches = without_empty_variables(Frequent::command()).try_get_matches_from(&arguments);
    if let Ok(frequent) = matches.and_then(|matches| Frequent::from_arg_matches(&matches)) {
        return Ok(with_earlier_tags(frequent.into(), &arguments));
    }
    loop {
        match without_empty_variables(Cli::command()).try_get_matches_from(&arguments) {
            Ok(matches) => return Ok(with_earlier_tags(Cli::from_arg_matches(&matches)?, &arguments)),
            Err(error) => drop_switch_value(&mut arguments, &error).ok_or(error)?,
        }
    }
}

/// CI sets a variable to nothing where it means to leave it out.
fn without_empty_variables(command: clap::Command) -> clap::Command {
    let is_empty = |name: &std::ffi::OsStr| std::env::var_os(name).is_some_and(|value| value.is_empty());
    command
        .mut_args(|flag| if flag.get_env().is_some_and(is_empty) { flag.env(None) } else { flag })
        .mut_subcommands(without_empty_variables)
}

/// Rewrites the `--flag=true` or `--flag=false` that `error` is about, if it is about one.
fn drop_switch_value(arguments: &mut Vec<OsString>, error: &clap::Error) -> Option<()> {
    let flag =
        error.get(ContextKind::InvalidArg).filter(|_| error.kind() == ErrorKind::TooManyValues)?.to_string();
    let (flag, value) = (flag.trim_end_matches('.'), error.get(ContextKind::InvalidValue)?.to_string());
    let place = arguments.iter().position(|argument| *argument == *format!("{flag}={value}"))?;
    match switch(&value).ok()? {
        true => arguments[place] = flag.into(),
        false => _ = arguments.remove(place),
    }
    Some(())
}

/// clap forgets the tag filters before a command's name if there are more after it.
fn with_earlier_tags(mut cli: Cli, arguments: &[OsString]) -> Cli {
    let mut words =
        arguments.iter().filter_map(|argument| argument.to_str()).take_while(|word| *word != "--");
    let (mut tags, mut no_tags) = (Vec::new(), Vec::new());
    while let Some(word) = words.next() {
        let (flag, value) = word.split_once('=').map_or((word, None), |(flag, value)| (flag, Some(value)));
        match flag {
            "--tags" => tags.extend(value.or_else(|| words.next())),
            "--no-tags" => {
                no_tags.extend(value.or_else(|| words.next()).into_iter().flat_map(|list| list.split(',')))
            }
            _ => {}
        }
    }
    // What comes after the values that clap kept belongs to the command that is run.
    for (written, kept) in [(tags, &mut cli.global.tags), (no_tags, &mut cli.global.no_tags)] {
        let forgotten = (0..written.len())
            .find(|&start| !kept.is_empty() && written[start..].iter().take(kept.len()).eq(&*kept));
        kept.extend(written[..forgotten.unwrap_or(0)].iter().map(|tag| tag.to_string()));
    }
    cli
}
