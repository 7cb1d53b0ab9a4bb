//! Finds the `terraform_remote_state` and `tfe_outputs` blocks that a preview replaces, and whose outputs replace them.

use std::collections::BTreeMap;

use super::{CannotPreview, PlannedOutputs, Upstreams};
use crate::analysis::deployments::DependencyKind;
use crate::base::diagnostic::Span;
use crate::base::path::ProjectPath;
use crate::deploy::stack::runner::StackRunner;

/// One `data` block that reads at least one stack with planned outputs.
pub(super) struct ReplacedRead<'a> {
    pub module: ProjectPath,
    /// The type and the name of the block.
    pub labels: [String; 2],
    pub replacements: Vec<ReadReplacement<'a>>,
}

/// The planned outputs of one stack, for those instances of a block that read it.
pub(super) struct ReadReplacement<'a> {
    pub outputs: &'a PlannedOutputs,
    /// The settings by which an instance of the block is known to mean this stack, such as `config.key`.
    /// There are none if every instance does.
    pub settings: BTreeMap<String, String>,
}

/// The blocks in the runner's stack and its modules that read any of `upstreams`.
pub(super) fn to_replace<'a>(
    runner: &StackRunner,
    upstreams: &'a Upstreams,
) -> Result<Vec<ReplacedRead<'a>>, CannotPreview> {
    let reader = &runner.tree.analysis.reader;
    let reads = reader.state_reads(reader.module(runner.code_dir()), &runner.invocation());
    // A module that is called twice has the same block twice.
    let mut by_block: Vec<(&ProjectPath, &Span, Vec<_>)> = Vec::new();
    for read in &reads {
        let states = read.states.iter().zip(&read.spellings);
        match by_block.iter_mut().find(|(module, span, _)| **module == read.module && **span == read.span) {
            Some((_, _, known)) => known.extend(states),
            None => by_block.push((&read.module, &read.span, states.collect())),
        }
    }
    let dependencies = runner.tree.dependencies().of(runner.deployment.id);
    let mut replaced = Vec::new();
    for (module, span, states) in by_block {
        let own = dependencies.iter().filter(|it| it.kind == DependencyKind::StateRead && it.span == *span);
        let mut owners: Vec<_> = own.flat_map(|dependency| &dependency.owners).collect();
        owners.sort_unstable();
        owners.dedup();
        let has_one_state = states.iter().all(|(state, _)| *state == states[0].0);
        let mut replacements = Vec::new();
        for (state, settings) in &states {
            let planned = owners.iter().filter_map(|owner| upstreams.get(owner));
            match planned.filter(|planned| planned.state.may_be(state)).collect::<Vec<_>>()[..] {
                [] => {}
                [_] if has_one_state && !replacements.is_empty() => {}
                [outputs] if has_one_state => {
                    replacements.push(ReadReplacement { outputs, settings: BTreeMap::new() })
                }
                [outputs] if state.has_known_name() => {
                    replacements.push(ReadReplacement { outputs, settings: (*settings).clone() })
                }
                _ => return Err(at(span, "it cannot be told which instance reads which stack")),
            }
        }
        if replacements.is_empty() {
            continue;
        }
        let code = reader.module(module);
        // A read in a `check` block changes nothing, and only warns if it fails.
        let Some(block) = code.code().blocks_of("data").find(|block| block.span == *span) else { continue };
        let [kind, name] = &block.labels[..] else { continue };
        replaced.push(ReplacedRead {
            module: module.clone(),
            labels: [kind.text.to_string(), name.text.to_string()],
            replacements,
        });
    }
    Ok(replaced)
}

/// The error that `reason` prevents a preview, with the file and the line of `span`.
pub(super) fn at(span: &Span, reason: &str) -> CannotPreview {
    CannotPreview(format!("{reason} in {}:{}", span.file(), span.line()))
}
