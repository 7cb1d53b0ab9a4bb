//! Lays out `-h`: one screen with the commands and flags that most people need, in groups. `--help` is clap's, and has
//! all.

use std::fmt::Write;

use clap::builder::styling::Style;
use clap::{Arg, Command};

const WIDTH: usize = 100;
const HEADING: Style = Style::new().bold().underline();
const LITERAL: Style = Style::new().bold();

/// The groups of a command with many subcommands. A subcommand that is in none is only named, under "Other".
const GROUPS: &[CommandGroup] = &[
    CommandGroup::described("terrace", "Set up", &["init", "create"]),
    CommandGroup::described("terrace", "Generate", &["generate", "fmt", "check"]),
    CommandGroup::described(
        "terrace",
        "Run and deploy",
        &["list", "run", "plan", "review", "apply", "status", "history"],
    ),
    CommandGroup::described("terrace", "Beyond stacks", &["layer", "config", "remote"]),
    CommandGroup::named("terrace", "Explore", &["explain", "graph", "debug"]),
    CommandGroup::named("terrace", "Rearrange", &["move", "clone", "trigger"]),
    CommandGroup::described(
        "terrace layer",
        "Instances",
        &["spawn", "refresh", "kill", "gc", "output", "list"],
    ),
    CommandGroup::described(
        "terrace layer",
        "The store",
        &["configure", "set-env", "unset-env", "unlock", "import"],
    ),
    CommandGroup::described("terrace remote", "Set up", &["install", "uninstall", "workspace"]),
    CommandGroup::described(
        "terrace remote",
        "Terraform",
        &["init", "plan", "apply", "destroy", "output", "state"],
    ),
    CommandGroup::described("terrace remote", "Runs", &["runs", "logs", "cancel"]),
];

const SELECTION: &str = "Selection";

/// The flags to show of a heading that has too many. Any other heading shows all but the [`RARE`] ones.
const ESSENTIAL: &[(&str, &[&str])] = &[
    (SELECTION, &["where", "deployment", "pending", "include-all-dependents"]),
    ("Kubernetes options", &["remote"]),
    ("Global options", &[]),
];

/// Global flags, which go with the other ways to select in the commands that have those.
const SELECTING: &[&str] = &["changed", "tags"];

/// The flags that only `--help` shows.
const RARE: &[&str] = &[
    "help",
    "disable-safeguards",
    "eval",
    "report",
    "resume",
    "mock-on-fail",
    "enable-sharing",
    "skip-dependents",
    "reconcile-timeout",
];

/// Some subcommands of `parent`, which `-h` shows together under `title`.
struct CommandGroup {
    parent: &'static str,
    title: &'static str,
    commands: &'static [&'static str],
    /// Whether each command gets a line with its description.
    is_described: bool,
}

impl CommandGroup {
    const fn described(parent: &'static str, title: &'static str, commands: &'static [&'static str]) -> Self {
        Self { parent, title, commands, is_described: true }
    }

    const fn named(parent: &'static str, title: &'static str, commands: &'static [&'static str]) -> Self {
        Self { is_described: false, ..Self::described(parent, title, commands) }
    }
}

/// `root` with both forms of help in each command. That is slow, so it is only for when help is wanted.
pub(super) fn with_screens(root: Command) -> Command {
    let mut built = root.clone();
    built.build();
    add_screens(root, &mut built, "terrace")
}

/// Gives `command`, whose full name is `path`, and all its subcommands their two forms of help.
///
/// `built` is the same command after `build`. Only that knows its usage and the global flags, and only an unbuilt one
/// takes a long help.
fn add_screens(command: Command, built: &mut Command, path: &str) -> Command {
    let short = screen(built, path);
    let long = built.render_long_help();
    // This text is the one part of its help that clap lets differ between `-h` and `--help`.
    let command = command.help_template("{before-help}").before_help(short).before_long_help(long);
    command.mut_subcommands(|inner| {
        let path = format!("{path} {}", inner.get_name());
        match built.find_subcommand_mut(inner.get_name()) {
            Some(built) => add_screens(inner, built, &path),
            None => inner,
        }
    })
}

/// The text of `-h` for `command`, whose full name is `path`.
fn screen(command: &mut Command, path: &str) -> String {
    let mut parts = vec![wrapped(&about(command), 0), format!("{}\n", command.render_usage().ansi())];
    parts.extend(subcommands(command, path));
    parts.extend(flags(command, path));
    parts.extend(command.get_after_help().map(|examples| format!("{examples}\n")));
    parts.push(format!("`{path} --help` has every flag, with its default and its variable.\n"));
    parts.join("\n")
}

fn about(command: &Command) -> String {
    command.get_about().map(ToString::to_string).unwrap_or_default()
}

/// The sections that list the subcommands of `command`, in their [`GROUPS`].
fn subcommands(command: &Command, path: &str) -> Vec<String> {
    let mut ungrouped: Vec<_> = command
        .get_subcommands()
        .filter(|inner| !inner.is_hide_set() && inner.get_name() != "help")
        .collect();
    let width = ungrouped.iter().map(|inner| inner.get_name().len()).max().unwrap_or(0);
    let describe = |title: &str, commands: &[&Command]| {
        section(title, commands.iter().map(|it| (format!("{:width$}", it.get_name()), about(it))).collect())
    };
    let groups: Vec<_> = GROUPS.iter().filter(|group| group.parent == path).collect();
    if groups.is_empty() {
        return describe("Commands", &ungrouped).into_iter().collect();
    }
    let mut sections = Vec::new();
    let mut named = String::new();
    for group in groups {
        let take = |name: &&str| ungrouped.extract_if(.., |inner| inner.get_name() == *name).next();
        let members: Vec<_> = group.commands.iter().filter_map(take).collect();
        if group.is_described {
            sections.extend(describe(group.title, &members));
        } else {
            named += &names(group.title, &members);
        }
    }
    named += &names("Other", &ungrouped);
    sections.into_iter().chain([named]).filter(|text| !text.is_empty()).collect()
}

/// One line with `title` and only the names of `commands`, or nothing if there are none.
fn names(title: &str, commands: &[&Command]) -> String {
    if commands.is_empty() {
        return String::new();
    }
    let names: Vec<_> = commands.iter().map(|command| command.get_name()).collect();
    format!("{HEADING}{title}:{HEADING:#} {}", wrapped(&names.join(", "), title.len() + 2))
}

/// The sections that list the arguments and the common flags of `command`.
fn flags(command: &Command, path: &str) -> Vec<String> {
    let selects = command.get_arguments().any(|flag| flag.get_long() == Some("where"));
    let mut sections: Vec<(&str, Vec<&Arg>)> = vec![("Arguments", Vec::new()), ("Options", Vec::new())];
    let mut all: Vec<_> = command.get_arguments().filter(|flag| !flag.is_hide_set()).collect();
    all.sort_by_key(|flag| !is_among(flag, SELECTING));
    for flag in all {
        let title = match flag.get_help_heading() {
            _ if flag.is_positional() => "Arguments",
            _ if flag.is_global_set() && is_among(flag, SELECTING) && selects => SELECTION,
            _ if is_among(flag, &["chdir"]) && path == "terrace" => "Options",
            heading if is_shown(flag) => heading.unwrap_or("Options"),
            _ => continue,
        };
        match sections.iter_mut().find(|(other, _)| *other == title) {
            Some((_, flags)) => flags.push(flag),
            None => sections.push((title, vec![flag])),
        }
    }
    let row = |flag: &Arg| (usage(flag), flag.get_help().map(ToString::to_string).unwrap_or_default());
    sections
        .into_iter()
        .filter_map(|(title, flags)| section(title, flags.into_iter().map(row).collect()))
        .collect()
}

/// Whether the long name of `flag` is one of `names`.
fn is_among(flag: &Arg, names: &[&str]) -> bool {
    flag.get_long().is_some_and(|long| names.contains(&long))
}

/// Whether `-h` shows `flag`, by [`ESSENTIAL`] and [`RARE`].
fn is_shown(flag: &Arg) -> bool {
    match ESSENTIAL.iter().find(|(heading, _)| Some(*heading) == flag.get_help_heading()) {
        Some((_, essential)) => is_among(flag, essential),
        None => !is_among(flag, RARE),
    }
}

/// How `flag` is written, as in `-j, --parallel <N>`, with the choices in place of the value's name if they are short.
fn usage(flag: &Arg) -> String {
    const LONGEST_CHOICES: usize = 32;
    let choices = flag.get_possible_values().into_iter().filter(|choice| !choice.is_hide_set());
    let choices = choices.map(|choice| choice.get_name().to_owned()).collect::<Vec<_>>().join("|");
    let mut usage = flag.to_string();
    if (1..=LONGEST_CHOICES).contains(&choices.len())
        && let Some([name]) = flag.get_value_names()
    {
        usage = usage.replacen(name.as_str(), &choices, 1);
    }
    match (flag.get_short(), flag.get_long()) {
        (Some(short), Some(_)) => format!("-{short}, {usage}"),
        _ => usage,
    }
}

/// Two columns under a title, or `None` without rows.
fn section(title: &str, rows: Vec<(String, String)>) -> Option<String> {
    let width = rows.iter().map(|(name, _)| name.len()).max()?;
    let mut text = format!("{HEADING}{title}:{HEADING:#}\n");
    for (name, description) in rows {
        _ = write!(text, "  {LITERAL}{name:width$}{LITERAL:#}  {}", wrapped(&description, width + 4));
    }
    Some(text)
}

/// Lines for `text`, of which the first follows `indent` columns that are already written.
fn wrapped(text: &str, indent: usize) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if indent + line.len() + 1 + word.len() <= WIDTH => line.extend([" ", word]),
            _ => lines.push(word.to_owned()),
        }
    }
    lines.join(&format!("\n{:indent$}", "")) + "\n"
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::cli::reference::commands;
    use crate::cli::{Cli, flags};

    fn help(words: &str) -> String {
        flags::parse(words.split(' ').map(Into::into).collect()).err().expect(words).to_string()
    }

    #[test]
    fn each_command_has_one_screen_for_h_and_everything_for_help() {
        const HEIGHT: usize = 40;
        let mut root = with_screens(Cli::command());
        let mut too_large = String::new();
        for (path, command) in commands() {
            let mut help =
                |flag| root.try_get_matches_from_mut(path.split(' ').chain([flag])).unwrap_err().to_string();
            let short = help("-h");
            let long = help("--help");
            if short.lines().count() > HEIGHT || short.lines().any(|line| line.chars().count() > WIDTH) {
                too_large += &short;
            }
            assert!(short.contains(&format!("`{path} --help`")), "{short}");
            for inner in command.get_subcommands().filter(|inner| !inner.is_hide_set()) {
                assert!(short.split([' ', ',', '\n']).any(|word| word == inner.get_name()), "{short}");
            }
            for flag in command.get_arguments().filter(|flag| !flag.is_hide_set()) {
                assert!(flag.get_long().is_none_or(|name| long.contains(&format!("--{name}"))), "{long}");
                assert!(flag.get_help().is_some(), "`{}` of `{path}` has no description", flag.get_id());
            }
        }
        assert!(too_large.is_empty(), "{too_large}");
    }

    #[test]
    fn every_way_to_ask_gets_its_form() {
        for words in ["terrace run -h", "terrace --quiet=true run -vh", "terrace layer"] {
            assert!(help(words).contains("has every flag") && !help(words).contains("--log-fmt"), "{words}");
        }
        for words in ["terrace run --help", "terrace help run"] {
            assert!(help(words).contains("--log-fmt"), "{words}");
        }
    }

    #[test]
    #[cfg_attr(not(all(feature = "kubernetes", unix)), ignore = "the tables name every feature's commands")]
    fn the_tables_name_only_what_exists() {
        let commands = commands();
        let is_command = |path: String| commands.iter().any(|(other, _)| *other == path);
        for CommandGroup { parent, commands, .. } in GROUPS {
            for name in *commands {
                assert!(is_command(format!("{parent} {name}")), "{name}");
            }
        }
        let flags: Vec<_> = commands.iter().flat_map(|(_, command)| command.get_arguments()).collect();
        let essential = ESSENTIAL.iter().flat_map(|(_, names)| *names);
        for name in essential.chain(SELECTING).chain(RARE).filter(|name| **name != "help") {
            assert!(flags.iter().any(|flag| is_among(flag, &[name])), "{name}");
        }
        for (heading, _) in ESSENTIAL {
            assert!(flags.iter().any(|flag| flag.get_help_heading() == Some(heading)), "{heading}");
        }
    }
}
