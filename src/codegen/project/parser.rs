//! Reads one file of a project, or takes it from an earlier load if its text is the same.

use std::sync::Arc;

use super::world::FileWorld;
use super::{ConfigFile, Project, Stack, Template, bundles};
use crate::base::diagnostic::{Diagnostics, Result, Source};
use crate::base::files::Files;
use crate::base::path::ProjectPath;
use crate::language::syntax;

/// The parser of a project's files during one load.
#[derive(Clone, Copy)]
pub(super) struct FileParser<'a> {
    pub world: &'a FileWorld,
    /// An earlier load, whose parsed files are reused.
    earlier: Option<&'a Project>,
}

impl<'a> FileParser<'a> {
    pub fn new(world: &'a FileWorld, earlier: Option<&'a Project>) -> Self {
        // A stack at the root is named after the root's directory.
        Self { world, earlier: earlier.filter(|earlier| earlier.root() == world.files.root()) }
    }

    /// The configuration file at `path` in `dir`, and its `stack` blocks, or `None` if it cannot be read as text.
    pub fn config_file(
        self,
        tree: &dyn Files,
        dir: &ProjectPath,
        path: &ProjectPath,
        errors: &mut Diagnostics,
    ) -> Option<(Arc<ConfigFile>, Vec<Stack>)> {
        let source = errors.keep(syntax::read_source(tree, path))?;
        self.unchanged(path, &source).or_else(|| {
            let (file, stacks) = ConfigFile::read(self.world, dir, path.clone(), source, errors);
            Some((Arc::new(file), stacks))
        })
    }

    /// The `.tm.yml` file at `path`, as a configuration file with one `bundle` block.
    pub fn instance_file(self, tree: &dyn Files, path: ProjectPath) -> Result<Arc<ConfigFile>> {
        let source = syntax::read_source(tree, &path)?;
        if let Some((file, _)) = self.unchanged(&path, &source) {
            return Ok(file);
        }
        let (block, misread_ids) = bundles::yaml::instance(&source)?;
        Ok(Arc::new(ConfigFile {
            bundle_blocks: vec![block],
            warnings: misread_ids.into_iter().collect(),
            ..ConfigFile::empty(path, source)
        }))
    }

    /// The `.tmgen` file at `path`, as a configuration file with one template, which generates `label`.
    pub fn tmgen_file(self, label: &str, path: ProjectPath) -> Result<Arc<ConfigFile>> {
        let source = syntax::read_source(&*self.world.files, &path)?;
        if let Some((file, _)) = self.unchanged(&path, &source) {
            return Ok(file);
        }
        let templates = vec![Template::from_tmgen(label, &source, syntax::parse_body(&source)?)];
        Ok(Arc::new(ConfigFile { templates, ..ConfigFile::empty(path, source) }))
    }

    /// The file at `path` and its stack from the earlier load, if parsing `source` would give the same.
    fn unchanged(self, path: &ProjectPath, source: &Source) -> Option<(Arc<ConfigFile>, Vec<Stack>)> {
        let earlier = self.earlier?;
        let dir = path.ancestors().nth(1)?;
        let own = earlier.directory(dir).and_then(|directory| directory.own_file(path));
        let file = own.or_else(|| earlier.extra_files.get(path))?;
        if !file.is_reusable || file.source.text != source.text {
            return None;
        }
        let Some(first_block) = &file.stack_span else { return Some((file.clone(), Vec::new())) };
        // Of a directory's several `stack` blocks, the project kept only the last.
        let is_only = |stack: &&Stack| {
            Arc::ptr_eq(stack.span.source(), &file.source)
                && stack.span.range().contains(&first_block.range().start)
        };
        let stack = earlier.stack_at(dir).filter(is_only)?;
        // A bundle adds tags and order to its stacks, which their blocks alone would not give.
        if !earlier.bundles.claims(&stack.dir).is_empty() {
            return None;
        }
        Some((file.clone(), vec![stack.clone()]))
    }
}
