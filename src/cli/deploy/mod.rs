//! Declares the commands of a reviewed deployment, and what `plan` and `apply` share.

pub(super) mod apply;
pub(super) mod history;
pub(super) mod plan;
pub(super) mod record;
pub(super) mod review;
pub(super) mod status;

use std::path::PathBuf;

use clap::builder::FalseyValueParser;

use super::Context;
use super::activity::Activity;
use super::console::{ConsoleOptions, OutputMode, StackConsole};
use super::flags::{count, program};
use super::remote::RemoteArgs;
use super::safeguards::SafeguardArgs;
use super::selection::ConsentArgs;
use crate::analysis::deployments::Deployment;
use crate::analysis::select::Selector;
use crate::base::diagnostic::Result;
use crate::base::path;
use crate::codegen::project::Project;
use crate::deploy::run::{Executor, MOST_AT_ONCE, Observer, pass_stops_to_commands};
use crate::deploy::{Host, Masked, Options, Progress};

// The flags that `plan` and `apply` share.
#[derive(clap::Args)]
struct EngineArgs {
    /// Work in up to this many stacks at once, as far as their order allows [default: 2 to 8 in `plan`, 1 in `apply`]
    #[arg(short = 'j', long, env = "TM_ARG_RUN_PARALLEL", value_name = "N", value_parser = count)]
    parallel: Option<usize>,
    /// Let Terraform verify and start its providers itself in each plan, which is slower
    #[arg(long, env = "TERRACE_NO_RELAY", value_parser = FalseyValueParser::new(), hide_short_help = true)]
    no_relay: bool,
    /// The program for stacks that terrace.hcl names none for [default: what the stack's files show, or tofu]
    #[arg(long, env = "TERRACE_TERRAFORM", value_name = "PROGRAM")]
    terraform: Option<String>,
    #[command(flatten)]
    safeguards: SafeguardArgs,
    #[command(flatten)]
    consent: ConsentArgs,
    #[command(flatten)]
    remote: RemoteArgs,
}

impl EngineArgs {
    /// Sets `selector` up for deploying. `reviews` are the directories that hold the review, and `arguments` are those
    /// for each plan.
    fn configure(
        &self,
        selector: &mut Selector,
        project: &Project,
        reviews: &[PathBuf],
        arguments: &[String],
    ) {
        selector.criteria.set_for_deploying(self.consent.consent(), arguments);
        selector.criteria.leave_out_reviews(project, reviews);
    }

    /// The options that the flags give. From this call on, a request to stop goes to the commands that are running.
    fn options(&self, cx: &Context, default_threads: usize) -> Result<Options> {
        pass_stops_to_commands()?;
        Ok(Options {
            program: self
                .terraform
                .as_ref()
                .map(|name| program(name, &cx.working_dir).to_string_lossy().into_owned()),
            threads: self.parallel.unwrap_or(default_threads).min(MOST_AT_ONCE),
            uses_relay: !self.no_relay,
            is_remote: self.remote.remote,
            disabled_safeguards: self.safeguards.disabled(cx).into_iter().map(str::to_owned).collect(),
        })
    }
}

/// The command line, as the host of `plan` or `apply`.
struct DeployTerminal<'a> {
    cx: &'a Context,
    engine: &'a EngineArgs,
    /// How the output of an apply is shown. `plan` has none.
    output: Option<OutputMode>,
    activity: &'a Activity<'a>,
}

impl Host for DeployTerminal<'_> {
    fn executor<'a>(&'a self, project: &'a Project) -> Option<Box<dyn Executor + 'a>> {
        let uses_relay = !self.engine.no_relay;
        match self.output {
            Some(_) => self.engine.remote.executor_for_apply(project, self.cx, uses_relay),
            None => self.engine.remote.executor_for_plan(project, self.cx, uses_relay),
        }
    }

    fn observer<'a>(&'a self, deployment: &Deployment) -> Box<dyn Observer + 'a> {
        let mode = self.output.unwrap_or(OutputMode::Plain);
        let options = ConsoleOptions { mode, is_parallel: true, is_dry: false };
        Box::new(StackConsole::new(self.cx, deployment, options))
    }

    fn progress(&self, progress: Progress) {
        match progress {
            Progress::Total(total) => self.activity.set_total(total),
            Progress::Started(name) => self.activity.start(name),
            Progress::Planned(name, Some(status)) => self.activity.finish(name, status.word()),
            Progress::Planned(name, None) => self.activity.leave_out(name),
            Progress::Applied(name, outcome) => self.activity.finish(name, outcome.word()),
        }
    }

    fn report(&self, diagnostics: Masked) {
        self.cx.report(diagnostics);
    }
}

/// `dirs` as absolute paths, starting from the working directory.
fn absolute_paths(cx: &Context, dirs: &[PathBuf]) -> Vec<PathBuf> {
    dirs.iter().map(|dir| path::clean(&cx.working_dir.join(dir))).collect()
}
