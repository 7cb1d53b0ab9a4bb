//! Selects stacks by their tags.

use rustc_hash::FxHashSet;

use crate::base::diagnostic::{Diagnostic, Diagnostics, Result, nearest};
use crate::base::path::ProjectPath;
use crate::codegen::project::{Project, Stack, TagFilter, check_tag};

/// The tag filters of a command line.
pub(crate) struct Tags {
    /// The filters of `--tags`.
    pub wanted: Vec<String>,
    /// The tags of `--no-tags`.
    pub unwanted: Vec<String>,
}

impl Tags {
    /// Refuses a tag of `--no-tags` that no stack of `projects` has, if it is close to one that a stack has.
    ///
    /// Such a slip would select the very stacks that were to be kept out. Any other unknown tag passes.
    pub fn refuse_near_misses(&self, projects: &[&Project]) -> Result<()> {
        if self.unwanted.is_empty() {
            return Ok(());
        }
        let stacks = projects.iter().flat_map(|project| project.stacks());
        let known: FxHashSet<&str> = stacks.flat_map(|stack| &stack.tags).map(|tag| &**tag).collect();
        for tag in self.unwanted.iter().filter(|tag| !known.contains(tag.as_str())) {
            let Some(near) = nearest(tag, known.iter().copied()) else { continue };
            if !self.unwanted.iter().any(|other| other == near) {
                let error = Diagnostic::error(format!(
                    "no stack has the tag `{tag}`, so `--no-tags` would leave none out"
                ));
                return Err(
                    error.hint(format!("did you mean `{near}`? If not, take `{tag}` out of `--no-tags`"))
                );
            }
        }
        Ok(())
    }

    /// The stacks at and below `dir` that pass, and a warning for each tag that no stack has.
    pub fn within<'p>(
        &self,
        project: &'p Project,
        dir: &ProjectPath,
    ) -> Result<(Vec<&'p Stack>, Diagnostics)> {
        let wanted = TagFilter::parse(self.wanted.iter().map(String::as_str))?;
        let unwanted = || self.unwanted.iter().map(String::as_str).filter(|tag| !tag.is_empty());
        for tag in unwanted() {
            check_tag(tag)?;
        }
        let known: FxHashSet<&str> =
            project.stacks().iter().flat_map(|stack| &stack.tags).map(|tag| &**tag).collect();
        let warning = |tag| {
            Diagnostic::warning(format!("no stack has the tag `{tag}`")).suggest(tag, known.iter().copied())
        };
        let warnings =
            wanted.tags().chain(unwanted()).filter(|tag| !known.contains(tag)).map(warning).collect();
        let passes = |stack: &&Stack| {
            (wanted.is_empty() || wanted.matches(stack)) && !unwanted().any(|tag| stack.has_tag(tag))
        };
        Ok((project.stacks_within(dir).filter(passes).collect(), warnings))
    }
}
