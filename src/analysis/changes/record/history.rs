//! Keeps who applied what, and when. Each event is a line in the message of one of the record's commits.

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::analysis::deployments::full_name;
use crate::base::git::Commit;

/// The start of each line that holds an event, as JSON.
const PREFIX: &str = "Event: ";

/// The start or the end of one attempt on one deployment. It holds no value of any resource.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Event {
    pub stack: String,
    pub deployment: Option<String>,
    /// The stack's id, by which its history is followed through a move.
    pub id: Option<String>,
    pub time: String,
    pub outcome: String,
    pub actor: Option<String>,
    /// The URL of the CI job.
    pub job: Option<String>,
    pub commit: Commit,
    pub review: Option<String>,
    pub changes: Vec<EventChange>,
    /// An id that the start and the end of one attempt share.
    pub attempt_id: String,
}

/// What an attempt does to one resource.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct EventChange {
    pub address: String,
    pub action: String,
}

impl Event {
    /// The deployment's full name, as in `/apps/web@production`.
    pub fn name(&self) -> String {
        full_name(&self.stack, self.deployment.as_deref())
    }

    /// The event as a line of a commit message.
    pub(super) fn to_line(&self) -> String {
        format!("{PREFIX}{}\n", serde_json::to_string(self).expect("an event has only text for keys"))
    }

    /// The last event of each attempt in the commit `messages`. Both are sorted newest first.
    pub(super) fn all_in(messages: &[String]) -> Vec<Self> {
        let lines = messages.iter().flat_map(|message| message.lines().rev());
        let mut events: Vec<Self> =
            lines.filter_map(|line| serde_json::from_str(line.strip_prefix(PREFIX)?).ok()).collect();
        let mut seen = FxHashSet::default();
        events.retain(|event| seen.insert(event.attempt_id.clone()));
        events
    }
}
