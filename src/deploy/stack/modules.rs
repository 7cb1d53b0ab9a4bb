//! Finds a stack's local modules, and hashes its remote ones, whose code can change while the project's does not.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::runner::StackRunner;
use crate::analysis::terraform::{self, DownloadedModule, InputKind, Module};
use crate::base::hash::sha256_hex;

impl StackRunner<'_> {
    /// The root module and the local modules that it calls, however indirectly.
    pub fn local_modules(&self) -> Vec<Arc<Module>> {
        let reader = &self.tree.analysis.reader;
        let options = terraform::InputOptions {
            is_foreign: Some(&|_| true),
            skip_file_reads: true,
            skip_tests: true,
            invocation: Some(&self.deployment.invocation),
            ..Default::default()
        };
        let inputs = reader.inputs_of(reader.module(self.code_dir()), options).list;
        let mut called: Vec<_> =
            inputs.iter().filter(|it| it.kind == InputKind::Module).map(|it| &it.path).collect();
        called.sort_unstable();
        called.dedup();
        [self.code_dir()].into_iter().chain(called).map(|dir| reader.module(dir)).collect()
    }

    /// Removes the downloaded modules unless all are pinned, so that `init` fetches what a fresh checkout would get.
    pub fn drop_unpinned_modules(&self) {
        let data_dir = self.data_dir();
        let root = self.tree.analysis.reader.module(self.code_dir());
        let has_exact_version = |module: &DownloadedModule| {
            let calls = root.code().blocks_of("module");
            let mut calls = calls.filter(|call| call.labels.first().is_some_and(|it| *it.text == module.key));
            let version = calls.next().and_then(|call| call.body.attribute("version")?.value.as_str());
            version.is_some_and(is_exact_version)
        };
        if !data_dir.downloaded_modules().iter().all(|it| names_a_commit(&it.source) || has_exact_version(it))
        {
            _ = std::fs::remove_dir_all(data_dir.modules_dir());
        }
    }

    /// A hash of the files of each downloaded module, by the path of its call.
    pub fn hash_downloaded_modules(&self) -> BTreeMap<String, String> {
        let dir = self.working_dir();
        let modules = self.data_dir().downloaded_modules();
        let packages = self.data_dir().modules_dir();
        // A module may call or read anything in the package that it came in, which is named after the call.
        let hashed = |module: DownloadedModule| {
            let package = Some(packages.join(&module.key)).filter(|package| package.exists());
            let hash = hash_files(&package.unwrap_or_else(|| dir.join(&module.dir)));
            (module.key, hash)
        };
        modules.into_iter().map(hashed).collect()
    }
}

/// Whether a module's source has a `ref` that is a full commit hash.
fn names_a_commit(source: &str) -> bool {
    let mut parameters = source.split(['?', '&']).skip(1);
    let revision = parameters.find_map(|parameter| parameter.strip_prefix("ref="));
    revision.is_some_and(|revision| revision.len() >= 40 && revision.bytes().all(|it| it.is_ascii_hexdigit()))
}

fn is_exact_version(constraint: &str) -> bool {
    let version = constraint.trim().trim_start_matches('=').trim();
    version.starts_with(|first: char| first.is_ascii_digit() || first == 'v') && !version.contains(',')
}

/// A hash of the names and the contents of all files below `dir`.
fn hash_files(dir: &Path) -> String {
    let walk = walkdir::WalkDir::new(dir).sort_by_file_name().into_iter();
    let mut listing = String::new();
    for entry in walk.filter_entry(|entry| entry.file_name() != ".git").flatten() {
        if !entry.file_type().is_dir() {
            let name = entry.path().strip_prefix(dir).unwrap_or(entry.path());
            let mut content = std::fs::read(entry.path()).unwrap_or_default();
            // Git may write either line end, by the settings of each machine.
            content.retain(|&byte| byte != b'\r');
            listing += &format!("{} {}\n", sha256_hex(content), name.to_string_lossy().replace('\\', "/"));
        }
    }
    sha256_hex(listing)
}

/// A hash of each remote module's configuration in the JSON of a plan. It is for `--remote`, where the files are in a
/// pod.
pub(in crate::deploy) fn hash_modules_in_plan(plan: &str) -> BTreeMap<String, String> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Plan {
        configuration: Value,
    }
    let plan: Plan = serde_json::from_str(plan).unwrap_or_default();
    let mut hashes = BTreeMap::new();
    let mut modules = vec![(String::new(), &plan.configuration["root_module"])];
    while let Some((path, module)) = modules.pop() {
        for (name, call) in module["module_calls"].as_object().into_iter().flatten() {
            if call["source"].as_str().is_some_and(|source| source.starts_with('.')) {
                modules.push((format!("{path}{name}."), &call["module"]));
            } else {
                hashes.insert(format!("{path}{name}"), sha256_hex(call["module"].to_string()));
            }
        }
    }
    hashes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_commit_or_one_version_is_pinned() {
        assert!(names_a_commit(&format!("git::https://host/m.git//sub?depth=1&ref={}", "ab".repeat(20))));
        assert!(
            !names_a_commit("git::https://host/m.git?ref=v1.2.3") && !names_a_commit("git::https://host/m")
        );
        assert!(["1.2.3", "= 1.2.3"].into_iter().all(is_exact_version));
        assert!(!["~> 1.2", ">= 1", "1.2.3, < 2", ""].into_iter().any(is_exact_version));
    }
}
