//! Blocks that an earlier layer of the root module has too.

use std::collections::{BTreeMap, BTreeSet};

use super::definition::FilePath;
use super::outline::{Block, ConfigFile};
use super::state::aside;

type Files<'a> = BTreeMap<&'a FilePath, ConfigFile>;

/// The blocks of the layers so far.
#[derive(Default)]
pub(super) struct Seen {
    /// The trimmed lines of each block, by its identity.
    blocks: BTreeMap<String, Vec<String>>,
    /// See [`super::definition::Definition::claims`].
    claims: BTreeSet<String>,
}

impl Seen {
    /// Leaves out the exact copies of blocks that create nothing, which layers written apart often share.
    pub fn drop_copies(&self, files: &mut Files) {
        let is_copy = |block: &Block| {
            matches!(&*block.kind, "provider" | "variable" | "data")
                && self.blocks.get(&block.identity()) == Some(&lines(block))
        };
        files.values_mut().for_each(|file| file.remove_blocks(is_copy));
    }

    /// Makes files that a base has overtaken fit on it again, well enough to destroy what they made. A resource
    /// keeps its configuration under the name that its state has been given, so that its provisioners run.
    pub fn give_way(&self, layer: &str, files: &mut Files) {
        // An override of a base's block must go on naming that block.
        let primaries = files.values().filter(|file| !file.is_override()).flat_map(|file| &file.blocks);
        let own: BTreeSet<_> = primaries.flat_map(|block| block.locals().chain([block.identity()])).collect();
        let taken = &own & &self.claims;
        for file in files.values_mut() {
            file.rename(|address| taken.contains(address), |name| aside(name, layer));
            file.remove_blocks(|block| self.blocks.contains_key(&block.identity()));
        }
    }

    pub fn add(&mut self, blocks: &[Block], claims: BTreeSet<String>) {
        let named = blocks.iter().filter(|block| !block.labels.is_empty());
        self.blocks.extend(named.map(|block| (block.identity(), lines(block))));
        self.claims.extend(claims.into_iter().chain(blocks.iter().flat_map(Block::locals)));
    }
}

fn lines(block: &Block) -> Vec<String> {
    block.source_text().lines().map(|line| line.trim().to_owned()).collect()
}
