//! Turns a command in a root module into what a run needs: its upload, and the list of files that come back.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::arguments::{self, Access};
use super::files::UploadFiles;
use super::returns::ReturnedFiles;
use super::root_module::RootModule;
use super::saved_settings::SavedSettings;
use crate::analysis::terraform::{Argument, DataDir, Flags, quote_word, split_words};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};

use crate::base::path::{ProjectPath, clean};
use crate::deploy::run::ChangedFile;
use crate::kubernetes::archive::{self, UploadManifest};
use crate::kubernetes::command::{Invocation, is_plugin_dir};
use crate::kubernetes::hidden;
use crate::kubernetes::pod_paths;
use crate::kubernetes::protocol::WindowSize;
use crate::kubernetes::resources::{Input, Owner, Parts, Upload, Workspace};

/// The extensions of the files that `fmt` rewrites.
const FORMATTED: [&str; 4] = ["tf", "tofu", "tfvars", "hcl"];

/// Whether `path` is a source file, by its extension.
pub(super) fn is_formatted(path: &Path) -> bool {
    FORMATTED.iter().any(|&end| path.extension() == Some(end.as_ref()))
}

/// One command with everything that is uploaded for it.
pub(crate) struct Job<'a> {
    module: &'a RootModule<'a>,
    /// The command, with its paths as the pod needs them.
    pub(super) invocation: Invocation,
    pub(super) input: Input,
    manifest: UploadManifest,
    files: UploadFiles,
    warnings: Diagnostics,
    /// The remembered flags to save if this is an `init` and it succeeds.
    saved_settings: Option<SavedSettings>,
    /// Whether the command may use the state of another root module.
    pub takes_over: bool,
}

impl<'a> Job<'a> {
    /// Collects the upload for `invocation`. `environment` is added to the pod's; no other local variable is sent.
    pub fn new(
        module: &'a RootModule,
        invocation: Invocation,
        environment: BTreeMap<String, String>,
    ) -> Result<Self> {
        if invocation.command().uses_state() {
            module.refuse_local_state()?;
        }
        let (files, mut warnings) = module.files()?;
        warnings.extend(module.unlocked_merger());
        // A level of merged YAML that is ignored stays missing in the pod, so that its loss is not silent.
        let levels = files.levels.iter().filter(|dir| !files.ignored.contains(*dir));
        let directories = levels.map(|dir| pod_paths::to_pod(&module.root, dir)).collect();
        let manifest = UploadManifest {
            own_backend: module.backend().is_some(),
            environment,
            directories,
            ..UploadManifest::default()
        };
        let mut job = Self {
            module,
            invocation,
            input: Input::None,
            manifest,
            files,
            warnings,
            saved_settings: None,
            takes_over: false,
        };
        job.add_init_flags()?;
        job.add_named_files()?;
        job.hide_secrets()?;
        job.choose_terraform_workspace();
        job.translate_environment();
        let mut returns = ReturnedFiles::of(module, &job.invocation).files;
        if job.invocation.command().name == "fmt" {
            let formatted = job.files.paths().filter(|path| is_formatted(path));
            returns.extend(formatted.map(|path| pod_paths::to_pod(&module.root, path)));
        }
        returns.extend(job.manifest.returns.drain(..));
        job.manifest.returns = returns.into_iter().collect();
        Ok(job)
    }

    /// Gives the command this kind of standard input, and the size of the user's terminal.
    pub fn with_input(mut self, input: Input, window: Option<WindowSize>) -> Self {
        self.input = input;
        self.manifest.window = window;
        self
    }

    /// Lets the pod send a plan through the provider relay. That is for commands whose output nobody watches.
    pub fn use_relay(&mut self) {
        self.manifest.uses_relay = true;
    }

    /// Uploads `files` in place of the project's own.
    pub fn change_files(&mut self, files: &[ChangedFile]) -> Result<()> {
        for file in files {
            self.files.replace(&file.path.to_host(&self.module.root), &file.content)?;
        }
        Ok(())
    }

    /// Adds the remembered flags of the last `init`, and updates them if this command is one. Locally they would stay
    /// in `.terraform`, but each pod starts without that.
    fn add_init_flags(&mut self) -> Result<()> {
        let mut saved_settings = self.module.saved_settings()?;
        let mut recalled = saved_settings.init_args.clone();
        if self.invocation.command().name == "init" {
            // As in Terraform, the directories of plugins last until they are given again.
            let given = arguments::lasting_init_args(&self.invocation.args);
            let has_plugins = given.iter().any(|arg| is_plugin_dir(arg));
            let starts_over =
                given.iter().any(|arg| !is_plugin_dir(arg)) || self.invocation.has_flag("reconfigure");
            recalled.retain(|arg| if is_plugin_dir(arg) { !has_plugins } else { !starts_over });
            let given = given.into_iter().filter(|arg| arg != "-plugin-dir=");
            let lasting: Vec<String> = recalled.iter().cloned().chain(given).collect();
            if saved_settings.init_args != lasting {
                saved_settings.init_args = lasting;
                self.saved_settings = Some(saved_settings);
            }
        }
        recalled.retain(|arg| self.manifest.own_backend || !Flags::parse(&[arg]).has("backend-config"));
        self.manifest.init_args = recalled;
        Ok(())
    }

    /// Adds the files that arguments name. A path that would not work in the pod is replaced.
    fn add_named_files(&mut self) -> Result<()> {
        let root = &self.module.root;
        let dir = self.module.host_dir();
        let mut last_error = None;
        let mut visit = |access, path: &Path| {
            let local = clean(&dir.join(path));
            let exists = match access {
                Access::Read => self.files.add_named(&local),
                Access::ReadDirectory => self.files.add_named_directory(&local),
                Access::Write => {
                    self.manifest.returns.push(pod_paths::to_pod(root, &local));
                    Ok(true)
                }
            };
            let exists = match exists {
                Ok(exists) => exists,
                Err(error) => {
                    last_error = Some(error);
                    return None;
                }
            };
            let works_as_given = path
                .to_str()
                .is_some_and(|text| path.is_relative() && self.module.dir.resolve(text).is_some());
            (exists && !works_as_given).then(|| pod_paths::to_pod(root, &local))
        };
        arguments::visit_command(&mut self.invocation, &mut visit);
        arguments::visit_paths("init", &mut self.manifest.init_args, &mut visit);
        for (_, flags) in
            self.manifest.environment.iter_mut().filter(|(name, _)| name.starts_with("TF_CLI_ARGS"))
        {
            // Terraform itself reports an open quote.
            let Some(given) = split_words(flags) else { continue };
            let mut words = given.clone();
            arguments::visit_paths("", &mut words, &mut visit);
            if words != given {
                *flags = words.iter().map(|word| quote_word(word)).join(" ");
            }
        }
        // Any word of an unknown command may name a state that it is to push.
        if !self.invocation.is_known() {
            for word in self.invocation.args.iter().flat_map(|arg| split_words(arg).unwrap_or_default()) {
                let path = clean(&dir.join(word));
                if self.files.states.contains(&path) {
                    self.files.add_named(&path)?;
                }
            }
        }
        last_error.map_or(Ok(()), Err)
    }

    /// Moves the values of sensitive variables from the command line, which every user can read, to the upload.
    fn hide_secrets(&mut self) -> Result<()> {
        let secrets = LazyCell::new(|| self.module.secret_variables());
        self.manifest.hidden_values =
            hidden::take_out(&mut self.invocation.args, |name| secrets.may_include(name));
        // A value cannot be taken out of a script.
        let scripts =
            self.invocation.args.iter().filter(|arg| !self.invocation.is_known() && arg.contains(' '));
        for argument in scripts.flat_map(|script| Argument::all_in(&script.as_str().into())) {
            if let Argument::Variable(name, value) = argument
                && secrets.includes(&name)
                && !value.start().starts_with('$')
            {
                let message = format!(
                    "the variable `{name}` is sensitive, and every user can read the script of a run"
                );
                return Err(
                    Diagnostic::error(message).hint("give the command as separate words, or use `-var-file`")
                );
            }
        }
        Ok(())
    }

    /// Rewrites each environment variable that is a path in the project to the same path in the pod.
    fn translate_environment(&mut self) {
        let root = &self.module.root;
        for value in self.manifest.environment.values_mut() {
            if let Ok(inside) = Path::new(value).strip_prefix(root) {
                *value = clean(&Path::new(pod_paths::PROJECT).join(inside)).display().to_string();
            }
        }
    }

    /// Sets `TF_WORKSPACE` for the pod to the workspace that Terraform would use here. That decides which state a root
    /// module's own backend uses.
    fn choose_terraform_workspace(&mut self) {
        const NAME: &str = "TF_WORKSPACE";
        let environment = &mut self.manifest.environment;
        let variable = |name: &str| {
            environment
                .get(name)
                .cloned()
                .or_else(|| std::env::var(name).ok())
                .filter(|value| !value.is_empty())
        };
        let data_dir = variable("TF_DATA_DIR").unwrap_or(".terraform".into());
        let data_dir = DataDir(self.module.host_dir().join(data_dir));
        let Some(chosen) = variable(NAME).or_else(|| data_dir.selected_workspace()) else {
            environment.remove(NAME);
            return;
        };
        environment.insert(NAME.into(), chosen);
    }

    /// Whether the command can change the resources in the workspace's state, or plan to.
    pub fn acts_on_workspace(&self) -> bool {
        !self.manifest.own_backend && self.invocation.command().acts_on_state()
    }

    /// The run's annotations, which tell the operator whose state the run expects.
    pub(super) fn annotations(&self) -> Vec<(String, String)> {
        if !self.acts_on_workspace() {
            return Vec::new();
        }
        let mut annotations = vec![(Owner::ANNOTATION.into(), self.module.identity().encode())];
        if self.takes_over {
            annotations.push((Owner::TAKE_OVER.into(), "true".into()));
        }
        annotations
    }

    /// A line for each file that is uploaded or ignored.
    pub fn listing(&self) -> impl Iterator<Item = String> {
        let line = |verb, path: &PathBuf| {
            format!("{verb} {}", path.strip_prefix(&self.module.root).unwrap_or(path).display())
        };
        let ignored = self.files.ignored.union(&self.files.states).map(move |path| line("ignore", path));
        self.files.paths().map(move |path| line("upload", path)).chain(ignored)
    }

    pub(super) fn directory(&self) -> &ProjectPath {
        &self.module.dir
    }

    /// Refuses to act on another state than the user means, and returns the warnings for a run in `workspace`.
    pub(super) fn check(&self, workspace: &Workspace) -> Result<Diagnostics> {
        let mut warnings = self.warnings.clone();
        warnings.extend(workspace.warning());
        warnings.extend(self.check_terraform_workspace(workspace)?);
        warnings.extend(self.check_abandoned_state(workspace)?);
        Ok(warnings)
    }

    /// Refuses, or warns of, a Terraform workspace in a root module without a backend. There is only one state then,
    /// so two of Terraform's workspaces would overwrite each other.
    fn check_terraform_workspace(&self, workspace: &Workspace) -> Result<Option<Diagnostic>> {
        let Some(chosen) = self.manifest.environment.get("TF_WORKSPACE") else { return Ok(None) };
        let is_lost =
            !self.manifest.own_backend && chosen != "default" && self.module.identity().variant.is_none();
        if !is_lost || !self.invocation.command().uses_state() {
            return Ok(None);
        }
        let dir = &self.module.dir;
        let error = Diagnostic::error(format!(
            "{dir} has no backend, so Terraform's workspace `{chosen}` is not used"
        ));
        let used = workspace.reference();
        if self.acts_on_workspace() && used.name != *chosen {
            return Err(error.note(format!("the command would act on the one state of {used}")).hint(
                "unset `TF_WORKSPACE` or select `default`; `terrace remote workspace` and deployments keep states apart",
            ));
        }
        Ok(Some(error.into_warning()))
    }

    /// Refuses, or warns of, a root module that has gained a backend while the workspace still has resources. It would
    /// build them again.
    fn check_abandoned_state(&self, workspace: &Workspace) -> Result<Option<Diagnostic>> {
        let has_resources = workspace.status.state.as_ref().is_some_and(|state| state.resources != Some(0));
        if !self.manifest.own_backend || !has_resources {
            return Ok(None);
        }
        let name = workspace.reference();
        let message = format!(
            "{} has its own backend, so it does not see the state in the workspace {name}",
            self.module.dir
        );
        let error = Diagnostic::error(message).hint(format!(
            "move the state with `state pull` without the backend and `state push` with it; then make the workspace \
             anew, with `terrace remote workspace delete {name} --force` and `new {name} --ephemeral`"
        ));
        let is_its_own = workspace.owner().is_some_and(|owner| owner.is(self.module.identity()));
        if is_its_own && self.invocation.command().name == "apply" && !self.takes_over {
            return Err(error.note("an apply could create its resources a second time"));
        }
        Ok(Some(error.into_warning()))
    }

    /// Packs the upload, and refuses one that is too large.
    pub(super) fn pack(&self) -> Result<Vec<u8>> {
        let archive = archive::pack(&self.manifest, self.files.for_archive())?;
        if archive.len() > Upload::LARGEST {
            let size = archive.len() >> 20;
            let limit = Upload::LARGEST >> 20;
            return Err(Diagnostic::error(format!(
                "the upload is {size} MiB when packed, and the limit is {limit} MiB"
            ))
            .hint("`-v` lists its files, and `.terraformignore` leaves some out"));
        }
        Ok(archive)
    }

    /// The files that the run may write on this machine.
    pub(super) fn returns(&self) -> ReturnedFiles {
        let mut returns = ReturnedFiles::of(self.module, &self.invocation);
        returns.files.extend(self.manifest.returns.iter().cloned());
        returns
    }

    /// Saves the flags of an `init` for later commands.
    pub(super) fn remember(&self) -> Result<()> {
        self.saved_settings.as_ref().map_or(Ok(()), SavedSettings::save)
    }
}
