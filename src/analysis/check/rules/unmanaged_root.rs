//! Reports a root module or a Terragrunt unit that is no stack, and so is never planned.

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use crate::analysis::check::{CheckedProject, Find, Finding, Rule};
use crate::analysis::terraform::Backend;
use crate::analysis::terragrunt::{find_units, is_unit};
use crate::base::diagnostic::{Diagnostic, Severity};
use crate::base::path::ProjectPath;
use crate::codegen::project::Directory;

pub(super) const RULE: Rule = Rule {
    name: "unmanaged-root",
    severity: Severity::Warning,
    summary: "A directory with a backend is not a stack",
    finds: "A directory with a backend, or a Terragrunt unit, that is not a stack",
    ignores: "Directories that a stack calls, links to or vendors; those behind `.tmskip`",
    find: Find::InWorkingTree(find),
};

fn find(checked: &CheckedProject) -> Vec<Finding> {
    let project = checked.project;
    // What a stack calls as a module or links to is that stack's code.
    let used: FxHashSet<&ProjectPath> = checked.inputs.iter().flatten().map(|input| &input.path).collect();
    let unmanaged = |directory: &Directory| {
        let dir = &directory.path;
        if project.stack_at(dir.as_str()).is_some() || used.contains(dir) || checked.is_vendored(dir) {
            return None;
        }
        if is_unit(directory) {
            return None;
        }
        let backend = Backend::of(checked.files, dir, &project.config)?;
        let warning = Diagnostic::warning(format!("{dir} has a backend, but is not a stack"))
            .at(&backend.span)
            .note("`list --changed` never names it, so it is never planned")
            .hint("make it a stack with `terrace create`, or move it in with `terrace move`");
        let finding = RULE.finding(dir, warning);
        let is_linked = finding.file().is_some_and(|file| used.contains(&file));
        (!is_linked && !backend.is_generated(&project.config)).then_some(finding)
    };
    let mut findings: Vec<_> = project.directories().par_iter().filter_map(unmanaged).collect();
    let units = find_units(project, checked.reader);
    let dirs = units.iter().map(|unit| &unit.dir);
    for dir in dirs.filter(|dir| project.stack_at(dir.as_str()).is_none() && !used.contains(dir)) {
        let warning = Diagnostic::warning(format!("{dir} is a Terragrunt unit, but not a stack"));
        findings.push(
            RULE.finding(dir, warning.in_stack(dir).hint("`terrace create --all-terragrunt` makes it one")),
        );
    }
    findings
}
