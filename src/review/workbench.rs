//! Terraform at work in the stacks of one selection, on this machine or in pods.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use tempfile::TempDir;

use super::ProviderStore;
use super::hiding::Hiding;
use super::providers::Needs;
use super::units;
use crate::changes::hash;
use crate::deployments::{Dependencies, DependencyKind, Deployment, DeploymentId, Deployments, Placement};
use crate::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::files::Memo;
use crate::path::ProjectPath;
use crate::process::{self, Output};
use crate::run::{Executor, Job, Planner, Sharing};
use crate::terraform::{
    self, Argument, InputKind, Invocation, LOCAL_STATE, LOCK_FILE, Location, Plan, RequiredProvider, Secrets,
};
use crate::terragrunt::{Reader, Unit, find_units};

/// What is the same for all stacks of a run.
pub(crate) struct Setup {
    /// A name to look for on `PATH`, or a path.
    pub program: String,
    /// Each pod initialises itself.
    pub is_remote: bool,
    pub threads: usize,
    pub providers: ProviderStore,
}

pub(crate) struct Workbench<'a> {
    pub(super) all: &'a Deployments<'a>,
    pub(super) setup: &'a Setup,
    planner: &'a Planner<'a>,
    executor: &'a dyn Executor,
    sharing: Sharing<'a>,
    graph: &'a Dependencies,
    reader: Reader<'a>,
    /// The Terragrunt units, by their directories.
    units: BTreeMap<ProjectPath, Arc<Unit>>,
    /// The deployments of one stack have one lock file.
    turns: Vec<Mutex<()>>,
    initialised: Memo<DeploymentId, Result<Initialised, String>>,
    /// Plan files hold secrets, so only this user can enter it.
    scratch: TempDir,
}

#[derive(Clone)]
pub(super) struct Initialised {
    pub providers: BTreeMap<String, String>,
    pub note: Option<String>,
}

/// A deployment with all that it is given.
pub(super) struct Bench<'a> {
    pub deployment: &'a Deployment<'a>,
    env: Vec<(String, String)>,
    pub secrets: Secrets,
    /// The inputs that could not be had.
    pub mocked: Vec<String>,
    file: PathBuf,
}

impl Drop for Bench<'_> {
    fn drop(&mut self) {
        _ = std::fs::remove_file(&self.file);
    }
}

impl<'a> Workbench<'a> {
    pub fn new(
        all: &'a Deployments<'a>,
        graph: &'a Dependencies,
        planner: &'a Planner<'a>,
        executor: &'a dyn Executor,
        setup: &'a Setup,
    ) -> Result<Self> {
        let mut private = tempfile::Builder::new();
        crate::files::unix_mode(0o700).into_iter().for_each(|mode| _ = private.permissions(mode));
        let scratch =
            private.tempdir().map_err(|cause| Diagnostic::io("create", "a directory for plans", &cause))?;
        let (sharing, reader) =
            (Sharing::new(all, planner, executor), Reader::new(all.project.listed_files()));
        let units =
            find_units(all.project, &reader).into_iter().map(|unit| (unit.dir.clone(), unit)).collect();
        let turns = all.project.stacks().iter().map(|_| Mutex::default()).collect();
        Ok(Self {
            all,
            setup,
            planner,
            executor,
            sharing,
            graph,
            reader,
            units,
            turns,
            initialised: Memo::default(),
            scratch,
        })
    }

    /// Finds what would fail in every stack, or in the environment of any, before the first starts.
    pub fn check(&self, deployments: &[Deployment]) -> Result<(), Diagnostics> {
        let runs = self.planner.plan(deployments, |_, _| Ok(Vec::new()))?;
        let unit = deployments.iter().zip(&runs).find(|(it, _)| self.unit(it).is_some());
        if let Some((unit, _)) = unit.filter(|_| self.setup.is_remote) {
            return Err(Diagnostic::error(format!(
                "{unit} is a Terragrunt unit, which `--remote` cannot run"
            ))
            .into());
        }
        self.executor.prepare(deployments)?;
        let plain = deployments.iter().zip(&runs).find(|(it, _)| self.unit(it).is_none());
        plain.into_iter().chain(unit).try_for_each(|(deployment, run)| {
            let command = &[self.program(deployment).to_owned()];
            self.executor.check(Job {
                stack: deployment.stack,
                deployment,
                command,
                env: &run.env,
                output: None,
            })
        })
    }

    pub(super) fn unit(&self, deployment: &Deployment) -> Option<&Unit> {
        self.units.get(&deployment.stack.dir).map(Arc::as_ref)
    }

    pub(super) fn program(&self, deployment: &Deployment) -> &str {
        self.unit(deployment).map_or(&self.setup.program, |_| units::PROGRAM)
    }

    pub(super) fn has_code(&self, deployment: &Deployment) -> bool {
        self.unit(deployment).is_some() || self.reader.module(&deployment.stack.dir).has_code()
    }

    pub(super) fn secret_variables(&self, deployment: &Deployment) -> Vec<String> {
        self.reader.module(self.code_dir(deployment)).secret_variables().map(ToString::to_string).collect()
    }

    fn code_dir<'s>(&'s self, deployment: &'s Deployment) -> &'s ProjectPath {
        self.unit(deployment).and_then(|unit| unit.source.as_ref()).unwrap_or(&deployment.stack.dir)
    }

    /// The deployments whose outputs this one uses.
    pub(super) fn sources(
        &self,
        deployment: &Deployment,
    ) -> Vec<(DeploymentId, Option<Vec<crate::syntax::Name>>)> {
        self.graph.outputs_read_by(deployment.id)
    }

    pub(super) fn bench(
        &self,
        deployment: &'a Deployment<'a>,
        arguments: &[String],
    ) -> Result<Bench<'a>, String> {
        let env = self
            .planner
            .plan(std::slice::from_ref(deployment), |_, _| Ok(Vec::new()))
            .map_err(text_of)?
            .remove(0)
            .env;
        let inherited = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let mut invocation = Invocation::default();
        inherited
            .chain(env.iter().cloned())
            .for_each(|(name, value)| invocation.add_env(&name, &value, None));
        invocation.arguments.extend(Argument::among(arguments).into_iter().map(|argument| (argument, None)));
        let (secrets, file) = (
            self.reader.secrets(self.code_dir(deployment), &invocation),
            self.scratch.path().join(format!("{}.tfplan", deployment.id.index())),
        );
        Ok(Bench { deployment, env, secrets, mocked: Vec::new(), file })
    }

    /// Adds the values of its `input` blocks. Their stacks need not be selected, so they are initialised here.
    pub(super) fn add_inputs(&self, bench: &mut Bench, may_mock: bool) -> Result<(), String> {
        if self.all.project.directory_of(bench.deployment.stack).inputs().next().is_none() {
            return Ok(());
        }
        let inputs = self.graph.of(bench.deployment.id).iter().filter(|it| it.kind == DependencyKind::Input);
        for &source in inputs.flat_map(|input| &input.owners) {
            _ = self.bench(&self.all[source], &[]).and_then(|source| self.init(&source));
        }
        let inputs = self.sharing.inputs(bench.deployment, may_mock).map_err(text_of)?;
        bench.env.extend(inputs.env);
        bench.secrets.extend(&inputs.secrets);
        bench.mocked = inputs.mocked;
        Ok(())
    }

    /// Once for each deployment, and not at all if nothing has changed since the last time.
    pub(super) fn init(&self, bench: &Bench) -> Result<Initialised, String> {
        self.initialised.get(bench.deployment.id, || {
            let _turn = self.turns[bench.deployment.stack.index].lock();
            let (needs, stamp) = self.needs(bench);
            let (stamp_file, lock) = (needs.data_dir.join("terrace-init"), || {
                std::fs::read(needs.dir.join(LOCK_FILE)).unwrap_or_default()
            });
            let state = self.placement(bench.deployment).state();
            let stamped = || format!("{state}\n{}", hash([stamp.as_bytes(), &lock()].concat()));
            let former = std::fs::read_to_string(&stamp_file).unwrap_or_default();
            let mut note = None;
            if self.setup.is_remote {
                if lock().is_empty() && !(needs.required.is_empty() && needs.remote_calls.is_empty()) {
                    self.ask(bench, &["init", "-input=false"], &[], &[0])?;
                }
            } else if self.unit(bench.deployment).is_some() {
                // Only Terragrunt knows where it works, and what it has downloaded.
                note = self.run_init(bench, false)?;
            } else if former != stamped() || !needs.is_installed() {
                let is_same_state = state.is_known() && former.lines().next() == Some(&state.to_string());
                note = self.setup.providers.around(&needs, || self.run_init(bench, is_same_state))?;
                // The workspace may exist next time.
                if note.is_none() {
                    _ = std::fs::create_dir_all(&needs.data_dir)
                        .and_then(|()| std::fs::write(&stamp_file, stamped()));
                }
            }
            Ok(Initialised {
                providers: needs
                    .locked()
                    .into_iter()
                    .map(|provider| (provider.address, provider.version))
                    .collect(),
                note,
            })
        })
    }

    fn run_init(&self, bench: &Bench, is_same_state: bool) -> Result<Option<String>, String> {
        let mut words = vec!["init", "-input=false"];
        let mut outcome = self.ask(bench, &words, &[], &[0]);
        let says = |outcome: &Result<_, String>, text: &str| {
            outcome.as_ref().is_err_and(|error| error.contains(text))
        };
        // Another spelling of the same location, as after a move, needs no migration.
        if is_same_state && says(&outcome, "Backend configuration changed") {
            words.push("-reconfigure");
            outcome = self.ask(bench, &words, &[], &[0]);
        }
        // In a new data directory, Terraform wants to copy local workspaces to the backend that already has them.
        if says(&outcome, "Error asking for state migration") && self.would_copy_state_onto_itself(bench) {
            words.push("-force-copy");
            outcome = self.ask(bench, &words, &[], &[0]);
        }
        if !says(&outcome, "Currently selected workspace") {
            return outcome.map(|_| None);
        }
        self.ask(bench, &words, &[("TF_WORKSPACE", "default")], &[0])?;
        Ok(Some("its workspace does not exist yet, so its state is empty".to_owned()))
    }

    /// Whether each state that Terraform would find with no backend is where the backend keeps it too.
    fn would_copy_state_onto_itself(&self, bench: &Bench) -> bool {
        let (dir, own) = (&bench.deployment.stack.dir, self.placement(bench.deployment).location);
        let implied = Location::of(None, dir);
        let agrees = |workspace| own.state(dir, workspace) == implied.state(dir, workspace);
        let has_default_state = || dir.child(LOCAL_STATE).to_host(self.all.project.root()).exists();
        let arguments =
            ["TF_CLI_ARGS", "TF_CLI_ARGS_init"].map(|name| bench.variable(name).unwrap_or_default());
        self.unit(bench.deployment).is_none()
            && !arguments.iter().any(|words| words.contains("backend-config"))
            && agrees(Some("any"))
            && (agrees(None) || !has_default_state())
    }

    fn placement(&self, deployment: &Deployment) -> Placement {
        Placement::new(
            &self.reader,
            &self.reader.module(&deployment.stack.dir),
            &self.all.project.config,
            &deployment.invocation,
        )
    }

    /// What `init` will install, and a text that changes with all that it depends on but the lock file.
    fn needs(&self, bench: &Bench) -> (Needs, String) {
        let (Deployment { stack, invocation, .. }, project) = (bench.deployment, self.all.project);
        let options = terraform::Options {
            is_foreign: Some(&|_| true),
            skip_file_reads: true,
            invocation: Some(invocation),
            ..Default::default()
        };
        let inputs = self.reader.inputs(&stack.dir, options).list;
        let called = inputs.iter().filter(|input| input.kind == InputKind::Module).map(|input| &input.path);
        let modules: Vec<_> =
            [&stack.dir].into_iter().chain(called).map(|dir| self.reader.module(dir)).collect();
        let dir = stack.dir.to_host(project.root());
        let data_dir = dir.join(bench.variable("TF_DATA_DIR").unwrap_or_else(|| ".terraform".into()));
        let required: Vec<RequiredProvider> =
            modules.iter().flat_map(|module| module.all_providers()).collect();
        let named =
            inputs.iter().filter(|input| matches!(input.kind, InputKind::VarFile | InputKind::BackendConfig));
        let named: Vec<_> =
            named.map(|input| project.files().read(&input.path, usize::MAX).map(hash).ok()).collect();
        let settings = ["TF_CLI_ARGS", "TF_CLI_ARGS_init", "TF_WORKSPACE"].map(|name| bench.variable(name));
        let code: Vec<_> = modules.iter().map(|module| module.what_init_reads()).collect();
        let needs = Needs {
            dir,
            data_dir,
            required,
            remote_calls: modules.iter().flat_map(|module| module.remote_calls()).collect(),
        };
        (
            needs,
            format!(
                "{:?}",
                (&self.setup.program, self.placement(bench.deployment).to_string(), settings, named, code)
            ),
        )
    }

    /// Saves a plan, and reads it unless it has no changes.
    pub(super) fn plan(&self, bench: &mut Bench, arguments: &[String]) -> Result<Option<Plan>, String> {
        let (out, file) =
            (format!("-out={}", bench.file.display()), bench.file.to_string_lossy().into_owned());
        let words: Vec<_> = ["plan", "-input=false", "-detailed-exitcode", &out]
            .into_iter()
            .chain(arguments.iter().map(String::as_str))
            .collect();
        if self.ask(bench, &words, &[], &[0, 2])?.0 == 0 {
            return Ok(None);
        }
        let plan: Plan = json(
            &self
                .ask(
                    bench,
                    &["show", "-json", &file],
                    &[("TF_CLI_ARGS", ""), ("TF_CLI_ARGS_show", "")],
                    &[0],
                )?
                .1,
        )?;
        if !plan.format_version.starts_with("1.") {
            return Err(format!(
                "the plan has the format {}, which this release of terrace cannot read",
                plan.format_version
            ));
        }
        plan.add_secrets(&mut bench.secrets);
        Ok(Some(plan))
    }

    /// Adds its sensitive outputs, which lose their mark in the plans of those that read them.
    pub(super) fn add_secret_outputs(&self, bench: &mut Bench) {
        let outputs = self
            .ask(bench, &["output", "-json"], &[], &[0])
            .and_then(|(_, text)| json::<BTreeMap<String, serde_json::Value>>(&text));
        outputs
            .iter()
            .flat_map(BTreeMap::values)
            .for_each(|output| bench.secrets.add_marked(&output["value"], &output["sensitive"]));
    }

    pub(super) fn is_valid(&self, bench: &Bench) -> bool {
        self.ask(bench, &["validate"], &[], &[0]).is_ok()
    }

    /// Applies the plan that was saved last.
    pub(super) fn apply(
        &self,
        bench: &Bench,
        plan: &Plan,
        arguments: &[String],
        output: Output,
    ) -> Result<(), String> {
        let file = bench.file.to_string_lossy();
        // Ephemeral variables are not in the plan. Older releases refuse any variable beside one.
        let variables = Argument::among(arguments)
            .into_iter()
            .filter_map(|argument| argument.flag())
            .filter(|_| plan.compares_variables());
        let limits = arguments.iter().filter(|word| {
            ["parallelism=", "lock=", "lock-timeout="]
                .iter()
                .any(|flag| word.trim_start_matches('-').starts_with(flag))
        });
        let passed: Vec<_> = variables.chain(limits.cloned()).collect();
        let words: Vec<_> = ["apply", "-input=false"]
            .into_iter()
            .chain(passed.iter().map(String::as_str))
            .chain([&*file])
            .collect();
        let without_variables: &[_] =
            if plan.compares_variables() { &[] } else { &[("TF_CLI_ARGS_apply", "")] };
        let (mut stdout, mut stderr) =
            (Hiding::new(output.stdout, &bench.secrets), Hiding::new(output.stderr, &bench.secrets));
        match self.execute(
            bench,
            &words,
            without_variables,
            Output { stdout: &mut stdout, stderr: &mut stderr },
        )? {
            0 => Ok(()),
            code => Err(format!("`{} apply` exited with {code}", self.name(bench))),
        }
    }

    /// The exit code, which must be one of `accepted`, and the standard output. An error may hold secrets.
    fn ask(
        &self,
        bench: &Bench,
        words: &[&str],
        env: &[(&str, &str)],
        accepted: &[i32],
    ) -> Result<(i32, String), String> {
        process::check_stop().map_err(text_of)?;
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let code = self.execute(bench, words, env, Output { stdout: &mut stdout, stderr: &mut stderr })?;
        process::check_stop().map_err(text_of)?;
        if words[0] == "plan" && self.unit(bench.deployment).is_some() {
            units::refuse_mocks(&stderr)?;
        }
        if accepted.contains(&code) {
            return Ok((code, String::from_utf8_lossy(&stdout).into_owned()));
        }
        let complaint = anstream::adapter::strip_str(&String::from_utf8_lossy(&stderr)).to_string();
        Err(format!("`{} {}` exited with {code}\n{}", self.name(bench), words[0], complaint.trim()))
    }

    fn execute(
        &self,
        bench: &Bench,
        words: &[&str],
        env: &[(&str, &str)],
        output: Output,
    ) -> Result<i32, String> {
        let command = [self.program(bench.deployment), words[0], "-no-color"]
            .into_iter()
            .chain(words[1..].iter().copied());
        let for_unit =
            self.unit(bench.deployment).map(|unit| units::environment(unit, bench, &self.setup.program));
        let own = [("TF_IN_AUTOMATION", "1")]
            .iter()
            .chain(for_unit.iter().flatten())
            .chain(env)
            .map(|(name, value)| (name.to_string(), value.to_string()));
        let (command, env): (Vec<_>, BTreeMap<_, _>) =
            (command.map(str::to_owned).collect(), bench.env.iter().cloned().chain(own).collect());
        self.executor
            .execute(Job {
                stack: bench.deployment.stack,
                deployment: bench.deployment,
                command: &command,
                env: &Vec::from_iter(env),
                output: Some(Output { stdout: output.stdout, stderr: output.stderr }),
            })
            .map_err(text_of)
    }

    fn name(&self, bench: &Bench) -> impl std::fmt::Display {
        Path::new(self.program(bench.deployment)).file_name().unwrap_or_default().display()
    }
}

impl Bench<'_> {
    pub fn variable(&self, name: &str) -> Option<String> {
        let own = self.env.iter().rfind(|(own, _)| own == name).map(|(_, value)| value.clone());
        own.or_else(|| std::env::var(name).ok()).filter(|value| !value.is_empty())
    }
}

fn json<T: serde::de::DeserializeOwned>(output: &str) -> Result<T, String> {
    // The cause could quote a secret.
    terraform::json_in(output)
        .ok_or_else(|| "Terraform printed JSON that terrace cannot understand".to_owned())
}

pub(super) fn text_of(errors: impl Into<Diagnostics>) -> String {
    errors.into().iter().map(|error| error.render(false)).collect::<Vec<_>>().join("\n")
}
