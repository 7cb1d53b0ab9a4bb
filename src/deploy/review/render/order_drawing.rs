//! The order of the stacks as SVG, with a column for each step.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::html::{Anchors, css_class_of, escaped};
use super::status_word;
use crate::base::diagnostic::printable;
use crate::deploy::review::StackPlan;

/// The width of a character in pixels. The constants below are in pixels too.
const CHARACTER_WIDTH: usize = 8;
const HEIGHT: usize = 26;
const COLUMN_GAP: usize = 48;
const ROW_GAP: usize = 8;

/// The box of one stack. `left` and `width` are in pixels.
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

/// An `<svg>` with a box for each stack, and a line from each stack that it runs after.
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
            css_class_of(stack),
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

/// Gives each stack a box, by its name.
///
/// A stack's column is its depth in the order. Each stack that runs after no other starts a band of rows, which all
/// that follows from it shares. So the lines of one environment do not cross those of another.
fn lay_out(stacks: &[StackPlan]) -> FxHashMap<String, Rectangle> {
    let mut columns = BTreeMap::<usize, Vec<&StackPlan>>::new();
    for stack in stacks {
        columns.entry(stack.depth).or_default().push(stack);
    }
    // The band of each stack, and its box with a row that counts from the top of that band.
    let mut placed = FxHashMap::<String, (usize, Rectangle)>::default();
    let mut band_heights = Vec::new();
    let mut left = 1;
    for mut column in columns.into_values() {
        column.sort_by_cached_key(|stack| stack.name());
        let longest = column.iter().map(|stack| printable(&stack.name()).chars().count()).max().unwrap_or(0);
        let width = (longest + 2) * CHARACTER_WIDTH;
        let mut used_rows = FxHashMap::<usize, usize>::default();
        for stack in column {
            let earlier = stack.after.iter().find_map(|name| placed.get(name));
            let band = earlier.map_or(band_heights.len(), |(band, _)| *band);
            if band == band_heights.len() {
                band_heights.push(0);
            }
            let used = used_rows.entry(band).or_default();
            placed.insert(stack.name(), (band, Rectangle { left, row: *used, width }));
            *used += 1;
            band_heights[band] = band_heights[band].max(*used);
        }
        left += width + COLUMN_GAP;
    }
    let mut first_rows = vec![0];
    for (band, height) in band_heights.into_iter().enumerate() {
        first_rows.push(first_rows[band] + height);
    }
    let on_page = |(name, (band, own)): (String, (usize, Rectangle))| {
        (name, Rectangle { row: first_rows[band] + own.row, ..own })
    };
    placed.into_iter().map(on_page).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_chain_has_rows_of_its_own() {
        let stack = |name: &str, after: &[&str]| StackPlan {
            stack: name.to_owned(),
            depth: after.len(),
            after: after.iter().map(ToString::to_string).collect(),
            ..StackPlan::default()
        };
        let stacks =
            [stack("a", &[]), stack("b", &[]), stack("x", &["b"]), stack("y", &["a"]), stack("z", &["a"])];
        let boxes = lay_out(&stacks);
        assert_eq!(["a", "y", "z", "b", "x"].map(|name| boxes[name].row), [0, 0, 1, 2, 2]);
    }
}
