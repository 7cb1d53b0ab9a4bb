//! Finds the definitions that set a global in a directory, and those that they override.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;

pub(crate) use super::reads::{expression_reads, file_reads, template_reads, template_reads_in};
use crate::base::diagnostic::Span;
use crate::codegen::project::{Directory, Project};
use crate::language::eval::{Assigned, Definition};
use crate::language::syntax::{Expr, ExprKind, Name};

/// A definition of a global, with the way by which it reaches a directory.
#[derive(Clone, Copy)]
pub(crate) struct Origin<'p> {
    pub definition: &'p Definition,
    /// The directory that has or imports the definition.
    pub directory: &'p Directory,
    /// The `source` of each `import` that brings the definition, starting with the directory's own.
    pub through: &'p [Span],
}

/// Every assignment to a global that a directory has or inherits, overridden ones included.
pub(crate) struct Inherited<'p> {
    /// The assignments, from the weakest to the strongest.
    origins: Vec<Origin<'p>>,
    /// The first and the last origin of each path.
    ends: OnceCell<FxHashMap<&'p [Name], OriginEnds>>,
    /// The indexes of the origins, in the order of their paths.
    by_path: OnceCell<Vec<usize>>,
}

/// The first and the last assignment to one path, as indexes among the inherited ones.
#[derive(Clone, Copy)]
struct OriginEnds {
    weakest: usize,
    strongest: usize,
}

/// The definitions that set one global, or would if they were not overridden.
#[derive(Default)]
pub(crate) struct Provenance<'p> {
    /// The definitions that give the value. There are several for an object that is put together from parts.
    pub in_force: Vec<Origin<'p>>,
    /// The definitions that lose to others, the strongest first.
    pub overridden: Vec<Origin<'p>>,
}

impl<'p> Inherited<'p> {
    pub fn new(project: &'p Project, directory: &'p Directory) -> Self {
        let ancestors: Vec<_> = project.ancestors(directory).collect();
        let mut origins = Vec::new();
        for directory in ancestors.into_iter().rev() {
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

    /// The assignment that replaces the origin at `index`, if any: a later one for the same path, or one in a deeper
    /// directory for an object around it.
    pub fn overrider(&self, index: usize) -> Option<Origin<'p>> {
        let ends = self.ends.get_or_init(|| {
            let mut ends = FxHashMap::default();
            for (index, origin) in self.origins.iter().enumerate() {
                let only = OriginEnds { weakest: index, strongest: index };
                ends.entry(&origin.definition.path[..]).or_insert(only).strongest = index;
            }
            ends
        });
        let Origin { definition, directory, .. } = self.origins[index];
        let path = &definition.path;
        (1..=path.len()).rev().find_map(|length| {
            let ends = ends.get(&path[..length]).filter(|ends| ends.strongest > index)?;
            let first = self.origins[ends.weakest];
            let later = self.origins[ends.strongest];
            // As in Terramate, an object is evaluated at the position of the one that it overrides. Attributes that
            // extended that one are then still added, unless the new object has them.
            let comes_after = first.directory.index > directory.index;
            let has_attribute = || {
                later.part(path).is_some()
                    && matches!(
                        &later.definition.assigned,
                        Assigned::Expression(Expr { kind: ExprKind::Object(_), .. })
                    )
            };
            let replaces_object =
                || later.directory.index != directory.index && (comes_after || has_attribute());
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

    /// The definitions that set the global at `path`, and those that they override.
    pub fn provenance(&self, path: &[Name]) -> Provenance<'p> {
        let relevant =
            self.along(path).into_iter().filter(|&index| bears_on(self.origins[index].definition, path));
        let relevant: Vec<(Origin, bool)> =
            relevant.map(|index| (self.origins[index], self.overrider(index).is_none())).collect();
        // Of the definitions that hold all of the value, the most specific one counts.
        let lengths =
            relevant.iter().filter(|(_, is_kept)| *is_kept).map(|(origin, _)| origin.definition.path.len());
        let closest = lengths.filter(|&length| length <= path.len()).max().unwrap_or(0);
        let mut provenance = Provenance::default();
        for (origin, is_kept) in relevant {
            if is_kept && origin.definition.path.len() >= closest {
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
    /// The paths of the globals that the value at `path` is computed from, as far as this definition gives that value.
    pub fn reads(&self, path: &[Name]) -> Vec<Vec<Name>> {
        let Some(part) = self.part(path) else { return self.definition.reads.clone() };
        expression_reads(part)
    }

    /// The expression in this definition that gives `path`, which may be a field of the object that is assigned.
    pub fn part(&self, path: &[Name]) -> Option<&'p Expr> {
        let Assigned::Expression(expr) = &self.definition.assigned else { return None };
        field(expr, path.get(self.definition.path.len()..).unwrap_or_default())
    }
}

/// Whether `definition` may set `path`: it assigns to that path, to a part of it, or to an object that can hold it.
fn bears_on(definition: &Definition, path: &[Name]) -> bool {
    match (path.strip_prefix(&definition.path[..]), &definition.assigned) {
        (Some(rest), Assigned::Expression(expr)) => field(expr, rest).is_some(),
        (Some(_), _) => true,
        (None, _) => definition.path.starts_with(path),
    }
}

/// The innermost expression of `expr` along `path`, as far as objects are written out, or `None` if such an object
/// lacks the key.
fn field<'e>(expr: &'e Expr, path: &[Name]) -> Option<&'e Expr> {
    let (ExprKind::Object(items), [name, rest @ ..]) = (&expr.kind, path) else { return Some(expr) };
    let keys: Option<Vec<&str>> = items.iter().map(|(key, _)| key.keyword().or(key.as_str())).collect();
    let Some(keys) = keys else { return Some(expr) };
    field(&items[keys.iter().rposition(|key| *key == &**name)?].1, rest)
}
