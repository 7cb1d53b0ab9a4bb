//! Tells a checkout that git converted to CRLF from templates that were committed that way.

use super::{header, is_generated};
use crate::base::files::{EntryKind, Files};
use crate::base::git::Snapshot;
use crate::codegen::project::{ConfigFile, Directory, Project};

/// Whether git converted this checkout to CRLF. The header of a generated file tells, or else git's index does.
pub(super) fn is_converted(project: &Project) -> bool {
    let with_crlf = || {
        let all =
            project.directories().iter().flat_map(|dir| dir.config_files().map(move |file| (dir, file)));
        all.filter(|(_, file)| !file.templates.is_empty() && has_crlf(file.source.text.as_bytes()))
    };
    if let Some(is_converted) = with_crlf().find_map(|(dir, file)| header_has_crlf(project, dir, file)) {
        return is_converted;
    }
    let Some((_, file)) = with_crlf().next() else { return false };
    let staged = Snapshot::of_index(project.root()).ok();
    staged.is_some_and(|staged| staged.read(&file.path, usize::MAX).is_ok_and(|bytes| !has_crlf(&bytes)))
}

/// Whether the header of a file that `file` has generated ends in CRLF, or `None` if there is no such file. No header
/// is written with CRLF, whatever the template has, so only git can have put it there.
fn header_has_crlf(project: &Project, directory: &Directory, file: &ConfigFile) -> Option<bool> {
    let mut outputs = project.stacks_within(&directory.path).flat_map(|stack| {
        file.templates.iter().filter_map(|template| stack.dir.resolve(&template.label.text))
    });
    outputs.find_map(|path| {
        project.files().kind(&path).ok().filter(|kind| *kind == EntryKind::File)?;
        let start = project.files().read(&path, header::LONGEST).ok()?;
        is_generated(&start, &project.config).then(|| has_crlf(&start))
    })
}

/// Whether the first line of `bytes` ends in CRLF.
fn has_crlf(bytes: &[u8]) -> bool {
    memchr::memchr(b'\n', bytes).is_some_and(|end| bytes[..end].ends_with(b"\r"))
}
