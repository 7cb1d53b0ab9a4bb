//! Puts the reason why a stack is selected into words, for `list --why` and the review.

use super::{Reason, Step};
use crate::analysis::terraform::InputKind;

/// A sentence for `reason`. A stack with no reason was added by a flag such as `--include-all-dependents`.
pub(crate) fn why(reason: Option<&Reason>) -> String {
    match reason {
        None => "stack shares outputs with a changed stack".to_owned(),
        Some(Reason::OwnFile(file)) => format!("stack has unmerged changes in {file}"),
        Some(Reason::UnknownPath { span, file }) => {
            format!("stack reads a path that is not known at {span}, and {file} changed")
        }
        Some(Reason::Generated(file)) => format!("stack's generated code changes, in {file}"),
        Some(Reason::Trigger(file)) => format!("stack has been triggered by: {file}"),
        Some(Reason::Setting { name, file }) => format!("stack's `{name}` changed, which is set in {file}"),
        Some(Reason::NewDeployment) => "stack is new in this deployment".to_owned(),
        Some(Reason::ReadsState(step)) => format!("stack {}", phrase(step)),
        Some(Reason::StateIsRead(step)) => format!("stack's state is read by {}", step.path),
        Some(Reason::Pending(reason)) => format!("stack {reason}"),
        Some(Reason::NoBase) => "there is no base to compare with".to_owned(),
        Some(Reason::Deleted(file)) => format!("stack is removed by the change to {file}"),
        Some(Reason::Input { chain, file }) => {
            let steps: Vec<String> = chain.iter().map(phrase).collect();
            format!("stack {}, and {file} changed", steps.join(", which "))
        }
    }
}

/// The words for one step of a chain, as in "calls the module /modules/vpc".
fn phrase(step: &Step) -> String {
    let verb = match step.kind {
        InputKind::Module => "calls the module",
        InputKind::MissingModule => "calls the missing module",
        InputKind::File => "reads",
        InputKind::Fileset => "lists the files in",
        InputKind::Path | InputKind::BarePath => "refers to",
        InputKind::VarFile => "takes variables from",
        InputKind::BackendConfig => "configures its backend with",
        InputKind::Config => "merges the YAML in",
        InputKind::Link => "follows the link",
        InputKind::LinkTarget => "links to",
        InputKind::State => "reads the state of",
        InputKind::Watch => "watches",
        InputKind::Include => "includes",
        InputKind::Sought => "looks for",
        InputKind::Template => "is generated from",
    };
    format!("{verb} {}", step.path)
}
