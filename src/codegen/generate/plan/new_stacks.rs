//! The stacks that bundles make and that do not exist yet. The plan is made for the project as it will be with
//! them, so that one `generate` settles everything.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Change, ChangeKind, Part, Plan};
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::base::files::Overlay;
use crate::base::path::ProjectPath;
use crate::codegen::project::Project;

const STACK_FILE: &str = "stack.tm.hcl";
/// A bundle can read `terramate.stacks.list`, so new stacks may call for more.
const MOST_ROUNDS: usize = 4;

#[derive(Default)]
pub(super) struct NewStacks {
    /// `None` if there are none.
    pub project: Option<Project>,
    files: BTreeMap<ProjectPath, String>,
}

impl NewStacks {
    pub fn of(project: &Project) -> Result<Self, Diagnostics> {
        let mut new = Self::default();
        for round in 0.. {
            let (now, mut errors) = (new.project.as_ref().unwrap_or(project), Diagnostics::default());
            let (known, mut overlay) = (new.files.len(), Overlay::new(now.files().clone()));
            for (dir, claim) in now.bundles.made().filter(|(dir, _)| now.stack_at(dir.as_str()).is_none()) {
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
                errors.push(error.related(&now.bundles.instance(claim).name().span, "for this instance"));
            }
            errors.or_ok(())?;
            if new.files.len() == known {
                break;
            }
            new.project = Some(now.reload(Arc::new(overlay))?);
        }
        Ok(new)
    }

    /// A part for each, which creates its `stack` block.
    pub fn parts(&self) -> impl Iterator<Item = (ProjectPath, Part)> {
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
            (dir.clone(), Part { changes: vec![change], ..Part::default() })
        })
    }

    pub fn finish(self, plan: &mut Plan) {
        plan.stack_files = self.files.keys().map(|dir| dir.child(STACK_FILE)).collect();
        plan.stack_files.sort();
        // Any file may hold a new stack's path or random id, so after a failure none is written.
        if !self.files.is_empty() && plan.directories.iter().any(|directory| !directory.errors.is_empty()) {
            plan.directories.retain(|directory| !directory.errors.is_empty());
            plan.vendor_requests.clear();
        }
        // Freeing a project takes half as long as loading it, and nothing need wait for that.
        self.project.into_iter().for_each(|project| rayon::spawn(|| drop(project)));
    }
}
