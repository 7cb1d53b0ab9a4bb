//! Compares rendered files with those that exist, and decides what may be replaced or deleted.

use std::io::ErrorKind;

use super::header::{self, is_generated};
use super::render::render_ignoring_condition;
use super::{ChangeKind, RenderedFile};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::files::{EntryKind, is_temporary};
use crate::base::git;
use crate::base::path::ProjectPath;
use crate::codegen::project::{Directory, Project};
use crate::language::eval::Evaluator;

/// A file that has to be created or updated.
pub(super) struct NeededWrite {
    pub kind: ChangeKind,
    /// The value for [`Change::replaced`](super::Change::replaced).
    pub replaced: Option<Vec<u8>>,
}

/// The write that makes `path` hold `content`, or `None` if it does already.
///
/// Fails if something is there that may not be replaced, such as a link or a hand-written file.
pub(super) fn write_needed(
    project: &Project,
    path: &ProjectPath,
    file: &RenderedFile,
    content: &str,
) -> Result<Option<NeededWrite>> {
    const SMALL: usize = 4096;
    let refusal =
        |reason: &str| Diagnostic::error(format!("cannot generate {path}: {reason}")).at(&file.label.span);
    let Some(kind) = kind_of(project, path)? else {
        return Ok(Some(NeededWrite { kind: ChangeKind::Create, replaced: None }));
    };
    let leads_to_file =
        kind == EntryKind::File || project.files().kind(path).is_ok_and(|kind| kind == EntryKind::File);
    // With CRLF, the same content is at most twice as long.
    let limit = 2 * content.len() + header::LONGEST;
    let existing = if leads_to_file {
        Some(project.files().read(path, limit).map_err(|cause| Diagnostic::io("read", path, &cause))?)
    } else {
        None
    };
    // The line ends of a `generate_file` count, unless git has converted those of its template too.
    let ignores_line_ends = || file.has_header() || file.origin.source().text.contains("\r\n");
    match existing {
        Some(old)
            if old == content.as_bytes()
                || (ignores_line_ends() && same_but_for_crlf(&old, content.as_bytes())) =>
        {
            Ok(None)
        }
        _ if kind == EntryKind::Link => {
            Err(refusal("it is a symbolic link").hint("remove the link, or change the label"))
        }
        None => Err(refusal("something that is not a file is there")),
        Some(old) if !file.has_header() || is_generated(&old, &project.config) => {
            let replaced = (old.len() < limit.min(SMALL)).then_some(old);
            Ok(Some(NeededWrite { kind: ChangeKind::Update, replaced }))
        }
        Some(old) if header::has_other_style(&old) => {
            Err(refusal("the file has the other style of header").hint("delete it to have it generated anew"))
        }
        Some(_) => Err(refusal("a hand-written file is there")
            .hint("move its contents elsewhere and delete it, or change the label")),
    }
}

/// Whether `existing` has carriage returns, and equals `content` apart from those at the ends of lines.
fn same_but_for_crlf(existing: &[u8], content: &[u8]) -> bool {
    fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
        bytes.split(|&byte| byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line))
    }
    existing.contains(&b'\r') && lines(existing).eq(lines(content))
}

/// Whether to delete the file of a `generate_file` whose condition is false.
///
/// Such a file has no header to prove that it was generated, so it is deleted only if nothing would be lost: it is what
/// the template renders, or git has it. An `Err` is the warning that the file stays.
pub(super) fn should_delete_unwanted<'e>(
    project: &Project,
    path: &ProjectPath,
    file: &RenderedFile,
    evaluator: impl FnOnce() -> Evaluator<'e>,
) -> Result<bool> {
    let listed_parent = path.ancestors().nth(1).and_then(|dir| project.directory(dir));
    let kind = match listed_parent {
        Some(parent) => parent.entry(path.name()).map(|entry| entry.kind),
        None => kind_of(project, path)?,
    };
    let rendered = match kind {
        Some(EntryKind::File) => {
            file.template.and_then(|template| render_ignoring_condition(template, evaluator()))
        }
        Some(EntryKind::Link) => None,
        _ => return Ok(false),
    };
    let is_as_rendered = rendered.is_some_and(|content| {
        let existing = project.files().read(path, 2 * content.len() + 1);
        existing.is_ok_and(|old| old == content.as_bytes() || same_but_for_crlf(&old, content.as_bytes()))
    });
    if is_as_rendered || git::is_committed(project.root(), path) {
        return Ok(true);
    }
    let warning =
        Diagnostic::warning(format!("{path} is kept, although its `generate_file` is switched off"))
            .at(&file.label.span);
    Err(warning
        .note("git has no copy of the file as it is, and it is not what the template renders")
        .hint("delete it if you do not need it"))
}

/// The kind of entry at `path`, without following a link there, or `None` if there is none.
fn kind_of(project: &Project, path: &ProjectPath) -> Result<Option<EntryKind>> {
    if let Some(entry) = path.ancestors().nth(1).and_then(|dir| project.directory(dir)?.entry(path.name())) {
        return Ok(Some(entry.kind));
    }
    // It may be in a skipped directory, or differ in case on a file system that ignores case.
    let files = project.files();
    let kind = match files.link_target(path) {
        Ok(Some(_)) => Ok(EntryKind::Link),
        Ok(None) => files.kind(path),
        Err(cause) => Err(cause),
    };
    match kind {
        Ok(kind) => Ok(Some(kind)),
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(Diagnostic::io("look at", path, &cause)),
    }
}

/// The generated files in `directory` that no template writes: those with the header for which `is_wanted` is false.
pub(super) fn left_over(
    project: &Project,
    directory: &Directory,
    is_wanted: impl Fn(&ProjectPath) -> bool,
    warnings: &mut Diagnostics,
) -> Vec<ProjectPath> {
    let files =
        directory.entries.iter().filter(|entry| entry.kind == EntryKind::File && !is_temporary(&entry.name));
    let has_header = |path: &ProjectPath| {
        if let Some(known) = directory.own_file(path) {
            return is_generated(known.source.text.as_bytes(), &project.config);
        }
        match project.files().read(path, header::LONGEST) {
            Ok(start) => is_generated(&start, &project.config),
            Err(cause) => {
                if cause.kind() != ErrorKind::NotFound {
                    warnings.push(Diagnostic::io("read", path, &cause).into_warning());
                }
                false
            }
        }
    };
    files
        .map(|entry| directory.path.child(&entry.name))
        .filter(|path| !is_wanted(path))
        .filter(has_header)
        .collect()
}
