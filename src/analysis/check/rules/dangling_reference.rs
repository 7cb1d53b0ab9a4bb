use crate::analysis::changes::Watches;
use crate::analysis::check::{Find, Finding, Rule, Subject};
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
    spares: "",
    find: Find::Now(find),
};

fn find(subject: &Subject) -> Vec<Finding> {
    let mut findings = Vec::new();
    let watches = Watches::default();
    let mut groups = Groups::new(subject.project);
    for stack in subject.project.stacks() {
        let related = [&stack.after, &stack.before, &stack.wants, &stack.wanted_by].into_iter().flatten();
        let dangling = related.filter(|entry| !groups.names_any(stack, entry));
        findings.extend(dangling.map(|entry| finding(subject, stack, entry, "stack")));
        let unmatched =
            stack.watch.iter().filter(|entry| !watches.matches_a_file(subject.files, stack, entry));
        findings.extend(unmatched.map(|entry| finding(subject, stack, entry, "file")));
    }
    for entry in unmatched_members(subject.project) {
        let warning = Diagnostic::warning(format!("no stack matches {}", entry.text)).at(&entry.span);
        findings.push(RULE.finding(&entry.text, warning.hint("correct the entry, or remove it")));
    }
    findings
}

fn finding(subject: &Subject, stack: &Stack, entry: &Reference, what: &str) -> Finding {
    let (target, near) = match entry.text.strip_prefix("tag:") {
        Some(tag) => {
            let tags = subject.project.stacks().iter().flat_map(|stack| &stack.tags);
            (entry.text.to_string(), nearest(tag, tags.map(|tag| &**tag)).map(|near| format!("tag:{near}")))
        }
        None => {
            let path = stack.dir.resolve_clamped(&entry.text);
            (path.to_string(), near_path(subject.files, &path))
        }
    };
    let remedy =
        near.map_or("correct the entry, or remove it".to_owned(), |near| format!("did you mean {near}?"));
    let warning = Diagnostic::warning(format!("no {what} matches {target}")).at(&entry.span).hint(remedy);
    RULE.finding(target, warning.in_stack(&stack.dir))
}

fn near_path(files: &dyn Files, path: &ProjectPath) -> Option<String> {
    let parent = path.parent()?;
    let entries = files.list(&parent).ok()?;
    let others = entries.iter().map(|entry| &*entry.name).filter(|name| *name != path.name());
    Some(parent.child(nearest(path.name(), others)?).to_string())
}
