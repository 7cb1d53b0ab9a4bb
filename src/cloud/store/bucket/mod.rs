//! Keeps a store's objects in an S3 or GCS bucket.

mod aws_api;
mod aws_login;
mod gcs;
mod google_login;
mod s3;

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::TryStreamExt;
use object_store::client::{HttpError, HttpErrorKind};
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{BackoffConfig, Error, ObjectStore, ObjectStoreExt, PutMode, RetryConfig, UpdateVersion};
use tokio::runtime::Runtime;
use url::{Url, form_urlencoded};

pub(crate) use self::aws_api::{AwsApi, AwsService};
use super::{Backend, Object, Version};

type BoxedError = Box<dyn std::error::Error + Send + Sync>;
type Result<T, E = BoxedError> = std::result::Result<T, E>;

/// The options in the query of a bucket's URL.
type UrlOptions = BTreeMap<String, String>;

/// The objects below one prefix of a bucket, with the runtime that makes each request block.
pub(super) struct Bucket {
    objects: PrefixStore<Box<dyn ObjectStore>>,
    /// The async runtime, which is `None` only while the bucket is dropped.
    runtime: Option<Runtime>,
}

impl Bucket {
    /// Opens the bucket at an `s3://` or `gs://` URL. A request that fails for a passing reason is repeated for as long
    /// as `retry_timeout`.
    pub fn open(url: &str, retry_timeout: Duration) -> Result<Self> {
        let url = Url::parse(url)?;
        let name = url.host_str().filter(|name| !name.is_empty()).ok_or("it names no bucket")?;
        if name != url.authority() || url.fragment().is_some() {
            return Err(
                "its URL can have no user, port or `#`; credentials and `endpoint` go after `?`".into()
            );
        }
        // Keys in base64 hold `+`, which a form would read as a space.
        let query = url.query().unwrap_or("").replace('+', "%2B");
        let options = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        let backoff = BackoffConfig { max_backoff: retry_timeout / 10, ..BackoffConfig::default() };
        let retry = RetryConfig { backoff, max_retries: 1_000, retry_timeout };
        let runtime = start_runtime()?;
        let client: Box<dyn ObjectStore> = match url.scheme() {
            "s3" => Box::new(runtime.block_on(s3::open(name, options, retry)).map_err(with_reason)?),
            _ => Box::new(gcs::open(name, options, retry).map_err(with_reason)?),
        };
        Ok(Self {
            objects: PrefixStore::new(client, Path::from_url_path(url.path())?),
            runtime: Some(runtime),
        })
    }

    fn block_on<T>(&self, request: impl Future<Output = T>) -> T {
        self.runtime.as_ref().expect("the runtime lives as long as the bucket").block_on(request)
    }
}

impl Drop for Bucket {
    /// Shuts the runtime down without waiting. Its ordinary drop panics in async code.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

fn start_runtime() -> std::io::Result<Runtime> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is much quicker to build")]
    let provider = rustls::crypto::ring::default_provider();
    // This fails only if a provider is installed already.
    _ = provider.install_default();
    // The worker renews tokens while no request is made, as during a long apply.
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()
}

/// The value of an environment variable, unless it is empty.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The error itself, and then each of its causes.
fn causes<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |error| error.source())
}

/// Adds the innermost cause to the message of `failure`. On a system without root certificates, the HTTP client itself
/// says only "builder error".
fn with_reason(failure: BoxedError) -> BoxedError {
    match causes(&*failure).last().map(describe) {
        Some(reason) if !describe(&failure).contains(&reason) => format!("{failure}: {reason}").into(),
        _ => failure,
    }
}

/// The error for a failed login, with all its causes, since the vendors' errors leave the reason to those.
fn login_failed(store: &'static str, error: &(dyn std::error::Error + 'static)) -> Error {
    let reasons: Vec<String> = causes(error).map(describe).collect();
    Error::Generic { store, source: format!("cannot log in: {}", reasons.join(": ")).into() }
}

/// Whether a request was sent but got no answer, so that the server may have acted on it.
fn is_unanswered(error: &Error) -> bool {
    let mut transport = causes(error).filter_map(|cause| cause.downcast_ref::<HttpError>());
    transport.any(|error| error.kind() != HttpErrorKind::Connect)
}

fn describe(cause: impl std::fmt::Display) -> String {
    cause.to_string()
}

/// One line for a request that failed, without the client's count of retries or the server's XML.
fn short_message(error: Error) -> String {
    let message = describe(&error);
    let element =
        |name: &str| Some(message.split_once(&format!("<{name}>"))?.1.split_once(&format!("</{name}>"))?.0);
    if let Some(code) = element("Code") {
        return element("Message").map_or_else(|| code.to_owned(), |message| format!("{message} ({code})"));
    }
    let is_transport = causes(&error).any(|cause| cause.is::<HttpError>());
    match causes(&error).last() {
        Some(innermost) if is_transport => format!("no answer from the server: {innermost}"),
        _ => message,
    }
}

impl Backend for Bucket {
    fn get(&self, key: &str) -> Result<Option<Object>, String> {
        self.block_on(async {
            let found = match self.objects.get(&key.into()).await {
                Ok(found) => found,
                Err(cause @ Error::NotFound { .. }) if !describe(&cause).contains("NoSuchBucket") => {
                    return Ok(None);
                }
                Err(cause) => return Err(short_message(cause)),
            };
            let version = Version { tag: found.meta.e_tag.clone(), generation: found.meta.version.clone() };
            let modified = Some(found.meta.last_modified.into());
            Ok(Some(Object { bytes: found.bytes().await.map_err(short_message)?.into(), version, modified }))
        })
    }

    /// Writes conditionally. If the answer is lost, reads the object to see whether the write arrived, and else tries
    /// again.
    fn put_if(&self, key: &str, bytes: &[u8], expected: Option<&Version>) -> Result<Option<Version>, String> {
        let mode = expected.cloned().map_or(PutMode::Create, |Version { tag, generation }| {
            PutMode::Update(UpdateVersion { e_tag: tag, version: generation })
        });
        let mut attempts_left = 3;
        loop {
            attempts_left -= 1;
            let written =
                self.block_on(self.objects.put_opts(&key.into(), bytes.to_vec().into(), mode.clone().into()));
            let error = match written {
                Ok(written) => return Ok(Some(Version { tag: written.e_tag, generation: written.version })),
                Err(Error::AlreadyExists { .. } | Error::Precondition { .. }) => return Ok(None),
                Err(error) if is_unanswered(&error) => error,
                Err(error) => return Err(short_message(error)),
            };
            match self.get(key) {
                Ok(Some(stored)) if stored.bytes == bytes => return Ok(Some(stored.version)),
                // The write is conditional, so repeating it can do no harm.
                Ok(_) if attempts_left > 0 => {}
                _ => return Err(short_message(error)),
            }
        }
    }

    fn delete(&self, key: &str) -> Result<(), String> {
        match self.block_on(self.objects.delete(&key.into())) {
            Ok(()) | Err(Error::NotFound { .. }) => Ok(()),
            Err(cause) => Err(short_message(cause)),
        }
    }

    fn list(&self, directory: &str) -> Result<Vec<String>, String> {
        let keys = self.objects.list(Some(&directory.into())).map_ok(|object| object.location.to_string());
        self.block_on(keys.try_collect()).map_err(short_message)
    }
}
