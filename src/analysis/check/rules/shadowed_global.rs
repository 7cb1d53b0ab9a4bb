use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::check::{Find, Finding, Rule, Subject};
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
    spares: "Placeholders: `null`, `\"\"`, `[]`, `{}`",
    find: Find::Now(find),
};

fn find(subject: &Subject) -> Vec<Finding> {
    let project = subject.project;
    let mut in_force = FxHashSet::<*const Definition>::default();
    let mut positions = FxHashMap::default();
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
            shadowed[position].2.push(&stack.dir);
        }
    }
    shadowed.retain(|(origin, ..)| !in_force.contains(&std::ptr::from_ref(origin.definition)));
    let findings = shadowed.into_iter().map(|(origin, winner, stacks)| {
        let (definition, name) = (origin.definition, origin.definition.name("global"));
        let warning = Diagnostic::warning(format!("`{name}` is overridden in every stack that inherits it"))
            .at(&definition.span)
            .related(&winner.definition.span, "this wins")
            .hint(format!("remove it, or set it in {} or below", winner.directory.path));
        let warning = winner
            .through
            .first()
            .into_iter()
            .fold(warning, |warning, import| warning.related(import, "imported here"));
        RULE.finding(&definition.span, stacks.into_iter().fold(warning, Diagnostic::in_stack))
    });
    findings.collect()
}

/// An empty value only declares a name, for every stack to fill in.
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
