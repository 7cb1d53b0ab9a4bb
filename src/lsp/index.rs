//! The names in one file: where variables are set and read, which strings name paths, and the words of the language.

use std::sync::Arc;

use super::workspace::{Language, View};
use crate::base::diagnostic::{Source, Span};
use crate::base::path::ProjectPath;
use crate::codegen::project::schema::{
    AttributeSchema, BlockSchema, CONFIG_FILE, DYNAMIC, Kind, Place, SETTINGS,
};
use crate::codegen::project::{ConfigFile, Directory, Project, SETTINGS_FILE};
use crate::language::syntax::{self, Block, Body, Expr, ExprKind, Name, Step};

/// One name in a reference or a definition. `global.a.b` has three.
#[derive(Clone)]
pub(super) struct Mention {
    /// From the variable to this name.
    pub path: Vec<Name>,
    /// Without quotes.
    pub span: Span,
    pub sets: bool,
    /// Which of the file's outermost blocks it is in. Lets belong to that one.
    pub block: usize,
}

/// A string that names a file, a directory, a tag or an id.
#[derive(Clone)]
pub(super) struct Link {
    pub kind: Kind,
    pub is_import: bool,
    pub text: Name,
    /// With its quotes.
    pub span: Span,
}

#[derive(Clone)]
pub(super) enum Word {
    Block(&'static BlockSchema),
    Attribute(&'static AttributeSchema),
    Function(Name),
}

#[derive(Default)]
pub(super) struct Index {
    pub mentions: Vec<Mention>,
    pub links: Vec<Link>,
    pub words: Vec<(Span, Word)>,
}

/// Where a walk through a file starts in the schema.
pub(super) fn top_of(language: Language) -> Place {
    Place::top(match language {
        Language::Settings => &SETTINGS,
        Language::Content => DYNAMIC.block("content").expect("it is declared"),
        _ => &CONFIG_FILE,
    })
}

impl Index {
    pub fn new(body: &Body, language: Language) -> Self {
        let mut walk = Walk { index: Self::default(), way: Vec::new(), block: 0 };
        walk.body(body, Some(top_of(language)), None);
        walk.index
    }

    pub fn of_file(file: &ConfigFile) -> Self {
        let language = Language::of(&file.path, None);
        if language != Language::Instance {
            return Self::of_source(&file.source, language);
        }
        let mut index =
            Self::new(&Body { attributes: Vec::new(), blocks: file.bundle_blocks.clone() }, language);
        index.words.retain(|(_, word)| matches!(word, Word::Function(_)));
        let mentions = index.mentions.iter_mut().map(|mention| &mut mention.span);
        for span in mentions.chain(index.words.iter_mut().map(|(span, _)| span)) {
            *span = realigned(span, &file.source);
        }
        index
    }

    fn of_source(source: &Arc<Source>, language: Language) -> Self {
        Self::new(&syntax::parse_body(source).unwrap_or_default(), language)
    }

    /// Those of the project's files, `terrace.hcl` included, whose text is `wanted`.
    pub fn of_project(view: &View, wanted: impl Fn(&str) -> bool) -> Vec<(ProjectPath, Self)> {
        let (mut files, definitions) = (all_files(view.project), view.project.bundles.definition_files());
        let is_fetched = |file: &ConfigFile| file.path.as_str().starts_with("/.terramate/");
        files.extend(definitions.iter().map(|file| &**file).filter(|file| !is_fetched(file)));
        files.sort_by_key(|file| &file.path);
        files.dedup_by_key(|file| &file.path);
        let files = files.into_iter().filter(|file| wanted(&file.source.text));
        let mut all: Vec<_> = files.map(|file| (file.path.clone(), Self::of_file(file))).collect();
        let settings = ProjectPath::root().child(SETTINGS_FILE);
        if let Ok(source) = syntax::read_source(&**view.project.files(), &settings) {
            all.push((settings, Self::of_source(&source, Language::Settings)));
        }
        all
    }
}

/// Each once, sorted by path.
pub(super) fn all_files(project: &Project) -> Vec<&ConfigFile> {
    let mut files: Vec<_> = project.directories().iter().flat_map(Directory::config_files).collect();
    files.sort_by_key(|file| &file.path);
    files.dedup_by_key(|file| &file.path);
    files
}

/// An expression in YAML is parsed from a text of its own, on the right line but not always in the right column.
fn realigned(span: &Span, file: &Arc<Source>) -> Span {
    let own = span.source();
    let (number, start) = own.line_at(span.range().start);
    let code = own.text[start..].lines().next().unwrap_or("").trim_start();
    let indent = own.text[start..].len() - own.text[start..].trim_start().len();
    let line_start: usize = file.text.split_inclusive('\n').take(number - 1).map(str::len).sum();
    match file.text[line_start..].lines().next().and_then(|line| line.rfind(code)) {
        Some(column) => {
            let at = line_start + column + span.range().start.saturating_sub(start + indent);
            Span::new(file, at..at + span.range().len())
        }
        None => span.clone(),
    }
}

/// The part of `span` that spells `name`.
pub(super) fn narrowed(span: &Span, name: &str) -> Span {
    let start = span.text().find(name).map(|within| span.range().start + within);
    start.map_or_else(|| span.clone(), |start| Span::new(span.source(), start..start + name.len()))
}

struct Walk<'b> {
    index: Index,
    /// The kinds of the blocks around, and in a definition their labels.
    way: Vec<&'b str>,
    block: usize,
}

impl<'b> Walk<'b> {
    fn mention(&mut self, before: &[Name], name: &Name, span: &Span, sets: bool) -> Vec<Name> {
        let path: Vec<_> = before.iter().chain([name]).cloned().collect();
        self.index.mentions.push(Mention {
            path: path.clone(),
            span: narrowed(span, name),
            sets,
            block: self.block,
        });
        path
    }

    /// `object` is the variable that the attributes here are keys of.
    fn body(&mut self, body: &'b Body, place: Option<Place>, object: Option<&[Name]>) {
        for attribute in &body.attributes {
            if let Some(object) = object {
                let path = self.mention(object, &attribute.name, &attribute.name_span, true);
                self.keys(&path, &attribute.value);
            }
            if let Some(Place { schema, .. }) = place
                && let Some(declared) = schema.attribute(&attribute.name)
            {
                self.index.words.push((attribute.name_span.clone(), Word::Attribute(declared)));
                self.links(declared.kind, &attribute.value);
            }
            self.reads(&attribute.value);
        }
        for block in &body.blocks {
            let outer = self.way.len();
            self.block += usize::from(outer == 0);
            self.block(block, place, object);
            self.way.truncate(outer);
        }
    }

    fn block(&mut self, block: &'b Block, outer: Option<Place>, object: Option<&[Name]>) {
        let is_definition = self.way.first().copied().unwrap_or(&block.kind) == "define";
        let labels = block.labels.iter().filter(|_| is_definition).map(|label| (&label.text, &label.span));
        let mut place = outer;
        for (word, span) in std::iter::once((&block.kind, &block.kind_span)).chain(labels) {
            place = place.and_then(|place| place.enter(word, [].into_iter()));
            self.way.push(word);
            if let Some(place) = place.filter(|place| place.schema.name == &**word) {
                self.index.words.push((span.clone(), Word::Block(place.schema)));
            }
            if let ["define", variable @ ("bundle" | "component"), "input", _] = self.way[..] {
                self.mention(&[variable.into(), "input".into()], word, span, true);
            }
        }
        let mut own: Option<Vec<Name>> = match self.way[..] {
            ["globals"] => Some(vec!["global".into()]),
            ["generate_hcl" | "generate_file" | "script", "lets"] => Some(vec!["let".into()]),
            ["define", "bundle", "lets"] => Some(vec!["bundle".into(), "let".into()]),
            _ => None,
        };
        match (&*block.kind, &mut own, object, block.labels.first()) {
            ("globals", Some(path), ..) => block
                .labels
                .iter()
                .for_each(|label| *path = self.mention(path, &label.text, &label.span, true)),
            ("map", _, Some(object), Some(label)) => _ = self.mention(object, &label.text, &label.span, true),
            _ => {}
        }
        let inside =
            outer.and_then(|outer| outer.enter(&block.kind, block.labels.iter().map(|it| &*it.text)));
        self.body(&block.body, inside, own.as_deref());
    }

    /// The keys of the objects that `value` can turn out to be, as far as they are written out.
    fn keys(&mut self, path: &[Name], value: &Expr) {
        match &value.kind {
            ExprKind::Object(items) => {
                for (key, inner) in items {
                    let Some(name) = key.keyword().or(key.as_str()) else { continue };
                    let path = self.mention(path, &name.into(), &key.span, true);
                    self.keys(&path, inner);
                }
            }
            ExprKind::Parenthesized(inner) => self.keys(path, inner),
            ExprKind::Conditional(parts) => parts[1..].iter().for_each(|part| self.keys(path, part)),
            ExprKind::Call(call) if matches!(&*call.name, "tm_merge" | "tm_try" | "tm_ternary") => {
                call.arguments.iter().for_each(|argument| self.keys(path, argument))
            }
            _ => {}
        }
    }

    fn reads(&mut self, value: &Expr) {
        value.for_each_reference(&mut |variable, steps, span| {
            let mut path = self.mention(&[], variable, span, false);
            for step in steps {
                let (Step::Attribute(_, span) | Step::Index(Expr { span, .. })) = step else { break };
                let Some(name) = step.name() else { break };
                path = self.mention(&path, name, span, false);
            }
        });
        value.walk(&mut |expr| {
            if let ExprKind::Call(call) = &expr.kind {
                self.index.words.push((call.name_span.clone(), Word::Function(call.name.clone())));
            }
        });
    }

    fn links(&mut self, kind: Kind, value: &Expr) {
        match &value.kind {
            _ if !matches!(kind, Kind::Paths | Kind::Stacks | Kind::StackId | Kind::Tags) => {}
            ExprKind::Tuple(items) => items.iter().for_each(|item| self.links(kind, item)),
            ExprKind::String(text) | ExprKind::Literal(crate::language::value::Value::String(text)) => {
                let is_import = self.way[..] == ["import"];
                self.index.links.push(Link { kind, is_import, text: text.clone(), span: value.span.clone() })
            }
            _ => {}
        }
    }
}
