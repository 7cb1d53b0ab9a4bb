//! The transcript of a run, and the server that replays it to clients and takes their input.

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
use crate::kubernetes::protocol::{Frame, Hello, PING_INTERVAL, PORT};

/// A quick command ends before Kubernetes even reports its pod as running.
const FIRST_CLIENT: Duration = Duration::from_secs(10);
const LAST_DELIVERY: Duration = Duration::from_secs(60);
/// With no client for this long, input ends, so that a forgotten prompt does not hold the queue.
const ABANDONED: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub(super) struct Transcript {
    record: watch::Sender<Record>,
    log: Log,
}

#[derive(Default)]
struct Record {
    frames: Vec<Frame>,
    /// The output holds nothing sensitive, so it also goes to the container's log.
    public: bool,
}

impl Transcript {
    pub fn push(&self, frame: Frame) {
        let public = self.record.borrow().public;
        match &frame {
            Frame::Stdout(bytes) | Frame::Stderr(bytes) if public => (self.log)(bytes),
            Frame::Notice(line) => (self.log)(format!("{line}\n").as_bytes()),
            _ => {}
        }
        self.record.send_modify(|record| record.frames.push(frame));
    }

    pub fn notice(&self, line: impl Into<String>) {
        self.push(Frame::Notice(line.into()));
    }

    pub fn make_public(&self) {
        self.record.send_modify(|record| record.public = true);
    }
}

#[derive(Default)]
struct Audience {
    connected: usize,
    /// For each client that ever came, how many of its frames were acted on.
    heard: HashMap<String, usize>,
    delivered: bool,
}

#[derive(Clone)]
pub(super) struct Relay {
    pub transcript: Transcript,
    audience: watch::Sender<Audience>,
    keyboard: std::sync::mpsc::Sender<Frame>,
    started: Instant,
}

impl Relay {
    pub async fn listen(session: &Session, log: Log) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, PORT)).await;
        let listener = listener.map_err(|cause| Diagnostic::io("listen on port", PORT, &cause))?;
        let relay = Self {
            transcript: Transcript { record: watch::Sender::default(), log },
            audience: watch::Sender::default(),
            keyboard: session.keyboard.clone(),
            started: Instant::now(),
        };
        tokio::spawn(relay.clone().end_input_when_abandoned());
        let server = relay.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(server.clone().serve(stream));
            }
        });
        Ok(relay)
    }

    /// Ends the transcript, lets clients fetch it, and returns what has to be stored of it.
    pub async fn finish(self, code: i32) -> Vec<Frame> {
        self.transcript.push(Frame::Exit(code));
        let mut audience = self.audience.subscribe();
        _ = timeout_at(self.started + FIRST_CLIENT, audience.wait_for(|audience| !audience.heard.is_empty()))
            .await;
        _ = timeout(LAST_DELIVERY, audience.wait_for(|audience| audience.connected == 0)).await;
        let (delivered, record) = (audience.borrow().delivered, self.transcript.record.borrow());
        let is_secret = |frame: &Frame| !record.public || matches!(frame, Frame::File(..));
        record.frames.iter().filter(|frame| !(delivered && is_secret(frame))).cloned().collect()
    }

    async fn end_input_when_abandoned(self) {
        let mut audience = self.audience.subscribe();
        while audience.wait_for(|audience| audience.connected == 0).await.is_ok() {
            if timeout(ABANDONED, audience.wait_for(|audience| audience.connected > 0)).await.is_err() {
                _ = self.keyboard.send(Frame::StdinEnd);
            }
        }
    }

    async fn serve(self, mut stream: TcpStream) {
        _ = stream.set_nodelay(true);
        let Ok(Some(Frame::Hello(hello))) = Frame::read(&mut stream).await else { return };
        self.audience.send_modify(|audience| {
            audience.connected += 1;
            audience.heard.entry(hello.client.clone()).or_default();
        });
        let (mut reader, mut writer) = stream.split();
        tokio::select! {
            _ = self.speak(&mut writer, hello.skip) => {}
            _ = self.hear(&mut reader, &hello) => {}
        }
        self.audience.send_modify(|audience| audience.connected -= 1);
    }

    async fn speak(&self, to: &mut (impl AsyncWrite + Unpin), skip: usize) -> io::Result<()> {
        let mut record = self.transcript.record.subscribe();
        let mut next = skip;
        // The first frame tells the client that it has reached the runner.
        Frame::Ping.write(to).await?;
        loop {
            let waited = timeout(PING_INTERVAL, record.wait_for(|record| record.frames.len() > next)).await;
            let frame = waited.ok().and_then(|record| Some(record.ok()?.frames[next].clone()));
            next += usize::from(frame.is_some());
            frame.unwrap_or(Frame::Ping).write(to).await?;
        }
    }

    async fn hear(&self, from: &mut (impl AsyncRead + Unpin), hello: &Hello) -> io::Result<()> {
        let mut position = 0;
        loop {
            match Frame::read(from).await? {
                None | Some(Frame::Ping) => {}
                Some(Frame::Received) => {
                    self.audience.send_modify(|audience| audience.delivered = true);
                    return Ok(());
                }
                Some(frame) => {
                    position += 1;
                    match frame {
                        _ if !self.is_news(&hello.client, position) => {}
                        Frame::Interrupt => crate::base::process::session::interrupt(),
                        frame => _ = self.keyboard.send(frame),
                    }
                }
            }
        }
    }

    /// Whether this is the first time that the client's frame at `position` arrives.
    fn is_news(&self, client: &str, position: usize) -> bool {
        self.audience.send_if_modified(|audience| match audience.heard.get_mut(client) {
            Some(heard) if *heard < position => {
                *heard = position;
                true
            }
            _ => false,
        })
    }
}
