//! The project's files as they will be after `generate`.

use super::{ChangeKind, Plan};
use crate::base::files::{Files, Overlay};
use crate::codegen::project::Project;

pub(crate) type Planned<'p> = Overlay<&'p dyn Files>;

impl Plan {
    pub fn overlay<'p>(&self, project: &'p Project) -> Planned<'p> {
        let mut files = Overlay::over(project.listed_files());
        for change in self.changes() {
            match change.kind {
                ChangeKind::Delete => files.remove(&change.path),
                _ => files.write(&change.path, change.content.as_str()),
            }
        }
        files
    }
}
