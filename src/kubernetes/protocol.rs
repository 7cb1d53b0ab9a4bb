//! Defines the frames that a client and a runner exchange through a forwarded port.
//!
//! Each frame is a tag, a length and a payload. Both sides skip tags that they do not know. The frames
//! that a runner sends, laid end to end, are also the stored form of a transcript.

use std::io;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// The runner's port. It is on the pod's loopback interface, so that only the API server can reach it.
pub(super) const PORT: u16 = 7317;
pub(super) const VERSION: u32 = 1;
/// How long a side stays quiet before it sends a [`Frame::Ping`].
pub(super) const PING_INTERVAL: Duration = Duration::from_secs(10);
/// How long a side waits for a frame before it takes the other for gone.
pub(super) const SILENCE: Duration = Duration::from_secs(60);

/// One message. The frames up to `Received` come from a client, except that both sides ping; the rest come from the
/// runner.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Frame {
    /// A client's first frame.
    Hello(Hello),
    Ping,

    Stdin(Vec<u8>),
    StdinEnd,
    Resize(WindowSize),
    Interrupt,
    /// The client has everything up to [`Frame::Exit`].
    Received,

    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
    /// A line from the runner itself.
    Notice(String),
    /// The reason why the command had to be run again without the provider relay.
    RelayFallback(String),
    /// A file that the command wrote, by its path in the pod.
    File(String, Vec<u8>),
    Exit(i32),
}

/// The opening of a connection, which lets a client resume where its last one ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Hello {
    pub version: u32,
    /// The client's id. A client repeats all its input when it reconnects, and by the id the runner drops what it has
    /// seen.
    pub client: String,
    /// How many frames of the transcript the client already has.
    pub skip: usize,
}

/// The size of the user's terminal.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct WindowSize {
    pub rows: u16,
    pub columns: u16,
}

impl Frame {
    pub fn encode(&self) -> Vec<u8> {
        fn json(value: &impl Serialize) -> Vec<u8> {
            serde_json::to_vec(value).unwrap_or_default()
        }
        let (tag, payload): (u8, &[u8]) = match self {
            Self::Hello(hello) => (b'H', &json(hello)),
            Self::Ping => (b'P', &[]),
            Self::Stdin(bytes) => (b'0', bytes),
            Self::StdinEnd => (b'D', &[]),
            Self::Resize(size) => (b'W', &json(size)),
            Self::Interrupt => (b'C', &[]),
            Self::Received => (b'R', &[]),
            Self::Stdout(bytes) => (b'1', bytes),
            Self::Stderr(bytes) => (b'2', bytes),
            Self::Notice(line) => (b'N', line.as_bytes()),
            Self::RelayFallback(reason) => (b'A', reason.as_bytes()),
            Self::File(path, content) => (b'F', &[path.as_bytes(), b"\0", content].concat()),
            Self::Exit(code) => (b'X', &json(code)),
        };
        [&[tag][..], &(payload.len() as u64).to_be_bytes(), payload].concat()
    }

    /// The frame with this tag and payload, or `None` for an unknown tag.
    fn decode(tag: u8, mut payload: Vec<u8>) -> io::Result<Option<Self>> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ok(Some(match tag {
            b'H' => Self::Hello(serde_json::from_slice(&payload)?),
            b'P' => Self::Ping,
            b'0' => Self::Stdin(payload),
            b'D' => Self::StdinEnd,
            b'W' => Self::Resize(serde_json::from_slice(&payload)?),
            b'C' => Self::Interrupt,
            b'R' => Self::Received,
            b'1' => Self::Stdout(payload),
            b'2' => Self::Stderr(payload),
            b'N' => Self::Notice(text(&payload)),
            b'A' => Self::RelayFallback(text(&payload)),
            b'F' => {
                let end = payload.iter().position(|&byte| byte == 0).ok_or(io::ErrorKind::InvalidData)?;
                let content = payload.split_off(end + 1);
                Self::File(text(&payload[..end]), content)
            }
            b'X' => Self::Exit(serde_json::from_slice(&payload)?),
            _ => return Ok(None),
        }))
    }

    /// The next frame, or `None` for one of a later version. Not cancel-safe.
    pub async fn read(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Option<Self>> {
        let tag = tokio::time::timeout(SILENCE, from.read_u8()).await??;
        let length = from.read_u64().await?;
        let mut payload = Vec::new();
        let mut rest = from.take(length);
        while tokio::time::timeout(SILENCE, rest.read_buf(&mut payload)).await?? > 0 {}
        if rest.limit() > 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Self::decode(tag, payload)
    }

    pub async fn write(&self, to: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        to.write_all(&self.encode()).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn frames_survive_the_wire_and_a_cut_is_noticed() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..50 {
            let bytes: Vec<u8> = (0..random.usize(..300)).map(|_| random.u8(..)).collect();
            let frames = [
                Frame::Hello(Hello { version: VERSION, client: "a".into(), skip: random.usize(..) }),
                Frame::Stdin(bytes.clone()),
                Frame::Resize(WindowSize { rows: random.u16(..), columns: 80 }),
                Frame::Stderr(bytes.clone()),
                Frame::RelayFallback("a provider crashed".into()),
                Frame::File("/a/b".into(), bytes),
                Frame::Exit(random.i32(..)),
            ];
            for frame in frames {
                let wire = frame.encode();
                assert_eq!(Frame::read(&mut &wire[..]).await.unwrap(), Some(frame));
                assert!(Frame::read(&mut &wire[..random.usize(..wire.len())]).await.is_err());
            }
        }
    }

    #[tokio::test]
    async fn a_frame_of_a_later_version_is_skipped() {
        let wire = [&b"?\0\0\0\0\0\0\0\x02hi"[..], &Frame::Ping.encode()].concat();
        let mut wire = &wire[..];
        assert_eq!(Frame::read(&mut wire).await.unwrap(), None);
        assert_eq!(Frame::read(&mut wire).await.unwrap(), Some(Frame::Ping));
    }
}
