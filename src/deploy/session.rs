//! What all stacks of one `plan` or `apply` share, and the checks that come before either.

use std::collections::BTreeSet;

use super::arguments::Arguments;
use super::providers::ProviderStore;
use super::relaying::{DiskCache, Relaying};
use super::runner::Runner;
use super::secrets::RunSecrets;
use super::targets::Target;
use super::{Host, Options};
use crate::analysis::changes::{Analysis, is_by_product};
use crate::analysis::select::Selector;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::files::{Memo, Scratch};
use crate::base::git::{Commit, Repository};
use crate::base::path::ProjectPath;
use crate::codegen::project::Project;
use crate::deploy::run::{Safeguard, Safeguards};

pub(super) struct Session<'a> {
    /// The project in the working tree.
    pub project: &'a Project,
    pub options: &'a Options,
    pub host: &'a dyn Host,
    pub arguments: Arguments,
    /// The commit that is checked out.
    pub head: Commit,
    pub secrets: RunSecrets,
    pub providers: ProviderStore,
    pub relaying: Relaying,
    /// For plan files, which hold secrets, and for the copies that previews are planned in.
    pub scratch: Scratch,
}

/// Whether the working tree may differ from the commit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Edits {
    /// Nothing can be applied from this run.
    Allowed,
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
            arguments: Arguments::new(arguments)?,
            head,
            secrets: RunSecrets::default(),
            providers: ProviderStore::new(project.root(), relaying.checksum()),
            relaying,
            scratch: Scratch::new()
                .map_err(|cause| Diagnostic::io("create", "a directory for plans", &cause))?,
        })
    }

    pub fn report(&self, diagnostics: impl Into<Diagnostics>) {
        self.host.report(self.secrets.mask(diagnostics));
    }

    pub fn safeguards(&self) -> Result<Safeguards<'a>> {
        let keywords: Vec<&str> = self.options.disabled_safeguards.iter().map(String::as_str).collect();
        Safeguards::new(self.project, &keywords)
    }

    /// Finds what would fail in the environment of any of `targets`, before the first starts.
    pub fn check_targets(
        &self,
        targets: &[&Target],
        also: &(dyn Fn(&Runner) -> Result<()> + Sync),
    ) -> Result<(), Diagnostics> {
        for site in targets.iter().map(|target| std::ptr::from_ref(target.site)).collect::<BTreeSet<_>>() {
            let own: Vec<&&Target> =
                targets.iter().filter(|target| std::ptr::eq(target.site, site)).collect();
            own[0]
                .site
                .executor
                .prepare(&own.iter().map(|target| target.deployment.clone()).collect::<Vec<_>>())?;
        }
        // Looking for a program takes time, and most stacks have the same one.
        let checked = Memo::default();
        let check = |target: &&Target| {
            let runner = Runner::new(self, target.site, target.deployment.id)?;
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
        edits: Edits,
    ) -> Result<Vec<ProjectPath>, Diagnostics> {
        let safeguards = self.safeguards()?;
        if safeguards.is_on(Safeguard::OutdatedCode) {
            let plan = &analysis.rendering.plan;
            // Only a project that has something wrong is rendered again, to tell whether that concerns this run.
            if plan.changes().next().is_some() || !plan.errors().is_empty() {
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
        if edits == Edits::Guarded {
            safeguards.check_files(&untracked, &uncommitted)?;
        }
        Ok(uncommitted.into_iter().chain(untracked).cloned().collect())
    }
}
