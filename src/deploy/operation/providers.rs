//! One unpacked copy of each provider, for all stacks.
//!
//! Terraform's own cache is not safe in parallel, and without a lock file it unpacks again. So the first stack
//! installs a provider as usual, its copy moves to a store, and later stacks get a link before their `init`.
//! A stack is only given a package whose checksum is in its lock file.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use crate::analysis::terraform::{LOCK_FILE, LockedProvider, RequiredProvider, locked_providers, platform};
use crate::base::diagnostic::{Source, Span};
use crate::base::files::{Disk, link, write_file};
use crate::base::hash::sha256_hex;
use crate::base::path::ProjectPath;

const STORE: &str = ".terraform/terrace/providers";

/// Gives the `h1:` checksum of the unpacked package in a directory.
pub(in crate::deploy) type Checksum = Box<dyn Fn(&Path) -> Option<String> + Send + Sync>;

/// The directory of unpacked provider packages that all stacks link to, and what this run knows of them.
pub(in crate::deploy) struct ProviderStore {
    dir: PathBuf,
    checksum: Checksum,
    /// The packages that Terraform has installed or accepted in this run.
    installed: Mutex<Vec<InstalledProvider>>,
    /// Held by an `init` that may unpack something, so that no other unpacks the same.
    unpacking: Mutex<()>,
}

/// A root module that is about to be initialised, and what its code says about the providers that it needs.
pub(in crate::deploy) struct ProviderNeeds {
    pub dir: PathBuf,
    pub data_dir: PathBuf,
    /// The providers that the root module and its local modules require.
    pub required: Vec<RequiredProvider>,
    /// The remote modules that it calls, which may need more providers or constrain their versions.
    pub remote_calls: BTreeSet<String>,
}

/// A provider that `init` need not download: an entry for a lock file, and a package that has one of its checksums.
#[derive(Clone)]
pub(in crate::deploy) struct AvailableProvider {
    pub lock: LockedProvider,
    pub package: PathBuf,
}

/// A provider that an `init` of this run has installed or accepted.
#[derive(Clone)]
struct InstalledProvider {
    /// Its package is in the store, or in a mirror or plugin cache of the user's.
    provider: AvailableProvider,
    origin: InstallReason,
}

/// Why Terraform installed this very package.
#[derive(Clone, PartialEq)]
enum InstallReason {
    /// The lock file had these hashes. They may be those of the archive, which the unpacked package does not show.
    Locked(BTreeSet<String>),
    /// The lock file had no entry, so it is the newest version that these allow.
    Chosen { constraints: BTreeSet<String>, remote_calls: BTreeSet<String> },
}

impl ProviderStore {
    pub fn new(root: &Path, checksum: Checksum) -> Self {
        Self { dir: root.join(STORE), checksum, installed: Mutex::default(), unpacking: Mutex::default() }
    }

    /// Runs `init` with links to the available providers, and then stores those that it has downloaded.
    ///
    /// If a provider is missing, `init` runs under a lock, so that parallel stacks download it only once. The lock file
    /// gets the entries of the linked providers first. If `init` fails with those, it is run again without them.
    pub fn init_with_links<T, E>(
        &self,
        needs: &ProviderNeeds,
        init: impl Fn() -> Result<T, E>,
    ) -> Result<T, E> {
        let locked = needs.locked();
        let mut unpack_lock = None;
        let mut available = self.available(needs, &locked);
        if !self.is_enough(needs, &locked, &available) {
            unpack_lock = Some(self.unpacking.lock());
            // The stack that held the lock may have installed what was missing.
            available = self.available(needs, &locked);
            if self.is_enough(needs, &locked, &available) {
                unpack_lock = None;
            }
        }
        let lock_file = needs.dir.join(LOCK_FILE);
        let original = fs::read(&lock_file).ok();
        let extended = extended_lock_file(&locked, &available);
        if let Some(text) = &extended {
            _ = write_file(&lock_file, text.as_bytes());
        }
        needs.link_only(&available);
        let mut outcome = init();
        // A downloaded module may rule out the version that another stack has chosen.
        if outcome.is_err() && extended.is_some() {
            needs.link_only(&[]);
            _ = match original {
                Some(bytes) => write_file(&lock_file, &bytes),
                None => fs::remove_file(&lock_file),
            };
            unpack_lock.get_or_insert_with(|| self.unpacking.lock());
            outcome = init();
        }
        if outcome.is_ok() {
            self.store_all(needs, &locked);
        }
        outcome
    }

    /// Does what [`Self::init_with_links`] does, for a Terragrunt unit, whose working directory may not exist before
    /// `init`.
    ///
    /// `init` is told which packages will be linked afterwards, and `locate` finds the directory as it is at that
    /// moment.
    pub fn init_unit_with_links<T, E>(
        &self,
        unit_dir: &Path,
        locate: impl Fn() -> ProviderNeeds,
        init: impl Fn(&[AvailableProvider]) -> Result<T, E>,
    ) -> Result<T, E> {
        let locked = locked_providers(&Disk::new(unit_dir), &ProjectPath::root());
        // Terragrunt may clear the directory, so a package that is only there cannot be promised.
        let former = locate();
        for entry in &locked {
            self.store(entry, &former, InstallReason::Locked(entry.hashes.clone()));
        }
        let is_new =
            |entry: &LockedProvider| self.find(entry).is_none() && self.installed_like(entry).is_empty();
        let mut unpack_lock = locked.iter().any(is_new).then(|| self.unpacking.lock());
        // The stack that held the lock may have installed what was missing.
        unpack_lock.take_if(|_| !locked.iter().any(is_new));
        let available: Vec<_> = locked.iter().filter_map(|entry| self.find(entry)).collect();
        former.remove_links_but(&available);
        let outcome = init(&available)?;
        let needs = locate();
        let now_locked = needs.locked();
        for provider in available
            .iter()
            .filter(|provider| now_locked.iter().any(|entry| is_same_release(entry, &provider.lock)))
        {
            needs.link(provider);
        }
        for entry in &now_locked {
            self.store(entry, &needs, InstallReason::Locked(entry.hashes.clone()));
        }
        Ok(outcome)
    }

    /// The packages on this machine that `init` would install in this root module. `locked` is its lock file.
    fn available(&self, needs: &ProviderNeeds, locked: &[LockedProvider]) -> Vec<AvailableProvider> {
        let mut available = Vec::new();
        for entry in locked {
            let own = self.verified(entry, needs.package_dir(entry));
            available.extend(own.or_else(|| self.find(entry)).or_else(|| self.find_by_archive(entry)));
        }
        for InstalledProvider { provider, origin } in self.installed.lock().clone() {
            let address = &provider.lock.address;
            let is_same_choice = matches!(&origin, InstallReason::Chosen { constraints, remote_calls }
                if *constraints == needs.constraints(address)
                    && (remote_calls.is_empty() || *remote_calls == needs.remote_calls));
            let may_be_needed =
                !needs.remote_calls.is_empty() || needs.required.iter().any(|it| it.names(address));
            let has_version =
                locked.iter().chain(available.iter().map(|it| &it.lock)).any(|it| it.address == *address);
            if is_same_choice && may_be_needed && !has_version {
                available.push(provider);
            }
        }
        available
    }

    /// Whether `init` seems to need no provider beyond those `available`.
    fn is_enough(
        &self,
        needs: &ProviderNeeds,
        locked: &[LockedProvider],
        available: &[AvailableProvider],
    ) -> bool {
        let addresses = || available.iter().map(|provider| &provider.lock.address);
        // A remote module may need any provider. It is hoped to need those that another stack did.
        let knows_remote_modules =
            needs.remote_calls.is_empty() || !locked.is_empty() || !self.installed.lock().is_empty();
        locked.iter().all(|entry| addresses().any(|address| *address == entry.address))
            && needs.required.iter().all(|required| addresses().any(|address| required.names(address)))
            && knows_remote_modules
    }

    /// A package outside all stacks that has one of the checksums of `entry`.
    fn find(&self, entry: &LockedProvider) -> Option<AvailableProvider> {
        let installed = self.installed_like(entry).into_iter().map(|installed| installed.provider.package);
        let stored = entry.hashes.iter().map(|checksum| self.path_in_store(entry, checksum));
        installed.chain(stored).find_map(|package| self.verified(entry, package))
    }

    /// The package that another stack got for the same hashes as `entry` has, with its checksum added to the entry.
    ///
    /// `init` would check the same archive, and add the same checksum.
    fn find_by_archive(&self, entry: &LockedProvider) -> Option<AvailableProvider> {
        let origin = InstallReason::Locked(entry.hashes.clone());
        let mut installed = self.installed_like(entry).into_iter();
        let same = installed.find(|installed| installed.origin == origin && !entry.hashes.is_empty())?;
        self.verified(&with_hashes(entry, &same.provider.lock), same.provider.package)
    }

    /// The packages of this run that have the address and the version of `entry`.
    fn installed_like(&self, entry: &LockedProvider) -> Vec<InstalledProvider> {
        let installed = self.installed.lock();
        installed
            .iter()
            .filter(|installed| is_same_release(&installed.provider.lock, entry))
            .cloned()
            .collect()
    }

    /// `entry` with the directory `package`, if that has one of its checksums.
    fn verified(&self, entry: &LockedProvider, package: PathBuf) -> Option<AvailableProvider> {
        let package = package.canonicalize().ok()?;
        entry
            .hashes
            .contains(&(self.checksum)(&package)?)
            .then(|| AvailableProvider { lock: entry.clone(), package })
    }

    /// The directory in the store for the package with this checksum.
    fn path_in_store(&self, entry: &LockedProvider, checksum: &str) -> PathBuf {
        self.dir.join(sha256_hex(format!("{} {} {} {checksum}", entry.address, entry.version, platform())))
    }

    /// Stores each package that `init` has installed. `locked_before` is the lock file as the stack had it.
    fn store_all(&self, needs: &ProviderNeeds, locked_before: &[LockedProvider]) {
        for entry in needs.locked() {
            let origin = match locked_before.iter().find(|before| before.address == entry.address) {
                Some(before) if before.version == entry.version => {
                    InstallReason::Locked(before.hashes.clone())
                }
                Some(_) => InstallReason::Locked(entry.hashes.clone()),
                None => InstallReason::Chosen {
                    constraints: needs.constraints(&entry.address),
                    remote_calls: needs.remote_calls.clone(),
                },
            };
            self.store(&entry, needs, origin);
        }
    }

    /// Makes a stack's package available to later stacks. If it is the stack's own copy, it moves to the store first.
    ///
    /// It returns `None` if the package is missing or cannot be verified.
    fn store(&self, entry: &LockedProvider, needs: &ProviderNeeds, origin: InstallReason) -> Option<()> {
        let package_dir = needs.package_dir(entry);
        let checksum = (self.checksum)(&package_dir).filter(|checksum| entry.hashes.contains(checksum))?;
        if !package_dir.is_symlink() {
            self.move_to_store(&package_dir, &self.path_in_store(entry, &checksum), &checksum).ok()?;
        }
        let provider = AvailableProvider { lock: entry.clone(), package: package_dir.canonicalize().ok()? };
        let mut installed = self.installed.lock();
        if !installed.iter().any(|known| known.provider.package == provider.package && known.origin == origin)
        {
            installed.push(InstalledProvider { provider, origin });
        }
        Some(())
    }

    /// Moves the package at `own` into the store, and leaves a link in its place.
    fn move_to_store(&self, own: &Path, path_in_store: &Path, checksum: &str) -> std::io::Result<()> {
        let is_stored = || (self.checksum)(path_in_store).is_some_and(|stored| stored == checksum);
        if path_in_store.exists() && !is_stored() {
            // It is damaged.
            fs::remove_dir_all(path_in_store)?;
        }
        fs::create_dir_all(&self.dir)?;
        match fs::rename(own, path_in_store) {
            Ok(()) => link(path_in_store, own).inspect_err(|_| _ = fs::rename(path_in_store, own)),
            Err(_) if is_stored() => fs::remove_dir_all(own).and_then(|()| link(path_in_store, own)),
            Err(cause) => Err(cause),
        }
    }
}

impl ProviderNeeds {
    /// The entries of the root module's lock file, as it is now.
    pub fn locked(&self) -> Vec<LockedProvider> {
        locked_providers(&Disk::new(&self.dir), &ProjectPath::root())
    }

    /// The version constraints that the code has for the provider at `address`.
    fn constraints(&self, address: &str) -> BTreeSet<String> {
        let own = self
            .required
            .iter()
            .filter(|required| required.names(address) && !required.constraint.is_empty());
        own.map(|required| required.constraint.replace(' ', "")).collect()
    }

    /// The directory in which Terraform looks for the package of `entry`.
    fn package_dir(&self, entry: &LockedProvider) -> PathBuf {
        entry.package_dir(&self.data_dir)
    }

    /// Links the `available` packages into the data directory, and removes all other links there.
    fn link_only(&self, available: &[AvailableProvider]) {
        self.remove_links_but(available);
        for provider in available {
            self.link(provider);
        }
    }

    /// Puts a link where the package belongs, unless something is there.
    fn link(&self, provider: &AvailableProvider) {
        let package_dir = self.package_dir(&provider.lock);
        if let Some(parent) = package_dir.parent() {
            _ = fs::create_dir_all(parent).and_then(|()| link(&provider.package, &package_dir));
        }
    }

    /// Removes each link to a package that is not `available`.
    ///
    /// Terraform would unpack through a link that it does not accept, and fails on one that leads nowhere.
    fn remove_links_but(&self, available: &[AvailableProvider]) {
        // The levels are the host, the namespace, the name, the version and the platform.
        let packages = walkdir::WalkDir::new(self.data_dir.join("providers")).min_depth(5).max_depth(5);
        for entry in packages.into_iter().flatten().filter(walkdir::DirEntry::path_is_symlink) {
            let target = entry.path().canonicalize().ok();
            let is_available = |provider: &AvailableProvider| {
                self.package_dir(&provider.lock) == entry.path() && Some(&provider.package) == target.as_ref()
            };
            // Where terrace cannot verify packages, the links that Terraform has made itself are left to it.
            if cfg!(all(feature = "provider", unix)) && !available.iter().any(is_available) {
                _ = fs::remove_file(entry.path());
            }
        }
    }
}

fn is_same_release(one: &LockedProvider, other: &LockedProvider) -> bool {
    one.address == other.address && one.version == other.version
}

/// The text of the lock file with the entries of `available`, or `None` if they add nothing to it.
fn extended_lock_file(locked: &[LockedProvider], available: &[AvailableProvider]) -> Option<String> {
    let is_there = |provider: &AvailableProvider| {
        locked.iter().any(|own| own.address == provider.lock.address && own.hashes == provider.lock.hashes)
    };
    if available.iter().all(is_there) {
        return None;
    }
    let kept =
        locked.iter().filter(|own| !available.iter().any(|provider| provider.lock.address == own.address));
    let mut entries: Vec<_> = kept.chain(available.iter().map(|provider| &provider.lock)).collect();
    entries.sort_by_key(|entry| &entry.address);
    let blocks: Vec<_> = entries.iter().map(|entry| format!("{}\n", entry.block.text())).collect();
    Some(blocks.join("\n"))
}

/// The entry `own` with the hashes of `other`, and its own constraints.
fn with_hashes(own: &LockedProvider, other: &LockedProvider) -> LockedProvider {
    let list = |provider: &LockedProvider| {
        let text = provider.block.text();
        text.rfind("hashes").map_or(0..0, |start| start..start + text[start..].find(']').unwrap_or(0))
    };
    let mut text = own.block.text().to_owned();
    text.replace_range(list(own), &other.block.text()[list(other)]);
    let source = Source::new(LOCK_FILE, text);
    LockedProvider {
        hashes: other.hashes.clone(),
        block: Span::new(&source, 0..source.text.len()),
        ..own.clone()
    }
}
