//! A review for a terminal or a log.

use anstyle::{AnsiColor, Style};

use super::change::{ChangeLayout, ChangeLines};
use super::counts::used_columns;
use super::groups::groups;
use super::line::{Line, Sign, WIDTH};
use super::sections::{Section, after_changes, before_changes, remarks};
use super::summary::{summary, versions};
use super::{by_name, is_notable, status_word};
use crate::base::diagnostic::printable;
use crate::base::table;
use crate::deploy::review::changes::ResourceChange;
use crate::deploy::review::from_plan::ObjectKind;
use crate::deploy::review::{Review, StackPlan};

const TITLE: Style = Style::new().bold();
const REMARK: Style = AnsiColor::Magenta.on_default();

/// The review without colours.
#[cfg(test)]
pub(crate) fn text(review: &Review) -> String {
    unstyled(&styled_text(review))
}

/// The review with a terminal's colours.
pub(crate) fn styled_text(review: &Review) -> String {
    let section = |section: Section| titled(section.title, &section.entries.concat());
    let mut paragraphs: Vec<_> = before_changes(review).into_iter().map(section).collect();
    for group in groups(review) {
        paragraphs.push(titled(&group.title(), &group.lines(ChangeLayout::OnOneLine)));
    }
    paragraphs.extend(after_changes(review).into_iter().map(section));
    paragraphs.extend(stack_table(review));

    let mut ending = Line::listing(Sign::None, 0, "Versions: ", &versions(review));
    ending.extend(summary(review).iter().map(|line| Line::prose(line)));
    paragraphs.push(ending.iter().map(|line| styled(line) + "\n").collect());
    paragraphs.join("\n")
}

/// The heading of one change, and its attributes.
pub(in crate::deploy::review) fn plain_lines(
    change: &ResourceChange,
    object_kind: ObjectKind,
) -> Vec<String> {
    ChangeLines::new(change, object_kind, ChangeLayout::OnOneLine)
        .into_lines()
        .map(|line| unstyled(&styled(&line)))
        .collect()
}

fn unstyled(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string()
}

/// A bold title, with `lines` indented below it.
fn titled(title: &str, lines: &[Line]) -> String {
    let mut text = format!("{TITLE}{}{TITLE:#}\n", printable(title));
    for line in lines {
        text += format!("  {}", styled(line)).trim_end();
        text.push('\n');
    }
    text
}

/// One line with its sign and its colours.
fn styled(line: &Line) -> String {
    let colour = match line.sign {
        Sign::Add => AnsiColor::Green.on_default(),
        Sign::Remove | Sign::Replace | Sign::Unknown => AnsiColor::Red.on_default(),
        Sign::Change => AnsiColor::Yellow.on_default(),
        Sign::Forget | Sign::Invoke | Sign::Read => AnsiColor::Cyan.on_default(),
        Sign::Context => Style::new().dimmed(),
        Sign::None => Style::new(),
    };
    let has_sign = line.sign != Sign::None && (line.sign != Sign::Context || line.depth > 0);
    let style = if has_sign && line.depth == 0 { colour.bold() } else { colour };
    let mut text = line.indent();
    if has_sign {
        text += &format!("{style}{}{style:#} ", line.sign.symbol());
    }
    for span in line.spans().iter().filter(|span| !span.text.is_empty()) {
        let style = match (line.sign, span.is_marked) {
            (Sign::Change, false) if line.depth > 0 => Style::new(),
            (Sign::Change, true) => style.bold(),
            (_, true) => style.bold().underline(),
            (_, false) => style,
        };
        text += &format!("{style}{}{style:#}", span.text);
    }
    if !line.remarks.is_empty() {
        text += &format!("{REMARK}{}{REMARK:#}", line.comment());
    }
    text
}

/// A row for each stack. Reasons that would make the rows wrap come below the table.
fn stack_table(review: &Review) -> Vec<String> {
    const STATUS_WIDTH: usize = "unchanged".len();
    let stacks: Vec<_> = by_name(review).into_iter().filter(|stack| is_notable(stack)).collect();
    let names: Vec<_> = stacks.iter().map(|stack| printable(&stack.name()).into_owned()).collect();
    let Some(longest_name) = names.iter().map(|name| name.chars().count()).max() else { return Vec::new() };
    let columns = used_columns(&stacks);

    let mut head = vec!["stack".to_owned(), format!("{:STATUS_WIDTH$}", "status")];
    head.extend(columns.iter().map(|column| column.name.to_owned()));
    let width = longest_name.max(head[0].len()) + head[1..].iter().map(|cell| 2 + cell.len()).sum::<usize>();
    let longest_reason = stacks.iter().map(|stack| stack.reason.len()).max().unwrap_or(0);
    let has_reasons = longest_reason > 0 && width + longest_reason <= WIDTH;
    if has_reasons {
        head.push("why".to_owned());
    }
    let mut rows = vec![head];
    for (stack, name) in stacks.iter().zip(names) {
        let mut row = vec![name, status_word(stack).to_owned()];
        for column in &columns {
            let count = (column.count)(&stack.changes);
            let cell = if count > 0 { count.to_string() } else { "-".to_owned() };
            row.push(format!("{cell:>0$}", column.name.len()));
        }
        if has_reasons {
            row.push(printable(&stack.reason).into_owned());
        }
        rows.push(row);
    }
    let lines = table::lines(&rows);
    let mut table = format!("{TITLE}{}{TITLE:#}\n", lines[0]);
    for line in &lines[1..] {
        table += line;
        table.push('\n');
    }
    if has_reasons || longest_reason == 0 {
        vec![table]
    } else {
        vec![titled("Why", &reasons(&stacks)), table]
    }
}

/// The lines that say why each stack was selected.
fn reasons(stacks: &[&StackPlan]) -> Vec<Line> {
    remarks(stacks, |stack| vec![stack.reason.clone()]).concat()
}
