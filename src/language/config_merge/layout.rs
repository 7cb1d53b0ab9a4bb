//! Reads a directory's path by a layout, which gives the directories to merge and the facts that their names hold.

use std::path::{Path, PathBuf};

use super::node::{MapKey, Node, NodeKind};
use crate::base::diagnostic::{Diagnostic, DiagnosticKind, Result};
use crate::base::path::clean;
use crate::language::value::limits;

/// The patterns for the files that are merged in each directory, unless others are given.
pub(crate) const DEFAULT_GLOBS: [&str; 2] = ["config.yaml", "*.config.yaml"];

/// The directories and file patterns that are merged for one directory, under a layout such as
/// `config/{{facts.environment}}/{{facts.region}}`.
pub(crate) struct Selection {
    directories: Vec<PathBuf>,
    globs: Vec<String>,
    /// The level of each directory below the root.
    levels: Vec<LayoutLevel>,
}

/// One `{{dotted.key}}` of a layout.
struct LayoutLevel {
    /// The fact that holds the name of the directory.
    key: String,
    /// Whether the directory may be missing, which `{{dotted.key?}}` says.
    is_optional: bool,
}

impl Selection {
    /// Reads the absolute path `dir` by `layout`. Fails if the layout is not valid, or the path does not match it.
    /// Empty `globs` mean the default ones.
    pub(crate) fn new(layout: &str, dir: &Path, globs: &[String]) -> Result<Selection> {
        let (root_name, levels) = parse_layout(layout)?;
        let dir = clean(dir);
        let mut directories: Vec<PathBuf> =
            dir.ancestors().take(levels.len() + 1).map(Path::to_owned).collect();
        directories.reverse();
        let is_root =
            |root: &Path| root_name.is_none_or(|name| root.file_name().is_some_and(|own| own == name));
        if directories.len() <= levels.len() || !is_root(&directories[0]) {
            let name = root_name.unwrap_or("/");
            let levels = levels.len();
            let problem = match dir.ancestors().position(is_root).filter(|_| root_name.is_some()) {
                Some(depth) => format!("its depth below `{name}` is {depth}, and the layout needs {levels}"),
                None => format!("it is not {levels} levels below a directory named `{name}`"),
            };
            return Err(Diagnostic::error(format!(
                "{} does not fit the layout `{layout}`: {problem}",
                dir.display()
            ))
            .with_kind(DiagnosticKind::LayoutMismatch));
        }
        let globs = match globs {
            [] => DEFAULT_GLOBS.map(str::to_owned).into(),
            _ => Self::file_names(globs),
        };
        Ok(Selection { directories, globs, levels })
    }

    /// The last segment of each glob, which is the only part that counts.
    pub(crate) fn file_names(globs: &[String]) -> Vec<String> {
        globs
            .iter()
            .filter_map(|glob| glob.trim_end_matches('/').rsplit('/').next())
            .map(str::to_owned)
            .collect()
    }

    /// Fails if `layout` is not valid.
    #[cfg(all(feature = "provider", unix))]
    pub(crate) fn check_layout(layout: &str) -> Result<()> {
        parse_layout(layout).map(drop)
    }

    /// The number of levels that `layout` has below its root, or 0 if it is not valid.
    pub(super) fn levels(layout: &str) -> usize {
        parse_layout(layout).map_or(0, |(_, levels)| levels.len())
    }

    /// The directories to merge, from the layout's root down to the selected one.
    pub(crate) fn directories(&self) -> &[PathBuf] {
        &self.directories
    }

    /// The patterns for the names of the files to merge in each directory.
    pub(crate) fn globs(&self) -> &[String] {
        &self.globs
    }

    pub(crate) fn root(&self) -> &Path {
        &self.directories[0]
    }

    /// The key of the level at `depth`, if its directory has to exist. The root has none.
    pub(super) fn required_key(&self, depth: usize) -> Option<&str> {
        let level = self.levels.get(depth.checked_sub(1)?)?;
        (!level.is_optional).then_some(&level.key)
    }

    /// The facts as a map: the name of each directory, under the dotted key of its level.
    pub(crate) fn facts(&self) -> Node {
        let mut facts = Vec::new();
        for (level, dir) in self.levels.iter().zip(&self.directories[1..]) {
            let steps: Vec<&str> = level.key.split('.').collect();
            facts.push((steps, dir.file_name().unwrap_or_default().to_string_lossy()));
        }
        nest(facts.iter().map(|(steps, name)| (steps.as_slice(), &**name)).collect())
    }
}

/// Builds nested maps from `facts`, each of which is the steps of a key and a value.
fn nest(mut facts: Vec<(&[&str], &str)>) -> Node {
    if let Some((_, name)) = facts.iter().find(|(steps, _)| steps.is_empty()) {
        return Node::new(NodeKind::text(name), None);
    }
    facts.sort_by_key(|(steps, _)| steps[0]);
    let entries = facts.chunk_by(|a, b| a.0[0] == b.0[0]).map(|group| {
        (MapKey::text(group[0].0[0]), nest(group.iter().map(|(steps, name)| (&steps[1..], *name)).collect()))
    });
    Node::new(NodeKind::map(entries.collect()), None)
}

/// The name of the root directory, if the layout starts with one, and the levels below it.
fn parse_layout(layout: &str) -> Result<(Option<&str>, Vec<LayoutLevel>)> {
    let invalid = |problem: String| {
        Diagnostic::error(format!("the layout `{layout}` is not valid: {problem}"))
            .hint("write one directory name and then a key for each level: `config/{{facts.environment}}/{{facts.region}}`")
    };
    let mut segments = layout.split('/').filter(|segment| !matches!(*segment, "" | ".")).peekable();
    if segments.peek().is_none() {
        return Err(invalid("it is empty".to_owned()));
    }
    let root_name = segments.next_if(|first| !first.contains("{{"));
    let mut levels: Vec<LayoutLevel> = Vec::new();
    for segment in segments {
        let key = segment.strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}")).map(str::trim);
        let is_optional = key.is_some_and(|key| key.ends_with('?'));
        let key = key.map(|key| key.strip_suffix('?').unwrap_or(key).trim_end());
        let key = key.filter(|key| !key.contains(['{', '}']) && !key.split('.').any(str::is_empty));
        let key = key.ok_or_else(|| invalid(format!("`{segment}` is not a key in double braces")))?;
        limits::check_depth(key.split('.').count()).map_err(|error| invalid(error.message))?;
        let contains = |outer: &str, inner: &str| {
            inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        let mut others = levels.iter().map(|level| &level.key);
        if let Some(other) = others.find(|other| contains(other, key) || contains(key, other)) {
            return Err(invalid(format!("`{key}` and `{other}` overlap")));
        }
        levels.push(LayoutLevel { key: key.to_owned(), is_optional });
    }
    Ok((root_name, levels))
}

/// Reads `config_globs` of an `external` query, where every value is a string: a JSON array, or a list with commas.
pub(crate) fn split_globs(text: &str) -> Vec<String> {
    serde_json::from_str(text).unwrap_or_else(|_| {
        text.split(',').map(str::trim).filter(|glob| !glob.is_empty()).map(str::to_owned).collect()
    })
}
