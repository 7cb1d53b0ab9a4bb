//! Who applied what, and when. Each event is a line in the message of one of the record's commits.

use serde::{Deserialize, Serialize};

use crate::base::git::Commit;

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
    /// The address of the CI job.
    pub job: Option<String>,
    pub commit: Commit,
    pub review: Option<String>,
    pub changes: Vec<EventChange>,
    /// Equal for the start and the end of one attempt.
    pub attempt_id: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct EventChange {
    pub address: String,
    pub action: String,
}

impl Event {
    /// `/apps/web@production`
    pub fn name(&self) -> String {
        match &self.deployment {
            Some(deployment) => format!("{}@{deployment}", self.stack),
            None => self.stack.clone(),
        }
    }

    pub(super) fn to_line(&self) -> String {
        format!("{PREFIX}{}\n", serde_json::to_string(self).expect("an event has only text for keys"))
    }

    /// The last event of each attempt in `messages`, newest first like those.
    pub(super) fn all_in(messages: &[String]) -> Vec<Self> {
        let lines = messages.iter().flat_map(|message| message.lines().rev());
        let mut events: Vec<Self> =
            lines.filter_map(|line| serde_json::from_str(line.strip_prefix(PREFIX)?).ok()).collect();
        let mut seen = rustc_hash::FxHashSet::default();
        events.retain(|event| seen.insert(event.attempt_id.clone()));
        events
    }
}
