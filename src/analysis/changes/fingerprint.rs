//! Hashes a stack's inputs, so that a trigger or the report of a run can tell later whether they have changed.

use super::{Analysis, Contents, OtherInputsReader, RenderedProject, WorkingTree, digests};
use crate::analysis::deployments::{DeploymentId, Deployments};
use crate::base::diagnostic::Result;
use crate::base::hash::sha256_hex;
use crate::base::path::ProjectPath;
use crate::codegen::project::Stack;

/// For each of `stacks`, a hash of what all its deployments read. It is the same in every checkout of the same code.
pub(crate) fn of_stacks(all: &Deployments, stacks: &[&Stack], tree: &WorkingTree) -> Result<Vec<String>> {
    let rendering = RenderedProject::new(all.project);
    let analysis = Analysis::new(&rendering);
    let contents = Contents::of_working_tree(&analysis, tree, &[])?;
    let ids: Vec<_> = stacks.iter().flat_map(|stack| all.of(stack)).map(|deployment| deployment.id).collect();
    let mut digests = digests(&analysis, all, &ids, &contents)?.0.into_iter();
    let of_stack =
        |stack: &&Stack| sha256_hex(digests.by_ref().take(all.of(stack).len()).collect::<String>());
    Ok(stacks.iter().map(of_stack).collect())
}

/// For each of `chosen`, a hash of all that `command` gets there on this machine, with the files that git ignores.
///
/// What is at or below `left_out` does not count.
pub(crate) fn of_run(
    all: &Deployments,
    chosen: &[DeploymentId],
    command: &[String],
    tree: &WorkingTree,
    left_out: &[ProjectPath],
) -> Result<Vec<String>> {
    let rendering = RenderedProject::new(all.project);
    let analysis = Analysis::new(&rendering);
    let contents = if tree.root.is_git {
        Contents::of_working_tree(&analysis, tree, left_out)?
    } else {
        Contents::of_disk(&analysis, left_out)
    };
    let others = OtherInputsReader::new(&analysis, &contents, command);
    let (digests, _) = digests(&analysis, all, chosen, &contents)?;
    let with_other_inputs = |(&id, digest): (&DeploymentId, String)| {
        sha256_hex(serde_json::json!([digest, others.of(&all[id])]).to_string())
    };
    Ok(chosen.iter().zip(digests).map(with_other_inputs).collect())
}
