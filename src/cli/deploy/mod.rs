//! The commands of a reviewed deployment, and what `plan` and `apply` share.

pub(super) mod apply;
pub(super) mod plan;
pub(super) mod record;
pub(super) mod review;
pub(super) mod status;

use std::path::{Path, PathBuf};

use super::Context;
use super::flags::{count, program};
use super::run::MOST_AT_ONCE;
use super::safeguards::SafeguardArgs;
use super::selection::ConsentArgs;
use crate::changes::is_by_product;
use crate::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::git::{Commit, Repository};
use crate::path::ProjectPath;
use crate::process;
use crate::project::Project;
use crate::review::{ProviderStore, Setup, Workbench};
use crate::run::{Executor, Local, Planner, Safeguard, Safeguards};
use crate::select::{Selection, Selector};
use crate::terraform::{PROGRAMS, find_program};

#[derive(clap::Args)]
struct EngineArgs {
    /// Work in up to this many stacks at once, as far as their order allows
    #[arg(short = 'j', long, env = "TM_ARG_RUN_PARALLEL", value_name = "N", default_value = "1", value_parser = count)]
    parallel: usize,
    /// The program to drive [default: the review's, or tofu, or else terraform]
    #[arg(long, env = "TERRACE_TERRAFORM", value_name = "PROGRAM")]
    terraform: Option<String>,
    #[command(flatten)]
    safeguards: SafeguardArgs,
    #[command(flatten)]
    consent: ConsentArgs,
    #[command(flatten)]
    remote: super::remote::RemoteArgs,
}

impl EngineArgs {
    /// `reviews` are the directories that hold the review.
    fn configure(&self, selector: &mut Selector, project: &Project, reviews: &[PathBuf]) {
        let criteria = &mut selector.criteria;
        (criteria.by_deployment, criteria.always_follows_state_reads, criteria.takes_removed) =
            (true, true, true);
        criteria.consent = Some(self.consent.consent());
        let inside = reviews
            .iter()
            .filter_map(|dir| ProjectPath::from_host(project.root(), &dir.canonicalize().ok()?));
        criteria.left_out =
            inside.filter(|dir| !project.stacks().iter().any(|stack| stack.dir.is_within(dir))).collect();
    }

    /// The safeguards that need no remote, and the commit that is checked out.
    fn guard<'p>(
        &'p self,
        cx: &Context,
        selector: &Selector,
        project: &'p Project,
    ) -> Result<(Safeguards<'p>, Commit), Diagnostics> {
        let head =
            selector.tree.root.is_git.then(|| Repository::open(project.root()).resolve("HEAD")).flatten();
        let head = head.ok_or_else(|| {
            Diagnostic::error("a review is of a commit, so this needs a git repository that has one")
                .hint("commit the project's files first")
        })?;
        let safeguards = Safeguards::new(project, &self.safeguards.disabled(cx))?;
        safeguards.check_generated_code(&selector.criteria.dir)?;
        if safeguards.is_on(Safeguard::Untracked) || safeguards.is_on(Safeguard::Uncommitted) {
            let status = selector.tree.status()?;
            let is_in_review =
                |file: &ProjectPath| selector.criteria.left_out.iter().any(|dir| file.is_within(dir));
            let untracked: Vec<_> =
                status.untracked.iter().filter(|file| !is_by_product(file) && !is_in_review(file)).collect();
            let uncommitted: Vec<_> = status.uncommitted.iter().filter(|file| !is_by_product(file)).collect();
            safeguards.check_files(&untracked, &uncommitted)?;
        }
        Ok((safeguards, head))
    }

    /// `reviewed` is the program that made the review.
    fn setup(&self, cx: &Context, project: &Project, reviewed: Option<&str>) -> Result<Setup> {
        let program = match (&self.terraform, reviewed) {
            (Some(name), _) => program(name, &cx.working_dir).to_string_lossy().into_owned(),
            (None, Some(name)) if PROGRAMS.contains(&name) => name.to_owned(),
            // A review must not choose what runs.
            (None, Some(name)) => {
                return Err(Diagnostic::error(format!("the review was planned with `{name}`"))
                    .hint("name that program with `--terraform`"));
            }
            (None, None) => match find_program() {
                Err(_) if self.remote.remote => PROGRAMS[0].to_owned(),
                found => name_of(&found?),
            },
        };
        process::pass_on_stops(process::Grouping::Apart.unless_on_terminal())?;
        Ok(Setup {
            program,
            is_remote: self.remote.remote,
            threads: self.parallel.min(MOST_AT_ONCE),
            providers: ProviderStore::new(project.root()),
        })
    }

    fn with_workbench<T>(
        &self,
        cx: &Context,
        selection: &Selection,
        setup: &Setup,
        work: impl for<'w> FnOnce(&'w Workbench<'w>) -> Result<T, Diagnostics>,
    ) -> Result<T, Diagnostics> {
        let project = selection.project();
        let remote = self.remote.executor(project, cx);
        let executor: Box<dyn Executor> =
            remote.unwrap_or_else(|| Box::new(Local { root: project.root().to_owned() }));
        let planner = Planner::new(project, None);
        work(&Workbench::new(&selection.all, selection.dependencies(), &planner, &*executor, setup)?)
    }
}

fn name_of(program: &Path) -> String {
    program.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

fn located(cx: &Context, dirs: &[PathBuf]) -> Vec<PathBuf> {
    dirs.iter().map(|dir| crate::path::clean(&cx.working_dir.join(dir))).collect()
}
