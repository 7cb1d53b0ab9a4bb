//! Indexes the names in one file: where variables are set and read, which strings name paths, and where the words of
//! the language stand.

use std::sync::Arc;

use super::workspace::{Language, View};
use crate::base::diagnostic::{Source, Span};
use crate::base::path::ProjectPath;
use crate::codegen::project::schema::{
    AttributeSchema, BlockSchema, CONFIG_FILE, DYNAMIC, Kind, SETTINGS, SchemaPosition,
};
use crate::codegen::project::{ConfigFile, Directory, Project, SETTINGS_FILE};
use crate::language::syntax::{self, Block, Body, Expr, ExprKind, Name, Step};

/// One name in a reference or a definition. `global.a.b` has three.
#[derive(Clone)]
pub(super) struct Mention {
    /// The names from the variable up to this one, as in `global`, `a`.
    pub path: Vec<Name>,
    /// The name, without any quotes.
    pub span: Span,
    pub access: Access,
    /// The number of the file's outermost block that the name is in. Lets belong to that block.
    pub block: usize,
}

impl Mention {
    /// Whether this is a definition, and not a reference.
    pub fn sets(&self) -> bool {
        self.access == Access::Set
    }
}

/// Whether a mention reads a variable or sets it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    Read,
    Set,
}

/// A string that names a file, a directory, a tag or an id.
#[derive(Clone)]
pub(super) struct Link {
    /// The kind of the attribute that has the string.
    pub kind: Kind,
    pub is_import: bool,
    pub text: Name,
    /// The string, with its quotes.
    pub span: Span,
}

/// A word of the language that has an entry in the manual.
#[derive(Clone)]
pub(super) enum Word {
    Block(&'static BlockSchema),
    Attribute(&'static AttributeSchema),
    Function(Name),
}

/// The mentions, links and words of one file.
#[derive(Default)]
pub(super) struct Index {
    pub mentions: Vec<Mention>,
    pub links: Vec<Link>,
    pub words: Vec<(Span, Word)>,
}

/// The place in the schema at which a file of this language starts.
pub(super) fn top_schema(language: Language) -> SchemaPosition {
    SchemaPosition::top(match language {
        Language::Settings => &SETTINGS,
        Language::Content => DYNAMIC.block("content").expect("it is declared"),
        _ => &CONFIG_FILE,
    })
}

impl Index {
    pub fn new(body: &Body, language: Language) -> Self {
        let mut builder = IndexBuilder { index: Self::default(), enclosing: Vec::new(), top_level_blocks: 0 };
        builder.add_body(body, Some(top_schema(language)), None);
        builder.index
    }

    /// The index of a file that the project has loaded. For an instance in YAML, it covers the expressions only.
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

    /// The indexes of those of the project's files whose text is `wanted`, and of `terrace.hcl`.
    pub fn of_project(view: &View, wanted: impl Fn(&str) -> bool) -> Vec<(ProjectPath, Self)> {
        let mut files = all_files(view.project);
        let definitions = view.project.bundles.definition_files();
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

/// The project's configuration files, each once, sorted by path.
pub(super) fn all_files(project: &Project) -> Vec<&ConfigFile> {
    let mut files: Vec<_> = project.directories().iter().flat_map(Directory::config_files).collect();
    files.sort_by_key(|file| &file.path);
    files.dedup_by_key(|file| &file.path);
    files
}

/// The span in the YAML `file` for a `span` in one of its expressions. Such an expression is parsed from a text of its
/// own, where it is on the right line but not always in the right column.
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

/// A walk through a file that fills its index.
struct IndexBuilder<'b> {
    index: Index,
    /// The kinds of the blocks around the current item, and in a `define` block their labels too.
    enclosing: Vec<&'b str>,
    /// The number of outermost blocks that have been entered so far.
    top_level_blocks: usize,
}

impl<'b> IndexBuilder<'b> {
    /// Adds a mention of `name` as a key of the path `before`, and returns its whole path.
    fn add_mention(&mut self, before: &[Name], name: &Name, span: &Span, access: Access) -> Vec<Name> {
        let path: Vec<_> = before.iter().chain([name]).cloned().collect();
        self.index.mentions.push(Mention {
            path: path.clone(),
            span: narrowed(span, name),
            access,
            block: self.top_level_blocks,
        });
        path
    }

    /// Indexes a body. If its attributes set variables, `object` is the path of which they are keys.
    fn add_body(&mut self, body: &'b Body, place: Option<SchemaPosition>, object: Option<&[Name]>) {
        for attribute in &body.attributes {
            if let Some(object) = object {
                let path = self.add_mention(object, &attribute.name, &attribute.name_span, Access::Set);
                self.add_keys(&path, &attribute.value);
            }
            if let Some(SchemaPosition { schema, .. }) = place
                && let Some(declared) = schema.attribute(&attribute.name)
            {
                self.index.words.push((attribute.name_span.clone(), Word::Attribute(declared)));
                self.add_links(declared.kind, &attribute.value);
            }
            self.add_reads(&attribute.value);
        }
        for block in &body.blocks {
            let outer = self.enclosing.len();
            self.top_level_blocks += usize::from(outer == 0);
            self.add_block(block, place, object);
            self.enclosing.truncate(outer);
        }
    }

    /// Indexes the header and the body of a block that stands at `outer` in the schema.
    fn add_block(&mut self, block: &'b Block, outer: Option<SchemaPosition>, object: Option<&[Name]>) {
        let is_definition = self.enclosing.first().copied().unwrap_or(&block.kind) == "define";
        let labels = block.labels.iter().filter(|_| is_definition).map(|label| (&label.text, &label.span));
        let mut place = outer;
        for (word, span) in std::iter::once((&block.kind, &block.kind_span)).chain(labels) {
            place = place.and_then(|place| place.enter(word, [].into_iter()));
            self.enclosing.push(word);
            if let Some(place) = place.filter(|place| place.schema.name == &**word) {
                self.index.words.push((span.clone(), Word::Block(place.schema)));
            }
            if let ["define", variable @ ("bundle" | "component"), "input", _] = self.enclosing[..] {
                self.add_mention(&[variable.into(), "input".into()], word, span, Access::Set);
            }
        }
        let mut own: Option<Vec<Name>> = match self.enclosing[..] {
            ["globals"] => Some(vec!["global".into()]),
            ["generate_hcl" | "generate_file" | "script", "lets"] => Some(vec!["let".into()]),
            ["define", "bundle", "lets"] => Some(vec!["bundle".into(), "let".into()]),
            _ => None,
        };
        match (&*block.kind, &mut own, object, block.labels.first()) {
            ("globals", Some(path), ..) => {
                for label in &block.labels {
                    *path = self.add_mention(path, &label.text, &label.span, Access::Set);
                }
            }
            ("map", _, Some(object), Some(label)) => {
                _ = self.add_mention(object, &label.text, &label.span, Access::Set)
            }
            _ => {}
        }
        let inside =
            outer.and_then(|outer| outer.enter(&block.kind, block.labels.iter().map(|it| &*it.text)));
        self.add_body(&block.body, inside, own.as_deref());
    }

    /// Adds as definitions below `path` the keys of each object that `value` can turn out to be, as far as they are
    /// written out.
    fn add_keys(&mut self, path: &[Name], value: &Expr) {
        match &value.kind {
            ExprKind::Object(items) => {
                for (key, inner) in items {
                    let Some(name) = key.keyword().or(key.as_str()) else { continue };
                    let path = self.add_mention(path, &name.into(), &key.span, Access::Set);
                    self.add_keys(&path, inner);
                }
            }
            ExprKind::Parenthesized(inner) => self.add_keys(path, inner),
            ExprKind::Conditional(parts) => {
                for branch in &parts[1..] {
                    self.add_keys(path, branch);
                }
            }
            ExprKind::Call(call) if matches!(&*call.name, "tm_merge" | "tm_try" | "tm_ternary") => {
                for argument in call.arguments.iter() {
                    self.add_keys(path, argument);
                }
            }
            _ => {}
        }
    }

    /// Adds the references and the function calls in `value`.
    fn add_reads(&mut self, value: &Expr) {
        value.for_each_reference(&mut |variable, steps, span| {
            let mut path = self.add_mention(&[], variable, span, Access::Read);
            for step in steps {
                let (Step::Attribute(_, span) | Step::Index(Expr { span, .. })) = step else { break };
                let Some(name) = step.name() else { break };
                path = self.add_mention(&path, name, span, Access::Read);
            }
        });
        value.walk(&mut |expr| {
            if let ExprKind::Call(call) = &expr.kind {
                self.index.words.push((call.name_span.clone(), Word::Function(call.name.clone())));
            }
        });
    }

    /// Adds the strings in `value`, if an attribute of this `kind` names paths, tags or ids.
    fn add_links(&mut self, kind: Kind, value: &Expr) {
        match &value.kind {
            _ if !matches!(kind, Kind::Paths | Kind::Stacks | Kind::StackId | Kind::Tags) => {}
            ExprKind::Tuple(items) => {
                for item in items.iter() {
                    self.add_links(kind, item);
                }
            }
            ExprKind::String(text) | ExprKind::Literal(crate::language::value::Value::String(text)) => {
                let is_import = self.enclosing[..] == ["import"];
                self.index.links.push(Link { kind, is_import, text: text.clone(), span: value.span.clone() })
            }
            _ => {}
        }
    }
}
