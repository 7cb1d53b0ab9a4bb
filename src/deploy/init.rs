//! `init` in one deployment. It runs once in each operation, and afterwards the backend in use is read back.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::providers::Needs;
use super::runner::{Runner, WithFiles};
use crate::analysis::terraform::{Flags, LOCAL_STATE, LOCK_FILE, Location, split_words};
use crate::base::diagnostic::Diagnostic;
use crate::base::files::Files;
use crate::deploy::client::{Client, Failure};

pub(super) const DEFAULT_WORKSPACE: &str = "default";

pub(super) struct Initialised {
    /// The backend in use, with the settings that name the state.
    pub backend: String,
    pub workspace: String,
    pub is_in_cluster: bool,
    /// The version of each provider, by its address.
    pub providers: BTreeMap<String, String>,
    /// A hash of each downloaded module.
    pub modules: BTreeMap<String, String>,
    /// Set if this checkout was initialised with another backend until now.
    pub former_backend: Option<FormerBackend>,
    /// The backend had no such workspace.
    pub lacks_workspace: bool,
}

pub(super) struct FormerBackend {
    pub location: String,
    /// What `init` had noted, which `init -migrate-state` needs.
    noted: Vec<u8>,
}

/// What had to be done for `init` to succeed.
#[derive(Default)]
struct Adjustments {
    former_backend: Option<FormerBackend>,
    lacks_workspace: bool,
}

impl Runner<'_> {
    pub fn init(&self) -> Result<Arc<Initialised>, Failure> {
        self.site.initialised.get(self.deployment.id, || {
            let lock = &self.site.init_locks[self.deployment.stack.index];
            let _turn = lock.lock();
            self.refuse_workspace_selected_by_hand()?;
            self.retrying(|| self.initialise()).map(Arc::new)
        })
    }

    /// Lets the checkout point at its former backend again, so that the user can still migrate from there.
    pub fn restore_backend(&self, former: &FormerBackend) {
        _ = std::fs::write(self.data_dir().backend_file(), &former.noted);
    }

    fn initialise(&self) -> Result<Initialised, Failure> {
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
                None => self.session.providers.around(&needs, || self.init_with_adjustments())?,
            };
        }
        let state_location = self.state_location();
        let noted = if is_remote { None } else { self.noted_backend() };
        let location = noted.unwrap_or(state_location.location);
        let selected = self.data_dir().selected_workspace().filter(|_| location.is_hosted());
        let backend = location.to_string();
        Ok(Initialised {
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

    /// Only Terragrunt knows where it will work, so providers are linked afterwards. That takes the relay.
    fn init_unit(&self, needs: &Needs) -> Result<Adjustments, Failure> {
        let relaying = &self.session.relaying;
        if !relaying.is_on() {
            return self.init_with_adjustments();
        }
        let locate = || Needs { dir: self.working_dir(), ..self.needs() };
        self.session.providers.around_unit(&needs.dir, locate, |offers| {
            relaying.promise(self, offers);
            self.init_with_adjustments()
        })
    }

    fn noted_backend(&self) -> Option<Location> {
        self.data_dir().backend(self.site.project().root(), &self.deployment.stack.dir)
    }

    /// Runs `init`, and if it fails, again without each thing of this checkout that a new one would not have.
    /// It never lets Terraform move a state.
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
        let former = self.noted_backend().zip(std::fs::read(self.data_dir().backend_file()).ok());
        let mut outcome = try_init(&[], &mut adjustments);
        if outcome.is_err()
            && let Some((location, noted)) = former
        {
            _ = std::fs::remove_file(self.data_dir().backend_file());
            adjustments.former_backend = Some(FormerBackend { location: location.to_string(), noted });
            outcome = try_init(&[], &mut adjustments);
        }
        if outcome.is_err() && self.would_copy_state_onto_itself() {
            outcome = try_init(&["-force-copy".to_owned()], &mut adjustments).or(outcome);
        }
        if outcome.is_err() && self.leaves_local_states_behind() {
            // Terraform offers to move them only while it has not noted the backend, which it does here unasked.
            _ = std::fs::create_dir_all(self.data_dir().0);
            let hidden = self.without_local_states();
            let launcher = WithFiles { runner: self, files: &hidden };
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

    /// In a new data directory, Terraform wants to copy local workspaces to the backend that already has them.
    fn would_copy_state_onto_itself(&self) -> bool {
        let dir = &self.deployment.stack.dir;
        let own = self.state_location().location;
        let implied = Location::of(None, dir);
        let agrees = |workspace: Option<&crate::language::value::Text>| {
            own.state(dir, workspace) == implied.state(dir, workspace)
        };
        let has_default_state = self.working_dir().join(LOCAL_STATE).exists();
        let given = ["TF_CLI_ARGS", "TF_CLI_ARGS_init"].into_iter().filter_map(|name| self.variable(name));
        let given: Vec<String> = given.flat_map(|line| split_words(&line).unwrap_or_default()).collect();
        self.unit.is_none()
            && self.noted_backend().is_none()
            && self.working_dir().join(crate::analysis::terraform::WORKSPACE_STATES).exists()
            && !Flags::parse(&given).has("backend-config")
            && agrees(Some(&"any".into()))
            && (agrees(None) || !has_default_state)
    }

    /// Whether the stack has local states that it has moved, or is about to move, to its backend.
    fn leaves_local_states_behind(&self) -> bool {
        let marker = self.deployment.stack.dir.child(crate::analysis::changes::MOVE_MARKER);
        self.unit.is_none()
            && self.site.analysis.rendering.kind(&marker).is_ok()
            && !self.without_local_states().is_empty()
    }

    /// Whether the lock file is one that an earlier `init` has left, and that git does not have.
    fn has_own_lock_file(&self) -> bool {
        let root = self.site.project().root();
        let lock_file = self.deployment.stack.dir.child(LOCK_FILE);
        self.site.removed_from.is_none()
            && lock_file.to_host(root).exists()
            && !crate::base::git::Repository::open(root).has_file(&self.session.head, lock_file.relative())
    }

    /// No other checkout would use such a workspace, and the record would speak of another state than the one applied.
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
            super::settings::program_name(&self.program)
        ))
        .into())
    }

    /// What `init` will install.
    fn needs(&self) -> Needs {
        let modules = self.local_modules();
        Needs {
            dir: self.deployment.stack.dir.to_host(self.site.project().root()),
            data_dir: self.data_dir().0,
            required: modules.iter().flat_map(|module| module.all_providers()).collect(),
            remote_calls: modules.iter().flat_map(|module| module.remote_calls()).collect(),
        }
    }
}
