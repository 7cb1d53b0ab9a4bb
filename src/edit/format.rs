//! Finds, formats and saves configuration files, for `terrace fmt`. They need not be part of a project.

use std::io::Read;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::files::{read_whole, write_file};
use crate::codegen::project::{SETTINGS_FILE, SKIP_FILE, is_config_file};
use crate::language::syntax;

/// The formatted contents of the file at `path`, if they differ. `name` is for errors.
pub(crate) fn format_file(path: &Path, name: &str) -> Result<Option<Vec<u8>>> {
    let is_regular = path.metadata().map_err(|cause| Diagnostic::io("read", name, &cause))?.is_file();
    if !is_regular {
        return Err(Diagnostic::error(format!("{name} is not a file")));
    }
    let original =
        read_all(std::fs::File::open(path).map_err(|cause| Diagnostic::io("read", name, &cause))?, name)?;
    Ok(Some(formatted(&original, name)?).filter(|formatted| *formatted != original))
}

/// All of `input`, up to the limit for a configuration file. `name` is for errors.
pub(crate) fn read_all(input: impl Read, name: &str) -> Result<Vec<u8>> {
    read_whole(input, syntax::MAX_FILE_BYTES).map_err(|cause| Diagnostic::io("read", name, &cause))
}

/// `original` formatted, in the same encoding. It must parse.
pub(crate) fn formatted(original: &[u8], name: &str) -> Result<Vec<u8>> {
    let source = syntax::decode(name, original.to_vec())?;
    syntax::parse_body(&source)?;
    let text = syntax::format(&source.text).map_err(|error| Diagnostic::error(error.within(name).message))?;
    Ok(syntax::encode_like(original, text))
}

/// Writes `formatted` to `path`. A link stays a link: the file behind it is written, provided that it is below `root`.
pub(crate) fn save(path: &Path, formatted: &[u8], root: &Path, name: &str) -> Result<()> {
    let real = path.canonicalize().map_err(|cause| Diagnostic::io("write", name, &cause))?;
    if path.is_symlink() && !real.starts_with(root) {
        return Err(Diagnostic::error(format!(
            "cannot format {name}: it is a link that leads out of the project"
        )));
    }
    write_file(&real, formatted).map_err(|cause| Diagnostic::io("write", name, &cause))
}

/// The configuration files below `dir`, sorted, outside hidden and skipped directories.
pub(crate) fn config_files(dir: &Path) -> Result<Vec<PathBuf>> {
    let is_searched = |entry: &DirEntry| {
        let is_hidden = entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".");
        let is_skipped = || entry.file_type().is_dir() && entry.path().join(SKIP_FILE).exists();
        !is_hidden && !is_skipped()
    };
    let mut files = Vec::new();
    for entry in WalkDir::new(dir).into_iter().filter_entry(is_searched) {
        let entry = entry.map_err(|cause| match (cause.path(), cause.io_error()) {
            (Some(path), Some(cause)) => Diagnostic::io("list", path.display(), cause),
            _ => Diagnostic::error(cause.to_string()),
        })?;
        let name = entry.file_name().to_string_lossy();
        if !entry.file_type().is_dir()
            && (is_config_file(&name) || name.ends_with(".tmgen") || name == SETTINGS_FILE)
        {
            files.push(entry.into_path());
        }
    }
    files.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    Ok(files)
}
