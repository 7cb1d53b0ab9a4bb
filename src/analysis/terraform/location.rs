//! Works out where a backend keeps its state, leaving aside how that is reached and locked.

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;

use super::backend::{Backend, Setting};
use super::credentials::{without_credentials, without_pg_credentials};
use super::names::{LOCAL_STATE, WORKSPACE_STATES};
use crate::base::files::Files;
use crate::base::path::{ProjectPath, clean};
use crate::language::syntax::quote;
use crate::language::value::{Piece, Text};

const TAGS: &str = "workspaces.tags";

/// The settings that name the state in one kind of backend.
struct LocationKeys {
    kinds: &'static [&'static str],
    /// The settings without which the location is completed by `-backend-config` or the environment.
    required: &'static [&'static str],
    /// The other settings that have a part in the location, each with its default.
    optional: &'static [(&'static str, &'static str)],
}

const KEYS: &[LocationKeys] = &[
    LocationKeys {
        kinds: &["s3"],
        required: &["bucket", "key"],
        optional: &[("workspace_key_prefix", "env:"), ("endpoint", "")],
    },
    LocationKeys { kinds: &["gcs"], required: &["bucket", "prefix"], optional: &[] },
    LocationKeys {
        kinds: &["azurerm"],
        required: &["storage_account_name", "container_name", "key"],
        optional: &[],
    },
    LocationKeys { kinds: &["local"], required: &["path"], optional: &[("workspace_dir", WORKSPACE_STATES)] },
    LocationKeys { kinds: &["http"], required: &["address"], optional: &[] },
    LocationKeys {
        kinds: &["consul"],
        required: &["path"],
        optional: &[("address", ""), ("datacenter", "")],
    },
    LocationKeys {
        kinds: &["pg"],
        required: &["conn_str"],
        optional: &[("schema_name", "terraform_remote_state"), ("table_name", "states")],
    },
    LocationKeys {
        kinds: &["kubernetes"],
        required: &["secret_suffix"],
        optional: &[
            ("namespace", "default"),
            ("host", ""),
            ("config_path", ""),
            ("config_paths", ""),
            ("config_context", ""),
            ("config_context_cluster", ""),
            // The Secrets are found by all of their labels.
            ("labels", ""),
        ],
    },
    LocationKeys {
        kinds: &["oss", "cos"],
        required: &["bucket", "prefix"],
        optional: &[("key", LOCAL_STATE)],
    },
    LocationKeys {
        kinds: &["oci"],
        required: &["namespace", "bucket", "key"],
        optional: &[("workspace_key_prefix", "tf-state-env")],
    },
    LocationKeys {
        kinds: &["cloud", "remote"],
        required: &["organization", "workspaces.name"],
        optional: &[("hostname", "app.terraform.io"), ("workspaces.prefix", ""), (TAGS, "")],
    },
];

/// The settings of a backend that say where its states are, in one spelling.
///
/// It is equal for two backends that hold the same state. A local file below the stack is named from the stack, so its
/// location stays the same when they move together.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct BackendLocation {
    pub(super) kind: String,
    pub(super) settings: BTreeMap<String, Setting>,
}

impl BackendLocation {
    /// The location of the root module in `dir`. With no backend, it is Terraform's default.
    pub fn of(backend: Option<&Backend>, dir: &ProjectPath) -> Self {
        let settings = backend.map(|backend| backend.settings.clone()).unwrap_or_default();
        Self::new(backend.map_or("local", |backend| &backend.kind), settings, dir)
    }

    /// The location of a backend with these settings. Those that equal their default or name no state are dropped.
    pub(super) fn new(kind: &str, mut settings: BTreeMap<String, Setting>, dir: &ProjectPath) -> Self {
        let kind = kind.to_owned();
        normalize(&kind, &mut settings, dir);
        if let Some(keys) = keys_of(&kind) {
            settings.retain(|name, setting| {
                let differs_from_default = |(key, default): &(&str, &str)| {
                    (key == name && setting.as_text() != Some(default))
                        || name.strip_prefix(key).is_some_and(|rest| rest.starts_with('.'))
                };
                keys.required.contains(&name.as_str()) || keys.optional.iter().any(differs_from_default)
            });
        }
        Self { kind, settings }
    }

    /// Like [`Self::of`], but `None` where there is neither a backend nor a state file, so nothing to lose.
    pub fn in_use(backend: Option<&Backend>, dir: &ProjectPath, files: &dyn Files) -> Option<Self> {
        let has_state = || files.kind(&dir.child(LOCAL_STATE)).is_ok();
        (backend.is_some() || has_state()).then(|| Self::of(backend, dir))
    }

    /// Whether this says so much that any other stack with an equal location has the same state.
    pub fn is_definite(&self) -> bool {
        let has_required = keys_of(&self.kind).map_or(!self.settings.is_empty(), |keys| {
            keys.required.iter().all(|key| self.settings.contains_key(*key))
        });
        let is_known = |setting: &Setting| setting.as_text().is_some_and(|text| !text.is_empty());
        let is_own_file = self.local_path().is_some_and(|path| !path.starts_with(['/', '~']));
        has_required && self.settings.values().all(is_known) && !is_own_file
    }

    /// The settings without which `init` cannot find the state, and which only its command line can add.
    pub fn missing_settings(&self) -> Vec<&'static str> {
        // The other backends also take them from the environment.
        let keys = keys_of(&self.kind)
            .filter(|_| matches!(&*self.kind, "s3" | "gcs" | "azurerm" | "oss" | "cos" | "oci"));
        let required = keys.into_iter().flat_map(|keys| keys.required).filter(|name| **name != "prefix");
        required
            .filter(|name| self.settings.get(**name).is_none_or(|it| it.as_text() == Some("")))
            .copied()
            .collect()
    }

    /// The state file of a `local` backend: from the stack, or from the project's root if it starts with `/`.
    pub fn local_path(&self) -> Option<&str> {
        self.settings.get("path").filter(|_| self.kind == "local")?.as_text()
    }

    /// Whether both locations hold the same states. Unlike `==`, this takes `cloud` for `remote`, and lets tags differ
    /// while one is shared.
    pub fn is_same(&self, other: &Self) -> bool {
        let is_hosted = |kind: &str| matches!(kind, "cloud" | "remote");
        let is_same_kind = self.kind == other.kind || (is_hosted(&self.kind) && is_hosted(&other.kind));
        // Tags only choose among workspaces, so those that had the old ones have the ones that are left.
        let own = self.tags();
        let others = other.tags();
        let shares_a_tag = own.is_empty() || others.is_empty() || own.iter().any(|tag| others.contains(tag));
        let rest = |location: &'_ Self| {
            let mut settings = location.settings.clone();
            settings.retain(|name, _| !name.starts_with(TAGS));
            settings
        };
        is_same_kind && (self.settings == other.settings || (shares_a_tag && rest(self) == rest(other)))
    }

    /// The workspace tags of a hosted backend. A tag with a value is `name=value`.
    fn tags(&self) -> Vec<String> {
        let tagged = self.settings.iter().filter(|(name, _)| name.starts_with(TAGS));
        let tags = tagged.flat_map(|(name, setting)| {
            serde_json::from_str(&setting.as_written())
                .unwrap_or_else(|_| vec![format!("{name}={}", setting.as_written())])
        });
        tags.collect()
    }

    /// A setting's value or default, with gaps for what the code does not say.
    pub(super) fn text(&self, name: &str) -> Text {
        let default = || Some(keys_of(&self.kind)?.optional.iter().find(|(key, _)| *key == name)?.1);
        match self.settings.get(name) {
            Some(setting) => setting.outline(),
            None => default().map_or_else(Text::unknown, Text::from),
        }
    }

    /// A key made of the words that differ in `new`. Stacks that one edit moves mostly have the same key.
    pub fn difference(&self, new: &Self) -> String {
        if self.kind != new.kind {
            return format!("{}>{}", self.kind, new.kind);
        }
        let words = |location: &Self, name: &str| -> Vec<String> {
            let text = location.settings.get(name).map(Setting::as_written).unwrap_or_default();
            text.split(|c: char| !c.is_alphanumeric()).map(str::to_owned).collect()
        };
        let added = new.settings.keys().filter(|name| !self.settings.contains_key(*name));
        let names = self.settings.keys().chain(added);
        let changes = names.filter(|name| self.settings.get(*name) != new.settings.get(*name)).map(|name| {
            let old = words(self, name);
            let new = words(new, name);
            let only_in =
                |own: &[String], other: &[String]| own.iter().filter(|word| !other.contains(word)).join(" ");
            format!("{name}:{}>{};", only_in(&old, &new), only_in(&new, &old))
        });
        changes.collect()
    }
}

/// The settings that have a part in the location, in all their spellings.
pub(super) fn location_keys(kind: &str) -> impl Iterator<Item = &'static str> + use<> {
    let keys = keys_of(kind).into_iter();
    let names = keys
        .flat_map(|keys| keys.required.iter().copied().chain(keys.optional.iter().map(|(name, _)| *name)));
    names
        .filter(|name| !matches!(*name, TAGS | "labels" | "config_paths"))
        .chain((kind == "s3").then_some("endpoints.s3"))
}

/// Whether terrace knows which settings name the state in this kind of backend.
pub(super) fn is_known_kind(kind: &str) -> bool {
    keys_of(kind).is_some()
}

fn keys_of(kind: &str) -> Option<&'static LocationKeys> {
    KEYS.iter().find(|keys| keys.kinds.contains(&kind))
}

/// Gives one spelling to settings that mean the same.
fn normalize(kind: &str, settings: &mut BTreeMap<String, Setting>, dir: &ProjectPath) {
    let mut respell = |name: &str, spelling: &dyn Fn(&str) -> String| match settings.get_mut(name) {
        Some(Setting::Text(text) | Setting::Code(text)) => *text = spelling(text),
        Some(Setting::Partial(text)) => *text = respelt(text, spelling),
        None => {}
    };
    match kind {
        "gcs" | "oss" | "cos" => respell("prefix", &|prefix| prefix.trim_matches('/').to_owned()),
        "http" | "consul" => respell("address", &without_credentials),
        "pg" => respell("conn_str", &without_pg_credentials),
        "s3" => {
            respell("workspace_key_prefix", &|prefix| prefix.trim_matches('/').to_owned());
            let endpoint = |url: &str| without_credentials(url).trim_end_matches('/').to_owned();
            respell("endpoint", &endpoint);
            respell("endpoints.s3", &endpoint);
            settings.extend(settings.get("endpoints.s3").map(|url| ("endpoint".into(), url.clone())));
        }
        "local" => {
            for name in ["path", "workspace_dir"] {
                if let Some(setting @ (Setting::Text(_) | Setting::Partial(_))) = settings.get_mut(name)
                    && !setting.outline().starts_with_gap()
                {
                    let from_stack = |path: &str| match dir.resolve(path) {
                        Some(file) => file.below(dir).unwrap_or(file.as_str()).to_owned(),
                        // Above the project, it still depends on the depth of the stack.
                        None => {
                            format!("/{}", clean(format!("{}/{path}", dir.relative()).as_ref()).display())
                        }
                    };
                    *setting = respelt(&setting.outline(), &from_stack).into();
                }
            }
            settings.entry("path".into()).or_insert(Setting::Text(LOCAL_STATE.into()));
        }
        _ => {}
    }
}

/// Applies `spelling`, which drops and moves parts of a string, to a text with gaps.
///
/// `spelling` sees `*` for each gap. If the text has that character too, the result only has more gaps than it needs.
fn respelt(text: &Text, spelling: &dyn Fn(&str) -> String) -> Text {
    let spelt = Text::from(spelling(&text.to_string()));
    if text.has_gaps() { spelt.replace(&['*'], &Piece::Gap) } else { spelt }
}

/// `s3 (bucket = "a", key = "b")`
impl fmt::Display for BackendLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SECRETS: [&str; 5] = ["password", "secret", "token", "access_key", "credential"];
        let is_secret =
            |name: &str| keys_of(&self.kind).is_none() && SECRETS.iter().any(|word| name.contains(word));
        let mut settings = self.settings.iter().map(|(name, setting)| match setting {
            _ if is_secret(name) => format!("{name} = (hidden)"),
            Setting::Text(_) | Setting::Partial(_) => format!("{name} = {}", quote(&setting.as_written())),
            Setting::Code(code) => format!("{name} = {code}"),
        });
        write!(f, "{} ({})", self.kind, settings.join(", "))
    }
}
