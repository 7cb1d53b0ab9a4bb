//! Works out the diagnostics to publish: errors after each edit, and the findings of `check` when typing pauses.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use gen_lsp_types::{self as lsp, Location};
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use url::Url;

use super::workspace::{Document, Language, View, Workspace};
use crate::analysis::check::{self, Finding};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, Severity, Span, listing};
use crate::base::files::Files;
use crate::base::path::ProjectPath;
use crate::codegen::generate::{Generation, Rendering, one_for_each_place, render_root, render_stack};
use crate::codegen::globals::{Globals, Scope};
use crate::codegen::project::{Directory, Project, Stack};
use crate::deploy::run::script;
use crate::language::eval::is_too_long;

/// The most stacks for which the rules run at each edit, since they take too little time to be worth putting off.
const FEW_STACKS: usize = 100;

/// The reason why a workspace's diagnostics must be worked out anew, from the least urgent to the most.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum PendingWork {
    #[default]
    Nothing,
    /// The rules of `check` have to run.
    Rules,
    /// The disk has changed.
    Reload,
    /// A document has changed.
    Edit,
}

/// The diagnostics of one workspace, and the work that is needed to bring them up to date.
#[derive(Default)]
pub(super) struct DiagnosticState {
    pub pending: PendingWork,
    /// The errors and warnings of loading and evaluating.
    errors: Vec<(Url, lsp::Diagnostic)>,
    /// The findings of `check`. They stay until the rules have run again, so that they do not flicker.
    findings: Vec<(Url, lsp::Diagnostic)>,
}

impl DiagnosticState {
    /// The errors and the findings, without those problems of generation that repeat an error.
    pub fn all(&self) -> impl Iterator<Item = &(Url, lsp::Diagnostic)> {
        let known: FxHashSet<_> = self.errors.iter().map(|(uri, error)| (uri, error.range)).collect();
        let is_repeat = move |(uri, finding): &&(Url, lsp::Diagnostic)| {
            finding.code.is_none() && known.contains(&(uri, finding.range))
        };
        self.errors.iter().chain(self.findings.iter().filter(move |finding| !is_repeat(finding)))
    }

    /// Does the next piece of work. Work that is interrupted stays pending.
    ///
    /// The first piece evaluates every stack, and the second runs the rules. A small project gets both at once, with no
    /// interruption. In a large one the second piece waits for a pause in typing.
    pub fn advance(
        &mut self,
        workspace: &mut Workspace,
        is_interrupted: &(dyn Fn() -> bool + Sync),
    ) -> Result<()> {
        let pending = std::mem::take(&mut self.pending);
        let view = workspace.view();
        let load_errors = view.load_errors();
        let is_small = view.project.stacks().len() <= FEW_STACKS;
        let Some(disk) = &view.workspace.disk else {
            self.errors = convert_all(&view, &without_import_errors(view.project, load_errors));
            return Ok(());
        };
        if pending > PendingWork::Rules {
            let evaluated = evaluate(view.project, &load_errors, &|| !is_small && is_interrupted());
            if !is_small && is_interrupted() {
                self.pending = pending;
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
        if pending > PendingWork::Rules && !is_small {
            self.pending = PendingWork::Rules;
            return Ok(());
        }
        if load_errors.is_empty() {
            let generation = Generation::new(view.project, &ProjectPath::root());
            if !is_small && is_interrupted() {
                self.pending = PendingWork::Rules;
                return Ok(());
            }
            self.findings = findings(&view, &generation, &**disk);
        }
        if disk.follow()? {
            self.pending = PendingWork::Reload;
        }
        Ok(())
    }
}

/// Drops the errors of `import` blocks, for a document that is in no project and so has nothing to import.
fn without_import_errors(project: &Project, errors: Diagnostics) -> Diagnostics {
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
    let globals = Globals::new(project);
    // Once one stack has used up its steps, each of the others would take as long to fail.
    let is_given_up = AtomicBool::new(false);
    let problems = |stack: &&Stack| {
        if is_given_up.load(Relaxed) || is_interrupted() {
            return Diagnostics::default();
        }
        let problems = globals
            .for_stack(stack)
            .map_or_else(|errors| errors, |scope| problems_in_stack(project, stack, &scope));
        is_given_up.fetch_or(problems.iter().any(is_too_long), Relaxed);
        problems
    };
    let mut all: Vec<_> = fully_loaded_stacks(project, load_errors).par_iter().map(problems).collect();
    if load_errors.is_empty() {
        let templates = project.directories().iter().flat_map(Directory::templates).filter(|it| it.is_root);
        all.extend(templates.map(|template| problems_of(render_root(&globals, template))));
    }
    one_for_each_place(all.into_iter().flatten().collect::<Diagnostics>().merged())
}

fn problems_of(Rendering { errors, warnings, .. }: Rendering) -> Diagnostics {
    errors.into_iter().chain(warnings).collect()
}

/// The problems of one stack's templates, and as warnings those of the globals and lets that its scripts read.
fn problems_in_stack(project: &Project, stack: &Stack, scope: &Scope) -> Diagnostics {
    let mut problems = problems_of(render_stack(project, stack, scope));
    let mut names = FxHashSet::default();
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

/// The stacks that none of the `load_errors` can affect. The others are not evaluated, since a block that has not
/// loaded would cause an error wherever it is missed.
fn fully_loaded_stacks<'p>(project: &'p Project, load_errors: &Diagnostics) -> Vec<&'p Stack> {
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

/// The problems of generating the whole project, and the findings of the rules that need no git.
fn findings(view: &View, generation: &Generation, disk: &dyn Files) -> Vec<(Url, lsp::Diagnostic)> {
    let mut problems = generation.errors();
    let found = problems.keep(check::without_git(view.project, generation)).unwrap_or_default();
    let failures: FxHashSet<_> = problems.iter().map(|problem| &problem.span).collect();
    let is_saved = |document: &Document| {
        let saved = disk.read(&document.path, crate::language::syntax::MAX_FILE_BYTES).unwrap_or_default();
        let saved = String::from_utf8_lossy(&saved);
        let open = document.source.text.trim_start_matches('\u{feff}');
        saved.trim_start_matches('\u{feff}').lines().eq(open.lines())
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
        if let Some((uri, converted)) = convert(view, &finding.diagnostic) {
            all.push((uri, lsp::Diagnostic { code, ..converted }));
        }
    }
    all.extend(convert_all(view, &one_for_each_place(generation.warnings.clone().merged())));
    all
}

fn convert_all(view: &View, problems: &[Diagnostic]) -> Vec<(Url, lsp::Diagnostic)> {
    problems.iter().filter_map(|problem| convert(view, problem)).collect()
}

/// The protocol's form of `problem`, with the file to show it in. A problem that has no place goes to the block of its
/// first stack, or else to the top of an open document.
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

/// The span of the first word in `span`, which for a block is its kind.
pub(super) fn first_word(span: &Span) -> Span {
    let start = span.range().start;
    let text = span.text();
    Span::new(
        span.source(),
        start..start + text.find(|it: char| !it.is_alphanumeric() && it != '_').unwrap_or(text.len()),
    )
}

/// The text of a diagnostic for the editor: its message, notes, stacks and hint, but not its place.
pub(super) fn describe(problem: &Diagnostic) -> String {
    let mut lines = vec![problem.message.clone()];
    lines.extend(problem.notes.iter().cloned());
    if !problem.stacks.is_empty() {
        lines.push(format!("in {}", name_stacks(&problem.stacks)));
    }
    lines.extend(problem.hint.iter().map(|hint| format!("hint: {hint}")));
    lines.join("\n")
}

/// The path of a single stack, or else the number of stacks and the first few paths.
pub(super) fn name_stacks(stacks: &[ProjectPath]) -> String {
    match stacks {
        [only] => only.to_string(),
        _ => format!("{} stacks: {}", stacks.len(), listing(stacks).replace('\n', ", ")),
    }
}
