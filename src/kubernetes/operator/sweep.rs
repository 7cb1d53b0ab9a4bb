//! Deletes the runs and uploads that belong to no workspace, and so are never reached by a pass over one.

use std::collections::HashSet;
use std::time::Duration;

use k8s_openapi::NamespaceResourceScope;
use kube::api::{ListParams, ObjectMeta};
use kube::{Api, Resource, ResourceExt};

use super::Operator;
use crate::kubernetes::api::{Object, delete_if_present, seconds_since};
use crate::kubernetes::resources::{Run, Upload, Workspace};

const INTERVAL: Duration = Duration::from_secs(300);
/// The age from which an object is swept. An upload is written before its run, so it needs time to gain one.
const GRACE_SECONDS: u64 = 1800;

/// Sweeps at every [`INTERVAL`], and never returns.
pub(super) async fn forever(operator: &Operator) {
    loop {
        if let Err(cause) = sweep(operator).await {
            (operator.log)(&format!("cannot sweep: {cause}"));
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

/// Deletes the old runs that have no workspace, and the old uploads that have no unfinished run.
async fn sweep(operator: &Operator) -> kube::Result<()> {
    let client = &operator.client;
    let all = ListParams::default();
    let uploads = Api::<Upload>::all(client.clone()).list_metadata(&all).await?;
    let runs = Api::<Run>::all(client.clone()).list(&all).await?;
    let workspaces = Api::<Workspace>::all(client.clone()).list_metadata(&all).await?;

    let workspaces: HashSet<_> =
        workspaces.iter().map(|found| (found.namespace(), found.name_any())).collect();
    for run in runs.iter().filter(|run| !workspaces.contains(&(run.namespace(), run.spec.workspace.clone())))
    {
        delete_if_old::<Run>(operator, &run.metadata).await?;
    }
    let unfinished = runs.iter().filter(|run| !run.status.phase.is_final());
    let unfinished: HashSet<_> = unfinished.map(|run| (run.namespace(), run.name_any())).collect();
    for upload in &uploads {
        let run = upload.name_any().rsplit_once('-').map(|(run, _)| run.to_owned()).unwrap_or_default();
        if !unfinished.contains(&(upload.namespace(), run)) {
            delete_if_old::<Upload>(operator, &upload.metadata).await?;
        }
    }
    Ok(())
}

async fn delete_if_old<K>(operator: &Operator, metadata: &ObjectMeta) -> kube::Result<()>
where
    K: Object + Resource<Scope = NamespaceResourceScope, DynamicType = ()>,
{
    match (&metadata.namespace, &metadata.name) {
        (Some(namespace), Some(name))
            if seconds_since(metadata.creation_timestamp.as_ref()) > GRACE_SECONDS =>
        {
            delete_if_present(&Api::<K>::namespaced(operator.client.clone(), namespace), name).await
        }
        _ => Ok(()),
    }
}
