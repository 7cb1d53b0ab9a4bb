use crate::analysis::check::{Find, Finding, Rule, Subject};
use crate::analysis::select::Direction;
use crate::base::diagnostic::Severity;

pub(super) const RULE: Rule = Rule {
    name: "order-cycle",
    severity: Severity::Error,
    summary: "The stacks cannot be put in order",
    finds: "A cycle among `after`, `before`, nesting and waves, which stops every run",
    spares: "A cycle of dependencies, which `broken-input`, `unordered-state-read` and `unordered-dependency` report",
    find: Find::Now(find),
};

fn find(subject: &Subject) -> Vec<Finding> {
    let error = match &subject.graph {
        Ok(graph) => graph.order(Direction::Forward).err(),
        Err(error) => Some(error.clone()),
    };
    let with_remedy = error.map(|error| {
        if error.hint.is_none() {
            error.hint("remove one of these steps from its `after` or `before`")
        } else {
            error
        }
    });
    with_remedy.map(|error| RULE.finding("", error)).into_iter().collect()
}
