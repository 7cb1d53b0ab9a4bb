//! Reads the bundle blocks of a project, evaluates its instances, and gives their stacks the metadata that they set.

use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::blocks::{ComponentBlock, InstanceBlock};
use super::definition::Definitions;
use super::instance::{MadeStack, PendingInstance};
use super::merge::{each_named, merge};
use super::schedule::Scheduler;
use super::{Bundles, Claim, Component, is_instance_file};
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::base::files::Memo;
use crate::codegen::project::schema::{BlockReader, CONFIG_FILE, repeated};
use crate::codegen::project::{ConfigFile, Directory, Project, Reference, Stack};
use crate::language::eval::{Evaluator, Order};
use crate::language::syntax::Block;
use crate::language::value::Value;

/// The bundle blocks of one directory.
struct BundleBlocks<'p> {
    directory: &'p Directory,
    definitions: Option<Arc<Definitions>>,
    instances: Vec<Arc<InstanceBlock>>,
    components: Vec<Arc<ComponentBlock>>,
    errors: Diagnostics,
}

impl Project {
    /// Fills `self.bundles`, and adds what instances say about existing stacks to those stacks.
    pub(in crate::codegen::project) fn add_bundles(&mut self, errors: &mut Diagnostics) {
        let has_blocks =
            |directory: &&Directory| directory.config_files().any(|file| !file.bundle_blocks.is_empty());
        let directories: Vec<_> = self.directories().iter().filter(has_blocks).collect();
        if directories.is_empty() {
            return;
        }
        let mut directory_blocks: Vec<_> = directories.into_par_iter().map(BundleBlocks::read).collect();
        errors.extend(
            directory_blocks
                .iter_mut()
                .flat_map(|directory_blocks| std::mem::take(&mut directory_blocks.errors)),
        );
        let mut bundles = Bundles::default();
        let terramate = Value::object(self.metadata());
        let mut evaluator = Evaluator::new(self.world(), self.root());
        evaluator.bind("terramate", terramate.clone());
        let mut warnings = Diagnostics::default();
        for BundleBlocks { directory, definitions, components, .. } in &directory_blocks {
            let path = &directory.path;
            for block in blocks_of(directory.config_files(), "environment") {
                if path.is_root() {
                    errors.keep(bundles.registry.environments.add(block.clone(), &mut evaluator));
                } else {
                    let warning = Diagnostic::warning("`environment` has effect only at the project's root");
                    warnings.push(warning.at(&block.kind_span));
                }
            }
            if let Some(definitions) = definitions {
                bundles.library.local.insert(path.clone(), definitions.clone());
            }
            if !components.is_empty() {
                let own = components.iter().map(|block| Component::new(block.clone(), None));
                bundles.components.insert(path.clone(), own.collect());
            }
        }
        // With a block missing, instances would fail for reasons that are not theirs.
        if errors.is_empty() {
            let pending_instances = self.pending_instances(&directory_blocks, &terramate);
            errors.extend(Scheduler::new(self, &terramate, pending_instances).run(&mut bundles));
        }
        warnings.extend(bundles.registry.instances.iter().flat_map(|instance| instance.ignored_values()));
        self.warnings.extend(warnings);
        bundles.claim_stacks();
        for stack in &mut self.stacks {
            bundles.add_metadata_to(stack);
        }
        self.bundles = bundles;
    }

    /// Each instance in each of its environments, with the globals of its directory.
    fn pending_instances(
        &self,
        directory_blocks: &[BundleBlocks],
        terramate: &Value,
    ) -> Vec<PendingInstance> {
        // An instance sees no stack, so all directories below the last one that defines globals have the same ones.
        let known = Memo::default();
        let globals_of = |directory| {
            let mut defining: Vec<_> =
                self.ancestors(directory).filter(|level| !level.globals.is_empty()).collect();
            known.get(defining.first().map(|nearest| nearest.index), || {
                defining.reverse();
                let levels: Vec<_> = defining.iter().map(|level| &level.globals[..]).collect();
                let mut evaluator = Evaluator::new(self.world(), self.root());
                evaluator.bind("terramate", terramate.clone());
                // Those that need a stack fail here, and are left out.
                _ = evaluator.define(&"global".into(), &levels, &Order::new(&levels));
                evaluator.variable("global").cloned().unwrap_or(Value::NULL)
            })
        };
        let with_instances =
            directory_blocks.par_iter().filter(|directory_blocks| !directory_blocks.instances.is_empty());
        let pending_instances =
            with_instances.flat_map_iter(|BundleBlocks { directory, instances, .. }| {
                let global = globals_of(directory);
                let variants =
                    instances.iter().flat_map(|block| (0..block.variants.len()).map(move |at| (block, at)));
                variants.map(move |(block, variant)| PendingInstance {
                    block: block.clone(),
                    variant,
                    dir: directory.path.clone(),
                    global: global.clone(),
                })
            });
        pending_instances.collect()
    }
}

/// The bundle blocks of one kind in `files`.
fn blocks_of<'a>(
    files: impl Iterator<Item = &'a ConfigFile>,
    kind: &'a str,
) -> impl Iterator<Item = &'a Block> {
    files.flat_map(|file| &file.bundle_blocks).filter(move |block| &*block.kind == kind)
}

/// Merges `blocks`, which are of one kind, and reads the result for each name.
fn read_all<'a, T>(
    blocks: impl Iterator<Item = &'a Block>,
    read: fn(BlockReader) -> Result<T, Diagnostics>,
    errors: &mut Diagnostics,
) -> Vec<T> {
    let group =
        merge(blocks, errors).pop().and_then(|block| errors.keep(BlockReader::at_top(block, &CONFIG_FILE)));
    group.and_then(|group| errors.keep(each_named(group, read))).unwrap_or_default()
}

impl<'p> BundleBlocks<'p> {
    /// Reads the definitions, instances and components of `directory`. Its `scaffold` blocks are only validated.
    fn read(directory: &'p Directory) -> Self {
        let mut errors = Diagnostics::default();
        let definitions = errors.keep(Definitions::of(directory)).flatten();
        let components =
            read_all(blocks_of(directory.config_files(), "component"), ComponentBlock::read, &mut errors);
        let (yaml, hcl): (Vec<_>, Vec<_>) =
            directory.config_files().partition(|file| is_instance_file(file.path.name()));
        let mut instances = read_all(blocks_of(hcl.into_iter(), "bundle"), InstanceBlock::read, &mut errors);
        for file in yaml {
            instances.extend(read_all(file.bundle_blocks.iter(), InstanceBlock::read, &mut errors));
        }
        let mut names = FxHashMap::default();
        for Reference { text, span } in instances.iter().map(|instance| &instance.name) {
            if let Some(first) = names.insert(text, span) {
                errors.push(repeated(&format!("the instance `{text}`"), span, first));
            }
        }
        for block in blocks_of(directory.config_files(), "scaffold") {
            if let Some(reader) = errors.keep(BlockReader::at_top(block.clone(), &CONFIG_FILE)) {
                errors.keep(reader.finish(Some(())));
            }
        }
        Self { directory, definitions, instances, components, errors }
    }
}

impl Bundles {
    /// Records each instance's claims on stacks, and puts its components in those that it makes. A stack's own
    /// component wins over one of the same name from a bundle.
    fn claim_stacks(&mut self) {
        for (index, instance) in self.registry.instances.iter().enumerate() {
            for made in &instance.stacks {
                let defined = &instance.definition.stacks[made.index];
                let span = defined.metadata.path.span.clone();
                let claim = Claim { instance: index, stack: made.index, span, is_wanted: made.is_wanted };
                self.claims.entry(made.dir.clone()).or_default().push(claim);
                if !made.is_wanted {
                    continue;
                }
                for block in &defined.components {
                    let present = self.components.entry(made.dir.clone()).or_default();
                    let mut own = present.iter().take_while(|component| component.instance.is_none());
                    if !own.any(|component| component.name().text == block.name.text) {
                        present.push(Component::new(block.clone(), Some(index)));
                    }
                }
            }
        }
    }

    /// Adds the metadata from bundles to `stack`. The stack's own name and description win, and lists are united.
    fn add_metadata_to(&self, stack: &mut Stack) {
        // A stack that is switched off keeps its tags and order until it is deleted.
        let is_made = self.maker(&stack.dir).is_some();
        let claims = self.claims(&stack.dir).iter().filter(|claim| claim.is_wanted || !is_made);
        let all: Vec<&MadeStack> = claims.map(|claim| self.made_by(claim)).collect();
        if all.is_empty() {
            return;
        }
        if !stack.has_own_name
            && let Some(named) = all.iter().find(|made| !made.name.is_empty())
        {
            stack.name = named.name.clone();
        }
        if stack.description.is_empty()
            && let Some(described) = all.iter().find(|made| !made.description.is_empty())
        {
            stack.description = described.description.clone();
        }
        stack.tags.extend(all.iter().flat_map(|made| &made.lists.tags).map(|tag| tag.text.clone()));
        stack.tags.sort();
        stack.tags.dedup();
        unite(&mut stack.after, all.iter().flat_map(|made| &made.lists.after));
        unite(&mut stack.before, all.iter().flat_map(|made| &made.lists.before));
        unite(&mut stack.wants, all.iter().flat_map(|made| &made.lists.wants));
        unite(&mut stack.wanted_by, all.iter().flat_map(|made| &made.lists.wanted_by));
        unite(&mut stack.watch, all.iter().flat_map(|made| &made.lists.watch));
    }
}

/// Adds `more` to `list`, which is then sorted and has no repeats.
fn unite<'a>(list: &mut Vec<Reference>, more: impl Iterator<Item = &'a Reference>) {
    list.extend(more.cloned());
    list.sort_by(|a, b| a.text.cmp(&b.text));
    list.dedup_by(|a, b| a.text == b.text);
}
