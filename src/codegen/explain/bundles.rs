//! Follows what a component reads back to the lines of its instance.

use crate::base::diagnostic::Span;
use crate::codegen::globals::explain::template_reads_in;
use crate::codegen::globals::{Globals, Scope};
use crate::codegen::project::{Component, Instance, Project, Stack, Template};
use crate::language::syntax::{Expr, Name, Step};
use crate::language::value::Value;

/// A variable, then the names after it.
pub(super) type Path = Vec<Name>;

/// An input or a `let`.
pub(crate) struct Part {
    /// Such as `bundle`, `input`, `size`.
    pub path: [Name; 3],
    pub value: Option<Value>,
    /// Where its value is written.
    pub span: Span,
    pub(super) reads: Vec<Path>,
}

/// A component in a stack, with all the inputs that its templates can see.
pub(super) struct Traced<'p> {
    pub(super) component: &'p Component,
    templates: Vec<&'p Template>,
    pub(super) parts: Vec<Part>,
}

fn path_of(variable: &Name, steps: &[Step]) -> Path {
    std::iter::once(variable).chain(steps.iter().map_while(Step::name)).cloned().collect()
}

pub(super) fn template_paths(template: &Template) -> Vec<Path> {
    let under = |variable: &'static str| {
        template_reads_in(variable, template)
            .into_iter()
            .map(move |path| [vec![variable.into()], path].concat())
    };
    under("component").chain(under("bundle")).collect()
}

impl Part {
    fn input(variable: &str, all: Option<&Value>, (name, expr): (&Name, &Expr)) -> Self {
        let mut reads = Vec::new();
        expr.for_each_reference(&mut |variable, steps, _| reads.push(path_of(variable, steps)));
        let value = all.and_then(|all| all.get("input")?.get(name)?.get("value")).cloned();
        Self { path: [variable.into(), "input".into(), name.clone()], value, span: expr.span.clone(), reads }
    }

    fn all_of(instance: &Instance) -> impl Iterator<Item = Self> {
        let lets = instance.lets().iter().map(|definition| {
            let (name, mut reads) = (&definition.path[0], Vec::new());
            definition.assigned.for_each_reference(&mut |variable, steps, _| {
                let outer = (&**variable == "let").then(|| Name::from("bundle"));
                reads.push(outer.into_iter().chain(path_of(variable, steps)).collect());
            });
            let value = instance.variable.get("let").and_then(|lets| lets.get(name)).cloned();
            Self {
                path: ["bundle".into(), "let".into(), name.clone()],
                value,
                span: definition.span.clone(),
                reads,
            }
        });
        instance.inputs().map(|input| Self::input("bundle", Some(&instance.variable), input)).chain(lets)
    }

    pub(super) fn is_among(&self, reads: &[Path]) -> bool {
        reads.iter().any(|read| read.iter().zip(&self.path).all(|(a, b)| a == b))
    }
}

impl<'p> Traced<'p> {
    /// Leaves out the components that are switched off or fail.
    pub(super) fn all(project: &'p Project, stack: &Stack, scope: &Scope) -> Vec<Self> {
        let traced = project.bundles.components(stack).iter().map(|component| {
            component.enter(project, stack, scope.evaluator(), |entered| {
                let all = entered.evaluator.variable("component");
                let own = entered.inputs.into_iter().map(|input| Part::input("component", all, input));
                let parts =
                    own.chain(component.instance(&project.bundles).into_iter().flat_map(Part::all_of));
                let templates = entered.templates.into_iter().map(|(_, template)| template).collect();
                Self { component, templates, parts: parts.collect() }
            })
        });
        traced.flatten().flatten().collect()
    }
}

/// The inputs of instances that the stack's components read, directly or through others.
pub(crate) fn inputs_in_use(globals: &Globals, stack: &Stack) -> Vec<Part> {
    let project = globals.project();
    if project.bundles.maker(&stack.dir).is_none() {
        return Vec::new();
    }
    let Ok(scope) = globals.for_stack(stack) else { return Vec::new() };
    let mut used = Vec::new();
    for Traced { templates, mut parts, .. } in Traced::all(project, stack, &scope) {
        let mut reads: Vec<Path> = templates.into_iter().flat_map(template_paths).collect();
        reads.push(vec!["component".into()]);
        while !reads.is_empty() {
            let found: Vec<Part> = parts.extract_if(.., |part| part.is_among(&reads)).collect();
            reads = found.iter().flat_map(|part| part.reads.clone()).collect();
            used.extend(
                found.into_iter().filter(|part| &*part.path[0] == "bundle" && &*part.path[1] == "input"),
            );
        }
    }
    used
}
