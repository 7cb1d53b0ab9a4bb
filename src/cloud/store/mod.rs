//! A [`Store`] holds versioned objects and locks in a directory, S3 or GCS.
//!
//! Every call blocks. Async code makes its calls through `spawn_blocking`.

#[cfg(feature = "cloud-storage")]
mod bucket;
mod directory;
mod document;
mod locks;

use std::fmt;
use std::path::Path;
use std::time::{Duration, SystemTime};

#[cfg(feature = "cloud-storage")]
pub(crate) use bucket::{AwsApi, AwsService};
pub(crate) use directory::create_private_dir;
pub(crate) use document::Document;
pub(crate) use locks::{Claim, Holder, user_name};

use crate::base::diagnostic::{Diagnostic, Result};

/// A token that identifies one content of an object. It means something only to the store that gave it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Version {
    tag: Option<String>,
    generation: Option<String>,
}

/// The content of an object, with its version and the time of its last change.
pub(crate) struct Object {
    pub bytes: Vec<u8>,
    pub version: Version,
    #[cfg_attr(not(all(feature = "kubernetes", unix)), expect(dead_code, reason = "only backups show it"))]
    pub modified: Option<SystemTime>,
}

/// The storage behind a [`Store`], whose methods of the same names give the contracts. Keys are valid already.
trait Backend: Send + Sync {
    fn get(&self, key: &str) -> Result<Option<Object>, String>;
    fn put_if(&self, key: &str, bytes: &[u8], expected: Option<&Version>) -> Result<Option<Version>, String>;
    fn delete(&self, key: &str) -> Result<(), String>;
    fn list(&self, directory: &str) -> Result<Vec<String>, String>;
}

/// A set of objects under keys such as `instances/eks/default.json`.
pub(crate) struct Store {
    backend: Box<dyn Backend>,
    /// The location for messages. It leaves out the URL's options, which can hold keys.
    location: String,
}

impl Store {
    /// Opens `s3://BUCKET/PREFIX?OPTIONS`, `gs://BUCKET/PREFIX?OPTIONS` or a directory, which may be
    /// relative to `base`. Nothing is created or contacted until the store is used.
    pub fn open(location: &str, base: &Path) -> Result<Self> {
        Self::open_with_retry_timeout(location, base, Duration::from_secs(30))
    }

    /// Like [`Self::open`], with the time for which a bucket may be unreachable or throttle before a call fails.
    pub fn open_with_retry_timeout(location: &str, base: &Path, retry_timeout: Duration) -> Result<Self> {
        match location.split_once("://") {
            None if location.is_empty() => Err(Diagnostic::error("the location of the store is empty")),
            None => Ok(Self::in_directory(&base.join(location))),
            Some(("file", path)) => Ok(Self::in_directory(&base.join(path))),
            Some(("s3" | "gs", _)) => Self::in_bucket(location, retry_timeout),
            Some((scheme, _)) => Err(Diagnostic::error(format!("`{scheme}://` is not a kind of store"))
                .hint("use a directory, `s3://BUCKET/PREFIX` or `gs://BUCKET/PREFIX`")),
        }
    }

    pub fn in_directory(root: &Path) -> Self {
        Self {
            backend: Box::new(directory::DirectoryBackend::new(root)),
            location: root.display().to_string(),
        }
    }

    #[cfg(feature = "cloud-storage")]
    fn in_bucket(url: &str, retry_timeout: Duration) -> Result<Self> {
        let location = url.split(['?', '#']).next().unwrap_or(url).trim_end_matches('/').to_owned();
        match bucket::Bucket::open(url, retry_timeout) {
            Ok(bucket) => Ok(Self { backend: Box::new(bucket), location }),
            // What comes before an `@` may be a password.
            Err(cause) if location.contains('@') => {
                Err(Diagnostic::error(format!("cannot open the store: {cause}")))
            }
            Err(cause) => Err(Diagnostic::error(format!("cannot open the store {location}: {cause}"))),
        }
    }

    #[cfg(not(feature = "cloud-storage"))]
    fn in_bucket(_url: &str, _retry_timeout: Duration) -> Result<Self> {
        Err(Diagnostic::error("this build of terrace cannot use buckets")
            .hint("build it with the feature `cloud-storage`"))
    }

    pub fn get(&self, key: &str) -> Result<Option<Object>> {
        self.call("read", key, |backend| backend.get(key))
    }

    /// Writes an object only if it is still at `expected`, or still absent if that is `None`.
    /// Returns the new version, or `None` if another writer came first.
    ///
    /// MinIO accepts any version for an object that has been deleted, so deletion needs a lock.
    pub fn put_if(&self, key: &str, bytes: &[u8], expected: Option<&Version>) -> Result<Option<Version>> {
        self.call("write", key, |backend| backend.put_if(key, bytes, expected))
    }

    /// Deletes an object. One that is already gone is no error.
    pub fn delete(&self, key: &str) -> Result<()> {
        self.call("delete", key, |backend| backend.delete(key))
    }

    /// The keys at any depth below `directory`, sorted.
    pub fn list(&self, directory: &str) -> Result<Vec<String>> {
        let mut keys = self.call("list", directory, |backend| backend.list(directory))?;
        keys.sort();
        Ok(keys)
    }

    /// Checks `key`, and makes a `request` to the backend. An error says "cannot `action`", with the object's location.
    fn call<T>(
        &self,
        action: &str,
        key: &str,
        request: impl FnOnce(&dyn Backend) -> Result<T, String>,
    ) -> Result<T> {
        let outcome = if is_key(key) { request(&*self.backend) } else { Err("not a valid key".into()) };
        outcome.map_err(|cause| Diagnostic::error(format!("cannot {action} {self}/{key}: {cause}")))
    }
}

impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.location)
    }
}

/// Whether `key` is valid. A valid key means the same in every backend, and cannot leave a directory or name its hidden
/// files.
fn is_key(key: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    key.split('/').all(|name| !name.is_empty() && !name.starts_with('.') && name.chars().all(allowed))
}

#[cfg(test)]
mod tests {
    use super::*;

    pub(super) fn scratch_store() -> (tempfile::TempDir, Store) {
        let scratch = tempfile::tempdir().unwrap();
        let store = Store::open("store", scratch.path()).unwrap();
        (scratch, store)
    }

    #[test]
    fn a_stale_version_cannot_write() {
        let (_scratch, store) = scratch_store();
        let first = store.put_if("a/b", b"1", None).unwrap().unwrap();
        assert_eq!(store.put_if("a/b", b"2", None).unwrap(), None);
        let second = store.put_if("a/b", b"3", Some(&first)).unwrap().unwrap();
        assert_eq!(store.put_if("a/b", b"4", Some(&first)).unwrap(), None);
        let object = store.get("a/b").unwrap().unwrap();
        assert_eq!((object.bytes, object.version), (b"3".to_vec(), second));
    }

    #[test]
    fn listing_shows_only_objects() {
        let (_scratch, store) = scratch_store();
        assert!(store.list("a").unwrap().is_empty());
        for key in ["a/z", "a/b/c", "a/gone", "ab/c"] {
            store.put_if(key, b"", None).unwrap();
        }
        store.delete("a/gone").unwrap();
        store.delete("a/never/there").unwrap();
        assert_eq!(store.list("a").unwrap(), ["a/b/c", "a/z"]);
    }

    #[test]
    fn keys_cannot_leave_the_store() {
        let (_scratch, store) = scratch_store();
        for key in ["../x", "/x", "a//b", "a/.gitignore", "", "a\\b"] {
            assert!(store.put_if(key, b"", None).unwrap_err().message.ends_with("not a valid key"), "{key}");
        }
    }

    #[cfg(unix)]
    #[test]
    fn a_directory_is_private_and_ignored_by_git() {
        use std::os::unix::fs::PermissionsExt;
        let (scratch, store) = scratch_store();
        store.put_if("a/b", b"secret", None).unwrap();
        let mode = |name: &str| scratch.path().join(name).metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!([mode("store"), mode("store/a"), mode("store/a/b")], [0o700, 0o700, 0o600]);
        assert_eq!(std::fs::read(scratch.path().join("store/.gitignore")).unwrap(), b"*\n");
        assert!(!scratch.path().join(".gitignore").exists());
    }
}
