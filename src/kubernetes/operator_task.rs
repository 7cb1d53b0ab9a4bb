//! Defines the runs that the operator carries out itself, with no pod, since only it can reach the backups.

use super::command::Invocation;

/// The made-up program by which a stored run is known to be an operator task.
const PROGRAM: &str = "terrace.dev/operator";

/// A request to the operator. It is stored in a run as a command line of [`PROGRAM`].
#[derive(Debug, PartialEq)]
pub(super) enum OperatorTask {
    /// Lists the newest `limit` backups whose number is at most `newest`.
    Backups { limit: usize, newest: u64 },
    /// Makes the backup with this key the state. With `force`, it may be of another lineage.
    Restore { key: String, force: bool },
}

impl OperatorTask {
    /// The task that `invocation` stands for, if it stands for one.
    pub fn of(invocation: &Invocation) -> Option<Self> {
        if invocation.program.as_deref() != Some(PROGRAM) {
            return None;
        }
        match invocation.args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["backups", limit, newest] => {
                Some(Self::Backups { limit: limit.parse().ok()?, newest: newest.parse().ok()? })
            }
            ["restore", key] => Some(Self::Restore { key: key.into(), force: false }),
            ["restore", key, "--force"] => Some(Self::Restore { key: key.into(), force: true }),
            _ => None,
        }
    }

    /// The command line that stands for this task.
    pub fn invocation(&self) -> Invocation {
        let args = match self {
            Self::Backups { limit, newest } => vec!["backups".into(), limit.to_string(), newest.to_string()],
            Self::Restore { key, force: false } => vec!["restore".into(), key.clone()],
            Self::Restore { key, force: true } => vec!["restore".into(), key.clone(), "--force".into()],
        };
        Invocation { program: Some(PROGRAM.into()), args }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_going_back_is_queued_and_it_is_always_privileged() {
        let restore = |force| OperatorTask::Restore { key: "v1/a/b/1-0.tfstate.gz".into(), force };
        for (task, changes) in [
            (OperatorTask::Backups { limit: 1, newest: 2 }, false),
            (restore(false), true),
            (restore(true), true),
        ] {
            let invocation = task.invocation();
            assert_eq!((invocation.command().queued, invocation.is_privileged(&[])), (changes, changes));
            assert_eq!(OperatorTask::of(&invocation), Some(task));
            assert_eq!(OperatorTask::of(&Invocation { program: Some("terrace".into()), ..invocation }), None);
        }
    }
}
