//! Creates the stacks that bundles make and that do not exist yet.
//!
//! Code is generated for the project as it will be with those stacks, so that one `generate` is enough.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Change, ChangeKind, Generation, PartialGeneration};
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::base::files::Overlay;
use crate::base::path::ProjectPath;
use crate::codegen::project::Project;

const STACK_FILE: &str = "stack.tm.hcl";
/// The most times that stacks are added. A bundle can read `terramate.stacks.list`, so new stacks may call for more.
const MOST_ROUNDS: usize = 4;

/// The stacks to create for bundles.
#[derive(Default)]
pub(super) struct NewStacks {
    /// The project as it will be with the new stacks, or `None` if there are none.
    pub project: Option<Project>,
    /// The text of each new `stack` file, by the stack's directory.
    files: BTreeMap<ProjectPath, String>,
}

impl NewStacks {
    /// Adds the missing stacks in memory and loads the project again, until none is missing.
    pub fn of(project: &Project) -> Result<Self, Diagnostics> {
        let mut new = Self::default();
        for round in 0.. {
            let current = new.project.as_ref().unwrap_or(project);
            let mut errors = Diagnostics::default();
            let known = new.files.len();
            let mut overlay = Overlay::new(current.files().clone());
            for (dir, claim) in
                current.bundles.made().filter(|(dir, _)| current.stack_at(dir.as_str()).is_none())
            {
                let text = format!("stack {{\n  id = \"{}\"\n}}\n", uuid::Uuid::new_v4());
                let file = dir.child(STACK_FILE);
                overlay.write(&file, text.as_str());
                let obstacle = if new.files.insert(dir.clone(), text).is_some() {
                    "the way there is hidden, has a `.tmskip` file, or leads through a link or a file"
                } else if overlay.base_has(&file) {
                    "the stack.tm.hcl there has no `stack` block, or is in a directory that is not read"
                } else if round == MOST_ROUNDS {
                    "the bundle makes other stacks each time"
                } else {
                    continue;
                };
                let error =
                    Diagnostic::error(format!("cannot make the stack {dir}: {obstacle}")).at(&claim.span);
                errors.push(error.related(&current.bundles.instance(claim).name().span, "for this instance"));
            }
            errors.or_ok(())?;
            if new.files.len() == known {
                break;
            }
            new.project = Some(current.reload(Arc::new(overlay))?);
        }
        Ok(new)
    }

    /// For each new stack, its directory and the change that creates its `stack` file.
    pub fn parts(&self) -> impl Iterator<Item = (ProjectPath, PartialGeneration)> {
        self.files.iter().map(|(dir, text)| {
            let claim = self.project.as_ref().and_then(|project| project.bundles.maker(dir));
            let change = Change {
                kind: ChangeKind::Create,
                path: dir.child(STACK_FILE),
                name: STACK_FILE.to_owned(),
                content: text.clone(),
                replaced: None,
                origin: claim.map(|claim| claim.span.clone()),
            };
            (dir.clone(), PartialGeneration { changes: vec![change], ..PartialGeneration::default() })
        })
    }

    /// Lists the new `stack` files in `generation`. If there are any, an error drops all changes.
    pub fn finish(self, generation: &mut Generation) {
        generation.stack_files = self.files.keys().map(|dir| dir.child(STACK_FILE)).collect();
        generation.stack_files.sort();
        // Any file may hold a new stack's path or random id, so after a failure none is written.
        if !self.files.is_empty()
            && generation.directories.iter().any(|directory| !directory.errors.is_empty())
        {
            generation.directories.retain(|directory| !directory.errors.is_empty());
            generation.vendor_requests.clear();
        }
        // Freeing a project takes half as long as loading it, and nothing need wait for that.
        if let Some(project) = self.project {
            rayon::spawn(|| drop(project));
        }
    }
}
