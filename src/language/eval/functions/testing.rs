//! Helpers for the tests of all function families.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use super::{CallError, Host, json, lookup};
use crate::base::files::{Disk, Overlay};
use crate::base::path::ProjectPath;
use crate::codegen::project::Project;
use crate::language::eval::World;
use crate::language::value::{Error, Fields, Value};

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

/// Calls the function `name` in a stack that has [`FILES`].
pub(super) fn call(name: &str, args: Vec<Value>) -> Result<Value, CallError> {
    lookup(name).unwrap().invoke(args, &FixedFiles)
}

/// The value that the JSON `text` stands for.
pub(super) fn json(text: &str) -> Value {
    json::decode(text).unwrap()
}

const FILES: &[(&str, &[u8])] =
    &[("a.txt", b"hello\n"), ("wide.bin", b"\xff\xfeh\0"), ("sub/é.json", b"{}"), ("sub/[x]/c.txt", b"")];

static PROJECT: LazyLock<Project> = LazyLock::new(|| {
    let mut files = Overlay::new(Arc::new(Disk::new("/nonexistent")));
    let root = ProjectPath::root();
    for (name, bytes) in FILES {
        files.write(&root.child("stack").resolve_clamped(name), *bytes);
    }
    files.write(&root.child("root.tm"), "terramate {\nconfig {\nexperiments = [\"toml-functions\"]\n}\n}");
    Project::load(Arc::new(files)).unwrap()
});

/// A host with a few files and no evaluator.
struct FixedFiles;

impl Host for FixedFiles {
    fn base_dir(&self) -> &Path {
        Path::new("/nonexistent/stack")
    }

    fn world(&self) -> Result<&dyn World, Error> {
        Ok(PROJECT.world())
    }

    fn spend(&self, _: u64) -> Result<(), Error> {
        Ok(())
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
}
