//! Describes the paths that a root module reads, which change detection calls its inputs.

use super::Invocation;
use super::wrapper_variables::WrapperVariables;
use crate::base::diagnostic::{Diagnostics, Span};
use crate::base::files::Glob;
use crate::base::path::ProjectPath;
use crate::codegen::project::Reference;
use crate::language::value::Text;

/// Says what to follow in a search for the inputs of a root module.
#[derive(Clone, Copy, Default)]
pub(crate) struct InputOptions<'a> {
    /// Accepts the names of the Terraform files that make up the root module. Without it, all do.
    pub root_files: Option<&'a dyn Fn(&str) -> bool>,
    /// Tells the directories below the root module that belong to another stack, so their links are not followed.
    pub is_foreign: Option<&'a dyn Fn(&ProjectPath) -> bool>,
    /// Follow only module calls and links.
    pub skip_file_reads: bool,
    /// Inputs that the code does not name. Their links are followed like any other's.
    pub watched: &'a [InputPath],
    /// The inputs of a program that wraps Terraform, such as Terragrunt. Each `from` is an index into this list, and
    /// each module in it is followed as a root module.
    pub wrapped: &'a [InputPath],
    /// The values that such a program gives to variables.
    pub wrapper_variables: Option<WrapperVariables<'a>>,
    /// Leave out the modules that only tests call.
    pub skip_tests: bool,
    /// The workspace, variables and backend settings that the root module is run with.
    pub invocation: Option<&'a Invocation>,
    /// Whether a path existed before the change. That tells a deleted path from one that never was.
    pub existed: Option<&'a dyn Fn(&ProjectPath) -> bool>,
}

/// The files and directories that a root module reads besides its own directory.
#[derive(Default)]
pub(crate) struct InputPaths {
    /// One entry for each reference, so a module that is called twice is here twice.
    pub list: Vec<InputPath>,
    /// Broken files, missing modules, and references that cannot be followed.
    pub warnings: Diagnostics,
    pub unknown_paths: Vec<UnknownPath>,
}

/// A path that is read, and of which not even the directory is known before a run.
#[derive(Clone)]
pub(crate) struct UnknownPath {
    pub kind: InputKind,
    /// The parts of the path that are known.
    pub text: Text,
    pub span: Span,
}

/// A file or directory that a root module reads, with how and where the code names it.
#[derive(Clone, Debug)]
pub(crate) struct InputPath {
    pub kind: InputKind,
    /// A file, or a directory with all that is below it. It need not exist. For all but a `Link`, no link
    /// is left in it.
    pub path: ProjectPath,
    /// If set, only the files whose path from `path` matches are read.
    pub pattern: Option<Glob>,
    /// The index in [`InputPaths::list`] of the module or directory that leads here; `None` for the root module.
    pub from: Option<usize>,
    /// The expression that gives the path. A link that merely lies in a directory has none.
    pub span: Option<Span>,
    pub form: PathForm,
}

/// The way in which a path is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum InputKind {
    /// The local `source` of a module call.
    Module,
    /// A `source` with no directory behind it.
    MissingModule,
    /// The argument of `file`, `templatefile` or a function like them.
    File,
    /// The directory of a `fileset`.
    Fileset,
    /// Any other `${path.module}/...` or `${path.root}/...`.
    Path,
    /// Text such as `"../lambda"` that leads from the root module to something that exists.
    #[serde(rename = "path")]
    BarePath,
    /// The argument of `-var-file`.
    VarFile,
    /// The file of a `-backend-config`.
    BackendConfig,
    /// Another stack's state.
    State,
    /// Layered YAML that is merged at plan time.
    Config,
    /// A symbolic link itself. What it leads to is another input.
    Link,
    /// What a link in the root module or in another input leads to.
    LinkTarget,
    /// An entry of a stack's `watch`.
    Watch,
    /// A file that a Terragrunt unit includes.
    Include,
    /// A file that `find_in_parent_folders` finds, or found before it was deleted.
    Sought,
    /// The directory that a `terragrunt.stack.hcl` copies to make the unit.
    Template,
}

/// How a path is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum PathForm {
    /// `"../a"`, or `"${path.module}/../a"` with nothing else embedded.
    Literal,
    /// Built from locals, variables or functions.
    Computed,
    /// Only the start of the path is known, so the input is the directory of that start.
    Prefix,
}

impl InputPaths {
    /// The inputs that lead from the root module to the one at `index`, which comes last.
    pub fn chain(&self, index: usize) -> Vec<&InputPath> {
        let mut chain: Vec<_> =
            std::iter::successors(Some(&self.list[index]), |input| Some(&self.list[input.from?])).collect();
        chain.reverse();
        chain
    }
}

impl InputPath {
    /// The inputs for one entry in the `watch` of the stack in `dir`.
    ///
    /// An entry with a wildcard gives both a pattern and a plain path, since a file's own name may look like a pattern.
    pub fn watching(dir: &ProjectPath, entry: &Reference) -> impl Iterator<Item = Self> + use<> {
        let input = |path, pattern| {
            let path = dir.resolve_clamped(path);
            let span = Some(entry.span.clone());
            Self { kind: InputKind::Watch, path, pattern, from: None, span, form: PathForm::Literal }
        };
        let glob = Glob::split(&entry.text).and_then(|(start, pattern)| {
            Some(input(start, Some(Glob::new(pattern.trim_end_matches('/')).ok()?)))
        });
        glob.into_iter().chain([input(&entry.text, None)])
    }

    /// Whether only files directly in the directory can match.
    pub fn is_shallow(&self) -> bool {
        !self.may_name_directories()
            && self.pattern.as_ref().is_some_and(|pattern| pattern.depth() == Some(1))
    }

    /// Whether the pattern may match directories as well as files.
    fn may_name_directories(&self) -> bool {
        matches!(self.kind, InputKind::Watch | InputKind::Path | InputKind::BarePath)
    }

    /// Whether the file at `path` is read through this input.
    pub fn covers(&self, path: &ProjectPath) -> bool {
        let Some(rest) = path.below(&self.path) else { return false };
        // Such a pattern may match a directory, and then all that is in it counts.
        let dirs =
            rest.match_indices('/').map(|(slash, _)| &rest[..slash]).filter(|_| self.may_name_directories());
        self.pattern.as_ref().is_none_or(|pattern| dirs.chain([rest]).any(|name| pattern.is_match(name)))
    }
}
