//! The log on disk: a line of JSON for the header, and one for each step.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize};
use sha2::{Digest, Sha256};

use crate::base::path::ProjectPath;

pub(super) const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    pub version: u32,
    pub command: String,
}

/// The last one in a log may not have been taken.
#[derive(Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "lowercase")]
pub(super) enum Step {
    /// One that did not exist is created.
    Directory {
        #[serde(deserialize_with = "project_path")]
        path: ProjectPath,
    },
    Rename {
        #[serde(deserialize_with = "project_path")]
        from: ProjectPath,
        #[serde(deserialize_with = "project_path")]
        to: ProjectPath,
    },
    /// If it `replaces` something, that is saved under the number of the step, counted from 0.
    File {
        #[serde(deserialize_with = "project_path")]
        path: ProjectPath,
        new: Print,
        replaces: bool,
    },
}

fn project_path<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ProjectPath, D::Error> {
    let text = String::deserialize(deserializer)?;
    let path = ProjectPath::root().resolve(&text).filter(|path| !path.is_root());
    path.ok_or_else(|| serde::de::Error::custom(format!("{text} is not in the project")))
}

/// What tells whether someone has changed what is at a path.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Print {
    Absent,
    /// The SHA-256 of a file, in Base64.
    File(String),
    Link(String),
    Other,
}

impl Print {
    pub fn of(content: &[u8]) -> Self {
        Self::File(BASE64_STANDARD.encode(Sha256::digest(content)))
    }

    pub fn of_link(target: &Path) -> Self {
        Self::Link(target.to_string_lossy().into_owned())
    }

    pub fn at(path: &Path) -> io::Result<Self> {
        match path.symlink_metadata() {
            Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                Ok(Self::Absent)
            }
            Err(cause) => Err(cause),
            Ok(found) if found.is_symlink() => Ok(Self::of_link(&fs::read_link(path)?)),
            Ok(found) if found.is_file() => {
                let (mut file, mut hash, mut part) = (File::open(path)?, Sha256::new(), [0; 8192]);
                while let length @ 1.. = file.read(&mut part)? {
                    hash.update(&part[..length]);
                }
                Ok(Self::File(BASE64_STANDARD.encode(hash.finalize())))
            }
            Ok(_) => Ok(Self::Other),
        }
    }
}

pub(super) fn append(log: &mut File, entry: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(entry)?;
    line.push(b'\n');
    log.write_all(&line)
}

/// `None` if the edit had not begun. A last line that is cut short is of a step that was not taken.
pub(super) fn read(log: &mut File) -> io::Result<Option<(Header, Vec<Step>)>> {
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
