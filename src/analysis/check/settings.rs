//! Reads which rules the `check` block of `terrace.hcl` turns off.

use super::{Finding, Rule};
use crate::base::diagnostic::{Diagnostics, Result};
use crate::base::files::Glob;
use crate::base::path::ProjectPath;
use crate::codegen::project::{DisabledRule, Reference};

/// The rules that are turned off, each with its paths; `None` means everywhere.
pub(super) struct DisabledRules(Vec<(Rule, Option<Vec<Glob>>)>);

impl DisabledRules {
    pub fn read(blocks: &[DisabledRule]) -> Result<Self, Diagnostics> {
        let mut errors = Diagnostics::default();
        let disabled = blocks.iter().filter_map(|block| errors.keep(disabling(block))).collect();
        errors.or_ok(Self(disabled))
    }

    /// Whether the rule is off everywhere.
    pub fn is_off(&self, rule: Rule) -> bool {
        self.0.iter().any(|(off, paths)| *off == rule && paths.is_none())
    }

    /// Whether the finding's rule is off for its file, or for all of its stacks.
    pub fn hides(&self, finding: &Finding) -> bool {
        let is_off_at = |path: &ProjectPath| {
            let patterns = self.0.iter().filter(|(rule, _)| *rule == finding.rule);
            let mut patterns = patterns.flat_map(|(_, paths)| paths.iter().flatten());
            patterns.any(|pattern| path.ancestors().any(|ancestor| pattern.is_match(ancestor)))
        };
        let stacks = &finding.diagnostic.stacks;
        finding.file().is_some_and(|file| is_off_at(&file))
            || (!stacks.is_empty() && stacks.iter().all(is_off_at))
    }
}

/// The rule that one block turns off, with its paths.
fn disabling(DisabledRule { name, paths }: &DisabledRule) -> Result<(Rule, Option<Vec<Glob>>)> {
    let rule = Rule::named(&name.text).map_err(|error| error.at(&name.span))?;
    Ok((rule, paths.as_ref().map(|paths| paths.iter().map(Reference::glob_from_root).collect()).transpose()?))
}
