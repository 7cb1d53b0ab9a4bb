//! Follows what a component's templates read back to the inputs of the component and of its bundle instance.

use crate::base::diagnostic::Span;
use crate::codegen::globals::explain::template_reads_in;
use crate::codegen::globals::{Globals, Scope};
use crate::codegen::project::{Component, Instance, Project, Stack, Template};
use crate::language::syntax::{Expr, Name, Step};
use crate::language::value::Value;

/// A reference as far as it is written out: a variable, then the names after it.
pub(super) type ReferencePath = Vec<Name>;

/// An input of a component or a bundle instance, or a `let` of a bundle.
pub(crate) struct TracedInput {
    /// The reference to it, such as `bundle`, `input`, `size`.
    pub path: [Name; 3],
    pub value: Option<Value>,
    /// The source of its value.
    pub span: Span,
    /// The references in its expression.
    pub(super) reads: Vec<ReferencePath>,
}

/// A component in a stack, with all the inputs and lets that its templates can see.
pub(super) struct TracedComponent<'p> {
    pub(super) component: &'p Component,
    templates: Vec<&'p Template>,
    pub(super) inputs: Vec<TracedInput>,
}

fn path_of(variable: &Name, steps: &[Step]) -> ReferencePath {
    std::iter::once(variable).chain(steps.iter().map_while(Step::name)).cloned().collect()
}

/// The references to `component` and `bundle` in a template.
pub(super) fn template_paths(template: &Template) -> Vec<ReferencePath> {
    let under = |variable: &'static str| {
        template_reads_in(variable, template)
            .into_iter()
            .map(move |path| [vec![variable.into()], path].concat())
    };
    under("component").chain(under("bundle")).collect()
}

impl TracedInput {
    /// The input `name` of `variable`, which is written as `expr`. `all` is the value of that variable.
    fn input(variable: &str, all: Option<&Value>, (name, expr): (&Name, &Expr)) -> Self {
        let mut reads = Vec::new();
        expr.for_each_reference(&mut |variable, steps, _| reads.push(path_of(variable, steps)));
        let value = all.and_then(|all| all.get("input")?.get(name)?.get("value")).cloned();
        Self { path: [variable.into(), "input".into(), name.clone()], value, span: expr.span.clone(), reads }
    }

    /// The inputs of `instance`, and the lets of its bundle.
    fn all_of(instance: &Instance) -> impl Iterator<Item = Self> {
        let lets = instance.lets().iter().map(|definition| {
            let name = &definition.path[0];
            let mut reads = Vec::new();
            definition.assigned.for_each_reference(&mut |variable, steps, _| {
                let mut path = path_of(variable, steps);
                // What a `let` calls `let.x` is `bundle.let.x` everywhere else.
                if &**variable == "let" {
                    path.insert(0, Name::from("bundle"));
                }
                reads.push(path);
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

    /// Whether one of `reads` refers to this value, to a part of it, or to an object around it.
    pub(super) fn is_among(&self, reads: &[ReferencePath]) -> bool {
        reads.iter().any(|read| read.iter().zip(&self.path).all(|(a, b)| a == b))
    }
}

impl<'p> TracedComponent<'p> {
    /// The components of `stack`, without those that are switched off or fail.
    pub(super) fn all(project: &'p Project, stack: &Stack, scope: &Scope) -> Vec<Self> {
        let traced = project.bundles.components(stack).iter().map(|component| {
            component.enter(project, stack, scope.evaluator(), |entered| {
                let all = entered.evaluator.variable("component");
                let own = entered.inputs.into_iter().map(|input| TracedInput::input("component", all, input));
                let inputs =
                    own.chain(component.instance(&project.bundles).into_iter().flat_map(TracedInput::all_of));
                let templates = entered.templates.into_iter().map(|(_, template)| template).collect();
                Self { component, templates, inputs: inputs.collect() }
            })
        });
        traced.flatten().flatten().collect()
    }
}

/// The inputs of bundle instances that the stack's components read, directly or through other inputs and lets.
pub(crate) fn inputs_in_use(globals: &Globals, stack: &Stack) -> Vec<TracedInput> {
    let project = globals.project();
    if project.bundles.maker(&stack.dir).is_none() {
        return Vec::new();
    }
    let Ok(scope) = globals.for_stack(stack) else { return Vec::new() };
    let mut used = Vec::new();
    for TracedComponent { templates, mut inputs, .. } in TracedComponent::all(project, stack, &scope) {
        let mut reads: Vec<ReferencePath> = templates.into_iter().flat_map(template_paths).collect();
        reads.push(vec!["component".into()]);
        while !reads.is_empty() {
            let found: Vec<TracedInput> = inputs.extract_if(.., |input| input.is_among(&reads)).collect();
            reads = found.iter().flat_map(|input| input.reads.clone()).collect();
            used.extend(
                found.into_iter().filter(|input| &*input.path[0] == "bundle" && &*input.path[1] == "input"),
            );
        }
    }
    used
}
