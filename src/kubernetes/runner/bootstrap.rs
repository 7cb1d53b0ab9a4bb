//! Copies terrace into a pod whose image lacks it.
//!
//! That image may have another C library, or none, so the loader and the libraries of this very process
//! go along, behind a script that uses them.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::files::write_with_mode;
use crate::kubernetes::pod_paths::BIN;

/// Copies this program to the pod's shared volume. It is the command of the pod's second container.
pub(crate) fn bootstrap() -> Result<()> {
    copy_self(Path::new(BIN)).map_err(|cause| Diagnostic::io("copy terrace to", BIN, &cause))
}

/// Copies this program and its libraries into `dir`, with a script `terrace` that starts the copy.
fn copy_self(dir: &Path) -> io::Result<()> {
    fs::create_dir_all(dir)?;
    let program = std::env::current_exe()?;
    let copy = dir.join("program");
    fs::copy(&program, &copy)?;
    let mut loader = String::new();
    for library in mapped_libraries()?.iter().filter(|&library| *library != program) {
        for name in names_of(library)? {
            let target = dir.join(&name);
            fs::copy(library, &target)?;
            if name.starts_with("ld-") {
                loader = format!("{} --library-path {} ", target.display(), dir.display());
            }
        }
    }
    // The other container waits for the script, so it appears last and whole.
    let script = format!("#!/bin/sh\nexec {loader}{} \"$@\"\n", copy.display());
    write_with_mode(&dir.join("terrace"), script.as_bytes(), 0o755)
}

/// The shared libraries that this process has loaded.
fn mapped_libraries() -> io::Result<BTreeSet<PathBuf>> {
    let maps = fs::read_to_string("/proc/self/maps")?;
    let files = maps.lines().filter_map(|line| line.find('/').map(|start| &line[start..]));
    Ok(files.filter(|file| file.contains(".so")).map(PathBuf::from).collect())
}

/// Every name that `library` has in its directory. It is mapped under its real name, but asked for under that of a
/// link.
fn names_of(library: &Path) -> io::Result<Vec<String>> {
    let siblings = fs::read_dir(library.parent().unwrap_or(library))?.filter_map(|entry| entry.ok());
    let same = siblings.filter(|entry| entry.path().canonicalize().is_ok_and(|real| real == library));
    Ok(same.map(|entry| entry.file_name().display().to_string()).collect())
}
