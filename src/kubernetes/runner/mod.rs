//! Implements the process of a run's pod, which fetches the upload, runs the command and relays it to any client.
//!
//! The command does not depend on a client. Its output goes into a transcript, which clients replay from
//! any point, and which is stored at the end unless it is both secret and delivered.

mod bootstrap;
mod launcher;
mod process;
mod relayed_plan;
mod rescue;
mod server;
mod workdir;

use std::path::Path;

pub(crate) use bootstrap::bootstrap;
use kube::api::ObjectMeta;
use kube::{Api, Client, Resource, ResourceExt};

use self::process::Session;
use self::server::RunServer;
use self::workdir::Workdir;
use super::api::{self, OrCannot};
use super::protocol::Frame;
use super::resources::{Parts, Run, Transcript, Upload};
use super::{archive, pod_paths};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::hash::sha256_hex;

/// A function that writes to the container's log.
type Log = fn(&[u8]);

/// Carries out the run that `run_json` describes, and returns its exit code.
pub(crate) fn execute(run_json: &str, log: Log) -> Result<i32> {
    let run: Run =
        serde_json::from_str(run_json).map_err(|cause| Diagnostic::error(format!("invalid run: {cause}")))?;
    api::runtime()?.block_on(async {
        let session = Session::begin().map_err(|cause| Diagnostic::io("handle", "signals", &cause))?;
        let server = RunServer::listen(&session, log).await?;
        let client = api::connect(None).await?;
        let code = perform(&run, &client, session, &server).await.unwrap_or_else(|error| {
            server.transcript.notice(error.render());
            1
        });
        let frames = server.finish(code).await;
        if let Err(error) = store_transcript(&run, &client, &frames).await {
            log(format!("{error}\n").as_bytes());
        }
        Ok(code)
    })
}

/// Unpacks the upload, runs `init` and the command, and sends back the files that changed. Returns the exit code.
async fn perform(run: &Run, client: &Client, session: Session, server: &RunServer) -> Result<i32> {
    let namespace = run.namespace().unwrap_or_default();
    let upload = Upload::read(&Api::namespaced(client.clone(), &namespace), &run.name_any()).await;
    let upload = upload.or_cannot("read the upload")?;
    if sha256_hex(&upload) != run.spec.upload {
        return Err(Diagnostic::error("the upload is not the one that this run was created with"));
    }
    let manifest = archive::unpack(&upload, Path::new(pod_paths::UPLOAD))?;
    let transcript = &server.transcript;
    let workdir = Workdir::prepare(run, manifest, transcript)?;
    if !workdir.may_reveal() {
        transcript.make_public();
    }
    let state_rescue = rescue::StateRescue::prepare(run, client, &workdir.dir).await?;
    let returns = workdir.watch_returns();
    let code = match workdir.initialize(transcript).await? {
        Some(failure) => failure,
        None if let Some(plan) = workdir.relayed_plan() => plan.run(transcript).await?,
        None => {
            let is_init = run.spec.invocation.command().name == "init";
            let _cache_lock = if is_init { workdir.lock_plugin_cache().await } else { None };
            session.run(workdir.command(), run.spec.input, workdir.window(), transcript).await?
        }
    };
    state_rescue.rescue(transcript).await;
    returns.send_changed(transcript);
    Ok(code)
}

/// Stores `frames` in the cluster, for clients that come after the pod has ended.
async fn store_transcript(run: &Run, client: &Client, frames: &[Frame]) -> Result<()> {
    if frames.is_empty() {
        return Ok(());
    }
    let bytes: Vec<u8> = frames.iter().flat_map(Frame::encode).collect();
    let gzipped = archive::gzip(&bytes).map_err(|cause| Diagnostic::io("compress", "the output", &cause))?;
    if gzipped.len() > Transcript::LARGEST {
        return Err(Diagnostic::error("the output is too large to store"));
    }
    let template =
        ObjectMeta { owner_references: run.owner_ref(&()).map(|owner| vec![owner]), ..Default::default() };
    let api = Api::namespaced(client.clone(), &run.namespace().unwrap_or_default());
    Transcript::write(&api, &run.pod_name(), &template, &gzipped).await.or_cannot("store the output")
}
