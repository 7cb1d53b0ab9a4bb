//! Finds the local modules and files that a layer's Terraform files read, so that they are published with it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::sources::{Checkout, files_below, without_ignored};
use super::variable_files::VariableFile;
use crate::analysis::terraform::{Argument, InputKind, InputOptions, InputPath, Invocation, ModuleReader};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::files::Disk;
use crate::base::path::ProjectPath;

/// The files that `configs`, which are in `dir`, read directly or through modules.
pub(super) fn of(dir: &Path, configs: &[PathBuf], checkout: &Checkout) -> Result<BTreeSet<PathBuf>> {
    // Outside a repository nothing marks how far up a layer may reach.
    let root =
        dir.ancestors().find(|dir| dir.join(".git").exists()).or(dir.ancestors().last()).unwrap_or(dir);
    let module = ProjectPath::from_host(root, dir)
        .ok_or_else(|| Diagnostic::error(format!("the name of {} is not UTF-8", dir.display())))?;
    let is_listed = |name: &str| configs.contains(&dir.join(name));
    let options =
        InputOptions { root_files: Some(&is_listed), is_foreign: Some(&|_| true), ..InputOptions::default() };
    let disk = Disk::new(root);
    let reader = ModuleReader::new(&disk);
    let mut inputs = reader.inputs(&module, options);
    if !checkout.variable_files.is_empty() {
        let invocation = invocation_with_values(checkout.variable_files);
        let with_values = reader.inputs(&module, InputOptions { invocation: Some(&invocation), ..options });
        inputs.list.extend(modules_among(with_values.list));
    }
    for warning in inputs.warnings.merged() {
        (checkout.warn)(reworded(warning));
    }

    let mut files = BTreeSet::new();
    let mut links = BTreeSet::new();
    for input in inputs.list {
        let path = input.path.to_host(root);
        match input.kind {
            InputKind::Link if input.span.is_some() => _ = links.insert(path),
            // Links inside a directory are followed when it is listed.
            InputKind::Link | InputKind::LinkTarget => {}
            _ => {
                let mut found = files_below(&path, if input.is_shallow() { 1 } else { usize::MAX })?;
                // What code reads in a module's directory is an input of its own.
                if input.kind == InputKind::Module {
                    found = without_ignored(&path, found);
                }
                let is_read =
                    |file: &PathBuf| ProjectPath::from_host(root, file).is_some_and(|it| input.covers(&it));
                files.extend(found.into_iter().filter(is_read));
            }
        }
    }
    for link in links {
        files.extend(seen_through(&link, &files)?);
    }
    Ok(files)
}

/// An invocation that gives each variable the string, if any, that `files` set it to.
fn invocation_with_values(files: &[VariableFile]) -> Invocation {
    let mut invocation = Invocation::default();
    for (name, value) in files.iter().flat_map(|file| &file.values) {
        if let Some(text) = value.as_str() {
            invocation.arguments.push((Argument::Variable(name.clone(), text.into()), None));
        }
    }
    invocation
}

/// The `inputs` that are modules or lie in one. Any other file that a user's own variable names may be private.
fn modules_among(mut inputs: Vec<InputPath>) -> Vec<InputPath> {
    let modules = inputs.iter().filter(|input| input.kind == InputKind::Module);
    let modules: Vec<ProjectPath> = modules.map(|input| input.path.clone()).collect();
    inputs.retain(|input| modules.iter().any(|module| input.path.is_within(module)));
    inputs
}

/// The paths through `link` of those `files` that lie behind it, or else of all files behind it. A definition holds no
/// links, so such a file is copied to where the code looks for it.
fn seen_through(link: &Path, files: &BTreeSet<PathBuf>) -> Result<Vec<PathBuf>> {
    let Ok(target) = link.canonicalize() else { return Ok(Vec::new()) };
    let behind = files.iter().filter_map(|file| file.strip_prefix(&target).ok());
    let copies: Vec<_> = behind.map(|rest| link.iter().chain(rest).collect()).collect();
    if copies.is_empty() { files_below(link, usize::MAX) } else { Ok(copies) }
}

/// A warning of the module reader, with advice for layers in place of its advice for stacks.
fn reworded(warning: Diagnostic) -> Diagnostic {
    match &warning.span {
        Some(span) if warning.hint.is_some() => {
            Diagnostic::warning("this path is not known before a run, so its file may not come along")
                .at(span)
                .hint("list the file in the layer's `files`")
        }
        _ => warning,
    }
}
