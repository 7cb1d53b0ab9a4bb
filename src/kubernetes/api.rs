//! Provides what every caller of the Kubernetes API shares: a runtime, a connection and readable errors.

use std::fmt::Debug;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, PostParams};
use kube::{Api, Client, Config, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::runtime::Runtime;

use crate::base::diagnostic::{Diagnostic, Result};

/// A Kubernetes object that can be read and written through [`Api`].
pub(super) trait Object:
    Resource + Clone + Debug + Serialize + DeserializeOwned + Send + 'static
{
}

impl<K: Resource + Clone + Debug + Serialize + DeserializeOwned + Send + 'static> Object for K {}

/// An async runtime on the calling thread.
pub(super) fn runtime() -> Result<Runtime> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|cause| Diagnostic::io("start", "the async runtime", &cause))
}

/// Connects with the kubeconfig's `context`, its current context, or the pod's service account.
pub(super) async fn connect(context: Option<&str>) -> Result<Client> {
    let config = match context {
        None => Config::infer().await.map_err(|cause| cause.to_string()),
        Some(context) => {
            let options =
                kube::config::KubeConfigOptions { context: Some(context.into()), ..Default::default() };
            Config::from_kubeconfig(&options).await.map_err(|cause| cause.to_string())
        }
    };
    let config = config.map_err(|cause| {
        Diagnostic::error("cannot find a Kubernetes cluster")
            .note(cause)
            .hint("terrace reads the same configuration as kubectl: `KUBECONFIG`, then ~/.kube/config")
    })?;
    Client::try_from(config).or_cannot("connect to the cluster")
}

/// Converts the result of a request into one with a [`Diagnostic`].
pub(super) trait OrCannot<T> {
    /// Turns a failed request into "cannot `action`: cause".
    fn or_cannot(self, action: &str) -> Result<T>;
}

impl<T> OrCannot<T> for kube::Result<T> {
    fn or_cannot(self, action: &str) -> Result<T> {
        self.map_err(|cause| explain(action, &cause))
    }
}

/// The error "cannot `action`: cause", with a hint for a missing role or a missing installation.
pub(super) fn explain(action: &str, cause: &kube::Error) -> Diagnostic {
    let kube::Error::Api(status) = cause else {
        let chain = std::iter::successors(Some(cause as &dyn std::error::Error), |cause| cause.source());
        let innermost = chain.last().map(ToString::to_string).unwrap_or_default();
        return Diagnostic::error(format!("cannot {action}: {innermost}"));
    };
    let error = Diagnostic::error(format!("cannot {action}: {}", status.message.trim()));
    match status.code {
        403 => error.hint("the role `terrace-user` runs commands; `terrace-admin` also manages workspaces"),
        // An unknown kind, unlike an unknown object, is reported without a name.
        404 if status.details.as_ref().is_none_or(|details| details.name.is_empty()) => {
            error.hint("is terrace installed in this cluster? `terrace remote install` does that")
        }
        _ => error,
    }
}

/// Whether the API server answered with this HTTP status.
pub(super) fn has_code(cause: &kube::Error, code: u16) -> bool {
    matches!(cause, kube::Error::Api(status) if status.code == code)
}

pub(super) async fn create_if_missing<K: Object>(api: &Api<K>, object: &K) -> kube::Result<()> {
    match api.create(&PostParams::default(), object).await {
        Err(cause) if !has_code(&cause, 409) => Err(cause),
        _ => Ok(()),
    }
}

pub(super) async fn delete_if_present<K: Object>(api: &Api<K>, name: &str) -> kube::Result<()> {
    api.delete_opt(name, &DeleteParams::background()).await.map(drop)
}

/// Builds an object from its manifest, which reads better than nested structs of options.
pub(super) fn from_manifest<K: DeserializeOwned>(manifest: serde_json::Value) -> Result<K> {
    serde_json::from_value(manifest).map_err(|cause| Diagnostic::error(format!("invalid manifest: {cause}")))
}

pub(super) fn now() -> Time {
    Time(Timestamp::now())
}

/// The age of `time` in seconds, or 0 if it is absent or in the future.
pub(super) fn seconds_since(time: Option<&Time>) -> u64 {
    let seconds = time.map_or(0, |time| Timestamp::now().as_second() - time.0.as_second());
    seconds.try_into().unwrap_or(0)
}

/// Escapes `text` for a container's arguments and variables, in which Kubernetes expands `$(NAME)`.
pub(super) fn escape_dollars(text: &str) -> String {
    text.replace('$', "$$")
}
