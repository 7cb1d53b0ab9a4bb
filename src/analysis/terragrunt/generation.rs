//! Works out the units that a project's stack files generate, without writing any.
//!
//! Terragrunt copies the `source` of each block into a new directory. Here that directory is mounted over the project's
//! files instead. A copy may hold a further stack file, so they are followed level by level.

use std::fmt::Write;
use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::shared_files::SharedFiles;
use super::stack_file::{BlockKind, BlockSource, GeneratingBlock, MOST_LEVELS, StackFile};
use crate::analysis::terraform::UNIT_FILES;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, Span};
use crate::base::files::{EntryKind, Files, Mount, Mounted, Original};
use crate::base::path::ProjectPath;
use crate::codegen::project::{
    GeneratedUnit, GeneratedUnits, Project, SETTINGS_FILE, StackFiles, TERRAGRUNT_STACK_FILE, UnitContent,
    UnitGenerator, UnitRead, is_config_file,
};
use crate::language::syntax::quote;
use crate::language::value::Value;

/// The limit on generated directories. A stack file that generates itself twice would double them at each level.
const MOST_GENERATED_DIRS: usize = 100_000;

/// Fetches the remote source of a `unit` or `stack` block.
pub(crate) trait SourceDownloader: Send + Sync {
    fn download(&self, source: &str) -> Result<Arc<dyn Files>>;
}

/// Gives a project its generated units. Without a downloader, nothing is run and nothing is fetched.
#[derive(Default)]
pub(crate) struct StackFileGenerator {
    pub downloader: Option<Box<dyn SourceDownloader>>,
}

impl UnitGenerator for StackFileGenerator {
    /// Follows the stack file of each stack that has one. A template that is a stack itself is an error.
    fn generate(&self, project: &Project) -> GeneratedUnits {
        let has_stack_file = |stack: &&_| project.directory_of(stack).entry(TERRAGRUNT_STACK_FILE).is_some();
        let dirs = project.stacks().iter().filter(has_stack_file).map(|stack| stack.dir.clone());
        let mut generated = Expansion::of(project, dirs.collect(), self.downloader.as_deref()).finish();
        for template in &generated.summary.templates {
            if let Some(stack) = project.stack_at(template.as_str()) {
                let error = Diagnostic::error(format!(
                    "{template} is a stack, but also the `source` of a generated unit"
                ));
                let error = error.note("applied where it lies, a template makes its resources once more");
                generated.errors.push(error.at(&stack.span).hint("remove this `stack` block"));
            }
        }
        generated
    }
}

/// The chain of blocks that leads from a stack of the project to a stack file, or to one of its blocks.
#[derive(Clone)]
struct BlockChain {
    /// The directory of the stack at which the chain starts.
    top: ProjectPath,
    /// The directory of the stack file, or the one that the block generates.
    dir: ProjectPath,
    /// The addresses of the blocks on the way, such as `stack.network`.
    address: Vec<String>,
    /// The innermost block on the way that is in the project.
    span: Option<Span>,
    /// What the blocks on the way add to a unit's definition.
    definition: String,
    stack_files: Vec<ProjectPath>,
    reads: Vec<UnitRead>,
    /// Whether the stack file lies in a download.
    is_downloaded: bool,
}

/// Stack files that are being followed, level by level.
pub(super) struct Expansion<'p> {
    project: &'p Project,
    downloader: Option<&'p dyn SourceDownloader>,
    files: Mounted,
    /// The block that generates each directory.
    generated_dirs: FxHashMap<ProjectPath, Span>,
    units: Vec<(ProjectPath, GeneratedUnit)>,
    /// For each stack of the project, the directories of its stack files.
    stack_dirs: FxHashMap<ProjectPath, Vec<ProjectPath>>,
    summary: StackFiles,
    /// The remote sources that have been met.
    pub remote_sources: FxHashSet<String>,
    /// The directories of the stack files that need `values`, and have none.
    pub lacking_values: Vec<ProjectPath>,
    errors: Diagnostics,
    warnings: Diagnostics,
}

impl<'p> Expansion<'p> {
    /// Follows the stack files in `dirs` to their ends.
    pub fn of(
        project: &'p Project,
        dirs: Vec<ProjectPath>,
        downloader: Option<&'p dyn SourceDownloader>,
    ) -> Self {
        let mut expansion = Self {
            project,
            downloader,
            files: Mounted::new(project.files().clone()),
            generated_dirs: FxHashMap::default(),
            units: Vec::new(),
            stack_dirs: FxHashMap::default(),
            summary: StackFiles { generating: dirs.iter().cloned().collect(), ..StackFiles::default() },
            remote_sources: FxHashSet::default(),
            lacking_values: Vec::new(),
            errors: Diagnostics::default(),
            warnings: Diagnostics::default(),
        };
        let mut level: Vec<_> = dirs.into_iter().map(BlockChain::starting_at).collect();
        while let Some(first) = level.first() {
            if first.address.len() > MOST_LEVELS
                || expansion.generated_dirs.len() + level.len() > MOST_GENERATED_DIRS
            {
                let error =
                    Diagnostic::error("this stack seems to generate itself without end").in_stack(&first.top);
                expansion.errors.push(match &first.span {
                    Some(span) => error.at(span),
                    None => error,
                });
                break;
            }
            level = expansion.follow(level);
        }
        expansion
    }

    /// The generated units, with the files of the project as they are once those exist.
    pub fn finish(mut self) -> GeneratedUnits {
        for (dir, unit) in self.units.iter().filter(|(_, unit)| unit.content == UnitContent::RemoteStack) {
            self.stack_dirs.entry(unit.generated_by.clone()).or_default().push(dir.clone());
        }
        let stack_dirs: FxHashMap<_, Arc<[_]>> =
            self.stack_dirs.into_iter().map(|(top, dirs)| (top, dirs.into())).collect();
        for (_, unit) in &mut self.units {
            unit.stack_dirs = stack_dirs[&unit.generated_by].clone();
        }
        self.summary.generated_dirs = self.generated_dirs.into_keys().collect();
        GeneratedUnits {
            files: Arc::new(self.files),
            units: self.units,
            summary: self.summary,
            errors: self.errors,
            warnings: self.warnings,
        }
    }

    /// Adds what the stack files of one level generate, and gives those of the next.
    fn follow(&mut self, level: Vec<BlockChain>) -> Vec<BlockChain> {
        let shared = SharedFiles::new(&self.files);
        let stack_files: Vec<_> =
            level.par_iter().map(|chain| StackFile::read(&shared, &chain.dir)).collect();
        let downloads = self.download(&stack_files);
        let mut next = Vec::new();
        for (mut chain, file) in level.into_iter().zip(stack_files) {
            self.stack_dirs.entry(chain.top.clone()).or_default().push(chain.dir.clone());
            if file.lacks_values && chain.address.is_empty() {
                self.lacking_values.push(chain.dir.clone());
            }
            self.errors.extend(file.errors.in_stack(&chain.top));
            self.warnings.extend(file.warnings.in_stack(&chain.top));
            let in_project = |path: ProjectPath| self.files.origin(&path).unwrap_or(path);
            chain.stack_files.extend(file.files.into_iter().map(in_project));
            chain
                .reads
                .extend(file.reads.into_iter().map(|read| UnitRead { path: in_project(read.path), ..read }));
            self.summary
                .read
                .extend(chain.stack_files.iter().chain(chain.reads.iter().map(|read| &read.path)).cloned());
            let siblings = file.blocks.iter().map(|block| block.generated_dir.clone()).collect();
            for block in file.blocks {
                next.extend(self.add(&chain, block, &siblings, &downloads));
            }
        }
        next
    }

    /// Fetches the remote sources of `stack_files` in parallel, if there is a downloader.
    fn download(&mut self, stack_files: &[StackFile]) -> FxHashMap<String, Result<Arc<dyn Files>>> {
        let sources = stack_files.iter().flat_map(|file| &file.blocks).filter_map(|it| match &it.source {
            BlockSource::Remote(source) => Some(source.clone()),
            _ => None,
        });
        let sources: FxHashSet<_> = sources.collect();
        self.remote_sources.extend(sources.iter().cloned());
        let Some(downloader) = self.downloader else { return FxHashMap::default() };
        sources.into_par_iter().map(|source| (source.clone(), downloader.download(&source))).collect()
    }

    /// Adds what one block generates. Gives the way to it if that is a further stack file.
    fn add(
        &mut self,
        outer: &BlockChain,
        mut block: GeneratingBlock,
        siblings: &FxHashSet<ProjectPath>,
        downloads: &FxHashMap<String, Result<Arc<dyn Files>>>,
    ) -> Option<BlockChain> {
        let mut chain = outer.through(&block);
        let span = chain.span.clone()?;
        if let Some(first) = self.generated_dirs.insert(block.generated_dir.clone(), span.clone()) {
            let error = Diagnostic::error(format!("two blocks generate {}", block.generated_dir));
            self.errors.push(error.at(&span).related(&first, "the other one"));
            return None;
        }
        let original = self.original(&block, &span, downloads);
        // It is committed with a `stack` block, and so is a unit like any other.
        if self.project.stack_at(block.generated_dir.as_str()).is_some_and(|stack| stack.generated.is_none())
            && block.kind == BlockKind::Unit
        {
            return None;
        }
        if !matches!(block.source, BlockSource::Local(_)) {
            chain.reads.extend(self.likely_reads(&chain.top, &block.values, &span));
        }
        let content = match (&original, block.kind) {
            (Some(_), _) => UnitContent::Known,
            (None, BlockKind::Unit) => UnitContent::RemoteUnit,
            (None, BlockKind::Stack) => UnitContent::RemoteStack,
        };
        if content != UnitContent::Known {
            block.written.insert(UNIT_FILES[0], self.likely_configuration(&block, siblings));
        }
        chain.is_downloaded = original.as_ref().is_some_and(|original| original.tree.is_some());
        self.files.mount(block.generated_dir.clone(), Mount { original, written: block.written });

        let has = |name: &str| self.files.kind(&block.generated_dir.child(name)).is_ok();
        // With `no_validation`, a source may be anything. Terragrunt runs what it then finds there.
        if has(TERRAGRUNT_STACK_FILE) && content == UnitContent::Known {
            return Some(chain);
        }
        if !UNIT_FILES.into_iter().any(has) {
            let warning =
                Diagnostic::warning("this source has no terragrunt.hcl and no terragrunt.stack.hcl");
            self.warnings.push(warning.at(&span).note("so there is nothing to run in its copy"));
            return None;
        }
        let unit = GeneratedUnit {
            generated_by: chain.top,
            stack_dirs: Arc::default(),
            address: chain.address.join("."),
            span,
            definition: outer.definition.clone() + &block.definition,
            stack_files: chain.stack_files,
            reads: chain.reads,
            content,
        };
        self.units.push((block.generated_dir, unit));
        None
    }

    /// The directory that is copied for a block, if it is at hand.
    fn original(
        &mut self,
        block: &GeneratingBlock,
        span: &Span,
        downloads: &FxHashMap<String, Result<Arc<dyn Files>>>,
    ) -> Option<Original> {
        match &block.source {
            BlockSource::Local(dir) => {
                let original = self.files.original_of(dir)?;
                if original.tree.is_none() {
                    self.summary.templates.insert(original.path.clone());
                }
                return Some(original);
            }
            BlockSource::Remote(source) => match downloads.get(source)? {
                Ok(tree) => return Some(Original { tree: Some(tree.clone()), path: ProjectPath::root() }),
                Err(error) => self.warnings.push(error.clone().into_warning().at(span)),
            },
            BlockSource::Unknown(dirs) => self.summary.templates.extend(dirs.iter().cloned()),
            BlockSource::Missing(path) => {
                let warning = Diagnostic::warning(format!("the source {path} does not exist")).at(span);
                self.warnings.push(
                    warning.hint("in a nested stack file, a relative path starts at the copy of that file"),
                );
            }
        }
        None
    }

    /// The paths that a unit which is not at hand is likely to read: the configuration in the directories above it, and
    /// what its values name by an absolute path.
    fn likely_reads(&self, top: &ProjectPath, values: &Value, span: &Span) -> Vec<UnitRead> {
        const ENDINGS: [&str; 5] = [".hcl", ".json", ".tfvars", ".yaml", ".yml"];
        let is_configuration = |name: &str| {
            ENDINGS.iter().any(|ending| name.ends_with(ending))
                && !name.starts_with('.')
                && !is_config_file(name)
                && !matches!(name, SETTINGS_FILE | TERRAGRUNT_STACK_FILE)
        };
        let mut paths = Vec::new();
        for directory in top.ancestors().filter_map(|dir| self.project.directory(dir)) {
            let entries = directory.entries.iter().filter(|entry| entry.kind != EntryKind::Directory);
            paths.extend(
                entries
                    .filter(|entry| is_configuration(&entry.name))
                    .map(|entry| directory.path.child(&entry.name)),
            );
        }
        let files: &dyn Files = &self.files;
        let named = strings_in(values).into_iter().filter_map(|text| files.inside(text.as_ref()));
        paths.extend(
            named.filter(|path| !top.is_within(path) && !path.as_str().contains("/.terragrunt-stack/")),
        );
        paths.into_iter().map(|path| UnitRead { path, pattern: None, span: span.clone() }).collect()
    }

    /// A `terragrunt.hcl` for a unit whose own is not at hand. It includes `root.hcl`, as nearly all do, and
    /// depends on each of its `siblings` that its values have the path of.
    fn likely_configuration(&self, block: &GeneratingBlock, siblings: &FxHashSet<ProjectPath>) -> String {
        let mut text = String::from("# A guess at a unit that has not been downloaded.\n");
        let mut above = std::iter::successors(block.generated_dir.parent(), ProjectPath::parent);
        if above.any(|dir| self.files.kind(&dir.child("root.hcl")).is_ok()) {
            text.push_str("include \"root\" {\n  path = find_in_parent_folders(\"root.hcl\")\n}\n");
        }
        let files: &dyn Files = &self.files;
        for (number, path) in strings_in(&block.values).into_iter().enumerate() {
            let named = if path.starts_with("..") {
                block.generated_dir.resolve(path)
            } else {
                files.inside(path.as_ref())
            };
            if named.is_some_and(|dir| siblings.contains(&dir)) {
                _ = writeln!(text, "dependency \"value_{number}\" {{\n  config_path = {}\n}}", quote(path));
            }
        }
        text
    }
}

impl BlockChain {
    /// The chain of no blocks, for the stack file of the stack in `dir`.
    fn starting_at(dir: ProjectPath) -> Self {
        Self {
            top: dir.clone(),
            dir,
            address: Vec::new(),
            span: None,
            definition: String::new(),
            stack_files: Vec::new(),
            reads: Vec::new(),
            is_downloaded: false,
        }
    }

    /// This chain, continued through `block`.
    fn through(&self, block: &GeneratingBlock) -> Self {
        let mut chain = self.clone();
        chain.dir = block.generated_dir.clone();
        chain.address.push(block.address.clone());
        if !self.is_downloaded {
            chain.span = Some(block.span.clone());
        }
        // Known values reach a unit through its own block, if at all. A download is told only by its source.
        if block.has_unknown || !matches!(block.source, BlockSource::Local(_)) {
            chain.definition.push_str(&block.definition);
        }
        chain
    }
}

/// The known strings in `value`, at any depth.
fn strings_in(value: &Value) -> Vec<&str> {
    let mut strings = Vec::new();
    let mut pending = vec![value];
    while let Some(value) = pending.pop() {
        strings.extend(value.as_str());
        pending.extend(value.iter().into_iter().flatten().map(|(_, element)| element));
    }
    strings
}
