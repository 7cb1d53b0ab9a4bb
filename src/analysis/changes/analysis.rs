//! Holds what a command works out about a project once, and then shares among all its steps.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use crate::analysis::deployments::{Dependencies, Deployment, Deployments, StateLocation};
use crate::analysis::terragrunt::StackReader;
use crate::base::files::{Entry, EntryKind, Files};
use crate::base::path::ProjectPath;
use crate::codegen::generate::{FilesAfterGenerate, Generation};
use crate::codegen::globals::Globals;
use crate::codegen::project::Project;

/// The project's files as they would be after `generate`.
///
/// The disk is not enough: git may ignore generated code, which is then missing in a new checkout.
pub(crate) struct RenderedProject<'p> {
    project: &'p Project,
    /// What `generate` would write and delete.
    pub generation: Generation,
    files: FilesAfterGenerate<'p>,
}

impl<'p> RenderedProject<'p> {
    /// Renders the whole project in memory. Nothing is written.
    pub fn new(project: &'p Project) -> Self {
        let generation = Generation::new(project, &ProjectPath::root());
        Self { project, files: generation.overlay(project), generation }
    }
}

impl Files for RenderedProject<'_> {
    fn root(&self) -> &Path {
        self.project.root()
    }

    fn list(&self, dir: &ProjectPath) -> io::Result<Vec<Entry>> {
        self.files.list(dir)
    }

    fn read(&self, path: &ProjectPath, limit: usize) -> io::Result<Vec<u8>> {
        self.files.read(path, limit)
    }

    fn kind(&self, path: &ProjectPath) -> io::Result<EntryKind> {
        self.files.kind(path)
    }

    fn link_target(&self, path: &ProjectPath) -> io::Result<Option<PathBuf>> {
        self.files.link_target(path)
    }
}

/// A rendered project with its modules, globals and dependencies, each of which is worked out at most once.
pub(crate) struct Analysis<'a> {
    pub project: &'a Project,
    pub rendering: &'a RenderedProject<'a>,
    /// Reads and caches the modules and units of the rendered files.
    pub reader: StackReader<'a>,
    pub globals: Globals<'a>,
    dependencies: OnceLock<Arc<Dependencies>>,
}

impl<'a> Analysis<'a> {
    pub fn new(rendering: &'a RenderedProject<'a>) -> Self {
        let project = rendering.project;
        Self {
            project,
            rendering,
            reader: StackReader::new(rendering),
            globals: Globals::new(project),
            dependencies: OnceLock::new(),
        }
    }

    /// Which deployment reads which. The first call decides, so `all` must be the same at each call.
    pub fn dependencies(&self, all: &Deployments) -> &Arc<Dependencies> {
        self.dependencies.get_or_init(|| Arc::new(Dependencies::with_reader(all, &self.reader)))
    }

    /// Where the configuration says that the state of `deployment` is.
    pub fn state_location(&self, deployment: &Deployment) -> StateLocation {
        let module = self.reader.module(&deployment.stack.dir);
        StateLocation::new(&self.reader, &module, &self.project.config, &deployment.invocation)
    }
}
