//! Finds and reads the `.tfvars` files that an operation picks up from the working directory.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};
use walkdir::{DirEntry, WalkDir};

use super::config_file::{is_config, json_body};
use super::root_module::{GENERATED, RootModule, write_file};
use crate::analysis::terraform::{automatic_file_rank, is_automatic_variable_file, json_error};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::language::syntax;

/// Whether Terraform would read this path, from a root module, as a variable file without being told to.
pub(super) fn is_auto_loaded(path: &str) -> bool {
    !path.contains('/') && is_automatic_variable_file(path)
}

/// A variable file in or below the working directory.
pub(super) struct VariableFile {
    /// The path from the working directory.
    pub name: PathBuf,
    /// The content, without a byte order mark, which Terraform does not take in JSON.
    text: String,
    pub values: Map<String, Value>,
    /// Whether it lies in the directory of a layer, or in one that leads there.
    is_beside_a_layer: bool,
}

impl VariableFile {
    /// Writes the content below `dir` under its own name, which Terraform's errors show, and returns its path.
    pub fn copy_below(&self, dir: &Path) -> Result<PathBuf> {
        let copy = dir.join(&self.name);
        write_file(&copy, self.text.as_bytes())?;
        Ok(copy)
    }

    /// Whether this file and `other` look like one file for two environments, as `envs/dev/terraform.tfvars` and
    /// `envs/prod/terraform.tfvars` do.
    fn is_alternative_to(&self, other: &Self) -> bool {
        let is_sibling =
            self.name.ancestors().nth(2).is_some_and(|above| other.name.ancestors().nth(2) == Some(above));
        is_sibling
            && self.name.file_name() == other.name.file_name()
            && !self.is_beside_a_layer
            && !other.is_beside_a_layer
    }
}

/// The variable files in and below `working_dir`, weakest first, but for those of other root modules.
pub(super) fn find(working_dir: &Path, layer_dirs: &[&str]) -> Vec<Result<VariableFile>> {
    let read = |path: PathBuf| {
        let name = path.strip_prefix(working_dir).unwrap_or(&path).to_owned();
        let (text, values) = read_values(&path, &name)?;
        let is_beside_a_layer = path.parent().is_some_and(|dir| leads_to_a_layer(dir, layer_dirs));
        Ok(VariableFile { name, text, values, is_beside_a_layer })
    };
    auto_loaded_files(working_dir, layer_dirs).into_iter().map(read).collect()
}

/// Refuses to choose between directories whose files disagree about a variable that `is_left_to_files`.
///
/// Two files disagree if they give different values, or if they look like alternatives and only one gives a value.
pub(super) fn check_agreement(files: &[VariableFile], is_left_to_files: impl Fn(&str) -> bool) -> Result<()> {
    // Within a directory the last file wins, as in Terraform.
    let mut by_variable: BTreeMap<&str, BTreeMap<Option<&Path>, &VariableFile>> = BTreeMap::new();
    for file in files {
        for name in file.values.keys().filter(|name| is_left_to_files(name)) {
            by_variable.entry(name).or_default().insert(file.name.parent(), file);
        }
    }
    for (name, setters) in by_variable {
        for setter in setters.values() {
            let contradicts = |other: &&&VariableFile| other.values.get(name) != setter.values.get(name);
            let is_silent = |other: &&VariableFile| {
                other.is_alternative_to(setter) && !setters.contains_key(&other.name.parent())
            };
            if let Some(other) =
                setters.values().find(contradicts).copied().or_else(|| files.iter().find(is_silent))
            {
                return Err(disagreement(name, setter, other));
            }
        }
    }
    Ok(())
}

/// The error for two files that disagree about `variable`.
fn disagreement(variable: &str, first: &VariableFile, second: &VariableFile) -> Diagnostic {
    let deeper = if first.name.iter().count() >= second.name.iter().count() { first } else { second };
    let dir = deeper.name.parent().unwrap_or(&deeper.name).display();
    let message =
        format!("{} and {} disagree about `{variable}`", first.name.display(), second.name.display());
    Diagnostic::error(message)
        .note("terrace reads the variable files in and below the working directory, and does not choose among them")
        .hint(format!("work in one directory, as with `terrace -C {dir} layer`, or give `--var {variable}=VALUE`"))
}

/// Puts the files that set a variable of `root_module` where Terraform reads them, after those of the layers.
///
/// Validation needs values only to find modules, so nothing is written unless a module's `source` is computed.
pub(super) fn write_for_validation(files: &[VariableFile], root_module: &RootModule) -> Result<()> {
    let is_computed = |source: &str| source.contains("${");
    let calls = root_module.blocks().filter(|block| block.kind == "module");
    if !calls.filter_map(|call| call.text("source")).any(is_computed) {
        return Ok(());
    }
    for (index, file) in files.iter().enumerate() {
        if root_module.blocks().filter_map(|it| it.name_if("variable")).any(|it| file.values.contains_key(it))
        {
            let is_json = file.name.extension().is_some_and(|extension| extension == "json");
            let name = format!("{GENERATED}_{index:04}.auto.tfvars{}", if is_json { ".json" } else { "" });
            write_file(&root_module.root.join(name), file.text.as_bytes())?;
        }
    }
    Ok(())
}

/// Whether `dir` is, by its last names, the directory of a layer or one above that.
fn leads_to_a_layer(dir: &Path, layer_dirs: &[&str]) -> bool {
    let ways = layer_dirs.iter().flat_map(|layer| Path::new(layer).ancestors());
    ways.filter(|way| way.file_name().is_some()).any(|way| dir.ends_with(way))
}

/// The automatic variable files in and below `working_dir`, weakest first. Hidden directories, other repositories and
/// other root modules are skipped.
fn auto_loaded_files(working_dir: &Path, layer_dirs: &[&str]) -> Vec<PathBuf> {
    const DEEPEST: usize = 4;
    let name = |entry: &DirEntry| entry.file_name().to_string_lossy().into_owned();
    let is_foreign = |dir: &Path| {
        let mut names = fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.file_name());
        !leads_to_a_layer(dir, layer_dirs)
            && names.any(|name| name == ".git" || name.to_str().is_some_and(is_config))
    };
    let order = move |it: &DirEntry| (it.file_type().is_dir(), automatic_file_rank(&name(it)), name(it));
    WalkDir::new(working_dir)
        .max_depth(DEEPEST)
        .sort_by_key(order)
        .into_iter()
        .filter_entry(|it| {
            it.depth() == 0
                || !(it.file_type().is_dir() && (name(it).starts_with('.') || is_foreign(it.path())))
        })
        .flatten()
        .filter(|entry| is_auto_loaded(&name(entry)) && entry.path().is_file())
        .map(DirEntry::into_path)
        .collect()
}

/// The text of a file, and the values in it.
fn read_values(path: &Path, shown: &Path) -> Result<(String, Map<String, Value>)> {
    let name = shown.display().to_string();
    let bytes = fs::read(path).map_err(|cause| Diagnostic::io("read", &name, &cause))?;
    let source = syntax::decode(&name, without_byte_order_mark(&bytes).to_vec()).map_err(|error| {
        let without_snippet = Diagnostic::error(error.to_string());
        match &error.hint {
            Some(hint) => without_snippet.hint(hint),
            None => without_snippet,
        }
    })?;
    let values = if name.ends_with(".json") {
        serde_json::from_str(&source.text).map_err(|cause| json_error(&source, &cause))
    } else {
        syntax::parse_body(&source).map(|body| json_body(&body))
    };
    // The usual snippet could show a secret.
    let values = values.map_err(|error| {
        let position = error.span.as_ref().map_or(name, ToString::to_string);
        Diagnostic::error(format!("{position}: this is not a valid variable file"))
    })?;
    Ok((source.text.to_string(), values))
}

pub(super) fn without_byte_order_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}
