//! The command by which Terramate's editor extensions make a stack.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;
use url::Url;

use super::workspace::Home;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::files::{Disk, write_file};
use crate::codegen::project::Project;
use crate::edit::create::{Attributes, NewStack, STACK_FILE, already_there, check_location};

pub(super) const COMMAND: &str = "terramate.createStack";

pub(super) fn create_stack(arguments: &[Value], folders: &[PathBuf]) -> Result<()> {
    let (mut uri, mut attributes) = (None, Attributes::default());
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
    let Home { root, path: dir, .. } =
        Home::of(&uri, folders).ok_or_else(|| Diagnostic::error(format!("{uri} is not in a project")))?;
    let (project, _) = Project::read(Arc::new(Disk::new(&root)), None);
    already_there(&project, &dir).map_or_else(|| check_location(&project, &dir), Err)?;
    let (host, stack) = (dir.to_host(&root), NewStack::new(&root, dir, &attributes)?);
    std::fs::create_dir_all(&host)
        .and_then(|()| write_file(&host.join(STACK_FILE), stack.text.as_bytes()))
        .map_err(|cause| Diagnostic::io("create", &stack.dir, &cause))
}
