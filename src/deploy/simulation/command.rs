//! One run of terrace in one clone. It is the host, the executor and the network of that run, and injects its faults.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::code::{Stack, failure_file, state_file};
use super::terraform::{self, State};
use super::world::{Engine, World};
use crate::analysis::changes::record::tests::{Delivery, Network};
use crate::analysis::deployments::Deployment;
use crate::analysis::terraform::ERRORED_STATE;
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::base::files::Scratch;
use crate::base::process::Output;
use crate::codegen::project::Project;
use crate::deploy::preview::LocalWithPreviews;
use crate::deploy::review::Review;
use crate::deploy::run::{ChangedFile, Executor, Job, Observer, Task};
use crate::deploy::{Host, Masked, Progress};

/// Something that goes wrong at the step or the apply with this number, counted from 0. A step is a command or a push.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The command fails with no effect, or the push is lost.
    FailStep(usize),
    /// Every push from this step on is lost.
    GoOffline(usize),
    /// The push arrives, and its answer does not.
    DropAnswer(usize),
    /// terrace is killed. A command that it has started runs to its end.
    Kill(usize),
    /// The other clone plans and applies just before this step.
    Overtake(usize),
    /// The resources that the apply creates fail, and are left tainted.
    Taint(usize),
    /// As `Taint`, with an error that `retry_on` names.
    Throttle(usize),
    /// The apply is interrupted after one change, as by a timeout.
    Interrupt(usize),
    /// The backend refuses the new state, which goes to `errored.tfstate`.
    LoseState(usize),
    /// A wrapper hides that the apply has failed.
    HideFailure(usize),
}

/// A review that is being applied, and whether the user has consented to destroying.
pub struct Approval {
    pub review: Arc<Review>,
    pub may_destroy: bool,
}

/// One `plan`, `apply` or `status` in one clone.
pub struct Run {
    world: Weak<World>,
    pub clone: usize,
    pub faults: Vec<Fault>,
    /// What is being applied, if the run is an `apply`.
    pub applying: Option<Approval>,
    steps: AtomicUsize,
    applies: AtomicUsize,
    is_killed: AtomicBool,
    /// All that the user has been shown.
    pub shown: Mutex<String>,
    /// The stacks whose state has been lost in this run.
    pub lost_states: Mutex<Vec<Stack>>,

    scratch: Option<Scratch>,
}

impl Run {
    pub fn new(world: &Arc<World>, clone: usize, faults: &[Fault], applying: Option<Approval>) -> Arc<Self> {
        Arc::new(Self {
            world: Arc::downgrade(world),
            clone,
            faults: faults.to_vec(),
            applying,
            steps: AtomicUsize::new(0),
            applies: AtomicUsize::new(0),
            is_killed: AtomicBool::new(false),
            shown: Mutex::default(),
            lost_states: Mutex::default(),

            scratch: (world.engine == Engine::OpenTofu).then(|| Scratch::new().unwrap()),
        })
    }

    fn world(&self) -> Arc<World> {
        self.world.upgrade().unwrap()
    }

    pub fn show(&self, text: &str) {
        *self.shown.lock() += text;
    }

    pub fn show_errors(&self, errors: &Diagnostics) {
        for error in errors.iter() {
            self.show(&(error.render() + "\n"));
        }
    }

    /// Counts a step, and returns its number. It is `None` once terrace is dead.
    fn step(&self) -> Option<usize> {
        if self.is_killed() {
            return None;
        }
        let step = self.steps.fetch_add(1, SeqCst);
        if self.faults.contains(&Fault::Overtake(step)) {
            self.world().overtake(1 - self.clone);
        }
        self.is_killed.store(self.faults.contains(&Fault::Kill(step)), SeqCst);
        Some(step)
    }

    /// Runs one command of Terraform as a step, unless a fault prevents it.
    fn execute(&self, root: &Path, mut job: Job, files: &[ChangedFile]) -> Result<i32, Diagnostics> {
        let Some(step) = self.step() else { return Err(Diagnostic::error("killed").into()) };
        let output = job.output.take().unwrap();
        if self.faults.contains(&Fault::FailStep(step)) {
            output.stderr.write_all(b"Error: the network is down\n").unwrap();
            return Ok(1);
        }
        let dir = job.stack.dir.to_host(root);
        let stack = Stack::read(&dir).unwrap();
        let (code, printed) = if job.command[1] == "apply" {
            self.apply(root, &job, &stack)
        } else {
            self.start(root, &job, &stack, files, usize::MAX)
        };
        output.stdout.write_all(printed.as_bytes()).unwrap();
        Ok(code)
    }

    /// Runs the command with the world's Terraform, and returns its exit code and its output. Only the simulated
    /// Terraform can stop after `most_changes`.
    fn start(
        &self,
        root: &Path,
        job: &Job,
        stack: &Stack,
        files: &[ChangedFile],
        most_changes: usize,
    ) -> (i32, String) {
        let world = self.world();
        let Some(scratch) = &self.scratch else {
            return terraform::Command { world: &world.dir, stack, files, most_changes }.run(job);
        };
        let mut stdout = Vec::new();
        let mut stderr = Vec::new();
        let mut env = job.env.to_vec();
        env.push(("TF_CLI_CONFIG_FILE".to_owned(), world.dir.join("tofurc").display().to_string()));
        let job =
            Job { env: &env, output: Some(Output { stdout: &mut stdout, stderr: &mut stderr }), ..*job };
        let local = LocalWithPreviews::new(root, scratch);
        let code =
            if files.is_empty() { local.execute(job) } else { local.execute_with_files(job, files) }.unwrap();
        world.log(String::from_utf8_lossy(&stderr).trim());
        (code, String::from_utf8(stdout).unwrap())
    }

    /// Runs `terraform apply` with the faults that are due, and has the world check what it did to the state.
    fn apply(&self, root: &Path, job: &Job, stack: &Stack) -> (i32, String) {
        let world = self.world();
        let number = self.applies.fetch_add(1, SeqCst);
        let has_fault = |fault: fn(usize) -> Fault| self.faults.contains(&fault(number));
        let file = state_file(&world.dir, &stack.state);
        let stored = fs::read(&file).ok();
        let before = State::read(&file).unwrap_or_default();
        if has_fault(Fault::Taint) || has_fault(Fault::Throttle) || has_fault(Fault::HideFailure) {
            fs::write(failure_file(&world.dir), "").unwrap();
        }
        let most_changes = if has_fault(Fault::Interrupt) { 1 } else { usize::MAX };
        let (mut code, mut printed) = self.start(root, job, stack, &[], most_changes);
        _ = fs::remove_file(failure_file(&world.dir));
        let after = State::read(&file).unwrap_or_default();
        world.observe_apply(self, &job.deployment.to_string(), stack, &before, &after, code == 0);
        if has_fault(Fault::Throttle) {
            printed = printed.replace("local-exec provisioner error", "Throttling");
        }
        if has_fault(Fault::HideFailure) {
            code = 0;
        }
        if has_fault(Fault::LoseState) && before != after {
            let errored = job.stack.dir.child(ERRORED_STATE).to_host(root);
            fs::write(&errored, fs::read(&file).unwrap()).unwrap();
            world
                .facts()
                .owners_of_errored_states
                .insert(errored.canonicalize().unwrap(), stack.state.clone());
            match stored {
                Some(bytes) => fs::write(&file, bytes).unwrap(),
                None => fs::remove_file(&file).unwrap(),
            }
            // Whoever comes before the note about the lost state cannot know of it.
            if self
                .faults
                .iter()
                .any(|it| matches!(it, Fault::Kill(_) | Fault::GoOffline(_) | Fault::Overtake(_)))
            {
                world.facts().unrecoverable.insert(stack.number);
            }
            self.lost_states.lock().push(stack.clone());
            code = 1;
        }
        (code, printed)
    }
}

impl Network for Run {
    fn push(&self) -> Delivery {
        let Some(step) = self.step() else { return Delivery::IsLost };
        let is_offline =
            self.faults.iter().any(|fault| matches!(fault, Fault::GoOffline(from) if *from <= step));
        if is_offline || self.faults.contains(&Fault::FailStep(step)) {
            Delivery::IsLost
        } else if self.faults.contains(&Fault::DropAnswer(step)) {
            Delivery::GoesUnanswered
        } else {
            Delivery::Arrives
        }
    }

    fn is_killed(&self) -> bool {
        self.is_killed.load(SeqCst)
    }
}

/// Passes the commands of one project to its [`Run`].
struct RunExecutor<'a> {
    run: &'a Run,
    root: PathBuf,
}

impl Executor for RunExecutor<'_> {
    fn execute(&self, job: Job<'_>) -> Result<i32, Diagnostics> {
        self.run.execute(&self.root, job, &[])
    }

    fn execute_with_files(&self, job: Job<'_>, files: &[ChangedFile]) -> Result<i32, Diagnostics> {
        self.run.execute(&self.root, job, files)
    }
}

/// Collects the output of one stack's apply, and adds it to what the run has shown.
struct Console<'a> {
    run: &'a Run,
    stdout: Vec<u8>,
    stderr: Vec<u8>,
}

impl Observer for Console<'_> {
    fn starting(&mut self, _: &Task) {}

    fn output(&mut self) -> Option<Output<'_>> {
        Some(Output { stdout: &mut self.stdout, stderr: &mut self.stderr })
    }

    fn report(&mut self, diagnostics: Diagnostics) {
        self.run.show_errors(&diagnostics);
    }
}

impl Drop for Console<'_> {
    fn drop(&mut self) {
        self.run.show(&String::from_utf8_lossy(&[&self.stdout[..], &self.stderr].concat()));
    }
}

impl Host for Run {
    fn executor<'a>(&'a self, project: &'a Project) -> Option<Box<dyn Executor + 'a>> {
        Some(Box::new(RunExecutor { run: self, root: project.root().to_owned() }))
    }

    fn observer<'a>(&'a self, _: &Deployment) -> Box<dyn Observer + 'a> {
        Box::new(Console { run: self, stdout: Vec::new(), stderr: Vec::new() })
    }

    fn progress(&self, _: Progress) {}

    fn report(&self, diagnostics: Masked) {
        self.show_errors(&diagnostics.into());
    }

    fn pause(&self, _: std::time::Duration) {}
}
