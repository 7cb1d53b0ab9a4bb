//! Blocks, attributes and labels, from the schema.

use gen_lsp_types::CompletionItemKind as ItemKind;

use super::{Offer, code, offers, strings};
use crate::analysis::check::RULES;
use crate::base::path::ProjectPath;
use crate::codegen::project::schema::{BlockSchema, Labels, Role};
use crate::lsp::cursor::Cursor;
use crate::lsp::hover::attribute_doc;
use crate::lsp::index::Index;
use crate::lsp::yaml;

/// What can start a line.
pub(super) fn names(cursor: &Cursor) -> Option<Vec<Offer>> {
    let place = cursor.place().filter(|place| !place.awaits_name)?;
    let (mut attributes, mut blocks) = declared(place.schema);
    match place.schema.name {
        "globals" => {
            attributes.extend(global_keys(cursor, cursor.blocks.last()?.labels.iter().map(|it| &*it.text)))
        }
        "inputs" => {
            let user =
                cursor.blocks.iter().rev().find_map(|block| block.body.attribute("source")?.value.as_str());
            attributes.extend(user.into_iter().flat_map(|source| inputs(cursor, source)));
        }
        _ => {}
    }
    let present = cursor.body().attributes.iter().filter(|attribute| !cursor.is_on(&attribute.name_span));
    present.for_each(|attribute| attributes.retain(|offer| *offer.label != *attribute.name));
    // A name that is being corrected has the rest of its line already.
    let rest = cursor.document.source.text[cursor.offset..].lines().next().unwrap_or("");
    if !rest.contains(['=', '{']) {
        attributes.iter_mut().for_each(|offer| offer.text = Some(format!("{} = ", offer.label)));
        for offer in &mut blocks {
            let has_label =
                place.schema.block(&offer.label).is_some_and(|it| matches!(it.labels, Labels::One(_)));
            let label = if has_label || offer.label == "script" { " \"$1\"" } else { "" };
            offer.snippet = Some(format!("{}{label} {{\n\t$0\n}}", offer.label));
        }
    }
    Some(attributes.into_iter().chain(blocks).collect())
}

/// The attributes and the blocks that are worth writing today.
fn declared(schema: &BlockSchema) -> (Vec<Offer>, Vec<Offer>) {
    let attributes = schema.attributes.iter().filter(|it| !matches!(it.role, Role::Ignored | Role::Outdated));
    let blocks = schema.blocks.iter().filter(|block| !block.is_ignored);
    (
        attributes
            .map(|it| Offer { doc: Some(attribute_doc(it)), ..Offer::new(it.name, ItemKind::Property) })
            .collect(),
        blocks
            .map(|it| Offer { doc: Some(it.doc.to_owned()), ..Offer::new(it.name, ItemKind::Struct) })
            .collect(),
    )
}

/// The globals that there are to override or extend.
fn global_keys<'l>(cursor: &Cursor, labels: impl Iterator<Item = &'l str>) -> Vec<Offer> {
    let steps: Vec<_> = std::iter::once("global").chain(labels).collect();
    code::keys(cursor, &steps).into_iter().filter(|offer| !offer.replaces_dot).collect()
}

/// Those that the definition at `source` declares.
fn inputs(cursor: &Cursor, source: &str) -> Vec<Offer> {
    let dir = cursor.document.dir().resolve(source).unwrap_or_else(ProjectPath::root);
    let files = cursor.view.project.directory(dir.as_str()).into_iter().flat_map(|it| it.config_files());
    let set = files.flat_map(|file| Index::of_file(file).mentions).filter(|mention| mention.sets);
    let names = set.filter_map(|mention| match &mention.path[..] {
        [variable, group, name] if &**variable != "global" && &**group == "input" => Some(name.clone()),
        _ => None,
    });
    offers(names, ItemKind::Property)
}

/// What can follow the kind and labels in `words`.
pub(super) fn labels(cursor: &Cursor, words: &[&str], is_quoted: bool) -> Option<Vec<Offer>> {
    let (kind, labels) = words.split_first()?;
    let place = cursor.place()?.enter(kind, labels.iter().copied())?;
    Some(match place.schema.name {
        "globals" => global_keys(cursor, labels.iter().copied()),
        "disable" if is_quoted => {
            let offer = |rule: &crate::analysis::check::Rule| Offer {
                doc: Some(rule.summary.to_owned()),
                ..Offer::new(rule.name, ItemKind::EnumMember)
            };
            RULES.iter().map(offer).collect()
        }
        "environment" if is_quoted && place.awaits_name => strings::environments(cursor),
        _ if (*kind == "define" || cursor.outermost() == "define") && !place.awaits_name => {
            declared(place.schema).1
        }
        _ => Vec::new(),
    })
}

pub(super) fn yaml_keys(cursor: &Cursor, keys: &[&str]) -> Option<Vec<Offer>> {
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
    all.iter_mut().for_each(|offer| offer.text = Some(format!("{}:", offer.label)));
    Some(all)
}
