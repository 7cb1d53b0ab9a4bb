//! Defines the custom resources of `terrace.dev/v1`. Their schemas are in `install/crds.yaml`.

mod owner;
mod part;
mod run;
mod workspace;

pub(crate) use owner::Owner;
pub(super) use part::{Parts, Transcript, Upload};
pub(crate) use run::{BackupSummary, Input, Run};
pub(super) use run::{Phase, RunSpec, RunStatus};

pub(super) use workspace::{Backup, StateSummary, WorkspaceStatus};
pub(crate) use workspace::{Cache, Workspace, WorkspaceRef, WorkspaceSpec, check_namespace};

/// The name of the service account and of the Secret with credentials, in any namespace.
pub(super) const ACCOUNT: &str = "terrace";
pub(super) const WORKSPACE_LABEL: &str = "terrace.dev/workspace";
pub(super) const RUN_LABEL: &str = "terrace.dev/run";

/// Makes a struct with a `metadata` field usable with `kube::Api`. Its definition must carry
/// `#[serde(flatten)] types: TypeMeta`, filled by [`types_of`].
macro_rules! custom_resource {
    ($kind:ident, $plural:literal) => {
        impl k8s_openapi::Resource for $kind {
            const API_VERSION: &'static str = "terrace.dev/v1";
            const GROUP: &'static str = "terrace.dev";
            const KIND: &'static str = stringify!($kind);
            const VERSION: &'static str = "v1";
            const URL_PATH_SEGMENT: &'static str = $plural;
            type Scope = k8s_openapi::NamespaceResourceScope;
        }

        impl k8s_openapi::Metadata for $kind {
            type Ty = kube::api::ObjectMeta;

            fn metadata(&self) -> &Self::Ty {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut Self::Ty {
                &mut self.metadata
            }
        }
    };
}
use custom_resource;

fn types_of<K: k8s_openapi::Resource>() -> kube::api::TypeMeta {
    kube::api::TypeMeta { api_version: K::API_VERSION.into(), kind: K::KIND.into() }
}
