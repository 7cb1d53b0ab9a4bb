//! The stacks and deployments that a change removes, and whether their state is theirs alone to destroy.

use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{ChangedPaths, MOVE_MARKER, MOVED_FROM, Outline, Rendering, is_approved_move, moved_from};
use crate::deployments::{Deployment, DeploymentId, Deployments, Overlap, Placement};
use crate::files::Files;

use crate::path::ProjectPath;
use crate::project::{Project, SETTINGS_FILE, SKIP_FILE, Stack, TERRAGRUNT_STACK_FILE};
use crate::terraform::{Invocation, Module, UNIT_FILES, is_terraform_file};
use crate::terragrunt::Reader;
use crate::value::TextIndex;

pub(crate) struct Removal {
    /// Its index among the deployments of the earlier project.
    pub deployment: DeploymentId,
    /// The changed file that removes it.
    pub cause: ProjectPath,
    /// Otherwise the stack lives on in other deployments.
    pub is_whole_stack: bool,
    pub fate: Fate,
}

pub(crate) enum Fate {
    /// Nothing that is left can have its state.
    Gone,
    /// Its resources now belong to this stack or deployment, so it is no removal.
    /// It is not certain if only the likeness of their code says which stack that is.
    Moved { heir: String, is_certain: bool },

    /// Why destroying it might harm something that is meant to live.
    Unclear(String),
}

/// Something that may use a state now.
struct Living {
    name: String,
    deployment: Option<String>,
    module: Arc<Module>,
    placement: Placement,
    is_stack: bool,
    /// It seems to have no backend, but may have one.
    is_unreadable: bool,
    /// Set if it is new, and so may be what is removed under another name.
    outline: Option<Outline>,
}

/// `files` are those of `now` after `generate`, if the caller has them. `paths` are those that differ between the two projects. Where `before` is long ago, `lived_beside` tells of a
/// removed stack and a directory whether that one was applied while the stack was still there, and so is no heir.
pub(crate) fn removals(
    before: &Deployments,
    now: &Deployments,
    files: Option<&dyn Files>,
    paths: &ChangedPaths,
    lived_beside: &(dyn Fn(&Stack, &ProjectPath) -> bool + Sync),
) -> Vec<Removal> {
    let id = |stack: &Stack| stack.id().map(str::to_ascii_lowercase);
    let by_id: FxHashMap<_, _> =
        now.project.stacks().iter().filter_map(|stack| Some((id(stack)?, stack))).collect();
    let removed = before.iter().filter(|old| !before.project.only_generates(old.stack)).filter_map(|old| {
        let by_id = id(old.stack).and_then(|id| by_id.get(&id).copied());
        match by_id.or_else(|| now.project.stack_at(old.stack.dir.as_str())) {
            None if now.project.may_generate(&old.stack.dir) => None,
            None => Some((old, cause(old.stack, before.project, now.project, paths)?, true)),
            // What ran with no deployment is taken to go on in those that it is given.
            Some(stack) if old.name().is_none() || now.of(stack).iter().any(|it| it.name() == old.name()) => {
                None
            }
            Some(_) => Some((old, ProjectPath::root().child(SETTINGS_FILE), false)),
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
            rendering = Rendering::new(now.project);
            &rendering
        }
    };
    let living = living(before.project, now, files, paths);
    let living = LivingIndex::new(&living, files);
    let reader = Reader::new(before.project.listed_files());
    let removal = |(old, cause, is_whole_stack): (&Deployment, ProjectPath, bool)| {
        let module = reader.module(&old.stack.dir);
        let placement = Placement::new(&reader, &module, &before.project.config, &old.invocation);
        let judge = Judge {
            before: before.project.listed_files(),
            now: files,
            living: &living,
            deployment: old.name(),
            module: &module,

            is_unreadable: reader.may_hide_a_backend(&module),
            placement,
        };
        let fate = match judge.fate(is_whole_stack, &|dir| lived_beside(old.stack, dir)) {
            moved @ Fate::Moved { .. } => moved,
            _ if cause.name() == SKIP_FILE => Fate::Unclear(format!("it is only parked behind {cause}")),
            _ if let Some(file) = unfollowed_stack_file(old.stack, now.project) => {
                Fate::Unclear(format!("{file} is still there, and is only no longer followed"))
            }
            fate => fate,
        };
        Removal { deployment: old.id, cause, is_whole_stack, fate }
    };
    let mut removals: Vec<Removal> = removed.into_par_iter().map(removal).collect();
    doubt_shared_heirs(&mut removals);
    removals
}

/// A stack has one state. If it seems to have taken over several, all but one would be left with nothing to manage them.
fn doubt_shared_heirs(removals: &mut [Removal]) {
    let mut claims: FxHashMap<String, usize> = FxHashMap::default();
    for removal in removals.iter() {
        if let Fate::Moved { heir, .. } = &removal.fate {
            *claims.entry(heir.clone()).or_default() += 1;
        }
    }
    for removal in removals {
        if let Fate::Moved { heir, is_certain: false } = &removal.fate
            && claims[heir] > 1
        {
            removal.fate = Fate::Unclear(format!(
                "it is one of several that may have been moved to {heir}\n\
                 a line `{MOVED_FROM}DIRECTORY` in that stack's {MOVE_MARKER} says which"
            ));
        }
    }
}

/// A stack that a sparse checkout leaves out is gone too, but no change is the cause.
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
    let holders = std::iter::successors(Some(stack.dir.clone()), ProjectPath::parent);
    parked.chain([stack.span.file()]).chain(holders).find(|path| paths.get(path.as_str()).is_some())
}

/// The stack file that generated `removed`, if it still does but its units are no stacks any more.
fn unfollowed_stack_file(removed: &Stack, now: &Project) -> Option<ProjectPath> {
    let dir = &removed.generated.as_ref()?.generated_by;
    let file = dir.child(TERRAGRUNT_STACK_FILE);
    (now.files().kind(&file).is_ok() && !now.stack_files.generating.contains(dir)).then_some(file)
}

fn is_code(name: &str) -> bool {
    is_terraform_file(name) || UNIT_FILES.contains(&name)
}

/// All deployments, and the other directories whose Terraform code is new, or was a stack's.
fn living(before: &Project, now: &Deployments, files: &dyn Files, paths: &ChangedPaths) -> Vec<Living> {
    let (reader, config, none) = (Reader::new(files), &now.project.config, Invocation::default());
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

        let placement = Placement::new(&reader, &module, config, invocation);
        let is_unreadable = is_stack && placement.backend.is_none() && reader.may_hide_a_backend(&module);
        Living {
            name,
            deployment: None,
            placement,
            is_stack,
            is_unreadable,
            outline: is_new.then(|| Outline::of(&module)),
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
    let stacks = now.par_iter().map(|it| Living {
        deployment: it.name().map(str::to_owned),
        ..describe(it.to_string(), &it.stack.dir, &it.invocation, true)
    });
    stacks.chain(others.par_iter().map(|dir| describe(dir.to_string(), dir, &none, false))).collect()
}

/// All that lives, by each kind of evidence that ties it to a removed stack. Each list is in the order of `all`.
#[derive(Default)]
struct LivingIndex<'a> {
    all: &'a [Living],
    by_state_name: TextIndex,
    first_unreadable: Option<&'a Living>,
    /// The first new one whose local state has each lineage.
    by_lineage: FxHashMap<String, &'a Living>,
    /// The new ones whose marker says that they were moved from each directory.
    by_origin: FxHashMap<ProjectPath, Vec<&'a Living>>,
    /// The positions of the new ones that declare each resource or module.
    by_address: FxHashMap<&'a str, Vec<usize>>,
}

impl<'a> LivingIndex<'a> {
    fn new(all: &'a [Living], files: &dyn Files) -> Self {
        let mut index =
            Self { all, first_unreadable: all.iter().find(|it| it.is_unreadable), ..Self::default() };
        for (position, living) in all.iter().enumerate() {
            for name in living.placement.state_names() {
                index.by_state_name.add(&name, position);
            }
            let Some(outline) = &living.outline else { continue };
            if let Some(lineage) =
                living.placement.state().local_file().and_then(|file| lineage(files, &file))
            {
                index.by_lineage.entry(lineage).or_insert(living);
            }
            for origin in moved_from(files, &living.module.dir) {
                index.by_origin.entry(origin).or_default().push(living);
            }
            for address in outline.addresses() {
                index.by_address.entry(address).or_default().push(position);
            }
        }
        index
    }

    /// All whose state may overlap with that of `placement`, and maybe some more.
    fn near(&self, placement: &Placement) -> Vec<&'a Living> {
        let names = placement.state_names();
        self.at(names.iter().flat_map(|name| self.by_state_name.candidates(name)).collect())
    }

    /// The new ones that have an address in common with `outline`.
    fn sharing_an_address_with(&self, outline: &Outline) -> Vec<&'a Living> {
        self.at(outline.addresses().filter_map(|it| self.by_address.get(it)).flatten().copied().collect())
    }

    fn at(&self, mut positions: Vec<usize>) -> Vec<&'a Living> {
        positions.sort_unstable();
        positions.dedup();
        positions.into_iter().map(|position| &self.all[position]).collect()
    }
}

struct Judge<'a> {
    before: &'a dyn Files,
    now: &'a dyn Files,
    living: &'a LivingIndex<'a>,
    deployment: Option<&'a str>,
    module: &'a Module,

    is_unreadable: bool,
    placement: Placement,
}

impl<'a> Judge<'a> {
    fn fate(&self, is_whole_stack: bool, is_known: &dyn Fn(&ProjectPath) -> bool) -> Fate {
        let overlaps = self
            .living
            .near(&self.placement)
            .into_iter()
            .map(|living| (self.placement.overlap(&living.placement), living.is_stack, living));
        let nearest = overlaps.rev().max_by_key(|&(overlap, is_stack, _)| (overlap, is_stack));
        if let Some((Overlap::Certain, true, living)) = nearest {
            return Fate::Moved { heir: living.name.clone(), is_certain: true };
        }
        if let Some(fate) = is_whole_stack.then(|| self.heir(is_known)).flatten() {
            return fate;
        }
        let unreadable = || self.living.first_unreadable.map(|it| &it.module.dir);
        Fate::Unclear(match nearest {
            Some((Overlap::Certain, _, living)) => {
                format!("{} is no stack, but still has code for its state", living.name)
            }
            Some((Overlap::Possible, _, living)) => {
                format!(
                    "{} may have the same state\nremoved: {}\nliving:  {}",
                    living.name, self.placement, living.placement
                )
            }
            _ if let Some(dir) = self.is_unreadable.then_some(&self.module.dir).or_else(unreadable) => {
                format!("the backend of {dir} cannot be read")
            }
            _ => return Fate::Gone,
        })
    }

    /// When a state is migrated, a copy stays behind, through which the resources could still be destroyed.
    fn heir(&self, is_known: &dyn Fn(&ProjectPath) -> bool) -> Option<Fate> {
        let (outline, dir) = (Outline::of(self.module), &self.module.dir);
        let file = self.placement.state().local_file().filter(|file| file.is_within(dir));
        let own_lineage =
            file.as_ref().and_then(|file| lineage(self.now, file).or_else(|| lineage(self.before, file)));
        if let Some(living) = own_lineage.as_ref().and_then(|lineage| self.living.by_lineage.get(lineage)) {
            return Some(Fate::Moved { heir: living.name.clone(), is_certain: true });
        }
        let has_marker = |living: &Living| is_approved_move(self.before, dir, self.now, &living.module.dir);
        let origins = |living: &Living| moved_from(self.now, &living.module.dir);
        let is_namesake = |living: &Living| living.deployment.as_deref() == self.deployment;
        let named = self.living.by_origin.get(dir).into_iter().flatten().filter(|it| has_marker(it));
        if let Some(living) = named.rev().max_by_key(|living| is_namesake(living)) {
            return Some(Fate::Moved { heir: living.name.clone(), is_certain: true });
        }

        let ranked = |living: &'a Living| {
            let likeness = outline.likeness(living.outline.as_ref()?)?;
            let has_same_name = living.module.dir.name() == dir.name();
            Some(((likeness, has_same_name, is_namesake(living)), living))
        };
        let mut alike: Vec<_> =
            self.living.sharing_an_address_with(&outline).into_iter().filter_map(ranked).collect();
        alike.sort_by_key(|(rank, _)| std::cmp::Reverse(*rank));
        let (_, heir) = alike.into_iter().find(|(_, living)| !is_known(&living.module.dir))?;
        let took_its_state = file.is_some() && own_lineage.is_none();
        // A marker that names another origin approves the move of another stack.
        let is_approved = has_marker(heir) && origins(heir).is_empty();
        Some(match took_its_state || is_approved {
            true => Fate::Moved { heir: heir.name.clone(), is_certain: false },
            false => Fate::Unclear(format!(
                "it may have been moved to {}, which is new and declares the same resources",
                heir.name
            )),
        })
    }
}

/// What tells a state from all others, and is the same in its copies. `None` if there is no such file.
fn lineage(files: &dyn Files, state: &ProjectPath) -> Option<String> {
    const HEAD: usize = 4096;
    let start = files.read(state, HEAD).ok()?;
    let start = String::from_utf8_lossy(&start);
    let named = start.split_once("\"lineage\"").and_then(|(_, rest)| rest.split('"').nth(1));
    Some(named.map_or_else(|| state.to_string(), str::to_owned))
}
