//! Describes a run as a whole for its report, with no secret in it.

use serde::{Deserialize, Serialize};

use crate::analysis::terraform::{Flags, MASK, split_words};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::hash::sha256_hex;

/// The cost of bcrypt, which makes each guess at a hidden value take tens of milliseconds.
const COST: u32 = 10;

/// A shorter value of a variable is hidden only where it is assigned, since it may be any other word too.
const DISTINCTIVE_LENGTH: usize = 8;

/// What a run ran, and on which code. The oldest reports have none of it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// The command that `run` was given. In a report, the values of variables are hidden.
    pub command: Option<Vec<String>>,
    /// A slow hash of the whole command, if anything in it is hidden.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command_hash: Option<String>,
    /// The labels given to `script run`.
    pub script: Option<Vec<String>>,
    /// The commit that was checked out.
    pub commit: Option<String>,
    /// The untracked files that were there before the first command.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub untracked: Vec<String>,
}

impl Origin {
    /// This origin with the values of variables hidden, as it is written to a report.
    pub fn without_secrets(&self) -> Result<Self> {
        let Some(command) = &self.command else { return Ok(self.clone()) };
        let shown = hide_values(command, &values_of_variables());
        if shown == *command {
            return Ok(self.clone());
        }
        let command_hash = bcrypt::hash(digest(command), COST)
            .map_err(|cause| Diagnostic::error(format!("cannot hash the command for the report: {cause}")))?;
        Ok(Self { command: Some(shown), command_hash: Some(command_hash), ..self.clone() })
    }

    /// Refuses to go on from a report with this origin, unless `now` is a run of the same command or script.
    pub fn refuse_other_work(&self, now: &Self) -> Result<()> {
        let is_same_command = match (&self.command_hash, &now.command) {
            (Some(hash), Some(command)) => bcrypt::verify(digest(command), hash).unwrap_or(false),
            _ => self.command == now.command,
        };
        let message = match (&self.command, &self.script) {
            (Some(command), _) if !is_same_command => {
                let shown = hide_values(command, &values_of_variables());
                format!("the report is of another command, `{}`", shown.join(" "))
            }
            (_, Some(labels)) if self.script != now.script => {
                format!("the report is of the script `{}`", labels.join(" "))
            }
            _ => return Ok(()),
        };
        Err(Diagnostic::error(message)
            .hint("resume with the same command, or leave out `--resume` to start anew"))
    }
}

/// A hash of the words of `command`, for bcrypt, which reads only 72 bytes.
fn digest(command: &[String]) -> String {
    sha256_hex(serde_json::json!(command).to_string())
}

/// The values of this process's `TF_VAR_` variables, which a shell may have put anywhere in the command.
fn values_of_variables() -> Vec<String> {
    let variables = std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"TF_VAR_"));
    variables
        .filter_map(|(_, value)| value.into_string().ok())
        .filter(|it| it.len() >= DISTINCTIVE_LENGTH)
        .collect()
}

/// The command without the value of any `-var`, `-backend-config` or variable of the environment.
///
/// All are hidden, and not only the sensitive ones: any module that is called may be the one to mark a value.
fn hide_values(words: &[String], known_values: &[String]) -> Vec<String> {
    let mut shown = words.to_vec();
    for flag in Flags::parse(words).iter() {
        let Some(value) = flag.value else { continue };
        let word = &words[flag.position];
        let is_assignment = |name: &str| match flag.name {
            Some(_) => flag.is_one_of(&["var", "backend-config"]),
            None => !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'),
        };
        let shown_value = match value.split_once('=') {
            Some((name, _)) if is_assignment(name) => format!("{name}={MASK}"),
            Some(_) if value.contains(char::is_whitespace) => hide_in_line(value),
            _ => continue,
        };
        shown[flag.position] = format!("{}{shown_value}", &word[..word.len() - value.len()]);
    }
    for word in &mut shown {
        for value in known_values {
            *word = word.replace(value, MASK);
        }
    }
    shown
}

/// Hides the values in one word that is a whole line for a shell, or all of it if it cannot be split.
fn hide_in_line(line: &str) -> String {
    match split_words(line) {
        // Each of them is shorter than the line, so this comes to an end.
        Some(words) if words.iter().all(|word| word.len() < line.len()) => {
            let shown = hide_values(&words, &[]);
            if shown == words { line.to_owned() } else { shown.join(" ") }
        }
        _ => MASK.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_hidden_however_it_is_given() {
        let shown = |line: &str| {
            hide_values(&split_words(line).unwrap(), &["from-the-shell".to_owned()])
                .join(" ")
                .replace(MASK, "*")
        };
        assert_eq!(shown("tofu plan -var a=1 --var=b='2 = 3' -out=x"), "tofu plan -var a=* --var=b=* -out=x");
        assert_eq!(
            shown("tofu init -backend-config=key=1 -backend-config f"),
            "tofu init -backend-config=key=* -backend-config f"
        );
        assert_eq!(shown("env TOKEN=1 ./go from-the-shell"), "env TOKEN=* ./go *");
        assert_eq!(
            shown("sh -c 'tofu init && tofu apply -var \"a=1 2\"'"),
            "sh -c tofu init && tofu apply -var a=*"
        );
        assert_eq!(shown("sh -c 'A=1 tofu apply'"), "sh -c A=*");
        assert_eq!(shown("sh -c 'tofu apply -var a=\"1'"), "sh -c *");
        assert_eq!(shown("sh -c 'tofu  plan -lock=false'"), "sh -c tofu  plan -lock=false");
    }
}
