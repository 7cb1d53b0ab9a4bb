//! Works out what is left to do of a run that a report describes.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Origin, Report, StackReport};
use crate::analysis::changes::{WorkingTree, fingerprint};
use crate::analysis::deployments::{Deployment, DeploymentId};
use crate::analysis::select::{DependencyFilter, Reach, Relation, Selection};
use crate::analysis::terraform::is_terraform_file;
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, listing};
use crate::base::hash::sha256_hex;
use crate::base::path::ProjectPath;
use crate::codegen::project::Project;

/// A hash of the inputs of each selected deployment, by its name in a report.
#[derive(Default)]
pub(crate) struct InputHashes(FxHashMap<String, String>);

impl InputHashes {
    /// Hashes the inputs of each selected deployment. `reports` are this run's own reports, which are no inputs.
    pub fn new(
        selection: &Selection,
        origin: &Origin,
        tree: &WorkingTree,
        reports: &[ProjectPath],
    ) -> Result<Self> {
        let mut left_out = reports.to_vec();
        if tree.root.is_git {
            // A command may write files, such as plans. Those are told by having been absent at the first run.
            let were_there = FxHashSet::from_iter(origin.untracked.iter().map(String::as_str));
            let is_output = |file: &&ProjectPath| {
                !were_there.contains(file.as_str()) && !is_code(selection.project(), file)
            };
            left_out.extend(tree.status()?.untracked.iter().filter(is_output).cloned());
        }
        let command = origin.command.as_deref().unwrap_or_default();
        let hashes = fingerprint::of_run(&selection.all, &selection.chosen, command, tree, &left_out)?;
        let with_script = |(deployment, inputs): (&Deployment, String)| {
            let script = origin
                .script
                .as_ref()
                .and_then(|labels| script_text(selection.project(), deployment, labels));
            (deployment.to_string(), sha256_hex(inputs + script.unwrap_or_default()))
        };
        Ok(Self(selection.deployments().zip(hashes).map(with_script).collect()))
    }

    /// The hash for the deployment with the full name `name`.
    pub fn of(&self, name: &str) -> Option<&String> {
        self.0.get(name)
    }
}

/// Whether `file` is Terraform's or terrace's configuration, which no command is taken to have written.
fn is_code(project: &Project, file: &ProjectPath) -> bool {
    is_terraform_file(file.name()) || file.name().contains(".tfvars") || project.is_configuration(file)
}

/// The text of the nearest script with these labels.
fn script_text<'p>(project: &'p Project, deployment: &Deployment, labels: &[String]) -> Option<&'p str> {
    let mut scripts =
        project.ancestors(project.directory_of(deployment.stack)).flat_map(|directory| directory.scripts());
    let script = scripts.find(|script| script.labels.iter().map(|label| &**label).eq(labels))?;
    Some(script.span.text())
}

impl Report {
    /// Keeps in `selection` what is left to do. Returns the entries of all other stacks, and warnings.
    ///
    /// A stack that is done runs again if its inputs have changed, or those of a stack whose outputs it uses.
    pub fn resume(
        self,
        now: &Origin,
        inputs: &InputHashes,
        selection: &mut Selection,
    ) -> Result<(Vec<StackReport>, Diagnostics), Diagnostics> {
        let by_name: FxHashMap<_, _> = self.stacks.iter().map(|entry| (entry.name(), entry)).collect();
        let entry_of = |id: DeploymentId| by_name.get(&selection.all[id].to_string());
        let has_changed = |entry: &StackReport| match (&entry.inputs, inputs.of(&entry.name())) {
            (Some(then), Some(now)) => then != now,
            // An older report tells only its commit.
            _ => self.origin.commit.is_some() && self.origin.commit != now.commit,
        };
        let mut changed = selection.chosen.clone();
        changed.retain(|&id| entry_of(id).is_none_or(|entry| has_changed(entry)));
        if !changed.is_empty() {
            let filter =
                DependencyFilter { include: vec![(Relation::Dependents, Reach::All)], ..Default::default() };
            (changed, _) =
                filter.apply(&selection.all, &changed, selection.dependencies(), selection.state_reads)?;
        }
        let mut left = selection.chosen.clone();
        left.retain(|&id| {
            changed.binary_search(&id).is_ok() || !entry_of(id).is_some_and(|it| it.status.is_done())
        });
        let was_done = |id: &&DeploymentId| entry_of(**id).is_some_and(|entry| entry.status.is_done());
        let repeated: Vec<String> =
            left.iter().filter(was_done).map(|&id| selection.all[id].to_string()).collect();
        selection.chosen = left;

        let running: FxHashSet<_> = selection.deployments().map(ToString::to_string).collect();
        let mut others = self.stacks;
        others.retain(|entry| !running.contains(&entry.name()));
        let unfinished = others.iter().filter(|entry| !entry.status.is_done());
        let warning = |entry: &StackReport| {
            Diagnostic::warning(format!("{} is unfinished, but not selected", entry.name()))
        };
        let mut warnings: Diagnostics = unfinished.map(warning).collect();
        if !repeated.is_empty() {
            let warning =
                Diagnostic::warning("stacks that were done run again, since what they read has changed");
            warnings.push(warning.note(listing(&repeated)));
        }

        Ok((others, warnings))
    }
}
