//! `dangling-reference`: an `after`, `before`, `wants`, `wanted_by` or `watch` that matches nothing.

use crate::check::{Finding, Rule, Subject};
use crate::diagnostic::{Diagnostic, nearest};
use crate::path::ProjectPath;
use crate::project::{EntryKind, Files, Reference, Stack};
use crate::terraform::Reader;

pub(super) fn find(subject: &Subject) -> Vec<Finding> {
    let mut findings = Vec::new();
    for stack in subject.project.stacks() {
        let related = [&stack.after, &stack.before, &stack.wants, &stack.wanted_by].into_iter().flatten();
        let dangling = related.filter(|entry| !subject.relations.names_any(stack, entry));
        findings.extend(dangling.map(|entry| finding(subject, stack, entry, "stack")));
        let unmatched = stack
            .watch
            .iter()
            .filter(|entry| !matches_a_file(subject.files, &stack.dir.resolve_clamped(&entry.text)));
        findings.extend(unmatched.map(|entry| finding(subject, stack, entry, "file")));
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
    Rule::DanglingReference.finding(target, warning.in_stack(&stack.dir))
}

fn near_path(files: &dyn Files, path: &ProjectPath) -> Option<String> {
    let parent = path.parent()?;
    let entries = files.list(&parent).ok()?;
    let others = entries.iter().map(|entry| &*entry.name).filter(|name| *name != path.name());
    Some(parent.child(nearest(path.name(), others)?).to_string())
}

fn matches_a_file(files: &dyn Files, pattern: &ProjectPath) -> bool {
    if files.kind(pattern).is_ok() {
        return true;
    }
    let Some((wildcard, matcher)) =
        pattern.as_str().find(['*', '?', '[', '{']).zip(Reader::new(files).glob(pattern.as_str()))
    else {
        return false;
    };
    let fixed = pattern.as_str()[..wildcard].rsplit_once('/').map_or("", |(dir, _)| dir);
    let mut pending = vec![ProjectPath::root().resolve_clamped(fixed)];
    while let Some(dir) = pending.pop() {
        for entry in files.list(&dir).unwrap_or_default() {
            let path = dir.child(&entry.name);
            if matcher.is_match(path.as_str()) {
                return true;
            }
            pending.extend((entry.kind == EntryKind::Directory && &*entry.name != ".git").then_some(path));
        }
    }
    false
}
