//! Evaluates all bundle instances, each after those that it looks up with `tm_bundle`.
//!
//! An alias is known only once its instance is evaluated, so no order can be worked out beforehand. Instances are
//! evaluated in parallel rounds. One that looks up an unknown key waits, and is evaluated anew when that key turns up.
//!
//! When all that remain are waiting, some are evaluated again with their lookup *denied*: it fails with "there is
//! none", which `tm_try` can catch. An instance that does not survive this goes back to waiting, since another may
//! still bring the key. It is an error if a denied key turns up after all.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::Bundles;
use super::instance::{Instance, PendingInstance};
use super::registry::{InstanceKey, InstanceRegistry};
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::codegen::project::Project;
use crate::language::eval::Evaluator;
use crate::language::eval::functions::{Catalogue, WithBundles};
use crate::language::syntax::Name;
use crate::language::value::{Error, Value};

/// One call of `tm_bundle`: a key, and the environment to find it in.
#[derive(Clone, PartialEq)]
struct Lookup {
    key: InstanceKey,
    environment: Option<Name>,
}

/// An instance to evaluate, with the lookups that have been denied to it.
struct Job {
    pending: PendingInstance,
    /// The lookups that are answered with "there is none".
    denied: Vec<Lookup>,
    /// Whether the last of `denied` is being tried out, and is to be withdrawn if the instance fails.
    is_on_trial: bool,
}

/// The state of an instance that waits for a key.
struct Waiting {
    lookup: Lookup,
    /// The instance's own class, if that can be evaluated.
    class: Option<Name>,
    /// The errors that the instance has if the lookup is denied, once that has been tried.
    failure: Option<Diagnostics>,
}

/// The result of one attempt to evaluate an instance.
enum Attempt {
    Done(Box<Instance>),
    Failed(Diagnostics),
    /// The instance looks up a key that is not known yet.
    WaitsFor(Lookup),
}

/// The answers to one job's `tm_bundle` calls, from the instances evaluated so far.
struct JobLookups<'a> {
    registry: &'a InstanceRegistry,
    job: &'a Job,
    /// The first lookup that had no answer.
    unanswered: OnceLock<Lookup>,
}

impl Catalogue for JobLookups<'_> {
    /// The value of `tm_bundle`. A key that is neither known nor denied ends the attempt with a fatal error.
    fn bundle(&self, class: &str, key: &str, environment: Option<&str>) -> Result<Value, Error> {
        let environment = environment.or(self.job.pending.environment());
        let lookup = Lookup {
            key: InstanceKey { class: class.into(), alias_or_uuid: key.into() },
            environment: environment.map(Name::from),
        };
        let is_denied = self.job.denied.contains(&lookup);
        if !is_denied && let Some(found) = self.registry.find(&lookup.key, environment) {
            return Ok(found.public.clone());
        }
        if !is_denied {
            _ = self.unanswered.set(lookup);
        }
        let in_environment = environment.map(|id| format!(" in `{id}`")).unwrap_or_default();
        let message = format!("no instance of {class:?} has the alias or uuid {key:?}{in_environment}");
        Err(Error { fatal: !is_denied, ..Error::from(message) })
    }

    fn bundles(&self, _: &str, _: Option<&str>) -> Result<Value, Error> {
        Err("it works in templates and components, but not in a bundle".into())
    }
}

/// The state of evaluating all instances. A job is named by its index in `jobs`.
pub(super) struct Scheduler<'a> {
    project: &'a Project,
    terramate: &'a Value,
    jobs: Vec<Job>,
    waiting: BTreeMap<usize, Waiting>,
    /// The jobs that have waited for each key.
    waiting_for: FxHashMap<InstanceKey, Vec<usize>>,
    errors: Diagnostics,
}

impl<'a> Scheduler<'a> {
    pub fn new(project: &'a Project, terramate: &'a Value, pending_instances: Vec<PendingInstance>) -> Self {
        let jobs = pending_instances.into_iter().map(|pending| Job {
            pending,
            denied: Vec::new(),
            is_on_trial: false,
        });

        Self {
            project,
            terramate,
            jobs: jobs.collect(),
            waiting: BTreeMap::new(),
            waiting_for: FxHashMap::default(),
            errors: Diagnostics::default(),
        }
    }

    /// Evaluates all instances into the registry of `bundles`, and returns the errors.
    pub fn run(mut self, bundles: &mut Bundles) -> Diagnostics {
        let mut ready: Vec<usize> = (0..self.jobs.len()).collect();
        while !ready.is_empty() {
            let attempts: Vec<_> =
                ready.par_iter().map(|&index| self.attempt(&self.jobs[index], bundles)).collect();
            let mut answered = Vec::new();
            for (index, attempt) in ready.into_iter().zip(attempts) {
                answered.extend(self.record(index, attempt, bundles));
            }
            let woken = answered.iter().filter_map(|key| self.waiting_for.remove(key)).flatten();
            ready = woken.filter(|index| self.waiting.remove(index).is_some()).collect();
            // Those that wait for a failed instance would only repeat its error.
            if ready.is_empty() && self.errors.is_empty() {
                ready = self.deny();
            }
        }
        if self.errors.is_empty() {
            self.report_unanswered(&bundles.registry);
        }
        self.errors
    }

    fn evaluator(&self, job: &Job) -> Evaluator<'a> {
        let mut evaluator = Evaluator::new(self.project.world(), self.project.root());
        evaluator.bind("terramate", self.terramate.clone());
        evaluator.bind("global", job.pending.global.clone());
        evaluator
    }

    /// Evaluates the instance of `job` once, with the instances known so far.
    fn attempt(&self, job: &Job, bundles: &Bundles) -> Attempt {
        let lookups = JobLookups { registry: &bundles.registry, job, unanswered: OnceLock::new() };
        let world = WithBundles(self.project.world(), &lookups);
        let mut evaluator = self.evaluator(job);
        evaluator.enter_world(&world);
        match (job.pending.evaluate(self.project, bundles, &mut evaluator), lookups.unanswered.get().cloned())
        {
            (_, Some(lookup)) => Attempt::WaitsFor(lookup),
            (Ok(instance), None) => Attempt::Done(Box::new(instance)),
            (Err(errors), None) => {
                let name = &job.pending.block.name;
                let is_elsewhere = |error: &Diagnostic| {
                    error.span.as_ref().is_none_or(|span| span.source().name != name.span.source().name)
                };
                let with_instance = |error: Diagnostic| {
                    if is_elsewhere(&error) { error.related(&name.span, "in this instance") } else { error }
                };
                Attempt::Failed(errors.into_iter().map(with_instance).collect())
            }
        }
    }

    /// Registers the instance of the job at `index`, or keeps its errors, or makes it wait. Returns the keys that have
    /// become known.
    fn record(&mut self, index: usize, attempt: Attempt, bundles: &mut Bundles) -> Vec<InstanceKey> {
        let job = &mut self.jobs[index];
        let was_on_trial = std::mem::take(&mut job.is_on_trial);
        let (lookup, failure) = match attempt {
            Attempt::Done(instance) => {
                let keys = instance.keys().collect();
                self.errors.keep(bundles.registry.add(*instance));
                return keys;
            }
            Attempt::WaitsFor(lookup) => (lookup, None),
            Attempt::Failed(errors) => match job.denied.pop_if(|_| was_on_trial) {
                Some(lookup) => (lookup, Some(errors)),
                None => {
                    self.errors.extend(errors);
                    return Vec::new();
                }
            },
        };
        let job = &self.jobs[index];
        let class =
            job.pending.open(self.project, bundles, &mut self.evaluator(job)).ok().map(|opened| opened.class);
        self.waiting_for.entry(lookup.key.clone()).or_default().push(index);
        self.waiting.insert(index, Waiting { lookup, class, failure });
        Vec::new()
    }

    /// Denies the lookups of waiting jobs, and returns those jobs to be evaluated again. It takes only the jobs that
    /// look up a class of which no other instance is waiting, if there are such, since their key cannot turn up.
    fn deny(&mut self) -> Vec<usize> {
        let mut left = FxHashMap::<&Name, usize>::default();
        for class in self.waiting.values().flat_map(|waiting| &waiting.class) {
            *left.entry(class).or_default() += 1;
        }
        let untried = self.waiting.iter().filter(|(_, waiting)| waiting.failure.is_none());
        let (unanswerable, others): (Vec<_>, Vec<_>) = untried.partition(|(_, waiting)| {
            let asked = &waiting.lookup.key.class;
            left.get(asked).copied().unwrap_or(0) == usize::from(waiting.class.as_ref() == Some(asked))
        });
        let chosen = if unanswerable.is_empty() { others } else { unanswerable };
        let chosen: Vec<usize> = chosen.into_iter().map(|(&index, _)| index).collect();
        for &index in &chosen {
            let job = &mut self.jobs[index];
            job.denied.extend(self.waiting.remove(&index).map(|waiting| waiting.lookup));
            job.is_on_trial = true;
        }
        chosen
    }

    /// Adds the errors of the jobs that still wait, and one for each job whose denied key has turned up after all.
    fn report_unanswered(&mut self, registry: &InstanceRegistry) {
        const MOST_NAMED: usize = 3;
        for (index, waiting) in self.waiting.iter().take(100) {
            let stuck =
                self.waiting.iter().filter(|(_, it)| it.class.as_ref() == Some(&waiting.lookup.key.class));
            let stuck = stuck.filter(|(other, _)| *other != index).take(MOST_NAMED);
            for mut error in waiting.failure.iter().flat_map(|errors| errors.iter()).cloned() {
                for (&other, _) in stuck.clone() {
                    let name = &self.jobs[other].pending.block.name;
                    error = error
                        .related(&name.span, "this one waits for a bundle too, so they may form a cycle");
                }
                self.errors.push(error);
            }
        }
        for job in &self.jobs {
            let late = job
                .denied
                .iter()
                .find_map(|Lookup { key, environment }| registry.find(key, environment.as_deref()));
            let Some(late) = late else { continue };
            let name = &job.pending.block.name;
            let message =
                format!("`{}` looks up {:?}, which cannot be evaluated before it", name.text, late.alias);
            let error = Diagnostic::error(message).at(&name.span);
            self.errors.push(
                error.related(&late.name().span, "this one is in a cycle, or looks up a missing bundle"),
            );
        }
    }
}
