//! Saves a state that its backend refused, which would otherwise vanish with the pod.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use itertools::Itertools;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client, ResourceExt};

use super::server::LiveTranscript;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::kubernetes::api::{OrCannot, create_if_missing};
use crate::kubernetes::archive::{gunzip, gzip};
use crate::kubernetes::pod_paths::ERRORED_STATE;
use crate::kubernetes::protocol::Frame;
use crate::kubernetes::resources::Run;
use crate::kubernetes::state::{self, StoredState};

/// How often saving is tried. The cause may well be an outage of the API server, so the pod outwaits one.
const ATTEMPTS: u32 = 120;
const RETRY: Duration = Duration::from_secs(5);

/// Watches for an `errored.tfstate` that a command leaves behind.
pub(super) struct StateRescue {
    secrets: Api<Secret>,
    workspace: String,
    file: PathBuf,
    /// The file's content before the command. A copy that came with the upload needs no rescue.
    before: Option<Vec<u8>>,
    changes_state: bool,
}

impl StateRescue {
    /// Notes the file before the command runs. For `state push`, first puts any rescued state where Terraform left it.
    pub async fn prepare(run: &Run, client: &Client, dir: &Path) -> Result<Self> {
        let secrets = Api::namespaced(client.clone(), &run.namespace().unwrap_or_default());
        let workspace = run.spec.workspace.clone();
        let file = dir.join(ERRORED_STATE);
        let command = run.spec.invocation.command();
        if command.name == "state push" && !file.exists() {
            let listed =
                secrets.list(&state::of_workspace(&workspace)).await.or_cannot("look for a rescued state")?;
            if let Some(rescued) = StoredState::rescued(&listed.items) {
                let written = gunzip(&rescued.gzipped).and_then(|state| fs::write(&file, state));
                written.map_err(|cause| Diagnostic::io("write", ERRORED_STATE, &cause))?;
            }
        }
        Ok(Self { secrets, workspace, before: fs::read(&file).ok(), file, changes_state: command.queued })
    }

    /// If the command left a new state, sends it to the client, as a local run would leave it, and saves it in the
    /// cluster.
    pub async fn rescue(self, transcript: &LiveTranscript) {
        let Ok(state) = fs::read(&self.file) else { return };
        if !self.changes_state || self.before.as_ref() == Some(&state) {
            return;
        }
        let gzipped = gzip(&state);
        transcript.push(Frame::File(self.file.display().to_string(), state));
        let saved = match gzipped {
            Ok(gzipped) => self.save(&state::rescue_secrets(&self.workspace, &gzipped), transcript).await,
            Err(cause) => Err(Diagnostic::io("compress", ERRORED_STATE, &cause)),
        };
        let report = match saved {
            Ok(names) => Diagnostic::error("the backend refused the new state, so terrace rescued it")
                .note(format!("it is saved in the Secrets {names}"))
                .note("one Secret holds at most 1 MiB; a larger state needs a backend of its own")
                .hint(format!(
                    "once the backend can take it, run `terrace remote state push -- {ERRORED_STATE}`"
                )),
            Err(error) => {
                error.note(format!("the only copy of the new state is {ERRORED_STATE}, on your machine"))
            }
        };
        transcript.notice(report.render());
    }

    /// Creates the Secrets `parts`, with retries, and returns their names.
    async fn save(&self, parts: &[Secret], transcript: &LiveTranscript) -> Result<String> {
        let mut failures = 0;
        for part in parts {
            while let Err(error) =
                create_if_missing(&self.secrets, part).await.or_cannot("save the new state")
            {
                failures += 1;
                match failures {
                    1 => transcript.notice(format!("{error}; trying again")),
                    ATTEMPTS => return Err(error),
                    _ => {}
                }
                tokio::time::sleep(RETRY).await;
            }
        }
        Ok(parts.iter().map(Secret::name_any).join(", "))
    }
}
