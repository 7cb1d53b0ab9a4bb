//! Reports a call of a local module that does not exist.

use crate::analysis::check::{CheckedProject, Find, Finding, Rule};
use crate::analysis::terraform::{InputKind, PathForm};
use crate::base::diagnostic::{Diagnostic, Severity, nearest};
use crate::base::files::{EntryKind, Files};
use crate::base::git::Ignored;
use crate::base::path::ProjectPath;

pub(super) const RULE: Rule = Rule {
    name: "missing-module",
    severity: Severity::Error,
    summary: "A local module source does not exist",
    finds: "A local module source that does not exist, at any depth of calls",
    ignores: "Modules that no stack calls; those that git ignores, which a step before `init` downloads",
    find: Find::InWorkingTree(find),
};

fn find(checked: &CheckedProject) -> Vec<Finding> {
    let mut findings = Vec::new();
    let ignored = Ignored::new(checked.project.root());
    for (stack, inputs) in checked.project.stacks().iter().zip(&checked.inputs) {
        // What is still to be vendored is left to `stale-code`.
        let missing = inputs.iter().filter(|input| {
            input.kind == InputKind::MissingModule
                && input.form != PathForm::Prefix
                && !checked.is_vendored(&input.path)
                && !ignored.has_module(&input.path)
        });
        for input in missing {
            let mut error = Diagnostic::error(format!("the module {} does not exist", input.path));
            if let Some(span) = &input.span {
                error = error.at(span);
            }
            let error = error.hint(remedy(checked, &input.path));
            findings.push(RULE.finding(&input.path, error.in_stack(&stack.dir)));
        }
    }
    findings
}

/// The hint for a missing module, which suggests a directory with a similar path if there is one.
fn remedy(checked: &CheckedProject, missing: &ProjectPath) -> String {
    let misspelt = || {
        let parent = missing.parent()?;
        let entries = checked.files.list(&parent).ok()?;
        let siblings = entries.iter().filter(|entry| entry.kind == EntryKind::Directory);
        Some(parent.child(nearest(missing.name(), siblings.map(|entry| &*entry.name))?))
    };
    // A stack that changed its depth has the wrong number of `..`, but the right names after them.
    let elsewhere = || {
        let shared_end = |dir: &ProjectPath| {
            dir.names().rev().zip(missing.names().rev()).take_while(|(a, b)| a == b).count()
        };
        let dirs = checked.project.directories().iter().map(|directory| &directory.path);
        dirs.filter(|dir| shared_end(dir) > 0 && checked.project.stack_at(dir.as_str()).is_none())
            .max_by_key(|dir| shared_end(dir))
            .cloned()
    };
    match misspelt().or_else(elsewhere) {
        Some(dir) => format!("did you mean {dir}?"),
        None => "correct the `source`, or restore the module".to_owned(),
    }
}
