//! Finds the `provider` block that a data source of the config-merger provider is read with.

use rustc_hash::FxHashSet;

use super::code::DefiningBlock;
use super::values::ValueResolver;
use crate::language::syntax::{Block, Expr, ExprKind};

const NAME: &str = "config-merger";

pub(crate) fn is_merger_data_source(block: &Block) -> bool {
    &*block.kind == "data"
        && block.labels.first().is_some_and(|kind| kind.text.split('_').next() == Some(NAME))
}

/// The blocks that may configure the data source `data` in the module at `node`, each with its own node.
pub(super) fn provider_blocks<'a>(
    values: &ValueResolver<'a>,
    data: &Block,
    node: usize,
) -> Vec<(&'a Block, usize)> {
    let chosen = data.body.attribute("provider").and_then(|provider| address(&provider.value));
    let mut pending = vec![(node, chosen.unwrap_or(NAME.to_owned()))];
    let mut seen = FxHashSet::default();
    let mut found = Vec::new();
    while let Some((node, wanted)) = pending.pop() {
        if !seen.insert((node, wanted.clone())) {
            continue;
        }
        // An empty block only says that the caller passes one.
        let blocks = values.code(node).blocks_of("provider");
        let own: Vec<_> = blocks.filter(|block| address_of(block).as_ref() == Some(&wanted)).collect();
        if own.iter().any(|block| block.body.attribute("project_config").is_some()) {
            found.extend(own.into_iter().map(|block| (block, node)));
            continue;
        }
        for (caller, call) in values.callers(node) {
            let passed = values.code(*caller).definitions(DefiningBlock::Call(call.clone()), "providers");
            let passed = passed.iter().rev().find_map(|all| passed_as(all, &wanted));
            pending.push((*caller, passed.unwrap_or_else(|| wanted.clone())));
        }
    }
    found
}

/// The caller's address for what its `providers` passes as `wanted`.
fn passed_as(providers: &Expr, wanted: &str) -> Option<String> {
    let ExprKind::Object(items) = &providers.kind else { return None };
    address(&items.iter().find(|(inner, _)| address(inner).as_deref() == Some(wanted))?.1)
}

/// The provider that `reference` names: `name` or `name.alias`, without the key of an instance.
fn address(reference: &Expr) -> Option<String> {
    let text = reference.as_str().unwrap_or(reference.span.text());
    Some(text.split('[').next()?.trim().to_owned())
}

/// The address that a `provider` block defines: `name` or `name.alias`.
fn address_of(provider: &Block) -> Option<String> {
    let name = &provider.labels.first()?.text;
    Some(match provider.body.attribute("alias") {
        Some(alias) => format!("{name}.{}", alias.value.as_str()?),
        None => name.to_string(),
    })
}
