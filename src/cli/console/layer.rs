//! Shows the progress of `layer`, and asks its questions.

use super::{Console, confirm};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::layers::{Action, Event, Question, User};

impl User for Console<'_> {
    fn notify(&self, event: Event) {
        let line = match event {
            Event::Plan(text) => {
                return self.cx.print_exact(text).unwrap_or_else(|error| self.cx.report(error));
            }
            Event::Warning(warning) => return self.cx.report(warning),
            Event::Validating { layer } => format!("Validating {layer}"),
            Event::Waiting { instance, holder } => format!("Waiting for {instance}, locked by {holder}"),
            Event::ReadingVariables { file } => format!("Reading variables from {}", file.display()),
            Event::Planning(action, name) => format!("Planning to {} {name}", action.verb()),
            Event::Dependants { base, dependants, follow } => {
                let lines: Vec<_> =
                    dependants.iter().map(|(name, owner)| format!("{name} of {owner}")).collect();
                let warning =
                    Diagnostic::warning(format!("other instances sit on {base}")).note(lines.join("\n"));
                return self.cx.report(match follow {
                    true => warning.note("they are refreshed next, each with a plan of its own"),
                    false => warning.hint("they may need a refresh too, which `--cascade` gives them"),
                });
            }
            Event::OnlyPlanned => "Nothing was applied or stored".to_owned(),
            Event::Done(Action::Spawn, name) => format!("Spawned {name}"),
            Event::Done(Action::Refresh, name) => format!("Refreshed {name}"),
            Event::Done(Action::Kill, name) => format!("Killed {name}"),
            Event::Recovered(name) => format!("Stored the state that the last apply of {name} left"),
            Event::Released(holder) => format!("Released the locks of {holder}"),
            Event::Imported(name) => format!("Imported {name}"),
        };
        self.cx.say(line);
    }

    fn approve(&self, question: Question) -> Result<()> {
        if self.auto_approve {
            return Ok(());
        }
        let (prompt, refusal) = match question {
            Question::Apply(action, name) => (
                format!("Apply this plan to {} {name}?", action.verb()),
                format!("did not {} {name}", action.verb()),
            ),
            Question::Release(holder) => (
                format!("The lock is held by {holder}.\nIs it certain that this command has ended?"),
                "did not release the lock".to_owned(),
            ),
        };
        confirm(&prompt, &refusal)
    }
}
