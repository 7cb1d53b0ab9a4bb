//! Tells whether git tracks a file or ignores it.
//!
//! [`is_ignored`] answers for one path, with no process. Only listing the ignored files and naming the rule that
//! matches need the `git` program, which git2 has no call for.

use std::path::Path;

use super::program::{command, failure, input_file, output, project_path, records};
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

/// The files that git ignores below `from`, and would not ignore after a move to `to`, by their new paths.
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

/// What git's ignore rules say of one path.
struct RuleMatch {
    path: ProjectPath,
    /// The file with the rule that ignores the path, if one does.
    source: Option<ProjectPath>,
}

/// Asks `git check-ignore` which rule ignores each of `paths`. The paths need not exist.
fn matching_rules(root: &Path, paths: &[ProjectPath]) -> Result<Vec<RuleMatch>> {
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let names: String = paths.iter().map(|path| format!(".{path}\0")).collect();
    let mut git = command(root);
    git.args(["check-ignore", "-z", "--stdin", "--verbose", "--non-matching"]);
    let answer = input_file(names.as_bytes())
        .and_then(|input| git.stdin(input).output())
        .map_err(|cause| Diagnostic::io("run", "`git check-ignore`", &cause))?;
    // It exits with 1 if nothing is ignored.
    if !matches!(answer.status.code(), Some(0 | 1)) {
        return Err(failure("check-ignore", &answer));
    }
    let fields: Vec<_> = answer.stdout.split(|&byte| byte == 0).collect();
    let rule_match = |[source, _line, pattern, path]: &[&[u8]; 4]| {
        let is_ignoring = !pattern.is_empty() && !pattern.starts_with(b"!");
        RuleMatch { path: project_path(path), source: is_ignoring.then(|| project_path(source)) }
    };
    Ok(fields.as_chunks().0.iter().map(rule_match).collect())
}

/// The rules by which git ignores a project's files. Outside a repository there are none.
pub(crate) struct Ignored(Option<git2::Repository>);

impl Ignored {
    pub fn new(root: &Path) -> Self {
        Self(git2::Repository::open(root).ok())
    }

    /// Whether git would ignore the code of a module in `dir`, which is then downloaded or built.
    pub fn has_module(&self, dir: &ProjectPath) -> bool {
        self.contains(&dir.child("main.tf"))
    }

    /// Whether git ignores `path`, which need not exist.
    pub fn contains(&self, path: &ProjectPath) -> bool {
        self.0.as_ref().is_some_and(|repository| is_ignored(repository, Path::new(path.relative())))
    }
}

/// Whether a rule ignores the path or a directory above it, and git tracks nothing there all the same.
///
/// The path is `relative` to the top of the working tree, which is itself never ignored.
pub(super) fn is_ignored(repository: &git2::Repository, relative: &Path) -> bool {
    let matches_a_rule =
        relative.file_name().is_some() && repository.is_path_ignored(relative).unwrap_or(false);
    matches_a_rule && !is_tracked(repository, relative)
}

/// Whether the index has the file at the `relative` path, or any file below it.
pub(super) fn is_tracked(repository: &git2::Repository, relative: &Path) -> bool {
    let Ok(index) = repository.index() else { return false };
    index.get_path(relative, 0).is_some() || index.find_prefix(relative.join("")).is_ok()
}
