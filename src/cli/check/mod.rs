//! `terrace check` reports the findings of all rules.

mod machine;

use std::process::ExitCode;

use anstream::{AutoStream, ColorChoice};

use super::{Context, Outcome, context};
use crate::analysis::changes::WorkingTree;
use crate::analysis::check::{self, CheckReport, Finding, Rule};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Severity};
use crate::base::path::ProjectPath;
use crate::codegen::generate::Generation;

/// Find moved or shared state, missing modules and other mistakes, before any plan
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  terrace check --strict\n  terrace check --allow state-moved --format github"
)]
pub(super) struct Args {
    /// Exit with 1 on warnings too
    #[arg(long)]
    strict: bool,
    /// Show what these rules find, but do not fail because of it
    #[arg(long, value_name = "RULES", value_delimiter = ',')]
    allow: Vec<String>,
    /// The form of the report
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    /// SARIF 2.1.0, for code scanning
    Sarif,
    /// Annotations for GitHub Actions
    Github,
}

/// A report, with the rules whose findings `--allow` lets pass.
struct CheckResult {
    report: CheckReport,
    allowed: Vec<Rule>,
}

impl CheckResult {
    fn allows(&self, finding: &Finding) -> bool {
        self.allowed.contains(&finding.rule)
    }

    /// How many findings of this severity are not allowed.
    fn count(&self, severity: Severity) -> usize {
        let not_allowed = self.report.findings.iter().filter(|finding| !self.allows(finding));
        not_allowed.filter(|finding| finding.diagnostic.severity == severity).count()
    }

    /// The finding with its rule's name in front. An allowed one is at most a warning.
    fn shown(&self, finding: &Finding) -> Diagnostic {
        let own = &finding.diagnostic;
        let is_allowed = self.allows(finding);
        let mark = if is_allowed { ", allowed" } else { "" };
        let mut shown = Diagnostic::error(format!("[{}{mark}] {}", finding.rule.name, own.message));
        if let Some(span) = &own.span {
            shown = shown.at(span);
        }
        for (span, role) in &own.related {
            shown = shown.related(span, role);
        }
        for note in &own.notes {
            shown = shown.note(note);
        }
        if let Some(hint) = &own.hint {
            shown = shown.hint(hint);
        }
        for stack in &own.stacks {
            shown = shown.in_stack(stack);
        }
        if is_allowed || own.severity == Severity::Warning { shown.into_warning() } else { shown }
    }

    /// A line for each reason why rules were skipped, then the totals.
    fn summary(&self) -> String {
        let skipped = self.report.skipped.chunk_by(|a, b| a.1 == b.1).map(|same| {
            let names: Vec<_> = same.iter().map(|(rule, _)| rule.name).collect();
            format!("Skipped {}: {}\n", names.join(", "), same[0].1)
        });
        let errors = self.count(Severity::Error);
        let warnings = self.count(Severity::Warning);
        let counted =
            |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let totals = format!("{}, {}", counted(errors, "error"), counted(warnings, "warning"));
        let totals = match self.report.findings.len() {
            0 if self.report.skipped.is_empty() => "No findings\n".to_owned(),
            0 => "Nothing found by the other rules\n".to_owned(),
            all if all == errors + warnings => totals + "\n",
            all => format!("{totals}, {} allowed\n", all - errors - warnings),
        };
        skipped.chain([totals]).collect()
    }
}

pub(super) fn run(args: Args, cx: &Context) -> Outcome {
    let allowed = args.allow.iter().map(|name| Rule::named(name)).collect::<Result<_, _>>()?;
    let report = match examine(cx) {
        Ok(report) => report,
        Err(errors) if args.format == Format::Text => return Err(errors),
        Err(errors) => {
            let findings = errors.clone().merged().into_iter().map(Finding::failure).collect();
            let report = CheckReport { findings, skipped: Vec::new() };
            print(&CheckResult { report, allowed: Vec::new() }, args.format, cx)?;
            return Err(errors);
        }
    };
    let result = CheckResult { report, allowed };
    print(&result, args.format, cx)?;
    let fails = result.count(Severity::Error) > 0 || (args.strict && result.count(Severity::Warning) > 0);
    Ok(if fails { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// Loads the project, and runs all rules for the working directory.
fn examine(cx: &Context) -> Result<CheckReport, Diagnostics> {
    let tree = WorkingTree::new(cx.root()?);
    tree.start_status();
    let project = cx.project()?;
    let scope = &cx.current_directory(project)?.path;
    let generation = Generation::new(project, &ProjectPath::root());
    cx.report(generation.warnings.clone());
    check::check(project, &generation, &tree, cx.args.git_change_base.as_deref(), scope)
}

/// Prints the findings in `format`. The formats for people end with the totals.
fn print(result: &CheckResult, format: Format, cx: &Context) -> Result<(), Diagnostic> {
    let shown = result.report.findings.iter().map(|finding| result.shown(finding));
    let findings: String = match format {
        Format::Json => return cx.print_json(&machine::json(result)),
        Format::Sarif => return cx.print_json(&machine::sarif(result)),
        Format::Github => shown.map(|finding| finding.github_annotation() + "\n").collect(),
        Format::Text => {
            let is_coloured = AutoStream::choice(&std::io::stdout()) != ColorChoice::Never;
            let mut text = String::new();
            for finding in shown {
                context::annotate(|| finding.github_annotation());
                text += &if is_coloured { finding.render_styled() } else { finding.render() };
                text += "\n\n";
            }
            text
        }
    };
    cx.print_exact(findings + &result.summary())
}
