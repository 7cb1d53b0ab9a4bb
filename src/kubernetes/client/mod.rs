//! Implements the user's side: managing workspaces, submitting runs and following them. Every call blocks.

mod arguments;
mod backups;
mod choice;
mod files;
mod follow;
mod job;
mod returns;
mod root_module;
mod runs;
mod saved_settings;
mod workspaces;

pub(crate) use backups::Waiter;
pub(crate) use choice::{Choice, Reason};
pub(crate) use follow::{Control, Controls, Event, Timeouts};
pub(crate) use job::Job;
use k8s_openapi::NamespaceResourceScope;
use kube::{Api, Client, Resource};
pub(crate) use root_module::RootModule;
pub(crate) use saved_settings::SavedSettings;
use tokio::runtime::Runtime;
use tokio::sync::OnceCell;

use super::api;
use super::resources::WorkspaceRef;
use crate::base::diagnostic::Result;

/// A connection to a cluster, which threads may share.
pub(crate) struct Cluster {
    pub(super) client: Client,
    user: OnceCell<String>,
    runtime: Runtime,
}

impl Cluster {
    pub fn connect(context: Option<&str>) -> Result<Self> {
        let runtime = api::runtime()?;
        Ok(Self { client: runtime.block_on(api::connect(context))?, user: OnceCell::new(), runtime })
    }

    pub(super) fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }

    /// The API for objects in `namespace`, or else in the namespace of the kubeconfig's context.
    fn api<K>(&self, namespace: Option<&str>) -> Api<K>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>,
    {
        Api::namespaced(self.client.clone(), namespace.unwrap_or(self.client.default_namespace()))
    }

    /// The same workspace with its namespace spelt out.
    pub fn qualify(&self, workspace: &WorkspaceRef) -> WorkspaceRef {
        let namespace = workspace.namespace.as_deref().unwrap_or(self.client.default_namespace());
        WorkspaceRef { namespace: Some(namespace.into()), name: workspace.name.clone() }
    }
}
