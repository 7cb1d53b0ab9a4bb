//! Where `vault`, `awsparam` and `awssecret` get their values.

#[cfg(feature = "cloud-storage")]
mod aws;
#[cfg(feature = "cloud-storage")]
mod vault;

use crate::layered::{SecretStore, Secrets};

/// The servers that the environment names. Nothing is sent to one until a secret is read from it.
#[derive(Default)]
pub(super) struct Sources {
    #[cfg(feature = "cloud-storage")]
    vault: vault::Vault,
    #[cfg(feature = "cloud-storage")]
    aws: aws::Aws,
}

impl Secrets for Sources {
    #[cfg(feature = "cloud-storage")]
    fn read(&self, store: SecretStore, name: &str) -> Result<String, String> {
        match store {
            SecretStore::Vault => self.vault.read(name),
            SecretStore::AwsParameters => self.aws.parameter(name),
            SecretStore::AwsSecrets => self.aws.secret(name),
        }
    }

    #[cfg(not(feature = "cloud-storage"))]
    fn read(&self, _: SecretStore, _: &str) -> Result<String, String> {
        Err("this build of terrace cannot read secrets, as it lacks the feature `cloud-storage`".to_owned())
    }
}
