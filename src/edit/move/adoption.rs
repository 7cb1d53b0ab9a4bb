//! Turns plain root modules into stacks when they are moved.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::terraform::{Backend, LOCAL_STATE, LOCK_FILE, ModuleCode, is_terraform_file};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, Span};
use crate::base::path::ProjectPath;
use crate::codegen::generate::{Generation, is_generated};
use crate::codegen::project::{Directory, Project};
use crate::edit::create::{self, Attributes, NewStack};
use crate::edit::relocation::Relocation;
use crate::edit::roots::{Reason, Roots};
use crate::edit::splice::Splices;
use crate::language::syntax::{self, Block};

/// The stacks to create for the root modules that are moved. There are none if the tree has stacks already. `modules`
/// are the directories that stacks call as modules.
pub(super) fn new_stacks(
    project: &Project,
    relocation: &Relocation,
    modules: &FxHashSet<ProjectPath>,
) -> Result<Vec<NewStack>, Diagnostics> {
    let Relocation { from, to, .. } = relocation;
    if project.stacks_within(from).next().is_some() {
        return Ok(Vec::new());
    }
    let Roots { found: mut roots, passed_over, broken } = Roots::find(project, from);
    if passed_over.iter().any(|(_, reason)| matches!(reason, Reason::Broken)) {
        return Err(broken);
    }
    let has_code =
        |directory: &Directory| directory.entries.iter().any(|entry| is_terraform_file(&entry.name));
    if !roots.contains(from)
        && project.directory(from.as_str()).is_some_and(has_code)
        && is_root_by_other_signs(project, from, to)
    {
        roots.insert(0, from.clone());
    }
    // What lies below a root module is its modules and examples.
    let is_nested = |dir: &ProjectPath| roots.iter().any(|other| other != dir && dir.is_within(other));
    let adopted = roots.iter().filter(|dir| !modules.contains(*dir) && !is_nested(dir));
    adopted
        .map(|dir| {
            if let Some(error) = create::already_there(project, dir) {
                return Err(error.into());
            }
            Ok(NewStack::new(project.root(), relocation.apply(dir), &Attributes::default())?)
        })
        .collect()
}

/// Whether `dir` is a root module although it has no provider block: it has a state, a lock file or a backend, or it
/// goes to where the stacks are.
fn is_root_by_other_signs(project: &Project, dir: &ProjectPath, destination: &ProjectPath) -> bool {
    let files = project.files().as_ref();
    let is_for_stacks = |above: &Directory| {
        !above.path.is_root()
            && (!above.files.is_empty() || project.stacks_within(&above.path).next().is_some())
    };
    [LOCAL_STATE, LOCK_FILE].iter().any(|name| files.kind(&dir.child(name)).is_ok())
        || Backend::of(files, dir, &project.config).is_some()
        || destination.ancestors().filter_map(|above| project.directory(above)).any(is_for_stacks)
}

/// Removes each hand-written backend of a stack that will get a generated one. Returns whether there was any.
pub(super) fn remove_replaced_backends(
    before: &Project,
    relocation: &Relocation,
    after: &Project,
    generation: &Generation,
    splices: &mut Splices,
) -> bool {
    let old_files = before.files().as_ref();
    let new_files = generation.overlay(after);
    let config = &after.config;
    let mut has_removed = false;
    for stack in after.stacks_within(&relocation.to) {
        if Backend::all_in(&new_files, &stack.dir).iter().any(|backend| backend.is_generated(config)) {
            for old in Backend::all_in(old_files, &relocation.undo(&stack.dir)) {
                let file = old.span.file();
                let is_editable = !file.name().ends_with(".json")
                    && old_files.link_target(&file).is_ok_and(|target| target.is_none())
                    && syntax::read_body(old_files, &file).is_ok();
                if is_editable && !old.is_generated(config) {
                    splices.remove(&with_its_lines(&old.span));
                    has_removed = true;
                }
            }
        }
    }
    has_removed
}

/// `span` with its indentation and line end, if nothing else is on its lines.
fn with_its_lines(span: &Span) -> Span {
    let text = &span.source().text;
    let range = span.range();
    let before = text[..range.start].trim_end_matches([' ', '\t']);
    match text[range.end..].trim_start_matches([' ', '\t', '\r']).strip_prefix('\n') {
        Some(rest) if before.ends_with('\n') => {
            Span::new(span.source(), before.len()..text.len() - rest.len())
        }
        _ => span.clone(),
    }
}

/// Warns of hand-written blocks that generated ones repeat, which Terraform refuses.
pub(super) fn clashes(project: &Project, generation: &Generation, dir: &ProjectPath) -> Vec<Diagnostic> {
    let code = ModuleCode::read(&generation.overlay(project), dir);
    let settings = code.blocks_of("terraform").flat_map(|terraform| &terraform.body.blocks);
    let named =
        code.blocks.iter().chain(settings).filter_map(|block| Some((unique_name(block)?, &block.span)));
    let (generated, written): (Vec<_>, Vec<_>) =
        named.partition(|(_, span)| is_generated(span.source().text.as_bytes(), &project.config));
    let generated: FxHashMap<_, _> = generated.into_iter().collect();
    let clash = |(name, span): (String, &Span)| {
        let warning = Diagnostic::warning(format!("`{name}` is now generated too")).at(span);
        Some(warning.related(generated.get(&name)?, "here").hint("remove the hand-written block"))
    };
    written.into_iter().filter_map(clash).collect()
}

/// The name of a block that a module can have only once.
fn unique_name(block: &Block) -> Option<String> {
    let alias = block.body.attribute("alias").and_then(|alias| alias.value.as_str());
    let labels = block.labels.iter().map(|label| &*label.text).chain(alias);
    match &*block.kind {
        "backend" | "cloud" => Some("backend".to_owned()),
        "required_providers" | "provider" | "variable" | "output" | "module" | "resource" | "data" => {
            Some([&*block.kind].into_iter().chain(labels).collect::<Vec<_>>().join(" "))
        }
        _ => None,
    }
}
