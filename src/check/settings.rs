//! The `check` block of `terrace.hcl`.

use globset::{GlobBuilder, GlobMatcher};

use super::{Finding, Rule};
use crate::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::eval::Evaluator;
use crate::path::ProjectPath;
use crate::syntax::{Block, Expr};

/// The rules that are turned off, each with its paths; `None` means everywhere.
pub(super) struct Disabled(Vec<(Rule, Option<Vec<GlobMatcher>>)>);

impl Disabled {
    pub fn read(blocks: &[Block]) -> Result<Self, Diagnostics> {
        let mut errors = Diagnostics::default();
        let mut disabled = Vec::new();
        for check in blocks {
            let labels = check.labels.iter().map(|label| &label.span);
            let attributes = check.body.attributes.iter().map(|attribute| &attribute.name_span);
            let (known, unknown): (Vec<_>, Vec<_>) =
                check.body.blocks.iter().partition(|block| &*block.kind == "disable");
            errors.extend(labels.chain(attributes).chain(unknown.iter().map(|block| &block.kind_span)).map(
                |span| {
                    let error = Diagnostic::error("`check` holds only `disable` blocks").at(span);
                    error.hint("write `disable \"RULE\" {}`, with `paths = [...]` inside for only some paths")
                },
            ));
            disabled.extend(known.into_iter().filter_map(|block| errors.keep(disabling(block))));
        }
        errors.or_ok(Self(disabled))
    }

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

fn disabling(block: &Block) -> Result<(Rule, Option<Vec<GlobMatcher>>)> {
    let [label] = &block.labels[..] else {
        return Err(Diagnostic::error("`disable` needs one label: the name of a rule").at(&block.kind_span));
    };
    let rule = Rule::named(&label.text).map_err(|error| error.at(&label.span))?;
    let others = block.body.attributes.iter().filter(|attribute| &*attribute.name != "paths");
    let mut stray =
        others.map(|other| &other.name_span).chain(block.body.blocks.iter().map(|inner| &inner.kind_span));
    if let Some(span) = stray.next() {
        return Err(Diagnostic::error("`disable` holds only `paths`").at(span));
    }
    Ok((rule, block.body.attribute("paths").map(|paths| patterns(&paths.value)).transpose()?))
}

fn patterns(list: &Expr) -> Result<Vec<GlobMatcher>> {
    let texts = Evaluator::without_functions().evaluate_strings(list, "paths")?;
    let compiled = texts.iter().map(|text| {
        let pattern = ProjectPath::root()
            .resolve(text)
            .and_then(|path| GlobBuilder::new(path.as_str()).literal_separator(true).build().ok());
        pattern
            .map(|glob| glob.compile_matcher())
            .ok_or_else(|| Diagnostic::error(format!("{text:?} is not a valid pattern")).at(&list.span))
    });
    compiled.collect()
}
