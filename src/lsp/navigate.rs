//! Finds the definitions of the thing at a cursor, and the references to it.

use gen_lsp_types::{Location, Position, Range};
use rustc_hash::{FxHashMap, FxHashSet};

use super::cursor::{Cursor, has_definition};
use super::diagnose::first_word;
use super::index::{Index, Link, Mention, Word, all_files};
use super::links::Target;
use super::workspace::{Language, View};
use crate::base::diagnostic::Span;
use crate::base::path::ProjectPath;
use crate::codegen::explain::explain_file;
use crate::codegen::globals::Globals;
use crate::codegen::globals::explain::Inherited;
use crate::codegen::project::{Directory, Project, Stack};
use crate::language::syntax::{self, Name};

/// The places that define the thing at the cursor. In a generated file, that is the file's template.
pub(super) fn definition(cursor: &Cursor) -> Vec<Location> {
    let view = cursor.view;
    match (cursor.mention(), cursor.link()) {
        (Some(mention), _) => {
            variable_definitions(cursor, mention).iter().filter_map(|span| view.location(span)).collect()
        }
        (_, Some(link)) => {
            link.targets(view.project).iter().filter_map(|target| locate(view, target)).collect()
        }
        _ if cursor.document.language == Language::Other => template_of(cursor).into_iter().collect(),
        _ => Vec::new(),
    }
}

/// The location of a stack's block, or of the top of a file.
fn locate(view: &View, target: &Target) -> Option<Location> {
    match target {
        Target::Stack(dir) => view.location(&first_word(&view.project.stack_at(dir.as_str())?.span)),
        Target::File(path) => Some(Location::new(view.uri(path)?, Range::default())),
    }
}

/// The location of the template that generates the cursor's document.
fn template_of(cursor: &Cursor) -> Option<Location> {
    let place =
        explain_file(&Globals::new(cursor.view.project), &cursor.document.path).ok()?.file.template.place;
    let start = Position::new(place.line as u32 - 1, 0);
    Some(Location::new(
        cursor.view.uri(&ProjectPath::root().resolve(&place.file)?)?,
        Range::new(start, start),
    ))
}

/// The places that set the variable or key which `mention` names.
fn variable_definitions(cursor: &Cursor, mention: &Mention) -> Vec<Span> {
    match &mention.path.iter().map(|name| &**name).collect::<Vec<_>>()[..] {
        ["global", _, ..] => global_definitions(cursor, mention),
        ["terramate", "stack", rest @ ..] | ["terramate", rest @ ..] => {
            stack_attributes(cursor, rest.first().copied())
        }
        // A key that is not written out is set with the nearest object around it that is.
        _ => {
            let sets = |length| {
                let around = Mention { path: mention.path[..length].to_vec(), ..mention.clone() };
                let found = related(cursor, &around).into_iter().filter(|other| other.sets());
                found.map(|other| other.span).collect::<Vec<_>>()
            };
            (2..=mention.path.len()).rev().map(sets).find(|spans| !spans.is_empty()).unwrap_or_default()
        }
    }
}

/// The definitions of a global: the one that the document's own directory sees, then those that override it in the
/// document's stacks. If `mention` is itself a definition, the overridden ones are included.
fn global_definitions(cursor: &Cursor, mention: &Mention) -> Vec<Span> {
    let project = cursor.view.project;
    let path = &mention.path[1..];
    let mut seen = FxHashSet::default();
    let mut indexes = FxHashMap::default();
    let mut spans = Vec::new();
    let files = all_files(project);
    let directories = cursor.values(&mention.path).into_iter().map(|(directory, _)| directory);
    for directory in std::iter::once(cursor.directory()).chain(directories) {
        let provenance = Inherited::new(project, directory).provenance(path);
        let overridden = provenance.overridden.into_iter().filter(|_| mention.sets());
        for origin in provenance.in_force.into_iter().chain(overridden) {
            let own = &origin.definition.span;
            if !seen.insert(own.clone()) {
                continue;
            }
            // The key inside an object is closer than the attribute that the object is assigned to.
            let part = origin.part(path).filter(|_| path.len() > origin.definition.path.len());
            let key = part.and_then(|part| {
                let file = files.iter().find(|file| file.path == own.file())?;
                let index = indexes.entry(&file.path).or_insert_with(|| Index::of_file(file));
                let within = own.range().start..part.span.range().end;
                let is_key = |it: &&Mention| {
                    it.sets() && it.path == mention.path && within.contains(&it.span.range().start)
                };
                index.mentions.iter().rfind(is_key).map(|key| key.span.clone())
            });
            spans.push(key.unwrap_or_else(|| own.clone()));
        }
    }
    spans
}

/// The attribute `name` in the block of each of the cursor's stacks, or the block itself where it is not set.
fn stack_attributes(cursor: &Cursor, name: Option<&str>) -> Vec<Span> {
    let in_stack = |stack: &Stack| {
        let body = syntax::parse_body(stack.span.source()).unwrap_or_default();
        let attribute = body.blocks_of("stack").find_map(|block| block.body.attribute(name?));
        attribute.map_or_else(|| first_word(&stack.span), |attribute| attribute.name_span.clone())
    };
    cursor.stacks().into_iter().map(in_stack).collect()
}

/// The references to the variable, link target or stack at the cursor, or else to the cursor's file.
pub(super) fn references(cursor: &Cursor, with_definitions: bool) -> Vec<Location> {
    let view = cursor.view;
    if let Some(mention) = cursor.mention() {
        let found = related(cursor, mention).into_iter().filter(|other| with_definitions || !other.sets());
        return found.filter_map(|other| view.location(&other.span)).collect();
    }
    let targets = match (cursor.link(), cursor.word()) {
        (Some(link), _) => link.targets(view.project),
        (_, Some((_, Word::Block(block)))) if block.name == "stack" => {
            vec![Target::Stack(cursor.document.dir())]
        }
        _ => vec![Target::File(cursor.document.path.clone())],
    };
    let definitions = targets.iter().filter(|_| with_definitions && cursor.link().is_some());
    let links = links_to(view, &targets, cursor.link());
    let definitions = definitions.filter_map(|target| locate(view, target));
    definitions.chain(links.iter().filter_map(|link| view.location(&link.span))).collect()
}

/// The links that lead to any of `targets`. If the search starts `from` a tag, the links that name that tag instead.
///
/// A stack's own tags are no references to the stack, so they are found only from another tag.
fn links_to(view: &View, targets: &[Target], from: Option<&Link>) -> Vec<Link> {
    use crate::codegen::project::schema::Kind::Tags;
    let links = Index::of_project(view, |_| true).into_iter().flat_map(|(_, index)| index.links);
    let leads_there = |link: &Link| match from.filter(|from| from.kind == Tags) {
        Some(tag) if link.kind == Tags => link.text == tag.text,
        Some(tag) => {
            link.text.strip_prefix("tag:").is_some_and(|it| it.split([':', ',']).any(|it| *it == *tag.text))
        }
        None => link.kind != Tags && link.targets(view.project).iter().any(|target| targets.contains(target)),
    };
    links.filter(leads_there).collect()
}

/// Every mention of the same variable or key as `mention`, which is itself included.
pub(super) fn related(cursor: &Cursor, mention: &Mention) -> Vec<Mention> {
    let is_same = |other: &&Mention| other.path == mention.path;
    let own = || cursor.index.mentions.iter().filter(is_same);
    if !matches!(&*mention.path[0], "global" | "terramate" | "bundle" | "component") {
        return own().filter(|other| other.block == mention.block).cloned().collect();
    }
    let name: &Name = mention.path.last().expect("a path starts with its variable");
    let indexes = Index::of_project(cursor.view, |text| text.contains(&**name));
    let mut by_file: Vec<(&ProjectPath, Vec<&Mention>)> = indexes
        .iter()
        .filter(|(path, _)| *path != cursor.document.path)
        .map(|(path, index)| (path, index.mentions.iter().filter(is_same).collect()))
        .chain([(&cursor.document.path, own().collect())])
        .collect();
    by_file.retain(|(path, mentions)| !mentions.is_empty() || **path == cursor.document.path);
    by_file.sort_by_key(|(path, _)| *path);
    let connected = match &*mention.path[0] {
        "global" | "terramate" => connected_files(
            cursor.view.project,
            &cursor.document.path,
            by_file.iter().map(|(path, _)| *path).collect(),
        ),
        _ => {
            cursor.directory().config_files().map(|file| &file.path).chain([&cursor.document.path]).collect()
        }
    };
    by_file
        .into_iter()
        .filter(|(path, _)| connected.contains(path))
        .flat_map(|(_, mentions)| mentions)
        .cloned()
        .collect()
}

/// Those of `files` in which a name means the same global as it does in `start`.
///
/// The files that apply to one directory form a group. Starting with `start`, each group that shares a file with the
/// result joins it, until none is left that does. So two stacks that each have a global of one name, and share no file
/// that mentions it, are not connected.
fn connected_files<'p>(
    project: &'p Project,
    start: &'p ProjectPath,
    files: FxHashSet<&'p ProjectPath>,
) -> FxHashSet<&'p ProjectPath> {
    let own = |directory: &'p Directory| {
        directory.config_files().map(|file| &file.path).filter(|it| files.contains(it))
    };
    // Definitions, those in hidden directories too, and `terrace.hcl` are evaluated with the globals of other directories.
    let definitions =
        project.directories().iter().filter(|directory| has_definition(directory)).flat_map(own);
    let placed: FxHashSet<_> = project.directories().iter().flat_map(own).collect();
    let everywhere: Vec<_> = definitions.chain(files.difference(&placed).copied()).collect();
    let group =
        |directory| project.ancestors(directory).flat_map(own).chain(everywhere.iter().copied()).collect();
    let mut groups: Vec<Vec<_>> = project.directories().iter().map(group).collect();
    let mut connected = FxHashSet::from_iter([start]);
    loop {
        let joined: Vec<_> =
            groups.extract_if(.., |group| group.iter().any(|file| connected.contains(file))).collect();
        if joined.is_empty() {
            return connected;
        }
        connected.extend(joined.into_iter().flatten());
    }
}
