//! A reason in words.

use crate::changes::{Reason, Step};
use crate::terraform::InputKind;

/// The first of a stack's reasons. One with none was added by a flag such as `--include-all-dependents`.
pub(super) fn sentence(reasons: Option<&Vec<Reason>>) -> String {
    match reasons.and_then(|reasons| reasons.first()) {
        None => "stack shares outputs with a changed stack".to_owned(),
        Some(Reason::OwnFile(file)) => format!("stack has unmerged changes in {file}"),
        Some(Reason::Trigger(file)) => format!("stack has been triggered by: {file}"),
        Some(Reason::NoBase) => "there is no base to compare with".to_owned(),
        Some(Reason::Deleted(file)) => format!("stack is removed by the change to {file}"),
        Some(Reason::Input { chain, file }) => {
            let steps: Vec<String> = chain.iter().map(phrase).collect();
            format!("stack {}, and {file} changed", steps.join(", which "))
        }
    }
}

fn phrase(step: &Step) -> String {
    let verb = match step.kind {
        InputKind::Module => "calls the module",
        InputKind::MissingModule => "calls the missing module",
        InputKind::File => "reads",
        InputKind::Fileset => "lists the files in",
        InputKind::Path => "refers to",
        InputKind::Config => "merges the YAML in",
        InputKind::Link => "follows the link",
        InputKind::LinkTarget => "links to",
        InputKind::Watch => "watches",
    };
    format!("{verb} {}", step.path)
}
