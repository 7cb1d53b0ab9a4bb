//! One module directory, parsed no further than is needed.

use std::sync::OnceLock;

use super::code::{Code, File, Holder};
use super::names::{UNIT_FILES, is_override_file, is_terraform_file};
use super::reads::Read;
use super::skim::skim;
use crate::base::diagnostic::Span;
use crate::base::files::{EntryKind, Files};
use crate::base::path::ProjectPath;
use crate::language::syntax::{Expr, ExprKind, Name};

pub(crate) struct Module {
    pub dir: ProjectPath,
    pub(super) exists: bool,
    /// Terragrunt runs here.
    pub is_unit: bool,
    /// Both of a `.tf` file and its `.tofu` twin, since either program may run.
    pub(super) files: Vec<File>,
    /// What it reads whoever calls it, or `None` if that depends on its variables.
    pub(super) fixed_reads: OnceLock<Option<Vec<Read>>>,
    /// The calls, and whether skimming proved that it reads no files.
    calls: OnceLock<(Vec<Call>, bool)>,
    code: OnceLock<Code>,
}

pub(super) struct Call {
    pub name: Name,
    pub source: Expr,
}

impl Module {
    pub fn read(files: &dyn Files, dir: &ProjectPath) -> Self {
        Self::of_some_files(files, dir, &|_| true)
    }

    pub(super) fn of_some_files(
        files: &dyn Files,
        dir: &ProjectPath,
        accepts: &dyn Fn(&str) -> bool,
    ) -> Self {
        let listed = files.list(dir);
        let entries =
            listed.iter().flatten().filter(|entry| is_terraform_file(&entry.name) && accepts(&entry.name));
        let read = entries.filter_map(|entry| {
            let path = dir.child(&entry.name);
            // Opening a pipe would wait for ever. A dangling link is kept, to be reported.
            let is_file = entry.kind == EntryKind::File
                || files.kind(&path).ok().is_none_or(|kind| kind == EntryKind::File);
            is_file.then(|| File::read(files, path))
        });
        let (fixed_reads, calls, code) = Default::default();
        let is_unit = listed.iter().flatten().any(|entry| UNIT_FILES.contains(&&*entry.name));
        Self {
            dir: dir.clone(),
            exists: listed.is_ok(),
            is_unit,
            files: read.collect(),
            fixed_reads,
            calls,
            code,
        }
    }

    pub fn code(&self) -> &Code {
        self.code.get_or_init(|| Code::of_files(&self.files))
    }

    pub(super) fn is_parsed(&self) -> bool {
        self.code.get().is_some()
    }

    /// The source and version of each module that it calls from elsewhere.
    pub fn remote_calls(&self) -> Vec<String> {
        let remote = self
            .calls()
            .iter()
            .filter(|call| !call.source.as_str().is_some_and(|source| source.starts_with('.')));
        let version =
            |call: &Call| self.code().definitions(Holder::Call(call.name.clone()), "version").last();
        remote
            .map(|call| {
                format!(
                    "{} {}",
                    call.source.span.text(),
                    version(call).map_or("", |version| version.span.text())
                )
            })
            .collect()
    }

    /// Whether there is anything to plan, here or in the source of a unit.
    pub fn is_runnable(&self) -> bool {
        self.is_unit || self.has_code()
    }

    /// The path and the text of each of its files.
    pub fn sources(
        &self,
    ) -> impl Iterator<Item = (&ProjectPath, &std::sync::Arc<crate::base::diagnostic::Source>)> {
        self.files.iter().map(|file| (&file.path, &file.source))
    }

    pub fn has_code(&self) -> bool {
        !self.files.is_empty()
    }

    /// Whether any of these words is in its text, which is quicker to tell than anything about its blocks.
    pub fn mentions(&self, words: &[&str]) -> bool {
        self.files.iter().any(|file| words.iter().any(|word| file.source.text.contains(word)))
    }

    /// The text of each of its files.
    #[cfg(all(feature = "provider", unix))]
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(|file| &*file.source.text)
    }

    pub(super) fn calls(&self) -> &[Call] {
        &self.outline().0
    }

    pub(super) fn is_plain(&self) -> bool {
        self.outline().1
    }

    fn outline(&self) -> &(Vec<Call>, bool) {
        self.calls.get_or_init(|| match skimmed_calls(&self.files) {
            Some(calls) => (calls, true),
            None => (parsed_calls(self.code()), false),
        })
    }
}

fn skimmed_calls(files: &[File]) -> Option<Vec<Call>> {
    let mut calls = Vec::new();
    for File { path, source, error } in files {
        if error.is_some() || path.name().ends_with(".json") || is_override_file(path.name()) {
            return None;
        }
        calls.extend(skim(&source.text)?.into_iter().map(|call| Call {
            name: source.text[call.name].into(),
            source: Expr {
                span: Span::new(source, call.source.start - 1..call.source.end + 1),
                kind: ExprKind::String(source.text[call.source].into()),
            },
        }));
    }
    Some(calls)
}

fn parsed_calls(code: &Code) -> Vec<Call> {
    let mut seen = rustc_hash::FxHashSet::default();
    let names = code.blocks_of("module").filter_map(|block| Some(&block.labels.first()?.text));
    let calls = names.filter(|name| seen.insert(*name)).flat_map(|name| {
        let sources = code.definitions(Holder::Call(name.clone()), "source");
        sources.iter().map(|source| Call { name: name.clone(), source: source.clone() })
    });
    calls.collect()
}
