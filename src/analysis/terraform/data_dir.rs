//! Reads what `init` has left in a root module's data directory.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::BackendLocation;
use super::backend::Setting;
use crate::base::path::ProjectPath;

/// The path of a data directory, which is `.terraform` unless `TF_DATA_DIR` names another.
pub(crate) struct DataDir(pub PathBuf);

/// A module that `init` has downloaded.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct DownloadedModule {
    /// The names of the calls that lead to it, joined by dots.
    pub key: String,
    pub source: String,
    /// Its directory, from the root module.
    pub dir: String,
}

impl DataDir {
    /// The file in which `init` notes the backend with all of its settings.
    pub fn backend_file(&self) -> PathBuf {
        self.0.join("terraform.tfstate")
    }

    /// The backend that commands in `dir` really use. It is `None` if `init` has noted none.
    pub fn backend(&self, root: &Path, dir: &ProjectPath) -> Option<BackendLocation> {
        let noted: Value = serde_json::from_slice(&std::fs::read(self.backend_file()).ok()?).ok()?;
        Some(BackendLocation::from_json(
            noted["backend"]["type"].as_str()?,
            &noted["backend"]["config"],
            root,
            dir,
        ))
    }

    /// The workspace that `workspace select` or `init` has chosen here.
    pub fn selected_workspace(&self) -> Option<String> {
        let name = std::fs::read_to_string(self.0.join("environment")).ok()?;
        Some(name.trim().to_owned()).filter(|name| !name.is_empty())
    }

    pub fn modules_dir(&self) -> PathBuf {
        self.0.join("modules")
    }

    /// The modules with a remote source that `modules.json` lists. Empty if it cannot be read.
    pub fn downloaded_modules(&self) -> Vec<DownloadedModule> {
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Manifest {
            modules: Vec<DownloadedModule>,
        }
        let bytes = std::fs::read(self.modules_dir().join("modules.json")).unwrap_or_default();
        let mut modules = serde_json::from_slice::<Manifest>(&bytes).unwrap_or_default().modules;
        modules.retain(|module| !module.source.is_empty() && !module.source.starts_with('.'));
        modules
    }
}

/// Adds `value` to `settings` as `name`, or as one `name.key` for each entry of an object.
fn flatten(name: String, value: &Value, settings: &mut BTreeMap<String, Setting>) {
    match value {
        Value::Null => {}
        Value::Object(entries) => {
            for (key, inner) in entries {
                flatten(format!("{name}.{key}"), inner, settings);
            }
        }
        Value::String(text) => _ = settings.insert(name, Setting::Text(text.clone())),
        other => _ = settings.insert(name, Setting::Text(other.to_string())),
    }
}

impl BackendLocation {
    /// The location that a backend of that kind has with `config`, for the root module in `dir`.
    pub fn from_json(kind: &str, config: &Value, root: &Path, dir: &ProjectPath) -> Self {
        let mut settings = BTreeMap::new();
        for (name, value) in config.as_object().into_iter().flatten() {
            flatten(name.clone(), value, &mut settings);
        }
        // A file in the project must have one name in every checkout.
        for setting in settings.values_mut().filter(|_| kind == "local") {
            if let Some(file) = ProjectPath::from_host(root, Path::new(&*setting.as_written())) {
                *setting = Setting::Text(file.relative_to(dir));
            }
        }
        Self::new(kind, settings, dir)
    }

    /// Whether the service chooses the workspace from the backend's own settings.
    pub fn is_hosted(&self) -> bool {
        matches!(&*self.kind, "cloud" | "remote")
    }
}
