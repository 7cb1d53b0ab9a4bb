//! Classifies a command line for the queue, for privilege and for the runner.
//!
//! The operator and the runner both derive this from the words that will be executed, so a client has no way to label
//! one command as another.

use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use self::Preparation::{Backend, BackendIfPossible, Modules, Nothing, Providers};
use super::operator_task::OperatorTask;
use crate::analysis::terraform::Flags;
use crate::base::diagnostic::nearest;

/// The command line of a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Invocation {
    /// The program, or `None` for whichever of `tofu` and `terraform` the image has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub program: Option<String>,
    #[serde(default)]
    pub args: Vec<String>,
}

/// The properties of one kind of command, such as `apply` or `state rm`.
#[derive(Debug, PartialEq)]
pub(super) struct CommandKind {
    pub name: &'static str,
    /// Whether it can change state, and so waits in the workspace's queue.
    pub queued: bool,
    pub needs: Preparation,
    /// Whether its purpose is to print values, which may be sensitive.
    reveals: bool,
}

/// The setup that has to run first in a pod, which always starts with an empty `.terraform`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Preparation {
    Nothing,
    /// `get`.
    Modules,
    /// `init -backend=false`.
    Providers,
    /// A full `init`.
    Backend,
    /// A full `init`, whose failure is ignored, since the command may well work without it.
    BackendIfPossible,
}

impl CommandKind {
    /// Whether the command opens the backend, to read the state or to change it.
    pub fn uses_state(&self) -> bool {
        self.name == "init" || matches!(self.needs, Backend | BackendIfPossible)
    }

    /// Whether it can change the resources in a state, or plan to.
    pub fn acts_on_state(&self) -> bool {
        self.name == "plan" || (self.queued && !matches!(self.name, "init" | "force-unlock"))
    }
}

/// A command that can change state, and so waits in the queue.
const fn queued(name: &'static str, needs: Preparation) -> CommandKind {
    CommandKind { name, queued: true, needs, reveals: false }
}

/// A command that changes no state, and so starts at once.
const fn immediate(name: &'static str, needs: Preparation) -> CommandKind {
    CommandKind { name, queued: false, needs, reveals: false }
}

/// A command that starts at once, and prints values from the state.
const fn revealing(name: &'static str) -> CommandKind {
    CommandKind { name, queued: false, needs: Backend, reveals: true }
}

/// The kind of every command that is not in [`COMMANDS`].
const SH: CommandKind = CommandKind { name: "sh", queued: true, needs: BackendIfPossible, reveals: true };

const BACKUPS: CommandKind = immediate("backups", Nothing);
const RESTORE: CommandKind = queued("restore", Nothing);

/// The Terraform commands that terrace knows. A command comes before any that is its prefix.
const COMMANDS: &[CommandKind] = &[
    queued("apply", Backend),
    revealing("console"),
    queued("destroy", Backend),
    immediate("fmt", Nothing),
    queued("force-unlock", Backend),
    immediate("get", Nothing),
    immediate("graph", Backend),
    queued("import", Backend),
    queued("init", Nothing),
    revealing("output"),
    immediate("plan", Backend),
    immediate("providers lock", Modules),
    immediate("providers", Backend),
    queued("refresh", Backend),
    revealing("show"),
    immediate("state list", Backend),
    queued("state mv", Backend),
    revealing("state pull"),
    queued("state push", Backend),
    queued("state replace-provider", Backend),
    queued("state rm", Backend),
    revealing("state show"),
    queued("taint", Backend),
    queued("untaint", Backend),
    immediate("validate", Providers),
    immediate("version", Nothing),
];

/// Flags that turn `apply` into another command.
const APPLY_MODES: [(&str, &str); 2] = [("destroy", "destroy"), ("refresh-only", "refresh")];

impl Invocation {
    /// The command line for `terrace remote sh -- WORDS`: one word is a script, and several are a command line.
    pub fn shell(words: Vec<String>) -> Self {
        let lead: &[&str] = match words.as_slice() {
            [] => &[],
            [first, ..] if first.starts_with('-') => &[],
            [_] => &["-c"],
            _ => &["-c", "\"$@\"", "sh"],
        };
        let args = lead.iter().map(|&word| word.to_owned()).chain(words).collect();
        Self { program: Some("sh".into()), args }
    }

    pub(super) fn is_terraform(&self) -> bool {
        matches!(self.program.as_deref(), None | Some("tofu" | "terraform"))
    }

    /// The kind of this command.
    pub(super) fn command(&self) -> &'static CommandKind {
        let starts_with = |command: &&CommandKind| {
            let mut args = self.args.iter();
            command.name.split(' ').all(|word| args.next().is_some_and(|arg| arg == word))
        };
        match OperatorTask::of(self) {
            Some(OperatorTask::Backups { .. }) => &BACKUPS,
            Some(OperatorTask::Restore { .. }) => &RESTORE,
            None => COMMANDS.iter().find(starts_with).filter(|_| self.is_terraform()).unwrap_or(&SH),
        }
    }

    /// Whether this is a Terraform command that terrace knows, or an operator task.
    pub(super) fn is_known(&self) -> bool {
        self.command() != &SH
    }

    pub(super) fn has_flag(&self, name: &str) -> bool {
        Flags::parse(&self.args).has(name)
    }

    /// Whether the command needs an approval in a workspace whose privileged commands are `privileged`.
    pub(super) fn is_privileged(&self, privileged: &[String]) -> bool {
        let listed = |name: &str| privileged.iter().any(|entry| covers(entry, name));
        match self.command().name {
            // A backup may be from an earlier workspace of this name, which only its administrators could bring back.
            "restore" => true,
            "sh" => !privileged.is_empty(),
            "apply" if APPLY_MODES.iter().any(|(flag, name)| self.has_flag(flag) && listed(name)) => true,
            name => listed(name),
        }
    }

    /// How many bytes of a pipe the command can use, if any. Input is sent ahead, so a command that has no
    /// use for it would swallow that of a shell loop, and a prompt would drown in `yes`.
    pub fn piped_input_limit(&self) -> Option<u64> {
        const ANSWERS: u64 = 64 * 1024;
        match self.command().name {
            "sh" | "console" => Some(u64::MAX),
            "apply" | "destroy" | "force-unlock" | "state replace-provider" => {
                (!self.has_flag("auto-approve")).then_some(ANSWERS)
            }
            _ => self.args.iter().any(|arg| arg == "-").then_some(u64::MAX),
        }
    }

    /// Whether the output may hold sensitive values, and so must stay out of every log.
    pub(super) fn may_reveal(&self) -> bool {
        self.command().reveals || self.has_flag("show-sensitive") || self.has_flag("json")
    }
}

impl fmt::Display for Invocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.program.iter().chain(&self.args).join(" "))
    }
}

/// Flags of `init` whose effect outlasts it, so that each pod has to repeat them.
pub(super) const LASTING_INIT_FLAGS: [&str; 4] = ["backend-config", "plugin-dir", "var", "var-file"];

pub(super) fn is_plugin_dir(arg: &str) -> bool {
    Flags::parse(&[arg]).has("plugin-dir")
}

/// Whether the one word `arg` is among the [`LASTING_INIT_FLAGS`], with its value.
pub(super) fn is_lasting_init_flag(arg: &str) -> bool {
    Flags::parse(&[arg]).iter().any(|flag| flag.value.is_some() && flag.is_one_of(&LASTING_INIT_FLAGS))
}

/// Whether an entry of the privileged commands covers the command `name`, as `state` covers `state rm`.
fn covers(entry: &str, name: &str) -> bool {
    name.strip_prefix(entry).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
}

/// Accepts an entry of `--privileged-commands`. A misspelt one would protect nothing.
pub(crate) fn check_command_name(entry: &str) -> Result<String, String> {
    let entry = entry.trim();
    let names = || COMMANDS.iter().map(|command| command.name).chain([SH.name]);
    if names().any(|name| covers(entry, name)) {
        return Ok(entry.to_owned());
    }
    Err(match nearest(entry, names()) {
        Some(near) => format!("no such command; did you mean `{near}`?"),
        None => format!("no such command; choose from {}", names().join(", ")),
    })
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub fn line(text: &str) -> Invocation {
        let mut words = text.split(' ').map(str::to_owned);
        Invocation { program: words.next(), args: words.collect() }
    }

    #[test]
    fn only_known_read_only_commands_skip_the_queue() {
        for text in ["tofu plan -out=x", "terraform state list", "tofu providers lock", "tofu output apply"] {
            assert!(!line(text).command().queued, "{text}");
        }
        let disguised =
            ["tofu -chdir=plan apply", "./tofu plan", "env tofu plan", "tofu  plan", "tofu state -x list"];
        for text in ["tofu apply", "tofu state rm list", "tofu test", "tofu"].into_iter().chain(disguised) {
            assert!(line(text).command().queued, "{text}");
        }
    }

    #[test]
    fn privilege_follows_what_a_command_does() {
        let privileged = ["destroy".to_owned(), "state".to_owned()];
        for text in
            ["tofu destroy", "tofu apply --destroy=true", "tofu state pull", "sh -c true", "tofu test"]
        {
            assert!(line(text).is_privileged(&privileged), "{text}");
            assert!(!line(text).is_privileged(&[]), "{text}");
        }
        for text in ["tofu apply", "tofu plan -destroy"] {
            assert!(!line(text).is_privileged(&privileged), "{text}");
        }
    }

    #[test]
    fn output_that_can_hold_secrets_is_recognised() {
        for text in ["tofu output", "tofu state pull", "tofu apply -show-sensitive", "cat x"] {
            assert!(line(text).may_reveal(), "{text}");
        }
        assert!(!line("tofu apply").may_reveal());
    }

    #[test]
    fn only_commands_that_expect_input_take_a_pipe() {
        let commands = ["tofu apply", "tofu state push -", "cat", "tofu plan", "tofu apply -auto-approve"];
        assert_eq!(
            commands.map(|text| line(text).piped_input_limit().is_some()),
            [true, true, true, false, false]
        );
    }

    #[test]
    fn a_misspelt_privileged_command_is_refused() {
        assert_eq!(check_command_name("state rm").as_deref(), Ok("state rm"));
        assert_eq!(check_command_name("aply").unwrap_err(), "no such command; did you mean `apply`?");
        assert!(check_command_name("").is_err());
    }
}
