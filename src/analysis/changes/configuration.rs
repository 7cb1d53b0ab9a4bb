//! Finds what a change of configuration does that git does not show: other settings, other generated code, removed
//! stacks.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{Base, Reason, RemovalKind, generated, predecessors, removals};
use crate::analysis::deployments::{Deployment, DeploymentId, DeploymentSettings, Deployments, EnvMode};
use crate::analysis::terraform::is_terraform_file;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Span, listing};
use crate::base::path::ProjectPath;
use crate::codegen::generate::{Abandoned, Generation};
use crate::codegen::globals::Globals;
use crate::codegen::project::{Project, Reference, Stack};

/// The differences between the configuration of the base and that of the working tree.
///
/// It is empty, and the base is never loaded, unless a file has changed that the configuration reads.
#[derive(Default)]
pub(super) struct ConfigurationChanges {
    /// Why each deployment counts as changed.
    reasons: FxHashMap<DeploymentId, Vec<Reason>>,
    /// By the index of a stack, the `watch` entries that it had in the base and whose files have been deleted.
    former_watch: FxHashMap<usize, Vec<Reference>>,
    /// The directories of the stacks that are gone.
    pub removed: Vec<ProjectPath>,
    /// Whether the base could not be read, so that nothing has been compared.
    pub has_failed: bool,
    pub warnings: Diagnostics,
}

impl ConfigurationChanges {
    /// Compares `all` with the base. Removed stacks get a warning, unless the caller `selects_removed` ones.
    pub fn new(all: &Deployments, base: &Base, selects_removed: bool) -> Self {
        let project = all.project;
        let mut differences = Self::default();
        let is_direct = base.paths.iter().any(|path| project.is_configuration(path));
        let data: Vec<_> = base.paths.iter().filter(|path| !is_terraform_file(path.name())).collect();
        let mentions = |words: &[&str]| !data.is_empty() && project.mentions(words);
        let merges = mentions(&["tm_merge_config"]) && data.iter().any(|path| !path.name().ends_with(".md"));
        let is_asked_for = || data.iter().any(|path| project.has_asked_for(path));
        if !is_direct && !merges && !is_asked_for() && !mentions(&["tm_file", "tm_templatefile"]) {
            return differences;
        }
        // Only once these are evaluated is it known which files the configuration reads.
        let generation = Generation::new(project, &ProjectPath::root());
        let globals = Globals::new(project);
        let settings: Vec<_> = all.par_iter().map(|deployment| deployment.settings(&globals)).collect();
        if !is_direct && !merges && !is_asked_for() {
            return differences;
        }
        differences.warnings.extend(stale_code(&generation));
        match base.project(project).and_then(|before| Deployments::new(before, EnvMode::Unknown)) {
            Ok(before) => {
                differences.compare(all, &settings, &before, base);
                differences.warnings.extend(abandoned(project, before.project));
                differences.note_removed(all, &before, base, selects_removed);
            }
            Err(errors) => {
                differences.has_failed = true;
                for (id, own) in all.ids().zip(&settings) {
                    differences.reasons.insert(id, changed_settings(&DeploymentSettings::new(), own));
                }
                let warning = Diagnostic::warning(
                    "the base cannot be read, so every setting counts as changed, and removed stacks are not seen",
                );
                differences.warnings.push(warning.note(errors[0].to_string()));
            }
        }
        differences.add_to_stacks(all, generated::stale(project, &generation));
        differences
    }

    /// Gives each reason to all deployments of its stack.
    fn add_to_stacks(&mut self, all: &Deployments, reasons: Vec<(&Stack, Reason)>) {
        for (stack, reason) in reasons {
            for deployment in all.of(stack) {
                self.reasons.entry(deployment.id).or_default().push(reason.clone());
            }
        }
    }

    /// The reasons why the configuration changes `deployment`.
    pub fn of(&self, deployment: &Deployment) -> &[Reason] {
        self.reasons.get(&deployment.id).map_or(&[], Vec::as_slice)
    }

    /// The `watch` entries that `stack` had in the base, and whose files have been deleted.
    pub fn former_watch(&self, stack: &Stack) -> &[Reference] {
        self.former_watch.get(&stack.index).map_or(&[], Vec::as_slice)
    }

    /// Compares each deployment, whose settings are in `settings`, with the one that it was in `before`.
    fn compare(
        &mut self,
        all: &Deployments,
        settings: &[DeploymentSettings],
        before: &Deployments,
        base: &Base,
    ) {
        let predecessors = predecessors(all.project, before.project);
        let globals = Globals::new(before.project);
        let reasons = |deployment: &Deployment| {
            let Some(was) = predecessors[deployment.stack.index] else {
                // A new unit of a stack file has no file of its own that could have changed.
                let added = || changed_settings(&DeploymentSettings::new(), &settings[deployment.id]);
                return deployment.stack.generated.as_ref().map(|_| (deployment.id, added()));
            };
            let was = before.of(was);
            // Being put in a wave changes nothing for a stack.
            let only = was.first().filter(|_| was.len() == 1 && all.of(deployment.stack).len() == 1);
            let reasons = match was.iter().find(|old| old.name() == deployment.name()).or(only) {
                Some(old) => changed_settings(&old.settings(&globals), &settings[deployment.id]),
                None => vec![Reason::NewDeployment],
            };
            Some((deployment.id, reasons))
        };
        self.reasons = all.par_iter().filter_map(reasons).collect();
        self.add_to_stacks(all, generated::ignored_but_changed(all.project, before.project, &predecessors));
        for (stack, was) in all.project.stacks().iter().zip(predecessors) {
            let Some(was) = was.filter(|was| was.dir == stack.dir) else { continue };
            let is_deleted = |entry: &&Reference| {
                let path = was.dir.resolve_clamped(&entry.text);
                base.paths.get(path.as_str()).is_some() && all.project.files().kind(&path).is_err()
            };
            let entries = was.watch.iter().chain(before.of(was).iter().flat_map(|old| &old.watch));
            self.former_watch.insert(stack.index, entries.filter(is_deleted).cloned().collect());
        }
    }

    /// Notes the stacks that are gone, and warns that their resources remain, unless the removal `is_selected`.
    fn note_removed(&mut self, all: &Deployments, before: &Deployments, base: &Base, is_selected: bool) {
        let mut removals = removals(before, all, None, &base.paths, &|_, _| false);
        let stacks = removals.iter().filter(|removal| removal.is_whole_stack);
        self.removed = stacks.map(|removal| before[removal.deployment].stack.dir.clone()).collect();
        removals.retain(|removal| !matches!(removal.kind, RemovalKind::Moved { .. }));
        let names: Vec<_> = removals.iter().map(|removal| &before[removal.deployment]).collect();
        let warning = match &names[..] {
            _ if is_selected => return,
            [] => return,
            [name] => Diagnostic::warning(format!("{name} is removed, but its resources are still running")),
            _ => Diagnostic::warning(format!(
                "{} stacks are removed, but their resources are still running",
                names.len()
            ))
            .note(listing(&names)),
        };
        self.warnings.push(warning.hint("`--changed --deleted` selects what is removed"));
    }
}

/// A reason for each setting that is new, has another value, or is gone.
fn changed_settings(old: &DeploymentSettings, new: &DeploymentSettings) -> Vec<Reason> {
    let gone = old.iter().filter(|(name, _)| !new.contains_key(*name));
    let set = new.iter().filter(|(name, (value, _))| old.get(*name).is_none_or(|(was, _)| was != value));
    let reason = |(name, (_, span)): (&String, &(String, Span))| Reason::Setting {
        name: name.clone(),
        file: span.file(),
    };
    set.chain(gone).map(reason).collect()
}

/// A warning for each stack that is still there, but has lost its bundle since the base.
fn abandoned(now: &Project, before: &Project) -> Vec<Diagnostic> {
    let stacks = before.bundles.made().filter_map(|(dir, _)| now.stack_at(dir.as_str()));
    stacks.filter(|stack| Abandoned::may_be(now, stack)).map(|stack| Abandoned::warning(now, stack)).collect()
}

/// A warning that names the directories in which `generate` has something to do, if there are any.
fn stale_code(generation: &Generation) -> Option<Diagnostic> {
    let dirs: Vec<_> = generation.directories.iter().map(|directory| &directory.dir).collect();
    if dirs.is_empty() {
        return None;
    }
    let warning = Diagnostic::warning("configuration has changed, but generated code is stale");
    Some(warning.note(listing(&dirs)).hint("run `terrace generate` and commit the result"))
}
