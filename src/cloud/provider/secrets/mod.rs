//! Reads the secrets that the operators `vault`, `awsparam` and `awssecret` ask for.

#[cfg(feature = "cloud-storage")]
mod aws;
#[cfg(feature = "cloud-storage")]
mod vault;

use std::cell::RefCell;
use std::collections::BTreeSet;

use crate::language::config_merge::{SecretStore, Secrets};

/// The servers that the environment names. Nothing is sent to one until a secret is read from it.
#[derive(Default)]
pub(super) struct SecretSources {
    #[cfg(feature = "cloud-storage")]
    vault: vault::Vault,
    #[cfg(feature = "cloud-storage")]
    aws: aws::AwsSecrets,
    values_read: RefCell<BTreeSet<String>>,
}

impl Secrets for SecretSources {
    fn read(&self, store: SecretStore, name: &str) -> Result<String, String> {
        let value = self.fetch(store, name)?;
        self.values_read.borrow_mut().insert(value.clone());
        Ok(value)
    }
}

impl SecretSources {
    /// Every secret that has been read, for a review to hide.
    pub fn into_values_read(self) -> Vec<String> {
        self.values_read.into_inner().into_iter().collect()
    }

    #[cfg(feature = "cloud-storage")]
    fn fetch(&self, store: SecretStore, name: &str) -> Result<String, String> {
        match store {
            SecretStore::Vault => self.vault.read(name),
            SecretStore::AwsParameters => self.aws.parameter(name),
            SecretStore::AwsSecrets => self.aws.secret(name),
        }
    }

    #[cfg(not(feature = "cloud-storage"))]
    fn fetch(&self, _: SecretStore, _: &str) -> Result<String, String> {
        Err("this build of terrace cannot read secrets, as it lacks the feature `cloud-storage`".to_owned())
    }
}
