//! Reads the settings that a cluster's installation has, and applies the flags of `install` to them.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use kube::{Api, ResourceExt};

use super::{Installation, OPERATOR};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::kubernetes::api::OrCannot;
use crate::kubernetes::client::Cluster;
use crate::kubernetes::resources::ACCOUNT;

pub(super) const NAMESPACE: &str = "terrace";
const KEEP_RUNS: Duration = Duration::from_secs(3600);
/// The image that is published beside a release, whose build is given its name.
const PUBLISHED_IMAGE: Option<&str> = option_env!("TERRACE_RELEASE_IMAGE");

/// The settings that are given to `install`. Any other stays as it is.
#[derive(Default)]
pub(crate) struct Changes {
    pub namespace: Option<String>,
    pub image: Option<String>,
    /// The annotations to set. An empty value removes its annotation.
    pub account_annotations: BTreeMap<String, String>,
    pub bucket: BucketChange,
    pub keep_runs: Option<Duration>,
    pub crds_only: bool,
}

/// The flags of `install` that concern the bucket for backups.
#[derive(Default)]
pub(crate) struct BucketChange {
    pub turns_off: bool,
    /// A bucket's name, perhaps with a prefix.
    pub name: Option<(Provider, String)>,
    /// The S3 region. An empty region or endpoint stands for the default one.
    pub region: Option<String>,
    pub endpoint: Option<String>,
}

/// The service that holds a bucket.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Provider {
    S3,
    Gcs,
}

impl Changes {
    /// Fills in the usual name of an image if none is given, for manifests that are only printed.
    pub fn name_an_image(&mut self) {
        const BUILT: &str = concat!("terrace:", env!("CARGO_PKG_VERSION"));
        self.image.get_or_insert_with(|| PUBLISHED_IMAGE.unwrap_or(BUILT).to_owned());
    }

    /// The installation that these changes make of the `present` one.
    pub fn applied_to(&self, present: Option<&Installation>) -> Result<Installation> {
        let image = self.image.clone().or_else(|| next_image(present.map(|it| &*it.image), PUBLISHED_IMAGE));
        let image = image.or_else(|| self.crds_only.then(String::new)).ok_or_else(|| {
            Diagnostic::error("this build of terrace has no published image")
                .hint("build one from the Dockerfile, and name it with `--image`")
        })?;
        let mut account_annotations = present.map(|it| it.account_annotations.clone()).unwrap_or_default();
        account_annotations.extend(self.account_annotations.clone());
        account_annotations.retain(|_, value| !value.is_empty());
        let namespace = self.namespace.as_deref().or(present.map(|it| &*it.namespace)).unwrap_or(NAMESPACE);
        Ok(Installation {
            namespace: namespace.to_owned(),
            image,
            account_annotations,
            backups: self.bucket.applied_to(present.and_then(|it| it.backups.as_deref()))?,
            keep_runs: self.keep_runs.or(present.map(|it| it.keep_runs)).unwrap_or(KEEP_RUNS),
            crds_only: self.crds_only,
        })
    }
}

/// The image for an `install` that names none. A published one follows the release, and any other is kept.
fn next_image(present: Option<&str>, published: Option<&str>) -> Option<String> {
    let repository = |image| str::rsplit_once(image, ':').map(|(repository, _)| repository);
    match (present, published) {
        (Some(present), Some(published)) if repository(present) == repository(published) => {
            Some(published.into())
        }
        _ => present.or(published).map(str::to_owned),
    }
}

impl BucketChange {
    /// The location that this change makes of the `present` one.
    fn applied_to(&self, present: Option<&str>) -> Result<Option<String>> {
        if self.turns_off {
            return Ok(None);
        }
        if self.name.is_none() && self.region.is_none() && self.endpoint.is_none() {
            return Ok(present.map(str::to_owned));
        }
        let on_s3 = present.and_then(|location| location.strip_prefix("s3://"));
        let on_s3 = on_s3.map(|location| location.split_once('?').unwrap_or((location, "")));
        let bucket = match (&self.name, on_s3) {
            (Some((Provider::Gcs, name)), _) => {
                return Ok(Some(format!("gs://{}", checked(name.trim_start_matches("gs://"))?)));
            }
            (Some((Provider::S3, name)), _) => checked(name.trim_start_matches("s3://"))?,
            (None, Some((name, _))) => name,
            (None, None) => {
                return Err(Diagnostic::error("`--s3-region` and `--s3-endpoint` need `--s3-bucket`"));
            }
        };
        let kept =
            |name: &str| on_s3?.1.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        let mut options = Vec::new();
        for (name, given) in [("region", &self.region), ("endpoint", &self.endpoint)] {
            let Some(value) = given.as_deref().or(kept(name)).filter(|value| !value.is_empty()) else {
                continue;
            };
            options.push(format!("{name}={}", checked(value)?));
            // Otherwise the client insists on root certificates, which a minimal image lacks.
            if value.starts_with("http://") {
                options.push("disable_system_certificates=true".to_owned());
            }
        }
        Ok(Some(format!("s3://{bucket}?{}", options.join("&")).trim_end_matches('?').to_owned()))
    }
}

/// Returns `part` if it can stand in a bucket's URL.
fn checked(part: &str) -> Result<&str> {
    if part.is_empty() || part.contains(['?', '&', '#', ' ']) {
        return Err(Diagnostic::error(format!("`{part}` cannot be part of the address of a bucket")));
    }
    Ok(part)
}

impl Installation {
    /// The installation that the cluster has, read from its operator.
    pub fn present(cluster: &Cluster) -> Result<Option<Self>> {
        const ACTION: &str = "read the present installation";
        cluster.block_on(async {
            let client = &cluster.client;
            let binding =
                Api::<ClusterRoleBinding>::all(client.clone()).get_opt(OPERATOR).await.or_cannot(ACTION)?;
            let bound = binding.and_then(|binding| binding.subjects?.into_iter().find_map(|it| it.namespace));
            let namespace = bound.unwrap_or_else(|| NAMESPACE.to_owned());
            let deployments = Api::<Deployment>::namespaced(client.clone(), &namespace);
            let Some(deployment) = deployments.get_opt(OPERATOR).await.or_cannot(ACTION)? else {
                return Ok(None);
            };
            let accounts = Api::<ServiceAccount>::namespaced(client.clone(), &namespace);
            let account = accounts.get_opt(ACCOUNT).await.or_cannot(ACTION)?.unwrap_or_default();
            Self::read(namespace, deployment, &account).map(Some).ok_or_else(|| {
                Diagnostic::error(format!("cannot understand the settings of the Deployment {OPERATOR}"))
                    .hint("delete it, and run `install` with every flag")
            })
        })
    }

    /// The settings that the operator's Deployment and service account were made from, if they can be understood.
    fn read(namespace: String, deployment: Deployment, account: &ServiceAccount) -> Option<Self> {
        let template = deployment.spec?.template;
        let container =
            template.spec?.containers.into_iter().find(|container| container.name == "operator")?;
        let args = container.args?;
        let value_of =
            |flag: &str| args.iter().find_map(|arg| arg.strip_prefix(flag)).map(|it| it.replace("$$", "$"));
        // Others annotate the pod and the account too, but only `install` does both.
        let mut account_annotations = template.metadata?.annotations.unwrap_or_default();
        account_annotations.retain(|name, _| account.annotations().contains_key(name));
        Some(Self {
            namespace,
            image: container.image?,
            account_annotations,
            backups: value_of("--backups="),
            keep_runs: humantime::parse_duration(&value_of("--keep-runs=")?).ok()?,
            crds_only: false,
        })
    }

    /// A line for each setting, for people.
    pub fn describe(&self) -> Vec<String> {
        let mut lines = vec![
            format!("namespace  {}", self.namespace),
            format!("image      {}", self.image),
            format!("backups    {}", self.backups.as_deref().unwrap_or("none")),
            format!("keep runs  {}", humantime::format_duration(self.keep_runs)),
        ];
        lines.extend(
            self.account_annotations.iter().map(|(name, value)| format!("annotation {name}={value}")),
        );
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kubernetes::api::from_manifest;

    #[test]
    fn settings_are_read_back_from_the_objects_that_they_make() {
        let changes = Changes {
            image: Some("example/terrace:1".into()),
            account_annotations: [("role".to_owned(), "ops".to_owned())].into(),
            bucket: BucketChange { name: Some((Provider::Gcs, "b/$team".into())), ..BucketChange::default() },
            keep_runs: Some(Duration::from_secs(90)),
            ..Changes::default()
        };
        let installed = changes.applied_to(None).unwrap();
        let account = super::super::operator_account(NAMESPACE, &installed.account_annotations);
        let deployment = from_manifest(installed.deployment()).unwrap();
        let read = Installation::read(NAMESPACE.into(), deployment, &from_manifest(account).unwrap());
        assert!(Changes::default().applied_to(read.as_ref()).unwrap() == installed);
    }

    #[test]
    fn a_change_of_the_bucket_keeps_what_it_does_not_name() {
        let present = Some("s3://first?region=eu&endpoint=https://minio");
        let after = |change: BucketChange| change.applied_to(present).unwrap().unwrap_or_default();
        let named =
            |provider| BucketChange { name: Some((provider, "second".into())), ..BucketChange::default() };
        assert_eq!(after(named(Provider::S3)), "s3://second?region=eu&endpoint=https://minio");
        assert_eq!(after(named(Provider::Gcs)), "gs://second");
        assert_eq!(
            after(BucketChange { endpoint: Some("".into()), ..BucketChange::default() }),
            "s3://first?region=eu"
        );
        assert_eq!(after(BucketChange { turns_off: true, ..BucketChange::default() }), "");
    }

    #[test]
    fn only_a_published_image_follows_the_release() {
        let published = Some("example/terrace:2");
        assert_eq!(next_image(Some("example/terrace:1"), published).as_deref(), published);
        assert_eq!(next_image(None, published).as_deref(), published);
        assert_eq!(next_image(Some("own/terrace:1"), published).as_deref(), Some("own/terrace:1"));
        assert_eq!(next_image(None, None), None);
    }
}
