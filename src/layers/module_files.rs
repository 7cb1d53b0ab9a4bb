//! Decides where each file of each layer goes in the root module, and what is taken out of it there.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::{Map, Value, json};

use super::config_file::{self, Block, ConfigFile, is_config};
use super::definition::{Definition, File, FilePath};
use super::name::list;
use super::repeats::EarlierBlocks;
use super::requirements::Requirements;
use super::root_module::{GENERATED, LayerToWrite, WrittenLayer, write_file, write_json};
use super::state::set_aside_name;
use super::variable_files::{is_auto_loaded, without_byte_order_mark};
use super::{Action, InstanceName};
use crate::analysis::terraform::{LOCK_FILE, tofu_twin};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::path::clean;
use crate::language::syntax::{self, Attribute};

/// The files of the merged `required_providers`: one for Terraform and one for OpenTofu, which read different files of
/// a layer.
pub(super) const PROVIDER_FILES: [&str; 2] = ["zz_terrace_required.tf.json", "zz_terrace_required.tofu.json"];

/// A path of `levels` placeholder directories, for a layer's `../` to climb out of.
pub(super) fn padding_dirs(levels: usize) -> String {
    "_/".repeat(levels)
}

/// The files of a root module in memory, built up layer by layer from the lowest base.
#[derive(Default)]
pub(super) struct ModuleFiles<'a> {
    /// The files to write, by their path from the root module.
    files: BTreeMap<String, LayerFile<'a>>,
    /// Overrides for the `source` of module calls, by their name.
    redirected: Map<String, Value>,
    /// The text of each `provider` block of the lock files.
    provider_locks: BTreeMap<String, String>,
    /// Whether a clash is settled in the base's favour, not refused. That holds for a kill: a destroy plan hardly
    /// depends on file contents, and a clash must not make an instance impossible to remove.
    bases_win: bool,
    seen: EarlierBlocks,
    /// The Terraform files that are written with other text than the user's.
    edited: BTreeMap<String, String>,
    /// Whether several layers have `required_providers`, of which a root module may have one.
    merges_providers: bool,
    /// The `required_providers` entries that were taken out of each file.
    required_providers: Vec<(LayerFile<'a>, Vec<Attribute>)>,
}

/// One file, with the layer that it comes from and its path there.
#[derive(Clone, Copy)]
struct LayerFile<'a> {
    layer: &'a Definition,
    path: &'a FilePath,
    file: &'a File,
}

impl LayerFile<'_> {
    /// The file's path as the user knows it, from the directory of `layerform.json`.
    fn origin(&self) -> String {
        self.layer.origin(self.path)
    }
}

impl<'a> ModuleFiles<'a> {
    /// An empty set of files, to which each of `parts` is then added.
    pub fn for_parts(parts: &[LayerToWrite], action: Action) -> Result<Self, Diagnostics> {
        let mut requiring = 0;
        for part in parts {
            requiring += usize::from(part.definition.configs()?.values().any(ConfigFile::requires_providers));
        }
        Ok(Self { bases_win: action == Action::Kill, merges_providers: requiring > 1, ..Self::default() })
    }

    /// Whether the root module has a variable file that Terraform loads by itself.
    pub fn has_variable_files(&self) -> bool {
        self.files.keys().any(|path| !path.contains('/') && is_auto_loaded(path))
    }

    /// Adds the files of a layer on top of the earlier ones, and returns the blocks that it contributes.
    pub fn add(&mut self, part: &LayerToWrite<'a>) -> Result<WrittenLayer, Diagnostics> {
        let layer = part.definition;
        let mut configs = layer.configs()?;
        let clashing_modules = self.clashing_modules(layer);
        let mut names = BTreeMap::new();
        for (path, file) in &layer.files {
            let layer_file = LayerFile { layer, path, file };
            let is_read_by_root =
                || !is_config(path.name()) && configs.values().any(|it| it.text().contains(path.name()));
            if path.as_str() == LOCK_FILE {
                self.add_provider_locks(layer_file)?;
            } else if path.is_root_config() || is_auto_loaded(path.as_str()) {
                if let Some(name) = self.add_loaded_file(part, layer_file, configs.get(path))? {
                    names.insert(path, name);
                }
            } else if !clashing_modules.iter().any(|dir| path.as_str().starts_with(dir)) || is_read_by_root()
            {
                self.add_at(path.as_str().to_owned(), layer_file)?;
            }
        }
        configs.retain(|path, _| names.contains_key(path));
        if self.bases_win {
            self.seen.resolve_clashes(&layer.name, &mut configs);
        } else {
            self.seen.drop_copies(&mut configs);
        }
        for (path, config) in &mut configs {
            self.finish_config(&names[path], config);
        }
        let blocks = config_file::merge(configs.into_values());
        self.seen.add(&blocks, layer.claims()?);
        // Tags are written into modules, so a tagged layer cannot share them either.
        if part.tagged || !clashing_modules.is_empty() {
            self.give_own_modules(layer, &blocks);
        }
        Ok(WrittenLayer { name: InstanceName::new(&layer.name, part.id), tagged: part.tagged, blocks })
    }

    /// Takes the `required_providers` out of the file at `name`, and notes the text that is left.
    fn finish_config(&mut self, name: &str, config: &mut ConfigFile) {
        let layer_file = self.files[name];
        if self.merges_providers && config.requires_providers() {
            self.required_providers.push((layer_file, config.take_required_providers()));
        }
        if let Some(text) = config.edited() {
            self.edited.insert(name.to_owned(), text);
        }
    }

    /// The name that the user knows each file by, keyed by the path that Terraform shows for it.
    pub fn origins(&self) -> BTreeMap<String, String> {
        let as_shown = |path: &str| {
            if path.starts_with("./") {
                clean(&Path::new("/").join(path)).to_string_lossy()[1..].to_owned()
            } else {
                path.to_owned()
            }
        };
        let merged = list(self.required_providers.iter().map(|(layer_file, _)| layer_file.origin()));
        let merged = PROVIDER_FILES
            .map(|name| (name.to_owned(), format!("the `required_providers` of {merged}, merged,")));
        self.files
            .iter()
            .map(|(path, layer_file)| (as_shown(path), layer_file.origin()))
            .chain(merged)
            .collect()
    }

    /// The new names of the top layer's Terraform files that had to be renamed.
    pub fn renamed(&self, parts: &[LayerToWrite]) -> Vec<String> {
        let is_top = |it: &LayerFile| parts.last().is_some_and(|top| top.definition.name == it.layer.name);
        let is_renamed =
            |name: &str, it: &LayerFile| !name.contains('/') && is_config(name) && name != it.path.as_str();
        self.files
            .iter()
            .filter(|(name, it)| is_top(it) && is_renamed(name, it))
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// The module directories of `layer` that an earlier layer has with other contents.
    fn clashing_modules(&self, layer: &'a Definition) -> BTreeSet<&'a str> {
        let mut dirs = layer.module_dirs();
        dirs.retain(|dir| {
            let inside = |(path, _): &(&str, &File)| path.starts_with(dir);
            let theirs: Vec<_> =
                self.files.iter().map(|(path, it)| (&**path, it.file)).filter(inside).collect();
            let ours = layer.files.iter().map(|(path, file)| (path.as_str(), file)).filter(inside);
            !theirs.is_empty() && !ours.eq(theirs)
        });
        dirs
    }

    /// Points the layer's module calls at a copy of its files that no other layer uses.
    fn give_own_modules(&mut self, layer: &'a Definition, blocks: &[Block]) {
        let dir = format!("./.layers/{}/{}", layer.name, padding_dirs(layer.reach()));
        for (name, source) in blocks.iter().filter_map(Block::local_module) {
            self.redirected.insert(name.to_owned(), json!({ "source": format!("{dir}{source}") }));
        }
        let copies = layer
            .files
            .iter()
            .map(|(path, file)| (format!("{dir}{}", path.as_str()), LayerFile { layer, path, file }));
        self.files.extend(copies);
    }

    /// Adds a file that Terraform finds by its extension, and that can therefore be renamed.
    /// Returns its name, or `None` if an earlier layer has brought it already.
    fn add_loaded_file(
        &mut self,
        part: &LayerToWrite,
        new: LayerFile<'a>,
        config: Option<&ConfigFile>,
    ) -> Result<Option<String>> {
        let name = new.path.as_str();
        // Directories often hold identical copies of the files that set up providers and variables.
        let only_sets_up = config.is_some_and(|config| config.declared().next().is_none());
        let is_twin = |old: &&LayerFile| {
            old.path == new.path && (old.layer.dir == new.layer.dir || only_sets_up && old.file == new.file)
        };
        // A file that has moved into a base still has to destroy what it made up here.
        let is_set_aside = |block: String| part.held.contains(&set_aside_name(&block, &new.layer.name));
        let is_needed = self.bases_win && config.is_some_and(|config| config.declared().any(is_set_aside));
        if !is_needed && let Some(&twin) = self.files.values().find(is_twin) {
            return self.check_same(twin, new).map(|()| None);
        }
        let mut free_name = name.to_owned();
        while self.is_taken(&free_name, new.layer) {
            free_name = format!("{}_{free_name}", new.layer.name)
                .replace("_terraform.tfvars", "_terraform.auto.tfvars");
        }
        self.files.insert(free_name.clone(), new);
        Ok(Some(free_name))
    }

    /// Whether a file of `layer` cannot have this name. OpenTofu reads `x.tofu` in place of `x.tf`, so those two names
    /// may stand together only for files of one layer.
    fn is_taken(&self, name: &str, layer: &Definition) -> bool {
        let as_read = |name: &str| tofu_twin(name).unwrap_or_else(|| name.to_owned());
        let is_own = |old: &LayerFile| layer.files.get(old.path) == Some(old.file);
        self.files.iter().any(|(path, old)| path == name || as_read(path) == as_read(name) && !is_own(old))
    }

    /// Adds a file that cannot be renamed. If an earlier layer has one at `path`, the two must be the same.
    fn add_at(&mut self, path: String, new: LayerFile<'a>) -> Result<()> {
        let old = *self.files.entry(path).or_insert(new);
        self.check_same(old, new)
    }

    /// Refuses two files for one path whose contents differ, unless the bases win.
    fn check_same(&self, old: LayerFile, new: LayerFile) -> Result<()> {
        if old.file.content == new.file.content || self.bases_win {
            return Ok(());
        }
        let first = &old.layer.name;
        let second = &new.layer.name;
        let origin = old.origin();
        Err(if origin == new.origin() {
            Diagnostic::error(format!("`{first}` and `{second}` have different versions of {origin}"))
        } else {
            let path = new.path.as_str();
            Diagnostic::error(format!("`{first}` and `{second}` both have a file at `{path}`"))
                .note(format!("they are {origin} and {}, and layers run in one directory", new.origin()))
                .hint("rename one of them")
        })
    }

    /// Adds the providers of a lock file. A base's choice stands, since another version could see changes in its
    /// resources.
    fn add_provider_locks(&mut self, layer_file: LayerFile) -> Result<()> {
        for block in syntax::parse_file(&layer_file.origin(), layer_file.file.content.clone())?.blocks {
            let provider = block.labels.first().map(|label| label.text.to_string()).unwrap_or_default();
            self.provider_locks.entry(provider).or_insert_with(|| format!("{}\n", block.span.text()));
        }
        Ok(())
    }

    /// Writes the merged `required_providers` twice: from the files that Terraform reads, and from those that
    /// OpenTofu reads.
    fn write_required_providers(&self, root: &Path) -> Result<()> {
        if !self.merges_providers {
            return Ok(());
        }
        let terraform_reads = |it: &LayerFile| tofu_twin(it.path.as_str()).is_some();
        let tofu_reads = |it: &LayerFile| {
            let twin = tofu_twin(it.path.as_str());
            !it.layer.files.keys().any(|path| Some(path.as_str()) == twin.as_deref())
        };
        for (name, reads) in PROVIDER_FILES.into_iter().zip([terraform_reads, tofu_reads]) {
            let mut merged = Requirements::default();
            for (_, entries) in self.required_providers.iter().filter(|(layer_file, _)| reads(layer_file)) {
                for entry in entries {
                    merged.add(entry, self.bases_win)?;
                }
            }
            write_json(&root.join(name), &merged.to_json())?;
        }
        Ok(())
    }

    /// Writes the files of all layers, and those that terrace generates, into the directory `root`.
    pub fn write(self, root: &Path) -> Result<()> {
        for (path, LayerFile { file, .. }) in &self.files {
            let content = self.edited.get(path).map_or(&file.content[..], String::as_bytes);
            let content = if is_auto_loaded(path) { without_byte_order_mark(content) } else { content };
            let path = root.join(path);
            write_file(&path, content)?;
            #[cfg(unix)]
            if file.executable {
                std::fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o755))
                    .map_err(|cause| Diagnostic::io("write", path.display(), &cause))?;
            }
        }
        self.write_required_providers(root)?;
        if !self.redirected.is_empty() {
            let file = root.join(format!("{GENERATED}_modules_override.tf.json"));
            write_json(&file, &json!({ "module": self.redirected }))?;
        }
        if !self.provider_locks.is_empty() {
            write_file(
                &root.join(LOCK_FILE),
                self.provider_locks.into_values().collect::<String>().as_bytes(),
            )?;
        }
        Ok(())
    }
}
