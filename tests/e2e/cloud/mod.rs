//! Logging in to buckets and to Vault, against a stand-in. A client that went astray would look for a real cloud,
//! so these tests are ignored, and `.ci/run` runs them in a network that has only the loopback.

mod aws;
mod aws_secrets;
mod google;
mod stand_in;
mod vault;
mod writes;
