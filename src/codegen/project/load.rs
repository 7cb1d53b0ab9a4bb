//! Loads a project in five steps.
//!
//! It walks the directories and parses their files in parallel, follows imports, merges each directory's files, links
//! directories to their parents and stacks, and then adds what bundles and Terragrunt's stack files make.

use std::io;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::imports::Importer;
use super::parser::FileParser;
use super::schema::repeated;
use super::world::FileWorld;
use super::{Bundles, Config, ConfigFile, Directory, IncludedFile, Project, SKIP_FILE, Settings, Stack};
use super::{SETTINGS_FILE, StackFiles, UnitGenerator, VendorConfig, is_config_file, is_instance_file};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, Severity};
use crate::base::files::{Entry, EntryKind, Files};
use crate::base::path::ProjectPath;
use crate::language::eval::World;

/// A directory as the walk found it, before imports are followed.
struct WalkedDirectory {
    directory: Directory,
    /// The directory's `stack` blocks. More than one is an error.
    stacks: Vec<Stack>,
    /// The files that cannot be read. Each has an error in `errors`.
    unreadable: Vec<ProjectPath>,
    errors: Diagnostics,
}

impl Project {
    #[cfg(test)]
    pub fn load(files: Arc<dyn Files>) -> Result<Self, Diagnostics> {
        let (project, errors) = Self::read(files, None);
        errors.or_ok(project)
    }

    /// Loads the project in `files`, or fails with all the errors that it can find. The project has the Terragrunt
    /// units that `generator` finds, and so has each later load of it.
    pub fn load_with(files: Arc<dyn Files>, generator: Arc<dyn UnitGenerator>) -> Result<Self, Diagnostics> {
        let (project, errors) = Self::read_in(FileWorld::new(files), None, Some(generator));
        errors.or_ok(project)
    }

    /// Loads another version of this project, parsing only the files that differ.
    pub fn reload(&self, files: Arc<dyn Files>) -> Result<Self, Diagnostics> {
        let (project, errors) = Self::read(files, Some(self));
        errors.or_ok(project)
    }

    /// Loads every block that can be read, and returns the errors of the rest beside the project.
    ///
    /// A project with errors is incomplete, so nothing may be written or run by it. Files that are the same in
    /// `earlier` are not parsed again.
    pub fn read(files: Arc<dyn Files>, earlier: Option<&Self>) -> (Self, Diagnostics) {
        Self::read_in(FileWorld::new(files), earlier, earlier.and_then(|earlier| earlier.generator.clone()))
    }

    /// Loads this project again, ignoring errors, so that `tm_merge_config` sees another value for the environment
    /// variable `name`.
    pub fn with_variable_altered(&self, name: &str) -> Self {
        let world = FileWorld::new(self.files().clone());
        World::merge_cache(&world).0.environment.alter(name);
        Self::read_in(world, Some(self), self.generator.clone()).0
    }

    /// Loads the project in the files of `world`, as [`Self::read`] describes.
    fn read_in(
        mut world: FileWorld,
        earlier: Option<&Self>,
        generator: Option<Arc<dyn UnitGenerator>>,
    ) -> (Self, Diagnostics) {
        let parser = FileParser::new(&world, earlier);
        let found = Mutex::new(Vec::new());
        rayon::scope(|scope| walk(parser, world.files.clone(), ProjectPath::root(), 0, scope, &found));
        let mut found = found.into_inner();
        found.par_sort_unstable_by(|a, b| a.directory.path.cmp(&b.directory.path));

        let is_root_sound = found[0].errors.is_empty();
        let mut errors: Diagnostics =
            found.iter_mut().flat_map(|found| std::mem::take(&mut found.errors)).collect();
        let (extra_files, mut warnings) = follow_imports(parser, &mut found, &mut errors);
        let merge_errors: Vec<_> =
            found.par_iter_mut().flat_map_iter(|found| found.directory.merge()).collect();
        errors.extend(merge_errors);
        let root = &found[0].directory;
        let config = Config::new(root.config_files().flat_map(|file| &file.settings), &mut errors);
        // A parsed definition remembers its value, which an experimental function has only while it is enabled.
        if earlier.is_some_and(|earlier| earlier.config.experiments != config.experiments) {
            return Self::read_in(FileWorld::new(world.files.clone()), None, generator);
        }
        let settings = root.entry(SETTINGS_FILE).map(|_| Settings::read(&*world.files, &mut errors));
        let vendor = vendor_config(parser, root, &mut errors);

        let own_files = found
            .iter()
            .flat_map(|found| &found.directory.files)
            .filter(|included| included.through.is_empty());
        for file in own_files.map(|included| &included.file).chain(&extra_files) {
            // With a broken root, the experiments are not known.
            if is_root_sound {
                errors.extend(missing_experiments(file, &config));
            }
            warnings.extend(file.warnings.iter().cloned());
        }
        for WalkedDirectory { directory, .. } in &mut found {
            warnings.extend(misplaced_settings(directory));
            add_tmgen_files(parser, directory, &config, &mut errors, &mut warnings);
        }
        world.experiments = config.experiments.clone();
        let linked = link(found.into_iter().map(|mut found| (found.directory, found.stacks.pop())));
        world.directories = linked.directories;
        world.by_path = linked.by_path;
        let extra_files = extra_files.into_iter().map(|file| (file.path.clone(), file)).collect();
        let settings = settings.unwrap_or_default();

        let mut project = Self {
            world,
            stacks: linked.stacks,
            by_id: OnceLock::new(),
            extra_files,
            generator,
            stack_files: StackFiles::default(),
            bundles: Bundles::default(),
            config,
            vendor,
            settings,
            warnings,
            misread_values: Diagnostics::default(),
        };
        project.add_bundles(&mut errors);
        project.add_generated_units(&mut errors);
        // Misread values are collected among the warnings, since they must not stop loading.
        for diagnostic in std::mem::take(&mut project.warnings) {
            match diagnostic.severity {
                Severity::Error => project.misread_values.push(diagnostic),
                _ => project.warnings.push(diagnostic),
            }
        }
        (project, errors.merged())
    }
}

impl Directory {
    /// Reads one directory with its imports, without making it part of a project.
    pub(super) fn read_apart(
        files: Arc<dyn Files>,
        path: ProjectPath,
        config: &Config,
    ) -> Result<Self, Diagnostics> {
        let entries = files.list(&path).map_err(|cause| Diagnostic::io("list", &path, &cause))?;
        let world = FileWorld::new(files);
        let parser = FileParser::new(&world, None);
        let mut found = [read_directory(parser, &*world.files, path, entries, Diagnostics::default())];
        let mut errors = std::mem::take(&mut found[0].errors);
        let (_, mut warnings) = follow_imports(parser, &mut found, &mut errors);
        let [WalkedDirectory { mut directory, .. }] = found;
        add_tmgen_files(parser, &mut directory, config, &mut errors, &mut warnings);
        errors.or_ok(directory)
    }
}

/// Reads the directory at `path` into `all`, and starts a task in `scope` for each subdirectory. Hidden directories and
/// those with a `.tmskip` file are left out.
fn walk<'s>(
    parser: FileParser<'s>,
    tree: Arc<dyn Files>,
    path: ProjectPath,
    depth: usize,
    scope: &rayon::Scope<'s>,
    all: &'s Mutex<Vec<WalkedDirectory>>,
) {
    // A directory is held open at intervals, since following every path from the root costs the square of the depth.
    const LEVELS_FOR_A_HANDLE: usize = 16;
    let needs_handle = depth > 0 && depth.is_multiple_of(LEVELS_FOR_A_HANDLE);
    let tree = if needs_handle { parser.world.files.opened_at(&path).unwrap_or(tree) } else { tree };
    let mut errors = Diagnostics::default();
    let mut entries = match tree.list(&path) {
        // Another program has just removed it.
        Err(cause) if cause.kind() == io::ErrorKind::NotFound && !path.is_root() => return,
        listed => {
            errors.keep(listed.map_err(|cause| Diagnostic::io("list", &path, &cause))).unwrap_or_default()
        }
    };
    if entries.iter().any(|entry| &*entry.name == SKIP_FILE) {
        if !path.is_root() {
            return;
        }
        entries.clear();
    }
    for entry in
        entries.iter().filter(|entry| entry.kind == EntryKind::Directory && !entry.name.starts_with('.'))
    {
        let tree = tree.clone();
        let child = path.child(&entry.name);
        scope.spawn(move |scope| walk(parser, tree, child, depth + 1, scope, all));
    }
    let found = read_directory(parser, &*tree, path, entries, errors);
    all.lock().push(found);
}

/// Parses the configuration files and bundle instance files among the `entries` of the directory at `path`.
fn read_directory(
    parser: FileParser,
    tree: &dyn Files,
    path: ProjectPath,
    entries: Vec<Entry>,
    mut errors: Diagnostics,
) -> WalkedDirectory {
    let mut files = Vec::new();
    let mut stacks = Vec::new();
    let mut unreadable = Vec::new();
    for entry in entries.iter().filter(|entry| entry.kind != EntryKind::Directory) {
        if is_instance_file(&entry.name) {
            let file_path = path.child(&entry.name);
            let regular = check_regular(&*parser.world.files, &file_path, entry);
            if let Some(file) = errors.keep(regular.and_then(|()| parser.instance_file(tree, file_path))) {
                files.push(IncludedFile { file, through: Vec::new() });
            }
        } else if is_config_file(&entry.name) {
            let file_path = path.child(&entry.name);
            let regular = errors.keep(check_regular(&*parser.world.files, &file_path, entry));
            match regular.and_then(|()| parser.config_file(tree, &path, &file_path, &mut errors)) {
                Some((file, own_stacks)) => {
                    files.reserve_exact(1);
                    files.push(IncludedFile { file, through: Vec::new() });
                    stacks.reserve_exact(own_stacks.len());
                    stacks.extend(own_stacks);
                }
                None => unreadable.push(file_path),
            }
        }
    }
    if let [first, again, ..] = &stacks[..] {
        errors.push(repeated("this directory's `stack` block", &again.span, &first.span));
    }
    let directory =
        Directory { index: 0, path, entries, files, globals: Vec::new(), parent: None, owner: None };
    WalkedDirectory { directory, stacks, unreadable, errors }
}

/// Fails unless `entry` is a regular file or a link to one. Opening a pipe would wait for ever.
fn check_regular(files: &dyn Files, path: &ProjectPath, entry: &Entry) -> Result<()> {
    let cannot_read = |cause| Diagnostic::io("read", path.relative(), &cause);
    if entry.kind == EntryKind::File || files.kind(path).map_err(cannot_read)? == EntryKind::File {
        return Ok(());
    }
    Err(cannot_read(io::Error::other("it is not a regular file")))
}

/// Puts each directory's imports before its own files. Returns the files that only imports reach, and warnings.
fn follow_imports(
    parser: FileParser,
    found: &mut [WalkedDirectory],
    errors: &mut Diagnostics,
) -> (Vec<Arc<ConfigFile>>, Diagnostics) {
    let readable = found
        .iter()
        .flat_map(|found| &found.directory.files)
        .map(|own| (own.file.path.clone(), Some(own.file.clone())));
    let unreadable = found.iter().flat_map(|found| &found.unreadable).map(|path| (path.clone(), None));
    let mut importer = Importer::new(parser, readable.chain(unreadable).collect());
    for WalkedDirectory { directory, .. } in found {
        if directory.config_files().any(|file| !file.imports.is_empty()) {
            let imported = importer.imports_of(&directory.path, directory.config_files());
            directory.files.splice(..0, imported);
        }
    }
    errors.extend(importer.errors);
    (importer.extra_files, importer.warnings)
}

/// An error for each block of `file` that needs an experiment which `config` does not enable.
fn missing_experiments<'a>(
    file: &'a ConfigFile,
    config: &'a Config,
) -> impl Iterator<Item = Diagnostic> + 'a {
    file.experimental.iter().filter(|(_, experiment)| !config.has_experiment(experiment)).map(
        |(span, experiment)| {
            let error =
                Diagnostic::error(format!("`{}` is experimental, and not enabled", span.text())).at(span);
            error.hint(format!("add {experiment:?} to `terramate.config.experiments` at the project's root"))
        },
    )
}

/// A warning for each `terramate` setting in `directory`, unless that is the root.
fn misplaced_settings(directory: &Directory) -> impl Iterator<Item = Diagnostic> {
    let settings =
        directory.config_files().flat_map(|file| &file.settings).filter(|_| !directory.path.is_root());
    settings.map(|setting| {
        Diagnostic::warning(format!("`{}` has effect only at the project's root", setting.name))
            .at(&setting.span)
    })
}

/// Adds the directory's `.tmgen` files as templates, or warns of each if that experiment is off.
fn add_tmgen_files(
    parser: FileParser,
    directory: &mut Directory,
    config: &Config,
    errors: &mut Diagnostics,
    warnings: &mut Diagnostics,
) {
    for entry in directory
        .entries
        .iter()
        .filter(|entry| entry.kind != EntryKind::Directory && !entry.name.starts_with('.'))
    {
        let Some(label) = entry.name.strip_suffix(".tmgen") else { continue };
        let path = directory.path.child(&entry.name);
        if !config.has_experiment("tmgen") {
            let warning = Diagnostic::warning(format!("{} is ignored", path.relative()));
            warnings
                .push(warning.hint("add \"tmgen\" to `terramate.config.experiments` at the project's root"));
            continue;
        }
        let file =
            check_regular(&*parser.world.files, &path, entry).and_then(|()| parser.tmgen_file(label, path));
        if let Some(file) = errors.keep(file) {
            directory.files.push(IncludedFile { file, through: Vec::new() });
        }
    }
}

/// The root's `vendor` block. A `vendor.dir` in the hidden directory `.terramate` wins over the root's.
fn vendor_config(parser: FileParser, root: &Directory, errors: &mut Diagnostics) -> VendorConfig {
    let files = &*parser.world.files;
    let vendor_of = |directory: &Directory| {
        directory.config_files().flat_map(|file| &file.vendor).next().map(|(_, vendor)| vendor.clone())
    };
    let mut vendor = vendor_of(root).unwrap_or_default();
    let hidden = root.path.child(".terramate");
    if let Some(entries) = root.entry(hidden.name()).and_then(|_| files.list(&hidden).ok()) {
        let found = read_directory(parser, files, hidden, entries, Diagnostics::default());
        errors.extend(found.errors);
        vendor.dir = vendor_of(&found.directory).and_then(|preferred| preferred.dir).or(vendor.dir);
    }
    vendor
}

/// A project's directories and stacks, which refer to each other by index.
pub(super) struct Linked {
    pub directories: Vec<Directory>,
    /// The index of each directory.
    pub by_path: FxHashMap<ProjectPath, usize>,
    pub stacks: Vec<Stack>,
}

/// Numbers the directories, which must be sorted by path, and links each to its parent and its nearest stack.
pub(super) fn link(found: impl ExactSizeIterator<Item = (Directory, Option<Stack>)>) -> Linked {
    let mut directories: Vec<Directory> = Vec::with_capacity(found.len());
    let mut by_path = FxHashMap::with_capacity_and_hasher(found.len(), Default::default());
    let mut stacks = Vec::with_capacity(found.len());
    for (index, (directory, stack)) in found.enumerate() {
        // The directories above a generated unit need not be among them.
        let parent = directory.path.ancestors().skip(1).find_map(|parent| by_path.get(parent).copied());
        let mut owner = parent.and_then(|parent: usize| directories[parent].owner);
        if let Some(stack) = stack {
            owner = Some(stacks.len());
            stacks.push(Stack { index: stacks.len(), directory: index, ..stack });
        }
        by_path.insert(directory.path.clone(), index);
        directories.push(Directory { index, parent, owner, ..directory });
    }
    Linked { directories, by_path, stacks }
}
