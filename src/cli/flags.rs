//! Parses the command line, also where Terramate writes a flag in a way that clap does not accept.

use std::ffi::{OsStr, OsString};
use std::path::{self, Path, PathBuf};
use std::time::Duration;

use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, ArgAction, CommandFactory, FromArgMatches};

use super::frequent::Frequent;
use super::{Cli, help};

/// Parses the value that an environment variable gives a switch.
pub(super) fn switch(text: &str) -> Result<bool, String> {
    match &*text.to_ascii_lowercase() {
        "true" | "1" | "yes" => Ok(true),
        "false" | "0" | "no" | "" => Ok(false),
        _ => Err("use `true` or `false`".to_owned()),
    }
}

/// Parses a number. An empty text is zero.
pub(super) fn count(text: &str) -> Result<usize, std::num::ParseIntError> {
    if text.is_empty() { Ok(0) } else { text.parse() }
}

/// Parses a time such as `90s`, `1h30m` or `7d`. A number with no unit is seconds.
pub(super) fn duration(text: &str) -> Result<Duration, String> {
    // Any clock can add this much.
    const LONGEST: Duration = Duration::from_hours(u32::MAX as u64);
    let unit = if text.ends_with(|c: char| c.is_ascii_digit()) { "s" } else { "" };
    let time = humantime::parse_duration(&format!("{text}{unit}")).ok().filter(|time| *time <= LONGEST);
    time.ok_or_else(|| "write a time such as 90s, 1h30m or 7d".into())
}

/// A parser for a path, which unlike clap's accepts an empty one.
pub(super) fn path() -> impl TypedValueParser<Value = PathBuf> {
    OsStringValueParser::new().map(PathBuf::from)
}

/// Parses a whole command line, with the program's name.
///
/// The small parser of the frequent commands is tried first. If the full one then refuses a spelling that Terramate
/// accepts, such as `--quiet=true`, that word is rewritten and the line is parsed again.
pub(super) fn parse(mut arguments: Vec<OsString>) -> Result<Cli, clap::Error> {
    let matches = without_variables(Frequent::command(), &[]).try_get_matches_from(&arguments);
    if let Ok((frequent, matches)) =
        matches.and_then(|matches| Ok((Frequent::from_arg_matches(&matches)?, matches)))
    {
        return Ok(with_all_tags(frequent.into(), &matches, &arguments));
    }
    let mut turned_off = Vec::new();
    loop {
        match without_variables(Cli::command(), &turned_off).try_get_matches_from(&arguments) {
            Ok(matches) => return Ok(with_all_tags(Cli::from_arg_matches(&matches)?, &matches, &arguments)),
            Err(error) if is_help(&error) => {
                let command = help::with_screens(without_variables(Cli::command(), &turned_off));
                return Err(command.try_get_matches_from(&arguments).err().unwrap_or(error));
            }
            Err(error) if error.kind() == ErrorKind::UnknownArgument => {
                spell_out_switch(&mut arguments, &error).ok_or(error)?
            }
            Err(error) => drop_switch_value(&mut arguments, &mut turned_off, &error).ok_or(error)?,
        }
    }
}

fn is_help(error: &clap::Error) -> bool {
    matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand)
}

/// `command` without the environment variables of the flags that are `turned_off`, and without those that are empty.
///
/// CI sets a variable to nothing where it means to leave it out.
fn without_variables(command: clap::Command, turned_off: &[String]) -> clap::Command {
    let is_empty = |name: &OsStr| std::env::var_os(name).is_some_and(|value| value.is_empty());
    let is_off = |flag: &Arg| turned_off.iter().any(|name| flag.get_long() == Some(name));
    command
        .mut_args(
            |flag| if flag.get_env().is_some_and(is_empty) || is_off(&flag) { flag.env(None) } else { flag },
        )
        .mut_subcommands(|command| without_variables(command, turned_off))
}

/// The flag called `name` that takes no value, in `command` or any of its subcommands.
fn find_switch<'c>(command: &'c clap::Command, name: &str) -> Option<&'c Arg> {
    let is_switch = |flag: &&Arg| flag.get_long() == Some(name) && !flag.get_action().takes_values();
    let own = command.get_arguments().find(is_switch);
    own.or_else(|| command.get_subcommands().find_map(|command| find_switch(command, name)))
}

/// Rewrites `-v=3`, which clap takes for the flags `-v` and `-=`, as `--verbose=3`.
fn spell_out_switch(arguments: &mut [OsString], error: &clap::Error) -> Option<()> {
    if error.get(ContextKind::InvalidArg)?.to_string() != "-=" {
        return None;
    }
    let command = Cli::command();
    let spelt_out = |word: &str| {
        let (short, value) = word.strip_prefix('-')?.split_once('=')?;
        let mut switches = command.get_arguments().filter(|flag| !flag.get_action().takes_values());
        let flag = switches.find(|flag| flag.get_short().is_some_and(|it| short.chars().eq([it])))?;
        Some(format!("--{}={value}", flag.get_long()?))
    };
    let (word, long) =
        arguments.iter_mut().find_map(|word| spelt_out(word.to_str()?).map(|long| (word, long)))?;
    *word = long.into();
    Some(())
}

/// Rewrites the `--flag=true`, `--flag=false` or `--verbose=2` that `error` is about, if it is about one.
fn drop_switch_value(
    arguments: &mut Vec<OsString>,
    turned_off: &mut Vec<String>,
    error: &clap::Error,
) -> Option<()> {
    if error.kind() != ErrorKind::TooManyValues {
        return None;
    }
    let name = error.get(ContextKind::InvalidArg)?.to_string().trim_matches(['-', '.']).to_owned();
    let value = error.get(ContextKind::InvalidValue)?.to_string();
    let command = Cli::command();
    let flag = find_switch(&command, &name)?;
    let names = flag.get_all_aliases().into_iter().flatten().chain([&*name]);
    let spellings: Vec<_> =
        names.map(|name| format!("--{name}")).chain(flag.get_short().map(|it| format!("-{it}"))).collect();
    let position =
        arguments.iter().position(|word| spellings.iter().any(|it| *word == *format!("{it}={value}")))?;
    let times = match (flag.get_action(), value.parse::<u8>()) {
        (ArgAction::Count, Ok(times)) => times,
        _ => switch(&value).ok()?.into(),
    };
    let later = arguments.split_off(position).into_iter().skip(1);
    // The last word on a flag counts.
    arguments.retain(|word| !spellings.iter().any(|it| word == &**it));
    arguments.extend(std::iter::repeat_n(format!("--{name}").into(), times.into()).chain(later));
    turned_off.push(name);
    Some(())
}

/// `cli` with every tag filter in `arguments`. clap forgets those before a command's name if there are more after it.
fn with_all_tags(mut cli: Cli, matches: &clap::ArgMatches, arguments: &[OsString]) -> Cli {
    let innermost =
        std::iter::successors(Some(matches), |outer| Some(outer.subcommand()?.1)).last().unwrap_or(matches);
    // The words of a command that is to be run are its own, also where no `--` comes before them.
    let foreign = innermost.try_get_raw("command").ok().flatten().map_or(0, |words| words.len());
    let own =
        arguments[..arguments.len().saturating_sub(foreign)].iter().filter_map(|argument| argument.to_str());
    let mut words = own.take_while(|word| *word != "--");
    let mut tags = Vec::new();
    let mut no_tags = Vec::new();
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
    for (written, kept) in [(tags, &mut cli.global.tags), (no_tags, &mut cli.global.no_tags)] {
        if !written.is_empty() {
            *kept = written.into_iter().map(str::to_owned).collect();
        }
    }
    cli
}

/// The program to start for `name`. A bare name stays, for `PATH`. A path is joined to `base`, since Terraform runs in
/// another directory.
pub(super) fn program(name: &str, base: &Path) -> PathBuf {
    if name.contains(path::is_separator) { base.join(name) } else { name.into() }
}

#[cfg(test)]
mod tests {
    #[test]
    fn durations_add_up_their_parts() {
        let seconds =
            ["1h30m", "45", "0s", "1m30", "1d"].map(|text| super::duration(text).unwrap().as_secs());
        assert_eq!(seconds, [5400, 45, 0, 90, 86400]);
        for bad in ["", "m", "-1s", "99999999999h"] {
            assert!(super::duration(bad).is_err(), "{bad}");
        }
    }
}
