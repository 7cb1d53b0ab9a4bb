//! The operator. It keeps nothing that matters in memory: each pass over a workspace starts from what the
//! API server holds, and every step can be repeated, so it may be killed at any moment.

mod backup;
mod bucket;
mod errands;
mod pod;
mod queue;
mod runs;
mod sweep;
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
pub(super) use pod::{CONTAINER, Progress, container_security, pod_security, progress};
use tokio::sync::mpsc::UnboundedReceiver;

use self::bucket::Bucket;
pub(crate) use self::bucket::check_bucket;
use super::resources::{Run, WORKSPACE_LABEL, Workspace};
use super::{api, state};
use crate::base::diagnostic::Result;

const WORKSPACES_AT_ONCE: u16 = 32;
const RETRY: Duration = Duration::from_secs(2);

pub(crate) struct Settings {
    /// Where the operator itself runs.
    pub namespace: String,
    /// The operator's own image, which is also the default for runs.
    pub image: String,
    pub backups: Option<String>,
    pub keep_runs: Duration,
}

struct Operator {
    client: Client,
    settings: Settings,
    backups: Option<Arc<Bucket>>,
    log: fn(&str),
}

/// The operator at work on one workspace.
struct Scope<'a> {
    operator: &'a Operator,
    namespace: &'a str,
    name: &'a str,
}

impl Scope<'_> {
    fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.operator.client.clone(), self.namespace)
    }

    fn log(&self, event: impl std::fmt::Display) {
        (self.operator.log)(&format!("{}/{}: {event}", self.namespace, self.name));
    }
}

/// Runs until SIGTERM.
pub(crate) fn serve(settings: Settings, log: fn(&str)) -> Result<()> {
    let (recovered, recoveries) = tokio::sync::mpsc::unbounded_channel();
    let backups = settings.backups.clone().map(|location| Bucket::new(location, recovered.clone(), log));
    api::runtime()?.block_on(async {
        let (stop, mut stops) = tokio::sync::mpsc::unbounded_channel();
        crate::base::process::on_stop(move |_, _| _ = stop.send(()))?;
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

async fn control(operator: Arc<Operator>, mut recoveries: UnboundedReceiver<()>) {
    fn owner(object: &impl ResourceExt, workspace: Option<&str>) -> Option<ObjectRef<Workspace>> {
        Some(ObjectRef::new(workspace?).within(&object.namespace()?))
    }
    let (client, log, all) = (&operator.client, operator.log, watcher::Config::default);
    let reconcile = async |workspace: Arc<Workspace>, operator: Arc<Operator>| {
        let (namespace, name) = (workspace.namespace().unwrap_or_default(), workspace.name_any());
        let scope = Scope { operator: &operator, namespace: &namespace, name: &name };
        scope.reconcile().await.map(Action::requeue).inspect_err(|error| scope.log(error))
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
