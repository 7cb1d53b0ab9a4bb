//! Finds the modules that a root module's test files call.

use super::module::ModuleCall;
use super::{ModuleReader, json};
use crate::base::files::EntryKind;
use crate::base::path::ProjectPath;
use crate::language::syntax::{self, Expr};

impl ModuleReader<'_> {
    /// The modules that `terraform test` runs in `root`. Their sources start there too.
    pub(super) fn test_calls(&self, root: &ProjectPath) -> Vec<ModuleCall> {
        let mut calls = Vec::new();
        let mut dirs = vec![root.clone()];
        while let Some(dir) = dirs.pop() {
            for entry in self.files.list(&dir).unwrap_or_default() {
                let name = entry.name.trim_end_matches(".json").trim_end_matches(".hcl");
                if dir == *root && &*entry.name == "tests" {
                    dirs.push(dir.child("tests"));
                } else if name.ends_with(".tftest") || name.ends_with(".tofutest") {
                    calls.extend(
                        self.sources_in_test(&dir.child(&entry.name))
                            .map(|source| ModuleCall { name: "".into(), source }),
                    );
                }
            }
        }
        calls
    }

    /// The literal `source` of each `module` block in the test file at `path`.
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
}
