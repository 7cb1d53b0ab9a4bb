//! Runs `init` in one deployment, once in each operation, and reads back which backend and providers are in use.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::program::program_name;
use super::runner::{LauncherWithFiles, StackRunner};
use crate::analysis::changes::MOVE_MARKER;
use crate::analysis::terraform::{
    BackendLocation, Flags, LOCAL_STATE, LOCK_FILE, WORKSPACE_STATES, split_words,
};
use crate::base::diagnostic::Diagnostic;
use crate::base::files::Files;
use crate::base::git::Repository;
use crate::deploy::client::{Client, Failure};
use crate::deploy::operation::providers::ProviderNeeds;
use crate::language::value::Text;

pub(in crate::deploy) const DEFAULT_WORKSPACE: &str = "default";

/// What `init` has set up in one deployment.
pub(in crate::deploy) struct InitResult {
    /// The backend in use, with the settings that name the state.
    pub backend: String,
    pub workspace: String,
    /// Whether the state is kept by the Kubernetes cluster, as it is with `--remote` for a stack with no backend.
    pub is_in_cluster: bool,
    /// The version of each provider, by its address.
    pub providers: BTreeMap<String, String>,
    /// A hash of each downloaded module, by the path of its call.
    pub modules: BTreeMap<String, String>,
    /// The other backend that this checkout was initialised with until now, if any.
    pub former_backend: Option<FormerBackend>,
    /// Whether the backend does not have the workspace yet.
    pub lacks_workspace: bool,
}

/// A backend that an earlier `init` had set up in this checkout.
pub(in crate::deploy) struct FormerBackend {
    pub location: String,
    /// The content of the file in which that `init` saved the backend, which `init -migrate-state` needs.
    backend_file: Vec<u8>,
}

/// What had to be done for `init` to succeed.
#[derive(Default)]
struct Adjustments {
    former_backend: Option<FormerBackend>,
    lacks_workspace: bool,
}

impl StackRunner<'_> {
    /// Initialises the deployment. Later calls in the same operation return the same result.
    pub fn init(&self) -> Result<Arc<InitResult>, Failure> {
        self.tree.initialised.get(self.deployment.id, || {
            let lock = &self.tree.init_locks[self.deployment.stack.index];
            let _init_lock = lock.lock();
            self.refuse_workspace_selected_by_hand()?;
            self.retrying(|| self.initialise()).map(Arc::new)
        })
    }

    /// Lets the checkout point at its former backend again, so that the user can still migrate from there.
    pub fn restore_backend(&self, former: &FormerBackend) {
        _ = std::fs::write(self.data_dir().backend_file(), &former.backend_file);
    }

    /// Does the work of [`Self::init`], once.
    fn initialise(&self) -> Result<InitResult, Failure> {
        let is_remote = self.session.options.is_remote;
        let needs = self.needs();
        let mut adjustments = Adjustments::default();
        if is_remote {
            // Each pod initialises itself. Only a lock file makes them all choose the same providers.
            if needs.locked().is_empty() && !(needs.required.is_empty() && needs.remote_calls.is_empty()) {
                self.client().init(&[], &[])?;
            }
        } else {
            super::terragrunt::generate(self)?;
            self.drop_unpinned_modules();
            adjustments = match self.unit {
                Some(_) => self.init_unit(&needs)?,
                None => self.session.providers.init_with_links(&needs, || self.init_with_adjustments())?,
            };
        }
        let state_location = self.state_location();
        let saved = if is_remote { None } else { self.initialised_backend() };
        let location = saved.unwrap_or(state_location.location);
        let selected = self.data_dir().selected_workspace().filter(|_| location.is_hosted());
        let backend = location.to_string();
        Ok(InitResult {
            workspace: self
                .variable("TF_WORKSPACE")
                .or(selected)
                .unwrap_or_else(|| DEFAULT_WORKSPACE.to_owned()),
            is_in_cluster: is_remote && state_location.backend.is_none(),
            providers: needs.locked().into_iter().map(|it| (it.address, it.version)).collect(),
            modules: if is_remote { BTreeMap::new() } else { self.hash_downloaded_modules() },
            former_backend: adjustments.former_backend.filter(|former| former.location != backend),
            lacks_workspace: adjustments.lacks_workspace,
            backend,
        })
    }

    /// Initialises a Terragrunt unit.
    ///
    /// Only Terragrunt knows where it will work, so providers are linked afterwards, which needs the relay.
    fn init_unit(&self, needs: &ProviderNeeds) -> Result<Adjustments, Failure> {
        let relaying = &self.session.relaying;
        if !relaying.is_on() {
            return self.init_with_adjustments();
        }
        let locate = || ProviderNeeds { dir: self.working_dir(), ..self.needs() };
        self.session.providers.init_unit_with_links(&needs.dir, locate, |available| {
            relaying.assume_installed(self, available);
            self.init_with_adjustments()
        })
    }

    /// The backend that the last `init` has saved in the data directory.
    fn initialised_backend(&self) -> Option<BackendLocation> {
        self.data_dir().backend(self.tree.project().root(), &self.deployment.stack.dir)
    }

    /// Runs `init`. While that fails, it removes the leftovers of this checkout that a fresh one would not have, one by
    /// one, and tries again. It never lets Terraform move a state.
    fn init_with_adjustments(&self) -> Result<Adjustments, Failure> {
        let mut adjustments = Adjustments::default();
        // Terraform asks about a workspace that does not exist, and would then select the default one.
        let try_init = |arguments: &[String], adjustments: &mut Adjustments| {
            let arguments = [&self.all_arguments.variables(), arguments].concat();
            let outcome = self.client().init(&arguments, &[]);
            let is_named = self.variable("TF_WORKSPACE").is_some_and(|name| name != DEFAULT_WORKSPACE);
            if outcome.is_err() && is_named {
                adjustments.lacks_workspace =
                    self.client().init(&arguments, &[("TF_WORKSPACE", DEFAULT_WORKSPACE)]).is_ok();
                return if adjustments.lacks_workspace { Ok(()) } else { outcome };
            }
            outcome
        };
        let former = self.initialised_backend().zip(std::fs::read(self.data_dir().backend_file()).ok());
        let mut outcome = try_init(&[], &mut adjustments);
        if outcome.is_err()
            && let Some((location, backend_file)) = former
        {
            _ = std::fs::remove_file(self.data_dir().backend_file());
            adjustments.former_backend = Some(FormerBackend { location: location.to_string(), backend_file });
            outcome = try_init(&[], &mut adjustments);
        }
        if outcome.is_err() && self.would_copy_state_onto_itself() {
            outcome = try_init(&["-force-copy".to_owned()], &mut adjustments).or(outcome);
        }
        if outcome.is_err() && self.leaves_local_states_behind() {
            // Terraform offers to move them only while it has not noted the backend, which it does here unasked.
            _ = std::fs::create_dir_all(self.data_dir().0);
            let hidden = self.without_local_states();
            let launcher = LauncherWithFiles { runner: self, files: &hidden };
            _ = Client::new(&launcher)
                .init(&self.all_arguments.variables(), &[("TF_WORKSPACE", DEFAULT_WORKSPACE)]);
            outcome = try_init(&[], &mut adjustments);
        }
        if outcome.is_err() && self.has_own_lock_file() {
            outcome = try_init(&["-upgrade".to_owned()], &mut adjustments).or(outcome);
        }
        if outcome.is_err()
            && let Some(former) = &adjustments.former_backend
        {
            self.restore_backend(former);
        }
        outcome.map(|()| adjustments)
    }

    /// Whether the states that `init` offers to copy are in the backend's own location already.
    ///
    /// In a new data directory, Terraform wants to copy local workspaces to the local backend that already has them.
    fn would_copy_state_onto_itself(&self) -> bool {
        let dir = &self.deployment.stack.dir;
        let own = self.state_location().location;
        let implied = BackendLocation::of(None, dir);
        let agrees = |workspace: Option<&Text>| own.state(dir, workspace) == implied.state(dir, workspace);
        let has_default_state = self.working_dir().join(LOCAL_STATE).exists();
        let given = ["TF_CLI_ARGS", "TF_CLI_ARGS_init"].into_iter().filter_map(|name| self.variable(name));
        let given: Vec<String> = given.flat_map(|line| split_words(&line).unwrap_or_default()).collect();
        self.unit.is_none()
            && self.initialised_backend().is_none()
            && self.working_dir().join(WORKSPACE_STATES).exists()
            && !Flags::parse(&given).has("backend-config")
            && agrees(Some(&"any".into()))
            && (agrees(None) || !has_default_state)
    }

    /// Whether the stack has local states that it has moved, or is about to move, to its backend.
    fn leaves_local_states_behind(&self) -> bool {
        let marker = self.deployment.stack.dir.child(MOVE_MARKER);
        self.unit.is_none()
            && self.tree.analysis.rendering.kind(&marker).is_ok()
            && !self.without_local_states().is_empty()
    }

    /// Whether the lock file is one that an earlier `init` has left, and that git does not have.
    fn has_own_lock_file(&self) -> bool {
        let root = self.tree.project().root();
        let lock_file = self.deployment.stack.dir.child(LOCK_FILE);
        self.tree.removed_from.is_none()
            && lock_file.to_host(root).exists()
            && !Repository::open(root).has_file(&self.session.head, lock_file.relative())
    }

    /// Fails if `workspace select` has chosen a workspace that nothing else names.
    ///
    /// No other checkout would use that workspace, so the record would describe another state than the one applied.
    fn refuse_workspace_selected_by_hand(&self) -> Result<(), Failure> {
        let selected = self.data_dir().selected_workspace().filter(|name| name != DEFAULT_WORKSPACE);
        let Some(name) = selected.filter(|_| self.variable("TF_WORKSPACE").is_none()) else { return Ok(()) };
        if self.state_location().location.is_hosted() {
            return Ok(());
        }
        let error = Diagnostic::error(format!(
            "the workspace {name:?} is selected by hand, and nothing else names it"
        ));
        Err(error.hint(format!(
            "run `{} workspace select default` in the stack, or set TF_WORKSPACE={name} if that one is meant",
            program_name(&self.program)
        ))
        .into())
    }

    /// What the stack's code says about the providers that `init` will install.
    fn needs(&self) -> ProviderNeeds {
        let modules = self.local_modules();
        ProviderNeeds {
            dir: self.deployment.stack.dir.to_host(self.tree.project().root()),
            data_dir: self.data_dir().0,
            required: modules.iter().flat_map(|module| module.all_providers()).collect(),
            remote_calls: modules.iter().flat_map(|module| module.remote_calls()).collect(),
        }
    }
}
