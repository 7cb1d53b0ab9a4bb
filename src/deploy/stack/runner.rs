//! Starts Terraform in one deployment, with its program, its environment and its time limit.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::program::{default_program, opentofu_file, program_implied_by_files, program_name};
use super::settings::StackSettings;
use super::terragrunt;
use crate::analysis::deployments::{Deployment, DeploymentId, StateLocation};
use crate::analysis::terraform::{Argument, DataDir, Invocation, PROGRAMS, split_words};
use crate::analysis::terragrunt::Unit;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::path::ProjectPath;
use crate::base::process::{self, Output};
use crate::deploy::client::{Call, Client, Failure, Launcher};
use crate::deploy::operation::arguments::PlanArguments;
use crate::deploy::operation::session::Session;
use crate::deploy::operation::targets::SourceTree;
use crate::deploy::run::{ChangedFile, Job};

/// How often a stack is tried in all, if `retry_on` matches its errors.
const MOST_TRIES: u32 = 3;
/// The pause before the second try. Each later one is four times as long.
const FIRST_PAUSE: Duration = Duration::from_secs(2);

/// Runs Terraform's commands in one deployment.
pub(in crate::deploy) struct StackRunner<'a> {
    pub session: &'a Session<'a>,
    pub tree: &'a SourceTree<'a>,
    pub deployment: &'a Deployment<'a>,
    /// The Terragrunt unit, if the stack is one.
    pub unit: Option<&'a Unit>,
    pub settings: StackSettings,
    /// OpenTofu or Terraform: a name to look for on `PATH`, or a path.
    pub program: String,
    /// What `run.env`, the deployment and the `input` blocks add to terrace's own environment.
    pub env: BTreeMap<String, String>,
    /// The arguments of `plan`, with those that `TF_CLI_ARGS` and `TF_CLI_ARGS_plan` add.
    pub all_arguments: PlanArguments,
    /// Files that every command sees in place of the project's own.
    pub changed_files: Vec<ChangedFile>,
    /// When the stack's `timeout` ends.
    deadline: Cell<Option<Instant>>,
}

/// Starts Terraform with some files of the project changed.
pub(in crate::deploy) struct LauncherWithFiles<'a> {
    pub runner: &'a StackRunner<'a>,
    pub files: &'a [ChangedFile],
}

impl<'a> StackRunner<'a> {
    /// Works out the deployment's environment, settings and program, and learns the secrets in its variables.
    ///
    /// The stack's time limit starts now.
    pub fn new(
        session: &'a Session<'a>,
        tree: &'a SourceTree<'a>,
        id: DeploymentId,
    ) -> Result<Self, Diagnostics> {
        let deployment = &tree.selection.all[id];
        let run = tree.task_builder.build(std::slice::from_ref(deployment), |_, _| Ok(Vec::new()))?.remove(0);
        let settings = tree.settings.of(deployment.stack)?;
        let mut runner = Self {
            session,
            tree,
            deployment,
            unit: tree.units.get(&deployment.stack.dir).map(|unit| &**unit),
            deadline: Cell::new(settings.timeout.map(|timeout| Instant::now() + timeout)),
            settings,
            program: String::new(),
            changed_files: Vec::new(),
            env: run.env.into_iter().collect(),
            all_arguments: PlanArguments::default(),
        };
        if runner.has_code() {
            runner.program =
                runner.choose_program().map_err(|error| error.in_stack(&deployment.stack.dir))?;
        }
        let added = ["TF_CLI_ARGS", "TF_CLI_ARGS_plan"].into_iter().filter_map(|name| runner.variable(name));
        let added = added.flat_map(|line| split_words(&line).unwrap_or_default()).collect();
        runner.all_arguments = session.arguments.preceded_by(added);
        let secrets = tree.analysis.reader.secrets(runner.code_dir(), &runner.invocation());
        session.secrets.learn(|known| {
            known.extend(&secrets);
            known.add_names(&deployment.to_string());
        });
        Ok(runner)
    }

    /// A runner for another deployment of the same source tree, such as one whose outputs this one reads.
    pub fn for_deployment(&self, id: DeploymentId) -> Result<Self, Failure> {
        Ok(Self::new(self.session, self.tree, id)?)
    }

    pub fn client(&self) -> Client<'_> {
        Client::new(self)
    }

    /// Whether there is anything for Terraform to plan in the stack.
    pub fn has_code(&self) -> bool {
        self.unit.is_some() || self.tree.analysis.reader.module(&self.deployment.stack.dir).has_code()
    }

    /// The directory of the root module's code, which for a unit may be its local `source`.
    pub fn code_dir(&self) -> &'a ProjectPath {
        self.unit.and_then(|unit| unit.source.as_ref()).unwrap_or(&self.deployment.stack.dir)
    }

    /// The directory in which Terraform itself works.
    pub fn working_dir(&self) -> PathBuf {
        let dir = self.deployment.stack.dir.to_host(self.tree.project().root());
        if self.unit.is_some() { terragrunt::working_dir(self, &dir) } else { dir }
    }

    /// Terraform's data directory, which is `.terraform` unless `TF_DATA_DIR` names another.
    pub fn data_dir(&self) -> DataDir {
        DataDir(self.working_dir().join(self.variable("TF_DATA_DIR").unwrap_or_else(|| ".terraform".into())))
    }

    /// A variable of the environment that Terraform gets, unless it is empty.
    pub fn variable(&self, name: &str) -> Option<String> {
        let value = self.env.get(name).cloned().or_else(|| std::env::var(name).ok());
        value.filter(|value| !value.is_empty())
    }

    /// The variables and arguments that Terraform gets here, for the analysis of the stack's code.
    pub fn invocation(&self) -> Invocation {
        let mut invocation = Invocation::default();
        for (name, value) in std::env::vars_os() {
            if let (Some(name), Some(value)) = (name.to_str(), value.to_str())
                && !self.env.contains_key(name)
            {
                invocation.add_env(name, value, None);
            }
        }
        for (name, value) in &self.env {
            invocation.add_env(name, value.as_str(), None);
        }
        let given = Argument::among(self.session.arguments.words());
        invocation.arguments.extend(given.into_iter().map(|argument| (argument, None)));
        invocation.is_complete = true;
        invocation
    }

    /// Where the configuration puts the state, with all that this run is given.
    pub fn state_location(&self) -> StateLocation {
        let reader = &self.tree.analysis.reader;
        let module = reader.module(&self.deployment.stack.dir);
        StateLocation::new(reader, &module, &self.tree.project().config, &self.invocation())
    }

    /// Finds what would keep any command from starting, such as a missing program.
    pub fn check(&self) -> Result<(), Diagnostics> {
        if self.unit.is_some() && self.session.options.is_remote {
            let message = format!("{} is a Terragrunt unit, which `--remote` cannot run", self.deployment);
            return Err(Diagnostic::error(message).into());
        }
        let env = Vec::from_iter(self.env.clone());
        let checked = self.tree.executor.check(self.job(&[self.command().to_owned()], &env, None));
        checked.map_err(|errors| {
            let evidence = program_implied_by_files(self.tree.analysis, self.code_dir());
            let Some((_, file)) = evidence.filter(|(program, _)| *program == self.program) else {
                return errors;
            };
            let hint =
                "install it, or name another with `--terraform` or in a `terraform` block of terrace.hcl";
            let note = format!("{file} shows that {} is run with it", self.deployment);
            errors.into_iter().map(|error| error.note(&note).hint(hint)).collect()
        })
    }

    /// Calls `attempt` again, after a pause, while it fails in a way that `retry_on` names.
    pub fn retrying<T>(&self, mut attempt: impl FnMut() -> Result<T, Failure>) -> Result<T, Failure> {
        let mut tries = 1;
        loop {
            match attempt() {
                Err(failure) if self.pause_for_retry(tries, &failure.to_string()) => tries += 1,
                outcome => return outcome,
            }
        }
    }

    /// Whether to try again after `tries` tries have failed, the last with `error`. If so, it warns and waits first.
    pub fn pause_for_retry(&self, tries: u32, error: &str) -> bool {
        let Some(pattern) = self.settings.retry_on.iter().find(|pattern| pattern.is_match(error)) else {
            return false;
        };
        if tries >= MOST_TRIES || self.is_out_of_time() || process::stop_requests() > 0 {
            return false;
        }
        let pause = FIRST_PAUSE * 4u32.pow(tries - 1);
        self.session.report(Diagnostic::warning(format!(
            "{} is tried again in {} s, since its error matches `{pattern}`",
            self.deployment,
            pause.as_secs()
        )));
        self.session.host.pause(pause);
        true
    }

    /// When the stack's `timeout` ends, if it has one.
    pub fn deadline(&self) -> Option<Instant> {
        self.deadline.get()
    }

    fn is_out_of_time(&self) -> bool {
        self.deadline.get().is_some_and(|deadline| deadline <= Instant::now())
    }

    /// Lets `work` run although the stack's time is up, as reading the state after an apply must.
    pub fn with_extra_time<T>(&self, work: impl FnOnce() -> T) -> T {
        let deadline = self.deadline.replace(self.settings.timeout.map(|timeout| Instant::now() + timeout));
        let result = work();
        self.deadline.set(deadline);
        result
    }

    /// Chooses the program from the first that names one: the settings, `--terraform`, the review, the stack's files,
    /// `PATH`.
    fn choose_program(&self) -> Result<String> {
        let options = self.session.options;
        let analysis = self.tree.analysis;
        let reviewed = self.tree.reviewed_programs.get(&self.deployment.id);
        let program = match (self.settings.program.as_ref().or(options.program.as_ref()), reviewed) {
            (Some(named), _) => named.clone(),
            (None, Some(reviewed)) if PROGRAMS.contains(&&**reviewed) => reviewed.clone(),
            // A review must not choose what runs.
            (None, Some(reviewed)) => {
                let error = Diagnostic::error(format!("the review was planned with `{reviewed}`"));
                return Err(error.hint("name that program with `--terraform`"));
            }
            (None, None) => match program_implied_by_files(analysis, self.code_dir()) {
                Some((program, _)) => program.to_owned(),
                None if options.is_remote => default_program().unwrap_or_else(|_| PROGRAMS[0].to_owned()),
                None => default_program()?,
            },
        };
        if program_name(&program).starts_with("terraform")
            && let Some(file) = opentofu_file(analysis, self.code_dir())
        {
            return Err(Diagnostic::error(format!(
                "Terraform does not read {file}, and would destroy what it declares"
            ))
            .hint("run this stack with `tofu`"));
        }
        Ok(program)
    }

    /// The program that is started: Terragrunt for a unit, and otherwise OpenTofu or Terraform itself.
    pub fn command(&self) -> &str {
        if self.unit.is_some() { terragrunt::PROGRAM } else { &self.program }
    }

    /// Describes one command of this deployment for an executor.
    fn job<'j>(
        &'j self,
        command: &'j [String],
        env: &'j [(String, String)],
        output: Option<Output<'j>>,
    ) -> Job<'j> {
        Job { stack: self.deployment.stack, deployment: self.deployment, command, env, output }
    }

    /// The variables that a command gets on top of terrace's own environment.
    pub fn environment_of(&self, call: &Call) -> Vec<(String, String)> {
        let mut env = self.env.clone();
        let for_unit = self.unit.map(|unit| terragrunt::environment(unit, self)).unwrap_or_default();
        for (name, value) in
            [("TF_IN_AUTOMATION", "1"), ("TF_INPUT", "0")].iter().chain(&for_unit).chain(call.env)
        {
            env.insert((*name).to_owned(), (*value).to_owned());
        }
        Vec::from_iter(env)
    }

    /// Runs one command without the relay, with `files` in place of the project's own, and returns its exit code.
    pub fn launch_with(&self, call: &Call, files: &[ChangedFile], output: Output) -> Result<i32, Failure> {
        let command = [&[self.command().to_owned()], call.words].concat();
        let env = self.environment_of(call);
        let job = self.job(&command, &env, Some(Output { stdout: output.stdout, stderr: output.stderr }));
        if self.is_out_of_time() {
            return Err(self.timed_out());
        }
        let executor = &self.tree.executor;
        let files = &[&self.changed_files, files].concat();
        let run =
            || if files.is_empty() { executor.execute(job) } else { executor.execute_with_files(job, files) };
        let exit_code = process::with_deadline(self.deadline.get(), run)?;
        if let Some(reason) = executor.relay_fallback(self.deployment) {
            self.session.remote_fallbacks.lock().insert(format!("{}: {reason}", self.deployment));
        }
        match exit_code {
            0 => Ok(0),
            _ if self.is_out_of_time() => Err(self.timed_out()),
            exit_code => Ok(exit_code),
        }
    }

    /// The failure of a command that the stack's `timeout` has ended.
    fn timed_out(&self) -> Failure {
        let timeout = humantime::format_duration(self.settings.timeout.unwrap_or_default());
        Failure::new(format!(
            "`{}` was interrupted, since the stack's timeout of {timeout} had passed",
            self.name()
        ))
    }
}

impl Launcher for StackRunner<'_> {
    fn name(&self) -> String {
        program_name(self.command())
    }

    fn launch(&self, call: &Call, output: Output) -> Result<i32, Failure> {
        self.session.relaying.launch(self, call, &[], output)
    }
}

impl Launcher for LauncherWithFiles<'_> {
    fn name(&self) -> String {
        self.runner.name()
    }

    fn launch(&self, call: &Call, output: Output) -> Result<i32, Failure> {
        self.runner.session.relaying.launch(self.runner, call, self.files, output)
    }
}
