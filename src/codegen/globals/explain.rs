//! Where globals come from, and what reads them.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;

use crate::base::diagnostic::Span;
use crate::codegen::project::{Assert, Commands, ConfigFile, Content, Directory, Project, Script, Template};
use crate::language::eval::{Assigned, Definition, Lets};
use crate::language::syntax::{Expr, ExprKind, Name, Step};

/// A definition, as it reaches a directory.
#[derive(Clone, Copy)]
pub(crate) struct Origin<'p> {
    pub definition: &'p Definition,
    /// The directory that has or imports it.
    pub directory: &'p Directory,
    /// The `source` of each `import` on the way, that directory's own first.
    pub through: &'p [Span],
}

/// Every assignment that a directory inherits, overridden ones included.
pub(crate) struct Inherited<'p> {
    /// From the weakest to the strongest.
    origins: Vec<Origin<'p>>,
    /// For each path, the indexes of its weakest and its strongest origin.
    ends: OnceCell<FxHashMap<&'p [Name], [usize; 2]>>,
    /// The indexes of the origins, in the order of their paths.
    by_path: OnceCell<Vec<usize>>,
}

/// The definitions that bear on one global.
#[derive(Default)]
pub(crate) struct Provenance<'p> {
    /// There are several for an object that is put together from parts.
    pub in_force: Vec<Origin<'p>>,
    /// The strongest first.
    pub overridden: Vec<Origin<'p>>,
}

impl<'p> Inherited<'p> {
    pub fn new(project: &'p Project, directory: &'p Directory) -> Self {
        let lineage: Vec<_> = project.ancestors(directory).collect();
        let mut origins = Vec::new();
        for directory in lineage.into_iter().rev() {
            for included in &directory.files {
                let assignments =
                    included.file.globals.iter().filter(|definition| definition.is_assignment());
                origins.extend(assignments.map(|definition| Origin {
                    definition,
                    directory,
                    through: &included.through,
                }));
            }
        }
        Self { origins, ends: OnceCell::new(), by_path: OnceCell::new() }
    }

    pub fn origins(&self) -> &[Origin<'p>] {
        &self.origins
    }

    /// What replaces the origin at `index`: a later one for its path, or a deeper one for an object around it.
    pub fn overrider(&self, index: usize) -> Option<Origin<'p>> {
        let ends = self.ends.get_or_init(|| {
            let mut ends = FxHashMap::default();
            for (index, origin) in self.origins.iter().enumerate() {
                ends.entry(&origin.definition.path[..]).or_insert([index; 2])[1] = index;
            }
            ends
        });
        let Origin { definition, directory, .. } = self.origins[index];
        let path = &definition.path;
        (1..=path.len()).rev().find_map(|length| {
            let [weakest, strongest] =
                *ends.get(&path[..length]).filter(|[_, strongest]| *strongest > index)?;
            let (first, later) = (self.origins[weakest], self.origins[strongest]);
            // As in Terramate, an object takes the turn of the one that it overrides. Attributes that extended
            // that one are then still added, unless the new object has them.
            let comes_after = first.directory.index > directory.index;
            let has_it = || {
                later.part(path).is_some()
                    && matches!(
                        &later.definition.assigned,
                        Assigned::Expression(Expr { kind: ExprKind::Object(_), .. })
                    )
            };
            let replaces_object = || later.directory.index != directory.index && (comes_after || has_it());
            (length == path.len() || replaces_object()).then_some(later)
        })
    }

    /// The indexes of the origins for `path`, for an object around it, or for a part of it, in ascending order.
    fn along(&self, path: &[Name]) -> Vec<usize> {
        let path_of = |index: &usize| &self.origins[*index].definition.path[..];
        let by_path = self.by_path.get_or_init(|| {
            let mut indexes: Vec<usize> = (0..self.origins.len()).collect();
            indexes.sort_by_key(path_of);
            indexes
        });
        let from = |start: &[Name]| by_path[by_path.partition_point(|index| path_of(index) < start)..].iter();
        let around = (1..path.len()).flat_map(|length| {
            from(&path[..length]).take_while(move |index| path_of(index) == &path[..length])
        });
        let within = from(path).take_while(|index| path_of(index).starts_with(path));
        let mut indexes: Vec<usize> = around.chain(within).copied().collect();
        indexes.sort_unstable();
        indexes
    }

    pub fn provenance(&self, path: &[Name]) -> Provenance<'p> {
        let relevant =
            self.along(path).into_iter().filter(|&index| bears_on(self.origins[index].definition, path));
        let relevant: Vec<_> =
            relevant.map(|index| (self.origins[index], self.overrider(index).is_none())).collect();
        // Of the definitions that hold all of the value, the most specific one counts.
        let lengths =
            relevant.iter().filter(|(_, stands)| *stands).map(|(origin, _)| origin.definition.path.len());
        let closest = lengths.filter(|&length| length <= path.len()).max().unwrap_or(0);
        let mut provenance = Provenance::default();
        for (origin, stands) in relevant {
            if stands && origin.definition.path.len() >= closest {
                provenance.in_force.push(origin);
            } else {
                provenance.overridden.push(origin);
            }
        }
        provenance.overridden.reverse();
        provenance
    }
}

impl<'p> Origin<'p> {
    /// The globals that the value at `path` is computed from, as far as this definition gives it.
    pub fn reads(&self, path: &[Name]) -> Vec<Vec<Name>> {
        let mut reads = Reads::default();
        match self.part(path) {
            Some(part) => reads.expression(part),
            None => reads.0.clone_from(&self.definition.reads),
        }
        reads.0
    }

    /// The expression that gives `path`, which may be a field of the object that is assigned.
    pub fn part(&self, path: &[Name]) -> Option<&'p Expr> {
        let Assigned::Expression(expr) = &self.definition.assigned else { return None };
        field(expr, path.get(self.definition.path.len()..).unwrap_or_default())
    }
}

fn bears_on(definition: &Definition, path: &[Name]) -> bool {
    match (path.strip_prefix(&definition.path[..]), &definition.assigned) {
        (Some(rest), Assigned::Expression(expr)) => field(expr, rest).is_some(),
        (Some(_), _) => true,
        (None, _) => definition.path.starts_with(path),
    }
}

/// Goes into object literals along `path`, as far as they are written out. `None` if one lacks the key.
fn field<'e>(expr: &'e Expr, path: &[Name]) -> Option<&'e Expr> {
    let (ExprKind::Object(items), [name, rest @ ..]) = (&expr.kind, path) else { return Some(expr) };
    let keys: Option<Vec<&str>> = items.iter().map(|(key, _)| key.keyword().or(key.as_str())).collect();
    let Some(keys) = keys else { return Some(expr) };
    field(&items[keys.iter().rposition(|key| *key == &**name)?].1, rest)
}

/// The paths under `global` that a template reads. An empty one stands for all globals.
pub(crate) fn template_reads(template: &Template) -> Vec<Vec<Name>> {
    template_reads_in("global", template)
}

pub(crate) fn template_reads_in(variable: &'static str, template: &Template) -> Vec<Vec<Name>> {
    let mut reads = Reads(Vec::new(), variable);
    reads.template(template);
    reads.0
}

/// The same for everything in a file. It includes globals that a script's command names in its text.
pub(crate) fn file_reads(file: &ConfigFile) -> Vec<Vec<Name>> {
    let mut reads = Reads::default();
    reads.0.extend(file.globals.iter().flat_map(|definition| &definition.reads).cloned());
    file.templates.iter().for_each(|template| reads.template(template));
    file.asserts.iter().for_each(|assert| reads.assert(assert));
    file.scripts.iter().for_each(|script| reads.script(script));
    file.bundle_blocks.iter().for_each(|block| block.body.for_each_value(&mut |expr| reads.expression(expr)));
    for input in &file.inputs {
        reads.all(
            [&input.backend, &input.from_stack_id, &input.value]
                .into_iter()
                .chain(&input.sensitive)
                .chain(&input.mock),
        );
    }
    for output in &file.outputs {
        reads.all(
            [&output.backend, &output.value].into_iter().chain(&output.description).chain(&output.sensitive),
        );
    }
    reads.0
}

/// The paths under `global` that an expression reads.
pub(crate) fn expression_reads(expr: &Expr) -> Vec<Vec<Name>> {
    let mut reads = Reads::default();
    reads.expression(expr);
    reads.0
}

/// Paths, and the variable that they are under.
struct Reads(Vec<Vec<Name>>, &'static str);

impl Default for Reads {
    fn default() -> Self {
        Self(Vec::new(), "global")
    }
}

impl Reads {
    fn reference(&mut self, name: &str, steps: &[Step]) {
        if name == self.1 {
            self.0.push(steps.iter().map_while(Step::name).cloned().collect());
        }
    }

    fn expression(&mut self, expr: &Expr) {
        expr.for_each_reference(&mut |name, steps, _| self.reference(name, steps));
    }

    fn all<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) {
        exprs.into_iter().for_each(|expr| self.expression(expr));
    }

    fn lets(&mut self, lets: &Lets) {
        for definition in &lets.definitions {
            definition.assigned.for_each_reference(&mut |name, steps, _| self.reference(name, steps));
        }
    }

    fn assert(&mut self, assert: &Assert) {
        self.all([&assert.assertion, &assert.message].into_iter().chain(&assert.warning));
    }

    fn template(&mut self, template: &Template) {
        self.lets(&template.lets);
        self.all(template.condition.iter().chain(&template.inherit));
        template.asserts.iter().for_each(|assert| self.assert(assert));
        match &template.content {
            Content::Hcl(body, _) => body.for_each_value(&mut |value| self.expression(value)),
            Content::Text(text) => self.expression(text),
        }
    }

    fn script(&mut self, script: &Script) {
        self.lets(&script.lets);
        self.all(script.name.iter().chain(&script.description));
        for job in &script.jobs {
            let (Commands::One(commands) | Commands::Several(commands)) = &job.commands;
            self.all(job.name.iter().chain(&job.description).chain([commands]));
            commands.walk(&mut |part| self.mentions(part.as_str().unwrap_or("")));
        }
    }

    /// As in `terrace experimental get-config-value global.region`.
    fn mentions(&mut self, text: &str) {
        for rest in text.split("global.").skip(1) {
            let path = rest.split(|c: char| !c.is_alphanumeric() && !"_-.".contains(c)).next().unwrap_or("");
            self.0.push(path.split('.').map(Name::from).collect());
        }
    }
}
