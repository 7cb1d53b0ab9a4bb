//! Mistakes that `generate` lets through and that would reach a plan. Each rule has a file in `rules`.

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
use self::history::History;
use self::settings::Disabled;
use crate::analysis::changes::WorkingTree;
use crate::analysis::deployments::{
    Dependencies, DependencyKind, Deployment, Deployments, EnvMode, StateLocation,
};
use crate::analysis::select::{DeploymentGraph, StateReads};
use crate::analysis::terraform::{Backend, Input, InputKind, Module, Options};
use crate::analysis::terragrunt::Reader;
use crate::base::diagnostic::{Diagnostics, Result, Severity};
use crate::base::path::ProjectPath;
use crate::codegen::generate::vendor::locate;
use crate::codegen::generate::{Plan, Planned};
use crate::codegen::globals::Globals;
use crate::codegen::project::{Project, Stack};

#[derive(Default)]
pub(crate) struct Report {
    /// Sorted by rule.
    pub findings: Vec<Finding>,
    /// The rules that could not be applied, each with the reason.
    pub skipped: Vec<(Rule, String)>,
}

/// What the rules look at, gathered once. Code is judged as it will be after `generate`.
struct Subject<'a> {
    project: &'a Project,
    plan: &'a Plan,
    files: &'a Planned<'a>,
    globals: Globals<'a>,
    reader: &'a Reader<'a>,
    deployments: &'a Deployments<'a>,
    /// For each deployment, where its state is.
    state_locations: Vec<StateLocation>,
    dependencies: Dependencies,
    /// The graph of the whole project, unless an `after` or a `before` cannot be read.
    graph: Result<DeploymentGraph<'a, 'a>>,
    /// For each stack, the backends in force.
    backends: Vec<Vec<Backend>>,
    /// For each stack, the modules and links that it uses.
    inputs: Vec<Vec<Input>>,
    /// The directories of the modules that `tm_vendor` asks for, each with its source.
    vendored: Vec<(ProjectPath, &'a str)>,
}

/// Applies every rule that is not turned off, and keeps the findings that concern `scope`.
///
/// `plan` is that of the whole project. `requested` names the base, if it is not the usual one.
pub(crate) fn check(
    project: &Project,
    plan: &Plan,
    tree: &WorkingTree,
    requested: Option<&str>,
    scope: &ProjectPath,
) -> Result<Report, Diagnostics> {
    apply_rules(project, plan, Some((tree, requested)), scope)
}

/// The findings that need no base commit.
#[cfg(feature = "lsp")]
pub(crate) fn without_git(project: &Project, plan: &Plan) -> Result<Vec<Finding>, Diagnostics> {
    Ok(apply_rules(project, plan, None, &ProjectPath::root())?.findings)
}

fn apply_rules(
    project: &Project,
    plan: &Plan,
    git: Option<(&WorkingTree, Option<&str>)>,
    scope: &ProjectPath,
) -> Result<Report, Diagnostics> {
    let disabled = Disabled::read(&project.settings.disabled_rules)?;
    let files = plan.overlay(project);
    let reader = Reader::new(&files);
    let deployments = Deployments::new(project, EnvMode::Unknown)?;
    let subject = Subject::new(&deployments, plan, &files, &reader);
    let rules: Vec<_> = RULES.iter().filter(|&&rule| !disabled.is_off(rule)).collect();
    let now = |rule: &&Rule| {
        if let Find::Now(find) | Find::Both(find, _) = rule.find { find(&subject) } else { Vec::new() }
    };
    let (mut findings, mut skipped): (Vec<_>, _) =
        (rules.par_iter().flat_map_iter(now).collect(), Vec::new());
    let history = match git {
        Some((tree, requested)) => history::find(project, tree, requested)?,
        None => History::None("git is not asked".to_owned()),
    };
    for &rule in rules {
        let (Find::SinceBase(find) | Find::Both(_, find)) = rule.find else { continue };
        match &history {
            History::Base(base) => match find(&subject, base) {
                Ok(found) => findings.extend(found),
                Err(errors) => skipped.push((rule, format!("the base commit cannot be read: {}", errors[0]))),
            },
            // To pass would say that this rule has looked.
            History::NotFetched(cause) if rule.severity == Severity::Error => {
                let note = format!("without the base commit, `{}` cannot be checked", rule.name);
                let error =
                    cause.clone().note(note).note(format!("`--allow {}` goes on without it", rule.name));
                findings.push(rule.finding("", error));
            }
            History::NotFetched(cause) => skipped.push((rule, cause.message.clone())),
            History::None(reason) => skipped.push((rule, reason.clone())),
        }
    }
    findings.retain(|finding| !disabled.hides(finding) && concerns(finding, scope));
    Ok(Report { findings: finding::merge(findings), skipped })
}

fn concerns(finding: &Finding, scope: &ProjectPath) -> bool {
    let places: Vec<_> = finding.diagnostic.stacks.iter().cloned().chain(finding.file()).collect();
    // A finding with no place concerns the whole project.
    places.is_empty() || places.iter().any(|path| path.is_within(scope))
}

impl<'a> Subject<'a> {
    fn new(deployments: &'a Deployments<'a>, plan: &'a Plan, files: &'a Planned, reader: &'a Reader) -> Self {
        let project = deployments.project;
        let read = |stack: &Stack| {
            let (module, own) = (reader.module(&stack.dir), deployments.of(stack));
            let inputs = own.iter().flat_map(|deployment| {
                let invocation = Some(&deployment.invocation);
                let options = Options {
                    is_foreign: Some(&|_| true),
                    skip_file_reads: true,
                    invocation,
                    ..Options::default()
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
        let place = |it: &Deployment| {
            StateLocation::new(reader, &reader.module(&it.stack.dir), &project.config, &it.invocation)
        };
        let state_locations = deployments.par_iter().map(place).collect();
        let dependencies = Dependencies::with_reader(deployments, reader);
        let everything = Vec::from_iter(deployments.ids());
        let graph = DeploymentGraph::new(deployments, &everything, &dependencies, StateReads::of(project));
        let sources = plan.vendor_requests.iter();
        let vendored = sources
            .filter_map(|source| Some((locate(&project.vendor.dir(), source).ok()?, &**source)))
            .collect();
        let globals = Globals::new(project);
        Self {
            project,
            plan,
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

    /// `None` if the stack has no backend, or several.
    fn backend(&self, stack: &Stack) -> Option<&Backend> {
        match &self.backends[stack.index][..] {
            [only] => Some(only),
            _ => None,
        }
    }

    fn is_vendored(&self, path: &ProjectPath) -> bool {
        self.vendored.iter().any(|(dir, _)| path.is_within(dir))
    }
}
