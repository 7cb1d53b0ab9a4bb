use crate::analysis::changes::Base;
use crate::analysis::check::{Find, Finding, Rule, Subject};
use crate::analysis::deployments::{Dependency, Deployments, EnvMode, StateOwners};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Severity};
use crate::base::path::ProjectPath;
use crate::codegen::generate::Plan;
use crate::language::syntax::{Name, quote};

pub(super) const RULE: Rule = Rule {
    name: "broken-state-read",
    severity: Severity::Warning,
    summary: "A stack reads an output or a state that is gone",
    finds: "A read of an output that the state's owner does not have, or of a state that a stack had in the base commit and none has now",
    spares: "Outputs read inside `try`, `can` or a branch of a condition, or with `defaults`",
    find: Find::Both(missing_outputs, missing_states),
};

fn missing_outputs(subject: &Subject) -> Vec<Finding> {
    let mut findings = Vec::new();
    for Dependency { reader, needed, owners, .. } in
        subject.dependencies.iter().filter(|read| read.is_certain && !read.needed.is_empty())
    {
        let dirs = || owners.iter().map(|&owner| &subject.deployments[owner].stack.dir);
        let (Some(dir), Some(outputs)) =
            (dirs().next(), dirs().map(|dir| outputs(subject, dir)).collect::<Option<Vec<_>>>())
        else {
            continue;
        };
        let outputs = outputs.concat();
        for (name, span) in needed.iter().filter(|(name, _)| !outputs.contains(name)) {
            let warning = Diagnostic::warning(format!("{dir} has no output `{name}`"))
                .at(span)
                .hint(format!("add `output {}` to {dir}, or stop reading it", quote(name)))
                .suggest(name, outputs.iter().map(|output| &**output));
            findings.push(
                RULE.finding(
                    format!("{dir} {name}"),
                    warning.in_stack(&subject.deployments[*reader].stack.dir),
                ),
            );
        }
    }
    findings
}

/// `None` if they cannot all be read.
fn outputs(subject: &Subject, dir: &ProjectPath) -> Option<Vec<Name>> {
    let module = subject.reader.module(dir);
    let names =
        module.code().blocks_of("output").filter_map(|block| Some(block.labels.first()?.text.clone()));
    (module.has_code() && module.code().errors.is_empty()).then(|| names.collect())
}

fn missing_states(subject: &Subject, base: &Base) -> Result<Vec<Finding>, Diagnostics> {
    let foreign: Vec<_> = subject
        .dependencies
        .iter()
        .flat_map(|read| read.foreign.iter().map(move |state| (read, state)))
        .collect();
    if foreign.is_empty() || (base.paths.is_empty() && subject.plan.directories.is_empty()) {
        return Ok(Vec::new());
    }
    let before = Deployments::new(base.project(subject.project)?, EnvMode::Unknown)?;
    let owners =
        StateOwners::read(&before, &Plan::new(before.project, &ProjectPath::root()).overlay(before.project));
    let findings = foreign.into_iter().filter_map(|(read, state)| {
        let was = owners.owner_of(state)?;
        let warning = Diagnostic::warning(format!(
            "this reads {state}, which was the state of {was} and is now no stack's"
        ));
        let warning = warning.at(&read.span).hint("point it at the state's new location, or stop reading it");
        Some(RULE.finding(state, warning.in_stack(&subject.deployments[read.reader].stack.dir)))
    });
    Ok(findings.collect())
}
