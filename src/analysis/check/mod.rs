//! Finds the mistakes that `generate` lets through and that would reach a plan.
//!
//! The project is read once, into a [`CheckedProject`], and then every rule looks at that. [`rules`] has a file for
//! each rule, and says how to add one.

mod finding;
mod history;
mod rewrites;
mod rules;
mod settings;

use std::collections::BTreeSet;
use std::sync::Arc;

use rayon::prelude::*;

pub(crate) use finding::{Finding, Rule};
pub(crate) use rewrites::backend_changes;
pub(crate) use rules::RULES;

use self::finding::Find;
use self::history::BaseLookup;
use self::settings::DisabledRules;
use crate::analysis::changes::WorkingTree;
use crate::analysis::deployments::{
    Dependencies, DependencyKind, Deployment, Deployments, EnvMode, StateLocation,
};
use crate::analysis::select::{DeploymentGraph, StateReads};
use crate::analysis::terraform::{Backend, InputKind, InputOptions, InputPath, Module};
use crate::analysis::terragrunt::StackReader;
use crate::base::diagnostic::{Diagnostics, Result, Severity};
use crate::base::path::ProjectPath;
use crate::codegen::generate::vendor;
use crate::codegen::generate::{FilesAfterGenerate, Generation};
use crate::codegen::globals::Globals;
use crate::codegen::project::{Project, Stack};

/// The result of `terrace check`.
#[derive(Default)]
pub(crate) struct CheckReport {
    /// The findings, merged by cause and sorted by rule.
    pub findings: Vec<Finding>,
    /// The rules that could not be applied, each with the reason.
    pub skipped: Vec<(Rule, String)>,
}

/// The project with all that the rules look at, gathered once. Its code is read as it will be after `generate`.
struct CheckedProject<'a> {
    project: &'a Project,
    /// The changes that `generate` would make.
    generation: &'a Generation,
    /// The project's files with those changes applied.
    files: &'a FilesAfterGenerate<'a>,
    globals: Globals<'a>,
    reader: &'a StackReader<'a>,
    deployments: &'a Deployments<'a>,
    /// For each deployment, where its state is.
    state_locations: Vec<StateLocation>,
    dependencies: Dependencies,
    /// The graph of the whole project, unless an `after` or a `before` cannot be read.
    graph: Result<DeploymentGraph<'a, 'a>>,
    /// For each stack, the backends in force.
    backends: Vec<Vec<Backend>>,
    /// For each stack, the modules and links that it uses.
    inputs: Vec<Vec<InputPath>>,
    /// The directories of the modules that `tm_vendor` asks for, each with its source.
    vendored: Vec<(ProjectPath, &'a str)>,
}

/// Applies every rule that is not turned off, and keeps the findings that concern `scope`.
///
/// `generation` is that of the whole project. `requested` names the base, if it is not the usual one.
pub(crate) fn check(
    project: &Project,
    generation: &Generation,
    tree: &WorkingTree,
    requested: Option<&str>,
    scope: &ProjectPath,
) -> Result<CheckReport, Diagnostics> {
    apply_rules(project, generation, Some((tree, requested)), scope)
}

/// The findings that need no base commit.
#[cfg(feature = "lsp")]
pub(crate) fn without_git(project: &Project, generation: &Generation) -> Result<Vec<Finding>, Diagnostics> {
    Ok(apply_rules(project, generation, None, &ProjectPath::root())?.findings)
}

/// Runs the rules that look at the working tree, then those that compare with the base commit. `git` has the working
/// tree and the requested base; without it, the comparisons are skipped.
fn apply_rules(
    project: &Project,
    generation: &Generation,
    git: Option<(&WorkingTree, Option<&str>)>,
    scope: &ProjectPath,
) -> Result<CheckReport, Diagnostics> {
    let disabled = DisabledRules::read(&project.settings.disabled_rules)?;
    let files = generation.overlay(project);
    let reader = StackReader::new(&files);
    let deployments = Deployments::new(project, EnvMode::Unknown)?;
    let find_base = || match git {
        Some((tree, requested)) => history::find(project, tree, requested),
        None => Ok(BaseLookup::None("git is not asked".to_owned())),
    };
    let (checked, history) =
        rayon::join(|| CheckedProject::new(&deployments, generation, &files, &reader), find_base);
    let rules: Vec<_> = RULES.iter().filter(|&&rule| !disabled.is_off(rule)).collect();
    let in_working_tree = |rule: &&Rule| {
        if let Find::InWorkingTree(find) | Find::Both(find, _) = rule.find {
            find(&checked)
        } else {
            Vec::new()
        }
    };
    let mut findings: Vec<_> = rules.par_iter().flat_map_iter(in_working_tree).collect();
    let mut skipped = Vec::new();
    let history = history?;
    for &rule in rules {
        let (Find::SinceBase(find) | Find::Both(_, find)) = rule.find else { continue };
        match &history {
            BaseLookup::Base(base) => match find(&checked, base) {
                Ok(found) => findings.extend(found),
                Err(errors) => skipped.push((rule, format!("the base commit cannot be read: {}", errors[0]))),
            },
            // A pass would claim that the rule was checked.
            BaseLookup::NotFetched(cause) if rule.severity == Severity::Error => {
                let note = format!("without the base commit, `{}` cannot be checked", rule.name);
                let error =
                    cause.clone().note(note).note(format!("`--allow {}` goes on without it", rule.name));
                findings.push(rule.finding("", error));
            }
            BaseLookup::NotFetched(cause) => skipped.push((rule, cause.message.clone())),
            BaseLookup::None(reason) => skipped.push((rule, reason.clone())),
        }
    }
    findings.retain(|finding| !disabled.hides(finding) && concerns(finding, scope));
    Ok(CheckReport { findings: finding::merge(findings), skipped })
}

/// Whether the finding's file or any of its stacks is at or below `scope`.
fn concerns(finding: &Finding, scope: &ProjectPath) -> bool {
    let paths: Vec<_> = finding.diagnostic.stacks.iter().cloned().chain(finding.file()).collect();
    // A finding with no path concerns the whole project.
    paths.is_empty() || paths.iter().any(|path| path.is_within(scope))
}

impl<'a> CheckedProject<'a> {
    fn new(
        deployments: &'a Deployments<'a>,
        generation: &'a Generation,
        files: &'a FilesAfterGenerate,
        reader: &'a StackReader,
    ) -> Self {
        let project = deployments.project;
        let read = |stack: &Stack| {
            let module = reader.module(&stack.dir);
            let inputs = deployments.of(stack).iter().flat_map(|deployment| {
                let invocation = Some(&deployment.invocation);
                let options = InputOptions {
                    is_foreign: Some(&|_| true),
                    skip_file_reads: true,
                    invocation,
                    ..InputOptions::default()
                };
                reader.all_inputs(module.clone(), options).list
            });
            let mut backends = module.backends();
            if module.is_unit && backends.len() < 2 {
                backends = Vec::from_iter(reader.backend(&module, &project.config));
            }
            (backends, inputs.collect())
        };
        let (backends, inputs) = project.stacks().par_iter().map(read).unzip();
        let locate = |it: &Deployment| {
            StateLocation::new(reader, &reader.module(&it.stack.dir), &project.config, &it.invocation)
        };
        let state_locations = deployments.par_iter().map(locate).collect();
        let dependencies = Dependencies::with_reader(deployments, reader);
        let everything = Vec::from_iter(deployments.ids());
        let graph = DeploymentGraph::new(deployments, &everything, &dependencies, StateReads::of(project));
        let sources = generation.vendor_requests.iter();
        let vendored = sources
            .filter_map(|source| Some((vendor::locate(&project.vendor.dir(), source).ok()?, &**source)))
            .collect();
        let globals = Globals::new(project);
        Self {
            project,
            generation,
            files,
            globals,
            reader,
            deployments,
            state_locations,
            dependencies,
            graph,
            backends,
            inputs,
            vendored,
        }
    }

    /// A finding of `rule` for each dependency of these kinds that gives no order.
    fn unordered(&self, rule: Rule, kinds: &[DependencyKind]) -> Vec<Finding> {
        let unordered = self.graph.iter().flat_map(|graph| &graph.unordered);
        unordered
            .filter(|it| kinds.contains(&it.kind))
            .map(|it| rule.finding(&it.problem, it.problem.clone()))
            .collect()
    }

    /// The stack's own module, and each that it calls.
    fn modules(&self, stack: &Stack) -> impl Iterator<Item = Arc<Module>> {
        let called = self.inputs[stack.index]
            .iter()
            .filter(|input| input.kind == InputKind::Module)
            .map(|input| &input.path);
        let dirs: BTreeSet<_> = called.chain([&stack.dir]).cloned().collect();
        dirs.into_iter().map(|dir| self.reader.module(&dir))
    }

    /// The stack's backend, or `None` if it has none, or several.
    fn backend(&self, stack: &Stack) -> Option<&Backend> {
        match &self.backends[stack.index][..] {
            [only] => Some(only),
            _ => None,
        }
    }

    /// Whether `path` is in a module that `tm_vendor` asks for.
    fn is_vendored(&self, path: &ProjectPath) -> bool {
        self.vendored.iter().any(|(dir, _)| path.is_within(dir))
    }
}
