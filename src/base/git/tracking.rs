//! Whether git keeps a file, or ignores it.

use std::io::{Seek, Write};
use std::path::Path;

use super::repository::{project_path, records};
use super::{command, output};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::path::ProjectPath;

/// Whether `HEAD` has the file just as it is now, so that deleting it loses nothing.
pub(crate) fn is_committed(root: &Path, path: &ProjectPath) -> bool {
    let succeeds = |arguments: &[&str]| {
        output(command(root).arg("--literal-pathspecs").args(arguments).arg("--").arg(format!(".{path}")))
            .is_ok()
    };
    succeeds(&["ls-files", "--error-unmatch"]) && succeeds(&["diff", "--quiet", "HEAD"])
}

/// The files at or below `dir` that git ignores. Outside a repository there are none.
pub(crate) fn ignored_below(root: &Path, dir: &ProjectPath) -> Result<Vec<ProjectPath>> {
    if root.join(".git").symlink_metadata().is_err() {
        return Ok(Vec::new());
    }
    let list = ["--literal-pathspecs", "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--"];
    Ok(records(&output(command(root).args(list).arg(format!(".{dir}")))?).map(project_path).collect())
}

/// The files that git ignores below `from`, and would not ignore below `to`. They have their new paths.
pub(crate) fn exposed_by_move(root: &Path, from: &ProjectPath, to: &ProjectPath) -> Result<Vec<ProjectPath>> {
    let mut destinations = Vec::new();
    for rule in matching_rules(root, &ignored_below(root, from)?)? {
        // A `.gitignore` inside the directory comes along.
        if !rule.source.is_some_and(|file| file.is_within(from)) {
            destinations.extend(rule.path.below(from).map(|rest| to.resolve_clamped(rest)));
        }
    }
    let rules = matching_rules(root, &destinations)?;
    Ok(rules.into_iter().filter(|rule| rule.source.is_none()).map(|rule| rule.path).collect())
}

/// What git's rules say of one path.
struct Verdict {
    path: ProjectPath,
    /// The file with the rule that ignores it, if one does.
    source: Option<ProjectPath>,
}

/// The paths need not exist.
fn matching_rules(root: &Path, paths: &[ProjectPath]) -> Result<Vec<Verdict>> {
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let ask = || {
        let mut names = tempfile::tempfile()?;
        names.write_all(paths.iter().map(|path| format!(".{path}\0")).collect::<String>().as_bytes())?;
        names.rewind()?;
        command(root)
            .args(["check-ignore", "-z", "--stdin", "--verbose", "--non-matching"])
            .stdin(names)
            .output()
    };
    let answer = ask().map_err(|cause| Diagnostic::io("run", "`git check-ignore`", &cause))?;
    // It exits with 1 if nothing is ignored.
    if !matches!(answer.status.code(), Some(0 | 1)) {
        let cause = String::from_utf8_lossy(&answer.stderr);
        return Err(Diagnostic::error(format!("`git check-ignore` failed: {}", cause.trim())));
    }
    let fields: Vec<_> = answer.stdout.split(|&byte| byte == 0).collect();
    let verdict = |[source, _line, pattern, path]: &[&[u8]; 4]| {
        let is_ignored = !pattern.is_empty() && !pattern.starts_with(b"!");
        Verdict { path: project_path(path), source: is_ignored.then(|| project_path(source)) }
    };
    Ok(fields.as_chunks().0.iter().map(verdict).collect())
}

/// The rules by which git ignores files. Outside a repository there are none.
pub(crate) struct Ignored(Option<git2::Repository>);

impl Ignored {
    pub fn new(root: &Path) -> Self {
        Self(git2::Repository::open(root).ok())
    }

    /// Whether git would ignore the code of a module in `dir`, which is then downloaded or built.
    pub fn has_module(&self, dir: &ProjectPath) -> bool {
        self.contains(&dir.child("main.tf"))
    }

    /// Whether `path` or a directory above it is ignored, and git tracks nothing there all the same.
    pub fn contains(&self, path: &ProjectPath) -> bool {
        let Some(repository) = &self.0 else { return false };
        let is_tracked =
            || repository.index().is_ok_and(|index| index.get_path(Path::new(path.relative()), 0).is_some());
        !path.is_root() && repository.is_path_ignored(path.relative()).unwrap_or(false) && !is_tracked()
    }
}
