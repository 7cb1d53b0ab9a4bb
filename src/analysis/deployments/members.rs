//! Matches stacks with the `stacks` of a block in `terrace.hcl`.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::files::Glob;
use crate::base::path::ProjectPath;
use crate::codegen::project::{Project, Reference, Stack, TagFilter};

/// The `stacks` of a block. A directory or a glob covers all that is below what it matches.
pub(crate) struct Members<'b>(Option<Vec<(&'b Reference, Member<'b>)>>);

/// One entry of `stacks`: a directory, a glob or a `tag:` filter.
struct Member<'b> {
    /// Every stack that the entry names is at or below this directory.
    within: ProjectPath,
    filter: MemberFilter<'b>,
}

/// What a stack must pass besides being in the right directory.
enum MemberFilter<'b> {
    None,
    Path(Glob),
    Tags(TagFilter<'b>),
}

impl<'b> Members<'b> {
    /// Parses the entries of `stacks`. If the attribute is not set, every stack is a member.
    pub fn of(entries: Option<&'b [Reference]>) -> Result<Self> {
        let member = |entry: &'b Reference| {
            Ok::<_, Diagnostic>((entry, Member::parse(entry).map_err(|error| error.at(&entry.span))?))
        };
        Ok(Self(entries.map(|entries| entries.iter().map(member).collect()).transpose()?))
    }

    pub fn includes(&self, stack: &Stack) -> bool {
        self.0.as_ref().is_none_or(|members| members.iter().any(|(_, member)| member.includes(stack)))
    }
}

impl<'b> Member<'b> {
    /// Tells whether `entry` is a `tag:` filter, a directory or a glob. Fails if it is not valid as such.
    fn parse(entry: &'b Reference) -> Result<Self> {
        let root = ProjectPath::root();
        if let Some(filter) = entry.text.strip_prefix("tag:") {
            return Ok(Self { within: root, filter: MemberFilter::Tags(TagFilter::parse([filter])?) });
        }
        if let Some(dir) = root.resolve(&entry.text).filter(|dir| Glob::split(dir.as_str()).is_none()) {
            return Ok(Self { within: dir, filter: MemberFilter::None });
        }
        let glob = entry.glob_from_root()?;
        let fixed_start = Glob::split(glob.as_str()).map_or("/", |(start, _)| start);
        Ok(Self { within: root.resolve_clamped(fixed_start), filter: MemberFilter::Path(glob) })
    }

    fn includes(&self, stack: &Stack) -> bool {
        match &self.filter {
            _ if !stack.dir.is_within(&self.within) => false,
            MemberFilter::None => true,
            MemberFilter::Path(glob) => stack.dir.ancestors().any(|dir| glob.is_match(dir)),
            MemberFilter::Tags(filter) => filter.matches(stack),
        }
    }
}

/// Finds the `deployment` blocks of a stack without trying those that name only other directories.
pub(super) struct BlockIndex<'b> {
    members: Vec<Members<'b>>,
    /// The numbers of the blocks that may name stacks at or below each directory.
    by_directory: FxHashMap<String, Vec<usize>>,
}

impl<'b> BlockIndex<'b> {
    pub fn new(project: &'b Project) -> Result<Self> {
        let blocks = project.settings.deployments.iter();
        let members = blocks.map(|block| Members::of(block.stacks.as_deref())).collect::<Result<Vec<_>>>()?;
        let mut by_directory: FxHashMap<String, Vec<usize>> = FxHashMap::default();
        for (number, Members(entries)) in members.iter().enumerate() {
            let dirs: Vec<&str> = match entries {
                Some(entries) => entries.iter().map(|(_, member)| member.within.as_str()).collect(),
                None => vec!["/"],
            };
            for dir in dirs {
                by_directory.entry(dir.to_owned()).or_default().push(number);
            }
        }
        Ok(Self { members, by_directory })
    }

    /// The numbers of the blocks that name the stack, in their order.
    pub fn blocks_of(&self, stack: &Stack) -> Vec<usize> {
        let candidates = stack.dir.ancestors().filter_map(|dir| self.by_directory.get(dir));
        let mut numbers: Vec<usize> = candidates.flatten().copied().sorted_unstable().dedup().collect();
        numbers.retain(|&number| self.members[number].includes(stack));
        numbers
    }
}

/// The entries in the `stacks` of `deployment` blocks that name no stack of the project.
pub(crate) fn unmatched_members(project: &Project) -> Vec<&Reference> {
    let mut unmatched = Vec::new();
    let blocks = project.settings.deployments.iter();
    for Members(entries) in blocks.filter_map(|block| Members::of(block.stacks.as_deref()).ok()) {
        for (entry, member) in entries.into_iter().flatten() {
            if !project.stacks_within(&member.within).any(|stack| member.includes(stack)) {
                unmatched.push(entry);
            }
        }
    }
    unmatched
}
