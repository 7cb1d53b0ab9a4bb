//! What a command works out about a project once, for all of its parts to ask.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use crate::analysis::deployments::{Dependencies, Deployment, Deployments, StateLocation};
use crate::analysis::terragrunt::Reader;
use crate::base::files::{Entry, EntryKind, Files};
use crate::base::path::ProjectPath;
use crate::codegen::generate::{Plan, Planned};
use crate::codegen::globals::Globals;
use crate::codegen::project::Project;

/// The project's files as they are after `generate`. Generated code may be ignored by git, and not be there yet.
pub(crate) struct Rendering<'p> {
    project: &'p Project,
    pub plan: Plan,
    files: Planned<'p>,
}

impl<'p> Rendering<'p> {
    pub fn new(project: &'p Project) -> Self {
        let plan = Plan::new(project, &ProjectPath::root());
        Self { project, files: plan.overlay(project), plan }
    }
}

impl Files for Rendering<'_> {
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

/// A project with its rendering, the model of each module, its globals and who reads whom.
pub(crate) struct Analysis<'a> {
    pub project: &'a Project,
    pub rendering: &'a Rendering<'a>,
    pub reader: Reader<'a>,
    pub globals: Globals<'a>,
    dependencies: OnceLock<Arc<Dependencies>>,
}

impl<'a> Analysis<'a> {
    pub fn new(rendering: &'a Rendering<'a>) -> Self {
        let project = rendering.project;
        Self {
            project,
            rendering,
            reader: Reader::new(rendering),
            globals: Globals::new(project),
            dependencies: OnceLock::new(),
        }
    }

    /// `all` are the deployments of this project, and the same at each call.
    pub fn dependencies(&self, all: &Deployments) -> &Arc<Dependencies> {
        self.dependencies.get_or_init(|| Arc::new(Dependencies::with_reader(all, &self.reader)))
    }

    pub fn state_location(&self, deployment: &Deployment) -> StateLocation {
        let module = self.reader.module(&deployment.stack.dir);
        StateLocation::new(&self.reader, &module, &self.project.config, &deployment.invocation)
    }
}
