//! Finds the stacks and deployments that a change removes, and decides whether their state is theirs alone to destroy.
//!
//! What looks like a removal may be a move, and destroying a moved stack would destroy resources that are meant to
//! stay. So each removed deployment is compared with all that exists, and any doubt makes it [`RemovalKind::Unclear`].

use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    ChangedPaths, DeclaredAddresses, MOVE_MARKER, MOVED_FROM, RenderedProject, is_approved_move, moved_from,
};
use crate::analysis::deployments::{Deployment, DeploymentId, Deployments, Overlap, StateLocation};
use crate::analysis::terraform::{Invocation, Module, UNIT_FILES, is_terraform_file, lineage_of};
use crate::analysis::terragrunt::StackReader;
use crate::base::files::Files;
use crate::base::path::ProjectPath;
use crate::codegen::project::{Project, SETTINGS_FILE, SKIP_FILE, Stack, TERRAGRUNT_STACK_FILE};
use crate::language::value::TextIndex;

/// A deployment that an earlier project has, and the present one does not.
pub(crate) struct Removal {
    /// The deployment's id in the earlier project.
    pub deployment: DeploymentId,
    /// The changed file that removes it.
    pub cause: ProjectPath,
    /// Whether the stack is gone too. Otherwise it remains in other deployments.
    pub is_whole_stack: bool,
    pub kind: RemovalKind,
}

/// A removed deployment whose state has not been looked at yet. The fields are those of a [`Removal`].
struct MissingDeployment<'a> {
    old: &'a Deployment<'a>,
    cause: ProjectPath,
    is_whole_stack: bool,
}

/// What has become of the state of a removed deployment.
pub(crate) enum RemovalKind {
    /// Nothing that is left can have its state.
    Gone,
    /// The resources belong to `successor`, so nothing is to be destroyed.
    ///
    /// It is not certain if only the likeness of their code says which stack that is.
    Moved { successor: String, is_certain: bool },

    /// Destroying the deployment might harm something that is meant to stay. The text says why.
    Unclear(String),
}

/// A deployment, or another directory with Terraform code, that may use a state in the present project.
struct Existing {
    name: String,
    deployment: Option<String>,
    module: Arc<Module>,
    state_location: StateLocation,
    is_stack: bool,
    /// Whether it seems to have no backend, but may have one in code that cannot be read.
    is_unreadable: bool,
    /// The resources that it declares. This is set only if it is new, and so may be a removed stack under another name.
    addresses: Option<DeclaredAddresses>,
}

/// The deployments that `before` has and `now` does not, each with what has become of its state.
///
/// `files` are those of `now` after `generate`, if the caller has them. `paths` are those that differ between the two
/// projects. `coexisted` tells whether the stack in a directory was applied while a removed stack was still there. Such
/// a stack is no successor, although it is new since `before`.
pub(crate) fn removals(
    before: &Deployments,
    now: &Deployments,
    files: Option<&dyn Files>,
    paths: &ChangedPaths,
    coexisted: &(dyn Fn(&Stack, &ProjectPath) -> bool + Sync),
) -> Vec<Removal> {
    let id = |stack: &Stack| stack.id().map(str::to_ascii_lowercase);
    let by_id: FxHashMap<_, _> =
        now.project.stacks().iter().filter_map(|stack| Some((id(stack)?, stack))).collect();
    let removed = before.iter().filter(|old| !before.project.only_generates(old.stack)).filter_map(|old| {
        let by_id = id(old.stack).and_then(|id| by_id.get(&id).copied());
        match by_id.or_else(|| now.project.stack_at(old.stack.dir.as_str())) {
            None if now.project.may_generate(&old.stack.dir) => None,
            None => {
                let cause = cause(old.stack, before.project, now.project, paths)?;
                Some(MissingDeployment { old, cause, is_whole_stack: true })
            }
            // What ran with no deployment is taken to go on in those that it is given.
            Some(stack) if old.name().is_none() || now.of(stack).iter().any(|it| it.name() == old.name()) => {
                None
            }
            Some(_) => {
                let cause = ProjectPath::root().child(SETTINGS_FILE);
                Some(MissingDeployment { old, cause, is_whole_stack: false })
            }
        }
    });
    let removed: Vec<_> = removed.collect();
    if removed.is_empty() {
        return Vec::new();
    }
    let rendering;
    let files = match files {
        Some(files) => files,
        None => {
            rendering = RenderedProject::new(now.project);
            &rendering
        }
    };
    let existing = existing(before.project, now, files, paths);
    let existing = ExistingIndex::new(&existing, files);
    let reader = StackReader::new(before.project.listed_files());
    let removal = |MissingDeployment { old, cause, is_whole_stack }: MissingDeployment| {
        let module = reader.module(&old.stack.dir);
        let state_location = StateLocation::new(&reader, &module, &before.project.config, &old.invocation);
        let check = RemovalCheck {
            before: before.project.listed_files(),
            now: files,
            existing: &existing,
            deployment: old.name(),
            module: &module,

            is_unreadable: reader.may_hide_a_backend(&module),
            state_location,
        };
        let kind = match check.kind(is_whole_stack, &|dir| coexisted(old.stack, dir)) {
            moved @ RemovalKind::Moved { .. } => moved,
            _ if cause.name() == SKIP_FILE => {
                RemovalKind::Unclear(format!("it is only parked behind {cause}"))
            }
            _ if let Some(file) = unfollowed_stack_file(old.stack, now.project) => {
                RemovalKind::Unclear(format!("{file} is still there, and is only no longer followed"))
            }
            kind => kind,
        };
        Removal { deployment: old.id, cause, is_whole_stack, kind }
    };
    let mut removals: Vec<Removal> = removed.into_par_iter().map(removal).collect();
    doubt_shared_successors(&mut removals);
    removals
}

/// Makes the uncertain moves unclear whose successor is also that of another removal.
///
/// A stack has one state. If it seems to have taken over several, all but one would be left with nothing to manage
/// them.
fn doubt_shared_successors(removals: &mut [Removal]) {
    let mut claims: FxHashMap<String, usize> = FxHashMap::default();
    for removal in removals.iter() {
        if let RemovalKind::Moved { successor, .. } = &removal.kind {
            *claims.entry(successor.clone()).or_default() += 1;
        }
    }
    for removal in removals {
        if let RemovalKind::Moved { successor, is_certain: false } = &removal.kind
            && claims[successor] > 1
        {
            removal.kind = RemovalKind::Unclear(format!(
                "it is one of several that may have been moved to {successor}\n\
                 a line `{MOVED_FROM}DIRECTORY` in that stack's {MOVE_MARKER} says which"
            ));
        }
    }
}

/// The changed path that removes `stack`, or `None` if there is none, as when a sparse checkout leaves the stack out.
fn cause(stack: &Stack, before: &Project, now: &Project, paths: &ChangedPaths) -> Option<ProjectPath> {
    if let Some(unit) = &stack.generated {
        let read = unit
            .reads
            .iter()
            .flat_map(|read| paths.get(read.path.as_str()).into_iter().chain(paths.below(&read.path)));
        let settings = ProjectPath::root().child(SETTINGS_FILE);
        let mut deciding = unit.stack_files.iter().chain(read).chain([&settings]);
        let edited = deciding.find(|path| paths.get(path.as_str()).is_some()).cloned();
        return cause(before.stack_at(unit.generated_by.as_str())?, before, now, paths).or(edited);
    }
    let skip_files =
        std::iter::successors(Some(stack.dir.clone()), ProjectPath::parent).map(|dir| dir.child(SKIP_FILE));
    let parked =
        skip_files.filter(|path| now.files().kind(path).is_ok() && now.files().kind(&stack.dir).is_ok());
    // A submodule changes as one path.
    let dirs_above = std::iter::successors(Some(stack.dir.clone()), ProjectPath::parent);
    parked.chain([stack.span.file()]).chain(dirs_above).find(|path| paths.get(path.as_str()).is_some())
}

/// The stack file that generated `removed`, if it still does but its units are no stacks any more.
fn unfollowed_stack_file(removed: &Stack, now: &Project) -> Option<ProjectPath> {
    let dir = &removed.generated.as_ref()?.generated_by;
    let file = dir.child(TERRAGRUNT_STACK_FILE);
    (now.files().kind(&file).is_ok() && !now.stack_files.generating.contains(dir)).then_some(file)
}

/// Whether `name` is that of a Terraform file, or of a Terragrunt unit's configuration.
fn is_code(name: &str) -> bool {
    is_terraform_file(name) || UNIT_FILES.contains(&name)
}

/// All deployments, and the other directories whose Terraform code is new, or was a stack's.
fn existing(before: &Project, now: &Deployments, files: &dyn Files, paths: &ChangedPaths) -> Vec<Existing> {
    let reader = StackReader::new(files);
    let config = &now.project.config;
    let no_invocation = Invocation::default();
    let had_code = |dir: &ProjectPath| {
        before.files().list(dir).is_ok_and(|all| all.iter().any(|entry| is_code(&entry.name)))
    };
    let predecessors = super::predecessors(now.project, before);
    let describe = |name: String, dir: &ProjectPath, invocation: &Invocation, is_stack: bool| {
        let module = reader.module(dir);
        let is_new = match now.project.stack_at(dir.as_str()).filter(|_| is_stack) {
            Some(stack) => predecessors[stack.index].is_none(),
            None => !had_code(dir),
        };

        let state_location = StateLocation::new(&reader, &module, config, invocation);
        let is_unreadable =
            is_stack && state_location.backend.is_none() && reader.may_hide_a_backend(&module);
        Existing {
            name,
            deployment: None,
            state_location,
            is_stack,
            is_unreadable,
            addresses: is_new.then(|| DeclaredAddresses::of(&module)),
            module,
        }
    };
    let edited = paths.iter().filter(|path| is_code(path.name())).filter_map(ProjectPath::parent);
    let dirs: FxHashSet<_> = edited.chain(before.written_stacks().map(|stack| stack.dir.clone())).collect();
    let mut others: Vec<_> = dirs
        .into_iter()
        .filter(|dir| now.project.stack_at(dir.as_str()).is_none() && reader.module(dir).is_runnable())
        .collect();
    others.sort_unstable();
    let stacks = now.par_iter().map(|it| Existing {
        deployment: it.name().map(str::to_owned),
        ..describe(it.to_string(), &it.stack.dir, &it.invocation, true)
    });
    stacks.chain(others.par_iter().map(|dir| describe(dir.to_string(), dir, &no_invocation, false))).collect()
}

/// All that exists, indexed by each kind of evidence that may tie it to a removed stack. Each list is in the order of
/// `all`.
#[derive(Default)]
struct ExistingIndex<'a> {
    all: &'a [Existing],
    /// The positions in `all`, by the names that their states may have.
    by_state_name: TextIndex,
    /// The first stack whose backend cannot be read, and which so might have any state.
    first_unreadable: Option<&'a Existing>,
    /// For each lineage, the first new directory whose local state has it.
    by_lineage: FxHashMap<String, &'a Existing>,
    /// For each directory, the new ones whose marker says that they were moved from there.
    by_origin: FxHashMap<ProjectPath, Vec<&'a Existing>>,
    /// For each resource or module call, the positions of the new directories that declare it.
    by_address: FxHashMap<&'a str, Vec<usize>>,
}

impl<'a> ExistingIndex<'a> {
    fn new(all: &'a [Existing], files: &dyn Files) -> Self {
        let mut index =
            Self { all, first_unreadable: all.iter().find(|it| it.is_unreadable), ..Self::default() };
        for (position, existing) in all.iter().enumerate() {
            for name in existing.state_location.state_names() {
                index.by_state_name.add(&name, position);
            }
            let Some(addresses) = &existing.addresses else { continue };
            if let Some(lineage) =
                existing.state_location.state().local_file().and_then(|file| state_lineage(files, &file))
            {
                index.by_lineage.entry(lineage).or_insert(existing);
            }
            for origin in moved_from(files, &existing.module.dir) {
                index.by_origin.entry(origin).or_default().push(existing);
            }
            for address in addresses.iter() {
                index.by_address.entry(address).or_default().push(position);
            }
        }
        index
    }

    /// All whose state may overlap with that at `state_location`, and maybe some more.
    fn near(&self, state_location: &StateLocation) -> Vec<&'a Existing> {
        let names = state_location.state_names();
        self.at(names.iter().flat_map(|name| self.by_state_name.candidates(name)).collect())
    }

    /// The new ones that have an address in common with `addresses`.
    fn sharing_an_address_with(&self, addresses: &DeclaredAddresses) -> Vec<&'a Existing> {
        self.at(addresses.iter().filter_map(|it| self.by_address.get(it)).flatten().copied().collect())
    }

    /// The members at `positions`, each once and in order.
    fn at(&self, mut positions: Vec<usize>) -> Vec<&'a Existing> {
        positions.sort_unstable();
        positions.dedup();
        positions.into_iter().map(|position| &self.all[position]).collect()
    }
}

/// One removed deployment, with all that is needed to decide its [`RemovalKind`].
struct RemovalCheck<'a> {
    before: &'a dyn Files,
    now: &'a dyn Files,
    existing: &'a ExistingIndex<'a>,
    /// The name of the removed deployment.
    deployment: Option<&'a str>,
    /// The removed root module, as it was.
    module: &'a Module,

    /// Whether the removed module may have had a backend in code that cannot be read.
    is_unreadable: bool,
    state_location: StateLocation,
}

impl<'a> RemovalCheck<'a> {
    /// Decides by the first of these that holds: a stack certainly has the same state; a new directory seems to be the
    /// successor; something may have the same state; a backend cannot be read. If none holds, the deployment is gone.
    fn kind(&self, is_whole_stack: bool, coexisted_with: &dyn Fn(&ProjectPath) -> bool) -> RemovalKind {
        let overlaps = self.existing.near(&self.state_location).into_iter().map(|existing| {
            (self.state_location.overlap(&existing.state_location), existing.is_stack, existing)
        });
        let nearest = overlaps.rev().max_by_key(|&(overlap, is_stack, _)| (overlap, is_stack));
        if let Some((Overlap::Certain, true, existing)) = nearest {
            return RemovalKind::Moved { successor: existing.name.clone(), is_certain: true };
        }
        if is_whole_stack && let Some(kind) = self.successor(coexisted_with) {
            return kind;
        }
        let unreadable = || self.existing.first_unreadable.map(|it| &it.module.dir);
        RemovalKind::Unclear(match nearest {
            Some((Overlap::Certain, _, existing)) => {
                format!("{} is no stack, but still has code for its state", existing.name)
            }
            Some((Overlap::Possible, _, existing)) => {
                format!(
                    "{} may have the same state\nremoved: {}\npresent: {}",
                    existing.name, self.state_location, existing.state_location
                )
            }
            _ if let Some(dir) = self.is_unreadable.then_some(&self.module.dir).or_else(unreadable) => {
                format!("the backend of {dir} cannot be read")
            }
            _ => return RemovalKind::Gone,
        })
    }

    /// The move to a new directory that may have taken over this stack's resources, or `None` if there is no sign of
    /// one.
    ///
    /// When a state is migrated, a copy stays behind, through which the resources could still be destroyed. The signs
    /// are, from the strongest: the same lineage in a local state, a marker that names this stack, and the same
    /// resources in the code. The last counts as a move only if the local state has left too, or a marker approves it.
    fn successor(&self, coexisted_with: &dyn Fn(&ProjectPath) -> bool) -> Option<RemovalKind> {
        let addresses = DeclaredAddresses::of(self.module);
        let dir = &self.module.dir;
        let file = self.state_location.state().local_file().filter(|file| file.is_within(dir));
        let own_lineage = file
            .as_ref()
            .and_then(|file| state_lineage(self.now, file).or_else(|| state_lineage(self.before, file)));
        if let Some(existing) = own_lineage.as_ref().and_then(|lineage| self.existing.by_lineage.get(lineage))
        {
            return Some(RemovalKind::Moved { successor: existing.name.clone(), is_certain: true });
        }
        let has_marker =
            |existing: &Existing| is_approved_move(self.before, dir, self.now, &existing.module.dir);
        let origins = |existing: &Existing| moved_from(self.now, &existing.module.dir);
        let has_same_deployment = |existing: &Existing| existing.deployment.as_deref() == self.deployment;
        let named = self.existing.by_origin.get(dir).into_iter().flatten().filter(|it| has_marker(it));
        if let Some(existing) = named.rev().max_by_key(|existing| has_same_deployment(existing)) {
            return Some(RemovalKind::Moved { successor: existing.name.clone(), is_certain: true });
        }

        let ranked = |existing: &'a Existing| {
            let likeness = addresses.likeness(existing.addresses.as_ref()?)?;
            let has_same_name = existing.module.dir.name() == dir.name();
            Some(((likeness, has_same_name, has_same_deployment(existing)), existing))
        };
        let mut alike: Vec<_> =
            self.existing.sharing_an_address_with(&addresses).into_iter().filter_map(ranked).collect();
        alike.sort_by_key(|(rank, _)| std::cmp::Reverse(*rank));
        let (_, successor) = alike.into_iter().find(|(_, existing)| !coexisted_with(&existing.module.dir))?;
        let took_its_state = file.is_some() && own_lineage.is_none();
        // A marker that names another origin approves the move of another stack.
        let is_approved = has_marker(successor) && origins(successor).is_empty();
        Some(match took_its_state || is_approved {
            true => RemovalKind::Moved { successor: successor.name.clone(), is_certain: false },
            false => RemovalKind::Unclear(format!(
                "it may have been moved to {}, which is new and declares the same resources",
                successor.name
            )),
        })
    }
}

/// Terraform's lineage of the local `state`, or its path if it names none, or `None` if there is no such file.
fn state_lineage(files: &dyn Files, state: &ProjectPath) -> Option<String> {
    const MAX_STATE_BYTES: usize = 1 << 30;
    let content = files.read(state, MAX_STATE_BYTES).ok()?;
    Some(lineage_of(&content).unwrap_or_else(|| state.to_string()))
}
