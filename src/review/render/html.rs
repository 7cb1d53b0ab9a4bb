//! A review as one page, which needs nothing else.

use std::fmt::Write;

use rustc_hash::FxHashMap;

use super::{
    COLUMNS, by_name, counts, destroys, drift, errors, groups, notes, printable, status_of, summary,
};
use crate::review::{Review, StackPlan, Status};

const STYLE: &str = include_str!("page.css");

/// The measures of a box in the drawing, and the room around it.
const CHARACTER: usize = 8;
const HEIGHT: usize = 26;
const GAP: [usize; 2] = [48, 8];

pub(crate) fn html(review: &Review) -> String {
    let mut page = format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n<title>Plan of {0}</title>\n<style>\n{STYLE}</style>\n<h1>Plan of {0}</h1>\n",
        review.whole.commit.short()
    );
    page.extend(summary(review).iter().map(|line| format!("<p>{}</p>\n", escaped(line))));
    page += &section("Destroyed or replaced", &destroys(review));
    for (stacks, error) in errors(review, Status::Failed) {
        page += &section(
            &format!("Failed: {}", stacks.join(", ")),
            &Vec::from_iter(error.lines().map(str::to_owned)),
        );
    }
    let groups = groups(review);
    let anchors: FxHashMap<_, _> = groups
        .iter()
        .enumerate()
        .flat_map(|(number, group)| group.names().into_iter().map(move |name| (name, number)))
        .collect();
    page += if groups.is_empty() { "" } else { "<h2>Changes</h2>\n" };
    for (number, group) in groups.iter().enumerate() {
        let names = if group.stacks.len() > 1 {
            format!("<p class=\"quiet\">{}</p>", escaped(&group.names().join(", ")))
        } else {
            String::new()
        };
        _ = writeln!(
            page,
            "<details open id=\"change-{number}\"><summary>{}</summary>{names}{}</details>",
            escaped(&group.title()),
            code(&group.lines())
        );
    }
    page += &section("Changed outside Terraform", &drift(review));
    page += &section("Notes", &notes(review));
    for (stacks, error) in errors(review, Status::Deferred) {
        page += &section(
            &format!("Deferred: {}", stacks.join(", ")),
            &Vec::from_iter(error.lines().map(str::to_owned)),
        );
    }
    if !review.stacks().is_empty() {
        page += &table(review, &anchors);
        page += &drawing(review.stacks(), &anchors);
    }
    page + "</html>\n"
}

fn section(title: &str, lines: &[String]) -> String {
    if lines.is_empty() { String::new() } else { format!("<h2>{}</h2>\n{}\n", escaped(title), code(lines)) }
}

fn code(lines: &[String]) -> String {
    let line = |line: &String| {
        let class = match line.trim_start().bytes().next() {
            Some(b'-') => "gone",
            Some(b'+') => "new",
            Some(b'~') => "edited",
            _ => return escaped(line) + "\n",
        };
        format!("<span class=\"{class}\">{}</span>\n", escaped(line))
    };
    format!("<pre>{}</pre>", lines.iter().map(line).collect::<String>())
}

fn linked(stack: &StackPlan, inside: String, anchors: &FxHashMap<String, usize>) -> String {
    anchors
        .get(&stack.name())
        .map_or(inside.clone(), |number| format!("<a href=\"#change-{number}\">{inside}</a>"))
}

fn class_of(stack: &StackPlan) -> &'static str {
    if stack.changes.destroys().next().is_some() { "destroys" } else { status_of(stack) }
}

fn table(review: &Review, anchors: &FxHashMap<String, usize>) -> String {
    let row = |stack: &StackPlan| {
        let cells: String = counts(stack)
            .map(|count| if count > 0 { format!("<td>{count}") } else { "<td>".to_owned() })
            .concat();
        let name = linked(stack, escaped(&stack.name()), anchors);
        format!(
            "<tr><th>{name}<td><span class=\"tag {}\">{}</span>{cells}<td class=\"why\">{}\n",
            class_of(stack),
            status_of(stack),
            escaped(&stack.reason)
        )
    };
    let rows: String = by_name(review).into_iter().map(row).collect();
    format!(
        "<h2>Stacks</h2>\n<div class=\"wide\"><table>\n<tr><th>stack<td>status<td>{}<td class=\"why\">why\n{rows}</table></div>\n",
        COLUMNS.join("<td>")
    )
}

/// A column for each step of the order.
fn drawing(stacks: &[StackPlan], anchors: &FxHashMap<String, usize>) -> String {
    let mut depths: Vec<_> = stacks.iter().map(|stack| stack.depth).collect();
    depths.sort_unstable();
    depths.dedup();
    let mut columns = vec![Vec::new(); depths.len()];
    stacks.iter().for_each(|stack| columns[depths.partition_point(|&depth| depth < stack.depth)].push(stack));
    let (mut boxes, mut left) = (FxHashMap::default(), 1);
    for column in &columns {
        let width =
            column.iter().map(|stack| stack.name().chars().count() + 2).max().unwrap_or(0) * CHARACTER;
        boxes.extend(
            column
                .iter()
                .enumerate()
                .map(|(row, stack)| (stack.name(), (left, 1 + row * (HEIGHT + GAP[1]), width))),
        );
        left += width + GAP[0];
    }
    let (mut lines, mut shapes) = (String::new(), String::new());
    for stack in stacks {
        let ((x, y, width), half) = (boxes[&stack.name()], HEIGHT / 2);
        for (from_x, from_y, from_width) in stack.after.iter().filter_map(|name| boxes.get(name)) {
            let (start, middle) = (from_x + from_width, x.saturating_sub(GAP[0] / 2));
            _ = writeln!(
                lines,
                "<path d=\"M{start} {0}C{middle} {0} {middle} {1} {x} {1}\"/>",
                from_y + half,
                y + half
            );
        }
        let shape = format!(
            "<g class=\"{}\"><title>{}</title><rect x=\"{x}\" y=\"{y}\" width=\"{width}\" height=\"{HEIGHT}\" rx=\"4\"/><text x=\"{}\" y=\"{}\">{}</text></g>",
            class_of(stack),
            status_of(stack),
            x + CHARACTER,
            y + half + 4,
            escaped(&stack.name())
        );
        _ = writeln!(shapes, "{}", linked(stack, shape, anchors));
    }
    let height = columns.iter().map(Vec::len).max().unwrap_or(0) * (HEIGHT + GAP[1]);
    let legend: String = ["destroys", "changed", "unchanged", "deferred", "failed"]
        .map(|class| format!(" <span class=\"tag {class}\">{class}</span>"))
        .concat();
    format!(
        "<h2>Order</h2>\n<p class=\"quiet\">From left to right.{legend}</p>\n<div class=\"wide\"><svg role=\"img\" aria-label=\"The order of the stacks\" width=\"{left}\" height=\"{height}\">\n{lines}{shapes}</svg></div>\n"
    )
}

fn escaped(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
