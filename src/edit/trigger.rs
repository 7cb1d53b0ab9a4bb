//! Writes trigger files, which mark stacks as changed or as unchanged.

use std::path::Path;
use std::time::SystemTime;

use crate::analysis::changes::trigger::{INPUTS_COMMENT, TRIGGERS_DIR, TriggerKind};
use crate::analysis::changes::{WorkingTree, fingerprint};
use crate::analysis::deployments::{Deployments, EnvMode};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::files::write_file;
use crate::base::path::ProjectPath;
use crate::codegen::project::{Project, Stack};
use crate::language::syntax::quote;

/// Writes a trigger for each of `stacks`. One that hides changes keeps a hash of what it was written for.
pub(crate) fn create(
    project: &Project,
    tree: &WorkingTree,
    stacks: &[&Stack],
    kind: TriggerKind,
    reason: &str,
) -> Result<(), Diagnostics> {
    let mut hashes = Vec::new();
    if kind == TriggerKind::IgnoreChange && tree.root.is_git {
        hashes = fingerprint::of_stacks(&Deployments::new(project, EnvMode::Unknown)?, stacks, tree)?;
    }
    for (position, stack) in stacks.iter().enumerate() {
        let comment = hashes.get(position).map(|hash| format!("{INPUTS_COMMENT}{hash}\n"));
        write(project.root(), stack, kind, reason, &comment.unwrap_or_default())?;
    }
    Ok(())
}

/// Writes one trigger file for `stack`, with `comment` after its block.
fn write(root: &Path, stack: &Stack, kind: TriggerKind, reason: &str, comment: &str) -> Result<()> {
    let dir = ProjectPath::root().resolve_clamped(&format!("{TRIGGERS_DIR}{}", stack.dir));
    let mut way = std::iter::successors(Some(dir.clone()), ProjectPath::parent);
    if let Some(link) = way.find(|step| !step.is_root() && step.to_host(root).is_symlink()) {
        return Err(Diagnostic::error(format!("cannot write a trigger through the link {link}")));
    }
    let kind = kind.keyword();
    let reason = quote(reason);
    let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let content = format!(
        "trigger {{\n  ctime   = {seconds}\n  reason  = {reason}\n  type    = {kind}\n  context = stack\n}}\n{comment}"
    );
    let path = dir.child(&format!("{kind}-{}.tm.hcl", uuid::Uuid::new_v4()));
    std::fs::create_dir_all(dir.to_host(root))
        .and_then(|()| write_file(&path.to_host(root), content.as_bytes()))
        .map_err(|cause| Diagnostic::io("write", path.relative(), &cause))
}
