//! Lets a stack be planned with the outputs that earlier stacks are about to have. Such a plan is a *preview*.
//!
//! Terraform cannot be given an unknown value from outside. So the stack is planned in a private [`copy`] of its code,
//! in which [`rewrite`] replaces each of its [`reads`] of such a stack by a local with the planned [`outputs`]. A
//! Terragrunt [`mod@unit`] takes another way. A preview is only ever shown, and never applied.

mod copy;
mod effects;
mod outputs;
mod placeholders;
mod reads;
mod rewrite;
mod unit;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(super) use self::copy::{LocalWithPreviews, ProjectCopy};
pub(super) use self::effects::OutputEffects;
pub(super) use self::outputs::{PlannedOutputs, as_value};
use self::rewrite::ModuleRewrite;
pub(super) use self::rewrite::is_stand_in;
pub(super) use self::unit::{NoUnitPreview, UnitOutputs, UnitPreview};
use crate::analysis::deployments::DeploymentId;
use crate::deploy::run::ChangedFile;
use crate::deploy::stack::inputs::UnknownVariables;
use crate::deploy::stack::runner::StackRunner;

/// An expression whose value and type Terraform knows only at the apply.
pub(super) const UNKNOWN_EXPRESSION: &str = r#"jsondecode(timestamp() == "" ? "1" : "2")"#;

/// The planned outputs that a stack is previewed with, by the deployment that has them.
pub(super) type Upstreams = BTreeMap<DeploymentId, Arc<PlannedOutputs>>;

/// Why terrace cannot stand in for a read, as a sentence without its full stop.
pub(super) struct CannotPreview(pub String);

/// The rewritten files for the preview of a stack that is not a Terragrunt unit.
///
/// There are none if the planned values can all be passed as variables.
pub(super) fn changed_files(
    runner: &StackRunner,
    upstreams: &Upstreams,
    unknown_variables: &UnknownVariables,
) -> Result<Vec<ChangedFile>, CannotPreview> {
    if upstreams.is_empty() {
        return Ok(Vec::new());
    }

    let reads = reads::to_replace(runner, upstreams)?;
    if reads.is_empty() && unknown_variables.is_empty() {
        return Ok(Vec::new());
    }
    let root_module = runner.code_dir();
    let no_variables = UnknownVariables::new();
    let mut files: Vec<ChangedFile> = upstreams.values().map(|planned| planned.stand_in_state()).collect();
    for module in runner.local_modules() {
        let rewrite = ModuleRewrite {
            module: &module,
            reads: reads.iter().filter(|read| read.module == module.dir).collect(),
            variables: if module.dir == *root_module { unknown_variables } else { &no_variables },
            defaults: &no_variables,
            root_module,
            project_root: runner.tree.project().root(),
        };
        files.extend(rewrite.changed_files()?);
    }
    Ok(files)
}
