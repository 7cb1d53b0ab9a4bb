//! Variables, their keys, and functions.

use std::collections::BTreeMap;

use gen_lsp_types::CompletionItemKind as ItemKind;

use super::{Offer, offers, strings};
use crate::codegen::explain::Shown;
use crate::codegen::globals::Globals;
use crate::codegen::globals::explain::Inherited;
use crate::codegen::project::schema::Kind;
use crate::language::eval::functions;
use crate::language::syntax::{self, Name};
use crate::language::value::Value;
use crate::lsp::cursor::Cursor;
use crate::lsp::index::Index;

const TYPES: [&str; 12] =
    ["any", "string", "number", "bool", "object", "list", "set", "map", "tuple", "any_of", "has", "bundle"];

/// What an expression can start with, in an attribute of this kind.
pub(super) fn start(cursor: &Cursor, kind: Kind) -> Vec<Offer> {
    let quoted = |words: &[&str]| offers(words.iter().map(|word| syntax::quote(word)), ItemKind::EnumMember);
    let mut all = match kind {
        Kind::Keyword(words) => return strings::constants(words),
        Kind::Type => return strings::constants(&TYPES),
        Kind::OneOf(words) | Kind::Strings(words @ [_, ..]) => return quoted(words),
        Kind::Bool | Kind::Switch => strings::constants(&["true", "false"]),
        _ => Vec::new(),
    };
    all.extend(offers(variables(cursor), ItemKind::Variable));
    all.extend(functions::all().map(|function| Offer {
        detail: Some(function.signature()),
        doc: Some(function.doc.to_owned()),
        snippet: Some(format!("{}($0)", function.name)),
        ..Offer::new(function.name, ItemKind::Function)
    }));
    all
}

fn variables(cursor: &Cursor) -> Vec<&'static str> {
    let is_in = |kind: &str| cursor.blocks.iter().any(|block| &*block.kind == kind);
    let own: &[_] = match cursor.outermost() {
        // These are read before any variable has a value.
        "stack" | "import" | "vendor" | "sharing_backend" => return Vec::new(),
        "generate_hcl" | "generate_file" if cursor.is_in_definition() => &["let", "component", "bundle"],
        "generate_hcl" | "generate_file" => &["let"],
        "script" => &["let", "env"],
        "define" => &["bundle", "component"],
        "deployment" | "changes" => &["deployment"],
        "input" => &["outputs"],
        "terramate" if is_in("env") => &["env"],
        _ => &[],
    };
    [&["global", "terramate"], own].concat()
}

/// The keys below `steps`: those of its values, and those that are written down but have no value yet.
pub(super) fn keys(cursor: &Cursor, steps: &[&str]) -> Vec<Offer> {
    let path: Vec<Name> = steps.iter().map(|step| Name::from(*step)).collect();
    let (project, values) = (cursor.view.project, cursor.values(&path));
    let mut keys = BTreeMap::<Name, Vec<&Value>>::new();
    // A template may be written before any stack imports it.
    let sample = project.stacks().first().filter(|_| steps[0] == "terramate" && cursor.stacks().is_empty());
    let sample = sample.and_then(|stack| {
        let scope = Globals::new(project).as_far_as_possible(project.directory_of(stack), &[]).0;
        steps[1..].iter().try_fold(&scope.terramate, |value, key| value.get(key)).cloned()
    });
    keys.extend(sample.iter().flat_map(fields).map(|(key, _)| (key.clone(), Vec::new())));
    for (key, value) in values.iter().filter_map(|(_, value)| value.as_ref()).flat_map(fields) {
        keys.entry(key.clone()).or_default().push(value);
    }
    for key in written(cursor, &path) {
        keys.entry(key).or_default();
    }
    let offer = |(key, values): (Name, Vec<&Value>)| {
        let index = (!syntax::is_identifier(&key)).then(|| format!("[{}]", syntax::quote(&key)));
        Offer {
            detail: detail(&values),
            replaces_dot: index.is_some(),
            text: index,
            ..Offer::new(key, ItemKind::Field)
        }
    };
    keys.into_iter().map(offer).collect()
}

fn fields(value: &Value) -> impl Iterator<Item = (&Name, &Value)> {
    value.as_fields().into_iter().flat_map(|fields| fields.iter()).map(|(key, value)| (key, value))
}

fn written(cursor: &Cursor, path: &[Name]) -> Vec<Name> {
    let below = |longer: &[Name]| longer.strip_prefix(path)?.first().cloned();
    let set_in =
        |index: &Index| index.mentions.iter().filter(|it| it.sets).filter_map(|it| below(&it.path)).collect();
    match &path.iter().map(|name| &**name).collect::<Vec<_>>()[..] {
        ["deployment"] => vec!["name".into()],
        ["component"] => vec!["input".into()],
        ["bundle"] => vec!["input".into(), "let".into()],
        ["bundle" | "component", "input", _] => vec!["value".into()],
        ["bundle" | "component", ..] => cursor
            .directory()
            .config_files()
            .flat_map(|file| -> Vec<_> { set_in(&Index::of_file(file)) })
            .collect(),
        ["let", ..] => {
            let own = cursor.blocks.first().map_or(0..0, |block| block.span.range());
            let lets =
                cursor.index.mentions.iter().filter(|it| it.sets && own.contains(&it.span.range().start));
            lets.filter_map(|it| below(&it.path)).collect()
        }
        ["global", ..] => {
            let inherited = Inherited::new(cursor.view.project, cursor.directory());
            let paths = inherited.origins().iter().map(|origin| &origin.definition.path);
            let keys = paths.filter_map(|defined| defined.strip_prefix(&path[1..])?.first().cloned());
            keys.chain::<Vec<_>>(set_in(&cursor.index)).collect()
        }
        _ => Vec::new(),
    }
}

/// The value, if it is short and all stacks agree on it.
fn detail(values: &[&Value]) -> Option<String> {
    const LONGEST: usize = 80;
    const HEAVIEST: usize = 1000;
    let first = *values.first()?;
    if first.weight() > HEAVIEST {
        return Some(first.kind().to_owned());
    }
    if !values.iter().all(|other| other.is_identical(first, HEAVIEST)) {
        return Some("differs by stack".to_owned());
    }
    let text = Shown(first.clone()).to_string();
    Some(if text.len() > LONGEST || text.contains('\n') { first.kind().to_owned() } else { text })
}
