//! A review as one page, which needs nothing else.

use rustc_hash::FxHashMap;

use super::change::{ChangeLayout, ChangeLines};
use super::counts::used_columns;
use super::groups::{Group, groups};
use super::line::{Line, Sign};
use super::order_drawing::drawing;
use super::sections::{Section, Topic, after_changes, before_changes};
use super::summary::{summary, title, versions};
use super::{by_name, counted, destroys_anything, is_notable, status_word};
use crate::base::diagnostic::printable;
use crate::deploy::review::from_plan::ObjectKind;
use crate::deploy::review::{Review, StackPlan};

const STYLE: &str = include_str!("page.css");

/// Groups start unfolded until they have taken this many lines.
const MOST_UNFOLDED_LINES: usize = 400;
/// The drawing of more stacks starts folded.
const MOST_UNFOLDED_STACKS: usize = 40;

/// The number of the group that has the changes of each stack, by the stack's name.
pub(super) struct Anchors(FxHashMap<String, usize>);

impl Anchors {
    /// `html` as a link to the changes of `stack`, if it has any.
    pub fn link(&self, stack: &StackPlan, html: &str) -> String {
        match self.0.get(&stack.name()) {
            Some(number) => format!("<a href=\"#change-{number}\">{html}</a>"),
            None => html.to_owned(),
        }
    }
}

/// A part of the page that the navigation leads to.
struct Chapter {
    title: &'static str,
    html: String,
}

/// The review as a complete HTML page, with no script and no outside resource.
pub(crate) fn html(review: &Review) -> String {
    let groups = groups(review);
    let mut anchors = Anchors(FxHashMap::default());
    for (number, group) in groups.iter().enumerate() {
        anchors.0.extend(group.names().into_iter().map(|name| (name, number)));
    }
    let section = |section| section_chapter(section, review);
    let mut chapters: Vec<_> = before_changes(review).into_iter().map(section).collect();
    chapters.push(Chapter { title: "Changes", html: changes(&groups) });
    chapters.extend(after_changes(review).into_iter().map(section));
    chapters.push(Chapter { title: "Stacks", html: tables(review, &anchors) });
    chapters.push(Chapter { title: "Order", html: order(review.stacks(), &anchors) });
    chapters.retain(|chapter| !chapter.html.is_empty());

    let mut page = head(review);
    page += "<nav>";
    for (number, chapter) in chapters.iter().enumerate() {
        page += &format!("<a href=\"#part-{number}\">{}</a> ", chapter.title);
    }
    page += "</nav>\n";
    for (number, chapter) in chapters.iter().enumerate() {
        page += &format!("<h2 id=\"part-{number}\">{}</h2>\n{}", chapter.title, chapter.html);
    }
    page + "</html>\n"
}

/// The start of the page, up to and with the summary.
fn head(review: &Review) -> String {
    let title = title(review);
    let mut html = format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n\
         <title>{title}</title>\n<style>\n{STYLE}</style>\n<h1>{title}</h1>\n"
    );
    html.extend(summary(review).iter().map(|line| format!("<p>{}</p>\n", escaped(line))));
    let versions = versions(review);
    if !versions.is_empty() {
        html += &format!("<p class=\"quiet\">{}</p>\n", escaped(&versions.join(", ")));
    }
    html
}

/// A section as a chapter. That on drift also gets the values that changed.
fn section_chapter(section: Section, review: &Review) -> Chapter {
    let mut html = code(&section.entries.concat(), "list");
    if section.topic == Topic::Drift {
        let mut lines = Vec::new();
        for stack in by_name(review).into_iter().filter(|stack| !stack.changes.drift.is_empty()) {
            lines.push(Line::prose(&stack.name()));
            for change in &stack.changes.drift {
                lines.extend(
                    ChangeLines::new(change, ObjectKind::Resource, ChangeLayout::OnTwoLines).into_lines(),
                );
            }
        }
        html +=
            &format!("<details><summary>The values that changed</summary>\n{}</details>\n", code(&lines, ""));
    }
    Chapter { title: section.title, html }
}

/// A fold for each group of stacks, with their changes.
fn changes(groups: &[Group]) -> String {
    let mut html = String::new();
    let mut unfolded_lines = 0;
    for (number, group) in groups.iter().enumerate() {
        let lines = group.lines(ChangeLayout::OnTwoLines);
        unfolded_lines += lines.len();
        let open = if number == 0 || unfolded_lines <= MOST_UNFOLDED_LINES { " open" } else { "" };
        let class = if destroys_anything(group.stacks[0]) { "destroys" } else { "changed" };
        // A link to something inside a fold opens it.
        html += &format!(
            "<details{open} class=\"{class}\"><summary>{}</summary>\n<div id=\"change-{number}\">{}</div></details>\n",
            escaped(&group.title()),
            code(&lines, "")
        );
    }
    html
}

/// `lines` as a block of code with the CSS class `class`.
fn code(lines: &[Line], class: &str) -> String {
    format!("<div class=\"code {class}\">\n{}</div>\n", lines.iter().map(code_line).collect::<String>())
}

/// One line of a change as a paragraph, whose class gives it the colour of its sign.
fn code_line(line: &Line) -> String {
    let class = match line.sign {
        Sign::Add => "new",
        Sign::Remove | Sign::Replace | Sign::Unknown => "gone",
        Sign::Change => "edited",
        Sign::Forget | Sign::Invoke | Sign::Read => "other",
        Sign::Context => "quiet",
        Sign::None => "prose",
    };
    let is_heading = line.depth == 0 && !matches!(line.sign, Sign::Context | Sign::None);
    let mut html = format!("<p class=\"{class}{}\">", if is_heading { " heading" } else { "" });
    if line.sign != Sign::None {
        html += &format!("<b>{}</b>", escaped(line.sign.symbol()));
    }
    html += &line.indent();
    for span in line.spans() {
        let text = with_entities(span.text);
        html += &if span.is_marked { format!("<mark>{text}</mark>") } else { text };
    }
    if !line.remarks.is_empty() {
        html += &format!("<em>{}</em>", line.comment());
    }
    html + "</p>\n"
}

/// The CSS class that colours a stack.
pub(super) fn css_class_of(stack: &StackPlan) -> &'static str {
    match status_word(stack) {
        "changed" if destroys_anything(stack) => "destroys",
        status => status,
    }
}

/// The table of the notable stacks, and a folded one of all others.
fn tables(review: &Review, anchors: &Anchors) -> String {
    let (notable, unchanged): (Vec<_>, Vec<_>) =
        by_name(review).into_iter().partition(|stack| is_notable(stack));
    let mut html = table(&notable, anchors);
    if !unchanged.is_empty() {
        let title = counted(unchanged.len(), "unchanged stack");
        html += &format!("<details><summary>{title}</summary>\n{}</details>\n", table(&unchanged, anchors));
    }
    html
}

/// The table with a row for each stack. A column that would be empty is left out.
fn table(stacks: &[&StackPlan], anchors: &Anchors) -> String {
    if stacks.is_empty() {
        return String::new();
    }
    let columns = used_columns(stacks);
    let has_reasons = stacks.iter().any(|stack| !stack.reason.is_empty());
    let has_states = stacks.iter().any(|stack| stack.setup.state_text().is_some());
    let mut html = "<div class=\"wide\"><table>\n<thead><tr><th>stack<th>status".to_owned();
    html.extend(columns.iter().map(|column| format!("<th class=\"count\">{}", column.name)));
    html += if has_reasons { "<th>why" } else { "" };
    html += if has_states { "<th>state" } else { "" };
    html += "\n<tbody>";
    for stack in stacks {
        html += &format!("<tr><td>{}", anchors.link(stack, &escaped(&stack.name())));
        html += &format!("<td><span class=\"tag {}\">{}</span>", css_class_of(stack), status_word(stack));
        for column in &columns {
            let count = (column.count)(&stack.changes);
            html += &if count > 0 { format!("<td class=\"count\">{count}") } else { "<td>".to_owned() };
        }
        if has_reasons {
            html += &format!("<td class=\"quiet\">{}", escaped(&stack.reason));
        }
        if has_states {
            html +=
                &format!("<td class=\"quiet\">{}", escaped(&stack.setup.state_text().unwrap_or_default()));
        }
        html.push('\n');
    }
    html + "</table></div>\n"
}

/// The drawing of the order with its legend, or nothing if no stack runs after another.
fn order(stacks: &[StackPlan], anchors: &Anchors) -> String {
    if stacks.iter().all(|stack| stack.depth == stacks[0].depth) {
        return String::new();
    }
    let mut classes: Vec<_> = stacks.iter().map(css_class_of).collect();
    classes.sort_unstable();
    classes.dedup();
    let legend: String =
        classes.iter().map(|class| format!(" <span class=\"tag {class}\">{class}</span>")).collect();
    let open = if stacks.len() <= MOST_UNFOLDED_STACKS { " open" } else { "" };
    format!(
        "<details{open}><summary>From left to right{legend}</summary>\n<div class=\"wide\">{}</div></details>\n",
        drawing(stacks, anchors)
    )
}

/// `text` as HTML, with control characters made visible.
pub(super) fn escaped(text: &str) -> String {
    with_entities(&printable(text))
}

fn with_entities(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
