//! Shows a review as text, Markdown or HTML for people, and as JSON for programs.
//!
//! The three formats for people show the same [`line::Line`]s, and differ only in how they style and shorten them.

mod change;
mod comment;
mod counts;
mod groups;
mod html;
mod json;
mod line;
mod markdown;
mod order_drawing;
mod sections;
mod summary;
#[cfg(test)]
mod tests;
mod text;
mod text_diff;
mod value;
mod word_diff;

pub(crate) use html::html;
pub(crate) use json::json;
pub(crate) use markdown::markdown;
pub(super) use text::plain_lines;
pub(crate) use text::styled_text;
#[cfg(test)]
pub(crate) use text::text;

use super::{Review, StackPlan, Status};

/// The stacks in the order of their names.
fn by_name(review: &Review) -> Vec<&StackPlan> {
    let mut stacks: Vec<_> = review.stacks().iter().collect();
    stacks.sort_by_key(|stack| (&stack.stack, &stack.deployment, stack.position));
    stacks
}

/// Whether a stack deserves a row in the table, which an unchanged one with nothing to say does not.
fn is_notable(stack: &StackPlan) -> bool {
    stack.status != Status::Unchanged
        || stack.removed_from.is_some()
        || stack.state_move.is_some()
        || !stack.notes.is_empty()
}

/// A stack's status in a table, which is `removed` for a removed stack that could be planned.
fn status_word(stack: &StackPlan) -> &'static str {
    match stack.status {
        Status::Changed | Status::Unchanged if stack.removed_from.is_some() => "removed",
        Status::Changed => "changed",
        Status::Unchanged => "unchanged",
        Status::Deferred => "deferred",
        Status::Failed => "failed",
    }
}

fn destroys_anything(stack: &StackPlan) -> bool {
    stack.changes.destroys().next().is_some()
}

/// A number with its noun, such as `1 stack` or `2 stacks`.
fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first few of `names`, and how many more there are.
fn first_few(names: &[impl AsRef<str>]) -> String {
    const MOST_NAMED: usize = 5;
    let named: Vec<_> = names.iter().take(MOST_NAMED).map(AsRef::as_ref).collect();
    match names.len() - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}
