//! Holds the files of one module directory, and parses them no further than a question needs.

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashSet;

use super::code::{DefiningBlock, ModuleCode, ModuleFile};
use super::names::{UNIT_FILES, is_override_file, is_terraform_file};
use super::reads::FileRead;
use super::skim::skim;
use crate::base::diagnostic::{Source, Span};
use crate::base::files::{EntryKind, Files};
use crate::base::path::ProjectPath;
use crate::language::syntax::{Expr, ExprKind, Name};

/// The Terraform files of one directory. Their text is read at once, and parsed on first use.
pub(crate) struct Module {
    pub dir: ProjectPath,
    /// Whether the directory could be listed.
    pub(super) exists: bool,
    /// Whether the directory has a Terragrunt configuration.
    pub is_unit: bool,
    /// The Terraform files. A `.tf` file is here even beside its `.tofu` twin, since either program may run.
    pub(super) files: Vec<ModuleFile>,
    /// The module's reads if they are the same for every caller, or `None` if they depend on its variables.
    pub(super) fixed_reads: OnceLock<Option<Vec<FileRead>>>,
    outline: OnceLock<Outline>,
    code: OnceLock<ModuleCode>,
}

/// The facts about a module that skimming can mostly give without parsing.
struct Outline {
    calls: Vec<ModuleCall>,
    /// Skimming has proved that the module reads no files.
    reads_no_files: bool,
}

/// A `module` block with one of the sources that it may have.
pub(super) struct ModuleCall {
    pub name: Name,
    pub source: Expr,
}

impl Module {
    pub fn read(files: &dyn Files, dir: &ProjectPath) -> Self {
        Self::of_some_files(files, dir, &|_| true)
    }

    /// Reads only the Terraform files in `dir` whose names it `accepts`.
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
            is_file.then(|| ModuleFile::read(files, path))
        });

        let is_unit = listed.iter().flatten().any(|entry| UNIT_FILES.contains(&&*entry.name));
        Self {
            dir: dir.clone(),
            exists: listed.is_ok(),
            is_unit,
            files: read.collect(),
            fixed_reads: OnceLock::new(),
            outline: OnceLock::new(),
            code: OnceLock::new(),
        }
    }

    /// The parsed blocks. The first call parses every file.
    pub fn code(&self) -> &ModuleCode {
        self.code.get_or_init(|| ModuleCode::of_files(&self.files))
    }

    pub(super) fn is_parsed(&self) -> bool {
        self.code.get().is_some()
    }

    /// The source and version, as written, of each module that it calls by anything but a relative path.
    pub fn remote_calls(&self) -> Vec<String> {
        let remote = self
            .calls()
            .iter()
            .filter(|call| !call.source.as_str().is_some_and(|source| source.starts_with('.')));
        let version = |call: &ModuleCall| {
            self.code().definitions(DefiningBlock::Call(call.name.clone()), "version").last()
        };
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
    pub fn sources(&self) -> impl Iterator<Item = (&ProjectPath, &Arc<Source>)> {
        self.files.iter().map(|file| (&file.path, &file.source))
    }

    /// Whether the directory has any Terraform file.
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

    /// The module's calls, which skimming mostly finds without parsing.
    pub(super) fn calls(&self) -> &[ModuleCall] {
        &self.outline().calls
    }

    /// Whether the module is known, without parsing, to read no files.
    pub(super) fn reads_no_files(&self) -> bool {
        self.outline().reads_no_files
    }

    fn outline(&self) -> &Outline {
        self.outline.get_or_init(|| match skimmed_calls(&self.files) {
            Some(calls) => Outline { calls, reads_no_files: true },
            None => Outline { calls: parsed_calls(self.code()), reads_no_files: false },
        })
    }
}

/// The module calls in `files`, or `None` if any file has to be parsed.
fn skimmed_calls(files: &[ModuleFile]) -> Option<Vec<ModuleCall>> {
    let mut calls = Vec::new();
    for ModuleFile { path, source, error } in files {
        if error.is_some() || path.name().ends_with(".json") || is_override_file(path.name()) {
            return None;
        }
        calls.extend(skim(&source.text)?.into_iter().map(|call| ModuleCall {
            name: source.text[call.name].into(),
            source: Expr {
                span: Span::new(source, call.source.start - 1..call.source.end + 1),
                kind: ExprKind::String(source.text[call.source].into()),
            },
        }));
    }
    Some(calls)
}

/// The module calls in `code`, with override files applied.
fn parsed_calls(code: &ModuleCode) -> Vec<ModuleCall> {
    let mut seen = FxHashSet::default();
    let names = code.blocks_of("module").filter_map(|block| Some(&block.labels.first()?.text));
    let calls = names.filter(|name| seen.insert(*name)).flat_map(|name| {
        let sources = code.definitions(DefiningBlock::Call(name.clone()), "source");
        sources.iter().map(|source| ModuleCall { name: name.clone(), source: source.clone() })
    });
    calls.collect()
}
