//! Words the questions that adoption cannot answer. Each becomes a comment in `terrace.hcl`, and a warning.

use std::collections::BTreeSet;

use crate::base::diagnostic::{Diagnostic, listing};
use crate::base::path::ProjectPath;

/// A question that only the user can answer. Stacks that share one are asked about together.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Question {
    /// The backend lacks these settings.
    StateLocation(Vec<&'static str>),
    /// The code needs workspaces, and names these at most.
    Workspaces,
    /// Only workspaces can keep the states of the environments apart, but nothing names them.
    WorkspaceNames,
    /// The environments would have one state, and the backend has no workspaces.
    SharedState,
    /// Variables have no default, and no file sets them.
    Variables,
    /// Variable and backend files that no deployment has.
    Files,
}

/// What a question is about.
#[derive(Default)]
pub(super) struct QuestionSubjects {
    /// The stacks or the files that are concerned.
    pub paths: BTreeSet<ProjectPath>,
    /// The names of variables or workspaces that go with them.
    pub names: BTreeSet<String>,
}

impl Question {
    fn wording(&self) -> String {
        match self {
            Self::StateLocation(missing) => {
                format!(
                    "where do these stacks keep their state? Their backend lacks `{}`",
                    missing.join("`, `")
                )
            }
            Self::Workspaces => {
                "which workspaces do these stacks have? Their code or backend uses some".to_owned()
            }
            Self::WorkspaceNames => {
                "are the workspaces of these stacks named as their deployments are?".to_owned()
            }
            Self::SharedState => "what keeps the states of these stacks' environments apart?".to_owned(),
            Self::Variables => "where do these stacks get the variables that have no default?".to_owned(),
            Self::Files => "which stacks are run with these files?".to_owned(),
        }
    }

    /// The hint that tells the user how to settle this question.
    fn way_to_answer(&self) -> &'static str {
        match self {
            Self::StateLocation(_) | Self::SharedState => {
                "give each environment a `deployment` block, with what `init` is passed in its `backend_config`"
            }
            Self::Workspaces => "give each workspace a `deployment` block, with its name in `workspace`",
            Self::WorkspaceNames => {
                "compare `workspace` with `workspace list` before the first plan: a wrong name means an empty state"
            }
            Self::Variables => {
                "unless the pipeline exports them, add `var_files`, or `env = { TF_VAR_name = \"...\" }`, to their deployments"
            }
            Self::Files => "name each in a deployment's `var_files` or `backend_config`",
        }
    }

    /// The line that lists the variables or workspaces of `subjects`, if there are any.
    fn names(&self, subjects: &QuestionSubjects) -> Option<String> {
        const MOST_NAMED: usize = 20;
        let mut names: Vec<_> = subjects.names.iter().take(MOST_NAMED).cloned().collect();
        if subjects.names.len() > MOST_NAMED {
            names.push(format!("and {} more", subjects.names.len() - MOST_NAMED));
        }
        let what =
            if *self == Self::Workspaces { "their code compares the workspace with" } else { "they are" };
        (!names.is_empty()).then(|| format!("{what}: {}", names.join(", ")))
    }

    pub fn warning(&self, subjects: &QuestionSubjects) -> Diagnostic {
        let warning = Diagnostic::warning(format!("terrace.hcl asks: {}", self.wording()));
        let mut warning = warning.note(listing(&Vec::from_iter(&subjects.paths)));
        if let Some(names) = self.names(subjects) {
            warning = warning.note(names);
        }
        warning.hint(self.way_to_answer())
    }

    /// The question as a comment for `terrace.hcl`.
    pub fn comment(&self, subjects: &QuestionSubjects) -> String {
        let mut lines = vec![format!("QUESTION: {}", self.wording())];
        lines.extend(subjects.paths.iter().map(|path| format!("  {path}")));
        lines.extend(self.names(subjects));
        lines.push(format!("To answer, {}.", self.way_to_answer()));
        commented(&lines.join("\n"))
    }
}

/// `text` as comment lines, after an empty one.
pub(super) fn commented(text: &str) -> String {
    let lines = text.trim().split(['\n', '\r']).map(|line| format!("# {line}").trim_end().to_owned() + "\n");
    std::iter::once("\n".to_owned()).chain(lines).collect()
}
