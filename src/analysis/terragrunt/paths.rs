//! Turns the paths that a unit names into its inputs.

use super::evaluation::Evaluation;
use crate::analysis::terraform::{InputKind, InputPath, PathForm, PathTarget, UnknownPath};
use crate::base::diagnostic::Span;
use crate::base::files::{EntryKind, Glob};
use crate::base::path::ProjectPath;
use crate::language::value::{Piece, Text, Value};

/// The context of a path in a configuration: where it is written, and what it starts from.
#[derive(Clone, Copy)]
pub(super) struct PathContext<'a> {
    pub base: &'a ProjectPath,
    pub span: &'a Span,
    /// The index among the inputs of the file that has the path; `None` for the unit's own file.
    pub from: Option<usize>,
    /// Whether a failure here is expected, as in `try`, and needs no warning.
    pub may_fail: bool,
}

impl Evaluation<'_> {
    /// Where `path` leads from `base`. An absolute path into the project, as Terragrunt's functions give, counts too.
    pub fn path_target(&self, base: &ProjectPath, path: &Text) -> PathTarget {
        if !std::path::Path::new(path.start()).is_absolute() {
            return path.path_target(base);
        }
        let root = self.shared.files.root().to_string_lossy();
        match path.strip_prefix(&root) {
            Some(rest) if rest.start().is_empty() || rest.start().starts_with(['/', '\\']) => {
                Text::from("./").then(rest).path_target(&ProjectPath::root())
            }
            _ => PathTarget::OutsideProject,
        }
    }

    /// The strings that `value` may be. Of those that cannot be evaluated, a warning says why.
    pub fn texts(&self, value: &Value, at: PathContext) -> Vec<Text> {
        let mut texts = Vec::new();
        for alternative in value.alternatives() {
            match alternative.failure() {
                Some(_) if at.may_fail => {}
                Some(failure) => self.warn_not_followed(failure),
                None => texts.extend(alternative.texts()),
            }
        }
        texts
    }

    /// Notes that `path` is read. Gives those of its possibilities that are known and in the project, each with
    /// its index among the inputs.
    pub fn read(&self, kind: InputKind, path: &Value, at: PathContext) -> Vec<(ProjectPath, usize)> {
        let paths = self.exact_paths(kind, path, at);
        paths.into_iter().map(|path| (path.clone(), self.add(kind, path, at))).collect()
    }

    /// The values of `path` that are known and in the project. The others are noted as patterns or as unknown paths.
    pub fn exact_paths(&self, kind: InputKind, path: &Value, at: PathContext) -> Vec<ProjectPath> {
        let mut exact = Vec::new();
        for text in self.texts(path, at) {
            if text.has_gaps() {
                self.warn_unknown(at.span, "this path");
            }
            match self.path_target(at.base, &text) {
                PathTarget::Exact(path) => exact.push(path),
                // That would be all the other units, too.
                PathTarget::Below(dir, None) if self.unit.is_within(&dir) => self.add_unknown(kind, text, at),
                PathTarget::Unknown if text.has_gaps() => self.add_unknown(kind, text, at),
                PathTarget::Below(dir, pattern) => self.add_pattern(kind, dir, pattern, at),
                PathTarget::OutsideProject | PathTarget::Unknown => {}
            }
        }
        exact
    }

    /// Notes that the files which match a glob are read.
    pub fn read_matching(&self, pattern: &Text, at: PathContext) {
        match (Glob::split(pattern.start()), pattern.known()) {
            (Some((dir, names)), Some(_)) => {
                if let PathTarget::Exact(dir) = self.path_target(at.base, &Text::from(dir).then(".")) {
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

    /// Notes a word of a command as an input if it names a file of the project, such as a script.
    pub fn read_if_file(&self, word: &Value, at: PathContext) {
        for word in word.texts().iter().filter(|word| word.contains("/")) {
            if let PathTarget::Exact(path) = self.path_target(at.base, word)
                && self.shared.files.kind(&path).is_ok_and(|kind| kind == EntryKind::File)
            {
                self.add(InputKind::Path, path, at);
            }
        }
    }

    /// Adds `path` to the inputs unless it is there, and returns its index.
    pub fn add(&self, kind: InputKind, path: ProjectPath, at: PathContext) -> usize {
        let facts = &mut *self.facts.borrow_mut();
        let index = *facts.input_indices.entry(path.clone()).or_insert(facts.inputs.len());
        let span = Some(at.span.clone());
        match facts.inputs.get_mut(index) {
            // The search that found it says less than its use.
            Some(known) if known.kind == InputKind::Sought || kind == InputKind::Module => known.kind = kind,
            Some(_) => {}
            None => facts.inputs.push(InputPath {
                kind,
                path,
                pattern: None,
                from: at.from,
                span,
                form: PathForm::Computed,
            }),
        }
        index
    }

    fn add_unknown(&self, kind: InputKind, text: Text, at: PathContext) {
        self.facts.borrow_mut().unknown_paths.push(UnknownPath { kind, text, span: at.span.clone() });
    }

    /// Adds the files below `path` that match `pattern`, or all of them, to the inputs.
    pub fn add_pattern(&self, kind: InputKind, path: ProjectPath, pattern: Option<Glob>, at: PathContext) {
        let span = Some(at.span.clone());
        self.facts.borrow_mut().inputs.push(InputPath {
            kind,
            path,
            pattern,
            from: at.from,
            span,
            form: PathForm::Prefix,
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
