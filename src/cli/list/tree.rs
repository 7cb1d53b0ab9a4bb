//! Draws `list --tree`.

use std::collections::BTreeMap;

use crate::base::diagnostic::printable;
use crate::base::path::ProjectPath;
use crate::codegen::project::Stack;

/// A directory that is a stack, or that leads to one.
#[derive(Default)]
struct Branch<'p> {
    stack: Option<&'p Stack>,
    children: BTreeMap<String, Branch<'p>>,
}

/// Draws `stacks` from `here`. `mark` gives what to say of a stack's change, if it has one.
pub(super) fn draw(stacks: &[&Stack], here: &ProjectPath, mark: &dyn Fn(&Stack) -> Option<String>) -> String {
    let mut top = Branch::default();
    for &stack in stacks {
        let path = stack.dir.relative_to(here);
        let names = path.split('/').filter(|&name| name != ".");
        let mut branch = &mut top;
        for name in names {
            branch = branch.children.entry(name.to_owned()).or_default();
        }
        branch.stack = Some(stack);
    }
    let mut text = String::new();
    if !stacks.is_empty() {
        top.write(".", "", mark, &mut text);
    }
    text
}

impl Branch<'_> {
    /// Appends this directory's line, as `name`, and the lines of all below it, each behind `indent`.
    fn write(&self, name: &str, indent: &str, mark: &dyn Fn(&Stack) -> Option<String>, text: &mut String) {
        text.push_str(&printable(name));
        match self.stack {
            Some(stack) => text
                .extend(details(stack).chain(mark(stack)).map(|detail| format!("  {}", printable(&detail)))),
            None if name != "." => text.push('/'),
            None => {}
        }
        text.push('\n');
        for (index, (name, mut child)) in self.children.iter().enumerate() {
            // Directories that only lead on share a line.
            let mut name = name.clone();
            while child.stack.is_none()
                && child.children.len() == 1
                && let Some((inner_name, inner)) = child.children.first_key_value()
                && inner.stack.is_none()
            {
                name = format!("{name}/{inner_name}");
                child = inner;
            }
            let (fork, below) = if index + 1 == self.children.len() {
                ("└── ", "    ")
            } else {
                ("├── ", "│   ")
            };
            text.extend([indent, fork]);
            child.write(&name, &format!("{indent}{below}"), mark, text);
        }
    }
}

/// The name, unless it is the directory's, and the tags.
fn details(stack: &Stack) -> impl Iterator<Item = String> {
    let mut details = Vec::new();
    if *stack.name != *stack.dir.name() {
        details.push(format!("{:?}", stack.name));
    }
    if !stack.tags.is_empty() {
        details.push(format!("[{}]", stack.tags.join(", ")));
    }
    details.into_iter()
}
