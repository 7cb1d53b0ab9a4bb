//! Writes the filesystem mirror from which Terraform installs the provider.
//!
//! A lock file pins the hash of a provider's package. With terrace itself as the package, each upgrade and each
//! platform would need new lock files. So the package is a script that never changes, and starts terrace.

use std::collections::BTreeSet;
use std::env::consts::{ARCH, OS};
use std::io;
use std::path::Path;

use super::{PROGRAM, check_available};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::files::{Staged, unix_mode};

pub(crate) const ADDRESS: &str = "registry.terraform.io/stefan-kiss/config-merger";
pub(crate) const VERSION: &str = "1.0.0";
/// The hash that a lock file records for the package.
pub(crate) const HASH: &str = "h1:kf5GeUE5BZK4V0mOGQgDUoYPH6G/fTiID3eY4dMBOMw=";
/// The arguments with which the package starts terrace.
pub(crate) const ARGUMENTS: [&str; 2] = ["provider", "serve"];

/// The script that is the package's only file. Changing a byte of it breaks every lock file that names the provider.
const LAUNCHER: &str = r#"#!/bin/sh
# Starts the terrace that made this mirror, or else the one on the PATH.
program="${0%/*}/../../terrace"
[ -x "$program" ] || program=terrace
exec "$program" provider serve
"#;

/// Lays the provider out in `dir`, to be served by the terrace at `program`. Other providers there stay.
pub(crate) fn install(dir: &Path, program: &Path) -> Result<()> {
    check_available()?;
    let home = dir.join(ADDRESS);
    let packages: Vec<_> = platforms().iter().map(|platform| home.join(VERSION).join(platform)).collect();
    let name = format!("{PROGRAM}_v{VERSION}");
    for package in &packages {
        refuse_other_files(package, &name)?;
    }
    let write = || -> io::Result<()> {
        Staged::link(home.join("terrace"), program)?.commit()?;
        for package in &packages {
            let (staged, _) = Staged::with_mode(package.join(&name), LAUNCHER.as_bytes(), unix_mode(0o755))?;
            staged.commit()?;
        }
        Ok(())
    };
    write().map_err(|cause| Diagnostic::io("write to", home.display(), &cause))
}

/// The platforms to lay the package out for, by Go's names: this machine's and the usual ones. Terraform may be built
/// for another processor than terrace, as under Rosetta.
fn platforms() -> BTreeSet<String> {
    let os = if OS == "macos" { "darwin" } else { OS };
    let processor = match ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "x86" => "386",
        other => other,
    };
    let usual = ["darwin_amd64", "darwin_arm64", "linux_amd64", "linux_arm64"].map(str::to_owned);
    usual.into_iter().chain([format!("{os}_{processor}")]).collect()
}

/// Fails if the directory `package` holds anything but our launcher. Other files would be the published provider, which
/// is not ours to replace, and would count in the hash.
fn refuse_other_files(package: &Path, name: &str) -> Result<()> {
    let is_ours = |path: &Path| {
        path.ends_with(name) && std::fs::read(path).is_ok_and(|content| content == LAUNCHER.as_bytes())
    };
    let mut paths = std::fs::read_dir(package).into_iter().flatten().flatten().map(|entry| entry.path());
    match paths.find(|path| !is_ours(path)) {
        Some(other) => Err(Diagnostic::error(format!("{} belongs to another package", other.display()))
            .hint(format!("remove {}, or choose another directory", package.display()))),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use sha2::{Digest, Sha256};

    use super::*;
    use crate::base::hash::sha256_hex;

    #[test]
    fn the_package_has_the_hash_that_lock_files_hold() {
        let content = sha256_hex(LAUNCHER);
        let listing = Sha256::digest(format!("{content}  {PROGRAM}_v{VERSION}\n"));
        assert_eq!(format!("h1:{}", base64::prelude::BASE64_STANDARD.encode(listing)), HASH);
        assert!(LAUNCHER.ends_with(&format!(" {}\n", ARGUMENTS.join(" "))));
    }
}
