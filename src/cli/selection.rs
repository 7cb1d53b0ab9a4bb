//! Declares the flags that select stacks, besides the global ones, and turns all of them into a [`Selector`].

use super::cloud::StatusFilters;
use super::{Context, context, eval};
use crate::analysis::changes::WorkingTree;
use crate::analysis::select::{Consent, Criteria, DependencyFilter, Reach, Relation, Selector, Tags, Wanted};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::codegen::project::{Project, Stack};

/// The stacks that the global flags select.
pub(super) fn select<'p>(cx: &Context, project: &'p Project) -> Result<Vec<&'p Stack>, Diagnostics> {
    Ok(SelectionArgs::default().selector(cx)?.select_existing(project)?.stacks())
}

/// The filters of `--tags` and `--no-tags`.
pub(super) fn tags(cx: &Context) -> Tags {
    Tags { wanted: cx.args.tags.clone(), unwanted: cx.args.no_tags.clone() }
}

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Selection")]
pub(in crate::cli) struct SelectionArgs {
    /// Select stacks by an expression over `global` and `terramate`
    #[arg(long = "where", value_name = "EXPR")]
    conditions: Vec<String>,
    /// Select only these deployments of each stack
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    deployment: Vec<String>,
    /// Select what the record does not show as applied
    #[arg(long, conflicts_with = "deleted")]
    pub pending: bool,
    /// With `--changed`: the stacks that the branch removes, as they were
    #[arg(long)]
    pub deleted: bool,
    /// Count these kinds of change, whatever the project's settings say
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    enable_change_detection: Vec<Detection>,
    /// Do not count these kinds of change
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    disable_change_detection: Vec<Detection>,
    /// Add the stacks whose outputs the selected ones use, however indirectly
    #[arg(long)]
    include_all_dependencies: bool,
    /// Add the stacks whose outputs the selected ones use
    #[arg(long, alias = "include-output-dependencies")]
    include_direct_dependencies: bool,
    /// Add the stacks that use outputs of the selected ones, however indirectly
    #[arg(long)]
    include_all_dependents: bool,
    /// Add the stacks that use outputs of the selected ones
    #[arg(long)]
    include_direct_dependents: bool,
    /// Select only what `--include-all-dependencies` would add
    #[arg(long, group = "only")]
    only_all_dependencies: bool,
    /// Select only what `--include-direct-dependencies` would add
    #[arg(long, group = "only", alias = "only-output-dependencies")]
    only_direct_dependencies: bool,
    /// Select only what `--include-all-dependents` would add
    #[arg(long, group = "only")]
    only_all_dependents: bool,
    /// Select only what `--include-direct-dependents` would add
    #[arg(long, group = "only")]
    only_direct_dependents: bool,
    /// Leave out the stacks whose outputs a selected one uses
    #[arg(long)]
    exclude_all_dependencies: bool,
    /// Leave out the stacks that use outputs of a selected one
    #[arg(long)]
    exclude_all_dependents: bool,
    #[command(flatten)]
    pub status: StatusFilters,
}

/// For a command that acts on removed stacks.
#[derive(clap::Args)]
#[command(next_help_heading = "Selection")]
pub(in crate::cli) struct ConsentArgs {
    /// Go on with these removed stacks, although their state may not be theirs alone
    #[arg(long, value_name = "DIRS", value_delimiter = ',')]
    confirm_deleted: Vec<String>,
    /// Leave out these removed stacks
    #[arg(long, value_name = "DIRS", value_delimiter = ',')]
    keep_deleted: Vec<String>,
}

impl ConsentArgs {
    pub fn consent(&self) -> Consent {
        Consent { confirmed: self.confirm_deleted.clone(), kept: self.keep_deleted.clone() }
    }
}

#[derive(clap::ValueEnum, Clone, Copy, PartialEq, Eq)]
enum Detection {
    GitUntracked,
    GitUncommitted,
    FileReads,
}

impl SelectionArgs {
    /// The flags of a command that takes only `--where` and `--deployment`.
    pub fn with_filters(conditions: &[String], deployments: &[String]) -> Self {
        Self { conditions: conditions.to_vec(), deployment: deployments.to_vec(), ..Self::default() }
    }

    /// The selector for these flags and the global ones. Call this before loading the project, so that git works
    /// meanwhile.
    pub fn selector(&self, cx: &Context) -> Result<Selector> {
        self.status.refuse()?;
        let dependencies = self.dependency_filter();
        let wanted = match (cx.args.changed, self.deleted) {
            (true, _) if self.pending => {
                return Err(Diagnostic::error("use only one of `--changed` and `--pending`"));
            }
            (false, false) if self.pending => Wanted::Pending,
            (false, false) => Wanted::All,
            (true, false) => Wanted::Changed,
            (true, true) if dependencies.is_empty() => Wanted::Deleted,
            (true, true) => {
                let message =
                    "`--deleted` cannot follow dependencies, which would add stacks that still exist";
                return Err(Diagnostic::error(message));
            }
            (false, true) => {
                return Err(Diagnostic::error("`--deleted` must be used together with `--changed`"));
            }
        };
        let tree = WorkingTree::new(cx.root()?);
        if cx.args.changed || self.pending {
            tree.start_status();
        }
        let criteria = Criteria {
            tags: tags(cx),
            conditions: self.conditions.iter().map(|text| eval::parse(text)).collect::<Result<_>>()?,
            deployments: self.deployment.iter().filter(|name| !name.is_empty()).cloned().collect(),
            wanted,
            base: cx.args.git_change_base.clone(),
            counts_uncommitted: self.detects(Detection::GitUncommitted)?,
            counts_untracked: self.detects(Detection::GitUntracked)?,
            follows_file_reads: self.detects(Detection::FileReads)? != Some(false),
            dependencies,
            ..Criteria::of_all(cx.current_dir(&tree.root.dir)?)
        };
        Ok(Selector::new(criteria, tree, context::show))
    }

    /// Whether the flags turn this `kind` of change detection on or off, or `None` if they do neither.
    fn detects(&self, kind: Detection) -> Result<Option<bool>> {
        match (self.enable_change_detection.contains(&kind), self.disable_change_detection.contains(&kind)) {
            (true, true) => {
                Err(Diagnostic::error("one kind of change detection is both enabled and disabled"))
            }
            (false, false) => Ok(None),
            (is_enabled, _) => Ok(Some(is_enabled)),
        }
    }

    /// The filter that the `--include-*`, `--only-*` and `--exclude-*` flags make.
    fn dependency_filter(&self) -> DependencyFilter {
        use Reach::{All, Direct};
        use Relation::{Dependencies, Dependents};

        let only = given([
            (self.only_all_dependencies, (Dependencies, All)),
            (self.only_direct_dependencies, (Dependencies, Direct)),
            (self.only_all_dependents, (Dependents, All)),
            (self.only_direct_dependents, (Dependents, Direct)),
        ]);
        let include = given([
            (self.include_all_dependencies, (Dependencies, All)),
            (self.include_direct_dependencies, (Dependencies, Direct)),
            (self.include_all_dependents, (Dependents, All)),
            (self.include_direct_dependents, (Dependents, Direct)),
        ]);
        let exclude =
            given([(self.exclude_all_dependencies, Dependencies), (self.exclude_all_dependents, Dependents)]);
        DependencyFilter { only: only.first().copied(), include, exclude }
    }
}

/// The meanings of those `switches` that are given.
fn given<T>(switches: impl IntoIterator<Item = (bool, T)>) -> Vec<T> {
    switches.into_iter().filter(|(is_given, _)| *is_given).map(|(_, meaning)| meaning).collect()
}
