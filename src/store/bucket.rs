//! A store in an S3 or GCS bucket.

use std::time::Duration;

use futures_util::TryStreamExt;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ClientOptions, Error, ObjectStore, ObjectStoreExt, PutMode, RetryConfig, UpdateVersion};
use reqwest::header::{HeaderMap, HeaderValue};
use tokio::runtime::Runtime;
use url::Url;

use super::{Backend, Object, Version};

pub(super) struct Bucket {
    objects: PrefixStore<Box<dyn ObjectStore>>,
    /// Present until the bucket is dropped.
    runtime: Option<Runtime>,
}

impl Bucket {
    pub fn open(url: &str) -> Result<Self, String> {
        let url = Url::parse(url).map_err(describe)?;
        let name = url.host_str().filter(|name| !name.is_empty()).ok_or("it names no bucket")?;
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is much quicker to build")]
        let provider = rustls::crypto::ring::default_provider();
        // This fails only if a provider is installed already.
        _ = provider.install_default();
        let client = if url.scheme() == "s3" { s3(name, &url)? } else { gcs(name, &url)? };
        let prefix = Path::from_url_path(url.path()).map_err(describe)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(describe)?;
        Ok(Self { objects: PrefixStore::new(client, prefix), runtime: Some(runtime) })
    }

    fn wait<T>(&self, request: impl Future<Output = T>) -> T {
        self.runtime.as_ref().expect("the runtime lives as long as the bucket").block_on(request)
    }
}

impl Drop for Bucket {
    /// The ordinary drop of a runtime panics in async code.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

fn s3(bucket: &str, url: &Url) -> Result<Box<dyn ObjectStore>, String> {
    use AmazonS3ConfigKey as Key;
    let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retries());
    for (option, value) in url.query_pairs() {
        builder = builder.with_config(option.parse().map_err(describe)?, value);
    }
    let setting = |key| builder.get_config_value(&key);
    let has_credentials = [
        Key::AccessKeyId,
        Key::WebIdentityTokenFile,
        Key::ContainerCredentialsRelativeUri,
        Key::ContainerCredentialsFullUri,
    ]
    .into_iter()
    .any(|key| setting(key).is_some());
    if !has_credentials && !may_use_instance_role() {
        return Err("no AWS credentials are set, and profiles are not read; \
            `aws configure export-credentials --format env` prints the variables to set"
            .into());
    }
    let endpoint = setting(Key::S3Endpoint).or_else(|| setting(Key::Endpoint));
    if let Some(endpoint) = endpoint {
        match Url::parse(&endpoint).as_ref().map(Url::scheme) {
            Ok("http") => builder = builder.with_allow_http(true),
            Ok("https") => {}
            _ => return Err(format!("the endpoint `{endpoint}` is not an http or https URL")),
        }
    }
    Ok(Box::new(builder.build().map_err(describe)?))
}

/// The client's last resort is the machine's own role, which is not who a user with a profile means to be.
fn may_use_instance_role() -> bool {
    let disabled = std::env::var("AWS_EC2_METADATA_DISABLED").is_ok_and(|v| v.eq_ignore_ascii_case("true"));
    !disabled && std::env::var_os("AWS_PROFILE").is_none()
}

fn gcs(bucket: &str, url: &Url) -> Result<Box<dyn ObjectStore>, String> {
    const KMS_KEY: &str = "kms_key_name";
    let mut builder = GoogleCloudStorageBuilder::from_env().with_bucket_name(bucket).with_retry(retries());
    if let Some((_, key)) = url.query_pairs().find(|(option, _)| option == KMS_KEY) {
        let mut headers = HeaderMap::new();
        headers.insert("x-goog-encryption-kms-key-name", HeaderValue::from_str(&key).map_err(describe)?);
        builder = builder.with_client_options(ClientOptions::new().with_default_headers(headers));
    }
    for (option, value) in url.query_pairs().filter(|(option, _)| option != KMS_KEY) {
        builder = builder.with_config(option.parse().map_err(describe)?, value);
    }
    Ok(Box::new(builder.build().map_err(describe)?))
}

/// Enough to ride out throttling. The default keeps a user waiting for minutes on a server that is down.
fn retries() -> RetryConfig {
    RetryConfig { max_retries: 6, retry_timeout: Duration::from_secs(30), ..RetryConfig::default() }
}

fn describe(cause: impl std::fmt::Display) -> String {
    cause.to_string()
}

impl Backend for Bucket {
    fn get(&self, key: &str) -> Result<Option<Object>, String> {
        self.wait(async {
            let found = match self.objects.get(&key.into()).await {
                Ok(found) => found,
                Err(cause @ Error::NotFound { .. }) if !describe(&cause).contains("NoSuchBucket") => {
                    return Ok(None);
                }
                Err(cause) => return Err(describe(cause)),
            };
            let version = Version { tag: found.meta.e_tag.clone(), generation: found.meta.version.clone() };
            Ok(Some(Object { bytes: found.bytes().await.map_err(describe)?.into(), version }))
        })
    }

    fn put_if(&self, key: &str, bytes: &[u8], expected: Option<&Version>) -> Result<Option<Version>, String> {
        let mode = expected.cloned().map_or(PutMode::Create, |Version { tag, generation }| {
            PutMode::Update(UpdateVersion { e_tag: tag, version: generation })
        });
        match self.wait(self.objects.put_opts(&key.into(), bytes.to_vec().into(), mode.into())) {
            Ok(written) => Ok(Some(Version { tag: written.e_tag, generation: written.version })),
            Err(Error::AlreadyExists { .. } | Error::Precondition { .. }) => Ok(None),
            Err(cause) => Err(describe(cause)),
        }
    }

    fn delete(&self, key: &str) -> Result<(), String> {
        match self.wait(self.objects.delete(&key.into())) {
            Ok(()) | Err(Error::NotFound { .. }) => Ok(()),
            Err(cause) => Err(describe(cause)),
        }
    }

    fn list(&self, directory: &str) -> Result<Vec<String>, String> {
        let keys = self.objects.list(Some(&directory.into())).map_ok(|object| object.location.to_string());
        self.wait(keys.try_collect()).map_err(describe)
    }
}
