//! One project as the editor has it: the disk, with the open documents laid over it.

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

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Language {
    Configuration,
    /// A `.tmgen` file.
    Content,
    Settings,
    Instance,
    /// Generated code, or data that functions read.
    Other,
}

impl Language {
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

pub(super) struct Document {
    pub uri: Url,
    pub version: i32,
    pub path: ProjectPath,
    pub language: Language,
    pub source: Arc<Source>,
    /// As much of it as parses.
    pub body: Body,
    pub breakage: Option<Breakage>,
}

pub(super) struct Breakage {
    pub error: Diagnostic,
    pub mended: syntax::Mended,
}

impl Document {
    pub fn new(uri: Url, version: i32, path: ProjectPath, language: Language, text: String) -> Self {
        let source = Source::new(&path, text);
        let (body, breakage) = match language.is_hcl().then(|| syntax::parse_body(&source)) {
            None => (Body::default(), None),
            Some(Ok(body)) => (body, None),
            Some(Err(error)) => {
                let mended =
                    syntax::mend(if source.text.len() > syntax::MAX_FILE_BYTES { "" } else { &source.text });
                let body = syntax::parse_body(&Source::new(&path, &*mended.text)).unwrap_or_default();
                (body, Some(Breakage { error, mended }))
            }
        };
        Self { uri, version, path, language, source, body, breakage }
    }

    pub fn dir(&self) -> ProjectPath {
        self.path.parent().unwrap_or_else(ProjectPath::root)
    }
}

/// The project that a file belongs to, and its path there.
pub(super) struct Home {
    /// With links resolved.
    pub root: PathBuf,
    /// As the client spells it.
    pub shown_root: PathBuf,
    pub path: ProjectPath,
}

impl Home {
    /// Where terrace finds no project, one of the editor's `folders` is taken for it.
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

pub(super) struct Workspace {
    /// `None` for a document that is in no project, and is judged alone.
    pub disk: Option<Arc<Watched>>,
    pub shown_root: PathBuf,
    pub encoding: Encoding,
    pub documents: BTreeMap<ProjectPath, Document>,
    loaded: Option<(Project, Diagnostics)>,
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
        let (project, errors) = self.loaded.as_ref().expect("it has been loaded");
        View { workspace: self, project, errors, lines: RefCell::default() }
    }

    fn load(&mut self) {
        let base: Arc<dyn Files> = self.disk.clone().map_or(Arc::new(Nowhere), |disk| disk as _);
        let mut overlay = Overlay::new(base);
        for Document { path, source, breakage, .. } in self.documents.values() {
            overlay.write(path, &**breakage.as_ref().map_or(&source.text, |breakage| &breakage.mended.text));
        }
        let earlier = self.loaded.take().map(|(project, _)| project);
        self.loaded = Some(Project::read(Arc::new(overlay), earlier.as_ref()));
    }

    fn update_languages(&mut self) -> bool {
        let (project, mut has_changed) = (self.loaded.as_ref().map(|(project, _)| project), false);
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
    /// Those of loading, in which a document that does not parse counts as mended.
    pub errors: &'w Diagnostics,
    /// Each keeps its source, so that the address stays its own.
    lines: RefCell<FxHashMap<*const Source, (Arc<Source>, Lines)>>,
}

impl View<'_> {
    pub fn uri(&self, path: &ProjectPath) -> Option<Url> {
        match self.workspace.documents.get(path) {
            Some(document) => Some(document.uri.clone()),
            None => Url::from_file_path(path.to_host(&self.workspace.shown_root)).ok(),
        }
    }

    pub fn lines(&self, path: &ProjectPath, text: &str) -> Lines {
        let new = if self.workspace.documents.contains_key(path) { Lines::new } else { Lines::of_file };
        new(text, self.workspace.encoding)
    }

    pub fn range(&self, span: &Span) -> Range {
        let (source, mut known) = (span.source(), self.lines.borrow_mut());
        let (_, lines) = known
            .entry(Arc::as_ptr(source))
            .or_insert_with(|| (source.clone(), self.lines(&span.file(), &source.text)));
        lines.range(&source.text, span.range())
    }

    /// `None` for text that is in no file, such as an expression in a string.
    pub fn location(&self, span: &Span) -> Option<Location> {
        let Source { path, name, .. } = &**span.source();
        let named =
            || ProjectPath::root().resolve(name).filter(|path| self.project.files().kind(path).is_ok());
        Some(Location::new(self.uri(&path.clone().or_else(named)?)?, self.range(span)))
    }

    /// What keeps the project from loading: the syntax errors of documents, and the errors of the other files.
    pub fn load_errors(&self) -> Diagnostics {
        let documents = &self.workspace.documents;
        let is_mended = |span: &Span| documents.get(&span.file()).is_some_and(|it| it.breakage.is_some());
        let others = self.errors.iter().filter(|error| !error.span.as_ref().is_some_and(is_mended));
        let breakages = documents.values().filter_map(|document| document.breakage.as_ref());
        breakages.map(|breakage| &breakage.error).chain(others).cloned().collect()
    }
}

/// The empty tree around a document that is in no project.
struct Nowhere;

impl Files for Nowhere {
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
