//! The story of a file that a component writes.

use rustc_hash::FxHashSet;
use serde::Serialize;

use super::Place;
use super::bundles::{Part, Path, Traced, template_paths};
use crate::base::diagnostic::Span;
use crate::codegen::generate::Rendered;
use crate::codegen::globals::Scope;
use crate::codegen::project::{Project, Stack};
use crate::language::syntax::{self, Name};

/// Chains of lets can be thousands long.
const DEEPEST: usize = 20;

#[derive(Serialize)]
pub(crate) struct ComponentStory {
    pub component: Place,
    /// That of the bundle which the component belongs to.
    pub instance: Option<Place>,
    pub inputs: Vec<InputStory>,
}

#[derive(Serialize)]
pub(crate) struct InputStory {
    pub name: String,
    /// Its value, as HCL.
    pub hcl: String,
    pub set_by: Place,
    /// Empty for one whose story has been told already.
    pub computed_from: Vec<InputStory>,
}

impl ComponentStory {
    /// `None` unless a component writes the file.
    pub(super) fn of(project: &Project, stack: &Stack, scope: &Scope, file: &Rendered) -> Option<Self> {
        let all = Traced::all(project, stack, scope);
        let Traced { component, parts, .. } =
            all.iter().find(|traced| traced.component.writes(file.label))?;
        Some(Self {
            component: place(&component.name().span),
            instance: component.instance(&project.bundles).map(|instance| place(&instance.name().span)),
            inputs: stories(parts, &template_paths(file.template?), &mut FxHashSet::default(), 0),
        })
    }
}

fn stories(parts: &[Part], reads: &[Path], told: &mut FxHashSet<[Name; 3]>, depth: usize) -> Vec<InputStory> {
    let story = |part: &Part| {
        let is_new = depth < DEEPEST && told.insert(part.path.clone());
        let hcl = part.value.as_ref().and_then(|value| syntax::print_value(value).ok()).unwrap_or_default();
        InputStory {
            name: part.path.join("."),
            hcl: hcl.trim_end().to_owned(),
            set_by: place(&part.span),
            computed_from: if is_new { stories(parts, &part.reads, told, depth + 1) } else { Vec::new() },
        }
    };
    parts.iter().filter(|part| part.is_among(reads)).map(story).collect()
}

fn place(span: &Span) -> Place {
    Place { file: span.source().name.clone(), line: span.line() }
}
