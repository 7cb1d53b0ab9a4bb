//! Lists the modules that `init` has installed.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::base::diagnostic::{Diagnostic, Result};
use crate::layers::config_file::{self, Block, ConfigFile, is_config};
use crate::layers::root_module::RootModule;

/// A module at any depth, local or downloaded.
pub(super) struct InstalledModule {
    /// The call in the root module that leads to it.
    pub call: String,
    pub dir: PathBuf,
    pub blocks: Vec<Block>,
}

/// The modules in Terraform's `modules.json`, without those that lie outside the session's directory.
pub(super) fn installed_modules(root_module: &RootModule) -> Result<Vec<InstalledModule>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct ModuleIndex {
        modules: Vec<ModuleEntry>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct ModuleEntry {
        key: String,
        dir: PathBuf,
    }
    let Ok(index) = fs::read(root_module.root.join(".terraform/modules/modules.json")) else {
        return Ok(Vec::new());
    };
    let index: ModuleIndex = serde_json::from_slice(&index).map_err(|cause| {
        Diagnostic::error(format!("cannot understand Terraform's list of modules: {cause}"))
    })?;
    let resolve =
        |dir: &Path| dir.canonicalize().map_err(|cause| Diagnostic::io("read", dir.display(), &cause));
    let tree = resolve(&root_module.tree)?;
    let mut modules = Vec::new();
    for ModuleEntry { key, dir } in index.modules.into_iter().filter(|entry| !entry.key.is_empty()) {
        let dir = resolve(&root_module.root.join(dir))?;
        // A module called by its absolute path is a link to the user's own directory.
        if dir.starts_with(&tree) {
            let call = key.split('.').next().unwrap_or_default().to_owned();
            modules.push(InstalledModule { call, blocks: blocks_in(&dir)?, dir });
        }
    }
    Ok(modules)
}

/// The blocks of the module in `dir`, with its override files applied.
fn blocks_in(dir: &Path) -> Result<Vec<Block>> {
    let entries = fs::read_dir(dir).map_err(|cause| Diagnostic::io("read", dir.display(), &cause))?;
    let configs = entries.flatten().filter(|entry| entry.file_name().to_str().is_some_and(is_config));
    let files = configs.map(|entry| entry.path()).collect::<BTreeSet<_>>().into_iter().map(|path| {
        let bytes = fs::read(&path).map_err(|cause| Diagnostic::io("read", path.display(), &cause))?;
        ConfigFile::parse(&path.display().to_string(), &bytes)
    });
    Ok(config_file::merge(files.collect::<Result<Vec<_>>>()?))
}
