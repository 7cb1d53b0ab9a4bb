//! Reports a state read whose output or whose state is gone.

use crate::analysis::changes::Base;
use crate::analysis::check::{CheckedProject, Find, Finding, Rule};
use crate::analysis::deployments::{Dependency, Deployments, EnvMode, StateOwners};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Severity};
use crate::base::path::ProjectPath;
use crate::codegen::generate::Generation;
use crate::language::syntax::{Name, quote};

pub(super) const RULE: Rule = Rule {
    name: "broken-state-read",
    severity: Severity::Warning,
    summary: "A stack reads an output or a state that is gone",
    finds: "A read of an output that the state's owner does not have, or of a state that a stack had in the base commit and none has now",
    ignores: "Outputs read inside `try`, `can` or a branch of a condition, or with `defaults`",
    find: Find::Both(missing_outputs, missing_states),
};

/// The outputs that a state read needs, and that none of its owners declares.
fn missing_outputs(checked: &CheckedProject) -> Vec<Finding> {
    let mut findings = Vec::new();
    for Dependency { reader, needed, owners, .. } in
        checked.dependencies.iter().filter(|read| read.is_certain && !read.needed.is_empty())
    {
        let dirs = || owners.iter().map(|&owner| &checked.deployments[owner].stack.dir);
        let Some(dir) = dirs().next() else { continue };
        let outputs: Option<Vec<_>> = dirs().map(|dir| outputs(checked, dir)).collect();
        let Some(outputs) = outputs else { continue };
        let outputs = outputs.concat();
        for (name, span) in needed.iter().filter(|(name, _)| !outputs.contains(name)) {
            let warning = Diagnostic::warning(format!("{dir} has no output `{name}`"))
                .at(span)
                .hint(format!("add `output {}` to {dir}, or stop reading it", quote(name)))
                .suggest(name, outputs.iter().map(|output| &**output));
            findings.push(
                RULE.finding(
                    format!("{dir} {name}"),
                    warning.in_stack(&checked.deployments[*reader].stack.dir),
                ),
            );
        }
    }
    findings
}

/// The names of the outputs of the module in `dir`, or `None` if they cannot all be read.
fn outputs(checked: &CheckedProject, dir: &ProjectPath) -> Option<Vec<Name>> {
    let module = checked.reader.module(dir);
    let names =
        module.code().blocks_of("output").filter_map(|block| Some(block.labels.first()?.text.clone()));
    (module.has_code() && module.code().errors.is_empty()).then(|| names.collect())
}

/// The reads of a state that no stack has, although one had it in the base commit.
fn missing_states(checked: &CheckedProject, base: &Base) -> Result<Vec<Finding>, Diagnostics> {
    let foreign: Vec<_> = checked
        .dependencies
        .iter()
        .flat_map(|read| read.foreign.iter().map(move |state| (read, state)))
        .collect();
    if foreign.is_empty() || (base.paths.is_empty() && checked.generation.directories.is_empty()) {
        return Ok(Vec::new());
    }
    let before = Deployments::new(base.project(checked.project)?, EnvMode::Unknown)?;
    let owners = StateOwners::read(
        &before,
        &Generation::new(before.project, &ProjectPath::root()).overlay(before.project),
    );
    let findings = foreign.into_iter().filter_map(|(read, state)| {
        let was = owners.owner_of(state)?;
        let warning = Diagnostic::warning(format!(
            "this reads {state}, which was the state of {was} and is now no stack's"
        ));
        let warning = warning.at(&read.span).hint("point it at the state's new location, or stop reading it");
        Some(RULE.finding(state, warning.in_stack(&checked.deployments[read.reader].stack.dir)))
    });
    Ok(findings.collect())
}
