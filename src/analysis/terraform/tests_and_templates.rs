//! The files beside a module's code that can name further inputs: tests and templates.

use std::sync::Arc;

use super::module::Call;
use super::reads::is_file_function;
use super::{Form, Input, Reader, json};
use crate::base::files::EntryKind;
use crate::base::path::ProjectPath;
use crate::language::syntax::{self, Expr, ExprKind};

pub(super) type Templates = Arc<[(ProjectPath, Expr)]>;

impl Reader<'_> {
    /// The modules that `terraform test` runs in `root`. Their sources start there too.
    pub(super) fn test_calls(&self, root: &ProjectPath) -> Vec<Call> {
        let (mut calls, mut dirs) = (Vec::new(), vec![root.clone()]);
        while let Some(dir) = dirs.pop() {
            for entry in self.files.list(&dir).unwrap_or_default() {
                let name = entry.name.trim_end_matches(".json").trim_end_matches(".hcl");
                if dir == *root && &*entry.name == "tests" {
                    dirs.push(dir.child("tests"));
                } else if name.ends_with(".tftest") || name.ends_with(".tofutest") {
                    calls.extend(
                        self.sources_in_test(&dir.child(&entry.name))
                            .map(|source| Call { name: "".into(), source }),
                    );
                }
            }
        }
        calls
    }

    fn sources_in_test(&self, path: &ProjectPath) -> impl Iterator<Item = Expr> + use<> {
        let is_file = self.files.kind(path).is_ok_and(|kind| kind == EntryKind::File);
        let blocks = match is_file.then(|| syntax::read_source(self.files, path)) {
            Some(Ok(source)) if path.name().ends_with(".json") => json::salvage(&source),
            Some(Ok(source)) => {
                let runs = syntax::parse_body(&source).unwrap_or_default().blocks.into_iter();
                runs.flat_map(|run| run.body.blocks).filter(|block| &*block.kind == "module").collect()
            }
            _ => Vec::new(),
        };
        let sources =
            blocks.into_iter().filter_map(|block| Some(block.body.attribute("source")?.value.clone()));
        sources.filter(|source| source.as_str().is_some())
    }

    /// Those of the templates that `input` stands for that call a file function.
    pub(super) fn reading_templates(&self, input: &Input) -> Templates {
        let key = (input.path.clone(), input.pattern.as_ref().map(|pattern| pattern.as_str().to_owned()));
        self.templates.get(key, || {
            let (mut found, mut pending) = (Vec::new(), vec![input.path.clone()]);
            while let Some(path) = pending.pop() {
                match self.files.kind(&path) {
                    Ok(EntryKind::File) if input.covers(&path) => {
                        found.extend(self.reading_template(&path).map(|read| (path, read)))
                    }
                    Ok(EntryKind::Directory) if input.form == Form::Prefix => {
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

    fn reading_template(&self, path: &ProjectPath) -> Option<Expr> {
        let source = syntax::read_source(self.files, path).ok()?;
        if !source.text.contains("file") || super::is_terraform_file(path.name()) {
            return None;
        }
        let (template, mut reads) = (syntax::parse_template(&source).ok()?, false);
        template.walk(&mut |part| {
            reads |= matches!(&part.kind, ExprKind::Call(call) if is_file_function(&call.name))
        });
        reads.then_some(template)
    }
}
