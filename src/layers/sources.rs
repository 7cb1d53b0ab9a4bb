//! Builds the definition of a layer from the file patterns in its manifest entry.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::path::{Component, Path, PathBuf};

use itertools::Itertools;
use walkdir::WalkDir;

use super::config_file::{ConfigFile, is_config};
use super::definition::{Definition, File};
use super::manifest::{LayerEntry, ManifestString};
use super::name::list;
use super::reads;
use super::variable_files::{VariableFile, is_auto_loaded};
use crate::analysis::terraform::{LOCK_FILE, is_state};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::files::Glob;
use crate::base::git::WorkTree;
use crate::base::path::clean;

/// Files by their absolute path.
pub(super) type Files = BTreeMap<PathBuf, File>;

/// The directory tree that the files of layers are read from.
pub(super) struct Checkout<'a> {
    /// The directory of the manifest.
    pub base: &'a Path,
    /// The variable files of the working directory, which may choose modules.
    pub variable_files: &'a [VariableFile],
    pub warn: &'a dyn Fn(Diagnostic),
}

/// Reads the layer's listed files, with all that they read in turn, into a definition.
pub(super) fn load(entry: &LayerEntry, checkout: &Checkout) -> Result<Definition, Diagnostics> {
    let Checkout { base, warn, .. } = *checkout;
    let mut errors = Diagnostics::default();
    let listed: Vec<_> =
        entry.files.iter().filter_map(|it| errors.keep(matches(it, checkout))).flatten().collect();
    let mut files = read_all(errors.or_ok(listed)?)?;
    let dir = own_dir(&entry.name.value, &files, base).map_err(|error| error.at(&entry.name.span))?;

    let configs: Vec<_> = files.keys().filter(|path| is_config_in(path, &dir)).cloned().collect();
    let read = reads::of(&dir, &configs, checkout)?;
    for stray in files.keys().filter(|it| has_config_name(it) && !configs.contains(it) && !read.contains(*it))
    {
        let message = format!("{} is in no module that `{}` calls", relative(base, stray), entry.name.value);
        warn(Diagnostic::warning(message).note("Terraform will not load it"));
    }
    let lock_file = Some(dir.join(LOCK_FILE)).filter(|path| path.is_file());
    // Terraform would load these, so they come only if listed: they may be another layer's, or private.
    let is_loaded = |path: &PathBuf| is_config_in(path, &dir) || is_auto_loaded(&relative(&dir, path));
    let extra = read.into_iter().filter(|path| !is_loaded(path)).chain(lock_file);
    files.extend(read_all(extra)?);

    let dependencies = entry.dependencies.iter().map(|it| it.value.clone()).unique().collect();
    Ok(define(&entry.name.value, dependencies, files, &dir, base)?)
}

/// The directory of the layer's own Terraform files, from `base`. `None` if [`load`] would fail.
pub(super) fn directory_of(entry: &LayerEntry, base: &Path) -> Option<String> {
    let checkout = Checkout { base, variable_files: &[], warn: &|_| () };
    let listed = entry.files.iter().flat_map(|pattern| matches(pattern, &checkout).unwrap_or_default());
    let configs = read_all(listed.filter(|path| has_config_name(path))).ok()?;
    Some(relative(base, &own_dir(&entry.name.value, &configs, base).ok()?))
}

/// Builds a definition from the `files` of a layer whose directory is `dir`. `base` is the manifest's directory.
pub(super) fn define(
    name: &str,
    dependencies: Vec<String>,
    files: Files,
    dir: &Path,
    base: &Path,
) -> Result<Definition> {
    let files = files.into_iter().map(|(path, file)| Ok((relative(dir, &path).try_into()?, file)));
    let files = files.collect::<Result<_, String>>().map_err(Diagnostic::error)?;
    Ok(Definition { name: name.to_owned(), dependencies, dir: relative(base, dir), files })
}

/// The directory of the layer's own Terraform files: the topmost one that no listed file calls as a module.
pub(super) fn own_dir(layer: &str, files: &Files, base: &Path) -> Result<PathBuf> {
    let mut dirs = BTreeSet::new();
    let mut called = BTreeSet::new();
    for (path, file) in files.iter().filter(|(path, _)| has_config_name(path)) {
        let dir = path.parent().unwrap_or(base);
        let config = ConfigFile::parse(&relative(base, path), &file.content)?;
        called.extend(
            config.blocks.iter().filter_map(|it| it.local_module()).map(|(_, to)| clean(&dir.join(to))),
        );
        dirs.insert(dir);
    }
    let mut topmost: Vec<_> = dirs.iter().copied().filter(|&dir| !called.contains(dir)).collect();
    topmost.dedup_by(|inner, outer| inner.starts_with(outer));
    match *topmost {
        [] => Ok(dirs.first().copied().or_else(|| files.keys().next()?.parent()).unwrap_or(base).to_owned()),
        [dir] => Ok(dir.to_owned()),
        _ => Err(Diagnostic::error(format!("the Terraform files of `{layer}` must be in one directory"))
            .note(format!("they are in {}", list(topmost.iter().map(|dir| relative(base, dir)))))
            .hint("the modules that it calls need not be listed")),
    }
}

fn has_config_name(path: &Path) -> bool {
    path.file_name().and_then(OsStr::to_str).is_some_and(is_config)
}

fn is_config_in(path: &Path, dir: &Path) -> bool {
    has_config_name(path) && path.parent() == Some(dir)
}

/// The files that a pattern matches. A pattern that names a directory matches everything in it.
fn matches(pattern: &ManifestString, checkout: &Checkout) -> Result<Vec<PathBuf>> {
    let base = checkout.base;
    let (start, found) = match Glob::split(&pattern.value) {
        Some((fixed, rest)) if !base.join(&pattern.value).exists() => {
            let glob = Glob::new(rest).map_err(|error| error.at(&pattern.span))?;
            let start = clean(&base.join(fixed));
            let mut found = files_below(&start, glob.depth().unwrap_or(usize::MAX))?;
            found.retain(|path| path.strip_prefix(&start).is_ok_and(|inner| glob.is_match(inner)));
            (start, found)
        }
        _ => {
            let start = clean(&base.join(&pattern.value));
            let found = files_below(&start, usize::MAX)?;
            (start, found)
        }
    };
    if found.is_empty() {
        return Err(Diagnostic::error(format!("no file matches `{}`", pattern.value)).at(&pattern.span));
    }
    let shared = without_ignored(&start, found.clone());
    let way_out = "name such a file in `files` to publish it to everyone who can read the store";
    if shared.is_empty() {
        let message = format!("git ignores every file that matches `{}`", pattern.value);
        return Err(Diagnostic::error(message).at(&pattern.span).hint(way_out));
    }
    let is_variable_file =
        |path: &&PathBuf| path.file_name().and_then(OsStr::to_str).is_some_and(is_auto_loaded);
    for left_out in found.iter().filter(is_variable_file).filter(|path| !shared.contains(path)) {
        let message = format!("git ignores {}, so it is not published", relative(base, left_out));
        (checkout.warn)(Diagnostic::warning(message).at(&pattern.span).hint(way_out));
    }
    Ok(shared)
}

/// The `files` below `start`, but for those that git ignores, which may be private.
///
/// Terraform files stay, since a layer without one would destroy its resources. So does everything if `start`
/// itself is ignored: then the user has named it.
pub(super) fn without_ignored(start: &Path, mut files: Vec<PathBuf>) -> Vec<PathBuf> {
    let Ok(real_start) = start.canonicalize() else { return files };
    let Some(tree) = WorkTree::around(&real_start).filter(|tree| !tree.ignores(&real_start)) else {
        return files;
    };
    files.retain(|file| {
        let is_ignored = file
            .strip_prefix(start)
            .is_ok_and(|inner| inner.file_name().is_some() && tree.ignores(&real_start.join(inner)));
        has_config_name(file) || !is_ignored
    });
    files
}

/// The files at or below `start`, through links, without state and the private directories of tools.
pub(super) fn files_below(start: &Path, depth: usize) -> Result<Vec<PathBuf>> {
    let is_private = |name: &str| matches!(name, ".git" | ".terraform" | ".terrace") || is_state(name);
    let walk = WalkDir::new(start).follow_links(true).max_depth(depth).into_iter();
    let mut files = Vec::new();
    for entry in
        walk.filter_entry(|entry| entry.depth() == 0 || !is_private(&entry.file_name().to_string_lossy()))
    {
        match entry {
            Ok(entry) if entry.file_type().is_file() => files.push(entry.into_path()),
            Err(cause) if cause.io_error().is_some_and(|it| it.kind() != std::io::ErrorKind::NotFound) => {
                return Err(Diagnostic::error(cause.to_string()));
            }
            // A dangling link or a loop of links holds nothing more.
            _ => {}
        }
    }
    Ok(files)
}

/// Reads the content and mode of each file.
fn read_all(paths: impl IntoIterator<Item = PathBuf>) -> Result<Files> {
    let read = |path: &Path| {
        #[cfg(unix)]
        let executable =
            std::os::unix::fs::PermissionsExt::mode(&path.metadata()?.permissions()) & 0o100 != 0;
        #[cfg(not(unix))]
        let executable = false;
        Ok(File { content: fs::read(path)?, executable })
    };
    let entries = paths.into_iter().map(|path| match read(&path) {
        Ok(file) => Ok((path, file)),
        Err(cause) => Err(Diagnostic::io("read", path.display(), &cause)),
    });
    entries.collect()
}

/// The relative path from one clean absolute path to another, with forward slashes.
pub(super) fn relative(from: &Path, to: &Path) -> String {
    let shared = from.components().zip(to.components()).take_while(|(a, b)| a == b).count();
    let up = from.components().skip(shared).map(|_| Component::ParentDir);
    let names: Vec<_> =
        up.chain(to.components().skip(shared)).map(|it| it.as_os_str().to_string_lossy()).collect();
    names.join("/")
}
