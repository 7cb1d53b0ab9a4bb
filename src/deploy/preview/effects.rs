//! Finds the blocks of a root module that one output of another stack reaches, by following the references in its code.

use rustc_hash::{FxHashMap, FxHashSet};

use super::PlannedOutputs;
use crate::analysis::deployments::{Dependency, DependencyKind, DeploymentId};
use crate::deploy::stack::runner::StackRunner;
use crate::language::syntax::{Block, Expr, Step};

/// The name that stands for all `provider` blocks.
const PROVIDERS: &str = "provider";

/// A reference from one object of the module to another.
struct ObjectReference {
    /// The object that has the reference.
    user: String,
    /// The names that follow that of the used object, such as `outputs` and `id` in `data.a.b.outputs.id`.
    names: Vec<String>,
}

/// The references of one root module. Objects are named as in `local.x`, `data.a.b`, `aws_vpc.main` and `module.m`.
pub(in crate::deploy) struct OutputEffects<'a> {
    runner: &'a StackRunner<'a>,
    /// The references to each object.
    uses: FxHashMap<String, Vec<ObjectReference>>,
}

/// The objects that one output reaches.
pub(in crate::deploy) struct ReachedObjects(FxHashSet<String>);

impl<'a> OutputEffects<'a> {
    pub fn new(runner: &'a StackRunner<'a>) -> Self {
        let mut effects = Self { runner, uses: FxHashMap::default() };
        for block in &runner.tree.analysis.reader.module(runner.code_dir()).code().blocks {
            if &*block.kind == "locals" {
                for local in &block.body.attributes {
                    effects.add(&format!("local.{}", local.name), &local.value);
                }
            } else if let Some(user) = object_of(block) {
                block.body.for_each_value(&mut |expr| effects.add(&user, expr));
            }
        }
        effects
    }

    /// Notes each reference in `expr`, which is part of the object `user`.
    fn add(&mut self, user: &str, expr: &Expr) {
        expr.for_each_reference(&mut |root, steps, _| {
            let names: Vec<String> = steps.iter().filter_map(Step::name).map(ToString::to_string).collect();
            let length = if &**root == "data" { 2 } else { 1 };
            if names.len() >= length {
                let used = format!("{root}.{}", names[..length].join("."));
                self.uses
                    .entry(used)
                    .or_default()
                    .push(ObjectReference { user: user.to_owned(), names: names[length..].to_vec() });
            }
        });
    }

    /// The objects whose values may depend on one `output` of `producer`.
    pub fn of(&self, producer: DeploymentId, planned: &PlannedOutputs, output: &str) -> ReachedObjects {
        let may_use =
            |it: &&Dependency| it.used.as_ref().is_none_or(|used| used.iter().any(|name| **name == *output));
        let dependencies = self.runner.tree.dependencies().of(self.runner.deployment.id).iter();
        let reads = dependencies.filter(|it| it.owners.contains(&producer)).filter(may_use);
        // Each object comes with whether it still holds all outputs, so that a reference to it chooses among them.
        let mut pending: Vec<(String, bool)> = reads.flat_map(|read| self.sources_of(read, output)).collect();
        let mut seen: FxHashSet<(String, bool)> = pending.iter().cloned().collect();
        while let Some((object, holds_all)) = pending.pop() {
            for reference in self.uses.get(&object).into_iter().flatten() {
                let chosen = reference.names.iter().find(|name| holds_all && planned.has(name));
                let next = (reference.user.clone(), holds_all && chosen.is_none());
                if chosen.is_none_or(|name| name == output) && seen.insert(next.clone()) {
                    pending.push(next);
                }
            }
        }
        ReachedObjects(seen.into_iter().map(|(object, _)| object).collect())
    }

    /// The objects through which one output of a dependency enters the root module, each with whether it holds all
    /// outputs.
    fn sources_of(&self, read: &Dependency, output: &str) -> Vec<(String, bool)> {
        let runner = self.runner;
        let module = runner.tree.analysis.reader.module(runner.code_dir());
        let all_of =
            |kind| module.code().blocks_of(kind).filter_map(object_of).map(|it| (it, false)).collect();
        match read.kind {
            DependencyKind::Input => {
                let inputs = runner.tree.project().directory_of(runner.deployment.stack).inputs();
                let own = inputs.filter(|input| {
                    input.span.source().name == read.span.source().name
                        && input.span.range().contains(&read.span.range().start)
                });
                own.map(|input| (format!("var.{}", input.name), false)).collect()
            }
            DependencyKind::StateRead => {
                match module.code().blocks_of("data").find(|it| it.span == read.span) {
                    Some(block) => object_of(block).map(|object| (object, true)).into_iter().collect(),
                    None => all_of("module"),
                }
            }
            DependencyKind::UnitOutputs | DependencyKind::UnitOrder => {
                let blocks = runner.unit.iter().flat_map(|unit| &unit.dependencies);
                let uses: Vec<_> = blocks.filter(|it| it.span == read.span).flat_map(|it| &it.uses).collect();
                let of_output =
                    uses.iter().filter(|it| it.output.as_ref().is_none_or(|name| **name == *output));
                let variables: Option<Vec<_>> =
                    of_output.map(|it| Some((format!("var.{}", it.input.as_ref()?), false))).collect();
                // With no reference in `inputs`, the outputs take a way that is not followed.
                variables.filter(|_| !uses.is_empty()).unwrap_or_else(|| all_of("variable"))
            }
        }
    }
}

impl ReachedObjects {
    /// Whether the resource at `address` is reached, or the module call that it is in.
    pub fn includes(&self, address: &str) -> bool {
        let mut names = address.split(['.', '[']);
        let head = names.next().zip(names.next()).map(|(kind, name)| format!("{kind}.{name}"));
        head.is_some_and(|head| self.0.contains(&head))
    }

    pub fn includes_a_provider(&self) -> bool {
        self.0.contains(PROVIDERS)
    }
}

/// The name by which expressions refer to `block`, if they can.
fn object_of(block: &Block) -> Option<String> {
    let labels = block.labels.iter().map(|label| &*label.text).collect::<Vec<_>>().join(".");
    match &*block.kind {
        "resource" => Some(labels),
        "data" | "module" | "ephemeral" => Some(format!("{}.{labels}", block.kind)),
        "variable" => Some(format!("var.{labels}")),
        "provider" => Some(PROVIDERS.to_owned()),
        _ => None,
    }
}
