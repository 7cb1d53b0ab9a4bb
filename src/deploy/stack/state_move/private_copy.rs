//! Lets a stack's new code be planned against its old state, without touching either location.
//!
//! The state is pushed to a local backend in a private directory, and an override file points the code at that.

use tempfile::TempDir;

use super::{PendingMove, PushMode};
use crate::analysis::terraform::{Flag, Flags, local_states, quote_word, split_words};
use crate::base::diagnostic::Diagnostic;
use crate::base::files::link;
use crate::deploy::client::Failure;
use crate::deploy::run::ChangedFile;
use crate::deploy::stack::init::DEFAULT_WORKSPACE;
use crate::deploy::stack::runner::StackRunner;
use crate::language::syntax::quote;

/// The file that overrides the backend. Override files are read in the order of their names, so this one comes last.
const OVERRIDE_FILE: &str = "zz_terrace_override.tf";

impl StackRunner<'_> {
    /// Makes all later commands of this runner use a private copy of the old state. Dropping the result deletes the
    /// copy.
    pub fn use_copy_of(&mut self, pending: &PendingMove) -> Result<TempDir, Failure> {
        let cannot_copy = |cause| Diagnostic::io("create", "a private copy of the state", &cause);
        let private = tempfile::tempdir_in(self.session.scratch.path()).map_err(cannot_copy)?;
        let data_dir = private.path().join("data");
        std::fs::create_dir(&data_dir).map_err(cannot_copy)?;
        for installed in ["providers", "modules"].map(|name| self.data_dir().0.join(name)) {
            if installed.exists() {
                link(&installed, &data_dir.join(installed.file_name().unwrap_or_default()))
                    .map_err(cannot_copy)?;
            }
        }
        let in_private = |name: &str| quote(&private.path().join(name).to_string_lossy());
        let backend = format!(
            "backend \"local\" {{\npath = {}\nworkspace_dir = {}\n}}",
            in_private("state"),
            in_private("states")
        );
        self.changed_files = self.without_local_states();
        self.changed_files.push(ChangedFile {
            path: self.deployment.stack.dir.child(OVERRIDE_FILE),
            content: format!("terraform {{\n{backend}\n}}\n"),
        });
        self.env.insert("TF_DATA_DIR".to_owned(), data_dir.display().to_string());
        for name in ["TF_CLI_ARGS", "TF_CLI_ARGS_init"] {
            let words = self.variable(name).and_then(|line| split_words(&line)).unwrap_or_default();
            let flags = Flags::parse(&words);
            let kept = flags
                .iter()
                .filter(|flag| !flag.is_one_of(&["backend-config", "upgrade"]))
                .map(Flag::to_word);
            self.env
                .insert(name.to_owned(), kept.map(|word| quote_word(&word)).collect::<Vec<_>>().join(" "));
        }
        let arguments = [self.all_arguments.variables(), vec!["-get=false".to_owned()]].concat();
        self.client().init(&arguments, &[("TF_WORKSPACE", DEFAULT_WORKSPACE)])?;
        self.push_state(&pending.old, PushMode::Checked)?;
        Ok(private)
    }

    /// Empty files in place of the stack's local states. `init` would offer to move those to any new backend.
    pub fn without_local_states(&self) -> Vec<ChangedFile> {
        let states = local_states(&**self.tree.project().files(), &self.deployment.stack.dir);
        states.into_iter().map(|(_, path)| ChangedFile { path, content: String::new() }).collect()
    }
}
