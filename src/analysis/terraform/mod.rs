//! The one model of a Terraform directory: its files, blocks, backend and state location, and what it reads.

pub(crate) mod address;
mod backend;
mod code;
mod config;
mod credentials;
mod data_dir;
mod flags;
mod inputs;
mod invocation;
mod json;
mod links;
mod location;
mod merger;
mod module;
mod names;
mod order_doubts;
mod owners;
mod plan;
mod plan_value;
mod program;
mod providers;
mod reads;
mod secrets;
mod skim;
mod state;
mod state_reads;
#[cfg(test)]
mod tests;
mod tests_and_templates;
mod text;
mod types;
mod values;
mod variables;
mod workspaces;

use std::sync::Arc;

pub(crate) use address::without_keys;
pub(crate) use backend::Backend;
pub(crate) use code::{Code, parse_blocks};
pub(crate) use data_dir::{DataDir, DownloadedModule};
pub(crate) use flags::{Flag, Flags, quote_word};
pub(crate) use invocation::{Argument, Invocation, split_words};
pub(crate) use json::{attributes as json_attributes, json_error, members as json_members};
pub(crate) use location::Location;
pub(crate) use merger::is_merger_data_source;
pub(crate) use module::Module;
pub(crate) use names::{
    ERRORED_STATE, LOCAL_STATE, UNIT_FILES, WORKSPACE_STATES, is_automatic_variable_file, is_override_file,
    is_state, is_terraform_file, tofu_twin,
};
pub(crate) use owners::Owners;
pub(crate) use plan::{ActionInvocation, Change, Plan, PlannedVariable, ResourceChange};
pub(crate) use plan_value::{KNOWN_AFTER_APPLY, PlanValue};
pub(crate) use program::{PROGRAMS, find_program};
pub(crate) use providers::{LOCK_FILE, LockedProvider, RequiredProvider, locked_providers, platform};
pub(crate) use secrets::{MASK, Secrets};
pub(crate) use state::State;
pub(crate) use state_reads::StateRead;
pub(crate) use text::Place;
pub(crate) use workspaces::{WorkspaceUse, local_states};

use self::links::Links;
use crate::base::diagnostic::{Diagnostics, Result, Span};
use crate::base::files::{Files, Glob, Memo};
use crate::base::path::ProjectPath;
use crate::codegen::project::Reference;
use crate::language::syntax::Attribute;

/// Answers for any number of root modules, from any thread, reading each called module once.
pub(crate) struct Reader<'f> {
    files: &'f dyn Files,
    modules: Memo<ProjectPath, Arc<Module>>,
    links: Links<'f>,
    variable_files: Memo<ProjectPath, Result<Arc<[Attribute]>>>,
    templates: Memo<(ProjectPath, Option<String>), tests_and_templates::Templates>,
    yaml: crate::language::config_merge::Cache,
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
    /// Inputs that the code does not name. Their links are followed like any other's.
    pub watched: &'a [Input],
    /// What a program that wraps Terraform reads. Each `from` is a place in this list, and a module is a root module.
    pub wrapped: &'a [Input],
    /// Leave out the modules that only tests call.
    pub skip_tests: bool,
    pub invocation: Option<&'a Invocation>,
    /// Tells a path that is gone from one that never was.
    pub existed: Option<&'a dyn Fn(&ProjectPath) -> bool>,
}

/// What a root module reads besides its own directory.
#[derive(Default)]
pub(crate) struct Inputs {
    /// One entry for each reference, so a module that is called twice is here twice.
    pub list: Vec<Input>,
    /// Broken files, missing modules, and references that cannot be followed.
    pub warnings: Diagnostics,
    pub unknown_paths: Vec<UnknownPath>,
}

/// A path that is read, and of which not even the directory is known before a run.
#[derive(Clone)]
pub(crate) struct UnknownPath {
    pub kind: InputKind,
    pub text: crate::language::value::Text,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub kind: InputKind,
    /// A file, or a directory with all that is below it. It need not exist. For all but a `Link`, no link
    /// is left in it.
    pub path: ProjectPath,
    /// If set, only the files whose path from `path` matches are read.
    pub pattern: Option<Glob>,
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
    /// What `find_in_parent_folders` finds, or found before it was deleted.
    Sought,
    /// The directory that a `terragrunt.stack.hcl` copies to make the unit.
    Template,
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
        let yaml = crate::language::config_merge::Cache::new(files.root().to_owned());
        let (modules, variable_files, templates) = Default::default();
        Self { files, modules, variable_files, templates, links: Links::new(files), yaml }
    }

    pub fn module(&self, dir: &ProjectPath) -> Arc<Module> {
        self.modules.get(dir.clone(), || Arc::new(Module::read(self.files, dir)))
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
    /// An entry of the `watch` of the stack in `dir`: a path, and from its first wildcard also a pattern, since
    /// a file's own name may look like one.
    pub fn watching(dir: &ProjectPath, entry: &Reference) -> impl Iterator<Item = Self> + use<> {
        let input = |path, pattern| {
            let (path, span) = (dir.resolve_clamped(path), Some(entry.span.clone()));
            Self { kind: InputKind::Watch, path, pattern, from: None, span, form: Form::Literal }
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

    fn may_name_directories(&self) -> bool {
        matches!(self.kind, InputKind::Watch | InputKind::Path | InputKind::BarePath)
    }

    /// Whether the file at `path` is read through this input.
    pub fn covers(&self, path: &ProjectPath) -> bool {
        let Some(rest) = path.below(&self.path) else { return false };
        // Such a pattern may match a directory, which then counts whole.
        let dirs =
            rest.match_indices('/').map(|(slash, _)| &rest[..slash]).filter(|_| self.may_name_directories());
        self.pattern.as_ref().is_none_or(|pattern| dirs.chain([rest]).any(|name| pattern.is_match(name)))
    }
}
