//! What `explain` has to say, as data.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use serde::Serialize;

use crate::base::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::base::path::ProjectPath;
use crate::codegen::generate::Rendered;
use crate::codegen::globals::Globals;
use crate::codegen::globals::explain::{Inherited, Origin, template_reads};
use crate::codegen::project::{Directory, Project};
use crate::language::syntax::{self, Name};
use crate::language::value::Value;

/// Chains of globals can be thousands long.
const DEEPEST: usize = 20;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Place {
    pub file: String,
    pub line: usize,
}

/// A place that sets a global, or that holds a template.
#[derive(Serialize)]
pub(crate) struct Setter {
    #[serde(flatten)]
    pub place: Place,
    /// That line of the file.
    pub code: String,
    /// The `import` blocks on the way to the stack, the nearest to the file first.
    pub imported_by: Vec<Place>,
}

/// A value, which is HCL in text and JSON in JSON.
#[derive(Clone)]
pub(crate) struct Shown(pub Value);

#[derive(Serialize)]
pub(crate) struct GlobalStory {
    pub name: String,
    /// `None` if it is not set.
    pub value: Option<Shown>,
    pub set_by: Vec<Setter>,
    pub overrides: Vec<Setter>,
    /// Empty for a global whose story has been told already.
    pub computed_from: Vec<GlobalStory>,
}

#[derive(Serialize)]
pub(crate) struct FileStory {
    pub file: String,
    pub template: Setter,
    pub globals: Vec<GlobalStory>,
}

#[derive(Serialize)]
pub(crate) struct Group {
    pub value: Option<Shown>,
    pub set_by: Vec<Place>,
    pub stacks: Vec<ProjectPath>,
}

/// Tells stories from the point of view of one directory.
pub(crate) struct Explainer<'p> {
    project: &'p Project,
    directory: &'p Directory,
    inherited: Inherited<'p>,
    global: Value,
    failures: Diagnostics,
    told: FxHashSet<Vec<Name>>,
}

impl<'p> Explainer<'p> {
    pub fn new(globals: &Globals<'p>, directory: &'p Directory) -> Self {
        let project = globals.project();
        let (scope, failures) = globals.as_far_as_possible(directory, &[]);
        let inherited = Inherited::new(project, directory);
        Self { project, directory, inherited, global: scope.global, failures, told: FxHashSet::default() }
    }

    /// The story of the global that was asked for, which must at least have been unset.
    pub fn asked(mut self, path: &[Name]) -> Result<GlobalStory, Diagnostics> {
        self.check_evaluated(path)?;
        let story = self.story(path, 0);
        if story.value.is_none() && story.overrides.is_empty() {
            Err(self.undefined(path).into())
        } else {
            Ok(story)
        }
    }

    /// The group of this one stack.
    pub fn alone(&self, path: &[Name]) -> Result<Group, Diagnostics> {
        self.check_evaluated(path)?;
        let origins = self.inherited.provenance(path).in_force;
        let set_by = origins.iter().map(|origin| setter(origin, path).place).collect();
        Ok(Group { value: self.value(path), set_by, stacks: vec![self.directory.path.clone()] })
    }

    pub fn file(mut self, path: &ProjectPath, rendered: &Rendered) -> FileStory {
        let reads = rendered.template.map(template_reads).unwrap_or_default();
        FileStory {
            globals: self.stories(reads, 0),
            ..FileStory::new(self.project, self.directory, path, rendered.origin)
        }
    }

    pub fn undefined(&self, path: &[Name]) -> Diagnostic {
        let dir = &self.directory.path;
        let error = Diagnostic::error(format!("`{}` is not set in {dir}", name_of(path)));
        let error = match self.project.stack_at(dir.as_str()) {
            Some(_) => error,
            None => error.hint("that is not a stack: pass `--stack DIR` or `--all-stacks`"),
        };
        let known = (0..path.len()).rev().find_map(|length| Some((length, self.value(&path[..length])?)));
        let Some((length, Shown(parent))) = known else { return error };
        error.suggest(
            &path[length],
            parent.as_fields().into_iter().flat_map(|fields| fields.iter()).map(|(name, _)| &**name),
        )
    }

    /// A global that has a definition but no value may have failed.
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

    fn value(&self, path: &[Name]) -> Option<Shown> {
        path.iter().try_fold(&self.global, |value, name| value.get(name)).cloned().map(Shown)
    }

    fn story(&mut self, path: &[Name], depth: usize) -> GlobalStory {
        let provenance = self.inherited.provenance(path);
        let is_new = self.told.insert(path.to_vec()) && depth < DEEPEST;
        let reads =
            provenance.in_force.iter().filter(|_| is_new).flat_map(|origin| origin.reads(path)).collect();
        GlobalStory {
            name: name_of(path),
            value: self.value(path),
            set_by: provenance.in_force.iter().map(|origin| setter(origin, path)).collect(),
            overrides: provenance.overridden.iter().map(|origin| setter(origin, path)).collect(),
            computed_from: self.stories(reads, depth + 1),
        }
    }

    fn stories(&mut self, mut paths: Vec<Vec<Name>>, depth: usize) -> Vec<GlobalStory> {
        if paths.iter().any(Vec::is_empty) {
            let names = self.global.as_fields().into_iter().flat_map(|fields| fields.iter());
            paths = names.map(|(name, _)| vec![name.clone()]).collect();
        }
        paths.sort();
        paths.dedup();
        paths.iter().map(|path| self.story(path, depth)).collect()
    }
}

impl FileStory {
    /// Of the block at `origin`, which applies to `directory`, without the globals.
    pub fn new(project: &Project, directory: &Directory, path: &ProjectPath, origin: &Span) -> Self {
        let mut files = project.ancestors(directory).flat_map(|above| &above.files);
        let home = files.find(|included| included.file.source.name == origin.source().name);
        let template = Setter::new(origin, home.map_or(&[], |included| &included.through));
        Self { file: path.relative().to_owned(), template, globals: Vec::new() }
    }
}

impl Group {
    pub fn merge(all: Vec<Self>) -> Vec<Self> {
        let mut by_value = BTreeMap::<_, Self>::new();
        // A large value that stacks share is printed once.
        let is_shared = |a: &Self, b: &Self| matches!((&a.value, &b.value), (Some(a), Some(b)) if a.0.is_identical(&b.0, 0));
        for run in all.chunk_by(is_shared) {
            let value = run[0].value.clone();
            let key = value.as_ref().map(Shown::to_string);
            let group = by_value.entry(key).or_insert(Self { value, set_by: Vec::new(), stacks: Vec::new() });
            group.set_by.extend(run.iter().flat_map(|each| &each.set_by).cloned());
            group.stacks.extend(run.iter().flat_map(|each| &each.stacks).cloned());
        }
        let mut groups: Vec<_> = by_value.into_values().collect();
        for group in &mut groups {
            group.set_by.sort();
            group.set_by.dedup();
        }
        groups.sort_by_key(|group| (group.value.is_none(), std::cmp::Reverse(group.stacks.len())));
        groups
    }
}

fn setter(origin: &Origin, path: &[Name]) -> Setter {
    let field = origin.part(path).filter(|_| path.len() > origin.definition.path.len());
    Setter::new(field.map_or(&origin.definition.span, |field| &field.span), origin.through)
}

impl Setter {
    fn new(span: &Span, through: &[Span]) -> Self {
        let place = |span: &Span| Place { file: span.source().name.clone(), line: span.line() };
        let (_, start) = span.source().line_at(span.range().start);
        let code = span.source().text[start..].lines().next().unwrap_or("").trim().to_owned();
        Self { place: place(span), code, imported_by: through.iter().rev().map(place).collect() }
    }
}

pub(crate) fn name_of(path: &[Name]) -> String {
    let step = |name: &Name| {
        if syntax::is_identifier(name) { format!(".{name}") } else { format!("[{}]", syntax::quote(name)) }
    };
    "global".to_owned() + &path.iter().map(step).collect::<String>()
}

impl std::fmt::Display for Shown {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(syntax::print_value(&self.0).as_deref().unwrap_or(self.0.kind()).trim_end())
    }
}

impl Serialize for Shown {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.to_json().ok().and_then(|json| serde_json::value::RawValue::from_string(json).ok()) {
            Some(json) => json.serialize(serializer),
            None => serializer.collect_str(self),
        }
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}
