//! A review as it is kept: one JSON file for each shard, with no sensitive value in it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::format_one::OldPart;
use super::{Sealer, StackPlan, Status};
use crate::analysis::changes::{REVIEW_STEM, hash};
use crate::analysis::select::Shard;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::files::{versioned_json, write_file};
use crate::base::git::Commit;

const FORMAT: u32 = 2;

/// What one run of `plan` writes.
#[derive(Serialize, Deserialize)]
pub(crate) struct Part {
    pub(super) format: u32,
    /// Tells this run from any other.
    pub(super) id: String,
    pub shard: Shard,
    /// Equal for the shards of one selection with the same inputs.
    pub selection: String,
    pub commit: Commit,
    /// The files that differed from that commit.
    pub uncommitted: Vec<String>,

    /// It was planned in pods, where a stack with no backend has another state than here.
    pub is_remote: bool,
    /// For `plan`.
    pub arguments: Vec<String>,
    /// Such a plan leaves changes out, so applying it does not settle a stack.
    pub is_partial: bool,
    /// Makes the hashes of this file's stacks.
    pub sealer: Sealer,
    pub stacks: Vec<StackPlan>,
    /// The entries of the record whose state another stack has now.
    pub moved: Vec<String>,
}

impl Part {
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
            sealer: Sealer::default(),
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
            _ => versioned_json(&bytes, FORMAT, &name, "a review").map(OldPart::migrate),
        }
    }

    /// Makes `dir`, and clears it of all that this shard will outdate: a plan that is stopped must leave no older one.
    pub fn prepare(dir: &Path, shard: Shard) -> Result<()> {
        std::fs::create_dir_all(dir).map_err(|cause| Diagnostic::io("create", dir.display(), &cause))?;
        let is_sibling = |file: &PathBuf| {
            *file != path(dir, shard)
                && file.to_string_lossy().ends_with(&format!("-of-{}.json", shard.count))
        };
        for file in parts_in(dir)?.into_iter().filter(|file| !is_sibling(file)) {
            std::fs::remove_file(&file).map_err(|cause| Diagnostic::io("remove", file.display(), &cause))?;
        }
        Ok(())
    }

    pub fn write(&self, dir: &Path) -> Result<()> {
        let (file, json) = (
            path(dir, self.shard),
            serde_json::to_vec_pretty(self).map_err(|cause| Diagnostic::error(cause.to_string()))?,
        );
        write_file(&file, &json).map_err(|cause| Diagnostic::io("write", file.display(), &cause))
    }
}

fn path(dir: &Path, Shard { number, count }: Shard) -> PathBuf {
    dir.join(format!("{REVIEW_STEM}-{number}-of-{count}.json"))
}

fn entries(dir: &Path) -> Result<Vec<PathBuf>> {
    let listed = std::fs::read_dir(dir).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    listed.map_err(|cause| Diagnostic::io("read", dir.display(), &cause))
}

fn parts_in(dir: &Path) -> Result<Vec<PathBuf>> {
    let is_part = |name: &str| name.starts_with(REVIEW_STEM) && name.ends_with(".json");
    Ok(entries(dir)?
        .into_iter()
        .filter(|path| path.file_name().is_some_and(|name| is_part(&name.to_string_lossy())))
        .collect())
}

/// All the shards that could be found.
pub(crate) struct Review {
    /// All shards merged, with their stacks in order.
    pub whole: Part,
    /// The same for the same shards, and for no others.
    pub id: String,
    pub missing_shards: Vec<usize>,
    /// By the number of their shard.
    sealers: BTreeMap<usize, Sealer>,
}

impl Review {
    /// Each of `dirs` holds shards, or directories that do.
    pub fn read(dirs: &[PathBuf]) -> Result<Self> {
        let mut parts = Vec::new();
        for dir in dirs {
            let mut files = parts_in(dir)?;
            if files.is_empty() {
                for inner in entries(dir)?.into_iter().filter(|path| path.is_dir()) {
                    files.extend(parts_in(&inner)?);
                }
            }
            if files.is_empty() {
                return Err(Diagnostic::error(format!("{} holds no review", dir.display()))
                    .hint("`terrace plan --out DIR` writes one"));
            }
            for file in files {
                parts.push(Part::read(&file)?);
            }
        }
        Self::of(parts)
    }

    /// The review of one shard alone, which does not count the others as missing.
    pub fn of_own(part: Part) -> Result<Self> {
        Ok(Self { missing_shards: Vec::new(), ..Self::of(vec![part])? })
    }

    pub fn of(mut parts: Vec<Part>) -> Result<Self> {
        const MOST_SHARDS: usize = 10_000;
        parts.sort_by_key(|part| part.shard.number);
        parts.dedup_by(|a, b| a.id == b.id);
        for [one, other] in parts.array_windows() {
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
        let id = hash(parts.iter().map(|part| &*part.id).collect::<String>())[..16].to_owned();
        let numbers: Vec<_> = parts.iter().map(|part| part.shard.number).collect();
        let mut sealers = BTreeMap::new();
        for part in &mut parts {
            sealers.insert(part.shard.number, part.sealer.clone());
            for stack in &mut part.stacks {
                stack.shard_number = part.shard.number;
            }
        }
        let whole = parts.into_iter().reduce(|mut whole, part| {
            whole.stacks.extend(part.stacks);
            whole.moved.extend(part.moved);
            whole.uncommitted.extend(part.uncommitted);
            whole.format = whole.format.min(part.format);
            whole
        });
        let mut whole = whole.ok_or_else(|| Diagnostic::error("there is no review"))?;
        whole.stacks.sort_by_key(|stack| stack.place);
        super::imports::fail_destroyers_of_imports(&mut whole.stacks);
        whole.uncommitted.sort();
        whole.uncommitted.dedup();
        let missing_shards = (1..=whole.shard.count.min(MOST_SHARDS))
            .filter(|number| numbers.binary_search(number).is_err())
            .collect();
        Ok(Self { whole, id, missing_shards, sealers })
    }

    /// Whether an earlier release wrote it. It can be shown, but has no hashes that `apply` can check.
    pub fn is_of_older_format(&self) -> bool {
        self.whole.format < FORMAT
    }

    /// The sealer of the file that has `stack`.
    pub fn sealer_of(&self, stack: &StackPlan) -> &Sealer {
        self.sealers.get(&stack.shard_number).unwrap_or(&self.whole.sealer)
    }

    pub fn stacks(&self) -> &[StackPlan] {
        &self.whole.stacks
    }

    pub fn count(&self, status: Status) -> usize {
        self.stacks().iter().filter(|stack| stack.status == status).count()
    }
}
