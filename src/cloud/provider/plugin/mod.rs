//! Runs the process that Terraform starts as a provider: the handshake, and then gRPC until it is told to end.

mod calls;
mod merger;
mod messages;
mod socket;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};

use self::calls::PluginService;
use self::merger::Merger;
use self::socket::Socket;
use crate::base::diagnostic::{Diagnostic, Result};

/// The value of `TF_PLUGIN_MAGIC_COOKIE`. It is no secret, and only tells Terraform from a person who starts the
/// program.
const COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";
const PROTOCOL: &str = "6";

/// Serves Terraform until it is done. `announce` must write the line of the handshake to standard output. The threads
/// that merge get a stack of `stack_bytes`.
pub(crate) fn serve(stack_bytes: usize, announce: impl FnOnce(&str)) -> Result<()> {
    if variable("TF_PLUGIN_MAGIC_COOKIE").as_deref() != Some(COOKIE) {
        return Err(Diagnostic::error("this is a provider, which only Terraform or OpenTofu can start")
            .hint("`terrace provider install DIR` lays it out for them"));
    }
    if variable("PLUGIN_PROTOCOL_VERSIONS")
        .is_some_and(|offered| !offered.split(',').any(|it| it == PROTOCOL))
    {
        return Err(Diagnostic::error("this provider needs plugin protocol 6, as in Terraform 1.0 or later"));
    }
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .thread_stack_size(stack_bytes)
            .enable_all()
            .build()?;
        let outcome = runtime.block_on(listen(announce));
        // A read may still be waiting for a server.
        runtime.shutdown_background();
        outcome
    };
    run().map_err(|cause| Diagnostic::io("serve", "the provider", &cause))
}

/// The value of an environment variable, unless it is empty.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Opens the socket, announces it, and answers calls until a shutdown, SIGTERM or the end of the parent process.
async fn listen(announce: impl FnOnce(&str)) -> io::Result<()> {
    let parent = std::os::unix::process::parent_id();
    // These reach the whole process group, and Terraform needs its providers while it winds down.
    for kind in [SignalKind::interrupt(), SignalKind::hangup()] {
        drop(signal(kind)?);
    }
    let mut termination = signal(SignalKind::terminate())?;
    let service =
        PluginService { merger: Arc::new(Merger::new(std::env::current_dir()?)), shutdown: Arc::default() };
    let with_tls = variable("PLUGIN_CLIENT_CERT").is_some();
    let socket = Socket::open(with_tls)?;
    announce(&format!("1|{PROTOCOL}|unix|{}|grpc|{}", socket.path().display(), socket.certificate()));

    let connections = futures_util::stream::unfold((), |()| async { Some((socket.accept().await, ())) });
    tokio::select! {
        ended = tonic::transport::Server::builder().serve_with_incoming(service.clone(), connections) => {
            ended.map_err(io::Error::other)
        }
        () = service.shutdown.notified() => Ok(()),
        _ = termination.recv() => Ok(()),
        () = orphaned(parent) => Ok(()),
    }
}

/// Returns once the process `parent` has ended. A Terraform that is killed sends no shutdown.
async fn orphaned(parent: u32) {
    while std::os::unix::process::parent_id() == parent {
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}
