//! What the tests of all families share.

use std::io;
use std::path::Path;

use super::{CallError, FileKind, Host, json, lookup};
use crate::value::{Error, Fields, Value};

/// Calls a function with a JSON array of arguments. `expected` is the result as JSON, or `error:`
/// or `fatal:` and a part of the message.
#[track_caller]
pub(super) fn check(name: &str, args: &str, expected: &str) {
    let result = call(name, json(args).as_items().unwrap().to_vec());
    match (result, expected.split_once(": ")) {
        (Err(error), Some((kind @ ("error" | "fatal"), part))) => {
            assert!(error.message.contains(part), "{name}: {}", error.message);
            assert_eq!(error.fatal, kind == "fatal", "{name}: {}", error.message);
        }
        (result, _) => {
            assert_eq!(result.map(|value| value.to_json().unwrap()).as_deref(), Ok(expected), "{name}")
        }
    }
}

pub(super) fn call(name: &str, args: Vec<Value>) -> Result<Value, CallError> {
    lookup(name).unwrap().invoke(args, &FixedFiles)
}

pub(super) fn json(text: &str) -> Value {
    json::decode(text).unwrap()
}

const FILES: &[(&str, &[u8])] = &[
    ("/project/stack/a.txt", b"hello\n"),
    ("/project/stack/wide.bin", b"\xff\xfeh\0"),
    ("/project/stack/sub/é.json", b"{}"),
    ("/project/stack/sub/[x]/c.txt", b""),
];

/// A host with a few files and no evaluator.
struct FixedFiles;

impl Host for FixedFiles {
    fn base_dir(&self) -> &Path {
        Path::new("/project/stack")
    }

    fn read_file(&self, path: &Path) -> io::Result<Vec<u8>> {
        let file = FILES.iter().find(|(name, _)| Path::new(name) == path);
        file.map(|(_, bytes)| bytes.to_vec()).ok_or(io::ErrorKind::NotFound.into())
    }

    fn file_kind(&self, path: &Path) -> io::Result<FileKind> {
        self.read_file(path)
            .map(|_| FileKind::File)
            .or_else(|_| self.list_dir(path).map(|_| FileKind::Directory))
    }

    fn list_dir(&self, path: &Path) -> io::Result<Vec<String>> {
        let children =
            FILES.iter().filter_map(|(name, _)| Path::new(name).strip_prefix(path).ok()?.iter().next());
        let mut names: Vec<String> = children.map(|name| name.to_string_lossy().into_owned()).collect();
        names.dedup();
        if names.is_empty() { Err(io::ErrorKind::NotFound.into()) } else { Ok(names) }
    }

    fn render_template(&self, _: &str, _: &str, _: &Fields) -> Result<Value, Error> {
        Err("there is no evaluator".into())
    }

    fn check_expression(&self, _: &str) -> Result<(), Error> {
        Err("there is no evaluator".into())
    }

    fn decode_attributes(&self, _: &str) -> Result<Value, Error> {
        Err("there is no evaluator".into())
    }

    fn vendor(&self, _: &str) -> Result<String, Error> {
        Err("nothing is vendored".into())
    }

    fn experiment_enabled(&self, _: &str) -> bool {
        true
    }
}
