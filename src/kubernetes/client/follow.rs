//! Follows a run to its end: through the queue, over as many connections as it takes, or from its stored transcript.

use std::io;
use std::pin::pin;
use std::time::Duration;

use futures_util::stream::LocalBoxStream;
use futures_util::{Stream, StreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, Preconditions};
use kube::client::UpgradeConnectionError;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::watch_object;
use kube::{Api, ResourceExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::Cluster;
use super::returns::ReturnedFiles;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::kubernetes::api::{OrCannot, delete_if_present, explain, has_code};
use crate::kubernetes::archive::gunzip;
use crate::kubernetes::protocol::{self, Frame, Hello, PING_INTERVAL, PORT, WindowSize};
use crate::kubernetes::resources::{Parts, Phase, Run, Transcript, Workspace};

/// The exit code after the user cancels a run, as a shell reports SIGINT.
pub(super) const CANCELLED: i32 = 130;
/// The exit code after the user stops following a run, as a shell reports SIGTERM.
const DETACHED: i32 = 143;
/// A wait shorter than this is not worth a line.
const QUIET_WAIT: Duration = Duration::from_secs(2);
const RECONNECT_DELAY: Duration = Duration::from_millis(200);
const RECONNECT_FOR: Duration = Duration::from_secs(120);

/// Something to show to the user while a run is followed.
pub(crate) enum Event {
    /// The command's input is connected. This can happen more than once.
    Attached,
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
    /// A message of terrace's own that should not be missed.
    Notice(String),
    /// Why the run has not started.
    Progress(String),
    Warning(Diagnostic),
    /// Why the command had to be run again without the provider relay.
    RelayFallback(String),
}

/// Something that the user does while a run is followed.
pub(crate) enum Control {
    Stdin(Vec<u8>),
    StdinEnd,
    Resize(WindowSize),
    /// Cancels a run that waits, and interrupts one that has started.
    Interrupt,
    /// Stops following, and leaves the run to go on.
    Detach,
}

/// The user's input, as a stream that never ends.
pub(crate) struct Controls<'a>(LocalBoxStream<'a, Control>);

impl<'a> Controls<'a> {
    pub fn new(controls: impl Stream<Item = Control> + 'a) -> Self {
        Self(controls.chain(stream::pending()).boxed_local())
    }

    async fn next(&mut self) -> Control {
        self.0.next().await.unwrap_or(Control::Detach)
    }

    /// Waits for an interrupt or a detach, and drops all other input. It serves the time before a run exists.
    pub(super) async fn stop_requested(&mut self) {
        while !matches!(self.next().await, Control::Interrupt | Control::Detach) {}
    }
}

/// How long to wait before cancelling a run that has not started.
#[derive(Clone, Copy)]
pub(crate) struct Timeouts {
    /// The limit for the operator's first answer.
    pub operator: Duration,
    /// The limit for the queue and the start of the pod together.
    pub start: Duration,
}

/// The user's input, with all the frames made of it so far. They are sent again on each connection.
struct Outbox<'a> {
    controls: Controls<'a>,
    frames: Vec<Frame>,
}

/// The receiver of the runner's frames, which shows output and writes returned files.
struct Inbox<'a> {
    /// The number of frames of the transcript that have been handled.
    seen: usize,
    /// The files that the run may write here, or `None` if it may write none.
    returns: Option<ReturnedFiles>,
    on_event: &'a mut dyn FnMut(Event),
    /// The first returned file that could not be written.
    failure: Option<Diagnostic>,
}

/// The client's side of one run, from its creation to its exit code.
pub(super) struct Follower<'a> {
    cluster: &'a Cluster,
    run: Run,
    client_id: String,
    outbox: Outbox<'a>,
    inbox: Inbox<'a>,
    /// The time of the last frame from the runner.
    last_contact: Option<Instant>,
}

impl<'a> Follower<'a> {
    pub fn new(
        cluster: &'a Cluster,
        run: Run,
        returns: Option<ReturnedFiles>,
        controls: Controls<'a>,
        on_event: &'a mut dyn FnMut(Event),
    ) -> Self {
        Self {
            cluster,
            run,
            client_id: uuid::Uuid::new_v4().to_string(),
            outbox: Outbox { controls, frames: Vec::new() },
            inbox: Inbox { seen: 0, returns, on_event, failure: None },
            last_contact: None,
        }
    }

    fn runs(&self) -> Api<Run> {
        self.cluster.api(self.run.namespace().as_deref())
    }

    /// Follows the run to its end, and returns its exit code. Without timeouts, it waits for the start for ever.
    pub async fn follow(mut self, timeouts: Option<Timeouts>) -> Result<i32> {
        let code = match self.await_start(timeouts).await? {
            Some(code) => code,
            None if self.run.operator_task().is_some() => self.report_operator_task()?,
            None => self.await_end().await?,
        };
        self.inbox.failure.map_or(Ok(code), Err)
    }

    /// Waits until the run is running or has ended, and reports what holds it up. Returns an exit code if the user
    /// stops waiting.
    async fn await_start(&mut self, timeouts: Option<Timeouts>) -> Result<Option<i32>> {
        let name = self.run.name_any();
        let began = Instant::now();
        let mut updates = pin!(watch_object(self.runs(), &name).default_backoff());
        let mut next_report = began + QUIET_WAIT;
        let mut reported = String::new();
        // An operator task has no pod to talk to, so its end is awaited here.
        let is_operator_task = self.run.operator_task().is_some();
        while !self.run.status.phase.is_final()
            && (is_operator_task || self.run.status.phase != Phase::Running)
        {
            tokio::select! {
                biased;
                control = self.outbox.controls.next() => match control {
                    Control::Interrupt if is_operator_task => return self.cancel_operator_task().await.map(Some),
                    Control::Interrupt => return self.interrupt_early().await,
                    Control::Detach => return Ok(Some(self.detach())),
                    input => self.outbox.frames.extend(frame_for(input)),
                },
                Some(update) = updates.next() => if let Ok(update) = update {
                    self.run = update.ok_or_else(|| self.was_cancelled())?;
                },
                () = sleep_until(next_report) => {
                    let obstacle = self.obstacle().await;
                    if timeouts.is_some_and(|timeouts| began.elapsed() > timeouts.limit(self.run.status.phase)) {
                        self.cancel().await?;
                        let reason = obstacle.unwrap_or_else(|| "its pod is still starting".into());
                        return Err(Diagnostic::error(format!("{name} did not start in time: {reason}")));
                    }
                    if let Some(obstacle) = obstacle.filter(|obstacle| *obstacle != reported) {
                        (self.inbox.on_event)(Event::Progress(format!("{name} waits: {obstacle}")));
                        reported = obstacle;
                    }
                    next_report = Instant::now() + QUIET_WAIT;
                }
            }
        }
        Ok(None)
    }

    /// Interrupts a run that is not yet known to be running, or cancels it if its runner cannot be reached. The
    /// command can be at work a second before Kubernetes says so, and then its output matters.
    async fn interrupt_early(&mut self) -> Result<Option<i32>> {
        self.outbox.frames.push(Frame::Interrupt);
        if self.run.status.phase == Phase::Starting
            && let Ok(code) = self.relay_once().await
        {
            return Ok(Some(code));
        }
        self.cancel().await.map(|()| Some(CANCELLED))
    }

    /// Cancels an operator task. One that the operator has begun goes on, and is not reported as cancelled.
    async fn cancel_operator_task(&mut self) -> Result<i32> {
        let name = self.run.name_any();
        let action = "cancel the run";
        loop {
            self.run = self.runs().get(&name).await.or_cannot(action)?;
            match self.run.status.phase {
                Phase::Completed | Phase::Failed => return self.report_operator_task(),
                Phase::Running => return Ok(self.detach()),
                _ => {}
            }
            let unchanged = Preconditions { resource_version: self.run.resource_version(), uid: None };
            match self.runs().delete(&name, &DeleteParams::background().preconditions(unchanged)).await {
                Err(cause) if has_code(&cause, 409) => continue,
                deleted => deleted.or_cannot(action)?,
            };
            self.inbox.notice(format!("{name} is cancelled"));
            return Ok(CANCELLED);
        }
    }

    /// Shows the message of an operator task that has ended, or returns it as an error if the task failed.
    fn report_operator_task(&mut self) -> Result<i32> {
        let message = self.run.status.message.clone();
        if self.run.status.exit_code != Some(0) {
            return Err(Diagnostic::error(message));
        }
        if !message.is_empty() {
            self.inbox.notice(message);
        }
        Ok(0)
    }

    /// The reason why the run has not started, if one is known.
    async fn obstacle(&self) -> Option<String> {
        let status = &self.run.status;
        match status.phase {
            Phase::Running => Some("the operator has not finished it".into()),
            _ if !status.message.is_empty() => Some(status.message.clone()),
            Phase::New => Some("the operator has not answered".into()),
            Phase::Queued => {
                let workspaces = self.cluster.api::<Workspace>(self.run.namespace().as_deref());
                let status =
                    timeout(QUIET_WAIT, workspaces.get(&self.run.spec.workspace)).await.ok()?.ok()?.status;
                let position = status.queue.iter().position(|name| *name == self.run.name_any());
                let queued = position.map(|position| {
                    format!("it is number {} in the queue, behind {}", position + 1, status.active)
                });
                let is_held_up = !status.ready || (status.active.is_empty() && !status.message.is_empty());
                if is_held_up { Some(status.message) } else { queued }
            }
            _ => None,
        }
    }

    /// Deletes the run, and tells the user.
    async fn cancel(&mut self) -> Result<()> {
        let name = self.run.name_any();
        delete_if_present(&self.runs(), &name).await.or_cannot(&format!("cancel {name}"))?;
        self.inbox.notice(format!("{name} is cancelled"));
        Ok(())
    }

    /// Tells the user how to reattach, and returns the exit code.
    fn detach(&mut self) -> i32 {
        let name = self.run.name_any();
        self.inbox.notice(format!("{name} goes on; `terrace remote logs {name}` reattaches"));
        DETACHED
    }

    /// The error for a run that someone has deleted.
    fn was_cancelled(&self) -> Diagnostic {
        Diagnostic::error(format!("{} was cancelled", self.run.name_any()))
    }

    /// Relays a started run until it ends, and reconnects when a connection breaks. Falls back on the stored
    /// transcript once the pod has gone.
    async fn await_end(&mut self) -> Result<i32> {
        let name = self.run.name_any();
        let began = Instant::now();
        while !self.run.status.phase.is_final() {
            let problem = match self.relay_once().await {
                Ok(code) => return Ok(code),
                Err(problem) => problem,
            };
            // The pod can have ended without the run saying so yet.
            if let Ok(Some(code)) = self.replay().await {
                return Ok(code);
            }
            let forbidden = problem.kind() == io::ErrorKind::PermissionDenied;
            if forbidden && self.inbox.returns.is_none() {
                return Err(self.not_yours());
            }
            if self.last_contact.unwrap_or(began).elapsed() > RECONNECT_FOR {
                return Err(Diagnostic::error(format!("cannot reach the pod of {name}: {problem}"))
                    .hint(format!("the run goes on; `terrace remote logs {name}` reattaches")));
            }
            sleep(RECONNECT_DELAY).await;
            if let Ok(found) = self.runs().get_opt(&name).await {
                self.run = found.ok_or_else(|| self.was_cancelled())?;
            }
        }
        let replayed = if self.run.status.phase == Phase::Completed { self.replay().await? } else { None };
        let status = &self.run.status;
        match (replayed, status.exit_code) {
            (Some(code), _) => Ok(code),
            (None, None) => Err(Diagnostic::error(format!("{name} failed: {}", status.message))),
            (None, Some(code)) => {
                Err(Diagnostic::error(format!("{name} ended with status {code}, and its output is not kept"))
                    .note("output that can hold sensitive values is delivered once"))
            }
        }
    }

    /// The error for a run of another user that this one may not read.
    fn not_yours(&self) -> Diagnostic {
        Diagnostic::error(format!(
            "{} belongs to {}, and is forbidden to you",
            self.run.name_any(),
            self.run.spec.user
        ))
        .hint("reading the runs of others takes the role `terrace-admin`")
    }

    /// Relays over one connection to the runner, until the command ends or the connection does. Returns the exit code.
    async fn relay_once(&mut self) -> io::Result<i32> {
        let pods = self.cluster.api::<Pod>(self.run.namespace().as_deref());
        let forward = timeout(protocol::SILENCE, pods.portforward(&self.run.pod_name(), &[PORT])).await?;
        let mut forward = forward.map_err(connection_error)?;
        let (mut reader, mut writer) =
            tokio::io::split(forward.take_stream(PORT).ok_or(io::ErrorKind::NotConnected)?);
        let hello =
            Hello { version: protocol::VERSION, client: self.client_id.clone(), skip: self.inbox.seen };
        Frame::Hello(hello).write(&mut writer).await?;
        let ended = tokio::select! {
            received = self.inbox.receive(&mut reader, &mut self.last_contact) => received.map(Some),
            sent = self.outbox.send_frames(&mut writer) => sent.map(|()| None),
        };
        let Some(code) = ended.inspect_err(|_| forward.abort())? else { return Ok(self.detach()) };
        // Unless the files are safe here, the runner has to store them.
        let complete = self.inbox.returns.is_some() && self.inbox.failure.is_none();
        if complete && Frame::Received.write(&mut writer).await.is_ok() {
            // The runner hangs up once it has read that.
            _ = timeout(QUIET_WAIT, tokio::io::copy(&mut reader, &mut tokio::io::sink())).await;
        }
        forward.abort();
        Ok(code)
    }

    /// Plays the rest of the stored transcript, and returns its exit code, or `None` if none is stored.
    async fn replay(&mut self) -> Result<Option<i32>> {
        let api = self.cluster.api(self.run.namespace().as_deref());
        let gzipped = match Transcript::read(&api, &self.run.pod_name()).await {
            Ok(gzipped) => gzipped,
            Err(cause) if has_code(&cause, 404) => return Ok(None),
            Err(cause) if has_code(&cause, 403) => return Err(self.not_yours()),
            Err(cause) => return Err(explain("read the output", &cause)),
        };
        let damaged = |cause| Diagnostic::io("read", "the stored output", &cause);
        let bytes = gunzip(&gzipped).map_err(damaged)?;
        let mut rest = &bytes[..];
        let mut position = 0;
        loop {
            match Frame::read(&mut rest).await.map_err(damaged)? {
                Some(Frame::Exit(code)) => return Ok(Some(code)),
                frame if position >= self.inbox.seen => self.inbox.take(frame),
                _ => {}
            }
            position += 1;
        }
    }
}

impl Timeouts {
    /// The longest wait for a run in this phase.
    fn limit(self, phase: Phase) -> Duration {
        if phase == Phase::New { self.operator.min(self.start) } else { self.start }
    }
}

impl Inbox<'_> {
    fn notice(&mut self, line: String) {
        (self.on_event)(Event::Notice(line));
    }

    /// Handles the runner's frames until its exit code comes, and notes the time of each in `contact`.
    async fn receive(
        &mut self,
        from: &mut (impl AsyncRead + Unpin),
        contact: &mut Option<Instant>,
    ) -> io::Result<i32> {
        let mut frame = Frame::read(from).await?;
        (self.on_event)(Event::Attached);
        loop {
            *contact = Some(Instant::now());
            match frame {
                Some(Frame::Exit(code)) => return Ok(code),
                Some(Frame::Ping) => {}
                frame => self.take(frame),
            }
            frame = Frame::read(from).await?;
        }
    }

    /// Handles one frame of the transcript. `None` is one of an unknown kind, which is only counted.
    fn take(&mut self, frame: Option<Frame>) {
        self.seen += 1;
        match frame {
            Some(Frame::Stdout(bytes)) => (self.on_event)(Event::Stdout(bytes)),
            Some(Frame::Stderr(bytes)) => (self.on_event)(Event::Stderr(bytes)),
            Some(Frame::Notice(line)) => self.notice(line),
            Some(Frame::RelayFallback(reason)) => (self.on_event)(Event::RelayFallback(reason)),
            Some(Frame::File(path, content)) => {
                let written = self.returns.as_ref().map_or(Ok(()), |returns| returns.write(&path, &content));
                self.failure = self.failure.take().or(written.err());
            }
            _ => {}
        }
    }
}

impl Outbox<'_> {
    /// Sends all input so far, and then new input and pings. Returns when the user detaches.
    async fn send_frames(&mut self, to: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        let mut sent = 0;
        loop {
            for frame in &self.frames[sent..] {
                frame.write(to).await?;
            }
            sent = self.frames.len();
            match timeout(PING_INTERVAL, self.controls.next()).await.map(frame_for) {
                Ok(Some(frame)) => self.frames.push(frame),
                Ok(None) => return Ok(()),
                Err(_) => Frame::Ping.write(to).await?,
            }
        }
    }
}

/// The frame that passes `control` on to the runner, or `None` for a detach.
fn frame_for(control: Control) -> Option<Frame> {
    match control {
        Control::Stdin(bytes) => Some(Frame::Stdin(bytes)),
        Control::StdinEnd => Some(Frame::StdinEnd),
        Control::Resize(size) => Some(Frame::Resize(size)),
        Control::Interrupt => Some(Frame::Interrupt),
        Control::Detach => None,
    }
}

/// The error of a port forward, with the kind `PermissionDenied` if it was forbidden.
fn connection_error(cause: kube::Error) -> io::Error {
    let forbidden = match &cause {
        kube::Error::UpgradeConnection(UpgradeConnectionError::ProtocolSwitch(status)) => {
            status.as_u16() == 403
        }
        cause => has_code(cause, 403),
    };
    io::Error::new(if forbidden { io::ErrorKind::PermissionDenied } else { io::ErrorKind::Other }, cause)
}
