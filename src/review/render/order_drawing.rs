//! The order of the stacks as SVG, with a column for each step.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::html::{Anchors, escaped, tone_of};
use super::status_word;
use crate::diagnostic::printable;
use crate::review::StackPlan;

/// The measures of a box, and the room around it.
const CHARACTER_WIDTH: usize = 8;
const HEIGHT: usize = 26;
const COLUMN_GAP: usize = 48;
const ROW_GAP: usize = 8;

#[derive(Clone, Copy)]
struct Rectangle {
    left: usize,
    row: usize,
    width: usize,
}

impl Rectangle {
    fn top(self) -> usize {
        1 + self.row * (HEIGHT + ROW_GAP)
    }

    fn middle(self) -> usize {
        self.top() + HEIGHT / 2
    }
}

pub(super) fn drawing(stacks: &[StackPlan], anchors: &Anchors) -> String {
    let boxes = lay_out(stacks);
    let mut lines = String::new();
    let mut shapes = String::new();
    for stack in stacks {
        let own = boxes[&stack.name()];
        for earlier in stack.after.iter().filter_map(|name| boxes.get(name)) {
            let bend = own.left.saturating_sub(COLUMN_GAP / 2);
            let start = earlier.left + earlier.width;
            lines += &format!(
                "<path d=\"M{start} {0}C{bend} {0} {bend} {1} {2} {1}\"/>\n",
                earlier.middle(),
                own.middle(),
                own.left
            );
        }
        let shape = format!(
            "<g class=\"{}\"><title>{}</title><rect x=\"{}\" y=\"{}\" width=\"{}\" height=\"{HEIGHT}\" rx=\"4\"/>\
             <text x=\"{}\" y=\"{}\">{}</text></g>",
            tone_of(stack),
            status_word(stack),
            own.left,
            own.top(),
            own.width,
            own.left + CHARACTER_WIDTH,
            own.middle() + 4,
            escaped(&stack.name())
        );
        shapes += &anchors.link(stack, &shape);
        shapes.push('\n');
    }
    let width = boxes.values().map(|it| it.left + it.width + 1).max().unwrap_or(0);
    let height = boxes.values().map(|it| it.top() + HEIGHT + 1).max().unwrap_or(0);
    format!(
        "<svg role=\"img\" aria-label=\"The order of the stacks\" width=\"{width}\" height=\"{height}\">\n{lines}{shapes}</svg>"
    )
}

/// Each stack stands level with the first that it runs after, or as little below as there is room, so lines stay short.
fn lay_out(stacks: &[StackPlan]) -> FxHashMap<String, Rectangle> {
    let mut columns = BTreeMap::<usize, Vec<&StackPlan>>::new();
    for stack in stacks {
        columns.entry(stack.depth).or_default().push(stack);
    }
    let mut boxes = FxHashMap::<String, Rectangle>::default();
    let mut left = 1;
    for column in columns.into_values() {
        let longest = column.iter().map(|stack| printable(&stack.name()).chars().count()).max().unwrap_or(0);
        let width = (longest + 2) * CHARACTER_WIDTH;
        let wanted_row =
            |stack: &StackPlan| stack.after.iter().filter_map(|name| Some(boxes.get(name)?.row)).min();
        let mut column: Vec<_> =
            column.into_iter().map(|stack| (wanted_row(stack).unwrap_or(0), stack.name())).collect();
        column.sort();
        let mut free_row = 0;
        for (wanted_row, name) in column {
            let row = wanted_row.max(free_row);
            boxes.insert(name, Rectangle { left, row, width });
            free_row = row + 1;
        }
        left += width + COLUMN_GAP;
    }
    boxes
}
