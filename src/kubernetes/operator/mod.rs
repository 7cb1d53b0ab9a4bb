//! Implements the operator, which admits and queues runs, starts their pods and looks after state.
//!
//! It keeps nothing that matters in memory: each pass over a workspace starts from what the API server holds, and
//! every step can be repeated, so it may be killed at any moment.

mod backup;
mod bucket;
mod pod;
mod queue;
mod runs;
mod sweep;
mod tasks;
mod workspace;

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::watcher;
use kube::{Api, Client, Resource, ResourceExt};
pub(super) use pod::{CONTAINER, PodProgress, container_security, pod_security, progress};
use tokio::sync::mpsc::UnboundedReceiver;

use self::bucket::Bucket;
pub(crate) use self::bucket::check_bucket;
use super::resources::{Run, WORKSPACE_LABEL, Workspace};
use super::{api, state};
use crate::base::diagnostic::Result;
use crate::base::process::on_stop;

const WORKSPACES_AT_ONCE: u16 = 32;
const RETRY: Duration = Duration::from_secs(2);

/// The command-line options of the operator.
pub(crate) struct Settings {
    /// The namespace that the operator itself runs in.
    pub namespace: String,
    /// The operator's own image, which is also the default for runs.
    pub image: String,
    /// The location of the bucket for backups, if there is one.
    pub backups: Option<String>,
    pub keep_runs: Duration,
}

/// The connections and settings that all passes share.
struct Operator {
    client: Client,
    settings: Settings,
    backups: Option<Arc<Bucket>>,
    log: fn(&str),
}

/// One pass of the operator over one workspace.
struct WorkspacePass<'a> {
    operator: &'a Operator,
    namespace: &'a str,
    name: &'a str,
}

impl WorkspacePass<'_> {
    fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.operator.client.clone(), self.namespace)
    }

    fn log(&self, event: impl std::fmt::Display) {
        (self.operator.log)(&format!("{}/{}: {event}", self.namespace, self.name));
    }
}

/// Runs the operator until SIGTERM.
pub(crate) fn serve(settings: Settings, log: fn(&str)) -> Result<()> {
    let (recovered, recoveries) = tokio::sync::mpsc::unbounded_channel();
    let backups = settings.backups.clone().map(|location| Bucket::new(location, recovered.clone(), log));
    api::runtime()?.block_on(async {
        let (stop, mut stops) = tokio::sync::mpsc::unbounded_channel();
        on_stop(move |_, _| _ = stop.send(()))?;
        let operator = Arc::new(Operator { client: api::connect(None).await?, settings, backups, log });
        log(concat!("terrace ", env!("CARGO_PKG_VERSION"), " is watching workspaces"));
        tokio::select! {
            () = control(operator.clone(), recoveries) => {}
            () = sweep::forever(&operator) => {}
            _ = stops.recv() => {}
        }
        Ok(())
    })
}

/// Starts a pass over a workspace whenever it, or a run, pod or Secret of it, changes, and over all of them when the
/// bucket answers again.
async fn control(operator: Arc<Operator>, mut recoveries: UnboundedReceiver<()>) {
    fn owner(object: &impl ResourceExt, workspace: Option<&str>) -> Option<ObjectRef<Workspace>> {
        Some(ObjectRef::new(workspace?).within(&object.namespace()?))
    }
    let client = &operator.client;
    let log = operator.log;
    let all = watcher::Config::default;
    let reconcile = async |workspace: Arc<Workspace>, operator: Arc<Operator>| {
        let namespace = workspace.namespace().unwrap_or_default();
        let name = workspace.name_any();
        let pass = WorkspacePass { operator: &operator, namespace: &namespace, name: &name };
        pass.reconcile().await.map(Action::requeue).inspect_err(|error| pass.log(error))
    };
    Controller::new(Api::<Workspace>::all(client.clone()), all())
        .watches(Api::<Run>::all(client.clone()), all(), |run| owner(&run, Some(&run.spec.workspace)))
        .watches(Api::<Pod>::all(client.clone()), all().labels(WORKSPACE_LABEL), |pod| {
            owner(&pod, pod.labels().get(WORKSPACE_LABEL).map(String::as_str))
        })
        .watches(
            Api::<Secret>::all(client.clone()),
            all().labels(state::SUFFIX_LABEL).page_size(20),
            |secret| owner(&secret, state::workspace_of(&secret)),
        )
        .reconcile_all_on(futures_util::stream::poll_fn(move |task| recoveries.poll_recv(task)))
        .with_config(controller::Config::default().concurrency(WORKSPACES_AT_ONCE))
        .run(reconcile, |_, _, _| Action::requeue(RETRY), operator.clone())
        .for_each(async |outcome| {
            if let Err(controller::Error::QueueError(cause)) = outcome {
                log(&format!("cannot watch the cluster: {cause}"));
            }
        })
        .await;
}
