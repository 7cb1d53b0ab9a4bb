//! Removes or renames the blocks of a layer that an earlier layer of the root module has too.

use std::collections::{BTreeMap, BTreeSet};

use super::config_file::{Block, ConfigFile};
use super::definition::FilePath;
use super::state::set_aside_name;

type Files<'a> = BTreeMap<&'a FilePath, ConfigFile>;

/// The blocks of the layers so far.
#[derive(Default)]
pub(super) struct EarlierBlocks {
    /// The trimmed lines of each block, by its identity.
    blocks: BTreeMap<String, Vec<String>>,
    /// The addresses of their locals, and the blocks that [they claim](super::definition::Definition::claims).
    claims: BTreeSet<String>,
}

impl EarlierBlocks {
    /// Leaves out the exact copies of blocks that create nothing, which layers written apart often share.
    pub fn drop_copies(&self, files: &mut Files) {
        let is_copy = |block: &Block| {
            matches!(&*block.kind, "provider" | "variable" | "data")
                && self.blocks.get(&block.identity()) == Some(&lines(block))
        };
        for file in files.values_mut() {
            file.remove_blocks(is_copy);
        }
    }

    /// Renames or removes the blocks of `layer` that a base has since taken over, well enough to destroy what they
    /// made. A resource keeps its configuration under the name that its state has been given, so that its provisioners
    /// run.
    pub fn resolve_clashes(&self, layer: &str, files: &mut Files) {
        // An override of a base's block must go on naming that block.
        let primaries = files.values().filter(|file| !file.is_override()).flat_map(|file| &file.blocks);
        let own: BTreeSet<_> = primaries.flat_map(|block| block.locals().chain([block.identity()])).collect();
        let taken = &own & &self.claims;
        for file in files.values_mut() {
            file.rename(|address| taken.contains(address), |name| set_aside_name(name, layer));
            file.remove_blocks(|block| self.blocks.contains_key(&block.identity()));
        }
    }

    /// Notes the blocks and claims of one more layer.
    pub fn add(&mut self, blocks: &[Block], claims: BTreeSet<String>) {
        let named = blocks.iter().filter(|block| !block.labels.is_empty());
        self.blocks.extend(named.map(|block| (block.identity(), lines(block))));
        self.claims.extend(claims.into_iter().chain(blocks.iter().flat_map(Block::locals)));
    }
}

/// The block's lines without their indentation, by which two copies are compared.
fn lines(block: &Block) -> Vec<String> {
    block.source_text().lines().map(|line| line.trim().to_owned()).collect()
}
