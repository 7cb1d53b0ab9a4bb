//! Names one state: what a backend's location comes to in one workspace.

use std::fmt;
use std::sync::Arc;

use super::backend::{Setting, flatten_value};
use super::location::is_known_kind;
use super::values::{ExprScope, ModuleNode, Purpose, ROOT_NODE, ValueResolver};
use super::{Argument, Backend, BackendLocation, Invocation, Module, ModuleReader};
use crate::base::diagnostic::Source;
use crate::base::path::ProjectPath;
use crate::language::syntax;
use crate::language::value::Text;

/// One state file, or one object in a bucket. Any part of its address may have gaps.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct State {
    pub(super) kind: String,
    /// The server or cluster. It is empty where the backend's usual one is meant.
    pub(super) server: Text,
    /// A bucket, an organisation or the like.
    pub(super) container: Text,
    /// The key, path or name within the container.
    pub(super) name: Text,
}

impl BackendLocation {
    /// The state of the root module in `dir`. Without a `workspace`, it is the default one.
    pub fn state(&self, dir: &ProjectPath, workspace: Option<&Text>) -> State {
        let text = |name: &str| self.text(name);
        let joined = |names: &[&str]| path(&names.iter().map(|name| self.text(name)).collect::<Vec<_>>());
        let named = workspace.filter(|name| !name.is("default")).cloned();
        let any = || workspace.cloned().unwrap_or_else(|| "default".into());
        let suffixed = |name: Text, mark: &str| match &named {
            Some(workspace) => name.then(mark).then(workspace),
            None => name,
        };
        let prefixed = || match &named {
            Some(workspace) => path(&[text("workspace_key_prefix"), workspace.clone(), text("key")]),
            None => text("key"),
        };
        let none = Text::default;
        let (server, container, name) = match &*self.kind {
            "s3" => (text("endpoint"), text("bucket"), prefixed()),
            "oci" => (text("namespace"), text("bucket"), prefixed()),
            "gcs" => (none(), text("bucket"), path(&[text("prefix"), any().then(".tfstate")])),
            "azurerm" => {
                (none(), joined(&["storage_account_name", "container_name"]), suffixed(text("key"), "env:"))
            }
            "oss" | "cos" => (
                none(),
                text("bucket"),
                path(&[text("prefix"), named.clone().unwrap_or_default(), text("key")]),
            ),
            "http" => (none(), none(), text("address")),
            "consul" => (joined(&["address", "datacenter"]), none(), suffixed(text("path"), "-env:")),
            "pg" => (text("conn_str"), none(), path(&[joined(&["schema_name", "table_name"]), any()])),
            "kubernetes" => {
                let cluster =
                    ["host", "config_path", "config_paths", "config_context", "config_context_cluster"];
                let secret = Text::from("tfstate-").then(any()).then("-").then(text("secret_suffix"));
                (joined(&cluster), text("namespace"), secret)
            }
            "cloud" | "remote" => {
                let name = if self.settings.contains_key("workspaces.name") {
                    text("workspaces.name")
                } else {
                    text("workspaces.prefix").then(workspace.cloned().unwrap_or_else(Text::unknown))
                };
                // The service finds a workspace in any letter case.
                (text("hostname"), text("organization"), name.map_known(str::to_ascii_lowercase))
            }
            "local" => {
                let file = match &named {
                    Some(workspace) => {
                        path(&[text("workspace_dir"), workspace.clone(), "terraform.tfstate".into()])
                    }
                    None => text("path"),
                };
                (none(), none(), from_root(dir, file))
            }
            _ => (none(), any(), if self.is_definite() { self.to_string().into() } else { Text::unknown() }),
        };
        let kind = if self.kind == "remote" { "cloud" } else { &self.kind };
        State { kind: kind.to_owned(), server, container, name }
    }

    /// This location with the backend's own default for a missing `prefix`, which a command line often gives.
    pub fn with_default_prefix(mut self) -> Self {
        let default = match &*self.kind {
            "gcs" | "cos" => "",
            "oss" => "env:",
            _ => return self,
        };
        self.settings.entry("prefix".into()).or_insert(Setting::Text(default.into()));
        self
    }
}

/// Joins the parts that are not empty with slashes.
fn path(parts: &[Text]) -> Text {
    Text::join(parts.iter().filter(|part| !part.is_empty()), &"/".into())
}

/// The path of a local state from the project's root, as far as its known start leads.
fn from_root(dir: &ProjectPath, file: Text) -> Text {
    if file.starts_with_gap() || file.start().starts_with(['/', '~']) {
        return file;
    }
    if let Some(file) = file.known() {
        return dir.resolve_clamped(file).as_str().into();
    }
    let (dirs, name) = file.start().rsplit_once('/').unwrap_or(("", file.start()));
    file.with_start(&format!("{}/{name}", dir.resolve_clamped(dirs).as_str().trim_end_matches('/')))
}

impl State {
    /// Whether its whole address is known before a run.
    pub fn is_known(&self) -> bool {
        ![&self.server, &self.container, &self.name].iter().any(|part| part.has_gaps())
    }

    /// Its name within its bucket or the like.
    pub fn name(&self) -> &Text {
        &self.name
    }

    pub fn has_known_name(&self) -> bool {
        !self.name.has_gaps()
    }

    /// Whether the gaps of the two addresses can be filled so that they are equal.
    pub fn may_be(&self, other: &Self) -> bool {
        self.kind == other.kind
            && self.name.may_equal(&other.name)
            && self.container.may_equal(&other.container)
            && self.server.may_equal(&other.server)
    }

    /// Whether neither its backend nor its name is known.
    pub(super) fn may_be_of_any_kind(&self) -> bool {
        !is_known_kind(&self.kind) && !self.has_known_name()
    }

    /// Whether a read of this state may be one of `kept`. A reader may reach the same server under another name.
    pub fn may_mean(&self, kept: &Self) -> bool {
        if self.kind != kept.kind {
            return self.may_be_of_any_kind() || kept.may_be_of_any_kind();
        }
        self.name.may_equal(&kept.name) && self.container.may_equal(&kept.container)
    }

    /// The file of a `local` backend, if it is in the project.
    pub fn local_file(&self) -> Option<ProjectPath> {
        if self.kind != "local" || !self.is_known() {
            return None;
        }
        ProjectPath::root().resolve(self.name.known()?)
    }
}

/// `s3://bucket/key`, with `*` for what is not known.
impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = path(&[&self.server, &self.container, &self.name].map(Text::clone));
        if is_known_kind(&self.kind) {
            write!(f, "{}://{address}", self.kind)
        } else {
            write!(f, "{address}")
        }
    }
}

impl ModuleReader<'_> {
    /// The location of `backend`, completed by `-backend-config` and by the values of variables and locals.
    pub fn location(
        &self,
        module: &Arc<Module>,
        backend: Option<&Backend>,
        invocation: &Invocation,
    ) -> BackendLocation {
        let Some(backend) = backend else { return BackendLocation::of(None, &module.dir) };
        let mut settings = backend.settings.clone();
        let nodes = [ModuleNode { module: module.clone(), callers: Vec::new(), input: None }];
        let values = ValueResolver::new(self, &nodes, invocation, Purpose::State);
        for setting in settings.values_mut() {
            if let Setting::Code(code) = setting
                && let Ok(expr) = syntax::parse_expression(&Source::new("a setting", &**code))
                && let [only] = &values.of(&expr, ExprScope::top_of(ROOT_NODE))[..]
                && let Some(text) = only.known()
            {
                *setting = Setting::Text(text.to_owned());
            }
        }
        for (argument, _) in &invocation.arguments {
            match argument {
                Argument::BackendSetting(name, value) => {
                    _ = settings.insert(name.clone(), value.clone().into())
                }
                Argument::BackendFile(file) if let Some(attributes) = self.named_file(&module.dir, file) => {
                    for given in attributes.iter() {
                        flatten_value(&given.value, given.name.to_string(), &mut settings);
                    }
                }
                // Any setting may be replaced.
                Argument::BackendFile(_) | Argument::Unknown => {
                    for setting in settings.values_mut() {
                        *setting = Setting::Code(setting.as_written().into_owned());
                    }
                }
                _ => {}
            }
        }
        BackendLocation::new(&backend.kind, settings, &module.dir)
    }
}
