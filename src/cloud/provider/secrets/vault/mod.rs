//! Reads secrets from Vault's KV engines, versions 1 and 2.

mod client;

use std::cell::{OnceCell, RefCell};

use rustc_hash::FxHashMap;
use serde_json::Value as Json;

use self::client::VaultClient;

/// A reader of Vault's secrets, which connects on first use.
#[derive(Default)]
pub(super) struct Vault {
    /// The keys and values of each secret that has been fetched, by its path.
    fetched: RefCell<FxHashMap<String, Json>>,
    client: OnceCell<Result<VaultClient, String>>,
    /// The error of a server that has not answered, so that further secrets do not wait for it again.
    unreachable: RefCell<Option<String>>,
}

impl Vault {
    /// Reads the value that `name` gives as `path/to/secret:key`.
    pub fn read(&self, name: &str) -> Result<String, String> {
        let parts = name.rsplit_once(':').filter(|(path, key)| !path.is_empty() && !key.is_empty());
        let (path, key) = parts.ok_or_else(|| format!("{name:?} is not of the form path/to/secret:key"))?;
        let mut fetched = self.fetched.borrow_mut();
        if !fetched.contains_key(path) {
            fetched.insert(path.to_owned(), self.fetch(path)?);
        }
        match fetched[path].get(key) {
            Some(Json::String(secret)) => Ok(secret.clone()),
            Some(_) => Err(format!("the secret {path}:{key} is not a string")),
            None => Err(format!("the secret {path} has no key `{key}`")),
        }
    }

    /// Fetches all keys of the secret at `path`, from an engine of either version.
    fn fetch(&self, path: &str) -> Result<Json, String> {
        let steps: Vec<&str> = path.split('/').filter(|step| !step.is_empty()).collect();
        if steps.iter().any(|step| matches!(*step, "." | "..")) {
            return Err(format!("the path of the secret {path} cannot hold `.` or `..`"));
        }
        let (api_path, pointer) =
            match self.version_2_mount(path, &steps)?.and_then(|length| steps.split_at_checked(length)) {
                Some((mount, rest)) => ([mount, &["data"], rest].concat(), "/data/data"),
                None => (steps, "/data"),
            };
        match self.get(&api_path)? {
            (200, mut body) => Ok(body.pointer_mut(pointer).map(Json::take).unwrap_or_default()),
            (404, _) => Err(format!("Vault has no secret {path}")),
            (status, body) => Err(failure(status, &body, path)),
        }
    }

    /// The number of leading `steps` of the path that name its mount, or `None` unless the mount is of version 2.
    fn version_2_mount(&self, path: &str, steps: &[&str]) -> Result<Option<usize>, String> {
        match self.get(&[&["sys", "internal", "ui", "mounts"], steps].concat())? {
            (200, body) if body["data"]["options"]["version"] == "2" => {
                Ok(body["data"]["path"].as_str().map(|mount| mount.split_terminator('/').count()))
            }
            // An old server, which cannot say, has only version 1.
            (200 | 404, _) => Ok(None),
            (status, body) => Err(failure(status, &body, path)),
        }
    }

    fn get(&self, path: &[&str]) -> Result<(u16, Json), String> {
        if let Some(failure) = &*self.unreachable.borrow() {
            return Err(failure.clone());
        }
        let client = self.client.get_or_init(VaultClient::from_environment).as_ref()?;
        client.get(path).inspect_err(|failure| _ = self.unreachable.replace(Some(failure.clone())))
    }
}

fn failure(status: u16, body: &Json, path: &str) -> String {
    match status {
        403 => format!("Vault refuses to show {path}; the token may have expired or lack the right"),
        _ => format!("Vault answered {status} for {path}: {}", body["errors"]),
    }
}
