//! Reads the `layers` block of `terrace.hcl`, and chooses the store.
//!
//! Layers work outside a project too, so this loads none.

use std::path::{Path, PathBuf};

use super::default_store::{DefaultStore, up_to_repository};
use crate::base::diagnostic::{Diagnostics, Result};
use crate::base::files::Disk;
use crate::base::path::clean;
use crate::cloud::store::Store;
use crate::codegen::project::{self, LayerSettings, SETTINGS_FILE};

/// The defaults that `terrace.hcl` gives to the flags of `terrace layer`.
#[derive(Default)]
pub(crate) struct Settings {
    /// The directory that relative paths in the settings start from.
    pub dir: PathBuf,
    store: Option<String>,
    pub terraform: Option<String>,
    pub cost_tags: Option<bool>,
}

impl Settings {
    /// Reads the nearest `terrace.hcl`.
    pub fn find(working_dir: &Path) -> Result<Self, Diagnostics> {
        let nearest = up_to_repository(working_dir).find(|dir| dir.join(SETTINGS_FILE).exists());
        let Some(dir) = nearest else { return Ok(Self::default()) };
        let mut errors = Diagnostics::default();
        let LayerSettings { store, terraform, cost_tags } =
            project::Settings::read(&Disk::new(dir), &mut errors).layers;
        errors.or_ok(Self { dir: dir.to_owned(), store, terraform, cost_tags })
    }

    /// The store that is `given` on the command line, or else in the settings, or else the default one.
    pub fn store(&self, given: Option<&str>, working_dir: &Path) -> Result<Store> {
        let (location, base) = match (given, &self.store) {
            (Some(location), _) => (location, working_dir),
            (None, Some(location)) => (&**location, &*self.dir),
            (None, None) => return Ok(Store::in_directory(&DefaultStore::find(working_dir).directory()?)),
        };
        // Whoever names a store that cannot be moved gets it where it is.
        let default = DefaultStore::at(&clean(&base.join(location))).and_then(|store| store.directory().ok());
        match default {
            Some(dir) => Ok(Store::in_directory(&dir)),
            None => Store::open(location, base),
        }
    }
}
