//! Reports an entry of `after`, `watch` or the like that matches nothing.

use crate::analysis::changes::Watches;
use crate::analysis::check::{CheckedProject, Find, Finding, Rule};
use crate::analysis::deployments::unmatched_members;
use crate::analysis::select::Groups;
use crate::base::diagnostic::{Diagnostic, Severity, nearest};
use crate::base::files::Files;
use crate::base::path::ProjectPath;
use crate::codegen::project::{Reference, Stack};

pub(super) const RULE: Rule = Rule {
    name: "dangling-reference",
    severity: Severity::Warning,
    summary: "A stack refers to nothing",
    finds: "An `after`, `before`, `wants`, `wanted_by` or `watch`, or a deployment's `stacks`, that matches nothing",
    ignores: "",
    find: Find::InWorkingTree(find),
};

fn find(checked: &CheckedProject) -> Vec<Finding> {
    let mut findings = Vec::new();
    let watches = Watches::default();
    let mut groups = Groups::new(checked.project);
    for stack in checked.project.stacks() {
        let related = [&stack.after, &stack.before, &stack.wants, &stack.wanted_by].into_iter().flatten();
        let dangling = related.filter(|entry| !groups.names_any(stack, entry));
        findings.extend(dangling.map(|entry| finding(checked, stack, entry, "stack")));
        let unmatched =
            stack.watch.iter().filter(|entry| !watches.matches_a_file(checked.files, stack, entry));
        findings.extend(unmatched.map(|entry| finding(checked, stack, entry, "file")));
    }
    for entry in unmatched_members(checked.project) {
        let warning = Diagnostic::warning(format!("no stack matches {}", entry.text)).at(&entry.span);
        findings.push(RULE.finding(&entry.text, warning.hint("correct the entry, or remove it")));
    }
    findings
}

/// The finding for an `entry` of `stack` that matches no `what`, which is `stack` or `file`.
fn finding(checked: &CheckedProject, stack: &Stack, entry: &Reference, what: &str) -> Finding {
    let (target, near) = match entry.text.strip_prefix("tag:") {
        Some(tag) => {
            let tags = checked.project.stacks().iter().flat_map(|stack| &stack.tags);
            (entry.text.to_string(), nearest(tag, tags.map(|tag| &**tag)).map(|near| format!("tag:{near}")))
        }
        None => {
            let path = stack.dir.resolve_clamped(&entry.text);
            (path.to_string(), near_path(checked.files, &path))
        }
    };
    let remedy =
        near.map_or("correct the entry, or remove it".to_owned(), |near| format!("did you mean {near}?"));
    let warning = Diagnostic::warning(format!("no {what} matches {target}")).at(&entry.span).hint(remedy);
    RULE.finding(target, warning.in_stack(&stack.dir))
}

/// The path beside `path` whose name is most like its own, as a suggestion.
fn near_path(files: &dyn Files, path: &ProjectPath) -> Option<String> {
    let parent = path.parent()?;
    let entries = files.list(&parent).ok()?;
    let others = entries.iter().map(|entry| &*entry.name).filter(|name| *name != path.name());
    Some(parent.child(nearest(path.name(), others)?).to_string())
}
