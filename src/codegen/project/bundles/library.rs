//! Finds the definitions that a `source` names, and fetches a repository the first time that it is named.

use std::fs;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Bundles;
use super::address::DefinitionAddress;
use super::definition::{Definitions, Interface};
use super::merge::merge;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::files::{Disk, EntryKind, Files, Memo, write_file};
use crate::base::hash::sha256_hex;
use crate::base::path::ProjectPath;
use crate::codegen::project::{ConfigFile, Directory, ModuleSource, Project};
use crate::language::eval::Evaluator;
use crate::language::syntax::{Expr, Name};

/// The directory where fetched repositories are kept.
const CHECKOUTS: &str = "/.terramate/sources";

/// All definitions that have been found or fetched.
#[derive(Default)]
pub(super) struct DefinitionLibrary {
    /// The definitions in the directories that loading has walked.
    pub local: FxHashMap<ProjectPath, Arc<Definitions>>,
    /// The definitions in hidden, skipped and fetched directories, read on first use.
    others: Memo<DefinitionAddress, Result<Arc<Definitions>, Diagnostics>>,
    /// The directory of each fetched repository, by its address and query.
    checkouts: Memo<String, Result<ProjectPath>>,
}

impl Definitions {
    /// The definitions in `directory`, or `None` if it has no `define` block.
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

impl DefinitionLibrary {
    /// Evaluates `source`, and returns the address that it names and the definitions there. `parent` is the definition
    /// in which `source` is written, if any. Only there may it be a relative path.
    pub fn open(
        &self,
        project: &Project,
        source: &Expr,
        parent: Option<&DefinitionAddress>,
        evaluator: &mut Evaluator,
    ) -> Result<(DefinitionAddress, Arc<Definitions>), Diagnostics> {
        let text = evaluator.evaluate_string(source, "source")?;
        if parent.is_none() && (text.starts_with('.') || text.is_empty()) {
            let error = Diagnostic::error(format!(
                "{text:?} is neither a path from the project's root nor an address"
            ));
            return Err(error.at(&source.span).hint("start it with `/`, as in \"/bundles/app\"").into());
        }
        let address = parent.unwrap_or(&DefinitionAddress::Local(ProjectPath::root())).join(&text);
        let found = match &address {
            DefinitionAddress::Local(dir) if project.directory(dir.as_str()).is_some() => {
                Ok(self.local.get(dir).cloned().unwrap_or_default())
            }
            _ => self.others.get(address.clone(), || self.read_apart(project, &address)),
        };
        let at_source =
            |errors: Diagnostics| errors.into_iter().map(|error| error.at(&source.span)).collect();
        found.map(|definitions| (address, definitions)).map_err(at_source)
    }

    /// Each namespace of the `uses schemas` blocks of `interface`, which is defined at `defined_at`, with the
    /// definitions that it names.
    pub fn schemas<'i>(
        &self,
        project: &Project,
        interface: &'i Interface,
        defined_at: &DefinitionAddress,
        evaluator: &mut Evaluator,
    ) -> Result<Vec<(&'i Name, Arc<Definitions>)>, Diagnostics> {
        let open = |(namespace, source): &'i (Name, Expr)| {
            // Terramate looks in the project, even for a definition that comes from elsewhere.
            let (address, found) = match self.open(project, source, None, evaluator) {
                Ok(own) if !own.1.schemas.is_empty() => own,
                _ => self.open(project, source, Some(defined_at), evaluator)?,
            };
            if found.schemas.is_empty() {
                return Err(not_defined("schema", &address, source).into());
            }
            Ok((namespace, found))
        };
        interface.uses.iter().map(open).collect()
    }

    /// Reads a directory that the walk did not enter: one that is hidden, skipped or fetched.
    fn read_apart(
        &self,
        project: &Project,
        address: &DefinitionAddress,
    ) -> Result<Arc<Definitions>, Diagnostics> {
        let (files, dir): (Arc<dyn Files>, _) = match address {
            DefinitionAddress::Local(dir) => (project.files().clone(), dir.clone()),
            DefinitionAddress::Remote { repository, query, dir } => {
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

/// The error for a `source` whose directory has no `define` block of this `kind`.
pub(super) fn not_defined(kind: &str, address: &DefinitionAddress, source: &Expr) -> Diagnostic {
    Diagnostic::error(format!("{address} has no `define {kind}` block")).at(&source.span)
}

/// The directory that holds the repository at the address `text`, which is cloned if it is missing. The directory
/// appears complete or not at all, and git ignores it.
fn check_out(project: &Project, text: &str) -> Result<ProjectPath> {
    let source = ModuleSource::parse(text).map_err(|reason| {
        Diagnostic::error(reason)
            .hint("a source is a path from the project's root, or an address such as `git::https://...`")
    })?;
    let digest = sha256_hex(format!("{}\n{}", source.url, source.reference));
    let all = ProjectPath::root().resolve_clamped(CHECKOUTS);
    let dir = all.child(&digest[..24]);
    let parent = all.to_host(project.root());
    let target = dir.to_host(project.root());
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
