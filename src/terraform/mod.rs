//! What a Terraform root module reads: module calls, files and links, as far as they are known before a run.

mod backend;
mod code;
mod inputs;
mod json;
mod links;
mod module;
mod reads;
mod skim;
#[cfg(test)]
mod tests;
mod text;
mod values;

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use globset::GlobMatcher;
use rustc_hash::FxHashMap;

pub(crate) use backend::Backend;
pub(crate) use code::{Code, is_terraform_file};
pub(crate) use inputs::glob;

use self::links::Links;
use self::module::Module;
use crate::diagnostic::{Diagnostics, Span};
use crate::path::ProjectPath;
use crate::project::Files;

/// Answers for any number of root modules, from any thread, reading each called module once.
pub(crate) struct Reader<'f> {
    files: &'f dyn Files,
    modules: Memo<Arc<Module>>,
    links: Links<'f>,
}

/// Narrows what counts as a root module's own.
#[derive(Clone, Copy, Default)]
pub(crate) struct Options<'a> {
    /// Accepts the names of the Terraform files that make up the root module. Without it, all do.
    pub root_files: Option<&'a dyn Fn(&str) -> bool>,
    /// Tells the directories below the root module that belong to another, so their links are not followed.
    pub is_foreign: Option<&'a dyn Fn(&ProjectPath) -> bool>,
    /// Follow only module calls and links.
    pub skip_file_reads: bool,
}

/// What a root module reads besides its own directory.
#[derive(Default)]
pub(crate) struct Inputs {
    /// One entry for each reference, so a module that is called twice is here twice.
    pub list: Vec<Input>,
    /// Broken files, missing modules, and references that cannot be followed.
    pub warnings: Diagnostics,
}

#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub kind: InputKind,
    /// A file, or a directory with all that is below it. It need not exist. For all but a `Link`, no link
    /// is left in it.
    pub path: ProjectPath,
    /// If set, only the files whose path from `path` matches are read.
    pub pattern: Option<GlobMatcher>,
    /// The place in [`Inputs::list`] of the module or directory that leads here; `None` for the root module.
    pub from: Option<usize>,
    /// The expression that gives the path. A link that merely lies in a directory has none.
    pub span: Option<Span>,
    pub form: Form,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum InputKind {
    Module,
    /// A `source` with no directory behind it.
    MissingModule,
    /// The argument of `file`, `templatefile` or a function like them.
    File,
    Fileset,
    /// Any other `${path.module}/...` or `${path.root}/...`.
    Path,
    /// YAML that `terrace config external` merges.
    Config,
    /// A symbolic link itself. What it leads to is another input.
    Link,
    /// What a link in the root module or in another input leads to.
    LinkTarget,
}

/// How a path is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Form {
    /// `"../a"`, or `"${path.module}/../a"` with nothing else embedded.
    Literal,
    /// Built from locals, variables or functions.
    Computed,
    /// Only its start is known, so the path is the directory of that.
    Prefix,
}

impl<'f> Reader<'f> {
    pub fn new(files: &'f dyn Files) -> Self {
        Self { files, modules: Memo::default(), links: Links::new(files) }
    }

    fn module(&self, dir: &ProjectPath) -> Arc<Module> {
        self.modules.get(dir, || Arc::new(Module::read(self.files, dir, &|_| true)))
    }
}

impl Inputs {
    /// The inputs that lead from the root module to the one at `index`, which comes last.
    pub fn chain(&self, index: usize) -> Vec<&Input> {
        let mut chain: Vec<_> =
            std::iter::successors(Some(&self.list[index]), |input| Some(&self.list[input.from?])).collect();
        chain.reverse();
        chain
    }
}

impl Input {
    /// Whether the file at `path` is read through this input.
    pub fn covers(&self, path: &ProjectPath) -> bool {
        path.below(&self.path)
            .is_some_and(|rest| self.pattern.as_ref().is_none_or(|pattern| pattern.is_match(rest)))
    }
}

/// A value for each path, computed once even if several threads ask at the same time.
struct Memo<T>(Mutex<FxHashMap<ProjectPath, Arc<OnceLock<T>>>>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Memo<T> {
    fn get(&self, path: &ProjectPath, compute: impl FnOnce() -> T) -> T {
        let cell =
            self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(path.clone()).or_default().clone();
        cell.get_or_init(compute).clone()
    }
}
