//! Finds the units that `terragrunt run --all` would leave out, and that `plan` and `apply` therefore leave out too.

use serde::Deserialize;

use crate::analysis::terragrunt::{ExcludableAction, Exclusion, Unit};
use crate::base::diagnostic::Span;
use crate::base::process::Output;
use crate::deploy::client::{Call, Failure, Launcher};
use crate::deploy::stack::runner::StackRunner;

/// Why a unit is left out, and where that is said.
pub(in crate::deploy) struct Excluded {
    pub reason: String,
    pub span: Span,
}

/// Why the runner's deployment is left out, or `None` unless it is a unit that is excluded.
pub(in crate::deploy) fn exclusion(runner: &StackRunner) -> Result<Option<Excluded>, Failure> {
    let Some(unit) = runner.unit else { return Ok(None) };
    let tree = runner.tree;
    if let Some(span) = tree.analysis.reader.excluding_line(&unit.dir)? {
        return Ok(Some(Excluded { reason: format!("{} names it", span.file()), span }));
    }
    if let Some((action, block)) = excluding_block(runner)? {
        return Ok(Some(Excluded {
            reason: format!("it is excluded from `{}`", action.name()),
            span: block.span,
        }));
    }
    let takes_it_along = |other: &&Unit| {
        other.exclusion.as_ref().is_some_and(|it| it.includes_dependencies != Some(false))
            && other.dependencies.iter().any(|needed| needed.dir == unit.dir)
    };
    for other in tree.units.values().map(|unit| &**unit).filter(takes_it_along) {
        let Some(stack) = tree.project().stack_at(other.dir.as_str()) else { continue };
        for dependent in tree.selection.all.counterparts(stack, runner.deployment.name()) {
            // What a unit that lives on said in an old commit holds no removal back.
            if tree.removed_from.is_some() && !tree.selection.has(dependent) {
                continue;
            }
            if let Some((_, block)) = excluding_block(&runner.for_deployment(dependent.id)?)?
                && block.includes_dependencies == Some(true)
            {
                return Ok(Some(Excluded {
                    reason: format!("{dependent} is excluded with its dependencies"),
                    span: block.span,
                }));
            }
        }
    }
    Ok(None)
}

/// The unit's `exclude` block with all its parts known, if it keeps the unit from an action that this run needs.
fn excluding_block(runner: &StackRunner) -> Result<Option<(ExcludableAction, Exclusion)>, Failure> {
    let Some(block) = runner.unit.and_then(|unit| unit.exclusion.as_ref()) else { return Ok(None) };
    // A removal is planned and applied like any other change.
    let destroys = runner.tree.removed_from.is_some() || runner.all_arguments.flags().has("destroy");
    let actions = [
        destroys.then_some(ExcludableAction::Destroy),
        Some(ExcludableAction::Apply),
        Some(ExcludableAction::Plan),
    ];
    let actions = || actions.into_iter().flatten();
    if actions().all(|action| block.applies_to(action) == Some(false)) {
        return Ok(None);
    }
    let is_known =
        block.condition.is_some() && block.actions.is_some() && block.includes_dependencies.is_some();
    let block = if is_known { block.clone() } else { evaluate_with_terragrunt(runner, &block.span)? };
    Ok(actions().find(|&action| block.applies_to(action) == Some(true)).map(|action| (action, block)))
}

/// Has Terragrunt evaluate the `exclude` block at `span`, with the environment and feature flags of this run.
fn evaluate_with_terragrunt(runner: &StackRunner, span: &Span) -> Result<Exclusion, Failure> {
    #[derive(Deserialize)]
    struct Found {
        path: String,
        exclude: Option<Block>,
    }
    #[derive(Deserialize)]
    struct Block {
        #[serde(rename = "if")]
        condition: bool,
        actions: Option<Vec<String>>,
        exclude_dependencies: Option<bool>,
    }

    let words = ["find", "--json", "--exclude"].map(str::to_owned);
    let mut stdout = Vec::new();
    let mut stderr = Vec::new();
    runner.launch(&Call { words: &words, env: &[] }, Output { stdout: &mut stdout, stderr: &mut stderr })?;
    // `run_cmd` may have printed before it.
    let printed = String::from_utf8_lossy(&stdout);
    let found = printed.rmatch_indices("[\n").find_map(|(start, _)| {
        let list =
            serde_json::Deserializer::from_str(&printed[start..]).into_iter::<Vec<Found>>().next()?.ok()?;
        list.into_iter().find(|unit| unit.path == ".")?.exclude
    });
    let block = found.ok_or_else(|| Failure {
        stderr: String::from_utf8_lossy(&stderr).trim().to_owned(),
        ..Failure::new(format!("Terragrunt cannot tell whether the `exclude` block at {span} applies"))
    })?;
    Ok(Exclusion {
        condition: Some(block.condition),
        actions: Some(block.actions.unwrap_or_default()),
        includes_dependencies: Some(block.exclude_dependencies.unwrap_or(false)),
        span: span.clone(),
    })
}
