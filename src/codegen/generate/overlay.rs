//! Shows a project's files as they will be after `generate`, without writing any.

use super::{ChangeKind, Generation};
use crate::base::files::{Files, Overlay};
use crate::codegen::project::Project;

/// The project's files with the changes of a [`Generation`] laid over them in memory.
pub(crate) type FilesAfterGenerate<'p> = Overlay<&'p dyn Files>;

impl Generation {
    /// The files of `project` as they would be if these changes were applied.
    pub fn overlay<'p>(&self, project: &'p Project) -> FilesAfterGenerate<'p> {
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
