//! Finds the root modules of a plain Terraform tree, which can become stacks.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::analysis::terraform::{
    BackendLocation, InputKind, InputOptions, LOCK_FILE, ModuleReader, PathForm, is_terraform_file,
};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::base::files::EntryKind;
use crate::base::git::Ignored;
use crate::base::path::{ProjectPath, clean};
use crate::codegen::project::{Directory, Project};

/// The result of a search for root modules. Each directory that has Terraform files and is not a stack is in one of the
/// two lists.
#[derive(Default)]
pub(crate) struct Roots {
    /// The root modules, in the order of Terramate's messages.
    pub found: Vec<ProjectPath>,
    /// The other directories, each with the reason, sorted by path.
    pub passed_over: Vec<(ProjectPath, Reason)>,
    /// An error for each of their files that cannot be read, unless git ignores its directory.
    pub broken: Diagnostics,
}

/// The reason why a directory with Terraform files is not taken for a root module.
pub(crate) enum Reason {
    /// It configures no backend and no provider.
    NoSign,
    /// It configures a backend or a provider, but this directory calls it as a module.
    CalledBy(ProjectPath),
    /// It only holds files that other directories link to, such as this one.
    LinkedFrom(ProjectPath),
    /// git ignores its files, as in a download or a build.
    Ignored,
    /// The files that can be read do not tell.
    Broken,
}

/// What the files of one directory say about whether it is a root module.
struct ModuleSurvey<'p> {
    dir: &'p ProjectPath,
    /// The first file without errors that has a backend or a provider.
    sign: Option<ProjectPath>,
    /// Whether the directory has a backend or is a stack.
    has_state: bool,
    /// The location of its backend, if that names one.
    location: Option<BackendLocation>,
    errors: Diagnostics,
    /// The directories that it calls as modules.
    calls: Vec<ProjectPath>,
}

impl Roots {
    /// Searches at and below `within`. A call counts from anywhere in the project.
    pub fn find(project: &Project, within: &ProjectPath) -> Self {
        let mut roots = Self::default();
        let ignored = Ignored::new(project.root());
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

        let reader = ModuleReader::new(project.files().as_ref());
        let surveys: Vec<_> =
            wanted.par_iter().map(|directory| survey(project, &reader, &directory.path)).collect();
        let mut callers = FxHashMap::<_, Vec<_>>::default();
        for caller in &surveys {
            for called in &caller.calls {
                callers.entry(called).or_default().push(caller);
            }
        }
        let links = links_by_target(project);
        let mut signs = Vec::new();
        for survey in surveys.iter().filter(|survey| is_candidate(survey.dir)) {
            roots.broken.extend(survey.errors.clone());
            let caller =
                callers.get(survey.dir).into_iter().flatten().find(|caller| survey.is_module_of(caller));
            let reason = match (&survey.sign, caller) {
                (Some(_), None) if let Some(linker) = linked_from(project, survey.dir, &links) => {
                    Reason::LinkedFrom(linker.clone())
                }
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

impl ModuleSurvey<'_> {
    /// Whether a call from `caller` shows this directory to be a mere module.
    fn is_module_of(&self, caller: &Self) -> bool {
        match (&self.location, &caller.location) {
            // A state of its own is not the caller's to manage.
            (Some(own), Some(callers)) => own.is_same(callers) && own.local_path().is_none(),
            (Some(_), None) => false,
            // An example or a test does not make a module of a directory whose backend a command completes.
            (None, _) => caller.has_state || !self.has_state,
        }
    }
}

/// For each file that a link in another directory leads to, one such directory.
fn links_by_target(project: &Project) -> FxHashMap<ProjectPath, &ProjectPath> {
    let mut links = FxHashMap::default();
    for directory in project.directories() {
        for entry in directory.entries.iter().filter(|entry| entry.kind == EntryKind::Link) {
            let Ok(Some(text)) = project.files().link_target(&directory.path.child(&entry.name)) else {
                continue;
            };
            let host = clean(&directory.path.to_host(project.root()).join(text));
            if let Some(target) = ProjectPath::from_host(project.root(), &host)
                && target.parent().as_ref() != Some(&directory.path)
            {
                links.entry(target).or_insert(&directory.path);
            }
        }
    }
    links
}

/// A directory that links to the files of `dir`, if `dir` has nothing besides such files and notes.
fn linked_from<'p>(
    project: &Project,
    dir: &ProjectPath,
    links: &FxHashMap<ProjectPath, &'p ProjectPath>,
) -> Option<&'p ProjectPath> {
    let mut linker = None;
    for entry in project.files().list(dir).ok()? {
        let is_aside =
            (entry.name.starts_with('.') && &*entry.name != LOCK_FILE) || entry.name.ends_with(".md");
        if entry.kind != EntryKind::Directory && !is_aside {
            linker = Some(*links.get(&dir.child(&entry.name))?);
        }
    }
    linker
}

fn code_files(directory: &Directory) -> impl Iterator<Item = ProjectPath> {
    let entries = directory.entries.iter().filter(|entry| is_terraform_file(&entry.name));
    entries.map(|entry| directory.path.child(&entry.name))
}

/// Reads the Terraform files of `dir`.
fn survey<'p>(project: &Project, reader: &ModuleReader, dir: &'p ProjectPath) -> ModuleSurvey<'p> {
    let module = reader.module(dir);
    let code = module.code();
    let backends = module.backends();
    let is_broken = |file: &ProjectPath| {
        let is_about_it = |error: &Diagnostic| error.span.as_ref().is_some_and(|span| span.file() == *file);
        code.errors.iter().any(is_about_it)
    };
    let providers = code.blocks_of("provider").map(|block| &block.span);
    let signs = backends.iter().map(|backend| &backend.span).chain(providers).map(Span::file);
    let options =
        InputOptions { is_foreign: Some(&|_| true), skip_file_reads: true, ..InputOptions::default() };
    let inputs = reader.inputs_of(module.clone(), options).list.into_iter();
    // A source that is known only in part stands for every directory that it might mean.
    let calls = inputs.filter(|input| input.kind == InputKind::Module && input.form != PathForm::Prefix);
    ModuleSurvey {
        dir,
        sign: signs.filter(|file| !is_broken(file)).min(),
        has_state: !backends.is_empty() || project.stack_at(dir.as_str()).is_some(),
        location: backends
            .iter()
            .find(|it| !it.settings.is_empty())
            .map(|it| BackendLocation::of(Some(it), dir)),
        errors: code.errors.clone(),
        calls: calls.map(|input| input.path).filter(|called| called != dir).collect(),
    }
}
