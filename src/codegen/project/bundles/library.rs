//! Finds the definitions that a `source` names, and fetches a repository the first time that it is named.

use std::fs;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use sha2::{Digest, Sha256};

use super::Bundles;
use super::address::Address;
use super::definition::{Definitions, Interface};
use super::merge::merge;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::files::{Disk, EntryKind, Files, Memo, write_file};
use crate::base::path::ProjectPath;
use crate::codegen::project::{ConfigFile, Directory, ModuleSource, Project};
use crate::language::eval::Evaluator;
use crate::language::syntax::{Expr, Name};

const CHECKOUTS: &str = "/.terramate/sources";

#[derive(Default)]
pub(super) struct Library {
    /// Those of the project's own directories.
    pub local: FxHashMap<ProjectPath, Arc<Definitions>>,
    others: Memo<Address, Result<Arc<Definitions>, Diagnostics>>,
    checkouts: Memo<String, Result<ProjectPath>>,
}

impl Definitions {
    pub fn of(directory: &Directory) -> Result<Option<Arc<Self>>, Diagnostics> {
        let mut errors = Diagnostics::default();
        let blocks = directory.config_files().flat_map(|file| &file.bundle_blocks);
        let Some(block) = merge(blocks.filter(|block| &*block.kind == "define"), &mut errors).pop() else {
            return Ok(None);
        };
        let files = directory.files.iter().map(|included| included.file.clone()).collect();
        let definitions = errors.keep(Self::read(block, files));
        errors.or_ok(definitions.map(Arc::new))
    }
}

impl Library {
    /// The definitions at `source`. Only what is written in a `parent` may have a relative path.
    pub fn open(
        &self,
        project: &Project,
        source: &Expr,
        parent: Option<&Address>,
        evaluator: &mut Evaluator,
    ) -> Result<(Address, Arc<Definitions>), Diagnostics> {
        let text = evaluator.evaluate_string(source, "source")?;
        if parent.is_none() && (text.starts_with('.') || text.is_empty()) {
            let error = Diagnostic::error(format!(
                "{text:?} is neither a path from the project's root nor an address"
            ));
            return Err(error.at(&source.span).hint("start it with `/`, as in \"/bundles/app\"").into());
        }
        let address = parent.unwrap_or(&Address::Local(ProjectPath::root())).join(&text);
        let found = match &address {
            Address::Local(dir) if project.directory(dir.as_str()).is_some() => {
                Ok(self.local.get(dir).cloned().unwrap_or_default())
            }
            _ => self.others.get(address.clone(), || self.read_apart(project, &address)),
        };
        let placed = |errors: Diagnostics| errors.into_iter().map(|error| error.at(&source.span)).collect();
        found.map(|definitions| (address, definitions)).map_err(placed)
    }

    /// The namespaces of the `uses schemas` blocks of the definition at `home`.
    pub fn schemas<'i>(
        &self,
        project: &Project,
        interface: &'i Interface,
        home: &Address,
        evaluator: &mut Evaluator,
    ) -> Result<Vec<(&'i Name, Arc<Definitions>)>, Diagnostics> {
        let open = |(namespace, source): &'i (Name, Expr)| {
            // Terramate looks in the project, even for a definition that comes from elsewhere.
            let (address, found) = match self.open(project, source, None, evaluator) {
                Ok(own) if !own.1.schemas.is_empty() => own,
                _ => self.open(project, source, Some(home), evaluator)?,
            };
            if found.schemas.is_empty() {
                return Err(not_defined("schema", &address, source).into());
            }
            Ok((namespace, found))
        };
        interface.uses.iter().map(open).collect()
    }

    /// Reads a directory that the walk did not enter: one that is hidden, skipped or fetched.
    fn read_apart(&self, project: &Project, address: &Address) -> Result<Arc<Definitions>, Diagnostics> {
        let (files, dir): (Arc<dyn Files>, _) = match address {
            Address::Local(dir) => (project.files().clone(), dir.clone()),
            Address::Remote { repository, query, dir } => {
                let text = format!("{repository}{query}");
                let top = self.checkouts.get(text.clone(), || check_out(project, &text))?;
                (Arc::new(Disk::new(project.root())), top.resolve_clamped(dir.relative()))
            }
        };
        if !files.kind(&dir).is_ok_and(|kind| kind == EntryKind::Directory) {
            return Err(Diagnostic::error(format!("there is no directory {address}")).into());
        }
        Ok(Definitions::of(&Directory::read_apart(files, dir, &project.config)?)?.unwrap_or_default())
    }
}

impl Bundles {
    /// The files of the project's definitions, and of the hidden or fetched ones that have been used so far.
    pub fn definition_files(&self) -> Vec<Arc<ConfigFile>> {
        let others = self.library.others.values().into_iter().flatten();
        self.library.local.values().cloned().chain(others).flat_map(|found| found.files.clone()).collect()
    }
}

pub(super) fn not_defined(kind: &str, address: &Address, source: &Expr) -> Diagnostic {
    Diagnostic::error(format!("{address} has no `define {kind}` block")).at(&source.span)
}

/// The directory that holds the repository. It appears whole or not at all, and git ignores it.
fn check_out(project: &Project, text: &str) -> Result<ProjectPath> {
    let source = ModuleSource::parse(text).map_err(|reason| {
        Diagnostic::error(reason)
            .hint("a source is a path from the project's root, or an address such as `git::https://...`")
    })?;
    let digest = Sha256::digest(format!("{}\n{}", source.url, source.reference));
    let all = ProjectPath::root().resolve_clamped(CHECKOUTS);
    let dir = all.child(&hex::encode(&digest[..12]));
    let (parent, target) = (all.to_host(project.root()), dir.to_host(project.root()));
    if parent.ancestors().take(2).chain([&*target]).any(|step| step.is_symlink()) {
        return Err(Diagnostic::error(format!("cannot keep {text} in {dir}: the way there is a link")));
    }
    if target.is_dir() {
        return Ok(dir);
    }
    source.check_may_download()?;
    let cannot_create = |cause| Diagnostic::io("create", &dir, &cause);
    fs::create_dir_all(&parent)
        .and_then(|()| write_file(&parent.join(".gitignore"), b"*\n"))
        .map_err(cannot_create)?;
    let scratch = tempfile::tempdir_in(&parent).map_err(cannot_create)?;
    let clone = scratch.path().join("clone");
    source.clone_into(project.root(), &clone)?;
    match fs::remove_dir_all(clone.join(".git")).and_then(|()| fs::rename(&clone, &target)) {
        // Another run may have been quicker.
        Err(cause) if !target.is_dir() => Err(cannot_create(cause)),
        _ => Ok(dir),
    }
}
