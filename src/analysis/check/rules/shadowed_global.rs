//! Reports a global that is overridden in every stack that inherits it.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::check::{CheckedProject, Find, Finding, Rule};
use crate::base::diagnostic::{Diagnostic, Severity};
use crate::codegen::globals::explain::Inherited;
use crate::language::eval::{Assigned, Definition};
use crate::language::syntax::ExprKind;
use crate::language::value::Value;

pub(super) const RULE: Rule = Rule {
    name: "shadowed-global",
    severity: Severity::Warning,
    summary: "A global is overridden in every stack",
    finds: "A definition that is overridden in every stack that inherits it",
    ignores: "Placeholders: `null`, `\"\"`, `[]`, `{}`",
    find: Find::InWorkingTree(find),
};

fn find(checked: &CheckedProject) -> Vec<Finding> {
    let project = checked.project;
    let mut in_force = FxHashSet::<*const Definition>::default();
    let mut positions = FxHashMap::default();
    // Each definition that is overridden somewhere, with the first that wins over it, and those stacks.
    let mut shadowed = Vec::new();
    for stack in project.stacks() {
        let inherited = Inherited::new(project, project.directory_of(stack));
        for (index, origin) in inherited.origins().iter().enumerate() {
            let identity = std::ptr::from_ref(origin.definition);
            if in_force.contains(&identity) {
                continue;
            }
            let Some(winner) = inherited.overrider(index).filter(|_| !is_placeholder(origin.definition))
            else {
                in_force.insert(identity);
                continue;
            };
            let position = *positions.entry(identity).or_insert(shadowed.len());
            if position == shadowed.len() {
                shadowed.push((*origin, winner, Vec::new()));
            }
            let (_, _, stacks) = &mut shadowed[position];
            stacks.push(&stack.dir);
        }
    }
    shadowed.retain(|(origin, ..)| !in_force.contains(&std::ptr::from_ref(origin.definition)));
    let findings = shadowed.into_iter().map(|(origin, winner, stacks)| {
        let definition = origin.definition;
        let name = definition.name("global");
        let mut warning =
            Diagnostic::warning(format!("`{name}` is overridden in every stack that inherits it"))
                .at(&definition.span)
                .related(&winner.definition.span, "this wins")
                .hint(format!("remove it, or set it in {} or below", winner.directory.path));
        if let Some(import) = winner.through.first() {
            warning = warning.related(import, "imported here");
        }
        RULE.finding(&definition.span, stacks.into_iter().fold(warning, Diagnostic::in_stack))
    });
    findings.collect()
}

/// Whether the definition is empty, and so only declares a name for every stack to fill in.
fn is_placeholder(definition: &Definition) -> bool {
    match &definition.assigned {
        Assigned::Expression(expr) => match &expr.kind {
            ExprKind::Literal(Value::Null(_)) => true,
            ExprKind::String(text) => text.is_empty(),
            ExprKind::Tuple(items) => items.is_empty(),
            ExprKind::Object(items) => items.is_empty(),
            _ => false,
        },
        Assigned::Map(_) => false,
        Assigned::Unset | Assigned::Object => true,
    }
}
