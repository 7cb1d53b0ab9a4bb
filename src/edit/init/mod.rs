//! Writes the first files of a project: a new layout, or stacks for the root modules that are there.

mod adopt;
mod environments;
mod file_names;
mod layout;
mod proposal;
mod questions;

use std::collections::BTreeMap;

pub(crate) use layout::BackendKind;

use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};
use crate::base::files::ProjectLock;
use crate::base::path::ProjectPath;
use crate::codegen::project::Project;

/// The files that `terrace init` has worked out, and has not written yet.
#[derive(Default)]
pub(crate) struct Init {
    /// The text of each file. None of them exists, except a `.gitignore` that gets more lines.
    pub files: BTreeMap<ProjectPath, String>,
    /// Warnings of what was left alone, guessed, or not understood.
    pub warnings: Diagnostics,
}

impl Init {
    /// Adds a file, unless it exists. If the one that exists lacks some of the lines, a warning shows the text.
    fn add_unless_present(&mut self, project: &Project, path: ProjectPath, text: String) {
        if project.files().link_target(&path).is_err() {
            self.files.insert(path, text);
            return;
        }
        let present = project.files().read(&path, 1 << 20).unwrap_or_default();
        let present = String::from_utf8_lossy(&present);
        if !text.lines().all(|line| present.lines().any(|own| own.trim() == line.trim()) || line.is_empty()) {
            let warning = Diagnostic::warning(format!("{path} exists, and is left as it is"));
            self.warnings.push(warning.note(format!("add what you need of this:\n{}", text.trim_end())));
        }
    }

    /// Adds those of `rules` that the project's `.gitignore` lacks to its end, or else writes that file.
    fn ignore_in_git(&mut self, project: &Project, rules: &str) -> Result<()> {
        let path = ProjectPath::root().child(".gitignore");
        let refusal = |reason: &str| {
            let error = Diagnostic::error(format!("cannot keep state out of git: {path} {reason}"));
            error.hint("make it a plain file in UTF-8, which is all that git reads, and try again")
        };
        let mut text = match project.files().link_target(&path) {
            Err(_) => String::new(),
            Ok(Some(_)) => return Err(refusal("is a symbolic link")),
            Ok(None) => {
                let bytes = project
                    .files()
                    .read(&path, usize::MAX)
                    .map_err(|cause| Diagnostic::io("read", &path, &cause))?;
                String::from_utf8(bytes).map_err(|_| refusal("is not in UTF-8"))?
            }
        };
        let missing: Vec<_> =
            rules.lines().filter(|rule| !text.lines().any(|line| line.trim_end() == *rule)).collect();
        if missing.is_empty() {
            return Ok(());
        }
        let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
        if !text.is_empty() && !text.ends_with('\n') {
            text.push_str(line_end);
        }
        for rule in missing {
            text.extend([rule, line_end]);
        }
        self.files.insert(path, text);
        Ok(())
    }

    /// Writes the files: all of them, or none.
    pub fn apply(&self, lock: &ProjectLock) -> Result<(), Diagnostics> {
        super::edit_atomically(lock, "terrace init", |journal| {
            for (path, text) in &self.files {
                journal.write(path, text.as_bytes())?;
            }
            Ok(())
        })
    }
}
