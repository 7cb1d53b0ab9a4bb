//! Describes a root module on this machine: where its state is, and what it reads.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::SavedSettings;
use super::files::UploadFiles;
use crate::analysis::deployments::{DeclaredDeployment, Deployment};
use crate::analysis::terraform::{
    Backend, InputKind, InputOptions, InputPath, Module, ModuleReader, local_states, locked_providers,
};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::files::{Disk, Files as _};
use crate::base::git::origin_name;
use crate::base::path::ProjectPath;
use crate::cloud::provider::mirror;
use crate::codegen::project::{Project, Stack};
use crate::kubernetes::resources::{Owner, WorkspaceSpec};
use crate::kubernetes::state::summarize;

/// The directory that a remote command runs in, with its project and deployment if it has them.
pub(crate) struct RootModule<'p> {
    /// The project root, with links resolved.
    pub(super) root: PathBuf,
    pub(super) dir: ProjectPath,
    project: Option<&'p Project>,
    deployment: Option<&'p Deployment<'p>>,
    identity: OnceLock<Owner>,
}

impl<'p> RootModule<'p> {
    pub fn in_project(project: &'p Project, dir: ProjectPath) -> Self {
        Self {
            root: project.root().into(),
            dir,
            project: Some(project),
            deployment: None,
            identity: OnceLock::new(),
        }
    }

    /// The root module of one deployment of a stack.
    pub fn deployed(project: &'p Project, deployment: &'p Deployment<'p>) -> Self {
        Self { deployment: Some(deployment), ..Self::in_project(project, deployment.stack.dir.clone()) }
    }

    /// A root module that is in no project. Its root is the lowest directory that holds it and all that its code
    /// reads.
    pub fn alone(dir: PathBuf) -> Self {
        let root = lowest_root(&dir).unwrap_or_else(|| dir.clone());
        Self {
            dir: ProjectPath::from_host(&root, &dir).unwrap_or_else(ProjectPath::root),
            root,
            project: None,
            deployment: None,
            identity: OnceLock::new(),
        }
    }

    pub fn host_dir(&self) -> PathBuf {
        self.dir.to_host(&self.root)
    }

    pub fn stack(&self) -> Option<&'p Stack> {
        self.project?.stack_at(self.dir.as_str())
    }

    /// The description by which a workspace's recorded owner is compared with this root module.
    pub fn identity(&self) -> &Owner {
        // The root of one that is in no project depends on what it reads, which must not make it another.
        let (top, directory) = match self.project {
            Some(_) => (self.root.clone(), self.dir.clone()),
            None => (self.host_dir(), ProjectPath::root()),
        };
        self.identity.get_or_init(|| Owner {
            directory: directory.to_string(),
            stack: self.stack().and_then(Stack::id).map(str::to_ascii_lowercase),
            variant: self.variant().map(str::to_owned),
            repository: origin_name(&top),
            checkout: top.file_name().unwrap_or_default().display().to_string().to_lowercase(),
        })
    }

    /// Finds the root module's sensitive variables, and whether a module that it calls may have some.
    pub(super) fn secret_variables(&self) -> SecretVariables {
        let disk = Disk::new(&self.root);
        let reader = ModuleReader::new(&disk);
        let own = reader.module(&self.dir);
        let inputs =
            reader.inputs(&self.dir, InputOptions { skip_file_reads: true, ..InputOptions::default() }).list;
        let called = inputs
            .iter()
            .filter(|input| input.kind == InputKind::Module)
            .map(|input| reader.module(&input.path));
        let mut may_pass_one_on = !own.remote_calls().is_empty();
        for module in called {
            may_pass_one_on |=
                module.secret_variables().next().is_some() || !module.remote_calls().is_empty();
        }
        SecretVariables {
            declared: own.secret_variables().map(ToString::to_string).collect(),
            may_pass_one_on,
        }
    }

    /// Refuses to make the values of sensitive variables settings of a workspace, which every user can read.
    pub fn refuse_secrets_in(&self, spec: &WorkspaceSpec) -> Result<()> {
        let secrets = self.secret_variables();
        let in_environment = spec.environment.keys().filter_map(|name| name.strip_prefix("TF_VAR_"));
        let mut names = spec.variables.keys().map(String::as_str).chain(in_environment);
        let Some(name) = names.find(|name| secrets.includes(name)) else { return Ok(()) };
        Err(Diagnostic::error(format!(
            "the variable `{name}` is sensitive, and every user can read a workspace's settings"
        ))
        .hint(format!("put `TF_VAR_{name}` in the Secret `terrace` of the workspace's namespace")))
    }

    /// A warning if the code needs the config-merger provider, and no lock file says whose.
    pub(super) fn unlocked_merger(&self) -> Option<Diagnostic> {
        let disk = Disk::new(&self.root);
        let required = ModuleReader::new(&disk).module(&self.dir).required_providers();
        let merger = required.iter().find(|provider| provider.names(mirror::ADDRESS))?;
        if locked_providers(&disk, &self.dir).iter().any(|locked| merger.names(&locked.address)) {
            return None;
        }
        let warning = Diagnostic::warning(
            "with no lock file, the pod asks a registry for the published config-merger provider",
        );
        Some(warning.at(&merger.span).hint("to use terrace's own, run `init -backend=false` locally once"))
    }

    /// The root module's deployment, if that has a data directory of its own and does more than put it in a wave.
    fn separate_deployment(&self) -> Option<&'p DeclaredDeployment> {
        self.deployment?.declared.as_deref().filter(|declared| declared.has_own_data)
    }

    /// The name that gives this deployment a workspace of its own, if any.
    ///
    /// With a backend, that is the deployment's name. Without one the workspace holds the state, so the name is that
    /// of Terraform's workspace: a deployment can then be renamed, and `default` stays the stack's.
    fn variant(&self) -> Option<&'p str> {
        let declared = self.deployment?.declared.as_deref()?;
        if self.backend().is_some() {
            return Some(&self.separate_deployment()?.name);
        }
        let variable = declared.env.iter().find(|(name, _)| name == "TF_WORKSPACE").map(|(_, value)| value);
        let workspace = declared.workspace.as_ref().or(variable)?;
        (!matches!(workspace.as_str(), "" | "default")).then_some(workspace)
    }

    /// The remembered settings of this directory, or of this deployment if it is initialized apart.
    pub(super) fn saved_settings(&self) -> Result<SavedSettings> {
        match self.separate_deployment() {
            Some(declared) => SavedSettings::of_deployment(&self.host_dir(), &declared.name),
            None => SavedSettings::load(&self.host_dir()),
        }
    }

    /// Refuses code that needs `terraform.workspace` in a deployment without a backend. In the backend that terrace
    /// adds every state is Terraform's `default`, so the code would take one deployment for another.
    pub fn refuse_code_that_needs_its_workspace(&self) -> Result<()> {
        let Some(workspace) = self.identity().variant.as_ref().filter(|_| self.backend().is_none()) else {
            return Ok(());
        };
        let disk = Disk::new(&self.root);
        let reader = ModuleReader::new(&disk);
        let inputs =
            reader.inputs(&self.dir, InputOptions { skip_file_reads: true, ..InputOptions::default() }).list;
        let called = inputs.iter().filter(|input| input.kind == InputKind::Module).map(|input| &input.path);
        let Some(asking) =
            [&self.dir].into_iter().chain(called).find(|dir| reader.workspace_use(dir).is_needed)
        else {
            return Ok(());
        };
        let message =
            format!("{asking} uses `terraform.workspace`, which in a pod would not be `{workspace}`");
        Err(Diagnostic::error(message)
            .in_stack(&self.dir)
            .hint("declare a backend, or use a variable instead"))
    }

    /// The backend that the root module's own code declares, if any.
    pub(in crate::kubernetes) fn backend(&self) -> Option<Backend> {
        Module::read(&Disk::new(&self.root), &self.dir).last_backend()
    }

    /// Refuses a root module with a local state. A pod would not see it, and would plan to create everything again.
    pub fn refuse_local_state(&self) -> Result<()> {
        let refusal = |what| {
            Diagnostic::error(format!("{} has local state, which a pod cannot keep: {what}", self.dir))
        };
        if let Some(backend) = self.backend().filter(|backend| &*backend.kind == "local") {
            return Err(refusal("its backend is `local`".to_owned())
                .at(&backend.span)
                .hint("use another backend, or remove this one and move the state in with `terrace remote state push`"));
        }
        let disk = Disk::new(&self.root);
        let tracks_resources = |file: &ProjectPath| {
            let state = disk.read(file, usize::MAX);
            state.is_ok_and(|state| !state.trim_ascii().is_empty() && summarize(&state).resources != Some(0))
        };
        let found = local_states(&disk, &self.dir).into_iter().map(|(_, file)| file).find(tracks_resources);
        match found {
            Some(file) => Err(refusal(file.relative_to(&self.dir))
                .hint("rename the file, and move it in with `terrace remote state push --FILE`")),
            None => Ok(()),
        }
    }

    /// The files to upload: the root module's directory and its inputs, with warnings for inputs that cannot be
    /// followed.
    pub(super) fn files(&self) -> Result<(UploadFiles, Diagnostics)> {
        let is_other_stack = |dir: &ProjectPath| {
            *dir != self.dir && self.project.is_some_and(|project| project.stack_at(dir.as_str()).is_some())
        };
        let disk = Disk::new(&self.root);
        let reader = ModuleReader::new(&disk);
        let watch = self.stack().into_iter().flat_map(|stack| &stack.watch);
        let watch = watch.chain(self.deployment.into_iter().flat_map(|deployment| &deployment.watch));
        let watched: &Vec<_> = &watch.flat_map(|entry| InputPath::watching(&self.dir, entry)).collect();
        let invocation = self.deployment.map(|deployment| &deployment.invocation);
        let inputs = reader.inputs(
            &self.dir,
            InputOptions {
                is_foreign: Some(&is_other_stack),
                watched,
                invocation,
                ..InputOptions::default()
            },
        );

        let mut files = UploadFiles::new(&self.root);
        self.add(&mut files, &self.dir, |path, _| !is_other_stack(path))?;
        let mut seen = BTreeSet::new();
        for input in &inputs.list {
            let is_module = input.kind == InputKind::Module;
            let host = input.path.to_host(&self.root);
            if input.kind == InputKind::Config && host.is_dir() {
                files.levels.insert(host.clone());
            }
            match input.kind {
                InputKind::Link => files.add_link(&host)?,
                _ if input.pattern.is_none() && !seen.insert((&input.path, is_module)) => {}
                InputKind::Module => self.add(&mut files, &input.path, |path, _| !is_other_stack(path))?,
                _ => self.add(&mut files, &input.path, |path, is_dir| {
                    if is_dir { !input.is_shallow() } else { input.covers(path) }
                })?,
            }
        }
        Ok((files, inputs.warnings))
    }

    /// Adds `path` to `files`. `accept` gets each path below it, and whether that is a directory.
    fn add(
        &self,
        files: &mut UploadFiles,
        path: &ProjectPath,
        accept: impl Fn(&ProjectPath, bool) -> bool,
    ) -> Result<()> {
        let accept = |host: &Path| {
            ProjectPath::from_host(&self.root, host).is_none_or(|path| accept(&path, host.is_dir()))
        };
        files.add(&path.to_host(&self.root), &accept)
    }
}

/// The variables of a root module whose values must not be shown.
pub(super) struct SecretVariables {
    declared: BTreeSet<String>,
    /// Whether a module that it calls has a sensitive variable, or cannot be read from here.
    may_pass_one_on: bool,
}

impl SecretVariables {
    /// Whether the root module declares `name` as sensitive.
    pub fn includes(&self, name: &str) -> bool {
        self.declared.contains(name)
    }

    /// Whether `name` is sensitive, or could be passed to a sensitive variable of a module.
    pub fn may_include(&self, name: &str) -> bool {
        self.may_pass_one_on || self.includes(name)
    }
}

/// The lowest directory that holds `dir` and the modules and files that its code names.
fn lowest_root(dir: &Path) -> Option<PathBuf> {
    let top = dir.ancestors().last()?;
    let own = ProjectPath::from_host(top, dir)?;
    let disk = Disk::new(top);
    let mut root = own.clone();
    for input in ModuleReader::new(&disk).inputs(&own, InputOptions::default()).list {
        let is_named = match input.kind {
            InputKind::Module | InputKind::File | InputKind::Fileset | InputKind::Path => true,
            // For a layout that is not known, every directory above is listed.
            InputKind::Config => !own.is_within(&input.path),
            _ => false,
        };
        while is_named && !input.path.is_within(&root) {
            root = root.parent()?;
        }
    }
    Some(root.to_host(top))
}

/// Shows the directory and the deployment, as in `/apps/web@production`.
impl fmt::Display for RootModule<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.deployment {
            Some(deployment) => deployment.fmt(f),
            None => self.dir.fmt(f),
        }
    }
}
