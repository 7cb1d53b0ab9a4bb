//! Creates new stacks.

use std::path::Path;
use std::sync::Arc;

use super::ids::new_id;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::files::{EntryKind, Overlay, ProjectLock};
use crate::base::path::ProjectPath;
use crate::codegen::generate::{Generation, render_stack};
use crate::codegen::globals::Globals;
use crate::codegen::project::{Project, Stack, check_id, check_tag};
use crate::language::syntax::{self, quote};

pub(crate) const STACK_FILE: &str = "stack.tm.hcl";

/// The content of a new `stack` block, and the imports after it. Whatever is left out gets its default.
#[derive(Clone, Default)]
pub(crate) struct Attributes {
    pub id: Option<String>,
    pub name: Option<String>,
    pub description: Option<String>,
    pub tags: Vec<String>,
    pub after: Vec<String>,
    pub before: Vec<String>,
    pub wants: Vec<String>,
    pub wanted_by: Vec<String>,
    pub watch: Vec<String>,
    pub imports: Vec<String>,
}

/// A stack whose file has been worked out, and is not written yet.
pub(crate) struct NewStack {
    pub dir: ProjectPath,
    /// The text of its `stack.tm.hcl`.
    pub text: String,
}

impl NewStack {
    /// Checks `attributes`, and formats the file of a stack in `dir`. `root` is the project's, whose name a stack at
    /// the root takes.
    pub fn new(root: &Path, dir: ProjectPath, attributes: &Attributes) -> Result<Self> {
        let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        let id = given(&attributes.id).unwrap_or_else(new_id);
        check_id(&id)?;
        for tag in &attributes.tags {
            check_tag(tag)?;
        }
        let name = given(&attributes.name)
            .unwrap_or_else(|| dir.to_host(root).file_name().unwrap_or_default().to_string_lossy().into());
        let description = given(&attributes.description).unwrap_or_else(|| name.clone());
        let from_root = |path: &String| {
            let resolved = dir.resolve(path).ok_or_else(|| {
                Diagnostic::error(format!("the watched path {path:?} leads out of the project"))
            });
            resolved.map(|path| path.to_string())
        };
        let watch = attributes.watch.iter().map(from_root).collect::<Result<Vec<_>>>()?;

        let mut text = format!("stack {{\nname = {}\ndescription = {}\n", quote(&name), quote(&description));
        let Attributes { tags, after, before, wants, wanted_by, .. } = attributes;
        for (attribute, items) in [
            ("tags", tags),
            ("after", after),
            ("before", before),
            ("wants", wants),
            ("wanted_by", wanted_by),
            ("watch", &watch),
        ] {
            text.push_str(&set_attribute_line(attribute, items)?);
        }
        text.push_str(&format!("id = {}\n}}\n", quote(&id)));
        if !attributes.imports.is_empty() {
            text.push('\n');
        }
        text.extend(
            attributes.imports.iter().map(|source| format!("import {{\nsource = {}\n}}\n\n", quote(source))),
        );
        Ok(Self { dir, text: syntax::format(&text).unwrap_or(text) })
    }

    /// The path of the stack's `stack.tm.hcl`.
    pub(super) fn file(&self) -> ProjectPath {
        self.dir.child(STACK_FILE)
    }
}

/// The line for an attribute that is a set of strings, sorted, or nothing if the set is empty. A repeated item is an
/// error.
fn set_attribute_line(name: &str, items: &[String]) -> Result<String> {
    let mut sorted: Vec<&String> = items.iter().collect();
    sorted.sort();
    if let Some(pair) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
        return Err(Diagnostic::error(format!("{:?} is in `{name}` twice", pair[0])));
    }
    let quoted: Vec<String> = sorted.into_iter().map(|item| quote(item)).collect();
    Ok(if quoted.is_empty() { String::new() } else { format!("{name} = [{}]\n", quoted.join(", ")) })
}

/// The error for a `dir` that is a stack already or has a `stack.tm.hcl`.
pub(crate) fn already_there(project: &Project, dir: &ProjectPath) -> Option<Diagnostic> {
    if let Some(stack) = project.stack_at(dir.as_str()) {
        return Some(Diagnostic::error(format!("{dir} is already a stack")).at(&stack.span));
    }
    let file = dir.child(STACK_FILE);
    project.files().link_target(&file).is_ok().then(|| Diagnostic::error(format!("{file} already exists")))
}

/// Fails if terrace would never find a stack in `dir`, as in a hidden directory.
pub(crate) fn check_location(project: &Project, dir: &ProjectPath) -> Result<()> {
    let Some(nearest) = dir.ancestors().find_map(|ancestor| project.directory(ancestor)) else {
        return Ok(());
    };
    let new_names: Vec<&str> = dir.below(&nearest.path).unwrap_or("").split('/').collect();
    let reason = match nearest.entry(new_names[0]).map(|entry| entry.kind) {
        _ if new_names.iter().any(|name| name.starts_with('.')) => {
            "hidden directories are never searched for stacks"
        }
        None => return Ok(()),
        Some(EntryKind::Directory) => "a `.tmskip` file hides that directory",
        Some(EntryKind::Link) => "a symbolic link is in the way",
        Some(_) => "a file is in the way",
    };
    Err(Diagnostic::error(format!("{dir} cannot hold a stack: {reason}")))
}

/// The project as it will be with these stacks. Nothing is written.
pub(crate) fn preview(project: &Project, stacks: &[NewStack]) -> Result<Project, Diagnostics> {
    let mut overlay = Overlay::new(project.files().clone());
    for stack in stacks {
        overlay.write(&stack.file(), stack.text.as_str());
    }
    project.reload(Arc::new(overlay))
}

/// Warns of each new stack that no template writes to, in a project where other stacks have generated files.
pub(crate) fn left_bare(project: &Project, new: &[NewStack]) -> Diagnostics {
    let globals = Globals::new(project);
    let has_files = |stack: &&Stack| {
        let rendering = globals.for_stack(stack).map(|scope| render_stack(project, stack, &scope));
        rendering.is_ok_and(|rendering| rendering.files.iter().any(|file| file.content.is_some()))
    };
    let bare =
        new.iter().filter_map(|new| project.stack_at(new.dir.as_str())).filter(|stack| !has_files(stack));
    let mut bare = bare.peekable();
    if bare.peek().is_none() {
        return Diagnostics::default();
    }
    let Some(other) = project.stacks().iter().find(has_files) else {
        return Diagnostics::default();
    };
    let warning = |stack: &Stack| {
        Diagnostic::warning(format!("nothing is generated in {}, unlike in {}", stack.dir, other.dir))
            .hint("a template applies only below the directory that has or imports it; `terrace move` moves the stack")
    };
    bare.map(warning).collect()
}

/// Writes the stacks and the generated files: all of them, or none.
pub(crate) fn apply(
    lock: &ProjectLock,
    stacks: &[NewStack],
    generation: Option<&Generation>,
) -> Result<(), Diagnostics> {
    super::edit_atomically(lock, "terrace create", |journal| {
        for stack in stacks {
            journal.write(&stack.file(), stack.text.as_bytes())?;
        }
        generation.map_or(Ok(()), |generation| generation.apply_in(journal))
    })
}
