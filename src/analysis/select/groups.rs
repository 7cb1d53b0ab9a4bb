//! Resolves the entries of `after`, `before`, `wants` and `wanted_by` to groups of stacks.
//!
//! Many stacks name the same tag or directory. Each group is worked out once and then known by its number, so that a
//! graph needs an edge for each member and each mention, and not for each pair.

use rustc_hash::FxHashMap;

use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::graph::index_type;
use crate::base::path::ProjectPath;
use crate::codegen::project::{Project, Reference, Stack, TagFilter};

index_type! {
    /// One of the sets of stacks that a [`Groups`] has worked out.
    GroupId
}

/// The groups of stacks that have been named so far.
pub(crate) struct Groups<'p> {
    project: &'p Project,
    with_tag: FxHashMap<&'p str, Vec<&'p Stack>>,
    /// Each group by its key: a directory, a `tag:` filter, or `only:` and the directory of a single stack.
    ids: FxHashMap<String, GroupId>,
    members: Vec<Vec<&'p Stack>>,
    /// A warning for each entry that names no directory.
    pub warnings: Diagnostics,
}

impl<'p> Groups<'p> {
    pub fn new(project: &'p Project) -> Self {
        let mut with_tag = FxHashMap::<_, Vec<_>>::default();
        for stack in project.stacks() {
            for tag in stack.tags.iter() {
                with_tag.entry(&**tag).or_default().push(stack);
            }
        }
        Self {
            project,
            with_tag,
            ids: FxHashMap::default(),
            members: Vec::new(),
            warnings: Diagnostics::default(),
        }
    }

    /// The stacks of `group`, sorted by path.
    pub fn members(&self, group: GroupId) -> &[&'p Stack] {
        &self.members[group]
    }

    /// The groups that `references`, which are entries of `stack`, name. Empty groups are left out.
    pub fn named(&mut self, stack: &Stack, references: &[Reference]) -> Result<Vec<GroupId>> {
        let mut groups = Vec::new();
        for reference in references {
            let dir = stack
                .dir
                .resolve(&reference.text)
                .filter(|dir| self.project.directory(dir.as_str()).is_some());
            match (reference.text.strip_prefix("tag:"), dir) {
                (Some(filter), _) => {
                    groups.push(self.tagged(filter).map_err(|error| error.at(&reference.span))?)
                }
                (None, Some(dir)) => groups.push(self.within(&dir)),
                (None, None) => {
                    let message =
                        format!("{:?} is not a directory of the project, and is ignored", reference.text);
                    self.warnings.push(Diagnostic::warning(message).at(&reference.span));
                }
            }
        }
        groups.retain(|&group| !self.members[group].is_empty());
        Ok(groups)
    }

    /// The groups in a stack's `after`. There, a stack that it is nested in stands for that one alone.
    pub fn earlier(&mut self, stack: &Stack) -> Result<Vec<GroupId>> {
        let mut groups = Vec::new();
        for reference in &stack.after {
            let dir = stack
                .dir
                .resolve(&reference.text)
                .filter(|dir| *dir != stack.dir && stack.dir.is_within(dir));
            match dir.and_then(|dir| self.project.stack_at(dir.as_str())) {
                Some(parent) => {
                    let key = format!("only:{}", parent.dir);
                    let known = self.ids.get(&key).copied();
                    groups.push(known.unwrap_or_else(|| self.add(key, vec![parent])));
                }
                None => groups.extend(self.named(stack, std::slice::from_ref(reference))?),
            }
        }
        Ok(groups)
    }

    /// Whether an entry in the stack's `after`, `before`, `wants` or `wanted_by` names any stack.
    pub fn names_any(&mut self, stack: &Stack, entry: &Reference) -> bool {
        self.named(stack, std::slice::from_ref(entry)).is_ok_and(|groups| !groups.is_empty())
    }

    /// The group of the stacks at and below `dir`.
    fn within(&mut self, dir: &ProjectPath) -> GroupId {
        match self.ids.get(dir.as_str()) {
            Some(&group) => group,
            None => self.add(dir.to_string(), self.project.stacks_within(dir).collect()),
        }
    }

    /// The group of the stacks that match the tag filter `text`, with all that are nested in them.
    fn tagged(&mut self, text: &str) -> Result<GroupId> {
        let key = format!("tag:{text}");
        if let Some(&group) = self.ids.get(&key) {
            return Ok(group);
        }
        let filter = TagFilter::parse([text])?;
        let holders = |tag: &&str| self.with_tag.get(*tag).map_or(&[][..], Vec::as_slice);
        let rarest =
            filter.alternatives.iter().filter_map(|all| all.iter().map(holders).min_by_key(|few| few.len()));
        let matching = rarest.flatten().filter(|stack| filter.matches(stack));
        // As in Terramate, a stack that is named by its tag brings those nested in it.
        let mut members: Vec<_> = matching.flat_map(|stack| self.project.stacks_within(&stack.dir)).collect();
        members.sort_by_key(|stack| stack.index);
        members.dedup_by_key(|stack| stack.index);
        Ok(self.add(key, members))
    }

    fn add(&mut self, key: String, members: Vec<&'p Stack>) -> GroupId {
        let group = GroupId::new(self.members.len());
        self.ids.insert(key, group);
        self.members.push(members);
        group
    }
}
