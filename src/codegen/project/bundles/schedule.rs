//! Evaluates all instances, each after those that it looks up.
//!
//! An alias is known only once its instance is evaluated, so no order can be worked out beforehand. An instance
//! that asks for an unknown one is put aside, and evaluated anew when that key turns up. When nothing else can go
//! on, it is told that there is no such bundle, which it may survive with `tm_try`.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::Bundles;
use super::instance::{Instance, Request};
use super::registry::{Key, Registry};
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::codegen::project::Project;
use crate::language::eval::Evaluator;
use crate::language::eval::functions::{Catalogue, WithBundles};
use crate::language::syntax::Name;
use crate::language::value::{Error, Value};

/// A key, and the environment that it is looked for in.
type Question = (Key, Option<Name>);

struct Job {
    request: Request,
    /// The questions that are answered with "there is none".
    denied: Vec<Question>,
    /// Whether the last of `denied` is being tried out.
    is_on_trial: bool,
}

struct Waiting {
    question: Question,
    class: Option<Name>,
    /// What becomes of it if there is no answer, once that has been tried.
    failure: Option<Diagnostics>,
}

enum Outcome {
    Done(Box<Instance>),
    Failed(Diagnostics),
    Asks(Question),
}

struct Asker<'a> {
    registry: &'a Registry,
    job: &'a Job,
    open: OnceLock<Question>,
}

impl Catalogue for Asker<'_> {
    fn bundle(&self, class: &str, key: &str, environment: Option<&str>) -> Result<Value, Error> {
        let environment = environment.or(self.job.request.environment());
        let question = ((class.into(), key.into()), environment.map(Name::from));
        let is_denied = self.job.denied.contains(&question);
        if !is_denied && let Some(found) = self.registry.find(&question.0, environment) {
            return Ok(found.public.clone());
        }
        if !is_denied {
            _ = self.open.set(question);
        }
        let place = environment.map(|id| format!(" in `{id}`")).unwrap_or_default();
        let message = format!("no instance of {class:?} has the alias or uuid {key:?}{place}");
        Err(Error { message, fatal: !is_denied })
    }

    fn bundles(&self, _: &str, _: Option<&str>) -> Result<Value, Error> {
        Err("it works in templates and components, but not in a bundle".into())
    }
}

pub(super) struct Scheduler<'a> {
    project: &'a Project,
    terramate: &'a Value,
    jobs: Vec<Job>,
    waiting: BTreeMap<usize, Waiting>,
    waiting_for: FxHashMap<Key, Vec<usize>>,
    errors: Diagnostics,
}

impl<'a> Scheduler<'a> {
    pub fn new(project: &'a Project, terramate: &'a Value, requests: Vec<Request>) -> Self {
        let jobs =
            requests.into_iter().map(|request| Job { request, denied: Vec::new(), is_on_trial: false });
        let (waiting, waiting_for, errors) = Default::default();
        Self { project, terramate, jobs: jobs.collect(), waiting, waiting_for, errors }
    }

    /// Fills the registry.
    pub fn run(mut self, bundles: &mut Bundles) -> Diagnostics {
        let mut ready: Vec<usize> = (0..self.jobs.len()).collect();
        while !ready.is_empty() {
            let outcomes: Vec<_> =
                ready.par_iter().map(|&index| self.attempt(&self.jobs[index], bundles)).collect();
            let mut answered = Vec::new();
            for (index, outcome) in ready.into_iter().zip(outcomes) {
                answered.extend(self.record(index, outcome, bundles));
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
        evaluator.bind("global", job.request.global.clone());
        evaluator
    }

    fn attempt(&self, job: &Job, bundles: &Bundles) -> Outcome {
        let asker = Asker { registry: &bundles.registry, job, open: OnceLock::new() };
        let world = WithBundles(self.project.world(), &asker);
        let mut evaluator = self.evaluator(job);
        evaluator.enter_world(&world);
        match (job.request.evaluate(self.project, bundles, &mut evaluator), asker.open.get().cloned()) {
            (_, Some(question)) => Outcome::Asks(question),
            (Ok(instance), None) => Outcome::Done(Box::new(instance)),
            (Err(errors), None) => {
                let name = &job.request.block.name;
                let is_elsewhere = |error: &Diagnostic| {
                    error.span.as_ref().is_none_or(|span| span.source().name != name.span.source().name)
                };
                let placed = errors.into_iter().map(|error| match is_elsewhere(&error) {
                    true => error.related(&name.span, "in this instance"),
                    false => error,
                });
                Outcome::Failed(placed.collect())
            }
        }
    }

    /// Returns the keys that now have an answer.
    fn record(&mut self, index: usize, outcome: Outcome, bundles: &mut Bundles) -> Vec<Key> {
        let job = &mut self.jobs[index];
        let was_on_trial = std::mem::take(&mut job.is_on_trial);
        let (question, failure) = match outcome {
            Outcome::Done(instance) => {
                let keys = instance.keys().collect();
                self.errors.keep(bundles.registry.add(*instance));
                return keys;
            }
            Outcome::Asks(question) => (question, None),
            Outcome::Failed(errors) => match job.denied.pop_if(|_| was_on_trial) {
                Some(question) => (question, Some(errors)),
                None => {
                    self.errors.extend(errors);
                    return Vec::new();
                }
            },
        };
        let job = &self.jobs[index];
        let class =
            job.request.open(self.project, bundles, &mut self.evaluator(job)).ok().map(|(.., class)| class);
        self.waiting_for.entry(question.0.clone()).or_default().push(index);
        self.waiting.insert(index, Waiting { question, class, failure });
        Vec::new()
    }

    /// Answers "there is none", first to those that ask for a class of which no instance is left.
    fn deny(&mut self) -> Vec<usize> {
        let mut left = FxHashMap::<&Name, usize>::default();
        self.waiting.values().flat_map(|it| &it.class).for_each(|class| *left.entry(class).or_default() += 1);
        let untried = self.waiting.iter().filter(|(_, waiting)| waiting.failure.is_none());
        let (hopeless, others): (Vec<_>, Vec<_>) = untried.partition(|(_, waiting)| {
            let asked = &waiting.question.0.0;
            left.get(asked).copied().unwrap_or(0) == usize::from(waiting.class.as_ref() == Some(asked))
        });
        let chosen: Vec<usize> =
            if hopeless.is_empty() { others } else { hopeless }.iter().map(|it| *it.0).collect();
        for &index in &chosen {
            let job = &mut self.jobs[index];
            job.denied.extend(self.waiting.remove(&index).map(|waiting| waiting.question));
            job.is_on_trial = true;
        }
        chosen
    }

    fn report_unanswered(&mut self, registry: &Registry) {
        const MOST_NAMED: usize = 3;
        for (index, waiting) in self.waiting.iter().take(100) {
            let stuck =
                self.waiting.iter().filter(|(_, it)| it.class.as_ref() == Some(&waiting.question.0.0));
            let stuck = stuck.filter(|(other, _)| *other != index).take(MOST_NAMED);
            self.errors.extend(waiting.failure.iter().flat_map(|errors| errors.iter()).map(|error| {
                stuck.clone().fold(error.clone(), |error, (&other, _)| {
                    let name = &self.jobs[other].request.block.name;
                    error.related(&name.span, "this one waits for a bundle too, so they may form a cycle")
                })
            }));
        }
        for job in &self.jobs {
            let late =
                job.denied.iter().find_map(|(key, environment)| registry.find(key, environment.as_deref()));
            let Some(late) = late else { continue };
            let name = &job.request.block.name;
            let message =
                format!("`{}` looks up {:?}, which cannot be evaluated before it", name.text, late.alias);
            let error = Diagnostic::error(message).at(&name.span);
            self.errors.push(
                error.related(&late.name().span, "this one is in a cycle, or looks up a missing bundle"),
            );
        }
    }
}
