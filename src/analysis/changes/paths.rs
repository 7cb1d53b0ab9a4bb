//! Keeps a set of paths so that those in a directory, or those that a glob may match, are found quickly.

use std::ops::Range;
use std::sync::OnceLock;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::base::files::Glob;
use crate::base::path::ProjectPath;

/// A sorted set of paths. They are usually the changed ones, but digests and `watch` put all files in one.
pub(crate) struct ChangedPaths {
    sorted: Vec<ProjectPath>,
    set: FxHashSet<ProjectPath>,
    /// For any three bytes in a row, the indexes of the paths that hold them.
    by_trigram: OnceLock<FxHashMap<[u8; 3], Vec<usize>>>,
}

impl FromIterator<ProjectPath> for ChangedPaths {
    fn from_iter<I: IntoIterator<Item = ProjectPath>>(paths: I) -> Self {
        let set: FxHashSet<_> = paths.into_iter().collect();
        let mut sorted: Vec<_> = set.iter().cloned().collect();
        sorted.sort_unstable();
        Self { sorted, set, by_trigram: OnceLock::new() }
    }
}

impl ChangedPaths {
    pub fn is_empty(&self) -> bool {
        self.sorted.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &ProjectPath> {
        self.sorted.iter()
    }

    pub fn get(&self, path: &str) -> Option<&ProjectPath> {
        self.set.get(path)
    }

    /// The members that are `path` or a directory above it. A directory changes as one path if it is a submodule, or
    /// was a link.
    pub(super) fn at_or_above<'s>(&'s self, path: &'s ProjectPath) -> impl Iterator<Item = &'s ProjectPath> {
        path.ancestors().filter_map(|ancestor| self.get(ancestor))
    }

    /// The members below `dir`, at any depth.
    pub(super) fn below(&self, dir: &ProjectPath) -> &[ProjectPath] {
        &self.sorted[self.range_below(dir)]
    }

    /// The members below `dir` that `pattern` may match. The caller still has to try the pattern.
    ///
    /// Each stack may have a pattern of its own, so trying every path would cost stacks times paths. A match must hold
    /// each run of three bytes in the pattern's literal text, so only the paths with the rarest run are returned.
    pub(super) fn candidates(
        &self,
        dir: &ProjectPath,
        pattern: Option<&Glob>,
    ) -> impl Iterator<Item = &ProjectPath> {
        const FEW: usize = 64;
        let range = self.range_below(dir);
        let holders = |trigram: &[u8; 3]| {
            let all = self.by_trigram().get(trigram).map_or(&[][..], Vec::as_slice);
            let start = all.partition_point(|&index| index < range.start);
            let end = all.partition_point(|&index| index < range.end);
            &all[start..end]
        };
        let rarest = match pattern {
            Some(pattern) if range.len() > FEW => pattern
                .literals()
                .flat_map(|text| text.as_bytes().array_windows())
                .map(holders)
                .min_by_key(|few| few.len()),
            _ => None,
        };
        let listed = rarest.unwrap_or_default();
        let ranged = if rarest.is_some() { 0..0 } else { range };
        listed.iter().copied().chain(ranged).map(|index| &self.sorted[index])
    }

    /// The index of the paths by their runs of three bytes, which is built on first use.
    fn by_trigram(&self) -> &FxHashMap<[u8; 3], Vec<usize>> {
        self.by_trigram.get_or_init(|| {
            let mut by_trigram = FxHashMap::<_, Vec<_>>::default();
            for (index, path) in self.sorted.iter().enumerate() {
                for trigram in path.as_str().as_bytes().array_windows() {
                    let holders = by_trigram.entry(*trigram).or_default();
                    if holders.last() != Some(&index) {
                        holders.push(index);
                    }
                }
            }
            by_trigram
        })
    }

    /// The indexes in `sorted` of the members below `dir`.
    fn range_below(&self, dir: &ProjectPath) -> Range<usize> {
        // `/a-b` sorts between `/a` and `/a/b`, so the search starts at the slash.
        let prefix = if dir.is_root() { "/".to_owned() } else { [dir.as_str(), "/"].concat() };
        let start = self.sorted.partition_point(|path| path.as_str() < prefix.as_str());
        start..start + self.sorted[start..].partition_point(|path| path.as_str().starts_with(&prefix))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_candidates_for_a_pattern_hold_all_its_matches_and_little_else() {
        let name = |n: usize| format!("/{}/e{}/s{n}.yaml", ["top", "top-b"][n % 2], n % 7);
        let paths: ChangedPaths = (0..600).map(|n| ProjectPath::root().resolve_clamped(&name(n))).collect();
        let top = ProjectPath::root().child("top");
        let pieces = [
            "**/",
            "*/",
            "e2/",
            "s12",
            "s1",
            "*",
            "?",
            "4",
            "[]12]",
            "{s44,s46}",
            "\\s",
            ".yaml",
            "{.yaml,}",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        let mut matches = 0;
        for _ in 0..500 {
            let middle: String =
                (0..random.usize(1..4)).map(|_| pieces[random.usize(3..pieces.len())]).collect();
            let text = [pieces[random.usize(..3)], &middle, ["*", ".yaml"][random.usize(..2)]].concat();
            let Ok(glob) = Glob::new(&text) else { continue };
            let is_match = |path: &&ProjectPath| glob.is_match(path.below(&top).unwrap());
            let found: Vec<_> = paths.candidates(&top, Some(&glob)).filter(is_match).collect();
            assert_eq!(found, paths.below(&top).iter().filter(is_match).collect::<Vec<_>>(), "{text}");
            matches += usize::from(!found.is_empty());
        }
        assert!(matches > 30, "{matches}");
        assert_eq!(paths.candidates(&top, Glob::new("**/*124.{yaml,json}").ok().as_ref()).count(), 1);
    }
}
