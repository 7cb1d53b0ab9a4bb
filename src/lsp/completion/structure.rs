//! Completes blocks, attributes and labels, from the schema.

use gen_lsp_types::CompletionItemKind as ItemKind;

use super::{Suggestion, code, strings, suggestions};
use crate::analysis::check::{RULES, Rule};
use crate::base::path::ProjectPath;
use crate::codegen::project::schema::{BlockSchema, Labels, Role};
use crate::lsp::cursor::Cursor;
use crate::lsp::hover::attribute_doc;
use crate::lsp::index::Index;
use crate::lsp::yaml;

/// The attributes and blocks that can start a line at the cursor.
pub(super) fn names(cursor: &Cursor) -> Option<Vec<Suggestion>> {
    let place = cursor.place().filter(|place| !place.awaits_name)?;
    let (mut attributes, mut blocks) = declared(place.schema);
    match place.schema.name {
        "globals" => {
            attributes.extend(global_keys(cursor, cursor.blocks.last()?.labels.iter().map(|it| &*it.text)))
        }
        "inputs" => {
            let source =
                cursor.blocks.iter().rev().find_map(|block| block.body.attribute("source")?.value.as_str());
            attributes.extend(source.into_iter().flat_map(|source| inputs(cursor, source)));
        }
        _ => {}
    }
    let present = cursor.body().attributes.iter().filter(|attribute| !cursor.is_on(&attribute.name_span));
    for attribute in present {
        attributes.retain(|suggestion| *suggestion.label != *attribute.name);
    }
    // A name that is being corrected has the rest of its line already.
    let rest = cursor.document.source.text[cursor.offset..].lines().next().unwrap_or("");
    if !rest.contains(['=', '{']) {
        for suggestion in &mut attributes {
            suggestion.text = Some(format!("{} = ", suggestion.label));
        }
        for suggestion in &mut blocks {
            let has_label =
                place.schema.block(&suggestion.label).is_some_and(|it| matches!(it.labels, Labels::One(_)));
            let label = if has_label || suggestion.label == "script" { " \"$1\"" } else { "" };
            suggestion.snippet = Some(format!("{}{label} {{\n\t$0\n}}", suggestion.label));
        }
    }
    Some(attributes.into_iter().chain(blocks).collect())
}

/// The attributes and the blocks that `schema` declares, without those that are ignored or outdated.
fn declared(schema: &BlockSchema) -> (Vec<Suggestion>, Vec<Suggestion>) {
    let attributes = schema.attributes.iter().filter(|it| !matches!(it.role, Role::Ignored | Role::Outdated));
    let blocks = schema.blocks.iter().filter(|block| !block.is_ignored);
    (
        attributes
            .map(|it| Suggestion {
                doc: Some(attribute_doc(it)),
                ..Suggestion::new(it.name, ItemKind::Property)
            })
            .collect(),
        blocks
            .map(|it| Suggestion {
                doc: Some(it.doc.to_owned()),
                ..Suggestion::new(it.name, ItemKind::Struct)
            })
            .collect(),
    )
}

/// The globals that a `globals` block with these `labels` can override or extend.
fn global_keys<'l>(cursor: &Cursor, labels: impl Iterator<Item = &'l str>) -> Vec<Suggestion> {
    let steps: Vec<_> = std::iter::once("global").chain(labels).collect();
    code::keys(cursor, &steps).into_iter().filter(|suggestion| !suggestion.replaces_dot).collect()
}

/// The inputs that the bundle or component at `source` declares.
fn inputs(cursor: &Cursor, source: &str) -> Vec<Suggestion> {
    let dir = cursor.document.dir().resolve(source).unwrap_or_else(ProjectPath::root);
    let files = cursor.view.project.directory(dir.as_str()).into_iter().flat_map(|it| it.config_files());
    let set = files.flat_map(|file| Index::of_file(file).mentions).filter(|mention| mention.sets());
    let names = set.filter_map(|mention| match &mention.path[..] {
        [variable, group, name] if &**variable != "global" && &**group == "input" => Some(name.clone()),
        _ => None,
    });
    suggestions(names, ItemKind::Property)
}

/// Whether the label that is being typed is in quotes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Quoting {
    Bare,
    Quoted,
}

/// The labels that can follow `words`, which are a block's kind and its labels so far.
pub(super) fn labels(cursor: &Cursor, words: &[&str], quoting: Quoting) -> Option<Vec<Suggestion>> {
    let is_quoted = quoting == Quoting::Quoted;
    let (kind, labels) = words.split_first()?;
    let place = cursor.place()?.enter(kind, labels.iter().copied())?;
    Some(match place.schema.name {
        "globals" => global_keys(cursor, labels.iter().copied()),
        "disable" if is_quoted => {
            let suggestion = |rule: &Rule| Suggestion {
                doc: Some(rule.summary.to_owned()),
                ..Suggestion::new(rule.name, ItemKind::EnumMember)
            };
            RULES.iter().map(suggestion).collect()
        }
        "environment" if is_quoted && place.awaits_name => strings::environments(cursor),
        _ if (*kind == "define" || cursor.outermost() == "define") && !place.awaits_name => {
            declared(place.schema).1
        }
        _ => Vec::new(),
    })
}

/// The keys that can stand in the mapping which `keys` lead to, in a bundle instance in YAML.
pub(super) fn yaml_keys(cursor: &Cursor, keys: &[&str]) -> Option<Vec<Suggestion>> {
    let mut all = match (keys, yaml::place(keys)) {
        (["spec", "inputs"] | ["environments", _, "inputs"], _) => {
            let text = &cursor.document.source.text;
            let source = text.lines().find_map(|line| line.trim().strip_prefix("source:"))?;
            inputs(cursor, source.trim().trim_matches(['"', '\'']))
        }
        (_, Some(place)) if place.awaits_name => strings::environments(cursor),
        (_, place) => {
            let (attributes, blocks) = declared(place?.schema);
            attributes.into_iter().chain(blocks).collect()
        }
    };
    for suggestion in &mut all {
        suggestion.text = Some(format!("{}:", suggestion.label));
    }
    Some(all)
}
