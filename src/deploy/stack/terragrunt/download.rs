//! Fetches the remote sources of `unit` and `stack` blocks, so that a plan knows the units as they really are.

use std::fs;
use std::io;
use std::path::Path;
use std::sync::Arc;

use super::PROGRAM;
use crate::analysis::terragrunt::SourceDownloader;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::files::{Disk, Files, Memo, Overlay, Scratch};
use crate::base::path::ProjectPath;
use crate::base::process;
use crate::codegen::project::TERRAGRUNT_STACK_FILE;
use crate::language::syntax::quote;

/// The size of the largest file that is kept. A larger one is no configuration.
const MOST_BYTES: u64 = 1 << 20;

/// Downloads each remote source once. Terragrunt does the fetching, since it knows every kind of source and its
/// credentials.
#[derive(Default)]
pub(crate) struct UnitDownloads(Memo<String, Result<Arc<dyn Files>>>);

impl SourceDownloader for UnitDownloads {
    fn download(&self, source: &str) -> Result<Arc<dyn Files>> {
        self.0.get(source.to_owned(), || fetch(source))
    }
}

/// Has Terragrunt generate one unit from `source` in a temporary directory, and returns the unit's files.
fn fetch(source: &str) -> Result<Arc<dyn Files>> {
    let cannot_keep = |cause| Diagnostic::io("keep", "a download", &cause);
    let scratch = Scratch::new().map_err(cannot_keep)?;
    let block =
        format!("unit \"it\" {{\nsource = {}\npath = \"it\"\nno_validation = true\n}}\n", quote(source));
    fs::write(scratch.path().join(TERRAGRUNT_STACK_FILE), block).map_err(cannot_keep)?;

    let mut command = process::command(PROGRAM, scratch.path());
    command.args(["stack", "generate", "--non-interactive", "--no-color", "--log-level=error"]);
    command.env("PWD", scratch.path()).stdin(std::process::Stdio::null());
    let output = process::capture(&mut command).map_err(|cause| process::cannot_run(&command, &cause))?;
    if !output.status.success() {
        // What it says would quote the source, which may hold a token.
        let error = Diagnostic::error("Terragrunt cannot download this source");
        return Err(error.hint("`terragrunt stack generate` says why"));
    }
    Ok(Arc::new(read_into_memory(&scratch.path().join(".terragrunt-stack/it")).map_err(cannot_keep)?))
}

fn read_into_memory(dir: &Path) -> io::Result<Overlay> {
    // The directory is about to be removed, so the overlay is all that there is.
    let mut files = Overlay::new(Arc::new(Disk::new(dir)));
    for entry in walkdir::WalkDir::new(dir).into_iter().filter_entry(|entry| entry.file_name() != ".git") {
        let entry = entry?;
        let is_small_file = entry.path().metadata().is_ok_and(|it| it.is_file() && it.len() <= MOST_BYTES);
        if let Some(path) = ProjectPath::from_host(dir, entry.path()).filter(|_| is_small_file) {
            files.write(&path, fs::read(entry.path())?);
        }
    }
    Ok(files)
}
