//! A simulation of a team at work, to find the faults that nobody has listed.
//!
//! From a seed, two clones make random commits, and plan and apply them while steps fail, are killed, or lose a push or
//! a state. `invariants.rs` says what must hold throughout. Once the faults stop, deploying must converge.
//!
//! `TERRACE_SEEDS=0..20000` chooses other seeds. A seed that fails prints all that happened.

mod code;
mod command;
mod invariants;
mod terraform;
mod world;

use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use self::code::{Code, CodeGenerator, state_file};
use self::command::Fault;
use self::world::{ApplyOptions, Engine, World};
use crate::analysis::select::Wanted;
use crate::deploy::review::{Review, Status};

/// How many actions the team takes for one seed.
const STEPS: usize = 9;
/// The most rounds of `plan` and `apply` after the faults stop. Each but the last may end with a repair of the code, or
/// with stacks that had to wait.
const MOST_ROUNDS_TO_CONVERGE: usize = 6;

/// The users of the two clones, who take random actions.
struct Team {
    world: Arc<World>,
    generator: CodeGenerator,
    /// The last review of each clone.
    reviews: [Option<Arc<Review>>; 2],
}

impl Team {
    fn new(world: Arc<World>, seed: u64) -> Self {
        let mut generator = CodeGenerator::new(seed);
        let mut code = Code::default();
        for _ in 0..generator.random.usize(2..5) {
            generator.add_stack(&mut code);
        }
        world.commit(code, "the first stacks");
        world.pull(0);
        world.pull(1);
        Self { world, generator, reviews: [None, None] }
    }

    /// Draws true in `percent` of all calls.
    fn chance(&mut self, percent: u32) -> bool {
        self.generator.random.u32(0..100) < percent
    }

    /// Draws up to two faults for one run. In `percent` of all calls there is at least one.
    fn faults(&mut self, percent: u32) -> Vec<Fault> {
        let mut faults = Vec::new();
        while faults.len() < 2 && self.chance(if faults.is_empty() { percent } else { 20 }) {
            let random = &mut self.generator.random;
            let at_steps = [
                Fault::FailStep,
                Fault::GoOffline,
                Fault::DropAnswer,
                Fault::Kill,
                Fault::Kill,
                Fault::Overtake,
            ];
            let at_applies =
                [Fault::Taint, Fault::Throttle, Fault::Interrupt, Fault::LoseState, Fault::HideFailure];
            let fault = if random.bool() {
                random.choice(at_steps).unwrap()(random.usize(0..22))
            } else {
                random.choice(at_applies).unwrap()(random.usize(0..3))
            };
            faults.push(fault);
        }
        faults
    }

    /// Takes one random action: a commit, a plan, an apply, or a push of the states that were not saved.
    fn step(&mut self) {
        let clone = self.generator.random.usize(0..2);
        match self.generator.random.u32(0..10) {
            0..4 => self.commit(),
            4 => self.apply(clone),
            5 if self.chance(50) => self.push_errored_states(),
            _ => {
                if self.chance(80) {
                    self.world.pull(clone);
                }
                let wanted = if self.chance(85) { Wanted::Pending } else { Wanted::All };
                let faults = self.faults(10);
                self.reviews[clone] = self.world.plan(clone, wanted, &faults);
                // A review may wait for its approval while others go on.
                if self.chance(85) {
                    self.apply(clone);
                }
            }
        }
    }

    /// Commits one or two random changes to the code.
    fn commit(&mut self) {
        let mut code = self.world.latest_code();
        let earlier = self.world.facts().codes.clone();
        let mut subject = self.generator.change(&mut code, &earlier);
        if self.chance(35) {
            subject += &format!(", {}", self.generator.change(&mut code, &earlier));
        }
        self.world.commit(code, &subject);
    }

    /// Applies the clone's last review with random options and faults, and checks `status` afterwards.
    fn apply(&mut self, clone: usize) {
        let Some(review) = self.reviews[clone].clone() else { return };
        let dirs: Vec<String> = review.stacks().iter().map(|stack| stack.stack.clone()).collect();
        let dir = self.generator.random.choice(dirs);
        let how = ApplyOptions {
            may_destroy: self.chance(85),
            skips_failed: self.chance(50),
            dir: dir.filter(|_| self.chance(12)),
        };
        let faults = self.faults(50);
        self.world.apply(clone, &review, &how, &faults);
        if !faults.is_empty() && self.chance(40) {
            self.world.apply(clone, &review, &how, &[]);
        }
        let observer = self.generator.random.usize(0..2);
        self.world.check_status(observer);
    }

    /// Does what the error about `errored.tfstate` asks for.
    fn push_errored_states(&mut self) {
        for (file, _) in self.world.errored_states() {
            let state = self.world.facts().owners_of_errored_states.remove(&file).unwrap();
            self.world.log(format!("# {} is pushed", file.display()));
            std::fs::rename(file, state_file(&self.world.dir, &state)).unwrap();
        }
    }

    /// Deploys with no faults. Where a plan fails, the team repairs the code as the error says.
    fn converge(&mut self) {
        self.push_errored_states();
        let clone = self.generator.random.usize(0..2);
        let mut code = self.world.latest_code();
        code.reconnect();
        for _ in 0..MOST_ROUNDS_TO_CONVERGE {
            if code != self.world.latest_code() {
                self.world.commit(code.clone(), "repair");
            }
            self.world.pull(clone);
            let review = self.world.plan(clone, Wanted::Pending, &[]).expect("planning works");
            if review.stacks().is_empty() {
                self.world.pull(1 - clone);
                self.world.check_status(1 - clone);
                assert_eq!(
                    self.world.check_status(clone),
                    [""; 0],
                    "nothing is planned, but stacks are pending"
                );
                return self.world.check_nothing_is_left_over();
            }
            let failed = review.stacks().iter().filter(|stack| stack.status == Status::Failed);
            let lost = failed.filter(|stack| {
                stack
                    .error
                    .as_ref()
                    .is_some_and(|error| error.contains(".state-moved") || error.contains("cannot move"))
            });
            for name in lost.map(|stack| stack.name()) {
                if let Some(number) =
                    code.0.values().find(|stack| stack.name() == name).map(|stack| stack.number)
                {
                    self.generator.move_state(&mut code, number);
                    code.reconnect();
                }
            }
            self.world.apply(
                clone,
                &review,
                &ApplyOptions { may_destroy: true, skips_failed: true, dir: None },
                &[],
            );
        }
        panic!("deploying does not converge");
    }
}

/// Runs the simulation for one seed. If an invariant fails, the error tells all that happened.
fn simulate(engine: Engine, seed: u64) -> Result<(), String> {
    let world = World::new(engine);
    let run = AssertUnwindSafe(|| {
        let mut team = Team::new(world.clone(), seed);
        for _ in 0..STEPS {
            team.step();
        }
        // Two states of one stack, one of which only a dead runner knew of, are for a person to join.
        if world.facts().unrecoverable.is_empty() {
            team.converge();
        }
        world.check_record_for_secrets();
    });
    std::panic::catch_unwind(run).map_err(|panic| {
        let cause =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        format!("{}\nseed {seed}: {}", world.transcript(), cause.unwrap_or_default())
    })
}

/// Runs many seeds in parallel, and panics with the shortest failure.
fn simulate_all(engine: Engine, usual_seeds: Range<u64>) {
    let chosen = std::env::var("TERRACE_SEEDS").ok().and_then(|text| {
        let (start, end) = text.split_once("..")?;
        Some(start.parse().ok()?..end.parse().ok()?)
    });
    let seeds = chosen.unwrap_or(usual_seeds);
    let next = AtomicU64::new(seeds.start);
    let work = || {
        let own = std::iter::repeat_with(|| next.fetch_add(1, Ordering::SeqCst))
            .take_while(|seed| *seed < seeds.end);
        own.filter_map(|seed| simulate(engine, seed).err()).take(10).collect::<Vec<_>>()
    };
    let failures: Vec<String> = std::thread::scope(|scope| {
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    if let Some(shortest) = failures.iter().min_by_key(|transcript| transcript.len()) {
        let verdicts: Vec<&str> = failures
            .iter()
            .filter_map(|transcript| transcript.rsplit_once("\nseed "))
            .map(|it| it.1)
            .collect();
        panic!("{shortest}\n\nThese seeds fail:\n{}", verdicts.join("\n"));
    }
}

#[test]
fn the_invariants_hold_through_random_changes_and_faults() {
    simulate_all(Engine::InProcess, 0..200);
}

#[test]
#[ignore = "needs OpenTofu"]
fn the_invariants_hold_with_opentofu() {
    simulate_all(Engine::OpenTofu, 0..6);
}
