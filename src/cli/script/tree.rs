//! Draws `script tree`, in Terramate's format.

use std::collections::BTreeSet;
use std::fmt::Write;

use rustc_hash::FxHashMap;

use super::describe::{captions, name_of};
use crate::codegen::project::{Directory, Project};

/// Draws the directories from the root down to `here`, and from there to each stack, with their scripts.
pub(super) fn draw(project: &Project, here: &Directory) -> String {
    let mut children = FxHashMap::<usize, Vec<&Directory>>::default();
    let mut is_shown = vec![false; project.directories().len()];
    for leaf in project.stacks_within(&here.path).map(|stack| project.directory_of(stack)).chain([here]) {
        for (child, parent) in project.ancestors(leaf).zip(project.ancestors(leaf).skip(1)) {
            if !std::mem::replace(&mut is_shown[child.index], true) {
                children.entry(parent.index).or_default().push(child);
            }
        }
    }
    for siblings in children.values_mut() {
        siblings.sort_by_key(|directory| directory.index);
    }
    let mut text = String::new();
    ScriptTree { project, here, children }.draw(&project.directories()[0], "", BTreeSet::new(), &mut text);
    text + "\n"
}

struct ScriptTree<'p> {
    project: &'p Project,
    here: &'p Directory,
    /// The directories to draw below each one, by its index.
    children: FxHashMap<usize, Vec<&'p Directory>>,
}

impl ScriptTree<'_> {
    /// Appends `directory` and all below it to `text`. `inherited` are the names of the scripts above it.
    fn draw(&self, directory: &Directory, prefix: &str, mut inherited: BTreeSet<String>, text: &mut String) {
        let path = &directory.path;
        let is_stack = self.project.stack_at(path.as_str()).is_some() && path.is_within(&self.here.path);
        _ = writeln!(
            text,
            "{}{}",
            if is_stack { "#" } else { "" },
            if path.is_root() { "/" } else { path.name() }
        );
        let children = self.children.get(&directory.index).map_or(&[][..], Vec::as_slice);
        let margin = format!("{prefix}{}", if children.is_empty() { "  " } else { "│ " });
        for script in directory.scripts() {
            inherited.remove(&name_of(script));
            _ = writeln!(text, "{margin}* {}: ", name_of(script));
            *text += &captions(&format!("{margin}    "), &script.name, &script.description, usize::MAX);
        }
        if is_stack {
            for name in &inherited {
                _ = writeln!(text, "{margin}~ {name}");
            }
        }
        inherited.extend(directory.scripts().map(name_of));
        for (position, child) in children.iter().enumerate() {
            let (branch, rail) = if position + 1 == children.len() {
                ("└── ", "    ")
            } else {
                ("├── ", "│   ")
            };
            text.extend([prefix, branch]);
            self.draw(child, &format!("{prefix}{rail}"), inherited.clone(), text);
        }
    }
}
