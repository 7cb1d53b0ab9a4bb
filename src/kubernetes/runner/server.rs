//! Keeps the transcript of a run, and serves it to clients while taking their input.

use std::collections::HashMap;
use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};

use super::Log;
use super::process::Session;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::process::session::interrupt;
use crate::kubernetes::protocol::{Frame, Hello, PING_INTERVAL, PORT};

/// How long after its start the runner waits for a first client. A quick command ends before Kubernetes even reports
/// its pod as running.
const FIRST_CLIENT: Duration = Duration::from_secs(10);
/// How long the runner waits at the end for connected clients to fetch the rest.
const LAST_DELIVERY: Duration = Duration::from_secs(60);
/// The time without a client after which input ends, so that a forgotten prompt does not hold up the queue.
const ABANDONED: Duration = Duration::from_secs(600);

/// The frames that the run has produced so far, shared by its writers and its clients.
#[derive(Clone)]
pub(super) struct LiveTranscript {
    content: watch::Sender<TranscriptContent>,
    log: Log,
}

#[derive(Default)]
struct TranscriptContent {
    frames: Vec<Frame>,
    /// Whether the output holds nothing sensitive, and so also goes to the container's log.
    public: bool,
}

impl LiveTranscript {
    /// Appends `frame`. A notice goes to the container's log too, and so does output that is public.
    pub fn push(&self, frame: Frame) {
        let public = self.content.borrow().public;
        match &frame {
            Frame::Stdout(bytes) | Frame::Stderr(bytes) if public => (self.log)(bytes),
            Frame::Notice(line) => (self.log)(format!("{line}\n").as_bytes()),
            _ => {}
        }
        self.content.send_modify(|content| content.frames.push(frame));
    }

    pub fn notice(&self, line: impl Into<String>) {
        self.push(Frame::Notice(line.into()));
    }

    /// Declares that the output holds nothing sensitive, so that it is logged and stored.
    pub fn make_public(&self) {
        self.content.send_modify(|content| content.public = true);
    }
}

/// The clients of a run, past and present.
#[derive(Default)]
struct Clients {
    connected: usize,
    /// For each client that ever came, how many of its frames were acted on.
    frames_handled: HashMap<String, usize>,
    /// Whether a client has confirmed that it has everything, including the returned files.
    delivered: bool,
}

/// The server that clients reach through a forwarded port.
#[derive(Clone)]
pub(super) struct RunServer {
    pub transcript: LiveTranscript,
    clients: watch::Sender<Clients>,
    keyboard: std::sync::mpsc::Sender<Frame>,
    started: Instant,
}

impl RunServer {
    /// Starts to accept clients in the background, and passes their input to `session`.
    pub async fn listen(session: &Session, log: Log) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, PORT)).await;
        let listener = listener.map_err(|cause| Diagnostic::io("listen on port", PORT, &cause))?;
        let server = Self {
            transcript: LiveTranscript { content: watch::Sender::default(), log },
            clients: watch::Sender::default(),
            keyboard: session.keyboard.clone(),
            started: Instant::now(),
        };
        tokio::spawn(server.clone().end_input_when_abandoned());
        let acceptor = server.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(acceptor.clone().serve(stream));
            }
        });
        Ok(server)
    }

    /// Ends the transcript, lets clients fetch it, and returns what has to be stored of it.
    pub async fn finish(self, code: i32) -> Vec<Frame> {
        self.transcript.push(Frame::Exit(code));
        let mut clients = self.clients.subscribe();
        _ = timeout_at(
            self.started + FIRST_CLIENT,
            clients.wait_for(|clients| !clients.frames_handled.is_empty()),
        )
        .await;
        _ = timeout(LAST_DELIVERY, clients.wait_for(|clients| clients.connected == 0)).await;
        let delivered = clients.borrow().delivered;
        let content = self.transcript.content.borrow();
        let is_secret = |frame: &Frame| !content.public || matches!(frame, Frame::File(..));
        content.frames.iter().filter(|frame| !(delivered && is_secret(frame))).cloned().collect()
    }

    /// Ends the command's input whenever no client has been connected for [`ABANDONED`].
    async fn end_input_when_abandoned(self) {
        let mut clients = self.clients.subscribe();
        while clients.wait_for(|clients| clients.connected == 0).await.is_ok() {
            if timeout(ABANDONED, clients.wait_for(|clients| clients.connected > 0)).await.is_err() {
                _ = self.keyboard.send(Frame::StdinEnd);
            }
        }
    }

    /// Serves one connection until it breaks or the client has everything.
    async fn serve(self, mut stream: TcpStream) {
        _ = stream.set_nodelay(true);
        let Ok(Some(Frame::Hello(hello))) = Frame::read(&mut stream).await else { return };
        self.clients.send_modify(|clients| {
            clients.connected += 1;
            clients.frames_handled.entry(hello.client.clone()).or_default();
        });
        let (mut reader, mut writer) = stream.split();
        tokio::select! {
            _ = self.send_frames(&mut writer, hello.skip) => {}
            _ = self.receive(&mut reader, &hello) => {}
        }
        self.clients.send_modify(|clients| clients.connected -= 1);
    }

    /// Sends the transcript from frame `skip` on, with pings while there is nothing new.
    async fn send_frames(&self, to: &mut (impl AsyncWrite + Unpin), skip: usize) -> io::Result<()> {
        let mut content = self.transcript.content.subscribe();
        let mut next = skip;
        // The first frame tells the client that it has reached the runner.
        Frame::Ping.write(to).await?;
        loop {
            let waited =
                timeout(PING_INTERVAL, content.wait_for(|content| content.frames.len() > next)).await;
            let frame = waited.ok().and_then(|content| Some(content.ok()?.frames[next].clone()));
            next += usize::from(frame.is_some());
            frame.unwrap_or(Frame::Ping).write(to).await?;
        }
    }

    /// Acts on a client's input, except for what it sent on an earlier connection. Returns once it has everything.
    async fn receive(&self, from: &mut (impl AsyncRead + Unpin), hello: &Hello) -> io::Result<()> {
        let mut position = 0;
        loop {
            match Frame::read(from).await? {
                None | Some(Frame::Ping) => {}
                Some(Frame::Received) => {
                    self.clients.send_modify(|clients| clients.delivered = true);
                    return Ok(());
                }
                Some(frame) => {
                    position += 1;
                    match frame {
                        _ if !self.is_first_arrival(&hello.client, position) => {}
                        Frame::Interrupt => interrupt(),
                        frame => _ = self.keyboard.send(frame),
                    }
                }
            }
        }
    }

    /// Whether this is the first time that the client's frame at `position` arrives.
    fn is_first_arrival(&self, client: &str, position: usize) -> bool {
        self.clients.send_if_modified(|clients| match clients.frames_handled.get_mut(client) {
            Some(frames_handled) if *frames_handled < position => {
                *frames_handled = position;
                true
            }
            _ => false,
        })
    }
}
