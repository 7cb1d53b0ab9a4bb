//! A relay between Terraform and its providers, which does once what Terraform would do in every command.
//!
//! Terraform hashes each provider package and has it build its whole schema, again and again. Named in
//! `TF_REATTACH_PROVIDERS`, the relay verifies a package once, and answers with the part of the schema that a stack
//! needs. Every other call goes to the real provider. `docs/fast-plans.md` has the rules that keep results the same.

mod cache;
mod context;
mod grpc;
mod package;
mod pool;
mod process;
mod requirements;
mod rerun;
mod schema;
mod server;
mod stack;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::Path;

use parking_lot::Mutex;

pub(crate) use self::cache::Cache;
pub(crate) use self::context::Context;
use self::grpc::Protocol;
use self::package::{Package, Packages};
use self::schema::Schemas;
pub(crate) use self::stack::StackRelay;

/// The variable that tells Terraform where running providers listen.
const REATTACH: &str = "TF_REATTACH_PROVIDERS";

/// The verified packages, the schemas and the protocols that all stacks of one run share.
pub(crate) struct Relay {
    packages: Packages,
    schemas: Schemas,
    /// The protocol that each package speaks, by its checksum.
    protocols: Mutex<BTreeMap<String, Protocol>>,
    cache: Cache,
}

/// Why the relay cannot serve a command, in words for the user. It never holds a secret.
#[derive(Clone, Debug, PartialEq)]
struct Fault(String);

impl Fault {
    fn new(reason: impl Into<String>) -> Self {
        Self(reason.into())
    }
}

impl From<std::io::Error> for Fault {
    fn from(cause: std::io::Error) -> Self {
        Self(cause.to_string())
    }
}

impl From<h2::Error> for Fault {
    fn from(cause: h2::Error) -> Self {
        Self(format!("the connection to a provider broke: {cause}"))
    }
}

impl Relay {
    pub fn new(cache: Cache) -> Self {
        Self {
            packages: Packages::default(),
            schemas: Schemas::default(),
            protocols: Mutex::default(),
            cache,
        }
    }

    /// The checksum of the unpacked package in `dir`, as a lock file would have it.
    pub fn checksum(&self, dir: &Path) -> Option<String> {
        self.packages.checksum(dir, &self.cache).ok()
    }

    /// The protocol of `package`, if this run or an earlier one has learnt it.
    fn protocol_of(&self, package: &Package) -> Option<Protocol> {
        let known = self.protocols.lock().get(&package.checksum).copied();
        known.or_else(|| Protocol::parse(&self.cache.read_text("protocol", &package.checksum)?))
    }

    fn remember_protocol(&self, package: &Package, protocol: Protocol) {
        self.protocols.lock().insert(package.checksum.clone(), protocol);
        self.cache.write("protocol", &package.checksum, protocol.number().to_string().as_bytes());
    }
}
