//! This layer makes terrace's own requests to clouds, for objects in buckets and for secrets. It also holds the
//! config-merger provider, which serves layered YAML with those secrets to Terraform.

pub(crate) mod provider;
pub(crate) mod store;
