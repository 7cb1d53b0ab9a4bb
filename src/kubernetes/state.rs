//! Reads and writes state in Secrets: the `kubernetes` backend's own, and those that hold what a backend refused.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::{ListParams, ObjectMeta};
use serde::de::IgnoredAny;
use serde_json::json;
use serde_json::value::RawValue;

use super::api::now;
use super::archive::{gunzip, gzip};
use super::resources::StateSummary;
use crate::analysis::terraform::{OutputValue, StateFile};

/// The most that a Secret holds.
pub(super) const SECRET_SIZE: usize = 1 << 20;
/// The backend's label. Rescue Secrets carry it too, so that one request lists both.
pub(super) const SUFFIX_LABEL: &str = "tfstateSecretSuffix";
/// The label of a rescued state: `pending` until someone pushes a state, then `resolved`.
pub(super) const RESCUE_LABEL: &str = "terrace.dev/rescue";
/// The label with the number of Secrets that a rescued state has.
const PARTS_LABEL: &str = "terrace.dev/parts";
/// The key of the state in a Secret's data.
pub(super) const KEY: &str = "tfstate";
const LONGEST_OUTPUT: usize = 1_000;
const MOST_OUTPUTS: usize = 200;

/// The backend's `secret_suffix` for a workspace. Terraform refuses one that ends in a number, which it uses for the
/// parts of a large state.
pub(super) fn suffix(workspace: &str) -> String {
    let last = workspace.rsplit('-').next().unwrap_or(workspace);
    let is_number = last.bytes().all(|byte| byte.is_ascii_digit());
    if is_number { format!("{workspace}.state") } else { workspace.to_owned() }
}

/// The workspace that a Secret with [`SUFFIX_LABEL`] belongs to.
pub(super) fn workspace_of(secret: &Secret) -> Option<&str> {
    secret.labels().get(SUFFIX_LABEL).map(|suffix| suffix.trim_end_matches(".state"))
}

/// The parameters that list the Secrets of a workspace's state, including rescued ones.
pub(super) fn of_workspace(workspace: &str) -> ListParams {
    ListParams::default().labels(&format!("{SUFFIX_LABEL}={}", suffix(workspace)))
}

pub(super) fn secret_name(workspace: &str) -> String {
    format!("tfstate-default-{}", suffix(workspace))
}

/// The Lease that locks the state.
pub(super) fn lock_name(workspace: &str) -> String {
    format!("lock-{}", secret_name(workspace))
}

/// A `.tf.json` file that declares the backend, in the cluster at `host`.
///
/// Whatever is left out, the backend takes from the `KUBE_*` variables, which are meant for a provider and another
/// cluster. Terraform does so even for an empty string, so the address and the authority are spelt out. The token
/// must stay out of saved plans, and need not be given: the pod's own token file beats any other.
pub(super) fn backend_declaration(namespace: &str, workspace: &str, host: &str, authority: &str) -> String {
    let backend = json!({"secret_suffix": suffix(workspace), "namespace": namespace, "in_cluster_config": true,
        "host": host, "cluster_ca_certificate": authority, "insecure": false,
        "token": "", "username": "", "password": "", "client_certificate": "", "client_key": ""});
    json!({"terraform": {"backend": {"kubernetes": backend}}}).to_string()
}

/// The Secrets of the backend's state. Terraform, unlike OpenTofu, continues a large one in `NAME-part-N`.
pub(super) fn parts<'a>(workspace: &str, secrets: &'a [Secret]) -> Vec<&'a Secret> {
    let first = secret_name(workspace);
    let names = std::iter::once(first.clone()).chain((1..).map(|index| format!("{first}-part-{index}")));
    names.map_while(|name| secrets.iter().find(|secret| secret.name_any() == name)).collect()
}

/// The bytes of the state that `secret` holds, which are none if it is still empty.
fn content(secret: &Secret) -> &[u8] {
    secret.data.as_ref().and_then(|data| data.get(KEY)).map_or(&[], |bytes| &bytes.0)
}

/// The names of the Secrets of a half-written state, or none if it is complete. Terraform creates each part empty,
/// fills them one at a time, and deletes surplus ones last.
pub(super) fn unfinished(workspace: &str, secrets: &[Secret]) -> Vec<String> {
    let parts = parts(workspace, secrets);
    let contents: Vec<&[u8]> = parts.iter().map(|part| content(part)).collect();
    if contents.iter().all(|content| !content.is_empty()) && is_complete(&contents.concat()) {
        return Vec::new();
    }
    parts.into_iter().map(Secret::name_any).collect()
}

/// Whether the bytes unzip to a complete JSON object, which an encrypted state is too.
pub(super) fn is_complete(gzipped: &[u8]) -> bool {
    gunzip(gzipped).is_ok_and(|state| serde_json::from_slice::<BTreeMap<String, IgnoredAny>>(&state).is_ok())
}

/// The serial and the lineage of a state, which an encrypted one shows too. `None` for one that is not complete.
pub(super) fn history(gzipped: &[u8]) -> Option<StateFile<IgnoredAny>> {
    let state = gunzip(gzipped).ok().filter(|state| state.trim_ascii_start().starts_with(b"{"))?;
    serde_json::from_slice(&state).ok()
}

/// The state with this serial and no other change. An encrypted one stays as it is, since its real serial is encrypted
/// too.
pub(super) fn with_serial(gzipped: &[u8], serial: u64) -> std::io::Result<Vec<u8>> {
    let state = gunzip(gzipped)?;
    let fields: BTreeMap<String, &RawValue> = serde_json::from_slice(&state)?;
    let (Some(old), None) = (fields.get("serial"), fields.get("encrypted_data")) else {
        return Ok(gzipped.into());
    };
    let start = old.get().as_ptr().addr() - state.as_ptr().addr();
    gzip(&[&state[..start], serial.to_string().as_bytes(), &state[start + old.get().len()..]].concat())
}

/// A gzipped state, and the Secrets that hold it.
pub(super) struct StoredState {
    pub secrets: Vec<String>,
    pub gzipped: Vec<u8>,
}

impl StoredState {
    /// The backend's state, complete or not.
    pub fn current(workspace: &str, secrets: &[Secret]) -> Option<Self> {
        Self::join(parts(workspace, secrets).into_iter())
    }

    /// The latest rescued state that is complete and that nobody has dealt with.
    pub fn rescued(secrets: &[Secret]) -> Option<Self> {
        let mut rescues: BTreeMap<String, Vec<&Secret>> = BTreeMap::new();
        for secret in secrets.iter().filter(|secret| is_pending_rescue(secret)) {
            let name = secret.name_any();
            rescues.entry(name.rsplit_once('-')?.0.to_owned()).or_default().push(secret);
        }
        let complete =
            |parts: &Vec<&Secret>| parts[0].labels().get(PARTS_LABEL) == Some(&parts.len().to_string());
        let mut parts = rescues.into_values().rfind(complete)?;
        parts.sort_by_key(|secret| secret.name_any());
        Self::join(parts.into_iter())
    }

    /// Joins the parts in their order. It is `None` if they hold nothing.
    fn join<'a>(parts: impl Iterator<Item = &'a Secret>) -> Option<Self> {
        let mut stored = Self { secrets: Vec::new(), gzipped: Vec::new() };
        for secret in parts {
            stored.secrets.push(secret.name_any());
            stored.gzipped.extend(content(secret));
        }
        Some(stored).filter(|stored| !stored.gzipped.is_empty())
    }
}

pub(super) fn is_pending_rescue(secret: &Secret) -> bool {
    secret.labels().get(RESCUE_LABEL).is_some_and(|stage| stage == "pending")
}

/// The Secret as the backend would write it.
pub(super) fn state_secret(workspace: &str, gzipped: &[u8]) -> Secret {
    let labels =
        [("tfstate", "true"), ("tfstateWorkspace", "default"), ("app.kubernetes.io/managed-by", "terraform")];
    secret(secret_name(workspace), workspace, &labels, gzipped)
}

/// The Secrets for a rescued state. Their names sort by the time of the rescue, then by part.
pub(super) fn rescue_secrets(workspace: &str, gzipped: &[u8]) -> Vec<Secret> {
    let time = now().0.strftime("%Y%m%d%H%M%S").to_string();
    let total = gzipped.len().div_ceil(SECRET_SIZE).to_string();
    let labels = [(RESCUE_LABEL, "pending"), (PARTS_LABEL, total.as_str())];
    let part = |(index, data)| {
        secret(format!("tfstate-rescue-{workspace}-{time}-{index:03}"), workspace, &labels, data)
    };
    gzipped.chunks(SECRET_SIZE).enumerate().map(part).collect()
}

/// A Secret with `data` as its state, labelled as one of `workspace`.
fn secret(name: String, workspace: &str, labels: &[(&str, &str)], data: &[u8]) -> Secret {
    let labels = labels.iter().map(|&(key, value)| (key.to_owned(), value.to_owned()));
    let metadata = ObjectMeta {
        name: Some(name),
        labels: Some(labels.chain([(SUFFIX_LABEL.to_owned(), suffix(workspace))]).collect()),
        annotations: Some([("encoding".to_owned(), "gzip".to_owned())].into()),
        ..ObjectMeta::default()
    };
    Secret { metadata, data: Some([(KEY.to_owned(), ByteString(data.into()))].into()), ..Secret::default() }
}

/// The facts about a state that may be shown. A parser's message could quote a secret, so there is no error.
pub(super) fn summarize(state: &[u8]) -> StateSummary {
    let Ok(state) = serde_json::from_slice::<StateFile>(state) else { return StateSummary::default() };
    let show = |output: &OutputValue| {
        // The state's own text is laid out over several lines.
        let compact = serde_json::from_str::<serde_json::Value>(output.json()).map(|value| value.to_string());
        match compact {
            _ if output.sensitive => "<sensitive>".to_owned(),
            Ok(json) if json.len() <= LONGEST_OUTPUT => json,
            _ => "<long>".to_owned(),
        }
    };
    let outputs = state.outputs.iter().take(MOST_OUTPUTS).map(|(name, output)| (name.clone(), show(output)));
    let resources = state.resources.is_some().then(|| state.objects().count());
    StateSummary { serial: state.serial, resources, outputs: outputs.collect() }
}

pub(super) fn summarize_gzipped(gzipped: &[u8]) -> StateSummary {
    gunzip(gzipped).map(|state| summarize(&state)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_summary_counts_managed_instances_and_hides_secrets() {
        let state = json!({"serial": 3, "lineage": "a",
            "outputs": {"list": {"value": [1, "a"]}, "password": {"value": "hunter2", "sensitive": true}},
            "resources": [{"mode": "managed", "type": "t", "name": "a", "instances": [{}, {}]}, 
                {"mode": "data", "type": "t", "name": "b", "instances": [{}]}]});
        let summary = summarize(state.to_string().as_bytes());
        assert_eq!((summary.serial, summary.resources), (3, Some(2)));
        assert_eq!(summary.outputs.into_values().collect::<Vec<_>>(), [r#"[1,"a"]"#, "<sensitive>"]);
    }

    #[test]
    fn an_unreadable_state_is_not_an_empty_one() {
        assert_eq!(summarize(br#"{"serial": 2, "lineage": "a", "encrypted_data": "AAAA"}"#).resources, None);
        assert_eq!(summarize_gzipped(b"not gzip").resources, None);
    }

    #[test]
    fn a_rescue_counts_only_when_all_its_parts_are_there() {
        let state: Vec<u8> = (0..SECRET_SIZE * 2 + 5).map(|index| (index % 251) as u8).collect();
        let mut secrets = rescue_secrets("app", &state);
        secrets.reverse();
        assert!(StoredState::rescued(&secrets).unwrap().gzipped == state);
        assert!(StoredState::rescued(&secrets[1..]).is_none());
        assert!(StoredState::current("app", &secrets).is_none());
    }

    #[test]
    fn each_step_of_a_write_in_parts_is_unfinished() {
        let [old, new] = [r#"{"serial": 1, "lineage": "a longer one"}"#, r#"{"serial": 2}"#]
            .map(|state| gzip(state.as_bytes()).unwrap());
        let is_unfinished = |contents: &[&[u8]]| {
            let mut secrets: Vec<_> = contents.iter().map(|content| state_secret("app", content)).collect();
            for (index, secret) in secrets.iter_mut().enumerate().skip(1) {
                secret.metadata.name = Some(format!("tfstate-default-app-part-{index}"));
            }
            !unfinished("app", &secrets).is_empty()
        };
        assert!(!is_unfinished(&[]) && !is_unfinished(&[&new]) && !is_unfinished(&[&old[..20], &old[20..]]));
        let steps: [&[&[u8]]; 6] = [
            &[b""],
            &[&new[..20]],
            &[&new[..20], b""],
            &[&new, b""],
            &[&new[..20], &old[20..]],
            &[&new, &old[20..]],
        ];
        assert_eq!(steps.map(is_unfinished), [true; 6]);
    }

    #[test]
    fn a_new_serial_changes_nothing_else() {
        let renumbered =
            |state: &str| gunzip(&with_serial(&gzip(state.as_bytes()).unwrap(), 10).unwrap()).unwrap();
        let state = r#"{"outputs": {"serial": 1.50}, "serial": 9, "lineage": "x"}"#;
        assert_eq!(renumbered(state), state.replace('9', "10").as_bytes());
        let sealed = r#"{"serial": 9, "encrypted_data": "AAAA"}"#;
        assert_eq!(renumbered(sealed), sealed.as_bytes());
    }

    #[test]
    fn a_state_in_parts_is_joined() {
        let mut second = state_secret("app-1", b"b");
        second.metadata.name = Some("tfstate-default-app-1.state-part-1".into());
        assert_eq!(workspace_of(&second), Some("app-1"));
        assert_eq!(
            StoredState::current("app-1", &[second, state_secret("app-1", b"a")]).unwrap().gzipped,
            b"ab"
        );
    }
}
