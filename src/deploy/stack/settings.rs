//! Reads the `terraform` blocks of `terrace.hcl`, which say how Terraform is run in each stack.

use std::time::Duration;

use regex::Regex;

use crate::analysis::deployments::Members;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::codegen::project::{Project, Reference, Stack};
use crate::deploy::review::Volatile;

/// The prefix of the entries of `volatile` that name a variable.
const VARIABLE: &str = "var.";

/// The settings of all blocks that cover one stack. A later block wins, and lists are joined.
#[derive(Default)]
pub(in crate::deploy) struct StackSettings {
    pub program: Option<String>,
    pub timeout: Option<Duration>,
    /// The errors after which a command is tried again.
    pub retry_on: Vec<Regex>,
    /// The attributes that may differ between the review and the apply.
    pub volatile: Volatile,
    /// The variables that may differ likewise.
    pub volatile_variables: Vec<String>,
}

/// The `terraform` blocks of one project, checked.
pub(in crate::deploy) struct TerraformSettings<'p> {
    project: &'p Project,
    /// In the order of the project's blocks.
    blocks: Vec<ParsedBlock<'p>>,
}

/// The settings of one block that need parsing.
struct ParsedBlock<'p> {
    members: Members<'p>,
    timeout: Option<Duration>,
    retry_on: Vec<Regex>,
}

impl<'p> TerraformSettings<'p> {
    pub fn new(project: &'p Project) -> Result<Self> {
        let mut blocks = Vec::new();
        for block in &project.settings.terraform {
            for entry in block.volatile.iter().filter(|entry| !entry.text.starts_with(VARIABLE)) {
                Volatile::parse(&[entry.text.to_string()]).map_err(|error| error.at(&entry.span))?;
            }
            let timeout = block.timeout.as_ref().map(parse_timeout).transpose()?;
            let retry_on = block.retry_on.iter().map(parse_pattern).collect::<Result<_>>()?;
            let members = Members::of(block.stacks.as_deref())?;
            blocks.push(ParsedBlock { members, timeout, retry_on });
        }
        Ok(Self { project, blocks })
    }

    /// The settings for `stack`.
    pub fn of(&self, stack: &Stack) -> Result<StackSettings> {
        let mut settings = StackSettings::default();
        let mut attributes = Vec::new();
        for (block, ParsedBlock { members, timeout, retry_on }) in
            self.project.settings.terraform.iter().zip(&self.blocks)
        {
            if !members.includes(stack) {
                continue;
            }
            if let Some(program) = &block.program {
                // A path starts at the project's root, wherever the stack is.
                let path = program.text.contains('/').then(|| self.project.root().join(&*program.text));
                settings.program = Some(path.map_or(program.text.to_string(), |it| it.display().to_string()));
            }
            settings.timeout = timeout.or(settings.timeout);
            settings.retry_on.extend(retry_on.iter().cloned());
            for entry in &block.volatile {
                match entry.text.strip_prefix(VARIABLE) {
                    Some(name) => settings.volatile_variables.push(name.to_owned()),
                    None => attributes.push(entry.text.to_string()),
                }
            }
        }
        settings.volatile = Volatile::parse(&attributes)?;
        Ok(settings)
    }
}

fn parse_timeout(text: &Reference) -> Result<Duration> {
    const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);
    let timeout = humantime::parse_duration(&text.text).ok().filter(|it| !it.is_zero() && *it <= LONGEST);
    timeout.ok_or_else(|| {
        Diagnostic::error(format!("{:?} is not a time limit", text.text))
            .at(&text.span)
            .hint("write it as in \"90s\", \"30m\" or \"1h 30m\"")
    })
}

fn parse_pattern(text: &Reference) -> Result<Regex> {
    Regex::new(&text.text).map_err(|cause| {
        let error = Diagnostic::error("each entry of `retry_on` must be a regular expression").at(&text.span);
        error.note(cause.to_string())
    })
}
