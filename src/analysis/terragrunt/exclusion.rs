//! Finds what keeps `terragrunt run --all` out of a unit: its `exclude` block, and `.terragrunt-excludes`.

use super::StackReader;
use super::config::{EvaluatedConfig, setters, setting};
use super::functions::as_glob;
use crate::base::diagnostic::{Diagnostic, Result, Span};
use crate::base::files::Glob;
use crate::base::path::ProjectPath;
use crate::language::syntax;
use crate::language::value::Value;

const EXCLUDES_FILE: &str = ".terragrunt-excludes";

/// A command that an `exclude` block may name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ExcludableAction {
    Plan,
    Apply,
    Destroy,
}

impl ExcludableAction {
    pub fn name(self) -> &'static str {
        match self {
            Self::Plan => "plan",
            Self::Apply => "apply",
            Self::Destroy => "destroy",
        }
    }
}

/// An `exclude` block. Each part is `None` if only a run can tell it.
#[derive(Clone)]
pub(crate) struct Exclusion {
    /// The value of `if`.
    pub condition: Option<bool>,
    pub actions: Option<Vec<String>>,
    /// Whether the units that this one depends on are left out too.
    pub includes_dependencies: Option<bool>,
    pub span: Span,
}

impl Exclusion {
    /// The `exclude` block in force, if any sets `if`.
    pub(super) fn of(configs: &[EvaluatedConfig]) -> Option<Self> {
        let span = setters(configs, &["exclude"], "if").first()?.span(&["exclude"])?.clone();
        let value = |attribute| setting(configs, &["exclude"], attribute);
        // A flag that is not set is false.
        let flag = |attribute| value(attribute).map_or(Some(false), |value| value.to_bool().ok());
        let names =
            |list: Value| list.as_items()?.iter().map(|name| name.as_str().map(str::to_owned)).collect();
        Some(Self {
            condition: flag("if"),
            actions: value("actions").map_or(Some(Vec::new()), names),
            includes_dependencies: flag("exclude_dependencies"),
            span,
        })
    }

    /// Whether the unit is left out of `action`. `None` if only a run can tell.
    pub fn applies_to(&self, action: ExcludableAction) -> Option<bool> {
        let is_meant = |name: &String| {
            matches!(name.as_str(), "all" | "all_except_output") || name.eq_ignore_ascii_case(action.name())
        };
        match (self.condition, self.actions.as_ref().map(|names| names.iter().any(is_meant))) {
            (Some(false), _) | (_, Some(false)) => Some(false),
            (Some(true), Some(true)) => Some(true),
            _ => None,
        }
    }
}

impl StackReader<'_> {
    /// The line of a `.terragrunt-excludes` that names the unit in `dir`.
    ///
    /// Terragrunt reads the file of the directory that it is started in, which may be any above the unit.
    pub fn excluding_line(&self, dir: &ProjectPath) -> Result<Option<Span>> {
        for top in std::iter::successors(Some(dir.clone()), ProjectPath::parent) {
            let file = top.child(EXCLUDES_FILE);
            if !self.shared.exists(&file) {
                continue;
            }
            let source = syntax::read_source(self.shared.files, &file)?;
            let mut start = 0;
            for line in source.text.split_inclusive('\n') {
                let span = Span::new(&source, start..start + line.trim_end().len());
                start += line.len();
                let filter = line.trim_start_matches('\u{feff}').trim();
                if !filter.is_empty()
                    && !filter.starts_with('#')
                    && is_match(filter, &top, dir).map_err(|it| it.at(&span))?
                {
                    return Ok(Some(span));
                }
            }
        }
        Ok(None)
    }
}

/// Whether a filter, written in `top`, matches the unit in `dir`. A word without a slash is a name.
fn is_match(filter: &str, top: &ProjectPath, dir: &ProjectPath) -> Result<bool> {
    let name = filter.strip_prefix("name=");
    let pattern = name.unwrap_or(filter);
    let braced = pattern
        .strip_prefix('{')
        .and_then(|rest| rest.strip_suffix('}'))
        .filter(|inner| !inner.contains(','));
    if braced.is_none()
        && (pattern.contains(['=', '|', '!', '^']) || pattern.contains("...") || pattern.starts_with('['))
    {
        let error = Diagnostic::error("terrace cannot tell which units this filter excludes");
        return Err(error.hint("write a path or a name here, or give those units an `exclude` block"));
    }
    if name.is_some() || (braced.is_none() && !pattern.contains('/') && pattern != ".") {
        return Ok(Glob::new(pattern)?.is_match(dir.name()));
    }
    let pattern = ProjectPath::root().resolve(&as_glob(braced.unwrap_or(pattern)));
    let Some((pattern, path)) = pattern.zip(dir.below(top)) else { return Ok(false) };
    Ok(Glob::new(pattern.relative())?.is_match(path))
}
