//! Finds the templates of `templatefile` that read further files.

use std::sync::Arc;

use super::names::{is_file_function, is_terraform_file};
use super::{InputPath, ModuleReader, PathForm};
use crate::base::files::EntryKind;
use crate::base::path::ProjectPath;
use crate::language::syntax::{self, Expr, ExprKind};

/// Parsed templates, each with its path.
pub(super) type Templates = Arc<[(ProjectPath, Expr)]>;

impl ModuleReader<'_> {
    /// The templates among the files of `input` that call a file function themselves.
    pub(super) fn reading_templates(&self, input: &InputPath) -> Templates {
        let key = (input.path.clone(), input.pattern.as_ref().map(|pattern| pattern.as_str().to_owned()));
        self.templates.get(key, || {
            let mut found = Vec::new();
            let mut pending = vec![input.path.clone()];
            while let Some(path) = pending.pop() {
                match self.files.kind(&path) {
                    Ok(EntryKind::File) if input.covers(&path) => {
                        found.extend(self.reading_template(&path).map(|read| (path, read)))
                    }
                    Ok(EntryKind::Directory) if input.form == PathForm::Prefix => {
                        let entries = self.files.list(&path).unwrap_or_default();
                        // A link could lead in a circle.
                        let plain = entries
                            .iter()
                            .filter(|entry| entry.kind != EntryKind::Link && !entry.name.starts_with('.'));
                        pending.extend(plain.map(|entry| path.child(&entry.name)));
                    }
                    _ => {}
                }
            }
            found.into()
        })
    }

    /// The template at `path`, if it calls a file function.
    fn reading_template(&self, path: &ProjectPath) -> Option<Expr> {
        let source = syntax::read_source(self.files, path).ok()?;
        if !source.text.contains("file") || is_terraform_file(path.name()) {
            return None;
        }
        let template = syntax::parse_template(&source).ok()?;
        let mut reads = false;
        template.walk(&mut |part| {
            reads |= matches!(&part.kind, ExprKind::Call(call) if is_file_function(&call.name))
        });
        reads.then_some(template)
    }
}
