//! Writes changes to files as a unified diff, which `git apply` accepts.

use std::io::Write;

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use similar::ChangeTag;
use similar::udiff::UnifiedHunkHeader;

use crate::base::diagnostic::{Diagnostic, Result, printable_lines};
use crate::base::files::{Files, line_edits};
use crate::cli::Context;
use crate::codegen::generate::{Change, ChangeKind};
use crate::language::value::limits::MAX_WEIGHT;

/// Prints what each change does to its file in `files`, in colour on a terminal.
pub(in crate::cli) fn print<'c>(
    files: &dyn Files,
    changes: impl Iterator<Item = &'c Change>,
    cx: &Context,
) -> Result<()> {
    let is_coloured = AutoStream::choice(&std::io::stdout()) != ColorChoice::Never;
    for change in changes {
        let is_in_subdirectory = cx.working_dir != files.root();
        let header = if is_in_subdirectory { GitHeader::Always } else { GitHeader::WhereNeeded };
        let diff = patch(&OldFile::read(files, change)?, change, header);
        if is_coloured {
            cx.print_exact(coloured(&printable_lines(&String::from_utf8_lossy(&diff))))?;
        } else {
            cx.print_exact(diff)?;
        }
    }
    Ok(())
}

/// The diff of one change as text, in which a byte that is not UTF-8 is replaced.
pub(in crate::cli) fn unified(files: &dyn Files, change: &Change) -> Result<String> {
    let mut old = OldFile::read(files, change)?;
    old.bytes = String::from_utf8_lossy(&old.bytes).into_owned().into_bytes();
    Ok(String::from_utf8_lossy(&patch(&old, change, GitHeader::WhereNeeded)).into_owned())
}

/// What a change replaces, as git sees it.
struct OldFile {
    bytes: Vec<u8>,
    is_link: bool,
}

impl OldFile {
    fn read(files: &dyn Files, Change { kind, path, .. }: &Change) -> Result<Self> {
        let bytes = match kind {
            ChangeKind::Create => Vec::new(),
            ChangeKind::Delete if let Ok(Some(target)) = files.link_target(path) => {
                return Ok(Self { bytes: target.into_os_string().into_encoded_bytes(), is_link: true });
            }
            _ => (files.read_host(&path.to_host(files.root()), MAX_WEIGHT))
                .map_err(|cause| Diagnostic::io("read", path, &cause))?,
        };
        Ok(Self { bytes, is_link: false })
    }
}

/// When a patch starts with `diff --git`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum GitHeader {
    /// Only where a plain diff cannot say it all: for an empty file, and for a link.
    WhereNeeded,
    /// For a patch that is made in a subdirectory, from which git would otherwise follow its paths.
    Always,
}

/// The patch that turns `old` into the result of the change.
fn patch(old: &OldFile, Change { kind, path, content, .. }: &Change, header: GitHeader) -> Vec<u8> {
    let a = quoted(&format!("a{path}"));
    let b = quoted(&format!("b{path}"));
    let is_empty = old.bytes.is_empty() && content.is_empty();
    let mut out = Vec::new();
    if is_empty || old.is_link || header == GitHeader::Always {
        let mode = if old.is_link { "120000" } else { "100644" };
        _ = match kind {
            ChangeKind::Create => writeln!(out, "diff --git {a} {b}\nnew file mode {mode}"),
            ChangeKind::Update => writeln!(out, "diff --git {a} {b}"),
            ChangeKind::Delete => writeln!(out, "diff --git {a} {b}\ndeleted file mode {mode}"),
        };
    }
    if is_empty {
        // Without a line between them, the next file's names would count as a part of this header.
        out.push(b'\n');
        return out;
    }
    for (mark, name, absent_if) in [("---", &a, ChangeKind::Create), ("+++", &b, ChangeKind::Delete)] {
        let name = if *kind == absent_if { "/dev/null" } else { name };
        // A tab shows where a name with spaces ends.
        _ = writeln!(out, "{mark} {name}{}", if name.contains(' ') { "\t" } else { "" });
    }
    write_hunks(&old.bytes, content.as_bytes(), &mut out);
    out
}

/// Appends the hunks from `old` to `new`. As for git, only LF ends a line, and a line may hold any bytes.
fn write_hunks(old: &[u8], new: &[u8], out: &mut Vec<u8>) {
    const CONTEXT_LINES: usize = 3;
    let old: Vec<_> = old.split_inclusive(|&byte| byte == b'\n').collect();
    let new: Vec<_> = new.split_inclusive(|&byte| byte == b'\n').collect();
    for hunk in similar::group_diff_ops(line_edits(&old, &new), CONTEXT_LINES) {
        _ = writeln!(out, "{}", UnifiedHunkHeader::new(&hunk));
        for line in hunk.iter().flat_map(|edit| edit.iter_changes(&old, &new)) {
            out.push(match line.tag() {
                ChangeTag::Equal => b' ',
                ChangeTag::Delete => b'-',
                ChangeTag::Insert => b'+',
            });
            out.extend_from_slice(line.value());
            if !line.value().ends_with(b"\n") {
                out.extend_from_slice(b"\n\\ No newline at end of file\n");
            }
        }
    }
}

/// A name as git writes it.
fn quoted(name: &str) -> String {
    let escaped = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if c.is_ascii_control() => format!("\\{:03o}", u32::from(c)),
        _ => c.to_string(),
    };
    let text: String = name.chars().map(escaped).collect();
    if text == name { text } else { format!("\"{text}\"") }
}

/// The diff of one file, in git's colours.
fn coloured(diff: &str) -> String {
    let mut is_header = true;
    let lines = diff.split_terminator('\n').map(|line| {
        is_header &= !line.starts_with('@');
        let style = match line.bytes().next() {
            _ if is_header => Style::new().bold(),
            Some(b'@') => AnsiColor::Cyan.on_default(),
            Some(b'+') => AnsiColor::Green.on_default(),
            Some(b'-') => AnsiColor::Red.on_default(),
            _ => Style::new(),
        };
        format!("{style}{line}{style:#}\n")
    });
    lines.collect()
}
