//! Renames globals, lets, imported files and stacks. Each rename is tried on a copy of the project first.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gen_lsp_types::TextEdit;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};

use super::cursor::Cursor;
use super::index::{Index, Link, Mention, narrowed};
use super::navigate::related;
use super::workspace::View;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, Span};
use crate::base::files::{self, EntryKind, Overlay};
use crate::base::path::ProjectPath;
use crate::codegen::generate::Generation;
use crate::codegen::project::Project;
use crate::codegen::project::schema::Kind;
use crate::edit::r#move::Move;
use crate::language::syntax::{self, MAX_FILE_BYTES};

/// The answer to a rename, and the warnings to show with it.
pub(super) struct RenameResult {
    /// A `WorkspaceEdit`.
    pub edit: Value,
    pub warnings: Diagnostics,
}

/// The changes that a rename makes.
#[derive(Default)]
struct PlannedEdit {
    /// The edits of each file, by the path that the file has before any move.
    texts: BTreeMap<ProjectPath, Vec<TextEdit>>,
    moved: Option<PathMove>,
    warnings: Diagnostics,
}

/// The old and the new path of a file or directory.
struct PathMove {
    from: ProjectPath,
    to: ProjectPath,
}

/// A thing that can be renamed. An import or a stack comes with the path that its link names.
enum RenameTarget<'c> {
    Variable(&'c Mention),
    Import(&'c Link, ProjectPath),
    Stack(&'c Link, ProjectPath),
}

/// The thing at the cursor, if it can be renamed.
fn target_at<'c>(cursor: &'c Cursor) -> Option<RenameTarget<'c>> {
    if let Some(mention) = cursor.mention() {
        let names: Vec<_> = mention.path.iter().map(|name| &**name).collect();
        let is_user_defined = matches!(names[..], ["global" | "let", _, ..] | ["bundle", "let", _, ..]);
        return is_user_defined.then_some(RenameTarget::Variable(mention));
    }
    let link = cursor.link()?;
    let project = cursor.view.project;
    let path = link.path()?;
    match project.files().kind(&path).ok()? {
        EntryKind::File if link.is_import => Some(RenameTarget::Import(link, path)),
        EntryKind::Directory if link.kind == Kind::Stacks && !path.is_root() => {
            Some(RenameTarget::Stack(link, path))
        }
        _ => None,
    }
}

/// The answer to `prepareRename`: the range and the text that a rename at the cursor would replace.
pub(super) fn prepare(cursor: &Cursor) -> Option<Value> {
    let span = match target_at(cursor)? {
        RenameTarget::Variable(mention) => mention.span.clone(),
        RenameTarget::Import(link, _) | RenameTarget::Stack(link, _) => narrowed(&link.span, &link.text),
    };
    Some(json!({ "range": cursor.view.range(&span), "placeholder": span.text() }))
}

/// Works out the edit that renames the thing at the cursor. For a file or a stack, `new_name` is a path, and the editor
/// must be one that `renames_files`.
pub(super) fn rename(
    cursor: &Cursor,
    new_name: &str,
    renames_files: bool,
) -> Result<RenameResult, Diagnostics> {
    let view = cursor.view;
    let target = target_at(cursor).ok_or_else(|| {
        Diagnostic::error("only a global, a let, or the path of an import or a stack can be renamed")
    })?;
    if let Some(error) = view.load_errors().first() {
        return Err(error.clone().hint("fix this first, or the rename could miss something").into());
    }
    let destination = |link: &Link| {
        if !renames_files {
            return Err(
                Diagnostic::error("this editor cannot rename files").hint("for a stack, run `terrace move`")
            );
        }
        let path = link.span.file().parent().and_then(|dir| dir.resolve(new_name));
        path.ok_or_else(|| Diagnostic::error(format!("{new_name} is outside the project")))
    };
    let PlannedEdit { texts, moved, warnings } = match target {
        RenameTarget::Variable(mention) => rename_variable(cursor, mention, new_name)?,
        RenameTarget::Import(link, from) => rename_import(view, from, destination(link)?)?,
        RenameTarget::Stack(link, from) => rename_stack(view, from, destination(link)?)?,
    };
    let texts = texts.into_iter().filter_map(|(path, edits)| Some((view.uri(&path)?, path, edits)));
    let Some(PathMove { from, to }) = moved else {
        let changes: BTreeMap<_, _> = texts.map(|(uri, _, edits)| (uri.to_string(), edits)).collect();
        return Ok(RenameResult { edit: json!({ "changes": changes }), warnings });
    };
    let edits = texts.map(|(uri, path, edits)| {
        let version = view.workspace.documents.get(&path).map(|document| document.version);
        json!({ "textDocument": { "uri": uri, "version": version }, "edits": edits })
    });
    let renaming = json!({ "kind": "rename", "oldUri": view.uri(&from), "newUri": view.uri(&to) });
    Ok(RenameResult {
        edit: json!({ "documentChanges": edits.chain([renaming]).collect::<Vec<_>>() }),
        warnings,
    })
}

/// Renames a global or a let, or one of its keys, wherever it is set or read.
fn rename_variable(cursor: &Cursor, mention: &Mention, new_name: &str) -> Result<PlannedEdit, Diagnostics> {
    let (old_name, parents) = mention.path.split_last().expect("a path starts with its variable");
    if !syntax::is_identifier(new_name) {
        return Err(Diagnostic::error(format!("{new_name:?} is not a valid name")).into());
    }
    if **old_name == *new_name {
        return Ok(PlannedEdit::default());
    }
    let renamed =
        Mention { path: parents.iter().cloned().chain([new_name.into()]).collect(), ..mention.clone() };
    if let Some(taken) = related(cursor, &renamed).iter().find(|other| other.sets()) {
        return Err(Diagnostic::error(format!("`{}` is set already", renamed.path.join(".")))
            .at(&taken.span)
            .into());
    }
    let all = related(cursor, mention);
    if all.iter().all(|other| !other.sets()) {
        return Err(
            Diagnostic::error(format!("no attribute or key sets `{}`", mention.path.join("."))).into()
        );
    }
    if let Some(odd) = all.iter().find(|other| other.span.text() != &**old_name) {
        return Err(Diagnostic::error("this name is written with escapes").at(&odd.span).into());
    }
    checked_edit(cursor.view, all.into_iter().map(|other| (other.span, new_name.to_owned())).collect(), None)
}

/// Moves an imported file, and rewrites the paths that lead to it or start from it.
fn rename_import(view: &View, from: ProjectPath, to: ProjectPath) -> Result<PlannedEdit, Diagnostics> {
    if view.project.files().link_target(&to).is_ok() {
        return Err(Diagnostic::error(format!("{to} already exists")).into());
    }
    let links = Index::of_project(view, |_| true).into_iter().flat_map(|(_, index)| index.links);
    let moved = |path: ProjectPath| if path == from { to.clone() } else { path };
    // The file's own relative paths start elsewhere afterwards.
    let respelt = links.filter_map(|link| {
        let target = moved(link.path()?);
        let dir = moved(link.span.file()).parent()?;
        let text = if link.text.starts_with('/') { target.to_string() } else { target.relative_to(&dir) };
        (dir.resolve(&link.text) != Some(target)).then(|| (link.span, syntax::quote(&text)))
    });
    checked_edit(view, respelt.collect(), Some(PathMove { from: from.clone(), to: to.clone() }))
}

/// Moves a stack as `terrace move` does, but generates no code. A move that only that command can do safely is refused.
fn rename_stack(view: &View, from: ProjectPath, to: ProjectPath) -> Result<PlannedEdit, Diagnostics> {
    let planned = Move::prepare(view.project, &from, &to, &[])?;
    let left_to_command = |why: String| {
        Err(Diagnostic::error(why)
            .hint(format!("run `terrace move {from} {to}`, which deals with that"))
            .into())
    };
    if let Some(moved) = planned.state_moves.first() {
        return left_to_command(format!("the state of {} would be sought elsewhere", moved.old_dir));
    }
    if let Some(error) = planned.verdict.refusal.first() {
        return left_to_command(error.to_string());
    }
    if planned.links().next().is_some() || !planned.new_stacks.is_empty() {
        return left_to_command("links would have to change, or stacks be made".to_owned());
    }
    let mut texts = BTreeMap::new();
    for (path, bytes) in &planned.written {
        let path = path.below(&to).map_or_else(|| path.clone(), |rest| from.resolve_clamped(rest));
        let old = text_of(view.project, &path)?;
        let new = files::text(path.relative(), bytes.clone())?;
        texts.insert(path.clone(), view.lines(&path, &old).edits(&old, &new));
    }
    let mut warnings = planned.verdict.warnings.clone();
    warnings.extend(changed_code_warning(planned.generation.changes().map(|change| &change.path).collect()));
    Ok(PlannedEdit { texts, moved: Some(PathMove { from, to }), warnings })
}

fn text_of(project: &Project, path: &ProjectPath) -> Result<String> {
    let bytes =
        project.files().read(path, MAX_FILE_BYTES).map_err(|cause| Diagnostic::io("read", path, &cause))?;
    files::text(path.relative(), bytes)
}

/// Turns `replacements` into an edit, after trying them on a copy of the project.
///
/// Replacements that bring new errors are refused, as happens where a name is computed. If generated code changes, the
/// edit has a warning.
fn checked_edit(
    view: &View,
    mut replacements: Vec<(Span, String)>,
    moved: Option<PathMove>,
) -> Result<PlannedEdit, Diagnostics> {
    let project = view.project;
    let mut edit = PlannedEdit::default();
    let mut texts = BTreeMap::new();
    // The last comes first, so that the earlier offsets stay right.
    replacements.sort_by_key(|(span, _)| std::cmp::Reverse(span.range().start));
    for (span, new) in replacements {
        let text = texts.entry(span.file()).or_insert_with(|| span.source().text.clone());
        if text.get(span.range()) != Some(span.text()) {
            return Err(Diagnostic::error("this cannot be edited in place").at(&span).into());
        }
        text.replace_range(span.range(), &new);
        edit.texts.entry(span.file()).or_default().insert(0, TextEdit::new(view.range(&span), new));
    }
    let mut overlay = Overlay::new(project.files().clone());
    if let Some(PathMove { from, to }) = &moved {
        overlay.write(to, texts.remove(from).map_or_else(|| text_of(project, from), Ok)?);
        overlay.remove(from);
    }
    for (path, text) in texts {
        overlay.write(&path, text);
    }
    let refused =
        |error: &Diagnostic| error.clone().hint("the rename would cause this, so nothing is renamed");
    let after = project
        .reload(Arc::new(overlay))
        .map_err(|errors| errors.iter().map(refused).collect::<Diagnostics>())?;
    let [before, after] = [project, &after].map(|project| Generation::new(project, &ProjectPath::root()));
    let failing = before.directories.iter().filter(|directory| !directory.errors.is_empty());
    let failing: FxHashSet<_> = failing.map(|directory| &directory.dir).collect();
    let mut newly = after.directories.iter().filter(|directory| !failing.contains(&directory.dir));
    if let Some(error) = newly.find_map(|directory| directory.errors.first()) {
        return Err(refused(error).into());
    }
    let [old, new] = [&before, &after].map(|generation| {
        generation.changes().map(|it| (&it.path, (it.kind, &it.content))).collect::<FxHashMap<_, _>>()
    });
    let failed_before = |path: &ProjectPath| failing.iter().any(|dir| path.is_within(dir));
    let differing = old
        .keys()
        .chain(new.keys())
        .copied()
        .filter(|path| old.get(path) != new.get(path) && !failed_before(path));
    edit.warnings.extend(changed_code_warning(differing.collect()));
    Ok(PlannedEdit { moved, ..edit })
}

/// A warning that the generated files at `paths` change, unless there are none.
fn changed_code_warning(paths: BTreeSet<&ProjectPath>) -> Option<Diagnostic> {
    let others = if paths.len() > 1 { format!(" and {} more", paths.len() - 1) } else { String::new() };
    let warning =
        Diagnostic::warning(format!("the rename changes generated code: {}{others}", paths.first()?));
    Some(warning.hint("save, and read `terrace generate --diff`"))
}
