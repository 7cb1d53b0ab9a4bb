//! Explains a file that a component writes: which inputs it reads, and where they are set.

use rustc_hash::FxHashSet;
use serde::Serialize;

use super::SourceLine;
use super::bundles::{ReferencePath, TracedComponent, TracedInput, template_paths};

use crate::codegen::generate::RenderedFile;
use crate::codegen::globals::Scope;
use crate::codegen::project::{Project, Stack};
use crate::language::syntax::{self, Name};

/// The most levels of "computed from" that are shown. Chains of lets can be thousands long.
const MAX_DEPTH: usize = 20;

/// The component that writes a file, and the inputs that the file's template reads.
#[derive(Serialize)]
pub(crate) struct ComponentExplanation {
    pub component: SourceLine,
    /// The bundle instance that the component belongs to, if any.
    pub instance: Option<SourceLine>,
    pub inputs: Vec<InputExplanation>,
}

/// The explanation of one input or `let`.
#[derive(Serialize)]
pub(crate) struct InputExplanation {
    pub name: String,
    /// The value, as HCL.
    pub hcl: String,
    pub set_by: SourceLine,
    /// The inputs and lets that the value is computed from. It is empty for one that was explained earlier.
    pub computed_from: Vec<InputExplanation>,
}

impl ComponentExplanation {
    /// The explanation of `file`, or `None` if no component writes it.
    pub(super) fn of(project: &Project, stack: &Stack, scope: &Scope, file: &RenderedFile) -> Option<Self> {
        let all = TracedComponent::all(project, stack, scope);
        let TracedComponent { component, inputs, .. } =
            all.iter().find(|traced| traced.component.writes(file.label))?;
        Some(Self {
            component: SourceLine::of(&component.name().span),
            instance: component
                .instance(&project.bundles)
                .map(|instance| SourceLine::of(&instance.name().span)),
            inputs: explain_inputs(inputs, &template_paths(file.template?), &mut FxHashSet::default(), 0),
        })
    }
}

/// Explains the `inputs` that `reads` refer to. `explained` has those whose sources are not to be repeated.
fn explain_inputs(
    inputs: &[TracedInput],
    reads: &[ReferencePath],
    explained: &mut FxHashSet<[Name; 3]>,
    depth: usize,
) -> Vec<InputExplanation> {
    let explain = |input: &TracedInput| {
        let is_new = depth < MAX_DEPTH && explained.insert(input.path.clone());
        let hcl = input.value.as_ref().and_then(|value| syntax::print_value(value).ok()).unwrap_or_default();
        InputExplanation {
            name: input.path.join("."),
            hcl: hcl.trim_end().to_owned(),
            set_by: SourceLine::of(&input.span),
            computed_from: if is_new {
                explain_inputs(inputs, &input.reads, explained, depth + 1)
            } else {
                Vec::new()
            },
        }
    };
    inputs.iter().filter(|input| input.is_among(reads)).map(explain).collect()
}
