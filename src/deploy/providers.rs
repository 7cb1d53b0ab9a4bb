//! One unpacked copy of each provider, for all stacks.
//!
//! Terraform's own cache is not safe in parallel, and without a lock file it unpacks again. So the first stack
//! installs a provider as usual, its copy moves to a store, and later stacks get a link before their `init`.
//! A stack is only given a package whose checksum is in its lock file.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use crate::analysis::changes::hash;
use crate::analysis::terraform::{LOCK_FILE, LockedProvider, RequiredProvider, locked_providers, platform};
use crate::base::diagnostic::{Source, Span};
use crate::base::files::{Disk, link, write_file};
use crate::base::path::ProjectPath;

const STORE: &str = ".terraform/terrace/providers";

/// Gives the `h1:` checksum of the unpacked package in a directory.
pub(super) type Checksum = Box<dyn Fn(&Path) -> Option<String> + Send + Sync>;

pub(super) struct ProviderStore {
    dir: PathBuf,
    checksum: Checksum,
    /// What Terraform has installed or accepted in this run.
    installed: Mutex<Vec<Installed>>,
    /// Held by an `init` that may unpack something, so that no other unpacks the same.
    unpacking: Mutex<()>,
}

/// A root module that is about to be initialised.
pub(super) struct Needs {
    pub dir: PathBuf,
    pub data_dir: PathBuf,
    /// Those that it and its local modules name.
    pub required: Vec<RequiredProvider>,
    /// Remote modules, which may constrain versions further.
    pub remote_calls: BTreeSet<String>,
}

/// An entry for a lock file, and a package that has one of its checksums.
#[derive(Clone)]
pub(super) struct Offer {
    pub lock: LockedProvider,
    pub package: PathBuf,
}

#[derive(Clone)]
struct Installed {
    /// The package is in the store, or in a mirror or plugin cache of the user's.
    offer: Offer,
    origin: Origin,
}

/// Why Terraform installed this very package.
#[derive(Clone, PartialEq)]
enum Origin {
    /// The lock file had these hashes. They may be those of the archive, which the unpacked package does not show.
    Locked(BTreeSet<String>),
    /// The lock file had no entry, so it is the newest version that these allow.
    Chosen { constraints: BTreeSet<String>, remote_calls: BTreeSet<String> },
}

impl ProviderStore {
    pub fn new(root: &Path, checksum: Checksum) -> Self {
        Self { dir: root.join(STORE), checksum, installed: Mutex::default(), unpacking: Mutex::default() }
    }

    /// Runs `init` with links to the providers that are at hand, and then stores the new ones.
    pub fn around<T, E>(&self, needs: &Needs, init: impl Fn() -> Result<T, E>) -> Result<T, E> {
        let locked = needs.locked();
        let mut turn = None;
        let mut offers = self.offers(needs, &locked);
        if !self.is_enough(needs, &locked, &offers) {
            turn = Some(self.unpacking.lock());
            // The stack that had the turn may have installed what was missing.
            offers = self.offers(needs, &locked);
            turn.take_if(|_| self.is_enough(needs, &locked, &offers));
        }
        let lock_file = needs.dir.join(LOCK_FILE);
        let original = fs::read(&lock_file).ok();
        let extended = extended_lock_file(&locked, &offers);
        if let Some(text) = &extended {
            _ = write_file(&lock_file, text.as_bytes());
        }
        needs.link_only(&offers);
        let mut outcome = init();
        // A downloaded module may rule out the version that another stack has chosen.
        if outcome.is_err() && extended.is_some() {
            needs.link_only(&[]);
            _ = match original {
                Some(bytes) => write_file(&lock_file, &bytes),
                None => fs::remove_file(&lock_file),
            };
            turn.get_or_insert_with(|| self.unpacking.lock());
            outcome = init();
        }
        if outcome.is_ok() {
            self.take_all(needs, &locked);
        }
        outcome
    }

    /// Does the same for a Terragrunt unit, whose working directory may not exist before `init`.
    ///
    /// `init` is told which packages will be linked afterwards, and `locate` finds the directory as it is now.
    pub fn around_unit<T, E>(
        &self,
        unit_dir: &Path,
        locate: impl Fn() -> Needs,
        init: impl Fn(&[Offer]) -> Result<T, E>,
    ) -> Result<T, E> {
        let locked = locked_providers(&Disk::new(unit_dir), &ProjectPath::root());
        // Terragrunt may clear the directory, so a package that is only there cannot be promised.
        let former = locate();
        for entry in &locked {
            self.take(entry, &former, Origin::Locked(entry.hashes.clone()));
        }
        let is_new =
            |entry: &LockedProvider| self.find(entry).is_none() && self.installed_like(entry).is_empty();
        let mut turn = locked.iter().any(is_new).then(|| self.unpacking.lock());
        turn.take_if(|_| !locked.iter().any(is_new));
        let offers: Vec<_> = locked.iter().filter_map(|entry| self.find(entry)).collect();
        former.remove_links_but(&offers);
        let outcome = init(&offers)?;
        let needs = locate();
        let now_locked = needs.locked();
        for offer in
            offers.iter().filter(|offer| now_locked.iter().any(|entry| is_same_release(entry, &offer.lock)))
        {
            needs.link(offer);
        }
        for entry in &now_locked {
            self.take(entry, &needs, Origin::Locked(entry.hashes.clone()));
        }
        Ok(outcome)
    }

    /// The packages at hand that `init` would install in this root module.
    fn offers(&self, needs: &Needs, locked: &[LockedProvider]) -> Vec<Offer> {
        let mut offers = Vec::new();
        for entry in locked {
            let own = self.offer_if_valid(entry, needs.place(entry));
            offers.extend(own.or_else(|| self.find(entry)).or_else(|| self.find_by_archive(entry)));
        }
        for Installed { offer, origin } in self.installed.lock().clone() {
            let address = &offer.lock.address;
            let is_same_choice = matches!(&origin, Origin::Chosen { constraints, remote_calls }
                if *constraints == needs.constraints(address)
                    && (remote_calls.is_empty() || *remote_calls == needs.remote_calls));
            let may_be_needed =
                !needs.remote_calls.is_empty() || needs.required.iter().any(|it| it.names(address));
            let is_settled =
                locked.iter().chain(offers.iter().map(|it| &it.lock)).any(|it| it.address == *address);
            if is_same_choice && may_be_needed && !is_settled {
                offers.push(offer);
            }
        }
        offers
    }

    /// Whether `init` seems to need nothing but `offers`.
    fn is_enough(&self, needs: &Needs, locked: &[LockedProvider], offers: &[Offer]) -> bool {
        let addresses = || offers.iter().map(|offer| &offer.lock.address);
        // A remote module may need any provider. It is hoped to need those that another stack did.
        let knows_remote_modules =
            needs.remote_calls.is_empty() || !locked.is_empty() || !self.installed.lock().is_empty();
        locked.iter().all(|entry| addresses().any(|address| *address == entry.address))
            && needs.required.iter().all(|required| addresses().any(|address| required.names(address)))
            && knows_remote_modules
    }

    /// A package outside all stacks that has one of the checksums of `entry`.
    fn find(&self, entry: &LockedProvider) -> Option<Offer> {
        let installed = self.installed_like(entry).into_iter().map(|installed| installed.offer.package);
        let stored = entry.hashes.iter().map(|checksum| self.home(entry, checksum));
        installed.chain(stored).find_map(|package| self.offer_if_valid(entry, package))
    }

    /// With the same hashes as another stack had, `init` would check the same archive and add the same checksum.
    fn find_by_archive(&self, entry: &LockedProvider) -> Option<Offer> {
        let origin = Origin::Locked(entry.hashes.clone());
        let mut installed = self.installed_like(entry).into_iter();
        let same = installed.find(|installed| installed.origin == origin && !entry.hashes.is_empty())?;
        self.offer_if_valid(&with_hashes(entry, &same.offer.lock), same.offer.package)
    }

    fn installed_like(&self, entry: &LockedProvider) -> Vec<Installed> {
        let installed = self.installed.lock();
        installed.iter().filter(|installed| is_same_release(&installed.offer.lock, entry)).cloned().collect()
    }

    fn offer_if_valid(&self, entry: &LockedProvider, package: PathBuf) -> Option<Offer> {
        let package = package.canonicalize().ok()?;
        entry.hashes.contains(&(self.checksum)(&package)?).then(|| Offer { lock: entry.clone(), package })
    }

    /// The directory in the store for the package with this checksum.
    fn home(&self, entry: &LockedProvider, checksum: &str) -> PathBuf {
        self.dir.join(hash(format!("{} {} {} {checksum}", entry.address, entry.version, platform())))
    }

    /// Takes in what `init` has installed. `locked_before` is the lock file as the stack had it.
    fn take_all(&self, needs: &Needs, locked_before: &[LockedProvider]) {
        for entry in needs.locked() {
            let origin = match locked_before.iter().find(|before| before.address == entry.address) {
                Some(before) if before.version == entry.version => Origin::Locked(before.hashes.clone()),
                Some(_) => Origin::Locked(entry.hashes.clone()),
                None => Origin::Chosen {
                    constraints: needs.constraints(&entry.address),
                    remote_calls: needs.remote_calls.clone(),
                },
            };
            self.take(&entry, needs, origin);
        }
    }

    /// Notes a stack's package for later stacks. If it is the stack's own copy, it moves to the store first.
    fn take(&self, entry: &LockedProvider, needs: &Needs, origin: Origin) -> Option<()> {
        let place = needs.place(entry);
        let checksum = (self.checksum)(&place).filter(|checksum| entry.hashes.contains(checksum))?;
        if !place.is_symlink() {
            self.move_to_store(&place, &self.home(entry, &checksum), &checksum).ok()?;
        }
        let offer = Offer { lock: entry.clone(), package: place.canonicalize().ok()? };
        let mut installed = self.installed.lock();
        if !installed.iter().any(|known| known.offer.package == offer.package && known.origin == origin) {
            installed.push(Installed { offer, origin });
        }
        Some(())
    }

    fn move_to_store(&self, own: &Path, home: &Path, checksum: &str) -> std::io::Result<()> {
        let is_stored = || (self.checksum)(home).is_some_and(|stored| stored == checksum);
        if home.exists() && !is_stored() {
            // It is damaged.
            fs::remove_dir_all(home)?;
        }
        fs::create_dir_all(&self.dir)?;
        match fs::rename(own, home) {
            Ok(()) => link(home, own).inspect_err(|_| _ = fs::rename(home, own)),
            Err(_) if is_stored() => fs::remove_dir_all(own).and_then(|()| link(home, own)),
            Err(cause) => Err(cause),
        }
    }
}

impl Needs {
    pub fn locked(&self) -> Vec<LockedProvider> {
        locked_providers(&Disk::new(&self.dir), &ProjectPath::root())
    }

    fn constraints(&self, address: &str) -> BTreeSet<String> {
        let own = self
            .required
            .iter()
            .filter(|required| required.names(address) && !required.constraint.is_empty());
        own.map(|required| required.constraint.replace(' ', "")).collect()
    }

    fn place(&self, entry: &LockedProvider) -> PathBuf {
        entry.package_dir(&self.data_dir)
    }

    fn link_only(&self, offers: &[Offer]) {
        self.remove_links_but(offers);
        for offer in offers {
            self.link(offer);
        }
    }

    /// Puts a link where the package belongs, unless something is there.
    fn link(&self, offer: &Offer) {
        let place = self.place(&offer.lock);
        if let Some(parent) = place.parent() {
            _ = fs::create_dir_all(parent).and_then(|()| link(&offer.package, &place));
        }
    }

    /// Terraform would unpack through a link that it does not accept, and fails on one that leads nowhere.
    fn remove_links_but(&self, offers: &[Offer]) {
        // The levels are the host, the namespace, the name, the version and the platform.
        let packages = walkdir::WalkDir::new(self.data_dir.join("providers")).min_depth(5).max_depth(5);
        for entry in packages.into_iter().flatten().filter(walkdir::DirEntry::path_is_symlink) {
            let target = entry.path().canonicalize().ok();
            let is_offered = |offer: &Offer| {
                self.place(&offer.lock) == entry.path() && Some(&offer.package) == target.as_ref()
            };
            // Where terrace cannot verify packages, the links that Terraform has made itself are left to it.
            if cfg!(all(feature = "provider", unix)) && !offers.iter().any(is_offered) {
                _ = fs::remove_file(entry.path());
            }
        }
    }
}

fn is_same_release(one: &LockedProvider, other: &LockedProvider) -> bool {
    one.address == other.address && one.version == other.version
}

/// The text of the lock file with the entries of `offers`, if they add anything to it.
fn extended_lock_file(locked: &[LockedProvider], offers: &[Offer]) -> Option<String> {
    let is_there = |offer: &Offer| {
        locked.iter().any(|own| own.address == offer.lock.address && own.hashes == offer.lock.hashes)
    };
    if offers.iter().all(is_there) {
        return None;
    }
    let kept = locked.iter().filter(|own| !offers.iter().any(|offer| offer.lock.address == own.address));
    let mut entries: Vec<_> = kept.chain(offers.iter().map(|offer| &offer.lock)).collect();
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
