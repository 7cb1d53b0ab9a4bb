//! Guesses which changed files a path may stand for, if only a run knows that path.

use super::input_index::InputIndex;
use super::{ChangedPaths, Reason, trigger};
use crate::analysis::terraform::{InputKind, UNIT_FILES, UnknownPath, is_terraform_file};
use crate::base::path::ProjectPath;
use crate::codegen::project::Project;

/// The changed files that code may read, sorted into what they can be read as.
///
/// A wholly unknown path could be anything. To keep it from selecting its stack at every change, it is not taken for
/// Terraform's or terrace's own configuration, for documentation, or for a hidden file.
pub(super) struct UnknownPathCandidates<'a> {
    /// Every changed file that the project does not ignore.
    all: Vec<&'a ProjectPath>,
    /// The files that are neither code nor variables, documentation or hidden.
    data: Vec<&'a ProjectPath>,
    /// The `.tfvars` and `.tfbackend` files.
    variable_files: Vec<&'a ProjectPath>,
    /// Terraform files outside the stacks' own directories.
    module_code: Vec<&'a ProjectPath>,
}

impl<'a> UnknownPathCandidates<'a> {
    pub fn new(project: &Project, paths: &'a ChangedPaths, input_index: &InputIndex) -> Self {
        let mut candidates =
            Self { all: Vec::new(), data: Vec::new(), variable_files: Vec::new(), module_code: Vec::new() };
        for path in
            paths.iter().filter(|path| !input_index.is_ignored(path) && trigger::stack_of(path).is_none())
        {
            candidates.all.push(path);
            let name = path.name();
            let is_in_a_stack = || path.parent().is_some_and(|dir| project.stack_at(dir.as_str()).is_some());
            let is_doc_or_hidden = name.ends_with(".md") || path.names().any(|name| name.starts_with('.'));
            if is_terraform_file(name) {
                if !is_in_a_stack() {
                    candidates.module_code.push(path);
                }
            } else if name.contains(".tfvars") || name.ends_with(".tfbackend") {
                candidates.variable_files.push(path);
            } else if !is_doc_or_hidden && !project.is_configuration(path) && !UNIT_FILES.contains(&name) {
                candidates.data.push(path);
            }
        }
        candidates
    }

    /// A reason for each changed file that `unknown` may be.
    pub fn reasons(&self, unknown: &UnknownPath) -> impl Iterator<Item = Reason> {
        // What comes before a `..` says nothing of where the path ends.
        let end = unknown.text.end().rsplit("..").next().unwrap_or_default();
        let names_a_file = end.rsplit('/').next().is_some_and(|name| name.contains('.'));
        let files = match unknown.kind {
            InputKind::Module => &self.module_code,
            _ if names_a_file => &self.all,
            InputKind::VarFile | InputKind::BackendConfig => &self.variable_files,
            _ => &self.data,
        };
        // The end of a directory's path is somewhere in the paths of its files.
        let may_be_directory =
            !matches!(unknown.kind, InputKind::File | InputKind::VarFile | InputKind::BackendConfig);
        let may_match = move |file: &&&ProjectPath| {
            if may_be_directory { file.as_str().contains(end) } else { file.as_str().ends_with(end) }
        };
        files
            .iter()
            .filter(may_match)
            .map(|&file| Reason::UnknownPath { span: unknown.span.clone(), file: file.clone() })
    }
}
