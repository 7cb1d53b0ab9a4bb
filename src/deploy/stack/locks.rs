//! Adds the command that frees a state's lock to the error that says the lock is held.

use super::runner::StackRunner;
use crate::analysis::terraform::quote_word;
use crate::base::path::ProjectPath;
use crate::deploy::client::Failure;

impl StackRunner<'_> {
    /// Adds a `force-unlock` command to `failure` if it is about a locked state, and otherwise returns it as it is.
    pub fn with_unlock_hint(&self, mut failure: Failure) -> Failure {
        let Some(id) = lock_id(&failure.to_string()).map(str::to_owned) else { return failure };
        let program = self.command();
        let dir = self.deployment.stack.dir.relative_to(&ProjectPath::root());
        let mut words = vec![format!("terrace -C {} run --no-recursive", quote_word(&dir))];
        words.extend(self.deployment.name().map(|name| format!("--deployment {}", quote_word(name))));
        words.push(format!(
            "-- sh -c {}",
            quote_word(&format!("{program} init && {program} force-unlock {id}"))
        ));
        let location = match &self.tree.removed_from {
            Some(commit) => format!("in a checkout of {}", commit.short()),
            None => "at the project's root".to_owned(),
        };
        failure.message += &format!(
            "\nThe state is locked. If whoever holds the lock is no longer running, free it {location} with:\n  {}",
            words.join(" ")
        );
        failure
    }
}

/// The id under Terraform's heading `Lock Info:`. Whoever holds the lock has written it, so it may be any text.
fn lock_id(error: &str) -> Option<&str> {
    let (_, info) = error.split_once("Lock Info:")?;
    let id = info.lines().find_map(|line| line.trim().strip_prefix("ID:"))?.trim();
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "-_/.".contains(character);
    (id.starts_with(|first: char| first.is_ascii_alphanumeric()) && id.chars().all(is_plain)).then_some(id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_id_is_put_into_a_command() {
        let error =
            |id: &str| format!("Error acquiring the state lock\nLock Info:\n  ID:        {id}\n  Path: a");
        assert_eq!(lock_id(&error("5f3a-77")), Some("5f3a-77"));
        for id in ["", "-force", "a; rm -r b", "$(date)"] {
            assert_eq!(lock_id(&error(id)), None);
        }
    }
}
