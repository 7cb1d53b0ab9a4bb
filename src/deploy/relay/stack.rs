//! Runs the commands of one stack through the relay, and again without it if there is any doubt.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OnceCell, oneshot};

use super::package::{self, Package};
use super::requirements::{Configuration, TypeNames, types_in_state};
use super::schema::Schema;
use super::server::{Observations, ProviderCalls, Server};
use super::{Context, Fault, REATTACH, Relay, rerun};
use crate::analysis::terraform::LockedProvider;
use crate::base::process::{self, Output};
use crate::deploy::client::{Call, Failure, Launcher};

/// The relay as one stack uses it, from its `init` to its last command.
pub(crate) struct StackRelay {
    relay: Arc<Relay>,
    stack_schemas: Arc<StackSchemas>,
    /// Why this stack goes on without the relay.
    fallback_cause: Mutex<Option<Fault>>,
    /// The packages that `init` need not install, though they are not in their places yet.
    assumed_installed: Mutex<Vec<Package>>,
}

/// What the commands of one stack pass on to its later ones.
#[derive(Default)]
pub(super) struct StackSchemas {
    /// The types of the resources in the state. One that is no longer in the code needs its schema to be deleted.
    pub types_in_state: Mutex<TypeNames>,
    /// The schemas that the stack has used, so that `show` reads a plan with the schema that it was made with.
    pub schemas: Mutex<BTreeMap<String, Arc<OnceCell<Arc<Schema>>>>>,
}

/// The commands that may go through the relay. None changes anything, so each can be run again.
#[derive(Clone, Copy, PartialEq)]
enum Subcommand {
    Init,
    Plan,
    Show,
    PullState,
    /// `output` or `workspace`, which read no more than the backend, but for which Terraform would hash every provider.
    Lookup,
}

impl Subcommand {
    /// The subcommand in `words`, or `None` if it must not go through the relay.
    fn of(words: &[String]) -> Option<Self> {
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        match words[..] {
            ["init", ..] => Some(Self::Init),
            ["plan", ..] => Some(Self::Plan),
            ["show", ..] => Some(Self::Show),
            ["state", "pull", ..] => Some(Self::PullState),
            ["output", ..] | ["workspace", "list" | "show", ..] => Some(Self::Lookup),
            _ => None,
        }
    }
}

/// The outcome of a command, held back until it is known to count.
struct CapturedRun {
    exit_code: i32,
    stdout: Vec<u8>,
    stderr: Vec<u8>,
}

impl StackRelay {
    pub fn new(relay: Arc<Relay>) -> Self {
        Self {
            relay,
            stack_schemas: Arc::default(),
            fallback_cause: Mutex::default(),
            assumed_installed: Mutex::default(),
        }
    }

    /// Why a command of this stack had to be run again without the relay, if one had.
    pub fn fallback_reason(&self) -> Option<String> {
        self.fallback_cause.lock().clone().map(|fault| fault.0)
    }

    /// Lets `init` leave these packages out. The caller links them afterwards, once it knows where Terraform works.
    pub fn assume_installed<'a>(&self, packages: impl Iterator<Item = (&'a LockedProvider, &'a Path)>) {
        let verified =
            packages.flat_map(|(locked, dir)| self.relay.packages.verify(dir, locked, &self.relay.cache));
        *self.assumed_installed.lock() = verified.collect();
    }

    /// Notes the types of the resources in the text of a state, whose schemas a later plan needs.
    pub fn note_state(&self, state: &[u8]) {
        self.stack_schemas.types_in_state.lock().extend(types_in_state(state));
    }

    /// Does what `launcher.launch` does. `locate` tells where Terraform works as of now, and with all variables of `call`.
    pub fn launch(
        &self,
        launcher: &dyn Launcher,
        locate: &dyn Fn() -> Context,
        call: &Call,
        output: Output,
    ) -> Result<i32, Failure> {
        let Some(subcommand) = Subcommand::of(call.words) else { return launcher.launch(call, output) };
        let captured = match self.packages_to_serve(subcommand, call, &locate()) {
            Some(packages) => self.launch_or_fall_back(launcher, locate, call, subcommand, packages)?,
            None => run_captured(launcher, call)?,
        };
        if subcommand == Subcommand::PullState {
            self.note_state(&captured.stdout);
        }
        _ = output.stdout.write_all(&captured.stdout);
        _ = output.stderr.write_all(&captured.stderr);
        Ok(captured.exit_code)
    }

    /// The verified packages of the lock file, or `None` if the command is to run without the relay.
    fn packages_to_serve(
        &self,
        subcommand: Subcommand,
        call: &Call,
        context: &Context,
    ) -> Option<Vec<Package>> {
        if self.fallback_cause.lock().is_some() || context.is_provider_development() {
            return None;
        }
        if subcommand == Subcommand::Init && asks_to_upgrade(call, context) {
            return None;
        }
        let assumed_installed = self.assumed_installed.lock().clone();
        if subcommand == Subcommand::Init && !assumed_installed.is_empty() {
            return Some(assumed_installed);
        }
        let mut packages = Vec::new();
        for locked in package::lock_file(context) {
            match self.relay.packages.installed(context, &locked, &self.relay.cache) {
                Ok(package) => packages.push(package),
                // Terraform installs it.
                Err(_) if subcommand == Subcommand::Init => {}
                // A provider that Terraform started would hand the relay's address on to programs of its own.
                Err(_) => return None,
            }
        }
        (!packages.is_empty()).then_some(packages)
    }

    /// Runs the command through the relay, and again without it if the result is in doubt.
    ///
    /// If the relay was the cause, the stack's later commands go without it too.
    fn launch_or_fall_back(
        &self,
        launcher: &dyn Launcher,
        locate: &dyn Fn() -> Context,
        call: &Call,
        subcommand: Subcommand,
        packages: Vec<Package>,
    ) -> Result<CapturedRun, Failure> {
        let calls = if matches!(subcommand, Subcommand::Plan | Subcommand::Show) {
            ProviderCalls::Expected
        } else {
            ProviderCalls::None
        };
        let served = self.serve(packages, &locate(), calls, |address| {
            let env = [call.env, &[(REATTACH, address)]].concat();
            run_captured(launcher, &Call { words: call.words, env: &env })
        });
        let fault = match served {
            Ok((relayed, observations)) => {
                let relayed = relayed?;
                match reason_to_rerun(subcommand, &relayed, &observations, locate) {
                    Some(fault) => fault,
                    None => return Ok(relayed),
                }
            }
            Err(fault) => fault,
        };
        process::check_stop()?;
        let direct = run_captured(launcher, call)?;
        // If another command fails in both ways, the relay was not the cause.
        if subcommand == Subcommand::Plan || direct.exit_code == 0 {
            *self.fallback_cause.lock() = Some(fault);
        }
        Ok(direct)
    }

    /// Runs `command` with the relay's address, while another thread answers. No provider is left afterwards.
    fn serve<T>(
        &self,
        packages: Vec<Package>,
        context: &Context,
        calls: ProviderCalls,
        command: impl FnOnce(&str) -> T,
    ) -> Result<(T, Observations), Fault> {
        let server = Server::new(self.relay.clone(), self.stack_schemas.clone(), packages)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build()?;
        let address = runtime.block_on(server.listen(context, calls))?;
        std::thread::scope(|scope| {
            let (is_running, has_ended) = oneshot::channel::<()>();
            let answering =
                std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || {
                    runtime.block_on(async {
                        _ = has_ended.await;
                        server.finish().await
                    })
                })?;
            let outcome = command(&address);
            drop(is_running);
            let observations = answering.join().map_err(|_| Fault::new("the relay crashed"))?;
            Ok((outcome, observations))
        })
    }
}

/// The stack size of the thread that answers. That thread also parses the code, which may be deeply nested.
const STACK_BYTES: usize = 16 << 20;

/// Runs a command, and holds back all that it prints.
fn run_captured(launcher: &dyn Launcher, call: &Call) -> Result<CapturedRun, Failure> {
    let mut stdout = Vec::new();
    let mut stderr = Vec::new();
    let exit_code = launcher.launch(call, Output { stdout: &mut stdout, stderr: &mut stderr })?;
    Ok(CapturedRun { exit_code, stdout, stderr })
}

/// Why a command that went through the relay must be run again without it, or `None` if its result counts.
fn reason_to_rerun(
    subcommand: Subcommand,
    captured: &CapturedRun,
    observations: &Observations,
    locate: &dyn Fn() -> Context,
) -> Option<Fault> {
    if let Some(fault) = &observations.fault {
        return Some(fault.clone());
    }
    match subcommand {
        Subcommand::Plan => rerun::reason_after_plan(
            captured.exit_code,
            &String::from_utf8_lossy(&captured.stdout),
            observations,
        ),
        _ if captured.exit_code != 0 => {
            rerun::reason_in_stderr(&String::from_utf8_lossy(&captured.stderr), observations)
        }
        // Only now are the modules there, with constraints of their own.
        Subcommand::Init => {
            let context = locate();
            Configuration::read(&context)
                .and_then(|code| code.check_versions(&package::lock_file(&context)))
                .err()
        }
        _ => None,
    }
}

/// Whether `init` has `-upgrade`. That must bypass the relay, since Terraform looks for no newer version of a relayed
/// provider.
fn asks_to_upgrade(call: &Call, context: &Context) -> bool {
    let variables = ["TF_CLI_ARGS", "TF_CLI_ARGS_init"].iter().filter_map(|name| context.variable(name));
    let mut texts = variables.map(|value| value.to_string_lossy()).chain(call.words.iter().map(Into::into));
    texts.any(|text| text.contains("-upgrade") && !text.contains("-upgrade=false"))
}
