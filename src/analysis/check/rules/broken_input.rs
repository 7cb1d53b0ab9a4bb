//! Reports an `input` block that cannot get its value.

use std::sync::OnceLock;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::analysis::check::{CheckedProject, Find, Finding, Rule};
use crate::analysis::deployments::DependencyKind;
use crate::analysis::terraform::ModuleCode;
use crate::base::diagnostic::{Diagnostic, Severity, Span};
use crate::codegen::project::{Input, Stack, is_config_file};
use crate::language::syntax::{Expr, ExprKind, Name, quote};

pub(super) const RULE: Rule = Rule {
    name: "broken-input",
    severity: Severity::Error,
    summary: "An input cannot get its value",
    finds: "An `input` whose stack or output does not exist, or that cannot run after its producer because of a cycle",
    ignores: "Outputs read inside `tm_try` or `tm_can`",
    find: Find::InWorkingTree(find),
};

/// A stack that an `input` can name, since it has an id.
struct Producer<'a> {
    stack: &'a Stack,
    /// The names of its outputs, read on first use. `None` if they cannot all be read.
    outputs: OnceLock<Option<Vec<Name>>>,
}

fn find(checked: &CheckedProject) -> Vec<Finding> {
    let project = checked.project;
    let producers: FxHashMap<&str, Producer> = (project.stacks().iter())
        .filter_map(|stack| Some((stack.id()?, Producer { stack, outputs: OnceLock::new() })))
        .collect();
    let in_stack = |stack: &Stack| {
        let mut inputs = project.directory_of(stack).inputs().peekable();
        // What cannot be evaluated is left to `stale-code`.
        let scope = inputs.peek().and_then(|_| checked.globals.for_stack(stack).ok());
        let faults = inputs.filter_map(|input| {
            let id =
                scope.as_ref()?.evaluator().evaluate_string(&input.from_stack_id, "from_stack_id").ok()?;
            Some(match producers.get(&*id) {
                Some(producer) if producer.stack.index == stack.index => {
                    let error = Diagnostic::error("this input comes from its own stack")
                        .at(&input.from_stack_id.span)
                        .hint("name the stack that has the output");
                    vec![(stack.dir.to_string(), error)]
                }
                Some(producer) => missing_outputs(checked, input, producer),
                None => {
                    let error = Diagnostic::error(format!("no stack has the id {id:?}"))
                        .at(&input.from_stack_id.span)
                        .hint("set `from_stack_id` to the `id` of the stack that has the output")
                        .suggest(&id, producers.keys().copied());
                    vec![(id.to_string(), error)]
                }
            })
        });
        let findings = faults.flatten().map(|(cause, error)| RULE.finding(cause, error.in_stack(&stack.dir)));
        findings.collect::<Vec<_>>()
    };
    let mut findings: Vec<_> = project.stacks().par_iter().flat_map_iter(in_stack).collect();
    findings.extend(checked.unordered(RULE, &[DependencyKind::Input]));
    findings
}

/// An error, with its cause, for each output that `input` needs and the producer lacks.
fn missing_outputs(
    checked: &CheckedProject,
    input: &Input,
    producer: &Producer,
) -> Vec<(String, Diagnostic)> {
    let dir = &producer.stack.dir;
    let outputs = producer.outputs.get_or_init(|| {
        // Configuration that is about to be generated may declare more.
        if checked
            .generation
            .changes()
            .any(|change| is_config_file(change.path.name()) && change.path.is_within(dir))
        {
            return None;
        }
        let code = ModuleCode::read(checked.files, dir);
        let written = code.blocks_of("output").filter_map(|block| Some(block.labels.first()?.text.clone()));
        let declared =
            checked.project.directory_of(producer.stack).outputs().map(|output| output.name.clone());
        // With no Terraform code at all, the sharing backend's command gets its outputs in some other way.
        (code.errors.is_empty() && !code.blocks.is_empty()).then(|| written.chain(declared).collect())
    });
    let Some(outputs) = outputs else { return Vec::new() };
    let mut needed = Vec::new();
    needed_outputs(&input.value, &mut needed);
    let missing = needed.into_iter().filter(|(name, _)| !outputs.contains(name)).map(|(name, span)| {
        let error = Diagnostic::error(format!("{dir} has no output `{name}`"))
            .at(span)
            .hint(format!("add `output {}` to {dir}", quote(name)))
            .suggest(name, outputs.iter().map(|output| &**output));
        (format!("{dir} output {name}"), error)
    });
    missing.collect()
}

/// The outputs that `expr` fails without.
fn needed_outputs<'a>(expr: &'a Expr, needed: &mut Vec<(&'a Name, &'a Span)>) {
    match (&expr.kind, expr.as_reference()) {
        (ExprKind::Call(call), _) if matches!(&*call.name, "tm_try" | "tm_can") => {}
        (_, Some((name, [step, ..]))) if &**name == "outputs" => {
            needed.extend(step.name().map(|output| (output, &expr.span)));
        }
        _ => expr.for_each_child(&mut |child| needed_outputs(child, needed)),
    }
}
