//! Selects what is pending, from the record and the digests, which are read once for a command.

use std::sync::OnceLock;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::Selector;
use crate::analysis::changes::{
    self, Analysis, Changed, Contents, OtherInputsReader, Reason, RecordStatus, RecordStore,
};
use crate::analysis::deployments::{DeploymentId, Deployments};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, listing};
use crate::base::path::ProjectPath;

/// What a [`Selector`] has read of the record, and the hashes that it has worked out for the working tree.
#[derive(Default)]
pub(super) struct RecordCache {
    /// A record to use in place of the project's own.
    given: Mutex<Option<RecordStore>>,
    status: OnceLock<Result<RecordStatus, Diagnostics>>,
    contents: OnceLock<Result<Contents>>,
    digests: Mutex<FxHashMap<DeploymentId, String>>,
}

/// In each of these methods, `all` are the deployments of the working tree.
impl Selector {
    /// Makes the selector read `store` in place of the project's own record.
    #[cfg(all(test, unix))]
    pub fn use_record(&self, store: RecordStore) {
        *self.recorded.given.lock() = Some(store);
    }

    /// The record, matched with `all`. The first call fetches it.
    pub fn record_status(
        &self,
        analysis: &Analysis,
        all: &Deployments,
    ) -> Result<&RecordStatus, Diagnostics> {
        if !self.tree.root.is_git {
            return Err(
                Diagnostic::error("the record of what has been applied needs a git repository").into()
            );
        }
        let read = || {
            let given = self.recorded.given.lock().take();
            let store = given.map_or_else(|| RecordStore::open(all.project), Ok)?;
            (self.warn)(store.warnings.clone());
            RecordStatus::new(analysis, all, store)
        };
        self.recorded.status.get_or_init(read).as_ref().map_err(Diagnostics::clone)
    }

    fn contents(&self, analysis: &Analysis) -> Result<&Contents> {
        let read = || Contents::of_working_tree(analysis, &self.tree, &self.criteria.left_out);
        self.recorded.contents.get_or_init(read).as_ref().map_err(Diagnostic::clone)
    }

    /// A reader of the inputs that digests leave out, for plans with this command's arguments.
    pub fn other_inputs<'a>(&'a self, analysis: &'a Analysis<'a>) -> Result<OtherInputsReader<'a>> {
        Ok(OtherInputsReader::new(analysis, self.contents(analysis)?, &self.criteria.plan_arguments))
    }

    /// The digests of the inputs that `chosen` have in the working tree.
    pub fn digests(
        &self,
        analysis: &Analysis,
        all: &Deployments,
        chosen: &[DeploymentId],
    ) -> Result<Vec<String>> {
        Ok(self.digests_with_warnings(analysis, all, chosen)?.0)
    }

    /// The digests of `chosen`, and the warnings for those that no earlier call has worked out.
    fn digests_with_warnings(
        &self,
        analysis: &Analysis,
        all: &Deployments,
        chosen: &[DeploymentId],
    ) -> Result<(Vec<String>, Diagnostics)> {
        let mut known = self.recorded.digests.lock();
        let missing: Vec<DeploymentId> =
            chosen.iter().copied().filter(|id| !known.contains_key(id)).collect();
        let mut warnings = Diagnostics::default();
        if !missing.is_empty() {
            // Each command needs the dependencies too. Reading them first leaves the code in memory for the digests.
            analysis.dependencies(all);
            let (digests, new_warnings) =
                changes::digests(analysis, all, &missing, self.contents(analysis)?)?;
            warnings = new_warnings;
            known.extend(missing.into_iter().zip(digests));
        }
        Ok((chosen.iter().map(|id| known[id].clone()).collect(), warnings))
    }

    /// Why each of `chosen` is pending, if it is.
    pub fn pending_reasons(
        &self,
        analysis: &Analysis,
        all: &Deployments,
        chosen: &[DeploymentId],
    ) -> Result<Vec<Option<String>>, Diagnostics> {
        let digests = self.digests(analysis, all, chosen)?;
        let other_inputs = self.other_inputs(analysis)?;
        Ok(self.record_status(analysis, all)?.pending(analysis, all, chosen, &digests, &other_inputs))
    }

    /// The candidates that are pending, each with its reason.
    pub(super) fn pending(&self, analysis: &Analysis, all: &Deployments) -> Result<Changed, Diagnostics> {
        let status = self.record_status(analysis, all)?;
        let candidates = self.candidates(all)?;
        self.warned(self.digests_with_warnings(analysis, all, &candidates)?);
        let is_gone = |stack: &str| !all.project.may_generate(&ProjectPath::root().resolve_clamped(stack));
        let orphans = status.orphans().into_iter().filter(|entry| is_gone(&entry.identity.stack));
        let orphans: Vec<_> = orphans.map(|entry| entry.identity.name()).collect();
        if !orphans.is_empty() && !self.criteria.takes_removed {
            let warning =
                Diagnostic::warning("the record has stacks that are gone, which only `terrace plan` takes");
            (self.warn)(warning.note(listing(&orphans)).into());
        }
        let reasons = self.pending_reasons(analysis, all, &candidates)?;
        let pending = candidates.into_iter().zip(reasons);
        Ok(pending.filter_map(|(id, reason)| Some((id, vec![Reason::Pending(reason?)]))).collect())
    }
}
