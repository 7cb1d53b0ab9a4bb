//! Finds the root modules of a plain Terraform tree, which can become stacks.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::git::Ignored;
use crate::path::ProjectPath;
use crate::project::{Directory, Project};
use crate::terraform::{Form, InputKind, Options, Reader, is_terraform_file};

/// Each directory that has Terraform files and is not a stack is in one of the two lists.
#[derive(Default)]
pub(crate) struct Roots {
    /// In the order of Terramate's messages.
    pub found: Vec<ProjectPath>,
    /// Sorted by path.
    pub passed_over: Vec<(ProjectPath, Reason)>,
    /// An error for each file in them that cannot be read, unless git ignores its directory.
    pub broken: Diagnostics,
}

pub(crate) enum Reason {
    /// It configures no backend and no provider.
    NoSign,
    /// It does, but this directory calls it as a module.
    CalledBy(ProjectPath),
    /// git ignores its files, as in a download or a build.
    Ignored,
    /// The files that can be read do not tell.
    Broken,
}

/// What one directory's own files say.
struct Survey<'p> {
    dir: &'p ProjectPath,
    /// The first sound file with a backend or a provider.
    sign: Option<ProjectPath>,
    has_state: bool,
    errors: Diagnostics,
    calls: Vec<ProjectPath>,
}

impl Roots {
    /// Searches at and below `within`. A call counts from anywhere in the project.
    pub fn find(project: &Project, within: &ProjectPath) -> Self {
        let (mut roots, ignored) = (Self::default(), Ignored::new(project.root()));
        let is_candidate =
            |dir: &ProjectPath| dir.is_within(within) && project.stack_at(dir.as_str()).is_none();
        let with_code =
            project.directories().iter().filter(|directory| code_files(directory).next().is_some());
        let (unwanted, wanted): (Vec<_>, Vec<_>) = with_code.partition(|directory| {
            project.stack_at(directory.path.as_str()).is_none()
                && code_files(directory).all(|file| ignored.contains(&file))
        });
        let unwanted = unwanted.into_iter().filter(|directory| is_candidate(&directory.path));
        roots.passed_over.extend(unwanted.map(|directory| (directory.path.clone(), Reason::Ignored)));

        let reader = Reader::new(project.files().as_ref());
        let surveys: Vec<_> =
            wanted.par_iter().map(|directory| survey(project, &reader, &directory.path)).collect();
        let mut callers = FxHashMap::<_, Vec<_>>::default();
        for caller in &surveys {
            caller.calls.iter().for_each(|called| callers.entry(called).or_default().push(caller));
        }
        let mut signs = Vec::new();
        for survey in surveys.iter().filter(|survey| is_candidate(survey.dir)) {
            roots.broken.extend(survey.errors.clone());
            // An example or a test that calls a directory with a backend does not make that a mere module.
            let caller = callers
                .get(survey.dir)
                .into_iter()
                .flatten()
                .find(|caller| caller.has_state || !survey.has_state);
            let reason = match (&survey.sign, caller) {
                (Some(sign), None) => {
                    signs.push(sign);
                    continue;
                }
                (Some(_), Some(caller)) => Reason::CalledBy(caller.dir.clone()),
                (None, None) if !survey.errors.is_empty() => Reason::Broken,
                (None, _) => Reason::NoSign,
            };
            roots.passed_over.push((survey.dir.clone(), reason));
        }
        // The order in which a walk meets the files.
        signs.sort_by(|a, b| a.names().cmp(b.names()));
        roots.found = signs.into_iter().filter_map(ProjectPath::parent).collect();
        roots.passed_over.sort_by(|a, b| a.0.cmp(&b.0));
        roots
    }
}

fn code_files(directory: &Directory) -> impl Iterator<Item = ProjectPath> {
    let entries = directory.entries.iter().filter(|entry| is_terraform_file(&entry.name));
    entries.map(|entry| directory.path.child(&entry.name))
}

fn survey<'p>(project: &Project, reader: &Reader, dir: &'p ProjectPath) -> Survey<'p> {
    let module = reader.module(dir);
    let (code, backends) = (module.code(), module.backends());
    let is_broken = |file: &ProjectPath| {
        let is_about_it = |error: &Diagnostic| error.span.as_ref().is_some_and(|span| span.file() == *file);
        code.errors.iter().any(is_about_it)
    };
    let providers = code.blocks_of("provider").map(|block| &block.span);
    let signs = backends.iter().map(|backend| &backend.span).chain(providers).map(Span::file);
    let options = Options { is_foreign: Some(&|_| true), skip_file_reads: true, ..Options::default() };
    let inputs = reader.inputs_of(module.clone(), options).list.into_iter();
    // A source that is known only in part stands for every directory that it might mean.
    let calls = inputs.filter(|input| input.kind == InputKind::Module && input.form != Form::Prefix);
    Survey {
        dir,
        sign: signs.filter(|file| !is_broken(file)).min(),
        has_state: !backends.is_empty() || project.stack_at(dir.as_str()).is_some(),
        errors: code.errors.clone(),
        calls: calls.map(|input| input.path).filter(|called| called != dir).collect(),
    }
}
