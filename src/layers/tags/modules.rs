//! The modules that `init` has installed.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::base::diagnostic::{Diagnostic, Result};
use crate::layers::outline::{self, Block, ConfigFile, is_config};
use crate::layers::workspace::Workspace;

/// A module at any depth, local or downloaded.
pub(super) struct Module {
    /// The call in the root module that leads to it.
    pub call: String,
    pub dir: PathBuf,
    pub blocks: Vec<Block>,
}

pub(super) fn installed_modules(workspace: &Workspace) -> Result<Vec<Module>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Index {
        modules: Vec<Entry>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Entry {
        key: String,
        dir: PathBuf,
    }
    let Ok(index) = fs::read(workspace.root.join(".terraform/modules/modules.json")) else {
        return Ok(Vec::new());
    };
    let index: Index = serde_json::from_slice(&index).map_err(|cause| {
        Diagnostic::error(format!("cannot understand Terraform's list of modules: {cause}"))
    })?;
    let resolve =
        |dir: &Path| dir.canonicalize().map_err(|cause| Diagnostic::io("read", dir.display(), &cause));
    let tree = resolve(&workspace.tree)?;
    let mut modules = Vec::new();
    for Entry { key, dir } in index.modules.into_iter().filter(|entry| !entry.key.is_empty()) {
        let dir = resolve(&workspace.root.join(dir))?;
        // A module called by its absolute path is a link to the user's own directory.
        if dir.starts_with(&tree) {
            let call = key.split('.').next().unwrap_or_default().to_owned();
            modules.push(Module { call, blocks: blocks_in(&dir)?, dir });
        }
    }
    Ok(modules)
}

fn blocks_in(dir: &Path) -> Result<Vec<Block>> {
    let entries = fs::read_dir(dir).map_err(|cause| Diagnostic::io("read", dir.display(), &cause))?;
    let configs = entries.flatten().filter(|entry| entry.file_name().to_str().is_some_and(is_config));
    let files = configs.map(|entry| entry.path()).collect::<BTreeSet<_>>().into_iter().map(|path| {
        let bytes = fs::read(&path).map_err(|cause| Diagnostic::io("read", path.display(), &cause))?;
        ConfigFile::parse(&path.display().to_string(), &bytes)
    });
    Ok(outline::merge(files.collect::<Result<Vec<_>>>()?))
}
