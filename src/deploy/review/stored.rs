//! Reads and writes a review, which is one JSON file for each shard, with no sensitive value in it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::format_one::OldShardFile;
use super::{ChangeHasher, StackPlan, Status};
use crate::analysis::changes::REVIEW_STEM;
use crate::analysis::select::Shard;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::files::{versioned_json, write_file};
use crate::base::git::Commit;
use crate::base::hash::sha256_hex;

const FORMAT: u32 = 2;

/// One shard of a review, as one run of `plan` writes it.
#[derive(Serialize, Deserialize)]
pub(crate) struct ShardFile {
    pub(super) format: u32,
    /// A random id, which tells this run from any other.
    pub(super) id: String,
    pub shard: Shard,
    /// A hash that is equal for the shards of one selection with the same inputs.
    pub selection: String,
    pub commit: Commit,
    /// The files that differed from that commit.
    pub uncommitted: Vec<String>,

    /// Whether the shard was planned in pods, where a stack with no backend has another state than here.
    pub is_remote: bool,
    /// The arguments that each `terraform plan` was given.
    pub arguments: Vec<String>,
    /// Whether the plans leave changes out, so that a stack stays pending after it is applied.
    pub is_partial: bool,
    /// Makes the hashes of this file's stacks.
    #[serde(rename = "sealer")]
    pub hasher: ChangeHasher,
    pub stacks: Vec<StackPlan>,
    /// The entries of the record whose state another stack has now.
    pub moved: Vec<String>,
}

impl ShardFile {
    pub fn new(shard: Shard, selection: String, commit: Commit) -> Self {
        Self {
            format: FORMAT,
            id: uuid::Uuid::new_v4().to_string(),
            shard,
            selection,
            commit,
            uncommitted: Vec::new(),
            is_remote: false,
            arguments: Vec::new(),
            is_partial: false,
            hasher: ChangeHasher::default(),
            stacks: Vec::new(),
            moved: Vec::new(),
        }
    }

    /// Reads a file of this format or of an older one.
    fn read(file: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let bytes = std::fs::read(file).map_err(|cause| Diagnostic::io("read", file.display(), &cause))?;
        let name = file.to_string_lossy();
        match versioned_json::<Header>(&bytes, FORMAT, &name, "a review")?.format {
            FORMAT => versioned_json(&bytes, FORMAT, &name, "a review"),
            _ => versioned_json(&bytes, FORMAT, &name, "a review").map(OldShardFile::migrate),
        }
    }

    /// Makes `dir`, and clears it of all that this shard will outdate: a plan that is stopped must leave no older one.
    pub fn prepare(dir: &Path, shard: Shard) -> Result<()> {
        std::fs::create_dir_all(dir).map_err(|cause| Diagnostic::io("create", dir.display(), &cause))?;
        let is_sibling = |file: &PathBuf| {
            *file != path(dir, shard)
                && file.to_string_lossy().ends_with(&format!("-of-{}.json", shard.count))
        };
        for file in shard_files_in(dir)?.into_iter().filter(|file| !is_sibling(file)) {
            std::fs::remove_file(&file).map_err(|cause| Diagnostic::io("remove", file.display(), &cause))?;
        }
        Ok(())
    }

    /// Writes the shard's file into `dir`.
    pub fn write(&self, dir: &Path) -> Result<()> {
        let file = path(dir, self.shard);
        let json = serde_json::to_vec_pretty(self).map_err(|cause| Diagnostic::error(cause.to_string()))?;
        write_file(&file, &json).map_err(|cause| Diagnostic::io("write", file.display(), &cause))
    }
}

/// The path of a shard's file in `dir`.
fn path(dir: &Path, Shard { number, count }: Shard) -> PathBuf {
    dir.join(format!("{REVIEW_STEM}-{number}-of-{count}.json"))
}

/// The paths of all that is in `dir`.
fn entries(dir: &Path) -> Result<Vec<PathBuf>> {
    let listed = std::fs::read_dir(dir).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    listed.map_err(|cause| Diagnostic::io("read", dir.display(), &cause))
}

fn shard_files_in(dir: &Path) -> Result<Vec<PathBuf>> {
    let is_shard_file = |name: &str| name.starts_with(REVIEW_STEM) && name.ends_with(".json");
    Ok(entries(dir)?
        .into_iter()
        .filter(|path| path.file_name().is_some_and(|name| is_shard_file(&name.to_string_lossy())))
        .collect())
}

/// A review, made of all the shards that could be found.
pub(crate) struct Review {
    /// All shards merged, with their stacks in order.
    pub merged: ShardFile,
    /// An id that is the same for the same shards, and for no others.
    pub id: String,
    pub missing_shards: Vec<usize>,
    /// The hasher of each shard, by the shard's number.
    hashers: BTreeMap<usize, ChangeHasher>,
}

impl Review {
    /// Reads and merges the shards in `dirs`. Each of those holds shard files, or directories that do.
    pub fn read(dirs: &[PathBuf]) -> Result<Self> {
        let mut shard_files = Vec::new();
        for dir in dirs {
            let mut files = shard_files_in(dir)?;
            if files.is_empty() {
                for inner in entries(dir)?.into_iter().filter(|path| path.is_dir()) {
                    files.extend(shard_files_in(&inner)?);
                }
            }
            if files.is_empty() {
                return Err(Diagnostic::error(format!("{} holds no review", dir.display()))
                    .hint("`terrace plan --out DIR` writes one"));
            }
            for file in files {
                shard_files.push(ShardFile::read(&file)?);
            }
        }
        Self::of(shard_files)
    }

    /// The review of one shard alone, which does not count the others as missing.
    pub fn of_own(shard_file: ShardFile) -> Result<Self> {
        Ok(Self { missing_shards: Vec::new(), ..Self::of(vec![shard_file])? })
    }

    /// Merges shards, and fails unless they are of one review. A shard that is given twice counts once.
    pub fn of(mut shard_files: Vec<ShardFile>) -> Result<Self> {
        const MOST_SHARDS: usize = 10_000;
        shard_files.sort_by_key(|shard_file| shard_file.shard.number);
        shard_files.dedup_by(|a, b| a.id == b.id);
        for [one, other] in shard_files.array_windows() {
            if one.selection != other.selection || one.shard.count != other.shard.count {
                let error = Diagnostic::error(
                    "these are not the shards of one review: their stacks, inputs or arguments differ",
                );
                return Err(error.hint("plan each shard from the same commit, with the same flags"));
            }
            if one.shard == other.shard {
                return Err(Diagnostic::error(format!(
                    "there are two plans of shard {}/{}",
                    one.shard.number, one.shard.count
                )));
            }
        }
        let id = sha256_hex(shard_files.iter().map(|shard_file| &*shard_file.id).collect::<String>())[..16]
            .to_owned();
        let numbers: Vec<_> = shard_files.iter().map(|shard_file| shard_file.shard.number).collect();
        let mut hashers = BTreeMap::new();
        for shard_file in &mut shard_files {
            hashers.insert(shard_file.shard.number, shard_file.hasher.clone());
            for stack in &mut shard_file.stacks {
                stack.shard_number = shard_file.shard.number;
            }
        }
        let merged = shard_files.into_iter().reduce(|mut merged, shard_file| {
            merged.stacks.extend(shard_file.stacks);
            merged.moved.extend(shard_file.moved);
            merged.uncommitted.extend(shard_file.uncommitted);
            merged.format = merged.format.min(shard_file.format);
            merged
        });
        let mut merged = merged.ok_or_else(|| Diagnostic::error("there is no review"))?;
        merged.stacks.sort_by_key(|stack| stack.position);
        super::imports::fail_destroyers_of_imports(&mut merged.stacks);
        merged.uncommitted.sort();
        merged.uncommitted.dedup();
        let missing_shards = (1..=merged.shard.count.min(MOST_SHARDS))
            .filter(|number| numbers.binary_search(number).is_err())
            .collect();
        Ok(Self { merged, id, missing_shards, hashers })
    }

    /// Whether an earlier release wrote the review. Such a review can be shown, but has no hashes that `apply` can
    /// check.
    pub fn is_of_older_format(&self) -> bool {
        self.merged.format < FORMAT
    }

    /// The hasher of the shard that has `stack`.
    pub fn hasher_of(&self, stack: &StackPlan) -> &ChangeHasher {
        self.hashers.get(&stack.shard_number).unwrap_or(&self.merged.hasher)
    }

    pub fn stacks(&self) -> &[StackPlan] {
        &self.merged.stacks
    }

    /// The number of stacks that have `status`.
    pub fn count(&self, status: Status) -> usize {
        self.stacks().iter().filter(|stack| stack.status == status).count()
    }
}
