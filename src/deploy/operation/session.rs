//! Holds what all stacks of one `plan` or `apply` share, and makes the checks that come before either.

use std::collections::BTreeSet;

use parking_lot::Mutex;

use super::arguments::PlanArguments;
use super::providers::ProviderStore;
use super::relaying::{DiskCache, Relaying};
use super::targets::DeployTarget;
use crate::analysis::changes::{Analysis, is_by_product};
use crate::analysis::select::Selector;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::files::{Memo, Scratch};
use crate::base::git::{Commit, Repository};
use crate::base::path::ProjectPath;
use crate::codegen::project::Project;
use crate::deploy::run::{Safeguard, Safeguards};
use crate::deploy::secrets::RunSecrets;
use crate::deploy::stack::runner::StackRunner;
use crate::deploy::{Host, Options};

/// What all stacks of one `plan` or `apply` share.
pub(in crate::deploy) struct Session<'a> {
    /// The project in the working tree.
    pub project: &'a Project,
    pub options: &'a Options,
    pub host: &'a dyn Host,
    pub arguments: PlanArguments,
    /// The commit that is checked out.
    pub head: Commit,
    pub secrets: RunSecrets,
    pub providers: ProviderStore,
    pub relaying: Relaying,
    /// The deployments whose pods went on without the relay, each with the reason.
    pub remote_fallbacks: Mutex<BTreeSet<String>>,
    /// A private directory for plan files, which hold secrets, and for the copies that previews are planned in.
    pub scratch: Scratch,
}

/// Whether the working tree may differ from the commit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::deploy) enum UncommittedEdits {
    /// Edits are allowed, since nothing can be applied from this run.
    Allowed,
    /// The safeguards against untracked and uncommitted files apply.
    Guarded,
}

impl<'a> Session<'a> {
    pub fn new(
        project: &'a Project,
        selector: &Selector,
        options: &'a Options,
        host: &'a dyn Host,
        arguments: &[String],
        disk_cache: DiskCache,
    ) -> Result<Self> {
        let head =
            selector.tree.root.is_git.then(|| Repository::open(project.root()).resolve("HEAD")).flatten();
        let head = head.ok_or_else(|| {
            Diagnostic::error("a review is of a commit, so this needs a git repository that has one")
                .hint("commit the project's files first")
        })?;
        let relaying = Relaying::new(options, disk_cache);
        Ok(Self {
            project,
            options,
            host,
            arguments: PlanArguments::new(arguments)?,
            head,
            secrets: RunSecrets::default(),
            providers: ProviderStore::new(project.root(), relaying.checksum()),
            relaying,
            remote_fallbacks: Mutex::default(),
            scratch: Scratch::new()
                .map_err(|cause| Diagnostic::io("create", "a directory for plans", &cause))?,
        })
    }

    /// Shows diagnostics to the user, with the known secrets masked.
    pub fn report(&self, diagnostics: impl Into<Diagnostics>) {
        self.host.report(self.secrets.mask(diagnostics));
    }

    /// The project's safeguards, without those that the user has switched off.
    pub fn safeguards(&self) -> Result<Safeguards<'a>> {
        let keywords: Vec<&str> = self.options.disabled_safeguards.iter().map(String::as_str).collect();
        Safeguards::new(self.project, &keywords)
    }

    /// Finds what would keep Terraform from starting in any of `targets`, such as a missing program, before the first
    /// starts. `also` is a further check for each target.
    pub fn check_targets(
        &self,
        targets: &[&DeployTarget],
        also: &(dyn Fn(&StackRunner) -> Result<()> + Sync),
    ) -> Result<(), Diagnostics> {
        for tree in targets.iter().map(|target| std::ptr::from_ref(target.tree)).collect::<BTreeSet<_>>() {
            let own: Vec<&&DeployTarget> =
                targets.iter().filter(|target| std::ptr::eq(target.tree, tree)).collect();
            let deployments: Vec<_> = own.iter().map(|target| target.deployment.clone()).collect();
            own[0].tree.executor.prepare(&deployments)?;
        }
        // Looking for a program takes time, and most stacks have the same one.
        let checked = Memo::default();
        let check = |target: &&DeployTarget| {
            let runner = StackRunner::new(self, target.tree, target.deployment.id)?;
            also(&runner)?;
            if !runner.has_code() {
                return Ok(());
            }
            checked.get((runner.command().to_owned(), runner.variable("PATH")), || runner.check())
        };
        let errors: Vec<Diagnostics> = targets.iter().filter_map(|target| check(target).err()).collect();
        errors.into_iter().flatten().collect::<Diagnostics>().merged().or_ok(())
    }

    /// Checks the safeguards that need no remote, and returns the files that differ from the commit.
    pub fn check_working_tree(
        &self,
        analysis: &Analysis,
        selector: &Selector,
        edits: UncommittedEdits,
    ) -> Result<Vec<ProjectPath>, Diagnostics> {
        let safeguards = self.safeguards()?;
        if safeguards.is_on(Safeguard::OutdatedCode) {
            let generation = &analysis.rendering.generation;
            // Only a project that has something wrong is rendered again, to tell whether that concerns this run.
            if generation.changes().next().is_some() || !generation.errors().is_empty() {
                safeguards.check_generated_code(&selector.criteria.dir)?;
            }
        }
        let status = selector.tree.status()?;
        let is_in_review =
            |file: &ProjectPath| selector.criteria.left_out.iter().any(|dir| file.is_within(dir));
        let untracked: Vec<_> = status
            .untracked
            .iter()
            .filter(|it| !is_by_product(it) && !is_in_review(it) && !self.project.stack_files.generates(it))
            .collect();
        let uncommitted: Vec<_> = status
            .uncommitted
            .iter()
            .filter(|file| !is_by_product(file) && !self.project.stack_files.generates(file))
            .collect();
        if edits == UncommittedEdits::Guarded {
            safeguards.check_files(&untracked, &uncommitted)?;
        }
        Ok(uncommitted.into_iter().chain(untracked).cloned().collect())
    }
}
