//! Turns the paths that a unit names into its inputs.

use super::trace::Trace;
use crate::analysis::terraform::{Form, Input, InputKind, Place, UnknownPath};
use crate::base::diagnostic::Span;
use crate::base::files::{EntryKind, Glob};
use crate::base::path::ProjectPath;
use crate::language::value::{Piece, Text, Value};

/// Where a path is written, and what it starts from.
#[derive(Clone, Copy)]
pub(super) struct Mention<'a> {
    pub base: &'a ProjectPath,
    pub span: &'a Span,
    /// The input that the file with the mention is.
    pub from: Option<usize>,
    /// A failure here is expected, as in `try`, and needs no warning.
    pub may_fail: bool,
}

impl Trace<'_> {
    pub fn place(&self, base: &ProjectPath, path: &Text) -> Place {
        if !std::path::Path::new(path.start()).is_absolute() {
            return path.place(base);
        }
        let root = self.library.files.root().to_string_lossy();
        match path.strip_prefix(&root) {
            Some(rest) if rest.start().is_empty() || rest.start().starts_with(['/', '\\']) => {
                Text::from("./").then(rest).place(&ProjectPath::root())
            }
            _ => Place::EnvMode,
        }
    }

    /// The strings that `value` may be. Of those that cannot be evaluated, a warning says why.
    pub fn texts(&self, value: &Value, at: Mention) -> Vec<Text> {
        let mut texts = Vec::new();
        for alternative in value.alternatives() {
            match alternative.failure() {
                Some(_) if at.may_fail => {}
                Some(failure) => self.lose(failure),
                None => texts.extend(alternative.texts()),
            }
        }
        texts
    }

    /// Notes that `path` is read. Gives those of its possibilities that are known and in the project, each with
    /// its place among the inputs.
    pub fn read(&self, kind: InputKind, path: &Value, at: Mention) -> Vec<(ProjectPath, usize)> {
        let paths = self.exact_paths(kind, path, at);
        paths.into_iter().map(|path| (path.clone(), self.add(kind, path, at))).collect()
    }

    /// Those of the possibilities of `path` that are known and in the project. The others are noted as patterns.
    pub fn exact_paths(&self, kind: InputKind, path: &Value, at: Mention) -> Vec<ProjectPath> {
        let mut exact = Vec::new();
        for text in self.texts(path, at) {
            if text.has_gaps() {
                self.doubt(at.span, "this path");
            }
            match self.place(at.base, &text) {
                Place::Exact(path) => exact.push(path),
                // That would be all the other units, too.
                Place::Below(dir, None) if self.unit.is_within(&dir) => self
                    .findings
                    .borrow_mut()
                    .unknown_paths
                    .push(UnknownPath { kind, text, span: at.span.clone() }),
                Place::Unknown if text.has_gaps() => self
                    .findings
                    .borrow_mut()
                    .unknown_paths
                    .push(UnknownPath { kind, text, span: at.span.clone() }),
                Place::Below(dir, pattern) => self.add_pattern(kind, dir, pattern, at),
                Place::EnvMode | Place::Unknown => {}
            }
        }
        exact
    }

    /// Notes that the files which match a glob are read.
    pub fn read_matching(&self, pattern: &Text, at: Mention) {
        match (Glob::split(pattern.start()), pattern.known()) {
            (Some((dir, names)), Some(_)) => {
                if let Place::Exact(dir) = self.place(at.base, &Text::from(dir).then(".")) {
                    self.add_pattern(InputKind::Fileset, dir, Glob::new(names).ok(), at);
                }
            }
            (Some((dir, _)), None) => {
                _ = self.read(InputKind::Fileset, &Text::from(dir).then(Piece::Gap).into(), at)
            }
            (None, Some(path)) => _ = self.read(InputKind::Fileset, &path.into(), at),
            (None, None) => {
                _ = self.read(InputKind::Fileset, &Text::from(pattern.start()).then(Piece::Gap).into(), at);
            }
        }
    }

    /// A word of a command counts if it names a file of the project, such as a script.
    pub fn read_if_file(&self, word: &Value, at: Mention) {
        for word in word.texts().iter().filter(|word| word.contains("/")) {
            if let Place::Exact(path) = self.place(at.base, word)
                && self.library.files.kind(&path).is_ok_and(|kind| kind == EntryKind::File)
            {
                self.add(InputKind::Path, path, at);
            }
        }
    }

    /// Gives the place of `path` among the inputs.
    pub fn add(&self, kind: InputKind, path: ProjectPath, at: Mention) -> usize {
        let findings = &mut *self.findings.borrow_mut();
        let index = *findings.places.entry(path.clone()).or_insert(findings.inputs.len());
        let span = Some(at.span.clone());
        match findings.inputs.get_mut(index) {
            // The search that found it says less than its use.
            Some(known) if known.kind == InputKind::Sought || kind == InputKind::Module => known.kind = kind,
            Some(_) => {}
            None => findings.inputs.push(Input {
                kind,
                path,
                pattern: None,
                from: at.from,
                span,
                form: Form::Computed,
            }),
        }
        index
    }

    pub fn add_pattern(&self, kind: InputKind, path: ProjectPath, pattern: Option<Glob>, at: Mention) {
        let span = Some(at.span.clone());
        self.findings.borrow_mut().inputs.push(Input {
            kind,
            path,
            pattern,
            from: at.from,
            span,
            form: Form::Prefix,
        });
    }
}

/// The path in a `source`, unless that is something to download.
pub(super) fn local_source(source: &Text) -> Option<Text> {
    let path = source.strip_prefix("file://").unwrap_or_else(|| source.clone());
    let path = path.split(|c| c == '?').swap_remove(0);
    let first = path.start().split(['/', '\\']).next()?;
    let is_host = first.contains(['.', '@']) && !first.starts_with('.');
    (!path.is_empty() && !is_host && !path.contains("::") && !path.contains("://")).then_some(path)
}
