//! Resolves the strings that name paths, tags and ids to the stacks and files that they mean.

use super::index::Link;
use crate::base::diagnostic::Span;
use crate::base::files::{EntryKind, Glob};
use crate::base::path::ProjectPath;
use crate::codegen::project::schema::Kind;
use crate::codegen::project::{Directory, Project, Stack, TagFilter};

/// A stack or a file that a link leads to.
#[derive(Clone, PartialEq)]
pub(super) enum Target {
    Stack(ProjectPath),
    File(ProjectPath),
}

impl Link {
    /// The one file or directory that the link names, unless it is a pattern or a filter.
    pub fn path(&self) -> Option<ProjectPath> {
        let is_path = matches!(self.kind, Kind::Paths | Kind::Stacks) && !self.text.starts_with("tag:");
        self.resolved().filter(|_| is_path && Glob::split(&self.text).is_none())
    }

    /// The link's text as a path from the directory of its file.
    fn resolved(&self) -> Option<ProjectPath> {
        self.span.file().parent()?.resolve(&self.text)
    }

    /// The stacks or files that the link names. The directory of a bundle or component stands for the files that define
    /// it.
    pub fn targets(&self, project: &Project) -> Vec<Target> {
        let stacks = |is_meant: &dyn Fn(&Stack) -> bool| {
            project
                .stacks()
                .iter()
                .filter(|it| is_meant(it))
                .map(|it| Target::Stack(it.dir.clone()))
                .collect()
        };
        match (self.kind, self.text.strip_prefix("tag:"), self.path()) {
            _ if self.is_import => imported(project, &self.span),
            (Kind::StackId, ..) => stacks(&|stack| stack.id() == Some(&self.text)),
            (Kind::Tags, ..) => stacks(&|stack| stack.has_tag(&self.text)),
            (Kind::Stacks, Some(filter), _) => {
                let filter = TagFilter::parse([filter]).ok();
                stacks(&|stack| filter.as_ref().is_some_and(|filter| filter.matches(stack)))
            }
            (Kind::Stacks, _, Some(dir)) if project.stack_at(dir.as_str()).is_some() => {
                vec![Target::Stack(dir)]
            }
            (Kind::Stacks, _, Some(dir)) => stacks(&|stack| stack.dir.is_within(&dir)),
            (Kind::Stacks, _, None) => {
                let glob = self.resolved().and_then(|pattern| Glob::new(pattern.as_str()).ok());
                stacks(&|stack| glob.as_ref().is_some_and(|glob| glob.is_match(stack.dir.as_str())))
            }
            (.., Some(path)) if project.files().kind(&path).is_ok_and(|kind| kind == EntryKind::File) => {
                vec![Target::File(path)]
            }
            (.., path) => {
                let files = path
                    .and_then(|dir| project.directory(dir.as_str()))
                    .into_iter()
                    .flat_map(Directory::config_files);
                let defining =
                    files.filter(|file| file.bundle_blocks.iter().any(|block| &*block.kind == "define"));
                defining.map(|file| Target::File(file.path.clone())).collect()
            }
        }
    }
}

/// The files that the `import` with this source brings in itself.
fn imported(project: &Project, source: &Span) -> Vec<Target> {
    let in_directory = |directory: &Directory| {
        let brought = directory.files.iter().filter(|included| included.through.last() == Some(source));
        brought.map(|included| Target::File(included.file.path.clone())).collect::<Vec<_>>()
    };
    let own = source.file().parent().and_then(|dir| project.directory(dir.as_str()));
    own.into_iter()
        .chain(project.directories())
        .map(in_directory)
        .find(|files| !files.is_empty())
        .unwrap_or_default()
}
