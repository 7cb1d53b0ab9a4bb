//! Defines the explanations of globals and templates as data, and builds them. Their field names are JSON output.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use rustc_hash::FxHashSet;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::base::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::base::path::ProjectPath;
use crate::codegen::generate::RenderedFile;
use crate::codegen::globals::Globals;
use crate::codegen::globals::explain::{Inherited, Origin, template_reads};
use crate::codegen::project::{Directory, Project};
use crate::language::syntax::{self, Name};
use crate::language::value::Value;

/// The most levels of "computed from" that are shown. Chains of globals can be thousands long.
const MAX_DEPTH: usize = 20;

/// A line of a file, shown as `file:line`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct SourceLine {
    pub file: String,
    pub line: usize,
}

/// A line that sets a global or starts a template.
#[derive(Serialize)]
pub(crate) struct Setter {
    #[serde(flatten)]
    pub place: SourceLine,
    /// The text of the line.
    pub code: String,
    /// The `import` blocks that bring the file to the stack, the nearest to the file first.
    pub imported_by: Vec<SourceLine>,
}

/// A value for output: it is displayed as HCL, and serialized as JSON.
#[derive(Clone)]
pub(crate) struct PrintableValue(pub Value);

/// The explanation of one global: its value, what sets it, and the globals that it is computed from.
#[derive(Serialize)]
pub(crate) struct GlobalExplanation {
    pub name: String,
    /// The global's value, or `None` if it is not set.
    pub value: Option<PrintableValue>,
    pub set_by: Vec<Setter>,
    pub overrides: Vec<Setter>,
    /// The globals that the value is computed from. It is empty for a global that was explained earlier.
    pub computed_from: Vec<GlobalExplanation>,
}

/// The template that generates a file, and the globals that it reads.
#[derive(Serialize)]
pub(crate) struct FileExplanation {
    pub file: String,
    pub template: Setter,
    pub globals: Vec<GlobalExplanation>,
}

/// The stacks in which a global has the same value, and the lines that set it there.
#[derive(Serialize)]
pub(crate) struct Group {
    pub value: Option<PrintableValue>,
    pub set_by: Vec<SourceLine>,
    pub stacks: Vec<ProjectPath>,
}

/// The builder of explanations, as seen from one directory.
pub(crate) struct Explainer<'p> {
    project: &'p Project,
    directory: &'p Directory,
    inherited: Inherited<'p>,
    /// The value of `global` in the directory, without the globals that fail.
    global: Value,
    /// The errors of the globals that fail.
    failures: Diagnostics,
    /// The paths of the globals explained so far, whose sources are not repeated.
    explained: FxHashSet<Vec<Name>>,
}

impl<'p> Explainer<'p> {
    pub fn new(globals: &Globals<'p>, directory: &'p Directory) -> Self {
        let project = globals.project();
        let (scope, failures) = globals.as_far_as_possible(directory, &[]);
        let inherited = Inherited::new(project, directory);
        Self {
            project,
            directory,
            inherited,
            global: scope.global,
            failures,
            explained: FxHashSet::default(),
        }
    }

    /// Explains the global at `path`. Fails if it cannot be evaluated, or if no definition sets or unsets it.
    pub fn explain_global(mut self, path: &[Name]) -> Result<GlobalExplanation, Diagnostics> {
        self.check_evaluated(path)?;
        let explanation = self.explain_one(path, 0);
        if explanation.value.is_none() && explanation.overrides.is_empty() {
            Err(self.undefined(path).into())
        } else {
            Ok(explanation)
        }
    }

    /// The value of the global at `path`, as a group of this directory's stack alone.
    pub fn group_of_one(&self, path: &[Name]) -> Result<Group, Diagnostics> {
        self.check_evaluated(path)?;
        let origins = self.inherited.provenance(path).in_force;
        let set_by = origins.iter().map(|origin| setter(origin, path).place).collect();
        Ok(Group { value: self.value(path), set_by, stacks: vec![self.directory.path.clone()] })
    }

    /// Explains the file at `path`, which is `rendered`, with the globals that its template reads.
    pub fn file(mut self, path: &ProjectPath, rendered: &RenderedFile) -> FileExplanation {
        let reads = rendered.template.map(template_reads).unwrap_or_default();
        FileExplanation {
            globals: self.explain_all(reads, 0),
            ..FileExplanation::new(self.project, self.directory, path, rendered.origin)
        }
    }

    /// The error for a global that is not set, which suggests a similar name.
    pub fn undefined(&self, path: &[Name]) -> Diagnostic {
        let dir = &self.directory.path;
        let error = Diagnostic::error(format!("`{}` is not set in {dir}", name_of(path)));
        let error = match self.project.stack_at(dir.as_str()) {
            Some(_) => error,
            None => error.hint("that is not a stack: pass `--stack DIR` or `--all-stacks`"),
        };
        let known = (0..path.len()).rev().find_map(|length| Some((length, self.value(&path[..length])?)));
        let Some((length, PrintableValue(parent))) = known else { return error };
        error.suggest(
            &path[length],
            parent.as_fields().into_iter().flat_map(|fields| fields.iter()).map(|(name, _)| &**name),
        )
    }

    /// Fails with the directory's errors if the global at `path` has a definition but no value.
    fn check_evaluated(&self, path: &[Name]) -> Result<(), Diagnostics> {
        if self.value(path).is_some() || self.inherited.provenance(path).in_force.is_empty() {
            return Ok(());
        }
        let mut failures = self.failures.clone();
        match self.project.stack_at(self.directory.path.as_str()) {
            Some(stack) => failures = failures.in_stack(&stack.dir),
            None if failures.is_empty() => {}
            None => failures.push(self.undefined(path)),
        }
        failures.or_ok(())
    }

    fn value(&self, path: &[Name]) -> Option<PrintableValue> {
        path.iter().try_fold(&self.global, |value, name| value.get(name)).cloned().map(PrintableValue)
    }

    /// Explains the global at `path`, which is `depth` levels of "computed from" below the one asked for.
    fn explain_one(&mut self, path: &[Name], depth: usize) -> GlobalExplanation {
        let provenance = self.inherited.provenance(path);
        let is_new = self.explained.insert(path.to_vec()) && depth < MAX_DEPTH;
        let reads = if is_new {
            provenance.in_force.iter().flat_map(|origin| origin.reads(path)).collect()
        } else {
            Vec::new()
        };
        GlobalExplanation {
            name: name_of(path),
            value: self.value(path),
            set_by: provenance.in_force.iter().map(|origin| setter(origin, path)).collect(),
            overrides: provenance.overridden.iter().map(|origin| setter(origin, path)).collect(),
            computed_from: self.explain_all(reads, depth + 1),
        }
    }

    /// Explains each of `paths` once, in sorted order. An empty path stands for all globals.
    fn explain_all(&mut self, mut paths: Vec<Vec<Name>>, depth: usize) -> Vec<GlobalExplanation> {
        if paths.iter().any(Vec::is_empty) {
            let names = self.global.as_fields().into_iter().flat_map(|fields| fields.iter());
            paths = names.map(|(name, _)| vec![name.clone()]).collect();
        }
        paths.sort();
        paths.dedup();
        paths.iter().map(|path| self.explain_one(path, depth)).collect()
    }
}

impl FileExplanation {
    /// The explanation of the template block at `origin`, which applies to `directory`, with no globals yet.
    pub fn new(project: &Project, directory: &Directory, path: &ProjectPath, origin: &Span) -> Self {
        let mut files = project.ancestors(directory).flat_map(|above| &above.files);
        let containing = files.find(|included| included.file.source.name == origin.source().name);
        let template = Setter::new(origin, containing.map_or(&[], |included| &included.through));
        Self { file: path.relative().to_owned(), template, globals: Vec::new() }
    }
}

impl Group {
    /// Joins the groups that have the same value. The largest comes first, and that with no value last.
    pub fn merge(all: Vec<Self>) -> Vec<Self> {
        let mut by_value = BTreeMap::<_, Self>::new();
        // A large value that stacks share is printed once.
        let is_shared = |a: &Self, b: &Self| match (&a.value, &b.value) {
            (Some(a), Some(b)) => a.0.is_identical(&b.0, 0),
            _ => false,
        };
        for run in all.chunk_by(is_shared) {
            let value = run[0].value.clone();
            let key = value.as_ref().map(PrintableValue::to_string);
            let group = by_value.entry(key).or_insert(Self { value, set_by: Vec::new(), stacks: Vec::new() });
            group.set_by.extend(run.iter().flat_map(|each| &each.set_by).cloned());
            group.stacks.extend(run.iter().flat_map(|each| &each.stacks).cloned());
        }
        let mut groups: Vec<_> = by_value.into_values().collect();
        for group in &mut groups {
            group.set_by.sort();
            group.set_by.dedup();
        }
        groups.sort_by_key(|group| (group.value.is_none(), Reverse(group.stacks.len())));
        groups
    }
}

/// The line of `origin` that sets `path`: that of the field if `path` is inside the assigned object.
fn setter(origin: &Origin, path: &[Name]) -> Setter {
    let field = origin.part(path).filter(|_| path.len() > origin.definition.path.len());
    Setter::new(field.map_or(&origin.definition.span, |field| &field.span), origin.through)
}

impl SourceLine {
    /// The line on which `span` starts.
    pub(super) fn of(span: &Span) -> Self {
        Self { file: span.source().name.clone(), line: span.line() }
    }
}

impl Setter {
    fn new(span: &Span, through: &[Span]) -> Self {
        let (_, start) = span.source().line_at(span.range().start);
        let code = span.source().text[start..].lines().next().unwrap_or("").trim().to_owned();
        Self {
            place: SourceLine::of(span),
            code,
            imported_by: through.iter().rev().map(SourceLine::of).collect(),
        }
    }
}

/// The reference to the global at `path`, such as `global.tags["a b"]`.
pub(crate) fn name_of(path: &[Name]) -> String {
    let step = |name: &Name| {
        if syntax::is_identifier(name) { format!(".{name}") } else { format!("[{}]", syntax::quote(name)) }
    };
    "global".to_owned() + &path.iter().map(step).collect::<String>()
}

impl fmt::Display for PrintableValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(syntax::print_value(&self.0).as_deref().unwrap_or(self.0.kind()).trim_end())
    }
}

impl Serialize for PrintableValue {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.to_json().ok().and_then(|json| RawValue::from_string(json).ok()) {
            Some(json) => json.serialize(serializer),
            None => serializer.collect_str(self),
        }
    }
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}
