//! Reads and writes the journal's log, which has a line of JSON for the header and one for each step.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize};
use sha2::{Digest, Sha256};

use crate::base::path::ProjectPath;

pub(super) const VERSION: u32 = 1;

/// The first line of a log.
#[derive(Serialize, Deserialize)]
pub(super) struct LogHeader {
    pub version: u32,
    /// The command that makes the edit, as a warning names it later.
    pub command: String,
}

/// One change to the disk. It is logged before it is made, so the last step of a log may not have been taken.
#[derive(Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "lowercase")]
pub(super) enum JournalStep {
    /// A directory that did not exist is created.
    Directory {
        #[serde(deserialize_with = "project_path")]
        path: ProjectPath,
    },
    /// A file or directory is moved.
    Rename {
        #[serde(deserialize_with = "project_path")]
        from: ProjectPath,
        #[serde(deserialize_with = "project_path")]
        to: ProjectPath,
    },
    /// A file or link is written or deleted. If the step `replaces` something, that is saved in the journal's directory
    /// under the number of the step, counted from 0.
    File {
        #[serde(deserialize_with = "project_path")]
        path: ProjectPath,
        new: Fingerprint,
        replaces: bool,
    },
}

/// Reads a path from a log, and refuses the root and anything outside the project.
fn project_path<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ProjectPath, D::Error> {
    let text = String::deserialize(deserializer)?;
    let path = ProjectPath::root().resolve(&text).filter(|path| !path.is_root());
    path.ok_or_else(|| serde::de::Error::custom(format!("{text} is not in the project")))
}

/// A summary of what is at a path, which tells whether someone has changed it.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Fingerprint {
    Absent,
    /// The SHA-256 of a file, in Base64.
    File(String),
    /// The target of a link.
    Link(String),
    /// A directory or a special file.
    Other,
}

impl Fingerprint {
    /// The fingerprint of a file with this content.
    pub fn of(content: &[u8]) -> Self {
        Self::File(BASE64_STANDARD.encode(Sha256::digest(content)))
    }

    pub fn of_link(target: &Path) -> Self {
        Self::Link(target.to_string_lossy().into_owned())
    }

    /// The fingerprint of what is at `path` on the disk. A link is not followed.
    pub fn at(path: &Path) -> io::Result<Self> {
        match path.symlink_metadata() {
            Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                Ok(Self::Absent)
            }
            Err(cause) => Err(cause),
            Ok(found) if found.is_symlink() => Ok(Self::of_link(&fs::read_link(path)?)),
            Ok(found) if found.is_file() => {
                let mut file = File::open(path)?;
                let mut hash = Sha256::new();
                let mut part = [0; 8192];
                while let length @ 1.. = file.read(&mut part)? {
                    hash.update(&part[..length]);
                }
                Ok(Self::File(BASE64_STANDARD.encode(hash.finalize())))
            }
            Ok(_) => Ok(Self::Other),
        }
    }
}

/// Adds `entry` to the log as one line.
pub(super) fn append(log: &mut File, entry: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(entry)?;
    line.push(b'\n');
    log.write_all(&line)
}

/// Reads a log, or returns `None` if the edit had not begun. A last line that is cut short is left out, since its step
/// was not taken.
pub(super) fn read(log: &mut File) -> io::Result<Option<(LogHeader, Vec<JournalStep>)>> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let mut bytes = Vec::new();
    log.read_to_end(&mut bytes)?;
    let mut lines = bytes.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
    let Some(first) = lines.next() else { return Ok(None) };
    let Versioned { version } = serde_json::from_slice(first)?;
    if version != VERSION {
        return Err(io::Error::other(format!(
            "it has version {version}, and this terrace reads version {VERSION}"
        )));
    }
    Ok(Some((serde_json::from_slice(first)?, lines.map(serde_json::from_slice).collect::<Result<_, _>>()?)))
}
