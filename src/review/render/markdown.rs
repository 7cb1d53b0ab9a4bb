//! A review that fits one comment.

use super::{
    COLUMNS, counts, destroys, drift, errors, groups, notable, notes, printable, status_of, summary,
};
use crate::review::{Review, StackPlan, Status};

/// GitHub's limit is in characters, and no character is shorter than a byte.
const MOST_BYTES: usize = 65_536;
/// For the lines that say what is left out.
const RESERVE: usize = 1000;
const LONGEST_LINE: usize = 400;

/// Lines between a start and an end, of which the last ones can be cut.
struct Section {
    start: String,
    lines: Vec<String>,
    end: String,
    /// What a line is, for counting those that are left out.
    unit: &'static str,
    kept: usize,
}

impl Section {
    /// Whatever the lines hold stays text.
    fn code(title: &str, language: &str, lines: Vec<String>, unit: &'static str) -> Self {
        let lines: Vec<_> = lines.iter().map(|line| cut(&printable(line)) + "\n").collect();
        let longest_run =
            lines.iter().flat_map(|line| line.split(|c| c != '`')).map(str::len).max().unwrap_or(0);
        let fence = "`".repeat(longest_run.max(2) + 1);
        Self {
            start: format!("{title}\n\n{fence}{language}\n"),
            lines,
            end: format!("{fence}\n\n"),
            unit,
            kept: 0,
        }
    }

    fn size(&self, lines: usize) -> usize {
        if lines == 0 {
            0
        } else {
            self.start.len() + self.end.len() + self.lines[..lines].iter().map(String::len).sum::<usize>()
        }
    }

    /// Keeps as many more lines as fit in `room`, and gives the room that they take.
    fn grow(&mut self, room: usize) -> usize {
        let (old, mut size) =
            (self.size(self.kept), self.size(self.kept).max(self.start.len() + self.end.len()));
        while let Some(line) = self.lines.get(self.kept).filter(|line| size + line.len() <= old + room) {
            (size, self.kept) = (size + line.len(), self.kept + 1);
        }
        self.size(self.kept) - old
    }
}

pub(crate) fn markdown(review: &Review) -> String {
    let head = format!(
        "## Terraform plan\n\n{}\n\n",
        summary(review).iter().map(|line| escaped(line)).collect::<Vec<_>>().join("  \n")
    );
    let remarks = |status, word: &str, unit| {
        let section = |(stacks, error): (Vec<String>, &str)| {
            Section::code(
                &format!("### {word}: {}", escaped(&stacks.join(", "))),
                "text",
                error.lines().map(str::to_owned).collect(),
                unit,
            )
        };
        errors(review, status).into_iter().map(section).collect::<Vec<_>>()
    };
    let changes = groups(review).into_iter().map(|group| {
        let names = if group.stacks.len() > 1 {
            format!("\n\n{}", escaped(&group.names().join(", ")))
        } else {
            String::new()
        };
        let mut section = Section::code(
            &format!("<details><summary>{}</summary>{names}", escaped(&group.title())),
            "diff",
            group.lines(),
            "lines of changes",
        );
        section.end += "</details>\n\n";
        section
    });
    // From the last to be cut to the first, which is also their order on the page.
    let mut tiers = [
        vec![Section::code(
            "### Destroyed or replaced",
            "diff",
            destroys(review),
            "destroyed or replaced resources",
        )],
        remarks(Status::Failed, "Failed", "lines of errors"),
        vec![table(review), Section::code("### Notes", "text", notes(review), "notes")],
        changes.collect(),
        vec![Section::code("### Changed outside Terraform", "text", drift(review), "drifted resources")],
        remarks(Status::Deferred, "Deferred", "lines of errors"),
    ];
    let mut room = MOST_BYTES.saturating_sub(head.len() + RESERVE);
    for tier in &mut tiers {
        // The smallest come first, so that what they leave of their share goes to the others.
        let mut sections: Vec<_> = tier.iter_mut().collect();
        sections.sort_by_key(|section| section.size(section.lines.len()));
        let count = sections.len();
        for (done, section) in sections.iter_mut().enumerate() {
            room -= section.grow(room / (count - done));
        }
        sections.iter_mut().for_each(|section| room -= section.grow(room));
    }
    let (mut page, mut left_out) = (head, Vec::<(&str, usize)>::new());
    for section in tiers.iter().flatten() {
        if section.kept > 0 {
            page.extend(
                [&section.start]
                    .into_iter()
                    .chain(&section.lines[..section.kept])
                    .chain([&section.end])
                    .map(String::as_str),
            );
        }
        match left_out.iter_mut().find(|(unit, _)| *unit == section.unit) {
            Some((_, count)) => *count += section.lines.len() - section.kept,
            None => left_out.push((section.unit, section.lines.len() - section.kept)),
        }
    }
    let left_out: Vec<_> = left_out
        .iter()
        .filter(|(_, count)| *count > 0)
        .map(|(unit, count)| format!("{count} {unit}"))
        .collect();
    if !left_out.is_empty() {
        page += &format!(
            "**Left out to fit one comment:** {}. `terrace review --format html` has all of it.\n",
            left_out.join(", ")
        );
    }
    page
}

fn table(review: &Review) -> Section {
    let row = |stack: &&StackPlan| {
        let cells: String =
            counts(stack).map(|count| if count > 0 { format!("{count}|") } else { "|".to_owned() }).concat();
        format!("|{}|{}|{cells}{}|\n", escaped(&stack.name()), status_of(stack), escaped(&stack.reason))
    };
    let mut stacks = notable(review);
    stacks.sort_by_key(|stack| (stack.changes.destroys().next().is_none(), stack.status != Status::Failed));
    let start = format!("|stack|status|{}|why|\n|-|-|{}-|\n", COLUMNS.join("|"), "-:|".repeat(COLUMNS.len()));
    Section {
        start,
        lines: stacks.iter().map(row).collect(),
        end: "\n".to_owned(),
        unit: "stacks of the table",
        kept: 0,
    }
}

fn cut(line: &str) -> String {
    match line.len() > LONGEST_LINE {
        true => format!("{}...", &line[..line.floor_char_boundary(LONGEST_LINE)]),
        false => line.to_owned(),
    }
}

/// Text that is neither Markdown nor HTML, and that mentions nobody.
fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        // A word joiner keeps a forge from seeing a user or an issue.
        '@' | '#' => format!("&#{};&#8288;", u32::from(c)),
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '&' | '|' | '~' | '$' | '!' => {
            format!("&#{};", u32::from(c))
        }
        _ => c.to_string(),
    };
    cut(&printable(text)).chars().map(escape).collect()
}
