//! Runs the command by which Terramate's editor extensions create a stack.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;
use url::Url;

use super::workspace::ProjectLocation;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::files::{Disk, write_file};
use crate::codegen::project::Project;
use crate::edit::create::{Attributes, NewStack, STACK_FILE, already_there, check_location};

pub(super) const COMMAND: &str = "terramate.createStack";

/// Creates the stack that `arguments` describe. Each is a string of the form `key=value`.
pub(super) fn create_stack(arguments: &[Value], folders: &[PathBuf]) -> Result<()> {
    let mut uri = None;
    let mut attributes = Attributes::default();
    for argument in arguments {
        match argument.as_str().and_then(|text| text.split_once('=')) {
            Some(("uri", text)) => uri = Url::parse(text).ok(),
            Some(("name", text)) => attributes.name = Some(text.to_owned()),
            Some(("description", text)) => attributes.description = Some(text.to_owned()),
            // Every new stack gets an id.
            Some(("genid", _)) => {}
            _ => {
                let error = Diagnostic::error(format!("{COMMAND} does not take {argument}"));
                return Err(error.hint("its arguments are `uri=`, `name=`, `description=` and `genid=`"));
            }
        }
    }
    let uri =
        uri.ok_or_else(|| Diagnostic::error(format!("{COMMAND} needs `uri=` with a directory's URI")))?;
    let ProjectLocation { root, path: dir, .. } = ProjectLocation::of(&uri, folders)
        .ok_or_else(|| Diagnostic::error(format!("{uri} is not in a project")))?;
    let (project, _) = Project::read(Arc::new(Disk::new(&root)), None);
    if let Some(error) = already_there(&project, &dir) {
        return Err(error);
    }
    check_location(&project, &dir)?;
    let host = dir.to_host(&root);
    let stack = NewStack::new(&root, dir, &attributes)?;
    std::fs::create_dir_all(&host)
        .and_then(|()| write_file(&host.join(STACK_FILE), stack.text.as_bytes()))
        .map_err(|cause| Diagnostic::io("create", &stack.dir, &cause))
}
