//! Errors at each edit, and the findings of `check` when typing pauses.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use gen_lsp_types::{self as lsp, Location};
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use url::Url;

use super::workspace::{Document, Language, View, Workspace};
use crate::analysis::check::{self, Finding};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, Severity, Span};
use crate::base::files::Files;
use crate::base::path::ProjectPath;
use crate::codegen::generate::{Plan, Rendering, one_for_each_place, render_root, render_stack};
use crate::codegen::globals::{Globals, Scope};
use crate::codegen::project::{Directory, Project, Stack};
use crate::deploy::run::script;
use crate::language::eval::is_too_long;

/// Up to this size the rules take too little time to be worth putting off.
const FEW_STACKS: usize = 100;

/// From the least urgent to the most.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Due {
    #[default]
    Nothing,
    Rules,
    /// The disk has changed.
    Reload,
    Edit,
}

#[derive(Default)]
pub(super) struct Diagnosis {
    pub due: Due,
    errors: Vec<(Url, lsp::Diagnostic)>,
    /// They stay until the rules have run again, so that they do not flicker.
    findings: Vec<(Url, lsp::Diagnostic)>,
}

impl Diagnosis {
    pub fn all(&self) -> impl Iterator<Item = &(Url, lsp::Diagnostic)> {
        let known: FxHashSet<_> = self.errors.iter().map(|(uri, error)| (uri, error.range)).collect();
        let is_repeat = move |(uri, finding): &&(Url, lsp::Diagnostic)| {
            finding.code.is_none() && known.contains(&(uri, finding.range))
        };
        self.errors.iter().chain(self.findings.iter().filter(move |finding| !is_repeat(finding)))
    }

    /// Does the next piece of work. Work that is interrupted stays due.
    pub fn advance(
        &mut self,
        workspace: &mut Workspace,
        is_interrupted: &(dyn Fn() -> bool + Sync),
    ) -> Result<()> {
        let (due, view) = (std::mem::take(&mut self.due), workspace.view());
        let (load_errors, is_small) = (view.load_errors(), view.project.stacks().len() <= FEW_STACKS);
        let Some(disk) = &view.workspace.disk else {
            self.errors = convert_all(&view, &without_imports(view.project, load_errors));
            return Ok(());
        };
        if due > Due::Rules {
            let evaluated = evaluate(view.project, &load_errors, &|| !is_small && is_interrupted());
            if !is_small && is_interrupted() {
                self.due = due;
                return Ok(());
            }
            let loaded = load_errors.iter().chain(&*view.project.warnings).cloned();
            self.errors = convert_all(
                &view,
                &loaded.chain(evaluated).chain(view.project.duplicate_ids()).collect::<Vec<_>>(),
            );
        }
        if !load_errors.is_empty() {
            self.findings.clear();
        }
        if due > Due::Rules && !is_small {
            self.due = Due::Rules;
            return Ok(());
        }
        if load_errors.is_empty() {
            let plan = Plan::new(view.project, &ProjectPath::root());
            if !is_small && is_interrupted() {
                self.due = Due::Rules;
                return Ok(());
            }
            self.findings = findings(&view, &plan, &**disk);
        }
        if disk.follow()? {
            self.due = Due::Reload;
        }
        Ok(())
    }
}

/// Outside a project there is nothing to import.
fn without_imports(project: &Project, errors: Diagnostics) -> Diagnostics {
    let imports = || project.directories()[0].config_files().flat_map(|file| &file.imports);
    errors
        .into_iter()
        .filter(|error| imports().all(|import| error.span.as_ref() != Some(&import.span)))
        .collect()
}

/// The errors and warnings of globals, templates and scripts, in the stacks whose configuration has loaded.
fn evaluate(
    project: &Project,
    load_errors: &Diagnostics,
    is_interrupted: &(dyn Fn() -> bool + Sync),
) -> Diagnostics {
    let (globals, is_given_up) = (Globals::new(project), AtomicBool::new(false));
    let problems = |stack: &&Stack| {
        if is_given_up.load(Relaxed) || is_interrupted() {
            return Diagnostics::default();
        }
        let problems =
            globals.for_stack(stack).map_or_else(|errors| errors, |scope| in_stack(project, stack, &scope));
        is_given_up.fetch_or(problems.iter().any(is_too_long), Relaxed);
        problems
    };
    let mut all: Vec<_> = sound_stacks(project, load_errors).par_iter().map(problems).collect();
    if load_errors.is_empty() {
        let templates = project.directories().iter().flat_map(Directory::templates).filter(|it| it.is_root);
        all.extend(templates.map(|template| problems_of(render_root(&globals, template))));
    }
    one_for_each_place(all.into_iter().flatten().collect::<Diagnostics>().merged())
}

fn problems_of(Rendering { errors, warnings, .. }: Rendering) -> Diagnostics {
    errors.into_iter().chain(warnings).collect()
}

fn in_stack(project: &Project, stack: &Stack, scope: &Scope) -> Diagnostics {
    let (mut problems, mut names) = (problems_of(render_stack(project, stack, scope)), FxHashSet::default());
    let scripts = project.ancestors(project.directory_of(stack)).flat_map(Directory::scripts);
    for nearest in scripts.filter(|script| names.insert(&script.labels)) {
        // A script may never be run in this stack, or only with variables and files that are not there now.
        let errors = script::tasks(nearest, 0, &mut scope.evaluator()).err().into_iter().flatten();
        let is_of_globals = |error: &Diagnostic| {
            error
                .span
                .as_ref()
                .is_some_and(|span| ["global", "let"].iter().any(|it| span.text().starts_with(it)))
        };
        problems.extend(errors.filter(is_of_globals).map(|error| error.into_warning().in_stack(&stack.dir)));
    }
    problems
}

/// A block that has not loaded would cause errors wherever it is missed.
fn sound_stacks<'p>(project: &'p Project, load_errors: &Diagnostics) -> Vec<&'p Stack> {
    let broken: Option<FxHashSet<_>> =
        load_errors.iter().map(|error| error.span.as_ref()?.source().path.clone()).collect();
    let Some(broken) = broken else { return Vec::new() };
    if broken.is_empty() {
        return project.stacks().iter().collect();
    }
    if project.mentions(&["tm_bundle", "define"]) {
        return Vec::new();
    }
    let dirs: FxHashSet<_> = broken.iter().filter_map(ProjectPath::parent).collect();
    let is_broken = |directory: &Directory| {
        dirs.contains(&directory.path) || directory.config_files().any(|file| broken.contains(&file.path))
    };
    project
        .stacks()
        .iter()
        .filter(|stack| !project.ancestors(project.directory_of(stack)).any(is_broken))
        .collect()
}

fn findings(view: &View, plan: &Plan, disk: &dyn Files) -> Vec<(Url, lsp::Diagnostic)> {
    let mut problems = plan.errors();
    let found = problems.keep(check::without_git(view.project, plan)).unwrap_or_default();
    let failures: FxHashSet<_> = problems.iter().map(|problem| &problem.span).collect();
    let is_saved = |document: &Document| {
        let saved = disk.read(&document.path, crate::language::syntax::MAX_FILE_BYTES).unwrap_or_default();
        let saved = String::from_utf8_lossy(&saved);
        let [saved, open] =
            [&*saved, &document.source.text].map(|text| text.trim_start_matches('\u{feff}').lines());
        saved.eq(open)
    };
    // Nothing could have generated code from text that is not saved.
    let shows_stale_code = view.workspace.documents.values().all(is_saved);
    let is_shown = |finding: &&Finding| {
        finding.rule.name != "stale-code"
            || (shows_stale_code && !failures.contains(&finding.diagnostic.span))
    };
    let mut all = convert_all(view, &problems);
    for finding in found.iter().filter(is_shown) {
        let code = Some(lsp::Code::String(finding.rule.name.to_owned()));
        all.extend(convert(view, &finding.diagnostic).map(|(uri, it)| (uri, lsp::Diagnostic { code, ..it })));
    }
    all.extend(convert_all(view, &one_for_each_place(plan.warnings.clone().merged())));
    all
}

fn convert_all(view: &View, problems: &[Diagnostic]) -> Vec<(Url, lsp::Diagnostic)> {
    problems.iter().filter_map(|problem| convert(view, problem)).collect()
}

/// One that has no place goes to the block of its first stack, or else to the top of an open document.
fn convert(view: &View, problem: &Diagnostic) -> Option<(Url, lsp::Diagnostic)> {
    let of_stack = || Some(first_word(&view.project.stack_at(problem.stacks.first()?.as_str())?.span));
    let of_document = || {
        let document =
            view.workspace.documents.values().find(|document| document.language != Language::Other)?;
        Some(Span::new(&document.source, 0..0))
    };
    let Location { uri, range } = match problem.span.as_ref().and_then(|span| view.location(span)) {
        Some(location) => location,
        None => view.location(&of_stack().or_else(of_document)?)?,
    };
    let related = problem.related.iter().filter_map(|(span, role)| {
        Some(lsp::DiagnosticRelatedInformation { location: view.location(span)?, message: role.clone() })
    });
    let diagnostic = lsp::Diagnostic {
        range,
        severity: Some(match problem.severity {
            Severity::Error => lsp::DiagnosticSeverity::Error,
            Severity::Warning => lsp::DiagnosticSeverity::Warning,
        }),
        code: None,
        code_description: None,
        source: Some("terrace".to_owned()),
        message: describe(problem).into(),
        tags: None,
        related_information: Some(related.collect()),
        data: None,
    };
    Some((uri, diagnostic))
}

/// The kind of the block at `span`.
pub(super) fn first_word(span: &Span) -> Span {
    let (start, text) = (span.range().start, span.text());
    Span::new(
        span.source(),
        start..start + text.find(|it: char| !it.is_alphanumeric() && it != '_').unwrap_or(text.len()),
    )
}

/// All but the place.
pub(super) fn describe(problem: &Diagnostic) -> String {
    let mut lines = vec![problem.message.clone()];
    lines.extend(problem.notes.iter().cloned());
    if !problem.stacks.is_empty() {
        lines.push(format!("in {}", name_stacks(&problem.stacks)));
    }
    lines.extend(problem.hint.iter().map(|hint| format!("hint: {hint}")));
    lines.join("\n")
}

pub(super) fn name_stacks(stacks: &[ProjectPath]) -> String {
    match stacks {
        [only] => only.to_string(),
        _ => format!(
            "{} stacks: {}",
            stacks.len(),
            crate::base::diagnostic::listing(stacks).replace('\n', ", ")
        ),
    }
}
