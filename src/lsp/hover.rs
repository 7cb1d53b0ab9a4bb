//! Answers a hover with the values of a variable, the files that a template generates, or the manual's entry for a
//! word.

use std::collections::BTreeMap;

use gen_lsp_types::{Hover, MarkupContent, MarkupKind};

use super::cursor::Cursor;
use super::diagnose::name_stacks;
use super::index::{Index, Mention, Word, top_schema};
use super::links::Target;
use super::scopes::in_each_stack;
use super::workspace::Language;
use super::yaml;
use crate::base::diagnostic::{Source, Span, listing};
use crate::base::path::ProjectPath;
use crate::codegen::explain::{Group, PrintableValue, SourceLine};
use crate::codegen::generate::{Rendering, render_root, render_stack};
use crate::codegen::globals::Globals;
use crate::codegen::globals::explain::{Inherited, Origin};
use crate::codegen::project::schema::{AttributeSchema, BlockSchema, Role};
use crate::codegen::project::{Content, Template};
use crate::language::eval::functions::{self, Builtin};
use crate::language::syntax::{self, Body};

/// The most distinct values or files that one hover shows.
const MAX_VALUES: usize = 8;
/// The most lines that are shown of one value or file.
const MAX_LINES: usize = 60;
/// The most bytes that are shown of one value or file.
const MAX_BYTES: usize = 4000;

pub(super) fn hover(cursor: &Cursor) -> Option<Hover> {
    let (span, text) = describe(cursor)?;
    Some(Hover { contents: markdown(text).into(), range: Some(cursor.view.range(&span)) })
}

pub(super) fn markdown(value: String) -> MarkupContent {
    MarkupContent { kind: MarkupKind::Markdown, value }
}

/// The span of the thing at the cursor, and the Markdown that describes it.
fn describe(cursor: &Cursor) -> Option<(Span, String)> {
    if let Some(mention) = cursor.mention() {
        return Some((mention.span.clone(), describe_values(cursor, mention)?));
    }
    if let Some(link) = cursor.link() {
        let targets = link.targets(cursor.view.project);
        let paths: Vec<_> =
            targets.iter().map(|(Target::Stack(it) | Target::File(it))| format!("- `{it}`")).collect();
        return (!paths.is_empty()).then(|| (link.span.clone(), listing(&paths)));
    }
    if let Some((span, word)) = cursor.word().cloned().or_else(|| yaml::word(cursor)) {
        let text = match word {
            Word::Function(name) => function_doc(functions::lookup(&name)?),
            _ => manual_entry(&word, cursor.document.language),
        };
        return Some((span, text));
    }
    let template = cursor.template().filter(|template| template.label.span != template.span)?;
    cursor
        .is_on(&template.label.span)
        .then(|| (template.label.span.clone(), describe_generated(cursor, template)))
}

/// The start of `code` in a fence that nothing in it can close.
fn fenced(language: &str, code: &str) -> String {
    let code = code.trim_end();
    let end = code.match_indices('\n').nth(MAX_LINES).map_or(code.len(), |(at, _)| at);
    let shown = &code[..code.floor_char_boundary(end.min(MAX_BYTES))];
    let fence = "`".repeat(shown.split(|it| it != '`').map(str::len).fold(2, usize::max) + 1);
    format!("{fence}{language}\n{shown}{}\n{fence}", if shown.len() < code.len() { "\n…" } else { "" })
}

/// Markdown with `title`, the first few of `all` with rules between them, and the number of the others.
fn sections(title: String, all: impl ExactSizeIterator<Item = String>) -> String {
    let more = all.len().checked_sub(MAX_VALUES + 1).map(|more| format!("and {} more", more + 1));
    let all: Vec<_> = all.take(MAX_VALUES).chain(more).collect();
    format!("{title}\n\n{}", all.join("\n\n---\n\n"))
}

/// Markdown with each distinct value of a variable, where it is set, and the stacks that have it.
fn describe_values(cursor: &Cursor, mention: &Mention) -> Option<String> {
    let project = cursor.view.project;
    let variable = &*mention.path[0];
    let keys = &mention.path[1..];
    let place = |origin: &Origin| {
        let part = origin.part(keys).filter(|_| keys.len() > origin.definition.path.len());
        let span = part.map_or(&origin.definition.span, |part| &part.span);
        SourceLine { file: span.source().name.clone(), line: span.line() }
    };
    let per_stack = cursor.values(&mention.path).into_iter().map(|(directory, value)| {
        let set_by = match variable {
            "global" if !keys.is_empty() => {
                Inherited::new(project, directory).provenance(keys).in_force.iter().map(place).collect()
            }
            _ => Vec::new(),
        };
        Group { value: value.map(PrintableValue), set_by, stacks: vec![directory.path.clone()] }
    });
    let groups = Group::merge(per_stack.collect());
    // Any other variable is Terraform's, or has a value only in a run.
    if variable != "global" && groups.iter().all(|group| group.value.is_none()) {
        return None;
    }
    let section = |Group { value, set_by, stacks }: &Group| {
        let places = listing(&set_by.iter().map(|it| format!("`{it}`")).collect::<Vec<_>>());
        let origin =
            if places.is_empty() { places } else { format!("Set in {}\n\n", places.replace('\n', ", ")) };
        let value = match value {
            Some(value) => fenced("hcl", &value.to_string()),
            None if set_by.is_empty() => "Not set".to_owned(),
            None => "No value".to_owned(),
        };
        format!("{value}\n\n{origin}In {}", name_stacks(stacks))
    };
    let count = if groups.len() > 1 { format!(" has {} values", groups.len()) } else { String::new() };
    Some(sections(format!("`{}`{count}", mention.path.join(".")), groups.iter().map(section)))
}

/// Markdown with the distinct files that a template generates, the commonest first.
fn describe_generated(cursor: &Cursor, template: &Template) -> String {
    let project = cursor.view.project;
    let globals = Globals::new(project);
    let own = |rendering: Rendering| {
        rendering.files.into_iter().find(|file| *file.origin == template.span)?.content
    };
    let mut files = in_each_stack(&globals, &cursor.stacks(), |stack, scope| {
        Some((own(render_stack(project, stack, scope))?, stack.dir.clone()))
    });
    if template.is_root {
        files.extend(own(render_root(&globals, template)).map(|content| (content, ProjectPath::root())));
    }
    let mut by_content = BTreeMap::<_, Vec<_>>::new();
    for (content, stack) in files {
        by_content.entry(content).or_default().push(stack);
    }
    let mut versions = Vec::from_iter(by_content);
    versions.sort_by_key(|(_, stacks)| std::cmp::Reverse(stacks.len()));
    let language = if matches!(template.content, Content::Hcl(..)) { "hcl" } else { "" };
    let title = match versions.len() {
        0 => "is generated in no stack".to_owned(),
        1 => "is generated as".to_owned(),
        count => format!("is generated in {count} versions"),
    };
    let section = |(content, stacks): &(String, Vec<_>)| {
        format!("{}\n\nIn {}", fenced(language, content), name_stacks(stacks))
    };
    sections(format!("`{}` {title}", template.label.text), versions.iter().map(section))
}

fn function_doc(builtin: &Builtin) -> String {
    format!("{}\n\n{}", fenced("hcl", &builtin.signature()), builtin.doc)
}

pub(super) fn attribute_doc(attribute: &AttributeSchema) -> String {
    format!("{}{}", if attribute.role == Role::Required { "Required. " } else { "" }, attribute.doc)
}

/// The description of a block or attribute, with the part of the manual's example that shows it.
fn manual_entry(word: &Word, language: Language) -> String {
    let doc = match word {
        Word::Attribute(attribute) => attribute_doc(attribute),
        Word::Block(block) => block.doc.to_owned(),
        Word::Function(_) => String::new(),
    };
    let file = if language == Language::Settings { language } else { Language::Configuration };
    let example = top_schema(file).schema.blocks.iter().find_map(|top| example(top, word, file));
    match example {
        Some(example) => format!("{doc}\n\n{}", fenced("hcl", &example)),
        None => doc,
    }
}

/// The attribute or block that shows `word` in the manual's example for the block `top`.
fn example(top: &BlockSchema, word: &Word, language: Language) -> Option<String> {
    let body = syntax::parse_body(&Source::new("", top.example)).ok()?;
    let is_same_word = |other: &Word| match (word, other) {
        (Word::Block(a), Word::Block(b)) => std::ptr::eq(*a, *b),
        (Word::Attribute(a), Word::Attribute(b)) => std::ptr::eq(*a, *b),
        _ => false,
    };
    let (name, _) = Index::new(&body, language).words.into_iter().find(|(_, other)| is_same_word(other))?;
    syntax::format(item_named(&body, &name)?.text()).ok()
}

/// The whole attribute or block that has `name` in its head.
fn item_named(body: &Body, name: &Span) -> Option<Span> {
    let attribute = body.attributes.iter().find(|attribute| attribute.name_span == *name);
    attribute.map(|attribute| name.to(&attribute.value.span)).or_else(|| {
        let block = body.blocks.iter().find(|block| block.span.range().contains(&name.range().start))?;
        item_named(&block.body, name).or_else(|| Some(block.span.clone()))
    })
}
