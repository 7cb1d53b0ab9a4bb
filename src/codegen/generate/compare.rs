//! Compares rendered files with those that are there, and decides what may be replaced or deleted.

use std::io::ErrorKind;

use super::header::{self, is_generated};
use super::render::render_regardless;
use super::{ChangeKind, Rendered};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::files::{EntryKind, is_temporary};
use crate::base::git;
use crate::base::path::ProjectPath;
use crate::codegen::project::{Directory, Project};
use crate::language::eval::Evaluator;

/// What must happen for `path` to hold `content`, if anything, and [`super::Change::replaced`].
pub(super) fn write_needed(
    project: &Project,
    path: &ProjectPath,
    file: &Rendered,
    content: &str,
) -> Result<Option<(ChangeKind, Option<Vec<u8>>)>> {
    const SMALL: usize = 4096;
    let refusal =
        |reason: &str| Diagnostic::error(format!("cannot generate {path}: {reason}")).at(&file.label.span);
    let Some(kind) = kind_of(project, path)? else { return Ok(Some((ChangeKind::Create, None))) };
    let leads_to_file =
        kind == EntryKind::File || project.files().kind(path).is_ok_and(|kind| kind == EntryKind::File);
    // With CRLF, the same content is at most twice as long.
    let limit = 2 * content.len() + header::LONGEST;
    let read = || project.files().read(path, limit);
    let existing =
        leads_to_file.then(read).transpose().map_err(|cause| Diagnostic::io("read", path, &cause))?;
    // A `generate_file` may mean its line ends, unless git converted the template's too.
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
            Ok(Some((ChangeKind::Update, Some(old).filter(|old| old.len() < limit.min(SMALL)))))
        }
        Some(old) if header::has_other_style(&old) => {
            Err(refusal("the file has the other style of header").hint("delete it to have it generated anew"))
        }
        Some(_) => Err(refusal("a hand-written file is there")
            .hint("move its contents elsewhere and delete it, or change the label")),
    }
}

fn same_but_for_crlf(existing: &[u8], content: &[u8]) -> bool {
    fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
        bytes.split(|&byte| byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line))
    }
    existing.contains(&b'\r') && lines(existing).eq(lines(content))
}

/// Whether to delete the file of a `generate_file` whose condition is false. It has no header to prove that
/// it was generated, so it goes only if nothing would be lost. An `Err` is the warning that it stays.
pub(super) fn deletes_unwanted<'e>(
    project: &Project,
    path: &ProjectPath,
    file: &Rendered,
    evaluator: impl FnOnce() -> Evaluator<'e>,
) -> Result<bool> {
    let listed = path
        .ancestors()
        .nth(1)
        .and_then(|dir| project.directory(dir))
        .map(|dir| dir.entry(path.name()).map(|entry| entry.kind));
    let Some(kind @ (EntryKind::File | EntryKind::Link)) =
        listed.map_or_else(|| kind_of(project, path), Ok)?
    else {
        return Ok(false);
    };
    let rendered = file
        .template
        .filter(|_| kind == EntryKind::File)
        .and_then(|template| render_regardless(template, evaluator()));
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

/// What is at `path`, without following a link there.
fn kind_of(project: &Project, path: &ProjectPath) -> Result<Option<EntryKind>> {
    if let Some(entry) = path.ancestors().nth(1).and_then(|dir| project.directory(dir)?.entry(path.name())) {
        return Ok(Some(entry.kind));
    }
    // It may be in a skipped directory, or differ in case on a file system that ignores case.
    let files = project.files();
    match files
        .link_target(path)
        .and_then(|target| if target.is_some() { Ok(EntryKind::Link) } else { files.kind(path) })
    {
        Ok(kind) => Ok(Some(kind)),
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(Diagnostic::io("look at", path, &cause)),
    }
}

/// The files in `directory` that have the header, leaving out those that `is_wanted`.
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
                let is_gone = cause.kind() == ErrorKind::NotFound;
                warnings.extend((!is_gone).then(|| Diagnostic::io("read", path, &cause).into_warning()));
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
