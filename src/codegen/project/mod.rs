//! Loads a project from its files: directories, stacks, templates and scripts, checked against the schema.
//!
//! [`Project`] is the result, and `load` has the steps. Most other files read one kind of block.

mod bundles;
mod config;
mod config_file;
mod definitions;
mod directory;
mod generated;
mod imports;
mod load;
mod module_source;
mod parser;
mod recording_files;
mod root;
#[cfg_attr(not(feature = "lsp"), allow(dead_code, reason = "only the language server reads descriptions"))]
pub(crate) mod schema;
mod script;
mod settings;
mod sharing;
mod stack;
mod stack_filter;
mod tag_filter;
mod template;
#[cfg(test)]
pub(crate) mod tests;
mod vendor;
mod world;

use std::path::Path;
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

pub(crate) use bundles::{Bundles, Component, Instance, is_instance_file};
pub(crate) use config::{Config, TERRAMATE_VERSION};
pub(crate) use config_file::{ConfigFile, is_config_file};
pub(crate) use directory::{Directory, IncludedFile};
pub(crate) use generated::{
    GeneratedUnit, GeneratedUnits, StackFiles, TERRAGRUNT_STACK_FILE, UnitContent, UnitGenerator, UnitRead,
};
pub(crate) use module_source::ModuleSource;
pub(crate) use root::{Root, find_root};
pub(crate) use script::{Commands, Script};
pub(crate) use settings::{
    DeploymentBlock, DisabledRule, LayerSettings, PolicyBlock, RecordRemote, SETTINGS_FILE, Settings,
};
pub(crate) use sharing::{Input, Output, SharingBackend};
pub(crate) use stack::{Reference, Stack, check_id, check_tag};
pub(crate) use tag_filter::TagFilter;
pub(crate) use template::{Assert, Content, Template};
pub(crate) use vendor::{VendorConfig, parse_vendor_manifest};

use self::world::FileWorld;
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::base::files::Files;
use crate::base::path::ProjectPath;
use crate::language::eval::World;
use crate::language::syntax::Name;
use crate::language::value::Value;

/// The name of the file that keeps terrace out of its directory.
pub(crate) const SKIP_FILE: &str = ".tmskip";

/// A loaded project: all its directories, stacks and settings. Globals and templates are parsed, but not evaluated.
pub(crate) struct Project {
    world: FileWorld,
    stacks: Vec<Stack>,
    /// The index of each stack by its id, built on first use.
    by_id: OnceLock<FxHashMap<Name, usize>>,
    /// The files that only imports reach.
    extra_files: FxHashMap<ProjectPath, Arc<ConfigFile>>,
    /// The source of Terragrunt's generated units, kept for later loads of this project.
    generator: Option<Arc<dyn UnitGenerator>>,
    pub stack_files: StackFiles,
    pub bundles: Bundles,
    /// The settings of the `terramate` block.
    pub config: Config,
    pub vendor: VendorConfig,
    /// The settings of `terrace.hcl`.
    pub settings: Settings,
    pub warnings: Diagnostics,
    /// Errors for values that load, but not as they were meant. Nothing is generated from a project that has any.
    /// They do not stop loading, since a commit that was deployed with one must still be read.
    pub misread_values: Diagnostics,
}

impl Project {
    /// The files that the project was loaded from.
    pub fn files(&self) -> &Arc<dyn Files> {
        &self.world.files
    }

    /// The project's files, with directories as they were listed at loading, which saves listing them again. Links that
    /// lead out of the project cannot be read through it.
    pub fn listed_files(&self) -> &dyn Files {
        &self.world
    }

    /// The absolute host path of the project.
    pub fn root(&self) -> &Path {
        self.world.files.root()
    }

    /// Whether a function such as `tm_file` has so far asked for `path`, or has listed a directory above it.
    pub fn has_asked_for(&self, path: &ProjectPath) -> bool {
        self.world.recording.has_recorded(path)
    }

    /// Whether the text of any configuration file contains one of `words`.
    pub fn mentions(&self, words: &[&str]) -> bool {
        let included = self.directories().iter().flat_map(|directory| &directory.files);
        let own = included.filter(|file| file.through.is_empty());
        let mut files = own.map(|included| &included.file).chain(self.extra_files.values());
        files.any(|file| words.iter().any(|word| file.source.text.contains(word)))
    }

    /// Whether a change to the file at `path` can change how the project loads.
    pub fn is_configuration(&self, path: &ProjectPath) -> bool {
        let name = path.name();
        is_config_file(name)
            || is_instance_file(name)
            || matches!(name, SKIP_FILE | SETTINGS_FILE)
            || name.ends_with(".tmgen")
            || self.extra_files.contains_key(path)
            || (self.settings.follows_stack_files && name == TERRAGRUNT_STACK_FILE)
            || self.stack_files.read.contains(path)
    }

    /// The fields of the `terramate` variable that all stacks share.
    pub fn metadata(&self) -> [(&'static str, Value); 3] {
        let root = self.root();
        let basename = root.file_name().unwrap_or(root.as_os_str());
        let fs = Value::object([
            ("absolute", Value::string(root.to_string_lossy())),
            ("basename", Value::string(basename.to_string_lossy())),
        ]);
        let list = Value::string_list(self.written_stacks().map(|stack| stack.dir.as_str()));
        [
            ("root", Value::object([("path", Value::object([("fs", fs)]))])),
            ("stacks", Value::object([("list", list)])),
            ("version", TERRAMATE_VERSION.into()),
        ]
    }

    /// The files and settings that functions such as `tm_file` see.
    pub fn world(&self) -> &dyn World {
        &self.world
    }

    /// Every directory but hidden and skipped ones, sorted by path.
    pub fn directories(&self) -> &[Directory] {
        &self.world.directories
    }

    /// The directory at the project path `path`, unless it is missing, hidden or skipped.
    pub fn directory(&self, path: &str) -> Option<&Directory> {
        self.world.directory(path)
    }

    pub fn directory_of(&self, stack: &Stack) -> &Directory {
        &self.world.directories[stack.directory]
    }

    /// The directories from `directory` itself up to the root.
    pub fn ancestors<'a>(&'a self, directory: &'a Directory) -> impl Iterator<Item = &'a Directory> {
        std::iter::successors(Some(directory), |child| {
            child.parent.map(|parent| &self.world.directories[parent])
        })
    }

    /// All stacks, sorted by path. A stack's `index` is its position in this list.
    pub fn stacks(&self) -> &[Stack] {
        &self.stacks
    }

    /// The stack whose directory is exactly `path`.
    pub fn stack_at(&self, path: &str) -> Option<&Stack> {
        self.owner_of(self.directory(path)?).filter(|stack| stack.dir.as_str() == path)
    }

    pub fn stack_with_id(&self, id: &str) -> Option<&Stack> {
        let ids = self.stacks.iter().filter_map(|stack| Some((stack.id.as_ref()?.text.clone(), stack.index)));
        self.by_id.get_or_init(|| ids.collect()).get(id).map(|&index| &self.stacks[index])
    }

    /// The nearest stack at or above `directory`.
    pub fn owner_of(&self, directory: &Directory) -> Option<&Stack> {
        directory.owner.map(|index| &self.stacks[index])
    }

    /// The nearest stack at or above any path, even one that does not exist.
    pub fn stack_containing(&self, path: &ProjectPath) -> Option<&Stack> {
        self.owner_of(path.ancestors().find_map(|ancestor| self.directory(ancestor))?)
    }

    /// The nearest stack above `stack`.
    pub fn parent_stack(&self, stack: &Stack) -> Option<&Stack> {
        self.owner_of(self.ancestors(self.directory_of(stack)).nth(1)?)
    }

    /// The stacks at and below `dir`, sorted by path.
    pub fn stacks_within(&self, dir: &ProjectPath) -> impl Iterator<Item = &Stack> + use<'_> {
        // `/a-b` sorts between `/a` and `/a/b`, so the stacks below are a run apart from `dir` itself.
        let prefix = if dir.is_root() { "/".to_owned() } else { format!("{dir}/") };
        let below = &self.stacks[self.stacks.partition_point(|stack| stack.dir.as_str() < prefix.as_str())..];
        let count = below.partition_point(|stack| stack.dir.as_str().starts_with(&prefix));
        // A stack at the root starts with the prefix, so it is in `below` already.
        let own = if dir.is_root() { None } else { self.stack_at(dir.as_str()) };
        own.into_iter().chain(&below[..count])
    }

    /// The nearest `sharing_backend` of this name at or above the stack.
    pub fn sharing_backend(&self, stack: &Stack, name: &str) -> Option<&SharingBackend> {
        self.ancestors(self.directory_of(stack))
            .flat_map(Directory::sharing_backends)
            .find(|backend| &*backend.name == name)
    }

    /// An error for each stack that has the id of an earlier one. Case does not tell ids apart.
    pub fn duplicate_ids(&self) -> Diagnostics {
        let mut first_with_id = FxHashMap::default();
        let duplicates = self.written_stacks().filter_map(|stack| {
            let id = stack.id.as_ref()?;
            let first: &Stack = first_with_id.entry(id.text.to_ascii_lowercase()).or_insert(stack);
            if first.index == stack.index {
                return None;
            }
            let first_id = first.id.as_ref()?;
            let error = Diagnostic::error(format!(
                "the stacks {} and {} have the same id, {:?}",
                first.dir, stack.dir, id.text
            ));
            let error = error.at(&id.span).related(&first_id.span, "first used here");
            Some(error.hint("remove the copy's id and run `terrace create --ensure-stack-ids`"))
        });
        duplicates.collect()
    }
}
