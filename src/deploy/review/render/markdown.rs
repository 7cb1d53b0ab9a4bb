//! A review that fits one comment.

use super::change::ChangeLayout;
use super::comment::{CommentBlock, CommentEntry, Rank, fit};
use super::counts::used_columns;
use super::groups::{Group, groups};
use super::line::{Line, Sign};
use super::sections::{Section, Topic, after_changes, before_changes};
use super::summary::{summary, versions};
use super::{by_name, counted, destroys_anything, first_few, is_notable, status_word};
use crate::base::diagnostic::printable;
use crate::deploy::review::{Action, Review, StackPlan, Status};

/// The size of the longest comment. GitHub's limit is in characters, and no character is shorter than a byte.
const MOST_BYTES: usize = 65_536;
/// The bytes kept free for the sentence that says what is left out, and for a marker that a pipeline adds.
const RESERVE: usize = 3000;
/// The length at which text outside a code block is cut.
const LONGEST_PROSE: usize = 1200;
/// The changes start unfolded if all of them take no more lines than this.
const MOST_UNFOLDED_LINES: usize = 60;

/// The review as one comment for a pull request, cut to fit if it is too long.
pub(crate) fn markdown(review: &Review) -> String {
    let summary: Vec<_> = summary(review).iter().map(|line| escaped(line)).collect();
    // A pipeline finds its earlier comment by the first line.
    let mut page = format!("<!-- terrace review -->\n## Terraform plan\n\n{}\n\n", summary.join("  \n"));

    let mut blocks: Vec<_> = before_changes(review).into_iter().map(section_block).collect();
    blocks.push(table(review));
    blocks.extend(change_blocks(&groups(review)));
    blocks.extend(after_changes(review).into_iter().map(section_block));
    let footer = footer(review);
    fit(&mut blocks, MOST_BYTES.saturating_sub(page.len() + footer.len() + RESERVE));

    page += &what_is_left_out(&blocks);
    for block in &blocks {
        block.write(&mut page);
    }
    page + &footer
}

fn footer(review: &Review) -> String {
    let mut parts = vec![super::summary::title(review)];
    parts.extend(versions(review));
    format!("<sub>{}</sub>\n", escaped(&parts.join(", ")))
}

/// One line of a code block. The sign comes first, since that is where a `diff` block looks for it.
fn code_line(line: &Line) -> String {
    let sign = match line.sign {
        Sign::None => return format!("{}{}", line.indent(), line.text()).trim_end().to_owned() + "\n",
        Sign::Change | Sign::Unknown => "!",
        other => other.symbol(),
    };
    format!("{sign} {}{}{}\n", line.indent(), line.text(), line.comment())
}

fn code_lines(lines: &[Line]) -> Vec<String> {
    lines.iter().map(code_line).collect()
}

/// A fence that none of the lines can close.
fn fence<'l>(lines: impl Iterator<Item = &'l String>) -> String {
    let runs = lines.flat_map(|line| line.split(|character| character != '`'));
    "`".repeat(runs.map(str::len).max().unwrap_or(0).max(2) + 1)
}

/// A section as a code block below a heading.
fn section_block(section: Section) -> CommentBlock {
    let (rank, contents) = match section.topic {
        Topic::StateMoves => (Rank::Destroys, "states that move"),
        Topic::Destroys => (Rank::Destroys, "what is destroyed or replaced"),
        Topic::Forgets => (Rank::Errors, "what leaves the state"),
        Topic::Policies => (Rank::Errors, "policies"),
        Topic::Failures => (Rank::Errors, "errors"),
        Topic::Warnings => (Rank::Warnings, "warnings"),
        Topic::Upstream => (Rank::Warnings, "causes"),
        Topic::Deferrals => (Rank::Notes, "deferred stacks"),
        Topic::Drift => (Rank::Notes, "drift"),
        Topic::Notes => (Rank::Notes, "notes"),
    };
    let language = if matches!(section.topic, Topic::Destroys | Topic::Forgets) { "diff" } else { "text" };
    let entries: Vec<_> = section.entries.iter().map(|lines| code_lines(lines)).collect();
    let fence = fence(entries.iter().flatten());
    // A long list of stacks must not crowd out the text that they share.
    let entry = |mut lines: Vec<String>| {
        let indented = lines.iter().position(|line| line.starts_with(' ')).unwrap_or(lines.len());
        let text = lines.split_off(indented.max(1));
        let more_names = lines.split_off(1);
        CommentEntry::new(rank, lines, vec![more_names, text], Vec::new())
    };
    CommentBlock {
        start: format!("### {}\n\n{fence}{language}\n", section.title),
        entries: entries.into_iter().map(entry).collect(),
        end: format!("{fence}\n\n"),
        contents,
        stacks: Vec::new(),
        takes_notes: true,
    }
}

/// A fold with a `diff` block for each group of stacks.
fn change_blocks(groups: &[Group]) -> Vec<CommentBlock> {
    let entries: Vec<_> = groups.iter().map(group_entries).collect();
    let line_count = entries.iter().flatten().flat_map(CommentEntry::lines).count();
    let open = if line_count <= MOST_UNFOLDED_LINES { " open" } else { "" };
    let block = |(group, entries): (&Group, Vec<CommentEntry>)| {
        let fence = fence(entries.iter().flat_map(CommentEntry::lines));
        CommentBlock {
            start: format!("<details{open}><summary>{}</summary>\n\n{fence}diff\n", escaped(&group.title())),
            entries,
            end: format!("{fence}\n\n</details>\n\n"),
            contents: "changes",
            stacks: group.names(),
            takes_notes: true,
        }
    };
    groups.iter().zip(entries).map(block).collect()
}

/// An entry for each change of `group`, ranked by its action, and one that names the stacks.
fn group_entries(group: &Group) -> Vec<CommentEntry> {
    let mut entries = Vec::new();
    for (action, lines) in group.change_lines(ChangeLayout::OnTwoLines) {
        let rank = match action {
            Action::Replace | Action::Unknown => Rank::Replacements,
            Action::Delete => Rank::Deletes,
            Action::Create | Action::Read => Rank::Creates,
            _ => Rank::Updates,
        };
        let attributes = lines.attributes.iter().map(|lines| code_lines(lines)).collect();
        entries.push(CommentEntry::new(
            rank,
            vec![code_line(&lines.heading)],
            attributes,
            code_lines(&lines.side_effects),
        ));
    }
    let members = group.members();
    if !members.is_empty() {
        // A state is no reason to open the fold of one stack, but several must be named.
        let rank = if group.stacks.len() > 1 { Rank::Updates } else { Rank::Deletes };
        entries.push(CommentEntry::plain(rank, code_lines(&members)));
    }
    entries
}

/// The table of the notable stacks, with those first that destroy or have failed.
fn table(review: &Review) -> CommentBlock {
    let mut stacks: Vec<_> = by_name(review).into_iter().filter(|stack| is_notable(stack)).collect();
    stacks.sort_by_key(|stack| (!destroys_anything(stack), stack.status != Status::Failed));
    let columns = used_columns(&stacks);
    let has_reasons = stacks.iter().any(|stack| !stack.reason.is_empty());
    let row = |stack: &&StackPlan| {
        let mut row = format!("|{}|{}|", escaped(&stack.name()), status_word(stack));
        for column in &columns {
            let count = (column.count)(&stack.changes);
            row += &if count > 0 { format!("{count}|") } else { "|".to_owned() };
        }
        if has_reasons {
            row += &format!("{}|", escaped(&stack.reason));
        }
        CommentEntry::plain(Rank::Table, vec![row + "\n"])
    };
    let names: String = columns.iter().map(|column| format!("{}|", column.name)).collect();
    let why = if has_reasons { "why|" } else { "" };
    let why_rule = if has_reasons { "-|" } else { "" };
    let mut start = format!("|stack|status|{names}{why}\n|-|-|{}{why_rule}\n", "-:|".repeat(columns.len()));
    let mut end = "\n".to_owned();
    if stacks.len() > MOST_UNFOLDED_LINES / 3 {
        start = format!("<details><summary>{}</summary>\n\n{start}", counted(stacks.len(), "stack"));
        end += "</details>\n\n";
    }
    CommentBlock {
        start,
        entries: stacks.iter().map(row).collect(),
        end,
        contents: "the table of stacks",
        stacks: Vec::new(),
        takes_notes: false,
    }
}

/// A paragraph that says what was cut to fit the comment, or nothing if all is shown.
fn what_is_left_out(blocks: &[CommentBlock]) -> String {
    let mut missing = Vec::<(&str, usize)>::new();
    let mut stacks = Vec::new();
    for block in blocks.iter().filter(|block| block.missing_lines() > 0) {
        match missing.iter_mut().find(|(contents, _)| *contents == block.contents) {
            Some((_, lines)) => *lines += block.missing_lines(),
            None => missing.push((block.contents, block.missing_lines())),
        }
        stacks.extend(&block.stacks);
    }
    if missing.is_empty() {
        return String::new();
    }
    let missing: Vec<_> = missing
        .iter()
        .map(|(contents, lines)| format!("{} of {contents}", counted(*lines, "line")))
        .collect();
    let mut text = format!("**Left out to fit one comment:** {}.", missing.join(", "));
    if !stacks.is_empty() {
        text += &format!(" Changes are missing for {}.", escaped(&first_few(&stacks)));
    }
    text + " The log of `terrace plan` has all of it, as has `terrace review --format html`.\n\n"
}

/// `text` escaped so that it is read as neither Markdown nor HTML, and mentions nobody.
fn escaped(text: &str) -> String {
    let mut shown = String::new();
    for character in printable(text).chars() {
        if shown.len() > LONGEST_PROSE {
            return shown + "... (cut)";
        }
        match character {
            // A word joiner keeps a forge from seeing a user or an issue.
            '@' | '#' => shown += &format!("&#{};&#8288;", u32::from(character)),
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '&' | '|' | '~' | '$' | '!' => {
                shown += &format!("&#{};", u32::from(character));
            }
            _ => shown.push(character),
        }
    }
    shown
}
