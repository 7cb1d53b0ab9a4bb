//! `terrace list` prints the selected stacks.

mod json;
mod tree;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use rustc_hash::{FxHashMap, FxHashSet};

use super::selection::SelectionArgs;
use super::{Context, Outcome, cloud};
use crate::analysis::changes::{ChangedPaths, Reason, why};
use crate::analysis::deployments::{Deployment, Deployments, EnvMode};
use crate::analysis::select::{Direction, Selection, Selector, Shard, Wanted};
use crate::base::diagnostic::{Diagnostic, Diagnostics, printable, printable_json};
use crate::base::path::{self, ProjectPath};
use crate::codegen::project::{Project, Stack};

/// List stacks
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  terrace list --changed --why\n  terrace list --tree --where 'global.environment == \"production\"'"
)]
pub(super) struct Args {
    /// Say how a change reaches each stack
    #[arg(long)]
    why: bool,
    /// List in the order of `run`, not by path
    #[arg(long)]
    run_order: bool,
    /// List the stacks that a change to these files or directories would reach; needs no git
    #[arg(long, value_name = "PATH", num_args = 1.., conflicts_with_all = ["deleted", "pending"])]
    affected_by: Vec<PathBuf>,
    /// Draw the stacks as a tree, with names, tags and a `*` on those that changed
    #[arg(long, conflicts_with_all = ["format", "run_order"])]
    tree: bool,
    /// List each deployment of a stack, as in `apps/web@production`
    #[arg(long, conflicts_with = "tree")]
    deployments: bool,
    /// List only one of several equal parts, as in `3/8`
    #[arg(long, value_name = "PART/PARTS")]
    shard: Option<Shard>,
    /// How to print the stacks
    #[arg(long, default_value = "text")]
    format: Format,
    #[arg(long, hide = true)]
    target: Option<String>,
    #[command(flatten)]
    selection: SelectionArgs,
}

#[derive(clap::ValueEnum, Clone, Copy, PartialEq, Eq)]
enum Format {
    /// A path on each line
    Text,
    /// Each stack's attributes, and all the reasons why it changed
    Json,
    /// One line for a GitHub Actions `strategy.matrix`
    Matrix,
}

pub(super) fn run(args: Args, cx: &Context) -> Outcome {
    let asks_for_changes = cx.args.changed || args.selection.pending || !args.affected_by.is_empty();
    if args.why && !asks_for_changes {
        return Err(Diagnostic::error(
            "`--why` must be used together with `--changed`, `--pending` or `--affected-by`",
        )
        .into());
    }
    if cx.args.changed && !args.affected_by.is_empty() {
        return Err(
            Diagnostic::error("`--affected-by` stands in for `--changed`: use only one of them").into()
        );
    }
    let mut selector = args.selection.selector(cx)?;
    set_criteria(&mut selector, &args, cx)?;
    if args.target.is_some() {
        cx.report(cloud::ignored_warning());
    }
    let project = cx.project()?;
    let takes_removed = selector.criteria.takes_removed && args.shard.is_none_or(|shard| shard.number == 1);
    let (mut selection, removed) = if takes_removed {
        selector.select_with_removed(project)?
    } else {
        (selector.select(project)?, Vec::new())
    };
    if let Some(shard) = args.shard {
        selection.chosen = shard.part_of(&selection);
    }
    let mut entries = Vec::new();
    for part in [&selection].into_iter().chain(&removed) {
        entries.extend(entries_of(part, &args, cx)?);
    }
    // An existing stack that has lost a deployment is listed once.
    let mut seen = FxHashSet::default();
    entries.retain(|entry| args.deployments || seen.insert(&entry.stack.dir));
    let here = &selector.criteria.dir;
    if args.tree {
        let own = || {
            entries
                .iter()
                .filter_map(|entry| Some((entry.stack.index, (*entry.reasons.first()?).clone())))
                .collect()
        };
        let marks = if asks_for_changes { own() } else { marks(&selector, selection.project(), cx)? };
        let mark = |stack: &Stack| {
            let reason = marks.get(&stack.index)?;
            Some(if args.why { format!("* {}", why(Some(reason))) } else { "*".to_owned() })
        };
        cx.print(tree::draw(&selection.stacks(), here, &mark))?;
        return Ok(ExitCode::SUCCESS);
    }
    let line = |entry: &ListEntry| {
        let why =
            if args.why { format!(" - {}", why(entry.reasons.first().copied())) } else { String::new() };
        let name = entry
            .deployment
            .map_or_else(|| entry.stack.dir.relative_to(here), |deployment| deployment.relative_to(here));
        format!("{}\n", printable(&format!("{name}{why}")))
    };
    match args.format {
        Format::Text => cx.print(entries.iter().map(line).collect::<String>())?,
        Format::Json => cx.print_json(&json::listing(&entries, here, asks_for_changes))?,
        Format::Matrix => {
            if let Some(warning) = too_many_jobs(entries.len()) {
                cx.report(warning);
            }
            cx.print_exact(printable_json(json::matrix(&entries, here).to_string()) + "\n")?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Adds to the criteria of `selector` what the flags and the format of `list` ask for.
fn set_criteria(selector: &mut Selector, args: &Args, cx: &Context) -> Result<(), Diagnostic> {
    selector.criteria.all_reasons = args.format == Format::Json;
    selector.criteria.by_deployment = args.deployments
        || args.selection.pending
        || (!args.selection.deleted && (args.run_order || args.format == Format::Json));
    selector.criteria.takes_removed = args.selection.pending && args.format != Format::Matrix && !args.tree;
    // Each job of a matrix runs in one stack, so `run` cannot add those that are wanted.
    selector.criteria.follows_wants = args.format == Format::Matrix;
    if !args.affected_by.is_empty() {
        selector.criteria.wanted =
            Wanted::AffectedBy(named_paths(cx, &selector.tree.root.dir, &args.affected_by)?);
    }
    Ok(())
}

/// A stack with all its selected deployments, or one of them.
struct ListEntry<'s> {
    selection: &'s Selection<'s>,
    stack: &'s Stack,
    /// The one deployment that the entry is for, with `--deployments`.
    deployment: Option<&'s Deployment<'s>>,
    reasons: Vec<&'s Reason>,
}

impl<'s> ListEntry<'s> {
    /// The selected deployments that this entry stands for.
    fn deployments(&self) -> impl Iterator<Item = &'s Deployment<'s>> + use<'s> {
        let selection = self.selection;
        let all = self.deployment.map_or_else(|| selection.all.of(self.stack), std::slice::from_ref);
        all.iter().filter(|deployment| selection.has(deployment))
    }
}

/// The entries to list for `selection`. Where a stack's deployments share a changed file, its reason is given once.
fn entries_of<'s>(
    selection: &'s Selection,
    args: &Args,
    cx: &Context,
) -> Result<Vec<ListEntry<'s>>, Diagnostic> {
    let mut indexes = selection.chosen.clone();
    if args.run_order {
        // Removed stacks are destroyed, so their order is the reverse.
        let direction = if selection.base.is_some() { Direction::Reverse } else { Direction::Forward };
        let order = selection.order(direction)?;
        indexes = order.schedule.items().to_vec();
        cx.report(order.warnings);
    }
    let mut seen = FxHashSet::default();
    let listed = indexes
        .into_iter()
        .map(|index| &selection.all[index])
        .filter(|it| args.deployments || seen.insert(it.stack.index));
    let entry = |deployment: &'s Deployment| {
        let mut entry = ListEntry {
            selection,
            stack: deployment.stack,
            deployment: args.deployments.then_some(deployment),
            reasons: Vec::new(),
        };
        let mut files = FxHashSet::default();
        for own in entry.deployments().map(|deployment| selection.reasons_of(deployment)) {
            entry
                .reasons
                .extend(own.iter().filter(|reason| reason.file().is_none_or(|file| !files.contains(file))));
            files.extend(own.iter().filter_map(Reason::file));
        }
        entry
    };
    Ok(listed.map(entry).collect())
}

/// A warning if a matrix of `count` jobs is more than GitHub runs.
fn too_many_jobs(count: usize) -> Option<Diagnostic> {
    const MOST_JOBS: usize = 256;
    let parts = count.div_ceil(MOST_JOBS);
    if parts <= 1 {
        return None;
    }
    let warning =
        Diagnostic::warning(format!("the matrix has {count} jobs, and GitHub runs at most {MOST_JOBS}"));
    Some(
        warning
            .hint(format!("split it with `--shard 1/{parts}` and so on, or run several stacks in each job")),
    )
}

/// The first reason of each changed stack, by its index, to mark in a tree of all stacks. With no base there are none.
fn marks(
    selector: &Selector,
    project: &Project,
    cx: &Context,
) -> Result<FxHashMap<usize, Reason>, Diagnostics> {
    let all = Deployments::new(project, EnvMode::Unknown)?;
    match selector.changed(&all) {
        Ok(changed) => Ok(changed
            .into_iter()
            .rev()
            .map(|(index, mut reasons)| (all[index].stack.index, reasons.remove(0)))
            .collect()),
        Err(errors) if cx.args.git_change_base.is_some() => Err(errors),
        Err(_) => Ok(FxHashMap::default()),
    }
}

/// The paths of `--affected-by`. An absolute one is the host's if it lies in the project, and otherwise starts at the
/// project's root.
fn named_paths(cx: &Context, root: &Path, names: &[PathBuf]) -> Result<ChangedPaths, Diagnostic> {
    let resolve = |name: &PathBuf| {
        let host = path::clean(&cx.working_dir.join(name));
        let real = host.parent().and_then(|dir| Some(dir.canonicalize().ok()?.join(host.file_name()?)));
        let from_root = || ProjectPath::root().resolve(name.to_str().filter(|name| name.starts_with('/'))?);
        (real.and_then(|real| ProjectPath::from_host(root, &real)))
            .or_else(|| ProjectPath::from_host(root, &host))
            .or_else(from_root)
            .ok_or_else(|| Diagnostic::error(format!("{} is outside the project", name.display())))
    };
    names.iter().map(resolve).collect()
}
