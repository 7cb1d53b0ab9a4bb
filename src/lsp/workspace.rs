//! Holds one project as the editor has it: the disk, with the open documents laid over it.
//!
//! A workspace here is the editor's, and has nothing to do with Terraform's workspaces.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gen_lsp_types::{Location, Range};
use rustc_hash::FxHashMap;
use url::Url;

use super::position::{Encoding, Lines};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Source, Span};
use crate::base::files::{Entry, EntryKind, Files, Overlay, Watched};
use crate::base::path::ProjectPath;
use crate::codegen::project::{Project, SETTINGS_FILE, find_root, is_config_file, is_instance_file};
use crate::language::syntax::{self, Body};

/// The kind of a file, which decides how it is parsed and which schema applies.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Language {
    /// A `.tm` or `.tm.hcl` file, or any file that is imported.
    Configuration,
    /// A `.tmgen` file.
    Content,
    /// `terrace.hcl`.
    Settings,
    /// An instance of a bundle, in YAML.
    Instance,
    /// Generated code, or data that functions read.
    Other,
}

impl Language {
    /// The language of the file at `path`. Without a `project`, only the file's name decides.
    pub fn of(path: &ProjectPath, project: Option<&Project>) -> Self {
        match path.name() {
            SETTINGS_FILE => Self::Settings,
            name if is_instance_file(name) => Self::Instance,
            name if name.ends_with(".tmgen") => Self::Content,
            name if is_config_file(name) => Self::Configuration,
            crate::codegen::project::SKIP_FILE => Self::Other,
            _ if project.is_some_and(|project| project.is_configuration(path)) => Self::Configuration,
            _ => Self::Other,
        }
    }

    pub fn is_hcl(self) -> bool {
        matches!(self, Self::Configuration | Self::Content | Self::Settings)
    }
}

/// One version of a file that is open in the editor.
pub(super) struct Document {
    pub uri: Url,
    pub version: i32,
    pub path: ProjectPath,
    pub language: Language,
    pub source: Arc<Source>,
    /// The parts of the document that parse.
    pub body: Body,
    pub syntax_error: Option<SyntaxError>,
}

/// The first syntax error of a document, and what was recovered in spite of it.
pub(super) struct SyntaxError {
    pub error: Diagnostic,
    /// The text with the broken parts blanked.
    pub recovered: syntax::Recovered,
}

impl Document {
    /// Parses `text`, if its language is HCL, and recovers from any syntax errors.
    pub fn new(uri: Url, version: i32, path: ProjectPath, language: Language, text: String) -> Self {
        let source = Source::new(&path, text);
        let (body, syntax_error) = match language.is_hcl().then(|| syntax::parse_body(&source)) {
            None => (Body::default(), None),
            Some(Ok(body)) => (body, None),
            Some(Err(error)) => {
                let recovered = syntax::recover(if source.text.len() > syntax::MAX_FILE_BYTES {
                    ""
                } else {
                    &source.text
                });
                let body = syntax::parse_body(&Source::new(&path, &*recovered.text)).unwrap_or_default();
                (body, Some(SyntaxError { error, recovered }))
            }
        };
        Self { uri, version, path, language, source, body, syntax_error }
    }

    pub fn dir(&self) -> ProjectPath {
        self.path.parent().unwrap_or_else(ProjectPath::root)
    }
}

/// The project that a file belongs to, and its path there.
pub(super) struct ProjectLocation {
    /// The project's root, with links resolved.
    pub root: PathBuf,
    /// The project's root as the client spells it.
    pub shown_root: PathBuf,
    pub path: ProjectPath,
}

impl ProjectLocation {
    /// Finds the project of the file at `uri`, which need not exist. Where terrace finds no project, the innermost of
    /// the editor's `folders` is taken for it.
    pub fn of(uri: &Url, folders: &[PathBuf]) -> Option<Self> {
        let shown = uri.to_file_path().ok().filter(|_| uri.scheme() == "file")?;
        let (dir, existing) = shown
            .ancestors()
            .filter(|dir| dir.is_dir())
            .find_map(|dir| Some((dir.canonicalize().ok()?, dir)))?;
        let folder = || folders.iter().filter(|folder| dir.starts_with(folder)).max().cloned();
        let root = find_root(&dir).ok().map(|root| root.dir).or_else(folder)?;
        let path = ProjectPath::from_host(&root, &dir.join(shown.strip_prefix(existing).ok()?))?;
        let above = shown.ancestors().nth(path.names().count());
        let shown_root = above.filter(|dir| dir.canonicalize().is_ok_and(|real| real == root));
        Some(Self { shown_root: shown_root.unwrap_or(&root).to_owned(), root, path })
    }
}

/// A project and its open documents.
pub(super) struct Workspace {
    /// The project's files. `None` for a document that is in no project, and is checked alone.
    pub disk: Option<Arc<Watched>>,
    pub shown_root: PathBuf,
    pub encoding: Encoding,
    pub documents: BTreeMap<ProjectPath, Document>,
    /// The project as it was last loaded, with the errors of loading.
    loaded: Option<(Project, Diagnostics)>,
    /// Whether a document or the disk may have changed since the last load.
    pub is_outdated: bool,
}

impl Workspace {
    pub fn new(disk: Option<Arc<Watched>>, shown_root: PathBuf, encoding: Encoding) -> Self {
        Self { disk, shown_root, encoding, documents: BTreeMap::new(), loaded: None, is_outdated: true }
    }

    pub fn document(&self, uri: &Url) -> Option<&Document> {
        self.documents.values().find(|document| document.uri == *uri)
    }

    /// Loads the project anew if anything may have changed. Only the files that differ are parsed.
    pub fn view(&mut self) -> View<'_> {
        if std::mem::take(&mut self.is_outdated) || self.loaded.is_none() {
            self.load();
            // A file of any name is configuration while something imports it.
            if self.update_languages() {
                self.load();
            }
        }
        let (project, errors) = self.loaded.as_ref().expect("the project has just been loaded");
        View { workspace: self, project, errors, lines: RefCell::default() }
    }

    /// Reads the project, with the recovered text of each open document in place of its file.
    fn load(&mut self) {
        let base: Arc<dyn Files> = self.disk.clone().map_or(Arc::new(EmptyFiles), |disk| disk as _);
        let mut overlay = Overlay::new(base);
        for Document { path, source, syntax_error, .. } in self.documents.values() {
            overlay.write(
                path,
                &**syntax_error.as_ref().map_or(&source.text, |syntax_error| &syntax_error.recovered.text),
            );
        }
        let earlier = self.loaded.take().map(|(project, _)| project);
        self.loaded = Some(Project::read(Arc::new(overlay), earlier.as_ref()));
    }

    /// Parses anew each document whose language differs in the loaded project. Returns whether there was one.
    fn update_languages(&mut self) -> bool {
        let project = self.loaded.as_ref().map(|(project, _)| project);
        let mut has_changed = false;
        for (path, old) in &mut self.documents {
            let language = Language::of(path, project);
            if language != old.language {
                *old = Document::new(
                    old.uri.clone(),
                    old.version,
                    path.clone(),
                    language,
                    old.source.text.clone(),
                );
                has_changed = true;
            }
        }
        has_changed
    }
}

/// A workspace with its project loaded.
pub(super) struct View<'w> {
    pub workspace: &'w Workspace,
    pub project: &'w Project,
    /// The errors of loading. A document that does not parse was loaded from its recovered text.
    pub errors: &'w Diagnostics,
    /// The line starts of each source, by its address. An entry keeps its source alive, so that the address is not
    /// reused.
    lines: RefCell<FxHashMap<*const Source, (Arc<Source>, Lines)>>,
}

impl View<'_> {
    /// The URI by which the client knows the file at `path`.
    pub fn uri(&self, path: &ProjectPath) -> Option<Url> {
        match self.workspace.documents.get(path) {
            Some(document) => Some(document.uri.clone()),
            None => Url::from_file_path(path.to_host(&self.workspace.shown_root)).ok(),
        }
    }

    /// The line starts of `text`, which is the content of `path`, as the editor counts them.
    pub fn lines(&self, path: &ProjectPath, text: &str) -> Lines {
        let new = if self.workspace.documents.contains_key(path) { Lines::new } else { Lines::of_file };
        new(text, self.workspace.encoding)
    }

    /// The protocol's range for `span`.
    pub fn range(&self, span: &Span) -> Range {
        let source = span.source();
        let mut known = self.lines.borrow_mut();
        let (_, lines) = known
            .entry(Arc::as_ptr(source))
            .or_insert_with(|| (source.clone(), self.lines(&span.file(), &source.text)));
        lines.range(&source.text, span.range())
    }

    /// The protocol's location for `span`. `None` for text that is in no file, such as an expression in a string.
    pub fn location(&self, span: &Span) -> Option<Location> {
        let Source { path, name, .. } = &**span.source();
        let named =
            || ProjectPath::root().resolve(name).filter(|path| self.project.files().kind(path).is_ok());
        Some(Location::new(self.uri(&path.clone().or_else(named)?)?, self.range(span)))
    }

    /// The errors that keep the project from loading: the syntax errors of documents, and the errors of the other
    /// files.
    pub fn load_errors(&self) -> Diagnostics {
        let documents = &self.workspace.documents;
        let is_recovered =
            |span: &Span| documents.get(&span.file()).is_some_and(|it| it.syntax_error.is_some());
        let others = self.errors.iter().filter(|error| !error.span.as_ref().is_some_and(is_recovered));
        let syntax_errors = documents.values().filter_map(|document| document.syntax_error.as_ref());
        syntax_errors.map(|syntax_error| &syntax_error.error).chain(others).cloned().collect()
    }
}

/// The empty tree around a document that is in no project.
struct EmptyFiles;

impl Files for EmptyFiles {
    fn root(&self) -> &Path {
        Path::new("/nowhere")
    }

    fn list(&self, _: &ProjectPath) -> io::Result<Vec<Entry>> {
        Err(io::ErrorKind::NotFound.into())
    }

    fn read(&self, _: &ProjectPath, _: usize) -> io::Result<Vec<u8>> {
        Err(io::ErrorKind::NotFound.into())
    }

    fn kind(&self, _: &ProjectPath) -> io::Result<EntryKind> {
        Err(io::ErrorKind::NotFound.into())
    }

    fn link_target(&self, _: &ProjectPath) -> io::Result<Option<PathBuf>> {
        Err(io::ErrorKind::NotFound.into())
    }
}
