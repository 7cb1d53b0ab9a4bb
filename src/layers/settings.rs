//! The `layers` block of `terrace.hcl`, and where the store is if nothing says.
//!
//! Layers work outside a project too, so this loads none.

use std::path::{Path, PathBuf};

use super::MANIFEST;
use crate::diagnostic::{Diagnostic, Result};
use crate::store::Store;
use crate::syntax::{self, Attribute};

const SETTINGS_FILE: &str = "terrace.hcl";
const DEFAULT_STORE: &str = ".terrace/layers";

#[derive(Default)]
pub(crate) struct Settings {
    /// What relative paths in the settings start from.
    pub dir: PathBuf,
    store: Option<String>,
    pub terraform: Option<String>,
    pub cost_tags: Option<bool>,
}

impl Settings {
    /// Reads the nearest `terrace.hcl`.
    pub fn find(working_dir: &Path) -> Result<Self> {
        let Some(dir) = nearest(working_dir, &[SETTINGS_FILE]) else { return Ok(Self::default()) };
        let path = dir.join(SETTINGS_FILE);
        let bytes = std::fs::read(&path).map_err(|cause| Diagnostic::io("read", path.display(), &cause))?;
        let mut settings = Self { dir: dir.to_owned(), ..Self::default() };
        for block in syntax::parse_file(SETTINGS_FILE, bytes)?.blocks_of("layers") {
            if let Some(nested) = block.body.blocks.first() {
                return Err(Diagnostic::error("`layers` holds no blocks").at(&nested.kind_span));
            }
            block.body.attributes.iter().try_for_each(|attribute| settings.set(attribute))?;
        }
        Ok(settings)
    }

    fn set(&mut self, Attribute { name, name_span, value }: &Attribute) -> Result<()> {
        let expected = |what: &str| Diagnostic::error(format!("`{name}` must be {what}")).at(&value.span);
        let text = || value.as_str().map(String::from).ok_or_else(|| expected("a plain string"));
        match &**name {
            "store" => self.store = Some(text()?),
            "terraform" => self.terraform = Some(text()?),
            "cost_tags" => {
                let flag = value.keyword().and_then(|word| word.parse().ok());
                self.cost_tags = Some(flag.ok_or_else(|| expected("`true` or `false`"))?);
            }
            _ => {
                let error = Diagnostic::error(format!("`layers` has no setting `{name}`")).at(name_span);
                return Err(error.suggest(name, ["store", "terraform", "cost_tags"]));
            }
        }
        Ok(())
    }

    pub fn store(&self, working_dir: &Path) -> Result<Store> {
        if let Some(location) = &self.store {
            return Store::open(location, &self.dir);
        }
        let home = nearest(working_dir, &[DEFAULT_STORE])
            .or_else(|| nearest(working_dir, &[MANIFEST, SETTINGS_FILE, ".git"]));
        Ok(Store::in_directory(&home.unwrap_or(working_dir).join(DEFAULT_STORE)))
    }
}

/// The nearest directory that holds one of `names`, going no higher than the top of a git repository.
fn nearest<'a>(working_dir: &'a Path, names: &[&str]) -> Option<&'a Path> {
    let holds_one = |dir: &Path| names.iter().any(|name| dir.join(name).exists());
    working_dir
        .ancestors()
        .find(|dir| holds_one(dir) || dir.join(".git").exists())
        .filter(|dir| holds_one(dir))
}
