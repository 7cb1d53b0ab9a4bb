//! Provider packages, verified against a lock file as Terraform would verify them.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::Engine;
use sha2::{Digest, Sha256};

use super::{Cache, Context, Fault};
use crate::analysis::terraform::{LockedProvider, locked_providers};
use crate::base::files::{Disk, Memo};
use crate::base::path::ProjectPath;

/// An unpacked provider whose checksum is in a lock file.
#[derive(Clone, Debug)]
pub(super) struct Package {
    /// The provider's address, such as `registry.opentofu.org/hashicorp/aws`.
    pub address: String,
    pub executable: PathBuf,
    /// The checksum as a lock file has it, with `h1:` in front.
    pub checksum: String,
}

/// The checksums that this run has worked out, by the [`stamp`] of each package.
#[derive(Default)]
pub(super) struct Packages {
    checksums: Memo<String, Result<String, Fault>>,
}

impl Packages {
    /// The package that `init` has installed for an entry of the lock file.
    pub fn installed(
        &self,
        context: &Context,
        locked: &LockedProvider,
        cache: &Cache,
    ) -> Result<Package, Fault> {
        self.verify(&locked.package_dir(&context.data_dir()), locked, cache)
    }

    /// Checks the package in `dir` against `locked`.
    pub fn verify(&self, dir: &Path, locked: &LockedProvider, cache: &Cache) -> Result<Package, Fault> {
        let dir = dir.canonicalize()?;
        let checksum = self.checksum(&dir, cache)?;
        if !locked.hashes.contains(&checksum) {
            return Err(Fault(format!("the lock file lacks the checksum of {}", locked.address)));
        }
        let files = files_below(&dir)?;
        let Some(executable) = files.iter().find(|file| is_executable_of(file, &locked.address)) else {
            return Err(Fault(format!("the package of {} has no program", locked.address)));
        };
        Ok(Package { address: locked.address.clone(), executable: dir.join(executable), checksum })
    }

    /// The checksum of the package in `dir`. Its files are read again only if one of them has changed.
    pub fn checksum(&self, dir: &Path, cache: &Cache) -> Result<String, Fault> {
        let files = files_below(dir)?;
        let before = stamp(dir, &files)?;
        self.checksums.get(before.text.clone(), || {
            if let Some(checksum) = cache.read_text("checksum", &before.text) {
                return Ok(checksum);
            }
            let checksum = checksum(dir, &files)?;
            if stamp(dir, &files_below(dir)?)?.text != before.text {
                return Err(Fault::new("a provider's package changed while it was read"));
            }
            if before.shows_later_writes {
                cache.write("checksum", &before.text, checksum.as_bytes());
            }
            Ok(checksum)
        })
    }
}

/// The entries of the lock file in Terraform's directory.
pub(super) fn lock_file(context: &Context) -> Vec<LockedProvider> {
    locked_providers(&Disk::new(&context.dir), &ProjectPath::root())
}

/// Whether `file` may be the provider's program. Terraform starts the first file at the top of the package that has the
/// provider's name.
fn is_executable_of(file: &str, address: &str) -> bool {
    let name = address.rsplit('/').next().unwrap_or(address);
    let rest = file.strip_prefix("terraform-provider-").and_then(|rest| rest.strip_prefix(name));
    !file.contains('/') && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['_', '.']))
}

/// The relative paths of all but directories, in the order of their bytes.
fn files_below(dir: &Path) -> io::Result<Vec<String>> {
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(dir).min_depth(1) {
        let entry = entry?;
        if entry.file_type().is_dir() {
            continue;
        }
        let name = entry.path().strip_prefix(dir).ok().and_then(Path::to_str);
        match name {
            Some(name) if entry.path().is_file() && !name.contains('\n') => files.push(name.to_owned()),
            _ => return Err(io::Error::other("a provider's package holds more than plain files")),
        }
    }
    files.sort();
    Ok(files)
}

/// What the file system says about the files of a package. Any write changes it, since no user can set a `ctime`.
struct Stamp {
    text: String,
    /// Whether a further write would change the stamp. The clock of a file system ticks, in some only once a second.
    shows_later_writes: bool,
}

/// The [`Stamp`] of `files` in `dir`.
fn stamp(dir: &Path, files: &[String]) -> io::Result<Stamp> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let mut stamp = Stamp { text: String::new(), shows_later_writes: true };
    for name in files {
        let file = fs::metadata(dir.join(name))?;
        let identity = [file.dev(), file.ino(), file.size()];
        let times = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()];
        stamp.text += &format!("{name} {identity:?} {times:?}\n");
        let changed = Duration::new(file.ctime().unsigned_abs(), file.ctime_nsec().try_into().unwrap_or(0));
        let tick = Duration::from_millis(if file.ctime_nsec() == 0 { 2000 } else { 20 });
        stamp.shows_later_writes &= changed.saturating_add(tick) < now;
    }
    Ok(stamp)
}

/// The `h1:` checksum: a digest of a list that has the digest and the name of each file.
fn checksum(dir: &Path, files: &[String]) -> io::Result<String> {
    let mut list = Sha256::new();
    let mut buffer = vec![0; 256 << 10];
    for name in files {
        let mut file = File::open(dir.join(name))?;
        let mut digest = Sha256::new();
        loop {
            match file.read(&mut buffer) {
                Ok(0) => break,
                Ok(length) => digest.update(&buffer[..length]),
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(cause),
            }
        }
        list.update(format!("{}  {name}\n", hex::encode(digest.finalize())));
    }
    Ok(format!("h1:{}", base64::prelude::BASE64_STANDARD.encode(list.finalize())))
}
