//! Which `terraform_remote_state` and `tfe_outputs` blocks a preview replaces, and by whose outputs.

use std::collections::BTreeMap;

use super::{CannotPreview, PlannedOutputs, Upstreams};
use crate::analysis::deployments::DependencyKind;
use crate::base::diagnostic::Span;
use crate::base::path::ProjectPath;
use crate::deploy::runner::Runner;

/// One `data` block that reads at least one stack with planned outputs.
pub(super) struct Read<'a> {
    pub module: ProjectPath,
    /// The type and the name of the block.
    pub labels: [String; 2],
    pub stand_ins: Vec<StandIn<'a>>,
}

pub(super) struct StandIn<'a> {
    pub outputs: &'a PlannedOutputs,
    /// The settings by which an instance of the block is known to mean this stack, such as `config.key`.
    /// There are none if every instance does.
    pub settings: BTreeMap<String, String>,
}

pub(super) fn to_replace<'a>(
    runner: &Runner,
    upstreams: &'a Upstreams,
) -> Result<Vec<Read<'a>>, CannotPreview> {
    let reader = &runner.site.analysis.reader;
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
    let dependencies = runner.site.dependencies().of(runner.deployment.id);
    let mut replaced = Vec::new();
    for (module, span, states) in by_block {
        let own = dependencies.iter().filter(|it| it.kind == DependencyKind::StateRead && it.span == *span);
        let mut owners: Vec<_> = own.flat_map(|dependency| &dependency.owners).collect();
        owners.sort_unstable();
        owners.dedup();
        let has_one_state = states.iter().all(|(state, _)| *state == states[0].0);
        let mut stand_ins = Vec::new();
        for (state, settings) in &states {
            let planned = owners.iter().filter_map(|owner| upstreams.get(owner));
            match planned.filter(|planned| planned.state.may_be(state)).collect::<Vec<_>>()[..] {
                [] => {}
                [_] if has_one_state && !stand_ins.is_empty() => {}
                [outputs] if has_one_state => stand_ins.push(StandIn { outputs, settings: BTreeMap::new() }),
                [outputs] if state.has_known_name() => {
                    stand_ins.push(StandIn { outputs, settings: (*settings).clone() })
                }
                _ => return Err(at(span, "it cannot be told which instance reads which stack")),
            }
        }
        if stand_ins.is_empty() {
            continue;
        }
        let code = reader.module(module);
        // A read in a `check` block changes nothing, and only warns if it fails.
        let Some(block) = code.code().blocks_of("data").find(|block| block.span == *span) else { continue };
        let [kind, name] = &block.labels[..] else { continue };
        replaced.push(Read {
            module: module.clone(),
            labels: [kind.text.to_string(), name.text.to_string()],
            stand_ins,
        });
    }
    Ok(replaced)
}

pub(super) fn at(span: &Span, reason: &str) -> CannotPreview {
    CannotPreview(format!("{reason} in {}:{}", span.file(), span.line()))
}
