//! Finds the deployments that a set of changed paths reaches, and the reasons why.

use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::configuration::ConfigurationChanges;
use super::input_index::InputIndex;
use super::sparse::SparseTree;
use super::trigger::Triggers;
use super::unknown_paths::UnknownPathCandidates;
use super::{Base, Changed, ChangedPaths, Reason, Watches, WorkingTree, unclaimed};
use crate::analysis::deployments::{Deployment, DeploymentId, Deployments};
use crate::analysis::terragrunt::StackReader;
use crate::analysis::terragrunt::{is_unit, missing_dependencies, unfollowed_stack_files};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::files::{Files, Memo};
use crate::base::path::ProjectPath;
use crate::codegen::globals::Globals;
use crate::codegen::project::Stack;
use crate::language::syntax::Expr;

/// What [`changed`] looks at, and how much it reports.
#[derive(Clone, Copy)]
pub(crate) struct DetectionOptions<'a> {
    /// Whether files that Terraform code reads, as with `file()`, count as inputs.
    pub follows_file_reads: bool,
    /// Whether to find every reason, and not just the first for each stack.
    pub all_reasons: bool,
    /// Where to look for what a sparse checkout leaves out.
    pub fallback: Option<&'a dyn Files>,
    /// The commit that the paths differ from, if they come from git.
    pub base: Option<&'a Base>,
    /// The working tree, if it is to be compared with the hashes in triggers.
    pub tree: Option<&'a WorkingTree>,
    /// Whether the caller selects the removed stacks too, so that they need no warning.
    pub selects_removed: bool,
    /// The words of the command that is to run in each stack. The files that it names are inputs too.
    pub command: &'a [Expr],
}

/// The `candidates` that `paths` change, and warnings about changes that select nothing although they may have to.
///
/// `candidates` must be sorted.
pub(crate) fn changed(
    all: &Deployments,
    candidates: &[DeploymentId],
    paths: &ChangedPaths,
    options: DetectionOptions,
) -> Result<(Changed, Diagnostics), Diagnostics> {
    let project = all.project;
    let sparse = options.fallback.map(|fallback| SparseTree { project, fallback });
    let files = sparse.as_ref().map_or(project.listed_files(), |tree| tree);
    let reader = StackReader::new(files);
    let input_index = InputIndex::new(all, files, &reader, paths, options.follows_file_reads)?;
    let mut unclaimed_files = match options.base {
        Some(_) => unclaimed::terraform_files_outside_stacks(project, paths, &input_index),
        None => FxHashSet::default(),
    };
    let mut triggers = Triggers::read(project, paths)?;
    if let Some(tree) = options.tree {
        triggers.compare_with_stacks(all, tree)?;
    }
    let detector = Detector {
        all,
        files,
        paths,
        options,
        most_reasons: if options.all_reasons || !unclaimed_files.is_empty() { usize::MAX } else { 1 },
        triggers,
        differences: options
            .base
            .map(|base| ConfigurationChanges::new(all, base, options.selects_removed))
            .unwrap_or_default(),
        candidates: UnknownPathCandidates::new(project, paths, &input_index),
        globals: names_files(options.command).then(|| Globals::new(project)),
        input_index,
        watches: Watches::default(),
        changed_later: Memo::default(),
    };
    let found =
        candidates.par_iter().map(|&index| detector.examine(&all[index])).collect::<Result<Vec<_>>>()?;
    let mut changed = Changed::new();
    let mut warnings = Diagnostics::default();
    for (&index, Findings { mut reasons, hidden, warnings: own }) in candidates.iter().zip(found) {
        for file in reasons.iter().chain(&hidden).filter_map(Reason::file) {
            unclaimed_files.remove(file);
        }
        warnings.extend(own.in_stack(&all[index].stack.dir));
        if !options.all_reasons {
            reasons.truncate(1);
        }
        if !reasons.is_empty() {
            changed.push((index, reasons));
        }
    }
    if !unclaimed_files.is_empty() {
        // A file is claimed too if a deployment reads it that is no candidate.
        let others = all.par_iter().filter(|deployment| candidates.binary_search(&deployment.id).is_err());
        let reasons: Vec<_> =
            others.flat_map_iter(|other| detector.input_index.of(other, &[], usize::MAX).0).collect();
        for file in reasons.iter().filter_map(Reason::file) {
            unclaimed_files.remove(file);
        }
        unclaimed_files.retain(|file| !detector.differences.removed.iter().any(|dir| file.is_within(dir)));
        warnings.extend(unclaimed::warning(project, unclaimed_files, !changed.is_empty()));
    }
    if !project.config.ignores_terragrunt && !paths.is_empty() {
        let dirs = candidates.iter().map(|&index| project.directory_of(all[index].stack));
        let mut units: Vec<_> =
            dirs.filter(|dir| is_unit(dir)).map(|dir| detector.input_index.reader.unit(&dir.path)).collect();
        units.dedup_by(|a, b| a.dir == b.dir);
        warnings.extend(missing_dependencies(&units));
        warnings.extend(unfollowed_stack_files(project, &ProjectPath::root()));
    }
    warnings.extend(detector.differences.warnings);
    Ok((changed, warnings))
}

/// Whether `command` may name a file with `-var-file` or `-backend-config`.
fn names_files(command: &[Expr]) -> bool {
    command
        .iter()
        .any(|word| ["var-file", "backend-config"].iter().any(|flag| word.span.text().contains(flag)))
}

/// All that is needed to examine one deployment, shared by the threads that do so.
struct Detector<'a> {
    all: &'a Deployments<'a>,
    files: &'a dyn Files,
    paths: &'a ChangedPaths,
    options: DetectionOptions<'a>,
    /// How many reasons to look for in each deployment.
    most_reasons: usize,
    triggers: Triggers,
    differences: ConfigurationChanges,
    input_index: InputIndex<'a>,
    candidates: UnknownPathCandidates<'a>,
    /// The globals that the command's words are evaluated with. They are set only if it names files.
    globals: Option<Globals<'a>>,
    watches: Watches,
    /// For each `--ignore-change` trigger, the paths that have changed since its commit.
    changed_later: Memo<ProjectPath, Result<Option<Arc<ChangedPaths>>>>,
}

/// The result of examining one deployment.
#[derive(Default)]
struct Findings {
    reasons: Vec<Reason>,
    /// The reasons that an `--ignore-change` trigger hides.
    hidden: Vec<Reason>,
    warnings: Diagnostics,
}

impl Detector<'_> {
    /// Collects the reasons why `deployment` has changed, and then takes out those that its triggers hide.
    ///
    /// They come in this order: own files, triggers, other inputs, configuration, and paths that only a run knows.
    fn examine(&self, deployment: &Deployment) -> Result<Findings> {
        let stack = deployment.stack;
        let mut warnings = self.unmatched_watches(stack);
        if self.paths.is_empty() {
            return Ok(Findings { warnings, ..Findings::default() });
        }
        let ignoring = self.triggers.ignoring(stack);
        let most_reasons = if ignoring.is_empty() { self.most_reasons } else { usize::MAX };
        let mut invocation = deployment.with_script_files();
        if let Some(globals) = &self.globals {
            let files = deployment.files_named_by(self.options.command, globals);
            invocation.arguments.extend(files.into_iter().map(|(argument, span)| (argument, Some(span))));
        }
        let (mut reasons, inputs) = self.input_index.with_inputs(
            deployment,
            &invocation,
            self.differences.former_watch(stack),
            most_reasons,
        );
        let own = reasons.partition_point(|reason| matches!(reason, Reason::OwnFile(_)));
        reasons.splice(own..own, self.triggers.marking(stack).cloned().map(Reason::Trigger));
        reasons.extend(self.differences.of(deployment).iter().cloned());
        // With no base to compare a unit's definition with, any edit to its stack files counts.
        if let Some(unit) =
            stack.generated.as_ref().filter(|_| self.options.base.is_none() || self.differences.has_failed)
        {
            let edited = unit.stack_files.iter().filter_map(|file| self.paths.get(file.as_str()));
            reasons.extend(edited.cloned().map(Reason::OwnFile));
        }
        // A path that only a run knows is guessed at, unless a `watch` says what it is.
        if stack.watch.is_empty() && deployment.watch.is_empty() && reasons.len() < most_reasons {
            let mut known: FxHashSet<_> = reasons.iter().filter_map(Reason::file).cloned().collect();
            let guesses = inputs.unknown_paths.iter().flat_map(|unknown| self.candidates.reasons(unknown));
            let guesses = guesses.filter(|guess| guess.file().is_some_and(|file| known.insert(file.clone())));
            reasons.extend(guesses.take(most_reasons));
        }
        if ignoring.is_empty() {
            warnings.extend(inputs.warnings);
            return Ok(Findings { reasons, hidden: Vec::new(), warnings });
        }
        let (mut reasons, mut hidden) = self.split_off_hidden(reasons, ignoring)?;
        if reasons.is_empty() && self.triggers.are_outdated(stack) {
            reasons.append(&mut hidden);
        }
        if let Some(file) = reasons.first().and_then(Reason::file) {
            let warning = Diagnostic::warning(format!(
                "{file} changed after the `--ignore-change` trigger, so the stack is selected"
            ));
            warnings
                .push(warning.hint("to hide that change too, run `terrace trigger --ignore-change` again"));
        }
        Ok(Findings { reasons, hidden, warnings })
    }

    /// Splits `reasons` into those that still count and those that `triggers` hide.
    ///
    /// A trigger hides what changed up to its own commit. Whoever wrote it could not know of the rest.
    fn split_off_hidden(
        &self,
        reasons: Vec<Reason>,
        triggers: &[ProjectPath],
    ) -> Result<(Vec<Reason>, Vec<Reason>)> {
        let Some(base) = self.options.base else { return Ok((Vec::new(), reasons)) };
        let after = |trigger: &ProjectPath| {
            self.changed_later.get(trigger.clone(), || Ok(base.changed_after(trigger)?.map(Into::into)))
        };
        let changed_later = triggers.iter().map(after).collect::<Result<Vec<_>>>()?;
        let is_later = |reason: &Reason| {
            let is_in = |paths: &ChangedPaths| match reason {
                Reason::Setting { .. } | Reason::NewDeployment | Reason::Generated(_) => {
                    paths.iter().any(|path| self.all.project.is_configuration(path))
                }
                _ => reason.file().is_some_and(|file| paths.get(file.as_str()).is_some()),
            };
            changed_later.iter().all(|paths| paths.as_deref().is_some_and(is_in))
        };
        Ok(reasons.into_iter().partition(is_later))
    }

    /// A warning for each `watch` entry of `stack` that matches no file, unless this change deletes that file.
    fn unmatched_watches(&self, stack: &Stack) -> Diagnostics {
        let unmatched = stack.watch.iter().filter(|entry| {
            !self.watches.matches_a_file(self.files, stack, entry)
                && self.paths.get(stack.dir.resolve_clamped(&entry.text).as_str()).is_none()
        });
        unmatched
            .map(|entry| {
                Diagnostic::warning(format!("{:?} in `watch` matches nothing", entry.text)).at(&entry.span)
            })
            .collect()
    }
}
