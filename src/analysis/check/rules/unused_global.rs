//! Reports a global that is set, but that nothing reads.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::check::{CheckedProject, Find, Finding, Rule};
use crate::base::diagnostic::{Diagnostic, Severity, nearest};
use crate::codegen::globals::explain::{expression_reads, file_reads};
use crate::codegen::project::{ConfigFile, Directory, Project};
use crate::language::eval::{Assigned, Definition};
use crate::language::syntax::Name;

pub(super) const RULE: Rule = Rule {
    name: "unused-global",
    severity: Severity::Warning,
    summary: "A global is set but never read",
    finds: "A global that no configuration reads, with a near name if there is one",
    ignores: "Parts of an object that is read whole",
    find: Find::InWorkingTree(find),
};

/// The paths under `global` that anything in the project reads.
#[derive(Default)]
struct GlobalReads {
    /// The paths that are read, with all that is below them.
    paths: FxHashSet<Vec<Name>>,
    /// The same paths, and each of their leading parts.
    prefixes: FxHashSet<Vec<Name>>,
    /// The files that read `global` itself, or a computed name in it.
    of_everything: FxHashSet<*const ConfigFile>,
}

/// Near names, among those that are read.
struct Suggestions<'r> {
    /// The names that are read directly below each path.
    siblings: FxHashMap<&'r [Name], Vec<&'r str>>,
    /// The suggestion that was made for each path.
    given: FxHashMap<Vec<Name>, Option<&'r str>>,
    comparisons_left: usize,
}

impl<'r> Suggestions<'r> {
    /// Each name is compared with all its siblings, so thousands of unused ones cannot all have a suggestion.
    const MOST_COMPARISONS: usize = 100_000;

    fn new(reads: &'r GlobalReads) -> Self {
        let mut siblings = FxHashMap::<_, Vec<_>>::default();
        for (last, parent) in reads.prefixes.iter().filter_map(|read| read.split_last()) {
            siblings.entry(parent).or_default().push(&**last);
        }
        Self { siblings, given: FxHashMap::default(), comparisons_left: Self::MOST_COMPARISONS }
    }

    /// The name that is read beside the last one of `path`, and is most like it.
    fn near(&mut self, path: &[Name]) -> Option<&'r str> {
        *self.given.entry(path.to_vec()).or_insert_with(|| {
            let (last, parent) = path.split_last()?;
            let siblings = self.siblings.get(parent)?;
            self.comparisons_left = self.comparisons_left.checked_sub(siblings.len())?;
            nearest(last, siblings.iter().copied())
        })
    }
}

fn find(checked: &CheckedProject) -> Vec<Finding> {
    let project = checked.project;
    let mut reads = GlobalReads::of(project);
    let definitions = project.bundles.definition_files();
    for file in definitions.iter() {
        reads.add(file_reads(file), file);
    }
    // A definition can be used anywhere.
    if definitions.iter().any(|file| reads.of_everything.contains(&Arc::as_ptr(file))) {
        return Vec::new();
    }
    let exempt = reads.files_read_whole(project);
    let mut findings = Vec::new();
    let mut suggestions = Suggestions::new(&reads);
    for directory in project.directories() {
        for file in directory.config_files().filter(|&file| !exempt.contains(&std::ptr::from_ref(file))) {
            let unused = file
                .globals
                .iter()
                .filter_map(|definition| reads.unused(project, directory, definition, &mut suggestions));
            findings.extend(unused);
        }
    }
    findings
}

impl GlobalReads {
    /// Collects the reads in every configuration file and in `run.env`.
    fn of(project: &Project) -> Self {
        let mut reads = Self::default();
        let mut seen = FxHashSet::default();
        for directory in project.directories() {
            for file in directory.config_files().filter(|&file| seen.insert(std::ptr::from_ref(file))) {
                reads.add(file_reads(file), file);
            }
            for variable in directory.run_env() {
                let has_variable = |file: &&ConfigFile| file.source.name == variable.name_span.source().name;
                if let Some(file) = directory.config_files().find(has_variable) {
                    reads.add(expression_reads(&variable.value), file);
                }
            }
        }
        reads
    }

    /// Notes that `file` reads these paths. An empty one is `global` itself.
    fn add(&mut self, paths: Vec<Vec<Name>>, file: &ConfigFile) {
        for path in paths {
            if path.is_empty() {
                self.of_everything.insert(file);
            } else if !self.paths.contains(&path) {
                self.prefixes.extend((1..=path.len()).map(|length| path[..length].to_vec()));
                self.paths.insert(path);
            }
        }
    }

    /// The files that apply to a stack in which something reads all globals.
    fn files_read_whole(&self, project: &Project) -> FxHashSet<*const ConfigFile> {
        let stacks = project.stacks().iter().filter(|_| !self.of_everything.is_empty());
        let applied = stacks.map(|stack| {
            let files = project.ancestors(project.directory_of(stack)).flat_map(Directory::config_files);
            files.map(std::ptr::from_ref).collect::<Vec<_>>()
        });
        applied.filter(|files| files.iter().any(|file| self.of_everything.contains(file))).flatten().collect()
    }

    /// The finding for `definition`, if nothing reads it, a part of it or an object around it.
    fn unused(
        &self,
        project: &Project,
        directory: &Directory,
        definition: &Definition,
        suggestions: &mut Suggestions,
    ) -> Option<Finding> {
        let path = &definition.path;
        // The shortest part that nothing reads is the cause for all that is below it.
        let length = (1..=path.len()).find(|&length| !self.prefixes.contains(&path[..length]))?;
        let is_read_whole = (1..length).any(|length| self.paths.contains(&path[..length]));
        if is_read_whole || matches!(definition.assigned, Assigned::Unset | Assigned::Object) {
            return None;
        }
        let parent = &path[..length - 1];
        let last = &path[length - 1];
        let in_parent =
            |name: &str| parent.iter().map(|name| &**name).chain([name]).collect::<Vec<_>>().join(".");
        let remedy = match suggestions.near(&path[..length]) {
            Some(near) => format!("did you mean `global.{}`?", in_parent(near)),
            None => "remove it, or read it in a template".to_owned(),
        };
        let name = in_parent(last);
        let warning =
            Diagnostic::warning(format!("`global.{name}` is never read")).at(&definition.span).hint(remedy);
        let stacks = project.stacks_within(&directory.path).map(|stack| &stack.dir);
        Some(RULE.finding(name, stacks.fold(warning, Diagnostic::in_stack)))
    }
}
