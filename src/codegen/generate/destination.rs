//! Turns a template's label into the path of its file, and refuses the paths that no template may write to.

use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::path::ProjectPath;
use crate::codegen::project::{Project, Stack};
use crate::language::syntax::Label;

/// The file that `label` names in `stack`.
pub(super) fn in_stack(project: &Project, stack: &Stack, label: &Label) -> Result<ProjectPath> {
    let text = &*label.text;
    if is_plain_name(text) {
        return Ok(stack.dir.child(text));
    }
    if text.starts_with('/') || text.starts_with("./") || text.split('/').any(|name| name == "..") {
        let error =
            refusal(label, "it must be a plain path inside the stack, without `..` or a leading `/` or `./`");
        return Err(
            error.hint("to write elsewhere in the project, use `generate_file` with `context = root`")
        );
    }
    let path = file_path(&stack.dir, label)?;
    check_directories(project, &path, &stack.dir, label)?;
    let subdirectories = path.below(&stack.dir).and_then(|below| below.rsplit_once('/'));
    if subdirectories.is_some_and(|(dirs, _)| dirs.split('/').any(|name| name.starts_with('.'))) {
        return Err(refusal(label, "it is in a hidden directory"));
    }
    Ok(path)
}

/// The file that the label of a `context = root` template names.
pub(super) fn in_project(project: &Project, label: &Label) -> Result<ProjectPath> {
    if !label.text.starts_with('/') {
        return Err(refusal(label, "with `context = root` it must start with `/`"));
    }
    let root = ProjectPath::root();
    let path = file_path(&root, label)?;
    if path.names().any(|name| name.eq_ignore_ascii_case(".git")) {
        return Err(refusal(label, "it belongs to git"));
    }
    check_directories(project, &path, &root, label)?;
    Ok(path)
}

/// Whether `label` is a bare file name, which is the usual case and cannot lead out of its stack.
pub(super) fn is_plain_name(label: &str) -> bool {
    !matches!(label, "" | "." | "..") && !label.bytes().any(|byte| matches!(byte, b'/' | b'\\' | b':' | 0))
}

/// The path that `label` names from `base`, which must be that of a file inside the project.
fn file_path(base: &ProjectPath, label: &Label) -> Result<ProjectPath> {
    let path = base.resolve(&label.text).ok_or_else(|| refusal(label, "it leads out of the project"))?;
    if path == *base || label.text.contains('\0') || (cfg!(windows) && label.text.contains(['\\', ':'])) {
        return Err(refusal(label, "it is not the name of a file"));
    }
    Ok(path)
}

/// Fails if a directory between `base` and the file at `path` is a link or a stack.
fn check_directories(project: &Project, path: &ProjectPath, base: &ProjectPath, label: &Label) -> Result<()> {
    for dir in path.ancestors().skip(1).take_while(|dir| *dir != base.as_str()) {
        if project.stack_at(dir).is_some() {
            return Err(refusal(label, &format!("it is inside the stack {dir}")));
        }
        let is_link =
            || project.files().link_target(&base.resolve_clamped(dir)).is_ok_and(|target| target.is_some());
        if project.directory(dir).is_none() && is_link() {
            return Err(refusal(label, &format!("{dir} is a symbolic link")));
        }
    }
    Ok(())
}

fn refusal(label: &Label, reason: &str) -> Diagnostic {
    Diagnostic::error(format!("cannot generate {:?}: {reason}", label.text)).at(&label.span)
}
