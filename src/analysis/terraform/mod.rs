//! Models a Terraform directory: its files, blocks and backend, and the paths and states that it reads.
//!
//! Start at [`ModuleReader`]. It gives a [`Module`] for a directory, the [`InputPaths`] of a root module, its
//! [`StateRead`]s and the [`BackendLocation`] of its own state. The formats that Terraform itself takes or writes are
//! here too: command lines ([`Flags`]), plans ([`Plan`]), states ([`StateFile`]) and the data directory
//! ([`DataDir`]).

pub(crate) mod address;
mod backend;
mod code;
mod credentials;
mod data_dir;
mod flags;
mod input_path;
mod input_search;
mod invocation;
mod json;
mod links;
mod location;
mod merged_yaml;
mod merger_provider;
mod module;
mod names;
mod path_text;
mod plan;
mod plan_value;
mod program;
mod providers;
mod reads;
mod secrets;
mod skim;
mod state;
mod state_file;
mod state_index;
mod state_reads;
mod templates;
mod test_files;
#[cfg(test)]
mod tests;
mod types;
mod values;
mod variables;
mod workspaces;
mod wrapper_variables;

use std::sync::Arc;

pub(crate) use address::without_keys;
pub(crate) use backend::Backend;
pub(crate) use code::{ModuleCode, parse_blocks};
pub(crate) use data_dir::{DataDir, DownloadedModule};
pub(crate) use flags::{Flag, Flags, quote_word};
pub(crate) use input_path::{InputKind, InputOptions, InputPath, InputPaths, PathForm, UnknownPath};
pub(crate) use invocation::{Argument, Invocation, split_words};
pub(crate) use json::{attributes as json_attributes, json_error, members as json_members};
pub(crate) use location::BackendLocation;
pub(crate) use merger_provider::is_merger_data_source;
pub(crate) use module::Module;
pub(crate) use names::{
    ERRORED_STATE, LOCAL_STATE, UNIT_FILES, WORKSPACE_STATES, automatic_file_rank,
    is_automatic_variable_file, is_file_function, is_override_file, is_state, is_terraform_file, tofu_twin,
};
pub(crate) use path_text::PathTarget;
pub(crate) use plan::{ActionInvocation, Change, Plan, PlannedVariable, ResourceChange};
pub(crate) use plan_value::{KNOWN_AFTER_APPLY, PlanValue};
pub(crate) use program::{PROGRAMS, find_program};
pub(crate) use providers::{
    LOCK_FILE, LockedProvider, ProviderList, RequiredProvider, RequirementFields, locked_providers, platform,
    provider_lists, provider_source,
};
pub(crate) use secrets::{MASK, Secrets};
pub(crate) use state::State;
pub(crate) use state_file::{OutputValue, Outputs, StateFile, add_secret_outputs, lineage_of};
pub(crate) use state_index::StateIndex;
pub(crate) use state_reads::StateRead;
pub(crate) use workspaces::{WorkspaceUse, local_states};

use self::links::Links;
use crate::base::diagnostic::Result;
use crate::base::files::{Files, Memo};
use crate::base::path::ProjectPath;
use crate::language::config_merge;
use crate::language::syntax::Attribute;

/// Reads Terraform code for any number of root modules, from any thread. Each called module is read once.
pub(crate) struct ModuleReader<'f> {
    files: &'f dyn Files,
    modules: ModuleCache,
    links: Links<'f>,
    variable_files: Memo<ProjectPath, Result<Arc<[Attribute]>>>,
    /// The templates that read files themselves, by the path and the pattern that name them.
    templates: Memo<(ProjectPath, Option<String>), templates::Templates>,
    /// The parsed files of merged YAML configuration.
    yaml: config_merge::Cache,
}

impl<'f> ModuleReader<'f> {
    pub fn new(files: &'f dyn Files) -> Self {
        Self {
            files,
            modules: ModuleCache::default(),
            links: Links::new(files),
            variable_files: Memo::default(),
            templates: Memo::default(),
            yaml: config_merge::Cache::new(files.root().to_owned()),
        }
    }

    /// The module in `dir`, which is read on first use. A missing directory gives a module without files.
    pub fn module(&self, dir: &ProjectPath) -> Arc<Module> {
        self.modules.0.get(dir.clone(), || Arc::new(Module::read(self.files, dir)))
    }

    /// Like [`Self::module`], but a module that has not been read yet is not kept.
    ///
    /// This is for root modules that are needed once, so that memory does not grow with the number of stacks.
    pub fn module_without_keeping(&self, dir: &ProjectPath) -> Arc<Module> {
        self.modules.0.known(dir).unwrap_or_else(|| Arc::new(Module::read(self.files, dir)))
    }
}

/// The modules that a [`ModuleReader`] has read, by their directories.
#[derive(Default)]
struct ModuleCache(Memo<ProjectPath, Arc<Module>>);

impl Drop for ModuleCache {
    /// Leaves the freeing to another thread, so that a command need not wait for it before it ends.
    fn drop(&mut self) {
        let modules = std::mem::take(&mut self.0);
        rayon::spawn(move || drop(modules));
    }
}
