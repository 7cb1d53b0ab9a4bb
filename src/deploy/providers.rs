//! One unpacked copy of each provider, for all stacks.
//!
//! Terraform's own cache is not safe in parallel, and without a lock file it unpacks again. So the first stack
//! installs a provider as usual, its copy moves to a store, and later stacks get a link before their `init`.
//! Terraform still checks each link against the stack's lock file.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use sha2::Digest;

use crate::changes::hash;
use crate::diagnostic::{Source, Span};
use crate::files::{Disk, link, write_file};
use crate::path::ProjectPath;
use crate::terraform::{LOCK_FILE, LockedProvider, RequiredProvider, locked_providers};

pub(super) struct ProviderStore {
    dir: PathBuf,
    /// What Terraform has installed and checked in this run.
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

#[derive(Clone)]
struct Installed {
    lock: LockedProvider,
    /// The hashes that its lock file had before, one of which Terraform found the package to have.
    checked_against: BTreeSet<String>,
    /// What its version was chosen by, unless a lock file had it.
    chosen_by: Option<(BTreeSet<String>, BTreeSet<String>)>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl ProviderStore {
    pub fn new(root: &Path) -> Self {
        Self {
            dir: root.join(".terraform/terrace/providers"),
            installed: Mutex::default(),
            unpacking: Mutex::default(),
        }
    }

    /// Runs `init` with links to the providers that are in the store, and then stores the new ones.
    pub(super) fn around<T, E>(&self, needs: &Needs, init: impl Fn() -> Result<T, E>) -> Result<T, E> {
        let lock_file = needs.dir.join(LOCK_FILE);
        let (before, original) = (needs.locked(), fs::read(&lock_file).ok());
        let mut turn = None;
        if !self.offer(needs, &before).1 {
            turn = Some(lock(&self.unpacking));
        }
        let (offered, is_all) = self.offer(needs, &before);
        turn.take_if(|_| is_all);
        if offered
            .iter()
            .any(|offer| !before.iter().any(|own| own.address == offer.address && own.hashes == offer.hashes))
        {
            let own = before.iter().filter(|own| !offered.iter().any(|offer| offer.address == own.address));
            _ = write_file(
                &lock_file,
                own.chain(&offered).map(|it| format!("{}\n", it.block.text())).collect::<String>().as_bytes(),
            );
        }
        // Terraform would unpack through a link that it does not accept, and into the store.
        needs.remove_links(&self.dir);
        offered.iter().for_each(|provider| self.link(provider, needs));
        let mut outcome = init();
        if outcome.is_err() && !offered.is_empty() {
            // The stored copy may be damaged. The next one that Terraform accepts takes its place.
            for provider in &offered {
                _ = fs::remove_file(self.mark(provider));
            }
            needs.remove_links(&self.dir);
            _ = original.map_or_else(|| fs::remove_file(&lock_file), |bytes| write_file(&lock_file, &bytes));
            turn.get_or_insert_with(|| lock(&self.unpacking));
            outcome = init();
        }
        if outcome.is_ok() {
            needs.locked().into_iter().for_each(|provider| self.take(provider, needs, &before));
        }
        outcome
    }

    /// The entries of a lock file that the store can serve, and whether nothing else seems to be needed.
    fn offer(&self, needs: &Needs, locked: &[LockedProvider]) -> (Vec<LockedProvider>, bool) {
        let installed = lock(&self.installed).clone();
        let for_entry = |own: &LockedProvider| {
            if self.mark(own).exists() && !children(&self.home(own)).is_empty() {
                return Some(own.clone());
            }
            // `init` would check the same archive against the same hashes, and then add the same one.
            let is_as_trusted = |it: &&Installed| {
                (&it.lock.address, &it.lock.version) == (&own.address, &own.version)
                    && !it.checked_against.is_empty()
                    && it.checked_against == own.hashes
            };
            let same = installed.iter().find(is_as_trusted)?;
            Some(with_hashes(own, &same.lock))
        };
        let mut offered: Vec<_> = locked.iter().filter_map(for_entry).collect();
        let mut is_all = offered.len() == locked.len();
        for it in installed.iter().filter(|it| !locked.iter().any(|own| own.address == it.lock.address)) {
            let is_same_choice = it.chosen_by.as_ref().is_some_and(|(constraints, remote_calls)| {
                *constraints == needs.constraints(&it.lock.address)
                    && (remote_calls.is_empty() || *remote_calls == needs.remote_calls)
            });
            if is_same_choice && !offered.iter().any(|offer| offer.address == it.lock.address) {
                offered.push(it.lock.clone());
            }
        }
        is_all &=
            needs.required.iter().all(|required| offered.iter().any(|offer| required.names(&offer.address)));
        // A remote module may need any provider.
        (offered, is_all && (needs.remote_calls.is_empty() || !locked.is_empty() || !installed.is_empty()))
    }

    /// The directory that has one version for each platform.
    fn home(&self, provider: &LockedProvider) -> PathBuf {
        self.dir.join(hash(format!("{} {}", provider.address, provider.version)))
    }

    /// A file that says that Terraform has accepted the stored package under these hashes.
    fn mark(&self, provider: &LockedProvider) -> PathBuf {
        self.home(provider).with_extension(&hash(format!("{:?}", provider.hashes))[..32])
    }

    fn link(&self, provider: &LockedProvider, needs: &Needs) {
        let own = needs.place(provider);
        for stored in children(&self.home(provider)) {
            _ = fs::create_dir_all(&own)
                .and_then(|()| link(&stored, &own.join(stored.file_name().unwrap_or_default())));
        }
    }

    /// Moves the stack's own copy to the store, or drops it if the store has the same.
    fn take(&self, provider: LockedProvider, needs: &Needs, before: &[LockedProvider]) {
        let home = self.home(&provider);
        let is_stored = |own: &PathBuf| {
            let stored = home.join(own.file_name().unwrap_or_default());
            if own.is_symlink() {
                // A link that Terraform has made itself leads to a mirror or a cache, which later stacks then use too.
                let Ok(target) = own.canonicalize() else { return false };
                if !stored.exists() {
                    _ = fs::remove_file(&stored);
                    _ = fs::create_dir_all(&home).and_then(|()| link(&target, &stored));
                }
                return stored.canonicalize().is_ok_and(|stored| stored == target);
            }
            // Terraform has just checked this copy, so a stored one that differs is damaged.
            let is_same = is_same_tree(own, &stored);
            if !is_same {
                _ = fs::remove_dir_all(&stored);
            }
            let is_gone = match is_same {
                true => fs::remove_dir_all(own).is_ok(),
                false => fs::create_dir_all(&home).and_then(|()| fs::rename(own, &stored)).is_ok(),
            };
            if !is_gone {
                return false;
            }
            link(&stored, own).or_else(|cause| fs::rename(&stored, own).and(Err(cause))).is_ok()
        };
        let copies = children(&needs.place(&provider));
        if !cfg!(unix) || copies.is_empty() || !copies.iter().all(is_stored) {
            return;
        }
        _ = fs::write(self.mark(&provider), "");
        let own = before.iter().find(|own| own.address == provider.address);
        let chosen_by =
            own.is_none().then(|| (needs.constraints(&provider.address), needs.remote_calls.clone()));
        let (checked_against, mut installed) =
            (own.map(|own| own.hashes.clone()).unwrap_or_default(), lock(&self.installed));
        if !installed.iter().any(|it| {
            (&it.lock.address, &it.lock.version, &it.checked_against, &it.chosen_by)
                == (&provider.address, &provider.version, &checked_against, &chosen_by)
        }) {
            installed.push(Installed { lock: provider, checked_against, chosen_by });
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

    /// Whatever a lock file says, it stays inside the data directory.
    fn place(&self, provider: &LockedProvider) -> PathBuf {
        ProjectPath::root()
            .resolve_clamped(&format!("{}/{}", provider.address, provider.version))
            .to_host(&self.data_dir.join("providers"))
    }

    fn remove_links(&self, store: &Path) {
        for entry in walkdir::WalkDir::new(self.data_dir.join("providers")).into_iter().flatten() {
            // A link that dangles is from a checkout that has moved, or a store that was deleted.
            let is_ours = fs::read_link(entry.path()).is_ok_and(|target| target.starts_with(store));
            if is_ours || (entry.path_is_symlink() && !entry.path().exists()) {
                _ = fs::remove_file(entry.path());
            }
        }
    }
}

/// The entry `own` with the hashes of `other`, and its own constraints.
fn with_hashes(own: &LockedProvider, other: &LockedProvider) -> LockedProvider {
    let list = |provider: &LockedProvider| {
        let text = provider.block.text();
        text.find("hashes").map_or(0..0, |start| start..start + text[start..].find(']').unwrap_or(0))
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

/// Terraform also keeps a file to lock each of them.
fn children(dir: &Path) -> Vec<PathBuf> {
    fs::read_dir(dir)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| path.is_dir())
        .collect()
}

fn is_same_tree(one: &Path, other: &Path) -> bool {
    let outline = |dir: &Path| -> Option<Vec<_>> {
        let files = walkdir::WalkDir::new(dir)
            .sort_by_file_name()
            .into_iter()
            .flatten()
            .filter(|entry| !entry.file_type().is_dir());
        let hashed = files.map(|file| {
            let mut hasher = sha2::Sha256::new();
            crate::process::pump(fs::File::open(file.path()).ok()?, |bytes| hasher.update(bytes));
            Some((file.path().strip_prefix(dir).ok()?.to_owned(), hasher.finalize()))
        });
        hashed.collect()
    };
    other.is_dir() && outline(one).is_some_and(|files| Some(files) == outline(other))
}
