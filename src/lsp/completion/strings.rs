//! Completes what goes between quotes: paths, tags, ids and names.

use gen_lsp_types::CompletionItemKind as ItemKind;

use super::{Suggestion, suggestions};
use crate::base::files::{Entry, EntryKind};
use crate::codegen::project::Directory;
use crate::codegen::project::schema::Kind;
use crate::language::syntax;
use crate::lsp::cursor::Cursor;

/// A suggestion for each word of a fixed set.
pub(super) fn constants(words: &[&str]) -> Vec<Suggestion> {
    suggestions(words, ItemKind::EnumMember)
}

/// The suggestions for a string in the value of `attribute`, which starts with `typed`.
pub(super) fn in_attribute(cursor: &Cursor, attribute: &str, kind: Kind, typed: &str) -> Vec<Suggestion> {
    let project = cursor.view.project;
    let dir = cursor.document.dir();
    let tags = || project.stacks().iter().flat_map(|stack| &stack.tags);
    let mut all = match (kind, attribute) {
        (Kind::OneOf(words) | Kind::Strings(words @ [_, ..]), _) => constants(words),
        (Kind::Switch, _) => constants(&["on", "off"]),
        (Kind::Tags, _) => suggestions(tags().filter(|tag| ***tag != *typed), ItemKind::Constant),
        (Kind::StackId, _) => {
            suggestions(project.stacks().iter().filter_map(|stack| stack.id()), ItemKind::Reference)
        }
        (Kind::Stacks, _) => {
            let others = project.stacks().iter().map(|stack| &stack.dir).filter(|other| **other != dir);
            let spelt =
                others.map(
                    |other| if typed.starts_with('.') { other.relative_to(&dir) } else { other.to_string() },
                );
            let mut all = suggestions(spelt, ItemKind::Folder);
            // A filter may join several tags.
            let start = typed
                .rfind([':', ','])
                .filter(|_| typed.starts_with("tag:"))
                .map_or("tag:", |at| &typed[..=at]);
            if cursor.place().is_none_or(|place| place.schema.name != "stack_filter") {
                all.extend(suggestions(tags().map(|tag| format!("{start}{tag}")), ItemKind::Constant));
            }
            all
        }
        (Kind::Paths, _) => entries(cursor, typed),
        (_, "after") => {
            suggestions(project.settings.deployments.iter().map(|it| &it.name.text), ItemKind::Reference)
        }
        (_, "backend") => {
            let backends = project.directories().iter().flat_map(Directory::sharing_backends);
            suggestions(backends.map(|backend| &backend.name), ItemKind::Reference)
        }
        (_, "environment" | "promote_from") => environments(cursor),
        _ => Vec::new(),
    };
    for suggestion in &mut all {
        let quoted = syntax::quote(&suggestion.label);
        suggestion.text = Some(quoted[1..quoted.len() - 1].to_owned());
    }
    all
}

/// The entries of the directory that `typed` has reached.
fn entries(cursor: &Cursor, typed: &str) -> Vec<Suggestion> {
    let start = match typed.rfind('/') {
        Some(slash) => &typed[..=slash],
        None if typed.is_empty() => "/",
        None => "",
    };
    let listed =
        cursor.document.dir().resolve(start).and_then(|dir| cursor.view.project.files().list(&dir).ok());
    let visible = listed.into_iter().flatten().filter(|entry| !entry.name.starts_with('.'));
    let suggestion = |entry: Entry| {
        let kind = if entry.kind == EntryKind::Directory { ItemKind::Folder } else { ItemKind::File };
        Suggestion::new(format!("{start}{}", entry.name), kind)
    };
    visible.map(suggestion).collect()
}

/// The ids of the project's `environment` blocks.
pub(super) fn environments(cursor: &Cursor) -> Vec<Suggestion> {
    let blocks = cursor.view.project.directories()[0].config_files().flat_map(|file| &file.bundle_blocks);
    let environments = blocks.filter(|block| &*block.kind == "environment");
    suggestions(
        environments.filter_map(|block| block.body.attribute("id")?.value.as_str()),
        ItemKind::Reference,
    )
}
