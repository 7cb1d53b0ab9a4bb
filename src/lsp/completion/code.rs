//! Completes expressions: variables, their keys, and functions.

use std::collections::BTreeMap;

use gen_lsp_types::CompletionItemKind as ItemKind;

use super::{Suggestion, strings, suggestions};
use crate::codegen::explain::PrintableValue;
use crate::codegen::globals::Globals;
use crate::codegen::globals::explain::Inherited;
use crate::codegen::project::schema::Kind;
use crate::language::eval::functions;
use crate::language::syntax::{self, Name};
use crate::language::value::Value;
use crate::lsp::cursor::Cursor;
use crate::lsp::index::Index;

/// The words with which the type of an input can start.
const TYPES: [&str; 12] =
    ["any", "string", "number", "bool", "object", "list", "set", "map", "tuple", "any_of", "has", "bundle"];

/// The suggestions for the start of an expression, in an attribute of this `kind`.
pub(super) fn start(cursor: &Cursor, kind: Kind) -> Vec<Suggestion> {
    let quoted =
        |words: &[&str]| suggestions(words.iter().map(|word| syntax::quote(word)), ItemKind::EnumMember);
    let mut all = match kind {
        Kind::Keyword(words) => return strings::constants(words),
        Kind::Type => return strings::constants(&TYPES),
        Kind::OneOf(words) | Kind::Strings(words @ [_, ..]) => return quoted(words),
        Kind::Bool | Kind::Switch => strings::constants(&["true", "false"]),
        _ => Vec::new(),
    };
    all.extend(suggestions(variables(cursor), ItemKind::Variable));
    all.extend(functions::all().map(|function| Suggestion {
        detail: Some(function.signature()),
        doc: Some(function.doc.to_owned()),
        snippet: Some(format!("{}($0)", function.name)),
        ..Suggestion::new(function.name, ItemKind::Function)
    }));
    all
}

/// The names of the variables that exist in the block around the cursor.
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

/// The keys of the object that `steps` lead to: those that it has in any stack, and those that are defined but have no
/// value yet.
pub(super) fn keys(cursor: &Cursor, steps: &[&str]) -> Vec<Suggestion> {
    let path: Vec<Name> = steps.iter().map(|step| Name::from(*step)).collect();
    let project = cursor.view.project;
    let values = cursor.values(&path);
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
    for key in defined_keys(cursor, &path) {
        keys.entry(key).or_default();
    }
    let suggestion = |(key, values): (Name, Vec<&Value>)| {
        let index = (!syntax::is_identifier(&key)).then(|| format!("[{}]", syntax::quote(&key)));
        Suggestion {
            detail: detail(&values),
            replaces_dot: index.is_some(),
            text: index,
            ..Suggestion::new(key, ItemKind::Field)
        }
    };
    keys.into_iter().map(suggestion).collect()
}

/// The entries of an object or a map. Any other value has none.
fn fields(value: &Value) -> impl Iterator<Item = (&Name, &Value)> {
    value.as_fields().into_iter().flat_map(|fields| fields.iter()).map(|(key, value)| (key, value))
}

/// The keys below `path` that the configuration defines, found without evaluating anything.
fn defined_keys(cursor: &Cursor, path: &[Name]) -> Vec<Name> {
    let below = |longer: &[Name]| longer.strip_prefix(path)?.first().cloned();
    let set_in = |index: &Index| {
        index.mentions.iter().filter(|it| it.sets()).filter_map(|it| below(&it.path)).collect()
    };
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
                cursor.index.mentions.iter().filter(|it| it.sets() && own.contains(&it.span.range().start));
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

/// The text beside a key that has these `values`: the value if it is short and all stacks agree on it, or else a short
/// description.
fn detail(values: &[&Value]) -> Option<String> {
    const MAX_LENGTH: usize = 80;
    const MAX_WEIGHT: usize = 1000;
    let first = *values.first()?;
    if first.weight() > MAX_WEIGHT {
        return Some(first.kind().to_owned());
    }
    if !values.iter().all(|other| other.is_identical(first, MAX_WEIGHT)) {
        return Some("differs by stack".to_owned());
    }
    let text = PrintableValue(first.clone()).to_string();
    Some(if text.len() > MAX_LENGTH || text.contains('\n') { first.kind().to_owned() } else { text })
}
