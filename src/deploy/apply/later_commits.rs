//! Finds the stacks that later commits on the default branch have changed. A review stays valid for all other stacks.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::changes::{Analysis, Contents, OtherInputsReader, RenderedProject, digests};
use crate::analysis::deployments::{Deployments, EnvMode};
use crate::base::diagnostic::{Diagnostics, Result};
use crate::base::git::{Commit, Repository, Snapshot};
use crate::codegen::project::Project;
use crate::deploy::operation::session::Session;
use crate::deploy::operation::targets::DeployTargets;

/// The names of the targets whose inputs are changed by commits of the default branch that this checkout lacks.
///
/// If that cannot be told, the safeguard `git-out-of-sync` refuses the whole apply.
pub(super) fn stacks_changed_later(session: &Session, targets: &DeployTargets) -> Result<FxHashSet<String>> {
    let repository = Repository::open(session.project.root());
    let Err(refusal) = session.safeguards()?.check_remote(&repository) else {
        return Ok(FxHashSet::default());
    };
    let branch = repository.default_branch(&session.project.config.git);
    let tip = repository.fetch_ref(&branch.remote, &format!("refs/heads/{}", branch.name)).ok().flatten();
    let Some((fork, tip)) = tip.and_then(|tip| Some((repository.merge_base(&session.head, &tip)?, tip)))
    else {
        return Err(refusal);
    };
    let (Ok(before), Ok(after)) =
        (CommitInputs::at(session.project, &fork), CommitInputs::at(session.project, &tip))
    else {
        return Err(refusal);
    };
    if before.policies != after.policies {
        return Err(refusal.note("those commits change the policies"));
    }
    let is_changed = |name: &String| before.stacks.get(name) != after.stacks.get(name);
    Ok(targets.list.iter().map(|target| target.name.clone()).filter(is_changed).collect())
}

/// The inputs of all deployments at one commit.
struct CommitInputs {
    /// The digest of each deployment and the hash of its `input` blocks, by its name.
    stacks: FxHashMap<String, (String, Option<String>)>,
    /// The text of the `policy` blocks.
    policies: Vec<String>,
}

impl CommitInputs {
    /// Loads the project `now` as it is at `commit`, and works out its inputs.
    fn at(now: &Project, commit: &Commit) -> Result<Self, Diagnostics> {
        let project = now.reload(Arc::new(Snapshot::of_commit(now.root(), commit)?))?;
        let rendering = RenderedProject::new(&project);
        let analysis = Analysis::new(&rendering);
        let all = Deployments::new(&project, EnvMode::Unknown)?;
        let contents = Contents::of_commit(&analysis, commit)?;
        let (digests, _) = digests(&analysis, &all, &Vec::from_iter(all.ids()), &contents)?;
        let other_inputs = OtherInputsReader::new(&analysis, &contents, &[]);
        let stacks = all
            .iter()
            .zip(digests)
            .map(|(it, digest)| (it.to_string(), (digest, other_inputs.input_blocks(it))));
        let policies = project.settings.policies.iter().map(|policy| policy.span.text().to_owned());
        Ok(Self { stacks: stacks.collect(), policies: policies.collect() })
    }
}
