//! Keeps a directory's selected workspace and `init` flags between commands, in `.terraform/terrace.json`.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::files::write_with_mode;
use crate::kubernetes::resources::WorkspaceRef;

const FILE: &str = "terrace.json";
const VERSION: u32 = 1;

/// The settings that one directory, or one deployment in it, remembers.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct SavedSettings {
    #[serde(skip)]
    file: PathBuf,
    version: u32,
    workspace: Option<String>,
    /// The lasting flags of the last `init`, each as `-name=value`.
    pub(super) init_args: Vec<String>,
}

impl SavedSettings {
    /// Loads the settings of the root module in `dir`. They are empty if none were saved.
    pub fn load(dir: &Path) -> Result<Self> {
        Self::read(dir.join(".terraform").join(FILE))
    }

    /// Loads the settings of one deployment, which is initialized apart from the others.
    pub(super) fn of_deployment(dir: &Path, name: &str) -> Result<Self> {
        Self::read(dir.join(".terraform/deployments").join(name).join(FILE))
    }

    fn read(file: PathBuf) -> Result<Self> {
        let stored = fs::read(&file).and_then(|json| Ok(serde_json::from_slice::<Self>(&json)?));
        match stored {
            Ok(stored) if stored.version == VERSION => Ok(Self { file, ..stored }),
            Ok(_) => {
                Err(Diagnostic::error(format!("{} comes from another version of terrace", file.display())))
            }
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                Ok(Self { file, version: VERSION, ..Self::default() })
            }
            Err(cause) => Err(Diagnostic::io("read", file.display(), &cause)
                .hint("delete it, and select a workspace again")),
        }
    }

    /// The workspace that `workspace select` or `workspace new` has chosen, if any.
    pub fn selected(&self) -> Result<Option<WorkspaceRef>> {
        let invalid =
            |why| Diagnostic::error(format!("{} names no valid workspace: {why}", self.file.display()));
        self.workspace.as_deref().map(str::parse).transpose().map_err(invalid)
    }

    /// Saves `workspace` as the selected one, or clears the selection.
    pub fn select(mut self, workspace: Option<&WorkspaceRef>) -> Result<()> {
        self.workspace = workspace.map(WorkspaceRef::to_string);
        self.save()
    }

    pub(super) fn save(&self) -> Result<()> {
        let json = serde_json::to_vec_pretty(self).map_err(io::Error::from);
        let saved = json.and_then(|json| write_with_mode(&self.file, &json, 0o600));
        saved.map_err(|cause| Diagnostic::io("write", self.file.display(), &cause))
    }
}
