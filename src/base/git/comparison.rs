//! Chooses the two commits that change detection compares.

use super::push::{Push, is_zero};
use super::{Commit, Repository};
use crate::base::diagnostic::{Diagnostic, Result};

/// The default branch as the project's configuration names it. A part that is left out is worked out from the
/// repository.
#[derive(Clone, Debug, Default)]
pub(crate) struct BranchSettings {
    pub default_remote: Option<String>,
    pub default_branch: Option<String>,
}

/// The commits whose differences count as changes.
pub(crate) enum Comparison {
    Between {
        base: Commit,
        head: Commit,
    },
    /// Everything counts as changed. CI names a base of zeros for a new branch, so nothing is known to be unchanged.
    Everything,
}

/// The default branch and its remote, shown as `origin/main`.
pub(crate) struct DefaultBranch {
    pub remote: String,
    pub name: String,
}

impl std::fmt::Display for DefaultBranch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.remote, self.name)
    }
}

impl DefaultBranch {
    /// The arguments with which `git fetch` brings this branch.
    fn refspec(&self) -> String {
        format!("{} +refs/heads/{}:refs/remotes/{self}", self.remote, self.name)
    }
}

impl Repository {
    /// Chooses the commits to compare. `requested` is the value of `-B`: a revision, `A..B` or `A...B`.
    ///
    /// Without it, a CI pipeline for a push to the default branch compares across that push, and anything else compares
    /// `HEAD` with [`Self::default_base`].
    pub fn comparison(&self, settings: &BranchSettings, requested: Option<&str>) -> Result<Comparison> {
        let Some(requested) = requested.filter(|requested| !requested.is_empty()) else {
            let head = self.revision("HEAD")?;
            if let Some(push) = Push::from_environment()
                && self.is_push_to_default_branch(settings, &push, &head)
            {
                return self.comparison_across_push(settings, &push, head);
            }
            return Ok(Comparison::Between { base: self.default_base(settings, &head)?, head });
        };
        let from_fork = requested.split_once("...");
        let (base, head) = from_fork.or(requested.split_once("..")).unwrap_or((requested, ""));
        if is_zero(base) {
            return Ok(Comparison::Everything);
        }
        let mut base = self.revision(base)?;
        let head = self.revision(head)?;
        if from_fork.is_some() {
            let unrelated =
                || self.missing_history(format!("the two ends of {requested} have no commit in common"), "");
            base = self.merge_base(&base, &head).ok_or_else(unrelated)?;
        }
        Ok(Comparison::Between { base, head })
    }

    /// Whether `push` went to the default branch of this repository, and `head` is what it brought.
    fn is_push_to_default_branch(&self, settings: &BranchSettings, push: &Push, head: &Commit) -> bool {
        let branch = self.default_branch(settings);
        let is_at_tip = || self.resolve(&format!("refs/remotes/{branch}")).as_ref() == Some(head);
        match (&push.branch, &push.after) {
            (Some(pushed), _) if *pushed != branch.name => false,
            // The branch may have gone on since, with the next push.
            (Some(_), Some(after)) if *after == head.0 => true,
            // A pipeline may check out other repositories too.
            (_, Some(after)) => is_at_tip() && self.resolve(after).is_some(),
            (_, None) => is_at_tip(),
        }
    }

    /// Compares `head` with the commit before `push`. A push may bring many commits, and the pipeline runs only for the
    /// last.
    fn comparison_across_push(
        &self,
        settings: &BranchSettings,
        push: &Push,
        head: Commit,
    ) -> Result<Comparison> {
        if is_zero(&push.before) {
            return Ok(Comparison::Everything);
        }
        let Some(base) = self.resolve(&push.before) else {
            let message = format!("git does not have {}, the commit before this push", push.before);
            let refspec = format!("{} {}", self.default_branch(settings).remote, push.before);
            return Err(self
                .missing_history(message, &refspec)
                .note("`-B` names another commit to compare with"));
        };
        Ok(Comparison::Between { base, head })
    }

    /// Whether a comparison that fails may do so only because this clone was not given all of the history.
    pub fn may_lack_history(&self) -> bool {
        self.is_shallow() || (!self.remotes().is_empty() && self.resolve("HEAD^").is_some())
    }

    /// Resolves `name`, or `HEAD` if it is empty. An error says how to fetch what is missing.
    fn revision(&self, name: &str) -> Result<Commit> {
        let name = if name.is_empty() { "HEAD" } else { name };
        self.resolve(name).ok_or_else(|| match name {
            _ if let Err(error) = self.check_usable() => error,
            "HEAD" => Diagnostic::error("changes cannot be found in a repository that has no commit"),
            _ => {
                let branch =
                    name.split_once('/').filter(|(remote, _)| self.remotes().iter().any(|own| own == remote));
                let branch =
                    branch.map(|(remote, name)| DefaultBranch { remote: remote.into(), name: name.into() });
                let refspec = branch.map(|branch| branch.refspec()).unwrap_or_default();
                self.missing_history(format!("git does not know the revision `{name}`"), &refspec)
            }
        })
    }

    /// The commit to compare `head` with if the user names none: its parent at the tip of the default branch, and
    /// elsewhere its merge base with that branch.
    fn default_base(&self, settings: &BranchSettings, head: &Commit) -> Result<Commit> {
        let branch = self.default_branch(settings);
        let local_ref = format!("refs/heads/{}", branch.name);
        let upstream = self.resolve(&format!("refs/remotes/{branch}"));
        let local = || self.resolve(&local_ref).filter(|_| settings.default_remote.is_none());
        let Some(tip) = upstream.or_else(local) else {
            let error =
                self.missing_history(format!("cannot find the default branch, {branch}"), &branch.refspec());
            return Err(
                error.note("`terramate.config.git.default_branch` names another, and `-B` any revision")
            );
        };
        if tip == *head && self.symbolic_target("HEAD").is_none_or(|current| current == local_ref) {
            let no_parent =
                || self.missing_history("a comparison on the default branch needs two commits".into(), "");
            return self.resolve("HEAD^").ok_or_else(no_parent);
        }
        let unrelated =
            || self.missing_history(format!("HEAD and {branch} have no commit in common"), &branch.refspec());
        self.merge_base(head, &tip).ok_or_else(unrelated)
    }

    /// An error about missing history, with a hint at the `git fetch` that may bring it. `refspec` may be empty.
    fn missing_history(&self, message: String, refspec: &str) -> Diagnostic {
        if self.is_shallow() {
            let fetch = format!("git fetch --unshallow {refspec}");
            let hint = format!("run `{}`, or check out with `fetch-depth: 0`", fetch.trim_end());
            return Diagnostic::error(format!("{message}: this is a shallow clone")).hint(hint);
        }
        let error = Diagnostic::error(message);
        if refspec.is_empty() { error } else { error.hint(format!("run `git fetch {refspec}`")) }
    }

    fn remotes(&self) -> Vec<String> {
        self.git_text(&["remote"]).unwrap_or_default().lines().map(str::to_owned).collect()
    }

    /// The default branch: as configured, or else as guessed from the branches that exist.
    pub fn default_branch(&self, settings: &BranchSettings) -> DefaultBranch {
        let remote = settings.default_remote.as_deref().unwrap_or("origin").to_owned();
        let name = settings.default_branch.as_deref().map(str::to_owned);
        let name = name.or_else(|| self.likely_default(&remote)).unwrap_or_else(|| "main".to_owned());
        DefaultBranch { remote, name }
    }

    /// Guesses the name of the default branch. `main` comes first, since that is the only one that Terramate would
    /// take.
    fn likely_default(&self, remote: &str) -> Option<String> {
        let remote = &format!("refs/remotes/{remote}/");
        let existing =
            |prefix: &str, name: &str| self.resolve(&format!("{prefix}{name}")).map(|_| name.to_owned());
        let anywhere = |name: &str| existing(remote, name).or_else(|| existing("refs/heads/", name));
        let announced =
            || existing(remote, self.symbolic_target(&format!("{remote}HEAD"))?.strip_prefix(remote)?);
        let only_branch = || {
            let branches = self.git_text(&["for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads"])?;
            Some(branches).filter(|branches| !branches.contains('\n') && self.remotes().is_empty())
        };
        existing(remote, "main")
            .or_else(announced)
            .or_else(|| existing(remote, "master"))
            .or_else(|| anywhere("main"))
            .or_else(|| anywhere("master"))
            .or_else(|| anywhere(&self.git_text(&["config", "init.defaultBranch"])?))
            .or_else(|| anywhere("trunk"))
            .or_else(|| anywhere("develop"))
            .or_else(only_branch)
    }

    /// Asks the remote for the tip of the default branch, and returns that branch if `HEAD` lacks the tip. Returns
    /// `None` in a repository with no remote.
    pub fn is_behind_remote(&self, settings: &BranchSettings) -> Result<Option<DefaultBranch>> {
        if settings.default_remote.is_none() && self.remotes().is_empty() {
            return Ok(None);
        }
        let branch = self.default_branch(settings);
        let listing =
            self.git(&["ls-remote", "--", &branch.remote, &format!("refs/heads/{}", branch.name)])?;
        let tip = String::from_utf8_lossy(&listing).split_whitespace().next().map(|hash| Commit(hash.into()));
        let tip =
            tip.ok_or_else(|| Diagnostic::error(format!("the default branch, {branch}, does not exist")))?;
        let is_included = self.merge_base(&self.revision("HEAD")?, &tip) == Some(tip);
        Ok((!is_included).then_some(branch))
    }
}
