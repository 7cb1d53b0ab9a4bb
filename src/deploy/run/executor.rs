//! Defines the interface through which commands run, on this machine or elsewhere.

use crate::analysis::deployments::Deployment;
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::base::path::ProjectPath;
use crate::base::process::Output;
use crate::codegen::project::Stack;

/// Runs commands in stacks. It is called from as many threads as `--parallel` allows.
pub(crate) trait Executor: Sync {
    /// Sees all that is selected before the first command, and may refuse them.
    fn prepare(&self, _deployments: &[Deployment]) -> Result<(), Diagnostics> {
        Ok(())
    }

    /// Checks that `job` could start, in place of [`Self::execute`] in a dry run.
    fn check(&self, _job: Job<'_>) -> Result<(), Diagnostics> {
        Ok(())
    }

    /// Runs the command to its end, and gives its exit code: 128 and the number, if a signal ended it.
    fn execute(&self, job: Job<'_>) -> Result<i32, Diagnostics>;

    /// Like [`Self::execute`], but the command sees `files` in place of the project's own, which stay as they are.
    fn execute_with_files(&self, _job: Job<'_>, _files: &[ChangedFile]) -> Result<i32, Diagnostics> {
        Err(Diagnostic::error("a preview cannot be planned here").into())
    }

    /// Why `deployment` goes on without the provider relay, for an executor that runs the relay itself.
    fn relay_fallback(&self, _deployment: &Deployment) -> Option<String> {
        None
    }
}

/// A file of the project with other content, or a new one.
#[derive(Clone)]
pub(crate) struct ChangedFile {
    pub path: ProjectPath,
    pub content: String,
}

/// One command to run in one deployment.
pub(crate) struct Job<'a> {
    pub stack: &'a Stack,
    #[cfg_attr(not(all(feature = "kubernetes", unix)), expect(dead_code))]
    pub deployment: &'a Deployment<'a>,
    /// The program and its arguments. Never empty.
    pub command: &'a [String],
    /// The variables of `terramate.config.run.env` and the stack's inputs, without the inherited ones.
    pub env: &'a [(String, String)],
    /// Where the command's output goes. With `None` it gets this process's own streams, and so its terminal.
    pub output: Option<Output<'a>>,
}
